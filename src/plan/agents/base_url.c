/* Turns the user's base URL into the agent's endpoint. Runs in the planner. The caller sees to
 * it that the URL is the user's word and not the project's. */
#include "plan/agents/base_url.h"

#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/policy/hostname.h"
#include "lib/policy/parse.h"
#include "plan/agents/catalog.h"

#include <ctype.h>

#define HTTP_PORT 80

int base_url_read(struct agent *agent, const struct node *root, struct error *err)
{
    static const struct field fields[] = {{"env", node_read_later},
                                          {"path", node_read_later},
                                          {"args", node_read_later},
                                          {"sets", node_read_later},
                                          {0}};
    const struct node *map = node_get(root, "base_url");
    struct base_url base = {node_get(map, "env")->text, .path = node_get(map, "path")->text};
    if (node_is_empty(map) || login_key_is_foreign(root, "base_url")) {
        return 0;
    }
    if (node_read_map(map, fields, NULL, err) < 0 ||
        node_read_texts(agent->layer.arena, node_get(map, "args"), &base.args, err) < 0 ||
        policy_read_variables(agent->layer.arena, node_get(map, "sets"), &base.sets, err) < 0) {
        return error_code(err);
    }
    if (!*base.env || (*base.path && (*base.path != '/' || !path_is_plain(&base.path[1])))) {
        return node_error(map, err, "expected something like {env: TOOL_BASE_URL, path: /v1}");
    }
    agent->base_url = base;
    strings_add(agent->layer.arena, &agent->redirected_by, base.env);
    return check_variable_name(node_get(map, "env"), err);
}

/* None of these means anything in a route's pattern, or within quotes in JSON or TOML. */
static bool is_prefix_byte(uint8_t c)
{
    return c < 0x80 && (isalnum(c) || strchr("/-._~:@+=,%", c));
}

const char *base_url_split(struct arena *arena, const char *value, struct base_place *place)
{
    struct url url;
    struct hostname name;
    if (strlen(value) > BASE_URL_MAX) {
        return arena_printf(arena, "is longer than %d bytes", BASE_URL_MAX);
    }
    struct span given = span_trim(span_of(value));
    if (!url_split(given, &url)) {
        return "does not begin with https:// or http://";
    }
    if (url.userinfo.len > 0) {
        return "holds a user name or a password, which the agent would see";
    }
    if (!url_parse_target(given, &url, &name, &place->endpoint.port)) {
        return "has no valid host and port";
    }
    while (url.rest.len > 0 && url.rest.data[url.rest.len - 1] == '/') {
        url.rest.len--;
    }
    place->prefix = arena_printf(arena, "%.*s", SPAN_ARGS(url.rest));
    if (!span_all(url.rest, is_prefix_byte) ||
        (*place->prefix && !path_is_plain(&place->prefix[1]))) {
        return "has a query, or a path that is not a plain one";
    }
    place->endpoint.host = arena_strdup(arena, name.text);
    bool local = hostname_is_loopback(name.text) || str_equal(name.text, "0.0.0.0");
    place->kind = local ? BASE_LOOPBACK : url.secure ? BASE_SECURE : BASE_PLAIN;
    AUTO_BUF struct buf text = {0};
    bool usual_port = place->endpoint.port == (url.secure ? HTTPS_PORT : HTTP_PORT);
    buf_add_text(&text, url.secure ? "https://" : "http://");
    authority_add(&text, name.text, usual_port ? 0 : place->endpoint.port);
    place->url = arena_printf(arena, "%s%s", buf_string(&text), place->prefix);
    return NULL;
}

static bool is_endpoint(const struct agent *agent, const struct base_place *place)
{
    const struct host_rule *rule = &agent->layer.hosts.items[0];
    return place->kind == BASE_SECURE && str_equal(place->endpoint.host, rule->host) &&
           place->endpoint.port == rule->ports.items[0];
}

int base_url_parse(const struct agent *agent, const char *value, struct base_place *out_place,
                   struct error *err)
{
    struct base_place place = {BASE_USUAL, .prefix = ""};
    const char *problem =
        value && *value ? base_url_split(agent->layer.arena, value, &place) : NULL;
    if (problem) {
        error_fill(err, -EINVAL, false, "%s %s", agent->base_url.env, problem);
        return error_remedy(err, "write it like https://gateway.example.com/team%s, or unset it",
                            agent->base_url.path);
    }
    if (is_endpoint(agent, &place) &&
        (!*place.prefix || str_equal(place.prefix, agent->base_url.path))) {
        place.kind = BASE_USUAL;
    }
    *out_place = place;
    return 0;
}

struct host_rule base_url_rule(struct arena *arena, const struct base_place *place,
                               const char *origin)
{
    struct host_rule rule = {place->endpoint.host, .origin = origin};
    list_add(arena, rule.ports, place->endpoint.port);
    /* A company's gateway, or its private link to a cloud, is usually on its own network. */
    if (!hostname_is_address(rule.host)) {
        rule_add_ranges(
            arena, &rule,
            WORDS("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"));
    }
    return rule;
}

static int move_rule(const struct agent *agent, const struct base_place *place,
                     struct host_rule *out_rule, struct error *err)
{
    struct arena *arena = agent->layer.arena;
    const struct host_rule *usual = &agent->layer.hosts.items[0];
    const char *path = agent->base_url.path;
    struct host_rule rule = base_url_rule(arena, place, agent->base_url.env);
    list_each (route, usual->allow) {
        if (!str_starts(route->path, path) || route->path[strlen(path)] != '/') {
            continue;
        }
        struct route moved;
        const char *problem = parse_route(arena,
                                          arena_printf(arena, "%s %s%s", route->method,
                                                       place->prefix, &route->path[strlen(path)]),
                                          &moved);
        if (problem) {
            return error_set(err, -EINVAL, "cannot use the path of %s: %s", rule.origin, problem);
        }
        list_add(arena, rule.allow, moved);
    }
    *out_rule = rule;
    return 0;
}

int base_url_adopt(struct agent *agent, const struct base_place *place, struct error *err)
{
    if (place->kind == BASE_USUAL) {
        return 0;
    }
    struct policy layer = {.arena = agent->layer.arena};
    struct key_binding key = agent->layer.keys.items[0];
    struct host_rule rule;
    if (move_rule(agent, place, &rule, err) < 0) {
        return error_code(err);
    }
    memset(&key.hosts, 0, sizeof key.hosts);
    key.paths = rule.allow;
    key.origin = rule.origin;
    if (place->kind == BASE_SECURE) {
        list_add(layer.arena, key.hosts, place->endpoint);
    }
    list_add(layer.arena, layer.keys, key);
    if (place->kind == BASE_LOOPBACK) {
        list_add(layer.arena, layer.host_ports,
                 {place->endpoint.port, place->endpoint.port, rule.origin});
    } else {
        list_add(layer.arena, layer.hosts, rule);
    }
    for (size_t i = agent->layer.keys.len; i < agent->layer.hosts.len; i++) {
        /* A request for "/" only opens the connection early, so it goes where the API is. */
        struct host_rule other = agent->layer.hosts.items[i];
        bool moves = str_equal(other.host, agent->layer.hosts.items[0].host) &&
                     other.allow.len == 1 && str_equal(other.allow.items[0].path, "/");
        if (moves) {
            other.host = rule.host;
            other.ports = rule.ports;
            other.origin = rule.origin;
        }
        if (!moves || place->kind != BASE_LOOPBACK) {
            list_add(layer.arena, layer.hosts, other);
        }
    }
    agent->layer = layer;
    variables_merge(layer.arena, &agent->env, &agent->base_url.sets);
    variables_set(layer.arena, &agent->env, agent->base_url.env, place->url);
    list_each (arg, agent->base_url.args) {
        strings_add(layer.arena, &agent->args,
                    text_replace(layer.arena, *arg, "{base_url}", place->url));
    }
    return 0;
}

bool base_url_leads_away(const struct agent *agent, const char *value)
{
    struct base_place place = {0};
    return value && !words_contain(WORDS("", "0", "false"), value) &&
           (base_url_split(agent->layer.arena, value, &place) || !is_endpoint(agent, &place));
}

int base_url_refuse_redirect(const struct agent *agent, const char *name, const char *value,
                             struct error *err)
{
    if (!base_url_leads_away(agent, value)) {
        return 0;
    }
    error_fill(err, -ENOTSUP, false, "%s is set, but ringfort cannot send %s's key that way", name,
               agent->title);
    return error_remedy(err, "unset it, if the key is one for %s",
                        agent->layer.hosts.items[0].host);
}
