/* The git side of a sync, for one repository. Ids are the ones that commits have inside. */
#pragma once

#include "workspace/git/checkout.h"
#include "workspace/git/live.h"
#include "workspace/git/update.h"

#define NEXT_INDEX "index.next" /* in the live repository */

enum rebase_way {
    REBASE_NONE,         /* the sandbox has no such repository, and only files are merged */
    REBASE_ASIDE,        /* `result` was made aside, and the work tree can simply follow */
    REBASE_IN_WORK_TREE, /* git has to do it there, and will probably stop at a conflict */
    REBASE_ELSEWHERE,    /* the sandbox is up to date with a branch that the host is not on */
    REBASE_BLOCKED,
};

struct rebase {
    struct update update;
    enum rebase_way way;
    const char *why; /* of a block, and the next step */
    struct live_refs before;
    const char *fork; /* the newest commit beneath HEAD that is not to be replayed */
    const char *onto;
    const char *onto_name;
    bool is_elsewhere; /* `onto` is not the host's HEAD */
    struct ref result;
    size_t commit_count;
    struct tree_changes moved; /* from HEAD to `result` */
    struct strings unmerged;   /* from the project's top */
};

/* After update_fetch. Changes no ref, and no file that the sandbox uses. */
MUST_CHECK int rebase_plan(struct rebase *rebase, struct error *err);
/* Sorted: the paths among `changes` that the host's sparse checkout leaves out. */
MUST_CHECK int rebase_list_sparse(const struct private_repo *repo,
                                  const struct tree_changes *changes, struct strings *out_names,
                                  struct error *err);
/* For REBASE_ASIDE, once the files are in place: moves the index and the refs, and saves the
 * record. */
MUST_CHECK int rebase_finish(struct rebase *rebase, struct error *err);
/* For REBASE_IN_WORK_TREE. Sets `way` to REBASE_BLOCKED if git stops. */
MUST_CHECK int rebase_in_work_tree(struct rebase *rebase, struct error *err);
