/* Between ringfort and ringfort-workspace, over a SOCK_SEQPACKET pair that is the helper's standard
 * input. ringfort sends a session, and then one request at a time. The helper answers each with any
 * number of notices, and then an answer or a failure. A request or an answer is a file that the
 * codec wrote, and is its message's first descriptor.
 *
 * The helper reads what a sandbox wrote, so ringfort distrusts all that it says. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/programs.h"
#include "proto/seed.h"
#include "proto/workspace_checkpoints.h"
#include "proto/workspace_review.h"
#include "proto/workspace_run.h"

/* What the helper may write, besides its scratch folders. It is fixed for the helper's life. */
enum workspace_scope {
    SCOPE_SCRATCH,
    SCOPE_STORE,    /* the project's sandboxes */
    SCOPE_RUN,      /* one sandbox, and what its run writes directly */
    SCOPE_PROJECT,  /* the sandboxes, the project and its repositories */
    SCOPE_RECOVERY, /* those, and the write grants of the sandbox's latest run */
};

struct workspace_session {
    enum workspace_scope scope;

    const char *home; /* these four are real paths */
    const char *state;
    const char *config;
    const char *project;
    const char *sandbox;     /* NULL for the project alone, or for a run's default sandbox */
    struct run_settings run; /* for SCOPE_RUN, which also brings a connection to the supervisor */
    const char *owner;       /* the project whose store it is; real */
    const char *also;        /* if `project` is another repository, its folder there; or NULL */
};

/* Each with its request and its answer, where it has them. */
enum workspace_verb {
    VERB_SESSION, /* workspace_session; only a failure is answered */
    VERB_RECOVER, /* finishes an interrupted apply, and the sandbox's killed run */
    VERB_LOCK,
    VERB_JOIN,       /* the same, but a run is joined; with it may come a connection for pauses */
    VERB_OTHERS,     /* bool, to count ignored files too; strings, the sandboxes with work */
    VERB_REVIEW,     /* bool, to name the ignored files; work_report */
    VERB_SELECT,     /* selection; work_report. After a review. */
    VERB_PATCH,      /* patch_request; changes, those in an unusual form, and the patch's file */
    VERB_APPLY,      /* apply_request; apply_outcome. After a selection. */
    VERB_SYNC,       /* sync_request; sync_answer */
    VERB_UNDO,       /* nothing; apply_outcome */
    VERB_JOINT,      /* text, the id of a joint change that the next apply or undo is part of */
    VERB_LAST_JOINT, /* nothing; text, the id of the one that an undo would take back, or "" */
    VERB_APPLY_NOTHING, /* nothing; apply_outcome. Only leaves a journal. */
    VERB_PROCEED,       /* nothing; apply_outcome. These two come only after REPLY_READY. */
    VERB_CANCEL,
    VERB_FIND_PATH,    /* discarded_path; bool, whether the sandbox has work there */
    VERB_REMOVE,       /* removal */
    VERB_RESTORE,      /* text, an item's folder; text, the sandbox that has it now */
    VERB_PURGE,        /* text, an item's folder */
    VERB_EXPIRE,       /* purges what has had its time, and the scratch folders of the dead */
    VERB_EXPLAIN_PATH, /* path_question; path_status */
    VERB_PREPARE,      /* nothing; prepared_run */
    VERB_IS_OUTDATED,  /* seed_request, with one tool file; bool */
    VERB_SEED,         /* seed_request, and the file of its contents; seed_contents */
    VERB_BEGIN,        /* run_start */
    VERB_CONCLUDE,     /* the exit code, a byte; run_end. The helper then ends. */
    VERB_GIT_STATUS,   /* nothing; repo_statuses. After a review. */
    VERB_SIDES,        /* nothing; text, a folder for a difftool. After a selection. */
    VERB_KEEP_SIDES,   /* keeps what the person has saved in that folder */
    VERB_HUNKS,        /* text, a change's path; edits. After a selection. */
    VERB_PICK,         /* pick_request; pick_outcome */
    VERB_VIEW,         /* bool, to watch the copy too; text, the view's folder */
    VERB_AWAIT_CHANGE, /* nothing; bool, whether the copy is still there. After a watching view. */
    VERB_CHECKPOINTS,  /* checkpoints_request; checkpoint_list */
    VERB_REWIND,       /* rewind_request; rewind_outcome */
    VERB_FORK,         /* fork_request */
    VERB_COUNT,
};

enum workspace_reply {
    REPLY_ANSWER,
    REPLY_FAILURE, /* a struct error */
    REPLY_READY,   /* a part of a joint change waits for the others */
    REPLY_SIGN,    /* a repository's prefix, and a payload's file; VERB_PROCEED has the signature */
    REPLY_NOTICE,  /* text, as are the next two */
    REPLY_ALARM,   /* to be said even under --quiet */
    REPLY_PROGRESS, /* empty to take the line away */
};

/* How a patch gives a change. */
enum change_form {
    FORM_USUAL,
    FORM_ENCODED, /* as binary, since its text would act on a terminal */
    FORM_OMITTED, /* too large */
};

struct change {
    const char *path;
    mode_t old_mode;  /* zero if it was added */
    mode_t new_mode;  /* zero if it was deleted */
    const char *flag; /* why it needs a person's eye, once the review has looked */
    bool chosen;
    enum change_form form;
    const struct content *picked; /* by apply --patch, in place of the copy's file; not sent */
    /* These are set only for ignored files. */
    bool ignored;           /* or included, or hidden */
    bool replaces;          /* the host has a file of its own there */
    bool asked_for;         /* by the person, with --ignored */
    bool flagged_as_move;   /* and for nothing else */
    const char *moved_from; /* the tracked path that it was */
    const char *moved_to;   /* of a deletion: the ignored path that has the file now */
};

struct changes {
    struct change *items;
    size_t len;
    size_t cap;
    /* What the copy holds that is no change: the topmost paths that are named .git in any case, or
     * that the host ignores, includes or hides. Folders end with a slash. In no order. Not sent. */
    struct strings unentered;
};

struct flagged_path {
    const char *path;
    const char *reason;
};

struct flagged_paths {
    struct flagged_path *items;
    size_t len;
    size_t cap;
};

/* What a sandbox made at ignored paths. Sorted; folders end with a slash. */
struct ignored {
    struct strings work;   /* each file; a folder in place of very many */
    struct strings output; /* what looks like build output, dependencies or caches */
};

/* A commit or a tag that has not reached the host. */
struct pending_object {
    const char *prefix; /* of the repository */
    const char *id;
    const char *name; /* a commit's subject */
    bool is_tag;
};

/* All the work that a sandbox's copy holds, as a person will see it. */
struct work_report {
    struct changes changes; /* sorted by path */
    struct flagged_paths flagged_in_commits;
    LIST_OF(struct pending_object) pending;
    struct strings only_in_commits; /* sorted: the paths of changes that the copy's files lack */
    struct strings committed_paths; /* sorted: all that the pending commits change */
    struct strings warnings;        /* what cannot cross, in words */
    struct ignored ignored;
    size_t commit_count;
    size_t tag_count;
    /* Only with the ignored files: whether refs, an index or files set aside never came back. */
    bool git_work_on_copy;
    bool work_in_place;
};

struct run_end {
    bool reviewed;
    struct work_report report;
    bool wrote_beside;        /* the project, in the home; the helper has named those files */
    const char *conversation; /* the UUID of the one that the agent has left, "" or NULL */
};

/* Paths are from the project's top. */
struct selection {
    bool for_apply;               /* marks changes as chosen; a diff drops the others */
    struct strings paths;         /* none means all */
    struct strings ignored_paths; /* for an apply */
    bool with_ignored;            /* for a diff */
};

enum patch_style {
    PATCH_EXACT,    /* for git apply */
    PATCH_READABLE, /* without binary data */
    PATCH_STAT,
    PATCH_COMMITS, /* each pending commit, in place of the files */
};

struct patch_request {
    enum patch_style style;
    const char *only; /* NULL for every change */
};

/* Nothing that is flagged is applied unless the person's consent to it is here. */
struct apply_request {
    bool with_commits;
    struct strings declined; /* chosen paths to leave */
    struct strings approved; /* flagged paths */
    bool commits_approved;
    bool all_approved;
    const char *branch; /* where the work on the sandbox's HEAD goes; NULL for its own branch */
    bool with_markers;  /* conflicts are written into the person's files */
};

enum apply_refusal {
    APPLY_NOT_REFUSED,
    APPLY_FLAGGED,    /* `blocking` are flagged, or the commits are */
    APPLY_LOSES_MOVE, /* `blocking` are halves of moves to ignored paths */
    APPLY_EMPTY,
};

struct apply_outcome {
    enum apply_refusal refusal;
    struct changes blocking;
    struct strings conflicts;      /* if there are any, nothing was changed */
    struct strings marked;         /* the conflicts that were written with markers, or left */
    struct strings conflict_paths; /* of either */
    bool has_conflicts_folder;
    struct strings merged;
    struct strings stayed; /* the chosen paths that are still pending */
    struct strings notes;  /* what became of the commits, in words */
    size_t file_count;
    size_t undos_left;
    const char *sandbox;
    struct ignored ignored; /* what stays behind */
};

struct discarded_path {
    const char *path;
    bool in_home;
    bool purge; /* then what only a checkpoint still holds counts too */
};

enum removal_kind {
    REMOVE_PATHS, /* those that were found */
    REMOVE_COPY,
    REMOVE_SANDBOX,
};

struct removal_request {
    enum removal_kind kind;
    bool purge;
};

struct path_question {
    const char *path;
    bool written_in_place;
    struct strings include;
    struct strings hide;
};

struct path_status {
    bool encrypted;
    bool ignored;
    bool is_hook;           /* and so copied, even if it is ignored */
    const char *protection; /* why it cannot be written in place, or NULL */
};

/* Either may be NULL. */
struct verb_schemas {
    const struct schema *request;
    const struct schema *answer;
};

extern const struct verb_schemas workspace_schemas[VERB_COUNT];

/* Sends `value`, if there is a schema, and then the descriptors. */
MUST_CHECK int workspace_send(int channel, uint8_t type, const struct schema *schema,
                              const void *value, const int *fds, size_t fd_count);
void workspace_send_failure(int channel, const struct error *err);
/* Fills `err` from such a message's body, and returns its code. */
int workspace_read_failure(struct reader *body, struct error *err);

void changes_sort(struct changes *changes);
/* NULL if there is none. */
const struct change *changes_get(const struct changes *changes, const char *path);
bool changes_include(const struct changes *changes, const char *path);
/* Such as "3 changed files and 1 commit"; "" for nothing. */
NOT_NULL const char *work_in_words(struct arena *arena, size_t files, size_t commits, size_t tags);
