/* The isolated MCP servers of a run, as the broker sees them: tool calls that wait for the person,
 * and the hosts that a server was refused. */
#pragma once

#include "broker/side.h"

struct broker_servers {
    struct broker *broker;
    LIST_OF(struct waiting_call *) calls; /* oldest first; the queue lists their requests */
    struct strings refused[PLAN_SANDBOXES_MAX];
    bool stopped[PLAN_SANDBOXES_MAX];
    struct event *tick;
};

/* Takes the socket over. An MCP_CALL waits on it. */
void servers_hold_call(struct broker_servers *servers, uint8_t sandbox, int fd);
/* As side_run_operation for an answer. Returns 1, and does nothing, unless it is for a tool call.
 */
MUST_CHECK int servers_decide(struct broker_servers *servers, enum broker_operation operation,
                              const char *text, struct error *err);
void servers_take_refusal(struct broker_servers *servers, uint8_t sandbox,
                          const struct record *record);
/* Stops each server that no longer lies within the boundary, and adds a note on it. */
void servers_check(struct broker_servers *servers, struct strings *notes);
/* Once the run has finished. */
void servers_close(struct broker_servers *servers);
