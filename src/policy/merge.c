/* Lays one policy over another, and says what that would add. Runs in the supervisor; the upper
 * layer may be a project's own file. */
#include "policy/judge.h"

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
    policy->unlisted = layer->unlisted ? layer->unlisted : policy->unlisted;
    policy->names_base = layer->names_base ? layer->names_base : policy->names_base;
    policy->memory_bytes = layer->memory_bytes ? layer->memory_bytes : policy->memory_bytes;
    policy->processes = layer->processes ? layer->processes : policy->processes;
    strings_extend(arena, &policy->include, layer->include.items);
    strings_extend(arena, &policy->hide, layer->hide.items);
    strings_extend(arena, &policy->env_pass, layer->env_pass.items);
    variables_merge(arena, &policy->env_set, &layer->env_set);
    variables_merge(arena, &policy->tool_files, &layer->tool_files);
    list_each (rule, layer->files) {
        list_add(arena, policy->files, *rule);
    }
    list_each (rule, layer->sockets) {
        list_add(arena, policy->sockets, *rule);
    }
    list_each (key, layer->keys) {
        policy_add_key(policy, *key);
    }
    list_each (use, layer->presets) {
        list_add(arena, policy->presets, *use);
    }
    list_each (link, layer->published) {
        list_add(arena, policy->published, *link);
    }
    list_each (link, layer->host_ports) {
        list_add(arena, policy->host_ports, *link);
    }
    list_each (rule, layer->hosts) {
        list_add(arena, policy->hosts, *rule);
    }
    list_each (denied, layer->deny_hosts) {
        list_add(arena, policy->deny_hosts, *denied);
    }
}

static bool routes_contain(const struct routes *routes, const struct route *wanted)
{
    list_each (route, *routes) {
        if (str_equal(route->method, wanted->method) && str_equal(route->path, wanted->path)) {
            return true;
        }
    }
    return false;
}

static bool rule_covers(const struct host_rule *wide, const struct host_rule *narrow)
{
    if (!str_equal(wide->host, narrow->host) || narrow->access > wide->access ||
        (narrow->any_port && !wide->any_port) || wide->names_programs) {
        return false;
    }
    list_each (port, narrow->ports) {
        if (!rule_has_port(wide, *port)) {
            return false;
        }
    }
    list_each (route, narrow->allow) {
        if (!access_allows(wide->access, route->method) && !routes_contain(&wide->allow, route)) {
            return false;
        }
    }
    return true;
}

static bool host_rule_widens(const struct policy *policy, const struct host_rule *rule)
{
    if (rule->addresses.len > 0) {
        return true;
    }
    list_each (held, policy->hosts) {
        if (rule_covers(held, rule)) {
            return false;
        }
    }
    return rule_grants(rule);
}

static void add_workspace_widenings(const struct policy *policy, const struct policy *layer,
                                    struct strings *found)
{
    struct arena *arena = policy->arena;
    if (layer->mode > policy->mode) {
        strings_add(arena, found,
                    arena_printf(arena, "%s mode", workspace_mode_words[layer->mode - 1]));
    }
    if (layer->git > policy->git) {
        strings_add(arena, found, arena_printf(arena, "git: %s", git_mode_words[layer->git - 1]));
    }
    list_each (pattern, layer->include) {
        if (!strings_contain(&policy->include, *pattern)) {
            strings_add(arena, found, arena_printf(arena, "the ignored path %s", *pattern));
        }
    }
    if ((policy->memory_bytes && layer->memory_bytes > policy->memory_bytes) ||
        (policy->processes && layer->processes > policy->processes)) {
        strings_add(arena, found, "higher limits");
    }
}

static void add_door_widenings(struct arena *arena, const struct policy *layer,
                               struct strings *found)
{
    list_each (rule, layer->sockets) {
        strings_add(arena, found, arena_printf(arena, "the socket %s", rule->path));
    }
    list_each (use, layer->presets) {
        strings_add(arena, found, arena_printf(arena, "the preset %s", use->name));
    }
    list_each (key, layer->keys) {
        strings_add(arena, found, arena_printf(arena, "the key %s", key->env));
    }
    list_each (link, layer->published) {
        strings_add(arena, found, arena_printf(arena, "the published port %u", link->outer));
    }
    list_each (link, layer->host_ports) {
        strings_add(arena, found, arena_printf(arena, "the host's port %u", link->outer));
    }
}

struct strings policy_widenings(const struct policy *policy, const struct policy *layer)
{
    struct arena *arena = policy->arena;
    struct strings found = {0};
    if (layer->defaults > policy->defaults) {
        strings_add(arena, &found, "the default hosts");
    }
    add_workspace_widenings(policy, layer, &found);
    /* Even a path beneath a granted one counts: it may be a link, or lie beneath a denial. */
    list_each (rule, layer->files) {
        if (rule->access != FILE_DENY) {
            strings_add(arena, &found,
                        arena_printf(arena, "%s access to %s", file_access_words[rule->access],
                                     rule->path));
        }
    }
    list_each (name, layer->env_pass) {
        if (!strings_contain(&policy->env_pass, *name)) {
            strings_add(arena, &found, arena_printf(arena, "the variable %s", *name));
        }
    }
    /* A variable can steer the agent, its shell and the loader. */
    list_each (variable, layer->env_set) {
        strings_add(arena, &found, arena_printf(arena, "the variable %s", variable->name));
    }
    list_each (rule, layer->hosts) {
        if (host_rule_widens(policy, rule)) {
            strings_add(arena, &found, arena_printf(arena, "the host %s", rule->host));
        }
    }
    add_door_widenings(arena, layer, &found);
    return found;
}
