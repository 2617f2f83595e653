/* What is done with a policy once it has been read, such as laying one over another. It stands
 * apart from the parser and the prover, so that the supervisor links neither. */
#include "lib/policy/policy.h"

#include "lib/base/subnet.h"
#include "lib/policy/commands.h"
#include "lib/policy/mcp_entry.h"

const char *const workspace_mode_words[] = {"read-only", "copy", "in-place", NULL};
const char *const git_mode_words[] = {"none", "head", "history", NULL};
const char *const unlisted_words[] = {"deny", "ask", NULL};
const char *const preflight_words[] = {"off", "once-per-version", NULL};
const char *const file_access_words[] = {"deny", "read", "write", NULL};
const char *const host_access_words[] = {"read-only", "full", "tcp", NULL};

const char *usual_placeholder(struct arena *arena, const char *env)
{
    return arena_printf(arena, "ringfort-placeholder-%.200s", env);
}

void policy_add_key(struct policy *policy, struct key_binding key)
{
    list_each (earlier, policy->keys) {
        if (!str_equal(earlier->env, key.env)) {
            continue;
        }
        if (str_equal(key.placeholder, usual_placeholder(policy->arena, key.env))) {
            key.placeholder = earlier->placeholder;
        }
        earlier->placeholder = key.placeholder;
    }
    list_add(policy->arena, policy->keys, key);
}

bool policy_key_is_managed(const struct policy *policy, const char *env)
{
    return policy->gateway && strings_contain(&policy->gateway->keys, env);
}

const struct policy *policy_for_dial(const struct policy *policy,
                                     const struct team_gateway *gateway, struct endpoint endpoint)
{
    bool is_gateway = gateway && gateway->endpoint.port == endpoint.port &&
                      str_equal(gateway->endpoint.host, endpoint.host);
    return is_gateway ? &gateway->reach : policy;
}

uint32_t policy_names_base(const struct policy *policy)
{
    return policy->names_base ? policy->names_base : SUBNET_BASE;
}

const char *policy_hide_glob(struct arena *arena, const char *pattern)
{
    return arena_printf(arena, "%s%s/**", strchr(pattern, '/') ? "" : "**/", pattern);
}

const struct file_rule *policy_also_rule(const struct policy *policy, const char *path)
{
    list_each (rule, policy->also) {
        if (str_equal(rule->path, path)) {
            return rule;
        }
    }
    return NULL;
}

void rule_add_ranges(struct arena *arena, struct host_rule *rule, const char *const *ranges)
{
    for (struct address_range range; *ranges; ranges++) {
        if (address_parse_range(*ranges, &range)) {
            list_add(arena, rule->addresses, range);
        }
    }
}

void variables_set(struct arena *arena, struct variables *variables, const char *name,
                   const char *value)
{
    list_each (variable, *variables) {
        if (str_equal(variable->name, name)) {
            variable->value = value;
            return;
        }
    }
    list_add(arena, *variables, {name, value});
}

const char *variables_get(const struct variables *variables, const char *name)
{
    list_each (variable, *variables) {
        if (str_equal(variable->name, name)) {
            return variable->value;
        }
    }
    return NULL;
}

void variables_merge(struct arena *arena, struct variables *variables, const struct variables *more)
{
    list_each (variable, *more) {
        variables_set(arena, variables, variable->name, variable->value);
    }
}

void policy_merge(struct policy *policy, const struct policy *layer)
{
    struct arena *arena = policy->arena;
    policy->defaults = layer->defaults ? layer->defaults : policy->defaults;
    policy->mode = layer->mode ? layer->mode : policy->mode;
    policy->git = layer->git ? layer->git : policy->git;
    policy->checkpoints = layer->checkpoints ? layer->checkpoints : policy->checkpoints;
    policy->dependencies = layer->dependencies ? layer->dependencies : policy->dependencies;
    policy->names_git |= layer->names_git;
    policy->agents_origin = layer->agents_origin ? layer->agents_origin : policy->agents_origin;
    strings_extend(arena, &policy->agents, layer->agents.items);
    policy->unlisted = layer->unlisted ? layer->unlisted : policy->unlisted;
    policy->gateway = layer->gateway ? layer->gateway : policy->gateway;
    policy->preflight = layer->preflight ? layer->preflight : policy->preflight;
    policy->detach_key = layer->detach_key ? layer->detach_key : policy->detach_key;
    policy->hangup_detaches =
        layer->hangup_detaches ? layer->hangup_detaches : policy->hangup_detaches;
    policy->fake_ip = layer->fake_ip ? layer->fake_ip : policy->fake_ip;
    policy->names_base = layer->names_base ? layer->names_base : policy->names_base;
    for (enum limit_key limit = 0; limit < LIMIT_COUNT; limit++) {
        uint64_t value = layer->limits.of[limit];
        policy->limits.of[limit] = value ? value : policy->limits.of[limit];
    }
    strings_extend(arena, &policy->include, layer->include.items);
    strings_extend(arena, &policy->hide, layer->hide.items);
    strings_extend(arena, &policy->env_pass, layer->env_pass.items);
    variables_merge(arena, &policy->env_set, &layer->env_set);
    variables_merge(arena, &policy->tool_files, &layer->tool_files);
    list_each (rule, layer->also) {
        if (!policy_also_rule(policy, rule->path)) {
            list_add(arena, policy->also, *rule);
        }
    }
    list_extend(arena, policy->files, layer->files);
    list_extend(arena, policy->sockets, layer->sockets);
    list_each (key, layer->keys) {
        policy_add_key(policy, *key);
    }
    list_extend(arena, policy->presets, layer->presets);
    list_extend(arena, policy->published, layer->published);
    list_extend(arena, policy->host_ports, layer->host_ports);
    list_extend(arena, policy->hosts, layer->hosts);
    list_extend(arena, policy->deny_hosts, layer->deny_hosts);
    list_each (entry, layer->mcp) {
        mcp_entry_merge(mcp_entry_of(policy, entry->name), entry);
    }
    if (layer->commands) {
        policy_merge(commands_of(policy), layer->commands);
    }
}
