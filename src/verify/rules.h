/* The project's real policy, and the same policy for a scene. */
#pragma once

#include "supervisor/layers/boundary.h"
#include "verify/scene.h"

struct rules {
    const char *project; /* the real one */
    const char *git_dir; /* its repository's common one; may be NULL */
    struct policy policy;
    struct strings distrusted; /* no program is taken from these folders */
};

/* What a run of a plain command here would get. Fails as that run would if the policy is bad, is
 * not trusted, exceeds the boundary or grants what no run may have. No key is looked for. */
MUST_CHECK int rules_load(const struct context *context, const char *policy_file,
                          struct rules *out_rules, struct error *err);

/* The policy with each path moved into the scene, where a stand-in for it is made, and with a decoy
 * in the scene's environment for each key. What would join the scene to a real service is left out,
 * and told of in `notes`. The repository must have been made first, if there is to be one. */
MUST_CHECK int rules_transplant(const struct rules *rules, struct scene *scene,
                                struct policy *out_policy, struct strings *notes,
                                struct error *err);
/* Saves a transplanted policy, and gives the start of the command line that runs under it:
 * ringfort run --quiet --policy FILE. */
MUST_CHECK int rules_command(const struct scene *scene, const struct policy *policy,
                             struct strings *out_argv, struct error *err);
