/* See losses.h. Runs in `ringfort`; both layers may be a project's own file. */
#include "lib/prove/losses.h"

#include "lib/policy/commands.h"
#include "lib/policy/glob.h"
#include "lib/policy/route.h"
#include "lib/prove/prove.h"
#include "lib/prove/tools.h"

struct comparison {
    struct arena *arena;
    const struct policy *old; /* the layer alone */
    const struct policy *now; /* the whole policy */
    const char *side;
    struct strings *lost;
};

#define add_lost(c, format, ...)       \
    strings_add((c)->arena, (c)->lost, \
                arena_printf((c)->arena, "%s" format, (c)->side, ##__VA_ARGS__))

static void compare_scalars(const struct comparison *c)
{
    const struct policy *old = c->old;
    const struct policy *now = c->now;
    if (old->defaults == SWITCH_OFF && now->defaults != SWITCH_OFF) {
        add_lost(c, "defaults: false");
    }
    if (old->fake_ip == SWITCH_OFF && now->fake_ip == SWITCH_ON) {
        add_lost(c, "dns.fake_ip: false");
    }
    if (old->preflight == SWITCH_ON && now->preflight != SWITCH_ON) {
        add_lost(c, "the preflight check");
    }
    if (old->mode && now->mode > old->mode) {
        add_lost(c, "mode: %s", workspace_mode_words[old->mode - 1]);
    }
    /* In place, there is the whole history unless a file says otherwise. */
    if (old->git && old->git != GIT_HISTORY && now->git != GIT_NONE &&
        (now->git != old->git || !now->names_git)) {
        add_lost(c, "git: %s", git_mode_words[old->git - 1]);
    }
    if (old->dependencies == SWITCH_OFF && now->dependencies == SWITCH_ON) {
        add_lost(c, "dependencies: false");
    }
    for (enum limit_key limit = 0; limit < LIMIT_COUNT; limit++) {
        if (old->limits.of[limit] && !limits_keep(&now->limits, limit, old->limits.of[limit])) {
            add_lost(c, "its value for limits.%s", limit_words[limit].key);
        }
    }
}

static void compare_paths(const struct comparison *c)
{
    list_each (pattern, c->old->hide) {
        bool kept = strings_contain(&c->now->hide, *pattern);
        const char *glob = policy_hide_glob(c->arena, *pattern);
        for (size_t i = 0; !kept && i < c->now->hide.len; i++) {
            AUTO_ARENA struct arena arena = {0};
            kept = glob_covers(policy_hide_glob(&arena, c->now->hide.items[i]), glob);
        }
        if (!kept) {
            add_lost(c, "the hiding of %s", *pattern);
        }
    }
    list_each (rule, c->old->files) {
        const struct file_rule *now = policy_file_rule(c->now, rule->path);
        if (now ? now->access > rule->access : rule->access == FILE_DENY) {
            add_lost(c, "the denial of %s%s", rule->access == FILE_DENY ? "" : "writing to ",
                     rule->path);
        }
    }
}

/* One text for each host, and for each line on each port. */
static struct strings denials_of(struct arena *arena, const struct policy *policy)
{
    struct strings denials = {0};
    list_each (denied, policy->deny_hosts) {
        strings_add(arena, &denials, denied->host);
    }
    list_each (rule, policy->hosts) {
        struct strings ports = {0};
        for (size_t i = 0; rule->deny.len > 0 && i < rule->ports.len; i++) {
            strings_printf(arena, &ports, "%u", rule->ports.items[i]);
        }
        const char *where = rule->any_port ? "any" : strings_join(arena, &ports, ",");
        list_each (route, rule->deny) {
            strings_printf(arena, &denials, "%s on %s, port %.200s", route_text(arena, route),
                           rule->host, where);
        }
    }
    strings_sort(&denials);
    return denials;
}

static void compare_hosts(const struct comparison *c)
{
    struct strings old = denials_of(c->arena, c->old);
    struct strings now = denials_of(c->arena, c->now);
    list_each (denial, old) {
        if (!strings_contain_sorted(&now, *denial)) {
            add_lost(c, "the denial of %s", *denial);
        }
    }
}

/* A placeholder or a set value stands in for one that env.pass or --env-file would bring in. */
static void compare_variables(const struct comparison *c)
{
    struct strings bound = {0};
    list_each (key, c->now->keys) {
        strings_add(c->arena, &bound, key->env);
    }
    list_each (key, c->old->keys) {
        if (!strings_contain(&bound, key->env)) {
            strings_add(c->arena, &bound, key->env);
            add_lost(c, "the placeholder for %s", key->env);
        }
    }
    list_each (variable, c->old->env_set) {
        if (!variables_get(&c->now->env_set, variable->name) &&
            strings_contain(&c->now->env_pass, variable->name)) {
            add_lost(c, "the value that stood in for your %s", variable->name);
        }
    }
}

static void compare(const struct comparison *c)
{
    compare_scalars(c);
    compare_paths(c);
    compare_hosts(c);
    compare_variables(c);
}

/* A server that has gone altogether has lost nothing. */
static void compare_server(const struct policy *old, const struct policy *now, const char *name,
                           struct strings *lost)
{
    const struct mcp_entry *was = mcp_entry_find(old, name);
    struct mcp_entry is = mcp_entry_resolve(now, name);
    const struct comparison c = {now->arena, &was->own, &is.own,
                                 arena_printf(now->arena, "for the MCP server %s, ", name), lost};
    size_t budget = PROOF_BUDGET;
    const char *tool = "(too intricate to name)";
    if (was->command.len > 0 && is.command.len == 0) {
        return;
    }
    compare(&c);
    if (was->project && is.project > was->project) {
        add_lost(&c, "project: %s", mcp_project_words[was->project - 1]);
    }
    struct tool_rules before = was->tools;
    before.names_allow = false; /* to add to that list is a widening */
    if (was->tools.names_allow && !is.tools.names_allow) {
        add_lost(&c, "its list of allowed tools");
    } else if (tools_prove(c.arena, &is.tools, &before, &budget, &tool) != PROOF_WITHIN) {
        add_lost(&c, "the rule on the tool %s", tool);
    }
}

struct strings policy_losses(const struct policy *below, const struct policy *old,
                             const struct policy *new)
{
    struct strings lost = {0};
    struct policy now = {.arena = below->arena};
    policy_merge(&now, below);
    policy_merge(&now, new);
    compare(&(struct comparison){now.arena, old, &now, "", &lost});
    if (old->commands) {
        struct policy side = commands_ground(&now);
        side.names_git = now.names_git;
        if (now.commands) {
            policy_merge(&side, now.commands);
        }
        compare(&(struct comparison){now.arena, old->commands, &side, "for commands, ", &lost});
    }
    list_each (entry, old->mcp) {
        compare_server(old, &now, entry->name, &lost);
    }
    return lost;
}
