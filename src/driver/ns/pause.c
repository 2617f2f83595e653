/* See pause.h. Runs in a child of the spawner, which may trace the sandbox's processes because it
 * owns their user namespace. It reads only their ids. */
#include "driver/ns/pause.h"

#include "lib/base/clock.h"
#include "lib/base/descendants.h"
#include "lib/base/fs.h"
#include "lib/base/map.h"
#include "lib/base/message.h"
#include "lib/base/process.h"
#include "proto/api.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

/* A thread that waits in vfork, or for a disk, stops only when that is over. */
#define STOP_WAIT_MS 1000
#define STOP_POLL_US 200

struct tracer {
    struct arena arena;
    int proc_fd;
    struct map seen;
    struct pids stopping;
    size_t traced_count;
};

static void interrupt_threads(struct tracer *tracer, pid_t pid)
{
    struct dir_listing threads = dir_list_beneath(&tracer->arena, tracer->proc_fd,
                                                  arena_printf(&tracer->arena, "%d/task", pid));
    list_each (thread, threads) {
        uint64_t id;
        if (map_get(&tracer->seen, span_of(thread->name)) ||
            !span_to_u64(span_of(thread->name), INT32_MAX, &id)) {
            continue;
        }
        map_put(&tracer->arena, &tracer->seen, span_of(thread->name), thread->name);
        /* It fails for one that has ended, and for one that a debugger inside has. */
        if (ptrace(PTRACE_SEIZE, (pid_t)id, 0, 0) == 0) {
            ptrace(PTRACE_INTERRUPT, (pid_t)id, 0, 0);
            list_add(&tracer->arena, tracer->stopping, (pid_t)id);
            tracer->traced_count++;
        }
    }
}

/* A stop is looked at and not collected, since collecting it would drop the signal it is for. */
static void await_stops(struct tracer *tracer, int64_t deadline_ms)
{
    while (tracer->stopping.len > 0) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)tracer->stopping.items[tracer->stopping.len - 1], &info,
                   WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 ||
            info.si_pid || clock_monotonic_ms() > deadline_ms) {
            tracer->stopping.len--;
        } else {
            usleep(STOP_POLL_US);
        }
    }
}

/* Until a round finds nothing new, since a thread may make another before it stops. */
static int stop_all(const struct sandbox *sandboxes, size_t count)
{
    struct tracer tracer = {.proc_fd = open_exact("/proc", O_PATH | O_DIRECTORY)};
    int64_t deadline_ms = clock_monotonic_ms() + STOP_WAIT_MS;
    for (size_t known = SIZE_MAX; known != tracer.traced_count;) {
        known = tracer.traced_count;
        for (size_t i = 0; i < count; i++) {
            if (sandboxes[i].init == 0) {
                continue; /* an MCP server's, which has not been used */
            }
            struct pids pids = descendants_of(&tracer.arena, tracer.proc_fd, sandboxes[i].init);
            for (size_t k = 1; k < pids.len; k++) {
                interrupt_threads(&tracer, pids.items[k]);
            }
        }
        await_stops(&tracer, deadline_ms);
    }
    /* Init is the only one that cannot be ending, so it tells whether tracing is allowed at all. */
    return tracer.traced_count > 0 ? 0 : sys_result(ptrace(PTRACE_SEIZE, sandboxes->init, 0, 0));
}

int pause_start(pid_t *pauser, const struct sandbox *sandboxes, size_t count)
{
    int ends[2];
    pause_stop(pauser);
    int r = message_pair(ends);
    if (r < 0) {
        return r;
    }
    AUTO_CLOSE int theirs = ends[0];
    AUTO_CLOSE int ours = ends[1];
    r = process_fork_blocked();
    if (r == 0) {
        prctl(PR_SET_NAME, "ringfort-pause");
        r = sys_result(prctl(PR_SET_PDEATHSIG, SIGKILL));
        r = r < 0 ? r : process_close_others(&ours, 1);
        r = r < 0 ? r : stop_all(sandboxes, count);
        best_effort(message_send(ours, r < 0 ? API_FAILED : API_DONE, span_of(""), NULL, 0) == 0 &&
                    r == 0 && read(ours, &(char){0}, 1));
        _exit(0);
    }
    *pauser = MAX(r, 0);
    return r < 0 ? r : take_fd(&theirs);
}

void pause_stop(pid_t *pauser)
{
    if (*pauser > 0) {
        kill(*pauser, SIGKILL);
        process_wait(*pauser);
    }
    *pauser = 0;
}
