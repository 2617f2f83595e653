/* Runs that can leave their terminal: the client's part of `run`, and `attach` and `wait`. */
#pragma once

#include "cli/args.h"
#include "launch/holder/holder.h"

extern const struct command command_attach, command_wait;

/* `holder` is NULL if the run stays with its streams. */
typedef int run_function(const struct context *context, const struct args *args,
                         struct holder *holder, struct error *err);
/* Calls `run`, in a holder if the options and the streams ask for one. Returns the exit code in
 * both processes. */
MUST_CHECK int attach_to_new_run(const struct context *context, const struct args *args,
                                 run_function *run, struct error *err);
