/* See display.h. Runs in the confined holder. The command's output is a sandbox's, and so may the
 * replica's painting be: each goes through an escape filter. */
#include "launch/holder/display.h"

#include "lib/io/events.h"

#include <fcntl.h>
#include <poll.h>

#define PATIENCE_SECONDS 2
#define MODE_SIZE_REPORTS 2048
#define CANCEL "\030" /* ends a sequence of which the rest was dropped */

static void answer_query(void *owner, struct span bytes)
{
    const struct display *display = owner;
    best_effort(write(display->master, bytes.data, bytes.len));
}

static int read_screen(void *owner, char *bytes, size_t size)
{
    const struct display *display = owner;
    return display->flushing ? -EAGAIN : sys_result(read(display->master, bytes, size));
}

/* A terminal that attached within a character would take its other bytes for C1 controls. */
static size_t length_of_whole(const struct display *display, struct span text)
{
    size_t len = text.len;
    if (display->filter.owed == 0 || display->filter.single_byte) {
        return len;
    }
    while (len > 0 && ((uint8_t)text.data[--len] & 0xc0) == 0x80) {
    }
    return len;
}

static void wait_for_terminal(struct display *display)
{
    if (display->may_lag) {
        evtimer_add(display->patience, &(struct timeval){.tv_sec = PATIENCE_SECONDS});
    }
}

static void rewrite_screen(void *owner, struct span bytes, struct buf *out)
{
    struct display *display = owner;
    screen_filter_pass(&display->filter, bytes, &display->partial);
    struct span whole = buf_span(&display->partial);
    whole.len = length_of_whole(display, whole);
    if (display->drawing) {
        /* Most of the time it goes out at once, which spares a turn of the loop. */
        bool at_once =
            out->len == 0 && (whole.len <= display->screen.write_limit) && display->never_blocks;
        ssize_t wrote = at_once ? write(display->terminal_fd, whole.data, whole.len) : 0;
        buf_add(out, whole);
        buf_drop(out, (size_t)MAX(wrote, 0));
        if (out->len > 0) {
            wait_for_terminal(display);
        }
    }
    display->missed |= !display->drawing;
    replica_feed(display->replica, whole, display->drawing);
    buf_drop(&display->partial, whole.len);
}

static void on_screen_ended(void *owner, struct relay *relay);

/* What is queued for the terminal is dropped. Our standard output is /dev/null. */
static void set_drawing(struct display *display, bool drawing)
{
    display->missed |= display->screen.queue.len > 0;
    display->drawing = drawing;
    relay_clear(&display->screen);
    display->screen = (struct relay){
        .read = read_screen, .rewrite = rewrite_screen, .ended = on_screen_ended, .owner = display};
    relay_start(&display->screen, display->events, display->master,
                drawing ? display->terminal_fd : STDOUT_FILENO);
}

static void on_screen_ended(void *owner, struct relay *relay)
{
    if (relay->failure) { /* the terminal has hung up */
        set_drawing(owner, false);
    }
}

/* A program that has asked for reports of the size ignores SIGWINCH, and a later terminal than the
 * one that it asked may send none. */
static void tell_size(struct display *display, struct winsize size)
{
    ioctl(display->master, TIOCSWINSZ, &size);
    if (display->missed && terminal_modes_get(&display->filter.modes, MODE_SIZE_REPORTS) > 0) {
        AUTO_BUF struct buf report = {0};
        buf_printf(&report, "\033[48;%d;%d;%d;%dt", size.ws_row, size.ws_col, size.ws_ypixel,
                   size.ws_xpixel);
        answer_query(display, buf_span(&report));
    }
}

static void set_size(struct display *display, struct winsize size)
{
    display->size = size;
    event_del(display->redrawn);
    replica_resize(display->replica, size);
    tell_size(display, size);
}

static void on_redrawn(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct display *display = context;
    tell_size(display, display->size);
}

/* Most programs draw again only for a size that differs when they come to look. */
static void ask_to_redraw(struct display *display)
{
    if (display->size.ws_row > 1) {
        struct winsize other = display->size;
        other.ws_row--;
        tell_size(display, other);
        evtimer_add(display->redrawn, &(struct timeval){.tv_sec = PATIENCE_SECONDS});
    }
}

static void paint(struct display *display)
{
    AUTO_BUF struct buf painting = {0};
    AUTO_BUF struct buf filtered = {0};
    struct screen_filter filter = {display->filter.single_byte,
                                   .maybe_gnu_screen = display->filter.maybe_gnu_screen};
    if (!replica_paint(display->replica, &display->filter.modes, &painting)) {
        ask_to_redraw(display);
    }
    screen_filter_pass(&filter, buf_span(&painting), &filtered);
    screen_filter_clear(&filter);
    display_interject(display, buf_span(&filtered));
    display->painted = true;
}

static void add_undoing(struct display *display, struct buf *out)
{
    terminal_modes_undo(&display->filter.modes, out);
    buf_add_text(out, display->painted ? TERMINAL_TITLE_POP : "");
    display->painted = false;
}

static void on_caught_up(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct display *display = context;
    AUTO_BUF struct buf reset = {0};
    buf_add_text(&reset, CANCEL);
    add_undoing(display, &reset);
    buf_add_text(&reset, TERMINAL_FRESH_LINE);
    set_drawing(display, true);
    display_interject(display, buf_span(&reset));
    paint(display);
}

static void on_patience_over(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct display *display = context;
    if (display->screen.queue.len == 0) {
        return;
    }
    if (display->screen.written != display->written_before) {
        display->written_before = display->screen.written;
        wait_for_terminal(display);
        return;
    }
    set_drawing(display, false);
    event_add(display->caught_up, NULL);
}

void display_init(struct display *display, struct event_base *events, const char *screen_program,
                  struct winsize size)
{
    *display = (struct display){
        events,
        replica_new(events, &(struct replica_setup){screen_program, size, answer_query, display}),
        .master = -EBADF,
        .slave = -EBADF,
        .terminal_fd = -EBADF,
        .keys_fd = -EBADF,
        .redrawn = evtimer_new(events, on_redrawn, display),
        .patience = evtimer_new(events, on_patience_over, display)};
}

void display_start(struct display *display, const int ends[2])
{
    display->master = ends[0];
    display->slave = ends[1];
    fcntl(display->master, F_SETFL, O_NONBLOCK);
    set_drawing(display, false);
}

static void rewrite_keys(void *owner, struct span bytes, struct buf *out)
{
    struct display *display = owner;
    paste_filter_pass(display->paste, bytes, terminal_modes_suggest_agent(&display->filter.modes),
                      out);
}

void display_attach(struct display *display, const struct holder_request *request, int fds[2],
                    bool may_lag)
{
    display->terminal_fd = take_fd(&fds[0]);
    display->keys_fd = take_fd(&fds[1]);
    display->never_blocks = fcntl(display->terminal_fd, F_GETFL) & O_NONBLOCK;
    display->may_lag = may_lag;
    display->caught_up =
        event_new(display->events, display->terminal_fd, EV_WRITE, on_caught_up, display);
    display->filter.single_byte = request->single_byte;
    display->filter.maybe_gnu_screen = request->maybe_gnu_screen;
    if (request->single_byte) {
        buf_truncate(&display->partial, 0);
    }
    fcntl(display->keys_fd, F_SETFL, O_NONBLOCK);
    display->keys =
        (struct relay){.rewrite = display->paste ? rewrite_keys : NULL, .owner = display};
    relay_start(&display->keys, display->events, display->keys_fd, display->master);
    set_drawing(display, true);
    set_size(display, request->size);
    if (display->missed) {
        paint(display);
    }
}

void display_resize(struct display *display, struct winsize size)
{
    set_size(display, size);
    relay_pause(&display->screen, false);
}

void display_allow_lag(struct display *display)
{
    display->may_lag = true;
    wait_for_terminal(display);
}

bool display_is_busy(struct display *display)
{
    struct pollfd master = {display->master, .events = POLLIN};
    relay_pause(&display->screen, false);
    return display->drawing && display->screen.from >= 0 &&
           (display->screen.queue.len > 0 ||
            (poll(&master, 1, 0) > 0 && (master.revents & POLLIN)));
}

void display_pause(struct display *display)
{
    relay_drain(&display->screen, true);
    if (display->screen.failure) {
        set_drawing(display, false);
        event_add(display->caught_up, NULL);
    }
    relay_pause(&display->screen, display->drawing);
}

bool display_interject(struct display *display, struct span bytes)
{
    if (display->drawing) {
        relay_add(&display->screen, bytes);
        wait_for_terminal(display);
    }
    return display->drawing;
}

/* Returns whether the terminal took all. */
static bool close_terminal(struct display *display, bool tidy, struct span last_words)
{
    AUTO_BUF struct buf words = {0};
    if (!display->drawing) {
        set_drawing(display, true);
        buf_add_text(&words, CANCEL);
    }
    tidy |= words.len > 0;
    if (tidy || display->painted) {
        add_undoing(display, &words);
    }
    buf_add_text(&words, tidy ? TERMINAL_FRESH_LINE : "");
    buf_add(&words, last_words);
    relay_add(&display->screen, buf_span(&words));
    display->flushing = true;
    relay_drain(&display->screen, true);
    display->flushing = false;
    bool took_all = !display->screen.failure;
    set_drawing(display, false);
    event_del(display->patience);
    event_clear(&display->caught_up);
    relay_clear(&display->keys);
    fd_close(&display->keys_fd);
    fd_close(&display->terminal_fd);
    return took_all;
}

/* What was typed before the detach key is the command's, as far as that takes it now. */
static void pass_last_keys(struct display *display)
{
    relay_drain(&display->keys, true);
    if (display->paste) {
        paste_filter_restart(display->paste);
    }
}

bool display_detach(struct display *display, struct span last_words)
{
    pass_last_keys(display);
    display->missed = true;
    return close_terminal(display, true, last_words);
}

void display_finish(struct display *display, bool tidy)
{
    if (display->master < 0) {
        return;
    }
    relay_drain(&display->screen, true);
    if (display->screen.failure) {
        set_drawing(display, false);
        relay_drain(&display->screen, true);
        display->missed = true;
    }
    if (display->terminal_fd >= 0) {
        close_terminal(display, tidy, buf_span(&display->partial));
    }
}

void display_clear(struct display *display)
{
    relay_clear(&display->screen);
    event_clear(&display->patience);
    event_clear(&display->redrawn);
    replica_free(display->replica);
    screen_filter_clear(&display->filter);
    buf_clear(&display->partial);
    fd_close(&display->master);
    fd_close(&display->slave);
}
