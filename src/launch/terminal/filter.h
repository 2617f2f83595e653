/* Stands between a sandbox's output and the person's terminal. Text passes. An escape sequence is
 * held until it is whole, and passes only if it is known to be harmless, so the terminal is never
 * left in the middle of one. Dropped are those that read the clipboard or the screen, that name the
 * host's files, that print, or that make the terminal type text of the sandbox's choosing. */
#pragma once

#include "launch/terminal/modes.h"

#define SCREEN_CONTROL_BYTES_MAX KIB
#define SCREEN_STRING_BYTES_MAX (32 * MIB) /* an image, or copied text */

enum screen_state {
    SCREEN_TEXT,
    SCREEN_AFTER_C2, /* in UTF-8, the C1 controls begin so */
    SCREEN_ESCAPE,
    SCREEN_CONTROL, /* after ESC [ */
    SCREEN_STRING,
    SCREEN_STRING_ESCAPE,
    SCREEN_GAP, /* between two pieces of a string that is wrapped for GNU Screen */
    SCREEN_GAP_ESCAPE,
};

/* Zero is one for a UTF-8 terminal. */
struct screen_filter {
    bool single_byte;      /* the terminal takes any byte from 0x80 to 0x9f for a control */
    bool maybe_gnu_screen; /* which hands a device control string's content to its own terminal */
    unsigned depth;        /* of tmux's wrappers */
    /* Optional. Is given each sequence that passes, as terminal_modes_note is, in place of `out`,
     * which then gets only text. It may empty `out`. */
    void (*take_sequence)(void *owner, uint8_t introducer, struct span body);
    void *owner;

    enum screen_state state;
    uint8_t owed;       /* the bytes that a UTF-8 character still lacks */
    uint8_t least_next; /* below which the next would make it overlong */
    uint8_t introducer; /* of the string: the byte after ESC */
    bool wrapped;       /* for GNU Screen */
    bool too_long;
    struct buf held;

    struct terminal_modes modes;
    bool asked_for_clipboard;
};

/* For the terminal that our environment describes. */
struct screen_filter screen_filter_for_us(void);
/* Adds to `out` what may pass. How the input is cut into pieces makes no difference. */
void screen_filter_pass(struct screen_filter *filter, struct span bytes, struct buf *out);
void screen_filter_clear(struct screen_filter *filter);

/* sequences.c. Each is given what lies between the introducer and the terminator, if it has one,
 * without control characters. */
bool screen_allows_escape(struct span sequence);
bool screen_allows_control(struct span sequence);
bool screen_allows_string(uint8_t introducer, struct span body);
/* Whether any operating system command with this number can pass. */
bool screen_knows_command(struct span number);

/* clipboard.c */
bool clipboard_is_asked_for(struct span osc_body);
/* Adds the body of an OSC 52 that copies the same text, less its control characters, and after a
 * space if a paste of it could bring in an image. False if
 * `osc_body` is anything but a request to copy. */
MUST_CHECK bool clipboard_rewrite_copy(struct span osc_body, struct buf *out);
