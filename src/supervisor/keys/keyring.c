/* Finds the keys. Runs in the supervisor. */
#include "supervisor/keys/keyring.h"

int keyring_open(struct keyring *keyring, struct error *err)
{
    if (keyring->policy->keys.len > (keyring->agent != NULL) || keyring->env_files.len > 0) {
        return error_set(err, -ENOTSUP, "keys and --env-file are not supported");
    }
    return keyring->agent ? agent_find_key(keyring->agent, &keyring->agent_key, err) : 0;
}

struct span keyring_value(const struct keyring *keyring, size_t index)
{
    (void)index;
    return keyring->agent_key;
}

void keyring_start(struct keyring *keyring, struct event_base *events)
{
    (void)keyring;
    (void)events;
}

void keyring_stop(struct keyring *keyring)
{
    (void)keyring;
}

void keyring_clear(struct keyring *keyring)
{
    (void)keyring;
}
