/* A stream's life, from its verdict to its end. Runs in the gateway. */
#include "gateway/stream.h"

#include "gateway/signing.h"
#include "gateway/upstream.h"

#define RETRIES_MAX 4
#define ERROR_FIELD "X-Proxy-Error"
#define HINT_FIELD "X-Proxy-Hint"

static struct stream *stream_new(const struct downstream *client)
{
    struct gateway *gateway = client->gateway;
    struct stream *stream = mem_zeroed(sizeof *stream);
    stream->gateway = gateway;
    stream->client = client;
    stream->to = client->to;
    stream->rule = NO_RULE;
    stream->serial = gateway->streams_begun++;
    stream->upload = (struct body_flow){&gateway->loop, .producer = client->task};
    stream->download = (struct body_flow){&gateway->loop, .consumer = client->task, .spent = true};
    LIST_INSERT_HEAD(&gateway->streams, stream, link);
    loop_share_memory(&gateway->loop, ++gateway->stream_count);
    return stream;
}

/* Takes it away from whoever is working on it. */
static void withdraw(struct stream *stream)
{
    ticket_close(&stream->ticket);
    gather_release(stream);
    pool_withdraw(stream);
    stream->state = STREAM_DONE;
}

void stream_free(struct stream *stream)
{
    if (!stream) {
        return;
    }
    if (stream->state == STREAM_HELD) {
        struct gateway_refusal refusal = refusal_of_decision(request_judge(stream));
        refusal.judged = false; /* the person has heard of it */
        ticket_close(&stream->ticket);
        stream_record(stream, &refusal);
    } else if (stream->state == STREAM_FORWARDED) {
        stream_record(stream, NULL);
    } else if (stream->state == STREAM_READING) {
        struct gateway_refusal refusal =
            refusal_of_malformed(400, "the request ended before its message could be judged");
        stream_record(stream, &refusal);
    }
    withdraw(stream);
    messages_free(stream);
    signing_free(stream);
    machine_auth_release(stream);
    LIST_REMOVE(stream, link);
    loop_share_memory(&stream->gateway->loop, --stream->gateway->stream_count);
    struct buf *bufs[] = {&stream->path,   &stream->query,          &stream->other_methods,
                          &stream->phrase, &stream->request.fields, &stream->response.fields};
    for (size_t i = 0; i < ARRAY_LEN(bufs); i++) {
        buf_clear(bufs[i]);
    }
    flow_clear(&stream->upload);
    flow_clear(&stream->download);
    free(stream);
}

void stream_finish(struct stream *stream)
{
    withdraw(stream);
    flow_drop(&stream->upload);
    task_wake(stream->client->task);
}

static void answer(struct stream *stream, unsigned status, const char *error, const char *type,
                   struct span body)
{
    stream_finish(stream);
    stream->status = status;
    stream->response.framing = FRAMING_LENGTH;
    stream->response.length = body.len;
    buf_add_text(&stream->phrase, status_phrase(status));
    buf_printf(&stream->response.fields, "Content-Type: %s\r\nCache-Control: no-store\r\n", type);
    if (error) {
        http_add_field(&stream->response.fields, span_of(ERROR_FIELD), span_of(error));
    }
    flow_add(&stream->download, stream_answer_has_body(stream) ? body : span_of(""));
    flow_end(&stream->download);
}

void stream_answer(struct stream *stream, unsigned status, const char *error, struct span json)
{
    answer(stream, status, error, "application/json", json);
}

void stream_fail(struct stream *stream, struct gateway_refusal refusal)
{
    ticket_close(&stream->ticket);
    stream_record(stream, &refusal);
    if (stream->status) {
        stream->broken = !stream->download.ended || stream->status == STATUS_SWITCHING;
        stream_finish(stream);
        return;
    }
    if (stream->gateway->as_srt && refusal.judged) {
        refusal.error = "blocked-by-allowlist";
        refusal.reason = "Connection blocked by network allowlist";
        refusal.next_step = "Ask the person who runs this sandbox to change its srt settings.";
        refusal.names_missing_rule = false;
    }
    struct message_reply reply = {0};
    refusal_write(&refusal, stream, &reply);
    answer(stream, reply.status, refusal.error, reply.content_type, buf_span(&reply.body));
    buf_clear(&reply.body);
}

bool decision_is_asked(const struct policy *policy, struct decision decision)
{
    return policy->unlisted == UNLISTED_ASK && decision.cause <= CAUSE_UNLISTED_PROGRAM;
}

static void on_released(void *owner, unsigned status, const char *text)
{
    struct stream *stream = owner;
    struct gateway_refusal refusal = refusal_of_decision(request_judge(stream));
    refusal.reason = status == 0 ? "nobody answered the request for it in time"
                     : *text     ? text
                                 : refusal.reason;
    refusal.judged = false; /* the person has heard of it */
    stream_fail(stream, refusal);
}

static bool hold(struct stream *stream, const struct gateway_refusal *refusal)
{
    if (stream->state == STREAM_HELD) {
        return true;
    }
    stream->ticket = (struct ticket){.answered = on_released, .owner = stream};
    if (!ticket_open(stream->gateway, &stream->ticket, HOLD_SECONDS)) {
        return false;
    }
    stream->state = STREAM_HELD;
    stream_record(stream, refusal);
    return true;
}

static void forward(struct stream *stream)
{
    ticket_close(&stream->ticket);
    stream->state = STREAM_FORWARDED;
    struct gateway_refusal refusal;
    if (!credentials_apply(stream, &refusal)) {
        stream_fail(stream, refusal);
    } else if (signing_needs_body(stream)) {
        signing_gather(stream);
    } else {
        pool_submit(stream);
    }
}

void stream_judge(struct stream *stream)
{
    struct decision decision = request_judge(stream);
    if (decision.verdict != VERDICT_ALLOW && messages_intercept(stream)) {
        return;
    }
    if (stream->state == STREAM_READING) {
        gather_stop(stream);
    }
    if (decision.verdict != VERDICT_ALLOW) {
        struct gateway_refusal refusal = refusal_of_decision(decision);
        if (stream->state == STREAM_FORWARDED ||
            !decision_is_asked(&stream->gateway->policy, decision) || !hold(stream, &refusal)) {
            stream_fail(stream, refusal);
        }
        return;
    }
    stream->rule = decision.rule;
    if (stream->state != STREAM_FORWARDED) {
        forward(stream);
    }
}

/* A tunnel has no head. */
static void begin(struct stream *stream, const struct http_head *head)
{
    if (stream->client->surplus || stream->gateway->stream_count > stream->gateway->limit) {
        stream_fail(stream, refusal_of_overload());
    } else if (head && stream->gateway->managed) {
        machine_auth_admit(stream, head);
    } else if (stream->kind == STREAM_HTTP && str_equal(stream->to.host.text, LOCAL_HOST)) {
        local_serve(stream);
    } else {
        stream_judge(stream);
    }
}

struct stream *stream_open(const struct downstream *client, const struct http_head *head)
{
    struct stream *stream = stream_new(client);
    struct gateway_refusal refusal;
    if (request_read(stream, head, &refusal)) {
        begin(stream, head);
    } else {
        stream_fail(stream, refusal);
    }
    return stream;
}

struct stream *stream_open_tunnel(const struct downstream *client)
{
    struct stream *stream = stream_new(client);
    stream->kind = STREAM_TUNNEL;
    begin(stream, NULL);
    return stream;
}

struct stream *stream_open_malformed(const struct downstream *client, int code, const char *problem)
{
    struct stream *stream = stream_new(client);
    stream_fail(stream, refusal_of_malformed(code == -EMSGSIZE ? 431 : 400, problem));
    return stream;
}

void streams_judge_again(struct gateway *gateway)
{
    for (struct stream *stream = LIST_FIRST(&gateway->streams); stream;
         stream = LIST_NEXT(stream, link)) {
        if (stream->state == STREAM_HELD || stream->state == STREAM_READING ||
            stream->state == STREAM_FORWARDED) {
            stream_judge(stream);
        }
    }
}

bool stream_only_reads(const struct stream *stream)
{
    return access_allows(ACCESS_READ_ONLY, stream->method) && stream->other_methods.len == 0;
}

/* RFC 9113 section 8.7. */
bool stream_may_retry(const struct stream *stream, enum retry_ground ground)
{
    return !stream->status && !stream->upload.spent &&
           (ground != RETRY_UNKNOWN || stream_only_reads(stream)) &&
           (ground == RETRY_SURPLUS || stream->retries < RETRIES_MAX);
}

void stream_retry(struct stream *stream, enum retry_ground ground, const char *reason)
{
    if (!stream_may_retry(stream, ground) || !flow_rewind(&stream->upload)) {
        stream_fail(stream, refusal_of_upstream(reason));
        return;
    }
    stream->retries += ground != RETRY_SURPLUS;
    pool_withdraw(stream);
    pool_submit(stream);
}

bool stream_answer_has_body(const struct stream *stream)
{
    return stream->status != STATUS_NO_CONTENT && stream->status != 304 &&
           !str_equal(stream->method, "HEAD");
}

bool stream_answer_is_sized(const struct stream *stream)
{
    return stream->response.framing == FRAMING_LENGTH && !stream->download.filter;
}

static bool is_coded(const struct http_head *head, const char *field)
{
    struct span coding = {0};
    return http_find(head, field, &coding) > 1 ||
           (coding.len > 0 && !span_is_nocase(coding, "identity"));
}

static const char *answer_problem(const struct stream *stream, const struct http_head *head)
{
    if (head->status == STATUS_SWITCHING &&
        (stream->kind != STREAM_WEBSOCKET || !http_lists(head, "upgrade", span_of("websocket")))) {
        return "the host switched protocols unasked";
    }
    if (stream->download.secrets && !signing_answer_is_object(stream, head->status) &&
        (is_coded(head, "content-encoding") || is_coded(head, "grpc-encoding"))) {
        return "the host compressed its answer unasked, so the key could not be masked in it";
    }
    if (messages_filter_answer(stream) && is_coded(head, "content-encoding")) {
        return "the host compressed its answer unasked, so it could not be read";
    }
    return NULL;
}

/* So that the machine's own log says why the work failed. */
static void note_gateways_refusal(struct stream *stream, const struct http_head *head)
{
    struct span error;
    if (stream->relayed && http_find(head, ERROR_FIELD, &error) == 1) {
        AUTO_BUF struct buf reason = {0};
        buf_printf(&reason, "the team's gateway answered %u %.*s", head->status, SPAN_ARGS(error));
        stream_record(stream, &(struct gateway_refusal){head->status, .reason = buf_string(&reason),
                                                        .decision.rule = NO_RULE});
    }
}

/* Many hosts ask for a certificate and do without one, so their answer stays as it is. */
static void note_wanted_certificate(struct stream *stream)
{
    struct tls_peer *peer = &stream->upstream->pool->peer;
    if (!tls_lacks_client_certificate(peer) || stream->gateway->managed) {
        return;
    }
    /* The last two are nginx's, for a certificate that is bad or missing. */
    unsigned status = stream->status;
    peer->site->serves_anonymously = status < 400;
    if (status == 400 || status == 401 || status == 403 || status == 495 || status == 496) {
        struct gateway_refusal refusal = refusal_of_client_certificate();
        stream_record(stream, &refusal);
        http_add_field(&stream->response.fields, span_of(HINT_FIELD), span_of(refusal.reason));
    }
}

void stream_take_answer(struct stream *stream, const struct http_head *head)
{
    task_wake(stream->client->task);
    if (head->status < 200 && head->status != STATUS_SWITCHING) {
        stream->continued |= head->status == STATUS_CONTINUE;
        return;
    }
    const char *problem = answer_problem(stream, head);
    if (problem) {
        stream_fail(stream, refusal_of_upstream(problem));
        return;
    }
    note_gateways_refusal(stream, head);
    stream->status = head->status;
    stream->response.framing = head->status == STATUS_NO_CONTENT ? FRAMING_NONE : head->framing;
    stream->response.length = head->length;
    flow_commit(&stream->upload);
    /* The answer may last for hours. A host that answers without reading keeps the body with us. */
    if (stream->upload.data.len + stream->upstream->channel.out.len <= QUEUE_BYTES_MAX) {
        gather_release(stream);
    }
    buf_add(&stream->phrase, head->phrase);
    buf_room(&stream->response.fields, KIB / 2);
    for (size_t i = 0; i < head->field_count; i++) {
        /* Alt-Svc would send clients to HTTP/3, which has no way out. */
        struct span name = head->fields[i].name;
        if (http_field_kind(name) != FIELD_HOP && !http_name_is(name, "alt-svc") &&
            !(stream->gateway->managed && http_name_is(name, ERROR_FIELD))) {
            http_add_field(&stream->response.fields, name, head->fields[i].value);
        }
    }
    note_wanted_certificate(stream);
    if (stream->download.secrets) {
        mask_text(stream->download.secrets, &stream->phrase);
        mask_text(stream->download.secrets, &stream->response.fields);
    }
    messages_take_answer(stream);
}
