/* Apply and undo. Runs in the supervisor, with the sandbox locked, so the copy stands still. */
#include "workspace/apply.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/plan.h"
#include "workspace/refresh.h"
#include "workspace/unsettled.h"

#define BRANCH_PREFIX "refs/heads/"
#define SPARE_NAMES_MAX 1000

static const char *short_name(const char *ref)
{
    return ref + (str_starts(ref, BRANCH_PREFIX) ? strlen(BRANCH_PREFIX)
                  : str_starts(ref, "refs/")     ? strlen("refs/")
                                                 : 0);
}

static const char *in_repository(struct arena *arena, const char *prefix)
{
    return *prefix ? arena_printf(arena, " in %s", prefix) : "";
}

int apply_spare_branch(const struct harvest *harvest, const struct tip *tip, struct strings *taken,
                       struct ref_step *out_step, struct error *err)
{
    struct workspace *workspace = harvest->mirror.workspace;
    struct arena *arena = workspace->arena;
    struct git host = git_of_host(workspace, &harvest->mirror.repository);
    const char *name = arena_printf(arena, BRANCH_PREFIX "ringfort/%s", workspace->name);
    if (!str_equal(tip->ref, "HEAD") && !str_equal(tip->ref, harvest->head_ref)) {
        name =
            arena_printf(arena, "%s-%s", name, text_replace(arena, short_name(tip->ref), "/", "-"));
    }
    const char *current = git_ask(&host, WORDS("symbolic-ref", "-q", "HEAD"), span_of(""), err);
    for (unsigned number = 1; current && number < SPARE_NAMES_MAX; number++) {
        const char *ref = number == 1 ? name : arena_printf(arena, "%s-%u", name, number);
        const char *now = ref_read(&host, ref, err);
        if (!now) {
            return error_code(err);
        }
        if (!strings_contain(taken, ref) && !str_equal(ref, current) &&
            (!*now || harvest_descends(harvest, now, tip->id))) {
            strings_add(arena, taken, ref);
            *out_step =
                (struct ref_step){harvest->mirror.repository.prefix, ref, now, tip->id, false};
            return 0;
        }
    }
    return current ? error_set(err, -EEXIST, "too many branches are named %s-N", short_name(name))
                   : error_code(err);
}

/* Sets *out_why to NULL if the host's branch can simply move to the sandbox's HEAD. */
static int try_fast_forward(const struct harvest *harvest, struct ref_step *out_step,
                            const char **out_why, struct error *err)
{
    const struct mirror *mirror = &harvest->mirror;
    struct git host = git_of_host(mirror->workspace, &mirror->repository);
    struct host_facts now = {0};
    if (host_read_head(&host, &now, err) < 0) {
        return error_code(err);
    }
    *out_step = (struct ref_step){mirror->repository.prefix, *now.head_ref ? now.head_ref : "HEAD",
                                  now.head_id, harvest->head.id, true};
    *out_why = NULL;
    if (!str_equal(now.head_ref, mirror->head_ref) ||
        (!str_equal(now.head_id, mirror->head_id) && !harvest_find(harvest, now.head_id))) {
        *out_why = "the host has moved on";
    } else if (git_dir_in_progress(AT_FDCWD, mirror->repository.git_dir) || harvest->in_progress) {
        *out_why = "a merge or a rebase is under way";
    } else if (*now.head_id && !harvest_descends(harvest, now.head_id, harvest->head.id)) {
        *out_why = "they rewrite the host's history";
    } else if (ref_step_take(mirror->workspace, out_step, true, err) < 0) {
        *out_why = "the host's index is in the way";
    }
    return 0;
}

static int plan_commits(struct plan *plan, const struct harvest *harvest, struct strings *notes,
                        struct error *err)
{
    struct arena *arena = plan->transaction.workspace->arena;
    const char *where = in_repository(arena, harvest->mirror.repository.prefix);
    struct strings taken = {0};
    struct ref_step step;
    if (harvest_export(harvest, err) < 0) {
        return error_code(err);
    }
    const struct commit *head = harvest_find(harvest, harvest->head.id);
    if (head && head->pending) {
        const char *why = NULL;
        if (try_fast_forward(harvest, &step, &why, err) < 0 ||
            (why && apply_spare_branch(harvest, &harvest->head, &taken, &step, err) < 0)) {
            return error_code(err);
        }
        list_add(arena, plan->transaction.ref_steps, step);
        strings_add(arena, notes,
                    why ? arena_printf(arena, "the commits%s are kept as the branch %s, since %s",
                                       where, short_name(step.ref), why)
                        : arena_printf(arena, "%s%s is fast-forwarded to %.12s",
                                       short_name(step.ref), where, step.after));
    }
    if (taken.len > 0) {
        strings_add(
            arena, notes,
            arena_printf(
                arena,
                "the files are applied; for the history too: git stash -u, then git merge %s",
                short_name(taken.items[0])));
    } else if (head && head->pending && *harvest->head_ref &&
               !str_equal(harvest->head_ref, harvest->mirror.head_ref)) {
        strings_add(
            arena, notes,
            arena_printf(arena, "inside, that was the branch %s", short_name(harvest->head_ref)));
    }
    list_each (tip, harvest->tips) {
        const struct commit *commit = harvest_find(harvest, tip->id);
        if (!commit || !commit->pending || harvest_descends(harvest, tip->id, harvest->head.id)) {
            continue;
        }
        if (apply_spare_branch(harvest, tip, &taken, &step, err) < 0) {
            return error_code(err);
        }
        list_add(arena, plan->transaction.ref_steps, step);
        strings_add(arena, notes,
                    arena_printf(arena, "%s%s is kept as the branch %s", short_name(tip->ref),
                                 where, short_name(step.ref)));
    }
    return 0;
}

static int plan_change(struct plan *plan, const struct manifest *manifest,
                       const struct change *change, struct error *err)
{
    struct arena *arena = manifest->workspace->arena;
    struct content base =
        manifest_content(manifest, change->old_mode ? manifest_find(manifest, change->path) : NULL);
    AUTO_CONTENT struct content theirs = {0};
    int r = change->new_mode ? content_open_own(manifest->work_fd, change->path, &theirs, NULL) : 0;
    if (r < 0) {
        return error_cause(err, r, "cannot read %s in the copy", change->path);
    }
    if (S_ISDIR(change->new_mode) || S_ISDIR(change->old_mode)) {
        plan_folder(plan, change->path, S_ISDIR(change->new_mode));
    }
    for (const char *path = path_parent(arena, change->path); !change->new_mode && *path;
         path = path_parent(arena, path)) {
        struct stat st;
        if (stat_beneath(manifest->work_fd, path, &st) == 0 && S_ISDIR(st.st_mode)) {
            break;
        }
        plan_folder(plan, path, false);
    }
    return plan_file(plan, change->path, &base, &theirs, err);
}

static int mark_carried(struct harvest *harvest, struct error *err)
{
    list_each (commit, harvest->commits) {
        if (commit->pending) {
            strings_add(harvest->mirror.workspace->arena, &harvest->mirror.carried, commit->inner);
        }
    }
    return mirror_save(&harvest->mirror, err);
}

/* Returns 1 if it was committed, 0 if there is a conflict. */
static int commit_plan(struct plan *plan, struct apply_outcome *outcome, struct error *err)
{
    outcome->conflicts = plan->conflicts;
    outcome->merged = plan->merged;
    if (plan->conflicts.len > 0) {
        return 0;
    }
    return transaction_commit(&plan->transaction, err) < 0 ? error_code(err) : 1;
}

int apply_work(struct review *review, bool with_commits, struct apply_outcome *out_outcome,
               struct error *err)
{
    struct workspace *workspace = review->manifest.workspace;
    struct apply_outcome outcome = {.sandbox = workspace->name};
    struct strings paths = {0};
    AUTO_PLAN struct plan plan = {0};
    int r = transaction_begin(&plan.transaction, workspace, err);
    list_each (change, review->changes) {
        if (r == 0 && change->chosen) {
            r = plan_change(&plan, &review->manifest, change, err);
            strings_add(workspace->arena, &paths, change->path);
        }
    }
    r = r < 0 ? r : plan_finish(&plan, err);
    for (size_t i = 0; r == 0 && with_commits && !plan.conflicts.len && i < review->harvests.len;
         i++) {
        r = plan_commits(&plan, &review->harvests.items[i], &outcome.notes, err);
    }
    r = r < 0 ? r : commit_plan(&plan, &outcome, err);
    if (r < 0) {
        return r;
    }
    outcome.file_count = paths.len;
    *out_outcome = outcome;
    if (r == 0) {
        return 0;
    }
    /* If this is cut short, the next run finds that the host has the work already. */
    r = refresh_paths(&review->manifest, &paths, true, err);
    for (size_t i = 0; r == 0 && with_commits && i < review->harvests.len; i++) {
        r = mark_carried(&review->harvests.items[i], err);
    }
    if (r < 0) {
        notify(workspace->notifier, "the work is applied, but may still be listed as pending: %s",
               err->what);
    }
    return 0;
}

static bool sandbox_has_commits(struct workspace *workspace, const char *prefix)
{
    struct mirror mirror;
    struct error ignored;
    return workspace->fd >= 0 &&
           mirror_open(workspace, &(struct repository){.prefix = prefix}, false, &mirror,
                       &ignored) == 0 &&
           mirror.carried.len > 0;
}

static bool copy_holds(struct workspace *workspace, const struct step *step)
{
    AUTO_CONTENT struct content copy = {0};
    return workspace->fd >= 0 &&
           content_open_own(workspace->fd, path_join(workspace->arena, WORK_FOLDER, step->path),
                            &copy, NULL) == 0 &&
           content_same_bytes(&copy, &step->after) > 0;
}

/* The project may hold the only one of an applied file, if the copy has since changed or gone. */
static int keep_applied_files(const struct transaction *last, struct apply_outcome *outcome,
                              struct error *err)
{
    const struct store *store = &last->workspace->store;
    struct arena *arena = last->workspace->arena;
    const char *folder = arena_printf(arena, "undone-files/%jd", (intmax_t)clock_now_ms());
    size_t kept = 0;
    list_each (step, last->steps) {
        if (!step->after.mode || S_ISDIR(step->after.mode) || copy_holds(last->workspace, step)) {
            continue;
        }
        AUTO_CLOSE int fd = mkdirs_beneath(
            store->fd, path_join(arena, folder, path_parent(arena, step->path)), 0700);
        int r = fd < 0 ? fd : content_create(&step->after, fd, path_name(step->path));
        if (r < 0) {
            return error_cause(err, r, "cannot keep %s in %s", step->path, store->path);
        }
        kept++;
    }
    if (kept > 0) {
        strings_add(arena, &outcome->notes,
                    arena_printf(arena, "what the sandbox no longer has is kept in %s/%s",
                                 store->path, folder));
    }
    return 0;
}

static int plan_undo(struct plan *plan, const struct transaction *last, struct strings *paths,
                     struct apply_outcome *outcome, struct error *err)
{
    struct workspace *workspace = last->workspace;
    struct arena *arena = workspace->arena;
    list_each (step, last->steps) {
        if (S_ISDIR(step->before.mode | step->after.mode)) {
            plan_folder(plan, step->path, S_ISDIR(step->before.mode));
        } else if (plan_file(plan, step->path, &step->after, &step->before, err) < 0) {
            return error_code(err);
        } else {
            outcome->file_count++;
        }
        strings_add(arena, paths, step->path);
    }
    strings_sort(paths);
    list_each (step, last->ref_steps) {
        /* A later run may have renewed the sandbox's repository, and so dropped these commits. */
        if (!sandbox_has_commits(workspace, step->prefix)) {
            const char *ref =
                step->checked_out
                    ? arena_printf(arena, BRANCH_PREFIX "ringfort/undone-%.12s", step->after)
                    : step->ref;
            strings_add(arena, &outcome->notes,
                        arena_printf(arena, "commits are kept as the branch %s", short_name(ref)));
            if (!step->checked_out) {
                continue;
            }
            list_add(arena, plan->transaction.ref_steps,
                     {step->prefix, ref, "", step->after, false});
        }
        struct ref_step back = {step->prefix, step->ref, step->after, step->before,
                                step->checked_out};
        const char *name = short_name(step->ref);
        if (ref_step_take(workspace, &back, true, err) < 0) {
            strings_add(arena, &plan->conflicts, arena_printf(arena, "%s: %s", name, err->what));
        }
        list_add(arena, plan->transaction.ref_steps, back);
        strings_add(arena, &outcome->notes,
                    arena_printf(arena, "%s%s is taken back from %.12s", name,
                                 in_repository(arena, step->prefix), step->after));
    }
    return plan_finish(plan, err);
}

/* The baseline goes back to what the host holds now, so the copy's files are changes again. */
static int make_pending_again(struct workspace *workspace, const struct strings *paths,
                              struct error *err)
{
    AUTO_MANIFEST struct manifest manifest = {0};
    int r = manifest_load(&manifest, workspace, false, err);
    r = r < 0 ? r : unsettled_recover(&manifest, err);
    r = r < 0 ? r : refresh_paths(&manifest, paths, false, err);
    for (size_t i = 0; r == 0 && i < manifest.repositories.len; i++) {
        struct mirror mirror;
        r = mirror_open(workspace, &manifest.repositories.items[i], false, &mirror, err);
        if (r == 0 && mirror.carried.len > 0) {
            mirror.carried = (struct strings){0};
            r = mirror_save(&mirror, err);
        }
    }
    return r;
}

int apply_undo(struct workspace *workspace, struct apply_outcome *out_outcome, struct error *err)
{
    AUTO_PLAN struct plan plan = {0};
    AUTO_TRANSACTION struct transaction last = {0};
    struct apply_outcome outcome = {0};
    struct strings paths = {0};
    if (transaction_begin(&plan.transaction, workspace, err) < 0 ||
        transaction_load_last(&last, workspace, err) < 0) {
        return error_code(err);
    }
    plan.transaction.is_undo = true;
    bool has_sandbox = workspace_open(workspace, last.sandbox, err) == 0 &&
                       faccessat(workspace->fd, WORK_FOLDER, F_OK, 0) == 0;
    if ((has_sandbox && workspace_lock(workspace, err) < 0) ||
        plan_undo(&plan, &last, &paths, &outcome, err) < 0 ||
        (plan.conflicts.len == 0 && keep_applied_files(&last, &outcome, err) < 0)) {
        return error_code(err);
    }
    int r = commit_plan(&plan, &outcome, err);
    if (r > 0 && has_sandbox && make_pending_again(workspace, &paths, err) == 0) {
        outcome.sandbox = last.sandbox;
    }
    *out_outcome = outcome;
    return MIN(r, 0);
}
