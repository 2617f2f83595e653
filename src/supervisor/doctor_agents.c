/* Asks each installed agent for its version, inside a sandbox. Runs in the supervisor, and starts
 * ringfort again for each, with an empty project, a throwaway state folder and a made-up key. */
#include "supervisor/doctor.h"

#include "agents/installed.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/process.h"
#include "base/tree.h"

#include <poll.h>
#include <signal.h>

#define PATIENCE_MS 60000
#define ANSWER_BYTES_MAX (64 * KIB)
#define MADE_UP_KEY "made-up-by-the-doctor"

struct trial {
    struct agent agent;
    struct installation found;
    int pid; /* or a negative errno */
    int output_fd;
};

/* The user's catalog counts, but not their policy, whose keys would be asked for. */
static int prepare_folder(const struct context *context, int fd)
{
    const char *catalog = path_join(context->arena, context->places.config, CATALOG_FOLDER);
    int r = replace_file(fd, "ringfort/" USER_POLICY_FILE,
                         span_of("{version: 1, defaults: false, workspace: {git: none}}"), 0600);
    r = r < 0 ? r : sys_result(symlinkat(catalog, fd, "ringfort/" CATALOG_FOLDER));
    /* So that a repository around the state folder is not taken for the project. */
    r = r < 0 ? r : make_folder(fd, "project/.git/objects", 0700);
    r = r < 0 ? r : make_folder(fd, "project/.git/refs", 0700);
    return r < 0 ? r
                 : replace_file(fd, "project/.git/HEAD", span_of("ref: refs/heads/main\n"), 0600);
}

static void start_trial(const struct context *context, const char *folder, struct trial *trial)
{
    struct arena *arena = context->arena;
    const char *key = trial->agent.layer.keys.items[0].env;
    struct strings env = {0};
    strings_extend(arena, &env,
                   WORDS(arena_printf(arena, "XDG_CONFIG_HOME=%s", folder),
                         arena_printf(arena, "XDG_STATE_HOME=%s/state", folder),
                         arena_printf(arena, "%s=" MADE_UP_KEY, key)));
    for (char **variable = environ; *variable; variable++) {
        const char *name = arena_strndup(arena, *variable, strcspn(*variable, "="));
        if (!words_contain(WORDS("XDG_CONFIG_HOME", "XDG_STATE_HOME", key), name) &&
            !strings_contain(&trial->agent.redirected_by, name)) {
            strings_add(arena, &env, *variable);
        }
    }
    int ends[2] = {-EBADF, -EBADF};
    trial->pid = sys_result(pipe2(ends, O_CLOEXEC));
    if (trial->pid == 0) {
        const char *name = trial->agent.name;
        trial->pid = process_spawn(&(struct process_spec){
            context->places.self, WORDS("ringfort", "run", "--quiet", name, "--version"), env.items,
            path_join(arena, folder, "project"), .fds = {-1, ends[1], ends[1]}, .fd_count = 3});
    }
    fd_close(&ends[1]);
    trial->output_fd = ends[0];
}

/* Fails if the output does not end in time. */
static bool read_answer(int fd, int64_t deadline_ms, struct buf *out)
{
    while (out->len < ANSWER_BYTES_MAX) {
        int64_t left_ms = deadline_ms - clock_monotonic_ms();
        if (poll(&(struct pollfd){fd, .events = POLLIN}, 1, (int)MAX(left_ms, 0)) <= 0) {
            return false;
        }
        ssize_t got = read(fd, buf_room(out, KIB), KIB);
        if (got <= 0) {
            return true;
        }
        buf_added(out, (size_t)got);
    }
    return false;
}

static struct finding finish_trial(struct arena *arena, struct trial *trial, int64_t deadline_ms)
{
    const struct agent *agent = &trial->agent;
    AUTO_CLOSE int fd = trial->output_fd;
    AUTO_BUF struct buf answer = {0};
    bool ended = trial->pid > 0 && read_answer(fd, deadline_ms, &answer);
    if (!ended && trial->pid > 0) {
        kill(trial->pid, SIGKILL);
    }
    int status = trial->pid > 0 ? process_wait(trial->pid) : trial->pid;
    struct strings lines = strings_split(arena, buf_string(&answer), "\r\n");
    const char *said = !ended ? "no answer" : lines.len > 0 ? lines.items[lines.len - 1] : "";
    if (status != 0) {
        return (struct finding){
            agent->name, false,
            arena_printf(arena, "%s fails in a sandbox, with status %d: %.200s", trial->found.path,
                         status, said),
            arena_printf(arena, "`ringfort run %s --version` in a project shows all that it says",
                         agent->name),
            true};
    }
    bool as_tested = agent->tested && strstr(buf_string(&answer), agent->tested);
    const char *remark = as_tested       ? ""
                         : agent->tested ? arena_printf(arena, "; %s was tested", agent->tested)
                                         : "; untested";
    return (struct finding){agent->name, true,
                            arena_printf(arena, "starts in a sandbox: %.100s%s", said, remark), "",
                            true};
}

void doctor_examine_agents(const struct context *context, struct findings *findings)
{
    struct arena *arena = context->arena;
    struct strings names = catalog_names(arena, context->places.config);
    const char *name = arena_printf(arena, "doctor-%d", getpid());
    AUTO_CLOSE int fd = mkdirs_beneath(context->places.state_fd, name, 0700);
    int r = fd < 0 ? fd : prepare_folder(context, fd);
    LIST_OF(struct trial) trials = {0};
    list_each (each, names) {
        struct trial trial = {.pid = r, .output_fd = -EBADF};
        struct error err = {0};
        if (catalog_load(arena, context->places.config, *each, &trial.agent, &err) < 0) {
            list_add(arena, *findings,
                     {*each, false, arena_strdup(arena, err.what), arena_strdup(arena, err.remedy),
                      true});
            continue;
        }
        trial.found = installation_find(arena, &trial.agent);
        if (trial.found.path && r == 0) {
            start_trial(context, path_join(arena, context->places.state, name), &trial);
        }
        if (trial.found.path) {
            list_add(arena, trials, trial);
        }
    }
    int64_t deadline_ms = clock_monotonic_ms() + PATIENCE_MS;
    list_each (trial, trials) {
        list_add(arena, *findings, finish_trial(arena, trial, deadline_ms));
    }
    if (trials.len == 0) {
        list_add(arena, *findings,
                 {"agents", false, "none is on PATH",
                  "`ringfort agents` lists those that are known", true});
    }
    best_effort(tree_remove(context->places.state_fd, name));
}
