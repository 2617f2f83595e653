/* The client of ringfort-screen. Runs in the process that holds a run's terminal. It takes what
 * comes back for a sandbox's bytes, and waits for nothing without a limit. */
#include "launch/replica/replica.h"

#include "lib/base/clock.h"
#include "lib/base/message.h"
#include "lib/base/process.h"
#include "lib/base/programs.h"
#include "lib/io/events.h"
#include "proto/replica.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#define PIECE_BYTES (MESSAGE_BYTES_MAX - 1)
#define BACKLOG_BYTES_MAX (256 * KIB)
#define REPLY_BYTES_MAX (64 * MIB)
#define REPLY_MS (5 * REPLICA_PATIENCE_MS)
#define HANGS_MAX 3 /* since the last reply; after them, no more are started */
/* Output that a terminal has shown can wait, so that a key's echo wakes nobody else. */
#define GATHER_US 50000

struct replica {
    struct event_base *events;
    struct replica_setup setup;
    pid_t starter;
    pid_t program;
    int control;
    int channel; /* to the child that keeps the screen, once there is one */
    struct event *readable;
    struct event *timer;
    struct buf backlog;
    bool backlog_seen;
    bool lost;
    int hangs;
};

static void abandon(struct replica *replica)
{
    event_clear(&replica->readable);
    fd_close(&replica->channel);
    replica->lost = true;
}

/* Returns the message's type, or a negative errno. A piece goes to `reply`, if one is awaited. */
static int receive(struct replica *replica, struct buf *reply)
{
    AUTO_MESSAGE(message);
    int r = message_receive(replica->channel, 0, &message);
    if (r == 0 && message.type == REPLICA_ANSWER) {
        replica->setup.answer(replica->setup.owner, message.body.rest);
    } else if (r == 0 && reply && reply->len < REPLY_BYTES_MAX) {
        buf_add(reply, message.body.rest);
    } else if (r != -EAGAIN) {
        abandon(replica);
        return -EPIPE;
    }
    return r < 0 ? r : message.type;
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *replica)
{
    receive(replica, NULL);
}

/* Whether there is a child to talk to. */
static bool reach(struct replica *replica)
{
    int ends[2];
    if (replica->channel < 0 && replica->hangs < HANGS_MAX && message_pair(ends) == 0) {
        AUTO_CLOSE int ours = ends[0];
        AUTO_CLOSE int theirs = ends[1];
        if (fcntl(ours, F_SETFL, O_NONBLOCK) == 0 &&
            message_send(ours, REPLICA_RESIZE, BYTES_OF(replica->setup.size), NULL, 0) == 0 &&
            message_send(replica->control, REPLICA_START, span_of(""), &theirs, 1) == 0) {
            replica->channel = take_fd(&ours);
            replica->readable =
                event_watch(replica->events, replica->channel, on_readable, replica);
        }
    }
    return replica->channel >= 0;
}

/* Returns the events that came. With none by the deadline, the child is given up. */
static int await(struct replica *replica, short events, int64_t deadline_ms)
{
    struct pollfd watch = {replica->channel, .events = events};
    for (int64_t left_ms; (left_ms = deadline_ms - clock_monotonic_ms()) > 0;) {
        if (poll(&watch, 1, (int)left_ms) > 0) {
            return watch.revents;
        }
    }
    abandon(replica);
    replica->hangs++;
    return 0;
}

/* Returns -EAGAIN only if it may not wait. */
static int send_message(struct replica *replica, uint8_t type, struct span body, bool may_wait)
{
    int64_t deadline_ms = clock_monotonic_ms() + REPLICA_PATIENCE_MS;
    while (replica->channel >= 0) {
        int r = message_send(replica->channel, type, body, NULL, 0);
        if (r == 0 || (r == -EAGAIN && !may_wait)) {
            return r;
        }
        if (r != -EAGAIN) {
            abandon(replica);
        } else if (await(replica, POLLIN | POLLOUT, deadline_ms) & POLLIN) {
            receive(replica, NULL);
        }
    }
    return -EPIPE;
}

/* Sends what the channel takes, and waits while more than `bytes_left` remain. */
static void flush(struct replica *replica, size_t bytes_left)
{
    struct buf *backlog = &replica->backlog;
    uint8_t type = replica->backlog_seen ? REPLICA_SEEN : REPLICA_UNSEEN;
    while (backlog->len > 0) {
        struct span piece = {buf_span(backlog).data, MIN(backlog->len, PIECE_BYTES)};
        if (!reach(replica)) {
            replica->lost = true;
        } else if (send_message(replica, type, piece, backlog->len > bytes_left) == -EAGAIN) {
            return;
        }
        buf_drop(backlog, piece.len);
    }
}

static void plan_flush(struct replica *replica)
{
    if (replica->backlog.len > 0 && !evtimer_pending(replica->timer, NULL)) {
        evtimer_add(replica->timer, &(struct timeval){.tv_usec = GATHER_US});
    }
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *replica)
{
    flush(replica, SIZE_MAX);
    plan_flush(replica);
}

struct replica *replica_new(struct event_base *events, const struct replica_setup *setup)
{
    struct replica *replica = mem_zeroed(sizeof *replica);
    *replica =
        (struct replica){events, *setup, .starter = getpid(), .control = -EBADF, .channel = -EBADF};
    replica->timer = evtimer_new(events, on_timer, replica);
    int ends[2];
    if (message_pair(ends) == 0) {
        /* It ends when the channel closes, so it may serve a process that we fork. */
        replica->program = process_spawn(&(struct process_spec){setup->program,
                                                                WORDS(SCREEN_PROGRAM_NAME),
                                                                WORDS(NULL),
                                                                "/",
                                                                {ends[1], -1, -1},
                                                                3,
                                                                .outlives_us = true,
                                                                .own_session = true});
        close(ends[1]);
        replica->control = ends[0];
        fcntl(replica->control, F_SETFL, O_NONBLOCK);
    }
    return replica;
}

void replica_free(struct replica *replica)
{
    if (!replica) {
        return;
    }
    abandon(replica);
    fd_close(&replica->control);
    if (replica->program > 0 && replica->starter == getpid()) {
        kill(replica->program, SIGCONT);
        process_wait(replica->program);
    }
    event_free(replica->timer);
    buf_clear(&replica->backlog);
    free(replica);
}

void replica_feed(struct replica *replica, struct span filtered, bool attached)
{
    if (attached != replica->backlog_seen) {
        flush(replica, 0);
        replica->backlog_seen = attached;
    }
    size_t pieces = replica->backlog.len / PIECE_BYTES;
    buf_add(&replica->backlog, filtered);
    if (replica->backlog.len > BACKLOG_BYTES_MAX) {
        flush(replica, BACKLOG_BYTES_MAX / 2);
    } else if (!attached || replica->backlog.len / PIECE_BYTES > pieces) {
        flush(replica, SIZE_MAX);
    }
    plan_flush(replica);
}

void replica_resize(struct replica *replica, struct winsize size)
{
    if (size.ws_row != replica->setup.size.ws_row || size.ws_col != replica->setup.size.ws_col) {
        flush(replica, 0);
        replica->setup.size = size;
        send_message(replica, REPLICA_RESIZE, BYTES_OF(size), true);
    }
}

/* Adds the reply only if it came whole. */
static bool ask(struct replica *replica, uint8_t type, struct span body, struct buf *out)
{
    AUTO_BUF struct buf reply = {0};
    flush(replica, 0);
    if (!reach(replica) || send_message(replica, type, body, true) < 0) {
        return false;
    }
    int64_t deadline_ms = clock_monotonic_ms() + (int64_t)REPLY_MS;
    while (replica->channel >= 0 &&
           await(replica, POLLIN, MIN(deadline_ms, clock_monotonic_ms() + REPLICA_PATIENCE_MS))) {
        if (receive(replica, &reply) == REPLICA_DONE) {
            buf_move(out, &reply);
            replica->hangs = 0;
            return true;
        }
    }
    return false;
}

bool replica_paint(struct replica *replica, const struct terminal_modes *modes, struct buf *out)
{
    if (!ask(replica, REPLICA_PAINT, BYTES_OF(*modes), out)) {
        terminal_modes_redo_screen(modes, out);
        terminal_modes_redo(modes, out);
        return false;
    }
    bool whole = !replica->lost;
    replica->lost = false;
    return whole;
}

void replica_text(struct replica *replica, struct buf *out)
{
    ask(replica, REPLICA_TEXT, span_of(""), out);
}
