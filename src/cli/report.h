/* What a person is told of a sandbox's work. Names and paths are the sandbox's. */
#pragma once

#include "cli/output.h"
#include "proto/workspace.h"
#include "workspace/store/workspace.h"

struct report_line {
    const char *text;
    enum colour colour;
};

struct report_lines {
    struct report_line *items;
    size_t len;
    size_t cap;
};

bool report_has_work(const struct work_report *report);
/* Such as "3 changed files and 1 commit". */
NOT_NULL const char *report_describe(struct arena *arena, const struct work_report *report);
/* All that would go with the copy, in words; NULL if nothing. Build output counts `with_output`. */
const char *report_describe_copy(struct arena *arena, const struct work_report *report,
                                 bool with_output);
/* Returns whether there are any. */
bool report_ignored(const struct workspace *workspace, const struct ignored *ignored);
/* At the end of a run. */
void report_work(const struct workspace *workspace, const struct work_report *report,
                 bool wrote_elsewhere);
/* A, M or D. */
char change_letter(const struct change *change);

/* The first few changed files of each kind, flagged ones first. */
struct report_lines report_list_changes(struct arena *arena, const struct work_report *report);
/* Of ignored build output. A kind that occurs in many places, as __pycache__ does, is named once.
 */
NOT_NULL const char *report_describe_output(struct arena *arena, const struct strings *output);
/* Such as "5m ago". */
NOT_NULL const char *report_age(struct arena *arena, int64_t used_ns);
/* "running", "busy" or "stopped". */
NOT_NULL const char *report_state(const struct sandbox_entry *entry);
/* Of the open sandbox, if there is one. */
bool report_is_running(const struct workspace *workspace);

/* The fields that status, diff and apply share. `sandbox` is NULL if the project has none. */
json_t *report_work_to_json(const struct work_report *report, const char *sandbox, bool is_running,
                            const struct strings *conflicts);
/* The same for the part that was chosen, with what became of it. */
json_t *report_apply_to_json(const struct workspace *workspace, const struct work_report *report,
                             const struct apply_request *consent,
                             const struct apply_outcome *outcome, bool succeeded);
