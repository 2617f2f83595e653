/* What an MCP server's command will run, as far as its words and its variables can tell. */
#pragma once

#include "lib/policy/mcp_entry.h"

/* Takes `env -C FOLDER` off the start, and returns that folder; or NULL. Nothing may be added to
 * `command` afterwards. */
const char *server_take_folder(struct strings *command);
/* The absolute path of the program, script or package that this word names, or NULL. */
const char *server_code_at(struct arena *arena, const struct strings *command, size_t at);
/* The first such path, or one that a variable has it load, or its start folder, that lies in or
 * leads into one of the real `places`. NULL if there is none. */
const char *server_code_within(struct arena *arena, const struct mcp_entry *server,
                               const struct strings *places);
