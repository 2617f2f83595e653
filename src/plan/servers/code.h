/* What an MCP server's command will run, as far as its words can tell. */
#pragma once

#include "lib/base/arena.h"

/* The absolute path of the program, script or package that this word names, or NULL. */
const char *server_code_at(struct arena *arena, const struct strings *command, size_t at);
/* The first such path that lies in, or leads into, one of the real `places`, or NULL. */
const char *server_code_within(struct arena *arena, const struct strings *command,
                               const struct strings *places);
