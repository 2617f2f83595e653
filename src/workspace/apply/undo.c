/* Takes the latest apply back. Runs in ringfort-workspace, with the sandbox's records locked. */
#include "workspace/apply/apply.h"

#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "workspace/apply/history.h"
#include "workspace/copy/baseline.h"
#include "workspace/copy/in_flight.h"
#include "workspace/copy/refresh.h"
#include "workspace/copy/undone.h"
#include "workspace/review/ignored.h"

struct undoer {
    struct workspace *workspace;
    struct transaction last;
    struct merge_plan plan;
    struct apply_outcome outcome;
    struct strings holders;    /* the prefixes of the repositories that still have their commits */
    struct strings unmoved;    /* and of those that have not followed the host since any apply */
    struct map baseline_steps; /* the apply's, by path */
    struct error *err;
};

static void undoer_clear(struct undoer *undoer)
{
    transaction_clear(&undoer->last);
    plan_clear(&undoer->plan);
}

/* Once it has followed the host, the sandbox no longer counts the commits as its work. */
static void look_at_sandbox(struct undoer *undoer)
{
    struct workspace *workspace = undoer->workspace;
    struct private_repos repos = {0};
    struct error ignored;
    list_each (step, undoer->last.baseline_steps) {
        map_put(workspace->arena, &undoer->baseline_steps, span_of(step->path), step);
    }
    best_effort(workspace->fd < 0 || private_repos_list(workspace, false, &repos, &ignored));
    list_each (repo, repos) {
        bool holds = repo->applied.len > 0 && undoer->last.is_old;
        list_each (landed, undoer->last.landed) {
            holds |= str_equal(landed->prefix, repo->repository.prefix) &&
                     landed->commits.len > 0 &&
                     refs_find(&repo->applied, landed->commits.items[0].inner);
        }
        strings_extend(workspace->arena, &undoer->holders,
                       holds ? WORDS(repo->repository.prefix) : NULL);
        strings_extend(workspace->arena, &undoer->unmoved,
                       repo->applied.len > 0 ? WORDS(repo->repository.prefix) : NULL);
    }
}

static bool copy_holds(const struct workspace *workspace, const struct file_step *step)
{
    AUTO_CONTENT struct content copy = {0};
    return workspace->fd >= 0 &&
           content_open_own(workspace->fd, path_join(workspace->arena, WORK_FOLDER, step->path),
                            &copy, NULL) == 0 &&
           content_same_bytes(&copy, &step->after) > 0;
}

/* The project may hold the only one of an applied file, if the copy has since changed or gone. */
static int keep_applied_files(struct undoer *undoer)
{
    const struct workspace *workspace = undoer->workspace;
    const struct store *store = &workspace->store;
    struct arena *arena = workspace->arena;
    const char *folder = arena_printf(arena, "undone-files/%jd", (intmax_t)clock_now_ms());
    bool has_commits = undoer->holders.len > 0 && !undoer->last.is_old;
    size_t kept = 0;
    list_each (step, undoer->last.steps) {
        const struct file_step *own = map_get(&undoer->baseline_steps, span_of(step->path));
        if (!step->after.mode || S_ISDIR(step->after.mode) || (!own && has_commits) ||
            copy_holds(workspace, own && own->after.mode ? own : step)) {
            continue;
        }
        AUTO_CLOSE int fd = mkdirs_beneath(
            store->fd, path_join(arena, folder, path_parent(arena, step->path)), 0700);
        int r = fd < 0 ? fd : content_create(&step->after, fd, path_name(step->path));
        if (r < 0) {
            return error_cause(undoer->err, r, "cannot keep %s in %s", step->path, store->path);
        }
        kept++;
    }
    if (kept > 0) {
        strings_printf(arena, &undoer->outcome.notes,
                       "what the sandbox no longer has is kept in %s/%s", store->path, folder);
    }
    return 0;
}

/* Whether a ref of the host's that this undo leaves alone leads to the step's commit. */
static bool host_has(const struct undoer *undoer, const struct ref_step *step)
{
    struct workspace *workspace = undoer->workspace;
    struct repository repository;
    if (repository_locate(workspace->arena, &workspace->project, step->prefix, &repository) < 0) {
        return false;
    }
    struct git host = git_of_host(workspace, &repository);
    const char *listing = git_ask(&host,
                                  WORDS("for-each-ref", "--format=%(refname)", "--contains",
                                        step->after, "refs/heads", "refs/tags"),
                                  span_of(""), &(struct error){0});
    struct strings refs = strings_split(workspace->arena, listing ? listing : "", "\n");
    size_t going = 0;
    list_each (other, undoer->last.ref_steps) {
        going += str_equal(other->prefix, step->prefix) && strings_contain(&refs, other->ref);
    }
    return refs.len > going;
}

/* Whether the step's commits outlast it. An apply may have brought none, and only have named older
 * ones. A commit of uncommitted edits is in no sandbox's repository, but its files may be in the
 * copy. */
static bool is_held_elsewhere(const struct undoer *undoer, const struct ref_step *step)
{
    bool has = strings_contain(&undoer->holders, step->prefix);
    bool has_files = true;
    list_each (own, undoer->last.baseline_steps) {
        has_files &=
            !own->after.mode || S_ISDIR(own->after.mode) || copy_holds(undoer->workspace, own);
    }
    list_each (landed, undoer->last.landed) {
        if (landed->commits.len == 0 && str_equal(landed->prefix, step->prefix)) {
            has = strings_contain(&undoer->unmoved, step->prefix) || host_has(undoer, step);
        }
        list_each (branch, landed->branches) {
            if (branch->has_edits && str_equal(landed->prefix, step->prefix) &&
                str_equal(branch->ref, step->ref)) {
                has = has_files && (has || landed->commits.len == 0);
            }
        }
    }
    return has;
}

static void plan_ref(struct undoer *undoer, const struct ref_step *step)
{
    struct arena *arena = undoer->workspace->arena;
    struct merge_plan *plan = &undoer->plan;
    struct strings *notes = &undoer->outcome.notes;
    if (!is_held_elsewhere(undoer, step)) {
        bool stays = !*step->before && !step->checked_out;
        const char *ref =
            stays ? step->ref
                  : arena_printf(arena, BRANCH_PREFIX "ringfort/undone-%.12s", step->after);
        strings_printf(arena, notes, "commits are kept as %s%s",
                       str_starts(ref, BRANCH_PREFIX) ? "the branch " : "", ref_short_name(ref));
        if (stays) {
            return;
        }
        list_add(arena, plan->transaction.ref_steps, {step->prefix, ref, "", .after = step->after});
    }
    struct ref_step back = ref_step_reversed(step);
    const char *name = ref_short_name(step->ref);
    if (ref_step_take(undoer->workspace, &back, true, undoer->err) < 0) {
        strings_printf(arena, &plan->conflicts, "%s: %s", name, undoer->err->what);
    } else if (!step->checked_out && target_is_in_use(undoer->workspace, step)) {
        strings_printf(arena, &plan->conflicts, "%s: it is checked out in another work tree", name);
    }
    list_add(arena, plan->transaction.ref_steps, back);
    strings_printf(arena, notes, "%s%s is taken back from %.12s", name,
                   ref_where(arena, step->prefix), step->after);
}

/* Where the sandbox has come to build on the commits, the next apply has to bring them again. */
static void plan_record(struct undoer *undoer, const struct landed *landed)
{
    struct workspace *workspace = undoer->workspace;
    struct transaction *transaction = &undoer->plan.transaction;
    struct private_repo repo;
    list_add(workspace->arena, transaction->unlanded, *landed);
    if (workspace->fd < 0 || strings_contain(&undoer->holders, landed->prefix) ||
        private_repo_open(workspace, &(struct repository){.prefix = landed->prefix}, false, &repo,
                          undoer->err) < 0) {
        return;
    }
    list_each (step, undoer->last.ref_steps) {
        if (str_equal(step->prefix, landed->prefix) && str_equal(step->ref, repo.head_ref) &&
            *step->before) {
            struct landed rewound = {clock_ns(CLOCK_REALTIME), landed->prefix, .baseline = ""};
            list_add(workspace->arena, rewound.branches,
                     {step->ref, step->ref, step->before, step->before, .given = repo.head_id});
            list_add(workspace->arena, transaction->landed, rewound);
        }
    }
}

static int plan_undo(struct undoer *undoer)
{
    struct merge_plan *plan = &undoer->plan;
    look_at_sandbox(undoer);
    list_each (step, undoer->last.steps) {
        if (S_ISDIR(step->before.mode | step->after.mode)) {
            plan_folder(plan, step->path, S_ISDIR(step->before.mode));
        } else if (plan_file(plan, step->path, &step->after, &step->before, undoer->err) < 0) {
            return error_code(undoer->err);
        } else {
            undoer->outcome.file_count++;
        }
    }
    list_each (step, undoer->last.ref_steps) {
        plan_ref(undoer, step);
    }
    list_each (landed, undoer->last.landed) {
        plan_record(undoer, landed);
    }
    if (plan_finish(plan, undoer->err) < 0) {
        return error_code(undoer->err);
    }
    return plan->conflicts.len > 0 ? 0 : keep_applied_files(undoer);
}

static int restore_repositories(struct undoer *undoer, struct manifest *manifest)
{
    int r = 0;
    list_each (repository, manifest->repositories) {
        struct private_repo repo;
        if (r < 0 || !strings_contain(&undoer->holders, repository->prefix) ||
            (r = private_repo_open(undoer->workspace, repository, false, &repo, undoer->err)) < 0) {
            continue;
        }
        list_each (landed, undoer->last.landed) {
            if (str_equal(landed->prefix, repository->prefix)) {
                r = MIN(baseline_move(manifest, &repo, landed->baseline, undoer->err), 0);
            }
        }
        /* An earlier version's journal does not say which commits it brought. */
        if (undoer->last.is_old) {
            repo.applied = (struct refs){0};
            r = private_repo_save(&repo, undoer->err);
        }
    }
    return r;
}

/* A path gets its earlier baseline back. If the copy has got the host's file since, the baseline
 * becomes what the host holds now. Either way, the copy's file is a change again. */
static int make_pending_again(struct undoer *undoer)
{
    struct workspace *workspace = undoer->workspace;
    struct error *err = undoer->err;
    AUTO_MANIFEST struct manifest manifest = {0};
    struct strings restored = {0};
    struct strings refreshed = {0};
    if (manifest_load(&manifest, workspace, false, err) < 0 ||
        (!workspace->is_running && in_flight_recover(&manifest, err) < 0)) {
        return error_code(err);
    }
    list_each (step, undoer->last.baseline_steps) {
        struct content now = manifest_content(&manifest, manifest_find(&manifest, step->path));
        if (content_same_bytes(&now, &step->after) > 0 ||
            content_same_bytes(&now, &step->before) > 0) {
            strings_add(workspace->arena, &restored, step->path);
        }
    }
    strings_sort(&restored);
    bool has_commits = undoer->holders.len > 0 && !undoer->last.is_old;
    list_each (step, undoer->last.steps) {
        if (!strings_contain_sorted(&restored, step->path) && !has_commits) {
            strings_add(workspace->arena, &refreshed, step->path);
        }
    }
    strings_sort(&refreshed);
    if (restore_repositories(undoer, &manifest) < 0) {
        return error_code(err);
    }
    list_each (path, restored) {
        const struct file_step *step = map_get(&undoer->baseline_steps, span_of(*path));
        int r = manifest_record(&manifest, manifest_entry(&manifest, *path), &step->before);
        if (r < 0) {
            return error_cause(err, r, "cannot update the baseline of %s", *path);
        }
    }
    return ignored_drop(&manifest, &refreshed, err) < 0
               ? error_code(err)
               : refresh_paths(&manifest, &refreshed, false, err);
}

static void list_undone(struct arena *arena, const struct file_steps *steps,
                        struct undone_files *files)
{
    list_each (step, *steps) {
        list_add(arena, *files,
                 {step->path, clock_now_ms(), undone_digest(&step->after),
                  undone_digest(&step->before)});
    }
}

/* A full disk must not stop an undo for the sake of a later rewind. */
static void tell_checkpoints(const struct undoer *undoer)
{
    struct undone_files files = {0};
    list_undone(undoer->workspace->arena, &undoer->last.baseline_steps, &files);
    list_undone(undoer->workspace->arena, &undoer->last.steps, &files);
    best_effort(undone_add(undoer->workspace, &files));
}

/* After a kill, the sandbox need not be the one that is open. */
int undo_make_pending(const struct transaction *undone, struct error *err)
{
    struct workspace *workspace = undone->workspace;
    struct workspace other = *workspace;
    bool is_held = (workspace->lock_fd >= 0 || workspace->is_running) &&
                   str_equal(workspace->name, undone->sandbox);
    struct undoer undoer = {is_held ? workspace : &other, *undone, .err = err};
    other.fd = other.lock_fd = -EBADF;
    other.scratch_count = 0;
    other.records_fd = 0;
    if (!is_held && workspace_open(&other, undone->sandbox, err) < 0) {
        return 0;
    }
    int r = is_held ? 0 : workspace_join(&other, err);
    if (r == 0 && exists_beneath(undoer.workspace->fd, WORK_FOLDER)) {
        look_at_sandbox(&undoer);
        tell_checkpoints(&undoer);
        r = make_pending_again(&undoer);
    }
    if (!is_held) {
        workspace_close(&other);
    }
    /* A sandbox that is damaged must not keep the journal open for ever. */
    if (r < 0 && r != -ENOSPC && r != -EDQUOT && r != -EBUSY && r != -EIO) {
        notify(workspace->notifier, "%s may not list the work as pending: %s", undone->sandbox,
               err->what);
        return 0;
    }
    return r;
}

int apply_undo(struct workspace *workspace, struct apply_outcome *out_outcome, struct error *err)
{
    AUTO(undoer_clear) struct undoer undoer = {workspace, .plan.is_undo = true, .err = err};
    struct transaction *transaction = &undoer.plan.transaction;
    if (transaction_begin(transaction, workspace, err) < 0 ||
        transaction_load_last(&undoer.last, workspace, err) < 0) {
        return error_code(err);
    }
    transaction->undoes = undoer.last.folder;
    transaction->sandbox = undoer.last.sandbox;
    bool has_sandbox = workspace_open(workspace, undoer.last.sandbox, err) == 0 &&
                       faccessat(workspace->fd, WORK_FOLDER, F_OK, 0) == 0;
    if ((has_sandbox && workspace_join(workspace, err) < 0) || plan_undo(&undoer) < 0) {
        return error_code(err);
    }
    int r = apply_commit_plan(&undoer.plan, &undoer.outcome, err);
    if (r > 0 && has_sandbox) {
        undoer.outcome.sandbox = undoer.last.sandbox;
    }
    undoer.outcome.undos_left = history_list(workspace).len;
    *out_outcome = undoer.outcome;
    return MIN(r, 0);
}
