/* Runs commands inside the walls, reaps, and passes signals on. Runs in init, which hears only from
 * outside: at most, from the agent's side of a split run. */
#include "init/jobs.h"

#include "lib/base/fs.h"
#include "lib/base/message.h"
#include "lib/base/process.h"
#include "proto/layout.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define COMMAND_BYTES_MAX (64 * MIB)

void job_fail(int channel, const struct error *err)
{
    best_effort(message_send(channel, JOB_FAILED, BYTES_OF(*err), NULL, 0));
    _exit(125);
}

struct runner {
    struct arena arena;
    struct job job;
    int channel;
    int master;
    int children; /* a signalfd */
    pid_t command;
    bool standing_by; /* init has no command of its own */
    bool ended;
    struct usage *usage; /* NULL but in init itself */
    /* The supervisor shares init's channel, so these may come before the command does. */
    LIST_OF(int) early_signals;
    LIST_OF(int) early_channels;
};

static bool await_start(struct runner *runner, struct message *message)
{
    for (uint8_t number; message_receive(runner->channel, 0, message) == 0;
         message_clear(message)) {
        if (getpid() == 1 && message->type == JOB_SIGNAL && read_u8(&message->body, &number)) {
            list_add(&runner->arena, runner->early_signals, number);
        } else if (getpid() == 1 && message->type == JOB_ATTACH && message->fd_count == 1) {
            list_add(&runner->arena, runner->early_channels, take_fd(&message->fds[0]));
        } else {
            return message->type == JOB_START;
        }
    }
    return false;
}

static int receive_job(struct runner *runner)
{
    struct job *job = &runner->job;
    AUTO_MESSAGE(message);
    AUTO_BUF struct buf command = {0};
    if (!await_start(runner, &message) || message.fd_count == 0 ||
        !read_bytes(&message.body, sizeof job->terminal, &job->terminal) ||
        read_all(message.fds[0], COMMAND_BYTES_MAX, &command) < 0) {
        return -EBADMSG;
    }
    struct job given;
    if (!codec_read(&job_schema, &runner->arena, buf_span(&command), &given) ||
        (given.argv.len == 0 && getpid() != 1)) {
        return -EBADMSG;
    }
    job->argv = given.argv;
    job->cwd = *given.cwd ? given.cwd : job->cwd;
    strings_extend(&runner->arena, &job->env, given.env.items);
    for (size_t i = 0, next = 1; i < 3; i++) {
        bool sent = given.streams[i] >= 0 && next < message.fd_count;
        job->streams[i] = sent ? take_fd(&message.fds[next++]) : -EBADF;
    }
    return 0;
}

/* Returns the slave side. We lead the session and the command gets a group of its own: a group
 * whose parent is outside its session would be orphaned, and the kernel drops Ctrl-Z for those. */
static int open_terminal(struct runner *runner)
{
    const struct job_terminal *terminal = &runner->job.terminal;
    runner->master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (runner->master < 0 || unlockpt(runner->master) < 0) {
        return errno_code();
    }
    AUTO_CLOSE int slave = ioctl(runner->master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (slave < 0 || tcsetattr(slave, TCSANOW, &terminal->modes) < 0 ||
        ioctl(slave, TIOCSWINSZ, &terminal->size) < 0 || ioctl(slave, TIOCSCTTY, 0) < 0) {
        return errno_code();
    }
    int r = message_send(runner->channel, JOB_TERMINAL, span_of(""),
                         (const int[]){runner->master, slave}, 2);
    return r < 0 ? r : take_fd(&slave);
}

static _Noreturn void become_command(struct runner *runner, int slave)
{
    const struct job *job = &runner->job;
    struct error err;
    bool ready = setpgid(0, 0) == 0 && (slave < 0 || tcsetpgrp(slave, getpid()) == 0);
    for (int i = 0; ready && i < 3; i++) {
        int fd = job->terminal.on_stream[i] ? slave : job->streams[i];
        ready = dup2(fd >= 0 ? fd : open("/dev/null", O_RDWR | O_CLOEXEC), i) == i;
    }
    if (!ready || chdir(job->cwd) < 0) {
        error_fill(&err, errno_code(), true, "cannot start the command in %s", job->cwd);
        job_fail(runner->channel, &err);
    }
    process_reset_signals();
    execvp(job->argv.items[0], (char *const *)job->argv.items);
    int code = errno;
    best_effort(message_send(runner->channel, JOB_NOT_RUN, BYTES_OF(code), NULL, 0));
    _exit(code == ENOENT || code == ENOTDIR ? 127 : 126);
}

/* The child borrows our memory until it execs, which spares copying it only to throw it away. */
static pid_t spawn_command(struct runner *runner, int slave)
{
    clearenv();
    list_each (variable, runner->job.env) {
        putenv((char *)*variable);
    }
    pid_t pid = vfork(); /* NOLINT(*.vfork,bugprone-unsafe-functions) */
    if (pid == 0) {
        become_command(runner, slave); /* NOLINT(clang-analyzer-unix.Vfork) */
    }
    return pid;
}

static void explain_failed_fork(struct error *err)
{
    error_fill(err, errno_code(), true, "cannot start the command");
    if (err->code == -EAGAIN) {
        error_fill_remedy(err, "end some of the sandbox's processes, or raise limits.processes");
    }
}

static void start(struct runner *runner)
{
    struct error err;
    if (receive_job(runner) < 0) {
        _exit(125);
    }
    if (runner->job.argv.len == 0) {
        runner->standing_by = true;
        best_effort(message_send(runner->channel, JOB_ENDED, BYTES_OF((int){0}), NULL, 0));
        return;
    }
    AUTO_CLOSE int slave = runner->job.terminal.wanted ? open_terminal(runner) : -EBADF;
    if (slave < 0 && runner->job.terminal.wanted) {
        error_fill(&err, slave, true, "cannot make the sandbox's terminal");
        job_fail(runner->channel, &err);
    }
    runner->command = spawn_command(runner, slave);
    if (runner->command < 0) {
        explain_failed_fork(&err);
        job_fail(runner->channel, &err);
    }
    for (size_t i = 0; i < 3; i++) {
        fd_close(&runner->job.streams[i]);
    }
    best_effort(slave < 0 || message_send(runner->channel, JOB_RUNNING, span_of(""), NULL, 0));
    take_fd(&slave); /* kept open, or the master would hang up whenever nothing else holds it */
}

/* Programs such as timeout leave the command's group, but not its session, which we lead. */
static void signal_session(const struct runner *runner, int number)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_CLOSE int fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct dir_listing listing = {0};
    best_effort(runner->ended || kill(-runner->command, number));
    best_effort(fd < 0 || dir_read(&arena, fd, &listing));
    list_each (entry, listing) {
        uint64_t pid;
        if (span_to_u64(span_of(entry->name), INT32_MAX, &pid) && (pid_t)pid != getpid() &&
            getsid((pid_t)pid) == getpid() &&
            (runner->ended || getpgid((pid_t)pid) != runner->command)) {
            kill((pid_t)pid, number);
        }
    }
}

/* What a terminal would send goes to its foreground group, as it would outside. */
static void pass_signal(const struct runner *runner, int number)
{
    bool from_terminal = number == SIGINT || number == SIGQUIT || number == SIGTSTP;
    pid_t group = from_terminal && runner->master >= 0 ? tcgetpgrp(runner->master) : -1;
    if (runner->standing_by) {
        signal_session(runner, number);
    } else if (from_terminal || number == SIGCONT || number == SIGHUP) {
        kill(-(group > 1 ? group : runner->command), number);
    } else {
        kill(runner->command, number);
    }
}

static void report_usage(struct runner *runner, bool failed)
{
    uint8_t before = runner->usage->marks;
    usage_measure(runner->usage, failed);
    if (runner->usage->marks != before) {
        best_effort(
            message_send(runner->channel, JOB_USAGE, BYTES_OF(runner->usage->marks), NULL, 0));
    }
    if (runner->usage->marks & USAGE_SCRATCH_PASSED) {
        kill(-1, SIGKILL);
    }
}

static void reap(struct runner *runner)
{
    struct signalfd_siginfo ignored;
    best_effort(read(runner->children, &ignored, sizeof ignored));
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid != runner->command) {
            continue;
        }
        if (WIFSTOPPED(status)) {
            best_effort(message_send(runner->channel, JOB_STOPPED, span_of(""), NULL, 0));
            continue;
        }
        if (runner->usage) {
            report_usage(runner, status != 0);
        }
        /* Nothing may still be writing when the workspace helper goes on to look at the files. */
        while (getpid() == 1 && (kill(-1, SIGKILL), wait(NULL) > 0)) {
        }
        best_effort(message_send(runner->channel, JOB_ENDED, BYTES_OF(status), NULL, 0));
        /* The caller may have one more signal, for what the command has left behind. */
        runner->ended = true;
        if (!runner->standing_by) {
            _exit(0);
        }
    }
}

static _Noreturn void run(struct runner *runner);

static void attach(struct runner *runner, int channel)
{
    pid_t pid = fork();
    if (pid < 0) {
        struct error err;
        explain_failed_fork(&err);
        best_effort(message_send(channel, JOB_FAILED, BYTES_OF(err), NULL, 0));
    }
    if (pid != 0) {
        return;
    }
    runner->channel = channel;
    runner->master = -EBADF;
    runner->usage = NULL;
    if (setsid() < 0 || process_close_others((int[]){channel, runner->children}, 2) < 0) {
        _exit(125);
    }
    run(runner);
}

static void obey(struct runner *runner)
{
    AUTO_MESSAGE(message);
    uint8_t number;
    if (message_receive(runner->channel, 0, &message) < 0) {
        if (!runner->standing_by) {
            kill(-runner->command, SIGHUP);
        } else if (!runner->ended && getpid() != 1) {
            signal_session(runner, SIGKILL);
        }
        _exit(125);
    }
    if (message.type == JOB_SIGNAL && read_u8(&message.body, &number)) {
        pass_signal(runner, number);
    } else if (message.type == JOB_ATTACH && getpid() == 1 && message.fd_count == 1) {
        attach(runner, message.fds[0]);
    }
}

static void catch_up(struct runner *runner)
{
    list_each (channel, runner->early_channels) {
        attach(runner, *channel);
        close(*channel);
    }
    list_each (number, runner->early_signals) {
        pass_signal(runner, *number);
    }
}

static void run(struct runner *runner)
{
    start(runner);
    if (getpid() == 1) {
        catch_up(runner);
    }
    for (;;) {
        struct pollfd waits[] = {{runner->channel, .events = POLLIN},
                                 {runner->children, .events = POLLIN}};
        /* A command can lower our limit on descriptors, and would then be deaf to every signal. */
        int wait_ms = runner->usage ? usage_wait_ms(runner->usage) : -1;
        if (poll(waits, ARRAY_LEN(waits), wait_ms) < 0 && errno != EINTR) {
            _exit(125);
        }
        if (runner->usage && usage_wait_ms(runner->usage) == 0) {
            report_usage(runner, false);
        }
        if (waits[1].revents) {
            reap(runner);
        }
        if (waits[0].revents) {
            obey(runner);
        }
    }
}

void job_serve(int channel, const struct scratch *scratch)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    struct usage usage = usage_of(scratch);
    struct runner runner = {
        .job.cwd = SANDBOX_HOME, .channel = channel, .master = -EBADF, .usage = &usage};
    runner.children = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (runner.children < 0) {
        struct error err;
        error_fill(&err, errno_code(), true, "cannot watch the sandbox's processes");
        job_fail(channel, &err);
    }
    best_effort(message_send(channel, JOB_READY, span_of(""), NULL, 0));
    run(&runner);
}
