/* What the readers of the package managers' configuration share. All run in the supervisor. The
 * files are the user's, but hold tokens, and init begins as a copy of the supervisor's memory. */
#pragma once

#include "agents/registries.h"
#include "base/buf.h"

struct finder {
    struct arena *arena;
    struct policy *layer;
    const struct registry_search *search;
    const char *manager;
    const char *origin;
    struct strings posts;
    struct strings found;
};

enum registry_kind {
    REGISTRY_BUILT_IN,   /* the tool's own default, on a public address */
    REGISTRY_CONFIGURED, /* may be on the company's network */
};

/* registries.c. Adds a registry's rule, and returns its address without any query. If no rule can
 * name it, tells the person and returns NULL. */
const char *finder_add(struct finder *finder, const char *url, enum registry_kind kind);
/* For each of a list that is set apart by blanks. Returns the list of those that were added. */
NOT_NULL const char *finder_add_each(struct finder *finder, const char *urls);
/* Sets a variable inside, unless `value` is NULL or empty, or the layer sets it itself. */
void finder_set(struct finder *finder, const char *name, const char *value);
/* Puts a file in the sandbox's home. With no content, it takes an earlier one away. */
void finder_write(struct finder *finder, const char *name, struct buf *content);
/* Runs a manager away from any project, with just `more_env` and those of our variables that
 * start with `prefix`, which may be NULL. `out` stays empty if it fails. */
void finder_ask(const struct finder *finder, const char *const *argv, const char *prefix,
                const char *const *more_env, struct buf *out);

/* config.c. Replaces `text`, which the caller wipes. Empty if `path` is NULL, cannot be read, or
 * lies where a sandbox can write. */
struct span config_load(const struct finder *finder, const char *path, struct buf *text);
/* A copy without the user names and passwords of its URLs. All that is kept goes through here. */
NOT_NULL const char *config_copy(struct arena *arena, struct span text);
/* A variable of ours, through config_copy; NULL if it is unset or empty. */
const char *config_variable(struct arena *arena, const char *name);
/* The place that a variable names, or else `usual` in the home; and then `rest` beneath it. */
NOT_NULL const char *config_path(const struct finder *finder, const char *variable,
                                 const char *usual, const char *rest);
/* What lies between the quotes, if it starts with one. */
struct span config_unquote(struct span value);
/* The last value of `key`, which may also be spelled with underscores, in an INI file; or NULL. */
const char *config_ini_value(struct arena *arena, struct span text, const char *key);

void npm_find(struct finder *finder);
void pip_find(struct finder *finder);
void cargo_find(struct finder *finder);
void go_find(struct finder *finder);
void maven_find(struct finder *finder);
void apt_find(struct finder *finder);
void conda_find(struct finder *finder);
