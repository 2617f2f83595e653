/* What a sandbox did in a private repository, taken across as a checked pack. */
#pragma once

#include "workspace/mirror.h"

#define HARVEST_COMMITS_MAX ((size_t)10000)

struct tip {
    const char *ref;    /* a branch, a tag, refs/stash or HEAD */
    const char *inner;  /* the commit, as the sandbox knows it */
    const char *id;     /* and as the host will */
    const char *object; /* what the ref itself holds: an annotated tag, else `id` */
};

struct commit {
    const char *inner;
    const char *id;
    const char *subject;
    bool is_root;
    bool pending; /* it has not reached the host yet */
};

struct harvest {
    struct mirror mirror;
    bool in_progress;
    const char *head_ref;           /* "" if detached */
    struct tip head;                /* its ids are "" if there is no commit */
    LIST_OF(struct tip) tips;       /* only those that moved; stash entries oldest first */
    LIST_OF(struct commit) commits; /* made inside; parents first */
    size_t pending_count;
    struct git incoming;         /* ours: the template's objects, and the checked ones */
    struct index_entries staged; /* in place: entries that changed; mode 0 for one removed */
};

/* If the refs are as they were given, this reads nothing and finds no commits. -EBADMSG means that
 * the live repository is broken, or holds what must not cross. */
MUST_CHECK int harvest_take(const struct mirror *mirror, struct harvest *out_harvest,
                            struct error *err);
const struct commit *harvest_find(const struct harvest *harvest, const char *id);
/* Whether the commit `older` is `newer` or one of its ancestors. Both are the host's ids. */
bool harvest_descends(const struct harvest *harvest, const char *older, const char *newer);
/* A path that a pending commit changes. */
struct touch {
    const char *path;
    const char *old_mode; /* in octal, as git writes them */
    const char *mode;
    const char *id;
};

struct touches {
    struct touch *items;
    size_t len;
    size_t cap;
};

/* Of a merge: with `whole_merges` all that differs from any parent, else only what is new. */
MUST_CHECK int harvest_list_touches(const struct harvest *harvest, bool whole_merges,
                                    struct touches *out_touches, struct error *err);
/* Adds each pending commit's id, one a line. */
void harvest_add_pending(const struct harvest *harvest, struct buf *out);
/* Copies the objects into the host's repository. No ref moves. */
MUST_CHECK int harvest_export(const struct harvest *harvest, struct error *err);

/* replay.c: gives each commit the id that it has once what was left out is back in it. */
MUST_CHECK int replay_commits(struct harvest *harvest, struct error *err);
