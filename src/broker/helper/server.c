/* Answers the broker's calls. Runs in the broker's helper, which distrusts the broker: that has
 * read what the sandbox wrote. */
#include "broker/helper/server.h"

#include "broker/queue/queue.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "lib/log/run_events.h"
#include "plan/mounts/grants.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static int save_queue(struct helper_state *state, struct helper_request *request)
{
    AUTO_CLOSE int fd = open_exact(state->setup->folder, O_PATH | O_DIRECTORY);
    int r = fd < 0 ? fd : replace_file(fd, QUEUE_FILE, request->in.bytes.bytes, 0600);
    return r < 0 ? error_cause(&request->err, r, "cannot write " QUEUE_FILE) : 0;
}

static int add_event(struct helper_state *state, struct helper_request *request)
{
    AUTO_CLOSE int fd = open_exact(state->setup->folder, O_PATH | O_DIRECTORY);
    json_t *fields = json_loadb(request->in.bytes.bytes.data, request->in.bytes.bytes.len, 0, NULL);
    bool is_open = words_contain(
        WORDS(request_status_words[REQUEST_PENDING], request_status_words[REQUEST_FOLDED]),
        json_get_text(fields, "status", ""));
    run_events_add(fd, is_open ? "request" : "answer", fields);
    return 0;
}

static int save_approval(struct helper_state *state, struct helper_request *request)
{
    return consent_approve(&state->places, state->sources.project, &request->in.approval,
                           &request->err);
}

static int drop_approval(struct helper_state *state, struct helper_request *request)
{
    return consent_withdraw(&state->places, state->sources.project, request->in.id, &request->err);
}

/* The policy file of this run, if the sandbox can write it. In place, the project's own is kept
 * read-only, but not where a grant shows it a second time. */
static const char *writable_file(struct arena *arena, const struct broker_setup *setup)
{
    const char *named = setup->policy_file;
    const char *project = setup->sources.project;
    const char *file = named ? named : path_join(arena, project, PROJECT_POLICY_FILE);
    struct strings writable = grants_distrusted(
        &setup->policy, named && setup->policy.mode == MODE_IN_PLACE ? project : NULL);
    return path_leads_into(arena, file, &writable) ? file : NULL;
}

/* By the same path as at the start. A rule's origin names the file as the person did. */
static int read_layers(struct helper_state *state, struct helper_request *request)
{
    struct layer_sources sources = state->sources;
    if (sources.policy_file && chdir(state->setup->cwd) < 0) {
        sources.policy_file = state->setup->policy_file;
    }
    request->out.layers.writable_file = writable_file(request->arena, state->setup);
    return layers_load(request->arena, &state->places, &sources, &request->out.layers.policy,
                       &request->err);
}

/* Of all that a sandbox chose, only a checked host name becomes an argument. */
static int notify_desktop(struct helper_state *state, struct helper_request *request)
{
    struct arena *arena = request->arena;
    const char *text = bell_text(arena, &request->in.bell);
    if (!text || !state->desktop_program ||
        (state->desktop_pid > 0 && waitpid(state->desktop_pid, NULL, WNOHANG) == 0)) {
        return 0;
    }
    struct strings env = {0};
    for (const char *const *name =
             WORDS("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS",
                   "XDG_RUNTIME_DIR", "HOME", "LANG");
         *name; name++) {
        if (getenv(*name)) {
            strings_printf(arena, &env, "%s=%s", *name, getenv(*name));
        }
    }
    const char *title =
        arena_printf(arena, "ringfort in %s", text_escaped(arena, state->setup->project_name));
    state->desktop_pid = process_spawn(&(struct process_spec){
        state->desktop_program, WORDS("notify-send", "--app-name=ringfort", "--", title, text),
        env.items, "/", .fds = {-1, -1, -1}, .fd_count = 3, .own_session = true});
    return 0;
}

static const struct helper_handler {
    enum helper_message type;
    const struct schema *in;
    const struct schema *out;
    int (*handle)(struct helper_state *state, struct helper_request *request);
} handlers[] = {
    {HELPER_SAVE_QUEUE, &helper_bytes_schema, &api_nothing_schema, save_queue},
    {HELPER_SAVE_APPROVAL, &approval_schema, &api_nothing_schema, save_approval},
    {HELPER_DROP_APPROVAL, &text_schema, &api_nothing_schema, drop_approval},
    {HELPER_READ_LAYERS, &api_nothing_schema, &fresh_layers_schema, read_layers},
    {HELPER_NOTIFY, &api_bell_schema, &api_nothing_schema, notify_desktop},
    {HELPER_TEAM_JOIN, &api_nothing_schema, &team_news_schema, helper_team_join},
    {HELPER_TEAM_POLL, &api_nothing_schema, &team_news_schema, helper_team_poll},
    {HELPER_TEAM_REVISION, &api_nothing_schema, &fresh_revision_schema, helper_team_revision},
    {HELPER_TEAM_SPOOL, &helper_bytes_schema, &api_nothing_schema, helper_team_spool},
    {HELPER_TEAM_REPORT, &team_report_schema, &api_nothing_schema, helper_team_report},
    {HELPER_TEAM_CLOSE, &team_report_schema, &api_nothing_schema, helper_team_close},
    {HELPER_ADD_EVENT, &helper_bytes_schema, &api_nothing_schema, add_event},
};

/* Returns false once the broker has gone, or has broken the protocol. */
static bool serve_one(struct helper_state *state, int fd)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_MESSAGE(message);
    struct helper_request request = {.arena = &arena};
    const struct helper_handler *handler = NULL;
    if (message_receive(fd, 0, &message) < 0) {
        return false;
    }
    for (size_t i = 0; i < ARRAY_LEN(handlers); i++) {
        handler = handlers[i].type == message.type ? &handlers[i] : handler;
    }
    if (!handler || !api_read(&message, &arena, (struct api_value){handler->in, &request.in})) {
        return false;
    }
    state->request = &request;
    int r = handler->handle(state, &request);
    state->request = NULL;
    return (r < 0 ? message_send(fd, API_FAILED, BYTES_OF(request.err), NULL, 0)
                  : api_send(fd, API_DONE, (struct api_value){handler->out, &request.out},
                             -EBADF)) == 0;
}

void broker_helper_serve(int fd, const struct broker_setup *setup, const char *desktop_program)
{
    struct helper_state state = {
        .setup = setup, setup->places, setup->sources, .desktop_program = desktop_program};
    prctl(PR_SET_NAME, "ringfort-files");
    if (process_close_others(&fd, 1) < 0) {
        _exit(1);
    }
    state.places.state_fd = open_exact(state.places.state, O_PATH | O_DIRECTORY);
    if (state.places.state_fd < 0) {
        _exit(1);
    }
    state.sources.reloading = true;
    state.sources.distrusted = &setup->distrusted;
    state.sources.notifier = &(struct notifier){0}; /* the screen is the agent's */
    helper_team_open(&state);
    while (serve_one(&state, fd)) {
    }
    best_effort(state.desktop_pid > 0 && kill(state.desktop_pid, SIGKILL) == 0 &&
                process_wait(state.desktop_pid));
    _exit(0);
}
