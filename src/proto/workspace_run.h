/* What ringfort and ringfort-workspace tell each other about a run: see workspace.h. */
#pragma once

#include "lib/policy/policy.h"
#include "proto/layout.h"
#include "proto/workspace_jobs.h"

/* The part of a run's policy that concerns files. Paths are real. */
struct run_settings {
    enum workspace_mode mode;
    enum git_mode git;
    bool dry;        /* no copy is made */
    bool quiet;      /* no report is wanted */
    bool has_cgroup; /* which cannot be removed while a watcher is in it */
    struct strings hide;
    struct strings include;
    struct strings distrusted; /* no program is taken from these folders */
    struct strings writable;   /* the write grants */
    struct strings closed;     /* what is denied, or only readable */
    bool checkpoints;
    bool dependencies;
    struct strings local; /* from the project's top: where the agent's local files may be */
};

/* A private repository, as a sandbox is to see it. */
struct repo_mounts {
    const char *prefix;           /* of the host's repository, from its tree's top */
    const char *live;             /* from the sandbox's folder */
    const char *place;            /* of a nested one on a copy, inside */
    struct confined_mounts parts; /* read-only */
};

/* The copy, or a folder that the run writes directly. Paths are from its top. */
struct tree_mounts {
    const char *path; /* real */
    struct strings read_only;
    struct strings hidden;
    LIST_OF(struct repo_mounts) repos;
};

struct prepared_run {
    const char *sandbox;
    bool was_killed;     /* if so nothing else is set: its latest run has to be recovered first */
    struct strings hide; /* the policy's globs, and the encrypted files */
    struct tree_mounts project;
    LIST_OF(struct tree_mounts) grants;
};

struct run_side {
    const char *home; /* from the sandbox's folder; NULL for another repository's helper */
    struct layout layout;
};

struct run_start {
    const char *command;
    const char *shell;       /* an image's, or NULL */
    const char *policy_file; /* the absolute path that --policy named, or NULL */
    struct strings known;    /* in place: more paths that are covered, and so are not quarantined */
    LIST_OF(struct run_side) sides; /* in the plan's order */
    const char *agent;              /* its name in the catalog, or NULL */
    bool held;                      /* by a holder, which can be attached to */
};

extern const struct schema run_settings_schema, prepared_run_schema, run_start_schema;
