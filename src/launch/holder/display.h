/* The holder's side of the command's terminal. What the command prints is filtered, given to the
 * replica, and drawn on the terminal that is attached, if one is. */
#pragma once

#include "launch/paste/keys.h"
#include "launch/replica/replica.h"
#include "launch/terminal/relay.h"
#include "proto/holder.h"

struct display {
    struct event_base *events;
    struct replica *replica;
    struct paste_filter *paste; /* NULL if no image can be pasted */
    int master;
    int slave;
    struct screen_filter filter;
    struct buf partial; /* the start of a character, which no terminal has been sent yet */
    struct relay screen;
    bool flushing;         /* nothing more is read for now */
    bool missed;           /* some output has reached no terminal */
    struct winsize size;   /* of the last terminal */
    struct event *redrawn; /* gives the command that size back, after one that made it draw */

    /* Of the attached terminal. */
    int terminal_fd; /* negative if there is none */
    int keys_fd;
    struct relay keys;
    bool may_lag; /* the command does not wait for it when it takes nothing */
    bool drawing; /* it neither lags nor has hung up */
    bool painted;
    bool never_blocks;
    size_t written_before; /* when it was last found to be slow */
    struct event *patience;
    struct event *caught_up;
};

/* Starts the replica, so this comes before the holder is confined. */
void display_init(struct display *display, struct event_base *events, const char *screen_program,
                  struct winsize size);
/* Takes the master and the slave side over. */
void display_start(struct display *display, const int ends[2]);
/* Takes the terminal and the pipe of its keys over. It is painted if it has missed anything. */
void display_attach(struct display *display, const struct holder_request *request, int fds[2],
                    bool may_lag);
/* Also ends a pause. */
void display_resize(struct display *display, struct winsize size);
void display_allow_lag(struct display *display);
/* Once the command has ended: whether the loop has more to draw. It ends a pause. */
bool display_is_busy(struct display *display);
/* Draws all that there is, and then nothing more. */
void display_pause(struct display *display);
/* Adds bytes of our own between two of the command's sequences. False if nobody would see them. */
bool display_interject(struct display *display, struct span bytes);
/* Gives the terminal its own modes back, adds `last_words`, and closes it. Returns whether those
 * were written. */
bool display_detach(struct display *display, struct span last_words);
/* The command has ended: draws the rest and closes the terminal. `tidy` is as for terminal_release.
 */
void display_finish(struct display *display, bool tidy);
void display_clear(struct display *display);
