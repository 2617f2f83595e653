/* One direction of a stream. Runs in the command that the person started, which looks only at a
 * terminal's bytes. Descriptors that we inherited share their flags with other programs, so they
 * are left blocking.
 */
#include "launch/terminal/relay.h"

#include "lib/base/fs.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>

#define READ_BYTES (64 * KIB)
#define DRAIN_READS_MAX 1024
#define STALLED_MS 1000

static void end(struct relay *relay)
{
    event_del(relay->readable);
    event_del(relay->writable);
    buf_truncate(&relay->queue, 0);
    relay->from = -EBADF;
    if (relay->ended) {
        relay->ended(relay->owner, relay);
    }
}

static int read_some(struct relay *relay)
{
    char unfiltered[READ_BYTES];
    char *room = relay->filter || relay->rewrite ? unfiltered : buf_room(&relay->queue, READ_BYTES);
    int got = relay->read ? relay->read(relay->owner, room, READ_BYTES)
                          : sys_result(read(relay->from, room, READ_BYTES));
    if (got > 0 && relay->filter) {
        screen_filter_pass(relay->filter, (struct span){room, (size_t)got}, &relay->queue);
    } else if (got > 0 && relay->rewrite) {
        relay->rewrite(relay->owner, (struct span){room, (size_t)got}, &relay->queue);
    } else if (got > 0) {
        buf_added(&relay->queue, (size_t)got);
    }
    return got;
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct relay *relay = context;
    int got = read_some(relay);
    if (relay->queue.len > 0) {
        event_del(relay->readable);
        event_add(relay->writable, NULL);
    } else if (got <= 0 && got != -EAGAIN && got != -EINTR) {
        end(relay);
    }
}

static void on_writable(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct relay *relay = context;
    struct span queued = buf_span(&relay->queue);
    int wrote = sys_result(write(fd, queued.data, MIN(queued.len, relay->write_limit)));
    if (wrote < 0 && wrote != -EAGAIN && wrote != -EINTR) {
        relay->failure = wrote;
        end(relay);
        return;
    }
    buf_drop(&relay->queue, (size_t)MAX(wrote, 0));
    relay->written += (size_t)MAX(wrote, 0);
    if (relay->queue.len == 0) {
        event_del(relay->writable);
        event_add(relay->readable, NULL);
    }
}

void relay_start(struct relay *relay, struct event_base *events, int from, int to)
{
    struct stat st = {0};
    fstat(to, &st);
    relay->from = from;
    relay->to = to;
    relay->write_limit =
        S_ISREG(st.st_mode) || (fcntl(to, F_GETFL) & O_NONBLOCK) ? READ_BYTES : PIPE_BUF;
    relay->readable = event_new(events, from, EV_READ | EV_PERSIST, on_readable, relay);
    relay->writable = event_new(events, to, EV_WRITE | EV_PERSIST, on_writable, relay);
    event_add(relay->readable, NULL);
}

void relay_add(struct relay *relay, struct span bytes)
{
    if (bytes.len > 0 && relay->from >= 0) {
        buf_add(&relay->queue, bytes);
        event_del(relay->readable);
        event_add(relay->writable, NULL);
    }
}

void relay_pause(struct relay *relay, bool paused)
{
    if (!relay->readable || relay->from < 0) {
        return;
    }
    if (paused) {
        event_del(relay->readable);
    } else if (relay->queue.len == 0) {
        event_add(relay->readable, NULL);
    }
}

static bool is_told_to_end(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
           sigismember(&pending, SIGHUP);
}

/* Outside, a signal would end a command whose reader has stalled, and lose its last output too. */
static int write_queue(struct relay *relay, bool told_to_end)
{
    while (relay->queue.len > 0) {
        if (poll(&(struct pollfd){relay->to, .events = POLLOUT}, 1, STALLED_MS) == 0) {
            if (told_to_end || is_told_to_end()) {
                return -EPIPE;
            }
            continue;
        }
        struct span piece = buf_span(&relay->queue);
        int wrote = sys_result(write(relay->to, piece.data, MIN(piece.len, relay->write_limit)));
        if (wrote < 0 && wrote != -EAGAIN && wrote != -EINTR) {
            return wrote;
        }
        buf_drop(&relay->queue, (size_t)MAX(wrote, 0));
    }
    return 0;
}

void relay_drain(struct relay *relay, bool told_to_end)
{
    if (!relay->readable || relay->from < 0) {
        return;
    }
    /* Bounded, since a background process may go on writing. */
    int got = 1;
    for (int i = 0; got > 0 && !relay->failure && i < DRAIN_READS_MAX; i++) {
        got = read_some(relay);
        relay->failure = write_queue(relay, told_to_end);
        buf_truncate(&relay->queue, 0);
    }
}

void relay_clear(struct relay *relay)
{
    if (relay->readable) {
        event_free(relay->readable);
        event_free(relay->writable);
    }
    buf_clear(&relay->queue);
    relay->readable = NULL;
}
