/* The real values of a run's keys. */
#pragma once

#include "agents/catalog.h"
#include "supervisor/context.h"

#include <event2/event.h>

struct keyring {
    /* Given. */
    const struct context *context;
    const struct policy *policy;
    const struct agent *agent; /* NULL for a plain command */
    struct strings env_files;
    const struct strings *distrusted; /* no program is run from these folders */

    /* What the env files set inside. Never a key's value. */
    struct variables env;
    /* Called when keyring_value has something new for this place. */
    void (*renewed)(void *owner, size_t index);
    void *owner;

    struct span agent_key;
};

/* Finds a value for each of the policy's keys, before init exists. */
MUST_CHECK int keyring_open(struct keyring *keyring, struct error *err);
/* By place in the policy's keys. Empty while there is none. */
struct span keyring_value(const struct keyring *keyring, size_t index);
/* Between these two, values with a lifetime are renewed. */
void keyring_start(struct keyring *keyring, struct event_base *events);
void keyring_stop(struct keyring *keyring);
/* Accepts one that was never opened. */
void keyring_clear(struct keyring *keyring);
