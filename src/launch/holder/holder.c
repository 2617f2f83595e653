/* The holder's loop: the job on one side, and clients on the other. Runs in the confined holder.
 * Only its own user may connect, and each message is checked. Whatever a client does or fails to
 * do, the worst that follows is that it is detached. */
#include "launch/holder/holder.h"

#include "launch/holder/display.h"
#include "launch/paste/paste.h"
#include "launch/terminal/confine.h"
#include "launch/terminal/streams.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/process.h"
#include "lib/base/text.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#define CONNECTIONS_MAX 8
#define MESSAGES_BYTES_MAX MIB /* of those that wait for a terminal; the summary comes on top */

struct holder_connection {
    struct holder_loop *loop;
    int fd;
    struct event *readable; /* NULL in a free one */
};

struct holder_loop {
    struct holder *holder;
    const struct holder_job *job;
    struct display display;
    struct streams streams;
    struct holder_connection connections[CONNECTIONS_MAX];
    size_t next_connection;
    struct holder_connection *attached;
    struct holder_connection *vital; /* the first client, while the run ends with it */
    enum bell_style bell;
    struct buf unrung; /* a bell_text */
    struct event *accepting;
    struct event *suspension;
    int64_t started_ms;
    bool stopped;
    struct job_outcome *outcome;
    int result;
    struct error *err;
};

static void tell(int fd, enum holder_message type, enum holder_release release)
{
    best_effort(api_send(fd, (uint8_t)type, API_VALUE(holder_event, .release = release), -EBADF));
}

/* The terminal is raw. */
static void read_messages(const struct holder *holder, struct buf *out)
{
    AUTO_BUF struct buf text = {0};
    int fd = holder->messages_fd;
    best_effort(lseek(fd, 0, SEEK_SET) || read_all(fd, MESSAGES_BYTES_MAX, &text));
    AUTO_BUF struct buf plain = {0};
    text_add_plain_lines(&plain, buf_span(&text));
    struct reader in = reader_of(buf_span(&plain));
    for (struct span line; read_until(&in, '\n', &line);) {
        buf_printf(out, "%.*s\r\n", SPAN_ARGS(line));
    }
}

static void limit_messages(const struct holder *holder, off_t limit)
{
    struct stat st;
    int fd = holder->messages_fd;
    best_effort(fstat(fd, &st) == 0 && st.st_size > limit && ftruncate(fd, limit));
}

void holder_show_messages(struct holder *holder)
{
    AUTO_BUF struct buf lines = {0};
    if (!holder->loop) {
        return;
    }
    limit_messages(holder, MESSAGES_BYTES_MAX);
    if (holder->loop->display.drawing) {
        read_messages(holder, &lines);
        display_interject(&holder->loop->display, buf_span(&lines));
        limit_messages(holder, 0);
    }
}

static void ring(struct holder_loop *loop)
{
    AUTO_BUF struct buf bytes = {0};
    if (loop->unrung.len > 0) {
        bell_compose(loop->bell, buf_string(&loop->unrung), &bytes);
        if (display_interject(&loop->display, buf_span(&bytes))) {
            buf_truncate(&loop->unrung, 0);
        }
    }
}

void holder_ring(struct holder *holder, const char *text)
{
    if (holder->loop) {
        buf_truncate(&holder->loop->unrung, 0);
        buf_add_text(&holder->loop->unrung, text);
        ring(holder->loop);
    }
}

static void pass_signal(struct holder_loop *loop, int number)
{
    loop->stopped &= number != SIGCONT;
    /* Outside, these would end a command whose terminal has stalled. */
    if (number == SIGINT || number == SIGTERM || number == SIGHUP) {
        display_allow_lag(&loop->display);
    }
    job_signal(loop->job->channel, number);
}

/* A command that Ctrl-Z has stopped would have no shell left to continue it. */
static void set_attached(struct holder_loop *loop, struct holder_connection *connection)
{
    loop->attached = connection;
    loop->holder->state.detached = !connection;
    holder_state_write(&loop->holder->files, loop->holder->state);
    if (loop->accepting) { /* the terminal that a run starts on is no news */
        best_effort(api_send(loop->job->api_fd, API_ATTACHMENT,
                             API_VALUE(api_attachment, connection != NULL), -EBADF));
    }
    event_del(loop->suspension);
    if (loop->stopped) {
        pass_signal(loop, SIGCONT);
    }
}

static void close_connection(struct holder_connection *connection)
{
    if (connection->readable) {
        event_clear(&connection->readable);
        fd_close(&connection->fd);
    }
}

static void release(struct holder_loop *loop, enum holder_release reason)
{
    AUTO_BUF struct buf lines = {0};
    read_messages(loop->holder, &lines);
    if (display_detach(&loop->display, buf_span(&lines))) {
        limit_messages(loop->holder, 0);
    }
    struct holder_connection *connection = loop->attached;
    loop->vital = NULL;
    set_attached(loop, NULL);
    tell(connection->fd, HOLDER_RELEASED, reason);
    close_connection(connection);
}

static void drop(struct holder_connection *connection)
{
    struct holder_loop *loop = connection->loop;
    if (connection == loop->vital) {
        loop->vital = NULL;
        job_signal(loop->job->channel, SIGKILL);
    }
    if (connection == loop->attached) {
        release(loop, RELEASE_DETACHED);
    }
    close_connection(connection);
}

static int attach(struct holder_connection *connection, const struct holder_request *request,
                  int fds[2], struct error *err)
{
    struct holder_loop *loop = connection->loop;
    struct stat keys;
    if (!isatty(fds[0]) || fstat(fds[1], &keys) < 0 || !S_ISFIFO(keys.st_mode)) {
        return error_set(err, -ENOTTY, "an attach needs a terminal, and a pipe for its keys");
    }
    if (loop->attached) {
        release(loop, RELEASE_TAKEN);
    }
    display_attach(&loop->display, request, fds, connection != loop->vital);
    set_attached(loop, connection);
    loop->bell = request->bell;
    ring(loop);
    return 0;
}

static void on_request(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct holder_connection *connection = context;
    struct holder_loop *loop = connection->loop;
    AUTO_MESSAGE(message);
    struct holder_request request;
    struct error err = {0};
    int r = message_receive(fd, 0, &message);
    if (r == -EAGAIN) {
        return;
    }
    if (holder_read_request(r, &message, connection == loop->attached, &request, &err) < 0 ||
        (message.type == HOLDER_ATTACH && attach(connection, &request, message.fds, &err) < 0)) {
        best_effort(message_send(fd, API_FAILED, BYTES_OF(err), NULL, 0));
        drop(connection);
    } else if (message.type == HOLDER_RESIZE) {
        display_resize(&loop->display, request.size);
    } else if (message.type == HOLDER_SIGNAL) {
        pass_signal(loop, request.signal);
    } else if (message.type == HOLDER_DETACH) {
        release(loop, RELEASE_DETACHED);
    }
}

/* Connections that say nothing give way to later ones. */
static struct holder_connection *add_connection(struct holder_loop *loop, int fd)
{
    struct holder_connection *connection;
    do {
        connection = &loop->connections[loop->next_connection++ % CONNECTIONS_MAX];
    } while (connection == loop->attached);
    close_connection(connection);
    *connection = (struct holder_connection){
        loop, fd, event_watch(loop->job->events, fd, on_request, connection)};
    return connection;
}

static void on_connection(evutil_socket_t listener, UNUSED short what, void *loop)
{
    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred peer;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0) {
        return;
    }
    if (peer.uid == geteuid()) {
        add_connection(loop, take_fd(&fd));
        return;
    }
    struct error err = {0};
    error_fill(&err, -EPERM, false, "only the user who started a run can attach to it");
    best_effort(message_send(fd, API_FAILED, BYTES_OF(err), NULL, 0));
}

static void on_suspension(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct holder_loop *loop = context;
    if (loop->attached) {
        display_pause(&loop->display);
        tell(loop->attached->fd, HOLDER_STOPPED, 0);
    }
}

/* Nothing is read from the command until the first client has made its terminal raw. */
static void start_display(struct holder_loop *loop, const int ends[2])
{
    struct holder *holder = loop->holder;
    display_start(&loop->display, ends);
    if (!holder->starts_detached) {
        struct holder_connection *first = add_connection(loop, take_fd(&holder->first_fd));
        loop->vital = holder->hangup_detaches ? NULL : first;
        holder->state.detached = true;
        on_request(first->fd, EV_READ, first);
        best_effort(first->readable && fcntl(first->fd, F_SETFL, O_NONBLOCK));
        holder_state_write(&holder->files, holder->state);
    }
    if (holder->listener >= 0) {
        loop->accepting = event_watch(loop->job->events, holder->listener, on_connection, loop);
    }
}

static void on_job_message(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct holder_loop *loop = context;
    struct holder *holder = loop->holder;
    int ends[2];
    int type =
        console_receive(fd, loop->outcome, loop->display.master < 0 ? ends : NULL, loop->err);
    if (type == JOB_TERMINAL) {
        start_display(loop, ends);
    } else if (type == JOB_RUNNING && holder->first_fd >= 0 && !loop->outcome->exec_error) {
        tell(holder->first_fd, HOLDER_RUNNING, 0);
        fd_close(&holder->first_fd);
    } else if (type == JOB_STOPPED) {
        loop->stopped = true;
        console_plan_suspension(loop->suspension, loop->started_ms);
    } else if (type < 0 || type == JOB_ENDED) {
        loop->result = MIN(type, 0);
        event_base_loopbreak(loop->job->events);
    }
}

/* No terminal sends these, but a service manager or the person may. */
static void on_signal(evutil_socket_t fd, UNUSED short what, void *loop)
{
    struct signalfd_siginfo info;
    while (read(fd, &info, sizeof info) == sizeof info) {
        if (info.ssi_signo != SIGWINCH && info.ssi_signo != SIGCONT) {
            pass_signal(loop, (int)info.ssi_signo);
        }
    }
}

static int announce(const struct holder *holder, struct error *err)
{
    AUTO(api_packet_clear) struct api_packet packet;
    int r = api_pack(API_VALUE(holder_event, .sandbox = holder->sandbox,
                               .ends_with_client = !holder->hangup_detaches),
                     (const int[]){holder->files.fds[HOLDER_FILE_STATE], holder->messages_fd,
                                   holder->files.fds[HOLDER_FILE_OUTPUT]},
                     HOLDER_FILE_COUNT, &packet);
    r = r < 0 ? r
              : message_send(holder->first_fd, HOLDER_READY, buf_span(&packet.body), packet.fds,
                             packet.fd_count);
    return r < 0 ? error_cause(err, r, "ringfort was ended before the command started") : 0;
}

/* A client that Ctrl-Z has suspended is to tell of the end too. */
static void wake(const struct holder_connection *connection)
{
    struct ucred peer;
    if (getsockopt(connection->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) ==
            0 &&
        peer.pid > 0) {
        kill(peer.pid, SIGCONT);
    }
}

static void finish(struct holder_loop *loop)
{
    struct holder *holder = loop->holder;
    event_clear(&loop->accepting);
    fd_close(&holder->listener);
    display_finish(&loop->display, loop->outcome->killed);
    if (loop->attached) {
        best_effort(api_send(loop->attached->fd, HOLDER_RELEASED,
                             API_VALUE(holder_event, .release = RELEASE_ENDED),
                             holder->messages_fd));
        wake(loop->attached);
    }
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        close_connection(&loop->connections[i]);
    }
    fd_close(&holder->first_fd);
    if (loop->display.missed) {
        AUTO_BUF struct buf text = {0};
        AUTO_BUF struct buf plain = {0};
        replica_text(loop->display.replica, &text);
        text_add_plain_lines(&plain, buf_span(&text));
        int r = write_all(holder->files.fds[HOLDER_FILE_OUTPUT], buf_span(&plain));
        if (r < 0) {
            notify(holder->alarm, "the run's last output cannot be kept: %s", strerror(-r));
        }
    }
    loop->outcome->asked_for_clipboard = loop->display.filter.asked_for_clipboard;
}

static int attend(struct holder_loop *loop, int signal_fd)
{
    const struct holder_job *job = loop->job;
    if (streams_open(&loop->streams, job->job, job->owner, loop->err) < 0 ||
        relay_confine(job->readable, loop->err) < 0 ||
        job_send(job->channel, job->job, loop->err) < 0) {
        return error_code(loop->err);
    }
    streams_start(&loop->streams, job->events);
    loop->started_ms = clock_monotonic_ms();
    struct event *signals = event_watch(job->events, signal_fd, on_signal, loop);
    struct event *messages = event_watch(job->events, job->channel, on_job_message, loop);
    event_base_dispatch(job->events);
    event_free(messages);
    event_del(loop->suspension);
    while (display_is_busy(&loop->display)) {
        event_base_loop(job->events, EVLOOP_ONCE);
    }
    event_free(signals);
    return loop->result;
}

int holder_run(struct holder *holder, const struct holder_job *job, struct job_outcome *out_outcome,
               struct error *err)
{
    *out_outcome = (struct job_outcome){0};
    holder_describe_terminal(holder, job->job);
    AUTO_CLOSE int signal_fd = process_take_signals();
    if (signal_fd < 0) {
        return error_cause(err, signal_fd, "cannot watch for signals");
    }
    holder->messages_fd = memory_file(span_of(""));
    if (holder->messages_fd < 0 || fcntl(holder->messages_fd, F_SETFL, O_APPEND) < 0) {
        return error_errno(err, "cannot make room for the run's messages");
    }
    if (announce(holder, err) < 0 || holder_leave_caller(holder, err) < 0) {
        return error_code(err);
    }
    struct holder_loop loop = {holder, job, .outcome = out_outcome, .err = err};
    bool pastes = job->paste && paste_start(job->paste);
    display_init(&loop.display, job->events, holder->screen_program, job->job->terminal.size);
    loop.display.paste = pastes ? &job->paste->filter : NULL;
    loop.suspension = evtimer_new(job->events, on_suspension, &loop);
    holder->loop = &loop;
    int r = attend(&loop, signal_fd);
    finish(&loop);
    holder->loop = NULL;
    event_free(loop.suspension);
    buf_clear(&loop.unrung);
    streams_clear(&loop.streams);
    display_clear(&loop.display);
    return r;
}
