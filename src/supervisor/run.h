/* One run of one command in a sandbox, from policy to summary. */
#pragma once

#include "journal/journal.h"
#include "sandbox/cgroup.h"
#include "sandbox/sandbox.h"
#include "supervisor/console.h"
#include "supervisor/context.h"
#include "supervisor/keys/keyring.h"
#include "supervisor/layers/boundary.h"
#include "supervisor/ports/sockets.h"
#include "supervisor/requests/book.h"
#include "supervisor/trust.h"
#include "workspace/inplace.h"
#include "workspace/review.h"

struct run {
    /* Given. */
    const struct context *context;
    struct strings argv;
    const char *name; /* NULL for a default sandbox */
    const char *policy_file;
    const char *boundary_file;
    struct strings env_files;
    struct policy flags;
    bool quiet;

    /* Gathered on the way, and there for the summary. */
    bool has_agent;
    struct agent agent;
    struct layer_sources sources;
    struct boundary boundary;
    struct policy policy;
    struct keyring keyring;
    struct workspace workspace;
    struct review review;
    bool reviewed;
    struct in_place place;
    struct trust trust;
    struct journal journal;
    struct book book;
    struct job_outcome outcome;

    const char *home; /* the sandbox's, on the host */
    int home_fd;
    const char *project_inside;
    struct layout layout;
    struct host_sockets sockets;
    struct sandbox_spec spec;
    struct job job;
    struct sandbox sandbox;
    struct cgroup cgroup;
    json_t *record;
};

MUST_CHECK int run_execute(struct run *run, struct error *err);
void run_clear(struct run *run);

/* furnish.c: the mounts, the home's files, the environment and the command line. */
MUST_CHECK int run_furnish(struct run *run, struct error *err);

/* watcher.c: in place, a process that quarantines while the command runs. */
struct watcher {
    pid_t pid;
    int lifeline_fd;
};

void watcher_start(struct watcher *watcher, struct run *run);
void watcher_stop(struct watcher *watcher);
