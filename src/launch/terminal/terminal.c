/* Runs in the command that the person started. The sandbox never holds the person's terminal, only
 * its own.
 *
 * Alone at the terminal, we make it raw and the private one does all the work. In a pipeline that
 * would break the others, such as a pager, so there the person's terminal keeps doing the work:
 * the private one is put in EXTPROC mode, and we copy to the real one each change of modes that a
 * program inside makes, for as long as it lasts. */
#include "launch/terminal/terminal.h"

#include "lib/base/fs.h"
#include "lib/base/process.h"
#include "lib/io/events.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>

#define RETRY_US 100000
#define LINE_BYTES_MAX 4095 /* the kernel drops what is typed beyond */
#define DISCARD_READS_MAX 1024
/* For when the process that knew the command's modes has been killed. Unlike 1049, 1047 does not
 * move the cursor of a terminal that is on its first screen. */
#define TIDY                                                                                 \
    "\033[<u\033[?1047l\033[>4m\033[0m\033[?25h\033[?1000l\033[?1002l\033[?1003l\033[?1004l" \
    "\033[?1006l\033[?2004l"

/* Shared with the restorer, the process that puts the modes back if we are killed. */
struct terminal_claim {
    bool held;
    struct termios before;
    struct termios ours;
};

static bool modes_equal(const struct termios *a, const struct termios *b)
{
    return a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag && a->c_lflag == b->c_lflag &&
           memcmp(a->c_cc, b->c_cc, VEOL2 + 1) == 0;
}

static bool in_foreground(const struct terminal *terminal)
{
    return !terminal->controlling || tcgetpgrp(terminal->output_fd) == getpgrp();
}

static bool is_piped(int fd)
{
    struct stat st;
    return fstat(fd, &st) == 0 && (S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode));
}

static bool is_pipe_or_file(int fd)
{
    struct stat st;
    return fstat(fd, &st) == 0 && !S_ISCHR(st.st_mode);
}

void terminal_open(struct terminal *terminal, struct job_terminal *out_wanted)
{
    *terminal = (struct terminal){
        .input_fd = -EBADF, .output_fd = -EBADF, .master = -EBADF, .restorer_fd = -EBADF};
    *out_wanted = (struct job_terminal){0};
    int last = -1;
    unsigned device = 0;
    for (int i = 0; i < 3; i++) {
        unsigned this_device = 0;
        if (isatty(i) && ioctl(i, TIOCGDEV, &this_device) == 0 &&
            (last < 0 || this_device == device)) {
            out_wanted->on_stream[i] = true;
            device = this_device;
            last = i;
        }
    }
    if (last < 0 || tcgetattr(last, &terminal->initial) < 0) {
        return;
    }
    terminal->present = out_wanted->wanted = true;
    terminal->controlling = tcgetsid(last) == getsid(0);
    terminal->shared =
        !out_wanted->on_stream[0] || is_piped(STDOUT_FILENO) || is_piped(STDERR_FILENO);
    terminal->bypassed = is_pipe_or_file(STDOUT_FILENO) || is_pipe_or_file(STDERR_FILENO);
    /* Opened anew, it can be non-blocking without that showing to anyone else. */
    int own = terminal->controlling ? open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    terminal->output_fd = own >= 0 ? own : fcntl(last, F_DUPFD_CLOEXEC, 3);
    if (own >= 0 || out_wanted->on_stream[0]) {
        terminal->input_fd = fcntl(own >= 0 ? own : STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    }
    if (terminal->shared || !in_foreground(terminal)) {
        /* The modes of the moment may be a pager's, or the shell's line editor's. */
        terminal->initial.c_iflag |= ICRNL;
        terminal->initial.c_oflag |= OPOST;
        terminal->initial.c_lflag |= ICANON | ECHO | ISIG | (terminal->shared ? EXTPROC : 0);
    }
    out_wanted->modes = terminal->initial;
    ioctl(last, TIOCGWINSZ, &out_wanted->size);
}

/* Outlives us by a moment, so that not even SIGKILL leaves the terminal raw. */
static _Noreturn void restore_when_orphaned(const struct terminal *terminal, int lifeline_fd)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setpgid(0, 0);
    best_effort(process_close_others((int[]){terminal->output_fd, lifeline_fd}, 2));
    for (int i = 0; i < 3; i++) {
        close(i);
    }
    char ignored;
    struct termios now;
    if (read(lifeline_fd, &ignored, 1) == 0 && terminal->claim->held &&
        tcgetattr(terminal->output_fd, &now) == 0) {
        if (modes_equal(&now, &terminal->claim->ours)) { /* else the shell has been quicker */
            tcsetattr(terminal->output_fd, TCSANOW, &terminal->claim->before);
        }
        best_effort(write(terminal->output_fd, TIDY, strlen(TIDY)));
    }
    _exit(0);
}

static void start_restorer(struct terminal *terminal)
{
    terminal->claim = mmap(NULL, sizeof *terminal->claim, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int ends[2];
    if (terminal->claim == MAP_FAILED) {
        abort();
    }
    if (pipe2(ends, O_CLOEXEC) == 0) {
        terminal->restorer = fork();
        if (terminal->restorer == 0) {
            restore_when_orphaned(terminal, ends[0]);
        }
        close(ends[0]);
        terminal->restorer_fd = ends[1];
    }
}

static bool is_held(const struct terminal *terminal)
{
    return terminal->claim && terminal->claim->held;
}

static void give_back(struct terminal *terminal, int when)
{
    if (is_held(terminal)) {
        best_effort(in_foreground(terminal) &&
                    tcsetattr(terminal->output_fd, when, &terminal->claim->before));
        terminal->claim->held = false;
    }
}

/* Not those with which the kernel would change or swallow the start of an answer, by which the
 * answer filter knows it. */
static void copy_input_modes(const struct termios *inner, struct termios *real)
{
    real->c_iflag = inner->c_iflag & ~(tcflag_t)(ISTRIP | IUCLC);
    real->c_lflag = inner->c_lflag & ~(tcflag_t)EXTPROC;
    for (size_t i = 0; i < NCCS; i++) {
        cc_t c = inner->c_cc[i];
        bool harmless = i == VMIN || i == VTIME || (c < ' ' && c != '\033') || c == '\177';
        real->c_cc[i] = harmless ? c : _POSIX_VDISABLE;
    }
}

/* An overfull line may have lost the start of an answer whose rest is yet to come. */
static void set_modes(struct terminal *terminal, const struct termios *modes)
{
    struct termios before = {0};
    int unread = 0;
    tcgetattr(terminal->output_fd, &before);
    tcsetattr(terminal->output_fd, TCSANOW, modes);
    if (terminal->bypassed && (before.c_lflag & ~modes->c_lflag & ICANON) &&
        ioctl(terminal->output_fd, FIONREAD, &unread) == 0 && unread >= LINE_BYTES_MAX) {
        tcflush(terminal->output_fd, TCIFLUSH);
        terminal->answers.dropping = true;
    }
}

/* As a flush does, but the answer filter sees what goes. Returns whether all has gone. */
static bool discard_input(struct terminal *terminal)
{
    struct termios polling = terminal->claim->ours;
    polling.c_lflag &= ~(tcflag_t)ICANON;
    polling.c_cc[VMIN] = polling.c_cc[VTIME] = 0;
    set_modes(terminal, &polling);
    for (int i = 0; i < DISCARD_READS_MAX; i++) {
        char bytes[LINE_BYTES_MAX];
        ssize_t got = read(terminal->input_fd, bytes, sizeof bytes);
        if (got <= 0) {
            return true;
        }
        answer_filter_pass(&terminal->answers, bytes, (size_t)got);
    }
    terminal->answers.dropping = true;
    return false;
}

static void sync_modes(struct terminal *terminal)
{
    struct termios inner = terminal->initial;
    if ((terminal->master >= 0 && tcgetattr(terminal->master, &inner) < 0) ||
        !in_foreground(terminal)) {
        return;
    }
    if (terminal->shared && modes_equal(&inner, &terminal->initial)) {
        give_back(terminal, TCSADRAIN);
        return;
    }
    if (!terminal->claim) {
        start_restorer(terminal);
    }
    struct terminal_claim *claim = terminal->claim;
    if (!claim->held && tcgetattr(terminal->output_fd, &claim->before) < 0) {
        return;
    }
    claim->ours = claim->before;
    cfmakeraw(&claim->ours);
    if (inner.c_lflag & EXTPROC) {
        copy_input_modes(&inner, &claim->ours);
    }
    claim->held = true;
    set_modes(terminal, &claim->ours);
}

/* Keys are ours unless we are in the background, or another program has set the terminal up to
 * read them itself. No signal tells when that ends. */
static bool may_read_keys(const struct terminal *terminal)
{
    struct termios now;
    return in_foreground(terminal) &&
           (is_held(terminal) || (terminal->shared && tcgetattr(terminal->output_fd, &now) == 0 &&
                                  (now.c_lflag & ICANON) && (now.c_lflag & ECHO)));
}

static bool has_unread_keys(const struct terminal *terminal)
{
    /* Unlike FIONREAD, poll waits for what was just written to arrive. */
    return poll(&(struct pollfd){terminal->slave, .events = POLLIN}, 1, 0) > 0;
}

/* In EXTPROC mode Ctrl-D is an end of input only while it is all there is to read, so it waits for
 * the keys before it, and those after it wait for it. Returns whether they must go on waiting. */
static bool pass_end(struct terminal *terminal)
{
    if ((terminal->end_owed || terminal->end_unread) && !has_unread_keys(terminal)) {
        struct termios inner;
        terminal->end_unread = terminal->end_owed && tcgetattr(terminal->master, &inner) == 0 &&
                               write(terminal->master, &inner.c_cc[VEOF], 1) == 1;
        terminal->end_owed = false;
    }
    return terminal->end_owed || terminal->end_unread;
}

static void pace_keys(struct terminal *terminal)
{
    bool paused = pass_end(terminal) || !may_read_keys(terminal);
    relay_pause(&terminal->keys, paused);
    if (paused) {
        evtimer_add(terminal->retry, &(struct timeval){.tv_usec = RETRY_US});
    }
}

void terminal_sync(struct terminal *terminal)
{
    struct winsize size;
    if (!terminal->retry) {
        return;
    }
    if (terminal->master >= 0 && ioctl(terminal->output_fd, TIOCGWINSZ, &size) == 0) {
        ioctl(terminal->master, TIOCSWINSZ, &size);
    }
    sync_modes(terminal);
    pace_keys(terminal);
}

static void on_retry(UNUSED evutil_socket_t fd, UNUSED short what, void *terminal)
{
    terminal_sync(terminal);
}

static int read_keys(void *owner, char *bytes, size_t size)
{
    struct terminal *terminal = owner;
    struct termios now;
    if (!may_read_keys(terminal) && tcgetattr(terminal->input_fd, &now) == 0) {
        pace_keys(terminal);
        return -EAGAIN;
    }
    int got = sys_result(read(terminal->input_fd, bytes, size));
    if (got == 0 && tcgetattr(terminal->input_fd, &now) == 0 && (now.c_lflag & ICANON)) {
        terminal->end_owed = true; /* after a hang-up there are no modes to get */
        pace_keys(terminal);
        return -EAGAIN;
    }
    if (got > 0 && terminal->bypassed) {
        got = (int)answer_filter_pass(&terminal->answers, bytes, (size_t)got);
        return got > 0 ? got : -EAGAIN;
    }
    return got;
}

static void rewrite_keys(void *owner, struct span bytes, struct buf *out)
{
    struct terminal *terminal = owner;
    paste_filter_pass(terminal->paste, bytes, terminal_modes_suggest_agent(&terminal->filter.modes),
                      out);
}

/* In packet mode each read begins with a byte that tells data from news of the terminal. */
static int read_screen(void *owner, char *bytes, size_t size)
{
    struct terminal *terminal = owner;
    int got;
    while ((got = sys_result(read(terminal->master, bytes, size))) == 1) {
        if (bytes[0] & TIOCPKT_IOCTL) {
            sync_modes(terminal);
            pace_keys(terminal);
        }
    }
    if (got <= 0) {
        return got;
    }
    memmove(bytes, bytes + 1, (size_t)--got);
    return got;
}

void terminal_start(struct terminal *terminal, struct event_base *events, int master)
{
    terminal->master = master;
    fcntl(master, F_SETFL, O_NONBLOCK);
    ioctl(master, TIOCPKT, &(int){1});
    terminal->retry = evtimer_new(events, on_retry, terminal);
    terminal->filter = screen_filter_for_us();
    terminal->screen =
        (struct relay){.filter = &terminal->filter, .read = read_screen, .owner = terminal};
    relay_start(&terminal->screen, events, master, terminal->output_fd);
    if (terminal->input_fd >= 0) {
        terminal->keys = (struct relay){
            .read = read_keys, .rewrite = terminal->paste ? rewrite_keys : NULL, .owner = terminal};
        relay_start(&terminal->keys, events, terminal->input_fd, master);
    }
    terminal_sync(terminal);
}

void terminal_start_keys(struct terminal *terminal, struct event_base *events, int to)
{
    terminal->retry = evtimer_new(events, on_retry, terminal);
    terminal->keys.read = read_keys;
    terminal->keys.owner = terminal;
    relay_start(&terminal->keys, events, terminal->input_fd, to);
    terminal_sync(terminal);
}

bool terminal_interject(struct terminal *terminal, struct span bytes)
{
    return terminal->filter.owed == 0 && terminal->screen.queue.len == 0 &&
           poll(&(struct pollfd){terminal->output_fd, .events = POLLOUT}, 1, 0) > 0 &&
           write_all(terminal->output_fd, bytes) == 0;
}

void terminal_release(struct terminal *terminal, bool tidy)
{
    relay_drain(&terminal->screen, false);
    if (tidy && is_held(terminal)) {
        AUTO_BUF struct buf undoing = {0};
        terminal_modes_undo(&terminal->filter.modes, &undoing);
        buf_add_text(&undoing, terminal->master < 0 ? TIDY : "");
        best_effort(write_all(terminal->output_fd, buf_span(&undoing)));
    }
    /* Unread input goes too: it may be the terminal's answers to what the sandbox asked it, which
     * the person's shell would take for typing. */
    bool discarded = terminal->bypassed && terminal->input_fd >= 0 && is_held(terminal) &&
                     in_foreground(terminal) && discard_input(terminal);
    give_back(terminal, discarded ? TCSANOW : TCSAFLUSH);
}

void terminal_suspend(struct terminal *terminal, bool alone)
{
    terminal_release(terminal, false);
    sigset_t stop;
    sigset_t before;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    kill(alone ? getpid() : 0, SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
    terminal_sync(terminal);
}

void terminal_clear(struct terminal *terminal)
{
    if (!terminal->present) {
        return;
    }
    give_back(terminal, TCSAFLUSH);
    relay_clear(&terminal->keys);
    relay_clear(&terminal->screen);
    screen_filter_clear(&terminal->filter);
    event_clear(&terminal->retry);
    if (terminal->restorer > 0) {
        kill(terminal->restorer, SIGKILL);
        process_wait(terminal->restorer);
    }
    if (terminal->claim) {
        munmap(terminal->claim, sizeof *terminal->claim);
    }
    fd_close(&terminal->restorer_fd);
    best_effort(terminal->master >= 0 && close(terminal->slave));
    fd_close(&terminal->master);
    fd_close(&terminal->input_fd);
    fd_close(&terminal->output_fd);
    terminal->present = false;
}
