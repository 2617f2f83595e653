/* Follows the modes that a sandbox sets. Runs wherever the escape filter does, and is given only
 * what that has passed. The names are those of xterm's "Control Sequences" and kitty's manual. */
#include "launch/terminal/modes.h"

#define MODE_SYNCHRONIZED 2026

/* Where a terminal takes the last of several, as with the encodings of mouse reports, the better
 * one comes later. */
static const struct {
    uint16_t number;
    bool normally_on;
    bool tracks_mouse; /* of these, one at most is on */
    bool soft;         /* DECSTR resets it */
} private_modes[] = {
    {.number = 1, .soft = true},                       /* the cursor keys' other codes */
    {.number = 5},                                     /* reverse video */
    {.number = 6, .soft = true},                       /* positions count from the margins */
    {.number = 7, .normally_on = true, .soft = true},  /* wrapping */
    {.number = 12},                                    /* the cursor blinks */
    {.number = 25, .normally_on = true, .soft = true}, /* the cursor shows */
    {.number = 66, .soft = true},                      /* the keypad's other codes */
    {.number = 69, .soft = true},                      /* left and right margins */
    {.number = 9, .tracks_mouse = true},
    {.number = 1000, .tracks_mouse = true},
    {.number = 1002, .tracks_mouse = true},
    {.number = 1003, .tracks_mouse = true},
    {.number = 1004}, /* focus reports */
    {.number = 1005}, /* four encodings of mouse reports */
    {.number = 1015},
    {.number = 1006},
    {.number = 1016},
    {.number = 1007}, /* the wheel sends cursor keys */
    {.number = 2004}, /* bracketed paste */
    {.number = MODE_SYNCHRONIZED},
    {.number = 2027}, /* grapheme clusters */
    {.number = 2031}, /* reports of a change of theme */
    {.number = 2048}, /* reports of a change of size */
    {.number = 9001}, /* Windows Terminal's keys */
};

struct control_sequence control_sequence_of(struct span body)
{
    struct control_sequence sequence = {0};
    struct reader in = reader_of(body);
    if (body.len > 0 && body.data[0] >= '<' && body.data[0] <= '?') {
        best_effort(read_bytes(&in, 1, &sequence.leader));
    }
    size_t at = 0;
    sequence.function = in.rest;
    for (uint8_t c; read_u8(&in, &c) && c >= '0' && c <= ';'; sequence.function = in.rest) {
        at += !is_digit(c);
        if (at < CONTROL_NUMBERS_MAX) {
            sequence.count = at + 1;
            sequence.after_colon |= (uint32_t)(c == ':') << at;
            int longer = is_digit(c) ? sequence.numbers[at] * 10 + (c - '0') : 0;
            sequence.numbers[at] = (uint16_t)MIN(longer, CONTROL_NUMBER_MAX);
        }
    }
    return sequence;
}

static bool is_named(const struct terminal_modes *modes, size_t i)
{
    return modes->named >> i & 1;
}

static bool is_on(const struct terminal_modes *modes, size_t i)
{
    return is_named(modes, i) ? modes->set >> i & 1 : private_modes[i].normally_on;
}

static int find_mode(unsigned number)
{
    for (size_t i = 0; i < ARRAY_LEN(private_modes); i++) {
        if (private_modes[i].number == number) {
            return (int)i;
        }
    }
    return -ENOENT;
}

static bool is_second_screen(unsigned number)
{
    return number == 47 || number == 1047 || number == 1049;
}

int terminal_modes_get(const struct terminal_modes *modes, unsigned number)
{
    int i = find_mode(number);
    return is_second_screen(number) ? modes->second_screen : i < 0 ? i : is_on(modes, (size_t)i);
}

bool terminal_modes_suggest_agent(const struct terminal_modes *modes)
{
    return terminal_modes_get(modes, 2004) > 0 && terminal_modes_get(modes, 1) == 0 &&
           !modes->keypad;
}

static void note_private_mode(struct terminal_modes *modes, unsigned number, bool on)
{
    int found = find_mode(number);
    if (found < 0) {
        modes->second_screen = is_second_screen(number) ? on : modes->second_screen;
        return;
    }
    for (size_t i = 0; private_modes[found].tracks_mouse && i < ARRAY_LEN(private_modes); i++) {
        modes->set &= ~((uint32_t)private_modes[i].tracks_mouse << i);
    }
    modes->named |= 1U << found;
    modes->set = (modes->set & ~(1U << found)) | (uint32_t)on << found;
}

static void note_keyboard(struct keyboard_stack *stack, const struct control_sequence *sequence)
{
    uint8_t flags = (uint8_t)sequence->numbers[0];
    uint8_t *top = &stack->flags[stack->depth];
    if (sequence->leader == '>') {
        stack->depth = (uint8_t)MIN(stack->depth + 1, MODES_KEYBOARD_DEPTH - 1);
        stack->flags[stack->depth] = flags;
    } else if (sequence->leader == '<') {
        int left = stack->depth - MAX(sequence->numbers[0], 1);
        stack->depth = (uint8_t)MAX(left, 0);
        stack->flags[0] = left < 0 ? 0 : stack->flags[0];
    } else if (sequence->leader == '=') {
        unsigned how = sequence->numbers[1];
        *top = how == 2 ? *top | flags : how == 3 ? *top & (uint8_t)~flags : flags;
    }
}

static void note_title_stack(struct terminal_modes *modes, unsigned operation)
{
    if (operation == 22 && modes->title_depth + 1 < MODES_TITLE_DEPTH) {
        modes->titles[++modes->title_depth][0] = '\0';
    } else if (operation == 23 && modes->title_depth > 0) {
        modes->title_depth--;
    }
}

static void note_soft_reset(struct terminal_modes *modes)
{
    for (size_t i = 0; i < ARRAY_LEN(private_modes); i++) {
        modes->named &= ~((uint32_t)private_modes[i].soft << i);
    }
    modes->keypad = modes->insert = modes->line_drawing[0] = modes->line_drawing[1] = false;
}

static void note_control(struct terminal_modes *modes, struct span body)
{
    if (body.data[body.len - 1] == 'm' && body.data[0] != '>') {
        return; /* a colour, as most are */
    }
    struct control_sequence sequence = control_sequence_of(body);
    struct span function = sequence.function;
    unsigned first = sequence.numbers[0];
    if (span_is(function, "h") || span_is(function, "l")) {
        for (size_t i = 0; i < sequence.count; i++) {
            if (sequence.leader == '?') {
                note_private_mode(modes, sequence.numbers[i], span_is(function, "h"));
            } else if (!sequence.leader && sequence.numbers[i] == 4) {
                modes->insert = span_is(function, "h");
            }
        }
    } else if (span_is(function, "u")) {
        note_keyboard(&modes->keyboards[modes->second_screen], &sequence);
    } else if (sequence.leader == '>' && (span_is(function, "m") || span_is(function, "n")) &&
               (first == 4 || sequence.count == 0)) {
        modes->modify_other_keys = (uint8_t)sequence.numbers[1];
    } else if (!sequence.leader && span_is(function, " q")) {
        modes->cursor_shape = (uint8_t)first;
    } else if (span_is(function, "t") && sequence.numbers[1] != 1) {
        note_title_stack(modes, first);
    } else if (span_is(function, "!p")) {
        note_soft_reset(modes);
    }
}

static void note_escape(struct terminal_modes *modes, struct span body)
{
    if (span_is(body, "=") || span_is(body, ">")) {
        modes->keypad = span_is(body, "=");
    } else if (body.len == 2 && (body.data[0] == '(' || body.data[0] == ')')) {
        modes->line_drawing[body.data[0] == ')'] = body.data[1] == '0';
    } else if (span_is(body, "c")) { /* which leaves the titles and the colours */
        memset(modes, 0, offsetof(struct terminal_modes, title_depth));
    }
}

static void keep_text(char kept[MODES_TEXT_BYTES], struct span text)
{
    size_t len = MIN(text.len, (size_t)MODES_TEXT_BYTES - 1);
    while (len > 0 && len < text.len && is_utf8_continuation((uint8_t)text.data[len])) {
        len--;
    }
    best_effort(span_copy((struct span){text.data, len}, kept, MODES_TEXT_BYTES));
}

static void note_command(struct terminal_modes *modes, struct span body)
{
    struct reader in = reader_of(body);
    struct span word;
    uint64_t number;
    if (!read_piece(&in, ';', &word) || !span_to_u64(word, UINT16_MAX, &number)) {
        return;
    }
    if (number == 0 || number == 2) {
        keep_text(modes->titles[modes->title_depth], in.rest);
    } else if (number == 4) {
        modes->palette_changed |= !span_contains(in.rest, span_of("?"));
    } else if (number == 9 && read_literal(&in, "4;")) {
        modes->progress_shown = !span_starts(in.rest, "0");
    } else if (number >= 110 && number <= 112) {
        modes->colours[number - 110][0] = '\0';
    }
    for (; number >= 10 && number <= 12 && read_piece(&in, ';', &word); number++) {
        if (!span_is(word, "?")) {
            keep_text(modes->colours[number - 10], word);
        }
    }
}

void terminal_modes_note(struct terminal_modes *modes, uint8_t introducer, struct span body)
{
    if (introducer == '[') {
        note_control(modes, body);
    } else if (introducer == ']') {
        note_command(modes, body);
    } else if (introducer == 0) {
        note_escape(modes, body);
    }
}

static void add_if(struct buf *out, bool wanted, const char *sequence)
{
    buf_add_text(out, wanted ? sequence : "");
}

static void add_mode(struct buf *out, size_t i, bool on)
{
    buf_printf(out, "\033[?%d%c", private_modes[i].number, on ? 'h' : 'l');
}

static void undo_keyboard(const struct keyboard_stack *stack, struct buf *out)
{
    if (stack->depth > 0) {
        buf_printf(out, "\033[<%du", stack->depth);
    }
    add_if(out, stack->flags[0], "\033[=0;1u");
}

void terminal_modes_undo(const struct terminal_modes *modes, struct buf *out)
{
    if (modes->second_screen) {
        undo_keyboard(&modes->keyboards[1], out);
        buf_add_text(out, "\033[?1049l");
    }
    undo_keyboard(&modes->keyboards[0], out);
    /* The margins, whose reset moves the cursor; the colours; a link; the character set. */
    buf_add_text(out, "\0337\033[r\0338\033[0m\033]8;;\033\\\033(B\017");
    for (size_t i = 0; i < ARRAY_LEN(private_modes); i++) {
        if (is_on(modes, i) != private_modes[i].normally_on) {
            add_mode(out, i, private_modes[i].normally_on);
        }
    }
    add_if(out, modes->keypad, "\033>");
    add_if(out, modes->insert, "\033[4l");
    add_if(out, modes->cursor_shape, "\033[0 q");
    add_if(out, modes->modify_other_keys, "\033[>4m");
    add_if(out, modes->palette_changed, "\033]104\a");
    add_if(out, modes->progress_shown, "\033]9;4;0\a");
    for (size_t i = 0; i < ARRAY_LEN(modes->colours); i++) {
        if (modes->colours[i][0]) {
            buf_printf(out, "\033]%zu\a", 110 + i);
        }
    }
    for (size_t i = 0; i < modes->title_depth; i++) {
        buf_add_text(out, TERMINAL_TITLE_POP);
    }
}

static void redo_keyboard(const struct keyboard_stack *stack, struct buf *out)
{
    if (stack->flags[0]) {
        buf_printf(out, "\033[=%d;1u", stack->flags[0]);
    }
    for (size_t i = 1; i <= stack->depth; i++) {
        buf_printf(out, "\033[>%du", stack->flags[i]);
    }
}

void terminal_modes_redo_screen(const struct terminal_modes *modes, struct buf *out)
{
    redo_keyboard(&modes->keyboards[0], out);
    if (modes->second_screen) {
        buf_add_text(out, "\033[?1049h\033[H");
        redo_keyboard(&modes->keyboards[1], out);
    }
}

void terminal_modes_redo(const struct terminal_modes *modes, struct buf *out)
{
    /* The resets come first, since that of any mouse mode ends the others too. */
    for (int on = 0; on <= 1; on++) {
        for (size_t i = 0; i < ARRAY_LEN(private_modes); i++) {
            if (is_named(modes, i) && is_on(modes, i) == on &&
                private_modes[i].number != MODE_SYNCHRONIZED) {
                add_mode(out, i, on);
            }
        }
    }
    add_if(out, modes->keypad, "\033=");
    add_if(out, modes->insert, "\033[4h");
    add_if(out, modes->line_drawing[0], "\033(0");
    add_if(out, modes->line_drawing[1], "\033)0");
    if (modes->cursor_shape) {
        buf_printf(out, "\033[%d q", modes->cursor_shape);
    }
    if (modes->modify_other_keys) {
        buf_printf(out, "\033[>4;%dm", modes->modify_other_keys);
    }
    for (size_t i = 0; i < ARRAY_LEN(modes->colours); i++) {
        if (modes->colours[i][0]) {
            buf_printf(out, "\033]%zu;%s\a", 10 + i, modes->colours[i]);
        }
    }
    for (size_t i = 0; i <= modes->title_depth; i++) {
        buf_add_text(out, "\033[22;0t");
        if (modes->titles[i][0]) {
            buf_printf(out, "\033]0;%s\a", modes->titles[i]);
        }
    }
}
