/* The life of an upstream connection. Runs in the gateway, which cannot open a socket itself. */
#include "gateway/upstream.h"

#include "gateway/tls.h"

#include <stdio.h>

#define IDLE_MAX 256
#define IDLE_SECONDS 50
#define HANDSHAKE_SECONDS 30

static void fail(struct upstream *upstream, const char *what, const char *why)
{
    upstream->state = UPSTREAM_FAILED;
    upstream->failure.outcome = DIAL_FAILED;
    snprintf(upstream->failure.reason, sizeof upstream->failure.reason, "%s: %s", what, why);
}

static void dial_waiting(struct gateway *gateway)
{
    for (uint32_t id = 0; id < DIALS_IN_FLIGHT_MAX && !TAILQ_EMPTY(&gateway->waiting); id++) {
        if (gateway->dials[id].busy) {
            continue;
        }
        struct upstream *upstream = TAILQ_FIRST(&gateway->waiting);
        TAILQ_REMOVE(&gateway->waiting, upstream, waiting_link);
        upstream->state = UPSTREAM_DIALLING;
        gateway->dials[id] = (struct dial_slot){true, upstream};
        AUTO_BUF struct buf body = {0};
        buf_add_be32(&body, id);
        buf_add_be16(&body, upstream->destination.port);
        buf_add_string(&body, upstream->destination.site->name);
        if (message_send(GATEWAY_FD_CONTROL, GATEWAY_DIAL, buf_span(&body), NULL, 0) < 0) {
            _exit(1);
        }
    }
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct upstream *upstream = context;
    if (upstream->state == UPSTREAM_IDLE) {
        upstream_free(upstream);
    } else if (upstream->state == UPSTREAM_HANDSHAKING) {
        fail(upstream, "TLS with the host failed", "no answer in 30 seconds");
        upstream->channel.wake(upstream->channel.owner);
    }
}

/* An idle connection that says anything is closing, or is out of step with us. */
static bool is_quiet(struct upstream *upstream)
{
    channel_fill(&upstream->channel);
    channel_trim(&upstream->channel);
    return upstream->channel.in.len == 0 && !upstream->channel.ended;
}

static void on_idle_activity(void *context)
{
    if (!is_quiet(context)) {
        upstream_free(context);
    }
}

static void leave_pool(struct upstream *upstream)
{
    LIST_REMOVE(upstream, idle_link);
    upstream->gateway->idle_count--;
    evtimer_del(upstream->timer);
    upstream->state = UPSTREAM_READY;
}

static struct upstream *take_idle(struct destination wanted)
{
    for (struct upstream *idle = LIST_FIRST(&wanted.site->idle); idle;
         idle = LIST_NEXT(idle, idle_link)) {
        if (idle->destination.port == wanted.port && idle->destination.secure == wanted.secure) {
            leave_pool(idle);
            idle->reused = true;
            return idle;
        }
    }
    return NULL;
}

struct upstream *upstream_acquire(struct gateway *gateway, struct destination destination,
                                  bool fresh, void (*wake)(void *), void *owner)
{
    struct upstream *upstream = fresh ? NULL : take_idle(destination);
    if (!upstream) {
        upstream = mem_zeroed(sizeof *upstream);
        upstream->gateway = gateway;
        upstream->destination = destination;
        upstream->state = UPSTREAM_WAITING;
        upstream->channel.fd = -EBADF;
        upstream->timer = evtimer_new(gateway->events, on_timer, upstream);
        TAILQ_INSERT_TAIL(&gateway->waiting, upstream, waiting_link);
        dial_waiting(gateway);
    }
    upstream->channel.wake = wake;
    upstream->channel.owner = owner;
    return upstream;
}

static void take_socket(struct upstream *upstream, int fd)
{
    const struct destination *to = &upstream->destination;
    channel_open(&upstream->channel, upstream->gateway->events, fd);
    if (!to->secure) {
        upstream->state = UPSTREAM_READY;
        return;
    }
    upstream->state = UPSTREAM_HANDSHAKING;
    evtimer_add(upstream->timer, &(struct timeval){.tv_sec = HANDSHAKE_SECONDS});
    upstream->channel.tls = tls_new_outer(upstream->gateway, to->site, to->port, fd);
    if (!upstream->channel.tls) {
        fail(upstream, "TLS with the host failed", "OpenSSL could not start it");
    }
}

void upstreams_take_dialled(struct gateway *gateway, struct message *message)
{
    struct dial_reply reply;
    if (!read_bytes(&message->body, sizeof reply, &reply) || reply.id >= DIALS_IN_FLIGHT_MAX) {
        _exit(1);
    }
    struct upstream *upstream = gateway->dials[reply.id].upstream;
    gateway->dials[reply.id] = (struct dial_slot){0};
    dial_waiting(gateway);
    if (!upstream) {
        return;
    }
    if (reply.outcome != DIAL_CONNECTED) {
        upstream->state = UPSTREAM_FAILED;
        upstream->failure = reply;
    } else if (message->fd_count != 1) {
        fail(upstream, "cannot connect", strerror(EMFILE));
    } else {
        take_socket(upstream, take_fd(&message->fds[0]));
    }
    upstream->channel.wake(upstream->channel.owner);
}

bool upstream_advance(struct upstream *upstream)
{
    if (upstream->state == UPSTREAM_READY) {
        bool flushed = channel_flush(&upstream->channel);
        return channel_fill(&upstream->channel) || flushed;
    }
    int r =
        upstream->state == UPSTREAM_HANDSHAKING ? channel_handshake(&upstream->channel) : -EAGAIN;
    if (r == 0) {
        upstream->state = UPSTREAM_READY;
        evtimer_del(upstream->timer);
    } else if (r != -EAGAIN) {
        fail(upstream, "TLS with the host failed", channel_tls_problem(&upstream->channel));
    }
    return r != -EAGAIN;
}

void upstream_release(struct upstream *upstream)
{
    struct channel *channel = &upstream->channel;
    if (upstream->gateway->idle_count >= IDLE_MAX || channel->out.len > 0 ||
        channel->write_failed || !is_quiet(upstream)) {
        upstream_free(upstream);
        return;
    }
    upstream->state = UPSTREAM_IDLE;
    upstream->gateway->idle_count++;
    LIST_INSERT_HEAD(&upstream->destination.site->idle, upstream, idle_link);
    channel->wake = on_idle_activity;
    channel->owner = upstream;
    evtimer_add(upstream->timer, &(struct timeval){.tv_sec = IDLE_SECONDS});
}

void upstream_free(struct upstream *upstream)
{
    if (!upstream) {
        return;
    }
    struct gateway *gateway = upstream->gateway;
    if (upstream->state == UPSTREAM_IDLE) {
        leave_pool(upstream);
    } else if (upstream->state == UPSTREAM_WAITING) {
        TAILQ_REMOVE(&gateway->waiting, upstream, waiting_link);
    }
    for (size_t id = 0; upstream->state == UPSTREAM_DIALLING && id < DIALS_IN_FLIGHT_MAX; id++) {
        if (gateway->dials[id].upstream == upstream) {
            gateway->dials[id].upstream = NULL;
        }
    }
    event_free(upstream->timer);
    channel_close(&upstream->channel, false);
    free(upstream);
}

void upstreams_close_idle(struct gateway *gateway)
{
    list_each (site, gateway->sites) {
        struct upstream *next;
        for (struct upstream *idle = LIST_FIRST(&(*site)->idle); idle; idle = next) {
            next = LIST_NEXT(idle, idle_link);
            upstream_free(idle);
        }
    }
}
