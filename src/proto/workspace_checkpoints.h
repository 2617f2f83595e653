/* What ringfort and ringfort-workspace tell each other about checkpoints: see workspace.h. */
#pragma once

#include "proto/codec.h"

/* Stored by number, so a new one goes last. */
enum checkpoint_reason {
    CHECKPOINT_START,
    CHECKPOINT_QUIET,
    CHECKPOINT_BUSY, /* the files never went quiet */
    CHECKPOINT_END,
    CHECKPOINT_REWIND,
    CHECKPOINT_REWOUND, /* after one that could not put everything back */
    CHECKPOINT_SYNC,
    CHECKPOINT_DISCARD,
    CHECKPOINT_ASKED,
};

extern const char *const checkpoint_reason_words[];

enum file_move_kind {
    FILE_ADDED,
    FILE_MODIFIED,
    FILE_DELETED,
};

struct file_move {
    const char *path; /* a folder's ends with a slash */
    enum file_move_kind kind;
};

/* A ref that moves; or, with both ids empty, another part of a repository that changes. */
struct ref_move {
    const char *repository; /* from the project's top */
    const char *name;
    const char *before; /* an id, the name of another ref, or "" */
    const char *after;
};

/* The lists may hold only the first few. */
struct checkpoint_moves {
    size_t file_count;
    size_t ref_count;
    LIST_OF(struct file_move) files;
    LIST_OF(struct ref_move) refs;
};

struct checkpoint {
    int64_t id;
    int64_t parent; /* the one that the sandbox was at before; zero if there is none */
    int64_t time_ms;
    enum checkpoint_reason reason;
    struct checkpoint_moves moves; /* from the parent that it had when it was taken */
    int64_t snapshot;              /* where it is stored. Not sent. */
};

struct checkpoint_list {
    LIST_OF(struct checkpoint) checkpoints; /* the oldest first */
    int64_t position;                       /* the latest that was taken, or rewound to */
    struct strings unheld;                  /* paths that it does not cover */
};

struct checkpoints_request {
    bool in_place;
    bool take; /* one first, if anything has changed */
};

struct rewind_request {
    bool in_place;
    bool dry;
    int64_t id; /* zero for the latest that differs from now */
};

struct rewind_outcome {
    struct checkpoint target; /* its id is zero if there is none; its moves are the rewind's */
    int64_t undo_id;
    struct strings unheld; /* paths that stay as they are, since one side does not hold them */
    struct strings left;   /* others that stay, each with its reason */
    int64_t left_ms;       /* when the sandbox was first seen to have moved on from the target */
    bool is_behind;        /* the sandbox has taken changes of the project in since the target */
    bool is_running;
    bool is_partial; /* something could not be written */
};

struct fork_request {
    const char *name;
    bool with_checkpoints;
    struct strings logins; /* files to leave out, from the sandbox's folder */
};

extern const struct schema checkpoints_request_schema, checkpoint_list_schema,
    rewind_request_schema, rewind_outcome_schema, fork_request_schema;
