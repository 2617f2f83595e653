/* Which sandbox a command means. */
#pragma once

#include "cli/args.h"

/* Opens the project and the sandbox `name`, or with none the most recently used. Returns 0 if the
 * project has no sandbox and none was named, else 1. */
MUST_CHECK int choose_sandbox(const struct context *context, const char *name,
                              struct workspace *workspace, struct error *err);
/* The names of this project's sandboxes that have unapplied work, but for the open one, which
 * must not be locked yet. It clears the scratch folder. */
struct strings choose_others_with_work(const struct workspace *workspace);
/* For the next command to type: " NAME", or "" for the default sandbox. */
NOT_NULL const char *choose_operand(struct arena *arena, const char *name);
/* As choose_sandbox, among those that are running. Returns the supervisor's process id, or -ESRCH.
 */
MUST_CHECK int choose_running(const struct context *context, const char *name,
                              struct workspace *workspace, struct error *err);
/* Tells the person that `verb` would find work in other sandboxes. */
void choose_mention_others(const struct workspace *workspace, const char *verb);
