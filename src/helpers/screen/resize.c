/* Gives a grid another size, as tmux, kitty and VTE do. Runs in ringfort-screen. */
#include "helpers/screen/grid.h"

/* The history and the first screen, wrapped at the new width. */
struct reflow {
    int columns;
    struct arena arena;
    LIST_OF(struct grid_line) lines;
    size_t top; /* the line that holds the start of the old screen */
    size_t cursor_line;
    int cursor_column;
};

static struct grid_line *last_line(const struct reflow *reflow)
{
    return &reflow->lines.items[reflow->lines.len - 1];
}

static void add_line(struct reflow *reflow)
{
    list_add(&reflow->arena, reflow->lines, (struct grid_line){0});
}

static void add_cell(struct grid_line *line, struct grid_cell cell)
{
    line_extend(line, line->len + 1);
    line->cells[line->len - 1] = cell;
}

static void mark_cursor(struct reflow *reflow, int beyond)
{
    reflow->cursor_line = reflow->lines.len - 1;
    reflow->cursor_column =
        MIN(last_line(reflow)->len + beyond, reflow->columns - (int)(beyond > 0));
}

/* `cursor` is a column of `line`, or negative. */
static void add_text(struct reflow *reflow, const struct grid_line *line, int cursor)
{
    int len = line_text_len(line);
    for (int i = 0; i < len; i++) {
        bool wide = i + 1 < len && line->cells[i + 1].glyph == GLYPH_RIGHT_HALF;
        if (last_line(reflow)->len + wide >= reflow->columns) {
            last_line(reflow)->wrapped = true;
            add_line(reflow);
        }
        if (i == cursor) {
            mark_cursor(reflow, 0);
        }
        add_cell(last_line(reflow), line->cells[i]);
    }
    if (cursor >= len) {
        mark_cursor(reflow, cursor - len);
    }
}

static void wrap_anew(struct reflow *reflow, const struct grid *grid, struct grid_position cursor)
{
    size_t count = grid->history_len + (size_t)grid->rows;
    add_line(reflow);
    bool flowed = true;
    for (size_t i = 0; i < count; i++) {
        const struct grid_line *line = grid_line_at(grid, i);
        if (!flowed) {
            add_line(reflow);
        }
        reflow->top = i == grid->history_len ? reflow->lines.len - 1 : reflow->top;
        add_text(reflow, line, i == grid->history_len + (size_t)cursor.row ? cursor.column : -1);
        flowed = line_flows(line, i + 1 < count ? grid_line_at(grid, i + 1) : NULL, grid->columns);
        /* A background that was erased to stays on its line. */
        for (int k = line_text_len(line);
             !flowed && k < line->len && last_line(reflow)->len < reflow->columns; k++) {
            add_cell(last_line(reflow), line->cells[k]);
        }
    }
}

/* Empty lines at the bottom give way before the top does, and the cursor stays on the screen. */
static void resize_first(struct grid *to, const struct grid *from, struct grid_position *cursor)
{
    struct reflow reflow = {.columns = to->columns};
    wrap_anew(&reflow, from, *cursor);
    size_t rows = (size_t)to->rows;
    while (reflow.lines.len > reflow.cursor_line + rows ||
           (reflow.lines.len > MAX(reflow.top + rows, reflow.cursor_line + 1) &&
            last_line(&reflow)->len == 0)) {
        free(reflow.lines.items[--reflow.lines.len].cells);
    }
    size_t top = reflow.lines.len - MIN(reflow.lines.len, rows);
    for (size_t i = 0; i < reflow.lines.len; i++) {
        struct grid_line *line = &reflow.lines.items[i];
        if (i < top) {
            grid_remember(to, line);
            free(line->cells);
        } else {
            to->screens[0][i - top] = *line;
        }
    }
    *cursor = (struct grid_position){(int)(reflow.cursor_line - top), reflow.cursor_column};
    arena_clear(&reflow.arena);
}

static void resize_second(struct grid *to, struct grid *from, struct grid_position *cursor)
{
    int top = MAX(cursor->row + 1 - to->rows, 0);
    for (int row = 0; row < MIN(to->rows, from->rows - top); row++) {
        struct grid_line *line = &to->screens[1][row];
        *line = from->screens[1][top + row];
        from->screens[1][top + row] = (struct grid_line){0};
        line_erase(line, to->columns, GRID_COLUMNS_MAX, 0);
    }
    *cursor = (struct grid_position){cursor->row - top, MIN(cursor->column, to->columns - 1)};
}

void grid_resize(struct grid *grid, int rows, int columns, struct grid_position cursors[2])
{
    struct grid resized;
    grid_init(&resized, rows, columns);
    resize_first(&resized, grid, &cursors[0]);
    resize_second(&resized, grid, &cursors[1]);
    resized.atoms = grid->atoms;
    resized.atom_bytes_max = grid->atom_bytes_max;
    grid->atoms = (struct atoms){0};
    grid_clear(grid);
    *grid = resized;
}
