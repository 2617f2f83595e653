/* A run on the real project: its private repositories, and what is protected. */
#pragma once

#include "workspace/harvest.h"
#include "workspace/survey.h"

/* Paths are from the project's top. */
struct in_place {
    struct workspace *workspace;
    LIST_OF(struct mirror) mirrors;
    struct strings read_only;
    struct strings hidden;
    int64_t started_ns;
    struct protected_paths list;
    struct strings git_paths; /* the part of `list` that git's settings and links add */
    struct strings known;     /* sorted: all that the sweep leaves alone */
};

/* Also carries back what a killed run left in the private repositories. */
MUST_CHECK int in_place_prepare(struct workspace *workspace, struct in_place *out_place,
                                struct error *err);
/* Adds to a run's record what in_place_resume needs. */
void in_place_describe(const struct in_place *place, json_t *run);
/* For a run that was killed: enough for in_place_finish. */
MUST_CHECK int in_place_resume(struct workspace *workspace, const json_t *run,
                               struct in_place *out_place, struct error *err);
/* Sweeps, if asked to, and carries commits, branches and index back. */
MUST_CHECK int in_place_finish(struct in_place *place, bool sweep, struct error *err);

/* The read-only files that have changed since the run began, which only the host should do. */
struct strings in_place_changed_protected(const struct in_place *place);

/* carry.c. With `only_rescue`, nothing of the person's moves: commits go to branches of their own.
 */
MUST_CHECK int carry_back(const struct harvest *harvest, bool only_rescue, struct error *err);
