/* Overwrites keys in what a host sends back, byte for byte, so that no length changes. No I/O. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/buf.h"

/* A shorter key would turn up in ordinary text by chance. */
#define MASK_KEY_MIN 8
#define MASK_BYTE '*'

/* Adds the spellings that a server may echo `key` in: as it is, escaped for a URL or for JSON, and
 * in base64 at each of its three alignments. */
void mask_add_forms(struct arena *arena, struct strings *forms, struct span key);

/* Adds one more: its bytes in hexadecimal, with spaces between them. */
void mask_add_hex_form(struct arena *arena, struct strings *forms, struct span key);

/* For text that is whole. */
void mask_text(const struct strings *forms, struct buf *text);

/* For a stream. */
struct mask {
    struct buf tail; /* the end of what has come, if a form begins so */
    size_t passed;   /* how much of it has been passed on already */
};

/* Turns `piece` into what can be passed on now. Only an end that is four or more bytes into a form
 * is held back, until the next piece shows what it is, or until this is the `last`. */
void mask_piece(struct mask *mask, const struct strings *forms, struct buf *piece, bool last);
