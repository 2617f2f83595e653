/* JSON-RPC 2.0 as the Agent Client Protocol carries it: one message to a line. */
#pragma once

#include "lib/base/json.h"

/* That of the protocol's own SDK, whose readers end the connection at a longer one. */
#define RPC_BYTES_MAX (32 * MIB)
#define RPC_VALUES_MAX 500000
#define RPC_DEPTH_MAX 100
#define RPC_NAME_BYTES_MAX 256 /* of an id or a method */

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_SUCH_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_NOT_FOUND = -32002,
};

/* One peer's bytes, coming and going. */
struct rpc_peer {
    struct buf in;
    struct buf out;
    size_t searched; /* so much of `in` holds no newline */
    bool skipping;   /* the rest of a line that was too long */
};

/* Yields the next line, which lasts until `in` grows. Of one that is too long it yields a start
 * that is itself too long, and passes over the rest. */
MUST_CHECK bool rpc_next_line(struct rpc_peer *peer, struct span *out_line);
/* These two take non-blocking descriptors, and return false once the other end has gone. */
MUST_CHECK bool rpc_read(struct rpc_peer *peer, int fd);
MUST_CHECK bool rpc_write(struct rpc_peer *peer, int fd);
void rpc_peer_clear(struct rpc_peer *peer);

struct rpc_message {
    json_t *root;       /* owns the rest */
    json_t *id;         /* NULL in a notification */
    const char *method; /* NULL in a response */
    bool is_response;
    /* If not zero, the message is refused. `id` and `is_response` then say what could be read of
     * its start, so that nobody is left waiting. */
    enum rpc_code fault;
    char why[256];
};

void rpc_parse(struct span line, struct rpc_message *out_message);
void rpc_message_clear(struct rpc_message *message);

/* A string with any NUL in it; empty for another kind of value. */
struct span rpc_bytes(const json_t *value);
/* The string under `key`, or NULL if there is none or it holds a NUL. */
const char *rpc_text(const json_t *object, const char *key);

/* These make messages. They take over `params` and `result`, and `id` may be NULL. */
json_t *rpc_call(json_t *id, const char *method, json_t *params);
json_t *rpc_result(json_t *id, json_t *result);
PRINTF(3) json_t *rpc_error(json_t *id, int code, const char *format, ...);
/* Takes the message over. */
void rpc_send(struct rpc_peer *peer, json_t *message);
