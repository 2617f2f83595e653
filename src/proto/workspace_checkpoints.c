/* The schemas of workspace_checkpoints.h. Runs in ringfort and in ringfort-workspace. */
#include "proto/workspace_checkpoints.h"

const char *const checkpoint_reason_words[] = {"start",   "quiet", "busy",    "end",  "rewind",
                                               "rewound", "sync",  "discard", "asked"};

#define T struct file_move
static const struct schema file_schema =
    SCHEMA(T, TEXT_FIELD(T, path), NUMBER_FIELD(T, kind, FILE_DELETED));
#undef T

#define T struct ref_move
static const struct schema ref_schema = SCHEMA(T, TEXT_FIELD(T, repository), TEXT_FIELD(T, name),
                                               TEXT_FIELD(T, before), TEXT_FIELD(T, after));
#undef T

#define T struct checkpoint_moves
static const struct schema moves_schema =
    SCHEMA(T, BYTES_FIELD(T, file_count), BYTES_FIELD(T, ref_count),
           LIST_FIELD(T, files, file_schema), LIST_FIELD(T, refs, ref_schema));
#undef T

#define T struct checkpoint
static const struct schema checkpoint_schema =
    SCHEMA(T, BYTES_FIELD(T, id), BYTES_FIELD(T, parent), BYTES_FIELD(T, time_ms),
           NUMBER_FIELD(T, reason, CHECKPOINT_ASKED), STRUCT_FIELD(T, moves, moves_schema));
#undef T

#define T struct checkpoint_list
const struct schema checkpoint_list_schema =
    SCHEMA(T, LIST_FIELD(T, checkpoints, checkpoint_schema), BYTES_FIELD(T, position),
           STRINGS_FIELD(T, unheld));
#undef T

#define T struct checkpoints_request
const struct schema checkpoints_request_schema =
    SCHEMA(T, BOOL_FIELD(T, in_place), BOOL_FIELD(T, take));
#undef T

#define T struct rewind_request
const struct schema rewind_request_schema =
    SCHEMA(T, BOOL_FIELD(T, in_place), BOOL_FIELD(T, dry), BYTES_FIELD(T, id));
#undef T

#define T struct rewind_outcome
const struct schema rewind_outcome_schema =
    SCHEMA(T, STRUCT_FIELD(T, target, checkpoint_schema), BYTES_FIELD(T, undo_id),
           STRINGS_FIELD(T, unheld), STRINGS_FIELD(T, left), BYTES_FIELD(T, left_ms),
           BOOL_FIELD(T, is_behind), BOOL_FIELD(T, is_running), BOOL_FIELD(T, is_partial));
#undef T

#define T struct fork_request
const struct schema fork_request_schema =
    SCHEMA(T, TEXT_FIELD(T, name), BOOL_FIELD(T, with_checkpoints), STRINGS_FIELD(T, logins));
#undef T
