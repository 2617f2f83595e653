/* Each request that a key goes with must get that same key from one of the boundary's bindings,
 * whether or not a host rule allows the request today. Runs in `ringfort`. */
#include "lib/prove/prover.h"

#include "lib/policy/hostname.h"

struct key_proof {
    struct prover *prover;
    const struct key_binding *key;
    LIST_OF(const struct key_binding *) peers; /* the boundary's bindings of the same key */
};

static bool same_place(const struct key_binding *a, const struct key_binding *b)
{
    return a->header ? b->header && strcasecmp(a->header, b->header) == 0
                     : b->query && str_equal(a->query, b->query);
}

static bool is_within(const char *named, const char *outer)
{
    return !outer || (named && str_equal(named, outer));
}

static bool signs_within(const struct key_binding *key, const struct key_binding *outer)
{
    return key->signs == outer->signs && is_within(key->service, outer->service) &&
           is_within(key->region, outer->region);
}

/* A binding that names no command leaves it open where the value comes from. */
static bool is_peer(const struct key_binding *key, const struct key_binding *outer)
{
    size_t same = 0;
    while (same < MIN(key->command.len, outer->command.len) &&
           str_equal(key->command.items[same], outer->command.items[same])) {
        same++;
    }
    return str_equal(key->env, outer->env) && same_place(key, outer) && signs_within(key, outer) &&
           (outer->command.len == 0 || same == MAX(key->command.len, outer->command.len));
}

static bool refute(const struct key_proof *trial, struct access_request request)
{
    bool confirmed = key_covers(trial->key, &request);
    list_each (peer, trial->peers) {
        confirmed = confirmed && !key_covers(*peer, &request);
    }
    struct counterexample found = {EXCESS_KEY, trial->key->env, request, trial->key->origin,
                                   .key = trial->key};
    return confirmed && prover_refute(trial->prover, found);
}

static bool try_endpoint(const struct key_proof *trial, struct endpoint endpoint)
{
    struct prover *prover = trial->prover;
    AUTO_ARENA struct arena arena = {0};
    LIST_OF(const struct key_binding *) bound = {0};
    struct strings methods = {0};
    methods_collect(&arena, &methods, &trial->key->paths);
    list_each (peer, trial->peers) {
        budget_spend(&prover->budget, 4 * (*peer)->hosts.len);
        if (!key_has_endpoint(*peer, endpoint)) {
            continue;
        }
        if (!(*peer)->names_paths) {
            return true;
        }
        list_add(&arena, bound, *peer);
        methods_collect(&arena, &methods, &(*peer)->paths);
    }
    if (bound.len > OUTER_SETS_MAX) {
        return false;
    }
    methods_complete(&arena, &methods);
    list_each (method, methods) {
        struct strings outer[OUTER_SETS_MAX] = {0};
        struct path_query question = {.outer = outer, .outer_count = MAX(bound.len, 1)};
        if (!trial->key->names_paths) {
            strings_add(&arena, &question.allowed, "/**");
        }
        patterns_collect(&arena, &question.allowed, &trial->key->paths, *method);
        budget_spend(&prover->budget, 16 * trial->key->paths.len);
        for (size_t i = 0; i < bound.len; i++) {
            patterns_collect(&arena, &outer[i], &bound.items[i]->paths, *method);
            budget_spend(&prover->budget, 16 * bound.items[i]->paths.len);
        }
        const char *path = NULL;
        enum path_answer answer = paths_find_url(&arena, &prover->budget, &question, &path);
        if (answer == PATHS_UNKNOWN) {
            return false;
        }
        if (answer == PATHS_FOUND) {
            return refute(trial, (struct access_request){endpoint, *method, .path = span_of(path)});
        }
    }
    return true;
}

static bool try_key(struct prover *prover, const struct key_binding *key)
{
    AUTO_ARENA struct arena arena = {0};
    struct key_proof trial = {prover, .key = key};
    struct strings patterns = {0};
    list_each (bound, key->hosts) {
        strings_add(&arena, &patterns, bound->host);
    }
    list_each (outer, prover->policies[OUTER]->keys) {
        if (is_peer(key, outer)) {
            list_add(&arena, trial.peers, outer);
            list_each (bound, outer->hosts) {
                strings_add(&arena, &patterns, bound->host);
            }
        }
    }
    struct strings names = names_to_try(&arena, &patterns);
    list_each (name, names) {
        list_each (bound, key->hosts) {
            if (!budget_spend(&prover->budget, 4) ||
                (hostname_matches(bound->host, *name) &&
                 !try_endpoint(&trial, (struct endpoint){*name, bound->port}))) {
                return false;
            }
        }
    }
    /* Even one that goes nowhere sets a variable, and may run a command. */
    return trial.peers.len > 0 ||
           prover_refute(prover, (struct counterexample){EXCESS_KEY, key->env,
                                                         .origin = key->origin, .key = key});
}

bool prove_keys(struct prover *prover)
{
    list_each (key, prover->policies[INNER]->keys) {
        if (!try_key(prover, key)) {
            return false;
        }
    }
    return true;
}
