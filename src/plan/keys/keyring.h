/* The real values of a run's keys. */
#pragma once

#include "lib/secret/secret.h"
#include "lib/state/context.h"
#include "plan/agents/catalog.h"
#include "plan/clouds/cloud.h"
#include "plan/personal/secrets.h"
#include "proto/plan.h"

struct keyring {
    /* Given. */
    const struct context *context;
    const struct policy *policy;
    const struct agent *agent; /* NULL for a plain command */
    struct strings env_files;
    const struct strings *distrusted; /* no program is run from these folders */
    struct strings *argv; /* the command line, in which a real key gives way to its placeholder */
    bool dry;             /* no key's command is run, and a missing key is only told of */
    bool may_sign_in;     /* the agent can be left to sign in itself, in a home of its own */
    const char *project;  /* its real path, or NULL */
    const char *answered_login; /* that `setup` has chosen for the project, or NULL */
    const char *answered_cloud; /* the project's terms that it has accepted, or NULL */
    struct strings env_words;   /* of --env: NAME=VALUE or NAME */

    const char *home_name; /* of the home for a sign-in inside, or NULL */
                           /* What the env files and --env set inside. Never a key's value. */
    struct variables env;
    /* The real paths of the files that held a key, which the sandbox must not see. */
    struct strings key_files;
    /* Those of them that are the agent's settings, and held an MCP server's token. */
    struct strings mcp_files;
    /* The one of `key_files` that is the login in use. */
    const char *login_file;
    /* The agent's managed settings with placeholders, or NULL if they hold no key. */
    const char *managed_inside;

    LIST_OF(struct held_key *) keys; /* one for each variable, however many bindings name it */
    LIST_OF(struct seen_key *) seen;
    struct env_files *files; /* once they have been read */
    struct secret headers;   /* the value that our environment had for the custom headers */
    int headers_fd; /* their real values, in a file for the gateway; zero if there are none */
    struct cloud cloud;
    const struct held_key *tool_key; /* the one that the cloud's tool makes, or NULL */
    struct strings writable;         /* `distrusted`, and the folder of the sandboxes themselves */
};

/* For an agent, before keyring_open and while `policy` still lacks the agent's rules: chooses its
 * credential and its endpoint, and changes the agent to suit. `wanted` is a login's name, or NULL
 * for the one that is remembered or else found. It runs no key's command and dials nothing. */
MUST_CHECK int keyring_choose(struct keyring *keyring, struct agent *agent, const char *wanted,
                              struct error *err);
/* The login that is remembered for the agent, or NULL. */
const struct login *keyring_find_remembered(const struct context *context,
                                            const struct agent *agent);
/* The title of that one, or of a login that the agent would use for want of an API key, or NULL. */
const char *keyring_find_login(const struct context *context, const struct agent *agent);
/* The logins that would work now, if the person asked for them. */
struct logins keyring_find_alternatives(const struct context *context, const struct agent *agent);
/* Finds a value for each of the policy's keys, and takes the real values out
 * of our environment and arguments. */
MUST_CHECK int keyring_open(struct keyring *keyring, struct error *err);
/* variables.c, after keyring_open: gives the agent the user's choice of model and the like, and
 * custom headers with placeholders for their values. */
MUST_CHECK int keyring_pass_variables(struct keyring *keyring, struct agent *agent,
                                      const struct policy *policy, struct error *err);
/* Adds the keys that have values to the plan. The values are valid until keyring_clear. */
void keyring_add_to_plan(const struct keyring *keyring, struct plan *plan,
                         struct launch_keys *out_keys);
/* Every value that a source gave for a key, used or not, and for either side of a split run. */
struct known_secrets keyring_seen_values(const struct keyring *keyring, struct arena *arena);
/* Accepts one that was never opened. */
void keyring_clear(struct keyring *keyring);
