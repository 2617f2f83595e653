/* The proof's main line, and its parts that are plain comparisons. Runs in `ringfort`.
 *
 * What a policy allows falls into finitely many classes that no rule of either side tells apart.
 * The prover tries one member of each, so its answer is exact. */
#include "lib/prove/prover.h"

#include "lib/policy/urlpath.h"

const char *const proof_result_words[] = {"inconclusive", "exceeds", "within", NULL};

static struct decision judge_example(const struct policy *policy,
                                     const struct counterexample *found)
{
    const struct access_request *request = &found->request;
    AUTO_BUF struct buf canonical = {0};
    struct address address;
    if (found->kind == EXCESS_TUNNEL) {
        return judge_tunnel(policy, request->endpoint, &request->caller);
    }
    if (found->kind == EXCESS_CONNECTION) {
        return judge_connection(policy, request->endpoint, &request->caller);
    }
    if (found->kind == EXCESS_ADDRESS && address_parse(found->subject, &address)) {
        return judge_address(policy, request->endpoint, address);
    }
    if (found->kind == EXCESS_REQUEST && !urlpath_canonicalise(request->path, &canonical) &&
        span_equal(buf_span(&canonical), request->path)) {
        return judge_request(policy, request);
    }
    return (struct decision){VERDICT_DENY, .rule = NO_RULE};
}

static const char *keep(struct arena *arena, const char *text)
{
    return text ? arena_strdup(arena, text) : NULL;
}

bool prover_refute(struct prover *prover, struct counterexample found)
{
    if (found.kind <= EXCESS_ADDRESS) {
        struct decision inner = judge_example(prover->policies[INNER], &found);
        struct decision outer = judge_example(prover->policies[OUTER], &found);
        if (inner.verdict != VERDICT_ALLOW || outer.verdict == VERDICT_ALLOW) {
            return false;
        }
        found.origin = policy_rule_origin(prover->policies[INNER], inner.rule);
        found.denied_by = policy_rule_origin(prover->policies[OUTER], outer.rule);
    }
    struct arena *arena = prover->lasting;
    struct access_request *request = &found.request;
    struct strings caller = {0};
    list_each (program, request->caller) {
        strings_add(arena, &caller, keep(arena, *program));
    }
    request->caller = caller;
    request->endpoint.host = keep(arena, request->endpoint.host);
    request->method = keep(arena, request->method);
    request->operation = keep(arena, request->operation);
    request->path.data = keep(arena, request->path.data);
    found.subject = keep(arena, found.subject);
    prover->proof = (struct proof){PROOF_EXCEEDS, .counterexample = found};
    return false;
}

static bool refute(struct prover *prover, enum excess kind, const char *subject, const char *origin)
{
    return prover_refute(prover, (struct counterexample){kind, subject, .origin = origin});
}

static enum workspace_mode mode_of(const struct policy *policy)
{
    return policy->mode ? policy->mode : MODE_COPY;
}

static enum git_mode git_of(const struct policy *policy)
{
    return policy->git ? policy->git : GIT_HEAD;
}

static bool prove_workspace(struct prover *prover)
{
    const struct policy *inner = prover->policies[INNER];
    const struct policy *outer = prover->policies[OUTER];
    if (mode_of(inner) > mode_of(outer)) {
        return refute(prover, EXCESS_MODE, workspace_mode_words[mode_of(inner) - 1], NULL);
    }
    if (inner->dependencies == SWITCH_ON && outer->dependencies != SWITCH_ON) {
        return refute(prover, EXCESS_DEPENDENCIES, NULL, NULL);
    }
    /* The history would hold the hidden files, so a policy that hides any gets just HEAD. */
    enum git_mode git = inner->hide.len > 0 ? MIN(git_of(inner), GIT_HEAD) : git_of(inner);
    return git <= git_of(outer) || refute(prover, EXCESS_GIT, git_mode_words[git - 1], NULL);
}

/* A fake address may stand for any other, so no list of addresses makes up for the setting. */
static bool prove_fake_ip(struct prover *prover)
{
    return prover->policies[INNER]->fake_ip != SWITCH_ON ||
           prover->policies[OUTER]->fake_ip == SWITCH_ON ||
           refute(prover, EXCESS_FAKE_IP, NULL, NULL);
}

static bool prove_limits(struct prover *prover)
{
    for (enum limit_key limit = 0; limit < LIMIT_COUNT; limit++) {
        uint64_t bound = prover->policies[OUTER]->limits.of[limit];
        if (bound && !limits_keep(&prover->policies[INNER]->limits, limit, bound)) {
            return refute(prover, EXCESS_LIMIT, limit_words[limit].key, NULL);
        }
    }
    return true;
}

/* A boundary that lets a variable pass has accepted any value for it. */
static bool prove_variables(struct prover *prover)
{
    struct map passed = {0};
    struct map set[SIDES] = {0};
    list_each (name, prover->policies[OUTER]->env_pass) {
        map_put(prover->arena, &passed, span_of(*name), *name);
    }
    for (size_t side = 0; side < SIDES; side++) {
        list_each (variable, prover->policies[side]->env_set) {
            map_put(prover->arena, &set[side], span_of(variable->name), variable->value);
        }
    }
    list_each (variable, prover->policies[INNER]->env_set) {
        const char *value = map_get(&set[OUTER], span_of(variable->name));
        if (!map_get(&passed, span_of(variable->name)) &&
            !(value && str_equal(value, variable->value))) {
            return refute(prover, EXCESS_SET, variable->name, NULL);
        }
    }
    /* A value that is set, or a key's placeholder, takes the place of the host's. */
    list_each (key, prover->policies[INNER]->keys) {
        map_put(prover->arena, &set[INNER], span_of(key->env), key);
    }
    list_each (name, prover->policies[INNER]->env_pass) {
        if (!map_get(&passed, span_of(*name)) && !map_get(&set[INNER], span_of(*name))) {
            return refute(prover, EXCESS_PASSED, *name, NULL);
        }
    }
    return true;
}

static bool prove_sockets(struct prover *prover)
{
    struct map open = {0};
    list_each (rule, prover->policies[OUTER]->sockets) {
        map_put(prover->arena, &open, span_of(rule->path), rule);
    }
    list_each (rule, prover->policies[INNER]->sockets) {
        if (!map_get(&open, span_of(rule->path))) {
            return refute(prover, EXCESS_SOCKET, rule->path, rule->origin);
        }
    }
    return true;
}

/* The sandbox's end of a link is its own affair. */
static bool try_links(struct prover *prover, const struct port_links *inner,
                      const struct port_links *outer, enum excess kind)
{
    list_each (link, *inner) {
        bool open = false;
        list_each (other, *outer) {
            open |= other->outer == link->outer;
        }
        if (!open) {
            return prover_refute(prover,
                                 (struct counterexample){kind, .request.endpoint.port = link->outer,
                                                         .origin = link->origin});
        }
    }
    return true;
}

static bool prove_ports(struct prover *prover)
{
    const struct policy *inner = prover->policies[INNER];
    const struct policy *outer = prover->policies[OUTER];
    return try_links(prover, &inner->published, &outer->published, EXCESS_PUBLISHED) &&
           try_links(prover, &inner->host_ports, &outer->host_ports, EXCESS_HOST_PORT);
}

struct proof prove_within(struct arena *arena, const struct policy *policy,
                          const struct policy *boundary, size_t budget)
{
    static bool (*const parts[])(struct prover *) = {
        prove_workspace,     prove_fake_ip,   prove_files,  prove_also,
        prove_project_paths, prove_endpoints, prove_keys,   prove_sockets,
        prove_ports,         prove_variables, prove_limits, prove_servers,
    };
    AUTO_ARENA struct arena scratch = {0};
    struct prover prover = {
        {policy, boundary}, arena, &scratch, {.limit = budget}, .proof.result = PROOF_WITHIN};
    /* After a part that is inconclusive, a plainer one may still have a counterexample. */
    for (size_t i = 0; i < ARRAY_LEN(parts) && prover.proof.result != PROOF_EXCEEDS; i++) {
        if (!parts[i](&prover) && prover.proof.result != PROOF_EXCEEDS) {
            prover.proof.result = PROOF_INCONCLUSIVE;
        }
    }
    prover.proof.work = prover.budget.spent;
    return prover.proof;
}
