/* A run's steps on its project: before the command, while it runs, and after it. */
#pragma once

#include "proto/seed.h"
#include "workspace/review/review.h"
#include "workspace/watch/inplace.h"

/* Zero but for the first three at first. The sandbox is locked. */
struct workspace_run {
    struct workspace *workspace;
    struct review *review;
    const struct notifier *alarm;

    struct run_settings settings;
    struct run_start start;
    struct in_place place;
    json_t *record;    /* from run_begin on */
    int64_t began_ns;  /* by the coarse clock, as files are stamped */
    uint8_t exit_code; /* given before run_conclude */
    bool running;
    bool watched;
    LIST_OF(pid_t) watchers;

    int lifeline_fd;
};

/* Brings the copy, or in place the private repositories, up to date. */
MUST_CHECK int run_prepare(struct workspace_run *run, const char *home, struct error *err);
/* Just before the command starts: records the run, with what run_recover needs, and rearms the
 * repositories that the sandbox wrote. */
MUST_CHECK int run_begin(struct workspace_run *run, struct error *err);
/* While it runs: takes the records lock, and loads again what a command that has joined may have
 * changed. workspace_unlock_records follows. */
MUST_CHECK int run_reload(struct workspace_run *run, struct error *err);
/* Whatever became of the command: disarms those again. In place and under write grants, it also
 * quarantines what has appeared, and syncs git's work back. Returns 1 if it has reviewed the copy.
 */
MUST_CHECK int run_conclude(struct workspace_run *run, struct error *err);
/* In its place, once ringfort has been killed. What there is to say waits for the next command. */
void run_abandon(struct workspace_run *run);
/* Does what run_conclude would have done for the sandbox's latest run, if that was killed. */
MUST_CHECK int run_recover(struct workspace *workspace, const struct notifier *alarm,
                           struct error *err);
bool run_was_killed(const struct workspace *workspace);

/* prepare_copy.c: brings the copy and its private repositories up to date, unless they hold
 * commits. `review` gets the manifest, the repositories, and the counts of the work that goes on.
 */
MUST_CHECK int run_prepare_copy(struct workspace *workspace, struct review *review,
                                const struct run_settings *settings, struct error *err);

/* watcher.c: processes that quarantine while the command runs, where the run needs them. */
void watcher_start(struct workspace_run *run);
/* Returns once they sweep no more. Their exit comes milliseconds later. */
void watcher_stop(struct workspace_run *run);

/* worktrees.c: saves the edits in the other work trees that the sandbox made of this repository. */
void run_save_worktrees(const struct workspace_run *run, const struct private_repo *repo);

/* beside.c: what the run wrote beside the project or a grant, or at the top of a home. The paths
 * are from the sandbox's folder. */
struct strings run_find_beside(const struct workspace_run *run, const struct seeds *seeds);
