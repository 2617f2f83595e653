/* A terminal that nobody looks at. libvterm moves the cursor and says what to
 * draw, erase and scroll. The cells are kept here, since its own lack attributes that agents use,
 * and before version 0.3 cannot be wrapped anew. */
#pragma once

#include "helpers/screen/grid.h"
#include "helpers/screen/pen.h"
#include "launch/terminal/filter.h"

#include <vterm.h>

#define STYLE_UNKNOWN UINT32_MAX

struct saved_cursor {
    struct grid_position position;
    struct pen pen;
};

struct emulator {
    struct screen_filter filter; /* cuts the output into text and sequences, and has the modes */
    struct buf text;             /* not yet given to libvterm */
    struct buf sequence;         /* scratch space */
    struct buf answers;          /* to queries; the owner empties it */
    VTerm *vterm;
    struct grid grid;

    bool second_screen;
    struct grid_line *lines; /* of the screen in use */
    struct pen pen;
    struct buf link; /* the body of the OSC 8 that is open */
    uint32_t style;  /* the atom of the pen and the link, or STYLE_UNKNOWN */
    struct saved_cursor saved[2];
    int margins[2]; /* the scroll region's first and last rows, from 1; or zeros */

    uint32_t character;  /* the one that libvterm is drawing a stand-in for, or zero */
    int column;          /* where the last move or character left the cursor */
    VTermPos last_glyph; /* where that character is */
    bool wrap_pending;   /* it filled the line, and the cursor has not moved since */
    bool special_text;   /* text is inserted, or may draw lines */
    bool deleting;       /* lines that leave by the top are not for the history */
};

/* The widths of characters are those of the locale. It may not be moved afterwards. */
void emulator_init(struct emulator *emulator);
void emulator_clear(struct emulator *emulator);
/* How the output is cut into pieces makes no difference. */
void emulator_feed(struct emulator *emulator, struct span output);
/* A size of zero is taken for 24 by 80. */
void emulator_resize(struct emulator *emulator, int rows, int columns);
/* Takes the modes of someone who has seen all the output. */
void emulator_adopt(struct emulator *emulator, const struct terminal_modes *modes);
/* One that waits to wrap is in the column after the last. */
struct grid_position emulator_cursor(const struct emulator *emulator);

/* drawing.c */
extern const VTermStateCallbacks emulator_drawing;
/* Visible characters and spaces that fit on the line. The cursor stays. */
void emulator_add_ascii(struct emulator *emulator, struct grid_position at, struct span text);
/* Joins a character of no width to the one before the cursor. */
void emulator_add_mark(struct emulator *emulator, uint32_t mark);
void emulator_add_glyph(const struct emulator *emulator, uint32_t glyph, struct buf *out);

/* paint.c. See replica_paint and replica_text. */
void emulator_paint(const struct emulator *emulator, struct buf *out);
void emulator_text(const struct emulator *emulator, struct buf *out);
