/* On one endpoint: each kind of caller, its tunnel, and each kind of method. Runs in `ringfort`. */
#include "lib/prove/prover.h"

struct caller {
    struct strings programs;
    const char *admitted; /* a letter for each rule of both sides: 'y' if it admits this caller */
};

struct request_proof {
    struct prover *prover;
    const struct cell *cell;
    size_t rule_count;
    size_t line_count;
    struct strings methods;
    LIST_OF(struct caller) callers;
    struct map known; /* by `admitted` */
    bool saved_by_readings;
};

void methods_collect(struct arena *arena, struct strings *methods, const struct routes *routes)
{
    list_each (route, *routes) {
        if (!str_equal(route->method, "*")) {
            strings_add(arena, methods, route->method);
        }
    }
}

void methods_complete(struct arena *arena, struct strings *methods)
{
    struct strings named = *methods;
    const char *const *likely = WORDS("POST", "PUT", "DELETE", "PATCH");
    const char *other = *likely;
    strings_sort(&named);
    for (unsigned i = 0; strings_contain_sorted(&named, other); i++) {
        other = *likely ? *likely++
                        : arena_printf(arena, "X%c%c%c%c", 'A' + i % 26, 'A' + i / 26 % 26,
                                       'A' + i / 676 % 26, 'A' + i / 17576 % 26);
    }
    /* The most telling ones first. */
    *methods = (struct strings){0};
    strings_extend(arena, methods, WORDS("GET", other));
    list_each (method, named) {
        if (!str_equal(*method, "GET")) {
            strings_add(arena, methods, *method);
        }
    }
}

void patterns_collect(struct arena *arena, struct strings *patterns, const struct routes *routes,
                      const char *method)
{
    list_each (route, *routes) {
        if (str_equal(route->method, "*") || str_equal(route->method, method)) {
            strings_add(arena, patterns, route->pattern);
        }
    }
}

static struct path_query question_for(struct arena *arena, const struct cell *cell,
                                      const char *admitted, const char *method)
{
    struct strings *allowed = arena_alloc(arena, SIDES * sizeof *allowed);
    struct strings denied[SIDES] = {0};
    for (size_t side = 0; side < SIDES; side++) {
        list_each (rule, cell->views[side].hosts) {
            patterns_collect(arena, &denied[side], &rule->deny, method);
            if (str_equal(method, METHOD_WEBSOCKET)) {
                patterns_collect(arena, &denied[side], &rule->deny, "GET");
            }
            if (*admitted++ != 'y') {
                continue;
            }
            if (access_allows(rule->access, method)) {
                strings_add(arena, &allowed[side], "/**");
            } else {
                patterns_collect(arena, &allowed[side], &rule->allow, method);
            }
        }
    }
    return (struct path_query){allowed[INNER], denied[INNER], &allowed[OUTER], 1, denied[OUTER]};
}

static bool same_globs(const struct strings *a, const struct strings *b)
{
    size_t same = 0;
    while (same < MIN(a->len, b->len) && a->items[same] == b->items[same]) {
        same++;
    }
    return same == MAX(a->len, b->len);
}

static bool same_question(const struct path_query *a, const struct path_query *b)
{
    return same_globs(&a->allowed, &b->allowed) && same_globs(&a->denied, &b->denied) &&
           same_globs(a->outer, b->outer) && same_globs(&a->outer_denied, &b->outer_denied);
}

static bool try_methods(struct request_proof *trial, const struct caller *caller)
{
    struct prover *prover = trial->prover;
    AUTO_ARENA struct arena arena = {0};
    struct path_query asked[8];
    size_t asked_count = 0;
    list_each (method, trial->methods) {
        if (!budget_spend(&prover->budget, 16 * (trial->rule_count + trial->line_count))) {
            return false;
        }
        struct path_query question = question_for(&arena, trial->cell, caller->admitted, *method);
        bool repeated = false;
        for (size_t i = 0; i < MIN(asked_count, ARRAY_LEN(asked)); i++) {
            repeated = repeated || same_question(&asked[i], &question);
        }
        if (repeated) {
            continue;
        }
        asked[asked_count++ % ARRAY_LEN(asked)] = question;
        const char *path = NULL;
        enum path_answer answer = paths_find_url(&arena, &prover->budget, &question, &path);
        if (answer == PATHS_UNKNOWN) {
            return false;
        }
        if (answer == PATHS_FOUND) {
            struct access_request request = {trial->cell->endpoint, *method, span_of(path),
                                             .caller = caller->programs};
            return prover_refute(prover,
                                 (struct counterexample){EXCESS_REQUEST, .request = request});
        }
        trial->saved_by_readings |= answer == PATHS_NONE_BY_READINGS;
    }
    return true;
}

typedef struct decision caller_judge(const struct policy *policy, struct endpoint endpoint,
                                     const struct strings *caller);

static bool try_judge(struct request_proof *trial, const struct caller *caller, caller_judge *judge,
                      enum excess kind)
{
    const struct cell *cell = trial->cell;
    if (judge(&cell->views[INNER], cell->endpoint, &caller->programs).verdict == VERDICT_DENY ||
        judge(&cell->views[OUTER], cell->endpoint, &caller->programs).verdict == VERDICT_ALLOW) {
        return true;
    }
    struct access_request request = {cell->endpoint, .caller = caller->programs};
    return prover_refute(trial->prover, (struct counterexample){kind, .request = request});
}

/* Tries the caller, unless the same rules have admitted another. */
static bool try_caller(struct request_proof *trial, struct strings programs)
{
    struct arena *arena = trial->cell->arena;
    char *admitted = arena_alloc(arena, trial->rule_count + 1);
    size_t at = 0;
    size_t work = sizeof(struct caller) + trial->cell->views[INNER].deny_hosts.len +
                  trial->cell->views[OUTER].deny_hosts.len;
    for (size_t side = 0; side < SIDES; side++) {
        list_each (rule, trial->cell->views[side].hosts) {
            admitted[at++] = rule_admits(rule, &programs) ? 'y' : 'n';
            work += 16 + 64 * rule->programs.len * programs.len;
        }
    }
    if (!budget_spend(&trial->prover->budget, work)) {
        return false;
    }
    if (map_get(&trial->known, span_of(admitted))) {
        return true;
    }
    struct caller caller = {programs, admitted};
    map_put(arena, &trial->known, span_of(admitted), admitted);
    list_add(arena, trial->callers, caller);
    return try_judge(trial, &caller, judge_tunnel, EXCESS_TUNNEL) && try_methods(trial, &caller) &&
           try_judge(trial, &caller, judge_connection, EXCESS_CONNECTION);
}

/* A caller is a program and its ancestors, and each of those can only add rules. So one program
 * is enough to exceed, unless two rules each allow just some of a path's readings. */
static bool try_chains(struct request_proof *trial)
{
    struct arena *arena = trial->cell->arena;
    size_t single_count = trial->callers.len;
    for (size_t i = 1; trial->saved_by_readings && i < trial->callers.len; i++) {
        for (size_t k = 1; k < single_count; k++) {
            struct strings chain = strings_of(arena, trial->callers.items[i].programs.items);
            strings_extend(arena, &chain, trial->callers.items[k].programs.items);
            if (!try_caller(trial, chain)) {
                return false;
            }
        }
    }
    return true;
}

bool prove_requests(struct prover *prover, const struct cell *cell)
{
    struct arena *arena = cell->arena;
    struct request_proof trial = {prover, .cell = cell};
    struct strings programs[SIDES] = {0};
    strings_extend(arena, &trial.methods, WORDS("GET", "HEAD", "OPTIONS", METHOD_WEBSOCKET));
    for (size_t side = 0; side < SIDES; side++) {
        list_each (rule, cell->views[side].hosts) {
            methods_collect(arena, &trial.methods, &rule->allow);
            methods_collect(arena, &trial.methods, &rule->deny);
            strings_extend(arena, &programs[side], rule->programs.items);
            trial.rule_count++;
            trial.line_count += rule->allow.len + rule->deny.len;
        }
    }
    methods_complete(arena, &trial.methods);
    struct strings samples = {0};
    if (!try_caller(&trial, (struct strings){0}) ||
        !paths_sample_files(arena, &prover->budget, &programs[INNER], &programs[OUTER], &samples)) {
        return false;
    }
    list_each (sample, samples) {
        struct strings alone = {0};
        strings_add(arena, &alone, *sample);
        if (!try_caller(&trial, alone)) {
            return false;
        }
    }
    return try_chains(&trial);
}
