/* The MCP servers in an agent's settings, the person's own and the project's. */
#pragma once

#include "plan/agents/settings.h"
#include "plan/personal/secrets.h"

#define MCP_SERVERS_MAX 200 /* in one file */
#define MCP_TOKENS_MAX 8    /* of one server */
/* Of the variable that stands for a token which the settings spell out. */
#define MCP_LITERAL_PREFIX "RINGFORT_MCP_"

enum mcp_kind {
    MCP_LEFT_OUT,
    MCP_PLAIN, /* a local one that needs no secret */
    MCP_REMOTE,
    MCP_ISOLABLE, /* a local one that needs a secret, and can have it in a sandbox of its own */
};

/* A secret of a server, which is given a placeholder. */
struct mcp_token {
    const char *env; /* the variable that it names, or one of ours for a literal token */
    bool is_literal;
    /* These two last as long as the settings do. */
    json_t *holder; /* the string that it stands in; NULL if the agent reads the variable itself */
    struct span written;
};

struct mcp_server {
    const char *name;
    enum mcp_kind kind;
    const char *file;
    bool from_project;
    const char *reason; /* why it is left out */
    /* How a local one that could have a sandbox of its own is started, with placeholders. */
    struct strings command;
    struct variables env;
    const char *folder; /* NULL for the project's */
    /* An answer holds only while `terms` stay the same: they say where it is or what it runs, and
     * which variables go there. Of the rest, a local one has only tokens. */
    const char *terms;
    struct policy layer; /* its host or port, and its keys */
    struct endpoint endpoint;
    const char *path;
    LIST_OF(struct mcp_token) tokens;
};

struct mcp_servers {
    struct mcp_server *items;
    size_t len;
    size_t cap;
};

/* In the agent's arena. `project` is real, or NULL. Servers that are switched off are not listed.
 */
struct mcp_servers mcp_list(const struct agent *agent, const char *home, const char *project);
/* The same for settings that are loaded. */
struct mcp_servers mcp_list_in(const struct agent *agent, const struct settings_list *files,
                               const char *project);
/* One of those, which lies under the dotted name `setting`. */
struct mcp_server mcp_examine(const struct agent *agent, const struct settings *file,
                              const char *setting, const char *name, json_t *definition);
/* If the policy lets this remote server be used, puts the placeholders in its definition. */
bool mcp_admit(const struct mcp_server *server, const struct policy *policy);

/* mcp_local.c. The definition by which the agent starts the client of an isolated server. `written`
 * is the person's own of that name, or NULL. */
json_t *mcp_client_definition(const struct agent *agent, const char *name, json_t *written);

/* The rest is for those two files. */
/* Fills in how it is started, its terms and its tokens. Returns why it cannot be isolated, or NULL.
 */
const char *mcp_examine_local(const struct agent *agent, const char *identity, json_t *definition,
                              struct mcp_server *server);
/* $NAME, ${NAME}, ${NAME:-default}, ${env:NAME} or {env:NAME}, as the agents spell it. */
bool mcp_read_reference(struct reader *in, struct span *out_name);
bool mcp_needs_secret(const char *name, json_t *value);
/* Whether a server may be given that variable. It never gets the model's key. */
bool mcp_may_name(const struct agent *agent, const char *env);
