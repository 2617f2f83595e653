/* The project's real policy, and the same policy for a fixture. */
#pragma once

#include "lib/policy/aws_hosts.h"
#include "plan/layers/boundary.h"
#include "tools/verify/fixture.h"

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

/* A key or a start-up file of the real home's that a link keeps somewhere else, as dotfile managers
 * do. A rule about that place opens it. */
struct home_link {
    const char *name; /* from the home */
    const char *real;
    enum file_access access; /* what no sandbox may have */
};

struct home_links {
    struct home_link *items;
    size_t len;
    size_t cap;
};

/* No file is opened. Those that lead into the project are left out: they are its files. */
struct home_links rules_home_links(const struct context *context, const struct rules *rules);

/* All that a transplant depends on, as text for a cache's key. */
NOT_NULL const char *rules_describe(const struct context *context, const struct rules *rules);

/* The policy with each path moved into the fixture, where a stand-in for it is made, and with a
 * decoy in the fixture's environment for each key. What would join the fixture to a real service is
 * left out, and told of in `notes`. The repository must have been made first, if there is to be
 * one. */
MUST_CHECK int rules_transplant(const struct rules *rules, struct fixture *fixture,
                                struct policy *out_policy, struct strings *notes,
                                struct error *err);
/* What in a transplanted policy gives this access to a decoy, in words; NULL if nothing does. */
const char *rules_opening(const struct fixture *fixture, const struct policy *policy,
                          const char *file, enum file_access access);
/* Saves a transplanted policy, and gives the start of the command line that runs under it:
 * ringfort run --quiet --policy FILE. */
MUST_CHECK int rules_command(const struct fixture *fixture, const struct policy *policy,
                             struct strings *out_argv, struct error *err);

/* The variables that rules_transplant fills with decoys for a binding. */
#define KEY_VARIABLES(binding) \
    WORDS((binding)->env, (binding)->signs ? AWS_SECRET_VARIABLE : NULL, AWS_TOKEN_VARIABLE)
