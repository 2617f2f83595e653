/* ringfort policy import. */
#include "cli/args.h"

const struct command command_policy_import = {.name = "policy import"};
