/* Brings the copy up to date with the host, and leaves unapplied work as it is. */
#pragma once

#include "workspace/changes.h"

/* Opens `manifest`, or starts one and returns 1 if there is no copy yet. The workspace is
 * configured and locked. */
MUST_CHECK int refresh_open(struct workspace *workspace, struct manifest *manifest,
                            struct error *err);
/* Makes the copy if it is the `first`. `manifest` is saved, and `out_pending` gets the work that is
 * still unapplied. */
MUST_CHECK int refresh_copy(struct manifest *manifest, bool first, struct changes *out_pending,
                            struct error *err);

/* Notes that a run has ended with no change, which spares the next refresh looking again. */
void refresh_mark_clean(const struct workspace *workspace);

/* Makes the host's present content the baseline of each path; with `into_copy`, the copy's too. */
MUST_CHECK int refresh_paths(struct manifest *manifest, const struct strings *paths, bool into_copy,
                             struct error *err);
