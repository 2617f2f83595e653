/* The three-way merge of one path. */
#pragma once

#include "workspace/store/content.h"
#include "workspace/store/workspace.h"

enum merge_outcome {
    MERGE_CLEAN,
    MERGE_MARKED,     /* the result has conflict markers */
    MERGE_IMPOSSIBLE, /* a side is missing, or is no text; there is no result */
};

/* Returns a merge_outcome. The sides are ours, the base and theirs, each a file or nothing. */
MUST_CHECK int merge_text(struct workspace *workspace, const struct content sides[3],
                          const char *const *labels, struct content *out_merged, struct error *err);
/* For the sandbox's side, the baseline and the copy. Returns a merge_outcome. A folder counts as
 * nothing. The result may borrow a side's descriptor. Markers call `ours` the sandbox, and `theirs`
 * the host. */
MUST_CHECK int merge_file(struct workspace *workspace, const struct content *ours,
                          const struct content *base, const struct content *theirs,
                          struct content *out_merged, struct error *err);

/* Whether `side` has changed the right to execute a file that `other` has deleted or made a link.
 * As in git, that is a conflict. */
bool merge_would_lose_mode(const struct content *side, const struct content *base,
                           const struct content *other);
