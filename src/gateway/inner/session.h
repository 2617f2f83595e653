/* A connection from the sandbox, and the protocols that are spoken on it. */
#pragma once

#include "gateway/http2.h"

enum outcome {
    OUTCOME_OPEN,
    OUTCOME_DOOR,  /* a request at the second door is over, and a CONNECT may come next */
    OUTCOME_CLOSE, /* once what is queued has been sent */
    OUTCOME_ABORT, /* the same, but so that the client sees an error */
};

/* http1.c: one stream at a time. Also tunnels. */
struct http1_inner {
    struct stream *stream;
    struct body upload;
    bool bare; /* a tunnel: the client speaks no HTTP, so it hears none */
    bool old_client;
    bool awaits_continue;
    bool keep;
    bool head_sent;
    bool chunked;
    bool downloaded;
};

void http1_inner_tunnel(struct http1_inner *http1, const struct client *client);
MUST_CHECK enum outcome http1_inner_advance(struct http1_inner *http1, const struct client *client,
                                            struct channel *channel);
bool http1_inner_wants_input(const struct http1_inner *http1, const struct channel *channel);

/* http2.c. Its owner is the struct client. */
extern const struct http2_side http2_inner_side;

/* door.c: the second door, for clients that are set up for a proxy. */
enum door_state {
    DOOR_UNUSED, /* the connection was captured */
    DOOR_OPENING,
    DOOR_SOCKS_PASSWORD,
    DOOR_SOCKS_REQUEST,
    DOOR_CONNECT,
};

struct door {
    enum door_state state;
    size_t head_len; /* of the CONNECT, which stays in the queue until it is answered */
};

enum door_result {
    DOOR_WAITING,
    DOOR_NAMED,    /* the client has said where to go, and waits for door_answer */
    DOOR_REQUESTS, /* HTTP requests, which each say so for themselves */
    DOOR_FAILED,   /* the reply that says so is queued */
};

MUST_CHECK enum door_result door_read(struct door *door, struct client *client,
                                      struct channel *channel);
/* A CONNECT that is refused is left to be answered as a request, and `client` forgets where to. */
void door_answer(const struct door *door, bool admitted, struct client *client,
                 struct channel *channel);
