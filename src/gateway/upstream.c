/* The life of an upstream connection. Runs in the gateway, which cannot open a socket itself. */
#include "gateway/upstream.h"

#include "gateway/signing.h"

#include <netinet/tcp.h>

#define IDLE_MAX 256
#define HTTP2_IDLE_SECONDS 50
#define HANDSHAKE_SECONDS 30

static void dial_waiting(struct gateway *gateway)
{
    for (uint32_t id = 0; id < DIALS_IN_FLIGHT_MAX && !TAILQ_EMPTY(&gateway->undialled); id++) {
        if (gateway->dials[id].busy) {
            continue;
        }
        struct upstream *upstream = TAILQ_FIRST(&gateway->undialled);
        TAILQ_REMOVE(&gateway->undialled, upstream, undialled_link);
        upstream->state = UPSTREAM_DIALLING;
        gateway->dials[id] = (struct dial_slot){true, upstream};
        AUTO_BUF struct buf body = {0};
        buf_add_be32(&body, id);
        buf_add_be16(&body, upstream->pool->peer.port);
        buf_add_string(&body, upstream->pool->peer.site->name);
        report_send(GATEWAY_DIAL, buf_span(&body));
    }
}

void upstream_set_available(struct upstream *upstream, bool available)
{
    if (available && !upstream->available) {
        LIST_INSERT_HEAD(&upstream->pool->available, upstream, available_link);
    } else if (!available && upstream->available) {
        LIST_REMOVE(upstream, available_link);
    }
    upstream->available = available;
    if (available && upstream->pool->waiting_count > 0) {
        task_wake(&upstream->pool->task);
    }
}

static void set_idle(struct upstream *upstream, bool idle)
{
    if (idle == upstream->idle) {
        return;
    }
    upstream->idle = idle;
    if (idle) {
        upstream->pool->gateway->idle_count++;
        time_t seconds = upstream->http2 ? HTTP2_IDLE_SECONDS : HTTP1_IDLE_SECONDS;
        evtimer_add(upstream->timer, &(struct timeval){.tv_sec = seconds});
    } else {
        upstream->pool->gateway->idle_count--;
        evtimer_del(upstream->timer);
    }
}

static void upstream_free(struct upstream *upstream)
{
    struct upstream_pool *pool = upstream->pool;
    struct gateway *gateway = pool->gateway;
    upstream_set_available(upstream, false);
    set_idle(upstream, false);
    http2_free(upstream->http2);
    if (upstream->http1.stream) {
        stream_fail(upstream->http1.stream, refusal_of_upstream("the connection was closed"));
    }
    if (upstream->state == UPSTREAM_UNDIALLED) {
        TAILQ_REMOVE(&gateway->undialled, upstream, undialled_link);
    }
    for (size_t id = 0; upstream->state == UPSTREAM_DIALLING && id < DIALS_IN_FLIGHT_MAX; id++) {
        if (gateway->dials[id].upstream == upstream) {
            gateway->dials[id].upstream = NULL;
        }
    }
    pool->connecting_count -= upstream->state != UPSTREAM_READY;
    pool->dialling_count -= upstream->state < UPSTREAM_HANDSHAKING;
    gateway->sockets_left += upstream->state >= UPSTREAM_HANDSHAKING;
    pool->member_count--;
    task_wake(&pool->task);
    task_cancel(&upstream->task);
    LIST_REMOVE(upstream, link);
    liveness_clear(upstream);
    event_free(upstream->timer);
    channel_close(&upstream->channel, upstream->doomed);
    free(upstream);
}

static void give_up(struct upstream *upstream, struct gateway_refusal refusal)
{
    struct upstream_pool *pool = upstream->pool;
    upstream_free(upstream);
    pool_fail(pool, refusal);
}

static void give_up_tls(struct upstream *upstream, const char *why)
{
    AUTO_BUF struct buf reason = {0};
    buf_printf(&reason, "TLS with the host failed: %s", why);
    give_up(upstream, refusal_of_upstream(buf_string(&reason)));
}

static void give_up_handshake(struct upstream *upstream)
{
    long verdict = SSL_get_verify_result(upstream->channel.tls);
    if (verdict == X509_V_OK && tls_lacks_client_certificate(&upstream->pool->peer)) {
        give_up(upstream, refusal_of_client_certificate());
        return;
    }
    AUTO_BUF struct buf why = {0};
    buf_add_text(&why, channel_tls_problem(&upstream->channel));
    if (!upstream->pool->peer.is_gateway &&
        (verdict == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
         verdict == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN)) {
        buf_add_text(&why, "; if its CA is your company's, name that in NODE_EXTRA_CA_CERTS "
                           "where you start ringfort");
    }
    give_up_tls(upstream, buf_string(&why));
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct upstream *upstream = context;
    if (upstream->state == UPSTREAM_HANDSHAKING) {
        give_up_tls(upstream, "no answer in 30 seconds");
    } else {
        upstream_free(upstream);
    }
}

static void become_ready(struct upstream *upstream)
{
    struct upstream_pool *pool = upstream->pool;
    upstream->state = UPSTREAM_READY;
    pool->connecting_count--;
    evtimer_del(upstream->timer);
    if (pool->secure ? tls_chose_http2(upstream->channel.tls) : pool->kind == POOL_HTTP2) {
        upstream->http2 =
            http2_new(pool->gateway, &http2_upstream_side, upstream, &upstream->channel);
    }
    pool->one_at_a_time = !upstream->http2;
    upstream_set_available(upstream, true);
    pool_dispatch(pool);
}

/* Returns whether it is worth keeping. */
static bool advance(struct upstream *upstream)
{
    struct upstream_pool *pool = upstream->pool;
    struct http2 *http2 = upstream->http2;
    if (!(http2 ? http2_advance(http2) : http1_upstream_advance(upstream))) {
        return false;
    }
    struct stream *stream = upstream->http1.stream;
    bool idle = http2 ? http2->leg_count == 0 : !stream;
    upstream_set_available(
        upstream, http2 ? http2_upstream_has_room(http2) && !upstream->liveness.probed : idle);
    set_idle(upstream, idle);
    channel_flush(&upstream->channel, !stream || flow_has_room(&stream->download));
    return !idle || ((upstream->available || upstream->liveness.probed) &&
                     (pool->gateway->idle_count <= IDLE_MAX || pool->waiting_count > 0));
}

static void run(void *owner)
{
    struct upstream *upstream = owner;
    struct channel *channel = &upstream->channel;
    if (!upstream->doomed && channel_fill(channel)) {
        liveness_note_heard(upstream);
        upstream->spoken |= channel->in.len > 0;
    }
    if (upstream->state == UPSTREAM_HANDSHAKING && !upstream->doomed) {
        if (channel->tls && !channel->secured) {
            channel_flush(channel, true);
            if (channel->ended) {
                give_up_handshake(upstream);
            }
            return;
        }
        become_ready(upstream);
    }
    /* In TLS 1.3 the host judges a client's certificate after the client has finished. */
    if (channel->ended && !upstream->spoken && channel->tls &&
        tls_lacks_client_certificate(&upstream->pool->peer)) {
        upstream_doom(upstream, refusal_of_client_certificate());
    }
    if (upstream->doomed || !advance(upstream)) {
        upstream_free(upstream);
    }
}

void upstream_start(struct upstream_pool *pool)
{
    struct gateway *gateway = pool->gateway;
    struct upstream *upstream = mem_zeroed(sizeof *upstream);
    upstream->pool = pool;
    upstream->task = (struct loop_task){&gateway->loop, run, .owner = upstream};
    upstream->channel.fd = -EBADF;
    upstream->timer = evtimer_new(gateway->loop.events, on_timer, upstream);
    liveness_init(upstream);
    pool->connecting_count++;
    pool->dialling_count++;
    pool->member_count++;
    LIST_INSERT_HEAD(&gateway->upstreams, upstream, link);
    TAILQ_INSERT_TAIL(&gateway->undialled, upstream, undialled_link);
    dial_waiting(gateway);
}

static bool is_allowed(const struct upstream *upstream)
{
    const struct upstream_pool *pool = upstream->pool;
    const struct policy *policy = &pool->gateway->policy;
    policy = pool->peer.is_gateway ? &policy->gateway->reach : policy;
    struct endpoint endpoint = {pool->peer.site->name, pool->peer.port};
    return (upstream->vetted ? judge_address(policy, endpoint, upstream->address)
                             : judge_endpoint(policy, endpoint))
               .verdict == VERDICT_ALLOW;
}

static void take_socket(struct upstream *upstream, int fd)
{
    struct upstream_pool *pool = upstream->pool;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    channel_open(&upstream->channel, &upstream->task, fd);
    upstream->state = UPSTREAM_HANDSHAKING;
    pool->dialling_count--;
    pool->gateway->sockets_left--;
    task_wake(&pool->task);
    liveness_note_heard(upstream);
    task_wake(&upstream->task);
    /* The rules may have changed while it was dialled. Another dial will say why not. */
    upstream->doomed = !is_allowed(upstream);
    if (!pool->secure) {
        return;
    }
    SSL *tls = tls_new_upstream(pool->gateway, &pool->peer,
                                pool->kind == POOL_ANY && !pool->refuses_http2);
    if (!tls) {
        give_up_tls(upstream, "OpenSSL could not start it");
        return;
    }
    channel_secure(&upstream->channel, tls);
    evtimer_add(upstream->timer, &(struct timeval){.tv_sec = HANDSHAKE_SECONDS});
}

bool upstreams_take_dialled(struct gateway *gateway, struct message *message)
{
    struct dial_reply reply;
    if (!read_bytes(&message->body, sizeof reply, &reply) || reply.id >= DIALS_IN_FLIGHT_MAX) {
        return false;
    }
    struct upstream *upstream = gateway->dials[reply.id].upstream;
    gateway->dials[reply.id] = (struct dial_slot){0};
    dial_waiting(gateway);
    if (!upstream) {
        return true;
    }
    if (reply.outcome != DIAL_CONNECTED) {
        give_up(upstream, refusal_of_dial(&reply));
    } else if (message->fd_count != 1 || gateway->sockets_left == 0) {
        give_up(upstream, refusal_of_overload());
    } else {
        upstream->vetted = reply.vetted;
        upstream->address = reply.address;
        take_socket(upstream, take_fd(&message->fds[0]));
    }
    return true;
}

/* An allowed request is logged only now, since its address might have been refused. */
void upstream_attach(struct upstream *upstream, struct stream *stream)
{
    stream_record(stream, NULL);
    signing_sign(stream);
    stream->upstream = upstream;
    stream->upload.consumer = stream->download.producer = &upstream->task;
    set_idle(upstream, false);
    liveness_await(upstream);
    task_wake(&upstream->task);
    if (!upstream->http2) {
        upstream->http1 = (struct http1_upstream){.stream = stream};
        upstream_set_available(upstream, false);
        return;
    }
    http2_upstream_attach(upstream->http2, stream);
    upstream_set_available(upstream, http2_upstream_has_room(upstream->http2));
}

void upstream_doom(struct upstream *upstream, struct gateway_refusal refusal)
{
    if (upstream->http2) {
        http2_upstream_fail(upstream->http2, true, refusal);
    } else if (upstream->http1.stream) {
        stream_fail(upstream->http1.stream, refusal);
    }
    upstream->doomed = true;
    upstream_set_available(upstream, false);
    task_wake(&upstream->task);
}

void upstream_let_go(struct stream *stream)
{
    stream->upstream->http1.stream = NULL;
    stream->upstream->reused = true;
    stream->upstream = NULL;
    stream->upload.consumer = stream->download.producer = NULL;
}

void upstream_abandon(struct upstream *upstream, struct stream *stream)
{
    if (upstream->http2) {
        http2_upstream_abandon(upstream->http2, stream);
    } else {
        upstream->doomed = true;
    }
    upstream_let_go(stream);
    task_wake(&upstream->task);
}

void upstreams_judge_again(struct gateway *gateway)
{
    for (struct upstream *upstream = LIST_FIRST(&gateway->upstreams); upstream;
         upstream = LIST_NEXT(upstream, link)) {
        if (upstream->state >= UPSTREAM_HANDSHAKING && !is_allowed(upstream)) {
            upstream->doomed = true;
            upstream_set_available(upstream, false);
            task_wake(&upstream->task);
        }
    }
}

void upstreams_close_all(struct gateway *gateway)
{
    struct upstream *next;
    for (struct upstream *upstream = LIST_FIRST(&gateway->upstreams); upstream; upstream = next) {
        next = LIST_NEXT(upstream, link);
        upstream_free(upstream);
    }
}
