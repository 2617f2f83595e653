/* The schemas of workspace_run.h. Runs in ringfort and in ringfort-workspace. */
#include "proto/workspace_run.h"

#define T struct run_settings
const struct schema run_settings_schema =
    SCHEMA(T, NUMBER_FIELD(T, mode, MODE_IN_PLACE), NUMBER_FIELD(T, git, GIT_HISTORY),
           BOOL_FIELD(T, dry), BOOL_FIELD(T, quiet), BOOL_FIELD(T, has_cgroup),
           STRINGS_FIELD(T, hide), STRINGS_FIELD(T, include), STRINGS_FIELD(T, distrusted),
           STRINGS_FIELD(T, writable), STRINGS_FIELD(T, closed), BOOL_FIELD(T, checkpoints),
           BOOL_FIELD(T, dependencies), STRINGS_FIELD(T, local));
#undef T

#define T struct repo_mounts
static const struct schema repo_schema =
    SCHEMA(T, TEXT_FIELD(T, prefix), TEXT_FIELD(T, live), TEXT_FIELD(T, place),
           LIST_FIELD(T, parts, confined_mount_schema));
#undef T

#define T struct tree_mounts
static const struct schema tree_schema =
    SCHEMA(T, TEXT_FIELD(T, path), STRINGS_FIELD(T, read_only), STRINGS_FIELD(T, hidden),
           LIST_FIELD(T, repos, repo_schema));
#undef T

#define T struct prepared_run
const struct schema prepared_run_schema =
    SCHEMA(T, TEXT_FIELD(T, sandbox), BOOL_FIELD(T, was_killed), STRINGS_FIELD(T, hide),
           STRUCT_FIELD(T, project, tree_schema), LIST_FIELD(T, grants, tree_schema));
#undef T

#define T struct run_side
static const struct schema side_schema =
    SCHEMA(T, OPTIONAL_TEXT_FIELD(T, home), STRUCT_FIELD(T, layout, layout_schema));
#undef T

#define T struct run_start
const struct schema run_start_schema =
    SCHEMA(T, TEXT_FIELD(T, command), OPTIONAL_TEXT_FIELD(T, shell),
           OPTIONAL_TEXT_FIELD(T, policy_file), STRINGS_FIELD(T, known),
           LIST_FIELD(T, sides, side_schema), OPTIONAL_TEXT_FIELD(T, agent), BOOL_FIELD(T, held));
#undef T
