/* What no policy may exceed. */
#pragma once

#include "sandbox/layout.h"
#include "supervisor/layers/layers.h"

struct boundary {
    const char *file; /* NULL if there is none */
};

MUST_CHECK int boundary_load(struct arena *arena, const struct places *places,
                             const struct layer_sources *sources, struct boundary *out_boundary,
                             struct error *err);
/* For a merged policy. -EPERM, with a counterexample in words, if it exceeds the boundary. */
MUST_CHECK int boundary_check(const struct boundary *boundary, const struct policy *policy,
                              struct error *err);

/* What a new sandbox is about to be given. */
struct holdings {
    const struct policy *policy;
    const struct layout *layout;
    const struct strings *env; /* NAME=VALUE */
    const char *project;
};

MUST_CHECK int boundary_check_holdings(const struct boundary *boundary,
                                       const struct holdings *holdings, struct error *err);
