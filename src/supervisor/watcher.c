/* The in-place watcher: a child of the supervisor, so that a slow sweep never holds the terminal
 * up, and so that there is still someone to sweep if the supervisor is killed. */
#include "supervisor/run.h"

#include "base/process.h"
#include "supervisor/split/split.h"

#include <signal.h>

#define SANDBOX_DEATH_US 100000

static void restore_mounts(void *context)
{
    const struct run *run = context;
    sandbox_restore_mounts(&run->sandbox, &run->layout);
    if (run->sibling) {
        restore_mounts(&run->sibling->run);
    }
}

static _Noreturn void watch(struct run *run, int lifeline_fd)
{
    struct workspace *workspace = &run->workspace;
    struct in_place *place = &run->place;
    const struct sandbox *second = run->sibling ? &run->sibling->run.sandbox : &run->sandbox;
    const int keep[] = {lifeline_fd,
                        workspace->fd,
                        workspace->project.fd,
                        run->sandbox.namespaces[0],
                        run->sandbox.namespaces[1],
                        second->namespaces[0],
                        second->namespaces[1]};
    if (process_detach() < 0 || process_close_others(keep, ARRAY_LEN(keep)) < 0) {
        _exit(1);
    }
    quarantine_watch(workspace, &place->list, &place->known, lifeline_fd, restore_mounts, run);
    char word;
    if (read(lifeline_fd, &word, 1) > 0) {
        _exit(0);
    }
    /* The next command need not sweep then, and so leaves alone what the person adds meanwhile. */
    struct error ignored;
    usleep(SANDBOX_DEATH_US);
    AUTO_CLOSE int lock_fd = store_lock(workspace->fd, "lock");
    AUTO_JSON json_t *left = lock_fd < 0 ? NULL : store_read_run(lock_fd);
    if (json_equal(left, run->record) &&
        quarantine_sweep(workspace, &place->list, &place->known, -1, &ignored) == 0) {
        json_object_set_new(left, "swept", json_true());
        best_effort(store_write_run(lock_fd, left));
    }
    _exit(0);
}

void watcher_start(struct watcher *watcher, struct run *run)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return; /* the sweep at the end still comes */
    }
    *watcher = (struct watcher){fork(), ends[1]};
    if (watcher->pid == 0) {
        watch(run, ends[0]);
    }
    close(ends[0]);
}

void watcher_stop(struct watcher *watcher)
{
    if (watcher->pid == 0) {
        return;
    }
    best_effort(write(watcher->lifeline_fd, "", 1));
    close(watcher->lifeline_fd);
    if (watcher->pid > 0) {
        process_wait(watcher->pid);
    }
    *watcher = (struct watcher){0};
}
