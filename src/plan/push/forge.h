/* What `setup --with push` allows at the host of a project's remote. */
#pragma once

#include "lib/base/json.h"
#include "plan/push/remote.h"

/* Else each of its commands may call gitlab.com. */
#define GLAB_QUIET "GLAB_CHECK_UPDATE=false GLAB_SEND_TELEMETRY=false"

struct forge_access {
    const char *home;
    struct git_remotes remotes; /* not empty */
    bool uses_lfs;
    bool has_token; /* in the environment or the store, so no program is asked for it */
};

/* Such as GIT_TOKEN_GITHUB_COM. No two hosts have the same. */
NOT_NULL const char *forge_token_variable(struct arena *arena, const struct git_remote *remote);
/* The policy that lets a sandbox fetch, push its own branches and, on GitHub and GitLab, open a
 * pull request and read issues and checks. */
json_t *forge_policy(struct arena *arena, const struct forge_access *access);
