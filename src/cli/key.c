/* ringfort key set. */
#include "cli/args.h"

const struct command command_key_set = {.name = "key set"};
const struct command command_key_list = {.name = "key list"};
const struct command command_key_remove = {.name = "key remove"};
