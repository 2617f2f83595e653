/* The package registries that the user's own package managers are set up for. Only the user's and
 * the system's configuration count, and only addresses are taken from it. */
#pragma once

#include "policy/policy.h"

struct registry_search {
    const char *home;
    int state_fd; /* holds the cache */
    const char *state;
    const struct strings *distrusted;
    const struct notifier *notifier;
};

/* Adds a read-only rule for each of npm's and pip's, and what points those tools at a mirror.
 * With a NULL `search`, here and in presets.h, one made-up host stands for a manager's. */
void registries_add(struct policy *layer, const struct registry_search *search);

/* The same for one manager. Each rule gets `origin`, and allows POST to `posts`, which are paths
 * beneath the registry's own. Returns how many registries there were, or -ENOENT for no such
 * manager. */
MUST_CHECK int registries_add_for(struct policy *layer, const struct registry_search *search,
                                  const char *manager, const struct strings *posts,
                                  const char *origin);

/* tool_files.c: brings the policy's `tool_files` up to date in a sandbox's home. A file that was
 * made or taken over inside is left alone. */
void registries_write_files(const struct policy *policy, int home_fd);
