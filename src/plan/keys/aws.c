/* Finds the credentials of the bindings with `sign: aws`. Runs in the planner. The sources, from
 * the one that wins: the key's command, the three variables as for any key, the user's AWS CLI. */
#include "plan/keys/held.h"

#include "lib/aws/credentials.h"
#include "plan/keys/vault.h"
#include "proto/key_command.h"

struct aws_parts {
    struct held_key *id;
    struct held_key *secret;
    struct held_key *token;
};

static const struct key_binding *find_signer(const struct policy *policy)
{
    list_each (binding, policy->keys) {
        if (binding->signs) {
            return binding;
        }
    }
    return NULL;
}

const struct key_binding *aws_companion(struct arena *arena, const struct policy *policy,
                                        const char *env)
{
    const struct key_binding *signer = find_signer(policy);
    if (!signer) {
        return NULL;
    }
    struct key_binding *binding = arena_alloc(arena, sizeof *binding);
    *binding = (struct key_binding){env, usual_placeholder(arena, env), .origin = signer->origin};
    return binding;
}

static int check_bindings(const struct policy *policy, const struct key_binding *signer,
                          struct error *err)
{
    list_each (binding, policy->keys) {
        if (!binding->signs &&
            words_contain(WORDS(AWS_ID_VARIABLE, AWS_SECRET_VARIABLE, AWS_TOKEN_VARIABLE),
                          binding->env)) {
            error_fill(err, -EINVAL, false,
                       "%s (%s) cannot be a key of its own, since the gateway signs with it (%s)",
                       binding->env, binding->origin, signer->origin);
            return error_remedy(err, "remove that binding, or give it \"sign: aws\" too");
        }
    }
    return 0;
}

static int find_command(struct held_key *key, struct error *err)
{
    struct keyring *keyring = key->keyring;
    struct arena *arena = keyring->context->arena;
    bool named = key->binding->command.len > 0;
    struct strings words = named ? key->binding->command : aws_export_command(arena, NULL);
    int r = helper_find(arena, words.items, keyring->context->places.home, &keyring->writable,
                        &key->program, err);
    if (r == -ENOENT && !named) {
        error_prefix(err, AWS_ID_VARIABLE " is not set");
        return error_remedy(err, "export it and " AWS_SECRET_VARIABLE
                                 ", or install the AWS CLI, 2.9 or later, to use a profile");
    }
    return r < 0 ? r : aws_settings_protect(keyring, err);
}

static int fetch(struct held_key *key, struct secret *out_value, struct error *err)
{
    AUTO_CAPTURE struct capture capture =
        key_prepare_command(NULL, key->binding->lifetime_ms, span_of(""));
    scrub_environment(key->keyring);
    if (key == key->keyring->tool_key) {
        cloud_keys_refresh(key->keyring);
    }
    key->asked_ms = key_clock_ms();
    if (helper_run(&key->program, true, &capture, err) == 0 &&
        aws_credentials_parse(secret_span(&capture.output), "the command's output", out_value,
                              err) == 0) {
        return 0;
    }
    struct strings env = helper_environment(key->keyring->context->arena, &key->program);
    return key_advise_on_aws(&key->program.argv, &env, err);
}

static int load_stored(const struct aws_parts *parts, struct error *err)
{
    struct held_key *const each[] = {parts->id, parts->secret, parts->token};
    struct keyring *keyring = parts->id->keyring;
    scrub_environment(keyring);
    for (size_t i = 0; i < ARRAY_LEN(each); i++) {
        AUTO_SECRET struct secret stored = {0};
        struct vault vault = {keyring->context, &keyring->writable};
        if (vault_load(&vault, each[i]->binding->env, &stored, err) < 0) {
            return error_code(err);
        }
        held_set_value(each[i], secret_span(&stored), "the stored value");
    }
    return 0;
}

/* In a dry run, the value may stay empty. */
static int find_value(const struct aws_parts *parts, struct secret *out_value, struct error *err)
{
    struct held_key *key = parts->id;
    bool has_command = key->binding->command.len > 0;
    if (!has_command && key->value.len == 0 && vault_has(key->keyring->context, AWS_ID_VARIABLE)) {
        secret_wipe(&parts->secret->value);
        secret_wipe(&parts->token->value);
        if (load_stored(parts, err) < 0) {
            return error_code(err);
        }
    }
    if (has_command || key->value.len == 0) {
        int r = find_command(key, err);
        return r < 0 || key->keyring->dry ? r : fetch(key, out_value, err);
    }
    struct aws_credentials given = {secret_span(&key->value), secret_span(&parts->secret->value),
                                    secret_span(&parts->token->value), 0};
    if (aws_credentials_pack(&given, "what was given", out_value, err) < 0) {
        return error_remedy(err, "set " AWS_ID_VARIABLE " and " AWS_SECRET_VARIABLE
                                 " together, or neither to use a profile");
    }
    return 0;
}

int aws_complete(struct keyring *keyring, struct error *err)
{
    const struct key_binding *signer = find_signer(keyring->policy);
    if (!signer || check_bindings(keyring->policy, signer, err) < 0) {
        return signer ? error_code(err) : 0;
    }
    struct aws_parts parts = {held_find(keyring, span_of(AWS_ID_VARIABLE)),
                              held_find(keyring, span_of(AWS_SECRET_VARIABLE)),
                              held_find(keyring, span_of(AWS_TOKEN_VARIABLE))};
    if (!parts.id->needed || policy_key_is_managed(keyring->policy, AWS_ID_VARIABLE)) {
        return 0;
    }
    struct secret value = {0};
    if (find_value(&parts, &value, err) < 0) {
        error_prefix(err, "cannot get AWS credentials (%s)", parts.id->binding->origin);
        if (!keyring->dry) {
            return error_code(err);
        }
        notify(keyring->context->notifier, "a run would stop here: %s", err->what);
    }
    /* So that each part is looked for in all that goes inside. */
    struct aws_credentials found;
    if (aws_credentials_unpack(secret_span(&value), &found)) {
        held_set_value(parts.id, found.id, "");
        held_set_value(parts.secret, found.secret, "");
        held_set_value(parts.token, found.token, "");
    }
    secret_wipe(&parts.id->value);
    parts.id->value = value;
    return 0;
}
