/* What the host's repository says now. */
#pragma once

#include "workspace/git/filters.h"
#include "workspace/git/refs.h"

#define HOST_REFS "refs/remotes/" HOST_REMOTE "/"

/* Where the host's git looks for settings, whether or not a file is there. */
struct settings_files {
    struct strings paths;
    int64_t stamp; /* as they were read; zero matches nothing */
};

/* A file or a link that git's hooks need: see hooks.h. */
struct hook {
    const char *name;  /* from the folder of hooks; "" for a link that stands for all of it */
    const char *stamp; /* changes with the rest */
    const char *link;  /* NULL for a file */
    struct span text;
    mode_t mode;
    bool withheld; /* it may hold a secret */
};

struct host_facts {
    /* From its settings. */
    bool sha256;
    bool is_partial;           /* a partial clone */
    struct variables settings; /* those that are passed on; a name may repeat */
    const char *excludes;      /* the person's own ignore rules */
    const char *attributes;    /* the system's and the person's, which the project's overrule */
    const char *info_attributes;
    struct filters filters;
    const char *lfs_storage;  /* as it is set, or "lfs" */
    struct strings git_paths; /* what those settings have git read or run in the project */
    struct settings_files settings_files;
    LIST_OF(struct hook) hooks;

    /* The rest. */
    const char *head_ref;
    const char *head_id;
    struct strings hide;           /* the policy's globs, and then `secrets` */
    struct strings secrets;        /* a glob for each encrypted file that is not included */
    struct filtered_paths smudged; /* the others whose bytes a filter makes at a checkout */
    bool has_filtered;             /* a file is known to have a filter */
    bool with_history;
    struct refs refs;
    const char *shallow;
};

/* Only head_ref and head_id. */
MUST_CHECK int host_read_head(const struct git *host, struct host_facts *facts, struct error *err);
/* Only the first part. */
MUST_CHECK int host_read_settings(struct workspace *workspace, const struct repository *repository,
                                  struct host_facts *facts, struct error *err);
/* `hide` is the policy's. */
MUST_CHECK int host_read_facts(struct workspace *workspace, const struct repository *repository,
                               const struct strings *hide, struct host_facts *out_facts,
                               struct error *err);
/* The `git_paths` of a project that is no repository, by the person's and the system's settings. */
MUST_CHECK int host_read_plain_git_paths(struct workspace *workspace, struct strings *out_paths,
                                         struct error *err);

/* Of the git directory, at the price of a few stat calls. Zero matches nothing. */
int64_t host_stamp(const struct workspace *workspace, const struct repository *repository,
                   bool in_place);
/* Which files count is known only once they have been read, so one that has changed since
 * `read_ns` gives zero. */
int64_t host_settings_stamp(const struct strings *paths, int64_t read_ns);
bool git_dir_in_progress(int root_fd, const char *git_dir);
