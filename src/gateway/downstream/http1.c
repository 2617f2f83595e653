/* HTTP/1.1 toward the sandbox, and the raw bytes of a tunnel or a WebSocket. Runs in the gateway.
 * Bytes read ahead stay in the client's queue until they have been parsed and judged in turn. */
#include "gateway/downstream/session.h"

void http1_downstream_tunnel(struct http1_downstream *http1, const struct downstream *client)
{
    *http1 = (struct http1_downstream){stream_open_tunnel(client), .bare = true};
}

static bool begin(struct http1_downstream *http1, const struct downstream *client,
                  struct channel *channel)
{
    struct reader in = reader_of(buf_span(&channel->in));
    struct http_head head;
    int r = channel->in.len > 0 ? http_parse_request(&in, &head) : -EAGAIN;
    if (r < 0) {
        *http1 = (struct http1_downstream){
            .stream = r == -EAGAIN ? NULL : stream_open_malformed(client, r, head.problem)};
        return http1->stream != NULL;
    }
    *http1 = (struct http1_downstream){
        stream_open(client, &head),
        .old_client = head.old_version,
        .awaits_continue = http_lists(&head, "expect", span_of("100-continue")),
        .keep = head.keep_alive && !client->surplus && !span_is(head.method, "CONNECT"),
    };
    body_init(&http1->upload, head.framing, head.length);
    buf_drop(&channel->in, channel->in.len - reader_left(&in));
    return true;
}

/* Until the host has agreed to raw bytes, what follows a WebSocket's head may be another request.
 */
static bool is_uploading(const struct http1_downstream *http1)
{
    const struct stream *stream = http1->stream;
    return !stream->upload.ended && (stream->kind == STREAM_HTTP ||
                                     (http1->head_sent && stream->status == STATUS_SWITCHING));
}

/* After a refusal the rest of the body is read and dropped, so that the client gets to read it. */
static bool upload(struct http1_downstream *http1, struct channel *channel)
{
    struct stream *stream = http1->stream;
    if (!is_uploading(http1)) {
        return true;
    }
    if (!flow_read_body(&stream->upload, &http1->upload, &channel->in)) {
        bool answerable = stream->status == 0;
        http1->keep = false;
        stream_fail(stream, refusal_of_malformed(400, "the chunked body is malformed"));
        flow_end(&stream->upload);
        return answerable;
    }
    if (channel->ended && http1->upload.framing == FRAMING_UNTIL_CLOSE) {
        flow_end(&stream->upload);
    }
    return stream->upload.ended || !channel->ended;
}

static void write_head(struct http1_downstream *http1, struct buf *out)
{
    const struct stream *stream = http1->stream;
    const struct stream_head *head = &stream->response;
    bool raw = stream->status == STATUS_SWITCHING;
    bool unsized = !raw && stream_answer_has_body(stream) && !stream_answer_is_sized(stream);
    http1->chunked = unsized && !http1->old_client && !stream->ends_with_tls;
    if (raw || (unsized && !http1->chunked) || (http1->awaits_continue && is_uploading(http1))) {
        http1->keep = false;
    }
    buf_room(out, head->fields.len + MIN(stream->download.data.len, 16 * KIB) + KIB / 4);
    buf_add_text(out, "HTTP/1.1 ");
    buf_add_decimal(out, stream->status);
    buf_add_u8(out, ' ');
    buf_add(out, stream->phrase.len > 0 ? buf_span(&stream->phrase)
                                        : span_of(status_phrase(stream->status)));
    buf_add_text(out, "\r\n");
    buf_add(out, buf_span(&head->fields));
    if (raw) {
        buf_add_text(out, "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n");
        return;
    }
    if (http1->chunked || stream_answer_is_sized(stream)) {
        http_add_framing(out, http1->chunked ? FRAMING_CHUNKED : FRAMING_LENGTH, head->length);
    }
    if (!http1->keep || http1->old_client) {
        buf_add_text(out, http1->keep ? "Connection: keep-alive\r\n" : "Connection: close\r\n");
    }
    buf_add_text(out, "\r\n");
}

static void answer(struct http1_downstream *http1, struct channel *channel)
{
    struct stream *stream = http1->stream;
    if (stream->continued && http1->awaits_continue && !http1->old_client) {
        buf_add_text(&channel->out, "HTTP/1.1 100 Continue\r\n\r\n");
        http1->awaits_continue = false;
    }
    if (!stream->status || http1->head_sent || messages_delay_answer(stream)) {
        return;
    }
    if (!http1->bare) {
        write_head(http1, &channel->out);
    }
    http1->head_sent = true;
    if (stream->status == STATUS_SWITCHING) {
        body_init(&http1->upload, FRAMING_UNTIL_CLOSE, 0);
    }
    if (stream->status == STATUS_SWITCHING || stream->ends_with_tls) {
        channel_reset_on_exit(channel);
    }
}

/* OUTCOME_CLOSE once this stream is over. */
static enum http1_outcome relay(struct http1_downstream *http1, struct channel *channel)
{
    struct stream *stream = http1->stream;
    bool raw = stream->status == STATUS_SWITCHING;
    if (http1->bare && stream->status && !raw) {
        return OUTCOME_ABORT;
    }
    if (raw) {
        answer(http1, channel);
    }
    if (!upload(http1, channel)) {
        return OUTCOME_ABORT;
    }
    answer(http1, channel);
    if (http1->head_sent && !http1->downloaded && channel_has_room(channel)) {
        http1->downloaded = flow_write_body(&stream->download, http1->chunked, &channel->out);
        channel->ending = raw && http1->downloaded && !stream->broken;
    }
    channel->ends_unannounced = stream->unconfirmed;
    if (stream->download.filter && !channel_has_room(channel)) {
        return OUTCOME_OPEN; /* a long answer is counted only while its stream lasts */
    }
    if ((stream->broken || (stream->unconfirmed && !channel->tls)) &&
        stream->download.data.len == 0) {
        return OUTCOME_ABORT;
    }
    if (!http1->downloaded) {
        bool waits_for_a_person = stream->ticket.gateway != NULL;
        return channel->ended && waits_for_a_person ? OUTCOME_ABORT : OUTCOME_OPEN;
    }
    bool over = raw ? stream->state == STREAM_DONE : !http1->keep || !is_uploading(http1);
    return over ? OUTCOME_CLOSE : OUTCOME_OPEN;
}

enum http1_outcome http1_downstream_advance(struct http1_downstream *http1,
                                            const struct downstream *client,
                                            struct channel *channel)
{
    for (;;) {
        if (!http1->stream && !channel_has_room(channel)) {
            return OUTCOME_OPEN;
        }
        if (!http1->stream && !begin(http1, client, channel)) {
            return channel->ended ? OUTCOME_CLOSE : OUTCOME_OPEN;
        }
        enum http1_outcome outcome = relay(http1, channel);
        if (outcome != OUTCOME_CLOSE || !http1->keep) {
            return outcome;
        }
        stream_free(http1->stream);
        http1->stream = NULL;
        if (!client->to.host.text[0] && !client->gateway->managed) {
            return OUTCOME_PROXY;
        }
    }
}

bool http1_downstream_wants_input(const struct http1_downstream *http1,
                                  const struct channel *channel)
{
    return http1->stream && is_uploading(http1) ? flow_has_room(&http1->stream->upload)
                                                : channel->in.len < HTTP_HEAD_MAX;
}
