/* See display.h. Runs in the filter, on valid UTF-8 that the agent chose. */
#include "helpers/acp/display.h"

#include "lib/base/text.h"

/* They are broken in code blocks too: where one ends is a matter on which parsers disagree. */
static const char *const openers[] = {"![", "<img", "<image"};

static bool opens_nothing(uint8_t c)
{
    return c != '!' && c != '<';
}

/* Whether `text` starts with an opener, or with `partly` is the start of one. */
static bool is_opener(struct span text, bool partly)
{
    for (size_t i = 0; i < ARRAY_LEN(openers); i++) {
        size_t len = strlen(openers[i]);
        if ((text.len < len) == partly &&
            strncasecmp(text.data, openers[i], MIN(len, text.len)) == 0) {
            return true;
        }
    }
    return false;
}

void display_add_markdown(struct buf *out, struct span text, struct buf *open)
{
    if (open->len > 0) {
        buf_add_bytes(open, text.data, MIN(text.len, strlen("<image")));
        buf_add_text(out, is_opener(buf_span(open), false) ? " " : "");
        buf_truncate(open, is_opener(buf_span(open), true) ? open->len : 0);
    }
    struct reader in = reader_of(text);
    for (;;) {
        buf_add(out, read_while(&in, opens_nothing));
        struct span rest = in.rest;
        uint8_t c;
        if (!read_u8(&in, &c)) {
            return;
        }
        buf_add_u8(out, c);
        if (is_opener(rest, false)) {
            buf_add_u8(out, ' ');
        } else if (is_opener(rest, true)) {
            buf_add(open, rest);
        }
    }
}

static bool is_within_line(uint8_t c)
{
    return c != '\033' && c != '\r';
}

/* ECMA-48 section 5.4. */
static bool is_parameter(uint8_t c)
{
    return c >= ' ' && c <= '?';
}

static bool is_colour_parameter(uint8_t c)
{
    return is_digit(c) || c == ';' || c == ':';
}

void display_add_terminal(struct buf *out, struct span text)
{
    struct reader in = reader_of(text);
    while (reader_left(&in) > 0) {
        text_add_plain_lines(out, read_while(&in, is_within_line));
        if (read_literal(&in, "\r")) {
            buf_add_u8(out, '\r');
        } else if (read_literal(&in, "\033") && read_literal(&in, "[")) {
            struct span parameters = read_while(&in, is_parameter);
            uint8_t last;
            if (read_u8(&in, &last) && last == 'm' && span_all(parameters, is_colour_parameter)) {
                buf_printf(out, "\033[%.*sm", SPAN_ARGS(parameters));
            }
            best_effort(read_while(&in, is_utf8_continuation).len > 0);
        }
    }
}
