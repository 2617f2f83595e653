/* Bodies in transit. Runs in the gateway. Whole buffers change hands where they can. */
#include "gateway/flow.h"

#define KEPT_QUEUES 8

void flow_clear(struct body_flow *flow)
{
    flow->loop->window_bytes -= flow->window_extra;
    buf_clear(&flow->data);
    buf_clear(&flow->trailers);
    buf_clear(&flow->mask.tail);
    buf_clear(&flow->taken);
}

bool flow_has_room(const struct body_flow *flow)
{
    return flow->data.len < MAX(flow->loop->queue_bytes / 2, flow->wanted);
}

static void add_piece(struct body_flow *flow, struct buf *piece, bool last)
{
    if (flow->dropped) {
        return;
    }
    if (flow->secrets) {
        mask_piece(&flow->mask, flow->secrets, piece, last);
    }
    if (flow->filter && !flow->filter(flow->filter_owner, piece, last)) {
        flow->failed = flow->dropped = true;
    } else {
        buf_move(&flow->data, piece);
    }
    task_wake(flow->consumer);
}

void flow_add(struct body_flow *flow, struct span bytes)
{
    if (flow->secrets || flow->filter || flow->dropped) {
        AUTO_BUF struct buf piece = {0};
        buf_add(&piece, bytes);
        add_piece(flow, &piece, false);
        return;
    }
    buf_add(&flow->data, bytes);
    task_wake(flow->consumer);
}

void flow_end(struct body_flow *flow)
{
    AUTO_BUF struct buf nothing = {0};
    add_piece(flow, &nothing, true);
    flow->ended = !flow->failed;
    if (flow->secrets) {
        mask_text(flow->secrets, &flow->trailers);
    }
}

bool flow_read_body(struct body_flow *flow, struct body *body, struct buf *in)
{
    AUTO_BUF struct buf piece = {0};
    int r = in->len > 0 ? body_read(body, in, &piece, &flow->trailers) : 0;
    if (piece.len > 0) {
        add_piece(flow, &piece, false);
    }
    if (r == 0 && body->state == BODY_DONE) {
        flow_end(flow);
    }
    return r == 0;
}

bool flow_is_over(const struct body_flow *flow)
{
    return flow->ended && flow->data.len + flow->trailers.len == 0;
}

static void note_taken(struct body_flow *flow)
{
    buf_trim(&flow->data);
    if (!flow->ended) {
        task_wake(flow->producer);
    }
}

void flow_take(struct body_flow *flow, size_t len, struct buf *out)
{
    struct span bytes = {buf_span(&flow->data).data, len};
    if (flow->taken.len + len > KEPT_QUEUES * flow->loop->queue_bytes) {
        flow_commit(flow);
    }
    if (!flow->spent) {
        buf_add(&flow->taken, bytes);
    }
    buf_add(out, bytes);
    buf_drop(&flow->data, len);
    note_taken(flow);
}

bool flow_write_body(struct body_flow *flow, bool chunked, struct buf *out)
{
    if (flow->data.len > 0) {
        if (chunked) {
            buf_room(out, flow->data.len + 64);
            buf_printf(out, "%zx\r\n", flow->data.len);
        }
        buf_move(out, &flow->data);
        buf_add_text(out, chunked ? "\r\n" : "");
        flow_commit(flow);
        note_taken(flow);
    }
    if (flow->ended && chunked) {
        buf_add_text(out, "0\r\n");
        buf_add(out, buf_span(&flow->trailers));
        buf_add_text(out, "\r\n");
    }
    return flow->ended;
}

void flow_drop(struct body_flow *flow)
{
    flow->dropped = true;
    buf_truncate(&flow->data, 0);
    flow_commit(flow);
    note_taken(flow);
}

void flow_commit(struct body_flow *flow)
{
    flow->spent = true;
    buf_clear(&flow->taken);
}

bool flow_rewind(struct body_flow *flow)
{
    if (flow->spent) {
        return false;
    }
    buf_move(&flow->taken, &flow->data);
    buf_move(&flow->data, &flow->taken);
    return true;
}
