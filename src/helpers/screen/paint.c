/* Writes the cells out again, for a terminal or as text. Runs in ringfort-screen. Wrapped lines are
 * written as one, so that the terminal wraps them itself, and can join them when it is resized or
 * text is copied. */
#include "helpers/screen/emulator.h"

/* Cells that take turns with two long links would be painted as gigabytes. The holder takes 64 MiB.
 */
#define HISTORY_BYTES_MAX (32 * MIB)
#define LINKED_BYTES_MAX (48 * MIB) /* what is painted after these has no links */
#define STYLE_BYTES 48              /* about the most that a change adds to its atom's size */

struct painter {
    const struct emulator *emulator;
    struct buf *out;
    uint32_t style;
    struct span link;
};

static void set_link(struct painter *painter, struct span link)
{
    link.len = painter->out->len < LINKED_BYTES_MAX ? link.len : 0;
    if (!span_equal(link, painter->link)) {
        buf_add_text(painter->out, "\033]");
        buf_add(painter->out, link.len > 0 ? link : span_of("8;;"));
        buf_add_text(painter->out, "\033\\");
        painter->link = link;
    }
}

static void set_style(struct painter *painter, uint32_t style)
{
    if (style != painter->style) {
        struct reader in = reader_of(grid_atom_text(&painter->emulator->grid, style));
        struct pen pen = {0};
        best_effort(read_bytes(&in, sizeof pen, &pen));
        pen_write(&pen, painter->out);
        set_link(painter, in.rest);
        painter->style = style;
    }
}

static void paint_cells(struct painter *painter, const struct grid_line *line, int from, int to)
{
    for (int i = from; i < to; i++) {
        set_style(painter, line->cells[i].style);
        emulator_add_glyph(painter->emulator, line->cells[i].glyph, painter->out);
    }
}

/* What is blank up to the edge is erased, so that it does not become spaces. A line that a wrap
 * began may have been given the background of the moment, and is erased too. */
static void paint_line(struct painter *painter, const struct grid_line *line, bool flowed)
{
    int columns = painter->emulator->grid.columns;
    uint32_t blank = line->len == columns ? line->cells[columns - 1].style : 0;
    int len = line->len;
    while (len > 0 && line->cells[len - 1].glyph == GLYPH_NONE &&
           line->cells[len - 1].style == blank) {
        len--;
    }
    paint_cells(painter, line, 0, len);
    if (len < columns && (blank || flowed)) {
        set_style(painter, blank);
        buf_add_text(painter->out, "\033[K");
    }
}

static const struct grid_line *line_at(const struct grid *grid, bool second, size_t index)
{
    size_t count = (second ? 0 : grid->history_len) + (size_t)grid->rows;
    return index >= count ? NULL : second ? &grid->screens[1][index] : grid_line_at(grid, index);
}

static size_t estimate_bytes(const struct grid *grid, const struct grid_line *line)
{
    size_t bytes = line->len;
    uint32_t style = 0;
    for (size_t i = 0; i < line->len; i++) {
        struct grid_cell cell = line->cells[i];
        bytes += cell.style == style ? 0 : STYLE_BYTES + grid_atom_text(grid, cell.style).len;
        bytes +=
            cell.glyph < GLYPH_CLUSTER ? 0 : grid_atom_text(grid, cell.glyph - GLYPH_CLUSTER).len;
        style = cell.style;
    }
    return bytes;
}

static size_t oldest_to_paint(const struct grid *grid)
{
    size_t oldest = grid->history_len;
    for (size_t bytes = 0; oldest > 0 && bytes < HISTORY_BYTES_MAX;) {
        bytes += estimate_bytes(grid, grid_line_at(grid, --oldest));
    }
    return oldest;
}

/* Every row is written, so the screen comes to lie where it should from wherever the cursor was. */
static void paint_screen(struct painter *painter, bool second)
{
    const struct grid *grid = &painter->emulator->grid;
    bool flowed = false;
    size_t oldest = second ? 0 : oldest_to_paint(grid);
    const struct grid_line *line = line_at(grid, second, oldest);
    for (size_t i = oldest + 1; line; i++) {
        const struct grid_line *next = line_at(grid, second, i);
        paint_line(painter, line, flowed);
        flowed = line_flows(line, next, grid->columns);
        if (!flowed) {
            set_style(painter, 0);
            buf_add_text(painter->out, next ? "\r\n" : "");
        }
        line = next;
    }
}

static void place_cursor(struct painter *painter, struct grid_position at, const struct pen *pen)
{
    buf_printf(painter->out, "\033[%d;%dH", at.row + 1, at.column + 1);
    pen_write(pen, painter->out);
}

/* A cursor is made to wait for a wrap by writing the line's last character again. */
static void paint_cursor(struct painter *painter)
{
    const struct emulator *emulator = painter->emulator;
    struct grid_position at = emulator_cursor(emulator);
    const struct grid_line *line = &emulator->lines[at.row];
    bool waits = at.column == emulator->grid.columns && line->len == at.column;
    if (waits) {
        at.column -= 1 + (line->cells[at.column - 1].glyph == GLYPH_RIGHT_HALF);
    }
    if (emulator->margins[0] && terminal_modes_get(&emulator->filter.modes, 6) > 0) {
        at.row = MAX(at.row - emulator->margins[0] + 1, 0);
    }
    place_cursor(painter, at, &(struct pen){0});
    if (waits) {
        buf_add_text(painter->out, "\033(B\033[4l");
        paint_cells(painter, line, at.column, line->len);
        buf_add_text(painter->out, emulator->filter.modes.line_drawing[0] ? "\033(0" : "");
        buf_add_text(painter->out, emulator->filter.modes.insert ? "\033[4h" : "");
    }
    pen_write(&emulator->pen, painter->out);
    set_link(painter, buf_span(&emulator->link));
}

void emulator_paint(const struct emulator *emulator, struct buf *out)
{
    struct painter painter = {emulator, out, .link = span_of("")};
    const struct terminal_modes *modes = &emulator->filter.modes;
    buf_add_text(out, "\r\033[0m\033[J");
    paint_screen(&painter, false);
    place_cursor(&painter, emulator->saved[0].position, &emulator->saved[0].pen);
    buf_add_text(out, "\0337");
    terminal_modes_redo_screen(modes, out);
    if (emulator->second_screen) {
        buf_add_text(out, "\033[0m\033[J");
        paint_screen(&painter, true);
        place_cursor(&painter, emulator->saved[1].position, &emulator->saved[1].pen);
        buf_add_text(out, "\0337");
    }
    if (emulator->margins[0]) {
        buf_printf(out, "\033[%d;%dr", emulator->margins[0], emulator->margins[1]);
    }
    terminal_modes_redo(modes, out);
    paint_cursor(&painter);
    /* The start of a character whose rest is yet to come. */
    buf_add(out, buf_span(&emulator->text));
    buf_add_text(out, emulator->filter.state == SCREEN_AFTER_C2 ? "\xc2" : "");
}

static void trim(struct buf *text, size_t start, char c)
{
    while (text->len > start && buf_span(text).data[text->len - 1] == c) {
        buf_truncate(text, text->len - 1);
    }
}

static void add_screen_text(const struct emulator *emulator, bool second, struct buf *out)
{
    const struct grid *grid = &emulator->grid;
    size_t start = out->len;
    const struct grid_line *line;
    for (size_t i = 0; (line = line_at(grid, second, i)); i++) {
        bool flows = line_flows(line, line_at(grid, second, i + 1), grid->columns);
        int len = line_text_len(line);
        for (int k = 0; k < len; k++) {
            emulator_add_glyph(emulator, line->cells[k].glyph, out);
        }
        if (!flows) {
            trim(out, start, ' ');
            buf_add_text(out, "\n");
        }
    }
    trim(out, start, '\n');
    buf_add_text(out, out->len > start ? "\n" : "");
}

void emulator_text(const struct emulator *emulator, struct buf *out)
{
    add_screen_text(emulator, false, out);
    if (emulator->second_screen) {
        add_screen_text(emulator, true, out);
    }
}
