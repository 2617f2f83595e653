/* What the processes around an isolated MCP server agree on. Inside the agent's sandbox,
 * ringfort-mcp is the client that the agent starts. Outside, a second copy is the filter for one
 * connection, which has one process of the server's to itself. */
#pragma once

#include "lib/base/inside.h"
#include "lib/policy/mcp_entry.h"
#include "proto/codec.h"

#define MCP_FOLDER SANDBOX_OWN "/mcp"    /* has a link to the client for each server, by its name */
#define MCP_CLIENT MCP_FOLDER "/.client" /* no server has such a name */
#define MCP_SOCKETS SANDBOX_OWN "/mcp-sockets" /* by the server's name */
/* With the server's name: its socket in PLAN_SOCKETS_FOLDER, its home, and its file in LOG_FOLDER.
 */
#define MCP_FILE_PREFIX "mcp-"

/* On a server's socket, this byte ends the messages. What follows is why, in words. */
#define MCP_FAREWELL '\0'
#define MCP_CONNECTIONS_MAX 32       /* to one server, at a time */
#define MCP_ARGUMENTS_MAX (64 * KIB) /* of a call that the person is asked about */
#define MCP_COMPLAINTS_MAX (4 * MIB) /* of a server's standard error are kept in a run */
#define MCP_HOLD_SECONDS 300
#define MCP_LOG_KIND "mcp"

/* The filter's descriptors. */
enum {
    MCP_FD_AGENT = 3,
    MCP_FD_TO_SERVER,
    MCP_FD_FROM_SERVER,
    MCP_FD_COMPLAINTS, /* the server's standard error */
    MCP_FD_JOB,        /* its channel; the job has been sent */
    MCP_FD_CONTROL,
    MCP_FD_COMPLAINTS_FILE,
    MCP_FD_SETUP, /* a file with an mcp_entry, whose `own` is empty */
    MCP_FD_COUNT,
};

enum mcp_control {
    /* From the filter to the supervisor. The first three have two strings with their closing NULs:
     * the tool, and the reason. Either may be empty. */
    MCP_LOG_ALLOWED = 1,
    MCP_LOG_REFUSED,
    MCP_LOG_FAILURE,
    /* A socket for the broker, on which an MCP_CALL waits. To close it withdraws the call. */
    MCP_HOLD,
    MCP_STOP, /* to the filter; a string: why the server may not go on */
    /* On that socket. */
    MCP_CALL,     /* mcp_call, as api.h packs values */
    MCP_APPROVED, /* a string: the request's id */
    MCP_DECLINED, /* a string: why */
};

struct mcp_call {
    const char *tool;
    const char *arguments; /* JSON, as the agent wrote it */
};

extern const struct schema mcp_call_schema;
