/* Completes the `commands:` policy. Runs in the planner. */
#include "plan/layers/commands_side.h"

#include "lib/policy/commands.h"
#include "plan/layers/spelling.h"

struct policy commands_side_begin(const struct policy *files)
{
    struct policy commands = commands_ground(files);
    if (files->commands) {
        policy_merge(&commands, files->commands);
    }
    return commands;
}

/* A denial, so that neither a wildcard nor an approval can let commands through to the model. */
static int keep_from_model(struct policy *commands, const struct agent *agent, struct error *err)
{
    /* The endpoint is a port of the host's, or else the first rule, and one more for each further
     * binding. */
    size_t endpoints = MIN(MAX(agent->layer.keys.len, 1), agent->layer.hosts.len);
    list_each (place, agent->cloud_places) {
        if (place->kind != BASE_LOOPBACK) {
            list_add(commands->arena, commands->deny_hosts, {place->endpoint.host, "--split"});
        }
    }
    for (size_t i = 0; agent->layer.host_ports.len + agent->cloud_places.len == 0 && i < endpoints;
         i++) {
        list_add(commands->arena, commands->deny_hosts,
                 {agent->layer.hosts.items[i].host, "--split"});
    }
    list_each (model, agent->layer.host_ports) {
        size_t kept = 0;
        list_each (port, commands->host_ports) {
            if (port->outer != model->outer) {
                commands->host_ports.items[kept++] = *port;
            }
        }
        commands->host_ports.len = kept;
    }
    list_each (own, agent->layer.keys) {
        list_each (key, commands->keys) {
            if (str_equal(key->env, own->env)) {
                error_fill(err, -EPERM, false, "%s: %s is %s's own key, which commands never get",
                           key->origin, key->env, agent->title);
                return error_remedy(err, "remove it from under \"commands\"");
            }
        }
    }
    return 0;
}

int commands_side_finish(struct policy *policy, struct policy commands,
                         const struct layer_sources *sources, const struct consent *consent,
                         struct error *err)
{
    struct arena *arena = policy->arena;
    list_each (approval, consent->approvals) {
        if (approval->for_commands && (!approval->once || !sources->reloading)) {
            list_add(arena, commands.hosts, approval->rule);
        }
    }
    if (sources->flags) {
        policy_merge(&commands, sources->flags);
    }
    commands.git = policy->git;
    commands.gateway = policy->gateway;
    if ((sources->agent && keep_from_model(&commands, sources->agent, err) < 0) ||
        spelling_check(&commands, sources->project, err) < 0) {
        return error_code(err);
    }
    /* Servers are started by commands, and a port of the host's can lead to only one side. */
    if (sources->split && sources->flags && sources->flags->published.len > 0) {
        policy->published.len -= sources->flags->published.len;
    }
    struct policy *agent_side = arena_alloc(arena, sizeof *agent_side);
    *agent_side = *policy;
    agent_side->commands = NULL;
    commands.agent_side = agent_side;
    *commands_of(policy) = commands;
    return 0;
}
