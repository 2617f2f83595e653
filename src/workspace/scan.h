/* Lists the files of the host's project or of the copy, less what the host ignores or hides. */
#pragma once

#include "workspace/manifest.h"
#include "workspace/tracked.h"

#define SCAN_FILES_MAX ((size_t)5000000)

/* A file, a link or an empty folder. */
struct found {
    const char *path;
    mode_t mode;
    bool included;
    struct stamp stamp;
    struct entry *entry; /* the baseline's, if any */
};

struct scan {
    LIST_OF(struct found) files;
    struct repositories repositories; /* of the host */
    struct strings ignored;           /* the topmost ignored paths; folders end with a slash */
    struct strings skipped;           /* in words: what could not be taken, and why */
};

/* What the host tracks, what it does not ignore, and what `include` names. With an empty baseline,
 * files have only their type: no permission bits and no stamp. `tracked` is empty, or just started.
 */
MUST_CHECK int scan_host(const struct manifest *manifest, struct tracked *tracked,
                         struct scan *out_scan, struct error *err);
/* What the baseline has, and what else the host would not ignore. */
MUST_CHECK int scan_copy(const struct manifest *manifest, struct scan *out_scan, struct error *err);
