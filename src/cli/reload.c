/* ringfort policy reload. */
#include "cli/choose.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "launch/control.h"

static int run_reload(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_BUF struct buf answer = {0};
    int pid = choose_running(context, args_word(args), &workspace, err);
    int r = pid < 0 ? pid : control_change(workspace.fd, BROKER_RELOAD, "", &answer, err);
    if (r < 0) {
        int status = reply_failure(args, r == -ESRCH || r == -EPERM ? EXIT_NO : EXIT_UNSURE, err);
        if (pid >= 0) {
            say("the run in %s keeps the rules that it had", workspace.name);
        }
        return status;
    }
    struct strings lines = strings_split(context->arena, buf_string(&answer), "\n");
    const char *summary = lines.len > 0 ? lines.items[0] : "";
    struct strings waiting = strings_of(context->arena, lines.len > 0 ? &lines.items[1] : NULL);
    say("reloaded %s: %s", workspace.name, summary);
    if (waiting.len > 0) {
        say("changed, but not in force until the next run: %s",
            strings_join(context->arena, &waiting, ", "));
    }
    return reply(args, EXIT_YES,
                 json_pack("{ss so so}", "sandbox", workspace.name, "summary", json_text(summary),
                           "next_run", json_texts(&waiting)),
                 err);
}

const struct command command_policy_reload = {
    "policy reload",
    "[NAME] [--json]",
    "Give a running sandbox the network rules that its policy files hold now",
    "ringfort policy reload",
    json_option_alone,
    .max_words = 1,
    .run = run_reload,
};
