/* The `mcp:` key: stdio MCP servers, each of which runs in a sandbox of its own. In a layer, an
 * entry holds what the file says; in a policy from layers_load, all that is in force for it. */
#pragma once

#include "lib/policy/policy.h"

#define MCP_ENTRIES_MAX 32
#define MCP_NAME_MAX 40
#define MCP_PATTERNS_MAX ((size_t)500) /* in one list of one layer */
#define MCP_PATTERN_BYTES_MAX ((size_t)128)
/* The entry of this name holds for every server. */
#define MCP_EVERY "*"
/* With the server's name, what the log calls its sandbox. */
#define MCP_SIDE_PREFIX "mcp:"

/* Later values grant more. */
enum mcp_project {
    MCP_PROJECT_UNSET,
    MCP_PROJECT_NONE,
    MCP_PROJECT_READ,
    MCP_PROJECT_WRITE,
};

enum tool_verdict {
    TOOL_DENY,
    TOOL_ASK,
    TOOL_ALLOW,
};

extern const char *const mcp_project_words[]; /* from MCP_PROJECT_NONE */

/* In a pattern, * is any run of bytes, and nothing else is special. */
struct tool_rules {
    bool names_allow; /* else every tool is allowed that the other two lists leave */
    struct strings allow;
    struct strings ask;
    struct strings deny;
};

struct mcp_entry {
    const char *name;
    struct strings command; /* if empty, nothing is started; in a boundary, any command is within */
    enum mcp_project project;
    struct tool_rules tools;
    const char *origin;
    struct policy own; /* its hosts, files, keys and variables */
};

/* The keys of a policy that can stand in an entry. */
#define MCP_POLICY_KEYS WORDS("defaults", "files", "env", "hosts", "deny_hosts", "keys", "ports")

/* A denial wins over `ask`, and that over `allow`. A pattern grants only in its own case, and
 * takes away in any, since a server may not tell the cases apart. */
enum tool_verdict tools_judge(const struct tool_rules *rules, const char *tool);

/* It becomes the name of files, and a key in every agent's settings. */
bool mcp_name_is_valid(const char *name);
/* The entry of just this name, or NULL. */
struct mcp_entry *mcp_entry_find(const struct policy *policy, const char *name);
/* The same, but it is made if there is none yet. */
NOT_NULL struct mcp_entry *mcp_entry_of(struct policy *layer, const char *name);
/* Lists append and scalars override. */
void mcp_entry_merge(struct mcp_entry *entry, const struct mcp_entry *layer);
/* What holds for a server of this name: the denials of `policy`, then MCP_EVERY, then its own. */
struct mcp_entry mcp_entry_resolve(const struct policy *policy, const char *name);
/* Of a boundary whose entries are resolved: the one that bounds this server, or NULL. */
const struct mcp_entry *mcp_entry_bounds(const struct policy *boundary, const char *name);

/* Resolves each entry. `defaults` holds the default hosts. */
void mcp_entries_complete(struct policy *policy, const struct policy *defaults);
/* After that, for a policy that is no boundary: drops those that have no command. */
void mcp_entries_keep_startable(struct policy *policy);

/* The policy itself, then its `commands` if it has any, then each server's own; then NULL. */
struct policy *policy_part(const struct policy *policy, size_t index);
#define policy_each_part(part, whole)                                         \
    for (size_t part##_at = 0, part##_once = 1; part##_once; part##_once = 0) \
        for (struct policy * part; (part = policy_part(whole, part##_at)); part##_at++)
