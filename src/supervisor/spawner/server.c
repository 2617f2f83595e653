/* Answers the supervisor's calls. Runs in the spawner, which has the person's full rights and no
 * key. The supervisor is confined, so no call may lend it those rights: what is made and what is
 * started is decided by the plan, which is taken once, before anything runs inside. */
#include "supervisor/spawner/server.h"

#include "driver/ns/namespaces.h"
#include "lib/base/fs.h"
#include "lib/base/process.h"
#include "lib/io/events.h"
#include "lib/secret/secret.h"

#include <sys/prctl.h>
#include <sys/socket.h>

static const struct driver *const drivers[] = {&namespace_driver};

/* A call's value, and its answer. */
struct spawner_call {
    struct message *message;
    union {
        struct api_path path;
        struct api_rules rules;
        struct api_port port;
        struct api_finish finish;
        struct api_server server;
        struct spawn_request spawn;
        struct plan plan;
    } in;
    union {
        struct api_started started;
        struct api_status status;
        struct api_origins origins;
        struct api_outcome outcome;
    } out;
    int fds[ENDPOINT_COUNT];
    size_t fd_count;
    int made_fd; /* among `fds`, and closed once it is sent */
    struct error err;
};

static int report(const struct spawner_state *state, uint8_t type, struct api_value value)
{
    AUTO_MESSAGE(answer);
    int r = api_send(state->reports_fd, type, value, -EBADF);
    r = r < 0 ? r : message_receive(state->reports_fd, 0, &answer);
    return r < 0 || read_bytes(&answer.body, sizeof r, &r) ? r : -EBADMSG;
}

static void report_notice(void *state, const char *text)
{
    report(state, API_EVENT_NOTICE, API_VALUE(api_notice, false, text));
}

static void report_alarm(void *state, const char *text)
{
    report(state, API_EVENT_NOTICE, API_VALUE(api_notice, true, text));
}

static int report_entry(void *state, size_t sandbox, const struct log_entry *entry, bool notable)
{
    return report(state, notable ? SPAWNER_LOG_NOTABLE : SPAWNER_LOG,
                  API_VALUE(api_record, (uint8_t)sandbox, .entry = *entry));
}

static void report_fault(void *state, const char *reason)
{
    report(state, SPAWNER_FAULT, API_VALUE(api_notice, true, reason));
}

/* A program's variables may hold the person's secrets, so they go where a fork finds zeros. */
static void hide_from_forks(const struct strings *env)
{
    size_t size = 0;
    list_each (variable, *env) {
        size += strlen(*variable) + 1;
    }
    struct secret hidden = size > 0 ? secret_new(size) : (struct secret){0};
    list_each (variable, *env) {
        struct span plain = {*variable, strlen(*variable) + 1};
        *variable = &hidden.memory[hidden.len];
        best_effort(secret_add(&hidden, plain));
        explicit_bzero((char *)plain.data, plain.len);
    }
}

/* Init is a copy of this process. It wipes `environ` itself, and must find no other copy. */
static void take_variables(const struct plan *plan, struct message *message)
{
    explicit_bzero(message->bytes, sizeof message->bytes);
    hide_from_forks(&plan->team_token.env);
    hide_from_forks(&plan->broker.env);
    list_each (key, plan->keys) {
        hide_from_forks(&key->command.env);
    }
    environ = (char **)plan->host_env.items;
}

static int take_plan(struct spawner_state *state, struct spawner_call *call)
{
    struct plan *plan = &state->plan;
    *plan = call->in.plan;
    if (!str_equal(plan->driver, state->driver->name) || plan->sandboxes.len > PLAN_SANDBOXES_MAX) {
        return error_set(&call->err, -ENOTSUP, "no driver can make this plan's sandboxes");
    }
    take_variables(plan, call->message);
    state->context.folder_fd = open_exact(plan->folder, O_PATH | O_DIRECTORY);
    if (state->context.folder_fd < 0) {
        return error_cause(&call->err, state->context.folder_fd, "cannot open %s", plan->folder);
    }
    state->context.plan = plan;
    return 0;
}

static int create(struct spawner_state *state, struct spawner_call *call)
{
    if (state->plan.managed || state->created == plan_sandboxes_at_start(&state->plan)) {
        return error_set(&call->err, -EINVAL, "the plan has no more sandboxes");
    }
    int r = state->driver->create(state->run, state->created, call->fds, &call->out.started,
                                  &call->err);
    state->exists[state->created] = r == 0;
    state->created += r == 0;
    call->fd_count = ENDPOINT_COUNT;
    return r;
}

static int create_server(struct spawner_state *state, struct spawner_call *call)
{
    size_t index = call->in.server.sandbox;
    if (index < state->created || index >= state->plan.sandboxes.len || state->was_killed) {
        return error_set(&call->err, -EINVAL, "the run has no such server, or is ending");
    }
    int r = state->driver->create(state->run, index, call->fds, &call->out.started, &call->err);
    state->exists[index] |= r == 0;
    call->fd_count = ENDPOINT_COUNT;
    return r;
}

static int start(struct spawner_state *state, struct spawner_call *call)
{
    if (state->created == 0 || state->created < plan_sandboxes_at_start(&state->plan)) {
        return error_set(&call->err, -EINVAL, "not all of the plan's sandboxes have been created");
    }
    return state->driver->start(state->run, &call->err);
}

static int spawn(struct spawner_state *state, struct spawner_call *call)
{
    int r = programs_start(state, &call->in.spawn, call->message);
    return r < 0 ? error_cause(&call->err, r, "cannot start a program") : 0;
}

static int set_rules(struct spawner_state *state, struct spawner_call *call)
{
    struct policy *policy = arena_alloc(&state->arena, sizeof *policy);
    *policy = call->in.rules.policy;
    state->driver->set_rules(state->run, call->in.rules.sandbox, policy);
    return 0;
}

static int publish(struct spawner_state *state, struct spawner_call *call)
{
    return state->driver->publish(state->run, call->in.port.sandbox, call->in.port.link,
                                  &call->err);
}

static int withdraw(struct spawner_state *state, struct spawner_call *call)
{
    call->out.origins.origins =
        state->driver->withdraw(state->run, call->in.rules.sandbox, &call->in.rules.policy);
    return 0;
}

static int describe(struct spawner_state *state, struct spawner_call *call)
{
    call->out.status.published = state->driver->list_published(state->run, &state->arena);
    return 0;
}

static int restore_mounts(struct spawner_state *state, UNUSED struct spawner_call *call)
{
    state->driver->restore_mounts(state->run);
    return 0;
}

static int open_folder(struct spawner_state *state, struct spawner_call *call)
{
    const struct api_path *path = &call->in.path;
    call->fds[call->fd_count++] = call->made_fd =
        state->driver->open_folder(state->run, path->sandbox, path->path);
    return call->made_fd < 0 ? error_cause(&call->err, call->made_fd, "cannot open %s", path->path)
                             : 0;
}

static int pause_all(struct spawner_state *state, struct spawner_call *call)
{
    call->fds[call->fd_count++] = call->made_fd =
        state->phase == RUNNING ? state->driver->pause(state->run) : -ESRCH;
    return call->made_fd < 0 ? error_cause(&call->err, call->made_fd, "cannot pause the run") : 0;
}

static int kill_all(struct spawner_state *state, UNUSED struct spawner_call *call)
{
    state->was_killed = true;
    state->driver->kill(state->run);
    return 0;
}

static int finish(struct spawner_state *state, struct spawner_call *call)
{
    if (state->plan.joinable) {
        unlinkat(state->context.folder_fd, API_SOCKET, 0);
    }
    call->out.outcome.stopped = state->driver->finish(state->run, call->in.finish.marks);
    return 0;
}

#define STARTED (RUNNING | FINISHED)
#define WITH_PLAN (CREATING | STARTED)

static const struct spawner_handler {
    uint8_t type;
    unsigned phases; /* in which the call may be made */
    const struct schema *in;
    const struct schema *out;
    int (*handle)(struct spawner_state *state, struct spawner_call *call);
    bool names_sandbox;          /* its value begins with the place of one */
    enum spawner_phase leads_to; /* if it is a step */
} handlers[] = {
    {API_PLAN, BEFORE_PLAN, &plan_schema, &api_nothing_schema, take_plan, false, CREATING},
    {SPAWNER_CREATE, CREATING, &api_nothing_schema, &api_started_schema, create, false, CREATING},
    {SPAWNER_START, CREATING, &api_nothing_schema, &api_nothing_schema, start, false, RUNNING},
    {SPAWNER_FINISH, RUNNING, &api_finish_schema, &api_outcome_schema, finish, false, FINISHED},
    {SPAWNER_CREATE_SERVER, RUNNING, &api_server_schema, &api_started_schema, create_server, false,
     0},
    {SPAWNER_SPAWN, WITH_PLAN, &spawn_request_schema, &api_nothing_schema, spawn, false, 0},
    {API_STATUS, STARTED, &api_nothing_schema, &api_status_schema, describe, false, 0},
    {API_RESTORE_MOUNTS, STARTED, &api_nothing_schema, &api_nothing_schema, restore_mounts, false,
     0},
    {API_PAUSE, STARTED, &api_nothing_schema, &api_nothing_schema, pause_all, false, 0},
    {API_KILL, STARTED, &api_nothing_schema, &api_nothing_schema, kill_all, false, 0},
    {API_SET_RULES, STARTED, &api_rules_schema, &api_nothing_schema, set_rules, true, 0},
    {API_PUBLISH, RUNNING, &api_port_schema, &api_nothing_schema, publish, true, 0},
    {API_WITHDRAW, STARTED, &api_rules_schema, &api_origins_schema, withdraw, true, 0},
    {API_OPEN_FOLDER, STARTED, &api_path_schema, &api_nothing_schema, open_folder, true, 0},
};

static int obey(struct spawner_state *state, struct spawner_call *call,
                const struct schema **out_schema)
{
    for (size_t i = 0; i < ARRAY_LEN(handlers); i++) {
        const struct spawner_handler *handler = &handlers[i];
        if (handler->type == call->message->type && (handler->phases & state->phase) &&
            api_read(call->message, &state->arena, (struct api_value){handler->in, &call->in}) &&
            (!handler->names_sandbox || state->exists[call->in.path.sandbox])) {
            int r = handler->handle(state, call);
            state->phase = !handler->leads_to ? state->phase : r < 0 ? 0 : handler->leads_to;
            *out_schema = handler->out;
            return r;
        }
    }
    return error_set(&call->err, -EBADMSG, "the spawner cannot do that now");
}

static void on_call(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct spawner_state *state = context;
    AUTO_MESSAGE(message);
    if (message_receive(fd, 0, &message) < 0) {
        event_base_loopbreak(state->context.events);
        return;
    }
    struct spawner_call call = {&message, .made_fd = -EBADF};
    const struct schema *answer = NULL;
    if (obey(state, &call, &answer) < 0) {
        best_effort(message_send(fd, API_FAILED, BYTES_OF(call.err), NULL, 0));
        return;
    }
    AUTO(api_packet_clear) struct api_packet packet;
    if (api_pack((struct api_value){answer, &call.out}, call.fds, call.fd_count, &packet) < 0 ||
        message_send(fd, API_DONE, buf_span(&packet.body), packet.fds, packet.fd_count) < 0) {
        event_base_loopbreak(state->context.events);
    }
    fd_close(&call.made_fd);
}

void spawner_serve(int calls_fd, int reports_fd, pid_t launcher)
{
    struct spawner_state state = {BEFORE_PLAN, .driver = drivers[0], .reports_fd = reports_fd};
    state.context = (struct driver_context){&state.arena,
                                            .folder_fd = -EBADF,
                                            .launcher = launcher,
                                            .notifier = {report_notice, .context = &state},
                                            .alarm = {report_alarm, .context = &state},
                                            .log = report_entry,
                                            .log_fault = report_fault,
                                            .owner = &state};
    prctl(PR_SET_NAME, "ringfort-spawn");
    if (process_close_others((const int[]){calls_fd, reports_fd}, 2) < 0) {
        _exit(1);
    }
    state.run = state.driver->open(&state.context);
    state.context.events = events_new();
    if (state.context.events) {
        event_watch(state.context.events, calls_fd, on_call, &state);
        event_base_dispatch(state.context.events);
    }
    programs_kill_all(&state);
    state.driver->destroy(state.run);
    _exit(0);
}
