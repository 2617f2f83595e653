/* Carries a request to policy.local to the supervisor, and its answer back. Runs in the gateway. */
#include "gateway/stream.h"
#include "proto/question.h"

/* Longer than any wait that a question can ask for. */
#define ANSWER_SECONDS 330

static void refuse(struct stream *stream, unsigned status, const char *error)
{
    AUTO_BUF struct buf json = {0};
    buf_printf(&json, "{\"error\": \"%s\"}\n", error);
    stream_answer(stream, status, error, buf_span(&json));
}

static void on_answered(void *stream, unsigned status, const char *text)
{
    if (status < 200 || status > 599) {
        refuse(stream, 503, "no_answer");
    } else {
        stream_answer(stream, status, NULL, span_of(text));
    }
}

static void ask(struct stream *stream, struct span body)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    struct question question;
    struct reader query = reader_of(buf_span(&stream->query));
    read_literal(&query, "?");
    int status = question_read(&arena, stream->method, buf_span(&stream->path), query.rest, body,
                               &question, &text);
    if (status != 0) {
        stream_answer(stream, (unsigned)status, NULL, buf_span(&text));
        return;
    }
    stream->ticket = (struct ticket){.answered = on_answered, .owner = stream};
    if (!ticket_open(stream->gateway, &stream->ticket, ANSWER_SECONDS)) {
        refuse(stream, 503, "too_many_questions");
        return;
    }
    buf_add_be32(&text, stream->ticket.id);
    question_encode(&question, &text);
    if (text.len >= MESSAGE_BYTES_MAX) {
        refuse(stream, 413, "too_large");
        return;
    }
    records_flush(stream->gateway); /* it may be about the latest of them */
    report_send(GATEWAY_QUESTION, buf_span(&text));
}

static void on_arrival(struct stream *stream)
{
    if (gather_is_too_long(stream)) {
        refuse(stream, 413, "too_large");
    } else if (stream->upload.ended) {
        AUTO_BUF struct buf body = {0};
        gather_release(stream);
        buf_move(&body, &stream->upload.data);
        ask(stream, buf_span(&body));
    }
}

void local_serve(struct stream *stream)
{
    stream->state = STREAM_LOCAL;
    gather_start(stream, QUESTION_BODY_MAX, on_arrival);
}
