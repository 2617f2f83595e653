/* The agents that ringfort knows, from data/agents/ and the user's own files. */
#pragma once

#include "lib/base/json.h"
#include "lib/policy/policy.h"
#include "lib/state/places.h"
#include "plan/agents/acp.h"
#include "plan/agents/base_url.h"
#include "plan/agents/conversations.h"
#include "plan/agents/headers.h"
#include "plan/agents/login.h"
#include "plan/agents/split.h"

#define GUIDE_FILE "guide.md"
#define AGENT_NAME_MAX 64
/* What the home of plain commands is called, and so no agent. */
#define COMMANDS_HOME "commands"

struct redirecting_file {
    const char *name;
    struct strings settings;
};

/* A settings file of the home, and the dotted names of what is taken from it. */
struct settings_file {
    const char *name;
    struct strings preferences;
    struct strings with_files; /* these may name programs, which come in too */
    struct strings mcp;        /* maps of servers */
};

struct moved_folder {
    const char *variable;
    struct strings names; /* the folder of the home, then the files beside it that move into it */
};

struct agent {
    const char *name;
    const char *title;
    const char *command;
    const char *file;    /* the user's own; NULL for a built-in entry */
    const char *install; /* these two may be NULL */
    const char *tested;
    struct strings args;
    struct variables env;
    struct strings pass; /* patterns for the names of the user's variables that it gets */
    const char
        *mcp_server;    /* JSON: how its settings name a local server, or NULL for the usual way */
    const char *env_in; /* a JSON file of the home whose `env` counts as such variables; or NULL */
    const char *version_variable; /* is set to its version; may be NULL */
    struct custom_headers headers;
    struct strings redirected_by;
    LIST_OF(struct redirecting_file) redirected_in;
    struct base_url base_url;
    struct logins logins;
    const struct node *clouds; /* a list for plan/clouds to read, or NULL */
    const char *managed_in;    /* an administrator's file that outranks `env_in`, or NULL */
    LIST_OF(struct base_place) cloud_places; /* the endpoints, once a run has chosen a cloud */
    const char *whole_account; /* what else its key can do, which no rule prevents; or NULL */
    struct strings rivals;     /* the variables of the credentials that a run did not choose */
    struct agent_split split;
    struct agent_acp acp;
    struct agent_conversations conversations;
    struct variables home; /* file names, each with JSON to merge into it, or its text */
    struct strings copy;   /* these three are taken from the user's home */
    LIST_OF(struct settings_file) settings;
    struct strings plugin_folders; /* patterns */
    struct strings plugin_signs;   /* a folder that holds one of these is a plugin */
    struct strings plugin_args;    /* go after `args` if the person has any of those folders */
    struct strings local;          /* paths of the project that come in although git ignores them */
    struct variables
        local_settings; /* likewise, each with the file of `settings` that it is like */
    LIST_OF(struct moved_folder) moved_by;
    struct policy layer; /* its hosts, the endpoints first, and its key's binding to each */
};

/* In these two, `config` is the configuration folder, or NULL for just the built-in entries. */
struct strings catalog_names(struct arena *arena, const char *config);
/* -ENOENT if there is no such agent. */
MUST_CHECK int catalog_load(struct arena *arena, const char *config, const char *name,
                            struct agent *out_agent, struct error *err);
/* Adds each of a map's `endpoint` to the layer, and its `key` bound to that one's requests. */
MUST_CHECK int catalog_read_binding(struct policy *layer, const struct node *map,
                                    struct error *err);
/* Fills in an agent that has its name, and an arena in its layer. */
MUST_CHECK int catalog_read_entry(struct agent *agent, const struct node *root, struct error *err);
/* Where our environment has moved this path of the user's home, or NULL. It may be relative. */
const char *agent_moved_path(const struct agent *agent, const char *name);
/* The absolute path at which the agent on the host would look for it. */
NOT_NULL const char *agent_host_path(const struct agent *agent, const char *name, const char *home);
/* One of `args`, with {project} and {guide} filled in. */
NOT_NULL const char *agent_expand(struct arena *arena, const char *arg, const char *project_inside);
