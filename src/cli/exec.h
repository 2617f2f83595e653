/* What the commands that start one more job in a running sandbox have in common. */
#pragma once

#include "lib/base/arena.h"

#include <sys/types.h>

/* Of the run in a sandbox's folder. The paths are those inside. */
struct exec_target {
    const char *shell;
    const char *project; /* "" if the run's record does not say */
    uid_t owner;         /* as for streams_open */
};

struct exec_target exec_target_of(struct arena *arena, int sandbox_fd);
