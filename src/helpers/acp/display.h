/* Makes an agent's text safe for an editor to show. */
#pragma once

#include "lib/base/buf.h"

/* An editor that renders Markdown fetches each image's address from the host, and the address can
 * carry anything that the agent has read. So a space goes into whatever would open an image.
 *
 * `open` holds the end of the text before, if that could begin an image, and is left so for the
 * text that follows. */
void display_add_markdown(struct buf *out, struct span text, struct buf *open);
/* For the editor's terminal emulator, which could be made to set the clipboard: of all control
 * sequences, only colours are kept. */
void display_add_terminal(struct buf *out, struct span text);
