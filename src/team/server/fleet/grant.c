/* Vets, weighs and describes a rule that a machine asks for. Runs in the team's server. The
 * machine may be hostile, and hopes that the approver will read less than the rule says. */
#include "team/server/fleet/grant.h"

#include "lib/base/text.h"
#include "lib/policy/hostname.h"
#include "team/server/call.h"

/* A sync may hold a thousand rules. One that is too intricate for this simply waits. */
#define GRANT_BUDGET ((size_t)300 * 1000)

static const char *hash_of(struct arena *arena, const char *text, bool for_commands)
{
    const char *whole = arena_printf(arena, "%s\n%s", for_commands ? "commands" : "agent", text);
    return arena_strndup(arena, sha256_hex(arena, whole), GRANT_ID_LEN);
}

static const char *fault_of(struct arena *arena, const struct host_rule *rule, const char *text)
{
    if (strchr(rule->host, '*') || rule->any_port || rule->ports.len != 1) {
        return "a request names one host and one port";
    }
    if (rule->deny.len > 0) {
        return "a request cannot hold a denial, which would bind the whole team";
    }
    if (!rule_grants(rule) && rule->addresses.len == 0) {
        return "the rule allows nothing";
    }
    list_each (program, rule->programs) {
        if (!str_equal(*program, text_escaped(arena, *program))) {
            return "a program's path holds a character that cannot be seen";
        }
    }
    struct host_rule again;
    struct error ignored;
    if (strlen(text) > GRANT_TEXT_MAX || draft_parse(arena, text, "", &again, &ignored) < 0 ||
        !str_equal(text, draft_text(arena, &again))) {
        return "the rule cannot be written into a policy as it is";
    }
    return NULL;
}

int grant_parse(struct arena *arena, const char *text, bool for_commands,
                struct requested_rule *out_grant, struct error *err)
{
    struct host_rule rule;
    if (strlen(text) > GRANT_TEXT_MAX) {
        return error_set(err, -E2BIG, "the rule is longer than %zu bytes", GRANT_TEXT_MAX);
    }
    if (draft_parse(arena, text, "the rule", &rule, err) < 0) {
        return error_code(err);
    }
    const char *canonical = draft_text(arena, &rule);
    const char *fault = fault_of(arena, &rule, canonical);
    if (fault) {
        return error_set(err, -EINVAL, "%s", fault);
    }
    *out_grant = (struct requested_rule){hash_of(arena, canonical, for_commands), canonical, rule,
                                         for_commands};
    return 0;
}

static struct endpoint endpoint_of(const struct requested_rule *grant)
{
    return (struct endpoint){grant->rule.host, grant->rule.ports.items[0]};
}

static void take_rules(struct policy *into, const struct policy *from, struct endpoint endpoint,
                       bool denials_only)
{
    list_each (rule, from->hosts) {
        if (rule_matches(rule, endpoint)) {
            struct host_rule denials = {rule->host, rule->any_port, rule->ports,
                                        .deny = rule->deny};
            list_add(into->arena, into->hosts, denials_only ? denials : *rule);
        }
    }
    list_each (denied, from->deny_hosts) {
        if (hostname_matches(denied->host, endpoint.host)) {
            list_add(into->arena, into->deny_hosts, *denied);
        }
    }
}

/* What `policy` says of the grant's endpoint. The commands' side has the denials of the agent's,
 * and none of its grants. */
static struct policy rules_near(struct arena *arena, const struct policy *policy,
                                const struct requested_rule *grant, bool for_commands,
                                bool denials_only)
{
    struct policy near = {.arena = arena};
    take_rules(&near, policy, endpoint_of(grant), denials_only || for_commands);
    if (for_commands && policy->commands) {
        take_rules(&near, policy->commands, endpoint_of(grant), denials_only);
    }
    return near;
}

static bool is_barred(const struct requested_rule *grant, const struct policy *policy)
{
    AUTO_ARENA struct arena arena = {0};
    struct policy denials = rules_near(&arena, policy, grant, grant->for_commands, true);
    /* A bare connection is of no use, so it must not count as something that the rule adds. */
    struct host_rule connection = {grant->rule.host, .ports = grant->rule.ports};
    list_add(&arena, connection.allow, {"NO-REQUEST", "/", .pattern = "/"});
    list_add(&arena, denials.hosts, connection);
    return denials.deny_hosts.len > 0 ||
           (rule_grants(&grant->rule) && draft_is_needless(&denials, &grant->rule, GRANT_BUDGET));
}

static bool is_allowed(const struct requested_rule *grant, const struct policy *policy,
                       bool for_commands)
{
    AUTO_ARENA struct arena arena = {0};
    const struct host_rule *rule = &grant->rule;
    struct policy near = rules_near(&arena, policy, grant, for_commands, false);
    if (!draft_is_needless(&near, rule, GRANT_BUDGET)) {
        return false;
    }
    /* Addresses hold for whatever else opens the host, so they count as if it were open. */
    list_add(&arena, near.hosts, {rule->host, .ports = rule->ports, .access = ACCESS_TCP});
    return rule->addresses.len == 0 || draft_is_needless(&near, rule, GRANT_BUDGET);
}

enum grant_state grant_standing(const struct requested_rule *grant, const struct team_terms *terms)
{
    if (!terms) {
        return GRANT_WANTED;
    }
    if (is_barred(grant, &terms->document) || is_barred(grant, &terms->boundary)) {
        return GRANT_BARRED;
    }
    return is_allowed(grant, &terms->document, grant->for_commands) ? GRANT_ALLOWED : GRANT_WANTED;
}

/* A policy with `commands` cannot be its own boundary, so such a grant brings one about. */
bool grant_widens_boundary(const struct requested_rule *grant, const struct team_terms *terms)
{
    return terms && (terms->has_boundary || grant->for_commands) &&
           !is_allowed(grant, &terms->boundary, false);
}

static json_t *grants_to_json(const struct host_rule *rule)
{
    static const char *const access_words[][2] = {
        [ACCESS_READ_ONLY] = {"GET, HEAD, OPTIONS", "/**"},
        [ACCESS_FULL] = {"Any method", "/**"},
        [ACCESS_TCP] = {"Any bytes", "not inspected"},
    };
    json_t *grants = json_array();
    if (rule->access != ACCESS_LISTED) {
        json_array_append_new(grants, json_pack("{ss ss}", "what", access_words[rule->access][0],
                                                "where", access_words[rule->access][1]));
    }
    list_each (route, rule->allow) {
        json_array_append_new(
            grants, json_pack("{ss ss ss*}", "what",
                              str_equal(route->method, "*") ? "Any method" : route->method, "where",
                              route->path, "operation", route->operation));
    }
    list_each (range, rule->addresses) {
        struct address_text text = address_format_range(*range);
        json_array_append_new(grants,
                              json_pack("{ss ss}", "what", "At the address", "where", text.text));
    }
    return grants;
}

static void warn_of_rule(struct arena *arena, const struct requested_rule *grant,
                         struct strings *warnings)
{
    const struct host_rule *rule = &grant->rule;
    struct address address;
    if (rule->access == ACCESS_TCP) {
        strings_add(arena, warnings, "the gateway cannot see or log what is sent");
    }
    if (rule->addresses.len > 0 ||
        (address_parse(rule->host, &address) && address_classify(address) != ADDRESS_ORDINARY)) {
        strings_add(arena, warnings, "it reaches into each machine's own network");
    }
    strings_extend(arena, warnings, WORDS(draft_caveat(rule)));
    if (grant->for_commands) {
        strings_add(arena, warnings, "it is for the commands of split runs, not for the agent");
    }
}

static void warn_of_keys(struct arena *arena, const struct requested_rule *grant,
                         const struct policy *side, const char *verb, struct strings *named,
                         struct strings *warnings)
{
    list_each (key, side->keys) {
        if (key_has_endpoint(key, endpoint_of(grant)) && !strings_contain(named, key->env)) {
            strings_add(arena, named, key->env);
            strings_printf(arena, warnings, "the key %s %s bound to this host", key->env, verb);
        }
    }
}

static void warn_of_policy(struct arena *arena, const struct requested_rule *grant,
                           const struct team_terms *terms, struct strings *warnings)
{
    const struct policy *side = grant->for_commands ? terms->document.commands : &terms->document;
    struct strings named = {0};
    if (side) {
        warn_of_keys(arena, grant, side, "is", &named, warnings);
    }
    /* Each machine may bind those of the boundary by itself. */
    warn_of_keys(arena, grant, &terms->boundary, "may be", &named, warnings);
    if (grant_widens_boundary(grant, terms)) {
        strings_add(arena, warnings, "it lies outside the team's boundary, and widens that too");
    }
}

json_t *grant_to_json(const struct requested_rule *grant, const struct team_terms *terms)
{
    AUTO_ARENA struct arena arena = {0};
    const struct host_rule *rule = &grant->rule;
    struct strings warnings = {0};
    if (terms) {
        warn_of_policy(&arena, grant, terms, &warnings);
    }
    warn_of_rule(&arena, grant, &warnings);
    return json_pack("{ss ss si ss? ss ss so so? so}", "id", grant->id, "host", rule->host, "port",
                     rule->ports.items[0], "side", grant->for_commands ? "commands" : NULL, "rule",
                     grant->text, "words", draft_words(&arena, rule), "grants",
                     grants_to_json(rule), "programs",
                     rule->names_programs ? json_texts(&rule->programs) : NULL, "warnings",
                     json_texts(&warnings));
}
