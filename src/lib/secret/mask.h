/* Puts placeholders where a text holds real keys. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/buf.h"

/* Anything shorter turns up in other text by chance. */
#define SOUGHT_BYTES_MIN 8

struct key_mask {
    const char *env;
    const char *placeholder;
    struct span value;
};

struct key_masks {
    struct key_mask *items;
    size_t len;
    size_t cap;
};

/* Adds `text` with placeholders for its keys, and returns the name of one of those, or NULL. */
const char *key_masks_apply(const struct key_masks *masks, struct span text, struct buf *out);
