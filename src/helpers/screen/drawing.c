/* What libvterm calls to change the cells. Runs in ringfort-screen. libvterm's positions come of a
 * sandbox's numbers, so they are checked again. */
#include "helpers/screen/emulator.h"

#define CLUSTER_BYTES_MAX 64

void emulator_add_glyph(const struct emulator *emulator, uint32_t glyph, struct buf *out)
{
    if (glyph >= GLYPH_CLUSTER) {
        buf_add(out, grid_atom_text(&emulator->grid, glyph - GLYPH_CLUSTER));
    } else if (glyph >= 0x80) {
        int more = 1 + (glyph >= 0x800) + (glyph >= 0x10000);
        buf_add_u8(out, (uint8_t)(0xff80U >> more | glyph >> 6 * more));
        while (more-- > 0) {
            buf_add_u8(out, (uint8_t)(0x80 | (glyph >> 6 * more & 0x3f)));
        }
    } else if (glyph != GLYPH_RIGHT_HALF) {
        buf_add_u8(out, glyph == GLYPH_NONE ? ' ' : (uint8_t)glyph);
    }
}

void emulator_add_mark(struct emulator *emulator, uint32_t mark)
{
    struct grid_position at = emulator_cursor(emulator);
    struct grid_line *line = &emulator->lines[at.row];
    if (at.column == 0 || at.column > line->len) {
        return;
    }
    struct grid_cell *cell = &line->cells[at.column - 1];
    cell = cell->glyph == GLYPH_RIGHT_HALF ? &line->cells[at.column - 2] : cell;
    AUTO_BUF struct buf text = {0};
    emulator_add_glyph(emulator, cell->glyph, &text);
    emulator_add_glyph(emulator, mark, &text);
    if (text.len <= CLUSTER_BYTES_MAX) {
        cell->glyph = GLYPH_CLUSTER + grid_atom(&emulator->grid, buf_span(&text));
    }
}

/* A style is a pen's bytes and then a link, or nothing for plain text. */
static uint32_t style_of(struct emulator *emulator, const struct pen *pen, struct span link)
{
    if (link.len == 0) {
        bool plain = span_equal(BYTES_OF(*pen), BYTES_OF((struct pen){0}));
        return plain ? 0 : grid_atom(&emulator->grid, BYTES_OF(*pen));
    }
    AUTO_BUF struct buf text = {0};
    buf_add(&text, BYTES_OF(*pen));
    buf_add(&text, link);
    return grid_atom(&emulator->grid, buf_span(&text));
}

/* libvterm tells of a wrap only by drawing at the left when the cursor was at the right. */
static void note_wrap(struct emulator *emulator, int row)
{
    struct grid *grid = &emulator->grid;
    if (row > 0) {
        emulator->lines[row - 1].wrapped = true;
    } else if (!emulator->second_screen && grid->history_len > 0) {
        grid_line_at(grid, grid->history_len - 1)->wrapped = true;
    }
}

/* The line, ready for the cells from `at` up to `end` to be written in the current style. */
static struct grid_line *prepare(struct emulator *emulator, VTermPos at, int end)
{
    if (emulator->style == STYLE_UNKNOWN) {
        emulator->style = style_of(emulator, &emulator->pen, buf_span(&emulator->link));
    }
    struct grid_line *line = &emulator->lines[at.row];
    line_split(line, at.col);
    line_split(line, end);
    line_extend(line, end);
    return line;
}

void emulator_add_ascii(struct emulator *emulator, struct grid_position at, struct span text)
{
    VTermPos start = {at.row, at.column};
    struct grid_cell *cells =
        &prepare(emulator, start, at.column + (int)text.len)->cells[at.column];
    for (size_t i = 0; i < text.len; i++) {
        cells[i] = (struct grid_cell){(uint8_t)text.data[i], emulator->style};
    }
    emulator->last_glyph = (VTermPos){at.row, at.column + (int)text.len - 1};
}

static int put_glyph(VTermGlyphInfo *info, VTermPos at, void *owner)
{
    struct emulator *emulator = owner;
    int columns = emulator->grid.columns;
    int end = at.col + MIN(info->width, 2);
    if (at.row < 0 || at.row >= emulator->grid.rows || at.col < 0 || end <= at.col ||
        end > columns) {
        return 1;
    }
    if (at.col == 0 && emulator->column >= columns - 1) {
        note_wrap(emulator, at.row);
    }
    uint32_t glyph = emulator->character ? emulator->character : info->chars[0];
    struct grid_line *line = prepare(emulator, at, end);
    line->cells[end - 1] = (struct grid_cell){GLYPH_RIGHT_HALF, emulator->style};
    line->cells[at.col] = (struct grid_cell){glyph, emulator->style};
    emulator->last_glyph = at;
    emulator->column = end;
    emulator->wrap_pending = end == columns;
    return 1;
}

static int move_cursor(VTermPos to, UNUSED VTermPos from, UNUSED int visible, void *owner)
{
    struct emulator *emulator = owner;
    emulator->wrap_pending &= vterm_pos_cmp(to, emulator->last_glyph) == 0;
    emulator->column = emulator->wrap_pending ? emulator->grid.columns : to.col;
    return 1;
}

static bool is_within(const struct grid *grid, VTermRect area)
{
    return area.start_row >= 0 && area.start_row < area.end_row && area.end_row <= grid->rows &&
           area.start_col >= 0 && area.start_col < area.end_col && area.end_col <= grid->columns;
}

static int erase(VTermRect area, UNUSED int selective, void *owner)
{
    struct emulator *emulator = owner;
    if (!is_within(&emulator->grid, area)) {
        return 1;
    }
    struct pen background = {.background = emulator->pen.background};
    uint32_t style = background.background ? style_of(emulator, &background, span_of("")) : 0;
    for (int row = area.start_row; row < area.end_row; row++) {
        line_erase(&emulator->lines[row], area.start_col, area.end_col, style);
        emulator->lines[row].wrapped &= area.end_col < emulator->grid.columns;
    }
    return 1;
}

static int move_cells(VTermRect to, VTermRect from, void *owner)
{
    struct emulator *emulator = owner;
    if (!is_within(&emulator->grid, to) || !is_within(&emulator->grid, from)) {
        return 1;
    }
    int count = MIN(to.end_row - to.start_row, from.end_row - from.start_row);
    int width = MIN(to.end_col - to.start_col, from.end_col - from.start_col);
    struct grid_cell moved[GRID_COLUMNS_MAX];
    for (int i = 0; i < count; i++) {
        int row = to.start_row <= from.start_row ? i : count - 1 - i;
        struct grid_line *source = &emulator->lines[from.start_row + row];
        struct grid_line *target = &emulator->lines[to.start_row + row];
        line_extend(source, from.end_col);
        line_split(source, from.start_col);
        line_split(source, from.start_col + width);
        memcpy(moved, &source->cells[from.start_col], (size_t)width * sizeof *moved);
        line_extend(target, to.end_col);
        line_split(target, to.start_col);
        line_split(target, to.start_col + width);
        memcpy(&target->cells[to.start_col], moved, (size_t)width * sizeof *moved);
    }
    return 1;
}

/* Whole lines change places. libvterm turns any other scroll into moves and erasures. */
static int scroll(VTermRect area, int up, int left, void *owner)
{
    struct emulator *emulator = owner;
    struct grid *grid = &emulator->grid;
    if (left || area.start_col > 0 || area.end_col < grid->columns || !is_within(grid, area)) {
        return 0;
    }
    struct grid_line *lines = &emulator->lines[area.start_row];
    size_t others = (size_t)(area.end_row - area.start_row - 1);
    bool to_history = area.start_row == 0 && !emulator->second_screen && !emulator->deleting;
    for (int i = 0; i < abs(up); i++) {
        struct grid_line leaving = lines[up > 0 ? 0 : others];
        if (up > 0 && to_history) {
            grid_remember(grid, &leaving);
        }
        memmove(&lines[up < 0], &lines[up > 0], others * sizeof *lines);
        lines[up > 0 ? others : 0] = (struct grid_line){leaving.cells, .cap = leaving.cap};
    }
    if (emulator->pen.background) {
        area.start_row = up > 0 ? area.end_row - up : area.start_row;
        area.end_row = area.start_row + abs(up);
        erase(area, false, emulator);
    }
    return 1;
}

const VTermStateCallbacks emulator_drawing = {
    .putglyph = put_glyph,
    .movecursor = move_cursor,
    .scrollrect = scroll,
    .moverect = move_cells,
    .erase = erase,
};
