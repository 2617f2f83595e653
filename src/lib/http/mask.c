/* Masks echoed keys. Runs in the gateway, on bytes from the network. */
#include "lib/http/mask.h"

#include "lib/base/base64.h"
#include "lib/base/percent.h"

/* So short a start is as likely chance, and holding it would stall a stream. If the rest of the key
 * does follow, that rest is masked. */
#define HELD_MIN 4

static void add_form(struct arena *arena, struct strings *forms, struct buf *form)
{
    if (!strings_contain(forms, buf_string(form))) {
        strings_add(arena, forms, arena_strdup(arena, buf_string(form)));
    }
    buf_truncate(form, 0);
}

void mask_add_forms(struct arena *arena, struct strings *forms, struct span key)
{
    AUTO_BUF struct buf form = {0};
    if (key.len < MASK_KEY_MIN) {
        return;
    }
    buf_add(&form, key);
    add_form(arena, forms, &form);
    percent_add(&form, key);
    add_form(arena, forms, &form);
    struct reader in = reader_of(key);
    for (uint8_t c; read_u8(&in, &c);) {
        buf_add_text(&form, c == '/' || c == '"' || c == '\\' ? "\\" : "");
        buf_add_u8(&form, c);
    }
    add_form(arena, forms, &form);
    for (size_t shift = 0; shift < 3; shift++) {
        AUTO_BUF struct buf shifted = {0};
        buf_add_bytes(&shifted, "\0\0", shift);
        buf_add(&shifted, key);
        base64_add(&form, buf_span(&shifted));
        /* Just the characters whose six bits all come from the key. */
        buf_truncate(&form, shifted.len * 8 / 6);
        buf_drop(&form, (shift * 8 + 5) / 6);
        add_form(arena, forms, &form);
    }
}

void mask_add_hex_form(struct arena *arena, struct strings *forms, struct span key)
{
    AUTO_BUF struct buf form = {0};
    struct reader in = reader_of(key);
    for (uint8_t c; read_u8(&in, &c);) {
        buf_printf(&form, "%s%02x", form.len > 0 ? " " : "", c);
    }
    if (key.len >= MASK_KEY_MIN) {
        add_form(arena, forms, &form);
    }
}

void mask_text(const struct strings *forms, struct buf *text)
{
    list_each (form, *forms) {
        struct span wanted = span_of(*form);
        struct reader in = reader_of(buf_span(text));
        for (struct span before; read_until_text(&in, wanted, &before);) {
            memset((char *)before.data + before.len, MASK_BYTE, wanted.len);
        }
    }
}

/* The length of the longest end of `text` that a form begins with. */
static size_t open_end(const struct strings *forms, struct span text)
{
    size_t longest = 0;
    list_each (form, *forms) {
        struct reader in = reader_of(text);
        best_effort(read_skip(&in, text.len - MIN(text.len, strlen(*form) - 1)));
        for (struct span skipped; read_until(&in, **form, &skipped);) {
            if (memcmp(in.rest.data, &(*form)[1], in.rest.len) == 0) {
                longest = MAX(longest, in.rest.len + 1);
                break;
            }
        }
    }
    return longest;
}

void mask_piece(struct mask *mask, const struct strings *forms, struct buf *piece, bool last)
{
    buf_move(&mask->tail, piece);
    buf_move(piece, &mask->tail);
    mask_text(forms, piece);
    size_t open = last ? 0 : open_end(forms, buf_span(piece));
    size_t settled = MAX(mask->passed, piece->len - (open < HELD_MIN ? 0 : open));
    size_t held = piece->len - settled;
    struct reader end = reader_of(buf_span(piece));
    best_effort(read_skip(&end, piece->len - open));
    buf_add(&mask->tail, end.rest);
    buf_truncate(piece, settled);
    buf_drop(piece, mask->passed);
    mask->passed = open - held;
}
