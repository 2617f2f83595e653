/* See epilogue.h: the process that waits. As in any command, the workspace helper reads the
 * sandbox's files. The run that started it has since read a sandbox's output, so it is believed in
 * nothing but the exit code, an error's text, and the first name that it gave. */
#include "cli/epilogue.h"

#include "cli/checkpoints.h"
#include "cli/choose.h"
#include "cli/reply.h"
#include "cli/report.h"
#include "lib/base/clock.h"
#include "lib/base/map.h"
#include "lib/base/message.h"
#include "lib/base/path.h"
#include "lib/log/reader.h"

#include <signal.h>
#include <sys/prctl.h>

#define REFUSALS_MAX 1000
#define UNLOCK_WAIT_MS 60000
#define UNLOCK_POLL_US 20000

struct ending {
    const struct context *context;
    const struct args *args;
    const char *sandbox; /* NULL if the run never started */
    int exit_code;       /* negative if the run was killed */
    struct error first;  /* its code is zero if nothing has failed */
    bool has_failed_here;
};

struct refusals {
    struct arena *arena;
    struct map seen;
    json_t *list;
    size_t count;
};

static void await_end(struct ending *ending)
{
    for (;;) {
        AUTO_MESSAGE(message);
        uint8_t code;
        if (message_receive(STDIN_FILENO, 0, &message) < 0) {
            error_fill(&ending->first, -ECANCELED, false, "ringfort was killed during the run");
            return;
        }
        if (message.type == EPILOGUE_STARTED && !ending->sandbox) {
            ending->sandbox =
                arena_printf(ending->context->arena, "%.*s", SPAN_ARGS(message.body.rest));
        } else if (message.type == EPILOGUE_ENDED && read_u8(&message.body, &code)) {
            ending->exit_code = code;
            best_effort(reader_left(&message.body) > 0 &&
                        error_read(&message.body, &ending->first));
            return;
        }
    }
}

static void keep_notice(void *notices, const char *text)
{
    json_array_append_new(notices, json_text(text));
}

static void fail(struct ending *ending, const struct error *err)
{
    say_error(err);
    ending->first = ending->first.code ? ending->first : *err;
    ending->has_failed_here = true;
}

/* Runs one of our own commands, with `output_fd` as its standard output. The run's summary has said
 * all that one which only reads would say. */
static int call(const struct ending *ending, const struct command *command,
                const char *const *words, int output_fd, bool is_heard, struct error *err)
{
    struct args args = {0};
    AUTO_CLOSE int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (dup2(output_fd < 0 ? null_fd : output_fd, STDOUT_FILENO) < 0 ||
        (!is_heard && dup2(null_fd, STDERR_FILENO) < 0)) {
        return error_errno(err, "cannot run `ringfort %s`", command->name);
    }
    int r = args_parse(ending->context->arena, command, words, &args, err);
    r = r < 0 ? r : command->run(ending->context, &args, err);
    dup2(STDIN_FILENO, STDERR_FILENO);
    return r;
}

/* The file appears whole, or not at all. It gets `json`, or else the patch. */
static int write_whole(const struct ending *ending, const char *path, const json_t *json,
                       struct error *err)
{
    struct arena *arena = ending->context->arena;
    const char *draft = arena_printf(arena, ".ringfort-%d-%jd", getpid(), (intmax_t)clock_now_ms());
    AUTO_CLOSE int folder_fd = open_exact(path_parent(arena, path), O_PATH | O_DIRECTORY);
    AUTO_CLOSE int fd =
        folder_fd < 0 ? folder_fd : create_beneath(folder_fd, draft, O_WRONLY | O_EXCL, 0666);
    int r = MIN(fd, 0);
    if (r == 0 && json) {
        const char *text = json_format(arena, json, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        r = write_all(fd, span_of(arena_printf(arena, "%s\n", text)));
    } else if (r == 0 && call(ending, &command_diff, WORDS(ending->sandbox), fd, false, err) < 0) {
        unlinkat(folder_fd, draft, 0);
        error_prefix(err, "cannot write %s", path);
        return error_code(err);
    }
    r = r < 0 ? r : sys_result(fsync(fd));
    r = r < 0 ? r : sys_result(renameat(folder_fd, draft, folder_fd, path_name(path)));
    best_effort(r < 0 && fd >= 0 && unlinkat(folder_fd, draft, 0));
    return r < 0 ? error_cause(err, r, "cannot write %s", path) : 0;
}

static void add_refusal(void *context, const struct log_line *line)
{
    struct refusals *refusals = context;
    const struct log_entry *entry = &line->entry;
    if (entry->allowed || words_contain(WORDS("approval", "reload", "gap"), entry->kind)) {
        return;
    }
    AUTO_JSON json_t *json = json_pack(
        "{so so so so so so so}", "kind", json_text(entry->kind), "host", json_text(entry->host),
        "port", entry->port ? json_integer(entry->port) : json_null(), "method",
        json_text(entry->method), "path", json_text(entry->path), "program",
        json_text(entry->program), "reason", json_text(entry->reason));
    if (entry->protocol) {
        json_object_set_new(json, "protocol", json_text(entry->protocol));
        json_object_set_new(json, "operation", json_text(entry->operation));
    }
    AUTO_BUF struct buf key = {0};
    json_add_to(&key, json, JSON_COMPACT);
    json_t *same = map_get(&refusals->seen, buf_span(&key));
    if (!same && json_array_size(refusals->list) < REFUSALS_MAX) {
        json_array_append(refusals->list, same = json);
        map_put(refusals->arena, &refusals->seen,
                span_of(arena_strdup(refusals->arena, buf_string(&key))), same);
    }
    if (same) {
        json_object_set_new(same, "count", json_integer(json_get_number(same, "count") + 1));
    }
    refusals->count++;
}

static json_t *describe_work(struct ending *ending)
{
    struct error err;
    json_t *json = NULL;
    AUTO_CLOSE int fd = memory_file(span_of(""));
    if (ending->sandbox) {
        int r = call(ending, &command_diff, WORDS("--json", ending->sandbox), fd, false, &err);
        AUTO_BUF struct buf text = {0};
        if (r == 0 && lseek(fd, 0, SEEK_SET) == 0 && read_all(fd, SIZE_MAX / 2, &text) == 0) {
            json = json_loadb(buf_string(&text), text.len, 0, NULL);
        }
        if (!json) {
            best_effort(r == 0 && error_set(&err, -EIO, "its list cannot be read"));
            error_prefix(&err, "cannot tell what changed in %s", ending->sandbox);
            fail(ending, &err);
        }
    }
    return json ? json
                : report_work_to_json(&(struct work_report){0}, ending->sandbox, false,
                                      &(struct strings){0});
}

static json_t *describe(struct ending *ending, const struct workspace *workspace)
{
    struct arena *arena = ending->context->arena;
    struct refusals refusals = {arena, .list = json_array()};
    bool is_open = ending->sandbox && workspace->name;
    struct strings files = is_open ? log_files(arena, workspace->fd, false) : (struct strings){0};
    list_each (file, files) {
        AUTO_CLOSE int fd = open_regular_beneath(workspace->fd, *file);
        AUTO_BUF struct buf rest = {0};
        log_read(fd, &rest, add_refusal, &refusals);
    }
    json_t *json = describe_work(ending);
    json_object_update_new(
        json, json_pack("{sb so so}", "in_place", is_open && checkpoints_are_in_place(workspace),
                        "refused", refusals.list, "refusal_count", json_count(refusals.count)));
    return json;
}

/* A killed run's helper is still making the sandbox safe. */
static void open_sandbox(const struct ending *ending, const char *name, struct workspace *workspace)
{
    struct error ignored;
    int64_t until_ms = clock_monotonic_ms() + UNLOCK_WAIT_MS;
    bool exists = name && choose_sandbox(ending->context, name, workspace, &ignored) > 0;
    while (exists && ending->exit_code < 0 && store_is_locked(workspace->fd) &&
           clock_monotonic_ms() < until_ms) {
        usleep(UNLOCK_POLL_US);
    }
    workspace->name = exists ? workspace->name : NULL;
}

/* Another command may have it for a moment, as `stop` does to see that the run is over. */
static int remove_sandbox(const struct ending *ending, const struct workspace *workspace,
                          struct error *err)
{
    bool is_heard = ending->sandbox && !args_has(ending->args, "--quiet");
    for (int64_t until_ms = clock_monotonic_ms() + UNLOCK_WAIT_MS;; usleep(UNLOCK_POLL_US)) {
        int r = call(ending, &command_rm, WORDS("--yes", workspace->name), -EBADF, is_heard, err);
        if (r != -EBUSY || report_is_running(workspace) || clock_monotonic_ms() > until_ms) {
            return r;
        }
    }
}

static int run_epilogue(const struct context *context, const struct args *args, struct error *err)
{
    struct ending ending = {context, args, .exit_code = -1};
    AUTO_WORKSPACE struct workspace workspace = {0};
    const char *result_file = args_value(args, "--result");
    const char *patch_file = args_value(args, "--patch");
    prctl(PR_SET_NAME, "ringfort-epilogue");
    /* A service manager sends these to every process. The run ends by them, and then we do. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    await_end(&ending);
    /* This is the command that recovers a killed run, and nobody reads its standard error then. */
    AUTO_JSON json_t *notices = json_array();
    const struct notifier keeper = {keep_notice, .context = notices};
    const struct context unheard = {context->arena, &keeper, &keeper, context->places};
    ending.context = ending.exit_code < 0 ? &unheard : context;
    open_sandbox(&ending, ending.sandbox ? ending.sandbox : args_word(args), &workspace);
    AUTO_JSON json_t *result =
        result_file || patch_file ? describe(&ending, &workspace) : json_object();
    if (patch_file && ending.sandbox && write_whole(&ending, patch_file, NULL, err) < 0) {
        fail(&ending, err);
    }
    size_t lacking = json_array_size(json_object_get(result, "only_in_commits"));
    if (patch_file && lacking > 0) {
        say("the patch lacks changes to %zu file%s that are only in commits, as on another branch "
            "or in the stash",
            lacking, plural(lacking));
    }
    bool removes = args_has(args, "--rm") && workspace.name;
    if (removes && ending.has_failed_here) {
        say("%s is kept, since its work could not be handed back", workspace.name);
        removes = false;
    }
    if (removes && remove_sandbox(&ending, &workspace, err) < 0) {
        fail(&ending, err);
        removes = false;
    }
    int exit_code = ending.has_failed_here ? EXIT_RUN_FAILED : ending.exit_code;
    json_object_update_new(
        result, json_pack("{sO so so sb}", "notices", notices, "exit_code",
                          ending.exit_code < 0 ? json_null() : json_integer(exit_code), "error",
                          ending.first.code ? json_of_error(&ending.first) : json_null(), "removed",
                          removes));
    if (result_file && write_whole(&ending, result_file, result, err) < 0) {
        fail(&ending, err);
    }
    return ending.has_failed_here ? EXIT_RUN_FAILED : EXIT_YES;
}

const struct command command_epilogue = {
    "run-epilogue",
    "[OPTION...] [FRESH-SANDBOX]",
    "Wait for the run that has started this, and hand its work back",
    "ringfort run --result result.json -- true",
    (const struct option_spec[]){
        {"--result", "FILE", "a real path"},
        {"--patch", "FILE", "a real path"},
        {"--rm", NULL, "as for run"},
        {"--quiet", NULL, "as for run"},
        {0},
    },
    .max_words = 1,
    .run = run_epilogue,
};
