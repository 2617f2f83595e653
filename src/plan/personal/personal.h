/* Makes an agent the user's own: their instructions, skills, settings, hooks, plugins and MCP
 * servers, less whatever is or holds a secret. */
#pragma once

#include "lib/base/map.h"
#include "plan/agents/settings.h"
#include "plan/personal/secrets.h"
#include "proto/layout.h"
#include "proto/seed.h"

#define PERSONAL_ENTRIES_MAX ((size_t)20000)
#define PERSONAL_FILE_BYTES_MAX SEED_FILE_BYTES_MAX
#define PERSONAL_BYTES_MAX (512 * MIB)

/* A file or folder of the host that is to be mounted read-only, at its own path. */
struct shown_path {
    const char *real;
    struct strings names; /* the paths by which the agent looks for it */
    bool is_tree;
    enum scrutiny scrutiny; /* for a file */
};

struct personal {
    /* Given. */
    struct arena *arena;
    const struct agent *agent;
    const struct policy *policy;
    const char *host_home;
    const char *home_inside;
    const char *project; /* which may be the user's dotfiles */
    const char *project_inside;
    const char *subfolder;            /* of the project, where the agent starts */
    const struct strings *distrusted; /* no link in one of these is followed, and no name heeded */
    const struct strings *hidden;     /* globs in the project, that nothing is taken from */
    struct strings forbidden;         /* nor from these real paths */
    struct known_secrets keys;        /* the run's */
    struct strings with_keys;         /* settings that are `forbidden` for holding a key */
    struct strings overridden;        /* a cloud's variables that two of the project's files set */
    bool on_image;
    const char *folder; /* the sandbox's own */
    const char *home;   /* the agent's, from there */
    struct layout *layout;
    struct seeds *seeds;

    bool has_plugins;
    bool has_isolated; /* one of the agent's files names the policy's MCP servers by now */
    struct known_secrets known;
    LIST_OF(struct shown_path) shown;
    struct map considered; /* the paths that something has named */
};

/* Adds the seeds and the mounts. */
void personal_add(struct personal *personal);
/* Adds to `known` the secrets of our environment and of these files, as long as those last. */
void personal_find_secrets(const struct agent *agent, const struct settings_list *files,
                           const char *project, struct known_secrets *known);
/* copies.c: reads what a SEED_COPY is to get. Returns why it gets nothing, or NULL. */
const char *personal_read(const struct seed *seed, const struct known_secrets *known,
                          struct buf *out);

/* The rest is for the files of this folder. */

/* Has the person told once. `name` is absolute, or from the home. */
void personal_refuse(const struct personal *personal, const char *name, const char *reason);
/* Whether the policy keeps that real path from the sandbox. */
bool personal_is_forbidden(const struct personal *personal, const char *real);
/* The real path, or NULL if there is nothing to take. */
const char *personal_follow(const struct personal *personal, const char *name, const char *path);
/* `name`, from the project's top, and the same in each folder down to where the agent starts. */
struct strings personal_local_paths(const struct personal *personal, const char *name);

/* copies.c: adds a seed for each file under `copy` and `local`. It reads none of them. */
void copies_list(const struct personal *personal);
/* preferences.c: adds the seed for one file. */
void preferences_pick(struct personal *personal, const struct settings *file);

/* named.c. Each lists what is to be shown. */
void named_add_plugins(struct personal *personal);
void named_add_imports(struct personal *personal);
/* What the strings in `value` name. Relative paths are from `folder`. Unless it `is_heeded`, the
 * person is only told. A folder that a command names is what it works on, and never a plugin. */
void named_add_setting(struct personal *personal, json_t *value, const char *folder, bool is_heeded,
                       bool is_command);

/* shown.c: mounts what was listed, less its secrets. */
void shown_mount(const struct personal *personal);
