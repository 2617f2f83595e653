/* A run's steps on its project, which ringfort-workspace carries out: before the command, and
 * after it. The same helper watches meanwhile, and makes the project safe if ringfort is killed. */
#pragma once

#include "proto/plan.h"
#include "workspace/client/context.h"
#include "workspace/client/helper.h"

/* A private repository. Its mounts have been checked against the repository. */
struct work_repo {
    struct repository repository;
    const char *live; /* real */
    const char *place;
    struct confined_mounts parts;
};

struct work_tree {
    const char *path;
    bool in_place;
    bool is_grant;
    struct strings read_only;
    struct strings hidden;
    LIST_OF(struct work_repo) repos;
};

struct work {
    /* Given, with the workspace's project and `distrusted`. */
    const struct context *context;
    const struct policy *policy;
    const char *policy_file; /* that --policy named, or NULL */
    bool split;
    const char *agent; /* its name, or NULL for a plain command */
    bool quiet;
    bool held;            /* the command gets a terminal, whatever our own streams are */
    struct strings local; /* as in struct run_settings */

    bool dry; /* nothing has been prepared, and the project stands in for its copy */
    struct workspace workspace; /* open, but it is the helper that holds the lock */
    struct workspace_helper helper;
    struct work_tree project;
    LIST_OF(struct work_tree) grants;
    /* For the supervisor, as one more connection. Only the helper's spawner has the other end. */
    int api_fd;
    uint8_t exit_code; /* given before work_conclude */
    bool reviewed;
    bool wrote_beside; /* these two as in struct run_end */
    const char *conversation;
    struct work_report report; /* of all the repositories */

    /* Each of these has a workspace, a policy, a helper and a `project` of its own. */
    LIST_OF(struct work *) also;
    LIST_OF(struct work *) dormant; /* copies from earlier runs, which this one does not show */
    int lifeline_fd;                /* readable once the helper of any has ended; or zero */
};

/* Before it is prepared: has the repository at a real path copied too, under its own policy. */
MUST_CHECK int work_add_also(struct work *work, const char *path, const struct policy *policy,
                             struct error *err);
/* The project's work or another repository's, whichever holds the real path; or NULL. */
const struct work *work_holding(const struct work *work, const char *real);

/* Locks the sandbox, finishes what a killed run or apply left, and brings the copy, or in place the
 * private repositories, up to date. `name` is NULL for a default sandbox. */
MUST_CHECK int work_prepare(struct work *work, const char *name, struct error *err);
/* The same without the other repositories. */
MUST_CHECK int work_prepare_project(struct work *work, const char *name, struct error *err);
/* Sets the folders that the policy has the sandbox write directly, and those that it closes. */
void work_add_grants(const struct work *work, struct run_settings *settings);

/* These four only look. The type and permissions of what the copy has at `path`, or zero. A dry
 * run knows just the folders. */
mode_t work_mode_in_copy(const struct work *work, const char *path);
/* Whether nothing is at `path` in the copy, and nothing is in the way of a folder there. */
bool work_copy_lacks(const struct work *work, const char *path);
/* Where to look now for what will be at a real path: itself, unless it is in a dry run's copy. */
NOT_NULL const char *work_present_path(const struct work *work, const char *real);
/* Whether the sandbox has taken this tool file over, and it lacks one of the seed's addresses. */
bool work_is_outdated(const struct work *work, const char *home, const struct seed *seed);

/* Has seeds carried out. If the request then has `contents`, the helper needs those first. */
MUST_CHECK int work_seed(struct work *work, struct seed_request *request, int contents_fd,
                         struct error *err);
/* Just before the command starts: records the run, and rearms the repositories that the sandbox
 * wrote. `shell` is an image's, or NULL. */
MUST_CHECK int work_begin(struct work *work, const struct plan *plan, const char *command,
                          const char *shell, struct error *err);
/* Whatever became of the command: disarms those again, and reviews the copy. In place and under
 * write grants, it also quarantines what has appeared, and syncs git's work back. */
MUST_CHECK int work_conclude(struct work *work, struct error *err);
void work_clear(struct work *work);
