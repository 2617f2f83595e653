/* What a command has changed in its terminal, besides what the screen shows: enough to take the
 * changes back, and to make them again in another terminal. */
#pragma once

#include "lib/base/buf.h"

#define MODES_KEYBOARD_DEPTH 16
#define MODES_TITLE_DEPTH 4
#define MODES_TEXT_BYTES 256

/* Ends what terminal_modes_redo began by saving the terminal's own title. */
#define TERMINAL_TITLE_POP "\033[23;0t"
/* Leaves the cursor on an empty line, with nothing beneath. */
#define TERMINAL_FRESH_LINE "\r\n\033[J"

/* kitty's keyboard protocol. The first entry is what holds with nothing pushed. */
struct keyboard_stack {
    uint8_t flags[MODES_KEYBOARD_DEPTH];
    uint8_t depth;
};

/* Zero is a terminal that nothing has changed. It holds no pointer, so it may be copied. */
struct terminal_modes {
    uint32_t named; /* a bit for each private mode that has been set or reset */
    uint32_t set;
    bool second_screen;
    bool keypad;
    bool insert;
    bool line_drawing[2]; /* is the character set G0, or G1 */
    bool palette_changed;
    bool progress_shown;
    uint8_t cursor_shape;
    uint8_t modify_other_keys;
    struct keyboard_stack keyboards[2]; /* each screen has its own */
    uint8_t title_depth;
    char titles[MODES_TITLE_DEPTH][MODES_TEXT_BYTES];
    char colours[3][MODES_TEXT_BYTES]; /* of the text, the background and the cursor */
};

/* A sequence that the escape filter has passed. `introducer` is the byte after ESC, or zero where
 * that is a part of `body`. */
void terminal_modes_note(struct terminal_modes *modes, uint8_t introducer, struct span body);
/* 1 if the private mode is on, 0 if it is off, and -ENOENT if it is not one that is followed. */
int terminal_modes_get(const struct terminal_modes *modes, unsigned number);
/* Whether the program takes bracketed pastes, and has not sent terminfo's smkx, which editors and
 * pagers do. */
bool terminal_modes_suggest_agent(const struct terminal_modes *modes);

/* Adds what takes the changes back. */
void terminal_modes_undo(const struct terminal_modes *modes, struct buf *out);
/* These two make them again. The first leaves the first screen, if the command has. */
void terminal_modes_redo_screen(const struct terminal_modes *modes, struct buf *out);
void terminal_modes_redo(const struct terminal_modes *modes, struct buf *out);

#define CONTROL_NUMBERS_MAX 32
#define CONTROL_NUMBER_MAX 9999

/* What follows ESC [, taken apart. Numbers beyond the limits are left out, or cut down. */
struct control_sequence {
    char leader; /* one of <=>?, or zero */
    size_t count;
    uint16_t numbers[CONTROL_NUMBERS_MAX]; /* zero where there is none */
    uint32_t after_colon;                  /* a bit for each that belongs to the one before */
    struct span function;
};

struct control_sequence control_sequence_of(struct span body);
