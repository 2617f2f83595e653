/* The credentials that an agent can use in place of its API key: an entry's `logins`. */
#pragma once

#include "policy/policy.h"

/* What the entry's own `key` is called among them. */
#define LOGIN_KEY_NAME "key"
#define LOGINS_MAX ((size_t)16)

struct agent;

/* Where the agent on the host keeps a login, and how it is refreshed. */
struct login_file {
    const char *path;         /* within the user's home; NULL if the login is a variable's value */
    const char *remedy;       /* how to log in */
    struct variables fields;  /* as keys/login_protocol.h names them */
    struct strings locks;     /* these may hold {folder} */
    struct variables details; /* variables to set inside, each with a field that is no secret */
};

struct login {
    const char *name;
    const char *title;
    bool before_key;     /* it wins over the API key */
    struct policy layer; /* an endpoint, and one binding */
    struct strings args;
    struct login_file file;
};

struct logins {
    struct login *items;
    size_t len;
    size_t cap;
};

/* Reads `logins` from the entry's root, once the agent's own endpoint is set. */
MUST_CHECK int logins_read(struct agent *agent, const struct node *root, struct error *err);
/* Whether `root` has this key from a built-in entry, but an endpoint of its own. What was written
 * for one provider is then not to be used with another. */
bool login_key_is_foreign(const struct node *root, const char *key);
/* The API key and the logins, the most preferred first. */
struct logins logins_in_order(const struct agent *agent);
/* Puts the login's endpoint and binding in the place of the agent's. The lists are new ones. */
void login_adopt(struct agent *agent, const struct login *login);
/* Takes out of `policy` what only names a source for a credential that was not chosen. */
void logins_drop_rivals(const struct agent *agent, struct policy *policy);
/* Stands for all the built-in entries, but holds only where their logins' files are. Each start in
 * place needs that, and parsing the entries for it would take a twentieth of the start. */
struct agent logins_of_builtins(struct arena *arena);
