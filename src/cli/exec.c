/* ringfort exec and ringfort shell: one more command in a running sandbox. Runs in ringfort, which
 * confines itself before it reads what the command prints. */
#include "cli/exec.h"

#include "cli/choose.h"
#include "cli/exec_keys.h"
#include "cli/output.h"
#include "cli/summary.h"
#include "launch/control.h"
#include "launch/terminal/console.h"
#include "lib/base/path.h"
#include "lib/policy/environment.h"
#include "proto/job.h"

struct exec_target exec_target_of(struct arena *arena, int sandbox_fd)
{
    struct identity spare = {.uid = (uid_t)-1};
    best_effort(geteuid() == 0 && identity_find_spare(&spare));
    AUTO_CLOSE int record_fd = open_regular_beneath(sandbox_fd, "lock");
    AUTO_JSON json_t *record = store_read_run(record_fd);
    const char *shell = json_copy_text(arena, record, "shell");
    return (struct exec_target){shell ? shell : sandbox_shell(),
                                json_get_name(arena, json_object_get(record, "place")), spare.uid};
}

/* The locale and the time zone stay the run's, whose policy may have set them. */
static struct strings describe_terminal(struct arena *arena)
{
    struct variables all = {0};
    struct strings env = {0};
    variables_add_terminal(arena, &all);
    list_each (variable, all) {
        if (!str_starts(variable->name, "L") && !str_starts(variable->name, "TZ")) {
            strings_printf(arena, &env, "%s=%s", variable->name, variable->value);
        }
    }
    return env;
}

static int attend(const struct context *context, const struct workspace *workspace, uid_t owner,
                  struct job *job, const char *what, struct error *err)
{
    AUTO_CLOSE int channel = control_attach(workspace->fd, err);
    struct event_base *events = channel < 0 ? NULL : events_new();
    if (!events) {
        return channel < 0 ? channel : error_errno(err, "cannot start the event loop");
    }
    struct job_outcome outcome;
    struct strings readable = strings_of(
        context->arena, WORDS(path_join(context->arena, context->places.config, CATALOG_FOLDER)));
    exec_keys_wipe_variables();
    int r = console_run(events, channel, job, owner, &readable, NULL, NULL, &outcome, err);
    event_base_free(events);
    if (r == -EPIPE) {
        return error_set(err, r, "the run in %s has ended, and this %s with it", workspace->name,
                         what);
    }
    if (outcome.exec_error == ENOENT) {
        say("%s: command not found in the sandbox, or its interpreter is not", job->argv.items[0]);
    } else {
        summary_of_exec_error(context, job->argv.items[0], outcome.exec_error);
    }
    return r < 0 ? r : outcome.status;
}

static int run_shell(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    if (choose_running(context, args_word(args), &workspace, err) < 0) {
        return error_code(err);
    }
    struct exec_target target = exec_target_of(context->arena, workspace.fd);
    struct job job = {strings_of(context->arena, WORDS(target.shell)),
                      describe_terminal(context->arena), .cwd = ""};
    return attend(context, &workspace, target.owner, &job, "shell", err);
}

const struct command command_shell = {
    "shell",          "[NAME]",       "Open a shell in a running sandbox, under the same rules",
    "ringfort shell", .max_words = 1, .run = run_shell,
};

/* A script's command must not land in whichever sandbox was started last. */
static int refuse_to_guess(const struct workspace *workspace, struct error *err)
{
    struct strings names = {0};
    struct sandbox_entries entries = store_list(workspace->arena, &workspace->store);
    list_each (entry, entries) {
        if (entry->running) {
            strings_add(workspace->arena, &names, entry->name);
        }
    }
    if (names.len < 2) {
        return 0;
    }
    strings_sort(&names);
    error_fill(err, -EINVAL, false, "several sandboxes are running: %s",
               strings_join(workspace->arena, &names, ", "));
    return error_remedy(err, "name one: `ringfort exec %s -- COMMAND`", names.items[0]);
}

/* One that has stopped is not started, since its rules came from the options of its run. */
static int choose_target(const struct context *context, const char *name,
                         struct workspace *workspace, struct error *err)
{
    int r = choose_running(context, name, workspace, err);
    if (r == -ESRCH) {
        const char *option = name ? arena_printf(context->arena, " --name %s", name) : "";
        return error_remedy(err,
                            "`ringfort run%s -- COMMAND` runs one command there, and "
                            "`ringfort run%s --detach -- sleep infinity` keeps it running",
                            option, option);
    }
    return r < 0 ? r : !name && workspace->store.has_several ? refuse_to_guess(workspace, err) : 0;
}

static int run_exec(const struct context *context, const struct args *args, struct error *err)
{
    struct arena *arena = context->arena;
    if (args->paths.len == 0) {
        error_fill(err, -EINVAL, false, "the command is missing; it comes after `--`");
        return error_remedy(err, "usage: ringfort exec %s", command_exec.operands);
    }
    struct strings settings = choose_values(arena, args, "--env");
    list_each (setting, settings) {
        if (**setting == '=' || !strchr(*setting, '=')) {
            return error_set(err, -EINVAL, "--env takes NAME=VALUE");
        }
    }
    AUTO_WORKSPACE struct workspace workspace = {0};
    if (choose_target(context, args_word(args), &workspace, err) < 0) {
        return error_code(err);
    }
    struct exec_target target = exec_target_of(arena, workspace.fd);
    struct job job = {args->paths, describe_terminal(arena), .cwd = ""};
    if (exec_keys_mask(arena, workspace.fd, &job.argv, &settings, err) < 0) {
        return error_code(err);
    }
    if (*target.project) {
        job.cwd = path_join(arena, target.project, workspace.project.subfolder);
        strings_printf(arena, &job.env, "PWD=%s", job.cwd);
    }
    strings_extend(arena, &job.env, settings.items);
    int r = attend(context, &workspace, target.owner, &job, "command", err);
    if (r == -ENOENT && strstr(err->what, job.cwd)) {
        return error_remedy(err, "that folder is not in the sandbox; go to one that is");
    }
    return r;
}

const struct command command_exec = {
    "exec",
    "[NAME] [OPTION...] -- COMMAND [ARG...]",
    "Run a command in a running sandbox, under the same rules",
    "ringfort exec -- npm test",
    (const struct option_spec[]){
        {"--env", "NAME=VALUE", "set a variable for this command"},
        {0},
    },
    .max_words = 1,
    .takes_command = true,
    .takes_paths = true,
    .run = run_exec,
};
