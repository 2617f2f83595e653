/* ringfort init. */
#include "cli/args.h"

const struct command command_init = {.name = "init"};
