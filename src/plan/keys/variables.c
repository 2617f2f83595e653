/* Passes an agent the user's own variables. Runs in the planner, on our environment and the user's
 * settings, both of which may hold secrets. */
#include "plan/keys/held.h"

#include "lib/base/fs.h"
#include "plan/agents/settings.h"

#include <fnmatch.h>

static void pass_if_named(const struct agent *agent, struct variables *passed, const char *name,
                          const char *value)
{
    struct arena *arena = agent->layer.arena;
    list_each (pattern, agent->pass) {
        if (fnmatch(*pattern, name, 0) == 0) {
            variables_set(arena, passed, arena_strdup(arena, name), arena_strdup(arena, value));
        }
    }
}

/* The agent has to obey an administrator's settings, so they cannot just be hidden. */
static void mask_managed_settings(struct keyring *keyring, const char *path)
{
    AUTO_WIPED_BUF struct buf text = {0};
    AUTO_WIPED_BUF struct buf masked = {0};
    if (!path || read_file(path, SETTINGS_BYTES_MAX, &text) < 0) {
        return;
    }
    /* Written anew, since a key may be spelled with escapes. */
    AUTO_JSON json_t *all = settings_parse(path, buf_span(&text));
    buf_wipe(&text);
    if (all) {
        json_add_to(&text, all, 0);
    }
    if (scrub_mask(keyring, buf_span(&text), &masked)) {
        keyring->managed_inside = arena_strdup(keyring->context->arena, buf_string(&masked));
    }
}

/* As in the agent, its settings outrank our environment,
 * out of which the keyring has taken every key. */
int keyring_pass_variables(struct keyring *keyring, struct agent *agent,
                           const struct policy *policy, struct error *err)
{
    struct arena *arena = keyring->context->arena;
    struct variables passed = {0};
    for (char **variable = environ; agent->pass.len > 0 && *variable; variable++) {
        const char *equals = strchrnul(*variable, '=');
        pass_if_named(agent, &passed, arena_strndup(arena, *variable, (size_t)(equals - *variable)),
                      *equals ? &equals[1] : "");
    }
    AUTO_JSON json_t *picked =
        agent->env_in ? settings_read(agent, agent->env_in, keyring->context->places.home) : NULL;
    json_t *settings = json_object_get(picked, "env");
    const char *name;
    json_t *value;
    json_object_foreach (settings, name, value) {
        if (json_is_string(value)) {
            pass_if_named(agent, &passed, name, json_string_value(value));
        } else if (json_is_integer(value)) {
            pass_if_named(agent, &passed, name,
                          arena_printf(arena, "%" JSON_INTEGER_FORMAT, json_integer_value(value)));
        }
    }
    variables_merge(arena, &passed, &agent->env);
    agent->env = passed;
    mask_managed_settings(keyring, agent->managed_in);
    return custom_headers_hold(keyring, agent, policy, settings, err);
}
