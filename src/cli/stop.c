/* ringfort stop. */
#include "cli/choose.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "launch/control.h"
#include "lib/base/clock.h"

#include <signal.h>

#define STOP_WAIT_MS 30000
#define STOP_POLL_US 10000

static int run_stop(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    int pid = choose_running(context, args_word(args), &workspace, err);
    if (pid == -ESRCH) {
        *err->remedy = '\0'; /* it tells how to start one */
        return reply_failure(args, EXIT_NO, err);
    }
    if (pid < 0 || control_stop(workspace.fd, err) < 0) {
        return error_code(err);
    }
    best_effort(pid > 0 && kill(pid, SIGCONT)); /* it may have been suspended with Ctrl-Z */
    for (int64_t until_ms = clock_monotonic_ms() + STOP_WAIT_MS;
         workspace_lock(&workspace, err) < 0;) {
        if (err->code != -EBUSY || clock_monotonic_ms() > until_ms) {
            return error_remedy(err, "its supervisor is process %d", pid);
        }
        usleep(STOP_POLL_US);
    }
    say("stopped %s; its work is kept", workspace.name);
    return reply(args, EXIT_YES, json_pack("{ss}", "sandbox", workspace.name), err);
}

const struct command command_stop = {
    "stop",          "[NAME] [--json]", "End a running sandbox's command, and keep its work",
    "ringfort stop", json_option_alone, .max_words = 1,
    .run = run_stop,
};
