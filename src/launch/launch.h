/* The one way to run a plan: start a supervisor, hand it the plan and the keys, attend the command,
 * and finish. */
#pragma once

#include "launch/terminal/console.h"
#include "lib/state/places.h"
#include "proto/api.h"
#include "proto/job.h"

struct launch {
    /* Given. */
    struct arena *arena;
    const struct notifier *notifier;
    const struct notifier *alarm;
    /* Gets the events that are not notices, once they have been subscribed to. May be NULL. */
    void (*on_event)(void *owner, struct message *event);
    void *owner;
    unsigned topics;                  /* subscribed to from the start */
    struct event_base *shared_events; /* NULL for a loop of its own */
    int lifeline_fd; /* if above zero: of a helper that guards files, and without which the run ends
                      */
    const struct strings
        *readable_folders; /* if given, launch_attach confines us to reading these */
    struct paste *paste;   /* if given, the person can paste images */
    struct holder *holder; /* if given, we are one, and terminals come and go */

    pid_t supervisor; /* zero if there is none */
    int api_fd;
    int jobs_fd; /* the first sandbox's */
    struct event_base *events;
    struct event *readable;
    struct api_started started;
    struct job job;
    struct terminal *terminal; /* while the command runs */
    bool ended;
    struct job_outcome result;
    struct api_outcome outcome;
};

/* Optional, and as early as can be: the supervisor starts while the plan is still being made. */
void launch_prefork(struct launch *launch, const struct places *places);
/* Returns when the supervisor is confined and holds the keys. Nothing runs inside yet. */
MUST_CHECK int launch_start(struct launch *launch, const struct places *places,
                            const struct plan *plan, const struct launch_keys *keys,
                            struct error *err);
/* Runs the plan's command on our own streams and terminal, and then finishes. */
MUST_CHECK int launch_attach(struct launch *launch, struct error *err);
/* The same with no terminal, and with just this descriptor for its output. */
MUST_CHECK int launch_run_detached(struct launch *launch, int output_fd, struct error *err);
/* Ends the sandboxes, whatever they are doing, and fills `outcome`. The two above do so too. */
void launch_finish(struct launch *launch);
/* Ends the supervisor, and waits for that. Accepts a launch in any state. */
void launch_clear(struct launch *launch);

/* A new value for that one of the plan's keys. */
MUST_CHECK int launch_send_key(const struct launch *launch, size_t index, struct span value);
/* One more connection to the supervisor, for a helper. */
MUST_CHECK int launch_connect(const struct launch *launch);
void launch_subscribe(const struct launch *launch, unsigned topics);
