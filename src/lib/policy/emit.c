/* Writes policies and rules out. Runs in ringfort, in the supervisor for the gateway's rules, and
 * in the gateway for its 403. */
#include "lib/policy/emit.h"

#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/policy/commands.h"
#include "lib/policy/hostname.h"
#include "lib/policy/mcp_entry.h"
#include "lib/policy/route.h"
#include "lib/policy/terminal.h"

#include <inttypes.h>

#define MS_PER_DAY 86400000
#define LIST_WIDTH 80 /* a longer list gets a line for each item */

static json_t *routes_to_json(const struct routes *routes)
{
    AUTO_ARENA struct arena arena = {0};
    json_t *array = json_array();
    list_each (route, *routes) {
        json_array_append_new(array, json_text(route_text(&arena, route)));
    }
    return array;
}

static json_t *ports_to_json(const struct host_rule *rule)
{
    if (rule->any_port || rule->ports.len == 1) {
        return rule->any_port ? json_string("any") : json_integer(rule->ports.items[0]);
    }
    json_t *array = json_array();
    list_each (port, rule->ports) {
        json_array_append_new(array, json_integer(*port));
    }
    return array;
}

json_t *policy_rule_to_json(const struct host_rule *rule)
{
    json_t *object = json_pack("{ss so}", "host", rule->host, "port", ports_to_json(rule));
    if (rule->access != ACCESS_LISTED) {
        json_object_set_new(object, "access", json_string(host_access_words[rule->access - 1]));
    }
    if (rule->access == ACCESS_LISTED || rule->allow.len > 0) {
        json_object_set_new(object, "allow", routes_to_json(&rule->allow));
    }
    if (rule->deny.len > 0) {
        json_object_set_new(object, "deny", routes_to_json(&rule->deny));
    }
    if (rule->names_programs) {
        json_object_set_new(object, "programs", json_texts(&rule->programs));
    }
    if (rule->addresses.len > 0) {
        json_t *addresses = json_array();
        list_each (range, rule->addresses) {
            struct address_text text = address_format_range(*range);
            json_array_append_new(addresses, json_string(text.text));
        }
        json_object_set_new(object, "addresses", addresses);
    }
    return object;
}

const char *policy_rule_to_line(struct arena *arena, const struct host_rule *rule)
{
    AUTO_JSON json_t *json = policy_rule_to_json(rule);
    return json_format(arena, json, 0);
}

static json_t *duration_to_json(int64_t time_ms)
{
    return json_sprintf("%" PRId64 "d%" PRId64 "s", time_ms / MS_PER_DAY,
                        time_ms % MS_PER_DAY / 1000);
}

static json_t *key_to_json(const struct key_binding *key)
{
    json_t *hosts = json_array();
    list_each (bound, key->hosts) {
        AUTO_BUF struct buf text = {0};
        authority_add(&text, bound->host, bound->port == HTTPS_PORT ? 0 : bound->port);
        json_array_append_new(hosts, json_string(buf_string(&text)));
    }
    json_t *object =
        json_pack("{ss so ss ss}", "env", key->env, "hosts", hosts, key->query ? "query" : "header",
                  key->query ? key->query : key->header, "placeholder", key->placeholder);
    if (key->signs) {
        json_object_del(object, "header");
        json_object_update_new(object, json_pack("{ss ss* ss*}", "sign", "aws", "service",
                                                 key->service, "region", key->region));
    }
    if (key->names_paths) {
        json_object_set_new(object, "paths", routes_to_json(&key->paths));
    }
    if (key->command.len > 0) {
        json_object_set_new(object, "command", json_texts(&key->command));
    }
    if (key->lifetime_ms) {
        json_object_set_new(object, "lifetime", duration_to_json(key->lifetime_ms));
    }
    return object;
}

static json_t *gateway_to_json(const struct team_gateway *gateway)
{
    AUTO_BUF struct buf authority = {0};
    authority_add(&authority, gateway->endpoint.host, gateway->endpoint.port);
    return json_pack("{ss+ so ss* so so}", "url", "https://", buf_string(&authority), "keys",
                     json_texts(&gateway->keys), "ca", gateway->ca, "recheck",
                     duration_to_json(gateway->recheck_ms), "grace",
                     duration_to_json(gateway->grace_ms));
}

json_t *policy_network_to_json(const struct policy *policy)
{
    json_t *hosts = json_array();
    list_each (rule, policy->hosts) {
        json_array_append_new(hosts, policy_rule_to_json(rule));
    }
    json_t *denied = json_array();
    list_each (entry, policy->deny_hosts) {
        json_array_append_new(denied, json_string(entry->host));
    }
    json_t *keys = json_array();
    list_each (key, policy->keys) {
        json_array_append_new(keys, key_to_json(key));
    }
    struct address_text base = address_format(address_from_ipv4(policy_names_base(policy)));
    return json_pack("{si so so ss so s{ss+ so*} so*}", "version", 1, "hosts", hosts, "deny_hosts",
                     denied, "unlisted", unlisted_words[policy->unlisted == UNLISTED_ASK], "keys",
                     keys, "dns", "range", base.text, "/16", "fake_ip",
                     policy->fake_ip ? json_boolean(policy->fake_ip == SWITCH_ON) : NULL, "gateway",
                     policy->gateway ? gateway_to_json(policy->gateway) : NULL);
}

static json_t *files_to_json(const struct policy *policy)
{
    json_t *files = json_pack("{s[] s[] s[] s[]}", "read", "write", "deny", "sockets");
    list_each (rule, policy->sockets) {
        json_array_append_new(json_object_get(files, "sockets"), json_text(rule->path));
    }
    list_each (rule, policy->files) {
        json_array_append_new(json_object_get(files, file_access_words[rule->access]),
                              json_text(rule->path));
    }
    return files;
}

static json_t *env_to_json(const struct policy *policy)
{
    json_t *set = json_object();
    list_each (variable, policy->env_set) {
        json_object_set_new(set, variable->name, json_text(variable->value));
    }
    return json_pack("{so so}", "pass", json_texts(&policy->env_pass), "set", set);
}

static json_t *links_to_json(const struct port_links *links)
{
    json_t *array = json_array();
    list_each (link, *links) {
        json_array_append_new(array, link->outer == link->inner
                                         ? json_integer(link->outer)
                                         : json_sprintf("%u:%u", link->outer, link->inner));
    }
    return array;
}

static json_t *limits_to_json(const struct policy *policy)
{
    json_t *limits = json_object();
    for (enum limit_key limit = 0; limit < LIMIT_COUNT; limit++) {
        if (policy->limits.of[limit]) {
            json_object_set_new(limits, limit_words[limit].key,
                                json_integer((json_int_t)policy->limits.of[limit]));
        }
    }
    return limits;
}

static json_t *commands_to_json(const struct policy *policy)
{
    struct policy commands = *policy->commands;
    commands.mode = policy->mode;
    commands.git = policy->git;
    json_t *json = policy_to_json(&commands);
    json_object_del(json, "version");
    json_object_del(json, "gateway");
    for (const char *const *key = COMMANDS_SHARED_KEYS; *key; key++) {
        json_object_del(json, *key);
    }
    /* Only a complete one has the default hosts spelled out. */
    json_object_set_new(json, "defaults",
                        json_boolean(!commands.agent_side && commands.defaults == SWITCH_ON));
    return json;
}

static json_t *server_to_json(const struct policy *policy, const struct mcp_entry *entry)
{
    struct policy own = entry->own;
    own.mode = policy->mode;
    own.git = policy->git;
    AUTO_JSON json_t *whole = policy_to_json(&own);
    json_t *json = json_pack(
        "{so* ss* so* so so}", "command", entry->command.len ? json_texts(&entry->command) : NULL,
        "project", entry->project ? mcp_project_words[entry->project - 1] : NULL, "allow",
        entry->tools.names_allow ? json_texts(&entry->tools.allow) : NULL, "ask",
        json_texts(&entry->tools.ask), "deny", json_texts(&entry->tools.deny));
    for (const char *const *key = MCP_POLICY_KEYS; *key; key++) {
        json_object_set(json, *key, json_object_get(whole, *key));
    }
    /* Only a complete one has the default hosts spelled out. */
    json_object_set_new(json, "defaults",
                        json_boolean(!own.agent_side && own.defaults == SWITCH_ON));
    json_object_del(json, own.defaults ? "" : "defaults");
    return json;
}

json_t *policy_to_json(const struct policy *policy)
{
    json_t *workspace = json_pack("{ss ss so so}", "mode", workspace_mode_words[policy->mode - 1],
                                  "git", git_mode_words[policy->git - 1], "include",
                                  json_texts(&policy->include), "hide", json_texts(&policy->hide));
    json_t *also = json_array();
    list_each (rule, policy->also) {
        json_array_append_new(also, json_text(rule->path));
    }
    json_object_set_new(workspace, "also", also);
    if (policy->also.len == 0) {
        json_object_del(workspace, "also"); /* so that an earlier release still reads the rest */
    }
    if (policy->dependencies) {
        json_object_set_new(workspace, "dependencies",
                            json_boolean(policy->dependencies == SWITCH_ON));
    }
    if (policy->checkpoints) {
        json_object_set_new(workspace, "checkpoints",
                            json_boolean(policy->checkpoints == SWITCH_ON));
    }
    json_t *root = json_pack("{si sb so so so}", "version", 1, "defaults", false, "workspace",
                             workspace, "files", files_to_json(policy), "env", env_to_json(policy));
    json_object_update_new(root, policy_network_to_json(policy));
    json_object_set_new(root, "ports",
                        json_pack("{so so}", "publish", links_to_json(&policy->published), "host",
                                  links_to_json(&policy->host_ports)));
    json_object_set_new(root, "limits", limits_to_json(policy));
    if (policy->preflight) {
        json_object_set_new(root, "preflight", json_string(preflight_words[policy->preflight - 1]));
    }
    if (policy->detach_key || policy->hangup_detaches) {
        json_object_set_new(root, "terminal", policy_terminal_to_json(policy));
    }
    if (policy->mcp.len > 0) {
        json_object_set_new(root, "mcp", json_object());
    }
    list_each (entry, policy->mcp) {
        json_object_set_new(json_object_get(root, "mcp"), entry->name,
                            server_to_json(policy, entry));
    }
    if (policy->commands) {
        json_object_set_new(root, "commands", commands_to_json(policy));
    }
    return root;
}

/* JSON is YAML's flow style, so it serves for every value below the second level. */
static void add_value(struct buf *out, const json_t *value)
{
    const char *text = json_string_value(value);
    bool plain = text && *text >= 'a' && *text <= 'z' && !str_equal(text, "null") &&
                 text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789.-")] == '\0';
    if (plain) {
        buf_add_text(out, text);
    } else {
        json_add_to(out, value, 0);
    }
}

static void add_members(struct buf *out, json_t *object, const char *first_indent,
                        const char *indent)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const json_t *value = json_object_iter_value(at);
        AUTO_BUF struct buf line = {0};
        add_value(&line, value);
        buf_printf(out, "%s%s:", first_indent, json_object_iter_key(at));
        first_indent = indent;
        if (line.len <= LIST_WIDTH || !json_is_array(value)) {
            buf_printf(out, " %s\n", buf_string(&line));
            continue;
        }
        for (size_t i = 0; i < json_array_size(value); i++) {
            buf_printf(out, "\n%s  - ", indent);
            add_value(out, json_array_get(value, i));
        }
        buf_add_u8(out, '\n');
    }
}

static void add_document(const struct policy *policy, json_t *root, struct buf *out)
{
    for (void *at = json_object_iter(root); at; at = json_object_iter_next(root, at)) {
        const char *key = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        if (str_equal(key, "mcp")) {
            buf_add_text(out, "mcp:\n");
            list_each (entry, policy->mcp) {
                buf_printf(out, "  \"%s\":\n", entry->name);
                add_members(out, json_object_get(value, entry->name), "    ", "    ");
            }
        } else if (json_object_size(value) > 0) {
            buf_printf(out, "%s:\n", key);
            add_members(out, value, "  ", "  ");
        } else if (json_is_object(json_array_get(value, 0))) {
            buf_printf(out, "%s:\n", key);
            for (size_t i = 0; i < json_array_size(value); i++) {
                if (str_equal(key, "hosts")) {
                    buf_add_text(out, "  # ");
                    text_escape(out, span_of(policy->hosts.items[i].origin));
                    buf_add_u8(out, '\n');
                }
                add_members(out, json_array_get(value, i), "  - ", "    ");
            }
        } else {
            buf_printf(out, "%s: ", key);
            add_value(out, value);
            buf_add_u8(out, '\n');
        }
    }
}

void policy_to_yaml(const struct policy *policy, struct buf *out)
{
    AUTO_JSON json_t *root = policy_to_json(policy);
    add_document(policy, root, out);
}

static void drop_empty(json_t *object)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (object, next, key, value) {
        drop_empty(value);
        if ((json_is_array(value) || json_is_object(value)) &&
            json_array_size(value) + json_object_size(value) == 0) {
            json_object_del(object, key);
        }
    }
}

static void shorten_home(json_t *files, const char *home)
{
    const char *key;
    json_t *paths;
    json_object_foreach (files, key, paths) {
        for (size_t i = 0; i < json_array_size(paths); i++) {
            const char *rest = path_beneath(json_string_value(json_array_get(paths, i)), home);
            if (rest) {
                json_array_set_new(paths, i, json_sprintf("~%s%s", *rest ? "/" : "", rest));
            }
        }
    }
}

void policy_layer_to_yaml(const struct policy *layer, const char *home, struct buf *out)
{
    struct policy whole = *layer;
    whole.mode = layer->mode ? layer->mode : MODE_COPY;
    whole.git = layer->git ? layer->git : GIT_HEAD;
    AUTO_JSON json_t *root = policy_to_json(&whole);
    json_t *workspace = json_object_get(root, "workspace");
    json_object_del(workspace, layer->mode ? "" : "mode");
    json_object_del(workspace, layer->git ? "" : "git");
    json_object_del(root, layer->unlisted ? "" : "unlisted");
    json_object_del(json_object_get(root, "dns"), layer->names_base ? "" : "range");
    json_object_set_new(root, "defaults", json_boolean(layer->defaults == SWITCH_ON));
    json_object_del(root, layer->defaults ? "" : "defaults");
    shorten_home(json_object_get(root, "files"), home);
    drop_empty(root);
    add_document(layer, root, out);
}

const char *policy_revision(const struct policy *policy, struct arena *arena)
{
    AUTO_JSON json_t *root = policy_to_json(policy);
    AUTO_BUF struct buf text = {0};
    json_add_to(&text, root, JSON_COMPACT);
    return arena_printf(arena, "%0*" PRIx64, REVISION_LEN, span_hash(buf_span(&text)));
}
