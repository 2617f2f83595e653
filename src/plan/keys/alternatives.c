/* Says which credentials an agent could have, where no run has chosen one. Runs in the planner
 * and in the commands that describe agents. */
#include "plan/keys/held.h"

#include "plan/keys/remembered.h"
#include "plan/keys/vault.h"

static bool is_at_hand(const struct context *context, const struct agent *agent,
                       const struct login *login)
{
    const char *name = login->layer.keys.items[0].env;
    const char *value = getenv(name);
    return (login_takes_variable(login) && ((value && *value) || vault_has(context, name))) ||
           (login->file.path && !login->sign_in && host_login_exists(context, agent, login));
}

const struct login *keyring_find_remembered(const struct context *context,
                                            const struct agent *agent)
{
    struct error ignored;
    const char *name = NULL;
    best_effort(remembered_login_load(context, agent->name, &name, &ignored));
    return name ? logins_find(agent, name, &ignored) : NULL;
}

const char *keyring_find_login(const struct context *context, const struct agent *agent)
{
    const char *cloud = cloud_find_title(context, agent);
    if (cloud) {
        return cloud;
    }
    const struct login *remembered = keyring_find_remembered(context, agent);
    if (remembered) {
        return str_equal(remembered->name, LOGIN_KEY_NAME) ? NULL : remembered->title;
    }
    list_each (login, agent->logins) {
        if (!login_is_on_request(login) && is_at_hand(context, agent, login)) {
            return login->title;
        }
    }
    return NULL;
}

struct logins keyring_find_alternatives(const struct context *context, const struct agent *agent)
{
    struct logins usable = {0};
    list_each (login, agent->logins) {
        if (login_is_on_request(login) && (login->sign_in || is_at_hand(context, agent, login))) {
            list_add(context->arena, usable, *login);
        }
    }
    return usable;
}

const char *alternatives_describe(const struct keyring *keyring)
{
    const struct context *context = keyring->context;
    const struct agent *agent = keyring->agent;
    struct arena *arena = context->arena;
    const char *option = keyring->may_sign_in
                             ? "pass `--login"
                             : arena_printf(arena, "run `ringfort login set %s", agent->name);
    struct strings others = {0};
    AUTO_BUF struct buf text = {0};
    list_each (login, agent->logins) {
        if (login->other_provider) {
            strings_add(arena, &others, login->name);
        }
        if (login->sign_in && keyring->may_sign_in) {
            buf_printf(&text, ". Or %s %s`, and %s signs in itself and holds its token", option,
                       login->name, agent->title);
        } else if (login_is_on_request(login) && is_at_hand(context, agent, login)) {
            buf_printf(&text, ". Or %s %s`, to use %s", option, login->name, login->title);
        } else if (login->subscription && login->file.path && !login->sign_in) {
            buf_printf(&text, ". Or %s, and %s %s`", login->file.remedy, option, login->name);
        }
    }
    if (others.len > 0) {
        buf_printf(&text, ". `--login` takes these other providers: %s",
                   strings_join(arena, &others, ", "));
    }
    const char *unusable = alternatives_explain_unusable(context, agent);
    return arena_printf(arena, "%s%s%s", buf_string(&text), unusable ? ". " : "",
                        unusable ? unusable : "");
}

const char *alternatives_explain_unusable(const struct context *context, const struct agent *agent)
{
    list_each (login, agent->logins) {
        const char *why = variables_get(&login->file.fields, "unusable");
        const char *path = why ? agent_host_path(agent, login->file.path, context->places.home) : 0;
        if (path && access(path, F_OK) == 0) {
            return arena_printf(context->arena, "As for %s, %s", path, why);
        }
    }
    return NULL;
}
