/* A captured connection, from accept to close. Runs in the gateway. Where it goes is fixed by the
 * address that the client dialled, which only the DNS stub hands out. */
#include "gateway/exchange.h"
#include "gateway/tls.h"

#include "base/arena.h"

#include <sys/socket.h>

#define SO_ORIGINAL_DST 80
#define TLS_HANDSHAKE_RECORD 0x16
#define ACCEPTS_PER_TURN 64
#define STEPS_PER_TURN 32
#define LINGER_SECONDS 5
/* How long a client that has stopped sending may wait in silence for the rest of its answer. */
#define HALF_CLOSED_SECONDS 30

enum session_state {
    SESSION_SNIFFING,
    SESSION_HANDSHAKING,
    SESSION_SERVING,
    SESSION_FLUSHING,
    SESSION_LINGERING, /* closing with input unread would reset, and could lose our last answer */
    SESSION_OVER,
};

struct session {
    struct gateway *gateway;
    enum session_state state;
    bool aborted;
    struct channel client;
    struct exchange exchange;
    struct event *resume;
    struct event *deadline;
    LIST_ENTRY(session) link;
};

static void session_free(struct session *session)
{
    LIST_REMOVE(session, link);
    session->gateway->session_count--;
    exchange_clear(&session->exchange);
    channel_close(&session->client, session->aborted);
    event_free(session->resume);
    event_free(session->deadline);
    free(session);
}

void sessions_close_all(struct gateway *gateway)
{
    struct session *next;
    for (struct session *session = LIST_FIRST(&gateway->sessions); session; session = next) {
        next = LIST_NEXT(session, link);
        session_free(session);
    }
}

static bool sniff(struct session *session)
{
    struct destination *to = &session->exchange.request.destination;
    uint8_t first;
    ssize_t len = recv(session->client.fd, &first, 1, MSG_PEEK);
    if (len < 0 && errno == EAGAIN) {
        return false;
    }
    to->secure = len == 1 && first == TLS_HANDSHAKE_RECORD;
    if (to->secure) {
        session->client.tls = tls_new_inner(session->gateway, to->site, session->client.fd);
        session->state = session->client.tls ? SESSION_HANDSHAKING : SESSION_OVER;
    } else {
        session->state = len == 1 ? SESSION_SERVING : SESSION_OVER;
    }
    return true;
}

static bool handshake(struct session *session)
{
    int r = channel_handshake(&session->client);
    if (r == -EAGAIN) {
        return false;
    }
    session->state = r == 0 ? SESSION_SERVING : SESSION_OVER;
    if (r < 0 && session->client.tls_error) {
        AUTO_ARENA struct arena arena = {0};
        const struct destination *to = &session->exchange.request.destination;
        const char *reason = tls_named_other_server(session->client.tls)
                                 ? "the TLS server name is not the name that was looked up"
                                 : arena_printf(&arena, "TLS with the program failed: %s",
                                                channel_tls_problem(&session->client));
        records_add(session->gateway, &(struct record){.kind = RECORD_TLS,
                                                       .rule = NO_RULE,
                                                       .port = to->port,
                                                       .host = to->site->name,
                                                       .reason = reason});
    }
    return true;
}

static bool serve(struct session *session)
{
    struct channel *client = &session->client;
    bool moved = channel_fill(client);
    enum exchange_result result = exchange_advance(&session->exchange);
    moved |= channel_flush(client) || result != EXCHANGE_WAITING;
    if (client->write_failed || client->cut) {
        session->state = SESSION_OVER;
    } else if (result >= EXCHANGE_CLOSE) {
        session->aborted = result == EXCHANGE_ABORT;
        session->state = SESSION_FLUSHING;
        exchange_clear(&session->exchange);
        evtimer_del(session->deadline);
    } else if (client->ended && moved) {
        evtimer_add(session->deadline, &(struct timeval){.tv_sec = HALF_CLOSED_SECONDS});
    }
    return moved;
}

static bool drop_input(struct channel *client)
{
    bool moved = channel_fill(client);
    buf_truncate(&client->in, 0);
    return moved;
}

static bool flush(struct session *session)
{
    struct channel *client = &session->client;
    bool moved = drop_input(client);
    moved |= channel_flush(client);
    if (client->out.len > 0) {
        return moved;
    }
    session->state = session->aborted ? SESSION_OVER : SESSION_LINGERING;
    if (!session->aborted) {
        channel_shut(client);
        evtimer_add(session->deadline, &(struct timeval){.tv_sec = LINGER_SECONDS});
    }
    return true;
}

static bool linger(struct session *session)
{
    bool moved = drop_input(&session->client);
    if (session->client.ended) {
        session->state = SESSION_OVER;
    }
    return moved;
}

/* Every event comes here. A session is freed only from its own deadline. */
static void wake(void *context)
{
    static bool (*const steps[])(struct session *) = {
        [SESSION_SNIFFING] = sniff, [SESSION_HANDSHAKING] = handshake, [SESSION_SERVING] = serve,
        [SESSION_FLUSHING] = flush, [SESSION_LINGERING] = linger,
    };
    struct session *session = context;
    bool moved = true;
    for (int i = 0; moved && session->state != SESSION_OVER && i < STEPS_PER_TURN; i++) {
        moved = steps[session->state](session);
    }
    if (session->state == SESSION_OVER) {
        event_active(session->deadline, EV_TIMEOUT, 0);
    } else if (moved) {
        evtimer_add(session->resume, &(struct timeval){0}); /* after the others have had a turn */
    } else {
        channel_trim(&session->client);
    }
}

static void on_resume(evutil_socket_t fd, short what, void *session)
{
    (void)fd;
    (void)what;
    wake(session);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct session *session = context;
    session->aborted |= session->state == SESSION_SERVING;
    session_free(session);
}

static void session_new(struct gateway *gateway, int fd, struct destination destination)
{
    struct session *session = mem_zeroed(sizeof *session);
    session->gateway = gateway;
    session->client.wake = wake;
    session->client.owner = session;
    session->exchange.gateway = gateway;
    session->exchange.client = &session->client;
    session->exchange.request.destination = destination;
    session->resume = evtimer_new(gateway->events, on_resume, session);
    session->deadline = evtimer_new(gateway->events, on_deadline, session);
    LIST_INSERT_HEAD(&gateway->sessions, session, link);
    gateway->session_count++;
    channel_open(&session->client, gateway->events, fd);
}

static void admit(struct gateway *gateway, int fd)
{
    struct sockaddr_in dialled = {0};
    getsockopt(fd, SOL_IP, SO_ORIGINAL_DST, &dialled, &(socklen_t){sizeof dialled});
    uint32_t address = ntohl(dialled.sin_addr.s_addr);
    struct destination to = {stub_find_site(gateway, address), ntohs(dialled.sin_port), false};
    struct address_text bare = address_format(address_from_ipv4(address));
    struct record refusal = {
        .kind = RECORD_CONNECT,
        .rule = NO_RULE,
        .port = to.port,
        .host = to.site ? to.site->name : bare.text,
        .reason = "no allowed name has this address",
    };
    if (to.site) {
        struct decision decision =
            judge_endpoint(&gateway->policy, (struct endpoint){to.site->name, to.port});
        if (decision.verdict == VERDICT_ALLOW && gateway->session_count < gateway->session_limit) {
            session_new(gateway, fd, to);
            return;
        }
        refusal.reason = decision.verdict == VERDICT_ALLOW ? "too many connections are open"
                                                           : cause_words(decision.cause);
    }
    records_add(gateway, &refusal);
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    close(fd);
}

void sessions_accept(struct gateway *gateway)
{
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(GATEWAY_FD_LISTENER, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            return;
        }
        admit(gateway, fd);
    }
}
