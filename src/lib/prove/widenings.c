/* Says what a layer would add to a policy, by proving each of its items against that policy. Runs
 * in `ringfort`; the layer may be a project's own file. */
#include "lib/prove/prove.h"

#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/policy/commands.h"
#include "lib/policy/hostname.h"
#include "lib/policy/mcp_entry.h"
#include "lib/policy/route.h"
#include "lib/policy/terminal.h"

struct audit {
    struct arena *arena;
    const struct policy *policy;
    const struct policy *layer;
    size_t budget; /* for all the proofs together */
    struct strings found;
};

#define add_found(audit, ...) \
    strings_add((audit)->arena, &(audit)->found, arena_printf((audit)->arena, __VA_ARGS__))

static void spend(struct audit *audit, size_t work)
{
    audit->budget -= MIN(audit->budget, work);
}

static bool exceeds(struct audit *audit, const struct policy *inner, const struct policy *outer)
{
    AUTO_ARENA struct arena arena = {0};
    struct proof proof = prove_within(&arena, inner, outer, audit->budget);
    spend(audit, proof.work);
    return proof.result != PROOF_WITHIN;
}

static void audit_workspace(struct audit *audit)
{
    const struct policy *policy = audit->policy;
    const struct policy *layer = audit->layer;
    if (layer->mode > policy->mode) {
        add_found(audit, "%s mode", workspace_mode_words[layer->mode - 1]);
    }
    struct policy outer = {.mode = policy->mode, .git = policy->git, .include = policy->include};
    struct policy inner = {.mode = policy->mode, .git = layer->git};
    strings_extend(audit->arena, &inner.hide, policy->hide.items);
    strings_extend(audit->arena, &inner.hide, layer->hide.items);
    if (layer->git && exceeds(audit, &inner, &outer)) {
        add_found(audit, "git: %s", git_mode_words[layer->git - 1]);
    }
    inner.git = outer.git;
    list_each (pattern, layer->include) {
        inner.include = (struct strings){pattern, .len = 1};
        if (exceeds(audit, &inner, &outer)) {
            add_found(audit, "the ignored path %s", *pattern);
        }
    }
    if (layer->dependencies == SWITCH_ON && policy->dependencies != SWITCH_ON) {
        add_found(audit, "your dependencies and package caches");
    }
    if (layer->checkpoints == SWITCH_OFF && policy->checkpoints != SWITCH_OFF) {
        add_found(audit, "running without checkpoints");
    }
    list_each (rule, layer->also) {
        if (!policy_also_rule(policy, rule->path)) {
            add_found(audit, "a copy of the repository %s", rule->path);
        }
    }
    for (enum limit_key limit = 0; limit < LIMIT_COUNT; limit++) {
        if (limits_loosened(&policy->limits, &layer->limits, limit)) {
            add_found(audit, "%s", limit_words[limit].loosened);
        }
    }
}

/* At a tie the rule that grants less wins, so a path that has such a rule gains nothing. Any other
 * counts, even beneath a granted one: it may be a link, now or after the person has agreed. */
static void audit_files(struct audit *audit)
{
    struct map decided = {0};
    list_each (rule, audit->policy->files) {
        map_put(audit->arena, &decided, span_of(rule->path), rule);
    }
    list_each (rule, audit->layer->files) {
        if (rule->access == FILE_DENY) {
            map_put(audit->arena, &decided, span_of(rule->path), rule);
        }
    }
    list_each (rule, audit->layer->files) {
        if (!map_get(&decided, span_of(rule->path))) {
            add_found(audit, "%s access to %s", file_access_words[rule->access], rule->path);
        }
    }
}

/* A variable can steer the agent, its shell and the loader, so the value counts too. */
static void audit_variables(struct audit *audit)
{
    list_each (name, audit->layer->env_pass) {
        if (!strings_contain(&audit->policy->env_pass, *name)) {
            add_found(audit, "the variable %s, with the value that you have", *name);
        }
    }
    list_each (variable, audit->layer->env_set) {
        const char *held = variables_get(&audit->policy->env_set, variable->name);
        if (!held || !str_equal(held, variable->value)) {
            add_found(audit, "the variable %s, set to \"%s\"", variable->name, variable->value);
        }
    }
}

static const char *routes_words(struct arena *arena, const struct routes *routes)
{
    struct strings words = {0};
    list_each (route, *routes) {
        strings_add(arena, &words, route_text(arena, route));
    }
    return strings_join(arena, &words, ", ");
}

static const char *rule_words(struct arena *arena, const struct host_rule *rule)
{
    struct strings parts = {0};
    if (rule->access != ACCESS_LISTED) {
        strings_printf(arena, &parts, "%s access", host_access_words[rule->access - 1]);
    }
    if (rule->allow.len > 0) {
        strings_add(arena, &parts, routes_words(arena, &rule->allow));
    }
    if (rule->any_port) {
        strings_add(arena, &parts, "on any port");
    }
    list_each (port, rule->ports) {
        if (*port != HTTPS_PORT || rule->ports.len > 1) {
            strings_printf(arena, &parts, "on port %u", *port);
        }
    }
    list_each (range, rule->addresses) {
        strings_printf(arena, &parts, "at %s", address_format_range(*range).text);
    }
    return arena_printf(arena, "the host %s: %s", rule->host, strings_join(arena, &parts, ", "));
}

/* Whether some name may match both patterns. */
static bool may_overlap(const char *a, const char *b)
{
    return str_equal(a, b) || (*a == '*' && str_ends(b, strchr(a, '.'))) ||
           (*b == '*' && str_ends(a, strchr(b, '.')));
}

/* Which parts of a policy's network rules to take. All take the denials. */
enum parts {
    PARTS_DENIALS,
    PARTS_ALL,
};

static void take_rules(struct audit *audit, struct policy *into, const struct policy *from,
                       const char *host, enum parts parts)
{
    spend(audit, 2 * (from->hosts.len + from->deny_hosts.len));
    list_each (rule, from->hosts) {
        if ((parts != PARTS_DENIALS || rule->deny.len > 0) && may_overlap(rule->host, host)) {
            struct host_rule part = *rule;
            part.addresses.len = parts == PARTS_ALL ? part.addresses.len : 0;
            part.allow.len = parts == PARTS_DENIALS ? 0 : part.allow.len;
            part.access = parts == PARTS_DENIALS ? ACCESS_LISTED : part.access;
            list_add(into->arena, into->hosts, part);
            spend(audit, sizeof part);
        }
    }
    list_each (denied, from->deny_hosts) {
        if (may_overlap(denied->host, host) || hostname_is_address(denied->host)) {
            list_add(into->arena, into->deny_hosts, *denied);
        }
    }
}

/* Whether the rule adds to the policy, under the layer's denials. With `opened`, as if every call
 * to its hosts and ports were allowed already. */
static bool rule_adds(struct audit *audit, const struct host_rule *rule, bool opened)
{
    AUTO_ARENA struct arena arena = {0};
    struct policy outer = {.arena = &arena};
    struct policy inner = {.arena = &arena};
    if (audit->budget == 0) {
        return true;
    }
    take_rules(audit, &outer, audit->policy, rule->host, PARTS_ALL);
    take_rules(audit, &outer, audit->layer, rule->host, PARTS_DENIALS);
    if (opened) {
        list_add(&arena, outer.hosts,
                 {rule->host, rule->any_port, rule->ports, .access = ACCESS_TCP});
    }
    policy_merge(&inner, &outer);
    list_add(&arena, inner.hosts, *rule);
    return exceeds(audit, &inner, &outer);
}

static void audit_hosts(struct audit *audit)
{
    const struct policy *policy = audit->policy;
    const struct policy *layer = audit->layer;
    AUTO_ARENA struct arena arena = {0};
    struct policy before = {.hosts = policy->hosts, .deny_hosts = policy->deny_hosts};
    struct policy after = {.arena = &arena};
    policy_merge(&after, &before);
    policy_merge(&after, &(struct policy){.hosts = layer->hosts, .deny_hosts = layer->deny_hosts});
    bool wider = layer->hosts.len > 0 && exceeds(audit, &after, &before);
    size_t known = audit->found.len;
    list_each (rule, layer->hosts) {
        /* Addresses hold for whatever opens the host later: a flag, an agent or an approval. */
        if ((wider && rule_grants(rule) && rule_adds(audit, rule, false)) ||
            (rule->addresses.len > 0 && rule_adds(audit, rule, true))) {
            strings_add(audit->arena, &audit->found, rule_words(audit->arena, rule));
        }
    }
    if (wider && audit->found.len == known) {
        add_found(audit, "requests that its host rules allow only together");
    }
}

/* The policy's first binding of the key's variable, or NULL. */
static const struct key_binding *held_key(const struct policy *policy,
                                          const struct key_binding *key)
{
    list_each (held, policy->keys) {
        if (str_equal(held->env, key->env)) {
            return held;
        }
    }
    return NULL;
}

static const char *placeholder_after(struct arena *arena, const struct key_binding *held,
                                     const struct key_binding *key)
{
    struct policy merged = {.arena = arena};
    if (held) {
        policy_add_key(&merged, *held);
    }
    policy_add_key(&merged, *key);
    return merged.keys.items[0].placeholder;
}

/* The placeholder is the value of a variable inside, so even the usual one may name a file of the
 * project's to a shell or the loader. */
static const char *key_words(struct arena *arena, const struct key_binding *key,
                             const char *placeholder)
{
    AUTO_BUF struct buf hosts = {0};
    list_each (bound, key->hosts) {
        buf_add_text(&hosts, hosts.len > 0 ? ", " : "");
        authority_add(&hosts, bound->host, bound->port == HTTPS_PORT ? 0 : bound->port);
    }
    const char *use = "sent nowhere";
    if (key->signs && key->hosts.len > 0) {
        return arena_printf(
            arena, "your AWS credentials, to sign %s to %s%s%s%s%s (inside, %s is set to \"%s\")",
            key->names_paths ? routes_words(arena, &key->paths) : "any request", buf_string(&hosts),
            key->service ? " for " : "", key->service ?: "", key->region ? " in " : "",
            key->region ?: "", key->env, placeholder);
    }
    if (key->hosts.len > 0 && (!key->names_paths || key->paths.len > 0)) {
        use = arena_printf(arena, "sent to %s in the %s %s, with %s", buf_string(&hosts),
                           key->header ? "header" : "query parameter",
                           key->header ? key->header : key->query,
                           key->names_paths ? routes_words(arena, &key->paths) : "any request");
    }
    return arena_printf(arena, "the key %s, %s (inside, the variable is set to \"%s\")", key->env,
                        use, placeholder);
}

static void audit_keys(struct audit *audit)
{
    list_each (key, audit->layer->keys) {
        const struct key_binding *held = held_key(audit->policy, key);
        const char *placeholder = placeholder_after(audit->arena, held, key);
        struct policy inner = {.keys = {key, .len = 1}};
        if ((held && !str_equal(held->placeholder, placeholder)) ||
            exceeds(audit, &inner, &(struct policy){.keys = audit->policy->keys})) {
            strings_add(audit->arena, &audit->found, key_words(audit->arena, key, placeholder));
        }
    }
}

/* Machines send it their tokens, and every request that has one of its keys. */
static void audit_gateway(struct audit *audit)
{
    const struct team_gateway *old = audit->policy->gateway;
    const struct team_gateway *new = audit->layer->gateway;
    if (!new) {
        return;
    }
    bool same = old && policy_for_dial(audit->policy, old, new->endpoint) == &old->reach &&
                str_equal(old->ca ? old->ca : "", new->ca ? new->ca : "");
    list_each (key, new->keys) {
        if (!same || !strings_contain(&old->keys, *key)) {
            add_found(audit, "the key %s, held by the gateway at %s port %u%s", *key,
                      new->endpoint.host, new->endpoint.port,
                      new->ca ? ", with the policy's certificate" : "");
        }
    }
    if (old && MAX(new->recheck_ms, new->grace_ms) > MAX(old->recheck_ms, old->grace_ms)) {
        add_found(audit, "a longer time at the gateway for a token that cannot be checked");
    }
    if (old && new->recheck_ms > old->recheck_ms) {
        add_found(audit, "a longer time at the gateway between checks of a token");
    }
}

static void audit_ports(struct audit *audit)
{
    const struct policy *policy = audit->policy;
    struct policy outer = {.sockets = policy->sockets,
                           .published = policy->published,
                           .host_ports = policy->host_ports};
    list_each (rule, audit->layer->sockets) {
        if (exceeds(audit, &(struct policy){.sockets = {rule, .len = 1}}, &outer)) {
            add_found(audit, "the socket %s", rule->path);
        }
    }
    list_each (link, audit->layer->published) {
        if (exceeds(audit, &(struct policy){.published = {link, .len = 1}}, &outer)) {
            add_found(audit, "the published port %u", link->outer);
        }
    }
    list_each (link, audit->layer->host_ports) {
        if (exceeds(audit, &(struct policy){.host_ports = {link, .len = 1}}, &outer)) {
            add_found(audit, "the host's port %u", link->outer);
        }
    }
}

/* What `layer->commands` would allow, and the commands' side of the policy does not. */
static void audit_commands(struct audit *audit)
{
    if (!audit->layer->commands) {
        return;
    }
    struct policy below = commands_ground(audit->policy);
    if (audit->policy->commands) {
        policy_merge(&below, audit->policy->commands);
    }
    struct strings added = policy_widenings(&below, audit->layer->commands);
    list_each (words, added) {
        add_found(audit, "for commands, %s", *words);
    }
}

/* While no layer has an `allow`, every tool is allowed, and a pattern can only take some away. */
static void audit_tools(struct audit *audit, const struct mcp_entry *entry,
                        const struct mcp_entry *below)
{
    bool is_listed = false;
    list_each (other, audit->policy->mcp) {
        is_listed |= other->tools.names_allow;
    }
    list_each (pattern, entry->tools.allow) {
        if (is_listed && !strings_contain(&below->tools.allow, *pattern)) {
            add_found(audit, "for the MCP server %s, the tools %s", entry->name, *pattern);
        }
    }
    list_each (pattern, entry->tools.ask) {
        if (is_listed && !strings_contain(&below->tools.allow, *pattern) &&
            !strings_contain(&below->tools.ask, *pattern)) {
            add_found(audit, "for the MCP server %s, asking you for the tools %s", entry->name,
                      *pattern);
        }
    }
}

static const char *command_words(struct arena *arena, const struct strings *command)
{
    struct strings words = {0};
    list_each (word, *command) {
        strings_add(arena, &words, text_shell_word(arena, *word));
    }
    return strings_join(arena, &words, " ");
}

static void audit_servers(struct audit *audit)
{
    list_each (entry, audit->layer->mcp) {
        struct mcp_entry below = mcp_entry_resolve(audit->policy, entry->name);
        const char *command = command_words(audit->arena, &entry->command);
        if (*command && !str_equal(command, command_words(audit->arena, &below.command))) {
            add_found(audit, "the MCP server %s, which runs %s", entry->name, command);
        }
        if (entry->project > below.project) {
            add_found(audit, "for the MCP server %s, %s access to the project", entry->name,
                      mcp_project_words[entry->project - 1]);
        }
        audit_tools(audit, entry, &below);
        struct strings added = policy_widenings(&below.own, &entry->own);
        list_each (words, added) {
            add_found(audit, "for the MCP server %s, %s", entry->name, *words);
        }
    }
}

struct strings policy_widenings(const struct policy *policy, const struct policy *layer)
{
    struct audit audit = {policy->arena, policy, layer, .budget = PROOF_BUDGET};
    if (layer->defaults > policy->defaults) {
        add_found(&audit, "the default hosts");
    }
    if (layer->fake_ip == SWITCH_ON && policy->fake_ip != SWITCH_ON) {
        add_found(&audit, "dns.fake_ip, under which nobody vets where an allowed name leads");
    }
    if (policy->preflight == SWITCH_ON && layer->preflight == SWITCH_OFF) {
        add_found(&audit, "runs without your preflight check");
    }
    if (layer->hangup_detaches == SWITCH_ON && policy->hangup_detaches != SWITCH_ON) {
        add_found(&audit, "runs that go on after you close the terminal");
    }
    if (layer->detach_key && policy_detach_key(layer) != policy_detach_key(policy)) {
        add_found(&audit, "terminal.detach_key: %s", layer->detach_key);
    }
    list_each (use, layer->presets) {
        add_found(&audit, "the preset %s", use->name);
    }
    audit_workspace(&audit);
    audit_files(&audit);
    audit_variables(&audit);
    audit_hosts(&audit);
    audit_keys(&audit);
    audit_gateway(&audit);
    audit_ports(&audit);
    audit_commands(&audit);
    audit_servers(&audit);
    return audit.found;
}
