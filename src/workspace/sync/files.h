/* The file side of a sync: what the host has changed since the baseline is merged into the copy. */
#pragma once

#include "workspace/copy/changes.h"
#include "workspace/copy/copier.h"
#include "workspace/copy/scan.h"
#include "workspace/sync/rebase.h"

struct rebases {
    struct rebase **items;
    size_t len;
    size_t cap;
};

struct file_write {
    const char *path;
    struct content content; /* nothing, for a removal */
    bool goes_last; /* an old name, which is removed once the write before it has succeeded */
};

struct file_conflict {
    const char *path;
    const char *why;
    struct content stages[3]; /* the base, the sandbox's and the host's */
};

/* Zero but for the first two at first. */
struct file_plan {
    struct manifest *manifest;
    const struct rebases *rebases;
    struct copier copier; /* the host's files that the sandbox has not touched */
    struct strings withdrawn;
    LIST_OF(struct file_write) writes;
    LIST_OF(struct file_conflict) conflicts;
    LIST_OF(struct found) files; /* that the host has changed, with no mode if they are gone */
    struct map changed;          /* the same by path */
    struct map planned;
    struct changes
        own; /* the sandbox's, which are looked for only if it has deleted one of those */
    bool has_own;
    int spool_fd; /* holds the contents of both lists */
};

void file_plan_clear(struct file_plan *plan);

/* The baseline stands on each repository's fork, and `host` was scanned against it. Only the
 * manifest in memory changes. */
MUST_CHECK int files_plan(struct file_plan *plan, const struct scan *host, struct error *err);
size_t files_count(const struct file_plan *plan);
/* The innermost repository that holds the path, or NULL. */
const struct rebase *files_rebase_of(const struct file_plan *plan, const char *path);
/* Before git rebases in the work tree: takes out the person's uncommitted edits that came in
 * earlier, where their commits now bring those files. */
MUST_CHECK int files_plan_clearing(struct file_plan *plan, const struct rebase *rebase,
                                   struct error *err);

/* write.c */
MUST_CHECK int files_write(struct file_plan *plan, struct error *err);
/* Once the index has moved: makes git list the conflicts as unmerged. */
MUST_CHECK int files_mark_conflicts(const struct file_plan *plan, struct error *err);
