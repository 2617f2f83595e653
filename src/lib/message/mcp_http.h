/* MCP over HTTP, as the gateway judges it. An operation is a tool, or a method that reads content.
 */
#pragma once

#include "lib/message/message.h"

extern const struct message_format mcp_format;
