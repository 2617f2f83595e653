/* Compares two sets of rules for an MCP server's tools. */
#pragma once

#include "lib/policy/mcp_entry.h"
#include "lib/prove/prove.h"

/* Looks for a tool to which `inner` grants more than `outer` does, and gives its name in `arena`.
 * Takes what it has used from `budget`, which is as PROOF_BUDGET. */
enum proof_result tools_prove(struct arena *arena, const struct tool_rules *inner,
                              const struct tool_rules *outer, size_t *budget,
                              const char **out_tool);
