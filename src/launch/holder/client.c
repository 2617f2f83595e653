/* See client.h. Runs in `ringfort run` and `ringfort attach`. The holder has read a sandbox's
 * bytes, so its messages are checked. Keys are read here, and not by the holder, since only a
 * process of the terminal's session can tell whether it is in the foreground. */
#include "launch/holder/client.h"

#include "launch/paste/keystroke.h"
#include "launch/terminal/confine.h"
#include "launch/terminal/terminal.h"
#include "lib/base/fs.h"
#include "lib/base/process.h"
#include "lib/io/events.h"
#include "lib/io/unix.h"
#include "proto/holder.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#define ARGUMENTS_BYTES_MAX (64 * MIB)
#define DETACH_SECONDS 5 /* after which a holder that does not answer is left all the same */

struct attachment {
    struct terminal terminal; /* first, since it is the owner in the hooks of its keys */
    struct holder_client *client;
    struct event_base *events;
    struct keystrokes keystrokes;
    uint8_t detach_key;
    bool leaving;
    bool stop_asked;
    bool released;
    int result;
    struct error *err;
};

static void request(const struct attachment *attachment, enum holder_message type, int signal)
{
    struct holder_request value = {.signal = (uint8_t)signal};
    ioctl(attachment->terminal.output_fd, TIOCGWINSZ, &value.size);
    best_effort(api_send(attachment->client->fd, (uint8_t)type,
                         (struct api_value){&holder_request_schema, &value}, -EBADF));
}

static void leave(struct attachment *attachment)
{
    if (!attachment->leaving) {
        attachment->leaving = true;
        attachment->result = CLIENT_DETACHED;
        request(attachment, HOLDER_DETACH, 0);
        event_base_loopexit(attachment->events, &(struct timeval){.tv_sec = DETACH_SECONDS});
    }
}

static void rewrite_keys(void *owner, struct span bytes, struct buf *out)
{
    struct attachment *attachment = owner;
    if (attachment->leaving) {
        return;
    }
    if (attachment->detach_key &&
        keystrokes_find_ctrl(&attachment->keystrokes, attachment->detach_key, &bytes)) {
        best_effort(write(attachment->terminal.keys.to, bytes.data, bytes.len));
        leave(attachment);
        return;
    }
    /* At once, which spares a turn of the loop. The relay reads only when its queue is empty. */
    ssize_t wrote = write(attachment->terminal.keys.to, bytes.data, bytes.len);
    buf_add(out, bytes);
    buf_drop(out, (size_t)MAX(wrote, 0));
}

/* A hang-up, of which no signal tells under nohup or outside the terminal's session. */
static void on_keys_ended(void *owner, struct relay *relay)
{
    struct attachment *attachment = owner;
    if (!relay->failure && !attachment->client->is_vital) {
        leave(attachment);
    }
}

static void on_signal(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct attachment *attachment = context;
    struct signalfd_siginfo info;
    while (read(fd, &info, sizeof info) == sizeof info) {
        int number = (int)info.ssi_signo;
        bool ends = number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
        attachment->stop_asked |= number == SIGTSTP;
        if (number == SIGWINCH || number == SIGCONT) {
            terminal_sync(&attachment->terminal);
            request(attachment, HOLDER_RESIZE, 0);
        } else if (ends && !attachment->client->is_vital) {
            attachment->client->signal = number;
            leave(attachment);
        } else {
            request(attachment, HOLDER_SIGNAL, number);
        }
    }
}

/* As in console.c: the command has stopped, so we stop too and the person's shell takes over. */
static void suspend(struct attachment *attachment)
{
    bool stops =
        !attachment->leaving && (attachment->stop_asked || attachment->terminal.controlling);
    if (stops) {
        terminal_suspend(&attachment->terminal, attachment->stop_asked);
    }
    attachment->stop_asked = false;
    request(attachment, HOLDER_RESIZE, 0);
    if (stops) {
        request(attachment, HOLDER_SIGNAL, SIGCONT);
    }
}

static void on_message(evutil_socket_t fd, UNUSED short what, void *context)
{
    static const enum client_end ends[] = {[RELEASE_ENDED] = CLIENT_ENDED,
                                           [RELEASE_DETACHED] = CLIENT_DETACHED,
                                           [RELEASE_TAKEN] = CLIENT_REPLACED};
    struct attachment *attachment = context;
    AUTO_ARENA struct arena arena = {0};
    AUTO_MESSAGE(message);
    struct holder_event event;
    if (message_receive(fd, 0, &message) < 0) {
        attachment->result = CLIENT_UNSEEN;
    } else if (message.type == API_FAILED) {
        attachment->result = api_read_failure(&message.body, attachment->err);
    } else if (message.type == HOLDER_STOPPED) {
        suspend(attachment);
        return;
    } else if (message.type == HOLDER_RELEASED &&
               api_read(&message, &arena, (struct api_value){&holder_event_schema, &event})) {
        attachment->result = (int)ends[event.release];
        attachment->released = true;
        if (message.fd_count == 1) {
            int *messages_fd = &attachment->client->files.fds[HOLDER_FILE_MESSAGES];
            fd_close(messages_fd);
            *messages_fd = take_fd(&message.fds[0]);
        }
    } else {
        attachment->result =
            error_set(attachment->err, -EBADMSG, "the run's holder has sent a malformed message");
    }
    event_base_loopbreak(attachment->events);
}

/* The holder must never wait in a write to it. */
static int open_for_holder(const struct terminal *terminal)
{
    int fd = terminal->controlling
                 ? -1
                 : open("/proc/self/fd/1", O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 ? fd : sys_result(fcntl(terminal->output_fd, F_DUPFD_CLOEXEC, 3));
}

/* If the holder has gone, that or its reason is waiting on the connection. */
static int lend_terminal(const struct attachment *attachment, struct holder_request asked,
                         const int fds[2])
{
    AUTO(api_packet_clear) struct api_packet packet;
    int r = api_pack((struct api_value){&holder_request_schema, &asked}, fds, 2, &packet);
    r = r < 0 ? r
              : message_send(attachment->client->fd, HOLDER_ATTACH, buf_span(&packet.body),
                             packet.fds, packet.fd_count);
    return r == -EPIPE || r == -ECONNRESET ? 0 : r;
}

static int attend(struct attachment *attachment, int signal_fd, const int keys[2])
{
    struct job_terminal wanted;
    struct terminal *terminal = &attachment->terminal;
    terminal_open(terminal, &wanted);
    if (!terminal->present || terminal->input_fd < 0) {
        return error_set(attachment->err, -ENOTTY, "the terminal has gone");
    }
    terminal->shared = terminal->bypassed = false; /* nothing of the sandbox's is in our streams */
    terminal->initial.c_lflag &= ~(tcflag_t)EXTPROC;
    terminal->keys = (struct relay){.rewrite = rewrite_keys, .ended = on_keys_ended};
    struct screen_filter ours = screen_filter_for_us();
    struct holder_request asked = {wanted.size, ours.single_byte, ours.maybe_gnu_screen,
                                   .bell = bell_style_for_us()};
    AUTO_CLOSE int lent_fd = open_for_holder(terminal);
    if (relay_confine(&(struct strings){0}, attachment->err) < 0) {
        return error_code(attachment->err);
    }
    process_wipe_environment(); /* it may hold keys, and the next step forks the restorer */
    terminal_start_keys(terminal, attachment->events, keys[1]);
    int r = lend_terminal(attachment, asked, (const int[]){lent_fd, keys[0]});
    if (r < 0) {
        return error_cause(attachment->err, r, "cannot hand the terminal to the run");
    }
    struct event *signals = event_watch(attachment->events, signal_fd, on_signal, attachment);
    struct event *messages =
        event_watch(attachment->events, attachment->client->fd, on_message, attachment);
    event_base_dispatch(attachment->events);
    event_free(signals);
    event_free(messages);
    terminal_release(terminal, !attachment->released);
    return attachment->result;
}

int client_attach(struct holder_client *client, struct error *err)
{
    int keys[2];
    sigset_t before;
    sigprocmask(SIG_SETMASK, NULL, &before);
    AUTO_CLOSE int signal_fd = process_take_signals();
    struct attachment attachment = {.client = client, .events = events_new(), .err = err};
    if (signal_fd < 0 || !attachment.events || pipe2(keys, O_CLOEXEC | O_NONBLOCK) < 0) {
        return error_errno(err, "cannot watch the terminal");
    }
    attachment.detach_key = holder_state_read(&client->files).detach_key;
    int r = attend(&attachment, signal_fd, keys);
    terminal_clear(&attachment.terminal);
    event_base_free(attachment.events);
    close(keys[0]);
    close(keys[1]);
    fd_close(&client->fd);
    if (!client->is_vital && r != CLIENT_DETACHED) { /* the wait for the summary may be cut short */
        sigprocmask(SIG_SETMASK, &before, NULL);
    }
    return r;
}

/* The holder has starred out each argument that holds a key, and ours lie at the same place. */
static void copy_arguments(struct arena *arena, pid_t holder)
{
    AUTO_BUF struct buf theirs = {0};
    AUTO_WIPED_BUF struct buf ours = {0};
    if (read_file(arena_printf(arena, "/proc/%d/cmdline", holder), ARGUMENTS_BYTES_MAX, &theirs) ==
            0 &&
        read_file("/proc/self/cmdline", ARGUMENTS_BYTES_MAX, &ours) == 0 &&
        ours.len == theirs.len) {
        memcpy(program_invocation_name, buf_span(&theirs).data, theirs.len);
    }
}

bool client_await_ready(struct holder_client *client, struct arena *arena)
{
    AUTO_MESSAGE(message);
    struct holder_event event;
    if (message_receive(client->fd, 0, &message) < 0 || message.type != HOLDER_READY ||
        !api_read(&message, arena, (struct api_value){&holder_event_schema, &event}) ||
        message.fd_count != HOLDER_FILE_COUNT) {
        return false;
    }
    for (size_t i = 0; i < HOLDER_FILE_COUNT; i++) {
        client->files.fds[i] = take_fd(&message.fds[i]);
    }
    client->sandbox = event.sandbox;
    client->is_vital = event.ends_with_client;
    copy_arguments(arena, client->child);
    return true;
}

enum client_end client_await_running(const struct holder_client *client)
{
    AUTO_MESSAGE(message);
    return message_receive(client->fd, 0, &message) == 0 && message.type == HOLDER_RUNNING
               ? CLIENT_RUNNING
               : CLIENT_UNSEEN;
}

int client_connect(struct holder_client *client, int sandbox_fd, struct error *err)
{
    struct sockaddr_un address = unix_address_at(sandbox_fd, HOLDER_SOCKET);
    client->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    int r = client->fd < 0
                ? errno_code()
                : sys_result(connect(client->fd, (struct sockaddr *)&address, sizeof address));
    /* If the holder whose files we have is gone, the socket is of a later run's. */
    if (r == -ECONNREFUSED || !holder_is_alive(&client->files)) {
        return error_set(err, -ESRCH, "the run has ended");
    }
    return r < 0 ? error_cause(err, r, "cannot reach the run in %s", client->sandbox) : 0;
}

void client_clear(struct holder_client *client)
{
    if (client->fd > 0) {
        fd_close(&client->fd);
    }
    holder_files_clear(&client->files);
}
