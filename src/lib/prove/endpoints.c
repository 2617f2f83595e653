/* Splits all hosts and ports into cells in which the same rules hold, and tries one endpoint of
 * each. Runs in `ringfort`. */
#include "lib/prove/prover.h"

#include "lib/policy/hostname.h"

#include <stdio.h>

#define NAME_COST 256

/* What the two policies say under one pattern. */
struct pattern_rules {
    LIST_OF(const struct host_rule *) rules[SIDES];
    bool denied[SIDES];
};

struct endpoint_partition {
    struct prover *prover;
    struct strings patterns;
    struct map listings;
    struct policy blank[SIDES]; /* no rules, and the denied addresses, less the outer's repeats */
    struct map cells_done;
};

static bool is_listed(const struct map *patterns, const char *stars, const char *name)
{
    char key[2 * HOSTNAME_MAX];
    snprintf(key, sizeof key, "%s%s", stars, name);
    return map_get(patterns, span_of(key));
}

/* A child of `base` that is not itself listed or, with `as_parent`, whose children are not. */
static const char *spare_child(struct arena *arena, const struct map *patterns, const char *base,
                               bool as_parent)
{
    static const char labels[] = "xyzabcdefghijklmnopqrstuvw0123456789_-";
    for (size_t i = 0;; i++) {
        const char *name = i < strlen(labels) ? arena_printf(arena, "%c.%s", labels[i], base)
                                              : arena_printf(arena, "x%zu.%s", i, base);
        if (as_parent ? !is_listed(patterns, "*.", name) && !is_listed(patterns, "**.", name)
                      : !is_listed(patterns, "", name)) {
            return name;
        }
    }
}

/* A name that is not listed itself is told apart only by the longest wildcard's base above it,
 * and by whether that is its parent. */
struct strings names_to_try(struct arena *arena, const struct strings *patterns)
{
    struct map listed = {0};
    struct strings distinct = {0};
    struct strings names = {0};
    list_each (pattern, *patterns) {
        if (!map_get(&listed, span_of(*pattern))) {
            map_put(arena, &listed, span_of(*pattern), *pattern);
            strings_add(arena, &distinct, *pattern);
        }
    }
    list_each (pattern, distinct) {
        const char *base = **pattern == '*' ? strchr(*pattern, '.') + 1 : NULL;
        strings_add(arena, &names, base ? spare_child(arena, &listed, base, false) : *pattern);
        if (base && str_starts(*pattern, "**") && strlen("x.x.") + strlen(base) <= HOSTNAME_MAX) {
            const char *parent = spare_child(arena, &listed, base, true);
            strings_add(arena, &names, spare_child(arena, &listed, parent, false));
        }
    }
    return names;
}

static struct pattern_rules *listing_of(struct endpoint_partition *survey, const char *pattern)
{
    struct arena *arena = survey->prover->arena;
    struct pattern_rules *listing = map_get(&survey->listings, span_of(pattern));
    if (!listing) {
        listing = arena_alloc(arena, sizeof *listing);
        map_put(arena, &survey->listings, span_of(pattern), listing);
        strings_add(arena, &survey->patterns, pattern);
    }
    return listing;
}

static void index_policy(struct endpoint_partition *survey, enum side side)
{
    struct arena *arena = survey->prover->arena;
    const struct policy *policy = survey->prover->policies[side];
    survey->blank[side].fake_ip = policy->fake_ip;
    list_each (rule, policy->hosts) {
        struct pattern_rules *listing = listing_of(survey, rule->host);
        list_add(arena, listing->rules[side], rule);
    }
    list_each (denied, policy->deny_hosts) {
        struct pattern_rules *listing = listing_of(survey, denied->host);
        listing->denied[side] = true;
        if (hostname_is_address(denied->host) && (side == INNER || !listing->denied[INNER])) {
            list_add(arena, survey->blank[side].deny_hosts, *denied);
        }
    }
}

static void gather(struct arena *arena, const struct endpoint_partition *survey, const char *stars,
                   const char *rest, struct pattern_rules *all)
{
    char key[2 * HOSTNAME_MAX];
    stpcpy(stpcpy(key, stars), rest);
    const struct pattern_rules *listing = map_get(&survey->listings, span_of(key));
    for (size_t side = 0; listing && side < SIDES; side++) {
        all->denied[side] |= listing->denied[side];
        list_extend(arena, all->rules[side], listing->rules[side]);
    }
}

static struct pattern_rules look_up(struct arena *arena, const struct endpoint_partition *survey,
                                    const char *name)
{
    struct pattern_rules all = {0};
    gather(arena, survey, "", name, &all);
    const char *first = strchr(name, '.');
    if (first) {
        gather(arena, survey, "*", first, &all);
    }
    for (const char *dot = first; dot; dot = strchr(dot + 1, '.')) {
        gather(arena, survey, "**", dot, &all);
    }
    for (size_t side = 0; side < SIDES; side++) {
        all.rules[side].len = all.denied[side] ? 0 : all.rules[side].len;
    }
    return all;
}

static bool try_endpoint(struct endpoint_partition *survey, const struct pattern_rules *listing,
                         struct endpoint endpoint)
{
    struct prover *prover = survey->prover;
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf identity = {0};
    struct cell cell = {&arena, endpoint, {survey->blank[INNER], survey->blank[OUTER]}};
    for (size_t side = 0; side < SIDES; side++) {
        list_each (rule, listing->rules[side]) {
            budget_spend(&prover->budget, 1 + (*rule)->ports.len);
            if (rule_has_port(*rule, endpoint.port)) {
                /* Without its other ports, so that no later step pays for a long list of them. */
                struct host_rule cut = **rule;
                cut.any_port = true;
                cut.ports.len = 0;
                list_add(&arena, cell.views[side].hosts, cut);
                buf_add(&identity, BYTES_OF(*rule));
            }
        }
        buf_add(&identity, BYTES_OF((uintptr_t){0}));
    }
    if (!budget_spend(&prover->budget, 8 * identity.len)) {
        return false;
    }
    if (cell.views[INNER].hosts.len == 0 || map_get(&survey->cells_done, buf_span(&identity))) {
        return true;
    }
    struct span key = buf_span(&identity);
    key.data = memcpy(arena_alloc(prover->arena, key.len), key.data, key.len);
    map_put(prover->arena, &survey->cells_done, key, survey);
    return prove_requests(prover, &cell) && prove_addresses(prover, &cell);
}

static int compare_ports(const void *a, const void *b)
{
    return *(const uint16_t *)a - *(const uint16_t *)b;
}

static bool same_routes(const struct routes *a, const struct routes *b)
{
    bool same = a->len == b->len;
    for (size_t i = 0; same && i < a->len; i++) {
        same = str_equal(a->items[i].method, b->items[i].method) &&
               str_equal(a->items[i].path, b->items[i].path) &&
               (!a->items[i].message || str_equal(a->items[i].operation, b->items[i].operation));
    }
    return same;
}

/* But for their hosts, which both match the name. Programs and addresses are left to the proof. */
static bool same_plain_rule(const struct host_rule *a, const struct host_rule *b)
{
    return !a->names_programs && !b->names_programs && a->addresses.len + b->addresses.len == 0 &&
           a->access == b->access && a->any_port == b->any_port && a->ports.len == b->ports.len &&
           (a->ports.len == 0 ||
            memcmp(a->ports.items, b->ports.items, a->ports.len * sizeof *a->ports.items) == 0) &&
           same_routes(&a->allow, &b->allow) && same_routes(&a->deny, &b->deny);
}

/* A team's policy is its own boundary, so at each start most names have the same rules twice. */
static bool has_same_rules(const struct endpoint_partition *survey,
                           const struct pattern_rules *listing)
{
    bool same = survey->blank[OUTER].deny_hosts.len == 0 &&
                listing->rules[INNER].len == listing->rules[OUTER].len;
    for (size_t i = 0; same && i < listing->rules[INNER].len; i++) {
        const struct host_rule *rule = listing->rules[INNER].items[i];
        same = budget_spend(&survey->prover->budget,
                            1 + rule->ports.len + rule->allow.len + rule->deny.len) &&
               same_plain_rule(rule, listing->rules[OUTER].items[i]);
    }
    return same;
}

static bool try_name(struct endpoint_partition *survey, const char *name)
{
    AUTO_ARENA struct arena arena = {0};
    struct pattern_rules listing = look_up(&arena, survey, name);
    if (has_same_rules(survey, &listing)) {
        return budget_spend(&survey->prover->budget, NAME_COST);
    }
    LIST_OF(uint16_t) ports = {0};
    for (size_t side = 0; listing.rules[INNER].len > 0 && side < SIDES; side++) {
        list_each (rule, listing.rules[side]) {
            list_extend(&arena, ports, (*rule)->ports);
        }
    }
    if (!budget_spend(&survey->prover->budget, NAME_COST + 16 * ports.len +
                                                   listing.rules[INNER].len +
                                                   listing.rules[OUTER].len)) {
        return false;
    }
    list_sort(ports, compare_ports);
    for (size_t i = 0; i < ports.len; i++) {
        if ((i == 0 || ports.items[i] != ports.items[i - 1]) &&
            !try_endpoint(survey, &listing, (struct endpoint){name, ports.items[i]})) {
            return false;
        }
    }
    bool any_port = false;
    list_each (rule, listing.rules[INNER]) {
        any_port |= (*rule)->any_port;
    }
    /* One port that no rule names stands for all those. */
    for (unsigned i = 0; any_port && i <= UINT16_MAX; i++) {
        uint16_t port = (uint16_t)(HTTPS_PORT + i);
        if (port != 0 &&
            (!ports.items || !bsearch(&port, ports.items, ports.len, sizeof port, compare_ports))) {
            return try_endpoint(survey, &listing, (struct endpoint){name, port});
        }
    }
    return true;
}

bool prove_endpoints(struct prover *prover)
{
    struct endpoint_partition survey = {.prover = prover};
    index_policy(&survey, INNER);
    index_policy(&survey, OUTER);
    struct strings names = names_to_try(prover->arena, &survey.patterns);
    list_each (name, names) {
        if (!try_name(&survey, *name)) {
            return false;
        }
    }
    return true;
}
