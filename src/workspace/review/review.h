/* All the work that a sandbox's copy holds, as a person will see it. */
#pragma once

#include "workspace/copy/changes.h"
#include "workspace/git/fetch.h"

struct review {
    struct manifest manifest;
    struct changes changes;
    LIST_OF(struct fetch) fetches;      /* those with pending commits or tags */
    LIST_OF(struct fetch) idle_fetches; /* the others, for an apply */
    struct flagged_paths flagged_in_commits;
    struct private_repos repos;
    struct strings committed_paths;   /* sorted: all that the pending commits change */
    struct strings committed_ignored; /* sorted: the ignored files that they add, and keep */
    /* What they change, but for what a merge only takes over, by whether HEAD leads to the commit.
     */
    struct strings paths_on_head;
    struct strings paths_off_head;
    struct strings warnings; /* what cannot cross, in words */
    size_t commit_count;
    size_t tag_count;
    int copy_fd; /* while there is a snapshot, else zero: see snapshot.h */
};

/* A sandbox that has no copy has no work. It may be running. */
MUST_CHECK int review_load(struct workspace *workspace, struct review *review, struct error *err);
/* The same in two steps, from a manifest that is loaded already. The first finds the files. */
MUST_CHECK int review_scan(struct review *review, struct error *err);
MUST_CHECK int review_gather(struct review *review, struct error *err);
/* Flags changes that are not among the review's own, such as ignored files. */
MUST_CHECK int review_flag_more(struct review *review, struct changes *more, struct error *err);
/* Flags what a fetch's repository is to get besides the changes of its pending commits. */
MUST_CHECK int review_flag_touches(const struct review *review, const struct fetch *fetch,
                                   const struct touches *touches, struct flagged_paths *out_flagged,
                                   struct error *err);
void review_clear(struct review *review);
#define AUTO_REVIEW AUTO(review_clear)
bool review_has_work(const struct review *review);
/* Such as "3 changed files and 1 commit", for a review that has work. */
NOT_NULL const char *review_describe(const struct review *review);

/* patch.c: the changed files, flagged ones first, or just `only`. Returns a file to read from its
 * start. The text is the sandbox's, and not yet escaped. */
MUST_CHECK int review_patch(const struct review *review, const struct change *only,
                            enum patch_style style, struct error *err);
