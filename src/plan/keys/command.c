/* Runs a key's command for its first value. A login on the host has ringfort-login for its command.
 * Runs in the planner. */
#include "plan/keys/held.h"

#include "proto/key_command.h"

int command_fetch(struct held_key *key, struct error *err)
{
    const struct context *context = key->keyring->context;
    const struct key_binding *binding = key->binding;
    AUTO_CAPTURE struct capture capture = key_prepare_command(
        key->login ? key->login_spec : NULL, binding->lifetime_ms, secret_span(&key->value));
    struct span value;
    key->asked_ms = key_clock_ms();
    if ((!key->login && helper_find(context->arena, binding->command.items, context->places.home,
                                    &key->keyring->writable, &key->program, err) < 0) ||
        helper_run(&key->program, !key->login, &capture, err) < 0 ||
        key_read_output(&capture, key->login ? &key->login_wait_ms : NULL, &value, err) < 0) {
        if (key->login) {
            return host_login_explain(key, err);
        }
        error_prefix(err, "cannot get the key %s (%s)", binding->env, binding->origin);
        if (key == key->keyring->tool_key && key->keyring->cloud.tool.remedy &&
            err->code != -EPERM) {
            return error_remedy(err, "%s", key->keyring->cloud.tool.remedy);
        }
        return err->remedy[0] ? error_code(err)
                              : error_remedy(err, "try the command by hand; it must print the key "
                                                  "and nothing else");
    }
    held_set_value(key, value, "the command's output");
    return 0;
}
