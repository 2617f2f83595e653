/* ringfort why. */
#include "cli/args.h"

const struct command command_why = {.name = "why"};
