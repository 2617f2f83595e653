/* Turns a run's inputs into the plan of one sandbox. These steps read the host's files, and write
 * none: what the sandbox needs written becomes a seed. */
#pragma once

#include "plan/host/host.h"
#include "plan/image/image.h"
#include "plan/keys/login_paths.h"
#include "workspace/client/work.h"

/* All that a run's plan is compiled from, besides our variables and the host's files. */
struct plan_inputs {
    const struct context *context;
    struct strings argv;
    const struct agent *agent; /* NULL for a plain command */
    const struct policy *policy;
    const struct keyring *keyring; /* its values are only looked for, and never planned */
    const struct machine_facts *host;
    const struct work *work;
    const struct image *image; /* NULL for the host's system */
    const char *home_name;     /* NULL for the usual one */
    bool split;
    bool context_mode;
};

struct sandbox_draft {
    /* Given. */
    struct plan_inputs in;
    struct variables agent_env; /* what the agent's entry sets on this side */
    struct strings key_files;   /* real paths that held a key; the host's logins are added */
    bool goes_on;               /* after a step that fails, for a caller that only asks */
    bool without_project;       /* for an MCP server that is not shown it */
    bool shows_logins;          /* for a boundary, which says nothing of them */

    struct sandbox_plan plan;
    const char *home_inside;
    const char *project_inside;
    struct strings also; /* the real paths of the other repositories */
    struct variables env;
    struct login_paths logins;
};

/* Fills `plan`, all but the listings. With `goes_on`, the first failure is the one reported. */
MUST_CHECK int draft_fill(struct sandbox_draft *draft, struct error *err);
/* Once nothing else will be mounted. */
void draft_finish(struct sandbox_draft *draft);
void draft_add_seed(struct sandbox_draft *draft, enum seed_kind kind, const char *path,
                    const char *text);
/* The real paths of which nothing may come in by any way. */
struct strings draft_denied_paths(const struct sandbox_draft *draft);

/* The steps of draft_fill. */
#define DRAFT_STEP(name) MUST_CHECK int name(struct sandbox_draft *draft, struct error *err)
DRAFT_STEP(draft_add_home);            /* places.c */
DRAFT_STEP(draft_add_other_names);     /* places.c */
DRAFT_STEP(draft_add_mount_points);    /* places.c */
DRAFT_STEP(draft_add_conversations);   /* conversations.c */
DRAFT_STEP(draft_add_files);           /* mounts.c */
DRAFT_STEP(draft_add_acp);             /* acp.c */
DRAFT_STEP(draft_add_browsers);        /* browsers.c */
DRAFT_STEP(draft_hide_logins);         /* key_files.c */
DRAFT_STEP(draft_hide_key_files);      /* key_files.c */
DRAFT_STEP(draft_seed_home);           /* home.c */
DRAFT_STEP(draft_add_local_names);     /* session.c */
DRAFT_STEP(draft_add_session_files);   /* session.c */
DRAFT_STEP(draft_add_wrappers);        /* session.c */
DRAFT_STEP(draft_hide_system_secrets); /* system_secrets.c */

/* personal.c: the person's own set-up of the agent. */
void draft_add_personal(struct sandbox_draft *draft);

/* places.c: gives the project a parent that can be written, if it has none yet. */
void draft_add_parent(struct sandbox_draft *draft);

/* system_secrets.c: adds a settings file without its logins. */
void settings_redact(struct buf *out, struct span text);
