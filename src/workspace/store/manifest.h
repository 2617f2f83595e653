/* The baseline: each file of the copy as it was taken from the host. No sandbox can see it. */
#pragma once

#include "lib/base/map.h"
#include "workspace/store/content.h"
#include "workspace/store/workspace.h"

#include <stdatomic.h>

/* In the sandbox's folder, from a sync's first change to its last. Syncing again finishes the job.
 */
#define SYNC_MARK "syncing"

/* Tells that a file has not been touched, without reading it. Zero matches nothing. */
struct stamp {
    int64_t changed_ns; /* ctime, which no program can set */
    uint64_t rest;
};

struct stamp stamp_of(const struct stat *st);
/* Zero if the file is so fresh that another write might leave the same stamp. */
struct stamp stamp_unless_racy(const struct stat *st);
bool stamp_equal(struct stamp a, struct stamp b);

/* As it is stored. Folders are implied by what they hold; only empty ones have entries. */
struct entry_facts {
    uint32_t mode;     /* zero once the entry is dropped */
    uint32_t included; /* ignored, but brought in; its content is not kept */
    int64_t size;
    int64_t offset;
    struct stamp host;
    struct stamp copy;
};

struct manifest_entry {
    const char *path;
    struct entry_facts facts;
    struct manifest_entry *next; /* in the order in which they were first found */
    uint32_t copy_inode; /* if this process copied the file, and the host's held still meanwhile */
    bool seen;           /* a mark of a scan; false in between */
};

struct manifest {
    struct workspace *workspace;
    struct span file; /* mapped; the paths point into it */
    LIST_OF(struct manifest_entry *) entries;
    struct map by_path;
    struct map folders; /* those that hold an entry that is not `included` */
    struct repositories repositories;
    struct strings lost;    /* prefixes of those that the host no longer has, but the copy may */
    struct strings commits; /* a prefix, then an id: see copy/baseline.h */
    int overlay_fd;         /* zero if there is none */
    int work_fd;
    int baseline_fd;
    int folder_fd; /* borrowed: where it is stored, or zero for the sandbox's folder */
    int64_t generation;
    _Atomic int64_t baseline_end;
    bool dirty;
    bool keeps_modes; /* a scan may not open up a closed folder, and lists it as unentered */
};

/* -ENOENT if the sandbox has no copy. Sets the workspace's `hide` from the latest run, unless it
 * is `configured` already. */
MUST_CHECK int manifest_load(struct manifest *manifest, struct workspace *workspace,
                             bool configured, struct error *err);
/* For a first copy, into the empty folder `work_folder`. */
MUST_CHECK int manifest_start(struct manifest *manifest, struct workspace *workspace,
                              const char *work_folder, struct error *err);
/* One that is stored in another folder. It has no `work_fd`, and leaves the workspace's `hide` as
 * it is. The names may be NULL for the usual ones. With those, one that is missing is started. */
MUST_CHECK int manifest_load_from(struct manifest *manifest, struct workspace *workspace,
                                  int folder_fd, const char *file, const char *baseline);
/* No sandbox may be writing to the copy. */
MUST_CHECK int manifest_save(struct manifest *manifest, struct error *err);
void manifest_clear(struct manifest *manifest);
#define AUTO_MANIFEST AUTO(manifest_clear)

/* NULL if there is none, or it was dropped. */
struct manifest_entry *manifest_find(const struct manifest *manifest, const char *path);
/* The same, but tries the one after `previous` first: folders are mostly read in the same order. */
struct manifest_entry *manifest_find_after(const struct manifest *manifest,
                                           const struct manifest_entry *previous, const char *path);
/* The entry for `path`, new and without a mode if there was none. The path is borrowed. */
NOT_NULL struct manifest_entry *manifest_entry(struct manifest *manifest, const char *path);
/* Nothing, for a NULL entry. */
struct content manifest_content(const struct manifest *manifest,
                                const struct manifest_entry *entry);
/* Makes `content` the entry's baseline. Threads may call this on different entries. */
MUST_CHECK int manifest_record(struct manifest *manifest, struct manifest_entry *entry,
                               const struct content *content);
/* The same for whoever may not write the baseline: the bytes stay in memory until a save. */
MUST_CHECK int manifest_overlay(struct manifest *manifest, struct manifest_entry *entry,
                                const struct content *content);
/* Adds bytes to the baseline for entries to point into, and returns their offset. For threads too.
 */
MUST_CHECK int64_t manifest_append(struct manifest *manifest, struct span bytes);
