/* Escaping and spelling help. Runs in any process, also on text that the sandbox chose. */
#include "lib/base/text.h"

#include "lib/base/utf8.h"

#define WORD_MAX 64

/* Direction overrides make reviewed code read differently from how it runs (CVE-2021-42574), and
 * other code points are not drawn at all: Unicode's Default_Ignorable_Code_Point, less the joiners
 * and the two selectors that ordinary scripts and emoji need. */
static bool is_deceptive(uint32_t point)
{
    static const uint32_t ranges[][2] = {
        {0x80, 0x9f},       {0xad, 0xad},       {0x34f, 0x34f},     {0x61c, 0x61c},
        {0x115f, 0x1160},   {0x17b4, 0x17b5},   {0x180b, 0x180f},   {0x200b, 0x200b},
        {0x200e, 0x200f},   {0x2028, 0x202e},   {0x2060, 0x206f},   {0x3164, 0x3164},
        {0xfe00, 0xfe0d},   {0xfeff, 0xfeff},   {0xffa0, 0xffa0},   {0xfff0, 0xfff8},
        {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0000, 0xe0fff},
    };
    for (size_t i = 0; i < ARRAY_LEN(ranges) && point >= ranges[i][0]; i++) {
        if (point <= ranges[i][1]) {
            return true;
        }
    }
    return false;
}

void text_escape(struct buf *out, struct span text)
{
    struct reader in = reader_of(text);
    while (reader_left(&in) > 0) {
        struct span before = in.rest;
        uint32_t point;
        uint8_t byte = 0;
        if (!read_code_point(&in, &point)) {
            best_effort(read_u8(&in, &byte));
            buf_printf(out, "\\x%02x", byte);
        } else if (point == '\n' || point == '\r') {
            buf_add_text(out, point == '\n' ? "\\n" : "\\r");
        } else if ((point < 0x20 && point != '\t') || point == 0x7f) {
            buf_printf(out, "\\x%02x", point);
        } else if (is_deceptive(point)) {
            buf_printf(out, "\\u{%04x}", point);
        } else {
            buf_add_bytes(out, before.data, before.len - reader_left(&in));
        }
    }
}

const char *text_escaped(struct arena *arena, const char *text)
{
    AUTO_BUF struct buf out = {0};
    text_escape(&out, span_of(text));
    return arena_strdup(arena, buf_string(&out));
}

static bool is_control(uint32_t point)
{
    return point < 0x20 || (point >= 0x7f && point <= 0x9f);
}

bool text_is_plain(struct span text)
{
    struct reader in = reader_of(text);
    for (uint32_t point; reader_left(&in) > 0;) {
        if (!read_code_point(&in, &point) || is_control(point)) {
            return false;
        }
    }
    return true;
}

void text_add_plain_lines(struct buf *out, struct span text)
{
    struct reader in = reader_of(text);
    while (reader_left(&in) > 0) {
        struct span before = in.rest;
        uint32_t point;
        if (!read_code_point(&in, &point)) {
            best_effort(read_skip(&in, 1));
        } else if (!is_control(point) || point == '\t' || point == '\n') {
            buf_add_bytes(out, before.data, before.len - reader_left(&in));
        }
    }
}

static size_t edit_distance(const char *a, const char *b)
{
    size_t a_len = strnlen(a, WORD_MAX);
    size_t b_len = strnlen(b, WORD_MAX);
    size_t row[WORD_MAX + 1] = {0};
    for (size_t j = 0; j <= b_len; j++) {
        row[j] = j;
    }
    for (size_t i = 1; i <= a_len; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= b_len; j++) {
            size_t changed = diagonal + ((a[i - 1] | 0x20) != (b[j - 1] | 0x20) ? 2 : 0);
            diagonal = row[j];
            row[j] = MIN(changed, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_len];
}

const char *text_suggest(struct arena *arena, const char *word, const char *const *candidates)
{
    const char *best = NULL;
    size_t least = SIZE_MAX;
    for (; *candidates; candidates++) {
        size_t distance = edit_distance(word, *candidates);
        size_t letters = strlen(word) + strlen(*candidates);
        /* A wrong letter counts two, which is allowed from three letters on. */
        size_t allowed = letters >= 6 && letters == 2 * strlen(word) ? 2 : 1;
        if (distance < least && distance <= MAX(allowed, letters / 4)) {
            least = distance;
            best = *candidates;
        }
    }
    return best ? arena_printf(arena, "; did you mean \"%s\"?", best) : "";
}

const char *text_replace(struct arena *arena, const char *text, const char *old,
                         const char *replacement)
{
    AUTO_BUF struct buf out = {0};
    struct reader in = reader_of(span_of(text));
    struct span before;
    while (read_until_text(&in, span_of(old), &before)) {
        buf_add(&out, before);
        buf_add_text(&out, replacement);
    }
    buf_add(&out, in.rest);
    return arena_strdup(arena, buf_string(&out));
}

const char *text_shell_word(struct arena *arena, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@%,=";
    if (*word && word[strspn(word, plain)] == '\0') {
        return word;
    }
    return arena_printf(arena, "'%s'", text_replace(arena, word, "'", "'\\''"));
}

bool text_to_duration(const char *text, int64_t *out_ms)
{
    static const char units[] = "smhd";
    static const int64_t unit_ms[] = {1000, 60000, 3600000, 86400000};
    struct reader in = reader_of(span_of(text));
    int64_t total_ms = 0;
    do {
        uint64_t count;
        uint8_t unit;
        if (!span_to_u64(read_while(&in, is_digit), 999999, &count) || !read_u8(&in, &unit) ||
            !strchr(units, unit)) {
            return false;
        }
        total_ms += (int64_t)count * unit_ms[strchr(units, unit) - units];
        total_ms = MIN(total_ms, INT64_MAX / 2);
    } while (reader_left(&in) > 0);
    *out_ms = total_ms;
    return true;
}

const char *text_size(struct arena *arena, uint64_t bytes)
{
    const char *unit = "KMGTPE";
    for (; bytes >= MIB; bytes /= KIB) {
        unit++;
    }
    unsigned whole = (unsigned)(bytes / KIB);
    unsigned tenths = (unsigned)(bytes % KIB * 10 / KIB);
    return whole < 10 && tenths ? arena_printf(arena, "%u.%u%c", whole, tenths, *unit)
                                : arena_printf(arena, "%u%c", whole, *unit);
}

const char *text_some_of(struct arena *arena, struct strings names)
{
    const size_t most = 6;
    strings_sort(&names);
    size_t more = names.len > most ? names.len - most : 0;
    names.len -= more;
    const char *shown = strings_join(arena, &names, ", ");
    return more ? arena_printf(arena, "%s and %zu more", shown, more) : shown;
}
