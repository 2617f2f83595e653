/* Follows the sandbox's output just far enough to know when it is between two things (ECMA-48
 * section 5). Runs in the supervisor. A sandbox that misleads it garbles only its own screen. */
#include "supervisor/terminal.h"

#define ESCAPE 0x1b
#define CANCEL 0x18

static enum screen_state step(enum screen_state state, uint8_t c)
{
    if (c == CANCEL) {
        return SCREEN_TEXT;
    }
    if (state == SCREEN_STRING) {
        return c == '\a' ? SCREEN_TEXT : state;
    }
    if (state == SCREEN_SEQUENCE) {
        return c >= '@' ? SCREEN_TEXT : state;
    }
    if (c < '0') {
        return state;
    }
    return c == '[' ? SCREEN_SEQUENCE : strchr("]PX^_", c) ? SCREEN_STRING : SCREEN_TEXT;
}

static bool ends_within_character(struct span output)
{
    for (size_t back = 1; back <= MIN(output.len, 3); back++) {
        uint8_t c = (uint8_t)output.data[output.len - back];
        if ((c & 0xc0) != 0x80) {
            return back < (c >= 0xf0 ? 4U : c >= 0xe0 ? 3U : c >= 0xc0 ? 2U : 1U);
        }
    }
    return false;
}

/* An escape ends whatever came before it, so only the bytes after the last one count. */
enum screen_state screen_state_after(enum screen_state state, struct span output)
{
    const char *escape = memrchr(output.data, ESCAPE, output.len);
    struct reader in = reader_of(output);
    if (escape && read_skip(&in, (size_t)(escape - output.data) + 1)) {
        state = SCREEN_ESCAPE;
    }
    for (uint8_t c; state >= SCREEN_ESCAPE && read_u8(&in, &c);) {
        state = step(state, c);
    }
    return state >= SCREEN_ESCAPE          ? state
           : ends_within_character(output) ? SCREEN_CHARACTER
                                           : SCREEN_TEXT;
}
