/* A path question's globs as one deterministic automaton over bytes, built as far as it is used. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/map.h"
#include "lib/prove/paths.h"

/* How much of the current segment has been seen. No path has a "." or ".." segment. */
enum segment_state {
    SEGMENT_EMPTY,
    SEGMENT_DOT,
    SEGMENT_DOTS,
    SEGMENT_NAME,
};

/* In all of these, a NULL state is the one from which no allowed path goes on. */
struct edge {
    uint8_t byte;
    struct state *to;
};

struct state {
    enum segment_state segment;
    bool allowed;   /* a path that ends here is */
    uint64_t outer; /* a bit for each outer set that holds a path which ends here */
    bool safe;      /* every outer set holds every path that comes this way */
    uint32_t number;

    /* Set by automaton_expand. */
    bool expanded;
    struct edge *edges;
    size_t edge_count;
    struct state *otherwise; /* for the bytes that have no edge */

    const uint32_t *places; /* in the globs, ascending */
    size_t place_count;
};

struct automaton {
    struct arena arena;
    struct budget *budget;
    bool tells_globs_apart; /* else a set is followed only as far as it matters to the question */
    uint64_t all_outer;
    struct state *start; /* after the first slash */
    bool literals[UINT8_MAX + 1];

    LIST_OF(struct nfa_state) places;
    LIST_OF(struct state *) states; /* by number */
    struct map known;
    uint32_t *next; /* a state in the making: its segment, and then its places */
    size_t next_len;
};

/* `budget` and `tells_globs_apart` are set, and the rest is zero. */
void automaton_init(struct automaton *automaton, const struct path_query *question);
void automaton_clear(struct automaton *automaton);
#define AUTO_AUTOMATON AUTO(automaton_clear)

/* These two spend from the budget, and leave it to the caller to stop. */
void automaton_expand(struct automaton *automaton, struct state *state);
struct state *automaton_step(struct automaton *automaton, struct state *state, uint8_t byte);

/* Adds bytes that stand for the set of globs that match a path which ends in `state`. */
void automaton_add_matches(const struct automaton *automaton, const struct state *state,
                           struct buf *out);

/* readings.c: searches the URL paths that servers read in several ways. */
enum path_answer readings_search(struct automaton *automaton, struct arena *arena,
                                 const char **out_path);
