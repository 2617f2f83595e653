/* See acp.h. Runs in ringfort, which only moves the protocol's bytes, and parses none of them. */
#include "cli/acp.h"

#include "cli/log.h"
#include "cli/output.h"

#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/host/host.h"
#include "proto/acp.h"
#include "proto/bell.h"

#include <signal.h>
#include <sys/socket.h>

/* For the agent to end by itself once its input has, and as long again after SIGTERM. */
#define GRACE_SECONDS 3

/* The filter never waits for the editor, so this is never held up for long. */
static void tell(const struct acp_run *acp, enum acp_control type, const char *const *texts)
{
    AUTO_BUF struct buf body = {0};
    for (; *texts; texts++) {
        buf_add_string(&body, *texts);
    }
    best_effort(message_send(acp->control_fd, (uint8_t)type, buf_span(&body), NULL, 0));
}

static void on_notice(void *acp, const char *text)
{
    say("%s", text);
    tell(acp, ACP_NOTE, WORDS(text));
}

/* Our standard input and output then lead to the filter, and no longer to the editor. */
static int start_filter(struct acp_run *acp, const char *program)
{
    int ends[6] = {-1, -1, -1, -1, -1, -1};
    int r = message_pair(&ends[0]);
    r = r < 0 ? r : sys_result(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, &ends[2]));
    r = r < 0 ? r : sys_result(pipe2(&ends[4], O_CLOEXEC));
    r = r < 0 ? r
              : process_spawn(&(struct process_spec){
                    program,
                    WORDS(ACP_PROGRAM_NAME),
                    WORDS(NULL),
                    "/",
                    {STDIN_FILENO, STDOUT_FILENO, -EBADF, [ACP_FD_CONTROL] = ends[0],
                     [ACP_FD_TO_AGENT] = ends[2], [ACP_FD_FROM_AGENT] = ends[4]},
                    ACP_FD_COUNT,
                    .own_session = true});
    if (r > 0) {
        acp->filter = r;
        acp->control_fd = take_fd(&ends[1]);
        r = sys_result(dup2(ends[3], STDIN_FILENO) < 0 ? -1 : dup2(ends[5], STDOUT_FILENO));
    }
    for (size_t i = 0; i < ARRAY_LEN(ends); i++) {
        fd_close(&ends[i]);
    }
    return r;
}

int acp_begin(struct acp_run *acp, const struct context *context, const struct args *args,
              struct error *err)
{
    struct arena *arena = context->arena;
    AUTO_MESSAGE(message);
    if (args_has(args, "--detach")) {
        error_fill(err, -EINVAL, false, "--acp cannot go with --detach: the run is the editor's");
        return error_remedy(err, "leave one of them out");
    }
    if (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO)) {
        error_fill(err, -ENOTTY, false, "--acp is for an editor to start, and not for a terminal");
        return error_remedy(err, "put this command into the editor's \"agent_servers\"");
    }
    int r = start_filter(
        acp, path_join(arena, path_parent(arena, context->places.gateway), ACP_PROGRAM_NAME));
    if (r < 0) {
        error_fill(err, r, true, "cannot start " ACP_PROGRAM_NAME);
        return error_remedy(err, "install ringfort again");
    }
    if (message_receive(acp->control_fd, 0, &message) < 0 || message.type != ACP_CONFINED) {
        fd_close(&acp->control_fd);
        error_fill(err, -process_wait(acp->filter), true,
                   ACP_PROGRAM_NAME " cannot confine itself");
        acp->filter = 0;
        return error_remedy(err, "`ringfort doctor` says what this machine lacks");
    }
    acp->notifier = (struct notifier){on_notice, .context = acp};
    acp->context = *context;
    acp->context.notifier = context->notifier->say ? &acp->notifier : context->notifier;
    acp->context.alarm = &acp->notifier;
    return 0;
}

static void on_grace_over(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct acp_run *acp = context;
    job_signal(acp->launch->jobs_fd, acp->asked_to_end ? SIGKILL : SIGTERM);
    acp->asked_to_end = true;
    evtimer_add(acp->grace, &(struct timeval){.tv_sec = GRACE_SECONDS});
}

static void on_filter(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct acp_run *acp = context;
    AUTO_MESSAGE(message);
    if (message_receive(fd, 0, &message) < 0 || message.type != ACP_EDITOR_LEFT) {
        say(ACP_PROGRAM_NAME " has stopped, so the run ends");
    }
    event_del(acp->from_filter);
    evtimer_add(acp->grace, &(struct timeval){.tv_sec = GRACE_SECONDS});
}

static void on_event(void *owner, struct message *event)
{
    const struct acp_run *acp = owner;
    AUTO_ARENA struct arena arena = {0};
    struct api_records records = {0};
    struct api_bell bell;
    if (event->type == API_EVENT_RECORDS) {
        best_effort(api_read(event, &arena, (struct api_value){&api_records_schema, &records}));
    } else if (event->type == API_EVENT_BELL &&
               api_read(event, &arena, (struct api_value){&api_bell_schema, &bell}) &&
               bell.awaited) {
        tell(acp, ACP_NOTE, WORDS(bell_text(&arena, &bell) ?: "the sandbox waits for an answer"));
    }
    list_each (record, records.records) {
        const char *target = log_describe_target(&arena, &record->entry);
        if (!record->entry.allowed && *target && acp->context.notifier->say) {
            tell(acp, ACP_NOTE,
                 WORDS(arena_printf(
                     &arena, "refused %.200s: %s. `ringfort requests` shows what you can allow",
                     target, record->entry.reason)));
        }
    }
}

/* The command starts in the project's subfolder, or at its top. */
static const char *project_inside(const struct project *project, struct arena *arena,
                                  const char *cwd)
{
    const char *tail = arena_printf(arena, "/%s", project->subfolder);
    if (path_is_within(cwd, project->path)) {
        return project->path;
    }
    return str_ends(cwd, tail) ? arena_strndup(arena, cwd, strlen(cwd) - strlen(tail)) : cwd;
}

static void tell_start(const struct acp_run *acp, const struct planner *planner, const char *cwd)
{
    struct arena *arena = acp->context.arena;
    const struct project *project = &planner->work.workspace.project;
    const char *name = acp->sandbox;
    struct strings texts = {0};
    if (planner->policy.mode == MODE_IN_PLACE || planner->work.quiet) {
        strings_add(arena, &texts, "");
    } else {
        strings_printf(arena, &texts,
                       "the agent works on a copy of your project. `ringfort diff %s` "
                       "shows its work, and `ringfort apply %s` brings it in",
                       name, name);
    }
    strings_printf(arena, &texts,
                   "a conversation stays in the sandbox that it began in, and this one is %s. "
                   "`ringfort ps` lists the others, and --name chooses one",
                   name);
    strings_add(arena, &texts,
                planner->agent->acp.keeps_mode
                    ? "this agent stays in the mode that it started in, since its other modes do "
                      "not work in a sandbox"
                    : "");
    strings_extend(arena, &texts, WORDS(project->path, project_inside(project, arena, cwd)));
    list_each (other, planner->work.also) {
        const char *path = (*other)->workspace.project.path;
        strings_extend(arena, &texts, WORDS(path, path));
    }
    tell(acp, ACP_START, texts.items);
}

void acp_attend(struct acp_run *acp, const struct planner *planner, const struct plan *plan,
                struct launch *launch)
{
    if (!acp->filter) {
        return;
    }
    acp->launch = launch;
    acp->sandbox = planner->work.workspace.name;
    acp->grace = evtimer_new(launch->events, on_grace_over, acp);
    acp->from_filter = event_watch(launch->events, acp->control_fd, on_filter, acp);
    launch->on_event = on_event;
    launch->owner = acp;
    tell_start(acp, planner, plan->sandboxes.items[0].cwd);
}

void acp_leave(struct acp_run *acp)
{
    if (acp->launch) {
        if (acp->asked_to_end) { /* which is no failure of the agent's */
            acp->launch->result.status = 0;
        }
        acp->end = arena_printf(acp->context.arena,
                                "the agent has ended with status %d, and the editor's log has what "
                                "it printed. `ringfort status %s` shows its work",
                                acp->launch->result.status, acp->sandbox);
        event_clear(&acp->grace);
        event_clear(&acp->from_filter);
        acp->launch = NULL;
    }
}

void acp_fail(struct acp_run *acp, const struct error *err)
{
    if (acp->filter) {
        const char *remedy = host_remedy(acp->context.arena, err);
        acp->end =
            arena_printf(acp->context.arena, "%s%s%s", err->what, *remedy ? "; " : "", remedy);
    }
}

void acp_clear(struct acp_run *acp)
{
    if (acp->filter) {
        tell(acp, ACP_END, WORDS(acp->end ?: "the run has ended"));
        process_wait(acp->filter);
        fd_close(&acp->control_fd);
    }
}
