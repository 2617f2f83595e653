/* Takes the tokens of MCP servers from the agent's settings. Runs in the planner. A literal
 * token's variable is named after its server's definition, so no other server gets it. */
#include "plan/keys/held.h"

#include "lib/base/path.h"
#include "lib/policy/origins.h"
#include "plan/personal/mcp.h"

bool mcp_tokens_is_optional(const struct held_key *key)
{
    bool optional = true;
    list_each (binding, key->keyring->policy->keys) {
        optional &= !str_equal(binding->env, key->binding->env) ||
                    str_starts(binding->origin, ORIGIN_SETUP "mcp:");
    }
    return optional;
}

static void add_key_file(struct keyring *keyring, const char *path)
{
    struct arena *arena = keyring->context->arena;
    const char *real = path_real(arena, path);
    if (!strings_contain(&keyring->key_files, real)) {
        strings_add(arena, &keyring->key_files, real);
        strings_add(arena, &keyring->mcp_files, real);
    }
}

/* A file of the project's, or of a plugin's, comes in whole. */
static void hide_source(struct keyring *keyring, const struct settings_list *files,
                        const char *path)
{
    list_each (file, *files) {
        if (str_equal(file->path, path) && !file->from_project && !file->in_plugin) {
            add_key_file(keyring, path);
        }
    }
}

void mcp_tokens_take(struct keyring *keyring)
{
    const struct agent *agent = keyring->agent;
    const char *home = keyring->context->places.home;
    bool wanted = false;
    list_each (key, keyring->keys) {
        wanted |= (*key)->needed && (*key)->value.len == 0 && mcp_tokens_is_optional(*key);
    }
    if (!agent || !wanted) {
        return;
    }
    AUTO_SETTINGS struct settings_list files = settings_load(agent, home, keyring->project, true);
    AUTO_JSON json_t *with_env = agent->env_in ? settings_read(agent, agent->env_in, home) : NULL;
    struct mcp_servers servers = mcp_list_in(agent, &files, keyring->project);
    list_each (server, servers) {
        list_each (token, server->tokens) {
            struct held_key *key = held_find(keyring, span_of(token->env));
            const char *set = json_get_text(json_object_get(with_env, "env"), token->env, "");
            if (!key || key->value.len > 0) {
                continue;
            }
            held_set_value(key, token->is_literal ? token->written : span_of(set),
                           "the token in your settings");
            if (token->is_literal) {
                hide_source(keyring, &files, server->file);
            } else if (*set) {
                add_key_file(keyring, agent_host_path(agent, agent->env_in, home));
            }
        }
    }
}
