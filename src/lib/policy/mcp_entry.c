/* See mcp_entry.h. Runs wherever a policy is loaded, and in ringfort-mcp, on the names of tools
 * that a sandbox chose. */
#include "lib/policy/mcp_entry.h"

#include "lib/policy/commands.h"
#include "lib/policy/operation.h"

const char *const mcp_project_words[] = {"none", "read", "write", NULL};

static bool any_matches(const struct strings *patterns, const char *tool,
                        bool (*matches)(enum message_kind kind, const char *glob, const char *name))
{
    list_each (pattern, *patterns) {
        if (matches(MESSAGE_MCP, *pattern, tool)) {
            return true;
        }
    }
    return false;
}

enum tool_verdict tools_judge(const struct tool_rules *rules, const char *tool)
{
    if (any_matches(&rules->deny, tool, operation_denied) ||
        (rules->names_allow && !any_matches(&rules->allow, tool, operation_matches) &&
         !any_matches(&rules->ask, tool, operation_matches))) {
        return TOOL_DENY;
    }
    return any_matches(&rules->ask, tool, operation_denied) ? TOOL_ASK : TOOL_ALLOW;
}

bool mcp_name_is_valid(const char *name)
{
    return *name && *name != '-' && strlen(name) <= MCP_NAME_MAX &&
           span_all(span_of(name), is_portable_byte) && !strchr(name, '.');
}

struct mcp_entry *mcp_entry_find(const struct policy *policy, const char *name)
{
    list_each (entry, policy->mcp) {
        if (str_equal(entry->name, name)) {
            return entry;
        }
    }
    return NULL;
}

struct mcp_entry *mcp_entry_of(struct policy *layer, const char *name)
{
    struct mcp_entry *entry = mcp_entry_find(layer, name);
    if (entry) {
        return entry;
    }
    list_add(layer->arena, layer->mcp, {name, .own.arena = layer->arena});
    return &layer->mcp.items[layer->mcp.len - 1];
}

void mcp_entry_merge(struct mcp_entry *entry, const struct mcp_entry *layer)
{
    struct arena *arena = entry->own.arena;
    bool has_command = layer->command.len > 0;
    entry->origin = has_command || !entry->origin ? layer->origin : entry->origin;
    entry->command = has_command ? layer->command : entry->command;
    entry->project = layer->project ? layer->project : entry->project;
    entry->tools.names_allow |= layer->tools.names_allow;
    strings_extend(arena, &entry->tools.allow, layer->tools.allow.items);
    strings_extend(arena, &entry->tools.ask, layer->tools.ask.items);
    strings_extend(arena, &entry->tools.deny, layer->tools.deny.items);
    policy_merge(&entry->own, &layer->own);
}

struct mcp_entry mcp_entry_resolve(const struct policy *policy, const char *name)
{
    struct mcp_entry resolved = {name, .project = MCP_PROJECT_NONE, .own = commands_ground(policy)};
    const struct mcp_entry *every = mcp_entry_find(policy, MCP_EVERY);
    const struct mcp_entry *named = mcp_entry_find(policy, name);
    resolved.own.unlisted = UNLISTED_DENY;
    resolved.own.dependencies = SWITCH_UNSET;
    if (every) {
        mcp_entry_merge(&resolved, every);
    }
    if (named && named != every) {
        mcp_entry_merge(&resolved, named);
    }
    return resolved;
}

const struct mcp_entry *mcp_entry_bounds(const struct policy *boundary, const char *name)
{
    const struct mcp_entry *named = mcp_entry_find(boundary, name);
    return named ? named : mcp_entry_find(boundary, MCP_EVERY);
}

void mcp_entries_complete(struct policy *policy, const struct policy *defaults)
{
    struct policy written = *policy;
    struct policy *agent_side = arena_alloc(policy->arena, sizeof *agent_side);
    memset(&policy->mcp, 0, sizeof policy->mcp);
    *agent_side = *policy;
    agent_side->commands = NULL;
    list_each (entry, written.mcp) {
        struct mcp_entry server = mcp_entry_resolve(&written, entry->name);
        struct policy own = {.arena = policy->arena};
        if (server.own.defaults != SWITCH_OFF) {
            policy_merge(&own, defaults);
        }
        policy_merge(&own, &server.own);
        own.gateway = policy->gateway;
        own.agent_side = agent_side;
        server.own = own;
        list_add(policy->arena, policy->mcp, server);
    }
}

void mcp_entries_keep_startable(struct policy *policy)
{
    size_t kept = 0;
    list_each (entry, policy->mcp) {
        if (entry->command.len > 0) {
            policy->mcp.items[kept++] = *entry;
        }
    }
    policy->mcp.len = kept;
}

struct policy *policy_part(const struct policy *policy, size_t index)
{
    size_t first_server = policy->commands ? 2 : 1;
    if (index < first_server) {
        return index == 0 ? (struct policy *)policy : policy->commands;
    }
    index -= first_server;
    return index < policy->mcp.len ? &policy->mcp.items[index].own : NULL;
}
