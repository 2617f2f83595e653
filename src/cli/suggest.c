/* ringfort policy suggest. */
#include "cli/args.h"

const struct command command_policy_suggest = {.name = "policy suggest"};
