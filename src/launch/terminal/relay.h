/* Copies bytes from one descriptor to another without stalling the event loop. */
#pragma once

#include "launch/terminal/filter.h"

#include <event2/event.h>

struct relay {
    int from;
    int to;
    size_t write_limit; /* what `to` takes without blocking once it polls as writable */
    struct buf queue;
    struct event *readable;
    struct event *writable;
    int failure;    /* why writing stopped */
    size_t written; /* by the loop, so far */

    struct screen_filter *filter; /* if `to` is a terminal */
    /* Optional. Reads in place of read(); returns a count, 0 at the end, or a negative errno. */
    int (*read)(void *owner, char *bytes, size_t size);
    /* Optional. Adds to `out` what is to be written for the bytes that were read. */
    void (*rewrite)(void *owner, struct span bytes, struct buf *out);
    /* Optional. Called once, when the source has ended or the target has failed. */
    void (*ended)(void *owner, struct relay *relay);
    void *owner;
};

/* The descriptors stay the caller's. */
void relay_start(struct relay *relay, struct event_base *events, int from, int to);
/* Queues bytes of the caller's own. */
void relay_add(struct relay *relay, struct span bytes);
/* Stops or resumes reading; what is queued is still written. */
void relay_pause(struct relay *relay, bool paused);
/* Passes on all that can be read now, waiting for the target if need be. It gives a stalled
 * target up if we were told to end, or if such a signal is pending. */
void relay_drain(struct relay *relay, bool told_to_end);
void relay_clear(struct relay *relay);
