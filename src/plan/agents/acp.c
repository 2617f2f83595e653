/* See acp.h. Runs in the planner, on built-in data and the user's files. */
#include "plan/agents/acp.h"

#include "plan/agents/catalog.h"

static const char *text_of(const struct node *map, const char *key)
{
    const char *text = node_get(map, key)->text;
    return *text ? text : NULL;
}

int agent_read_acp(void *target, const struct node *value, struct error *err)
{
    static const struct field fields[] = {
        {"adapter", node_read_later},
        {"install", node_read_later},
        {"args", node_read_later},
        {"agent_variable", node_read_later},
        {"env", node_read_later},
        {"modes", node_read_later},
        {0},
    };
    struct agent *agent = target;
    struct agent_acp *acp = &agent->acp;
    struct arena *arena = agent->layer.arena;
    if (str_equal(value->text, "false")) {
        return 0;
    }
    if (node_read_map(value, fields, NULL, err) < 0 ||
        node_read_texts(arena, node_get(value, "args"), &acp->args, err) < 0 ||
        policy_read_variables(arena, node_get(value, "env"), &acp->env, err) < 0) {
        return error_code(err);
    }
    int modes = node_has(value, "modes")
                    ? node_read_choice(node_get(value, "modes"), WORDS("false", "true"), err)
                    : 1;
    if (modes < 0) {
        return modes;
    }
    acp->keeps_mode = modes == 0;
    const char *adapter = text_of(value, "adapter");
    acp->adapter = (struct agent_program){.command = adapter, text_of(value, "install")};
    acp->agent_variable = text_of(value, "agent_variable");
    acp->possible = true;
    if (!adapter != !acp->agent_variable || (adapter && strchr(adapter, '/') && *adapter != '/')) {
        return node_error(value, err,
                          "expected both or neither of \"agent_variable\" and \"adapter\", which "
                          "is a name on PATH or an absolute path");
    }
    return adapter ? check_variable_name(node_get(value, "agent_variable"), err) : 0;
}

int agent_choose_acp(struct agent *agent, const char *word, struct error *err)
{
    if (!agent || !agent->acp.possible) {
        error_fill(err, -ENOTSUP, false,
                   agent ? "ringfort knows no way for %s to speak the Agent Client Protocol"
                         : "--acp is for an agent, and %s is none",
                   agent ? agent->title : word);
        return error_remedy(err, "use claude, codex or gemini, or give an entry of your own the "
                                 "key \"acp\"");
    }
    struct arena *arena = agent->layer.arena;
    agent->acp.chosen = true;
    agent->acp.adapter.title = arena_printf(arena, "%s's ACP adapter", agent->title);
    strings_extend(arena, &agent->args, agent->acp.args.items);
    variables_merge(arena, &agent->env, &agent->acp.env);
    return 0;
}
