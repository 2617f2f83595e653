/* The part of a proof that is about MCP servers. Runs in `ringfort`.
 *
 * Two names are alike if they lead to the same places in every pattern. A search by length reaches
 * each such class once, and puts one member to the matcher, so the answer is exact. */
#include "lib/prove/tools.h"

#include "lib/base/map.h"
#include "lib/prove/prover.h"

#include <ctype.h>

/* No pattern has it, so it stands for every byte that the patterns do not name. */
#define OTHER_BYTE '?'
#define STEP_COST 16

struct name_class {
    const char *name;
    struct strings places; /* the rest of each pattern that could still match, in their order */
    const char *folded;    /* the patterns from here on match in any case */
};

/* A star may also match nothing. */
static void add_place(struct arena *arena, struct strings *places, const char *place)
{
    do {
        if (places->len == 0 || places->items[places->len - 1] < place) {
            strings_add(arena, places, place);
        }
    } while (*place++ == '*');
}

static struct name_class follow(struct arena *arena, const struct name_class *from, char byte)
{
    struct name_class next = {.name = arena_printf(arena, "%s%c", from->name, byte),
                              .folded = from->folded};
    list_each (place, from->places) {
        if (**place == '*' || **place == byte ||
            (*place >= from->folded && tolower(**place) == tolower(byte))) {
            add_place(arena, &next.places, **place == '*' ? *place : &(*place)[1]);
        }
    }
    return next;
}

/* All the patterns lie in one piece of memory, so that places can be ordered. */
static struct name_class first_class(struct arena *arena, const struct tool_rules *inner,
                                     const struct tool_rules *outer)
{
    const struct strings *lists[] = {&inner->allow, &outer->allow, &inner->ask,
                                     &outer->ask,   &inner->deny,  &outer->deny};
    struct strings exact = {0};
    struct strings folded = {0};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        strings_extend(arena, &exact, i < 4 ? lists[i]->items : NULL);
        strings_extend(arena, &folded, i >= 2 ? lists[i]->items : NULL);
    }
    strings_sort(&exact);
    strings_sort(&folded);
    const char *start = strings_join(arena, &exact, " ");
    char *rest = arena_printf(arena, "%s %s", start, strings_join(arena, &folded, " "));
    struct name_class first = {.name = "", .folded = &rest[strlen(start)]};
    for (char *pattern; (pattern = strsep(&rest, " "));) {
        add_place(arena, &first.places, pattern);
    }
    return first;
}

static const char *bytes_after(struct arena *arena, const struct name_class *from)
{
    char *bytes = arena_alloc(arena, 2 * from->places.len + 2);
    size_t len = 0;
    bytes[len++] = OTHER_BYTE;
    list_each (place, from->places) {
        int other_case = isupper(**place) ? tolower(**place) : toupper(**place);
        if (**place != '*' && !strchr(bytes, **place)) {
            bytes[len++] = **place;
        }
        if (**place != '*' && *place >= from->folded && !strchr(bytes, other_case)) {
            bytes[len++] = (char)other_case;
        }
    }
    return bytes;
}

enum proof_result tools_prove(struct arena *arena, const struct tool_rules *inner,
                              const struct tool_rules *outer, size_t *budget, const char **out_tool)
{
    AUTO_ARENA struct arena scratch = {0};
    LIST_OF(struct name_class) classes = {0};
    struct map seen = {0};
    list_add(&scratch, classes, first_class(&scratch, inner, outer));
    size_t pattern_count = classes.items[0].places.len;
    for (size_t i = 0; i < classes.len; i++) {
        struct name_class from = classes.items[i];
        if (*from.name && tools_judge(inner, from.name) > tools_judge(outer, from.name)) {
            *out_tool = arena_strdup(arena, from.name);
            return PROOF_EXCEEDS;
        }
        const char *bytes = bytes_after(&scratch, &from);
        size_t cost = STEP_COST * (pattern_count + strlen(bytes) * (from.places.len + 16));
        if (cost > *budget) {
            return PROOF_INCONCLUSIVE;
        }
        *budget -= cost;
        for (; *bytes; bytes++) {
            struct name_class next = follow(&scratch, &from, *bytes);
            struct span key = {next.places.items ? (const char *)next.places.items : "",
                               next.places.len * sizeof *next.places.items};
            if (!map_get(&seen, key)) {
                map_put(&scratch, &seen, key, next.name);
                list_add(&scratch, classes, next);
            }
        }
    }
    return PROOF_WITHIN;
}

static bool refute_server(struct prover *prover, const struct mcp_entry *server, enum excess kind,
                          const char *subject)
{
    return prover_refute(
        prover, (struct counterexample){kind, subject, .origin = server->origin,
                                        .server = kind == EXCESS_SERVER ? NULL : server->name});
}

static size_t budget_left(const struct prover *prover)
{
    return prover->budget.limit - MIN(prover->budget.spent, prover->budget.limit);
}

static bool is_same_command(const struct strings *a, const struct strings *b)
{
    bool same = a->len == b->len;
    for (size_t i = 0; same && i < a->len; i++) {
        same = str_equal(a->items[i], b->items[i]);
    }
    return same;
}

static bool prove_server(struct prover *prover, const struct mcp_entry *server)
{
    const struct mcp_entry *bounds = mcp_entry_bounds(prover->policies[OUTER], server->name);
    if (!bounds) {
        return refute_server(prover, server, EXCESS_SERVER, server->name);
    }
    if (bounds->command.len > 0 && !is_same_command(&server->command, &bounds->command)) {
        return refute_server(prover, server, EXCESS_SERVER_COMMAND,
                             strings_join(prover->arena, &server->command, " "));
    }
    if (server->project > MAX(bounds->project, MCP_PROJECT_NONE)) {
        return refute_server(prover, server, EXCESS_SERVER_PROJECT,
                             mcp_project_words[server->project - 1]);
    }
    const char *tool = NULL;
    size_t left = budget_left(prover);
    size_t before = left;
    enum proof_result result =
        tools_prove(prover->arena, &server->tools, &bounds->tools, &left, &tool);
    prover->budget.spent += before - left;
    if (result != PROOF_EXCEEDS) {
        return result == PROOF_WITHIN;
    }
    bool only_asked = tools_judge(&bounds->tools, tool) == TOOL_ASK;
    return refute_server(prover, server, only_asked ? EXCESS_UNASKED_TOOL : EXCESS_TOOL, tool);
}

/* The workspace is the run's, and has been proved already. */
static bool prove_own_policy(struct prover *prover, const struct mcp_entry *server)
{
    struct policy outer = mcp_entry_bounds(prover->policies[OUTER], server->name)->own;
    outer.mode = server->own.mode;
    outer.git = server->own.git;
    struct proof proof = prove_within(prover->lasting, &server->own, &outer, budget_left(prover));
    prover->budget.spent += proof.work;
    if (proof.result == PROOF_EXCEEDS) {
        prover->proof = proof;
        prover->proof.counterexample.server = server->name;
    }
    return proof.result == PROOF_WITHIN;
}

bool prove_servers(struct prover *prover)
{
    list_each (server, prover->policies[INNER]->mcp) {
        if (server->command.len > 0 &&
            (!prove_server(prover, server) || !prove_own_policy(prover, server))) {
            return false;
        }
    }
    return true;
}
