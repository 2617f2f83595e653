/* Finds the keys. Runs in the planner. The sources, from the one that wins: the key's command,
 * the env files, our environment, the store. */
#include "plan/keys/held.h"

#include "lib/policy/aws_hosts.h"
#include "lib/policy/origins.h"
#include "plan/keys/vault.h"
#include "plan/layers/answers.h"
#include "plan/personal/mcp.h"

struct held_key *held_find(const struct keyring *keyring, struct span name)
{
    list_each (key, keyring->keys) {
        if (span_is(name, (*key)->binding->env)) {
            return *key;
        }
    }
    return NULL;
}

void held_set_value(struct held_key *key, struct span text, const char *source)
{
    struct keyring *keyring = key->keyring;
    struct span value = key_trim(text);
    if (value.len == 0 || span_is(value, key->binding->placeholder)) {
        return;
    }
    struct seen_key *entry = arena_alloc(keyring->context->arena, sizeof *entry);
    *entry = (struct seen_key){secret_of(value), key->binding};
    list_add(keyring->context->arena, keyring->seen, entry);
    secret_wipe(&key->value);
    key->value = secret_of(value);
    key->source = source;
}

/* Several bindings may name one AWS profile. */
static bool commands_clash(struct arena *arena, const struct key_binding *a,
                           const struct key_binding *b)
{
    return a->command.len > 0 && b->command.len > 0 &&
           !(a->signs && str_equal(strings_join(arena, &a->command, "\n"),
                                   strings_join(arena, &b->command, "\n")));
}

static int hold(struct keyring *keyring, const struct key_binding *binding, struct error *err)
{
    struct held_key *key = held_find(keyring, span_of(binding->env));
    list_each (other, keyring->keys) {
        const struct key_binding *earlier = (*other)->binding;
        if (*other != key && str_equal(earlier->placeholder, binding->placeholder)) {
            error_fill(err, -EINVAL, false,
                       "the keys %s (%s) and %s (%s) have the same placeholder", earlier->env,
                       earlier->origin, binding->env, binding->origin);
            return error_remedy(err, "give each its own");
        }
    }
    if (!key) {
        key = arena_alloc(keyring->context->arena, sizeof *key);
        *key = (struct held_key){keyring, .binding = binding};
        list_add(keyring->context->arena, keyring->keys, key);
    } else if (key->bound && commands_clash(keyring->context->arena, binding, key->binding)) {
        error_fill(err, -EINVAL, false, "the key %s has two commands, at %s and %s", binding->env,
                   key->binding->origin, binding->origin);
        return error_remedy(err, "keep one; it serves every binding of that variable");
    } else if (!key->bound || binding->command.len > 0) {
        key->binding = binding;
    }
    key->bound = true;
    key->needed |= binding->hosts.len > 0;
    return 0;
}

static int hold_all(struct keyring *keyring, const struct policy *policy, struct error *err)
{
    struct arena *arena = keyring->context->arena;
    keyring->writable = (struct strings){0};
    strings_extend(arena, &keyring->writable, keyring->distrusted->items);
    strings_add(arena, &keyring->writable, keyring->context->places.state);
    list_each (key, keyring->keys) {
        (*key)->bound = (*key)->needed = false;
    }
    list_each (binding, policy->keys) {
        if (hold(keyring, binding, err) < 0) {
            return error_code(err);
        }
    }
    for (const char *const *env = WORDS(AWS_SECRET_VARIABLE, AWS_TOKEN_VARIABLE); *env; env++) {
        const struct key_binding *companion = aws_companion(arena, policy, *env);
        if (companion && hold(keyring, companion, err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

int keyring_gather(struct keyring *keyring, const struct policy *sought, struct error *err)
{
    if (hold_all(keyring, sought, err) < 0) {
        return error_code(err);
    }
    if (keyring->files) {
        return 0;
    }
    keyring->files = arena_alloc(keyring->context->arena, sizeof *keyring->files);
    scrub_take_variables(keyring);
    return env_files_read(keyring, keyring->files, err);
}

static int explain_missing(const struct held_key *key, struct error *err)
{
    const struct agent *agent = key->keyring->agent;
    const char *name = key->binding->env;
    bool is_models =
        agent && agent->layer.keys.len > 0 && str_equal(agent->layer.keys.items[0].env, name);
    bool has_others = is_models && !key->keyring->cloud.title &&
                      !(agent->base_url.env && variables_get(&agent->env, agent->base_url.env));
    if (is_models) {
        error_fill(err, -ENOKEY, false, "%s needs a model key, and %s is not set", agent->title,
                   name);
    } else {
        error_fill(err, -ENOKEY, false, "the key %s (%s) has no value", name, key->binding->origin);
    }
    return error_remedy(err,
                        "run `ringfort key set %s` once, or `export %s=...`, or pass --env-file; "
                        "the sandbox will see only a placeholder%s",
                        name, name, has_others ? alternatives_describe(key->keyring) : "");
}

/* Outside, too, a token that has lapsed stops a push and nothing else. */
static bool is_only_for_push(const struct held_key *key)
{
    bool only = true;
    list_each (binding, key->keyring->policy->keys) {
        only &= !str_equal(binding->env, key->binding->env) ||
                str_equal(binding->origin, ORIGIN_SETUP ITEM_PUSH);
    }
    return only;
}

/* Asks the sources that cost something, and only as far as needed. */
static int complete(struct held_key *key, struct error *err)
{
    struct keyring *keyring = key->keyring;
    bool fetched = key->login || key->binding->command.len > 0;
    if (fetched && keyring->dry) {
        return 0;
    }
    if (fetched) {
        scrub_environment(keyring);
        if (key == keyring->tool_key) {
            cloud_keys_refresh(keyring);
        }
        if (command_fetch(key, err) < 0 && !is_only_for_push(key)) {
            return error_code(err);
        }
    }
    if (key->value.len == 0) {
        AUTO_SECRET struct secret stored = {0};
        struct vault vault = {keyring->context, &keyring->writable};
        scrub_environment(keyring);
        if (vault_load(&vault, key->binding->env, &stored, err) < 0) {
            return error_code(err);
        }
        held_set_value(key, secret_span(&stored), "the stored value");
    }
    if (key->value.len == 0 && mcp_tokens_is_optional(key)) {
        if (!str_starts(key->binding->env, MCP_LITERAL_PREFIX)) {
            notify(keyring->context->notifier, "%s is not set, so an MCP server gets no token (%s)",
                   key->binding->env, key->binding->origin);
        }
        return 0;
    }
    if (key->value.len == 0 && is_only_for_push(key)) {
        notify(keyring->context->notifier,
               "there is no token for %s now, so git cannot push; `ringfort setup --with push` "
               "looks for one again",
               key->binding->hosts.items[0].host);
        return 0;
    }
    if (key->value.len == 0 && keyring->dry) {
        best_effort(explain_missing(key, err));
        notify(keyring->context->notifier, "a run would stop here: %s", err->what);
        return 0;
    }
    if (key->value.len == 0) {
        return explain_missing(key, err);
    }
    if (key_check(secret_span(&key->value), key->source, err) < 0) {
        error_prefix(err, "%s", key->binding->env);
        return error_code(err);
    }
    return 0;
}

int keyring_open(struct keyring *keyring, struct error *err)
{
    if (keyring->policy->keys.len + keyring->env_files.len + keyring->env_words.len == 0) {
        return 0;
    }
    if (keyring_gather(keyring, keyring->policy, err) < 0) {
        return error_code(err);
    }
    mcp_tokens_take(keyring);
    if (aws_complete(keyring, err) < 0) {
        return error_code(err);
    }
    list_each (key, keyring->keys) {
        if (!(*key)->needed || policy_key_is_managed(keyring->policy, (*key)->binding->env)) {
            secret_wipe(&(*key)->value);
        } else if (!(*key)->binding->signs && complete(*key, err) < 0) {
            return error_code(err);
        }
    }
    scrub_environment(keyring);
    int r = env_words_check(keyring, err);
    r = r < 0 ? r : scrub_job(keyring, &keyring->files->variables, err);
    env_files_clear(keyring->files);
    return r;
}

void keyring_add_to_plan(const struct keyring *keyring, struct plan *plan,
                         struct launch_keys *out_keys)
{
    list_each (each, keyring->keys) {
        const struct held_key *key = *each;
        struct arena *arena = keyring->context->arena;
        struct planned_key planned = {key->binding->env, .placeholder = key->binding->placeholder};
        if (key->value.len == 0) {
            continue;
        }
        if (key->program.path && (key->binding->lifetime_ms || key->login || key->binding->signs)) {
            planned.command = (struct host_program){key->program.path, key->program.argv,
                                                    helper_environment(arena, &key->program)};
            planned.lifetime_ms = key->binding->lifetime_ms;
            planned.asked_ms = key->asked_ms;
            planned.login_file = key->login ? keyring->login_file : NULL;
            planned.login_spec = key->login ? key->login_spec : NULL;
            planned.login_wait_ms = key->login_wait_ms;
        }
        list_add(arena, plan->keys, planned);
        list_add(arena, out_keys->values, secret_span(&key->value));
    }
    out_keys->headers_fd = keyring->headers_fd;
}

struct known_secrets keyring_seen_values(const struct keyring *keyring, struct arena *arena)
{
    struct known_secrets values = {0};
    list_each (entry, keyring->seen) {
        list_add(arena, values, secret_span(&(*entry)->value));
    }
    return values;
}

void keyring_clear(struct keyring *keyring)
{
    secret_wipe(&keyring->headers);
    cloud_clear(&keyring->cloud);
    if (keyring->headers_fd > 0) {
        fd_close(&keyring->headers_fd);
    }
    if (keyring->files) {
        env_files_clear(keyring->files);
    }
    list_each (key, keyring->keys) {
        secret_wipe(&(*key)->value);
    }
    list_each (entry, keyring->seen) {
        secret_wipe(&(*entry)->value);
    }
}
