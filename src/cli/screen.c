/* Draws on the terminal's alternate screen, and reads keys. Runs in ringfort. The text may have
 * been chosen by a sandbox or by the project. */
#include "cli/screen.h"

#include "cli/columns.h"
#include "lib/base/fs.h"
#include "lib/base/process.h"
#include "lib/base/text.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

/* Without automatic wrapping, a row that the terminal finds wider than we do moves no other. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define OTHERS_MAX 4

int screen_open(struct screen *screen, struct error *err)
{
    static const int taken[] = {SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_LEN(taken); i++) {
        sigaddset(&signals, taken[i]);
    }
    *screen = (struct screen){.signal_fd = signalfd(-1, &signals, SFD_CLOEXEC)};
    if (screen->signal_fd < 0 || tcgetattr(STDIN_FILENO, &screen->cooked) < 0) {
        int r = error_errno(err, "cannot use the terminal");
        fd_close(&screen->signal_fd);
        return r;
    }
    sigprocmask(SIG_BLOCK, &signals, &screen->signals_before);
    screen_set_raw(screen, true);
    return 0;
}

static _Noreturn void restore_when_orphaned(const struct screen *screen, int lifeline_fd)
{
    struct termios now;
    setpgid(0, 0);
    best_effort(process_close_others(&lifeline_fd, 1));
    process_wipe_environment();
    if (read(lifeline_fd, &(char){0}, 1) == 0 && tcgetattr(STDIN_FILENO, &now) == 0) {
        /* A shell that has been quicker has turned signals on again. */
        best_effort(!(now.c_lflag & ISIG) && tcsetattr(STDIN_FILENO, TCSANOW, &screen->cooked));
        best_effort(write_all(STDOUT_FILENO, span_of(LEAVE)));
    }
    _exit(0);
}

static void keep_restorer(struct screen *screen, bool wanted)
{
    int ends[2];
    if (!wanted && screen->restorer > 0) {
        kill(screen->restorer, SIGKILL);
        process_wait(screen->restorer);
        close(screen->restorer_fd);
        screen->restorer = 0;
    } else if (wanted && screen->restorer == 0 && pipe2(ends, O_CLOEXEC) == 0) {
        screen->restorer = process_fork_blocked();
        if (screen->restorer == 0) {
            restore_when_orphaned(screen, ends[0]);
        }
        close(ends[0]);
        screen->restorer_fd = ends[1];
        best_effort(screen->restorer < 0 && close(ends[1]));
    }
}

void screen_set_raw(struct screen *screen, bool raw)
{
    struct termios modes = screen->cooked;
    if (raw) {
        modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO | ISIG);
        modes.c_cc[VMIN] = 1;
        modes.c_cc[VTIME] = 0;
    }
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &modes); /* in the background, this stops us until `fg` */
    keep_restorer(screen, raw);
    best_effort(write_all(STDOUT_FILENO, span_of(raw ? ENTER : LEAVE)));
    buf_clear(&screen->drawn);
}

void screen_close(struct screen *screen)
{
    screen_set_raw(screen, false);
    fd_close(&screen->signal_fd);
    sigprocmask(SIG_SETMASK, &screen->signals_before, NULL);
}

struct screen_frame screen_frame_new(void)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct screen_frame){.columns = MAX(size.ws_col ? size.ws_col : 80U, 10U) - 1,
                                 .rows_left = size.ws_row ? size.ws_row : 24U};
}

const char *screen_escape(struct arena *arena, const char *text)
{
    return text_replace(arena, text_escaped(arena, text), "\t", " ");
}

/* A byte is taken as a column, which no character exceeds, so that nothing can push other rows off
 * the screen. */
bool screen_put(struct screen_frame *frame, const char *style, const char *text, size_t rows_max)
{
    AUTO_ARENA struct arena arena = {0};
    const char *rest = screen_escape(&arena, text);
    size_t row = 0;
    for (; (*rest || row == 0) && row < rows_max && frame->rows_left > 0;
         row++, frame->rows_left--) {
        size_t len = strnlen(rest, frame->columns - (row ? 4 : 0));
        while (len > 1 && (rest[len] & 0xc0) == 0x80) {
            len--;
        }
        buf_printf(&frame->text, "%s%s%s%.*s\033[0m\033[K", frame->text.len ? "\r\n" : "\033[H",
                   style, row ? "    " : "", (int)len, rest);
        rest = &rest[len];
    }
    return !*rest;
}

void screen_put_row(struct screen_frame *frame, const struct screen_piece *pieces)
{
    AUTO_ARENA struct arena arena = {0};
    if (frame->rows_left == 0) {
        return;
    }
    frame->rows_left--;
    buf_add_text(&frame->text, frame->text.len ? "\r\n" : "\033[H");
    for (size_t room = frame->columns; pieces->text && room > 0; pieces++) {
        const char *text = screen_escape(&arena, pieces->text);
        text = pieces->width ? columns_fit(&arena, text, MIN(pieces->width, room))
                             : columns_cut(&arena, text, room);
        buf_printf(&frame->text, "%s%s%s", pieces->style, text, *pieces->style ? "\033[0m" : "");
        room -= columns_of(text);
    }
    buf_add_text(&frame->text, "\033[K");
}

void screen_draw(struct screen *screen, struct screen_frame *frame)
{
    buf_add_text(&frame->text, "\033[J");
    if (!span_equal(buf_span(&frame->text), buf_span(&screen->drawn))) {
        best_effort(write_all(STDOUT_FILENO, buf_span(&frame->text)));
    }
    buf_clear(&screen->drawn);
    screen->drawn = frame->text;
    frame->text = (struct buf){0};
}

/* The terminal sends no signal while it is raw, so the rest of our job hears of it from us. */
static void suspend(struct screen *screen, pid_t whom)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    screen_set_raw(screen, false);
    kill(whom, SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    screen_set_raw(screen, true);
}

/* Returns whether to go on. */
static bool take_signal(struct screen *screen)
{
    struct signalfd_siginfo info = {0};
    best_effort(read(screen->signal_fd, &info, sizeof info));
    if (info.ssi_signo == SIGTSTP) {
        suspend(screen, getpid());
    } else if (info.ssi_signo == SIGCONT) {
        screen_set_raw(screen, true); /* after SIGSTOP, the shell has set its own modes */
    } else if (info.ssi_signo == SIGWINCH) {
        buf_clear(&screen->drawn);
    } else {
        kill(getpid(), (int)info.ssi_signo); /* for screen_close */
        return false;
    }
    return true;
}

bool screen_read_key(struct screen *screen, int timeout_ms, const int *others,
                     char out_key[SCREEN_KEY_MAX])
{
    struct pollfd waits[2 + OTHERS_MAX] = {{STDIN_FILENO, .events = POLLIN},
                                           {screen->signal_fd, .events = POLLIN}};
    size_t count = 2;
    for (; others && *others && count < ARRAY_LEN(waits); others++) {
        waits[count++] = (struct pollfd){*others, .events = POLLIN};
    }
    memset(out_key, 0, SCREEN_KEY_MAX);
    poll(waits, count, timeout_ms);
    if (waits[1].revents) {
        return take_signal(screen);
    }
    if (waits[0].revents && read(STDIN_FILENO, out_key, SCREEN_KEY_MAX - 1) <= 0) {
        return false;
    }
    if (str_equal(out_key, "\032")) {
        *out_key = '\0';
        suspend(screen, 0);
    }
    return true;
}
