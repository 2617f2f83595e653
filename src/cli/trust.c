/* ringfort trust. */
#include "cli/args.h"

const struct command command_trust = {.name = "trust"};
