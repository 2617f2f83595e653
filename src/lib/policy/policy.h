/* A policy: one layer as read from a file or from flags, or several merged. */
#pragma once

#include "lib/policy/address.h"
#include "lib/policy/document.h"
#include "lib/policy/limits.h"

#define POLICY_HOSTS_MAX ((size_t)10000)
#define POLICY_PATHS_MAX ((size_t)1000)
#define POLICY_ALSO_MAX ((size_t)8)
#define POLICY_KEYS_MAX ((size_t)100)
#define POLICY_PORTS_MAX ((size_t)256)
#define METHOD_MAX 32
/* What rules call a GET that upgrades to a WebSocket. */
#define METHOD_WEBSOCKET "WEBSOCKET"
#define HTTPS_PORT 443

/* In each of these three, zero means that the layer does not say, and later values grant more. */
enum policy_switch {
    SWITCH_UNSET,
    SWITCH_OFF,
    SWITCH_ON,
};

enum workspace_mode {
    MODE_UNSET,
    MODE_READ_ONLY,
    MODE_COPY,
    MODE_IN_PLACE,
};

enum git_mode {
    GIT_UNSET,
    GIT_NONE,
    GIT_HEAD,
    GIT_HISTORY,
};

enum file_access {
    FILE_DENY,
    FILE_READ,
    FILE_WRITE,
};

enum host_access {
    ACCESS_LISTED, /* only the lines under `allow` */
    ACCESS_READ_ONLY,
    ACCESS_FULL,
    ACCESS_TCP, /* bytes, not inspected */
};

enum unlisted {
    UNLISTED_UNSET,
    UNLISTED_DENY,
    UNLISTED_ASK,
};

/* The words for the enums above, from their first value that is not zero. */
extern const char *const workspace_mode_words[];
extern const char *const git_mode_words[];
extern const char *const host_access_words[];
extern const char *const unlisted_words[];
extern const char *const preflight_words[];
/* From zero. */
extern const char *const file_access_words[];

/* An origin is "FILE:LINE", a flag, or the name of a built-in source. */
struct file_rule {
    const char *path; /* clean and absolute; links are not resolved */
    enum file_access access;
    const char *origin;
};

/* What a request is read as, where a rule names the operations in it. */
enum message_kind {
    MESSAGE_NONE,
    MESSAGE_GRAPHQL,
    MESSAGE_MCP,
    MESSAGE_PUSH,
};

#define MESSAGE_KINDS (MESSAGE_PUSH + 1)

/* See route.h. The patterns are as urlpath_read gives paths. */
struct route {
    const char *method;  /* or "*", or the word for `message` */
    const char *path;    /* canonical */
    const char *pattern; /* for a message, where it is posted */
    enum message_kind message;
    /* The rest is for a message's line alone. */
    const char *operation;  /* a glob; see operation.h */
    const char *discovery;  /* the pattern of the GET that opens a push */
    struct strings aliases; /* what a deny line covers; in lower case, and matched in any */
};

struct routes {
    struct route *items;
    size_t len;
    size_t cap;
};

struct host_rule {
    const char *host; /* a canonical pattern, or an address as address_format writes it */
    bool any_port;
    LIST_OF(uint16_t) ports;
    enum host_access access;
    struct routes allow;
    struct routes deny;
    LIST_OF(struct address_range) addresses;
    bool names_programs;     /* else it holds for every program */
    struct strings programs; /* absolute paths inside the sandbox, as glob.h matches them */
    const char *origin;
};

struct denied_host {
    const char *host;
    const char *origin;
};

struct endpoint {
    const char *host;
    uint16_t port;
};

/* Where a key takes its placeholder's place. It grants no access of its own. */
struct key_binding {
    const char *env;
    const char *placeholder;
    const char *header; /* one of these two is NULL */
    const char *query;
    LIST_OF(struct endpoint) hosts; /* the hosts are patterns */
    bool names_paths;               /* else it goes with every request to those */
    struct routes paths;
    struct strings command; /* prints the key; empty if it comes from elsewhere */
    int64_t lifetime_ms;    /* of what the command printed; zero is the whole run */
    const char *origin;
    bool signs;          /* the gateway signs with it (AWS SigV4), and puts it nowhere */
    const char *service; /* these two narrow that, and may be NULL */
    const char *region;
};

/* A set of host rules that is still to be looked up by name. */
struct preset_use {
    const char *name;
    const char *origin;
};

/* A port on the host's loopback, and the one on the sandbox's that it is joined to. */
struct port_link {
    uint16_t outer;
    uint16_t inner;
    const char *origin;
};

struct port_links {
    struct port_link *items;
    size_t len;
    size_t cap;
};

struct variable {
    const char *name;
    const char *value;
};

struct variables {
    struct variable *items;
    size_t len;
    size_t cap;
};

struct policy {
    struct arena *arena; /* owns everything below */
    enum policy_switch defaults;
    enum workspace_mode mode;
    enum git_mode git;
    bool names_git; /* else `git` is a default */
    enum policy_switch checkpoints;
    enum policy_switch dependencies;
    struct strings include;
    struct strings hide;
    LIST_OF(struct file_rule) also; /* repositories that get a copy too; FILE_READ */
    LIST_OF(struct file_rule) files;
    LIST_OF(struct file_rule) sockets; /* their `access` is FILE_WRITE */
    struct strings env_pass;
    struct variables env_set;
    struct variables tool_files; /* in the home, pointing tools at mirrors; no file can set these */
    LIST_OF(struct host_rule) hosts;
    LIST_OF(struct denied_host) deny_hosts;
    LIST_OF(struct preset_use) presets;
    enum unlisted unlisted;
    LIST_OF(struct key_binding) keys;
    const struct team_gateway *gateway; /* NULL but in a team's policy, and what lies on that */
    struct port_links published;
    struct port_links host_ports;
    uint32_t names_base; /* the /16 that allowed names get addresses from; zero is the usual one */
    enum policy_switch fake_ip; /* names may resolve into FAKE_IP_RANGE */
    struct limits limits;
    enum policy_switch preflight; /* on is once-per-version */
    const char *detach_key;       /* NULL if unset; see terminal.h */
    enum policy_switch hangup_detaches;
    const char *agents_origin; /* NULL unless this is a boundary that admits just `agents` */
    struct strings agents;
    LIST_OF(struct mcp_entry) mcp;   /* see mcp_entry.h */
    struct policy *commands;         /* see commands.h; may be NULL */
    const struct policy *agent_side; /* in a complete `commands`, the policy beside it */
};

/* A host that holds some of the keys, so that the machines need not. */
struct team_gateway {
    struct endpoint endpoint;
    struct strings keys; /* their variables */
    const char *ca;      /* PEM; NULL for the machine's own roots */
    int64_t recheck_ms;  /* how long the server's word on a token holds there */
    int64_t grace_ms;    /* and how long, if the server cannot be asked again */
    struct policy reach; /* allows `endpoint` alone */
    const char *origin;
};

/* What "~" and a relative path stand for. */
struct path_bases {
    const char *home;
    const char *folder;
};

/* Reads one file's text into `layer`, which is empty but for its arena. */
MUST_CHECK int policy_parse(struct policy *layer, const char *file, struct span bytes,
                            const struct path_bases *bases, struct error *err);
/* One item of `hosts`. A node_reader whose target is the policy. */
MUST_CHECK int policy_read_host(void *policy, const struct node *node, struct error *err);
MUST_CHECK int policy_read_variables(struct arena *arena, const struct node *node,
                                     struct variables *variables, struct error *err);

/* One item of `keys`, likewise. */
MUST_CHECK int policy_read_key(void *policy, const struct node *node, struct error *err);
/* A variable has one placeholder, so all its bindings get the last that was chosen for it. */
void policy_add_key(struct policy *policy, struct key_binding key);

/* What the variable holds inside, unless a binding says otherwise. A managed key always has this
 * one on its way to the team's gateway. */
NOT_NULL const char *usual_placeholder(struct arena *arena, const char *env);
bool policy_key_is_managed(const struct policy *policy, const char *env);
/* What judges a connection to `endpoint`. No rule needs to list `gateway`, which may be NULL. */
NOT_NULL const struct policy *policy_for_dial(const struct policy *policy,
                                              const struct team_gateway *gateway,
                                              struct endpoint endpoint);

/* PORT, or OUTER:INNER. */
MUST_CHECK int policy_add_port(struct arena *arena, struct port_links *links, const char *text,
                               const char *origin, struct error *err);
/* Read-only access to HOST[:PORT]. */
MUST_CHECK int policy_add_host(struct policy *policy, const char *authority, const char *origin,
                               struct error *err);
MUST_CHECK int policy_add_file(struct policy *policy, const char *path, enum file_access access,
                               const struct path_bases *bases, const char *origin,
                               struct error *err);
/* One more repository that gets a copy. */
MUST_CHECK int policy_add_also(struct policy *policy, const char *path,
                               const struct path_bases *bases, const char *origin,
                               struct error *err);
/* The item of `also` for just this path, or NULL. */
const struct file_rule *policy_also_rule(const struct policy *policy, const char *path);
/* Lets the rule's host lie in these ranges, which are constants such as "10.0.0.0/8". */
void rule_add_ranges(struct arena *arena, struct host_rule *rule, const char *const *ranges);
/* Replaces the variable if it is there. */
void variables_set(struct arena *arena, struct variables *variables, const char *name,
                   const char *value);
/* NULL if it is not there. */
const char *variables_get(const struct variables *variables, const char *name);
void variables_merge(struct arena *arena, struct variables *variables,
                     const struct variables *more);

/* The glob, from the project's top, that an item of workspace.hide stands for. */
NOT_NULL const char *policy_hide_glob(struct arena *arena, const char *pattern);
/* The first address of the /16 that allowed names get theirs from, in host byte order. */
uint32_t policy_names_base(const struct policy *policy);

/* Lists append and scalars override. Both share one arena. */
void policy_merge(struct policy *policy, const struct policy *layer);
/* In words, each thing that `layer` would allow and `policy` does not. The prover decides that.
 * Two things count regardless: a new path on the host, which may be or become a link, and a rule
 * that is too intricate to prove. Addresses count as if their hosts were open. */
struct strings policy_widenings(const struct policy *policy, const struct policy *layer);
