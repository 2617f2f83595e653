/* `ringfort run --acp`: puts the filter between our standard streams and the editor, and has it
 * tell the person what the run has to say. Until acp_begin, the other calls do nothing. */
#pragma once

#include "cli/args.h"

#include "launch/launch.h"
#include "plan/planner.h"

struct acp_run {
    struct context context; /* the caller's, with notifiers that reach the editor too */
    struct notifier notifier;
    pid_t filter;
    int control_fd;
    const char *end; /* what the editor's last requests are told */

    struct launch *launch;
    const char *sandbox;
    bool asked_to_end;
    struct event *from_filter;
    struct event *grace;
};

/* Before anything else is started, since that would share the editor's pipes. */
MUST_CHECK int acp_begin(struct acp_run *acp, const struct context *context,
                         const struct args *args, struct error *err);
/* These two go around launch_attach. It takes over the launch's events, among which must be
 * TOPIC_RECORDS. */
void acp_attend(struct acp_run *acp, const struct planner *planner, const struct plan *plan,
                struct launch *launch);
void acp_leave(struct acp_run *acp);
/* The editor's requests will fail in these words. */
void acp_fail(struct acp_run *acp, const struct error *err);
/* Waits until the filter has passed on the rest. */
void acp_clear(struct acp_run *acp);
