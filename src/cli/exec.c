/* ringfort shell: one more command in a running sandbox. */
#include "cli/choose.h"
#include "cli/output.h"
#include "cli/summary.h"
#include "launch/control.h"
#include "launch/terminal/console.h"
#include "lib/base/path.h"
#include "lib/policy/environment.h"
#include "proto/job.h"

static int run_shell(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    if (choose_running(context, args_word(args), &workspace, err) < 0) {
        return error_code(err);
    }
    AUTO_CLOSE int channel = control_attach(workspace.fd, err);
    struct event_base *events = channel < 0 ? NULL : events_new();
    if (!events) {
        return channel < 0 ? channel : error_errno(err, "cannot start the event loop");
    }
    struct variables env = {0};
    struct job job = {.cwd = ""};
    struct job_outcome outcome;
    struct identity spare = {.uid = (uid_t)-1};
    best_effort(geteuid() == 0 && identity_find_spare(&spare));
    variables_add_terminal(context->arena, &env);
    job.env = variables_to_strings(context->arena, &env);
    AUTO_CLOSE int record_fd = open_regular_beneath(workspace.fd, "lock");
    AUTO_JSON json_t *record = store_read_run(record_fd);
    strings_add(context->arena, &job.argv, json_get_text(record, "shell", sandbox_shell()));
    struct strings readable = {0};
    strings_add(context->arena, &readable,
                path_join(context->arena, context->places.config, CATALOG_FOLDER));
    int r = console_run(events, channel, &job, spare.uid, &readable, NULL, NULL, &outcome, err);
    event_base_free(events);
    if (r == -EPIPE) {
        return error_set(err, r, "the run in %s has ended, and this shell with it", workspace.name);
    }
    summary_of_exec_error(context, job.argv.items[0], outcome.exec_error);
    return r < 0 ? r : outcome.status;
}

const struct command command_shell = {
    "shell",          "[NAME]",       "Open a shell in a running sandbox, under the same rules",
    "ringfort shell", .max_words = 1, .run = run_shell,
};
