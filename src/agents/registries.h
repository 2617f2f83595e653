/* The package registries that the user's own npm and pip are set up for. */
#pragma once

#include "policy/policy.h"

struct registry_search {
    const char *home;
    int state_fd; /* holds the cache */
    const char *state;
    const struct strings *distrusted;
    const struct notifier *notifier;
};

/* Adds a read-only rule for each, and for a mirror the variable that points the tool at it. Only
 * the user's and the system's configuration count, and only the address is taken. */
void registries_add(struct policy *layer, const struct registry_search *search);
