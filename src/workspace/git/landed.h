/* What the applies of one private repository put where, in landed.json beside its record. The
 * sandbox does not see an apply, so this is what lets the next one bring only what is new.
 *
 * A commit's *form* is its id once the host's filters and hidden files are in it, on the parents
 * that it has inside. A rebase then gives it yet another id. */
#pragma once

#include "workspace/git/private_repo.h"

struct landed_commit {
    const char *inner; /* for a tag, as fetch_tag_key gives it */
    const char *form;
    const char *id;
    bool is_dropped; /* it made no commit of its own, and `id` only has its changes */
};

struct landed_branch {
    const char *ref;    /* the host's */
    const char *source; /* the sandbox's */
    const char *tip;    /* the form of the source's tip */
    const char *id;     /* what the host's ref then held */
    const char *given;  /* the private repository's head_id at the time */
    bool has_edits;     /* `id` is a commit of uncommitted edits */
};

/* One apply. */
struct landed {
    int64_t serial;
    const char *prefix;
    const char *baseline; /* the commit inside that the baseline stood on before */
    LIST_OF(struct landed_commit) commits;
    LIST_OF(struct landed_branch) branches;
    struct strings saved; /* the paths of the edits, if a branch has them */
};

/* The newest first. */
struct landed_list {
    struct landed *items;
    size_t len;
    size_t cap;
};

json_t *landed_to_json(const struct landed_list *list);
struct landed_list landed_from_json(struct arena *arena, const json_t *array);

/* Sorted. At these paths the baseline may hold uncommitted edits that went to a branch, and never
 * into the person's files. */
struct strings landed_saved_paths(const struct private_repo *repo, const struct landed_list *list);

MUST_CHECK int landed_load(const struct private_repo *repo, struct landed_list *out_list,
                           struct error *err);
/* Both change `repo->applied` to match, save all, and can be done again without harm. */
MUST_CHECK int landed_add(struct private_repo *repo, const struct landed *landed,
                          struct error *err);
MUST_CHECK int landed_remove(struct private_repo *repo, const struct landed *landed,
                             struct error *err);

/* The commits, by their ids inside, at which the sandbox's `source` stood when it was applied. */
struct strings landed_tips_of(const struct private_repo *repo, const char *source);
