/* The network rules of a policy file. Runs where parse.c does, and distrusts the same. */
#include "lib/policy/parse.h"

#include "lib/base/path.h"
#include "lib/policy/glob.h"
#include "lib/policy/hostname.h"
#include "lib/policy/operation.h"

#include <limits.h>

struct rule_parser {
    struct arena *arena;
    struct host_rule rule;
    struct routes *routes; /* the list being read */
};

int parse_host(struct arena *arena, struct span text, const char **out_host, struct error *err)
{
    struct hostname pattern;
    if (hostname_parse_pattern(text, &pattern) || hostname_parse_target(text, &pattern)) {
        *out_host = arena_strdup(arena, pattern.text);
        return 0;
    }
    struct url url;
    struct span host;
    uint16_t port = 0;
    if (url_split(text, &url)) {
        error_fill(err, -EINVAL, false, "expected a host name, not a URL");
        return error_remedy(err, "write just %.*s; paths go under \"allow\"",
                            SPAN_ARGS(url.authority));
    }
    error_fill(err, -EINVAL, false, "\"%.*s\" is not a host name", SPAN_ARGS(text));
    if (authority_split(text, &host, &port) && port != 0) {
        return error_remedy(err, "write \"host: %.*s\" and \"port: %u\"", SPAN_ARGS(host), port);
    }
    return error_remedy(err, span_all(text, is_ascii_byte)
                                 ? "write api.example.com, *.example.com or **.example.com"
                                 : "write an international name in its xn-- form");
}

static int check_reachable(const char *host, struct error *err)
{
    struct address address;
    bool bare = address_parse(host, &address);
    if (hostname_is_loopback(host)) {
        error_fill(err, -EINVAL, false, "%s is the sandbox's own loopback, not the host's", host);
        return error_remedy(err, "to reach a service on the host, use --host-port PORT, or "
                                 "ports.host in a policy");
    }
    if (bare && (address_classify(address) == ADDRESS_FORBIDDEN || str_starts(host, "198.19."))) {
        error_fill(err, -EINVAL, false, "%s is a link-local, metadata or reserved address", host);
        return error_remedy(err, "remove it; no rule can open such an address");
    }
    return 0;
}

static int read_host_text(struct arena *arena, const struct node *value, const char **out_host,
                          struct error *err)
{
    const char *text;
    if (node_read_text(value, &text, err) < 0) {
        return error_code(err);
    }
    int r = parse_host(arena, span_trim(span_of(text)), out_host, err);
    return r < 0 ? node_locate(value, err) : 0;
}

static int read_host(void *target, const struct node *value, struct error *err)
{
    struct rule_parser *parser = target;
    return read_host_text(parser->arena, value, &parser->rule.host, err);
}

static int read_one_port(void *target, const struct node *value, struct error *err)
{
    struct rule_parser *parser = target;
    uint16_t port;
    if (!port_parse(span_of(value->text), &port)) {
        best_effort(node_error(value, err, "\"%s\" is not a port", value->text));
        return error_remedy(err, "write a number from 1 to 65535, a list of them, or \"any\"");
    }
    list_add(parser->arena, parser->rule.ports, port);
    return 0;
}

static int read_port(void *target, const struct node *value, struct error *err)
{
    struct rule_parser *parser = target;
    if (value->kind == NODE_LIST) {
        return node_read_list(value, read_one_port, parser, err);
    }
    parser->rule.any_port = strcasecmp(value->text, "any") == 0;
    return parser->rule.any_port ? 0 : read_one_port(parser, value, err);
}

static int read_access(void *target, const struct node *value, struct error *err)
{
    struct rule_parser *parser = target;
    int choice = node_read_choice(value, host_access_words, err);
    parser->rule.access = (enum host_access)MAX(choice + 1, 0);
    return choice;
}

static int read_route(void *target, const struct node *value, struct error *err)
{
    struct rule_parser *parser = target;
    const char *text;
    if (node_read_text(value, &text, err) < 0) {
        return error_code(err);
    }
    struct route route = {0};
    const char *problem = parse_route(parser->arena, text, &route);
    if (problem) {
        best_effort(node_error(value, err, "cannot use \"%s\": %s", text, problem));
        return error_remedy(err, "write it like \"POST /v1/search\" or \"* /admin/**\", or like "
                                 "\"GRAPHQL /graphql query.*\", \"MCP /mcp search_*\" or "
                                 "\"PUSH /me/app.git refs/heads/agent/**\"");
    }
    list_add(parser->arena, *parser->routes, route);
    return 0;
}

static bool is_old_line(const char *text)
{
    for (enum message_kind kind = MESSAGE_GRAPHQL; kind < MESSAGE_KINDS; kind++) {
        struct reader in = reader_of(span_of(text));
        if (read_literal(&in, message_words[kind]) && read_literal(&in, " /")) {
            return !span_contains(in.rest, span_of(" "));
        }
    }
    return false;
}

void policy_drop_old_lines(const struct node *node)
{
    for (size_t i = 0; i < node->children.len; i++) {
        struct node *child = node->children.items[i];
        if (node->kind != NODE_MAP || i % 2 == 0 || child->kind != NODE_LIST ||
            !str_equal(node->children.items[i - 1]->text, "allow")) {
            policy_drop_old_lines(child);
            continue;
        }
        size_t kept = 0;
        list_each (line, child->children) {
            if (!is_old_line((*line)->text)) {
                child->children.items[kept++] = *line;
            }
        }
        child->children.len = kept;
    }
}

static int read_allow(void *target, const struct node *value, struct error *err)
{
    struct rule_parser *parser = target;
    parser->routes = &parser->rule.allow;
    return node_read_list(value, read_route, parser, err);
}

static int read_deny(void *target, const struct node *value, struct error *err)
{
    struct rule_parser *parser = target;
    parser->routes = &parser->rule.deny;
    return node_read_list(value, read_route, parser, err);
}

static int read_address(void *target, const struct node *value, struct error *err)
{
    struct rule_parser *parser = target;
    struct address_range range;
    if (!address_parse_range(value->text, &range)) {
        best_effort(node_error(value, err, "\"%s\" is not an address or a range", value->text));
        return error_remedy(err, "write it like 10.0.0.0/8, 127.0.0.1 or fd00::/8");
    }
    list_add(parser->arena, parser->rule.addresses, range);
    return 0;
}

static int read_addresses(void *target, const struct node *value, struct error *err)
{
    return node_read_list(value, read_address, target, err);
}

static int read_program(void *target, const struct node *value, struct error *err)
{
    struct rule_parser *parser = target;
    const char *text = value->text;
    if (text[0] != '/' || !path_is_plain(&text[1]) || !glob_is_valid(text) ||
        strlen(text) >= PATH_MAX) {
        best_effort(node_error(value, err, "\"%s\" is not an executable's whole path", text));
        return error_remedy(err, "write it like /usr/bin/git or /opt/tools/**; a name alone says "
                                 "nothing of who calls");
    }
    strings_add(parser->arena, &parser->rule.programs, text);
    return 0;
}

static int read_programs(void *target, const struct node *value, struct error *err)
{
    struct rule_parser *parser = target;
    parser->rule.names_programs = true;
    return node_read_list(value, read_program, parser, err);
}

static int read_preset(struct policy *policy, const struct node *node, struct error *err)
{
    struct preset_use use = {.origin = node_origin(policy->arena, node)};
    if (node->children.len > 2) {
        best_effort(node_error(node, err, "a preset takes no other key"));
        return error_remedy(err, "put the others in a rule of their own");
    }
    if (node_read_text(node_get(node, "preset"), &use.name, err) < 0) {
        return error_code(err);
    }
    if (policy->presets.len >= POLICY_PATHS_MAX) {
        return node_error(node, err, "more than %zu presets", POLICY_PATHS_MAX);
    }
    list_add(policy->arena, policy->presets, use);
    return 0;
}

int policy_read_host(void *target, const struct node *node, struct error *err)
{
    static const struct field fields[] = {
        {"host", read_host},           {"port", read_port},         {"access", read_access},
        {"allow", read_allow},         {"deny", read_deny},         {"programs", read_programs},
        {"addresses", read_addresses}, {"preset", node_read_later}, {0},
    };
    struct policy *policy = target;
    struct rule_parser parser = {.arena = policy->arena};
    struct host_rule *rule = &parser.rule;
    if (node_read_map(node, fields, &parser, err) < 0) {
        return error_code(err);
    }
    if (node_has(node, "preset")) {
        return read_preset(policy, node, err);
    }
    if (rule->access == ACCESS_TCP && rule->allow.len + rule->deny.len > 0) {
        best_effort(node_error(node, err, "\"access: tcp\" cannot have \"allow\" or \"deny\""));
        return error_remedy(err, "its bytes are not inspected; use \"access: full\" for HTTP");
    }
    if (!rule->host) {
        return node_error(node, err, "this rule has no \"host\"");
    }
    if (check_reachable(rule->host, err) < 0) {
        return node_locate(node_get(node, "host"), err);
    }
    if (policy->hosts.len >= POLICY_HOSTS_MAX) {
        return node_error(node, err, "more than %zu host rules", POLICY_HOSTS_MAX);
    }
    if (!node_has(node, "port")) {
        list_add(policy->arena, rule->ports, HTTPS_PORT);
    }
    if (!node_has(node, "access") && !node_has(node, "allow")) {
        rule->access = ACCESS_READ_ONLY;
    }
    rule->origin = node_origin(policy->arena, node);
    list_add(policy->arena, policy->hosts, *rule);
    return 0;
}

int policy_read_denied_host(void *target, const struct node *node, struct error *err)
{
    struct policy *policy = target;
    struct denied_host denied = {.origin = node_origin(policy->arena, node)};
    if (policy->deny_hosts.len >= POLICY_HOSTS_MAX) {
        return node_error(node, err, "more than %zu denied hosts", POLICY_HOSTS_MAX);
    }
    if (read_host_text(policy->arena, node, &denied.host, err) < 0) {
        return error_code(err);
    }
    list_add(policy->arena, policy->deny_hosts, denied);
    return 0;
}

int policy_add_host(struct policy *policy, const char *authority, const char *origin,
                    struct error *err)
{
    struct host_rule rule = {.access = ACCESS_READ_ONLY, .origin = origin};
    struct span host = span_of(authority);
    uint16_t port = HTTPS_PORT;
    if (!authority_split(host, &host, &port) && !strstr(authority, "://") &&
        !hostname_is_address(authority)) {
        error_fill(err, -EINVAL, false, "\"%s\" is not HOST or HOST:PORT", authority);
        return error_remedy(err, "a port is a number from 1 to 65535");
    }
    if (parse_host(policy->arena, host, &rule.host, err) < 0 ||
        check_reachable(rule.host, err) < 0) {
        return error_code(err);
    }
    list_add(policy->arena, rule.ports, port);
    list_add(policy->arena, policy->hosts, rule);
    return 0;
}
