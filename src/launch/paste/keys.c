/* See keys.h. Runs in the confined command that the person started. The sandbox has chosen the
 * terminal's modes, and the queries that it answers. */
#include "launch/paste/keys.h"

#include "launch/paste/paths.h"

#define ESC 0x1b

static void release_paths(struct paste_filter *filter, struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    struct reader in = reader_of(buf_span(&filter->held));
    struct pasted_paths paths = pasted_paths_find(&arena, in.rest);
    list_each (pasted, paths) {
        const char *inside = filter->fetch(filter->owner, pasted->path);
        struct span before;
        if (read_until_text(&in, pasted->source, &before)) {
            buf_add(out, before);
            buf_add(out, inside ? span_of(inside) : pasted->source);
        }
    }
    buf_add(out, in.rest);
    buf_truncate(&filter->held, 0);
}

/* Returns whether the byte is held. The text ends at the ESC of the closing bracket. */
static bool hold(struct paste_filter *filter, uint8_t c, struct buf *out)
{
    if ((c >= ' ' || is_white_space(c)) && filter->held.len < PASTE_TEXT_BYTES_MAX) {
        buf_add_u8(&filter->held, c);
        return true;
    }
    if (c == ESC) {
        release_paths(filter, out);
    }
    buf_move(out, &filter->held);
    filter->state = PASTE_PASSING;
    return false;
}

void paste_filter_pass(struct paste_filter *filter, struct span bytes, bool takes_images,
                       struct buf *out)
{
    struct reader in = reader_of(bytes);
    for (uint8_t c; read_u8(&in, &c);) {
        if (filter->state == PASTE_HOLDING && hold(filter, c, out)) {
            continue;
        }
        buf_add_u8(out, c);
        struct span key = keystrokes_add(&filter->keys, c);
        const char *inside;
        if (filter->state == PASTE_PASSING) {
            filter->state = filter->keys.in_paste ? PASTE_PASSING : PASTE_KEYS;
        } else if (filter->keys.in_paste) {
            filter->state = takes_images ? PASTE_HOLDING : PASTE_PASSING;
        } else if (takes_images && keystroke_is_ctrl(key, 'v') &&
                   key.len <= bytes.len - reader_left(&in) &&
                   (inside = filter->fetch(filter->owner, NULL))) {
            buf_truncate(out, out->len - key.len);
            buf_printf(out, PASTE_START "%s" PASTE_END, inside);
        }
    }
}

void paste_filter_restart(struct paste_filter *filter)
{
    paste_filter_clear(filter);
    *filter = (struct paste_filter){filter->fetch, .owner = filter->owner};
}

void paste_filter_clear(struct paste_filter *filter)
{
    buf_clear(&filter->held);
}
