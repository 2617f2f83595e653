/* A sandbox's two locks: see workspace.h. Runs in ringfort and its helper. */
#include "workspace/store/workspace.h"

#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/state/lock.h"

#include <sys/file.h>

#define QUIET_WAIT_MS 1000
#define WAIT_POLL_US 5000

/* Whoever joins moves the lock file's time on, which needs no free space. */
static struct timespec last_join(const struct workspace *workspace)
{
    struct stat st = {0};
    fstatat(workspace->fd, "lock", &st, AT_SYMLINK_NOFOLLOW);
    return st.st_mtim;
}

int workspace_lock_records(struct workspace *workspace, struct error *err)
{
    if (workspace->records_fd > 0) {
        return 0;
    }
    AUTO_CLOSE int fd = open_beneath(workspace->fd, "", O_RDONLY | O_DIRECTORY);
    int64_t quiet_until_ms = clock_monotonic_ms() + QUIET_WAIT_MS;
    int r = fd;
    while (fd >= 0 && (r = sys_result(flock(fd, LOCK_EX | LOCK_NB))) == -EWOULDBLOCK &&
           clock_monotonic_ms() < quiet_until_ms) {
        usleep(WAIT_POLL_US);
    }
    if (r == -EWOULDBLOCK) {
        notify(workspace->notifier, "waiting for another ringfort command that is at work on %s",
               workspace->name);
        r = sys_result(TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)));
    }
    if (r < 0) {
        return error_cause(err, r, "cannot lock %s", workspace->path);
    }
    workspace->records_fd = take_fd(&fd);
    return time_ns(last_join(workspace)) != workspace->last_join_ns;
}

void workspace_unlock_records(struct workspace *workspace)
{
    if (workspace->records_fd > 0) {
        workspace->last_join_ns = time_ns(last_join(workspace));
        flock(workspace->records_fd, LOCK_UN); /* a fork may still have the descriptor */
        close(workspace->records_fd);
    }
    workspace->records_fd = 0;
}

int workspace_lock(struct workspace *workspace, struct error *err)
{
    if (workspace->lock_fd < 0) {
        workspace->lock_fd = store_lock(workspace->fd, "lock");
    }
    if (workspace->lock_fd == -EBUSY) {
        error_fill(err, -EBUSY, false, "the sandbox %s is in use", workspace->name);
        return error_remedy(err, "wait for its run to end, or end it with `ringfort stop %s`",
                            workspace->name);
    }
    if (workspace->lock_fd < 0) {
        return error_cause(err, workspace->lock_fd, "cannot lock %s", workspace->path);
    }
    return MIN(workspace_lock_records(workspace, err), 0);
}

static bool record_says_running(int lock_fd)
{
    AUTO_JSON json_t *record = store_read_run(lock_fd);
    return store_run_is_unfinished(record);
}

/* Whoever has the lock and is no run is let finish first. */
int workspace_join(struct workspace *workspace, struct error *err)
{
    if (workspace->is_running) {
        return 0;
    }
    int r = workspace_lock(workspace, err);
    if (r != -EBUSY) {
        return r;
    }
    r = workspace_lock_records(workspace, err);
    r = r < 0 ? r : workspace_lock(workspace, err);
    AUTO_CLOSE int fd = r == -EBUSY ? open_regular_beneath(workspace->fd, "lock") : -EBADF;
    if (fd >= 0 && record_says_running(fd)) {
        /* Some file systems count in steps of two seconds. */
        struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {last_join(workspace).tv_sec + 2, 0}};
        r = futimens(fd, times) < 0 ? error_errno(err, "cannot write to %s", workspace->path) : 0;
        workspace->is_running = r == 0;
    }
    if (r < 0) {
        workspace_unlock_records(workspace);
    }
    return r;
}

int workspace_check_not_rewinding(const struct workspace *workspace, struct error *err)
{
    if (faccessat(workspace->fd, STORE_REWINDING_FILE, F_OK, 0) < 0) {
        return 0;
    }
    error_fill(err, -EBUSY, false, "a rewind of %s is not finished", workspace->name);
    return error_remedy(err, "try again, since the next ringfort command finishes it");
}
