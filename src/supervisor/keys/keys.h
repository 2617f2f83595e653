/* The real values of a run's keys, and their renewal. */
#pragma once

#include "lib/secret/capture.h"
#include "lib/secret/mask.h"
#include "supervisor/spawner/spawner.h"

struct run_key {
    struct run_keys *keys;
    const struct planned_key *plan;
    struct secret value;

    int64_t asked_ms; /* when the command last started, by CLOCK_BOOTTIME */
    int64_t login_wait_ms;
    struct capture capture;
    struct event *due;      /* on a timerfd; NULL if it is not renewed */
    struct event *progress; /* while the command runs */
    struct event *watch;    /* on a login's file */
    bool overtaken;         /* that file changed during this attempt */
    unsigned failures;      /* in a row */
    struct error failure;
};

struct run_keys {
    /* Given. */
    const struct spawner *spawner;
    const struct notifier *alarm;
    void (*renewed)(void *owner, const char *env);
    void *owner;

    LIST_OF(struct run_key) all; /* as the plan lists them */
};

/* Sets the timers of those that have a lifetime. The values come afterwards. */
void keys_open(struct run_keys *keys, const struct plan *plan, struct arena *arena,
               struct event_base *events);
/* Takes an API_KEY, and wipes it. */
MUST_CHECK bool keys_take(struct run_keys *keys, struct message *message);
/* Empty if the plan has no such key. Valid until the event loop next turns. */
struct span keys_value(const struct run_keys *keys, const char *env);
/* Likewise valid: every value, to be looked for in a text. */
struct key_masks keys_masks(const struct run_keys *keys, struct arena *arena);
/* Ends the renewals, and tells of those that failed. */
void keys_stop(struct run_keys *keys);
void keys_wipe(struct run_keys *keys);
