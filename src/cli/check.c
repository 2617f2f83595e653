/* ringfort policy check. */
#include "cli/args.h"

const struct command command_policy_check = {.name = "policy check"};
