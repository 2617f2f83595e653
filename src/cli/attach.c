/* See attach.h. What a holder has stored was partly a sandbox's choice, and the workspace helper
 * can write those files too, so they are printed without control characters. */
#include "cli/attach.h"

#include "cli/choose.h"
#include "cli/output.h"
#include "cli/reply.h"
#include "launch/holder/client.h"
#include "lib/base/fs.h"
#include "lib/base/process.h"
#include "lib/base/text.h"

#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define POLL_MS 200
#define EXIT_MS 10000
#define EXIT_RUN_LEFT (128 + SIGTSTP) /* as after Ctrl-Z: `run ... && next` must not go on */

static void print_stored(const struct holder_files *files, enum holder_file which, int to_fd)
{
    AUTO_BUF struct buf text = {0};
    AUTO_BUF struct buf plain = {0};
    best_effort(lseek(files->fds[which], 0, SEEK_SET) ||
                read_all(files->fds[which], HOLDER_FILE_BYTES_MAX, &text));
    text_add_plain_lines(&plain, buf_span(&text));
    best_effort(write_all(to_fd, buf_span(&plain)));
}

static int explain_killed(const struct holder_client *client, struct error *err)
{
    error_fill(err, -ECANCELED, false, "the run in %s was killed, and left no exit code",
               client->sandbox);
    return error_remedy(err, "its work is kept: `ringfort status %s`", client->sandbox);
}

/* Waits until the run has been concluded, tells of it, and returns its exit code. */
static int await_end(const struct holder_client *client, bool with_output, bool with_messages,
                     struct error *err)
{
    int r = holder_await(&client->files);
    if (r < 0) {
        return error_cause(err, r, "cannot wait for the run in %s", client->sandbox);
    }
    if (with_output) {
        print_stored(&client->files, HOLDER_FILE_OUTPUT, STDOUT_FILENO);
    }
    if (with_messages) {
        print_stored(&client->files, HOLDER_FILE_MESSAGES, STDERR_FILENO);
    }
    /* Unlike the stored code, this one is there on a full disk too. */
    int status;
    if (client->child && TEMP_FAILURE_RETRY(waitpid(client->child, &status, 0)) > 0 &&
        WIFEXITED(status)) {
        return WEXITSTATUS(status);
    }
    struct holder_state state = holder_state_read(&client->files);
    return state.ended ? state.exit_code : explain_killed(client, err);
}

static void say_ways_back(const struct holder_client *client)
{
    say_more("`ringfort attach %s` shows it, and `ringfort stop %s` ends it", client->sandbox,
             client->sandbox);
}

static int attend(struct holder_client *client, struct error *err)
{
    int end = client_attach(client, err);
    if (end == CLIENT_UNSEEN || end == CLIENT_ENDED) {
        return await_end(client, end == CLIENT_UNSEEN, true, err);
    }
    if (end < 0) {
        return end;
    }
    say("%s; the run in %s goes on",
        end == CLIENT_REPLACED ? "another terminal has attached" : "detached", client->sandbox);
    say_ways_back(client);
    return client->signal ? 128 + client->signal : client->child ? EXIT_RUN_LEFT : EXIT_YES;
}

static int tell_of_start(const struct args *args, const struct holder_client *client,
                         struct error *err)
{
    if (client_await_running(client) != CLIENT_RUNNING) {
        int status = await_end(client, false, true, err);
        struct error told = {0};
        error_fill(&told, -ECANCELED, false, "the command did not start; standard error says why");
        return status < 0
                   ? status
                   : reply(args, status, json_pack("{so}", "error", json_of_error(&told)), err);
    }
    if (!args_has(args, "--quiet")) {
        say("the run in %s has started", client->sandbox);
        say_ways_back(client);
    }
    if (!reply_is_json(args)) {
        dprintf(STDOUT_FILENO, "%s\n", client->sandbox);
    }
    return reply(args, EXIT_YES, json_pack("{so}", "sandbox", json_text(client->sandbox)), err);
}

/* It has said why itself. A shell tells a death by a signal from an exit. */
static int end_as(pid_t holder)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(holder, &status, 0));
    if (WIFSIGNALED(status)) {
        raise(WTERMSIG(status));
    }
    return process_status_code(status);
}

int attach_to_new_run(const struct context *context, const struct args *args, run_function *run,
                      struct error *err)
{
    struct holder holder = {.starts_detached = args_has(args, "--detach")};
    if (args_has(args, "--dry-run") || (!holder.starts_detached && !holder_suits_streams())) {
        return run(context, args, NULL, err);
    }
    int pid = holder_fork(&holder, err);
    if (pid == 0) {
        int status = run(context, args, &holder, err);
        status = status < 0 ? reply_failure(args, EXIT_RUN_FAILED, err) : status;
        holder_finish(&holder, status);
        return status;
    }
    if (pid < 0) {
        return pid;
    }
    AUTO(client_clear) struct holder_client client = {holder.first_fd, .child = pid};
    if (!client_await_ready(&client, context->arena)) {
        return end_as(pid);
    }
    return holder.starts_detached ? tell_of_start(args, &client, err) : attend(&client, err);
}

/* Without a name: the one that is running, and if none is the latest. */
static int choose_run(const struct context *context, const struct args *args, const char *verb,
                      struct workspace *workspace, struct sandbox_entry *out_entry,
                      struct error *err)
{
    const char *name = args_word(args);
    int r = choose_sandbox(context, name, workspace, err);
    if (r < 0) {
        return r;
    }
    struct sandbox_entries entries =
        r > 0 ? store_list(context->arena, &workspace->store) : (struct sandbox_entries){0};
    const struct sandbox_entry *chosen = NULL;
    struct strings running = {0};
    list_each (entry, entries) {
        if (!name || str_equal(entry->name, name)) {
            chosen = !chosen || entry->running ? entry : chosen;
            strings_extend(context->arena, &running, WORDS(entry->running ? entry->name : NULL));
        }
    }
    if (running.len > 1) {
        strings_sort(&running);
        error_fill(err, -EINVAL, false, "several sandboxes are running: %s",
                   strings_join(context->arena, &running, ", "));
        return error_remedy(err, "name one: `ringfort %s %s`", verb, running.items[0]);
    }
    if (!chosen || !chosen->has_run) {
        error_fill(err, -ESRCH, false, "nothing has run in %s",
                   chosen ? chosen->name : "this project");
        return error_remedy(err, "`ringfort run --detach` starts a run");
    }
    *out_entry = *chosen;
    return workspace_open(workspace, chosen->name, err);
}

static int open_client(int sandbox_fd, const struct sandbox_entry *entry,
                       struct holder_client *client, struct error *err)
{
    client->sandbox = entry->name;
    int r = entry->held ? holder_files_open(sandbox_fd, &client->files) : 0;
    return r < 0 ? error_cause(err, r, "cannot read the files of the run in %s", entry->name) : 0;
}

static int explain_unheld(const struct holder_client *client, const struct sandbox_entry *entry,
                          struct error *err)
{
    if (!entry->running) {
        error_fill(err, -ESRCH, false, "no command in %s is running", client->sandbox);
        return error_remedy(err, "`ringfort wait %s` gives the last one's exit code",
                            client->sandbox);
    }
    error_fill(err, -ENOTSUP, false,
               "the run in %s is bound to the pipes or files it was started with", client->sandbox);
    return error_remedy(err, "start one with --detach; `ringfort shell %s` opens a shell beside it",
                        client->sandbox);
}

static int attach(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO(client_clear) struct holder_client client = {0};
    struct sandbox_entry entry;
    if (choose_run(context, args, "attach", &workspace, &entry, err) < 0 ||
        open_client(workspace.fd, &entry, &client, err) < 0) {
        return error_code(err);
    }
    if (!entry.held) {
        return explain_unheld(&client, &entry, err);
    }
    if (entry.running && (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))) {
        error_fill(err, -ENOTTY, false, "attach needs a terminal for its input and output");
        return error_remedy(err, "in a script, use `ringfort wait %s --output`; over ssh, add -t",
                            client.sandbox);
    }
    int r = entry.running ? client_connect(&client, workspace.fd, err) : -ESRCH;
    if (r == -ESRCH) {
        say("the run in %s has ended", client.sandbox);
        return await_end(&client, true, true, err);
    }
    return r < 0 ? r : attend(&client, err);
}

/* These two exit with the command's code, so their own failures have the code of a run's. */
static int run_attach(const struct context *context, const struct args *args, struct error *err)
{
    int r = attach(context, args, err);
    return r < 0 ? reply_failure(args, EXIT_RUN_FAILED, err) : r;
}

const struct command command_attach = {
    "attach",          "[NAME]",       "Show a run on this terminal; Ctrl-\\ detaches again",
    "ringfort attach", .max_words = 1, .run = run_attach,
};

/* A run that has no holder. Its launcher exits a moment after the record has been written. */
static int await_record(int sandbox_fd, const struct sandbox_entry *entry,
                        const struct holder_client *client, struct error *err)
{
    AUTO_CLOSE int fd = open_regular_beneath(sandbox_fd, "lock");
    AUTO_CLOSE int launcher = entry->running ? (int)syscall(SYS_pidfd_open, entry->pid, 0) : -1;
    for (;;) {
        struct flock lock = {.l_type = F_WRLCK};
        bool locked = fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
        AUTO_JSON json_t *record = store_read_run(fd);
        const json_t *code = json_object_get(record, "exit_code");
        if (json_is_integer(code)) {
            best_effort(launcher >= 0 &&
                        poll(&(struct pollfd){launcher, .events = POLLIN}, 1, EXIT_MS));
            return (uint8_t)json_integer_value(code);
        }
        if (!locked || (record && !store_run_is_unfinished(record))) {
            return explain_killed(client, err);
        }
        if (poll(&(struct pollfd){launcher, .events = POLLIN}, 1, POLL_MS) > 0) {
            fd_close(&launcher);
        }
    }
}

static int await_run(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO(client_clear) struct holder_client client = {0};
    struct sandbox_entry entry = {0};
    bool prints = args_has(args, "--output") && !reply_is_json(args);
    int r = choose_run(context, args, "wait", &workspace, &entry, err);
    bool may_be_removed = r == -ENOENT || r == -ESRCH || (r == 0 && !entry.running);
    AUTO_CLOSE int removed_fd =
        may_be_removed ? choose_removed(&workspace, args_word(args), &entry) : -ENOENT;
    int fd = removed_fd >= 0 ? removed_fd : workspace.fd;
    if ((r < 0 && removed_fd < 0) || open_client(fd, &entry, &client, err) < 0) {
        return error_code(err);
    }
    int status = entry.held ? await_end(&client, prints, !args_has(args, "--quiet"), err)
                            : await_record(fd, &entry, &client, err);
    if (status < 0) {
        return status;
    }
    json_t *json = json_pack("{so si}", "sandbox", json_text(client.sandbox), "exit_code", status);
    if (args_has(args, "--output") && !prints) {
        AUTO_BUF struct buf text = {0};
        best_effort(entry.held &&
                    read_all(client.files.fds[HOLDER_FILE_OUTPUT], HOLDER_FILE_BYTES_MAX, &text));
        json_object_set_new(json, "output", json_text(buf_string(&text)));
    }
    return reply(args, status, json, err);
}

static int run_wait(const struct context *context, const struct args *args, struct error *err)
{
    int r = await_run(context, args, err);
    return r < 0 ? reply_failure(args, EXIT_RUN_FAILED, err) : r;
}

const struct command command_wait = {
    "wait",
    "[OPTION...] [NAME]",
    "Wait for a run to end, and exit with its exit code",
    "ringfort wait --output",
    (const struct option_spec[]){
        {"--output", NULL, "print the last output of a run that was detached"},
        {"--quiet", NULL, "leave the run's summary out"},
        JSON_OPTION,
        {0},
    },
    .max_words = 1,

    .run = run_wait,
};
