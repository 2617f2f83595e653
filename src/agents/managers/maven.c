/* Maven's mirrors. The sandbox's home gets a settings.xml with just those. See finder.h. */
#include "agents/managers/finder.h"

#include "base/path.h"
#include "base/process.h"

/* The content of the next such element outside a comment. Maven's have no attributes. */
static bool read_element(struct arena *arena, struct reader *in, const char *name,
                         struct span *out_content)
{
    for (struct span passed; read_until(in, '<', &passed);) {
        if (read_literal(in, "!--")) {
            if (!read_until_text(in, span_of("-->"), &passed)) {
                return false;
            }
        } else if (read_literal(in, name) && read_literal(in, ">")) {
            return read_until_text(in, span_of(arena_printf(arena, "</%s>", name)), out_content);
        }
    }
    return false;
}

static const char *field(struct arena *arena, struct span mirror, const char *name)
{
    struct span content = span_of("");
    best_effort(read_element(arena, &(struct reader){mirror}, name, &content));
    struct strings words = strings_split(arena, config_copy(arena, content), " \t\r\n");
    return strings_join(arena, &words, " ");
}

static void add_mirrors(struct finder *finder, const char *path, struct buf *out)
{
    struct arena *arena = finder->arena;
    AUTO_WIPED_BUF struct buf file = {0};
    struct reader in = reader_of(config_load(finder, path, &file));
    for (struct span mirror; read_element(arena, &in, "mirror", &mirror);) {
        const char *url =
            str_equal(field(arena, mirror, "blocked"), "true")
                ? NULL
                : finder_add(finder, field(arena, mirror, "url"), REGISTRY_CONFIGURED);
        if (url) {
            buf_printf(out, "  <mirror><id>%s</id><mirrorOf>%s</mirrorOf><url>%s</url></mirror>\n",
                       field(arena, mirror, "id"), field(arena, mirror, "mirrorOf"), url);
        }
    }
}

void maven_find(struct finder *finder)
{
    struct arena *arena = finder->arena;
    AUTO_BUF struct buf mirrors = {0};
    AUTO_BUF struct buf settings = {0};
    add_mirrors(finder, path_join(arena, finder->search->home, ".m2/settings.xml"), &mirrors);
    if (mirrors.len > 0) {
        buf_printf(&settings, "<settings><mirrors>\n%s</mirrors></settings>\n",
                   buf_string(&mirrors));
    }
    finder_write(finder, ".m2/settings.xml", &settings);
    /* The installation's own settings are in sight inside, and need only their rules. */
    const char *mvn = process_find(arena, "mvn", getenv("PATH"), finder->search->distrusted);
    if (mvn) {
        add_mirrors(finder, path_clean(arena, path_real(arena, mvn), "../../conf/settings.xml"),
                    &mirrors);
    }
}
