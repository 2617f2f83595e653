/* The value of mcp.h, as a table for codec.c. */
#include "proto/mcp.h"

#define T struct mcp_call
const struct schema mcp_call_schema = SCHEMA(T, TEXT_FIELD(T, tool), TEXT_FIELD(T, arguments));
#undef T
