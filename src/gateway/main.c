/* ringfort-gateway, which only the supervisor starts.
 *
 *   serve SYSTEM_BUNDLE                  DNS, TLS and HTTP for one sandbox (see protocol.h)
 *   prepare SYSTEM_BUNDLE SYSTEM_FOLDER  bring the CA folder on descriptor 3 up to date
 *
 * Serving, it alone parses what the sandbox and the network send. So it first takes all it needs,
 * and then gives up files, new sockets and new programs. Failures go to standard error, which the
 * supervisor reads. */
#include "gateway/authority.h"
#include "gateway/roots.h"
#include "gateway/tls.h"
#include "gateway/upstream.h"

#include "base/fs.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define SESSIONS_MAX ((size_t)16384)
#define SPARE_FDS ((size_t)400)

static int read_rules(struct gateway *gateway, struct error *err)
{
    AUTO_CLOSE int fd = GATEWAY_FD_RULES;
    AUTO_BUF struct buf text = {0};
    int r = read_all(fd, DOCUMENT_BYTES_MAX, &text);
    if (r < 0) {
        return error_cause(err, r, "cannot read the rules");
    }
    gateway->policy.arena = &gateway->arena;
    return policy_parse(&gateway->policy, "rules", buf_span(&text), &(struct path_bases){"/", "/"},
                        err);
}

static int receive_keys(struct gateway *gateway, struct error *err)
{
    for (;;) {
        AUTO_MESSAGE(message);
        int r = message_receive(GATEWAY_FD_CONTROL, 0, &message);
        if (r < 0 || message.type == GATEWAY_START) {
            return r < 0 ? error_cause(err, r, "cannot receive the keys") : 0;
        }
        struct span body = read_rest(&message.body);
        struct reader in =
            reader_of((struct span){arena_strndup(&gateway->arena, body.data, body.len), body.len});
        struct key key;
        uint32_t index;
        if (message.type != GATEWAY_KEY || !read_be32(&in, &index) ||
            index >= gateway->policy.keys.len || !read_string(&in, &key.value)) {
            return error_set(err, -EBADMSG, "the supervisor is of another version");
        }
        key.binding = &gateway->policy.keys.items[index];
        list_add(&gateway->arena, gateway->keys, key);
    }
}

static void serve_control(struct gateway *gateway)
{
    for (;;) {
        AUTO_MESSAGE(message);
        int r = message_receive(GATEWAY_FD_CONTROL, MSG_DONTWAIT, &message);
        if (r == -EAGAIN) {
            return;
        }
        if (r < 0 || message.type != GATEWAY_DIALLED) {
            event_base_loopbreak(gateway->events);
            return;
        }
        upstreams_take_dialled(gateway, &message);
    }
}

static void on_event(evutil_socket_t fd, short what, void *gateway)
{
    static void (*const servers[GATEWAY_FD_COUNT])(struct gateway *) = {
        [GATEWAY_FD_CONTROL] = serve_control,
        [GATEWAY_FD_DNS] = stub_serve,
        [GATEWAY_FD_LISTENER] = sessions_accept,
        [GATEWAY_FD_STRAYS] = strays_serve,
    };
    if (what & EV_TIMEOUT) {
        records_flush(gateway);
    } else {
        servers[fd](gateway);
    }
}

/* Each session can take two descriptors. */
static size_t session_limit(void)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    return MIN(SESSIONS_MAX, (MAX(files.rlim_max, 2 * SPARE_FDS) - SPARE_FDS) / 2);
}

static void run(struct gateway *gateway)
{
    struct event *watches[GATEWAY_FD_STRAYS + 1] = {0};
    for (int fd = GATEWAY_FD_CONTROL; fd <= GATEWAY_FD_STRAYS; fd++) {
        watches[fd] = event_new(gateway->events, fd, EV_READ | EV_PERSIST, on_event, gateway);
        event_add(watches[fd], NULL);
    }
    gateway->records_timer = evtimer_new(gateway->events, on_event, gateway);
    event_base_dispatch(gateway->events);

    /* The command's last attempts belong in the log too. */
    stub_serve(gateway);
    strays_serve(gateway);
    sessions_accept(gateway);
    sessions_close_all(gateway);
    upstreams_close_idle(gateway);
    records_flush(gateway);
    for (int fd = GATEWAY_FD_CONTROL; fd <= GATEWAY_FD_STRAYS; fd++) {
        event_free(watches[fd]);
    }
    event_free(gateway->records_timer);
}

static int serve(const char *system_bundle, struct error *err)
{
    AUTO(authority_clear) struct authority authority = {0};
    AUTO(roots_clear) struct roots roots = {0};
    struct gateway gateway = {.authority = &authority, .roots = &roots};
    TAILQ_INIT(&gateway.waiting);
    gateway.session_limit = session_limit();
    gateway.events = event_base_new();
    if (!gateway.events) {
        return error_errno(err, "cannot start the event loop");
    }
    /* The CA's folder is closed before confinement, and the keys come after it. */
    if (read_rules(&gateway, err) < 0 || authority_load(GATEWAY_FD_CA, &authority, err) < 0 ||
        close(GATEWAY_FD_CA) < 0 || roots_load(&roots, system_bundle, err) < 0 ||
        tls_setup(&gateway, err) < 0 || gateway_confine(err) < 0 ||
        receive_keys(&gateway, err) < 0) {
        return error_code(err);
    }
    run(&gateway);
    tls_teardown(&gateway);
    event_base_free(gateway.events);
    buf_clear(&gateway.records);
    arena_clear(&gateway.arena);
    return 0;
}

int main(int argc, char **argv)
{
    struct error err = {0};
    int r;
    signal(SIGPIPE, SIG_IGN);
    if (argc == 3 && str_equal(argv[1], "serve")) {
        r = serve(argv[2], &err);
    } else if (argc == 4 && str_equal(argv[1], "prepare")) {
        r = authority_prepare(GATEWAY_FD_CONTROL, argv[2], argv[3], &err);
    } else {
        r = error_set(&err, -EINVAL, "ringfort-gateway is started by ringfort, not by hand");
    }
    if (r < 0) {
        fprintf(stderr, "%s%s%s\n", err.what, err.remedy[0] ? "; " : "", err.remedy);
    }
    /* Exit handlers would want the files and calls that were given up. */
    _exit(r < 0 ? 1 : 0);
}
