/* Reads the message in a request before its verdict, where a GRAPHQL, MCP or PUSH rule decides it.
 * Runs in the gateway, on bodies that the sandbox wrote. The bytes that are read here stay in the
 * stream's queue, and are the very ones that go to the host. */
#include "gateway/stream.h"

#include "lib/base/json.h"
#include "lib/message/graphql.h"
#include "lib/message/mcp_http.h"
#include "lib/message/push.h"

#define FILTERED_BYTES_IN_ALL (4 * GATHER_BYTES_MAX)

static const struct message_format *const formats[MESSAGE_KINDS] = {
    [MESSAGE_GRAPHQL] = &graphql_format,
    [MESSAGE_MCP] = &mcp_format,
    [MESSAGE_PUSH] = &push_format,
};

enum message_state {
    MESSAGE_UNREAD,
    MESSAGE_READ,
    MESSAGE_FOREIGN, /* it proved to be some other request */
};

struct judged_message {
    enum message_kind kind;
    enum message_state state;
    struct arena arena;
    struct message_reading reading;
    bool refused;     /* by the last decision */
    struct buf names; /* that it was about */
    bool answers_last;
    struct message_filter filter;
    size_t filtered_bytes; /* its part of the gateway's */
};

void messages_free(struct stream *stream)
{
    struct judged_message *message = stream->message;
    if (message) {
        stream->gateway->filtered_bytes -= message->filtered_bytes;
        buf_clear(&message->filter.held);
        buf_clear(&message->names);
        arena_clear(&message->arena);
        free(message);
        stream->message = NULL;
    }
}

enum message_kind messages_kind(const struct stream *stream)
{
    const struct judged_message *message = stream->message;
    return message && message->state == MESSAGE_READ ? message->kind : MESSAGE_NONE;
}

struct decision messages_judge(const struct stream *stream)
{
    struct judged_message *message = stream->message;
    struct access_request access = request_access(stream);
    struct decision decision = judge_message(&stream->gateway->policy, &access,
                                             &message->reading.operations, &message->names);
    message->refused = decision.verdict != VERDICT_ALLOW;
    return decision;
}

const char *messages_operations(const struct stream *stream)
{
    struct judged_message *message = stream->message;
    return message && message->names.len > 0 ? buf_string(&message->names) : NULL;
}

static struct decision judge_operation(const struct stream *stream, const char *operation)
{
    struct access_request access = request_access(stream);
    access.method = "POST"; /* also when the question arises in the answer to a GET */
    access.message = stream->message->kind;
    access.operation = operation;
    return judge_request(&stream->gateway->policy, &access);
}

static bool allows(void *context, const char *operation)
{
    return judge_operation(context, operation).verdict == VERDICT_ALLOW;
}

/* An agent cannot try what it does not see, and then the person would never be asked. */
static bool shows(void *context, const char *operation)
{
    const struct stream *stream = context;
    struct decision decision = judge_operation(stream, operation);
    return decision.verdict == VERDICT_ALLOW ||
           decision_is_asked(&stream->gateway->policy, decision);
}

static void refuse_unreadable(struct stream *stream, const char *problem)
{
    struct gateway_refusal refusal = refusal_of_malformed(400, problem);
    refusal.next_step = "A rule names the operations on this path, so send one plain message that "
                        "can be read in only one way.";
    stream_fail(stream, refusal);
}

static void refuse_too_long(struct stream *stream, const struct message_format *format)
{
    AUTO_BUF struct buf what = {0};
    AUTO_BUF struct buf reason = {0};
    buf_printf(&what, "the %s message", format->name);
    stream_fail(stream, refusal_of_length(buf_string(&what), format->body_max, &reason));
}

static int read_message(struct stream *stream, const struct message_format *format)
{
    struct judged_message *message = stream->message;
    struct reader query = reader_of(buf_span(&stream->query));
    read_literal(&query, "?");
    struct message_request request = {
        .method = stream->method,
        .path = buf_span(&stream->path),
        .query = query.rest,
        .fields = buf_span(&stream->request.fields),
        .body = buf_span(&stream->upload.data),
        .whole = stream->upload.ended,
        .allows = allows,
        .context = stream,
    };
    if (!format->reads_start && (gather_is_too_long(stream) || !request.whole)) {
        return gather_is_too_long(stream) ? -EMSGSIZE : -EAGAIN;
    }
    if (stream->upload.trailers.len > 0) {
        return message_refuse(&message->reading, "the message has trailer fields");
    }
    int r = format->read(&message->arena, &request, &message->reading);
    if (r == -EAGAIN && request.whole) {
        return message_refuse(&message->reading, "the message is cut short");
    }
    return r == -EAGAIN && request.body.len > format->body_max ? -EMSGSIZE : r;
}

static void on_arrival(struct stream *stream)
{
    struct judged_message *message = stream->message;
    const struct message_format *format = formats[message->kind];
    int r = read_message(stream, format);
    if (r == 0 || r == -ENOMSG) {
        message->state = r == 0 ? MESSAGE_READ : MESSAGE_FOREIGN;
        if (message->kind == MESSAGE_PUSH) {
            own_refs_mark(stream, &message->arena, &message->reading.operations);
        }
        if (messages_filter_answer(stream)) {
            request_remove_field(stream, "accept-encoding");
            buf_add_text(&stream->request.fields, "Accept-Encoding: identity\r\n");
        }
        stream_judge(stream);
    } else if (r == -EMSGSIZE) {
        refuse_too_long(stream, format);
    } else if (r != -EAGAIN) {
        refuse_unreadable(stream, message->reading.problem);
    }
}

/* It matters only where lines of several kinds share a path. A wrong guess refuses the request. */
static enum message_kind likely_kind(struct stream *stream)
{
    const char *path = buf_string(&stream->path);
    if (str_ends(path, "/git-receive-pack") || str_ends(path, "/info/refs")) {
        return MESSAGE_PUSH;
    }
    return span_contains(buf_span(&stream->request.fields), span_of("text/event-stream"))
               ? MESSAGE_MCP
               : MESSAGE_GRAPHQL;
}

static enum message_kind kind_to_read(struct stream *stream)
{
    const struct policy *policy = &stream->gateway->policy;
    struct access_request access = request_access(stream);
    if (stream->kind == STREAM_WEBSOCKET) {
        access.method = "POST"; /* to tell it why it is refused */
    }
    if ((stream->kind == STREAM_WEBSOCKET || stream->other_methods.len > 0) &&
        judge_request(policy, &access).verdict == VERDICT_ALLOW) {
        return MESSAGE_NONE;
    }
    access.message = likely_kind(stream);
    return judge_message_kind(policy, &access);
}

static const char *head_problem(const struct stream *stream)
{
    struct span coding = {0};
    size_t codings =
        message_find_field(buf_span(&stream->request.fields), "content-encoding", &coding);
    if (stream->kind == STREAM_WEBSOCKET) {
        return "a WebSocket cannot open here, since its messages would not be judged";
    }
    if (stream->other_methods.len > 0) {
        return "the message has a method override";
    }
    if (codings > 1 || (codings == 1 && !span_is_nocase(coding, "identity"))) {
        return "the message is compressed";
    }
    return NULL;
}

bool messages_intercept(struct stream *stream)
{
    if (stream->kind == STREAM_TUNNEL || stream->state == STREAM_FORWARDED ||
        (stream->message && stream->message->state != MESSAGE_UNREAD)) {
        return false;
    }
    enum message_kind kind = kind_to_read(stream);
    if (!formats[kind]) {
        return false;
    }
    if (stream->state == STREAM_READING && stream->message->kind == kind) {
        return true;
    }
    messages_free(stream);
    stream->message = mem_zeroed(sizeof *stream->message);
    stream->message->kind = kind;
    const char *problem = head_problem(stream);
    if (problem) {
        refuse_unreadable(stream, problem);
        return true;
    }
    ticket_close(&stream->ticket);
    stream->state = STREAM_READING;
    gather_start(stream, formats[kind]->body_max, on_arrival);
    return true;
}

bool messages_refuse(const struct stream *stream, const struct gateway_refusal *refusal,
                     json_t *details, struct message_reply *out_reply)
{
    struct judged_message *message = stream->message;
    if (!message || message->state == MESSAGE_FOREIGN) {
        return false;
    }
    const char *operation = message->refused ? messages_operations(stream) : NULL;
    const char *missing = json_get_text(details, "missing_rule", NULL);
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "ringfort %s %s: %s. %s%s%s",
               refusal->status == STATUS_BAD_GATEWAY ? "could not deliver" : "refused",
               operation ? operation : "the request", refusal->reason,
               json_get_text(details, "next_step", ""), missing ? " missing_rule: " : "",
               missing ? missing : "");
    struct message_refusal own = {refusal->status, buf_string(&text), operation, details,
                                  allows,          (void *)stream};
    bool written = formats[message->kind]->refuse(&message->reading, &own, out_reply);
    message->answers_last = written && formats[message->kind]->reads_start;
    return written;
}

bool messages_delay_answer(const struct stream *stream)
{
    return stream->message && stream->message->answers_last && !stream->upload.ended;
}

bool messages_filter_answer(const struct stream *stream)
{
    return messages_kind(stream) && stream->message->reading.filters_answer;
}

/* What a filter has held back then waits for the client, who may never read it. So the most that it
 * has held, beyond any stream's share, counts until the stream ends. */
static bool count_held(struct stream *stream)
{
    struct gateway *gateway = stream->gateway;
    struct judged_message *message = stream->message;
    size_t counted = gateway->loop.queue_bytes + message->filtered_bytes;
    size_t more = MAX(message->filter.held.len, counted) - counted;
    if (gateway->filtered_bytes + more > FILTERED_BYTES_IN_ALL) {
        return false;
    }
    gateway->filtered_bytes += more;
    message->filtered_bytes += more;
    return true;
}

static bool filter_piece(void *owner, struct buf *piece, bool last)
{
    struct stream *stream = owner;
    struct message_filter *filter = &stream->message->filter;
    const char *problem = formats[stream->message->kind]->filter(filter, piece, last);
    if (!problem && !count_held(stream)) {
        problem = "too many long answers are being read at once";
    }
    if (problem) { /* the host's side is in the middle of its work, and so is not taken away yet */
        struct gateway_refusal refusal = refusal_of_upstream(problem);
        stream_record(stream, &refusal);
        stream->broken = true;
        buf_clear(&filter->held);
    }
    return !problem;
}

void messages_take_answer(struct stream *stream)
{
    if (messages_filter_answer(stream) && stream_answer_has_body(stream)) {
        stream->message->filter = (struct message_filter){
            .reading = &stream->message->reading,
            .status = stream->status,
            .fields = buf_span(&stream->response.fields),
            .shows = shows,
            .made = own_refs_add,
            .context = stream,
        };
        stream->download.filter = filter_piece;
        stream->download.filter_owner = stream;
    }
}
