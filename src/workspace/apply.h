/* Brings reviewed work into the host's project, and takes it back. */
#pragma once

#include "workspace/review.h"

struct apply_outcome {
    struct strings conflicts; /* if there are any, nothing was changed */
    struct strings merged;
    struct strings notes; /* what became of the commits, in words */
    size_t file_count;
    const char *sandbox;
};

/* Applies the changes that are marked `chosen`. The sandbox is locked. */
MUST_CHECK int apply_work(struct review *review, bool with_commits,
                          struct apply_outcome *out_outcome, struct error *err);
/* The work is pending in its sandbox again. -ENOENT if there is nothing to undo. */
MUST_CHECK int apply_undo(struct workspace *workspace, struct apply_outcome *out_outcome,
                          struct error *err);

/* The step that keeps a tip as ringfort/NAME, or as ringfort/NAME-BRANCH if it is not HEAD's. */
struct ref_step;
MUST_CHECK int apply_spare_branch(const struct harvest *harvest, const struct tip *tip,
                                  struct strings *taken, struct ref_step *out_step,
                                  struct error *err);
