/* Resolves once, vets each address, and dials that very address. Runs in the supervisor, and
 * distrusts both the gateway, which asks, and the DNS, which answers. */
#include "supervisor/dial/dialler.h"

#include "base/arena.h"

#include <netdb.h>
#include <stdio.h>

/* RFC 8305 section 5: the next address is tried while the one before is still silent. */
#define NEXT_ATTEMPT_US 250000
#define GIVE_UP_SECONDS 30

struct dial {
    struct dialler *dialler;
    uint32_t id;
    struct hostname name;
    uint16_t port;
    bool resolved;
    struct answer vetted;
    size_t tried;
    size_t under_way;
    int last_failure;
    struct event *attempts[RESOLVER_ADDRESSES_MAX];
    struct event *next;
    struct event *deadline;
};

static void drop_attempt(struct dial *dial, size_t index)
{
    int fd = event_get_fd(dial->attempts[index]);
    event_free(dial->attempts[index]);
    close(fd);
    dial->attempts[index] = NULL;
    dial->under_way--;
}

static void dial_free(struct dial *dial)
{
    for (size_t i = 0; i < dial->tried; i++) {
        if (dial->attempts[i]) {
            drop_attempt(dial, i);
        }
    }
    event_free(dial->next);
    event_free(dial->deadline);
    dial->dialler->dials[dial->id] = NULL;
    free(dial);
}

static void finish(struct dial *dial, struct dial_reply *reply, int fd)
{
    reply->id = dial->id;
    dial->dialler->replied(dial->dialler->owner, reply, fd);
    dial_free(dial);
}

static void give_up(struct dial *dial, const char *what, const char *why)
{
    struct dial_reply reply = {.outcome = DIAL_FAILED};
    snprintf(reply.reason, sizeof reply.reason, "%s: %s", what, why);
    finish(dial, &reply, -EBADF);
}

static int begin_connect(struct address address, uint16_t port)
{
    struct sockaddr_in6 ipv6 = {AF_INET6, .sin6_port = htons(port)};
    struct sockaddr_in ipv4 = {AF_INET, .sin_port = htons(port)};
    memcpy(&ipv6.sin6_addr, address.bytes, sizeof ipv6.sin6_addr);
    memcpy(&ipv4.sin_addr, &address.bytes[sizeof address.bytes - sizeof ipv4.sin_addr],
           sizeof ipv4.sin_addr);
    bool is_ipv4 = address_is_ipv4(address);
    AUTO_CLOSE int fd =
        socket(is_ipv4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, is_ipv4 ? (void *)&ipv4 : (void *)&ipv6,
                           is_ipv4 ? sizeof ipv4 : sizeof ipv6) < 0 &&
                   errno != EINPROGRESS)) {
        return errno_code();
    }
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    return take_fd(&fd);
}

static void try_next(struct dial *dial);

static void on_connected(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct dial *dial = context;
    int failure = EIO;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    size_t index = 0;
    while (!dial->attempts[index] || event_get_fd(dial->attempts[index]) != fd) {
        index++;
    }
    if (failure == 0) {
        struct dial_reply reply = {
            .outcome = DIAL_CONNECTED, .vetted = true, .address = dial->vetted.addresses[index]};
        finish(dial, &reply, fd);
        return;
    }
    dial->last_failure = -failure;
    drop_attempt(dial, index);
    try_next(dial);
}

static void try_next(struct dial *dial)
{
    while (dial->tried < dial->vetted.count) {
        size_t index = dial->tried++;
        int fd = begin_connect(dial->vetted.addresses[index], dial->port);
        if (fd >= 0) {
            dial->attempts[index] =
                event_new(dial->dialler->resolver.events, fd, EV_WRITE, on_connected, dial);
            dial->under_way++;
            event_add(dial->attempts[index], NULL);
            evtimer_add(dial->next, &(struct timeval){.tv_usec = NEXT_ATTEMPT_US});
            return;
        }
        dial->last_failure = fd;
    }
    if (dial->under_way == 0) {
        give_up(dial, "cannot connect", strerror(-dial->last_failure));
    }
}

static void on_next(evutil_socket_t fd, short what, void *dial)
{
    (void)fd;
    (void)what;
    try_next(dial);
}

static void on_deadline(evutil_socket_t fd, short what, void *dial)
{
    (void)fd;
    (void)what;
    give_up(dial, "cannot connect", strerror(ETIMEDOUT));
}

static void vet(struct dial *dial, const struct answer *answer)
{
    struct dial_reply refusal = {.outcome = DIAL_REFUSED};
    for (size_t i = 0; i < answer->count; i++) {
        struct address address = answer->addresses[i];
        struct decision decision = judge_address(
            dial->dialler->policy, (struct endpoint){dial->name.text, dial->port}, address);
        if (decision.verdict == VERDICT_ALLOW) {
            dial->vetted.addresses[dial->vetted.count++] = address;
            continue;
        }
        struct address_text text = address_format(address_unwrap(address));
        snprintf(refusal.reason, sizeof refusal.reason, "%s (%s)", cause_words(decision.cause),
                 text.text);
        snprintf(refusal.unlisted_address, sizeof refusal.unlisted_address, "%.47s",
                 decision.cause == CAUSE_PRIVATE_ADDRESS ? text.text : "");
    }
    if (dial->vetted.count > 0) {
        try_next(dial);
    } else if (answer->count > 0) {
        finish(dial, &refusal, -EBADF);
    } else {
        give_up(dial, "cannot look the name up",
                gai_strerror(answer->error ? answer->error : EAI_NONAME));
    }
}

static void on_answer(void *owner, const char *name, const struct answer *answer)
{
    struct dialler *dialler = owner;
    for (size_t id = 0; id < DIALS_IN_FLIGHT_MAX; id++) {
        struct dial *dial = dialler->dials[id];
        if (dial && !dial->resolved && str_equal(dial->name.text, name)) {
            dial->resolved = true;
            vet(dial, answer);
        }
    }
}

void dialler_init(struct dialler *dialler, struct event_base *events)
{
    dialler->resolver = (struct resolver){events, on_answer, .owner = dialler};
}

bool dialler_take(struct dialler *dialler, struct reader *body)
{
    uint32_t id;
    uint16_t port;
    const char *text;
    struct hostname name;
    if (!read_be32(body, &id) || id >= DIALS_IN_FLIGHT_MAX || dialler->dials[id] ||
        !read_be16(body, &port) || !read_string(body, &text) ||
        !hostname_parse_target(span_of(text), &name)) {
        return false;
    }
    /* The gateway has judged this already, but it may not be itself, or have older rules. */
    struct decision decision = judge_endpoint(dialler->policy, (struct endpoint){name.text, port});
    if (decision.verdict != VERDICT_ALLOW) {
        struct dial_reply refusal = {id, .outcome = DIAL_REFUSED};
        snprintf(refusal.reason, sizeof refusal.reason, "%s", cause_words(decision.cause));
        dialler->replied(dialler->owner, &refusal, -EBADF);
        return true;
    }
    struct dial *dial = dialler->dials[id] = mem_zeroed(sizeof *dial);
    *dial = (struct dial){dialler, id, name, .port = port};
    dial->next = evtimer_new(dialler->resolver.events, on_next, dial);
    dial->deadline = evtimer_new(dialler->resolver.events, on_deadline, dial);
    evtimer_add(dial->deadline, &(struct timeval){.tv_sec = GIVE_UP_SECONDS});
    struct answer bare = {.count = 1};
    if (address_parse(name.text, &bare.addresses[0])) {
        dial->resolved = true;
        vet(dial, &bare);
    } else {
        resolver_ask(&dialler->resolver, &name);
    }
    return true;
}

void dialler_clear(struct dialler *dialler)
{
    for (size_t id = 0; id < DIALS_IN_FLIGHT_MAX; id++) {
        if (dialler->dials[id]) {
            dial_free(dialler->dials[id]);
        }
    }
    resolver_clear(&dialler->resolver);
}
