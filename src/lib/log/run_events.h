/* What happens in a sandbox's latest run, apart from the decisions that the log has: one JSON
 * object a line, for `ringfort events`. Any of the run's processes may add to it, and none waits
 * for a reader. No file is made until there is an event, or a reader. */
#pragma once

#include "lib/log/writer.h"

#define RUN_EVENTS_FILE LOG_FOLDER "/events.jsonl" /* in the sandbox's folder */
/* Says that something could not be written. It is empty, so that a full disk takes it. */
#define RUN_EVENTS_LOSS_FILE LOG_FOLDER "/events.lost"
/* A file that has reached this size takes only the end. */
#define RUN_EVENTS_BYTES_MAX (32 * MIB)

/* Removes the previous run's. A reader that has them open keeps them. */
void run_events_begin(int sandbox_fd);
/* Takes `fields` over, which is an object or NULL. */
void run_events_add(int sandbox_fd, const char *type, json_t *fields);
void run_events_add_notice(int sandbox_fd, const char *text, bool alarm);
void run_events_mark_loss(int sandbox_fd);
/* For a reader that falls so far behind that the next run replaces the record. `exit_code` is
 * borrowed, and may be NULL. */
void run_events_end(int sandbox_fd, json_t *exit_code);
