/* Questions about sets of paths that are given by globs. Every glob here is of a whole path. */
#pragma once

#include "lib/base/arena.h"

#define OUTER_SETS_MAX 64
/* Before the slash of a glob in lower case, it makes that match in any case. */
#define GLOB_ANY_CASE "~"

struct budget {
    size_t limit;
    size_t spent;
};

/* Returns whether there is any left. */
static inline bool budget_spend(struct budget *budget, size_t steps)
{
    budget->spent += steps;
    return budget->spent <= budget->limit;
}

/* Is there a path that `allowed` holds and `denied` does not, and that is in `outer_denied` or in
 * none of the sets `outer`? A URL path is in a set only if each of its readings is. */
struct path_query {
    struct strings allowed;
    struct strings denied;
    const struct strings *outer;
    size_t outer_count; /* from 1 to OUTER_SETS_MAX */
    struct strings outer_denied;
};

enum path_answer {
    PATHS_UNKNOWN, /* the budget is spent */
    PATHS_FOUND,
    PATHS_NONE,
    /* There is none, but only because each such path has another reading that is not allowed. */
    PATHS_NONE_BY_READINGS,
};

/* Among canonical URL paths. *out_path is in `arena`. */
enum path_answer paths_find_url(struct arena *arena, struct budget *budget,
                                const struct path_query *question, const char **out_path);
/* Among clean absolute file names. */
enum path_answer paths_find_file(struct arena *arena, struct budget *budget,
                                 const struct path_query *question, const char **out_path);
/* Adds a file name for each way in which one can match some of `allowed`, and match or miss each
 * of `others`. Returns false if the budget is spent. */
bool paths_sample_files(struct arena *arena, struct budget *budget, const struct strings *allowed,
                        const struct strings *others, struct strings *samples);
