/* The matcher that enforces. Runs in the gateway on each request, and in the supervisor on each
 * dial, since the supervisor does not take the gateway's word. */
#include "lib/policy/judge.h"

#include "lib/policy/glob.h"
#include "lib/policy/hostname.h"
#include "lib/policy/route.h"
#include "lib/policy/urlpath.h"

const char *cause_words(enum cause cause)
{
    static const char *const words[] = {
        [CAUSE_UNLISTED_HOST] = "no rule lists this host",
        [CAUSE_UNLISTED_PORT] = "no rule lists this port",
        [CAUSE_UNLISTED_ROUTE] = "no rule allows this method and path",
        [CAUSE_UNLISTED_OPERATION] = "no rule allows this operation",
        [CAUSE_UNLISTED_PROGRAM] = "no rule for this host names the calling program",
        [CAUSE_DENIED_HOST] = "the host is in deny_hosts",
        [CAUSE_DENIED_ROUTE] = "a deny rule matches this method and path",
        [CAUSE_DENIED_OPERATION] = "a deny rule matches this operation",
        [CAUSE_UNREAD_MESSAGE] =
            "it cannot be read as the kind of message that a deny rule here names",
        [CAUSE_DELETED_REF] = "a PUSH rule never allows deleting a ref",
        [CAUSE_AMBIGUOUS_PATH] = "the path hides a . or .. segment",
        [CAUSE_PRIVATE_ADDRESS] = "the name resolves to a private address that no rule lists",
        [CAUSE_FORBIDDEN_ADDRESS] =
            "the name resolves to a link-local, metadata or reserved address",
        [CAUSE_ALLOWED] = "allowed by the policy",
    };
    return words[cause];
}

bool cause_is_denial(enum cause cause)
{
    return cause >= CAUSE_DENIED_HOST && cause <= CAUSE_UNREAD_MESSAGE;
}

static struct decision deny(enum cause cause, size_t rule)
{
    return (struct decision){VERDICT_DENY, cause, (uint32_t)rule};
}

static struct decision allow(size_t rule)
{
    return (struct decision){VERDICT_ALLOW, CAUSE_ALLOWED, (uint32_t)rule};
}

const char *policy_rule_origin(const struct policy *policy, uint32_t rule)
{
    if (rule < policy->hosts.len) {
        return policy->hosts.items[rule].origin;
    }
    size_t denied = rule - policy->hosts.len;
    return denied < policy->deny_hosts.len ? policy->deny_hosts.items[denied].origin : NULL;
}

bool access_allows(enum host_access access, const char *method)
{
    return access >= ACCESS_FULL ||
           (access == ACCESS_READ_ONLY && words_contain(WORDS("GET", "HEAD", "OPTIONS"), method));
}

bool rule_has_port(const struct host_rule *rule, uint16_t port)
{
    list_each (listed, rule->ports) {
        if (*listed == port) {
            return true;
        }
    }
    return rule->any_port;
}

bool rule_matches(const struct host_rule *rule, struct endpoint endpoint)
{
    return hostname_matches(rule->host, endpoint.host) && rule_has_port(rule, endpoint.port);
}

bool rule_grants(const struct host_rule *rule)
{
    return (rule->any_port || rule->ports.len > 0) &&
           (rule->access != ACCESS_LISTED || rule->allow.len > 0) &&
           (!rule->names_programs || rule->programs.len > 0);
}

bool rule_admits(const struct host_rule *rule, const struct strings *caller)
{
    list_each (program, rule->programs) {
        list_each (executable, *caller) {
            if (glob_matches(*program, span_of(*executable))) {
                return true;
            }
        }
    }
    return !rule->names_programs;
}

struct decision judge_name(const struct policy *policy, const char *host)
{
    for (size_t i = 0; i < policy->deny_hosts.len; i++) {
        if (hostname_matches(policy->deny_hosts.items[i].host, host)) {
            return deny(CAUSE_DENIED_HOST, policy->hosts.len + i);
        }
    }
    for (size_t i = 0; i < policy->hosts.len; i++) {
        const struct host_rule *rule = &policy->hosts.items[i];
        if (rule_grants(rule) && hostname_matches(rule->host, host)) {
            return allow(i);
        }
    }
    return deny(CAUSE_UNLISTED_HOST, NO_RULE);
}

struct decision judge_endpoint(const struct policy *policy, struct endpoint endpoint)
{
    struct decision by_name = judge_name(policy, endpoint.host);
    if (by_name.verdict != VERDICT_ALLOW) {
        return by_name;
    }
    for (size_t i = by_name.rule; i < policy->hosts.len; i++) {
        const struct host_rule *rule = &policy->hosts.items[i];
        if (rule_grants(rule) && rule_matches(rule, endpoint)) {
            return allow(i);
        }
    }
    return deny(CAUSE_UNLISTED_PORT, NO_RULE);
}

bool judge_needs_caller(const struct policy *policy, struct endpoint endpoint)
{
    list_each (rule, policy->hosts) {
        if (rule->names_programs && rule_matches(rule, endpoint)) {
            return true;
        }
    }
    return false;
}

struct decision judge_connection(const struct policy *policy, struct endpoint endpoint,
                                 const struct strings *caller)
{
    struct decision decision = judge_endpoint(policy, endpoint);
    if (decision.verdict != VERDICT_ALLOW) {
        return decision;
    }
    for (size_t i = decision.rule; i < policy->hosts.len; i++) {
        const struct host_rule *rule = &policy->hosts.items[i];
        if (rule_grants(rule) && rule_matches(rule, endpoint) && rule_admits(rule, caller)) {
            return allow(i);
        }
    }
    return deny(CAUSE_UNLISTED_PROGRAM, NO_RULE);
}

struct decision judge_tunnel(const struct policy *policy, struct endpoint endpoint,
                             const struct strings *caller)
{
    struct decision decision = judge_connection(policy, endpoint, caller);
    if (decision.verdict != VERDICT_ALLOW) {
        return decision;
    }
    decision = deny(CAUSE_UNLISTED_ROUTE, NO_RULE);
    for (size_t i = 0; i < policy->hosts.len; i++) {
        const struct host_rule *rule = &policy->hosts.items[i];
        if (rule->deny.len > 0 && rule_matches(rule, endpoint)) {
            return deny(CAUSE_DENIED_ROUTE, i);
        }
        if (decision.verdict != VERDICT_ALLOW && rule->access == ACCESS_TCP &&
            rule_matches(rule, endpoint) && rule_admits(rule, caller)) {
            decision = allow(i);
        }
    }
    return decision;
}

static bool routes_allow(const struct routes *routes, const struct route_question *question,
                         struct span path)
{
    list_each (route, *routes) {
        const char *pattern = route_allows(route, question);
        if (pattern && glob_matches(pattern, path)) {
            return true;
        }
    }
    return false;
}

static bool aliases_match(const struct route *route, struct span path)
{
    AUTO_BUF struct buf lower = {0};
    glob_add_lower(&lower, path);
    list_each (alias, route->aliases) {
        if (glob_matches(*alias, buf_span(&lower))) {
            return true;
        }
    }
    return false;
}

/* CAUSE_ALLOWED if no line does. */
static enum cause rule_denies(const struct host_rule *rule, const struct route_question *question,
                              struct span path)
{
    static const enum cause causes[] = {
        [DENIES_ROUTE] = CAUSE_DENIED_ROUTE,
        [DENIES_OPERATION] = CAUSE_DENIED_OPERATION,
        [DENIES_UNREAD] = CAUSE_UNREAD_MESSAGE,
    };
    list_each (route, rule->deny) {
        enum route_denial denial = route_denies(route, question);
        if (denial == DENIES_ROUTE ? glob_matches(route->pattern, path)
                                   : denial && aliases_match(route, path)) {
            return causes[denial];
        }
    }
    return CAUSE_ALLOWED;
}

typedef struct decision reading_judge(const void *rules, const struct access_request *request,
                                      struct span path);

static struct decision judge_by_hosts(const void *rules, const struct access_request *request,
                                      struct span path)
{
    const struct policy *policy = rules;
    struct route_question question = {request->method, request->message, request->operation};
    struct decision decision = deny(CAUSE_UNLISTED_ROUTE, NO_RULE);
    for (size_t i = 0; i < policy->hosts.len; i++) {
        const struct host_rule *rule = &policy->hosts.items[i];
        if (!rule_matches(rule, request->endpoint)) {
            continue;
        }
        enum cause denial = rule_denies(rule, &question, path);
        if (denial != CAUSE_ALLOWED) {
            return deny(denial, i);
        }
        if (decision.verdict != VERDICT_ALLOW && rule_admits(rule, &request->caller) &&
            (access_allows(rule->access, request->method) ||
             routes_allow(&rule->allow, &question, path))) {
            decision = allow(i);
        }
    }
    return decision;
}

static struct decision judge_by_paths(const void *routes, const struct access_request *request,
                                      struct span path)
{
    return routes_allow(routes, &(struct route_question){.method = request->method}, path)
               ? allow(0)
               : deny(CAUSE_UNLISTED_ROUTE, NO_RULE);
}

static struct decision judge_readings(reading_judge *judge, const void *rules,
                                      const struct access_request *request)
{
    AUTO_BUF struct buf path = {0};
    unsigned ambiguities = urlpath_ambiguities(request->path);
    struct decision refusal = {.verdict = VERDICT_ALLOW};
    /* Every subset of the flags, the empty one last, so that it names the rule that allows. A
     * refusal that no added rule could lift outranks one that it could. */
    for (unsigned reading = ambiguities;; reading = (reading - 1) & ambiguities) {
        if (!urlpath_read(request->path, reading, &path)) {
            return deny(CAUSE_AMBIGUOUS_PATH, NO_RULE);
        }
        struct decision decision = judge(rules, request, buf_span(&path));
        if (cause_is_denial(decision.cause)) {
            return decision;
        }
        refusal = decision.verdict == VERDICT_ALLOW ? refusal : decision;
        if (reading == 0) {
            return refusal.verdict == VERDICT_ALLOW ? decision : refusal;
        }
    }
}

struct decision judge_request(const struct policy *policy, const struct access_request *request)
{
    struct decision decision = judge_connection(policy, request->endpoint, &request->caller);
    if (decision.verdict != VERDICT_ALLOW) {
        return decision;
    }
    decision = judge_readings(judge_by_hosts, policy, request);
    if (decision.cause == CAUSE_UNLISTED_ROUTE && request->operation) {
        decision.cause = operation_deletes(request->message, request->operation)
                             ? CAUSE_DELETED_REF
                             : CAUSE_UNLISTED_OPERATION;
    }
    return decision;
}

enum message_kind judge_message_kind(const struct policy *policy,
                                     const struct access_request *request)
{
    const enum message_kind kinds[] = {request->message, MESSAGE_PUSH, MESSAGE_MCP,
                                       MESSAGE_GRAPHQL};
    struct access_request read = *request;
    enum message_kind undenied = MESSAGE_NONE;
    size_t undenied_count = 0;
    read.operation = NULL;
    for (size_t i = request->message ? 0 : 1; i < ARRAY_LEN(kinds); i++) {
        if (i > 0 && kinds[i] == request->message) {
            continue;
        }
        read.message = kinds[i];
        struct decision decision = judge_request(policy, &read);
        if (decision.verdict == VERDICT_ALLOW) {
            return kinds[i];
        }
        if (decision.cause == CAUSE_UNLISTED_ROUTE) {
            undenied = kinds[i];
            undenied_count++;
        }
    }
    /* With just a deny line on the path, reading it tells which allow lines are missing. */
    return undenied_count == 1 ? undenied : MESSAGE_NONE;
}

/* Of two decisions, the one that is harder to lift speaks for a message. */
static int severity(struct decision decision)
{
    return decision.verdict == VERDICT_ALLOW            ? 0
           : decision.cause == CAUSE_UNLISTED_OPERATION ? 1
           : decision.cause == CAUSE_DELETED_REF        ? 2
                                                        : 3;
}

struct decision judge_message(const struct policy *policy, const struct access_request *request,
                              const struct strings *operations, struct buf *out_names)
{
    struct access_request one = *request;
    one.operation = NULL;
    buf_truncate(out_names, 0);
    if (operations->len == 0) {
        return judge_request(policy, &one);
    }
    struct decision worst = {0};
    for (size_t i = 0; i < operations->len; i++) {
        one.operation = operations->items[i];
        struct decision decision = judge_request(policy, &one);
        if (i == 0 || severity(decision) > severity(worst)) {
            worst = decision;
            buf_truncate(out_names, 0);
        }
        if (severity(decision) == severity(worst)) {
            bool own = one.message == MESSAGE_PUSH && str_starts(one.operation, OPERATION_OWN);
            operation_list_add(out_names, &one.operation[own ? strlen(OPERATION_OWN) : 0]);
        }
    }
    return worst;
}

bool key_has_endpoint(const struct key_binding *key, struct endpoint endpoint)
{
    list_each (bound, key->hosts) {
        if (bound->port == endpoint.port && hostname_matches(bound->host, endpoint.host)) {
            return true;
        }
    }
    return false;
}

bool key_covers(const struct key_binding *key, const struct access_request *request)
{
    return key_has_endpoint(key, request->endpoint) &&
           (!key->names_paths ||
            judge_readings(judge_by_paths, &key->paths, request).verdict == VERDICT_ALLOW);
}

struct decision judge_address(const struct policy *policy, struct endpoint endpoint,
                              struct address address)
{
    struct decision decision = judge_endpoint(policy, endpoint);
    if (decision.verdict != VERDICT_ALLOW) {
        return decision;
    }
    struct address_text text = address_format(address_unwrap(address));
    struct decision by_address = judge_name(policy, text.text);
    if (by_address.cause == CAUSE_DENIED_HOST) {
        return by_address;
    }
    enum address_class class = address_classify(address);
    if (class == ADDRESS_FORBIDDEN) {
        return deny(CAUSE_FORBIDDEN_ADDRESS, NO_RULE);
    }
    /* A rule for a bare address has listed it. */
    if (class == ADDRESS_ORDINARY || str_equal(text.text, endpoint.host) ||
        (policy->fake_ip == SWITCH_ON && address_is_fake_ip(address))) {
        return decision;
    }
    for (size_t i = 0; i < policy->hosts.len; i++) {
        const struct host_rule *rule = &policy->hosts.items[i];
        list_each (range, rule->addresses) {
            if (rule_matches(rule, endpoint) && address_in_range(address_unwrap(address), *range)) {
                return allow(i);
            }
        }
    }
    return deny(CAUSE_PRIVATE_ADDRESS, NO_RULE);
}
