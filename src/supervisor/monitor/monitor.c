/* The gateway's life. Runs in the supervisor. While there is no gateway, nothing passes: the
 * sandbox's connections wait in a queue that nobody reads. */
#include "supervisor/monitor/monitor.h"

#include "lib/base/fs.h"
#include "lib/base/message.h"
#include "lib/io/events.h"
#include "lib/policy/emit.h"
#include "lib/secret/secret.h"

#include <poll.h>
#include <sys/socket.h>

#define FAILURES_MAX 5
#define FINISH_SECONDS 10
#define TICKET_BITS 28 /* each gateway of a run has numbers of its own */

static void arm(struct monitor *monitor, bool armed)
{
    for (size_t i = 0; i < MONITOR_SOCKETS && !monitor_is_managed(monitor); i++) {
        best_effort(armed ? event_add(monitor->wakers[i], NULL) : event_del(monitor->wakers[i]));
    }
}

static void note_failure(struct monitor *monitor, const char *why)
{
    AUTO_ARENA struct arena arena = {0};
    bool again = ++monitor->failures < FAILURES_MAX && !monitor->log->failure;
    const char *reason =
        arena_printf(&arena, "the gateway stopped%s: %s", again ? "" : " for good", why);
    log_add_fault(monitor->log, reason);
    best_effort(log_flush(monitor->log));
    arm(monitor, again && !monitor->finishing);
    if (!again && !monitor_is_managed(monitor)) {
        /* Refused, not left hanging. A datagram socket that is connected hears nobody else. */
        struct sockaddr_in nobody = {AF_INET, htons(1), .sin_addr = {htonl(INADDR_LOOPBACK)}};
        shutdown(monitor->sockets[ENDPOINT_LISTENER], SHUT_RDWR);
        best_effort(
            connect(monitor->sockets[ENDPOINT_DNS], (struct sockaddr *)&nobody, sizeof nobody));
    }
}

/* With `why` NULL, it is expected to have gone by itself. */
static void end_gateway(struct monitor *monitor, const char *why)
{
    event_free(monitor->messages);
    monitor->messages = NULL;
    dialler_clear(&monitor->dialler);
    queries_clear(&monitor->queries);
    outbox_clear(&monitor->outbox);
    int status = program_kill(monitor->spawner, &monitor->gateway);
    monitor->gateway = 0;
    reports_forget(monitor);
    AUTO_BUF struct buf words = {0};
    best_effort(lseek(monitor->complaints_fd, 0, SEEK_SET) == 0 &&
                read_all(monitor->complaints_fd, 0, &words));
    buf_truncate(&words,
                 MIN(words.len - str_ends(buf_string(&words), "\n"), (size_t)RECORD_TEXT_MAX));
    fd_close(&monitor->complaints_fd);
    fd_close(&monitor->control_fd);
    if (why || words.len > 0 || status != 0 || !monitor->finishing) {
        if (words.len == 0) {
            buf_printf(&words, "status %d", status);
        }
        note_failure(monitor, why ? why : buf_string(&words));
    }
}

static void receive(struct monitor *monitor)
{
    AUTO_MESSAGE(message);
    int r = message_receive(monitor->control_fd, MSG_DONTWAIT, &message);
    if (r == -EAGAIN) {
        return;
    }
    bool understood = r == 0 && reports_take(monitor, &message);
    if (log_flush(monitor->log) < 0) {
        end_gateway(monitor, "the log cannot be written");
    } else if (!understood) {
        end_gateway(monitor, r == -EPIPE ? NULL : "it broke the protocol");
    }
}

static void on_message(UNUSED evutil_socket_t fd, UNUSED short what, void *monitor)
{
    receive(monitor);
}

static void on_reply(void *owner, const struct dial_reply *reply, int fd)
{
    struct monitor *monitor = owner;
    outbox_send(&monitor->outbox, GATEWAY_DIALLED, BYTES_OF(*reply), fd);
}

static void on_queried(void *owner, struct span body)
{
    struct monitor *monitor = owner;
    outbox_send(&monitor->outbox, GATEWAY_QUERIED, body, -EBADF);
}

static void send_key(struct monitor *monitor, size_t index)
{
    struct span value =
        monitor->hooks.key(monitor->hooks.owner, monitor->first->keys.items[index].env);
    uint32_t place = htobe32((uint32_t)index);
    AUTO_SECRET struct secret body = secret_new(sizeof place + value.len + 1);
    best_effort(secret_add(&body, BYTES_OF(place)) && secret_add(&body, value) &&
                secret_add(&body, (struct span){"", 1}));
    outbox_send(&monitor->outbox, GATEWAY_KEY, secret_span(&body), -EBADF);
}

void monitor_renew_key(struct monitor *monitor, const char *env)
{
    for (size_t i = 0; monitor->gateway && i < monitor->first->keys.len; i++) {
        if (str_equal(monitor->first->keys.items[i].env, env)) {
            send_key(monitor, i);
        }
    }
}

/* Only a gateway that has a use for the machine's token gets it. */
static void send_token(struct monitor *monitor)
{
    const struct policy *policy = monitor->first;
    bool needed = false;
    list_each (key, policy->keys) {
        needed |= !monitor_is_managed(monitor) && policy_key_is_managed(policy, key->env);
    }
    AUTO_CLOSE int fd = needed ? memory_file(span_of("")) : -ENOENT;
    int handle = fd < 0 ? fd
                        : spawner_start_program(monitor->spawner, PROGRAM_TEAM_TOKEN, 0,
                                                (const int[]){-EBADF, fd}, 2);
    if (handle >= 0) {
        program_wait(monitor->spawner, &handle);
        lseek(fd, 0, SEEK_SET);
        outbox_send(&monitor->outbox, GATEWAY_TOKEN, span_of(""), fd);
    }
}

static void send_start(struct monitor *monitor)
{
    if (monitor->headers_fd > 0 && lseek(monitor->headers_fd, 0, SEEK_SET) == 0) {
        outbox_send(&monitor->outbox, GATEWAY_HEADERS, span_of(""), monitor->headers_fd);
    }
    if (monitor->own_refs_fd > 0 && lseek(monitor->own_refs_fd, 0, SEEK_SET) == 0) {
        outbox_send(&monitor->outbox, GATEWAY_OWN_REFS, span_of(""), monitor->own_refs_fd);
    }
    send_token(monitor);
    for (size_t i = 0; i < monitor->first->keys.len; i++) {
        send_key(monitor, i);
    }
    AUTO_BUF struct buf body = {0};
    buf_add_be32(&body, monitor->failures << TICKET_BITS);
    outbox_send(&monitor->outbox, GATEWAY_START, buf_span(&body), -EBADF);
}

static int spawn_gateway(struct monitor *monitor, int control_fd)
{
    AUTO_CLOSE int rules_fd = reports_rules_file(monitor);
    if (rules_fd < 0 || monitor->identity_fd < 0) {
        return MIN(rules_fd, monitor->identity_fd);
    }
    const int fds[GATEWAY_FD_COUNT] = {-EBADF,
                                       -EBADF,
                                       monitor->complaints_fd,
                                       [GATEWAY_FD_CONTROL] = control_fd,
                                       [GATEWAY_FD_DNS] = monitor->sockets[ENDPOINT_DNS],
                                       [GATEWAY_FD_LISTENER] = monitor->sockets[ENDPOINT_LISTENER],
                                       [GATEWAY_FD_DROPPED] = monitor->sockets[ENDPOINT_DROPPED],
                                       [GATEWAY_FD_RULES] = rules_fd,
                                       [GATEWAY_FD_CA] = monitor->identity_fd};
    return spawner_start_program(monitor->spawner, PROGRAM_GATEWAY, 0, fds, ARRAY_LEN(fds));
}

static void on_first_use(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct monitor *monitor = context;
    int ends[2] = {-EBADF, -EBADF};
    arm(monitor, false);
    monitor->judging = monitor->policy;
    monitor->log->revision = policy_revision(monitor->policy, monitor->log->arena);
    monitor->complaints_fd = memory_file(span_of(""));
    int r = monitor->complaints_fd < 0 ? monitor->complaints_fd : message_pair(ends);
    r = r < 0 ? r : spawn_gateway(monitor, ends[1]);
    fd_close(&ends[1]);
    if (r < 0) {
        fd_close(&ends[0]);
        fd_close(&monitor->complaints_fd);
        note_failure(monitor, strerror(-r));
        return;
    }
    monitor->gateway = r;
    monitor->control_fd = ends[0];
    fcntl(monitor->control_fd, F_SETFL, O_NONBLOCK);
    outbox_init(&monitor->outbox, monitor->events, ends[0]);
    send_start(monitor);
    monitor->messages = event_watch(monitor->events, ends[0], on_message, monitor);
}

void monitor_start(struct monitor *monitor, struct event_base *events)
{
    monitor->events = events;
    monitor->dialler = (struct dialler){monitor->policy, .replied = on_reply, .owner = monitor};
    dialler_init(&monitor->dialler, monitor->spawner, events);
    monitor->queries = (struct queries){monitor->spawner, events, on_queried, .owner = monitor};
    monitor->first = monitor->policy;
    if (monitor_is_managed(monitor)) {
        on_first_use(-1, 0, monitor);
        return;
    }
    monitor->dialler.gateway = monitor->policy->gateway;
    for (size_t i = 0; i < MONITOR_SOCKETS; i++) {
        monitor->wakers[i] = event_new(events, monitor->sockets[i], EV_READ, on_first_use, monitor);
    }
    arm(monitor, true);
}

static void on_overdue(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct monitor *monitor = context;
    if (monitor->gateway) {
        end_gateway(monitor, "it did not finish in time");
    }
}

static bool has_callers(const struct monitor *monitor)
{
    struct pollfd waiting[MONITOR_SOCKETS];
    for (size_t i = 0; i < MONITOR_SOCKETS; i++) {
        waiting[i] = (struct pollfd){monitor->sockets[i], .events = POLLIN};
    }
    return poll(waiting, MONITOR_SOCKETS, 0) > 0;
}

void monitor_finish(struct monitor *monitor)
{
    /* A command may make an attempt and end before there is a gateway to log it. */
    if (!monitor->gateway && monitor->failures == 0 && has_callers(monitor)) {
        on_first_use(-1, 0, monitor);
    }
    monitor->finishing = true;
    outbox_send(&monitor->outbox, GATEWAY_FINISH, span_of(""), -EBADF);
    struct event *patience = evtimer_new(monitor->events, on_overdue, monitor);
    evtimer_add(patience, &(struct timeval){.tv_sec = FINISH_SECONDS});
    while (monitor->gateway) {
        if (event_base_loop(monitor->events, EVLOOP_ONCE) < 0) {
            on_overdue(-1, 0, monitor);
        }
    }
    event_free(patience);
    inspect_close(monitor);
    for (size_t i = 0; i < MONITOR_SOCKETS && !monitor_is_managed(monitor); i++) {
        event_free(monitor->wakers[i]);
    }
}
