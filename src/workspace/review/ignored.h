/* What a sandbox made or changed at paths that the host ignores, includes or hides. It is no part
 * of the ordinary work: it is named, and crosses only when the person asks for it. */
#pragma once

#include "workspace/review/review.h"

#define IGNORED_NAMED_MAX ((size_t)1000)

/* Quick, whatever the copy holds: build output is not entered. What the host has too, byte for
 * byte, is left out. */
struct ignored ignored_name(const struct review *review);

/* Adds each such file at or beneath `path` to the review's changes, flagged like them. */
MUST_CHECK int ignored_add(struct review *review, const struct strings *paths, struct error *err);
/* The same for the files that tracked ones were moved to, and those that were committed. They are
 * always flagged. Without `thorough`, large folders are searched only in part. */
MUST_CHECK int ignored_add_moves(struct review *review, bool thorough, struct error *err);
/* Whether the files at `path` are few and small enough to be shown unasked. */
bool ignored_is_small(const struct manifest *manifest, const char *path);

/* What a change started from: the baseline's, or for an included file the host's while that is
 * still what the sandbox was given. Of any other ignored file of the host's, nothing. */
MUST_CHECK int ignored_open_base(const struct manifest *manifest, const struct change *change,
                                 struct content *out_base);

/* Drops the paths that the host ignores or hides, whose content must not enter the baseline. */
MUST_CHECK int ignored_drop(const struct manifest *manifest, struct strings *paths,
                            struct error *err);
