/* What passes between an agent and an isolated server, message by message. */
#pragma once

#include "lib/base/json.h"
#include "lib/message/mcp.h"
#include "proto/mcp.h"

#define RELAY_HELD_MAX 16

/* A call that waits for the person. */
struct relay_call {
    int fd; /* the broker answers on it */
    struct mcp_request request;
    char tool[MCP_TOOL_MAX + 1];
    struct buf text; /* just what is sent on, if it is approved */
};

struct mcp_relay {
    struct mcp_entry server;
    int control_fd;
    struct buf for_agent;
    struct buf for_server;
    json_t *unanswered; /* its keys are the ids of the requests that the server has been sent */
    struct relay_call held[RELAY_HELD_MAX];
    size_t held_count;
    bool is_unlogged; /* a record could not be sent, so no more calls are made */
};

/* Each takes one line, without its end. */
void relay_from_agent(struct mcp_relay *relay, struct span line);
/* Returns false if it is no message. */
MUST_CHECK bool relay_from_server(struct mcp_relay *relay, struct span line);
/* For when that one of the held calls is readable. The last one takes its place. */
void relay_take_answer(struct mcp_relay *relay, size_t index);
/* Withdraws every held call. */
void relay_withdraw_all(struct mcp_relay *relay, const char *why);
/* Logs the failure, and tells it to every request that is still open, and then to the client. */
void relay_fail(struct mcp_relay *relay, const char *why);
