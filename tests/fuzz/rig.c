/* Turns the gateway's loop by hand, and plays its supervisor. That supervisor dials whatever it is
 * asked to, so it is the gateway's own verdicts that are tested. */
#include "rig.h"

#include "gateway/downstream/downstream.h"
#include "gateway/upstream.h"
#include "lib/base/fs.h"
#include "lib/base/subnet.h"
#include "proto/question.h"

#include <sys/socket.h>

#define TURNS_MAX 5000 /* a gateway that needs more is spinning */
#define STREAMS_MAX 6
#define FDS_WATCHED 48

#define SIGNER(path, service)                                                         \
    "{sign: aws, hosts: [" RIG_KEYED_HOST "], paths: ['" path "'], service: " service \
    ", region: r, placeholder: " RIG_AWS_PLACEHOLDER "}"
#define RULES(unlisted, hosts)                                                                     \
    "{version: 1, unlisted: " unlisted ", deny_hosts: [never.test], hosts: [" hosts "], keys: ["   \
    "{env: A, hosts: [" RIG_KEYED_HOST ", '" RIG_KEYED_HOST ":80'], placeholder: " RIG_PLACEHOLDER \
    "}, " SIGNER("/bucket/**", "s3") ", " SIGNER("/model/**", "bedrock") "]}"
#define HOST(name, terms) "{host: '" name "', port: [80, 443], " terms "},"

static const char *const rule_sets[RIG_RULE_SETS] = {
    RULES("deny", HOST("open.test", "access: full, deny: ['* /secret/**']")
                      HOST("read.test",
                           "access: read-only, allow: ['POST /upload', 'GRAPHQL /graphql query.a']")
                          HOST("raw.test", "access: tcp") HOST(RIG_KEYED_HOST, "access: full")
                              HOST("git.test", "access: full, programs: [/usr/bin/git]")),
    RULES("ask", HOST("open.test", "access: read-only, deny: ['* /secret/**']")
                     HOST("read.test", "allow: ['GRAPHQL /graphql query.b']")),
    RULES("deny", HOST("*.test", "access: full, deny: ['* /secret/**']")),
};

const struct policy *rig_policy(unsigned rule_set)
{
    static struct arena arena;
    static struct policy policies[RIG_RULE_SETS];
    if (!policies[rule_set].arena) {
        policies[rule_set] = fuzz_parse_rules(&arena, span_of(rule_sets[rule_set]));
    }
    return &policies[rule_set];
}

static size_t count_open_fds(void)
{
    size_t count = 0;
    for (int fd = 0; fd < FDS_WATCHED; fd++) {
        count += fcntl(fd, F_GETFD) >= 0;
    }
    return count;
}

/* Returns the gateway's end, whose buffer is set as near to `room` as the kernel allows. */
static int make_pair(int type, int room, int *out_ours)
{
    int fds[2];
    require(socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) == 0);
    require(setsockopt(fds[0], SOL_SOCKET, SO_SNDBUF, &room, sizeof room) == 0);
    *out_ours = fds[1];
    return fds[0];
}

static void make_fixed_pair(enum gateway_fd number, int *out_ours)
{
    AUTO_CLOSE int fd = make_pair(SOCK_SEQPACKET, (int)(4 * MIB), out_ours);
    require(dup3(fd, (int)number, O_CLOEXEC) >= 0);
}

static void on_records_due(evutil_socket_t fd, short what, void *gateway)
{
    (void)fd;
    (void)what;
    records_flush(gateway);
}

void rig_init(struct rig *rig)
{
    *rig = (struct rig){.open_fds = count_open_fds(),
                        .gateway = {.limit = STREAMS_MAX, .sockets_left = 12}};
    struct gateway *gateway = &rig->gateway;
    for (size_t i = 0; i < RIG_PEERS; i++) {
        rig->peers[i] = (struct peer){-EBADF, .is_host = i >= RIG_CLIENTS};
    }
    stand_in_network(false, 0);
    make_fixed_pair(GATEWAY_FD_CONTROL, &rig->control_fd);
    make_fixed_pair(GATEWAY_FD_DROPPED, &rig->strays_fd);
    TAILQ_INIT(&gateway->undialled);
    STAILQ_INIT(&gateway->caller_waiters);
    require(loop_init(&gateway->loop));
    loop_share_memory(&gateway->loop, 0);
    gateway->records_timer = evtimer_new(gateway->loop.events, on_records_due, gateway);
    gateway->policy = *rig_policy(0);
    gateway->names_programs = true;
    credentials_set(gateway, 0, span_of(RIG_KEY));
    credentials_set(gateway, 1, span_of(RIG_AWS_ID "\n" RIG_AWS_SECRET "\n" RIG_KEY "\n0"));
}

static void order(struct rig *rig, enum gateway_message type, struct span body, int fd)
{
    require(message_send(rig->control_fd, (uint8_t)type, body, &fd, fd >= 0) == 0);
}

void peer_say(struct peer *peer, struct span bytes)
{
    ssize_t sent = send(peer->fd, bytes.data, bytes.len, MSG_NOSIGNAL);
    buf_add_bytes(&peer->said, bytes.data, (size_t)MAX(sent, 0));
}

static void peer_clear(struct peer *peer)
{
    fd_close(&peer->fd);
    buf_clear(&peer->said);
    buf_clear(&peer->heard);
    buf_clear(&peer->block);
    if (peer->inflater) {
        nghttp2_hd_inflate_del(peer->inflater);
    }
    *peer = (struct peer){-EBADF, .is_host = peer->is_host};
}

static int peer_open(struct rig *rig, struct peer *peer, const char *host, uint16_t port)
{
    peer_clear(peer);
    require(span_copy(span_of(host), peer->host.text, sizeof peer->host.text));
    peer->port = port;
    peer->rule_sets = 1U << rig->rule_set;
    return make_pair(SOCK_STREAM, 1, &peer->fd);
}

void rig_connect(struct rig *rig, struct peer *client, const char *host, uint16_t port)
{
    uint32_t address = host ? site_address(&rig->gateway, host) : INADDR_LOOPBACK;
    stand_in_connection(peer_open(rig, client, host ? host : "", port),
                        (struct sockaddr_in){AF_INET, htons(host ? port : SUBNET_CAPTURE_PORT),
                                             .sin_addr = {htonl(address)}});
    sessions_accept(&rig->gateway);
}

void rig_send_rules(struct rig *rig, unsigned rule_set)
{
    if (rig->rule_set_sent == rig->rule_set && rule_set != rig->rule_set) {
        AUTO_CLOSE int file = memory_file(span_of(rule_sets[rule_set]));
        order(rig, GATEWAY_RULES, span_of(""), file);
        rig->rule_set_sent = rule_set;
    }
}

void rig_answer_ticket(struct rig *rig, uint16_t status)
{
    AUTO_CLOSE int file = memory_file(span_of("{}"));
    AUTO_BUF struct buf body = {0};
    buf_add_be32(&body, rig->last_ticket);
    buf_add_be16(&body, status);
    order(rig, GATEWAY_ANSWER, buf_span(&body), file);
}

static int collect_timer(const struct event_base *events, const struct event *event, void *timers)
{
    (void)events;
    if (event_get_fd(event) < 0) {
        buf_add(timers, BYTES_OF(event));
    }
    return 0;
}

bool rig_expire_timer(struct rig *rig, size_t which)
{
    AUTO_BUF struct buf timers = {0};
    event_base_foreach_event(rig->gateway.loop.events, collect_timer, &timers);
    struct reader in = reader_of(buf_span(&timers));
    struct event *timer;
    if (timers.len == 0 || !read_skip(&in, which * sizeof timer % timers.len) ||
        !read_bytes(&in, sizeof timer, &timer)) {
        return false;
    }
    event_del(timer);
    event_active(timer, EV_TIMEOUT, 0);
    return true;
}

static void answer_dial(struct rig *rig, struct reader *in)
{
    struct dial_reply reply = {.outcome = DIAL_FAILED, .reason = "no answer"};
    uint16_t port;
    const char *host;
    require(read_be32(in, &reply.id) && read_be16(in, &port) && read_string(in, &host));
    AUTO_CLOSE int fd = -EBADF;
    const struct upstream *upstream = rig->gateway.dials[reply.id].upstream;
    if (!(rig->manner & MANNER_DIALS_FAIL) && RIG_CLIENTS + rig->host_count < RIG_PEERS) {
        struct peer *peer = &rig->peers[RIG_CLIENTS + rig->host_count++];
        fd = peer_open(rig, peer, host, port);
        peer->speech =
            upstream && upstream->pool->kind == POOL_TUNNEL ? SPEECH_RAW : SPEECH_UNKNOWN;
        reply.outcome = DIAL_CONNECTED;
    }
    order(rig, GATEWAY_DIALLED, BYTES_OF(reply), fd);
}

static void take_report(struct rig *rig, struct message *message)
{
    /* Records borrow from it. */
    struct span body = message->body.rest;
    struct reader in =
        reader_of((struct span){arena_strndup(&rig->arena, body.data, body.len), body.len});
    struct question question;
    if (message->type == GATEWAY_DIAL) {
        buf_add(&rig->dials, read_rest(&in));
    } else if (message->type == GATEWAY_RECORDS) {
        for (struct record record; record_decode(&in, &record);) {
            require(record.judged || !record.ticket);
            rig->last_ticket = record.ticket ? record.ticket : rig->last_ticket;
            list_add(&rig->arena, rig->records, record);
        }
    } else if (message->type == GATEWAY_CALLER_QUERIES) {
        for (struct caller_query query; caller_query_decode(&in, &query);) {
            rig->caller_lookups++;
        }
    } else if (message->type == GATEWAY_RULES_TAKEN) {
        rig->rule_set = rig->rule_set_sent;
        for (size_t i = 0; i < RIG_PEERS; i++) {
            rig->peers[i].rule_sets |= 1U << rig->rule_set;
        }
    } else if (message->type == GATEWAY_QUESTION) {
        require(read_be32(&in, &rig->last_ticket) && question_decode(&rig->arena, &in, &question));
    } else if (message->type == GATEWAY_INTROSPECT) {
        const char *token;
        require(read_be32(&in, &rig->last_ticket) && read_string(&in, &token) &&
                machine_token_is_valid(span_of(token)));
    } else {
        require(message->type == GATEWAY_LEFT && read_skip(&in, sizeof(uint32_t)));
    }
    require(reader_left(&in) == 0 && !span_contains(body, span_of(RIG_KEY)));
}

static bool take_reports(struct rig *rig)
{
    for (bool any = false;; any = true) {
        AUTO_MESSAGE(message);
        if (message_receive(rig->control_fd, 0, &message) < 0) {
            return any;
        }
        take_report(rig, &message);
    }
}

static bool answer_reports(struct rig *rig)
{
    bool any = false;
    for (; rig->caller_lookups > 0 && !(rig->manner & MANNER_CALLERS_WAIT); rig->caller_lookups--) {
        bool git = rig->manner & MANNER_CALLER_IS_GIT;
        rig->git_has_called |= git;
        order(rig, GATEWAY_CALLERS,
              git ? (struct span)BYTES("/usr/bin/git\0\0") : (struct span)BYTES("/bin/sh\0\0"),
              -EBADF);
        any = true;
    }
    if (rig->dials.len > 0 && !(rig->manner & MANNER_DIALS_WAIT)) {
        struct reader in = reader_of(buf_span(&rig->dials));
        answer_dial(rig, &in);
        buf_drop(&rig->dials, rig->dials.len - reader_left(&in));
        any = true;
    }
    return any;
}

static bool listen_to_peers(struct rig *rig)
{
    bool any = false;
    for (struct peer *peer = rig->peers; peer < &rig->peers[RIG_PEERS]; peer++) {
        char bytes[16 * KIB];
        ssize_t len = peer->fd < 0 || peer->stalled ? 0 : recv(peer->fd, bytes, sizeof bytes, 0);
        if (len > 0) {
            buf_add_bytes(&peer->heard, bytes, (size_t)len);
            witness_peer(rig, peer);
            any = true;
        }
    }
    return any;
}

static bool turn(struct rig *rig)
{
    struct gateway *gateway = &rig->gateway;
    control_channel_serve(gateway);
    event_base_loop(gateway->loop.events, EVLOOP_NONBLOCK | EVLOOP_ONCE);
    bool worked = !TAILQ_EMPTY(&gateway->loop.tasks);
    caller_lookups_flush(gateway);
    loop_run_tasks(&gateway->loop);
    reports_flush_urgent(gateway);
    worked |= take_reports(rig);
    worked |= answer_reports(rig);
    return listen_to_peers(rig) || worked;
}

void rig_settle(struct rig *rig)
{
    for (size_t turns = 0; turn(rig); turns++) {
        require(turns < TURNS_MAX);
    }
    for (struct peer *peer = rig->peers; peer < &rig->peers[RIG_PEERS]; peer++) {
        peer->rule_sets = peer->stalled ? peer->rule_sets : 1U << rig->rule_set;
    }
}

void rig_clear(struct rig *rig)
{
    struct gateway *gateway = &rig->gateway;
    order(rig, GATEWAY_FINISH, span_of(""), -EBADF);
    while (!gateway->finishing) {
        control_channel_serve(gateway);
    }
    gateway_close_down(gateway);
    take_reports(rig);
    while (listen_to_peers(rig)) {
    }
    witness_log(rig);
    require(gateway->session_count + gateway->stream_count + gateway->ticket_count == 0);
    require(gateway->idle_count + gateway->loop.window_bytes == 0);

    event_free(gateway->records_timer);
    credentials_clear(gateway);
    loop_clear(&gateway->loop);
    buf_clear(&gateway->records);
    arena_clear(&gateway->rules_arena);
    arena_clear(&gateway->arena);
    for (size_t i = 0; i < RIG_PEERS; i++) {
        peer_clear(&rig->peers[i]);
    }
    fd_close(&rig->control_fd);
    fd_close(&rig->strays_fd);
    buf_clear(&rig->dials);
    arena_clear(&rig->arena);
    require(count_open_fds() == rig->open_fds);
}
