/* cargo's registries and replaced sources. No variable can replace a source, so the sandbox's home
 * gets a config.toml with just those settings. See finder.h. */
#include "agents/managers/finder.h"

#include "base/text.h"
#include "policy/glob.h"

#include <ctype.h>

#define VARIABLE_PREFIX "CARGO_REGISTRIES_"

static bool is_key_byte(uint8_t c)
{
    return c < 0x80 && (isalnum(c) || strchr("-_. \t\"'", c));
}

static bool is_plain_byte(uint8_t c)
{
    return c > ' ' && c != '"' && c != '\\';
}

/* With slashes for dots, as glob.h wants it, and without quotes. */
static const char *key_path(struct arena *arena, const char *table, struct span key)
{
    struct strings parts =
        strings_split(arena, arena_printf(arena, "%s/%.*s", table, SPAN_ARGS(key)), "/. \t\"'");
    return strings_join(arena, &parts, "/");
}

static bool is_address_key(const char *key)
{
    return glob_matches("source/*/registry", span_of(key)) ||
           glob_matches("registries/*/index", span_of(key));
}

/* KEY = "TEXT", or KEY = {more of those}. */
static void read_pair(struct arena *arena, struct reader *in, const char *table,
                      struct variables *settings)
{
    const char *key = key_path(arena, table, read_while(in, is_key_byte));
    if (!read_literal(in, "=")) {
        return;
    }
    *in = reader_of(span_trim(in->rest));
    if (!str_equal(key, table) && strings_split(arena, key, "/").len < 3 && read_literal(in, "{")) {
        for (struct span pair; read_piece(in, ',', &pair);) {
            read_pair(arena, &(struct reader){pair}, key, settings);
        }
    } else if ((is_address_key(key) || str_equal(key, "registry/default") ||
                glob_matches("source/*/replace-with", span_of(key))) &&
               span_all(config_unquote(in->rest), is_plain_byte)) {
        variables_set(arena, settings, key, config_copy(arena, config_unquote(in->rest)));
    }
}

static struct variables read_settings(struct arena *arena, struct span text)
{
    struct variables settings = {0};
    const char *table = "";
    struct reader lines = reader_of(text);
    for (struct span raw; read_piece(&lines, '\n', &raw);) {
        struct reader line = reader_of(span_trim(raw));
        if (read_literal(&line, "[")) {
            table = key_path(arena, "", read_while(&line, is_key_byte));
        } else if (span_contains(line.rest, span_of("="))) {
            read_pair(arena, &line, table, &settings);
        }
    }
    return settings;
}

/* An index is a git repository unless it is marked as sparse. */
static const char *add_index(struct finder *finder, const char *index)
{
    const char *mark = str_starts(index, "sparse+") ? "sparse+" : "";
    const char *url = finder_add(finder, &index[strlen(mark)], REGISTRY_CONFIGURED);
    return url ? arena_printf(finder->arena, "%s%s", mark, url) : NULL;
}

/* A source that is a folder on the host is not there inside, so nothing may point to it. */
static bool is_defined(struct arena *arena, const struct variables *settings, const char *name)
{
    list_each (setting, *settings) {
        if (setting->value &&
            (str_starts(setting->name, arena_printf(arena, "source/%s/", name)) ||
             str_starts(setting->name, arena_printf(arena, "registries/%s/", name)))) {
            return true;
        }
    }
    return false;
}

static void add_variables(struct finder *finder)
{
    for (char **variable = environ; *variable; variable++) {
        if (!str_starts(*variable, VARIABLE_PREFIX)) {
            continue;
        }
        const char *name = arena_strndup(finder->arena, *variable, strcspn(*variable, "="));
        const char *index = str_ends(name, "_INDEX") ? config_variable(finder->arena, name) : NULL;
        finder_set(finder, name, index ? add_index(finder, index) : NULL);
    }
}

void cargo_find(struct finder *finder)
{
    struct arena *arena = finder->arena;
    AUTO_WIPED_BUF struct buf file = {0};
    /* cargo prefers the older name too. */
    struct span text =
        config_load(finder, config_path(finder, "CARGO_HOME", ".cargo", "config"), &file);
    if (text.len == 0) {
        text =
            config_load(finder, config_path(finder, "CARGO_HOME", ".cargo", "config.toml"), &file);
    }
    struct variables settings = read_settings(arena, text);
    list_each (setting, settings) {
        if (is_address_key(setting->name)) {
            setting->value = add_index(finder, setting->value);
        }
    }
    AUTO_BUF struct buf config = {0};
    list_each (setting, settings) {
        if (setting->value &&
            (is_address_key(setting->name) || is_defined(arena, &settings, setting->value))) {
            buf_printf(&config, "%s = \"%s\"\n", text_replace(arena, setting->name, "/", "."),
                       setting->value);
        }
    }
    finder_write(finder, ".cargo/config.toml", &config);
    add_variables(finder);
}
