/* On one endpoint: each kind of caller, its tunnel, and each kind of request. Runs in `ringfort`.
 */
#include "lib/prove/prover.h"

#include "lib/policy/route.h"

struct caller {
    struct strings programs;
    const char *admitted; /* a letter for each rule of both sides: 'y' if it admits this caller */
};

struct request_proof {
    struct prover *prover;
    const struct cell *cell;
    size_t rule_count;
    size_t line_count;
    LIST_OF(struct route_question) requests;
    LIST_OF(struct caller) callers;
    struct map known; /* by `admitted` */
    bool saved_by_readings;
};

void methods_collect(struct arena *arena, struct strings *methods, const struct routes *routes)
{
    list_each (route, *routes) {
        if (route->message) {
            strings_extend(arena, methods, WORDS("POST", "DELETE"));
        } else if (!str_equal(route->method, "*")) {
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

static void collect_allowed(struct arena *arena, struct strings *patterns,
                            const struct routes *routes, const struct route_question *request)
{
    list_each (route, *routes) {
        const char *pattern = route_allows(route, request);
        if (pattern) {
            strings_add(arena, patterns, pattern);
        }
    }
}

static void collect_denied(struct arena *arena, struct strings *patterns,
                           const struct routes *routes, const struct route_question *request)
{
    list_each (route, *routes) {
        enum route_denial denial = route_denies(route, request);
        if (denial == DENIES_ROUTE) {
            strings_add(arena, patterns, route->pattern);
        }
        for (size_t i = 0; denial > DENIES_ROUTE && i < route->aliases.len; i++) {
            strings_printf(arena, patterns, GLOB_ANY_CASE "%s", route->aliases.items[i]);
        }
    }
}

void patterns_collect(struct arena *arena, struct strings *patterns, const struct routes *routes,
                      const char *method)
{
    collect_allowed(arena, patterns, routes, &(struct route_question){.method = method});
}

static struct path_query question_for(struct arena *arena, const struct cell *cell,
                                      const char *admitted, const struct route_question *request)
{
    struct strings *allowed = arena_alloc(arena, SIDES * sizeof *allowed);
    struct strings denied[SIDES] = {0};
    for (size_t side = 0; side < SIDES; side++) {
        list_each (rule, cell->views[side].hosts) {
            collect_denied(arena, &denied[side], &rule->deny, request);
            if (*admitted++ != 'y') {
                continue;
            }
            if (access_allows(rule->access, request->method)) {
                strings_add(arena, &allowed[side], "/**");
            } else {
                collect_allowed(arena, &allowed[side], &rule->allow, request);
            }
        }
    }
    return (struct path_query){allowed[INNER], denied[INNER], &allowed[OUTER], 1, denied[OUTER]};
}

static bool same_globs(const struct strings *a, const struct strings *b)
{
    size_t same = 0;
    while (same < MIN(a->len, b->len) &&
           (a->items[same] == b->items[same] || str_equal(a->items[same], b->items[same]))) {
        same++;
    }
    return same == MAX(a->len, b->len);
}

static bool same_question(const struct path_query *a, const struct path_query *b)
{
    return same_globs(&a->allowed, &b->allowed) && same_globs(&a->denied, &b->denied) &&
           same_globs(a->outer, b->outer) && same_globs(&a->outer_denied, &b->outer_denied);
}

/* A message is the example only where its operation is the point. */
static bool refute(const struct request_proof *trial, struct access_request request)
{
    const struct policy *views = trial->cell->views;
    struct access_request unread = {request.endpoint, request.method, request.path,
                                    .caller = request.caller};
    if (judge_request(&views[INNER], &unread).verdict == VERDICT_ALLOW &&
        judge_request(&views[OUTER], &request).cause != CAUSE_DENIED_OPERATION) {
        request = unread;
    }
    return prover_refute(trial->prover,
                         (struct counterexample){EXCESS_REQUEST, .request = request});
}

static bool try_requests(struct request_proof *trial, const struct caller *caller)
{
    struct prover *prover = trial->prover;
    AUTO_ARENA struct arena arena = {0};
    struct path_query asked[8];
    size_t asked_count = 0;
    list_each (request, trial->requests) {
        if (!budget_spend(&prover->budget, 16 * (trial->rule_count + trial->line_count))) {
            return false;
        }
        struct path_query question = question_for(&arena, trial->cell, caller->admitted, request);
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
            return refute(trial, (struct access_request){trial->cell->endpoint, request->method,
                                                         span_of(path), caller->programs,
                                                         request->message, request->operation});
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
    return try_judge(trial, &caller, judge_tunnel, EXCESS_TUNNEL) && try_requests(trial, &caller) &&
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

static bool denies_kind(const struct cell *cell, enum message_kind kind)
{
    for (size_t side = 0; side < SIDES; side++) {
        list_each (rule, cell->views[side].hosts) {
            list_each (route, rule->deny) {
                if (route->message == kind) {
                    return true;
                }
            }
        }
    }
    return false;
}

/* With no line of its kind, a message fares as it would unread. So does an operation by another
 * method than POST, with no such deny line. */
static bool add_messages(struct request_proof *trial, enum message_kind kind,
                         const struct strings *methods)
{
    struct arena *arena = trial->cell->arena;
    struct strings operations = {0};
    if (!operations_to_try(trial->prover, trial->cell, kind, &operations)) {
        return false;
    }
    list_each (operation, operations) {
        list_add(arena, trial->requests, {"POST", kind, *operation});
    }
    bool any_method = denies_kind(trial->cell, kind);
    for (size_t i = 0; operations.len > 0 && i < methods->len; i++) {
        const char *method = methods->items[i];
        for (size_t k = 0; any_method && !str_equal(method, "POST") && k < operations.len; k++) {
            list_add(arena, trial->requests, {method, kind, operations.items[k]});
        }
        list_add(arena, trial->requests, {method, kind, NULL});
        if (!budget_spend(&trial->prover->budget,
                          2 * sizeof(struct route_question) * operations.len)) {
            return false;
        }
    }
    return true;
}

bool prove_requests(struct prover *prover, const struct cell *cell)
{
    struct arena *arena = cell->arena;
    struct request_proof trial = {prover, .cell = cell};
    struct strings programs[SIDES] = {0};
    struct strings methods = {0};
    strings_extend(arena, &methods, WORDS("GET", "HEAD", "OPTIONS", METHOD_WEBSOCKET));
    for (size_t side = 0; side < SIDES; side++) {
        list_each (rule, cell->views[side].hosts) {
            methods_collect(arena, &methods, &rule->allow);
            methods_collect(arena, &methods, &rule->deny);
            strings_extend(arena, &programs[side], rule->programs.items);
            trial.rule_count++;
            trial.line_count += rule->allow.len + rule->deny.len;
        }
    }
    methods_complete(arena, &methods);
    for (enum message_kind kind = MESSAGE_GRAPHQL; kind < MESSAGE_KINDS; kind++) {
        if (!add_messages(&trial, kind, &methods)) {
            return false;
        }
    }
    list_each (method, methods) {
        list_add(arena, trial.requests, {.method = *method});
    }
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
