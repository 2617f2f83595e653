/* What the files behind cloud.h share. */
#pragma once

#include "plan/clouds/cloud.h"

/* The agent's settings files, from the one that wins, and what has been found so far. */
struct cloud_settings {
    struct arena *arena;
    const struct cloud_search *search;
    struct cloud *cloud;
    json_t *managed;
    struct variables untrusted; /* `env` of the files that a project or a sandbox can write */
    const char *untrusted_file; /* one of those */
    struct strings overridden;  /* the names that several of them set */
    json_t *own;
    const char *own_file;
    bool follows_project; /* `untrusted` outranks the person's variables */
};

/* variables.c */
void cloud_settings_load(struct cloud_settings *settings);
void cloud_settings_clear(struct cloud_settings *settings);
/* The variable as the agent outside would have it, or "". It is added to `consulted`. */
NOT_NULL const char *cloud_variable(const struct cloud_settings *settings, const char *name);
/* The same for one that names a file of the host. It never follows the project. */
NOT_NULL const char *cloud_own_variable(const struct cloud_settings *settings, const char *name);
/* The names of those that match, wherever they are set. */
struct strings cloud_variable_names(const struct cloud_settings *settings, const char *pattern);
/* A text at the top of the settings, or NULL. */
const char *cloud_setting(const struct cloud_settings *settings, const char *name);
bool cloud_is_on(const char *value);

/* logins.c */
/* The absolute path that `variable` names, or else `usual`, from the home. */
NOT_NULL const char *cloud_locate(const struct cloud_settings *settings, const char *variable,
                                  const char *usual);
/* What a cloud's own files say, by a name such as "aws:region". "" if nothing. */
NOT_NULL const char *cloud_login_detail(const struct cloud_settings *settings, const char *name);

/* cloud.c: `source` says where the URL is from. `allow` is a list of routes beneath it. */
MUST_CHECK int cloud_add_endpoint(const struct cloud_search *search, struct cloud *cloud,
                                  const char *url, const char *source, const struct strings *allow,
                                  struct error *err);

/* switched.c and provider.c: each reads one item of `clouds`, and sets `title` if it is in use. */
MUST_CHECK int cloud_read_switched(const struct cloud_settings *settings, const struct node *entry,
                                   struct error *err);
MUST_CHECK int cloud_read_provider(const struct cloud_search *search, const struct node *entry,
                                   struct cloud *cloud, struct error *err);
