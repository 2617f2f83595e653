/* The table of what the spawner starts. Runs in the spawner. The supervisor chooses a row and the
 * descriptors, and never a path, an argument, a variable or an input that names one. */
#include "supervisor/spawner/server.h"

#include "lib/base/fs.h"
#include "lib/base/process.h"
#include "proto/mcp.h"
#include "proto/policy_codec.h"
#include "supervisor/spawner/lookup.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

struct running_program {
    LIST_ENTRY(running_program) link;
    pid_t pid;
    struct event *ended; /* on its pidfd */
    struct event *handle;
};

static void close_event(struct event *event)
{
    int fd = event_get_fd(event);
    event_free(event);
    close(fd);
}

static void forget(struct running_program *program, int status)
{
    send(event_get_fd(program->handle), &status, sizeof status, MSG_DONTWAIT | MSG_NOSIGNAL);
    close_event(program->handle);
    close_event(program->ended);
    LIST_REMOVE(program, link);
    free(program);
}

static void on_ended(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct running_program *program = context;
    forget(program, process_wait(program->pid));
}

/* One that has become another user is beyond us, and is not waited for. */
static void on_unwanted(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct running_program *program = context;
    kill(-program->pid, SIGKILL);
    forget(program, kill(program->pid, SIGKILL) == 0 ? process_wait(program->pid) : 128 + SIGKILL);
}

static int execute(const struct host_program *program, struct process_spec *spec)
{
    spec->path = program->path;
    spec->argv = program->argv.items;
    spec->env = program->env.items;
    return program->path ? process_spawn(spec) : -ENOENT;
}

/* For a program that is told by a descriptor which files to read, or what to run. */
static int execute_with(const struct host_program *program, struct process_spec *spec,
                        size_t fd_number, struct span bytes)
{
    AUTO_CLOSE int file = spec->fds[fd_number] = memory_file(bytes);
    spec->fd_count = MAX(spec->fd_count, fd_number + 1);
    return file < 0 ? file : execute(program, spec);
}

static int start_key_command(const struct planned_key *key, struct process_spec *spec)
{
    return execute_with(&key->command, spec, STDIN_FILENO,
                        span_of(key->login_spec ? key->login_spec : ""));
}

static int start_filter(const struct plan *plan, size_t sandbox, struct process_spec *spec)
{
    AUTO_BUF struct buf setup = {0};
    if (sandbox >= plan->sandboxes.len || !plan->sandboxes.items[sandbox].server) {
        return -ENOENT;
    }
    codec_write(&mcp_entry_schema, plan->sandboxes.items[sandbox].server, &setup);
    return execute_with(&plan->mcp_filter, spec, MCP_FD_SETUP, buf_span(&setup));
}

/* The machine's token is for a run whose keys a team's gateway holds. */
static bool may_have_token(const struct plan *plan)
{
    bool needed = false;
    list_each (sandbox, plan->sandboxes) {
        list_each (key, sandbox->policy.keys) {
            needed |= policy_key_is_managed(&sandbox->policy, key->env);
        }
    }
    return needed && !plan->managed;
}

/* For the two that are functions of ours. */
static int fork_for(const struct spawner_state *state, const struct spawn_request *request, int fd)
{
    int pid = sys_result(fork());
    if (pid != 0) {
        return pid;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, request->role == PROGRAM_RESOLVER ? "ringfort-lookup" : "ringfort-inspect");
    if (request->role == PROGRAM_RESOLVER) {
        lookup_serve(fd, state->plan.landlock_abi);
    } else {
        state->driver->inspect(state->run, request->index, fd);
    }
    _exit(0);
}

static int start(const struct spawner_state *state, const struct spawn_request *request,
                 struct process_spec *spec)
{
    const struct plan *plan = &state->plan;
    switch (request->role) {
    case PROGRAM_GATEWAY:
        return execute(&plan->gateway, spec);
    case PROGRAM_BROKER:
        return execute_with(&plan->broker, spec, BROKER_FD_SETUP, plan->broker_setup);
    case PROGRAM_TEAM_TOKEN:
        return may_have_token(plan) ? execute(&plan->team_token, spec) : -EPERM;
    case PROGRAM_KEY_COMMAND:
        return request->index < plan->keys.len
                   ? start_key_command(&plan->keys.items[request->index], spec)
                   : -ENOENT;
    case PROGRAM_MCP_FILTER:
        return start_filter(plan, request->index, spec);
    case PROGRAM_RESOLVER:
        return fork_for(state, request, spec->fds[0]);
    case PROGRAM_INSPECTOR:
        return request->index < PLAN_SANDBOXES_MAX && state->exists[request->index] &&
                       state->driver->inspect
                   ? fork_for(state, request, spec->fds[0])
                   : -ENOENT;
    }
    return -ENOENT;
}

int programs_start(struct spawner_state *state, const struct spawn_request *request,
                   struct message *message)
{
    struct process_spec spec = {.cwd = "/", .fd_count = 3, .own_session = true};
    if (message->fd_count != 1 + (size_t)__builtin_popcount(request->present) ||
        request->present >> PROCESS_FDS_MAX) {
        return -EMFILE;
    }
    for (size_t i = 0, next = 1; i < PROCESS_FDS_MAX; i++) {
        bool present = request->present & (1U << i);
        spec.fds[i] = present ? message->fds[next++] : -EBADF;
        spec.fd_count = present ? MAX(spec.fd_count, i + 1) : spec.fd_count;
    }
    int pid = start(state, request, &spec);
    int pidfd = pid < 0 ? pid : sys_result(syscall(SYS_pidfd_open, pid, 0));
    if (pidfd < 0) {
        best_effort(pid > 0 && kill(pid, SIGKILL) == 0 && process_wait(pid));
        return pidfd;
    }
    struct event_base *events = state->context.events;
    struct running_program *program = mem_zeroed(sizeof *program);
    program->pid = pid;
    program->ended = event_new(events, pidfd, EV_READ, on_ended, program);
    program->handle = event_new(events, take_fd(&message->fds[0]), EV_READ, on_unwanted, program);
    event_add(program->ended, NULL);
    event_add(program->handle, NULL);
    LIST_INSERT_HEAD(&state->programs, program, link);
    return 0;
}

void programs_kill_all(struct spawner_state *state)
{
    for (struct running_program *program = LIST_FIRST(&state->programs), *next; program;
         program = next) {
        next = LIST_NEXT(program, link);
        on_unwanted(-EBADF, 0, program);
    }
}
