/* Hands a sandbox's output to libvterm. Runs in ringfort-screen. libvterm is given only listed
 * sequences, written anew with small numbers: it overruns an array on a 17th, and loops for ever
 * on a repeat of nothing. What it lacks, or does otherwise than terminals do, is done here. */
#include "helpers/screen/emulator.h"

#include "lib/base/utf8.h"

#include <stdio.h>
#include <wchar.h>

#define REPLACEMENT 0xfffd
#define NARROW_STAND_IN "\u00e9"
#define WIDE_STAND_IN "\u4e00"
#define LINK_BYTES_MAX (2 * KIB)

static void tell(struct emulator *emulator, struct span bytes)
{
    vterm_input_write(emulator->vterm, bytes.data, bytes.len);
}

static void tell_control(struct emulator *emulator, int first, int second, struct span function)
{
    struct buf *sequence = &emulator->sequence;
    buf_add_bytes(sequence, "\033[", 2);
    buf_add_decimal(sequence, (uint64_t)first);
    if (second) {
        buf_add_u8(sequence, ';');
        buf_add_decimal(sequence, (uint64_t)second);
    }
    buf_add(sequence, function);
    tell(emulator, buf_span(sequence));
    buf_truncate(sequence, 0);
}

static void tell_mode(struct emulator *emulator, int number)
{
    char text[16];
    bool on = terminal_modes_get(&emulator->filter.modes, (unsigned)number) > 0;
    snprintf(text, sizeof text, "\033[?%d%c", number, on ? 'h' : 'l');
    tell(emulator, span_of(text));
}

/* libvterm's widths are those of an old Unicode, and it misplaces some marks. So it gets a stand-in
 * of the width that the C library gives, which is also what the command goes by. */
static void tell_character(struct emulator *emulator, uint32_t character)
{
    int width = wcwidth((wchar_t)character);
    if (width == 0) {
        emulator_add_mark(emulator, character);
        return;
    }
    emulator->character = character;
    tell(emulator, span_of(width == 2 ? WIDE_STAND_IN : NARROW_STAND_IN));
    emulator->character = 0;
}

static bool is_printable(uint8_t c)
{
    return c >= ' ' && c < 0x7f;
}

static bool is_control(uint8_t c)
{
    return c < ' ' || c == 0x7f;
}

/* libvterm takes 250 instructions for a character. So what it would only copy to the line, short of
 * the last column, is put there at once, and it is told to move the cursor past. */
static void tell_ascii(struct emulator *emulator, struct span text)
{
    for (struct reader in = reader_of(text); reader_left(&in) > 0;) {
        struct grid_position at = emulator_cursor(emulator);
        int room = emulator->special_text ? 0 : emulator->grid.columns - 1 - at.column;
        struct span run;
        if (room > 0 && reader_left(&in) > 2 &&
            read_span(&in, MIN(reader_left(&in), (size_t)room), &run)) {
            emulator_add_ascii(emulator, at, run);
            tell_control(emulator, (int)run.len, 0, span_of("C"));
        } else if (read_span(&in, 1, &run)) {
            tell(emulator, run);
        }
    }
}

/* The last `kept` bytes stay. */
static void tell_text(struct emulator *emulator, size_t kept)
{
    size_t len = emulator->text.len - kept;
    struct reader in = reader_of((struct span){buf_span(&emulator->text).data, len});
    while (reader_left(&in) > 0) {
        uint8_t first = (uint8_t)in.rest.data[0];
        uint32_t character = REPLACEMENT;
        if (is_printable(first)) {
            tell_ascii(emulator, read_while(&in, is_printable));
        } else if (is_control(first)) {
            tell(emulator, read_while(&in, is_control));
        } else if (read_code_point(&in, &character) || read_skip(&in, 1)) {
            tell_character(emulator, character);
        }
    }
    buf_drop(&emulator->text, len);
}

struct grid_position emulator_cursor(const struct emulator *emulator)
{
    VTermPos at;
    vterm_state_get_cursorpos(vterm_obtain_state(emulator->vterm), &at);
    const struct grid *grid = &emulator->grid;
    return (struct grid_position){MAX(MIN(at.row, grid->rows - 1), 0),
                                  emulator->wrap_pending ? grid->columns
                                                         : MAX(MIN(at.col, grid->columns - 1), 0)};
}

static void move_to(struct emulator *emulator, struct grid_position at)
{
    bool from_margin = terminal_modes_get(&emulator->filter.modes, 6) > 0 && emulator->margins[0];
    int row = at.row + 1 - (from_margin ? emulator->margins[0] - 1 : 0);
    emulator->wrap_pending = false;
    tell_control(emulator, MAX(row, 1), at.column + 1, span_of("H"));
}

static void save_cursor(struct emulator *emulator)
{
    emulator->saved[emulator->second_screen] =
        (struct saved_cursor){emulator_cursor(emulator), emulator->pen};
}

static void restore_cursor(struct emulator *emulator)
{
    const struct saved_cursor *saved = &emulator->saved[emulator->second_screen];
    move_to(emulator, saved->position);
    emulator->pen = saved->pen;
    emulator->style = STYLE_UNKNOWN;
}

static void follow_screen(struct emulator *emulator)
{
    bool second = emulator->filter.modes.second_screen;
    if (second == emulator->second_screen) {
        return;
    }
    save_cursor(emulator);
    emulator->second_screen = second;
    emulator->lines = emulator->grid.screens[second];
    for (int row = 0; second && row < emulator->grid.rows; row++) {
        emulator->lines[row].len = 0;
        emulator->lines[row].wrapped = false;
    }
    if (!second) {
        restore_cursor(emulator);
    }
}

static void reset(struct emulator *emulator, bool hard)
{
    follow_screen(emulator);
    emulator->pen = (struct pen){0};
    emulator->style = STYLE_UNKNOWN;
    emulator->margins[0] = emulator->margins[1] = 0;
    emulator->wrap_pending &= !hard;
    emulator->column = hard ? 0 : emulator->column;
    buf_clear(&emulator->link);
    vterm_state_reset(vterm_obtain_state(emulator->vterm), hard);
}

static void set_margins(struct emulator *emulator, int top, int bottom)
{
    int rows = emulator->grid.rows;
    top = MAX(top, 1);
    bottom = bottom ? MIN(bottom, rows) : rows;
    if (top < bottom) {
        bool whole = top == 1 && bottom == rows;
        emulator->margins[0] = whole ? 0 : top;
        emulator->margins[1] = whole ? 0 : bottom;
        tell_control(emulator, top, bottom, span_of("r"));
    }
}

static void repeat(struct emulator *emulator, int count)
{
    VTermPos at = emulator->last_glyph;
    if (at.row < emulator->grid.rows && at.col < emulator->lines[at.row].len) {
        for (int i = 0; i < MIN(MAX(count, 1), emulator->grid.columns); i++) {
            emulator_add_glyph(emulator, emulator->lines[at.row].cells[at.col].glyph,
                               &emulator->text);
        }
        tell_text(emulator, 0);
    }
}

/* Told of any other, a program would rely on it in a terminal that may lack it. Neovim does so
 * with left and right margins, and with the widths of grapheme clusters. */
static bool is_common_or_harmless(unsigned mode)
{
    return mode != 69 &&
           (mode <= 1007 || mode == 1049 || mode == 2004 || mode == 2026 || mode == 2031);
}

static void take_private(struct emulator *emulator, const struct control_sequence *sequence)
{
    const struct terminal_modes *modes = &emulator->filter.modes;
    struct span function = sequence->function;
    unsigned first = sequence->numbers[0];
    if (span_is(function, "h") || span_is(function, "l")) {
        for (size_t i = 0; i < sequence->count; i++) {
            int number = sequence->numbers[i];
            if (number == 6 || number == 7 || number == 69) {
                tell_mode(emulator, number);
            } else if (number == 1048) {
                (span_is(function, "h") ? save_cursor : restore_cursor)(emulator);
            }
        }
        follow_screen(emulator);
    } else if (span_is(function, "$p")) {
        int on = is_common_or_harmless(first) ? terminal_modes_get(modes, first) : -ENOENT;
        buf_printf(&emulator->answers, "\033[?%u;%d$y", first, on < 0 ? 0 : 2 - on);
    } else if (span_is(function, "u")) {
        const struct keyboard_stack *stack = &modes->keyboards[modes->second_screen];
        buf_printf(&emulator->answers, "\033[?%du", stack->flags[stack->depth]);
    } else if (span_is(function, "n") && first == 6) {
        tell(emulator, span_of("\033[?6n"));
    }
}

static void take_standard(struct emulator *emulator, const struct control_sequence *sequence,
                          struct span body)
{
    int first = sequence->numbers[0];
    int second = sequence->numbers[1];
    char function = sequence->function.data[0];
    if (function == 'm') {
        pen_change(&emulator->pen, sequence);
        emulator->style = STYLE_UNKNOWN;
    } else if (function == 'J' && first == 3) {
        grid_forget(&emulator->grid, emulator->grid.history_len);
    } else if (function == 'r') {
        set_margins(emulator, first, second);
    } else if (function == 'b') {
        repeat(emulator, first);
    } else if (function == 'h' || function == 'l') {
        tell(emulator, span_of(emulator->filter.modes.insert ? "\033[4h" : "\033[4l"));
    } else if (function == 's' && terminal_modes_get(&emulator->filter.modes, 69) == 0) {
        save_cursor(emulator);
    } else if (function == 'u') {
        restore_cursor(emulator);
    } else if (function == 't' && first == 18) {
        buf_printf(&emulator->answers, "\033[8;%d;%dt", emulator->grid.rows,
                   emulator->grid.columns);
    } else if (strchr("@ABCDEFGHIJKLMPSTXZ`acdefgjkns", function) && sequence->count <= 2 &&
               !sequence->after_colon && body.len <= sizeof "9999;9999") {
        /* A cursor that waits to wrap may be told to go where libvterm has it already. */
        emulator->wrap_pending &= !strchr("ABCDEFGH`adefjk", function);
        emulator->deleting = function == 'M';
        tell_control(emulator, first, second, sequence->function);
        emulator->deleting = false;
    }
}

static void take_control(struct emulator *emulator, struct span body)
{
    struct control_sequence sequence = control_sequence_of(body);
    if (sequence.leader == '?') {
        take_private(emulator, &sequence);
    } else if (sequence.leader == '>' && span_is(sequence.function, "c")) {
        tell(emulator, span_of("\033[>c"));
    } else if (span_is(body, "!p")) {
        reset(emulator, false);
    } else if (!sequence.leader && sequence.function.len == 1) {
        take_standard(emulator, &sequence, body);
    }
}

static void take_escape(struct emulator *emulator, struct span body)
{
    if (span_is(body, "7")) {
        save_cursor(emulator);
    } else if (span_is(body, "8")) {
        restore_cursor(emulator);
    } else if (span_is(body, "c")) {
        reset(emulator, true);
    } else if (body.len == 1 && strchr("DEHM", body.data[0])) {
        tell(emulator, span_of("\033"));
        tell(emulator, body);
    } else if (body.len == 2 && strchr("()", body.data[0])) {
        /* libvterm would take a name such as [ for the start of another sequence. */
        const char sequence[] = {'\033', body.data[0], body.data[1] == '0' ? '0' : 'B'};
        tell(emulator, BYTES_OF(sequence));
    }
}

static void take_link(struct emulator *emulator, struct span body)
{
    struct reader in = reader_of(body);
    struct span settings;
    if (read_literal(&in, "8;") && read_until(&in, ';', &settings)) {
        buf_truncate(&emulator->link, 0);
        buf_add(&emulator->link,
                reader_left(&in) > 0 && body.len <= LINK_BYTES_MAX ? body : span_of(""));
        emulator->style = STYLE_UNKNOWN;
    }
}

static void take_sequence(void *owner, uint8_t introducer, struct span body)
{
    struct emulator *emulator = owner;
    const struct terminal_modes *modes = &emulator->filter.modes;
    tell_text(emulator, 0);
    emulator->special_text = modes->insert || modes->line_drawing[0] || modes->line_drawing[1];
    if (introducer == '[') {
        take_control(emulator, body);
    } else if (introducer == ']') {
        take_link(emulator, body);
    } else if (introducer == 0) {
        take_escape(emulator, body);
    }
}

void emulator_feed(struct emulator *emulator, struct span output)
{
    if (grid_collect(&emulator->grid)) {
        emulator->style = STYLE_UNKNOWN;
    }
    screen_filter_pass(&emulator->filter, output, &emulator->text);
    struct span text = buf_span(&emulator->text);
    size_t unfinished = 0;
    while (emulator->filter.owed > 0 && unfinished < text.len &&
           is_utf8_continuation((uint8_t)text.data[text.len - ++unfinished])) {
    }
    tell_text(emulator, unfinished);
}

void emulator_resize(struct emulator *emulator, int rows, int columns)
{
    rows = MIN(rows ? MAX(rows, 2) : 24, GRID_ROWS_MAX);
    columns = MIN(columns ? MAX(columns, GRID_COLUMNS_MIN) : 80, GRID_COLUMNS_MAX);
    if (rows == emulator->grid.rows && columns == emulator->grid.columns) {
        return;
    }
    bool second = emulator->second_screen;
    struct grid_position cursors[2] = {emulator->saved[0].position, {0}};
    cursors[0].row = MIN(cursors[0].row, emulator->grid.rows - 1);
    cursors[second] = emulator_cursor(emulator);
    grid_resize(&emulator->grid, rows, columns, cursors);
    emulator->lines = emulator->grid.screens[second];
    emulator->saved[0].position = second ? cursors[0] : emulator->saved[0].position;
    tell(emulator, span_of("\033[s\033[r")); /* libvterm would keep margins beyond the edge */
    vterm_set_size(emulator->vterm, rows, columns);
    set_margins(emulator, 0, 0);
    move_to(emulator, cursors[second]);
}

void emulator_adopt(struct emulator *emulator, const struct terminal_modes *modes)
{
    emulator->filter.modes = *modes;
    follow_screen(emulator);
}

static void take_answer(const char *bytes, size_t len, void *owner)
{
    struct emulator *emulator = owner;
    buf_add_bytes(&emulator->answers, bytes, len);
}

void emulator_init(struct emulator *emulator)
{
    *emulator = (struct emulator){.filter = {.take_sequence = take_sequence, .owner = emulator}};
    grid_init(&emulator->grid, 24, 80);
    emulator->lines = emulator->grid.screens[0];
    emulator->vterm = vterm_new(emulator->grid.rows, emulator->grid.columns);
    vterm_set_utf8(emulator->vterm, true);
    vterm_output_set_callback(emulator->vterm, take_answer, emulator);
    vterm_state_set_callbacks(vterm_obtain_state(emulator->vterm), &emulator_drawing, emulator);
    reset(emulator, true);
}

void emulator_clear(struct emulator *emulator)
{
    vterm_free(emulator->vterm);
    grid_clear(&emulator->grid);
    screen_filter_clear(&emulator->filter);
    buf_clear(&emulator->text);
    buf_clear(&emulator->sequence);
    buf_clear(&emulator->answers);
    buf_clear(&emulator->link);
}
