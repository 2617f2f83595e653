/* Reads one run's log and events together, in the order of their times, as they grow. The files are
 * the only queue, so the run never waits for a reader, however slow. */
#pragma once

#include "lib/log/writer.h"

struct followed_file {
    int fd;
    struct buf rest;
    json_t *next; /* read, and not yet taken */
};

struct log_follower {
    int sandbox_fd;
    int64_t started_ns;
    struct followed_file log;
    struct followed_file events;
    bool began_late;      /* the run's first records may have been dropped by then */
    bool events_are_full; /* and that has been said */
    bool loss_is_told;    /* of what could not be written */
    bool may_catch_up;    /* given: no later run has begun, so the log's files are this one's */
};

/* For the run that began at `started_ns`. If it is still going, the files are made if need be: they
 * then stay readable whatever becomes of the sandbox. log_follower_clear follows in any case. */
MUST_CHECK int log_follower_open(struct log_follower *follower, int sandbox_fd, int64_t started_ns,
                                 bool is_going);
void log_follower_clear(struct log_follower *follower);

/* The next event, which is the caller's, or NULL if there is none for now. While the run
 * `is_going`, an event waits a moment for earlier ones that are still being written. Where some are
 * missing there is one of the type "lost", which may have no time. */
json_t *log_follower_next(struct log_follower *follower, bool is_going);
