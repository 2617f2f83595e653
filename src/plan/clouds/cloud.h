/* The cloud that a person's own settings point an agent at, by the `clouds` of its entry. */
#pragma once

#include "lib/secret/secret.h"
#include "lib/state/context.h"
#include "plan/agents/catalog.h"

#define CLOUD_ENDPOINTS_MAX ((size_t)32)

struct cloud_endpoint {
    struct base_place place;
    struct host_rule rule;
    const char *service; /* these two are what a signature names; either may be NULL */
    const char *region;
};

struct cloud_key {
    struct key_binding binding; /* without hosts and paths */
    bool optional;              /* it is used only if the person has it */
};

/* The cloud's own program on the host, which makes short-lived credentials from a login. */
struct cloud_tool {
    struct variables env;    /* for it, from the agent's settings */
    struct strings files;    /* absolute paths that hold its login */
    struct variables inside; /* variables for the agent */
    struct variables home;   /* files for the agent */
    const char *header;      /* a line that the agent would have added itself, or NULL */
    struct strings check;    /* a command that fails once the login has lapsed */
    const char *refresh;     /* the person's shell command to log in again, or NULL */
    const char *remedy;      /* may be NULL */
};

struct cloud {
    const char *title; /* NULL if the settings name none */
    LIST_OF(struct cloud_endpoint) endpoints;
    LIST_OF(struct cloud_key) keys;
    bool takes_one_key;      /* the first that can be had; else, each */
    bool yields_to_base_url; /* also to one from an env file, which is read later */
    json_t *values;          /* what the settings hold for the keys' variables */
    struct secret headers;   /* custom ones from the settings, a line each */
    struct strings files;    /* those settings' real paths; in a run, only if they hold a key */
    struct variables env;
    struct strings args;
    struct cloud_tool tool;
    struct variables consulted; /* each variable that had a say, with its value or "" */
    struct strings overridden;  /* those that two of the project's files set */
};

struct cloud_search {
    const struct context *context;
    const struct agent *agent;
    const char *project;     /* real, or NULL */
    struct strings writable; /* no settings in these folders are the person's word */
    struct strings argv;
    const char *accepted; /* the project's terms that the person has agreed to, or NULL */
};

/* Runs no program, and changes nothing. After a failure `title` may be set, and cloud_clear follows
 * in any case. */
MUST_CHECK int cloud_read(const struct cloud_search *search, struct cloud *cloud,
                          struct error *err);
void cloud_clear(struct cloud *cloud);
#define AUTO_CLOUD AUTO(cloud_clear)
/* The title alone, or NULL, where there is no run. */
const char *cloud_find_title(const struct context *context, const struct agent *agent);
/* The project's own choice of a cloud, as NAME=VALUE words, if the person could accept it and has
 * not made the same. Otherwise NULL. */
const char *cloud_find_terms(const struct cloud_search *search);
/* The names among `consulted` to which `other` gives another meaning. */
struct strings cloud_find_conflicts(struct arena *arena, const struct cloud *cloud,
                                    const struct variables *other);
