/* All that passes between the supervisor and the spawner, in the form of api.h's messages.
 *
 * They share two sockets. On one the supervisor calls, and on the other the spawner reports. Each
 * message is answered on its own socket before the next is sent. */
#pragma once

#include "proto/api.h"

enum spawner_message {
    /* Calls. API_PLAN, API_STATUS, API_PUBLISH, API_WITHDRAW, API_RESTORE_MOUNTS, API_OPEN_FOLDER,
     * API_SET_RULES, API_PAUSE and API_KILL are passed on as they are. */
    SPAWNER_CREATE = 96, /* the next sandbox -> api_started, and those of enum endpoint_fd */
    SPAWNER_START,       /* every sandbox has been created, and nothing runs yet */
    SPAWNER_SPAWN,       /* spawn_request, a handle, and the program's descriptors from 0 */
    SPAWNER_FINISH,      /* api_finish -> api_outcome, of which `stopped` counts */
    /* Reports, beside API_EVENT_NOTICE. Each fails if the log cannot be written. */
    SPAWNER_LOG,         /* api_record */
    SPAWNER_LOG_NOTABLE, /* the same, for the summary too */
    SPAWNER_FAULT,       /* api_notice */
    /* One more call. */
    SPAWNER_CREATE_SERVER, /* api_server -> as SPAWNER_CREATE; once for each, while the run lasts */
};

/* What the supervisor holds of a sandbox. */
enum endpoint_fd {
    ENDPOINT_DNS,
    ENDPOINT_LISTENER,
    ENDPOINT_DROPPED, /* tells of the packets that the firewall dropped */
    ENDPOINT_JOBS,
    ENDPOINT_COUNT,
};

/* The spawner's whole table. */
enum program_role {
    PROGRAM_GATEWAY,
    PROGRAM_BROKER,
    PROGRAM_TEAM_TOKEN,
    PROGRAM_KEY_COMMAND, /* `index` is the key's */
    PROGRAM_MCP_FILTER,  /* `index` is the sandbox's; its descriptors are in mcp.h */
    PROGRAM_RESOLVER,    /* reads a name from descriptor 0, and writes the addresses there */
    PROGRAM_INSPECTOR,   /* `index` is the sandbox's; answers caller_request on descriptor 0 */
};

/* A handle is a socket. When the program ends, the spawner writes its status there, as an int
 * and as a shell would give it. Shutting the handle down kills it. */
struct spawn_request {
    enum program_role role;
    uint32_t index;
    uint16_t present; /* a bit for each descriptor that is sent; the others are /dev/null */
};

struct caller_request {
    struct strings programs; /* all that the rules name */
    struct span queries;     /* the body of a GATEWAY_CALLER_QUERIES */
};

struct caller_answer {
    LIST_OF(struct span) messages; /* the bodies of GATEWAY_CALLERS */
};

extern const struct schema spawn_request_schema, caller_request_schema, caller_answer_schema;
