/* HTTP/1.1 bodies: takes the framing off as bytes arrive, and puts our own on. No I/O. */
#pragma once

#include "gateway/http.h"

enum body_state {
    BODY_DONE,
    BODY_DATA,
    BODY_CHUNK_SIZE,
    BODY_CHUNK_END,
    BODY_TRAILERS,
};

struct body {
    enum framing framing;
    bool chunk_output;
    enum body_state state;
    uint64_t left;
    size_t trailer_bytes;
};

void body_init(struct body *body, enum framing framing, uint64_t length, bool chunk_output);

/* Moves all of the body that `in` holds to `out`, and nothing that follows it. With `out` NULL
 * the body is dropped. Returns 0, or -EBADMSG for broken framing. */
MUST_CHECK int body_relay(struct body *body, struct reader *in, struct buf *out);
