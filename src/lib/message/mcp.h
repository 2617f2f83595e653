/* The Model Context Protocol's messages, whichever transport carries them, in the revisions with
 * `initialize` and in those without (2026-07-28 on). docs/messages.md says what passes. No I/O. */
#pragma once

#include "lib/base/buf.h"

#define MCP_MESSAGE_MAX (64 * MIB)
#define MCP_ID_MAX 256 /* bytes, as it is written */
#define MCP_TOOL_MAX 128

/* JSON-RPC's codes, MCP's, and ours, which lies outside the range that they reserve. */
#define MCP_PARSE_ERROR (-32700)
#define MCP_INVALID_REQUEST (-32600)
#define MCP_METHOD_NOT_FOUND (-32601)
#define MCP_INVALID_PARAMS (-32602)
#define MCP_HEADER_MISMATCH (-32020)
#define MCP_DENIED 403

enum mcp_category {
    MCP_REFUSED,   /* unknown, malformed, or open to two readings: `problem` and `code` say which */
    MCP_TOOL_CALL, /* passes if `tool` does */
    MCP_TOOL_LIST, /* passes, and its answer is filtered */
    MCP_PROTOCOL,  /* passes: it runs no tool */
};

/* All that a refusal needs. It borrows nothing, and so can be kept while a person is asked. */
struct mcp_request {
    char id[MCP_ID_MAX + 1]; /* as JSON; "" if no answer is expected, or the id is unreadable */
    bool is_stateless;       /* it names its revision in `_meta`, as from 2026-07-28 */
    bool wants_result;       /* a tool call that does not ask for a task */
};

/* The spans are JSON values in the message's text, or empty. */
struct mcp_message {
    enum mcp_category kind;
    const char *problem; /* a constant: a clause, such as "it is a batch" */
    int code;
    struct mcp_request request;
    const char *method; /* a constant; NULL for a response, and for an unknown method */
    char tool[MCP_TOOL_MAX + 1];
    struct span params;
    struct span name; /* what the field Mcp-Name mirrors */
    struct span arguments;
    struct span version; /* from `_meta` */
};

/* Reads one message that a client sent. What passes is to be forwarded byte for byte. */
void mcp_read(struct span text, struct mcp_message *out_message);

/* These add one line of JSON with no line end, and `reason` may hold any bytes. Over stdio, send
 * nothing for a notification, which is a message with no `id` and the code MCP_METHOD_NOT_FOUND. */
/* A JSON-RPC error. */
void mcp_add_error(const struct mcp_request *request, int code, const char *reason,
                   struct buf *out);
/* A tool call that the rules or the person refused, as a failed tool's result where it can be one:
 * clients must show the model that, and need not show it an error. */
void mcp_add_denial(const struct mcp_request *request, const char *reason, struct buf *out);

struct mcp_tool_filter {
    bool (*shows)(const void *context, const char *tool);
    const void *context;
};

/* Takes any message from a server. If its result lists `tools`, and some are not to be shown or
 * have a name that no call could pass with, this adds it without those and returns true. Else it
 * adds nothing. No other byte changes. */
MUST_CHECK bool mcp_filter_tools(struct span text, struct mcp_tool_filter filter, struct buf *out);
