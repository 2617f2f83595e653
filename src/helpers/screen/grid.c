/* See grid.h. Runs in ringfort-screen. What the cells hold is a sandbox's. */
#include "helpers/screen/grid.h"

#define ATOM_BYTES_MAX (8 * MIB)
#define ATOM_OVERHEAD_BYTES 128 /* its share of the table and the list */
#define LINE_GROWTH 32

void grid_init(struct grid *grid, int rows, int columns)
{
    *grid = (struct grid){rows, columns, .atom_bytes_max = ATOM_BYTES_MAX};
    grid->history_cap = (size_t)MIN(HISTORY_LINES_MAX, HISTORY_CELLS_MAX / columns);
    for (size_t i = 0; i < ARRAY_LEN(grid->screens); i++) {
        grid->screens[i] = mem_zeroed((size_t)rows * sizeof *grid->screens[i]);
    }
}

static void free_lines(struct grid_line *lines, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(lines[i].cells);
    }
    free(lines);
}

void grid_clear(struct grid *grid)
{
    free_lines(grid->screens[0], (size_t)grid->rows);
    free_lines(grid->screens[1], (size_t)grid->rows);
    free_lines(grid->history, grid->history_allocated);
    arena_clear(&grid->atoms.arena);
    *grid = (struct grid){0};
}

static uint32_t atoms_add(struct atoms *atoms, struct span text)
{
    if (text.len == 0) {
        return 0;
    }
    uint32_t *number = map_get(&atoms->numbers, text);
    if (!number) {
        char *copy = arena_alloc(&atoms->arena, text.len);
        struct span kept = {memcpy(copy, text.data, text.len), text.len};
        list_add(&atoms->arena, atoms->texts, kept);
        number = arena_alloc(&atoms->arena, sizeof *number);
        *number = (uint32_t)atoms->texts.len;
        map_put(&atoms->arena, &atoms->numbers, kept, number);
        atoms->bytes += text.len + ATOM_OVERHEAD_BYTES;
    }
    return *number;
}

uint32_t grid_atom(struct grid *grid, struct span text)
{
    return atoms_add(&grid->atoms, text);
}

struct span grid_atom_text(const struct grid *grid, uint32_t atom)
{
    return atom ? grid->atoms.texts.items[atom - 1] : span_of("");
}

static void move_atoms(const struct grid *grid, struct grid_line *line, struct atoms *to)
{
    for (size_t i = 0; i < line->len; i++) {
        struct grid_cell *cell = &line->cells[i];
        cell->style = atoms_add(to, grid_atom_text(grid, cell->style));
        if (cell->glyph >= GLYPH_CLUSTER) {
            struct span text = grid_atom_text(grid, cell->glyph - GLYPH_CLUSTER);
            cell->glyph = GLYPH_CLUSTER + atoms_add(to, text);
        }
    }
}

/* The screens keep theirs, and the history as many as fit in half the limit, newest first. */
bool grid_collect(struct grid *grid)
{
    if (grid->atoms.bytes < grid->atom_bytes_max) {
        return false;
    }
    struct atoms kept = {0};
    for (int row = 0; row < grid->rows; row++) {
        move_atoms(grid, &grid->screens[0][row], &kept);
        move_atoms(grid, &grid->screens[1][row], &kept);
    }
    size_t older = grid->history_len;
    while (older > 0 && kept.bytes < ATOM_BYTES_MAX / 2) {
        move_atoms(grid, grid_line_at(grid, --older), &kept);
    }
    grid_forget(grid, older);
    arena_clear(&grid->atoms.arena);
    grid->atoms = kept;
    grid->atom_bytes_max = kept.bytes + ATOM_BYTES_MAX / 2;
    return true;
}

static size_t ring_at(const struct grid *grid, size_t index)
{
    size_t at = grid->history_start + index;
    return at < grid->history_cap ? at : at - grid->history_cap;
}

struct grid_line *grid_line_at(const struct grid *grid, size_t index)
{
    return index < grid->history_len ? &grid->history[ring_at(grid, index)]
                                     : &grid->screens[0][index - grid->history_len];
}

void grid_forget(struct grid *grid, size_t count)
{
    grid->history_start = ring_at(grid, count);
    grid->history_len -= count;
}

void grid_remember(struct grid *grid, struct grid_line *line)
{
    grid_forget(grid, grid->history_len == grid->history_cap);
    size_t at = ring_at(grid, grid->history_len++);
    if (at == grid->history_allocated) {
        grid->history_allocated = MIN(2 * at + 16, grid->history_cap);
        grid->history = mem_resize(grid->history, grid->history_allocated * sizeof *line);
        memset(&grid->history[at], 0, (grid->history_allocated - at) * sizeof *line);
    }
    struct grid_line *slot = &grid->history[at];
    struct grid_line spare = {slot->cells, .cap = slot->cap};
    *slot = *line;
    *line = spare;
}

void line_extend(struct grid_line *line, int len)
{
    if (len > line->cap) {
        line->cap = (uint16_t)roundup(len, LINE_GROWTH);
        line->cells = mem_resize(line->cells, line->cap * sizeof *line->cells);
    }
    if (len > line->len) {
        memset(&line->cells[line->len], 0, (size_t)(len - line->len) * sizeof *line->cells);
        line->len = (uint16_t)len;
    }
}

void line_split(struct grid_line *line, int column)
{
    if (column > 0 && column < line->len && line->cells[column].glyph == GLYPH_RIGHT_HALF) {
        line->cells[column - 1].glyph = line->cells[column].glyph = GLYPH_NONE;
    }
}

void line_erase(struct grid_line *line, int from, int to, uint32_t style)
{
    line_split(line, from);
    line_split(line, to);
    if (!style && to >= line->len) {
        line->len = (uint16_t)MIN(from, line->len);
        return;
    }
    line_extend(line, to);
    for (int i = from; i < to; i++) {
        line->cells[i] = (struct grid_cell){GLYPH_NONE, style};
    }
}

int line_text_len(const struct grid_line *line)
{
    int len = line->len;
    while (len > 0 && line->cells[len - 1].glyph == GLYPH_NONE) {
        len--;
    }
    return len;
}

bool line_flows(const struct grid_line *line, const struct grid_line *next, int columns)
{
    if (!line->wrapped || !next || line_text_len(next) == 0) {
        return false;
    }
    bool wide = next->len > 1 && next->cells[1].glyph == GLYPH_RIGHT_HALF;
    return line_text_len(line) + wide >= columns;
}
