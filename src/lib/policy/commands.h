/* The `commands:` policy, under which a split run's shell commands run. In a layer, it holds what
 * the file says; in a policy from layers_load, all that is in force on that side. */
#pragma once

#include "lib/policy/policy.h"

/* The two sides share a project and a cgroup, so these are the agent's side's alone to set. */
#define COMMANDS_SHARED_KEYS WORDS("workspace", "limits", "preflight", "terminal")

/* For `layer->commands`, which is made if there is none yet. */
NOT_NULL struct policy *commands_of(struct policy *layer);

/* What `commands:` is laid over: the settings and the denials of `policy`, and none of its grants.
 */
struct policy commands_ground(const struct policy *policy);
