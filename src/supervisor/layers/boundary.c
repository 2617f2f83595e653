/* Holds policies to the boundary. Runs in the supervisor. */
#include "supervisor/layers/boundary.h"

#include "base/path.h"

int boundary_load(struct arena *arena, const struct places *places,
                  const struct layer_sources *sources, struct boundary *out_boundary,
                  struct error *err)
{
    const char *own = path_join(arena, places->config, "boundary.yaml");
    *out_boundary = (struct boundary){access(own, F_OK) == 0 ? own : sources->boundary_file};
    return boundary_check(out_boundary, NULL, err);
}

int boundary_check(const struct boundary *boundary, const struct policy *policy, struct error *err)
{
    (void)policy;
    return boundary->file ? error_set(err, -ENOTSUP, "a boundary is not supported") : 0;
}

int boundary_check_holdings(const struct boundary *boundary, const struct holdings *holdings,
                            struct error *err)
{
    return boundary_check(boundary, holdings->policy, err);
}
