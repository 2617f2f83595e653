/* How text looks. libvterm has a pen too, but no version of it knows dim text, which every agent
 * uses, or the colour of an underline. */
#pragma once

#include "launch/terminal/modes.h"

/* Zero is plain text. It has no padding, so that it can be compared as bytes. */
struct pen {
    uint32_t foreground;
    uint32_t background;
    uint32_t underline_colour;
    uint16_t underline; /* its kind, as in 4:3 */
    uint16_t attributes;
};

/* The numbers of a sequence that ends in m. */
void pen_change(struct pen *pen, const struct control_sequence *sequence);
/* Adds the sequences that turn any pen into this one. */
void pen_write(const struct pen *pen, struct buf *out);
