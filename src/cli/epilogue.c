/* See epilogue.h: the run's side. Runs in ringfort, and distrusts all that a sandbox can write. */
#include "cli/epilogue.h"

#include "cli/output.h"
#include "lib/base/clock.h"
#include "lib/base/message.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "plan/mounts/grants.h"
#include "workspace/client/helper.h"

#include <sys/random.h>

static const char *const file_options[] = {"--result", "--patch", NULL};

static bool is_wanted(const struct args *args)
{
    return (args_has(args, "--result") || args_has(args, "--patch") || args_has(args, "--rm")) &&
           !args_has(args, "--dry-run");
}

const char *epilogue_choose_name(struct epilogue *epilogue)
{
    const char *name = args_value(epilogue->args, "--name");
    if (name || !args_has(epilogue->args, "--rm")) {
        return name;
    }
    uint64_t number = (uint64_t)clock_ns(CLOCK_REALTIME);
    best_effort(getrandom(&number, sizeof number, GRND_NONBLOCK));
    epilogue->fresh_name =
        arena_printf(epilogue->context->arena, "run-%010jx", (uintmax_t)(number & 0xffffffffff));
    return epilogue->fresh_name;
}

/* A file that the sandbox can write could be forged: while a script waits for it, or for good, in
 * a folder that is put in place of the real one. */
static int check_file(struct arena *arena, const char *given, const struct strings *distrusted,
                      const struct strings *writable, const char **out_real, struct error *err)
{
    const char *path = path_absolute(arena, given);
    const char *folder = path;
    struct strings links = {0};
    struct stat st;
    int r = path_resolve(arena, path_parent(arena, path), &links, &folder);
    const char *real = path_join(arena, folder, path_name(path));
    list_each (link, links) {
        if (path_is_within_any(*link, distrusted)) {
            error_fill(err, -EPERM, false, "%s leads through a link that a sandbox could have made",
                       given);
            return error_remedy(err, "if you do mean %s, name that", real);
        }
    }
    if (path_is_within_any(real, writable)) {
        error_fill(err, -EPERM, false, "the sandbox can write %s, and so could forge it", real);
        return error_remedy(err, "name a file elsewhere, such as in a folder from `mktemp -d`");
    }
    r = r < 0 ? r : sys_result(access(path_join(arena, folder, "."), W_OK));
    if (r < 0) {
        return error_cause(err, r, "cannot write in %s", folder);
    }
    if (str_ends(given, "/") || str_equal(given, "-") ||
        (lstat(real, &st) == 0 && !S_ISREG(st.st_mode))) {
        error_fill(err, -EINVAL, false, "%s is not a regular file", given);
        return error_remedy(err, "name one; it is replaced as a whole when the run has ended");
    }
    *out_real = real;
    return 0;
}

/* Adds each file's option and real path to `words`. */
static int check_files(const struct epilogue *epilogue, const struct policy *policy,
                       const char *project, struct strings *words, struct error *err)
{
    struct arena *arena = epilogue->context->arena;
    bool in_place = policy->mode == MODE_IN_PLACE;
    struct policy without_copies = *policy;
    without_copies.also.len = 0;
    struct strings distrusted = grants_distrusted(policy, project);
    struct strings writable = grants_distrusted(&without_copies, in_place ? project : NULL);
    strings_add(arena, &distrusted, epilogue->context->places.state);
    strings_add(arena, &writable, epilogue->context->places.state);
    for (const char *const *option = file_options; *option; option++) {
        const char *given = args_value(epilogue->args, *option);
        const char *real = NULL;
        if (given && check_file(arena, given, &distrusted, &writable, &real, err) < 0) {
            error_prefix(err, "%s", *option);
            return error_code(err);
        }
        if (real && strings_contain(words, real)) {
            return error_set(err, -EINVAL, "--result and --patch name the same file");
        }
        strings_extend(arena, words, real ? WORDS(*option, real) : NULL);
    }
    return 0;
}

static int start(struct epilogue *epilogue, const char *project, const struct strings *files,
                 struct error *err)
{
    const struct context *context = epilogue->context;
    struct strings argv = strings_of(context->arena, WORDS("ringfort", command_epilogue.name));
    strings_extend(context->arena, &argv, files->items);
    for (const char *const *option = WORDS("--rm", "--quiet"); *option; option++) {
        strings_extend(context->arena, &argv,
                       WORDS(args_has(epilogue->args, *option) ? *option : NULL));
    }
    strings_extend(context->arena, &argv, WORDS(epilogue->fresh_name));
    /* So that an earlier run's cannot be taken for this one's. */
    for (size_t i = 1; i < files->len; i += 2) {
        if (unlink(files->items[i]) < 0 && errno != ENOENT) {
            return error_errno(err, "cannot replace %s", files->items[i]);
        }
    }
    int ends[2];
    int r = message_pair(ends);
    if (r == 0) {
        r = process_spawn(&(struct process_spec){context->places.self,
                                                 argv.items,
                                                 helper_passed_variables(context->arena).items,
                                                 project,
                                                 {ends[1], -EBADF, ends[1]},
                                                 3,
                                                 .outlives_us = true,
                                                 .own_session = true});
        close(ends[1]);
        epilogue->channel = ends[0];
        epilogue->pid = MAX(r, 0);
    }
    return r < 0 ? error_cause(err, r, "cannot start the process that ends the run") : 0;
}

int epilogue_prepare(struct epilogue *epilogue, const struct policy *policy, struct error *err)
{
    if (!is_wanted(epilogue->args)) {
        return 0;
    }
    const char *project = context_project_path(epilogue->context);
    struct strings files = {0};
    bool is_first = !epilogue->was_tried;
    epilogue->was_tried = true;
    if (check_files(epilogue, policy, project, &files, err) < 0 ||
        (is_first && start(epilogue, project, &files, err) < 0)) {
        return error_code(err);
    }
    if (policy->mode == MODE_IN_PLACE && args_has(epilogue->args, "--patch")) {
        error_fill(err, -EINVAL, false,
                   "--patch needs a copy to compare, and this run is in place");
        return error_remedy(err, "use `git diff` when it has ended");
    }
    return 0;
}

void epilogue_tell_start(const struct epilogue *epilogue, const char *sandbox)
{
    best_effort(epilogue->pid &&
                message_send(epilogue->channel, EPILOGUE_STARTED, span_of(sandbox), NULL, 0));
}

int epilogue_finish(struct epilogue *epilogue, int status, const struct error *failure)
{
    struct error err;
    /* The run failed before it had a policy. */
    if (!epilogue->was_tried &&
        epilogue_prepare(epilogue, &(struct policy){.arena = epilogue->context->arena}, &err) < 0) {
        say_error(&err);
    }
    if (!epilogue->pid) {
        return status;
    }
    AUTO_BUF struct buf bytes = {0};
    buf_add_u8(&bytes, (uint8_t)status);
    if (failure) {
        buf_add(&bytes, BYTES_OF(*failure));
    }
    best_effort(message_send(epilogue->channel, EPILOGUE_ENDED, buf_span(&bytes), NULL, 0));
    /* The channel is its standard error too. */
    char said[MESSAGE_BYTES_MAX];
    for (ssize_t len; (len = TEMP_FAILURE_RETRY(read(epilogue->channel, said, sizeof said))) > 0;) {
        best_effort(write_all(STDERR_FILENO, (struct span){said, (size_t)len}));
    }
    fd_close(&epilogue->channel);
    int own = process_wait(epilogue->pid);
    if (own > EXIT_RUN_FAILED) {
        say("the process that ends the run was killed, so --result, --patch or --rm is left "
            "undone");
    }
    return own == 0 ? status : EXIT_RUN_FAILED;
}
