/* Keeps real keys out of what children inherit, and out of the plan. Runs in the planner. */
#include "plan/keys/held.h"

void scrub_take_variables(struct keyring *keyring)
{
    const char *headers = keyring->agent ? keyring->agent->headers.env : NULL;
    headers = headers && !strings_contain(&keyring->policy->env_pass, headers) ? headers : NULL;
    char **kept = environ;
    for (char **variable = environ; *variable; variable++) {
        struct reader in = reader_of(span_of(*variable));
        struct span name;
        bool named = read_until(&in, '=', &name);
        struct held_key *key = named ? held_find(keyring, name) : NULL;
        if (key || (named && headers && span_is(name, headers))) {
            if (key) {
                held_set_value(key, read_rest(&in), "the variable's value");
            } else if (!keyring->headers.memory) {
                keyring->headers = secret_of(read_rest(&in));
            }
            /* unsetenv would leave the bytes, for every fork and in /proc. */
            explicit_bzero(*variable, strlen(*variable));
        } else {
            *kept++ = *variable;
        }
    }
    *kept = NULL;
}

const char *scrub_mask(const struct keyring *keyring, struct span text, struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    struct key_masks masks = {0};
    list_each (key, keyring->seen) {
        const struct key_binding *binding = (*key)->binding;
        list_add(&arena, masks, {binding->env, binding->placeholder, secret_span(&(*key)->value)});
    }
    return key_masks_apply(&masks, text, out);
}

static void tell(const struct keyring *keyring, const char *holder, const char *key)
{
    notify(keyring->context->notifier, "%s holds the key %s; inside, it has the placeholder",
           holder, key);
}

void scrub_environment(const struct keyring *keyring)
{
    struct arena *arena = keyring->context->arena;
    AUTO_WIPED_BUF struct buf masked = {0};
    for (char **variable = environ; keyring->seen.len > 0 && *variable; variable++) {
        struct reader in = reader_of(span_of(*variable));
        struct span name;
        if (!read_until(&in, '=', &name)) {
            continue;
        }
        buf_wipe(&masked); /* a variable may hold a secret that is no key */
        const char *key = scrub_mask(keyring, read_rest(&in), &masked);
        if (key) {
            const char *holder = arena_strndup(arena, name.data, name.len);
            explicit_bzero(*variable, strlen(*variable));
            *variable = arena_printf(arena, "%s=%s", holder, buf_string(&masked));
            if (strings_contain(&keyring->policy->env_pass, holder)) {
                tell(keyring, holder, key);
            }
        }
    }
}

int scrub_job(struct keyring *keyring, const struct variables *from_files, struct error *err)
{
    struct arena *arena = keyring->context->arena;
    /* A placeholder would not mend this: the policy is printed, and is part of the plan. */
    list_each (variable, keyring->policy->env_set) {
        AUTO_BUF struct buf masked = {0};
        const char *key = scrub_mask(keyring, span_of(variable->value), &masked);
        if (key) {
            error_fill(err, -EPERM, false, "env.set gives %s the real value of the key %s",
                       variable->name, key);
            return error_remedy(err, "take it out of the policy, or write the placeholder there");
        }
    }
    list_each (variable, *from_files) {
        AUTO_BUF struct buf masked = {0};
        const char *key = scrub_mask(keyring, span_of(variable->value), &masked);
        list_add(arena, keyring->env, {variable->name, arena_strdup(arena, buf_string(&masked))});
        if (key) {
            tell(keyring, variable->name, key);
        }
    }
    /* The person's shell expands "$TOKEN" before we see it. */
    list_each (word, *keyring->argv) {
        AUTO_BUF struct buf masked = {0};
        const char *key = scrub_mask(keyring, span_of(*word), &masked);
        if (key) {
            memset((char *)*word, '*', strlen(*word));
            *word = arena_strdup(arena, buf_string(&masked));
            tell(keyring, "an argument", key);
        }
    }
    return 0;
}
