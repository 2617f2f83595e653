/* ringfort-gateway. A supervisor's spawner starts it to serve, and the CLI to prepare.
 *
 *   serve SYSTEM_BUNDLE                  DNS, TLS and HTTP for one sandbox (see proto/gateway.h)
 *   serve-srt SYSTEM_BUNDLE              the same for `ringfort srt`
 *   manage SYSTEM_BUNDLE                 HTTP over TLS for a team's machines
 *   prepare SYSTEM_BUNDLE SYSTEM_FOLDER  bring the CA folder on descriptor 3 up to date
 *
 * Serving, it alone parses what the sandbox and the network send. So it first takes all it needs,
 * and then gives up files, new sockets and new programs. Failures go to standard error, which the
 * supervisor reads. */
#include "gateway/authority.h"
#include "gateway/downstream/downstream.h"
#include "gateway/roots.h"
#include "gateway/tls.h"
#include "gateway/upstream.h"
#include "lib/base/process.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#define SESSIONS_MAX ((size_t)16384)
#define LAST_BYTES_SECONDS 5
#define SPARE_FDS ((size_t)100) /* for surplus sessions, and for files from the supervisor */

static void on_event(evutil_socket_t fd, short what, void *gateway)
{
    static void (*const servers[GATEWAY_FD_COUNT])(struct gateway *) = {
        [GATEWAY_FD_CONTROL] = control_channel_serve,
        [GATEWAY_FD_DNS] = stub_serve,
        [GATEWAY_FD_LISTENER] = sessions_accept,
        [GATEWAY_FD_DROPPED] = dropped_packets_serve,
    };
    if (what & EV_TIMEOUT) {
        records_flush(gateway);
    } else {
        servers[fd](gateway);
    }
}

static void on_second(UNUSED evutil_socket_t fd, UNUSED short what, void *gateway)
{
    machine_auth_tick(gateway);
}

/* Sessions leave at least a quarter of the descriptors to their upstreams. */
static void set_limits(struct gateway *gateway)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    gateway->sockets_left = MAX(files.rlim_max, 2 * SPARE_FDS) - SPARE_FDS;
    gateway->limit = MIN(SESSIONS_MAX, gateway->sockets_left / 4 * 3);
}

static void take_turn(struct gateway *gateway, int flags)
{
    if (event_base_loop(gateway->loop.events, flags) < 0) {
        abort();
    }
    caller_lookups_flush(gateway); /* the supervisor can look while we shake hands */
    loop_run_tasks(&gateway->loop);
    reports_flush_urgent(gateway);
    loop_pace(&gateway->loop);
}

/* The command's last attempts belong in the log, and what it wrote into a tunnel just before it
 * ended should arrive, as the kernel would have seen to. */
static void finish(struct gateway *gateway)
{
    struct event *patience = evtimer_new(gateway->loop.events, on_event, gateway);
    evtimer_add(patience, &(struct timeval){.tv_sec = LAST_BYTES_SECONDS});
    take_turn(gateway, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    while (sessions_owe_bytes(gateway) && evtimer_pending(patience, NULL)) {
        take_turn(gateway, EVLOOP_ONCE);
    }
    event_free(patience);
    gateway_close_down(gateway);
}

static void run(struct gateway *gateway)
{
    struct loop *loop = &gateway->loop;
    struct event *watches[GATEWAY_FD_DROPPED + 1] = {0};
    for (int fd = GATEWAY_FD_CONTROL; fd <= GATEWAY_FD_DROPPED; fd++) {
        watches[fd] = event_new(loop->events, fd, EV_READ | EV_PERSIST, on_event, gateway);
        if (!gateway->managed || fd == GATEWAY_FD_CONTROL || fd == GATEWAY_FD_LISTENER) {
            event_add(watches[fd], NULL);
        }
    }
    struct event *seconds = event_new(loop->events, -1, EV_PERSIST, on_second, gateway);
    if (gateway->managed) {
        evtimer_add(seconds, &(struct timeval){.tv_sec = 1});
    }
    gateway->records_timer = evtimer_new(loop->events, on_event, gateway);
    while (!gateway->finishing) {
        take_turn(gateway, EVLOOP_ONCE);
    }
    finish(gateway);
    for (int fd = GATEWAY_FD_CONTROL; fd <= GATEWAY_FD_DROPPED; fd++) {
        event_free(watches[fd]);
    }
    event_free(seconds);
    event_free(gateway->records_timer);
}

static int serve(const char *mode, const char *system_bundle, struct error *err)
{
    bool managed = str_equal(mode, "manage");
    /* Queues come and go with every read. They are not worth a system call each. */
    mallopt(M_MMAP_THRESHOLD, 16 * QUEUE_BYTES_MAX);
    mallopt(M_TRIM_THRESHOLD, 16 * QUEUE_BYTES_MAX);
    AUTO(authority_clear) struct authority authority = {0};
    AUTO(roots_clear) struct roots roots = {0};
    struct gateway gateway = {managed, str_equal(mode, "serve-srt"), .authority = &authority,
                              .roots = &roots};
    set_limits(&gateway);
    TAILQ_INIT(&gateway.undialled);
    STAILQ_INIT(&gateway.caller_waiters);
    if (!loop_init(&gateway.loop)) {
        return error_errno(err, "cannot start the event loop");
    }
    /* The CA's folder is closed before confinement, and the keys come after it. */
    if (control_channel_read_rules(&gateway, GATEWAY_FD_RULES, err) < 0 ||
        close(GATEWAY_FD_RULES) < 0 || roots_load(&roots, system_bundle, err) < 0 ||
        tls_setup(&gateway, err) < 0 ||
        (managed ? tls_take_identity(&gateway, GATEWAY_FD_CA, err)
                 : authority_load(GATEWAY_FD_CA, &authority, err)) < 0 ||
        close(GATEWAY_FD_CA) < 0 || gateway_confine(err) < 0 ||
        control_channel_await_start(&gateway, err) < 0) {
        return error_code(err);
    }
    run(&gateway);
    tls_teardown(&gateway);
    credentials_clear(&gateway);
    loop_clear(&gateway.loop);
    buf_clear(&gateway.records);
    arena_clear(&gateway.own_refs.arena);
    arena_clear(&gateway.rules_arena);
    arena_clear(&gateway.arena);
    return 0;
}

int main(int argc, char **argv)
{
    struct error err = {0};
    int r;
    process_follow_parent();
    if (argc == 3 && words_contain(WORDS("serve", "serve-srt", "manage"), argv[1])) {
        r = serve(argv[1], argv[2], &err);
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
