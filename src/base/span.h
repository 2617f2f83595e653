/* Borrowed bytes, and the one way to read untrusted ones. A read that fails consumes nothing. */
#pragma once

#include "base/macros.h"

struct span {
    const char *data;
    size_t len;
};

/* For "%.*s". */
#define SPAN_ARGS(span) (int)(span).len, (span).data

/* The bytes of a fixed-size value. */
#define BYTES_OF(value) ((struct span){(const char *)&(value), sizeof(value)})

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

bool span_equal(struct span a, struct span b);
bool span_is(struct span span, const char *text);
bool span_is_nocase(struct span span, const char *text);
bool span_starts(struct span span, const char *prefix);
bool span_contains(struct span span, struct span needle);
bool span_all(struct span span, bool (*test)(uint8_t));
/* Without spaces, tabs and carriage returns at either end. */
struct span span_trim(struct span span);
/* Plain decimal digits, at most `max`. */
MUST_CHECK bool span_to_u64(struct span span, uint64_t max, uint64_t *out_value);
/* Copies with a closing NUL. Fails if the span holds a NUL or does not fit. */
MUST_CHECK bool span_copy(struct span span, char *out_text, size_t size);
/* FNV-1a. For telling versions apart, never for trust. */
uint64_t span_hash(struct span span);

bool is_digit(uint8_t c);
bool is_hex_digit(uint8_t c);
/* The digit's value, or -1. */
int hex_value(uint8_t c);

struct reader {
    struct span rest;
};

static inline struct reader reader_of(struct span span)
{
    return (struct reader){span};
}

static inline size_t reader_left(const struct reader *in)
{
    return in->rest.len;
}

MUST_CHECK bool read_span(struct reader *in, size_t len, struct span *out_span);
MUST_CHECK bool read_bytes(struct reader *in, size_t len, void *out_bytes);
MUST_CHECK bool read_u8(struct reader *in, uint8_t *out_value);
MUST_CHECK bool read_be16(struct reader *in, uint16_t *out_value);
MUST_CHECK bool read_be32(struct reader *in, uint32_t *out_value);
/* Two hexadecimal digits. */
MUST_CHECK bool read_hex_byte(struct reader *in, uint8_t *out_value);
MUST_CHECK bool read_skip(struct reader *in, size_t len);
/* Consumes `text` if it comes next. */
bool read_literal(struct reader *in, const char *text);
/* Consumes through `delimiter` and yields what came before it. */
MUST_CHECK bool read_until(struct reader *in, char delimiter, struct span *out_span);
MUST_CHECK bool read_until_text(struct reader *in, struct span delimiter, struct span *out_span);
/* As read_until, but the last piece needs no delimiter. Fails only when nothing is left. */
MUST_CHECK bool read_piece(struct reader *in, char delimiter, struct span *out_span);
/* A NUL-terminated string, borrowed in place. */
MUST_CHECK bool read_string(struct reader *in, const char **out_text);
struct span read_while(struct reader *in, bool (*test)(uint8_t));
struct span read_rest(struct reader *in);
