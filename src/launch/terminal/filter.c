/* Cuts a sandbox's output into text and sequences (ECMA-48 section 5), and writes anew those that
 * pass. Runs in the command that the person started. */
#include "launch/terminal/filter.h"

#define ENQ 0x05
#define BEL 0x07
#define CAN 0x18
#define SUB 0x1a
#define ESC 0x1b
#define DEL 0x7f
#define ST "\033\\"
#define REPLACEMENT "\xef\xbf\xbd"
#define TMUX "tmux;"
#define TMUX_DEPTH_MAX 2
#define CONSOLE_PALETTE_BYTES 8
#define GNU_SCREEN_PIECE_BYTES ((size_t)240)

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

struct screen_filter screen_filter_for_us(void)
{
    const char *locale = *variable("LC_ALL")     ? variable("LC_ALL")
                         : *variable("LC_CTYPE") ? variable("LC_CTYPE")
                                                 : variable("LANG");
    return (struct screen_filter){
        .single_byte = strstr(locale, "8859"),
        .maybe_gnu_screen =
            *variable("STY") || (str_starts(variable("TERM"), "screen") && !*variable("TMUX")),
    };
}

void screen_filter_clear(struct screen_filter *filter)
{
    buf_clear(&filter->held);
}

/* ENQ makes a terminal type its answerback. CAN is how ZMODEM starts a transfer of files. */
static bool is_plain_ascii(uint8_t c)
{
    return c < 0x80 && c != ESC && c != ENQ && c != CAN;
}

static bool is_c1(uint8_t c)
{
    return c >= 0x80 && c < 0xa0;
}

static bool is_parameter(uint8_t c)
{
    return c >= ' ' && c < '@';
}

static bool is_string_byte(uint8_t c)
{
    return c != ESC && c != BEL && c != CAN && c != SUB;
}

static bool is_graphic(uint8_t c)
{
    return c >= ' ' && c != DEL;
}

static void begin(struct screen_filter *filter, enum screen_state state)
{
    filter->state = state;
    filter->too_long = filter->wrapped = false;
    buf_truncate(&filter->held, 0);
}

static void hold(struct screen_filter *filter, struct span bytes, size_t limit)
{
    filter->too_long |= filter->held.len + bytes.len > limit;
    if (!filter->too_long) {
        buf_add(&filter->held, bytes);
    }
}

static void emit(struct buf *out, uint8_t introducer, struct span body, const char *terminator)
{
    buf_add_bytes(out, (uint8_t[]){ESC, introducer}, 2);
    buf_add(out, body);
    buf_add_text(out, terminator);
}

/* Returns whether the sequence is still to be written. */
static bool note(struct screen_filter *filter, uint8_t introducer, struct span body)
{
    terminal_modes_note(&filter->modes, introducer, body);
    if (filter->take_sequence) {
        filter->take_sequence(filter->owner, introducer, body);
    }
    return !filter->take_sequence;
}

/* Other encodings pass too, but a byte from 0x80 to 0x9f only as a part of a UTF-8 character. */
static void step_text(struct screen_filter *filter, uint8_t c, struct buf *out)
{
    bool continues = filter->owed > 0 && c >= filter->least_next && c < 0xc0;
    filter->owed = continues  ? filter->owed - 1
                   : c > 0xf4 ? 0
                              : (c > 0xc2) + (c >= 0xe0) + (c >= 0xf0);
    filter->least_next = c == 0xe0 ? 0xa0 : c == 0xf0 ? 0x90 : 0x80;
    if (c == ESC) {
        begin(filter, SCREEN_ESCAPE);
    } else if (c == 0xc2) {
        filter->state = SCREEN_AFTER_C2;
    } else if (is_c1(c) && !continues) {
        buf_add_text(out, REPLACEMENT);
    } else if (c != ENQ && c != CAN) {
        buf_add_u8(out, c);
    }
}

/* Within a sequence, a terminal acts on a control character at once. */
static void step_interruption(struct screen_filter *filter, uint8_t c, struct buf *out)
{
    if (c == CAN || c == SUB || c > DEL) {
        filter->state = SCREEN_TEXT;
    }
    if (c != DEL && c != SUB) {
        step_text(filter, c, out);
    }
}

static void step_escape(struct screen_filter *filter, uint8_t c, struct buf *out)
{
    if (filter->held.len == 0 && (c == '[' || strchr("]PX^_k", c))) {
        filter->state = c == '[' ? SCREEN_CONTROL : SCREEN_STRING;
        filter->introducer = c;
        return;
    }
    hold(filter, BYTES_OF(c), SCREEN_CONTROL_BYTES_MAX);
    if (c >= '0') {
        filter->state = SCREEN_TEXT;
        if (!filter->too_long && screen_allows_escape(buf_span(&filter->held)) &&
            note(filter, 0, buf_span(&filter->held))) {
            buf_add_u8(out, ESC);
            buf_add(out, buf_span(&filter->held));
        }
    }
}

static void step_control(struct screen_filter *filter, uint8_t c, struct buf *out)
{
    hold(filter, BYTES_OF(c), SCREEN_CONTROL_BYTES_MAX);
    struct span sequence = buf_span(&filter->held);
    if (is_parameter(c)) {
        return;
    }
    filter->state = SCREEN_TEXT;
    if (!filter->too_long && screen_allows_control(sequence) && note(filter, '[', sequence)) {
        emit(out, '[', sequence, "");
    }
}

static bool is_for_tmux(const struct screen_filter *filter)
{
    return filter->introducer == 'P' && span_starts(buf_span(&filter->held), TMUX);
}

/* tmux hands the content to its own terminal, so that is filtered in turn. */
static void end_tmux_wrapper(struct screen_filter *filter, struct buf *out)
{
    struct reader in = reader_of(buf_span(&filter->held));
    AUTO(screen_filter_clear) struct screen_filter inner = {.depth = filter->depth + 1};
    AUTO_BUF struct buf passed = {0};
    if (inner.depth <= TMUX_DEPTH_MAX && read_literal(&in, TMUX)) {
        screen_filter_pass(&inner, in.rest, &passed);
    }
    filter->asked_for_clipboard |= inner.asked_for_clipboard;
    /* GNU Screen would end the wrapper there, and leave an ESC for the next text to complete. */
    if (passed.len == 0 || filter->take_sequence ||
        (filter->maybe_gnu_screen && span_contains(buf_span(&passed), span_of(ST)))) {
        return;
    }
    emit(out, 'P', span_of(TMUX), "");
    in = reader_of(buf_span(&passed));
    for (struct span before; read_until(&in, ESC, &before);) {
        buf_add(out, before);
        buf_add_text(out, "\033\033");
    }
    buf_add(out, in.rest);
    buf_add_text(out, ST);
}

/* Any other terminal would take each later piece for a command, so only base64 comes in pieces. */
static void wrap_for_gnu_screen(struct span body, bool is_copy, struct buf *out)
{
    if (!is_copy && body.len > GNU_SCREEN_PIECE_BYTES) {
        return;
    }
    struct reader in = reader_of(body);
    buf_add_text(out, "\033P\033]");
    for (struct span piece; reader_left(&in) > GNU_SCREEN_PIECE_BYTES &&
                            read_span(&in, GNU_SCREEN_PIECE_BYTES, &piece);) {
        buf_add(out, piece);
        buf_add_text(out, ST "\033P");
    }
    buf_add(out, in.rest);
    buf_add_text(out, "\a" ST);
}

static void end_plain_string(struct screen_filter *filter, const char *terminator, struct buf *out)
{
    AUTO_BUF struct buf body = {0};
    AUTO_BUF struct buf copy = {0};
    struct reader in = reader_of(buf_span(&filter->held));
    do {
        buf_add(&body, read_while(&in, is_graphic));
    } while (read_skip(&in, 1));
    bool is_osc = filter->introducer == ']';
    bool is_copy = is_osc && clipboard_rewrite_copy(buf_span(&body), &copy);
    filter->asked_for_clipboard |= is_osc && clipboard_is_asked_for(buf_span(&body));
    if (!is_copy && !screen_allows_string(filter->introducer, buf_span(&body))) {
        return;
    }
    struct span passed = buf_span(is_copy ? &copy : &body);
    if (!note(filter, filter->introducer, passed)) {
        return;
    }
    if (filter->wrapped && filter->maybe_gnu_screen) {
        wrap_for_gnu_screen(passed, is_copy, out);
    } else {
        emit(out, filter->introducer, passed, terminator);
    }
}

static void end_string(struct screen_filter *filter, const char *terminator, struct buf *out)
{
    if (!filter->too_long && is_for_tmux(filter)) {
        end_tmux_wrapper(filter, out);
    } else if (!filter->too_long) {
        end_plain_string(filter, terminator, out);
    }
    filter->state = SCREEN_TEXT;
    buf_clear(&filter->held);
}

/* The kernel's console has two commands with no terminator, and `reset` sends one. */
static bool is_console_palette(const struct screen_filter *filter)
{
    struct span held = buf_span(&filter->held);
    return filter->introducer == ']' &&
           (span_is(held, "R") || (held.len == CONSOLE_PALETTE_BYTES && span_starts(held, "P")));
}

static void step_string(struct screen_filter *filter, uint8_t c, struct buf *out)
{
    if (c == ESC) {
        filter->state = SCREEN_STRING_ESCAPE;
    } else if (c == CAN || c == SUB) {
        filter->state = SCREEN_TEXT;
    } else if (c == BEL && filter->introducer == ']') {
        end_string(filter, "\a", out);
    } else {
        hold(filter, BYTES_OF(c), SCREEN_STRING_BYTES_MAX);
        filter->state = is_console_palette(filter) ? SCREEN_TEXT : SCREEN_STRING;
    }
}

/* Returns false if the string is broken off, and `c` goes on with a new escape. */
static bool step_string_escape(struct screen_filter *filter, uint8_t c, struct buf *out)
{
    filter->state = SCREEN_STRING;
    if (c == '\\' && filter->wrapped) {
        filter->state = SCREEN_GAP;
    } else if (c == '\\') {
        end_string(filter, ST, out);
    } else if (c == ESC && is_for_tmux(filter)) {
        hold(filter, BYTES_OF(c), SCREEN_STRING_BYTES_MAX);
    } else if (c == ']' && filter->introducer == 'P' && filter->held.len == 0) {
        filter->introducer = c;
        filter->wrapped = true;
    } else {
        begin(filter, SCREEN_ESCAPE);
        return false;
    }
    return true;
}

/* Returns false if `c` has only changed the state, and is yet to be taken. */
static bool step(struct screen_filter *filter, uint8_t c, struct buf *out)
{
    switch (filter->state) {
    case SCREEN_TEXT:
        step_text(filter, c, out);
        return true;
    case SCREEN_AFTER_C2:
        filter->state = SCREEN_TEXT;
        buf_add_text(out, is_c1(c) ? "" : "\xc2");
        return is_c1(c);
    case SCREEN_ESCAPE:
    case SCREEN_CONTROL:
        (c < ' ' || c >= DEL              ? step_interruption
         : filter->state == SCREEN_ESCAPE ? step_escape
                                          : step_control)(filter, c, out);
        return true;
    case SCREEN_STRING:
        step_string(filter, c, out);
        return true;
    case SCREEN_STRING_ESCAPE:
        return step_string_escape(filter, c, out);
    case SCREEN_GAP:
        filter->state = c == ESC ? SCREEN_GAP_ESCAPE : SCREEN_TEXT;
        return c == ESC;
    case SCREEN_GAP_ESCAPE:
        filter->state = SCREEN_STRING;
        if (c != 'P') {
            begin(filter, SCREEN_ESCAPE);
        }
        return c == 'P';
    }
    return true;
}

static bool is_number_or_separator(uint8_t c)
{
    return c >= '0' && c <= ';';
}

/* Takes one character of two or three bytes, a change of colour, or a move of the cursor. */
static bool skip_common_item(struct reader *in, bool only_text)
{
    struct reader r = *in;
    struct span rest;
    uint8_t c = 0;
    best_effort(read_u8(&r, &c));
    bool common;
    if (c == ESC) {
        common = !only_text && read_u8(&r, &c) && c == '[' &&
                 read_while(&r, is_number_or_separator).len < SCREEN_CONTROL_BYTES_MAX &&
                 read_u8(&r, &c) && (c == 'm' || (c >= 'A' && c <= 'K'));
    } else {
        common = c > 0xc2 && c < 0xf0 && c != 0xe0 && read_span(&r, c < 0xe0 ? 1 : 2, &rest) &&
                 span_all(rest, is_utf8_continuation);
    }
    *in = common ? r : *in;
    return common;
}

/* A short cut past what the steps would only copy, which is nearly all output. */
static void take_run(struct screen_filter *filter, struct reader *in, struct buf *out)
{
    if (filter->state == SCREEN_TEXT && filter->owed == 0) {
        struct reader r = *in;
        do {
            read_while(&r, is_plain_ascii);
        } while (skip_common_item(&r, filter->take_sequence));
        buf_add_bytes(out, in->rest.data, reader_left(in) - reader_left(&r));
        *in = r;
    } else if (filter->state == SCREEN_CONTROL) {
        hold(filter, read_while(in, is_parameter), SCREEN_CONTROL_BYTES_MAX);
    } else if (filter->state == SCREEN_STRING && filter->held.len >= CONSOLE_PALETTE_BYTES) {
        hold(filter, read_while(in, is_string_byte), SCREEN_STRING_BYTES_MAX);
    }
}

void screen_filter_pass(struct screen_filter *filter, struct span bytes, struct buf *out)
{
    size_t start = out->len;
    struct reader in = reader_of(bytes);
    take_run(filter, &in, out);
    for (uint8_t c; read_u8(&in, &c); take_run(filter, &in, out)) {
        while (!step(filter, c, out)) {
        }
    }
    for (size_t i = start; filter->single_byte && i < out->len; i++) {
        char *c = &out->memory[out->start + i];
        if (is_c1((uint8_t)*c)) {
            *c = '?';
        }
    }
}
