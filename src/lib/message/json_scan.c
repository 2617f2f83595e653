/* A strict JSON scanner. Runs wherever messages are judged, on a sandbox's bytes. jansson's tree
 * costs more than the rest of a request does. */
#include "lib/message/json_scan.h"

#include "lib/base/map.h"
#include "lib/base/utf8.h"

#include <endian.h>

#define MALFORMED "the JSON is malformed, or is not UTF-8"

struct json_scanner {
    struct reader in;
    unsigned depth;
    bool ignores_keys;
    struct buf hashes; /* of the keys of every open object */
    struct buf key;
    const char *problem;
    /* For the outermost object. */
    const char *const *names;
    struct span *values;
    size_t others;
};

static void scanner_clear(struct json_scanner *scanner)
{
    buf_clear(&scanner->hashes);
    buf_clear(&scanner->key);
}

static bool fail(struct json_scanner *scanner, const char *problem)
{
    scanner->problem = problem;
    return false;
}

static bool read_mark(struct reader *in, char mark)
{
    struct span taken;
    return reader_left(in) > 0 && in->rest.data[0] == mark && read_span(in, 1, &taken);
}

static bool read_after_space(struct reader *in, char mark)
{
    read_while(in, is_white_space);
    return read_mark(in, mark);
}

static bool is_plain(uint8_t c)
{
    return c >= ' ' && c < 0x80 && c != '"' && c != '\\';
}

/* Eight bytes at a time. A byte's top bit marks it if it is below a space, equal to a quote or a
 * backslash, or not ASCII. A borrow can add false marks, but only after a true one. */
static inline struct span read_plain(struct reader *in)
{
    const uint64_t ones = 0x0101010101010101;
    struct reader ahead = *in;
    uint64_t marks = 0;
    for (uint64_t word; !marks && read_bytes(&ahead, sizeof word, &word);) {
        word = le64toh(word);
        marks = (word | (word - ones * ' ') | ((word ^ ones * '"') - ones) |
                 ((word ^ ones * '\\') - ones)) &
                ones * 0x80;
    }
    size_t len = reader_left(in) - reader_left(&ahead);
    len = marks ? len - sizeof marks + (size_t)__builtin_ctzll(marks) / 8
                : len + read_while(&ahead, is_plain).len;
    struct span plain = {0};
    best_effort(read_span(in, len, &plain));
    return plain;
}

static bool read_unit(struct reader *in, uint32_t *out_unit)
{
    uint8_t high;
    uint8_t low;
    if (!read_hex_byte(in, &high) || !read_hex_byte(in, &low)) {
        return false;
    }
    *out_unit = (uint32_t)high << 8 | low;
    return true;
}

/* After the backslash. Unless `pairs`, half of a surrogate pair stands for itself. */
static inline bool read_escape(struct reader *in, bool pairs, uint32_t *out_point)
{
    static const char meanings[UINT8_MAX + 1] = {
        ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
        ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    uint8_t c = 0;
    if (!read_u8(in, &c) || c != 'u') {
        *out_point = (uint8_t)meanings[c];
        return *out_point != 0;
    }
    uint32_t low;
    if (!read_unit(in, out_point)) {
        return false;
    }
    if (!pairs || *out_point < 0xd800 || *out_point > 0xdfff) {
        return true;
    }
    if (*out_point > 0xdbff || !read_literal(in, "\\u") || !read_unit(in, &low) || low < 0xdc00 ||
        low > 0xdfff) {
        return false;
    }
    *out_point = 0x10000 + ((*out_point - 0xd800) << 10) + (low - 0xdc00);
    return true;
}

/* After the opening quote. */
static bool read_text(struct reader *in)
{
    for (;;) {
        read_plain(in);
        if (read_mark(in, '"')) {
            return true;
        }
        uint32_t point;
        if (read_mark(in, '\\') ? !read_escape(in, false, &point)
                                : !read_code_point(in, &point) || point < ' ') {
            return false;
        }
    }
}

static char *put_code_point(char *end, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = (unsigned)((point >= 0x80) + (point >= 0x800) + (point >= 0x10000));
    *end++ = (char)(leads[more] | point >> 6 * more);
    while (more-- > 0) {
        *end++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    }
    return end;
}

/* For what lies between a string's quotes. No escape is shorter than what it stands for. */
static bool decode_text(struct span text, struct buf *out)
{
    struct reader in = reader_of(text);
    char *start = buf_room(out, text.len);
    char *end = start;
    for (struct span plain; read_until(&in, '\\', &plain);) {
        uint32_t point;
        if (!read_escape(&in, true, &point)) {
            return false;
        }
        end = put_code_point(mempcpy(end, plain.data, plain.len), point);
    }
    buf_added(out, (size_t)(end - start));
    buf_add(out, in.rest);
    return true;
}

bool json_scan_number(struct reader *in)
{
    read_mark(in, '-');
    if (!read_mark(in, '0') && read_while(in, is_digit).len == 0) {
        return false;
    }
    if (read_mark(in, '.') && read_while(in, is_digit).len == 0) {
        return false;
    }
    if (!read_mark(in, 'e') && !read_mark(in, 'E')) {
        return true;
    }
    best_effort(read_mark(in, '+') || read_mark(in, '-'));
    return read_while(in, is_digit).len > 0;
}

static bool is_separator(uint8_t c)
{
    return c == '_' || c == '-';
}

static bool resembles(struct span key, const char *name)
{
    struct reader a = reader_of(key);
    struct reader b = reader_of(span_of(name));
    for (uint8_t c, d;;) {
        read_while(&a, is_separator);
        read_while(&b, is_separator);
        if (reader_left(&a) + reader_left(&b) == 0) {
            return true;
        }
        if (!read_u8(&a, &c) || !read_u8(&b, &d) || (c | 0x20) != (d | 0x20)) {
            return false;
        }
    }
}

static bool pick(struct json_scanner *scanner, struct span key, struct span value)
{
    for (size_t i = 0; scanner->names[i]; i++) {
        if (span_is(key, scanner->names[i])) {
            scanner->values[i] = value;
            return true;
        }
    }
    for (size_t i = 0; scanner->names[i]; i++) {
        if (resembles(key, scanner->names[i])) {
            return fail(scanner, "a JSON key differs from one of the protocol's only in its case "
                                 "or punctuation");
        }
    }
    scanner->others++;
    return true;
}

static bool scan_value(struct json_scanner *scanner, struct span *out_value);

static bool scan_member(struct json_scanner *scanner)
{
    struct reader *in = &scanner->in;
    bool picks = scanner->names && scanner->depth == 1;
    if (!read_after_space(in, '"')) {
        return false;
    }
    struct span value;
    if (scanner->ignores_keys) {
        return read_text(in) && read_after_space(in, ':') && scan_value(scanner, &value);
    }
    struct span start = in->rest;
    struct span key = read_plain(in);
    if (!read_mark(in, '"')) {
        if (!read_text(in)) {
            return false;
        }
        buf_truncate(&scanner->key, 0);
        key.len = start.len - reader_left(in) - 1;
        if (!decode_text(key, &scanner->key)) {
            return fail(scanner, "a JSON key holds half of a surrogate pair");
        }
        if (picks) {
            return fail(scanner, "a JSON key of the message is escaped, or is not ASCII");
        }
        key = buf_span(&scanner->key);
    }
    uint64_t hash = map_hash(key);
    buf_add(&scanner->hashes, BYTES_OF(hash));
    return read_after_space(in, ':') && scan_value(scanner, &value) &&
           (!picks || pick(scanner, key, value));
}

static int compare_hashes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

/* Takes the hashes after the first `kept` bytes off the stack. */
static bool pop_distinct(struct buf *hashes, size_t kept)
{
    struct reader in = reader_of(buf_span(hashes));
    best_effort(read_skip(&in, kept));
    qsort((void *)in.rest.data, reader_left(&in) / sizeof(uint64_t), sizeof(uint64_t),
          compare_hashes);
    bool distinct = true;
    uint64_t last = 0;
    best_effort(read_bytes(&in, sizeof last, &last));
    for (uint64_t hash; read_bytes(&in, sizeof hash, &hash); last = hash) {
        distinct &= hash != last;
    }
    buf_truncate(hashes, kept);
    return distinct;
}

/* After the opening bracket or brace. */
static bool scan_container(struct json_scanner *scanner, char closer)
{
    size_t kept = scanner->hashes.len;
    if (read_after_space(&scanner->in, closer)) {
        return true;
    }
    if (++scanner->depth > JSON_SCAN_DEPTH_MAX) {
        return fail(scanner, "the JSON is nested more than 128 deep");
    }
    do {
        struct span item;
        if (closer == '}' ? !scan_member(scanner) : !scan_value(scanner, &item)) {
            return false;
        }
    } while (read_after_space(&scanner->in, ','));
    scanner->depth--;
    if (scanner->hashes.len > kept && !pop_distinct(&scanner->hashes, kept)) {
        return fail(scanner, "a JSON object repeats a key");
    }
    return read_mark(&scanner->in, closer);
}

static bool scan_value(struct json_scanner *scanner, struct span *out_value)
{
    struct reader *in = &scanner->in;
    read_while(in, is_white_space);
    struct span start = in->rest;
    bool valid = read_mark(in, '"')   ? read_text(in)
                 : read_mark(in, '{') ? scan_container(scanner, '}')
                 : read_mark(in, '[') ? scan_container(scanner, ']')
                                      : read_literal(in, "null") || read_literal(in, "true") ||
                                            read_literal(in, "false") || json_scan_number(in);
    *out_value = (struct span){start.data, start.len - reader_left(in)};
    return valid;
}

static const char *scan_whole(struct json_scanner *scanner)
{
    struct span value;
    bool valid = scan_value(scanner, &value) && span_all(scanner->in.rest, is_white_space);
    return valid ? NULL : scanner->problem ? scanner->problem : MALFORMED;
}

const char *json_scan(struct span text)
{
    AUTO(scanner_clear) struct json_scanner scanner = {.in = reader_of(text)};
    return scan_whole(&scanner);
}

const char *json_scan_object(struct span text, const char *const *names, struct span *out_values,
                             size_t *out_others)
{
    for (size_t i = 0; names[i]; i++) {
        out_values[i] = span_of("");
    }
    AUTO(scanner_clear)
    struct json_scanner scanner = {reader_of(text), .names = names, .values = out_values};
    const char *problem = scan_whole(&scanner);
    *out_others = scanner.others;
    return problem || span_starts(json_scan_trim(text), "{") ? problem
                                                             : "a JSON object was expected";
}

struct span json_scan_trim(struct span text)
{
    struct reader in = reader_of(text);
    read_while(&in, is_white_space);
    while (in.rest.len > 0 && is_white_space((uint8_t)in.rest.data[in.rest.len - 1])) {
        in.rest.len--;
    }
    return in.rest;
}

static bool skip_value(struct reader *in, struct span *out_value)
{
    struct json_scanner scanner = {*in, .ignores_keys = true};
    if (!scan_value(&scanner, out_value)) {
        return false;
    }
    *in = scanner.in;
    return true;
}

bool json_scan_item(struct reader *in, struct span *out_value)
{
    return (read_after_space(in, '[') || read_mark(in, ',')) && skip_value(in, out_value);
}

struct span json_scan_get(struct span object, const char *name)
{
    AUTO_BUF struct buf text = {0};
    struct reader in = reader_of(object);
    struct span found = span_of("");
    struct span key;
    struct span value;
    for (char mark = '{'; read_after_space(&in, mark) && skip_value(&in, &key) &&
                          read_after_space(&in, ':') && skip_value(&in, &value);
         mark = ',') {
        buf_truncate(&text, 0);
        found = json_scan_string(key, &text) && span_is(buf_span(&text), name) ? value : found;
    }
    return found;
}

static bool is_between_scalars(uint8_t c)
{
    return is_white_space(c) || (c && strchr(",:[]{}", c));
}

bool json_scan_scalar(struct reader *in, struct span *out_value)
{
    read_while(in, is_between_scalars);
    return skip_value(in, out_value);
}

bool json_scan_string(struct span value, struct buf *out)
{
    struct reader in = reader_of(value);
    struct span text;
    return read_mark(&in, '"') && read_span(&in, value.len - 2, &text) && decode_text(text, out);
}
