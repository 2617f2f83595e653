/* The steps that every maker of a plan shares: `run`, `srt`, `verify`, `doctor`, the managed
 * gateway and the refresh of a login. */
#pragma once

#include "plan/keys/keyring.h"
#include "plan/mounts/ca_bundle.h"

struct machine_facts {
    int landlock_abi;
    struct ca_files ca;
};

/* machine.c. It only looks. */
MUST_CHECK int host_examine(const struct context *context, struct machine_facts *out_host,
                            struct error *err);
/* The same, and brings up to date what all sandboxes share: /etc, and the CA's public files. */
MUST_CHECK int host_prepare_caches(const struct context *context, struct machine_facts *out_host,
                                   struct error *err);

/* assemble.c: what every plan has that needs no sandbox. `verb` is the gateway's. */
void plan_add_host(struct plan *plan, const struct context *context, const struct ca_files *ca,
                   const char *verb);
/* Completes a plan that has its name, its folder and its sandboxes. `keyring` may be NULL, and the
 * values in `out_keys` last until it is cleared. */
void plan_assemble(struct plan *plan, const struct context *context,
                   const struct machine_facts *host, const struct keyring *keyring,
                   struct launch_keys *out_keys);

/* The code of a failure to find an agent, for which `run` exits as a shell would. */
#define AGENT_NOT_INSTALLED (-ENOPKG)

struct program_search {
    const struct context *context;
    const struct agent *agent; /* NULL for a plain command */
    struct strings argv;       /* an agent's starts with its name */
    const char *project;
    const char *project_inside;
    const struct strings *distrusted; /* no program is taken from these folders */
    const char *home_inside;
    const char *own_folder; /* where a SEED_OWN_FILE will be; NULL if none is written */
};

/* programs.c: shows the toolchains and the command in a sandbox that has its policy and its other
 * mounts, and sets its command line. Adds PATH and the toolchains' variables to `env`. */
MUST_CHECK int programs_add(const struct program_search *search, struct sandbox_plan *sandbox,
                            struct variables *env, struct error *err);
/* Just the command line, for a program that is inside already. An agent that needs its version is
 * asked for it by way of `shell`. `adapter` is NULL but for a run under --acp that needs one. */
void programs_set_command(const struct program_search *search, const char *word,
                          const char *adapter, const char *shell, struct sandbox_plan *sandbox);

/* `path`, with the folders where tools that are installed inside put their programs. */
const char *programs_with_home(const struct program_search *search, const char *path);
