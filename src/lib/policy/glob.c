/* The pattern matcher. Runs in the gateway and the supervisor, on paths that the sandbox chose,
 * so it backtracks only to the latest star and cannot be made exponential. */
#include "lib/policy/glob.h"

/* Unlike read_piece, this sees the empty segment after a trailing slash. */
struct segment_reader {
    struct reader in;
    bool done;
};

static bool next_segment(struct segment_reader *segments, struct span *out_segment)
{
    if (segments->done) {
        return false;
    }
    if (!read_until(&segments->in, '/', out_segment)) {
        *out_segment = read_rest(&segments->in);
        segments->done = true;
    }
    return true;
}

bool glob_matches_word(struct span pattern, struct span segment)
{
    struct reader pieces = reader_of(pattern);
    struct reader text = reader_of(segment);
    struct span piece;
    struct span seen;
    if (!read_until(&pieces, '*', &piece)) {
        return span_equal(pattern, segment);
    }
    if (!read_span(&text, piece.len, &seen) || !span_equal(seen, piece)) {
        return false;
    }
    while (read_until(&pieces, '*', &piece)) {
        if (piece.len > 0 && !read_until_text(&text, piece, &seen)) {
            return false;
        }
    }
    return reader_left(&text) >= reader_left(&pieces) &&
           read_skip(&text, reader_left(&text) - reader_left(&pieces)) &&
           span_equal(text.rest, pieces.rest);
}

/* No literal of a pattern is a star, so a star in `path` can be matched only by one. */
static bool matches(const char *pattern, struct span path, bool path_is_glob)
{
    struct segment_reader wanted = {.in = reader_of(span_of(pattern))};
    struct segment_reader given = {.in = reader_of(path)};
    struct segment_reader wanted_after_star = {0};
    struct segment_reader given_at_star = {.done = true};
    for (;;) {
        struct span want;
        struct span have;
        if (!next_segment(&wanted, &want)) {
            if (given.done) {
                return true;
            }
        } else if (span_is(want, "**")) {
            wanted_after_star = wanted;
            given_at_star = given;
            continue;
        } else if (next_segment(&given, &have) && !(path_is_glob && span_is(have, "**")) &&
                   glob_matches_word(want, have)) {
            continue;
        }
        if (!next_segment(&given_at_star, &have)) {
            return false;
        }
        wanted = wanted_after_star;
        given = given_at_star;
    }
}

bool glob_matches(const char *pattern, struct span path)
{
    return matches(pattern, path, false);
}

bool glob_covers(const char *wide, const char *narrow)
{
    return matches(wide, span_of(narrow), true);
}

bool glob_is_valid(const char *pattern)
{
    struct reader in = reader_of(span_of(pattern));
    struct span segment;
    while (read_piece(&in, '/', &segment)) {
        if (span_contains(segment, span_of("**")) && !span_is(segment, "**")) {
            return false;
        }
    }
    return true;
}

void glob_add_lower(struct buf *out, struct span text)
{
    struct reader in = reader_of(text);
    for (uint8_t c; read_u8(&in, &c);) {
        buf_add_u8(out, c >= 'A' && c <= 'Z' ? c | 0x20 : c);
    }
}
