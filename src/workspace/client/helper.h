/* ringfort's side of ringfort-workspace: see proto/workspace.h. An answer has its schema's shape,
 * and nothing else can be relied on. Its text may be a sandbox's. */
#pragma once

#include "lib/base/fs.h"
#include "lib/state/context.h"
#include "proto/workspace.h"
#include "workspace/store/workspace.h"

/* Zero at first. */
struct workspace_helper {
    const struct context *context;
    pid_t pid;
    int channel;
    int file; /* that came with the latest answer, if any did; a caller may take it */
    const char *project;
    struct strings distrusted;  /* no signing program is taken from these folders */
    const char *label;          /* of another repository, for what its helper says; or NULL */
    bool is_joint;              /* helper_ask then returns 1 if it waits with REPLY_READY */
    struct helper_group *group; /* see group.h; or NULL */
};

/* The part of our environment that it gets, which holds no key. */
struct strings helper_passed_variables(struct arena *arena);
/* Optional, before the session is known. helper_open reports whatever fails. */
void helper_begin(struct workspace_helper *helper, const struct context *context);
/* The workspace's store is open. A failure in the helper comes with the first call. */
MUST_CHECK int helper_open(struct workspace_helper *helper, const struct context *context,
                           const struct workspace *workspace, enum workspace_scope scope,
                           const char *sandbox, struct error *err);
/* The same for a run. `api_fd` will be a connection to its supervisor. */
MUST_CHECK int helper_open_run(struct workspace_helper *helper, const struct context *context,
                               const struct workspace *workspace, const char *sandbox,
                               const struct run_settings *settings, int api_fd, struct error *err);
/* Passes notices on while it waits. The answer lies in the context's arena. */
MUST_CHECK int helper_call(struct workspace_helper *helper, enum workspace_verb verb,
                           const void *request, void *out_answer, struct error *err);
/* The same, with a file for the helper to read, unless `fd` is negative. */
MUST_CHECK int helper_call_with(struct workspace_helper *helper, enum workspace_verb verb,
                                const void *request, int fd, void *out_answer, struct error *err);
/* The same to this helper alone, and not to its group. */
MUST_CHECK int helper_ask(struct workspace_helper *helper, enum workspace_verb verb,
                          const void *request, int fd, void *out_answer, struct error *err);
/* Waits until it has ended, and so has let go of the sandbox. */
void helper_close(struct workspace_helper *helper);
#define AUTO_WORKSPACE_HELPER AUTO(helper_close)
