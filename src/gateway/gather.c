/* Lets a request's body arrive before any of it is sent on. Runs in the gateway, and distrusts the
 * sender's pace and number.
 *
 * A short body needs no more memory than any stream may take. A longer one first reserves all that
 * it may come to, so that bodies cannot each hold a part and wait for one another. It must then
 * keep up a pace, since others may be waiting. */
#include "gateway/stream.h"

#define UNRESERVED_BYTES (16 * KIB)
#define RESERVED_IN_ALL (4 * GATHER_BYTES_MAX)
#define RESERVED_BY_MACHINE (RESERVED_IN_ALL / 2) /* at a managed gateway */
#define PERIOD_SECONDS 30
#define PERIOD_BYTES_MIN MIB

static void set_timer(struct stream *stream)
{
    stream->gathering.timed_len = stream->upload.data.len;
    evtimer_add(stream->gathering.timer, &(struct timeval){.tv_sec = PERIOD_SECONDS});
}

static void on_period(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct stream *stream = context;
    struct gateway_refusal refusal = refusal_of_overload();
    if (stream->gathering.reserved == 0) {
        refusal.reason = "too many long bodies are being read at once";
    } else if (stream->upload.data.len - stream->gathering.timed_len < PERIOD_BYTES_MIN) {
        refusal = refusal_of_malformed(408, "the body came too slowly: under 1 MiB in 30 seconds");
        refusal.next_step = "Send the body without pauses.";
    } else {
        set_timer(stream);
        return;
    }
    stream_fail(stream, refusal);
}

static void reserve(struct stream *stream)
{
    struct gathering *gathering = &stream->gathering;
    if (!gathering->listed) {
        gathering->listed = true;
        LIST_INSERT_HEAD(&stream->gateway->gatherers, stream, gathering.link);
    }
    if (!gathering->timer) {
        gathering->timer = evtimer_new(stream->gateway->loop.events, on_period, stream);
        set_timer(stream);
    }
    size_t need = stream->request.framing == FRAMING_LENGTH
                      ? MIN(stream->request.length, gathering->limit)
                      : gathering->limit;
    size_t in_all = need;
    size_t by_machine = need;
    for (const struct stream *other = LIST_FIRST(&stream->gateway->gatherers); other;
         other = LIST_NEXT(other, gathering.link)) {
        in_all += other->gathering.reserved;
        by_machine += other->machine == stream->machine ? other->gathering.reserved : 0;
    }
    if (in_all <= RESERVED_IN_ALL && (!stream->machine || by_machine <= RESERVED_BY_MACHINE)) {
        gathering->reserved = need;
        stream->upload.wanted = need + 1;
        set_timer(stream);
        task_wake(stream->client->task);
    }
}

static void run(void *owner)
{
    struct stream *stream = owner;
    struct gathering *gathering = &stream->gathering;
    gathering->arrived(stream);
    if (!gathering->arrived) {
        return;
    }
    /* Only now, so that a body which its head has doomed is never sent. */
    if (request_remove_field(stream, "expect")) {
        stream->continued = true;
        task_wake(stream->client->task);
    }
    if (gathering->reserved == 0 && stream->upload.data.len >= UNRESERVED_BYTES) {
        reserve(stream);
    }
}

/* The oldest was listed first, so it is woken last, and so runs first. */
static void shrink_reservation(struct stream *stream, size_t len)
{
    if (len >= stream->gathering.reserved) {
        return;
    }
    stream->gathering.reserved = len;
    for (struct stream *other = LIST_FIRST(&stream->gateway->gatherers); other;
         other = LIST_NEXT(other, gathering.link)) {
        if (other->gathering.arrived && other->gathering.reserved == 0) {
            task_wake(&other->gathering.task);
        }
    }
}

void gather_start(struct stream *stream, size_t limit, void (*arrived)(struct stream *stream))
{
    struct gathering *gathering = &stream->gathering;
    gather_stop(stream);
    if (!stream->upload.ended) { /* it may need more than an earlier gathering did */
        shrink_reservation(stream, 0);
    }
    gathering->arrived = arrived;
    gathering->limit = limit;
    gathering->task = (struct loop_task){&stream->gateway->loop, run, .owner = stream};
    stream->upload.consumer = &gathering->task;
    stream->upload.wanted = UNRESERVED_BYTES;
    task_wake(&gathering->task);
}

bool gather_is_too_long(const struct stream *stream)
{
    return MAX(stream->request.length, stream->upload.data.len) > stream->gathering.limit;
}

void gather_stop(struct stream *stream)
{
    struct gathering *gathering = &stream->gathering;
    struct body_flow *body = &stream->upload;
    if (!gathering->arrived) {
        return;
    }
    gathering->arrived = NULL;
    task_cancel(&gathering->task);
    if (gathering->timer) {
        event_free(gathering->timer);
        gathering->timer = NULL;
    }
    body->consumer = NULL;
    body->wanted = 0;
    shrink_reservation(stream, body->data.len);
    if (body->ended && body->trailers.len == 0 && stream->request.framing == FRAMING_CHUNKED) {
        stream->request.framing = FRAMING_LENGTH;
        stream->request.length = body->data.len;
    }
}

void gather_release(struct stream *stream)
{
    gather_stop(stream);
    shrink_reservation(stream, 0);
    if (stream->gathering.listed) {
        stream->gathering.listed = false;
        LIST_REMOVE(stream, gathering.link);
    }
}
