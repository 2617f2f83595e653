/* Asks each installed agent for its version, and has it run a command, inside a sandbox. Runs in
 * the CLI, and starts ringfort again for each, with an empty project, a throwaway state
 * folder and a made-up key. */
#include "tools/doctor/doctor.h"

#include "lib/base/builtin.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/base/tree.h"
#include "plan/agents/installed.h"
#include "plan/clouds/cloud.h"
#include "plan/keys/helper.h"
#include "plan/keys/vault.h"
#include "tools/doctor/model.h"

#include <poll.h>
#include <signal.h>

#define PATIENCE_MS 60000
#define LAST_WORDS_MS 5000
#define ANSWER_BYTES_MAX (64 * KIB)
#define MADE_UP_KEY "made-up-by-the-doctor"

struct agent_process {
    int pid; /* or a negative errno */
    int output_fd;
};

struct agent_trial {
    struct agent agent;
    struct installation found;
    struct agent_process version;
    struct agent_process tool;
    struct doctor_model model; /* its pid is zero if no tool is tried */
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

static struct agent_process start_attempt(const struct context *context, const char *folder,
                                          const struct agent_trial *trial, const char *const *args)
{
    struct arena *arena = context->arena;
    const struct agent *agent = &trial->agent;
    const char *key = agent->layer.keys.items[0].env;
    struct strings env = {0};
    struct strings argv = strings_of(
        arena, WORDS("ringfort", "run", "--quiet", "--login", LOGIN_KEY_NAME, agent->name));
    strings_extend(arena, &argv, args);
    if (trial->model.pid > 0) {
        strings_printf(arena, &env, "%s=http://127.0.0.1:%u%s", agent->base_url.env,
                       trial->model.port, agent->base_url.path);
    } else if (agent->base_url.env) {
        /* Else the made-up key would be refused, where the user's settings point elsewhere. */
        strings_printf(arena, &env, "%s=https://%s%s", agent->base_url.env,
                       agent->layer.hosts.items[0].host, agent->base_url.path);
    }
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
    int pid = sys_result(pipe2(ends, O_CLOEXEC));
    if (pid == 0) {
        pid = process_spawn(&(struct process_spec){context->places.self, argv.items, env.items,
                                                   path_join(arena, folder, "project"),
                                                   .fds = {-1, ends[1], ends[1]}, .fd_count = 3});
    }
    fd_close(&ends[1]);
    return (struct agent_process){pid, ends[0]};
}

static void start_trial(const struct context *context, const char *folder,
                        struct agent_trial *trial)
{
    const struct node *scripts;
    struct strings args = {0};
    struct error ignored;
    trial->version = start_attempt(context, folder, trial, WORDS("--version"));
    if (document_parse(context->arena, "trials.yaml", builtin_file("trials.yaml"), &scripts,
                       &ignored) < 0) {
        abort();
    }
    const struct node *script = node_get(scripts, trial->agent.name);
    if (!node_is_empty(script) && trial->agent.base_url.env &&
        node_read_texts(context->arena, node_get(script, "args"), &args, &ignored) == 0 &&
        doctor_model_start(context->arena, script, &trial->model) == 0) {
        trial->tool = start_attempt(context, folder, trial, args.items);
    }
}

/* Fails if the output does not end in time, or before `stop_fd`, which may be negative, is ready.
 */
static bool read_answer(int fd, int stop_fd, int64_t deadline_ms, struct buf *out)
{
    while (out->len < ANSWER_BYTES_MAX) {
        int64_t left_ms = deadline_ms - clock_monotonic_ms();
        struct pollfd waits[] = {{fd, .events = POLLIN}, {stop_fd, .events = POLLIN}};
        if (poll(waits, ARRAY_LEN(waits), (int)MAX(left_ms, 0)) <= 0 || !waits[0].revents) {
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

/* Returns its status. */
static int finish_attempt(struct agent_process attempt, int stop_fd, int64_t deadline_ms,
                          struct buf *out)
{
    AUTO_CLOSE int fd = attempt.output_fd;
    if (attempt.pid <= 0) {
        return attempt.pid;
    }
    if (!read_answer(fd, stop_fd, deadline_ms, out)) {
        kill(attempt.pid, SIGKILL);
        /* The output ends with the sandbox's last process, which could else write on. */
        AUTO_BUF struct buf rest = {0};
        best_effort(read_answer(fd, -EBADF, clock_monotonic_ms() + LAST_WORDS_MS, &rest));
    }
    return process_wait(attempt.pid);
}

static const char *last_line(struct arena *arena, struct buf *text)
{
    struct strings lines = strings_split(arena, buf_string(text), "\r\n");
    return lines.len > 0 ? lines.items[lines.len - 1] : "no answer";
}

static struct doctor_finding finish_trial(struct arena *arena, struct agent_trial *trial,
                                          int64_t deadline_ms)
{
    const struct agent *agent = &trial->agent;
    AUTO_BUF struct buf answer = {0};
    AUTO_BUF struct buf work = {0};
    int status = finish_attempt(trial->version, -EBADF, deadline_ms, &answer);
    const char *said = last_line(arena, &answer);
    bool tries_tool = trial->model.pid > 0;
    if (tries_tool) {
        finish_attempt(trial->tool, trial->model.ended_fd, deadline_ms, &work);
    }
    bool ran_tool = tries_tool && doctor_model_stop(&trial->model);
    if (status != 0) {
        return (struct doctor_finding){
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
    if (tries_tool && !ran_tool) {
        return (struct doctor_finding){
            agent->name, false,
            arena_printf(arena, "starts in a sandbox (%.100s%s), but ran no command there: %.200s",
                         said, remark, last_line(arena, &work)),
            arena_printf(arena,
                         "if it needs files that lie beside %s, grant their folder with --read, "
                         "or install it with `%s`",
                         path_real(arena, trial->found.path), agent->install),
            true};
    }
    return (struct doctor_finding){agent->name, true,
                                   arena_printf(arena, "starts%s in a sandbox: %.100s%s",
                                                ran_tool ? " and runs a command" : "", said,
                                                remark),
                                   "", true};
}

/* The program that a run would need for the cloud's credential, or NULL. */
static const char *needed_tool(const struct context *context, const struct cloud *cloud)
{
    list_each (key, cloud->keys) {
        const char *env = key->binding.env;
        const char *value = json_get_text(cloud->values, env, getenv(env));
        if (key->binding.command.len > 0 || (value && *value) || vault_has(context, env)) {
            return key->binding.command.len > 0 ? key->binding.command.items[0] : NULL;
        }
        if (key->binding.signs) {
            return "aws";
        }
    }
    return NULL;
}

/* It asks for no credential, and contacts nobody. */
static void examine_cloud(const struct context *context, const struct agent *agent,
                          struct doctor_findings *findings)
{
    struct arena *arena = context->arena;
    AUTO_CLOUD struct cloud cloud = {0};
    struct error err = {0};
    struct helper_program found;
    int r = cloud_read(&(struct cloud_search){context, .agent = agent}, &cloud, &err);
    const char *tool = r == 0 ? needed_tool(context, &cloud) : NULL;
    if (tool) {
        r = helper_find(arena, WORDS(tool), context->places.home, &(struct strings){0}, &found,
                        &err);
    }
    if (cloud.title) {
        list_add(arena, *findings,
                 {agent->name, r == 0,
                  arena_printf(arena, "is set to use %s, %s %s", cloud.title, r == 0 ? "at" : "but",
                               r == 0 ? cloud.endpoints.items[0].place.url : err.what),
                  arena_strdup(arena, err.remedy), true});
    }
}

void doctor_examine_agents(const struct context *context, struct doctor_findings *findings)
{
    struct arena *arena = context->arena;
    struct strings names = catalog_names(arena, context->places.config);
    const char *name = arena_printf(arena, "doctor-%d", getpid());
    AUTO_CLOSE int fd = mkdirs_beneath(context->places.state_fd, name, 0700);
    int r = fd < 0 ? fd : prepare_folder(context, fd);
    LIST_OF(struct agent_trial) trials = {0};
    list_each (each, names) {
        struct agent_trial trial = {.version = {r, -EBADF}};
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
        examine_cloud(context, &trial->agent, findings);
    }
    if (trials.len == 0) {
        list_add(arena, *findings,
                 {"agents", false, "none is on PATH",
                  "`ringfort agents` lists those that are known", true});
    }
    best_effort(tree_remove(context->places.state_fd, name));
}
