/* Answers an agent's requests for files and terminals, as an editor would, but in the sandbox. */
#pragma once

#include "helpers/acp/rpc.h"

#include <poll.h>

#define SERVED_TERMINALS_MAX 64

struct served_terminal {
    uint64_t number; /* zero if the place is free */
    pid_t pid;
    int fd; /* of its output; negative once that has ended */
    struct buf output;
    size_t limit_bytes;
    bool truncated;
    json_t *status;  /* NULL while it runs */
    json_t *waiting; /* the ids of terminal/wait_for_exit */
};

struct acp_server {
    struct rpc_peer *agent;
    uint64_t started;
    struct served_terminal terminals[SERVED_TERMINALS_MAX];
};

/* Returns whether the request was one for a file or a terminal. */
bool serve_request(struct acp_server *server, const struct rpc_message *request);
/* Puts its output in the place of each of our terminals that a tool call shows, since the editor
 * does not know them. Returns whether there was one. */
bool serve_show_terminals(struct acp_server *server, json_t *tool_call);
/* Each of these two takes SERVED_TERMINALS_MAX entries. */
void serve_fill_waits(const struct acp_server *server, struct pollfd *waits);
void serve_take_output(struct acp_server *server, const struct pollfd *waits);
void serve_child_ended(struct acp_server *server, pid_t pid, int wait_status);
