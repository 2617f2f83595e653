/* The HTTP/1.1 relay. Runs in the gateway, between a distrusted client and a distrusted server.
 * Bytes read ahead stay in the client's queue until they have been parsed and judged in turn. */
#include "gateway/exchange.h"

static void drop_upstream(struct exchange *exchange)
{
    upstream_free(exchange->upstream);
    exchange->upstream = NULL;
}

/* An allowed request is logged when it can leave, since the address may yet be refused. */
static void record_once(struct exchange *exchange)
{
    if (!exchange->recorded) {
        request_record(exchange->gateway, &exchange->request, NULL);
        exchange->recorded = true;
    }
}

void exchange_clear(struct exchange *exchange)
{
    if (exchange->upstream) {
        record_once(exchange);
    }
    drop_upstream(exchange);
    buf_clear(&exchange->request.path);
    buf_clear(&exchange->replay);
}

static void consume(struct channel *channel, const struct reader *in)
{
    buf_drop(&channel->in, channel->in.len - reader_left(in));
}

/* The rest of the request's body is read and dropped, so that the client gets to read this. */
static enum exchange_result refuse(struct exchange *exchange, const struct refusal *refusal)
{
    if (exchange->awaits_continue && exchange->request_body.state != BODY_DONE) {
        exchange->keep_client = false;
    }
    request_refuse(exchange->gateway, &exchange->request, refusal, !exchange->keep_client,
                   &exchange->client->out);
    drop_upstream(exchange);
    exchange->response = RESPONSE_DONE;
    return exchange->keep_client ? EXCHANGE_MOVED : EXCHANGE_CLOSE;
}

static void forward(struct exchange *exchange, bool fresh)
{
    struct channel *client = exchange->client;
    exchange->upstream = upstream_acquire(exchange->gateway, exchange->request.destination, fresh,
                                          client->wake, client->owner);
    buf_add(&exchange->upstream->channel.out, buf_span(&exchange->replay));
    exchange->response = RESPONSE_HEAD;
    if (!exchange->upstream->reused || exchange->request_body.state != BODY_DONE ||
        !access_allows(ACCESS_READ_ONLY, exchange->request.method)) {
        buf_truncate(&exchange->replay, 0);
    }
}

static enum exchange_result begin(struct exchange *exchange)
{
    struct channel *client = exchange->client;
    struct reader in = reader_of(buf_span(&client->in));
    struct http_head head;
    int r = client->in.len > 0 ? http_parse_request(&in, &head) : -EAGAIN;
    if (r == -EAGAIN) {
        return client->ended ? EXCHANGE_CLOSE : EXCHANGE_WAITING;
    }
    exchange->request.method[0] = '\0';
    buf_truncate(&exchange->request.path, 0);
    buf_truncate(&exchange->replay, 0);
    struct refusal refusal = refusal_of_malformed(r == -EMSGSIZE ? 431 : 400, head.problem);
    exchange->recorded = false;
    exchange->keep_client = r == 0 && head.keep_alive;
    if (r < 0) {
        return refuse(exchange, &refusal);
    }
    exchange->old_client = head.old_version;
    exchange->awaits_continue = http_lists(&head, "expect", span_of("100-continue"));
    body_init(&exchange->request_body, head.framing, head.length, head.framing == FRAMING_CHUNKED);
    bool admitted =
        request_admit(exchange->gateway, &exchange->request, &head, &exchange->replay, &refusal);
    consume(client, &in);
    if (!admitted) {
        return refuse(exchange, &refusal);
    }
    forward(exchange, false);
    return EXCHANGE_MOVED;
}

static enum exchange_result relay_request_body(struct exchange *exchange)
{
    struct channel *client = exchange->client;
    struct buf *out = exchange->upstream ? &exchange->upstream->channel.out : NULL;
    if (exchange->request_body.state == BODY_DONE || (out && out->len >= CHANNEL_QUEUE_BYTES)) {
        return EXCHANGE_WAITING;
    }
    struct reader in = reader_of(buf_span(&client->in));
    if (body_relay(&exchange->request_body, &in, out) < 0) {
        struct refusal refusal = refusal_of_malformed(400, "the chunked body is malformed");
        exchange->keep_client = false;
        return exchange->response == RESPONSE_HEAD ? refuse(exchange, &refusal) : EXCHANGE_ABORT;
    }
    if (reader_left(&in) == client->in.len) {
        return client->ended ? EXCHANGE_ABORT : EXCHANGE_WAITING;
    }
    consume(client, &in);
    return EXCHANGE_MOVED;
}

static void write_response_head(const struct exchange *exchange, const struct http_head *head)
{
    struct buf *out = &exchange->client->out;
    buf_printf(out, "HTTP/1.1 %u %.*s\r\n", head->status, SPAN_ARGS(head->phrase));
    for (size_t i = 0; i < head->field_count; i++) {
        /* Alt-Svc would send clients to HTTP/3, which has no way out. */
        struct span name = head->fields[i].name;
        if (!http_is_hop_field(name) && !span_is_nocase(name, "alt-svc")) {
            http_add_field(out, name, head->fields[i].value);
        }
    }
    if (head->status >= 200) {
        if (head->framing == FRAMING_LENGTH) {
            buf_printf(out, "Content-Length: %ju\r\n", (uintmax_t)head->length);
        } else if (exchange->response_body.chunk_output) {
            buf_add_text(out, "Transfer-Encoding: chunked\r\n");
        }
        if (!exchange->keep_client || exchange->old_client) {
            buf_printf(out, "Connection: %s\r\n", exchange->keep_client ? "keep-alive" : "close");
        }
    }
    buf_add_text(out, "\r\n");
}

/* RFC 9112 section 6.3. */
static void begin_response_body(struct exchange *exchange, const struct http_head *head)
{
    enum framing framing = head->framing == FRAMING_NONE ? FRAMING_UNTIL_CLOSE : head->framing;
    if (head->status == 204 || head->status == 304 || str_equal(exchange->request.method, "HEAD")) {
        framing = FRAMING_NONE;
    }
    bool chunk_output = framing == FRAMING_CHUNKED && !exchange->old_client;
    body_init(&exchange->response_body, framing, head->length, chunk_output);
    exchange->keep_upstream = head->keep_alive && framing != FRAMING_UNTIL_CLOSE;
    if (framing == FRAMING_UNTIL_CLOSE || (framing == FRAMING_CHUNKED && !chunk_output) ||
        (exchange->awaits_continue && exchange->request_body.state != BODY_DONE)) {
        exchange->keep_client = false;
    }
    exchange->response = RESPONSE_BODY;
}

/* A server may close an idle connection just as we reuse it (RFC 9112 section 9.3.1). */
static enum exchange_result handle_silent_close(struct exchange *exchange)
{
    if (exchange->replay.len > 0) {
        drop_upstream(exchange);
        forward(exchange, true);
        return EXCHANGE_MOVED;
    }
    struct refusal refusal =
        refusal_of_upstream("the host closed the connection without an answer");
    return refuse(exchange, &refusal);
}

static enum exchange_result relay_response_head(struct exchange *exchange)
{
    struct channel *server = &exchange->upstream->channel;
    struct reader in = reader_of(buf_span(&server->in));
    struct http_head head;
    int r = server->in.len > 0 ? http_parse_response(&in, &head) : -EAGAIN;
    if (server->in.len > 0) {
        buf_truncate(&exchange->replay, 0);
    }
    if (r == -EAGAIN) {
        return server->ended ? handle_silent_close(exchange) : EXCHANGE_WAITING;
    }
    if (r < 0 || head.status == 101) {
        struct refusal refusal =
            refusal_of_upstream(r < 0 ? head.problem : "the host switched protocols unasked");
        return refuse(exchange, &refusal);
    }
    if (head.status >= 200) {
        begin_response_body(exchange, &head);
    } else if (head.status == 100) {
        exchange->awaits_continue = false;
    }
    if (head.status >= 200 || !exchange->old_client) {
        write_response_head(exchange, &head);
    }
    consume(server, &in);
    return EXCHANGE_MOVED;
}

static enum exchange_result relay_response_body(struct exchange *exchange)
{
    struct channel *server = &exchange->upstream->channel;
    struct body *body = &exchange->response_body;
    struct reader in = reader_of(buf_span(&server->in));
    bool broken = body_relay(body, &in, &exchange->client->out) < 0;
    bool moved = reader_left(&in) < server->in.len;
    consume(server, &in);
    if (body->state == BODY_DONE) {
        if (exchange->keep_upstream && exchange->request_body.state == BODY_DONE) {
            upstream_release(exchange->upstream);
            exchange->upstream = NULL;
        }
        drop_upstream(exchange);
        exchange->response = RESPONSE_DONE;
        return exchange->keep_client ? EXCHANGE_MOVED : EXCHANGE_CLOSE;
    }
    if (!broken && !server->ended) {
        return moved ? EXCHANGE_MOVED : EXCHANGE_WAITING;
    }
    if (body->framing == FRAMING_UNTIL_CLOSE && !server->cut) {
        return EXCHANGE_CLOSE;
    }
    struct refusal refusal = refusal_of_upstream("the host's answer was cut short or malformed");
    request_record(exchange->gateway, &exchange->request, &refusal);
    return EXCHANGE_ABORT;
}

static enum exchange_result relay_response(struct exchange *exchange)
{
    struct upstream *upstream = exchange->upstream;
    if (upstream->state == UPSTREAM_READY) {
        record_once(exchange);
    }
    bool moved = upstream_advance(upstream);
    if (upstream->state == UPSTREAM_FAILED) {
        struct refusal refusal = refusal_of_dial(&upstream->failure);
        return refuse(exchange, &refusal);
    }
    enum exchange_result result = EXCHANGE_WAITING;
    if (exchange->client->out.len < CHANNEL_QUEUE_BYTES) {
        result = exchange->response == RESPONSE_HEAD ? relay_response_head(exchange)
                                                     : relay_response_body(exchange);
    }
    return MAX(result, moved ? EXCHANGE_MOVED : EXCHANGE_WAITING);
}

enum exchange_result exchange_advance(struct exchange *exchange)
{
    if (exchange->response == RESPONSE_DONE && exchange->request_body.state == BODY_DONE) {
        exchange->response = RESPONSE_NONE;
    }
    enum exchange_result result = EXCHANGE_WAITING;
    if (exchange->response == RESPONSE_NONE && exchange->client->out.len < CHANNEL_QUEUE_BYTES) {
        result = begin(exchange);
    }
    if (result <= EXCHANGE_MOVED && exchange->response != RESPONSE_NONE) {
        enum exchange_result sent = relay_request_body(exchange);
        result = MAX(result, sent);
    }
    /* Twice, so that a head and the body that came with it leave in one record. */
    for (int i = 0; i < 2 && result <= EXCHANGE_MOVED && exchange->upstream; i++) {
        enum exchange_result received = relay_response(exchange);
        result = MAX(result, received);
    }
    return result;
}
