/* A run's first and last steps. Runs in ringfort-workspace, while nothing runs inside. */
#include "workspace/run/work.h"

#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/log/run_events.h"
#include "workspace/checkpoint/fork.h"
#include "workspace/checkpoint/rewind.h"
#include "workspace/copy/dependencies.h"
#include "workspace/copy/mount_points.h"
#include "workspace/copy/refresh.h"
#include "workspace/git/disarm.h"
#include "workspace/git/live.h"
#include "workspace/git/worktrees.h"
#include "workspace/run/checkpoints.h"
#include "workspace/store/trash.h"

#include <sys/prctl.h>

#define SANDBOX_DEATH_US 100000

int run_prepare(struct workspace_run *run, const char *home, struct error *err)
{
    struct workspace *workspace = run->workspace;
    const struct run_settings *settings = &run->settings;
    if (workspace->git == GIT_HISTORY && workspace->hide.len > 0) {
        notify(workspace->notifier,
               "git inside has only HEAD, since the history holds the hidden files");
    }
    int r = 0;
    if (settings->mode == MODE_IN_PLACE) {
        run->place.workspace = workspace;
        r = in_place_prepare(&run->place, err);
    } else if (!settings->dry) {
        r = run_prepare_copy(workspace, run->review, settings, err);
    }
    if (r == 0 && review_has_work(run->review)) {
        notify(workspace->notifier, "continuing the unapplied work in %s: %s", workspace->name,
               review_describe(run->review));
    }
    return r < 0 ? r
                 : granted_prepare(workspace, home, settings->writable, settings->closed,
                                   &run->place, err);
}

static struct private_repos all_repos(struct arena *arena, const struct private_repos *of_copy,
                                      const struct in_place *place)
{
    struct private_repos all = {0};
    list_extend(arena, all, *of_copy);
    list_extend(arena, all, place->repos);
    list_each (grant, place->grants) {
        list_extend(arena, all, grant->repos);
    }
    return all;
}

static struct strings homes_of(const struct workspace_run *run)
{
    struct strings homes = {0};
    list_each (side, run->start.sides) {
        strings_extend(run->workspace->arena, &homes, WORDS(side->home));
        if (side->home && run->settings.dependencies) {
            strings_printf(run->workspace->arena, &homes, "%s" CACHES_SUFFIX, side->home);
        }
    }
    return homes;
}

static int write_record(const struct workspace *workspace, json_t *record, bool running,
                        struct error *err)
{
    json_object_set_new(record, "running", json_boolean(running));
    json_object_set_new(record, "used_ns", json_integer(clock_ns(CLOCK_REALTIME)));
    int r = store_write_run(workspace->lock_fd, record);
    return r < 0 ? error_cause(err, r, "cannot write to %s", workspace->path) : 0;
}

/* Where the project is inside, for the commands that enter a run. */
static const char *place_inside(const struct workspace_run *run)
{
    struct arena *arena = run->workspace->arena;
    const char *copy = path_join(arena, run->workspace->path, WORK_FOLDER);
    list_each (side, run->start.sides) {
        list_each (mount, side->layout.mounts) {
            if (mount->source && str_equal(mount->source, copy)) {
                return mount->target;
            }
        }
    }
    return layout_place(arena, run->workspace->project.path);
}

int run_begin(struct workspace_run *run, struct error *err)
{
    json_t *record = run->record =
        json_pack("{so ss ss* si si}", "command", json_name(run->start.command), "mode",
                  workspace_mode_words[run->settings.mode - 1], "shell", run->start.shell,
                  "launcher", getppid(), "holder", getpid());
    struct arena *arena = run->workspace->arena;
    struct strings homes = homes_of(run);
    struct private_repos repos = all_repos(arena, &run->review->repos, &run->place);
    json_object_set_new(record, "homes", json_names(&homes));
    json_object_set_new(record, "place", json_name(place_inside(run)));
    json_object_set_new(record, "started_ns", json_integer(clock_ns(CLOCK_REALTIME)));
    json_object_set_new(record, "agent", json_text(run->start.agent));
    json_object_set_new(record, "held", json_boolean(run->start.held));
    run_events_begin(run->workspace->fd);
    if (run->start.policy_file) {
        json_object_set_new(record, "policy", json_name(run->start.policy_file));
    }
    granted_describe(&run->place, record);
    if (run->settings.mode == MODE_IN_PLACE) {
        strings_extend(arena, &run->place.known, run->start.known.items);
        strings_sort(&run->place.known);
        in_place_describe(&run->place, record);
    } else {
        rearm(run->workspace, DISARM_LIST_OF_COPY);
    }
    list_each (home, homes) {
        rearm(run->workspace, disarm_list_of(arena, *home));
    }
    list_each (repo, repos) {
        rearm(repo->workspace, disarm_list_of(arena, repo->live));
        worktrees_begin(repo);
    }
    run_checkpoint_start(run);
    if (write_record(run->workspace, record, true, err) < 0) {
        return error_code(err);
    }
    /* From here on there is something to make safe, whatever becomes of ringfort. */
    prctl(PR_SET_PDEATHSIG, 0);
    run->running = true;
    workspace_unlock_records(run->workspace);
    return 0;
}

static int reopen_repos(struct private_repos *repos, struct error *err)
{
    list_each (repo, *repos) {
        struct repository repository = repo->repository;
        if (private_repo_open(repo->workspace, &repository, repo->in_place, repo, err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

int run_reload(struct workspace_run *run, struct error *err)
{
    struct review *review = run->review;
    int joined = workspace_lock_records(run->workspace, err);
    if (joined <= 0) {
        return joined;
    }
    if (rewind_recover(run->workspace, run->settings.mode == MODE_IN_PLACE, err) < 0) {
        notify(run->alarm, "%s; %s", err->what, err->remedy);
    }
    if (run->settings.mode == MODE_IN_PLACE) {
        return reopen_repos(&run->place.repos, err);
    }
    /* The old one stays mapped, since paths point into it. */
    fd_close(&review->manifest.work_fd);
    fd_close(&review->manifest.baseline_fd);
    review->manifest = (struct manifest){0};
    return manifest_load(&review->manifest, run->workspace, false, err) < 0
               ? error_code(err)
               : reopen_repos(&review->repos, err);
}

static void report_quarantine(const struct notifier *alarm, struct workspace *workspace)
{
    struct strings lines = quarantine_take_report(workspace);
    list_each (line, lines) {
        notify(alarm, "%s", *line);
    }
}

static void disarm_one(const struct notifier *alarm, struct workspace *workspace, const char *tree)
{
    struct error err;
    if (disarm_tree(workspace, tree, disarm_list_of(workspace->arena, tree), &err) < 0) {
        notify(alarm, "%s; %s", err.what, err.remedy);
    }
}

/* Without `changes`, the whole copy is searched, if `on_copy`. Returns whether a sandbox has ever
 * written to one of the private repositories. */
static bool disarm(const struct notifier *alarm, struct workspace *workspace,
                   const struct strings *homes, const struct private_repos *repos, bool on_copy,
                   const struct changes *changes)
{
    struct error err;
    bool is_written = false;
    if (on_copy && disarm_copy(workspace, changes, &err) < 0) {
        notify(alarm, "%s; %s", err.what, err.remedy);
    }
    list_each (home, *homes) {
        disarm_one(alarm, workspace, *home);
    }
    list_each (repo, *repos) {
        if (repo->written || private_repo_live_stamps(repo).all != repo->given.all) {
            private_repo_remove_locks(repo);
            disarm_one(alarm, repo->workspace, repo->live);
            is_written = true;
        }
    }
    return is_written;
}

/* The first failure is the one that is told, but each folder is made safe whatever the others do.
 */
static int finish_in_place(const struct notifier *alarm, struct in_place *place, bool sweep,
                           struct error *err)
{
    struct error later;
    int r = 0;
    for (size_t i = 0; i <= place->grants.len; i++) {
        struct in_place *one = i == 0 ? place : &place->grants.items[i - 1];
        if (!one->workspace) {
            continue;
        }
        int finished = in_place_finish(one, sweep, r < 0 ? &later : err);
        r = r < 0 ? r : finished;
        report_quarantine(alarm, one->workspace);
        disarm_kept(one->workspace);
        struct strings changed = in_place_changed_protected(one);
        list_each (path, changed) {
            notify(alarm, "%s was replaced during the run; check that it holds only your own edit",
                   i == 0 ? *path
                          : path_join(one->workspace->arena, one->workspace->project.path, *path));
        }
    }
    return r;
}

static int make_safe(const struct notifier *alarm, struct workspace *workspace,
                     const json_t *record, struct error *err)
{
    struct in_place place = {0};
    struct private_repos of_copy = {0};
    struct strings homes = json_get_names(workspace->arena, json_object_get(record, "homes"));
    bool in_place = json_object_get(record, "known");
    int r = in_place ? in_place_resume(workspace, record, &place, err)
                     : private_repos_list(workspace, false, &of_copy, err);
    list_each (repo, of_copy) {
        r = r < 0 || !repo->built ? r : live_move_out(repo, err);
        r = r < 0 || !repo->built ? r : live_attach(repo, err);
    }
    r = r < 0 ? r : granted_resume(workspace, record, &place, err);
    struct private_repos repos = all_repos(workspace->arena, &of_copy, &place);
    disarm(alarm, workspace, &homes, &repos, !in_place, NULL);
    r = r < 0
            ? r
            : finish_in_place(alarm, &place, !json_is_true(json_object_get(record, "swept")), err);
    granted_clear(&place);
    return r;
}

static json_t *read_killed_run(const struct workspace *workspace)
{
    AUTO_JSON json_t *record = store_read_run(workspace->lock_fd);
    return store_run_is_unfinished(record) ? json_incref(record) : NULL;
}

bool run_was_killed(const struct workspace *workspace)
{
    AUTO_JSON json_t *record = read_killed_run(workspace);
    return record || faccessat(workspace->fd, STORE_REWINDING_FILE, F_OK, 0) == 0;
}

int run_recover(struct workspace *workspace, const struct notifier *alarm, struct error *err)
{
    AUTO_JSON json_t *record = read_killed_run(workspace);
    if (trash_recover(workspace, err) < 0) {
        return error_code(err);
    }
    fork_clear_draft(workspace);
    int rewound = rewind_recover(workspace, true, err);
    if (!record) {
        return rewound;
    }
    report_quarantine(alarm, workspace);
    mount_points_remove(workspace);
    struct error later;
    if (make_safe(alarm, workspace, record, rewound < 0 ? &later : err) < 0) {
        return error_code(err);
    }
    json_object_set_new(record, "running", json_false());
    best_effort(store_write_run(workspace->lock_fd, record));
    return rewound;
}

static void keep_for_later(void *workspace, const char *text)
{
    AUTO_CLOSE int fd = create_beneath(((struct workspace *)workspace)->fd, QUARANTINE_REPORT,
                                       O_WRONLY | O_APPEND, 0600);
    best_effort(fd < 0 || write_all(fd, (struct span){text, strlen(text) + 1}));
}

/* The lock goes at once, so that the next command finds a run that was killed, and not one that is
 * alive. The record stays so too, and that command tells what was done here. */
void run_abandon(struct workspace_run *run)
{
    struct workspace *workspace = run->workspace;
    const struct notifier later = {keep_for_later, .context = workspace};
    struct error ignored;
    fd_close(&workspace->lock_fd);
    workspace_unlock_records(workspace);
    best_effort(spawn_for_supervisor(
        workspace, (struct supervisor_job){.kind = SUPERVISOR_AWAIT_END}, &ignored));
    watcher_stop(run);
    usleep(SANDBOX_DEATH_US);
    AUTO_JSON json_t *left =
        workspace_lock(workspace, &ignored) < 0 ? NULL : read_killed_run(workspace);
    workspace->notifier = &later;
    /* That command need not sweep then, and so leaves alone what the person adds meanwhile. */
    if (json_equal(left, run->record) && make_safe(&later, workspace, left, &ignored) == 0) {
        json_object_set_new(left, "swept", json_true());
        best_effort(store_write_run(workspace->lock_fd, left));
    }
    workspace->notifier = NULL;
}

/* Gives the real cause of a failure to look at the project, if that has been moved or removed. */
static bool explain_if_gone(const struct workspace *workspace, struct error *err)
{
    if (access(workspace->project.path, F_OK) == 0) {
        return false;
    }
    error_fill(err, -ENOENT, false, "%s is gone; the sandbox's work is kept in %s",
               workspace->project.path, workspace->path);
    error_fill_remedy(err, "put the project back, and `ringfort diff` there finds the work");
    return true;
}

static void tell_of_failed_review(const struct workspace *workspace, struct error *err)
{
    if (explain_if_gone(workspace, err)) {
        notify(workspace->notifier, "%s; %s", err->what, err->remedy);
    } else {
        notify(workspace->notifier, "cannot tell what changed: %s", err->what);
    }
}

/* Returns 1 if it has scanned the copy. */
static int secure(struct workspace_run *run, struct error *err)
{
    struct workspace *workspace = run->workspace;
    struct strings homes = homes_of(run);
    struct private_repos repos = all_repos(workspace->arena, &run->review->repos, &run->place);
    bool on_copy = run->settings.mode != MODE_IN_PLACE;
    list_each (repo, repos) {
        if (repo->in_place || run->settings.mode == MODE_COPY) {
            run_save_worktrees(run, repo);
        }
    }
    if (on_copy) {
        dependencies_give_back(&run->review->manifest);
    }
    bool scanned = on_copy && review_scan(run->review, err) == 0;
    if (on_copy && !scanned) {
        tell_of_failed_review(workspace, err);
    }
    bool is_written = disarm(run->alarm, workspace, &homes, &repos, on_copy,
                             scanned ? &run->review->changes : NULL);
    int r = finish_in_place(run->alarm, &run->place, true, err);
    list_each (grant, run->place.grants) {
        granted_report(grant);
    }
    granted_clear(&run->place);
    if (r < 0) {
        explain_if_gone(workspace, err);
    } else if (scanned || !on_copy) {
        run_checkpoint_end(run, is_written);
    }
    return r < 0 ? error_code(err) : scanned;
}

int run_conclude(struct workspace_run *run, struct error *err)
{
    struct workspace *workspace = run->workspace;
    watcher_stop(run);
    if (run_reload(run, err) < 0) {
        return error_code(err);
    }
    run->running = false;
    int scanned = secure(run, err);
    json_object_set_new(run->record, "exit_code", json_integer(run->exit_code));
    if (scanned < 0 || write_record(workspace, run->record, false, err) < 0) {
        return error_code(err);
    }
    run_events_end(workspace->fd, json_object_get(run->record, "exit_code"));
    trash_expire(workspace->arena, &workspace->store);
    if (scanned && run->review->changes.len == 0) {
        refresh_mark_clean(workspace);
    }
    if (!scanned || run->settings.mode != MODE_COPY || run->settings.quiet) {
        return 0;
    }
    if (review_gather(run->review, err) < 0) {
        tell_of_failed_review(workspace, err);
        return 0;
    }
    return 1;
}
