/* Makes an agent's text safe for an editor to show. */
#pragma once

#include "lib/base/buf.h"

/* An editor that renders Markdown fetches each image's address from the host, and the address can
 * carry anything that the agent has read. So a space goes into what would give an image an address.
 * Code blocks are no exception, since parsers disagree on where one ends. Ordinary code, such as
 * `vec![1]` and `<img src="a.png">`, is kept because it could fetch nothing outside one either. */
struct markdown {
    struct buf held; /* the end of the text so far, which only what follows can decide */
    size_t depth;    /* of brackets, from the `![` that is still open */
    bool unsure;     /* a `]` since then may have been no bracket */
    bool line_is_blank;
};

void display_add_markdown(struct buf *out, struct span text, struct markdown *state);
/* Adds what is held, and clears the state. With `joined`, the editor may put any text after it. */
void display_end_markdown(struct buf *out, struct markdown *state, bool joined);
/* For the editor's terminal emulator, which could be made to set the clipboard: of all control
 * sequences, only colours are kept. */
void display_add_terminal(struct buf *out, struct span text);
