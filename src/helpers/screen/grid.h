/* The cells of a terminal's two screens, and the lines that have scrolled off the first. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/map.h"

#define GRID_ROWS_MAX 1000
#define GRID_COLUMNS_MIN 4
#define GRID_COLUMNS_MAX 2000
#define HISTORY_LINES_MAX 10000
#define HISTORY_CELLS_MAX 2000000 /* so a terminal of over 200 columns keeps fewer lines */

#define GLYPH_NONE 0
#define GLYPH_RIGHT_HALF 1     /* of a wide character */
#define GLYPH_CLUSTER 0x110000 /* plus the atom that holds a character and its marks, in UTF-8 */

struct grid_cell {
    uint32_t glyph; /* a code point, or one of the above */
    uint32_t style; /* an atom */
};

/* The cells from `len` on are blank. */
struct grid_line {
    struct grid_cell *cells;
    uint16_t len;
    uint16_t cap;
    bool wrapped; /* its text goes on in the next */
};

struct grid_position {
    int row;
    int column;
};

/* Each distinct string is kept once, and goes by a number. Zero is the empty one. */
struct atoms {
    struct arena arena;
    struct map numbers;
    LIST_OF(struct span) texts;
    size_t bytes;
};

struct grid {
    int rows;
    int columns;
    struct grid_line *screens[2];
    struct grid_line *history; /* a ring, which is allocated as far as it has been used */
    size_t history_allocated;
    size_t history_cap;
    size_t history_start;
    size_t history_len;
    struct atoms atoms;
    size_t atom_bytes_max;
};

void grid_init(struct grid *grid, int rows, int columns);
void grid_clear(struct grid *grid);

uint32_t grid_atom(struct grid *grid, struct span text);
struct span grid_atom_text(const struct grid *grid, uint32_t atom);
/* Forgets unused atoms if there are many. If it returns true, atoms have new numbers. */
bool grid_collect(struct grid *grid);

/* The history and then the first screen, counted from the oldest line. */
struct grid_line *grid_line_at(const struct grid *grid, size_t index);
/* Moves `line` to the history, and leaves an empty one. */
void grid_remember(struct grid *grid, struct grid_line *line);
void grid_forget(struct grid *grid, size_t count);

/* Lengthens the line with blanks, if it is shorter than `len`. */
void line_extend(struct grid_line *line, int len);
/* Blanks a wide character that lies on both sides of the boundary before `column`. */
void line_split(struct grid_line *line, int column);
void line_erase(struct grid_line *line, int from, int to, uint32_t style);
/* Up to its last character. */
int line_text_len(const struct grid_line *line);
/* Whether a terminal would wrap from `line` to `next` if it were given their text as one. */
bool line_flows(const struct grid_line *line, const struct grid_line *next, int columns);

/* resize.c. Wraps the first screen and the history anew, and crops the second. The cursors keep to
 * their text; one that waits to wrap is in the column after the last. */
void grid_resize(struct grid *grid, int rows, int columns, struct grid_position cursors[2]);
