/* The matcher that enforces. Runs in the gateway on each request, and in the supervisor on each
 * dial, since the supervisor does not take the gateway's word. */
#include "policy/judge.h"

#include "policy/glob.h"
#include "policy/hostname.h"
#include "policy/urlpath.h"

const char *cause_words(enum cause cause)
{
    static const char *const words[] = {
        [CAUSE_UNLISTED_HOST] = "no rule lists this host",
        [CAUSE_UNLISTED_PORT] = "no rule lists this port",
        [CAUSE_UNLISTED_ROUTE] = "no rule allows this method and path",
        [CAUSE_DENIED_HOST] = "the host is in deny_hosts",
        [CAUSE_DENIED_ROUTE] = "a deny rule matches this method and path",
        [CAUSE_AMBIGUOUS_PATH] = "the path hides a . or .. segment",
        [CAUSE_PRIVATE_ADDRESS] = "the name resolves to a private address that no rule lists",
        [CAUSE_FORBIDDEN_ADDRESS] =
            "the name resolves to a link-local, metadata or reserved address",
        [CAUSE_ALLOWED] = "allowed by the policy",
    };
    return words[cause];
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
    return access == ACCESS_FULL ||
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
           (rule->access != ACCESS_LISTED || rule->allow.len > 0);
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

static bool routes_match(const struct routes *routes, const char *method, struct span path)
{
    list_each (route, *routes) {
        if ((str_equal(route->method, "*") || str_equal(route->method, method)) &&
            glob_matches(route->pattern, path)) {
            return true;
        }
    }
    return false;
}

/* Judges by the rules numbered from `first` to before `end`. */
static struct decision judge_reading(const struct policy *policy, size_t first, size_t end,
                                     const struct access_request *request, struct span path)
{
    struct decision decision = deny(CAUSE_UNLISTED_ROUTE, NO_RULE);
    for (size_t i = first; i < end; i++) {
        const struct host_rule *rule = &policy->hosts.items[i];
        if (!rule_matches(rule, request->endpoint)) {
            continue;
        }
        if (routes_match(&rule->deny, request->method, path)) {
            return deny(CAUSE_DENIED_ROUTE, i);
        }
        if (decision.verdict != VERDICT_ALLOW &&
            (access_allows(rule->access, request->method) ||
             routes_match(&rule->allow, request->method, path))) {
            decision = allow(i);
        }
    }
    return decision;
}

static struct decision judge_readings(const struct policy *policy, size_t first, size_t end,
                                      const struct access_request *request)
{
    AUTO_BUF struct buf path = {0};
    unsigned ambiguities = urlpath_ambiguities(request->path);
    /* Every subset of the flags, the empty one last, so that it names the rule that allows. */
    for (unsigned reading = ambiguities;; reading = (reading - 1) & ambiguities) {
        if (!urlpath_read(request->path, reading, &path)) {
            return deny(CAUSE_AMBIGUOUS_PATH, NO_RULE);
        }
        struct decision decision = judge_reading(policy, first, end, request, buf_span(&path));
        if (decision.verdict != VERDICT_ALLOW || reading == 0) {
            return decision;
        }
    }
}

struct decision judge_request(const struct policy *policy, const struct access_request *request)
{
    struct decision decision = judge_endpoint(policy, request->endpoint);
    if (decision.verdict != VERDICT_ALLOW) {
        return decision;
    }
    return judge_readings(policy, 0, policy->hosts.len, request);
}

bool judge_by_rule(const struct policy *policy, size_t rule, const struct access_request *request)
{
    return rule < policy->hosts.len &&
           judge_readings(policy, rule, rule + 1, request).verdict == VERDICT_ALLOW;
}

struct decision judge_address(const struct policy *policy, struct endpoint endpoint,
                              struct address address)
{
    struct decision decision = judge_endpoint(policy, endpoint);
    enum address_class class = address_classify(address);
    if (decision.verdict != VERDICT_ALLOW || class == ADDRESS_ORDINARY) {
        return decision;
    }
    if (class != ADDRESS_PRIVATE) {
        return deny(CAUSE_FORBIDDEN_ADDRESS, NO_RULE);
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
