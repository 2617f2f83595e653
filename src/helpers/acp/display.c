/* See display.h. Runs in the filter, on valid UTF-8 that the agent chose. */
#include "helpers/acp/display.h"

#include "lib/base/text.h"

/* What is not decided within so many bytes is taken for an image. */
#define LOOKAHEAD_BYTES KIB

enum image_search {
    FOUND_IMAGE,
    FOUND_TEXT,
    FOUND_TOO_LITTLE
};

/* Consumes `word`, in any case, and returns FOUND_IMAGE if it is there. */
static enum image_search read_word(struct reader *in, const char *word)
{
    if (strncasecmp(in->rest.data, word, MIN(strlen(word), reader_left(in))) != 0) {
        return FOUND_TEXT;
    }
    return read_skip(in, strlen(word)) ? FOUND_IMAGE : FOUND_TOO_LITTLE;
}

/* An entity or a backslash could spell any of the others. */
static bool may_name_host(struct span text)
{
    static const char *const signs[] = {"http:", "https:", "ftp:", "data:", "//", "\\", "&"};
    for (struct reader in = reader_of(text); reader_left(&in) > 0; best_effort(read_skip(&in, 1))) {
        for (size_t i = 0; i < ARRAY_LEN(signs); i++) {
            if (read_word(&in, signs[i]) == FOUND_IMAGE) {
                return true;
            }
        }
    }
    return false;
}

static bool may_precede_address(uint8_t c)
{
    return c <= ' ' || c > '~' || c == '<' || c == '>';
}

/* The URL standard has a parser pass over tabs. */
static bool may_begin_address(uint8_t c)
{
    return is_portable_byte(c) || (c && strchr(":/\\&\t", c));
}

/* After `]:`. An image anywhere in the message can refer to a link's definition. */
static enum image_search judge_definition(struct reader in)
{
    read_while(&in, may_precede_address);
    struct span start = read_while(&in, may_begin_address);
    if (may_name_host(start) || span_contains(start, span_of("\t"))) {
        return FOUND_IMAGE;
    }
    return reader_left(&in) > 0 ? FOUND_TEXT : FOUND_TOO_LITTLE;
}

/* After a tag's name. It is read up to a `>` that is surely its end: one that is in nothing that
 * could be a quoted value, and is not at the start of a line, where it could mark a quotation. */
static enum image_search judge_tag(struct reader in)
{
    struct span all = in.rest;
    bool quoted[2] = {false, false};
    bool after_equals = false;
    bool starts_line = false;
    for (uint8_t c; read_u8(&in, &c);) {
        bool in_value = quoted[0] || quoted[1];
        /* Giving up at the next tag keeps the time linear. */
        if (c == '<' || (c < ' ' && in_value)) {
            return FOUND_IMAGE;
        }
        if (c == '>' && !in_value && !starts_line) {
            all.len -= reader_left(&in);
            return may_name_host(all) ? FOUND_IMAGE : FOUND_TEXT;
        }
        if (c == '"' || c == '\'') {
            quoted[c == '"'] = after_equals;
        }
        bool is_gap = c <= ' ' || c == '>';
        after_equals = c == '=' || (after_equals && is_gap);
        starts_line = c == '\n' || c == '\r' || (starts_line && is_gap);
    }
    /* If the text ends here, the renderer's own closing tag supplies the `>`. */
    return may_name_host(all) ? FOUND_IMAGE : FOUND_TOO_LITTLE;
}

/* Whether a space must follow the first byte. */
static enum image_search judge(struct reader in, const struct markdown *state)
{
    /* The last two choose the address of an <img> that has none of its own. */
    static const char *const tags[] = {"<img", "<image", "<source", "<base"};
    if (span_is(in.rest, "!") || span_is(in.rest, "]")) {
        return FOUND_TOO_LITTLE;
    }
    if (read_literal(&in, "](")) {
        return state->depth > 0 ? FOUND_IMAGE : FOUND_TEXT;
    }
    if (read_literal(&in, "]:")) {
        return judge_definition(in);
    }
    enum image_search found = FOUND_TEXT;
    for (size_t i = 0; i < ARRAY_LEN(tags) && found == FOUND_TEXT; i++) {
        found = read_word(&in, tags[i]);
    }
    if (found != FOUND_IMAGE) {
        return found;
    }
    return read_while(&in, is_portable_byte).len > 0 ? FOUND_TEXT : judge_tag(in);
}

/* A code span, an escape, a tag or a formula can hide a bracket, but not beyond its paragraph. */
static void count_brackets(struct markdown *state, uint8_t c, bool opens_image)
{
    if (c == '\n' && state->line_is_blank) {
        state->depth = 0;
    } else if (opens_image || (c == '[' && state->depth > 0)) {
        state->depth++;
    } else if (c == ']' && state->depth > 0 && !state->unsure) {
        state->depth--;
    }
    state->unsure = state->depth > 0 && (state->unsure || (c && strchr("`\\<$", c)));
    state->line_is_blank = c == '\n' || (state->line_is_blank && c && strchr(" \t\r", c));
}

/* Passes on what is held, but for an end that is undecided, which is taken for `at_end`. */
static void release(struct buf *out, struct markdown *state, enum image_search at_end)
{
    struct reader in = reader_of(buf_span(&state->held));
    for (uint8_t c, last = 0;; last = c) {
        struct reader ahead =
            reader_of((struct span){in.rest.data, MIN(in.rest.len, LOOKAHEAD_BYTES)});
        if (!read_u8(&in, &c)) {
            buf_truncate(&state->held, 0);
            return;
        }
        enum image_search found =
            c == '!' || c == ']' || c == '<' ? judge(ahead, state) : FOUND_TEXT;
        if (found == FOUND_TOO_LITTLE) {
            found = reader_left(&ahead) == LOOKAHEAD_BYTES ? FOUND_IMAGE : at_end;
        }
        if (found == FOUND_TOO_LITTLE) {
            buf_drop(&state->held, state->held.len - reader_left(&ahead));
            return;
        }
        buf_add_u8(out, c);
        if (found == FOUND_IMAGE) {
            buf_add_u8(out, ' ');
        }
        count_brackets(state, c, last == '!' && c == '[');
    }
}

void display_add_markdown(struct buf *out, struct span text, struct markdown *state)
{
    buf_add(&state->held, text);
    release(out, state, FOUND_TOO_LITTLE);
}

void display_end_markdown(struct buf *out, struct markdown *state, bool joined)
{
    release(out, state, joined ? FOUND_IMAGE : FOUND_TEXT);
    buf_add_text(out, joined && state->depth > 0 ? "\n\n" : "");
    buf_clear(&state->held);
    *state = (struct markdown){0};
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
