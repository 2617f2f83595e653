/* How the person's other commands reach a running sandbox: its supervisor's control socket. Each
 * takes the sandbox's folder, and fails with -ESRCH if the run has ended. */
#pragma once

#include "proto/api.h"

/* Returns the channel of a new job in the sandbox. */
MUST_CHECK int control_attach(int sandbox_fd, struct error *err);
/* Returns a connection that can only ask for pauses. */
MUST_CHECK int control_for_pauses(int sandbox_fd, struct error *err);
/* Asks the command to end, and kills it if it has not after a few seconds. */
MUST_CHECK int control_stop(int sandbox_fd, struct error *err);
/* Has the supervisor, which alone knows the run's keys, put placeholders in `text`. */
MUST_CHECK int control_mask(int sandbox_fd, struct arena *arena, struct span text,
                            struct api_masking *out_masking, struct error *err);
MUST_CHECK int control_status(int sandbox_fd, struct arena *arena, struct api_status *out_status,
                              struct error *err);
/* Waits for the approval broker's answer. Its own failure comes back as it is. */
MUST_CHECK int control_operation(int sandbox_fd, enum broker_operation operation, const char *text,
                                 struct buf *out_answer, struct error *err);
/* As control_operation, and returns once the gateway judges by the changed rules. */
MUST_CHECK int control_change(int sandbox_fd, enum broker_operation operation, const char *text,
                              struct buf *out_answer, struct error *err);
