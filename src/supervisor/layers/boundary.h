/* What no policy may exceed. */
#pragma once

#include "policy/prove/prove.h"
#include "sandbox/layout.h"
#include "supervisor/layers/reach.h"

#define USER_BOUNDARY_FILE "boundary.yaml"

struct boundary_file {
    const char *name;      /* as the person gave it */
    struct strings places; /* each link on the way to the file, and last the file */
    struct policy policy;  /* resolved, and with the agents that it admits */
};

/* Read once, so that a change to a file in mid-run cannot widen it. */
struct boundary {
    LIST_OF(struct boundary_file) files; /* all of them hold */
    struct ground ground;
};

/* The user's own boundary, if there is one, and that of `sources`. */
MUST_CHECK int boundary_load(struct arena *arena, const struct places *places,
                             const struct layer_sources *sources, struct boundary *out_boundary,
                             struct error *err);

struct boundary_proof {
    struct proof proof;
    const struct boundary_file *file; /* unless it is within all of them */
};

/* For a merged policy. */
struct boundary_proof boundary_prove(struct arena *arena, const struct boundary *boundary,
                                     const struct policy *policy);
/* Zero if it is within. Else -EPERM, with the counterexample or the lack of one in words. */
MUST_CHECK int boundary_explain(const struct boundary_proof *found, const char *what,
                                struct error *err);
/* Both of those. It keeps no memory, so it can be called at each change of a long run. */
MUST_CHECK int boundary_check(const struct boundary *boundary, const struct policy *policy,
                              struct error *err);

/* What a new sandbox is about to be given. */
struct holdings {
    const struct policy *policy;
    const struct layout *layout;
    const struct strings *env;          /* NAME=VALUE */
    const struct variables *from_files; /* those that --env-file set */
};

/* holdings.c. Also refuses a sandbox that could write a boundary's file. */
MUST_CHECK int boundary_check_holdings(const struct boundary *boundary,
                                       const struct holdings *holdings, struct error *err);
