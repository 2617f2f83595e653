/* The subset construction, for the globs of glob.h. Runs in `ringfort`, on patterns that a
 * project may have brought along; the number of states can be exponential, hence the budget. */
#include "lib/prove/automaton.h"

#define STATE_COST (2 * sizeof(struct state))

enum place_kind {
    PLACE_BYTE,
    PLACE_STAR,
    PLACE_BEFORE_DEEP, /* a slash and two stars, which match nothing or a slash and anything */
    PLACE_DEEP,
    PLACE_END,
};

enum glob_role {
    ROLE_ALLOWED,
    ROLE_DENIED,
    ROLE_OUTER,
    ROLE_OUTER_DENIED,
    ROLES,
};

struct nfa_state {
    uint8_t kind;
    uint8_t byte;
    uint8_t capital; /* the same, unless it is a letter that matches in any case */
    uint8_t role;
    uint8_t set;
    /* Whatever matches from one of the places between this one and here, matches from here. */
    uint32_t covers_from;
};

static void add_place(struct automaton *automaton, struct nfa_state place, enum place_kind kind,
                      size_t covers_from)
{
    place.kind = (uint8_t)kind;
    place.covers_from = (uint32_t)covers_from;
    automaton->places.items[automaton->places.len++] = place;
}

static void add_glob(struct automaton *automaton, const char *glob, enum glob_role role, size_t set)
{
    struct nfa_state place = {.role = (uint8_t)role, .set = (uint8_t)set};
    size_t first = automaton->places.len;
    size_t segment = first;
    bool any_case = str_starts(glob, GLOB_ANY_CASE);
    for (size_t at = any_case ? strlen(GLOB_ANY_CASE) : 0; glob[at]; at++) {
        size_t here = automaton->places.len;
        place.byte = (uint8_t)glob[at];
        place.capital =
            any_case && place.byte >= 'a' && place.byte <= 'z' ? place.byte ^ 0x20 : place.byte;
        if (glob[at] == '/' && glob[at + 1] == '*' && glob[at + 2] == '*' &&
            (glob[at + 3] == '/' || glob[at + 3] == '\0')) {
            add_place(automaton, place, PLACE_BEFORE_DEEP, here);
            add_place(automaton, place, PLACE_DEEP, first);
            at += 2;
        } else if (glob[at] == '*') {
            add_place(automaton, place, PLACE_STAR, segment);
        } else {
            add_place(automaton, place, PLACE_BYTE, here);
            automaton->literals[place.byte] = automaton->literals[place.capital] = true;
            segment = glob[at] == '/' ? here + 1 : segment;
        }
    }
    add_place(automaton, place, PLACE_END, automaton->places.len);
}

/* Adds a place to the state in the making, with those that it leads to without a byte. They come
 * nearly in order. */
static void reach(struct automaton *automaton, uint32_t place)
{
    uint32_t *next = automaton->next;
    for (;;) {
        size_t at = automaton->next_len;
        while (at > 1 && next[at - 1] > place) {
            at--;
        }
        if (at > 1 && next[at - 1] == place) {
            return;
        }
        for (size_t i = automaton->next_len++; i > at; i--) {
            next[i] = next[i - 1];
        }
        next[at] = place;
        enum place_kind kind = automaton->places.items[place].kind;
        if (kind == PLACE_BYTE || kind == PLACE_END) {
            return;
        }
        place += kind == PLACE_BEFORE_DEEP ? 2 : 1;
    }
}

static bool matches_everything(const struct automaton *automaton, uint32_t place)
{
    return automaton->places.items[place].kind == PLACE_DEEP &&
           automaton->places.items[place + 1].kind == PLACE_END;
}

/* For each role, a bit for each of its sets. */
struct set_summary {
    uint64_t alive[ROLES];
    uint64_t ended[ROLES];
    uint64_t certain[ROLES];
};

static struct set_summary survey_next(const struct automaton *automaton)
{
    struct set_summary survey = {0};
    for (size_t i = 1; i < automaton->next_len; i++) {
        const struct nfa_state *place = &automaton->places.items[automaton->next[i]];
        uint64_t bit = (uint64_t)1 << place->set;
        survey.alive[place->role] |= bit;
        survey.ended[place->role] |= place->kind == PLACE_END ? bit : 0;
        survey.certain[place->role] |= matches_everything(automaton, automaton->next[i]) ? bit : 0;
    }
    return survey;
}

/* Drops the places that cannot change any answer, so that more states are the same one. */
static void simplify_next(struct automaton *automaton, const struct set_summary *survey)
{
    uint32_t *next = automaton->next;
    size_t kept = 1;
    for (size_t i = 1; i < automaton->next_len; i++) {
        uint32_t number = next[i];
        const struct nfa_state *place = &automaton->places.items[number];
        bool decided = survey->certain[place->role] >> place->set & 1;
        bool decides = matches_everything(automaton, number) ||
                       (place->kind == PLACE_END && matches_everything(automaton, number - 1));
        if (decided && !decides && !automaton->tells_globs_apart) {
            continue;
        }
        while (kept > 1 && next[kept - 1] >= place->covers_from) {
            kept--;
        }
        next[kept++] = number;
    }
    automaton->next_len = kept;
}

static struct state *intern_next(struct automaton *automaton)
{
    struct set_summary survey = survey_next(automaton);
    if (!survey.alive[ROLE_ALLOWED] || survey.certain[ROLE_DENIED]) {
        return NULL;
    }
    simplify_next(automaton, &survey);
    struct span key = {(const char *)automaton->next, automaton->next_len * sizeof(uint32_t)};
    struct state *state = map_get(&automaton->known, key);
    if (state) {
        return state;
    }
    uint32_t *copy = memcpy(arena_alloc(&automaton->arena, key.len), key.data, key.len);
    state = arena_alloc(&automaton->arena, sizeof *state);
    *state = (struct state){
        .segment = (enum segment_state)copy[0],
        .allowed = survey.ended[ROLE_ALLOWED] && !survey.ended[ROLE_DENIED] &&
                   copy[0] != SEGMENT_DOT && copy[0] != SEGMENT_DOTS,
        .outer = survey.ended[ROLE_OUTER_DENIED] ? 0 : survey.ended[ROLE_OUTER],
        .safe = !automaton->tells_globs_apart && !survey.alive[ROLE_OUTER_DENIED] &&
                survey.certain[ROLE_OUTER] == automaton->all_outer,
        .number = (uint32_t)automaton->states.len,
        .places = &copy[1],
        .place_count = automaton->next_len - 1,
    };
    map_put(&automaton->arena, &automaton->known, (struct span){(const char *)copy, key.len},
            state);
    list_add(&automaton->arena, automaton->states, state);
    budget_spend(automaton->budget, STATE_COST + key.len);
    return state;
}

/* The byte zero is in no glob, and stands for all such. */
static struct state *follow(struct automaton *automaton, const struct state *from, uint8_t byte)
{
    if (byte == '/' && (from->segment == SEGMENT_DOT || from->segment == SEGMENT_DOTS)) {
        return NULL;
    }
    automaton->next[0] = byte == '/'                                    ? SEGMENT_EMPTY
                         : byte == '.' && from->segment != SEGMENT_NAME ? from->segment + 1
                                                                        : SEGMENT_NAME;
    automaton->next_len = 1;
    for (size_t i = 0; i < from->place_count; i++) {
        uint32_t number = from->places[i];
        const struct nfa_state *place = &automaton->places.items[number];
        if (place->role != ROLE_ALLOWED && automaton->next_len == 1) {
            break; /* the allowed globs come first, and none is left */
        }
        if (place->kind == PLACE_DEEP || (place->kind == PLACE_STAR && byte != '/')) {
            reach(automaton, number);
        } else if ((place->kind == PLACE_BYTE || place->kind == PLACE_BEFORE_DEEP) &&
                   (place->byte == byte || place->capital == byte)) {
            reach(automaton, number + 1);
        }
    }
    budget_spend(automaton->budget, sizeof(struct edge) + from->place_count + automaton->next_len);
    return intern_next(automaton);
}

void automaton_expand(struct automaton *automaton, struct state *state)
{
    if (state->expanded) {
        return;
    }
    bool seen[UINT8_MAX + 1] = {['/'] = true, ['.'] = state->segment != SEGMENT_NAME};
    uint8_t bytes[UINT8_MAX + 1] = {'/', '.'};
    size_t count = seen['.'] ? 2 : 1;
    for (size_t i = 0; i < state->place_count; i++) {
        const struct nfa_state *place = &automaton->places.items[state->places[i]];
        if (place->kind == PLACE_BYTE && !seen[place->byte]) {
            seen[place->byte] = true;
            bytes[count++] = place->byte;
        }
        if (place->kind == PLACE_BYTE && !seen[place->capital]) {
            seen[place->capital] = true;
            bytes[count++] = place->capital;
        }
    }
    state->expanded = true;
    state->otherwise = follow(automaton, state, 0);
    state->edges = arena_alloc(&automaton->arena, count * sizeof *state->edges);
    for (size_t i = 0; i < count; i++) {
        state->edges[state->edge_count++] =
            (struct edge){bytes[i], follow(automaton, state, bytes[i])};
    }
}

struct state *automaton_step(struct automaton *automaton, struct state *state, uint8_t byte)
{
    automaton_expand(automaton, state);
    for (size_t i = 0; i < state->edge_count; i++) {
        if (state->edges[i].byte == byte) {
            return state->edges[i].to;
        }
    }
    return state->otherwise;
}

void automaton_add_matches(const struct automaton *automaton, const struct state *state,
                           struct buf *out)
{
    for (size_t i = 0; i < state->place_count; i++) {
        if (automaton->places.items[state->places[i]].kind == PLACE_END) {
            buf_add(out, BYTES_OF(state->places[i]));
        }
    }
}

static void add_globs(struct automaton *automaton, const struct strings *globs, enum glob_role role,
                      size_t set)
{
    list_each (glob, *globs) {
        add_glob(automaton, *glob, role, set);
    }
}

/* A glob has at most one place for each byte, and one for its end. */
static size_t places_in(const struct strings *globs)
{
    size_t count = 0;
    list_each (glob, *globs) {
        count += strlen(*glob) + 1;
    }
    return count;
}

void automaton_init(struct automaton *automaton, const struct path_query *question)
{
    size_t room = places_in(&question->allowed) + places_in(&question->denied) +
                  places_in(&question->outer_denied);
    for (size_t set = 0; set < question->outer_count; set++) {
        room += places_in(&question->outer[set]);
    }
    list_reserve(&automaton->arena, automaton->places, room);
    add_globs(automaton, &question->allowed, ROLE_ALLOWED, 0);
    add_globs(automaton, &question->denied, ROLE_DENIED, 0);
    add_globs(automaton, &question->outer_denied, ROLE_OUTER_DENIED, 0);
    for (size_t set = 0; set < question->outer_count; set++) {
        add_globs(automaton, &question->outer[set], ROLE_OUTER, set);
        automaton->all_outer |= (uint64_t)1 << set;
    }
    size_t count = automaton->places.len;
    budget_spend(automaton->budget, count * 4);
    automaton->next = arena_alloc(&automaton->arena, (count + 1) * sizeof(uint32_t));
    automaton->next[0] = SEGMENT_NAME;
    automaton->next_len = 1;
    for (uint32_t place = 0; place < count; place++) {
        if (place == 0 || automaton->places.items[place - 1].kind == PLACE_END) {
            reach(automaton, place);
        }
    }
    const struct state *before_slash = intern_next(automaton);
    automaton->start = before_slash ? follow(automaton, before_slash, '/') : NULL;
}

void automaton_clear(struct automaton *automaton)
{
    arena_clear(&automaton->arena);
}
