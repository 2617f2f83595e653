/* A policy: one layer as read from a file or from flags, or several merged. */
#pragma once

#include "policy/address.h"
#include "policy/document.h"

#define POLICY_HOSTS_MAX ((size_t)10000)
#define POLICY_PATHS_MAX ((size_t)1000)
#define METHOD_MAX 32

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
};

/* The words for the enums above, from their first value that is not zero. */
extern const char *const workspace_mode_words[];
extern const char *const git_mode_words[];
extern const char *const host_access_words[];
/* From zero. */
extern const char *const file_access_words[];

/* An origin is "FILE:LINE", a flag, or the name of a built-in source. */
struct file_rule {
    const char *path; /* clean and absolute; links are not resolved */
    enum file_access access;
    const char *origin;
};

struct route {
    const char *method;  /* or "*" */
    const char *path;    /* canonical */
    const char *pattern; /* as urlpath_read gives it */
};

struct routes {
    struct route *items;
    size_t len;
    size_t cap;
};

struct host_rule {
    const char *host; /* a canonical pattern */
    bool any_port;
    LIST_OF(uint16_t) ports;
    enum host_access access;
    struct routes allow;
    struct routes deny;
    LIST_OF(struct address_range) addresses;
    const char *origin;
};

struct denied_host {
    const char *host;
    const char *origin;
};

/* The key is added to just those requests that hosts.items[rule] allows by itself. */
struct key_binding {
    const char *env;
    const char *header;
    const char *placeholder;
    size_t rule;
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
    struct strings include;
    struct strings hide;
    LIST_OF(struct file_rule) files;
    struct strings env_pass;
    struct variables env_set;
    LIST_OF(struct host_rule) hosts;
    LIST_OF(struct denied_host) deny_hosts;
    LIST_OF(struct key_binding) keys;
    uint64_t memory_bytes; /* zero is no limit */
    uint64_t processes;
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

/* Read-only access to HOST[:PORT]. */
MUST_CHECK int policy_add_host(struct policy *policy, const char *authority, const char *origin,
                               struct error *err);
MUST_CHECK int policy_add_file(struct policy *policy, const char *path, enum file_access access,
                               const struct path_bases *bases, const char *origin,
                               struct error *err);
/* Replaces the variable if it is there. */
void variables_set(struct arena *arena, struct variables *variables, const char *name,
                   const char *value);
void variables_merge(struct arena *arena, struct variables *variables,
                     const struct variables *more);

/* Lists append and scalars override. Both share one arena. */
void policy_merge(struct policy *policy, const struct policy *layer);
/* In words, each thing that `layer` would allow and `policy` does not. It may name something that
 * several of the policy's rules allow only together; it never misses anything. */
struct strings policy_widenings(const struct policy *policy, const struct policy *layer);
