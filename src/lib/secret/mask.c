/* See mask.h. Runs in the planner, the supervisor and `ringfort exec`, on the person's own text. */
#include "lib/secret/mask.h"

/* Consumes through the first key, the longest if several begin there. */
static const struct key_mask *read_to_key(const struct key_masks *masks, struct reader *in,
                                          struct span *out_before)
{
    const struct key_mask *first = NULL;
    list_each (each, *masks) {
        struct reader ahead = *in;
        struct span before;
        if (each->value.len >= SOUGHT_BYTES_MIN && read_until_text(&ahead, each->value, &before) &&
            (!first || before.len < out_before->len ||
             (before.len == out_before->len && each->value.len > first->value.len))) {
            first = each;
            *out_before = before;
        }
    }
    best_effort(first && read_skip(in, out_before->len + first->value.len));
    return first;
}

const char *key_masks_apply(const struct key_masks *masks, struct span text, struct buf *out)
{
    const char *found = NULL;
    struct reader in = reader_of(text);
    struct span before = {0};
    for (const struct key_mask *key; (key = read_to_key(masks, &in, &before));) {
        buf_add(out, before);
        buf_add_text(out, key->placeholder);
        found = key->env;
    }
    buf_add(out, read_rest(&in));
    return found;
}
