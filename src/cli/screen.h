/* The whole terminal, for a list that single keys act on. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/buf.h"
#include "lib/base/error.h"

#include <signal.h>
#include <termios.h>

#define SCREEN_KEY_MAX 64

struct screen {
    struct termios cooked;
    sigset_t signals_before;
    int signal_fd;
    struct buf drawn;
    pid_t restorer; /* while the terminal is raw: gives it back if we are killed */
    int restorer_fd;
};

/* A part of a row. */
struct screen_piece {
    const char *style; /* an escape sequence, or "" */
    const char *text;
    size_t width; /* it is cut or filled to this; with zero, it is as wide as it is */
};

struct screen_frame {
    struct buf text;
    size_t columns;
    size_t rows_left;
};

/* What was typed before is dropped. screen_close follows a success. */
MUST_CHECK int screen_open(struct screen *screen, struct error *err);
/* Gives the terminal back for a while, or takes it again. */
void screen_set_raw(struct screen *screen, bool raw);
/* A signal that came meanwhile takes its course here. */
void screen_close(struct screen *screen);

/* An empty one of the terminal's size. */
struct screen_frame screen_frame_new(void);
/* Escapes the text, wraps it over at most `rows_max` rows, and returns whether all of it fitted. */
bool screen_put(struct screen_frame *frame, const char *style, const char *text, size_t rows_max);
/* One row, which is escaped and cut at the window's edge. The pieces end with one without text. */
void screen_put_row(struct screen_frame *frame, const struct screen_piece *pieces);
#define SCREEN_ROW(...) ((const struct screen_piece[]){__VA_ARGS__, {0}})
/* As it would be drawn. */
NOT_NULL const char *screen_escape(struct arena *arena, const char *text);
/* Takes the frame over. */
void screen_draw(struct screen *screen, struct screen_frame *frame);

/* A key is all of one read, so pasted text is none. It is "" if the time has passed, if the screen
 * has to be drawn anew, or if one of the `others` is readable; those may be NULL, and end with a
 * zero. Ctrl-Z is dealt with here. Returns false at a signal to end, or at the end of input. */
MUST_CHECK bool screen_read_key(struct screen *screen, int timeout_ms, const int *others,
                                char out_key[SCREEN_KEY_MAX]);
