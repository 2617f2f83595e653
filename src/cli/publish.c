/* ringfort publish. */
#include "cli/choose.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "launch/control.h"

static int run_publish(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_BUF struct buf answer = {0};
    struct port_links links = {0};
    if (policy_add_port(context->arena, &links, args_word(args), "ringfort publish", err) < 0) {
        return error_code(err);
    }
    int r = choose_running(context, args->words.items[1], &workspace, err);
    if (r >= 0) {
        r = control_operation(workspace.fd, BROKER_PUBLISH, args_word(args), &answer, err);
    }
    if (r == -ESRCH || r == -EADDRINUSE || r == -EACCES || r == -EPERM) {
        return reply_failure(args, EXIT_NO, err);
    }
    if (r < 0) {
        return r;
    }
    say("localhost:%u leads to port %u inside %s, until its run ends", links.items[0].outer,
        links.items[0].inner, workspace.name);
    return reply(args, EXIT_YES,
                 json_pack("{ss si si}", "sandbox", workspace.name, "host", links.items[0].outer,
                           "inside", links.items[0].inner),
                 err);
}

const struct command command_publish = {
    "publish",
    "PORT [NAME] [--json]\n       ringfort publish HOST-PORT:PORT [NAME]",
    "Let the host's loopback reach a server in a running sandbox",
    "ringfort publish 3000",
    json_option_alone,
    .min_words = 1,
    .max_words = 2,
    .run = run_publish,
};
