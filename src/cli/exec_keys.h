/* Keeps real keys out of a job that enters a run, and out of the process that attends it. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"

/* As for a run: a key in an argument becomes its placeholder, and one in a NAME=VALUE of `settings`
 * is refused. The arguments are our own, and one that held a key is overwritten. */
MUST_CHECK int exec_keys_mask(struct arena *arena, int sandbox_fd, struct strings *argv,
                              const struct strings *settings, struct error *err);
/* Wipes every variable of ours that the relay does not need, since any may be a key. */
void exec_keys_wipe_variables(void);
