/* Turns a revision into a managed gateway's rules. Runs in `ringfort team gateway`, on texts
 * whose signature ringfort-team has checked. No file of this host's has a say. */
#include "team/gateway/rules.h"

#include "lib/policy/emit.h"
#include "lib/policy/mcp_entry.h"
#include "plan/agents/catalog.h"
#include "plan/layers/team.h"
#include "team/revision/terms.h"

#include <inttypes.h>

#define NOTHING "{version: 1, gateway: {url: \"https://gateway.invalid\", keys: []}}"

static void add_login(struct policy *all, const struct login *login)
{
    if (login_takes_variable(login) && !login->subscription && login_comes_with_agent(login) &&
        policy_key_is_managed(all, login->layer.keys.items[0].env)) {
        for (size_t i = 0; i < login->layer.keys.len; i++) {
            list_add(all->arena, all->hosts, login->layer.hosts.items[i]);
            list_add(all->arena, all->keys, login->layer.keys.items[i]);
        }
    }
}

/* As in any boundary, the agents that are admitted bring their model's endpoint along. */
static void add_agents(struct policy *all, const struct policy *boundary)
{
    struct strings built_in = catalog_names(all->arena, NULL);
    list_each (name, built_in) {
        struct agent agent;
        struct error ignored;
        if ((boundary->agents_origin && !strings_contain(&boundary->agents, *name)) ||
            catalog_load(all->arena, NULL, *name, &agent, &ignored) < 0 ||
            (agent.whole_account && !boundary->agents_origin)) {
            continue;
        }
        struct logins logins = logins_in_order(&agent);
        list_each (login, logins) {
            add_login(all, login);
        }
    }
}

/* The document lies within the boundary, but an agent's endpoint may not. */
static void add_denials(struct policy *all, const struct policy *boundary)
{
    list_extend(all->arena, all->deny_hosts, boundary->deny_hosts);
    list_each (rule, boundary->hosts) {
        if (rule->deny.len > 0) {
            list_add(all->arena, all->hosts,
                     {rule->host, rule->any_port, rule->ports, .deny = rule->deny,
                      .origin = rule->origin});
        }
    }
}

/* So that a rule has one name in the team's log. */
static const char *as_on_machines(struct arena *arena, const char *origin)
{
    return str_starts(origin, "policy:")
               ? arena_printf(arena, ORIGIN_TEAM "%s", strchr(origin, ':'))
               : origin;
}

/* Nobody here can tell which program calls, or from which of a run's sandboxes. */
static void adopt(struct policy *policy, const struct team_terms *terms, bool has_boundary)
{
    struct arena *arena = policy->arena;
    struct policy all = {.arena = arena};
    policy_each_part (part, &terms->document) {
        policy_merge(&all, part);
    }
    add_agents(&all, &terms->boundary);
    if (has_boundary) {
        add_denials(&all, &terms->boundary);
    }
    *policy = (struct policy){arena,
                              .mode = MODE_COPY,
                              .git = GIT_HEAD,
                              .hosts = all.hosts,
                              .deny_hosts = all.deny_hosts,
                              .gateway = terms->document.gateway};
    list_each (denied, policy->deny_hosts) {
        denied->origin = as_on_machines(arena, denied->origin);
    }
    list_each (rule, policy->hosts) {
        rule->origin = as_on_machines(arena, rule->origin);
        if (rule->programs.len > 0) { /* an empty list allows nothing, here too */
            rule->names_programs = false;
            rule->programs = (struct strings){0};
        }
    }
    list_each (key, all.keys) {
        if (policy_key_is_managed(&all, key->env)) {
            key->placeholder = usual_placeholder(arena, key->env);
            list_add(arena, policy->keys, *key);
        }
    }
}

static int read_rules(struct policy *policy, const struct team_revision *revision,
                      struct error *err)
{
    struct team_terms terms;
    if (revision->number == 0) {
        return error_set(err, -ENOENT, "the team has published no policy");
    }
    if (terms_read(policy->arena, revision->document, revision->boundary, &terms, err) < 0) {
        error_prefix(err, "cannot read revision %" PRId64, revision->number);
        return error_code(err);
    }
    if (!terms.document.gateway) {
        return error_set(err, -ENOENT, "revision %" PRId64 " has no \"gateway\"", revision->number);
    }
    adopt(policy, &terms, revision->boundary != NULL);
    if (policy->keys.len > POLICY_KEYS_MAX || policy->hosts.len > POLICY_HOSTS_MAX) {
        return error_set(err, -E2BIG, "with the agents', revision %" PRId64 " has too many rules",
                         revision->number);
    }
    return 0;
}

static void tell_of_unbound(const struct policy *policy, const struct notifier *notifier)
{
    list_each (name, policy->gateway->keys) {
        bool bound = false;
        list_each (key, policy->keys) {
            bound |= str_equal(key->env, *name);
        }
        if (!bound) {
            notify(notifier, "%s goes nowhere: neither \"keys\" nor an admitted agent binds it",
                   *name);
        }
    }
}

struct managed_rules *managed_rules_new(const struct team_revision *revision,
                                        const struct notifier *notifier)
{
    struct managed_rules *rules = mem_zeroed(sizeof *rules);
    struct policy *policy = &rules->policy;
    struct error err = {0};
    policy->arena = &rules->arena;
    rules->number = revision->number;
    if (read_rules(policy, revision, &err) == 0) {
        tell_of_unbound(policy, notifier);
        return rules;
    }
    notify(notifier, "every request is refused until a new revision comes: %s", err.what);
    if (policy_parse(policy, "none", span_of(NOTHING), &(struct path_bases){"/", "/"}, &err) < 0) {
        abort();
    }
    policy->mode = MODE_COPY;
    policy->git = GIT_HEAD;
    return rules;
}

void managed_rules_free(struct managed_rules *rules)
{
    if (rules) {
        arena_clear(&rules->arena);
        free(rules);
    }
}

bool managed_rules_share_keys(const struct managed_rules *a, const struct managed_rules *b)
{
    AUTO_JSON json_t *first = policy_network_to_json(&(struct policy){.keys = a->policy.keys});
    AUTO_JSON json_t *second = policy_network_to_json(&(struct policy){.keys = b->policy.keys});
    return json_equal(first, second);
}
