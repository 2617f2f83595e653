/* See environment.h. */
#include "lib/policy/environment.h"

static const char *const names[] = {
    "TERM",           "COLORTERM",
    "TERMINFO",       "TERMINFO_DIRS",
    "TERM_PROGRAM",   "TERM_PROGRAM_VERSION",
    "NO_COLOR",       "LANG",
    "LANGUAGE",       "LC_ALL",
    "LC_CTYPE",       "LC_COLLATE",
    "LC_MESSAGES",    "LC_MONETARY",
    "LC_NUMERIC",     "LC_TIME",
    "LC_PAPER",       "LC_MEASUREMENT",
    "LC_NAME",        "LC_ADDRESS",
    "LC_TELEPHONE",   "LC_IDENTIFICATION",
    "LOCALE_ARCHIVE", "TZ",
    "TZDIR",          "FORCE_COLOR",
    "CLICOLOR",       "CLICOLOR_FORCE",
    "COLORFGBG",      NULL,
};

bool variables_is_terminal(const char *name)
{
    return words_contain(names, name);
}

void variables_add_terminal(struct arena *arena, struct variables *env)
{
    for (size_t i = 0; names[i]; i++) {
        const char *value = getenv(names[i]);
        if (value) {
            variables_set(arena, env, names[i], value);
        }
    }
}

struct strings variables_to_strings(struct arena *arena, const struct variables *env)
{
    struct strings strings = {0};
    list_each (variable, *env) {
        strings_printf(arena, &strings, "%s=%s", variable->name, variable->value);
    }
    return strings;
}
