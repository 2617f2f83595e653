/* MCP over HTTP, as the gateway judges it. An operation is a tool's name. */
#pragma once

#include "lib/message/message.h"

extern const struct message_format mcp_format;
