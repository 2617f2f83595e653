/* Splits a GraphQL document into tokens. Runs in the gateway, on a sandbox's bytes. Where servers
 * are known to end a comment or a string at different places, the document is refused: what one
 * skips, another would run. */
#include "lib/message/graphql_lexer.h"

#include "lib/base/utf8.h"
#include "lib/message/json_scan.h"

#define TRIPLE_QUOTE "\"\"\""
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SKIPPED UINT8_MAX

enum byte_class {
    CLASS_IGNORED = 1,
    CLASS_PUNCTUATOR,
    CLASS_DIGIT,
    CLASS_LETTER,
};

/* clang-format off */
static const uint8_t classes[UINT8_MAX + 1] = {
    [' '] = CLASS_IGNORED, ['\t'] = CLASS_IGNORED, ['\n'] = CLASS_IGNORED, ['\r'] = CLASS_IGNORED,
    [','] = CLASS_IGNORED,
    ['!'] = CLASS_PUNCTUATOR, ['$'] = CLASS_PUNCTUATOR, ['('] = CLASS_PUNCTUATOR,
    [')'] = CLASS_PUNCTUATOR, [':'] = CLASS_PUNCTUATOR, ['='] = CLASS_PUNCTUATOR,
    ['@'] = CLASS_PUNCTUATOR, ['['] = CLASS_PUNCTUATOR, [']'] = CLASS_PUNCTUATOR,
    ['{'] = CLASS_PUNCTUATOR, ['}'] = CLASS_PUNCTUATOR,
    ['0' ... '9'] = CLASS_DIGIT,
    ['A' ... 'Z'] = CLASS_LETTER, ['a' ... 'z'] = CLASS_LETTER, ['_'] = CLASS_LETTER,
};
/* clang-format on */

static bool is_ignored(uint8_t c)
{
    return classes[c] == CLASS_IGNORED;
}

static bool is_name_byte(uint8_t c)
{
    return classes[c] >= CLASS_DIGIT;
}

static bool is_plain(uint8_t c)
{
    return c >= ' ' && c < 0x80 && c != '"' && c != '\\';
}

/* Zero at the end. */
static uint8_t peek(const struct reader *in)
{
    return reader_left(in) > 0 ? (uint8_t)in->rest.data[0] : 0;
}

static bool read_mark(struct reader *in, uint8_t mark)
{
    return peek(in) == mark && read_u8(in, &mark);
}

static bool fail(struct graphql_lexer *lexer, const char *problem)
{
    lexer->problem = problem;
    return false;
}

/* Editions of the specification before 2025 have no control characters but these three. */
static bool read_character(struct graphql_lexer *lexer, uint32_t *out_point)
{
    return read_code_point(&lexer->in, out_point) &&
           (*out_point >= ' ' || is_white_space((uint8_t)*out_point) ||
            fail(lexer, "the GraphQL document holds a control character"));
}

/* After the '#'. */
static bool skip_comment(struct graphql_lexer *lexer)
{
    for (uint32_t point = 0; point != '\n' && reader_left(&lexer->in) > 0;) {
        read_while(&lexer->in, is_plain);
        if (reader_left(&lexer->in) > 0 && !read_character(lexer, &point)) {
            return false;
        }
        if ((point == '\r' && peek(&lexer->in) != '\n') || point == 0x85 || point == 0x2028 ||
            point == 0x2029) {
            return fail(lexer, "a GraphQL comment holds a line break that only some servers see");
        }
    }
    return true;
}

/* Between `least` and `most` digits. */
static bool read_hex(struct reader *in, size_t least, size_t most, uint32_t *out_value)
{
    size_t count = 0;
    *out_value = 0;
    for (uint8_t c; count < most && is_hex_digit(peek(in)) && read_u8(in, &c); count++) {
        *out_value = *out_value << 4 | (uint32_t)hex_value(c);
    }
    return count >= least;
}

static bool is_scalar_value(uint32_t point)
{
    return point < 0xd800 || (point > 0xdfff && point <= 0x10ffff);
}

/* After the backslash. */
static bool skip_escape(struct reader *in)
{
    uint32_t point;
    if (read_literal(in, "u{")) {
        return read_hex(in, 1, 8, &point) && is_scalar_value(point) && read_mark(in, '}');
    }
    if (read_mark(in, 'u')) {
        return read_hex(in, 4, 4, &point) &&
               (is_scalar_value(point) ||
                (point < 0xdc00 && read_literal(in, "\\u") && read_hex(in, 4, 4, &point) &&
                 point >= 0xdc00 && point <= 0xdfff));
    }
    uint8_t c;
    return read_u8(in, &c) && c != 0 && strchr("\"\\/bfnrt", c);
}

/* These two begin after the opening quotes. */
static bool skip_line_string(struct graphql_lexer *lexer)
{
    for (uint32_t point = 0; point != '"';) {
        read_while(&lexer->in, is_plain);
        if (!read_character(lexer, &point) || point == '\n' || point == '\r' ||
            (point == '\\' && !skip_escape(&lexer->in))) {
            return false;
        }
    }
    return true;
}

#define UNCLEAR_STRING "a GraphQL string has quotes or backslashes that servers read differently"

static bool skip_block_string(struct graphql_lexer *lexer)
{
    struct reader *in = &lexer->in;
    for (;;) {
        read_while(in, is_plain);
        if (span_starts(in->rest, "\\\\" TRIPLE_QUOTE) ||
            span_starts(in->rest, "\\\"" TRIPLE_QUOTE)) {
            return fail(lexer, UNCLEAR_STRING);
        }
        if (read_literal(in, TRIPLE_QUOTE)) {
            return true;
        }
        uint32_t point;
        if (!read_literal(in, "\\" TRIPLE_QUOTE) && !read_character(lexer, &point)) {
            return false;
        }
    }
}

static bool skip_string(struct graphql_lexer *lexer)
{
    bool closed = read_literal(&lexer->in, TRIPLE_QUOTE)
                      ? skip_block_string(lexer)
                      : read_skip(&lexer->in, 1) && skip_line_string(lexer);
    return closed && (peek(&lexer->in) != '"' || fail(lexer, UNCLEAR_STRING));
}

/* A number is written as in JSON, and no name or dot may follow it. */
static bool skip_number(struct reader *in)
{
    return json_scan_number(in) && peek(in) != '.' && !is_name_byte(peek(in));
}

/* Any token but a name or a punctuator, or SKIPPED. It is kept out of line so that those two, which
 * are nearly all of a document, need no stack frame. */
__attribute__((noinline)) static uint8_t read_rare_token(struct graphql_lexer *lexer)
{
    struct reader *in = &lexer->in;
    uint8_t c = peek(in);
    if (c == '"') {
        return skip_string(lexer) ? GRAPHQL_STRING : GRAPHQL_FAULT;
    }
    if (c == '-' || is_digit(c)) {
        return skip_number(in) ? GRAPHQL_NUMBER : GRAPHQL_FAULT;
    }
    if (reader_left(in) == 0) {
        return GRAPHQL_END;
    }
    if (read_literal(in, "...")) {
        return GRAPHQL_SPREAD;
    }
    bool skipped = read_mark(in, '#') ? skip_comment(lexer) : read_literal(in, BYTE_ORDER_MARK);
    return skipped ? SKIPPED : GRAPHQL_FAULT;
}

static uint8_t read_token(struct graphql_lexer *lexer)
{
    struct reader in = lexer->in;
    read_while(&in, is_ignored);
    uint8_t c = peek(&in);
    if (classes[c] == CLASS_LETTER) {
        lexer->name = read_while(&in, is_name_byte);
        lexer->in = in;
        return GRAPHQL_NAME;
    }
    bool is_punctuator = classes[c] == CLASS_PUNCTUATOR && read_u8(&in, &c);
    lexer->in = in;
    return is_punctuator ? c : read_rare_token(lexer);
}

void graphql_lexer_advance(struct graphql_lexer *lexer)
{
    do {
        lexer->token = read_token(lexer);
    } while (lexer->token == SKIPPED);
    if (lexer->token != GRAPHQL_END && ++lexer->count > GRAPHQL_TOKENS_MAX) {
        lexer->token = GRAPHQL_FAULT;
        lexer->problem = "the GraphQL request has more than 100,000 tokens";
    }
}
