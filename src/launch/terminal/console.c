/* Attends a job. Runs in the command that the person started. */
#include "launch/terminal/console.h"

#include "launch/paste/paste.h"
#include "launch/terminal/confine.h"
#include "launch/terminal/streams.h"
#include "launch/terminal/terminal.h"
#include "lib/base/clock.h"
#include "lib/base/message.h"
#include "lib/base/process.h"
#include "proto/job.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct console {
    struct event_base *events;
    int channel;
    struct terminal terminal;
    struct streams streams;
    int64_t started_ms;
    struct event *suspension;
    bool stop_asked;
    bool told_to_end;
    struct job_outcome outcome;
    int result;
    struct error *err;
};

/* The command has stopped, so we stop too and the person's shell takes over. If Ctrl-Z went to the
 * private terminal, the rest of our own job has not heard of it yet. */
static void suspend(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct console *console = context;
    if (!console->stop_asked && !console->terminal.controlling) {
        return;
    }
    terminal_suspend(&console->terminal, console->stop_asked);
    console->stop_asked = false;
    job_signal(console->channel, SIGCONT);
}

void console_plan_suspension(struct event *timer, int64_t started_ms)
{
    bool early = clock_monotonic_ms() - started_ms < 2 * WARM_UP_US / 1000;
    evtimer_add(timer, &(struct timeval){.tv_usec = early ? WARM_UP_US : 0});
}

static void on_signal(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct console *console = context;
    struct signalfd_siginfo info;
    while (read(fd, &info, sizeof info) == sizeof info) {
        int number = (int)info.ssi_signo;
        console->stop_asked |= number == SIGTSTP;
        console->told_to_end |= number == SIGINT || number == SIGTERM || number == SIGHUP;
        if (number == SIGWINCH || number == SIGCONT) {
            terminal_sync(&console->terminal);
        } else {
            job_signal(console->channel, number);
        }
    }
}

int console_receive(int channel, struct job_outcome *outcome, int out_terminal[2],
                    struct error *err)
{
    AUTO_MESSAGE(message);
    int value = 0;
    if (message_receive(channel, 0, &message) < 0) {
        outcome->killed = true;
        error_fill(err, -EPIPE, false, "the sandbox ended before the command did");
        return error_remedy(err, "if memory ran out, the kernel ended it first; `dmesg` tells");
    }
    if (message.type == JOB_FAILED) {
        return job_read_failure(&message.body, err);
    }
    if (message.type == JOB_ENDED && read_bytes(&message.body, sizeof value, &value)) {
        outcome->status = process_status_code(value);
        outcome->killed = WIFSIGNALED(value);
    } else if (message.type == JOB_TERMINAL && message.fd_count == 2 && out_terminal) {
        out_terminal[0] = take_fd(&message.fds[0]);
        out_terminal[1] = take_fd(&message.fds[1]);
    } else if (message.type == JOB_NOT_RUN && read_bytes(&message.body, sizeof value, &value)) {
        outcome->exec_error = value;
    } else if (message.type == JOB_USAGE) {
        best_effort(read_u8(&message.body, &outcome->marks));
    } else if (message.type == JOB_ENDED || message.type == JOB_TERMINAL) {
        return 0;
    }
    return message.type;
}

static void on_message(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct console *console = context;
    int ends[2] = {-EBADF, -EBADF};
    int type = console_receive(fd, &console->outcome, console->terminal.master < 0 ? ends : NULL,
                               console->err);
    if (type == JOB_TERMINAL) {
        console->terminal.slave = ends[1];
        terminal_start(&console->terminal, console->events, ends[0]);
    } else if (type == JOB_STOPPED) {
        console_plan_suspension(console->suspension, console->started_ms);
    } else if (type < 0 || type == JOB_ENDED) {
        console->result = MIN(type, 0);
        event_base_loopbreak(console->events);
    }
}

static int attend(struct console *console, struct job *job, const struct strings *readable)
{
    AUTO_CLOSE int signal_fd = process_take_signals();
    if (signal_fd < 0) {
        return error_cause(console->err, signal_fd, "cannot watch for signals");
    }
    if ((readable && relay_confine(readable, console->err) < 0) ||
        job_send(console->channel, job, console->err) < 0) {
        return error_code(console->err);
    }
    streams_start(&console->streams, console->events);
    console->started_ms = clock_monotonic_ms();
    console->suspension = evtimer_new(console->events, suspend, console);
    struct event *watches[] = {
        event_new(console->events, signal_fd, EV_READ | EV_PERSIST, on_signal, console),
        event_new(console->events, console->channel, EV_READ | EV_PERSIST, on_message, console),
    };
    for (size_t i = 0; i < ARRAY_LEN(watches); i++) {
        event_add(watches[i], NULL);
    }
    event_base_dispatch(console->events);
    for (size_t i = 0; i < ARRAY_LEN(watches); i++) {
        event_free(watches[i]);
    }
    event_free(console->suspension);
    terminal_release(&console->terminal, console->outcome.killed);
    return console->result < 0
               ? console->result
               : streams_finish(&console->streams, console->told_to_end, console->err);
}

int console_run(struct event_base *events, int channel, struct job *job, uid_t owner,
                const struct strings *readable, struct paste *paste,
                struct terminal **live_terminal, struct job_outcome *out_outcome, struct error *err)
{
    struct console console = {.events = events, .channel = channel, .err = err};
    terminal_open(&console.terminal, &job->terminal);
    if (paste && console.terminal.present && !console.terminal.shared &&
        !console.terminal.bypassed && paste_start(paste)) {
        console.terminal.paste = &paste->filter;
    }
    int r = streams_open(&console.streams, job, owner, err);
    struct terminal *unwanted;
    live_terminal = live_terminal ? live_terminal : &unwanted;
    *live_terminal = &console.terminal;
    if (r == 0) {
        r = attend(&console, job, readable);
    }
    *live_terminal = NULL;
    console.outcome.asked_for_clipboard = console.terminal.filter.asked_for_clipboard;
    streams_clear(&console.streams);
    terminal_clear(&console.terminal);
    *out_outcome = console.outcome;
    return r;
}
