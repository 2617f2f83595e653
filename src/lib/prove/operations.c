/* Splits the operations of one kind of message into classes that no line tells apart, and names one
 * of each. Runs in `ringfort`. The names are written as file names, for paths.h to sample:
 * "/query/viewer", "/tool/search", "/ref/refs/heads/main", "/own/refs/...", "/option/ci.skip". */
#include "lib/prove/prover.h"

#include "lib/base/text.h"
#include "lib/policy/glob.h"
#include "lib/policy/route.h"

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

/* A file name for each class within `all`. A glob that is just a name is its own class, and costs
 * the automaton nothing unless it was picked to stand for another. */
static bool sample(struct prover *prover, struct arena *arena, const char *all,
                   const struct strings *globs, struct strings *out_samples)
{
    struct strings wild = {0};
    struct strings names = {0};
    list_each (glob, *globs) {
        bool is_name = !strchr(*glob, '*') && !str_starts(*glob, GLOB_ANY_CASE);
        if (!is_name || glob_matches(all, span_of(*glob))) {
            strings_add(arena, is_name ? &names : &wild, *glob);
        }
    }
    struct strings whole = strings_of(arena, WORDS(all));
    for (size_t known = SIZE_MAX; known != wild.len;) {
        known = wild.len;
        *out_samples = (struct strings){0};
        if (!paths_sample_files(arena, &prover->budget, &whole, &wild, out_samples)) {
            return false;
        }
        list_each (picked, *out_samples) {
            if (strings_contain_sorted(&names, *picked) && !strings_contain(&wild, *picked)) {
                strings_add(arena, &wild, *picked);
            }
        }
    }
    strings_extend(arena, out_samples, names.items);
    return true;
}

struct operation_classes {
    struct prover *prover;
    const struct cell *cell;
    enum message_kind kind;
    struct map known; /* by where each rule allows and denies an operation */
    struct strings *operations;
};

static void add_place(struct buf *places, const char **last, const char *pattern)
{
    if (pattern && !(*last && str_equal(*last, pattern))) {
        buf_printf(places, "%zu %s", strlen(pattern), pattern);
        *last = pattern;
    }
}

/* Adds the operation, unless each rule treats an earlier one just so. */
static bool offer(struct operation_classes *classes, const char *operation)
{
    struct arena *arena = classes->cell->arena;
    struct route_question request = {"POST", classes->kind, operation};
    AUTO_BUF struct buf places = {0};
    size_t lines = 0;
    for (size_t side = 0; side < SIDES; side++) {
        list_each (rule, classes->cell->views[side].hosts) {
            const char *last = NULL;
            list_each (route, rule->allow) {
                add_place(&places, &last, route->message ? route_allows(route, &request) : NULL);
            }
            buf_add_u8(&places, '-');
            last = NULL;
            list_each (route, rule->deny) {
                add_place(&places, &last,
                          route_denies(route, &request) == DENIES_OPERATION ? route->pattern
                                                                            : NULL);
            }
            buf_add_u8(&places, '+');
            lines += 1 + rule->allow.len + rule->deny.len;
        }
    }
    if (!map_get(&classes->known, buf_span(&places))) {
        map_put(arena, &classes->known, span_of(arena_strdup(arena, buf_string(&places))), classes);
        strings_add(arena, classes->operations, operation);
    }
    return budget_spend(&classes->prover->budget, 8 * lines + places.len);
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
    struct operation_classes classes = {prover, cell, kind, .operations = operations};
    struct strings deletions = {0};
    for (size_t i = 0; globs.len > 0 && i < ARRAY_LEN(families); i++) {
        struct strings samples = {0};
        const char *all = arena_printf(arena, "%s%s", families[i].folder, families[i].all);
        if (families[i].kind == kind && !sample(prover, arena, all, &globs, &samples)) {
            return false;
        }
        list_each (file, samples) {
            const char *name = &(*file)[strlen(families[i].folder)];
            name = text_replace(arena, text_replace(arena, name, SLASH, "/"), DOT, ".");
            if (!offer(&classes, arena_printf(arena, "%s%s", families[i].prefix, name))) {
                return false;
            }
            if (kind == MESSAGE_PUSH && !*families[i].prefix) {
                strings_printf(arena, &deletions, OPERATION_DELETES "%s", name);
            }
        }
    }
    list_each (deletion, deletions) {
        if (!offer(&classes, *deletion)) {
            return false;
        }
    }
    return true;
}
