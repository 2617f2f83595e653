/* See columns.h. Runs in ringfort. The text may have been chosen by a sandbox or by the project. */
#include "cli/columns.h"

#include "lib/base/span.h"

#include <locale.h>
#include <wchar.h>

#define WIDEST ((size_t)2)

/* The C library has the widths. Without its locale, a character counts as the widest. */
static size_t width_of(struct span character)
{
    static _Thread_local locale_t unicode;
    unicode = unicode ? unicode : newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    if (!unicode) {
        return WIDEST;
    }
    locale_t before = uselocale(unicode);
    wchar_t point = 0;
    size_t used = mbrtowc(&point, character.data, character.len, &(mbstate_t){0});
    int width = used == character.len ? wcwidth(point) : -1;
    uselocale(before);
    return width < 0 ? WIDEST : (size_t)width;
}

/* Returns how many bytes fit in `*width` columns, and sets that to how many they fill. */
static size_t measure(const char *text, size_t *width, bool at_worst)
{
    size_t len = 0;
    size_t filled = 0;
    while (text[len]) {
        size_t bytes = 1;
        while ((text[len + bytes] & 0xc0) == 0x80) {
            bytes++;
        }
        size_t more = bytes == 1 ? 1
                      : at_worst ? WIDEST
                                 : width_of((struct span){&text[len], bytes});
        if (more > *width - filled) {
            break;
        }
        filled += more;
        len += bytes;
    }
    *width = filled;
    return len;
}

size_t columns_of(const char *text)
{
    size_t width = SIZE_MAX;
    measure(text, &width, false);
    return width;
}

bool columns_have_unicode(void)
{
    for (const char *const *name = WORDS("LC_ALL", "LC_CTYPE", "LANG"); *name; name++) {
        const char *value = getenv(*name);
        if (value && *value) {
            return strcasestr(value, "UTF-8") || strcasestr(value, "UTF8");
        }
    }
    return false;
}

const char *columns_cut(struct arena *arena, const char *text, size_t width)
{
    size_t room = width;
    if (!text[measure(text, &room, false)]) {
        return text;
    }
    if (width == 0) {
        return "";
    }
    room = width - 1;
    return arena_printf(arena, "%.*s%s", (int)measure(text, &room, false), text,
                        columns_have_unicode() ? "…" : ">");
}

const char *columns_fit(struct arena *arena, const char *text, size_t width)
{
    const char *cut = columns_cut(arena, text, width);
    return arena_printf(arena, "%s%*s", cut, (int)(width - columns_of(cut)), "");
}

struct strings columns_wrap(struct arena *arena, const char *text, size_t width)
{
    struct strings lines = {0};
    do {
        size_t room = MAX(width, WIDEST);
        size_t len = measure(text, &room, true);
        const char *space = text[len] ? memrchr(text, ' ', len + 1) : NULL;
        len = space && space > text ? (size_t)(space - text) : len;
        strings_add(arena, &lines, arena_strndup(arena, text, len));
        text = &text[len + (text[len] == ' ')];
    } while (*text);
    return lines;
}
