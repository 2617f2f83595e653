/* What a sync has left undone. Review flags each file with a conflict until that is resolved. */
#pragma once

#include "proto/workspace.h"
#include "workspace/store/manifest.h"

/* The host's side of a file that takes no markers lies beside it, under this ending. */
#define UNRESOLVED_SUFFIX "~host"

MUST_CHECK int unresolved_add(const struct manifest *manifest, const struct strings *paths,
                              struct error *err);
/* Sorted. */
struct strings unresolved_list(const struct manifest *manifest);
void unresolved_flag(const struct manifest *manifest, struct changes *changes);
