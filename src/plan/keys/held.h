/* What the files behind keyring.h share. */
#pragma once

#include "lib/secret/mask.h"
#include "plan/keys/helper.h"
#include "plan/keys/keyring.h"

struct held_key {
    struct keyring *keyring;
    const struct key_binding *binding; /* the one with a command, if any has one */
    bool bound;                        /* `binding` is of the policy at hand */
    bool needed;                       /* some binding names a host */
    struct secret value;
    const char *source; /* of the value, in words */

    struct helper_program program;
    int64_t asked_ms; /* when the command last started, by CLOCK_BOOTTIME */

    const struct login *login; /* if the value is that of a login on the host */
    const char *login_spec;
    int64_t login_wait_ms;
};

/* A value that some source gave for a key. One that another source overrode is a secret still. */
struct seen_key {
    struct secret value;
    const struct key_binding *binding;
};

/* keyring.c */
/* Reads our environment and the env files, once, for the keys of `sought`. */
MUST_CHECK int keyring_gather(struct keyring *keyring, const struct policy *sought,
                              struct error *err);
struct held_key *held_find(const struct keyring *keyring, struct span name);
/* Makes `text` the key's value, unless it is blank or only the placeholder. */
void held_set_value(struct held_key *key, struct span text, const char *source);

/* envfiles.c. The values stay in `values` until they are known to hold no key. */
struct env_files {
    struct variables variables;
    struct secret values;
    bool tainted;              /* a file that a sandbox can write has been read */
    struct strings distrusted; /* the variables that were set since then */
};

MUST_CHECK int env_files_read(struct keyring *keyring, struct env_files *files, struct error *err);
/* Once every key is known: refuses an --env that spells one out, and warns of other secrets. */
MUST_CHECK int env_words_check(const struct keyring *keyring, struct error *err);
void env_files_clear(struct env_files *files);

/* command.c: the first value. The supervisor renews it. */
MUST_CHECK int command_fetch(struct held_key *key, struct error *err);

/* cloud.c, in this order. The first comes before keyring_gather, which has to know the keys. */
MUST_CHECK int cloud_keys_find(struct keyring *keyring, struct error *err);
MUST_CHECK int cloud_keys_check_env_files(const struct keyring *keyring, struct error *err);
MUST_CHECK int cloud_keys_adopt(struct keyring *keyring, struct agent *agent, struct error *err);
/* Just before the command of `tool_key`. If the login has lapsed, runs the one that renews it. */
void cloud_keys_refresh(const struct keyring *keyring);

/* aws.c */
/* If the policy signs, a binding to nothing for `env`, which holds a part of the credentials. */
const struct key_binding *aws_companion(struct arena *arena, const struct policy *policy,
                                        const char *env);
/* If the policy signs, gives its key the whole credentials for a value. */
MUST_CHECK int aws_complete(struct keyring *keyring, struct error *err);

/* aws_settings.c: before the AWS CLI is run. Refuses settings by which a sandbox could have it run
 * a program, and adds its files to `key_files`. */
MUST_CHECK int aws_settings_protect(struct keyring *keyring, struct error *err);

/* destination.c: after keyring_gather. `login` is the one that was asked for, or NULL. */
MUST_CHECK int destination_read(const struct keyring *keyring, const struct agent *entry,
                                const struct login *login, struct base_place *out_base,
                                struct error *err);

/* host_login.c */
bool host_login_exists(const struct context *context, const struct agent *agent,
                       const struct login *login);
/* Returns 1 if the user is logged in. The key then has its value from there, and the agent's
 * variables have the login's details. */
MUST_CHECK int host_login_open(struct held_key *key, struct agent *agent, const struct login *login,
                               struct error *err);
/* Adds the login's name and remedy to a failure. */
int host_login_explain(const struct held_key *key, struct error *err);

/* alternatives.c */
/* Sentences on what else the agent could be given, each after a full stop. */
NOT_NULL const char *alternatives_describe(const struct keyring *keyring);
/* Why a login that is on the host cannot be used from there, or NULL. */
const char *alternatives_explain_unusable(const struct context *context, const struct agent *agent);

/* custom_headers.c. `settings` holds variables that outrank ours, and may be NULL. */
MUST_CHECK int custom_headers_hold(struct keyring *keyring, struct agent *agent,
                                   const struct policy *policy, const json_t *settings,
                                   struct error *err);

/* mcp_tokens.c */
/* Whether the key is there for an MCP server alone. Outside, too, an agent starts without it. */
bool mcp_tokens_is_optional(const struct held_key *key);
/* Gives the keys that have no value yet those that the agent's settings hold. */
void mcp_tokens_take(struct keyring *keyring);

/* scrub.c */
/* Adds `text` with placeholders for its keys, and returns the name of one of those, or NULL. */
const char *scrub_mask(const struct keyring *keyring, struct span text, struct buf *out);
/* Gives each key the value of its variable, and removes that from our environment. The same for
 * the agent's custom headers. */
void scrub_take_variables(struct keyring *keyring);
/* Puts placeholders where other variables of ours hold a key. */
void scrub_environment(const struct keyring *keyring);
/* The same for all that goes inside: the arguments, and the env files' variables. */
MUST_CHECK int scrub_job(struct keyring *keyring, const struct variables *from_files,
                         struct error *err);
