/* Tells keys and control sequences apart in what the person's terminal sends. */
#pragma once

#include "lib/base/span.h"

#define PASTE_START "\033[200~"
#define PASTE_END "\033[201~"

/* Zero is a fresh one. */
struct keystrokes {
    char sequence[32]; /* the escape sequence under way, from its ESC */
    size_t sequence_len;
    unsigned mouse_bytes; /* that are still to come of a report in X10's form */
    bool in_paste;        /* from the end of its opening bracket to the end of its closing one */
};

/* The key or control sequence that this byte completes, or nothing. Valid until the next call. */
struct span keystrokes_add(struct keystrokes *keys, uint8_t c);
/* Whether that is a press of Ctrl with `character`, in any of the keyboard protocols. */
bool keystroke_is_ctrl(struct span key, uint8_t character);
/* Looks for Ctrl with `character` outside a paste, and returns whether it came. `bytes` is then cut
 * down to what came before; or to the key's end, if its start was in an earlier piece. */
bool keystrokes_find_ctrl(struct keystrokes *keys, uint8_t character, struct span *bytes);
