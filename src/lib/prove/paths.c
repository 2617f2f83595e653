/* Answers path questions by walking the automaton breadth first, so that the path found is a
 * shortest one. Runs in `ringfort`. */
#include "lib/prove/automaton.h"

#include "lib/policy/glob.h"
#include "lib/policy/urlpath.h"

enum terrain {
    TERRAIN_ANY,       /* every string of bytes, which includes every reading of every URL path */
    TERRAIN_PLAIN_URL, /* URL paths that have just one reading */
    TERRAIN_FILE,
};

struct search_node {
    struct state *state;
    size_t from;
    uint8_t byte;
};

struct walk {
    struct automaton *automaton;
    enum terrain terrain;
    LIST_OF(struct search_node) visits;
    LIST_OF(bool) seen; /* by state number */
    size_t done;
};

static bool may_take(const struct walk *walk, const struct state *from, uint8_t byte)
{
    if (walk->terrain == TERRAIN_ANY) {
        return true;
    }
    if (byte == '/') {
        return from->segment != SEGMENT_EMPTY;
    }
    return walk->terrain == TERRAIN_FILE || (byte >= ' ' && !strchr(";%\\\x7f", byte));
}

/* A byte that has no edge, a letter if possible; zero if there is none. */
static uint8_t spare_byte(const struct walk *walk, const struct state *state)
{
    for (unsigned i = 0; i <= UINT8_MAX; i++) {
        uint8_t byte = (uint8_t)('x' - i);
        size_t at = 0;
        while (at < state->edge_count && state->edges[at].byte != byte) {
            at++;
        }
        if (byte && at == state->edge_count && may_take(walk, state, byte)) {
            return byte;
        }
    }
    return 0;
}

static void arrive(struct walk *walk, struct search_node visit)
{
    if (!visit.state || visit.state->safe) {
        return;
    }
    while (walk->seen.len <= visit.state->number) {
        list_add(&walk->automaton->arena, walk->seen, false);
    }
    if (!walk->seen.items[visit.state->number]) {
        walk->seen.items[visit.state->number] = true;
        list_add(&walk->automaton->arena, walk->visits, visit);
    }
}

static struct walk walk_begin(struct automaton *automaton, enum terrain terrain)
{
    struct walk walk = {automaton, .terrain = terrain};
    arrive(&walk, (struct search_node){automaton->start, .byte = '/'});
    return walk;
}

/* The next state in which an allowed path ends. NULL if there is none, or the budget is spent. */
static const struct state *walk_next(struct walk *walk)
{
    while (walk->done < walk->visits.len &&
           budget_spend(walk->automaton->budget, sizeof(struct search_node))) {
        size_t from = walk->done++;
        struct state *state = walk->visits.items[from].state;
        automaton_expand(walk->automaton, state);
        uint8_t spare = state->otherwise ? spare_byte(walk, state) : 0;
        if (spare || walk->terrain == TERRAIN_ANY) {
            arrive(walk, (struct search_node){state->otherwise, from, spare});
        }
        for (size_t i = 0; i < state->edge_count; i++) {
            if (state->edges[i].to && may_take(walk, state, state->edges[i].byte)) {
                arrive(walk, (struct search_node){state->edges[i].to, from, state->edges[i].byte});
            }
        }
        if (state->allowed && (walk->terrain != TERRAIN_FILE || state->segment == SEGMENT_NAME)) {
            return state;
        }
    }
    return NULL;
}

/* The path to the state that walk_next gave last. */
static const char *walk_path(const struct walk *walk, struct arena *arena)
{
    AUTO_BUF struct buf backward = {0};
    AUTO_BUF struct buf path = {0};
    for (size_t at = walk->done - 1; at > 0; at = walk->visits.items[at].from) {
        buf_add_u8(&backward, walk->visits.items[at].byte);
    }
    buf_add_u8(&path, '/');
    for (size_t i = backward.len; i-- > 0;) {
        uint8_t byte = (uint8_t)buf_span(&backward).data[i];
        if (walk->terrain == TERRAIN_FILE || byte == '/') {
            buf_add_u8(&path, byte);
        } else {
            urlpath_add_byte(&path, byte);
        }
    }
    budget_spend(walk->automaton->budget, path.len);
    return arena_strdup(arena, buf_string(&path));
}

/* Looks for an allowed path that no outer set holds. With no `out_path`, only tells. */
static enum path_answer search(struct automaton *automaton, enum terrain terrain,
                               struct arena *arena, const char **out_path)
{
    struct walk walk = walk_begin(automaton, terrain);
    for (const struct state *state; (state = walk_next(&walk));) {
        if (state->outer == 0) {
            if (out_path) {
                *out_path = walk_path(&walk, arena);
            }
            return PATHS_FOUND;
        }
    }
    return budget_spend(automaton->budget, 0) ? PATHS_NONE : PATHS_UNKNOWN;
}

static bool is_covered(struct budget *budget, const char *glob, const struct strings *others)
{
    size_t len = strlen(glob);
    list_each (other, *others) {
        size_t same = 0;
        while (glob[same] && glob[same] == (*other)[same]) {
            same++;
        }
        /* Nearly every pair parts before the first star, and so needs no matching. */
        bool hopeful = memchr(*other, '*', same) || (*other)[same] == '*' ||
                       str_starts(&(*other)[same], "/**");
        if (!budget_spend(budget, hopeful ? len + strlen(*other) : 2)) {
            return false;
        }
        if (hopeful && glob_covers(*other, glob)) {
            return true;
        }
    }
    return false;
}

/* The globs, less those that one of the others plainly covers. */
static struct strings without(struct arena *arena, struct budget *budget,
                              const struct strings *globs, const struct strings *others)
{
    struct strings sorted = {0};
    struct strings rest = {0};
    /* This is only a short cut, so it must leave enough for the long way. */
    struct budget allowance = {.limit = (budget->limit - MIN(budget->limit, budget->spent)) / 16};
    if (globs->len > 0) {
        strings_extend(arena, &sorted, others->items);
        strings_sort(&sorted);
    }
    list_each (glob, *globs) {
        if (!strings_contain_sorted(&sorted, *glob) && !is_covered(&allowance, *glob, others)) {
            strings_add(arena, &rest, *glob);
        }
    }
    budget_spend(budget, allowance.spent + 32 * (globs->len + others->len));
    return rest;
}

/* Whether one outer set holds every allowed string, however it came to be read. Most policies are
 * covered line by line, and need no automaton. */
static bool set_holds_all(struct budget *budget, const struct path_query *question, size_t set)
{
    AUTO_ARENA struct arena arena = {0};
    struct path_query rest = *question;
    rest.outer = &question->outer[set];
    rest.outer_count = 1;
    rest.outer_denied = without(&arena, budget, &question->outer_denied, &question->denied);
    if (rest.outer_denied.len == 0) {
        if (strings_contain(rest.outer, "/**")) {
            return true;
        }
        rest.allowed = without(&arena, budget, &question->allowed, rest.outer);
    }
    if (rest.allowed.len == 0) {
        return true;
    }
    AUTO_AUTOMATON struct automaton automaton = {.budget = budget};
    automaton_init(&automaton, &rest);
    return search(&automaton, TERRAIN_ANY, NULL, NULL) == PATHS_NONE;
}

static enum path_answer find(struct arena *arena, struct budget *budget, enum terrain terrain,
                             const struct path_query *question, const char **out_path)
{
    for (size_t set = 0; set < question->outer_count; set++) {
        if (question->allowed.len == 0 || set_holds_all(budget, question, set)) {
            return budget_spend(budget, 1) ? PATHS_NONE : PATHS_UNKNOWN;
        }
    }
    AUTO_AUTOMATON struct automaton automaton = {.budget = budget};
    automaton_init(&automaton, question);
    enum path_answer answer = search(&automaton, terrain, arena, out_path);
    return answer == PATHS_NONE && terrain == TERRAIN_PLAIN_URL
               ? readings_search(&automaton, arena, out_path)
               : answer;
}

enum path_answer paths_find_url(struct arena *arena, struct budget *budget,
                                const struct path_query *question, const char **out_path)
{
    return find(arena, budget, TERRAIN_PLAIN_URL, question, out_path);
}

enum path_answer paths_find_file(struct arena *arena, struct budget *budget,
                                 const struct path_query *question, const char **out_path)
{
    return find(arena, budget, TERRAIN_FILE, question, out_path);
}

bool paths_sample_files(struct arena *arena, struct budget *budget, const struct strings *allowed,
                        const struct strings *others, struct strings *samples)
{
    struct path_query question = {.outer = others, .outer_count = 1};
    list_each (glob, *allowed) {
        strings_add(arena, strchr(*glob, '*') ? &question.allowed : samples, *glob);
    }
    if (question.allowed.len == 0) {
        return true;
    }
    AUTO_AUTOMATON struct automaton automaton = {.budget = budget, .tells_globs_apart = true};
    automaton_init(&automaton, &question);
    struct walk walk = walk_begin(&automaton, TERRAIN_FILE);
    AUTO_BUF struct buf matches = {0};
    struct map sampled = {0};
    for (const struct state *state; (state = walk_next(&walk));) {
        buf_truncate(&matches, 0);
        automaton_add_matches(&automaton, state, &matches);
        if (!map_get(&sampled, buf_span(&matches))) {
            struct span key = buf_span(&matches);
            key.data = memcpy(arena_alloc(&automaton.arena, key.len), key.data, key.len);
            map_put(&automaton.arena, &sampled, key, state);
            strings_add(arena, samples, walk_path(&walk, arena));
        }
    }
    return budget_spend(budget, 0);
}
