/* See keystroke.h. Runs in the confined command that the person started. The sandbox has chosen the
 * terminal's modes, and the queries that it answers. */
#include "launch/paste/keystroke.h"

#define ESC 0x1b
#define CONTROL_BITS 0x1f
#define MODIFIER_CTRL 4U
#define MODIFIER_LOCKS (64U | 128U)
#define NUMBER_MAX 0x10ffff

static uint64_t next_number(struct reader *in, char delimiter, uint64_t otherwise)
{
    struct span piece;
    uint64_t value;
    return read_piece(in, delimiter, &piece) && span_to_u64(piece, NUMBER_MAX, &value) ? value
                                                                                       : otherwise;
}

static bool is_only_ctrl(uint64_t modifiers)
{
    return ((modifiers - 1) & ~(uint64_t)MODIFIER_LOCKS) == MODIFIER_CTRL;
}

/* xterm's modifyOtherKeys is CSI 27 ; modifiers ; key ~. kitty's is CSI key:shifted:base ;
 * modifiers:event u, where `base` is the key's place on a Latin layout. */
bool keystroke_is_ctrl(struct span key, uint8_t character)
{
    struct reader in = reader_of(key);
    struct span first;
    struct span second;
    if (!read_literal(&in, "\033[")) {
        return key.len == 1 && (uint8_t)key.data[0] == (character & CONTROL_BITS);
    }
    if (span_contains(key, span_of("~")) && read_literal(&in, "27;")) {
        return is_only_ctrl(next_number(&in, ';', 1)) && next_number(&in, '~', 0) == character;
    }
    in = reader_of(key);
    if (!read_literal(&in, "\033[") || !read_until(&in, ';', &first) ||
        !read_until(&in, 'u', &second)) {
        return false;
    }
    struct reader codes = reader_of(first);
    uint64_t code = next_number(&codes, ':', 0);
    next_number(&codes, ':', 0);
    code = code >= 0x80 ? next_number(&codes, ':', 0) : code;
    in = reader_of(second);
    return code == character && is_only_ctrl(next_number(&in, ':', 1)) &&
           (reader_left(&in) == 0 || span_is(in.rest, "1"));
}

struct span keystrokes_add(struct keystrokes *keys, uint8_t c)
{
    if (keys->mouse_bytes > 0) {
        keys->mouse_bytes--; /* a coordinate, which some terminals let wrap round to any byte */
        return span_of("");
    }
    size_t len = keys->sequence_len;
    bool goes_on = len == 1 ? c == '[' : len > 1 && is_visible(c) && len < sizeof keys->sequence;
    len = goes_on ? len : 0;
    keys->sequence[len++] = (char)c;
    bool is_whole = goes_on ? len > 2 && c >= '@' : c != ESC;
    keys->sequence_len = is_whole ? 0 : len;
    struct span key = {keys->sequence, is_whole ? len : 0};
    keys->mouse_bytes = !keys->in_paste && span_is(key, "\033[M") ? 3 : 0;
    keys->in_paste = keys->in_paste ? !span_is(key, PASTE_END) : span_is(key, PASTE_START);
    return key;
}

bool keystrokes_find_ctrl(struct keystrokes *keys, uint8_t character, struct span *bytes)
{
    struct reader in = reader_of(*bytes);
    for (uint8_t c; read_u8(&in, &c);) {
        struct span key = keystrokes_add(keys, c);
        if (!keys->in_paste && keystroke_is_ctrl(key, character)) {
            size_t end = bytes->len - reader_left(&in);
            bytes->len = key.len <= end ? end - key.len : end;
            return true;
        }
    }
    return false;
}
