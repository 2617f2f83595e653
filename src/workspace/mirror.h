/* The private repository that stands in for one of the host's. We build a template, which no
 * sandbox ever sees, and the sandbox gets a live copy of that. */
#pragma once

#include "workspace/index.h"
#include "workspace/manifest.h"

struct ref {
    const char *name;
    const char *id;
};

struct refs {
    struct ref *items;
    size_t len;
    size_t cap;
};

/* Of a live repository: they change when any file does, and when a ref or an operation does. */
struct live_stamps {
    int64_t all;
    int64_t refs;
};

/* Where the host's git looks for settings, whether or not a file is there. */
struct settings_files {
    struct strings paths;
    int64_t stamp; /* as they were read; zero matches nothing */
};

struct mirror {
    struct workspace *workspace;
    struct repository repository;
    bool in_place;
    const char *folder; /* these two from the sandbox's folder */
    const char *live;
    struct git template;
    const struct manifest *manifest; /* if set, what was just copied need not be looked at again */

    /* The record; all zero but for the strings if `built` is not set. */
    bool built;
    bool sha256;
    bool borrowed;        /* objects are read from the host's, mounted read-only */
    const char *key;      /* changes whenever the template would */
    const char *head_ref; /* "" if detached */
    const char *head_id;  /* the host's; "" if there is no commit yet */
    const char *base_id;  /* the same, unless hidden files had to be taken out */
    struct refs refs;     /* those given besides HEAD's; a stash entry is named refs/stash */
    struct strings hide;
    struct strings
        git_paths;          /* hooks and settings that the host's configuration puts in the tree */
    struct strings carried; /* commits made inside that have reached the host */
    int64_t host_stamp;
    struct settings_files settings;
    struct live_stamps given;
    int64_t harvested; /* the `all` stamp when its work was last carried back */
};

MUST_CHECK int mirror_open(struct workspace *workspace, const struct repository *repository,
                           bool in_place, struct mirror *out_mirror, struct error *err);
MUST_CHECK int mirror_save(const struct mirror *mirror, struct error *err);
/* Zero if there is no live repository. */
struct live_stamps mirror_live_stamps(const struct mirror *mirror);
/* Whether the live repository is in the middle of a merge, a rebase or the like. */
bool mirror_in_progress(const struct mirror *mirror);
/* Where a sandbox sees the objects that the live repository borrows. */
NOT_NULL const char *mirror_borrow_place(const struct mirror *mirror);
bool mirror_hides(const struct mirror *mirror, const char *path);
const char *refs_find(const struct refs *refs, const char *name);

/* Whether any private repository of the sandbox has refs or an index that never came back. This
 * needs no project. */
bool mirrors_hold_work(struct workspace *workspace, bool in_place);

enum renewal {
    RENEW_NEVER, /* only ask */
    RENEW_IF_HOST_CHANGED,
    RENEW_IF_TOUCHED,
};

/* Makes the live repository anew as `when` says, and returns whether the host has changed.
 * `pending` holds the paths whose copy is not the host's. */
MUST_CHECK int mirror_renew(struct mirror *mirror, enum renewal when, const struct map *pending,
                            struct error *err);

/* Adds to `git_paths` what the host's settings have come to name since the record was made. */
MUST_CHECK int mirror_update_git_paths(struct mirror *mirror, struct error *err);

/* For "git: none". Leaves only the record of where the host keeps its hooks. */
MUST_CHECK int mirror_withdraw(struct mirror *mirror, struct error *err);

/* hostrepo.c: what the host's repository says now. */
struct host_facts {
    bool sha256;
    bool with_history;
    const char *head_ref;
    const char *head_id;
    struct refs refs;
    const char *config;   /* the settings that carry over, as a file */
    const char *excludes; /* the person's own ignore file */
    struct strings git_paths;
    struct settings_files settings;
};

/* Only head_ref and head_id. */
MUST_CHECK int host_read_head(const struct git *host, struct host_facts *facts, struct error *err);
MUST_CHECK int host_read_facts(const struct mirror *mirror, struct host_facts *out_facts,
                               struct error *err);
/* The `git_paths` of a project that is no repository, by the person's and the system's settings. */
MUST_CHECK int host_read_plain_git_paths(struct workspace *workspace, struct strings *out_paths,
                                         struct error *err);
/* Of the git directory, at the price of a few stat calls. Zero matches nothing. */
int64_t host_stamp(const struct mirror *mirror);
/* Whether the facts are still those of the record, given a fresh host_stamp. */
bool host_is_as_recorded(const struct mirror *mirror, int64_t stamp);
bool git_dir_in_progress(int root_fd, const char *git_dir);

/* A template in the making, while git packs for it. */
struct template_draft {
    int64_t host_stamp;
    const char *key;
    struct host_facts facts;
    int64_t host_index_written_ns;
    struct index_entries head;
    struct index_entries host_index;
    struct git_job packing;
};

/* A first mirror_renew in two halves, so that the files can be copied in between. */
MUST_CHECK int mirror_start(struct mirror *mirror, struct template_draft *draft, struct error *err);
MUST_CHECK int mirror_finish(struct mirror *mirror, struct template_draft *draft,
                             struct error *err);

/* template.c. The draft has its facts. */
MUST_CHECK int template_start(struct mirror *mirror, struct template_draft *draft,
                              struct error *err);
MUST_CHECK int template_finish(struct mirror *mirror, struct template_draft *draft,
                               const struct map *pending, struct error *err);
void template_draft_clear(struct template_draft *draft);
#define AUTO_TEMPLATE_DRAFT AUTO(template_draft_clear)
