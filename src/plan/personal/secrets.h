/* Tells whether a name or a text of the person's is, or holds, a secret. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/span.h"

/* Anything shorter turns up in other text by chance. */
#define SECRET_BYTES_MIN 8

/* The values that are known to be secrets. */
struct known_secrets {
    struct span *items;
    size_t len;
    size_t cap;
};

/* Each looks for more than the one before it, and is wrong more often. */
enum scrutiny {
    SCRUTINY_KNOWN,    /* known values and private keys: for the code that others publish */
    SCRUTINY_TOKENS,   /* and the tokens of well-known services: for prose */
    SCRUTINY_ASSIGNED, /* and passwords in URLs, and values under a secret's name */
    SCRUTINY_RANDOM,   /* and any long word that looks random */
};

bool secret_is_in(struct span text, const struct known_secrets *known, enum scrutiny scrutiny);
/* By the file's name. `published` is for a plugin's or a package's. */
enum scrutiny secret_scrutiny_of(const char *path, size_t size, bool published);
/* Such as GITHUB_TOKEN, apiKey or Authorization. */
bool secret_is_named(struct span name);
/* Whether `value` would be a secret as that variable's or setting's. */
bool secret_is_assigned(struct span name, struct span value);
/* The same, or whether the value holds a token or a password whatever its name. */
bool secret_is_variable(const char *name, const char *value);

/* Such as .env or .ssh. */
bool secret_is_file_name(const char *name);
/* Such as password.txt or api-key.json. A script of such a name more likely looks for them. */
bool secret_is_data_name(const char *name);
/* Whether any step of the path is one, from `home` on. */
bool secret_is_on_path(const char *path, const char *home);
/* Whether the name ends as a script's does, or as prose's. */
bool name_is_script(const char *name);
bool name_is_prose(const char *name);
