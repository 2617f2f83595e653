/* Which sandbox, and which paths in it, a command means. */
#pragma once

#include "cli/args.h"
#include "workspace/client/helper.h"

/* Opens the project and the sandbox `name`, or with none the most recently used. Returns 0 if the
 * project has no sandbox and none was named, else 1. */
MUST_CHECK int choose_sandbox(const struct context *context, const char *name,
                              struct workspace *workspace, struct error *err);
/* The same, and has a helper lock the sandbox. */
MUST_CHECK int choose_and_lock(const struct context *context, const char *name,
                               struct workspace *workspace, struct workspace_helper *helper,
                               struct error *err);

enum choose_change {
    CHOOSE_TO_APPLY,
    CHOOSE_TO_DISCARD
};

/* The same for the sandbox that holds work, which the helper also reviews. If that alone fails, the
 * helper stays open. */
MUST_CHECK int choose_for_change(const struct context *context, const char *name,
                                 enum choose_change change, struct workspace *workspace,
                                 struct workspace_helper *helper, struct work_report *out_report,
                                 struct error *err);
/* Has the helper lock the open sandbox, or join its run. */
MUST_CHECK int choose_join(const struct workspace *workspace, struct workspace_helper *helper,
                           struct error *err);
/* Each value that was given for the option. */
struct strings choose_values(struct arena *arena, const struct args *args, const char *option);
/* From the project's top, for a path that was typed in the current folder. NULL if it is outside.
 */
const char *choose_project_path(const struct workspace *workspace, const char *word);
/* The same for each value of the option. */
MUST_CHECK int choose_project_paths(const struct workspace *workspace, const struct args *args,
                                    const char *option, struct strings *out_paths,
                                    struct error *err);

/* As choose_sandbox, among those that are running. Returns the supervisor's process id, or -ESRCH.
 */
MUST_CHECK int choose_running(const struct context *context, const char *name,
                              struct workspace *workspace, struct error *err);
/* `run --rm` may have been quicker. Returns the folder in the trash whose run is the latest and
 * no older than the entry's, which it then replaces. */
MUST_CHECK int choose_removed(const struct workspace *workspace, const char *name,
                              struct sandbox_entry *entry);
/* Tells the person that `verb` would find work in other sandboxes. */
void choose_mention_others(struct workspace_helper *helper, const char *verb);
