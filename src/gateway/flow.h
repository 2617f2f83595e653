/* One direction of a stream: the body's bytes on their way, without any protocol's framing. */
#pragma once

#include "lib/http/body.h"
#include "lib/http/mask.h"
#include "lib/io/loop.h"

struct body_flow {
    struct loop *loop;
    struct loop_task *producer; /* either may be NULL */
    struct loop_task *consumer;
    struct buf data;
    struct buf trailers; /* lines, as http_add_field writes them */
    bool ended;
    bool dropped; /* nobody will take it, so it is not kept */

    size_t window_extra; /* what HTTP/2 has let its producer send beyond a first window */

    size_t wanted; /* while it is gathered, there is room for this much though none is taken */

    /* Rewrites each piece, after masking. Once it has failed, the flow never ends. May be NULL. */
    bool (*filter)(void *owner, struct buf *piece, bool last);
    void *filter_owner;
    bool failed;

    const struct strings *secrets; /* forms to mask, or NULL */
    struct mask mask;

    struct buf taken; /* for sending again */
    bool spent;       /* something was taken that is not there */
};

void flow_clear(struct body_flow *flow);

/* The producer's side. It reads on only while there is room. */
bool flow_has_room(const struct body_flow *flow);
void flow_add(struct body_flow *flow, struct span bytes);
void flow_end(struct body_flow *flow);
/* Takes what `in` holds of an HTTP/1.1 body, and ends the flow with it. Fails on broken framing. */
MUST_CHECK bool flow_read_body(struct body_flow *flow, struct body *body, struct buf *in);

/* The consumer's side. */
/* Whether nothing is left to take, and nothing more will come. */
bool flow_is_over(const struct body_flow *flow);
void flow_take(struct body_flow *flow, size_t len, struct buf *out);
/* Takes all there is, as an HTTP/1.1 body. Returns whether that was the end of it. */
MUST_CHECK bool flow_write_body(struct body_flow *flow, bool chunked, struct buf *out);
void flow_drop(struct body_flow *flow);
/* Stops keeping what flow_take takes. */
void flow_commit(struct body_flow *flow);
/* Puts back all that was taken, if that can be done. */
MUST_CHECK bool flow_rewind(struct body_flow *flow);
