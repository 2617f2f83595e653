/* Whether a change to a .gitignore could bring one of the host's ignored paths into the copy, as
 * the next run after an apply would. */
#pragma once

#include "workspace/manifest.h"

#define UNCOVER_FILE ".gitignore"

/* Zero but for the manifest at first. It serves any number of questions. */
struct uncovering {
    const struct manifest *manifest;
    bool scanned;
    struct strings ignored; /* as scan.h lists them */
};

/* `path` is a .gitignore, which is to hold `rules` in place of its baseline. Sets *out_reason to
 * words for a flag, or to NULL. */
MUST_CHECK int uncover_check(struct uncovering *uncovering, const char *path,
                             const struct content *rules, const char **out_reason,
                             struct error *err);
