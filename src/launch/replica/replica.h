/* A replica of a command's screen, from which any terminal can be painted as the command left it.
 * It is kept by ringfort-screen, which is not trusted: it may die, hang or lie. One that has died
 * or hangs is replaced by one with an empty screen, and no call here fails. */
#pragma once

#include "launch/terminal/modes.h"

#include <event2/event.h>
#include <sys/ioctl.h>

#define REPLICA_PATIENCE_MS 2000 /* the longest that a call waits for any sign of progress */

struct replica;

struct replica_setup {
    const char *program; /* ringfort-screen */
    struct winsize size;
    /* Is given what a terminal would type in answer to the command's queries. */
    void (*answer)(void *owner, struct span bytes);
    void *owner;
};

/* Starts the program and does not wait for it, so call it before giving up exec. */
NOT_NULL struct replica *replica_new(struct event_base *events, const struct replica_setup *setup);
void replica_free(struct replica *replica);

/* Takes all that the escape filter has passed. Queries among it are answered unless `attached`. */
void replica_feed(struct replica *replica, struct span filtered, bool attached);
void replica_resize(struct replica *replica, struct winsize size);

/* Adds what draws the scroll-back and the screen on a terminal of the replica's size, from the line
 * that its cursor is on, and puts `modes` in force. It must go through an escape filter. Returns
 * false if output has been lost since the last painting: the command should then be made to draw
 * again. */
bool replica_paint(struct replica *replica, const struct terminal_modes *modes, struct buf *out);
/* Adds the scroll-back and the screen as lines of text, with wrapped lines joined. It is still a
 * sandbox's text. */
void replica_text(struct replica *replica, struct buf *out);
