/* The project's own remotes, as they are reached over HTTPS. */
#pragma once

#include "lib/policy/policy.h"
#include "workspace/store/project.h"

struct git_remote {
    const char *ssh_url; /* as git inside has it; NULL if it is written with https:// */
    struct endpoint endpoint;
    const char *authority; /* the host, and the port unless it is 443 */
    const char *path;      /* such as /me/app.git, with no byte that a pattern or a shell acts on */
    const char *default_branch; /* what REMOTE/HEAD names, or "main"; only of the first */
};

struct git_remotes {
    struct git_remote items[2];
    size_t len;
};

/* First the one to push to: remote.pushDefault, `origin`, or the only one. For a fork, then the one
 * that it was made from, on the same host: `upstream`, or `origin`. Empty if the first has no SSH
 * or HTTPS address. */
struct git_remotes remotes_find(struct arena *arena, const struct project *project);
