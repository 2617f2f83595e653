/* The supervisor's side of the gateway. The gateway parses hostile input, so every message from it
 * is checked, and one that breaks the protocol ends it. While there is no gateway, nothing passes:
 * the sandbox's connections wait in a queue that nobody reads. */
#include "supervisor/monitor.h"

#include "base/fs.h"
#include "base/message.h"
#include "base/process.h"
#include "policy/emit.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#define FAILURES_MAX 5
#define FINISH_TIMEOUT_MS 3000

static const char *const kind_words[RECORD_KIND_COUNT] = {
    [RECORD_DNS] = "dns",           [RECORD_CONNECT] = "connect", [RECORD_TLS] = "tls",
    [RECORD_HTTP] = "http",         [RECORD_UDP] = "udp",         [RECORD_PACKET] = "packet",
    [RECORD_UPSTREAM] = "upstream",
};

static void arm(struct monitor *monitor, bool armed)
{
    for (size_t i = 0; i < MONITOR_SOCKETS; i++) {
        best_effort(armed ? event_add(monitor->wakers[i], NULL) : event_del(monitor->wakers[i]));
    }
}

static void note_failure(struct monitor *monitor, const char *why)
{
    AUTO_ARENA struct arena arena = {0};
    bool again = ++monitor->failures < FAILURES_MAX && !monitor->journal->failure;
    const char *reason =
        arena_printf(&arena, "the gateway stopped%s: %s", again ? "" : " for good", why);
    journal_add_fault(monitor->journal, reason);
    best_effort(journal_flush(monitor->journal));
    arm(monitor, again);
    if (!again) {
        /* Refused, not left hanging. A datagram socket that is connected hears nobody else. */
        struct sockaddr_in nobody = {AF_INET, htons(1), .sin_addr = {htonl(INADDR_LOOPBACK)}};
        shutdown(monitor->sockets[NETWORK_LISTENER], SHUT_RDWR);
        best_effort(
            connect(monitor->sockets[NETWORK_DNS], (struct sockaddr *)&nobody, sizeof nobody));
    }
}

/* With `why` NULL, it is expected to have gone by itself. */
static void end_gateway(struct monitor *monitor, const char *why, bool finishing)
{
    event_free(monitor->messages);
    monitor->messages = NULL;
    dialler_clear(&monitor->dialler);
    kill(monitor->gateway, SIGKILL);
    int status = process_wait(monitor->gateway);
    monitor->gateway = 0;
    AUTO_BUF struct buf words = {0};
    best_effort(lseek(monitor->complaints_fd, 0, SEEK_SET) == 0 &&
                read_all(monitor->complaints_fd, 0, &words));
    buf_truncate(&words,
                 MIN(words.len - str_ends(buf_string(&words), "\n"), (size_t)RECORD_TEXT_MAX));
    fd_close(&monitor->complaints_fd);
    fd_close(&monitor->control_fd);
    if (why || words.len > 0 || status != 0 || !finishing) {
        if (words.len == 0) {
            buf_printf(&words, "status %d", status);
        }
        note_failure(monitor, why ? why : buf_string(&words));
    }
}

static bool take_records(struct monitor *monitor, struct reader *body)
{
    struct record record;
    while (record_decode(body, &record)) {
        journal_add(monitor->journal,
                    &(struct journal_entry){record.action == RECORD_ALLOW, kind_words[record.kind],
                                            record.host, record.port, record.method, record.path,
                                            policy_rule_origin(monitor->policy, record.rule),
                                            record.reason},
                    record.kind == RECORD_UPSTREAM);
    }
    return reader_left(body) == 0;
}

static void receive(struct monitor *monitor, bool finishing)
{
    AUTO_MESSAGE(message);
    int r = message_receive(monitor->control_fd, MSG_DONTWAIT, &message);
    if (r == -EAGAIN) {
        return;
    }
    bool understood =
        r == 0 && (message.type == GATEWAY_DIAL
                       ? finishing || dialler_take(&monitor->dialler, &message.body)
                       : message.type == GATEWAY_RECORDS && take_records(monitor, &message.body));
    if (journal_flush(monitor->journal) < 0) {
        end_gateway(monitor, "the log cannot be written", finishing);
    } else if (!understood) {
        end_gateway(monitor, r == -EPIPE ? NULL : "it broke the protocol", finishing);
    }
}

static void on_message(evutil_socket_t fd, short what, void *monitor)
{
    (void)fd;
    (void)what;
    receive(monitor, false);
}

/* If the gateway does not read these, it is killed, and its end then shows on the channel. */
static void on_reply(void *owner, const struct dial_reply *reply, int fd)
{
    const struct monitor *monitor = owner;
    if (message_send(monitor->control_fd, GATEWAY_DIALLED, BYTES_OF(*reply), &fd, fd >= 0) < 0) {
        kill(monitor->gateway, SIGKILL);
    }
}

static void send_keys(const struct monitor *monitor)
{
    list_each (key, monitor->policy->keys) {
        AUTO_BUF struct buf body = {0};
        buf_room(&body, MESSAGE_BYTES_MAX); /* so that growing leaves no copy behind */
        buf_add_be32(&body, (uint32_t)(key - monitor->policy->keys.items));
        buf_add(&body,
                keyring_value(monitor->keyring, (size_t)(key - monitor->policy->keys.items)));
        buf_add_u8(&body, 0);
        best_effort(message_send(monitor->control_fd, GATEWAY_KEY, buf_span(&body), NULL, 0));
        explicit_bzero(body.memory, body.len);
    }
    best_effort(message_send(monitor->control_fd, GATEWAY_START, span_of(""), NULL, 0));
}

static int spawn_gateway(struct monitor *monitor, int control_fd)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_JSON json_t *rules = policy_network_to_json(monitor->policy);
    AUTO_BUF struct buf text = {0};
    json_add_to(&text, rules, JSON_INDENT(1));
    AUTO_CLOSE int rules_fd = memory_file(buf_span(&text));
    AUTO_CLOSE int ca_fd = open_exact(monitor->trust->folder, O_PATH | O_DIRECTORY);
    if (rules_fd < 0 || ca_fd < 0) {
        return MIN(rules_fd, ca_fd);
    }
    struct strings env = {0};
    for (char **variable = environ; *variable; variable++) {
        if (str_starts(*variable, "SSL_CERT_FILE=") || str_starts(*variable, "SSL_CERT_DIR=")) {
            strings_add(&arena, &env, *variable);
        }
    }
    strings_add(&arena, &env, "TZ=UTC0");
    return process_spawn(&(struct process_spec){
        .path = monitor->places->gateway,
        .argv = WORDS("ringfort-gateway", "serve", monitor->trust->system_bundle),
        .env = env.items,
        .fds = {-1, -1, monitor->complaints_fd, [GATEWAY_FD_CONTROL] = control_fd,
                [GATEWAY_FD_DNS] = monitor->sockets[NETWORK_DNS],
                [GATEWAY_FD_LISTENER] = monitor->sockets[NETWORK_LISTENER],
                [GATEWAY_FD_STRAYS] = monitor->sockets[NETWORK_NETFILTER],
                [GATEWAY_FD_RULES] = rules_fd, [GATEWAY_FD_CA] = ca_fd},
        .fd_count = GATEWAY_FD_COUNT,
        .own_session = true,
    });
}

static void on_first_use(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct monitor *monitor = context;
    int ends[2] = {-EBADF, -EBADF};
    arm(monitor, false);
    if (!monitor->journal->revision) {
        monitor->journal->revision = policy_revision(monitor->policy, monitor->journal->arena);
    }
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
    send_keys(monitor);
    fcntl(monitor->control_fd, F_SETFL, O_NONBLOCK);
    monitor->messages =
        event_new(monitor->events, ends[0], EV_READ | EV_PERSIST, on_message, monitor);
    event_add(monitor->messages, NULL);
}

void monitor_start(struct monitor *monitor, struct event_base *events)
{
    monitor->events = events;
    monitor->dialler = (struct dialler){monitor->policy, .replied = on_reply, .owner = monitor};
    dialler_init(&monitor->dialler, events);
    for (size_t i = 0; i < MONITOR_SOCKETS; i++) {
        monitor->wakers[i] = event_new(events, monitor->sockets[i], EV_READ, on_first_use, monitor);
    }
    arm(monitor, true);
}

void monitor_finish(struct monitor *monitor)
{
    struct pollfd waiting[MONITOR_SOCKETS];
    for (size_t i = 0; i < MONITOR_SOCKETS; i++) {
        waiting[i] = (struct pollfd){monitor->sockets[i], .events = POLLIN};
    }
    /* A command may make an attempt and end before there is a gateway to log it. */
    if (!monitor->gateway && monitor->failures == 0 && poll(waiting, MONITOR_SOCKETS, 0) > 0) {
        on_first_use(-1, 0, monitor);
    }
    if (monitor->gateway) {
        best_effort(message_send(monitor->control_fd, GATEWAY_FINISH, span_of(""), NULL, 0));
    }
    while (monitor->gateway) {
        if (poll(&(struct pollfd){monitor->control_fd, .events = POLLIN}, 1, FINISH_TIMEOUT_MS) ==
            0) {
            end_gateway(monitor, "it did not finish in time", true);
        } else {
            receive(monitor, true);
        }
    }
    for (size_t i = 0; i < MONITOR_SOCKETS; i++) {
        event_free(monitor->wakers[i]);
    }
}
