/* Reads configuration files so that none of their secrets stays in memory. See finder.h. */
#include "agents/managers/finder.h"

#include "base/fs.h"
#include "base/path.h"

#define CONFIG_BYTES_MAX (4 * MIB)

static bool is_distrusted(const struct finder *finder, const char *path)
{
    struct strings steps = {0};
    const char *real = path;
    best_effort(path_resolve(finder->arena, path_clean(finder->arena, "/", path), &steps, &real));
    strings_add(finder->arena, &steps, real);
    list_each (step, steps) {
        if (path_is_within_any(*step, finder->search->distrusted)) {
            return true;
        }
    }
    return false;
}

struct span config_load(const struct finder *finder, const char *path, struct buf *text)
{
    buf_wipe(text);
    /* A relative path would start in the project. */
    if (!path || *path != '/' || read_file(path, CONFIG_BYTES_MAX, text) < 0) {
        return span_of("");
    }
    if (is_distrusted(finder, path)) {
        notify(finder->search->notifier,
               "no registry is taken from %s, since a sandbox can change that file", path);
        return span_of("");
    }
    return buf_span(text);
}

static bool is_authority_byte(uint8_t c)
{
    return c != '/' && c > ' ';
}

const char *config_copy(struct arena *arena, struct span text)
{
    AUTO_BUF struct buf out = {0};
    struct reader in = reader_of(text);
    for (struct span before; read_until_text(&in, span_of("://"), &before);) {
        buf_printf(&out, "%.*s://", SPAN_ARGS(before));
        struct reader ahead = in;
        struct reader authority = reader_of(read_while(&ahead, is_authority_byte));
        for (struct span login; read_until(&authority, '@', &login);) {
            best_effort(read_skip(&in, login.len + 1));
        }
    }
    buf_add(&out, in.rest);
    return arena_strdup(arena, buf_string(&out));
}

const char *config_variable(struct arena *arena, const char *name)
{
    const char *value = getenv(name);
    return value && *value ? config_copy(arena, span_of(value)) : NULL;
}

const char *config_path(const struct finder *finder, const char *variable, const char *usual,
                        const char *rest)
{
    const char *base = config_variable(finder->arena, variable);
    return path_join(finder->arena,
                     base ? base : path_join(finder->arena, finder->search->home, usual), rest);
}

struct span config_unquote(struct span value)
{
    struct reader in = reader_of(value);
    struct span inner = value;
    best_effort((read_literal(&in, "\"") && read_until(&in, '"', &inner)) ||
                (read_literal(&in, "'") && read_until(&in, '\'', &inner)));
    return inner;
}

static bool is_key_byte(uint8_t c)
{
    return c != '=' && c != ':';
}

/* In a file with sections, an indented line continues the value. */
const char *config_ini_value(struct arena *arena, struct span text, const char *key)
{
    struct reader lines = reader_of(text);
    const char *value = NULL;
    bool counts = true;
    bool has_sections = false;
    bool continues = false;
    read_literal(&lines, "\xef\xbb\xbf");
    for (struct span raw; read_piece(&lines, '\n', &raw);) {
        struct reader line = reader_of(span_trim(raw));
        if (span_starts(line.rest, "#") || span_starts(line.rest, ";")) {
            continue;
        }
        if (continues && reader_left(&line) > 0 && line.rest.data != raw.data) {
            value = arena_printf(arena, "%s %s", value, config_copy(arena, line.rest));
            continue;
        }
        continues = false;
        if (span_starts(line.rest, "[")) {
            has_sections = true;
            counts = span_is(line.rest, "[global]") || span_is(line.rest, "[install]");
        }
        char name[32];
        if (!counts || !span_copy(span_trim(read_while(&line, is_key_byte)), name, sizeof name) ||
            !read_skip(&line, 1)) {
            continue;
        }
        for (char *c = name; (c = strchr(c, '_'));) {
            *c = '-';
        }
        if (str_equal(name, key)) {
            value = config_copy(arena, config_unquote(span_trim(line.rest)));
            continues = has_sections;
        }
    }
    return value;
}
