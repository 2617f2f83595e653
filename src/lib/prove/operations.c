/* Splits the operations of one kind of message into classes that no line tells apart, and names one
 * of each. Runs in `ringfort`. The names are written as file names, for paths.h to sample:
 * "/query/viewer", "/tool/search", "/ref/refs/heads/main", "/own/refs/...", "/option/ci.skip". */
#include "lib/prove/prover.h"

#include "lib/base/text.h"
#include "lib/policy/glob.h"

/* No glob has these bytes. In a name that is one word, they stand for a slash and a dot. */
#define SLASH "\1"
#define DOT "\2"

static const struct {
    enum message_kind kind;
    const char *prefix; /* of the operation */
    const char *folder;
    const char *all; /* a glob, in that folder */
} families[] = {
    {MESSAGE_GRAPHQL, "query.", "/query/", "*"},
    {MESSAGE_GRAPHQL, "mutation.", "/mutation/", "*"},
    {MESSAGE_GRAPHQL, "subscription.", "/subscription/", "*"},
    {MESSAGE_MCP, "", "/tool/", "*"},
    {MESSAGE_PUSH, "", "/ref/", "refs/*/**"},
    {MESSAGE_PUSH, OPERATION_OWN, "/own/", "refs/*/**"},
    {MESSAGE_PUSH, OPERATION_OPTION, "/option/", "*"},
};

static const char *as_word(struct arena *arena, const char *glob)
{
    return text_replace(arena, text_replace(arena, glob, "/", SLASH), ".", DOT);
}

static void add_globs(struct arena *arena, const struct route *route, bool denies,
                      struct strings *globs)
{
    const char *glob = route->operation;
    if (route->message == MESSAGE_MCP && denies) {
        AUTO_BUF struct buf lower = {0};
        glob_add_lower(&lower, span_of(glob));
        strings_printf(arena, globs, GLOB_ANY_CASE "/tool/%s", as_word(arena, buf_string(&lower)));
    } else if (route->message == MESSAGE_MCP) {
        strings_printf(arena, globs, "/tool/%s", as_word(arena, glob));
    } else if (route->message == MESSAGE_GRAPHQL) {
        strings_printf(arena, globs, "/%s", text_replace(arena, glob, ".", "/"));
    } else if (str_starts(glob, OPERATION_OPTION)) {
        strings_printf(arena, globs, "/option/%s", as_word(arena, &glob[strlen(OPERATION_OPTION)]));
    } else if (str_starts(glob, OPERATION_OWN)) {
        strings_printf(arena, globs, "/own/%s", &glob[strlen(OPERATION_OWN)]);
    } else {
        strings_printf(arena, globs, "/ref/%s", glob);
        strings_printf(arena, globs, "/own/%s", glob);
    }
}

static void add_lines(struct arena *arena, const struct routes *routes, enum message_kind kind,
                      bool deny, struct strings *globs)
{
    list_each (route, *routes) {
        if (route->message == kind) {
            add_globs(arena, route, deny, globs);
        }
    }
}

bool operations_to_try(struct prover *prover, const struct cell *cell, enum message_kind kind,
                       struct strings *operations)
{
    struct arena *arena = cell->arena;
    struct strings globs = {0};
    for (size_t side = 0; side < SIDES; side++) {
        list_each (rule, cell->views[side].hosts) {
            add_lines(arena, &rule->allow, kind, false, &globs);
            add_lines(arena, &rule->deny, kind, true, &globs);
        }
    }
    if (kind == MESSAGE_MCP && globs.len > 0) {
        strings_add(arena, &globs, "/tool/" OPERATION_METHOD "*");
    }
    strings_sort(&globs);
    struct strings deletions = {0};
    for (size_t i = 0; globs.len > 0 && i < ARRAY_LEN(families); i++) {
        if (families[i].kind != kind) {
            continue;
        }
        struct strings all = {0};
        struct strings samples = {0};
        strings_printf(arena, &all, "%s%s", families[i].folder, families[i].all);
        if (!paths_sample_files(arena, &prover->budget, &all, &globs, &samples)) {
            return false;
        }
        list_each (sample, samples) {
            const char *name = &(*sample)[strlen(families[i].folder)];
            name = text_replace(arena, text_replace(arena, name, SLASH, "/"), DOT, ".");
            strings_printf(arena, operations, "%s%s", families[i].prefix, name);
            if (kind == MESSAGE_PUSH && !*families[i].prefix) {
                strings_printf(arena, &deletions, OPERATION_DELETES "%s", name);
            }
        }
    }
    strings_extend(arena, operations, deletions.items);
    return true;
}
