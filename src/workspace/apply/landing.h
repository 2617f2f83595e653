/* An apply's work on one repository: which of the host's refs get the sandbox's commits, and what
 * that means for the person's checkout. All is worked out in the fetch's scratch repository, and
 * only landing_finish gives the host anything. Commits go by their forms: see git/landed.h. */
#pragma once

#include "workspace/apply/merge.h"
#include "workspace/git/landed.h"
#include "workspace/review/review.h"

#define BRANCH_PREFIX "refs/heads/"

/* Has the person's program sign a commit or a tag of the repository at `prefix`. */
typedef int signer_fn(const char *prefix, struct span payload, struct buf *out_signature,
                      struct error *err);

/* What all the repositories of one apply share. */
struct applier {
    struct review *review;
    const struct apply_request *request;
    signer_fn *sign;
    struct merge_plan plan;
    struct apply_outcome outcome;
    struct map from_trees;    /* paths that git's merge has decided, and not the copy's files */
    struct map uncommitted;   /* files of the person's in the baseline that their HEAD lacks */
    struct strings refreshed; /* paths at which the copy is to get the host's file */
    struct error *err;
};

struct branch_move {
    struct ref_step step;
    const char *source; /* the sandbox's ref */
    const char *tip;
    bool has_edits;
};

struct landing {
    struct applier *applier;
    struct fetch *fetch;
    struct arena *arena;
    struct error *err;
    struct host_facts facts; /* with HEAD, and all the refs */
    struct git host;
    struct git git;    /* the scratch repository, with a work tree for merges */
    const char *index; /* the tree that its index holds, or NULL */
    struct landed_list earlier;
    const char *baseline; /* the commit that the baseline stands on */
    LIST_OF(struct branch_move) moves;
    struct strings taken; /* their refs */
    struct map rebased;   /* by form, each struct landed_commit */
    struct map signed_ids;
    bool takes_files;   /* the copy's changed files belong in the checkout */
    bool commits_edits; /* or they have become a commit */
    bool is_on_branch;  /* or all but the `unsaved` ones are on another branch */
    bool moves_checkout;
    /* Sorted: with target_lacks_edits, the paths that the commits change. */
    struct strings by_trees;
    struct strings saved;   /* as landed_saved_paths gives them */
    const char *edits;      /* see edits_commit; NULL until then */
    struct strings unsaved; /* the paths that that commit changes */
};

/* landing.c: adds the checkout's steps, or conflicts, to the plan. */
MUST_CHECK int landing_plan(struct landing *landing);
/* Signs, copies the objects over, and adds the steps for the refs and the record. */
MUST_CHECK int landing_finish(struct landing *landing);
/* For work in place, once it is synced back: the commits are pending no longer. */
MUST_CHECK int landing_record(struct fetch *fetch, struct error *err);
/* A git command in the scratch repository that must say something. NULL on failure. */
const char *landing_ask(const struct landing *landing, const char *const *args);
/* Its tree, for "", is the empty one. */
NOT_NULL const char *landing_tree(const struct landing *landing, const char *commit);

/* targets.c */
struct landing_target {
    const char *ref;
    const char *source;
    const char *tip;
    const char *now;  /* "" if the host has no such ref */
    const char *seen; /* the source's tip when the two last agreed; "" if they never did */
    const struct landed_branch *last; /* if `seen` is from an apply */
    const char *why;                  /* it cannot take the commits; else NULL */
    bool is_checked_out;
};

/* The ref that the sandbox started from: a branch, or HEAD. */
NOT_NULL const char *target_start(const struct landing *landing);
/* With `is_named`, the person has chosen `ref`. */
struct landing_target target_find(const struct landing *landing, const char *ref,
                                  const char *source, const char *tip, bool is_named);
/* The newest apply that took this tip of the source anywhere, or NULL. */
const struct landed_branch *target_of_tip(const struct landing *landing, const char *source,
                                          const char *tip);
/* Whether edits were saved to a branch, or the person has checked out another one than the sandbox
 * was given. Either way, edits that the baseline has and their files lack were not taken back. */
bool target_lacks_edits(const struct landing *landing);
/* The step that keeps a tip as ringfort/NAME, or as ringfort/NAME-BRANCH if it is not the branch
 * that the sandbox started from. */
MUST_CHECK int target_spare(const struct fetch *fetch, const struct tip *tip, struct strings *taken,
                            struct ref_step *out_step, struct error *err);
/* Whether a new tag would give another meaning to a name that the host has, or is about to get. */
bool target_tag_shadows(const struct fetch *fetch, const char *ref);
/* Whether another work tree has the step's branch checked out. */
bool target_is_in_use(struct workspace *workspace, const struct ref_step *step);
NOT_NULL const char *ref_short_name(const char *ref);
/* " in PREFIX", or "" for the project's own repository. */
NOT_NULL const char *ref_where(struct arena *arena, const char *prefix);

/* trees.c: git's own three-way merge. */
struct tree_merge {
    const char *base; /* a commit, or "" */
    const char *ours;
    const char *theirs;
    const char *favour;  /* "ours" or "theirs" wins where they overlap; NULL for neither */
    bool is_uncommitted; /* then a renamed folder takes no file along */
    /* The result. A conflicting file is in it as git would leave it in a work tree. */
    const char *tree;
    struct strings conflicts; /* from the project's top */
};

MUST_CHECK int trees_open(struct landing *landing);
MUST_CHECK int trees_merge(struct landing *landing, struct tree_merge *merge);
/* The files and links that differ, sorted, from the repository's top. */
MUST_CHECK int trees_compare(const struct landing *landing, const char *a, const char *b,
                             struct strings *out_paths);
/* A commit in the person's name. `parent` may be "". NULL on failure. */
const char *trees_commit(const struct landing *landing, const char *tree, const char *parent,
                         const char *message);
/* `args`, after the host's settings that bear on merging and on line endings. */
const char *const *trees_with_settings(const struct landing *landing, const char *const *args);

/* rebase.c */
enum rebase_kind {
    REBASE_FORWARD,
    REBASE_PICKED,
    REBASE_REPLACED, /* commits of an earlier apply have made way */
    REBASE_REFUSED,  /* it would rewrite commits that are the person's */
    REBASE_CONFLICT,
};

struct rebased {
    enum rebase_kind kind;
    const char *id;
    size_t count; /* of the commits that were picked and kept */
    bool is_squashed;
    const char *stopped_at; /* for a conflict: the commit's subject, and the paths */
    struct strings conflicts;
};

/* Works out what the target is to hold. */
MUST_CHECK int rebase_onto(struct landing *landing, const struct landing_target *target,
                           struct rebased *out_rebase);

/* edits.c: sets `edits` to a commit, on the sandbox's HEAD, of the chosen files that are not
 * committed there, or to HEAD itself if there are none. With `only_lists`, it sets just `unsaved`.
 */
MUST_CHECK int edits_commit(struct landing *landing, bool only_lists);

/* tree_files.c: the steps that take the person's files from one tree to the other. */
MUST_CHECK int tree_files_all(struct landing *landing, const char *from, const char *to);
/* The same, given that the copy has the files of `copy`. Where the copy's own
 * file will do, or the person has edited theirs, the path is left to the merge of files. */
MUST_CHECK int tree_files_with_copy(struct landing *landing, const char *from, const char *to,
                                    const char *copy);
/* Completes the step of the branch that is checked out, so that what is staged stays staged. */
MUST_CHECK int tree_files_index(struct landing *landing, struct ref_step *step,
                                struct strings *out_conflicts);

/* renames.c: plans the stray edits, once all other files are planned. */
MUST_CHECK int renames_follow(struct applier *applier);

/* unreviewed.c: refuses the apply if the way from one commit or tree to the other changes a flagged
 * path that the person was not asked about. Outside the checkout, their own version may arrive. */
MUST_CHECK int unreviewed_check(struct landing *landing, const char *from, const char *to,
                                bool is_checkout);
/* The same for each branch that is to move. */
MUST_CHECK int unreviewed_check_moves(struct landing *landing);

/* sign.c: where the host signs, fills `signed_ids` and gives the moves their signed ids. */
MUST_CHECK int sign_moves(struct landing *landing);
/* `id` itself if it was not signed. */
NOT_NULL const char *sign_id_of(const struct landing *landing, const char *id);
