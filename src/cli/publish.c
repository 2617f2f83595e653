/* ringfort publish. */
#include "cli/args.h"

const struct command command_publish = {.name = "publish"};
