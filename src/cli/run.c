/* ringfort run. */
#include "cli/choose.h"
#include "cli/output.h"

#include "broker/setup/setup.h"
#include "cli/acp.h"
#include "cli/dry_run.h"
#include "cli/paste.h"
#include "cli/summary.h"
#include "launch/bell.h"
#include "launch/control.h"
#include "lib/base/path.h"
#include "lib/policy/environment.h"
#include "plan/host/tool_roots.h"
#include "plan/planner.h"

#include "cli/attach.h"
#include "cli/epilogue.h"
#include "cli/reply.h"
#include "cli/setup.h"
#include "lib/policy/terminal.h"
#include "tools/verify/preflight/preflight.h"

#define COMMAND_SHOWN_MAX 200

static int read_flags(const struct context *context, const struct args *args, struct policy *flags,
                      struct error *err)
{
    AUTO_FREE char *current = getcwd(NULL, 0);
    struct path_bases bases = {context->places.home, current ? current : "/"};
    flags->mode = args_has(args, "--in-place") ? MODE_IN_PLACE : MODE_UNSET;
    list_each (option, args->options) {
        int r = 0;
        if (str_equal(option->name, "--allow-host")) {
            r = policy_add_host(flags, option->value, option->name, err);
        } else if (str_equal(option->name, "--read") || str_equal(option->name, "--write")) {
            r = policy_add_file(flags, option->value,
                                str_equal(option->name, "--read") ? FILE_READ : FILE_WRITE, &bases,
                                option->name, err);
        } else if (str_equal(option->name, "--also")) {
            r = policy_add_also(flags, option->value, &bases, option->name, err);
        } else if (words_contain(WORDS("--publish", "--host-port"), option->name)) {
            bool outward = str_equal(option->name, "--publish");
            r = policy_add_port(flags->arena, outward ? &flags->published : &flags->host_ports,
                                option->value, option->name, err);
        }
        if (r < 0) {
            error_prefix(err, "%s", option->name);
            return r;
        }
    }
    return 0;
}

/* The folders that are still read once the command has ended. */
static struct strings for_summary(const struct context *context, const char *sandbox)
{
    struct strings folders = {0};
    strings_extend(
        context->arena, &folders,
        WORDS(path_join(context->arena, context->places.config, CATALOG_FOLDER), sandbox));
    return folders;
}

/* `ringfort team login` tells each run, but cannot reach one that is still being planned. */
static void join_new_team(const struct context *context, const struct plan *plan, int sandbox_fd)
{
    AUTO_BUF struct buf answer = {0};
    struct error ignored;
    best_effort(!plan->in_team && faccessat(context->places.state_fd, TEAM_FOLDER, F_OK, 0) == 0 &&
                control_change(sandbox_fd, BROKER_TEAM, "", &answer, &ignored));
}

static int attend(struct planner *planner, const struct plan *plan, struct launch *launch,
                  struct acp_run *acp, struct error *err)
{
    launch->lifeline_fd =
        planner->work.lifeline_fd ? planner->work.lifeline_fd : planner->work.helper.channel;
    struct strings readable = for_summary(planner->context, planner->work.workspace.path);
    launch->readable_folders = &readable;
    const struct paste_rules rules = {planner, plan};
    struct paste paste = paste_for_run(&rules);
    launch->paste = paste.folder ? &paste : NULL;
    struct terminal_bell bell;
    terminal_bell_init(&bell, launch);
    if (launch->holder && launch->holder->starts_detached) { /* nobody is there to turn a page */
        job_add_defaults(launch->arena, &launch->job.env, WORDS("PAGER=cat", "GIT_PAGER=cat"));
    }
    acp_attend(acp, planner, plan, launch);
    int r = launch_attach(launch, err);
    launch_finish(launch);
    acp_leave(acp);
    terminal_bell_clear(&bell);
    launch->readable_folders = NULL;
    launch->paste = NULL;

    if (launch->outcome.log_failure) {
        notify(planner->context->alarm,
               "the network was cut, since the log in %s cannot be written: %s",
               planner->work.workspace.path, strerror(-launch->outcome.log_failure));
    }
    return r;
}

static int open_holder(const struct planner *planner, struct holder *holder, struct error *err)
{
    const struct context *context = planner->context;
    const struct workspace *workspace = &planner->work.workspace;
    holder->sandbox = workspace->name;
    holder->alarm = context->alarm;
    holder->screen_program = path_join(
        context->arena, path_parent(context->arena, context->places.gateway), SCREEN_PROGRAM_NAME);
    holder->detach_key = policy_detach_key(&planner->policy);
    holder->hangup_detaches = planner->policy.hangup_detaches == SWITCH_ON;
    return holder_open(holder, workspace->fd, err);
}

static int execute(struct planner *planner, const struct epilogue *epilogue,
                   const struct plan *plan, const struct launch_keys *keys, struct launch *launch,
                   struct acp_run *acp, struct error *err)
{
    const struct context *context = planner->context;

    int r = launch_start(launch, &context->places, plan, keys, err);
    keyring_clear(&planner->keyring);
    if (r < 0) {
        return r;
    }
    epilogue_tell_start(epilogue, planner->work.workspace.name);
    if (launch->started.uncaptured < 0) {
        notify(context->alarm,
               "nftables cannot be used here (%s), so only programs that heed https_proxy reach "
               "the allowed hosts; for the others, try: " NETWORK_CAPTURE_REMEDY,
               strerror(-launch->started.uncaptured));
    }
    best_effort(api_send(launch->api_fd, API_CONNECT, API_NOTHING, planner->work.api_fd));
    fd_close(&planner->work.api_fd);
    list_each (other, planner->work.also) {
        best_effort(api_send(launch->api_fd, API_CONNECT, API_NOTHING, (*other)->api_fd));
        fd_close(&(*other)->api_fd);
    }
    const char *command = arena_printf(context->arena, "%.*s", COMMAND_SHOWN_MAX,
                                       strings_join(context->arena, &planner->options.argv, " "));
    struct plan sides = *plan; /* an MCP server's home holds no work */
    sides.sandboxes.len = plan_sandboxes_at_start(plan);
    if ((launch->holder && open_holder(planner, launch->holder, err) < 0) ||
        work_begin(&planner->work, &sides, command, planner->image ? planner->image->shell : NULL,
                   err) < 0) {
        return error_code(err);
    }
    struct error later;
    join_new_team(context, plan, planner->work.workspace.fd);
    r = attend(planner, plan, launch, acp, err);
    planner->work.exit_code = (uint8_t)(r < 0 ? EXIT_RUN_FAILED : launch->result.status);
    int concluded = work_conclude(&planner->work, &later);
    if (concluded < 0 && (r == 0 || concluded == -EPIPE)) {
        *err = later;
    }
    return MIN(r, concluded);
}

/* As soon as the policy says where a sandbox can write, and again once the agent has added to it.
 */
static void withdraw_roots(const struct planner *planner)
{
    tool_roots_withdraw(planner->context->arena, &planner->work.workspace.distrusted,
                        planner->context->notifier);
}

static int make_plan(struct planner *planner, struct epilogue *epilogue, struct plan *out_plan,
                     struct launch_keys *out_keys, struct error *err)
{
    bool dry = planner->options.dry;
    if (planner_read_policy(planner, err) < 0 ||
        epilogue_prepare(epilogue, &planner->base.policy, err) < 0) {
        return error_code(err);
    }
    withdraw_roots(planner);
    if ((planner->agent && setup_before_run(planner, err) < 0) ||
        planner_find_keys(planner, err) < 0 ||
        epilogue_prepare(epilogue, &planner->policy, err) < 0) {
        return error_code(err);
    }
    withdraw_roots(planner);
    if ((planner->policy.preflight == SWITCH_ON && !dry && preflight_check(planner, err) < 0) ||
        planner_prepare(planner, err) < 0 ||
        planner_compile(planner, out_plan, out_keys, err) < 0) {
        return error_code(err);
    }
    return dry ? 0 : planner_seed(planner, out_plan, err);
}

static struct run_options read_options(const struct context *context, const struct args *args,
                                       const char *name)
{
    struct run_options options = {
        .argv = args->words,
        .name = name,
        .policy_file = args_value(args, "--policy"),
        .boundary_file = args_value(args, "--boundary"),
        .login = args_value(args, "--login"),
        .image_ref = args_value(args, "--image"),
        .flags.arena = context->arena,

        .split = args_has(args, "--split") || args_has(args, "--context-mode"),
        .context_mode = args_has(args, "--context-mode"),
        .dry = args_has(args, "--dry-run"),
        .acp = args_has(args, "--acp"),
    };
    list_each (option, args->options) {
        if (str_equal(option->name, "--env-file")) {
            strings_add(context->arena, &options.env_files, option->value);
        } else if (words_contain(WORDS("--env", "-e"), option->name)) {
            strings_add(context->arena, &options.env_words, option->value);
        }
    }
    return options;
}

static void summarise(const struct planner *planner, const struct args *args,
                      const struct launch *launch)
{
    bool is_kept = !args_has(args, "--rm"); /* or else the removal tells of the work */
    summary_of_exec_error(planner->context, args_word(args), launch->result.exec_error);
    if (launch->outcome.fault) {
        say("%s", launch->outcome.fault);
    }
    if (!planner->work.quiet) {
        summary_of_network(&planner->work.workspace, &launch->outcome,
                           boundary_of_team(&planner->boundary) != NULL, is_kept);
    }
    if (is_kept && planner->work.reviewed && !launch->result.exec_error) {
        summary_of_work(&planner->work);
    }
    if (is_kept) {
        summary_of_conversation(planner, args);
    }
}

static int plan_and_run(const struct context *context, const struct args *args,
                        struct holder *holder, struct epilogue *epilogue, struct error *err)
{
    if (reply_is_json(args) && !args_has(args, "--dry-run") && !args_has(args, "--detach")) {
        error_fill(err, -EINVAL, false,
                   "a run's standard output is its command's, so it has no room for JSON");
        return error_remedy(err, "--result FILE writes what became of the run");
    }
    AUTO(acp_clear) struct acp_run acp = {0};
    if (args_has(args, "--acp") && !args_has(args, "--dry-run")) {
        if (acp_begin(&acp, context, args, err) < 0) {
            return error_code(err);
        }
        context = &acp.context;
    }
    struct run_options options = read_options(context, args, epilogue_choose_name(epilogue));
    AUTO(planner_clear)
    struct planner planner = {context, options, .work.policy_file = options.policy_file,
                              .work.quiet = args_has(args, "--quiet"), .work.held = holder};
    struct plan plan;
    struct launch_keys keys;
    AUTO(launch_clear)
    struct launch launch = {context->arena, context->notifier, .alarm = context->alarm,
                            .topics = options.acp ? TOPIC_RECORDS : 0, .holder = holder};
    if (!options.dry) {
        helper_begin(&planner.work.helper, context);
        launch_prefork(&launch, &context->places);
    }
    if (read_flags(context, args, &planner.options.flags, err) < 0 ||
        make_plan(&planner, epilogue, &plan, &keys, err) < 0) {
        acp_fail(&acp, err);
        return error_code(err);
    }
    if (options.dry) {
        return dry_run_print(args, &plan, &planner, err);
    }
    const struct workspace *workspace = &planner.work.workspace;
    struct broker_setup setup = {workspace->project.name,
                                 planner.sources,
                                 planner.boundary,
                                 planner.policy,
                                 workspace->distrusted,
                                 .quiet = planner.work.quiet,
                                 .has_terminal = holder || options.acp};
    if (broker_add_to_plan(context, &setup, workspace->fd, &plan, err) < 0 ||
        execute(&planner, epilogue, &plan, &keys, &launch, &acp, err) < 0) {
        acp_fail(&acp, err);
        return error_code(err);
    }
    summarise(&planner, args, &launch);
    return launch.result.status;
}

static int run_to_the_end(const struct context *context, const struct args *args,
                          struct holder *holder, struct error *err)
{
    struct epilogue epilogue = {context, .args = args};
    int r = plan_and_run(context, args, holder, &epilogue, err);
    int status =
        r >= 0 ? r : reply_failure(args, r == AGENT_NOT_INSTALLED ? 127 : EXIT_RUN_FAILED, err);
    return epilogue_finish(&epilogue, status, r < 0 ? err : NULL);
}

static int run_run(const struct context *context, const struct args *args, struct error *err)
{
    return attach_to_new_run(context, args, run_to_the_end, err);
}

const struct command command_run = {
    "run",
    "[OPTION...] AGENT [ARG...]\n       ringfort run [OPTION...] -- COMMAND [ARG...]",
    "Run an agent or a command in a sandbox, on a copy of the project",
    "ringfort run --allow-host docs.python.org claude",
    (const struct option_spec[]){
        {"--policy", "FILE", "use this policy in place of the project's ringfort.yaml"},
        {"--name", "NAME", "use this sandbox, and make it if need be"},
        {"--detach", NULL, "return once the command has started; `ringfort attach` shows it"},
        {"--in-place", NULL, "work on the project itself, not on a copy"},
        {"--also", "REPOSITORY", "work on a copy of this repository too, at its real path"},
        {"--quiet", NULL, "say nothing but errors and quarantines"},
        {"--allow-host", "HOST[:PORT]", "allow GET, HEAD and OPTIONS to a host"},
        {"--read", "PATH", "show a host path, read-only"},
        {"--write", "PATH", "show a host path, writable"},
        {"--publish", "PORT", "let the host's loopback reach a server inside; or HOST:INSIDE"},
        {"--host-port", "PORT", "let the sandbox reach a port on the host's loopback"},
        {"--env", "NAME[=VALUE]", "set a variable, or pass yours in"},
        {"-e", "NAME[=VALUE]", "the same as --env"},
        {"--env-file", "FILE", "set variables, and give keys their values, from a dotenv file"},
        {"--login", "NAME",
         "the agent's credential: key, host (your subscription), inside (it signs in) or another"},
        {"--boundary", "FILE", "run only if the policy lies within this one"},
        {"--split", NULL, "run the agent's shell commands in a sandbox of their own"},
        {"--context-mode", NULL, "--split, for the code that the context-mode plugin runs too"},
        {"--image", "REF", "take the system from a Podman or Docker image, an archive or a folder"},
        {"--acp", NULL, "speak the Agent Client Protocol with the editor that starts this"},
        {"--result", "FILE", "when the run has ended, write its exit code and its work as JSON"},
        {"--patch", "FILE", "when the run has ended, write its work as a patch for `git apply`"},
        {"--rm", NULL,
         "use a new sandbox, and remove it at the end; `ringfort restore` undoes that"},
        {"--dry-run", NULL, "print the command, environment, mounts and rules; start nothing"},
        {"--json", NULL, "with --dry-run or --detach: print JSON"},
        {0},
    },
    .min_words = 1,
    .max_words = SIZE_MAX,
    .takes_command = true,
    .run = run_run,
};
