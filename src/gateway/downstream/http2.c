/* HTTP/2 toward the sandbox. Runs in the gateway. */
#include "gateway/downstream/session.h"

static void take_head(struct leg *leg, struct http_head *head, int code, const char *problem,
                      bool last)
{
    const struct downstream *client = leg->http2->owner;
    /* HTTP/2 needs no field to say that a body follows, or that none does. An HTTP/1.1 host may. */
    if (head && head->framing == FRAMING_NONE && !last) {
        head->framing = FRAMING_CHUNKED;
    } else if (head && head->framing == FRAMING_NONE &&
               (span_is(head->method, "POST") || span_is(head->method, "PUT") ||
                span_is(head->method, "PATCH"))) {
        head->framing = FRAMING_LENGTH;
    }
    leg->stream = head ? stream_open(client, head) : stream_open_malformed(client, code, problem);
    leg->in = &leg->stream->upload;
    leg->out = &leg->stream->download;
}

/* nghttp2, which most clients use, drops a whole connection over such a head. */
static bool is_too_long(struct span lines)
{
    struct reader in = reader_of(lines);
    for (struct http_field field; lines.len > HTTP_HEAD_MAX && http_read_field(&in, &field);) {
        if (field.value.len > HTTP_HEAD_MAX) {
            return true;
        }
    }
    return lines.len > 2 * HTTP_HEAD_MAX;
}

static void tend(struct leg *leg)
{
    nghttp2_session *session = leg->http2->session;
    struct stream *stream = leg->stream;
    if (leg->answered || !(stream->continued || stream->status) || messages_delay_answer(stream)) {
        return;
    }
    AUTO_BUF struct buf list = {0};
    AUTO_BUF struct buf status = {0};
    AUTO_BUF struct buf length = {0};
    buf_add_decimal(&status, stream->status ? stream->status : STATUS_CONTINUE);
    http2_add_field(&list, ":status", buf_span(&status));
    if (!stream->status) {
        stream->continued = false;
        nghttp2_submit_headers(session, NGHTTP2_FLAG_NONE, leg->id, NULL, HTTP2_LIST(list), NULL);
        return;
    }
    /* The client then asks again, which only a read may be made to do. */
    if (is_too_long(buf_span(&stream->response.fields)) && stream_only_reads(stream)) {
        leg->answered = true;
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, leg->id, NGHTTP2_HTTP_1_1_REQUIRED);
        return;
    }
    http2_add_lines(&list, buf_span(&stream->response.fields));
    if (stream_answer_is_sized(stream)) {
        buf_add_decimal(&length, stream->response.length);
        http2_add_field(&list, "content-length", buf_span(&length));
    }
    leg->answered = true;
    /* To gRPC, a head that ends the stream is not the same as a head and an empty body. */
    nghttp2_data_provider provider = leg_provider(leg);
    nghttp2_submit_response(session, leg->id, HTTP2_LIST(list),
                            flow_is_over(leg->out) ? NULL : &provider);
}

static void closed(struct leg *leg, UNUSED uint32_t code)
{
    stream_free(leg->stream);
}

const struct http2_side http2_downstream_side = {true, take_head, tend, closed};
