/* HTTP/1.1 on a captured connection: one request and its response at a time, both streamed. */
#pragma once

#include "gateway/body.h"
#include "gateway/request.h"

enum exchange_result {
    EXCHANGE_WAITING,
    EXCHANGE_MOVED,
    EXCHANGE_CLOSE, /* once what is queued has been sent */
    EXCHANGE_ABORT, /* the same, but so that the client sees an error */
};

enum response_state {
    RESPONSE_NONE, /* between requests */
    RESPONSE_HEAD,
    RESPONSE_BODY,
    RESPONSE_DONE,
};

struct exchange {
    struct gateway *gateway;
    struct channel *client;
    struct upstream *upstream;
    struct request request;
    struct body request_body;
    struct body response_body;
    enum response_state response;
    struct buf replay; /* the forwarded head, for as long as it is safe to send again */
    bool recorded;
    bool old_client;
    bool awaits_continue;
    bool keep_client;
    bool keep_upstream;
};

/* Works on what the client's queue holds, and does the upstream's I/O. */
MUST_CHECK enum exchange_result exchange_advance(struct exchange *exchange);
void exchange_clear(struct exchange *exchange);
