/* Chooses an agent's one credential and its endpoint. Runs in the planner, before the agent's
 * rules join the policy, so that the boundary sees what was chosen. The project has no say. */
#include "plan/keys/held.h"

#include "lib/policy/judge.h"
#include "lib/policy/mcp_entry.h"
#include "plan/keys/remembered.h"
#include "plan/keys/vault.h"

struct choice {
    struct keyring *keyring;
    struct agent *agent;
    struct logins order;
    const struct login *wanted; /* NULL for the first that is found */
    bool remembered;
    struct base_place base;
};

/* Each returns 1 if the login is to be had from there. */
typedef int login_source(const struct choice *choice, const struct login *login, struct error *err);

static struct held_key *key_of(const struct choice *choice, const struct login *login)
{
    return held_find(choice->keyring, span_of(login->layer.keys.items[0].env));
}

static int is_managed(const struct choice *choice, const struct login *login,
                      UNUSED struct error *err)
{
    return login_takes_variable(login) && !login->subscription &&
           policy_key_is_managed(choice->keyring->policy, login->layer.keys.items[0].env);
}

static int is_given(const struct choice *choice, const struct login *login,
                    UNUSED struct error *err)
{
    const struct held_key *key = key_of(choice, login);
    return login_takes_variable(login) && (key->value.len > 0 || key->binding->command.len > 0);
}

static int is_stored(const struct choice *choice, const struct login *login,
                     UNUSED struct error *err)
{
    return login_takes_variable(login) &&
           vault_has(choice->keyring->context, login->layer.keys.items[0].env);
}

static int is_on_host(const struct choice *choice, const struct login *login, struct error *err)
{
    if (!login->file.path || choice->base.kind != BASE_USUAL) {
        return 0;
    }
    return host_login_open(key_of(choice, login), choice->agent, login, err);
}

/* The team's key comes first; then what was given for this run, what was stored, what the agent
 * keeps on the host. */
static int find(const struct choice *choice, const struct login **out_login, struct error *err)
{
    static login_source *const sources[] = {is_managed, is_given, is_stored, is_on_host};
    for (size_t i = 0; i < ARRAY_LEN(sources); i++) {
        list_each (login, choice->order) {
            bool may = choice->wanted ? str_equal(choice->wanted->name, login->name)
                                      : login_is_sought(login, choice->base.url != NULL);
            int r = may && !login->sign_in ? sources[i](choice, login, err) : 0;
            if (r != 0) {
                *out_login = login;
                return r;
            }
        }
    }
    return 0;
}

static const char *way_back(const struct choice *choice)
{
    if (choice->remembered && choice->keyring->answered_login) {
        return "run `ringfort setup --without login`";
    }
    return choice->remembered ? arena_printf(choice->agent->layer.arena,
                                             "run `ringfort login forget %s`", choice->agent->name)
                              : "leave --login out";
}

/* With nothing found: the one that was asked for, or the API key, whose absence is told later. */
static const struct login *fall_back(const struct choice *choice, struct error *err)
{
    const struct login *login =
        choice->wanted ? choice->wanted : logins_find(choice->agent, LOGIN_KEY_NAME, err);
    if (!login_takes_variable(login) && choice->base.kind != BASE_USUAL) {
        error_fill(err, -EPERM, false, "%s goes only to its own provider, and %s is set",
                   login->title, choice->agent->base_url.env);
        error_fill_remedy(err, "unset that, or %s", way_back(choice));
        return NULL;
    }
    if (!login_takes_variable(login) && !login->sign_in) {
        error_fill(err, -ENOKEY, false, "cannot find %s in %s", login->title,
                   agent_host_path(choice->agent, login->file.path,
                                   choice->keyring->context->places.home));
        error_fill_remedy(err, "%s, or %s; one that is kept in a desktop keyring cannot be used",
                          login->file.remedy, way_back(choice));
        return NULL;
    }
    return login;
}

static void announce(const struct choice *choice, const struct login *login)
{
    const struct keyring *keyring = choice->keyring;
    const struct notifier *notifier = keyring->context->notifier;
    const char *source = keyring->login_file ? keyring->login_file : login->layer.keys.items[0].env;
    const char *variable = choice->agent->base_url.env;
    const char *why = choice->remembered ? ", as remembered" : "";
    if (choice->base.kind == BASE_LOOPBACK || choice->base.kind == BASE_PLAIN) {
        notify(notifier, "the model is at %s (%s); no key is sent %s", choice->base.url, variable,
               choice->base.kind == BASE_PLAIN ? "without TLS" : "to a port of this machine");
    } else if (choice->base.kind == BASE_SECURE) {
        notify(notifier, "the model is at %s (%s), and gets %s", choice->base.url, variable,
               source);
    } else if (login->sign_in) {
        notify(notifier,
               "%s signs in itself%s, under its provider's terms: it holds its token, and whatever "
               "it runs can read that. To sign in, %s",
               choice->agent->title, why, login->sign_in);
    } else if (!str_equal(login->name, LOGIN_KEY_NAME)) {
        notify(notifier, "using %s (%s)%s%s; the sandbox gets a placeholder", login->title, source,
               why, login->subscription ? ", under its provider's terms" : "");
    }
}

/* What was remembered gives way to a key of the team's, as all but --login does. */
static int find_wanted(struct choice *choice, const char *name, struct error *err)
{
    const struct agent *agent = choice->agent;
    struct logins all = logins_in_order(agent);
    bool managed = false;
    list_each (login, all) {
        managed |= !login_is_on_request(login) && is_managed(choice, login, err);
    }
    if (!name && !managed) {
        name = choice->keyring->answered_login;
        if (!name && remembered_login_load(choice->keyring->context, agent->name, &name, err) < 0) {
            return error_code(err);
        }
        choice->remembered = name != NULL;
    }
    choice->wanted = name ? logins_find(agent, name, err) : NULL;
    if (name && !choice->wanted) {
        const char *names = arena_strdup(agent->layer.arena, err->remedy);
        const char *unusable = alternatives_explain_unusable(choice->keyring->context, agent);
        return error_remedy(err, "%s; name one of those, or %s%s%s", names, way_back(choice),
                            unusable ? ". " : "", unusable ? unusable : "");
    }
    /* Another provider's variable is the project's own business, unless it is the one in use. */
    list_each (login, all) {
        if (!login->other_provider || (name && str_equal(login->name, name))) {
            list_add(agent->layer.arena, choice->order, *login);
        }
    }
    return 0;
}

/* Every one of them is kept out of the sandbox, whichever is chosen. */
static int gather(const struct choice *choice, struct error *err)
{
    struct keyring *keyring = choice->keyring;
    struct policy sought = {.arena = keyring->context->arena};
    list_each (key, keyring->policy->keys) {
        policy_add_key(&sought, *key);
    }
    list_each (login, choice->order) {
        policy_add_key(&sought, login->layer.keys.items[0]);
    }
    list_each (key, keyring->cloud.keys) {
        struct key_binding bare = key->binding;
        bare.command = (struct strings){0};
        policy_add_key(&sought, bare);
    }
    for (size_t i = 1; policy_part(keyring->policy, i); i++) {
        list_each (key, policy_part(keyring->policy, i)->keys) {
            list_add(sought.arena, sought.keys,
                     {key->env, key->placeholder, .origin = key->origin, .signs = key->signs});
        }
    }
    return keyring_gather(keyring, &sought, err);
}

/* The gateway takes every other credential out of the requests to a host that has a key. */
static int check_sign_in(const struct choice *choice, const struct login *login, struct error *err)
{
    const struct keyring *keyring = choice->keyring;
    if (!keyring->may_sign_in) {
        error_fill(err, -ENOTSUP, false, "%s is for `ringfort run` alone", login->title);
        return error_remedy(err, "%s", way_back(choice));
    }
    list_each (rule, login->layer.hosts) {
        list_each (key, keyring->policy->keys) {
            if (rule->ports.len > 0 &&
                key_has_endpoint(key, (struct endpoint){rule->host, rule->ports.items[0]})) {
                error_fill(err, -EPERM, false,
                           "%s cannot be used on %s, since the key %s (%s) is bound to that host",
                           login->title, rule->host, key->env, key->origin);
                return error_remedy(err, "remove that binding, or %s", way_back(choice));
            }
        }
    }
    return 0;
}

static int check_chosen(const struct choice *choice, const struct login *login, struct error *err)
{
    const char *variable = login->layer.keys.items[0].env;
    if (login->sign_in) {
        return check_sign_in(choice, login, err);
    }
    const struct team_gateway *gateway = choice->keyring->policy->gateway;
    if (login->subscription && gateway && choice->base.kind == BASE_SECURE &&
        str_equal(choice->base.endpoint.host, gateway->endpoint.host) &&
        choice->base.endpoint.port == gateway->endpoint.port) {
        error_fill(err, -EPERM, false,
                   "%s names your team's gateway, and a subscription's token never goes to one",
                   choice->agent->base_url.env);
        return error_remedy(err, "unset that");
    }
    if (login->subscription && policy_key_is_managed(choice->keyring->policy, variable)) {
        error_fill(err, -EPERM, false,
                   "your team's gateway lists %s, but a subscription's token never goes to one",
                   variable);
        return error_remedy(err, "use an API key, or have that taken out of gateway.keys");
    }
    return 0;
}

static int choose_cloud(const struct choice *choice, struct error *err)
{
    struct keyring *keyring = choice->keyring;
    struct agent *agent = choice->agent;
    if (cloud_keys_adopt(keyring, agent, err) < 0) {
        return error_code(err);
    }
    list_each (login, choice->order) {
        const char *env = login->layer.keys.items[0].env;
        bool used = false;
        list_each (key, agent->layer.keys) {
            used |= str_equal(key->env, env);
        }
        strings_extend(agent->layer.arena, &agent->rivals, WORDS(used ? NULL : env));
    }
    return 0;
}

int keyring_choose(struct keyring *keyring, struct agent *agent, const char *wanted,
                   struct error *err)
{
    struct arena *arena = keyring->context->arena;
    struct choice choice = {keyring, .agent = agent};
    /* As outside, a cloud wins over every login, unless one is named for this run. */
    if (find_wanted(&choice, wanted, err) < 0 || (!wanted && cloud_keys_find(keyring, err) < 0) ||
        gather(&choice, err) < 0 || cloud_keys_check_env_files(keyring, err) < 0) {
        return error_code(err);
    }
    if (keyring->cloud.yields_to_base_url &&
        *(variables_get(&keyring->files->variables, agent->base_url.env) ?: "")) {
        cloud_clear(&keyring->cloud);
        keyring->cloud = (struct cloud){0};
    }
    if (keyring->cloud.title) {
        return choose_cloud(&choice, err);
    }
    if (destination_read(keyring, agent, choice.wanted, &choice.base, err) < 0) {
        return error_code(err);
    }
    if (choice.remembered && login_is_on_request(choice.wanted) && choice.base.kind != BASE_USUAL) {
        choice.wanted = NULL;
        choice.remembered = false;
    }
    const struct login *chosen = NULL;
    int r = find(&choice, &chosen, err);
    chosen = r == 0 ? fall_back(&choice, err) : chosen;
    if (r < 0 || !chosen || check_chosen(&choice, chosen, err) < 0) {
        return error_code(err);
    }
    list_each (login, choice.order) {
        if (chosen->sign_in || key_of(&choice, login) != key_of(&choice, chosen)) {
            strings_add(arena, &agent->rivals, login->layer.keys.items[0].env);
        }
    }
    if (chosen->sign_in) {
        /* So that no run with a placeholder finds the token in its home. */
        keyring->home_name = arena_printf(arena, "%s.inside", agent->name);
    }
    login_adopt(agent, chosen);
    if (base_url_adopt(agent, &choice.base, err) < 0) {
        return error_code(err);
    }
    announce(&choice, chosen);
    return 0;
}
