/* The planner: from the person's flags, the policy's layers, the agent and the toolchains, to the
 * plan of a run. It runs in ringfort, which is the process meant wherever a file here says "the
 * planner". Its steps are called in the order in which they are declared. */
#pragma once

#include "plan/sandbox/draft.h"

struct run_options {
    struct strings argv;
    const char *name; /* NULL for a default sandbox */
    const char *policy_file;
    const char *boundary_file;
    const char *login;     /* NULL for the first that is found */
    const char *image_ref; /* NULL for the host's system */
    struct strings env_files;
    struct strings env_words; /* of --env */
    struct policy flags;
    bool split;
    bool context_mode;
    bool dry;
    bool acp;
};

/* Owns what the steps gather. The rest is zero at first. */
struct planner {
    const struct context *context;
    struct run_options options;

    struct agent *agent; /* NULL for a plain command */
    struct layer_sources sources;
    struct base_policy base;
    struct policy policy;
    struct boundary boundary;
    const char *left_out; /* what the agent's guide says that `setup` has left out, or NULL */
    struct keyring keyring;
    struct machine_facts host;
    struct image *image;
    struct work work;
};

/* Finds the project and the agent, and reads the policy's layers and the boundary. */
MUST_CHECK int planner_read_policy(struct planner *planner, struct error *err);
/* Completes the policy with `base.answers` and the agent's login, proves it within the boundary,
 * and takes every secret out of our environment. */
MUST_CHECK int planner_find_keys(struct planner *planner, struct error *err);
/* The one step that writes: it has the image, the machine's caches and the workspace prepared. A
 * dry run only unpacks the image, whose folders decide the mounts. */
MUST_CHECK int planner_prepare(struct planner *planner, struct error *err);
/* Makes the plan, and proves it within the boundary. It changes nothing. The values in `out_keys`
 * last until the keyring is cleared. */
MUST_CHECK int planner_compile(const struct planner *planner, struct plan *out_plan,
                               struct launch_keys *out_keys, struct error *err);
/* Has the workspace helper carry out the plan's seeds, and reads the person's files for it. */
MUST_CHECK int planner_seed(struct planner *planner, const struct plan *plan, struct error *err);
void planner_clear(struct planner *planner);
