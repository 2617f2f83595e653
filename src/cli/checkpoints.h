/* The commands that work with checkpoints, and what they share. */
#pragma once

#include "cli/args.h"
#include "lib/base/json.h"
#include "workspace/client/timeline.h"

extern const struct command command_checkpoints, command_rewind, command_fork;

/* Whether the open sandbox's latest run was in place. Its checkpoints are then the project's. */
bool checkpoints_are_in_place(const struct workspace *workspace);
/* Starts a helper that may change what they are of, and has it join the sandbox. */
MUST_CHECK int checkpoints_join(const struct context *context, const struct workspace *workspace,
                                struct workspace_helper *helper, struct error *err);
/* Such as "checkpoint 3, taken 5m ago as a run started". */
NOT_NULL const char *checkpoints_describe(struct arena *arena, const struct timeline_entry *entry);
/* Such as "the branch main in lib". */
NOT_NULL const char *checkpoints_describe_ref(struct arena *arena, const struct ref_move *ref);
json_t *checkpoints_to_json(struct arena *arena, const struct timeline_entry *entry);
/* Why the sandbox has none. */
void checkpoints_explain_none(const struct workspace *workspace, struct error *err);
/* The ids, for completion. `name` may be NULL. */
struct timeline checkpoints_find(const struct context *context, const char *name);
