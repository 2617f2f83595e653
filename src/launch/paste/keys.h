/* Watches what the person's terminal sends for a paste, and puts the path that an image has inside
 * in its place. Agents take such a path for the image, so the sandbox needs no display.
 *
 * Only Ctrl-V and a bracketed paste count. No answer to a query that the screen filter lets through
 * can look like either, so this must not be used where output can bypass that filter. */
#pragma once

#include "launch/paste/keystroke.h"
#include "lib/base/buf.h"

enum paste_state {
    PASTE_KEYS,
    PASTE_HOLDING, /* the text of a paste, which may yet turn out to be paths */
    PASTE_PASSING, /* the rest of a paste */
};

struct paste_filter {
    /* Given. Brings in the image at `path`, or with NULL the clipboard's. Returns its path inside,
     * or NULL if what was sent is to stay as it is. */
    const char *(*fetch)(void *owner, const char *path);
    void *owner;

    enum paste_state state;
    struct buf held;
    struct keystrokes keys;
};

/* Adds to `out` what the sandbox is to get. No key is held back, so a Ctrl-V whose sequence comes
 * in two pieces stays a key. Unless the program `takes_images`, all passes as it is. */
void paste_filter_pass(struct paste_filter *filter, struct span bytes, bool takes_images,
                       struct buf *out);
/* For the keys of another terminal. */
void paste_filter_restart(struct paste_filter *filter);
void paste_filter_clear(struct paste_filter *filter);
