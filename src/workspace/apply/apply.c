/* Apply. Runs in ringfort-workspace, on a copy that stands still or on a snapshot of one. */
#include "workspace/apply/apply.h"

#include "lib/base/path.h"
#include "workspace/copy/baseline.h"
#include "workspace/copy/refresh.h"
#include "workspace/review/conflicts.h"
#include "workspace/review/ignored.h"
#include "workspace/review/snapshot.h"

struct landings {
    struct landing **items;
    size_t len;
    size_t cap;
};

static void plan_folders(struct merge_plan *plan, const struct manifest *manifest,
                         const struct change *change)
{
    struct arena *arena = manifest->workspace->arena;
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
}

static int open_sides(const struct applier *applier, const struct change *change,
                      struct content *out_base, struct content *out_copy)
{
    const struct manifest *manifest = &applier->review->manifest;
    int r = change->replaces && change->asked_for
                ? content_open(manifest->workspace->project.fd, change->path, out_base, NULL)
                : ignored_open_base(manifest, change, out_base);
    if (r < 0) {
        return error_cause(applier->err, r, "cannot read %s", change->path);
    }
    r = change->new_mode ? content_open_own(manifest->work_fd, change->path, out_copy, NULL) : 0;
    return r < 0 ? error_cause(applier->err, r, "cannot read %s in the copy", change->path) : 0;
}

static int plan_change(struct applier *applier, const struct change *change)
{
    AUTO_CONTENT struct content base = {0};
    AUTO_CONTENT struct content copy = {0};
    if (open_sides(applier, change, &base, &copy) < 0) {
        return error_code(applier->err);
    }
    plan_folders(&applier->plan, &applier->review->manifest, change);
    applier->outcome.file_count++;
    return plan_file(&applier->plan, change->path, &base, change->picked ? change->picked : &copy,
                     applier->err);
}

/* With `keeps_copy`, the copy's own file becomes the baseline, and the copy is left alone. */
static int plan_baseline(struct applier *applier, const struct change *change, bool keeps_copy)
{
    AUTO_CONTENT struct content base = {0};
    AUTO_CONTENT struct content copy = {0};
    /* Ignored files have no baseline, and stay in the copy as they are. */
    if (change->ignored || strings_contain(&applier->plan.left_paths, change->path)) {
        return 0;
    }
    if (!keeps_copy && !change->picked) {
        strings_add(applier->review->manifest.workspace->arena, &applier->refreshed, change->path);
        return 0;
    }
    return open_sides(applier, change, &base, &copy) < 0
               ? error_code(applier->err)
               : transaction_add_baseline(&applier->plan.transaction, change->path, &base,
                                          change->picked ? change->picked : &copy, applier->err);
}

static const struct landing *landing_of(const struct review *review,
                                        const struct landings *landings, const char *path)
{
    const struct repository *holder = repositories_holding(&review->manifest.repositories, path);
    list_each (landing, *landings) {
        if (holder && str_equal((*landing)->fetch->repo.repository.prefix, holder->prefix)) {
            return *landing;
        }
    }
    return NULL;
}

/* That goes for what git does not keep too, such as an empty folder. */
static bool is_in_commits(const struct landing *landing, const struct change *change)
{
    const char *path = path_beneath(change->path, landing->fetch->repo.repository.prefix);
    return landing->commits_edits ||
           (landing->is_on_branch && !strings_contain_sorted(&landing->unsaved, path));
}

/* Beneath a HEAD that has not followed the host, the copy must not get what was merged: the agent
 * would commit the person's edits as its own. Nor does it get a rename, which the next run brings.
 */
static int plan_changes(struct applier *applier, const struct landings *landings)
{
    const struct review *review = applier->review;
    LIST_OF(const struct change *) taken = {0};
    list_each (change, review->changes) {
        const struct landing *landing =
            change->ignored ? NULL : landing_of(review, landings, change->path);
        bool takes = !landing || landing->takes_files;
        if (!change->chosen || !(takes || is_in_commits(landing, change))) {
            strings_extend(review->manifest.workspace->arena, &applier->outcome.stayed,
                           WORDS(change->chosen ? change->path : NULL));
            continue;
        }
        list_add(review->manifest.workspace->arena, taken, change);
        if (takes && (change->ignored || !map_get(&applier->from_trees, span_of(change->path))) &&
            plan_change(applier, change) < 0) {
            return error_code(applier->err);
        }
    }
    bool keeps_copy = review->manifest.workspace->is_running || review->commit_count > 0 ||
                      landings->len > 0 || applier->request->with_markers ||
                      applier->plan.strays.len > 0;
    int r = renames_follow(applier);
    list_each (change, taken) {
        r = r < 0 ? r : plan_baseline(applier, *change, keeps_copy);
    }
    return r < 0 ? r : plan_finish(&applier->plan, applier->err);
}

static int compare_landings(const void *a, const void *b)
{
    return strcmp((*(struct landing *const *)b)->fetch->repo.repository.prefix,
                  (*(struct landing *const *)a)->fetch->repo.repository.prefix);
}

/* Submodules first. */
static struct landings list_landings(struct applier *applier)
{
    struct review *review = applier->review;
    struct arena *arena = review->manifest.workspace->arena;
    struct landings landings = {0};
    size_t count = review->fetches.len + review->idle_fetches.len;
    for (size_t i = 0; applier->request->with_commits && i < count; i++) {
        struct fetch *fetch = i < review->fetches.len
                                  ? &review->fetches.items[i]
                                  : &review->idle_fetches.items[i - review->fetches.len];
        if (fetch->incoming.git_dir || applier->request->branch) {
            struct landing *landing = arena_alloc(arena, sizeof *landing);
            *landing = (struct landing){applier, fetch, arena, .err = applier->err};
            list_add(arena, landings, landing);
        }
    }
    list_sort(landings, compare_landings);
    for (size_t i = 0; i < landings.len; i++) {
        landings.items[i]->fetch->next = i > 0 ? landings.items[i - 1]->fetch : NULL;
    }
    return landings;
}

static bool can_go_on(const struct applier *applier)
{
    return applier->plan.conflicts.len == 0 && !applier->outcome.refusal;
}

/* The project's own repository is finished last, so that nothing is signed only to meet a conflict.
 * It names the commits of its submodules, so those cannot wait. */
static int make_plan(struct applier *applier, const struct landings *landings)
{
    struct landing *top = NULL;
    list_each (item, *landings) {
        top = *(*item)->fetch->repo.repository.prefix ? NULL : *item;
        if (can_go_on(applier) && (landing_plan(*item) < 0 || unreviewed_check_moves(*item) < 0 ||
                                   (!top && can_go_on(applier) && landing_finish(*item) < 0))) {
            return error_code(applier->err);
        }
    }
    if (can_go_on(applier) && plan_changes(applier, landings) < 0) {
        return error_code(applier->err);
    }
    return top && can_go_on(applier) ? landing_finish(top) : 0;
}

int apply_commit_plan(struct merge_plan *plan, struct apply_outcome *outcome, struct error *err)
{
    outcome->conflicts = plan->conflicts;
    outcome->conflict_paths = plan->conflict_paths;
    outcome->merged = plan->merged;
    if (plan->conflicts.len > 0) {
        return 0;
    }
    outcome->marked = plan->marked;
    outcome->conflict_paths = plan->marked_paths;
    return transaction_commit(&plan->transaction, err) < 0 ? error_code(err) : 1;
}

/* A deletion that is no longer work may have left its folder empty, which is then no work either.
 */
static void record_emptied_folders(struct review *review, const struct strings *refreshed)
{
    struct manifest *manifest = &review->manifest;
    struct arena *arena = manifest->workspace->arena;
    struct strings folders = {0};
    list_each (change, review->changes) {
        if (change->chosen && !change->new_mode &&
            (!manifest_find(manifest, change->path) ||
             strings_contain_sorted(refreshed, change->path))) {
            for (const char *path = change->path; *(path = path_parent(arena, path));) {
                strings_add(arena, &folders, path);
            }
        }
    }
    strings_sort(&folders);
    list_each (path, folders) {
        struct dir_listing listing;
        if (dir_read_beneath(arena, manifest->work_fd, *path, &listing) == 0 && listing.len == 0) {
            manifest_entry(manifest, *path)->facts = (struct entry_facts){.mode = S_IFDIR};
        }
    }
}

/* If this is cut short, the next run finds that the host has the work already. */
static int update_baseline(struct applier *applier, const struct landings *landings)
{
    struct manifest *manifest = &applier->review->manifest;
    snapshot_release(applier->review);
    list_each (landing, *landings) {
        const struct fetch *fetch = (*landing)->fetch;
        if (refs_find(&fetch->repo.applied, fetch->head.inner) &&
            baseline_move(manifest, &fetch->repo, fetch->head.inner, applier->err) < 0) {
            return error_code(applier->err);
        }
    }
    list_each (step, applier->plan.transaction.baseline_steps) {
        struct manifest_entry *entry = manifest_entry(manifest, step->path);
        entry->facts.included = false;
        int r = manifest_record(manifest, entry, &step->after);
        if (r < 0) {
            return error_cause(applier->err, r, "cannot update the baseline of %s", step->path);
        }
    }
    struct strings sorted = strings_of(manifest->workspace->arena, applier->refreshed.items);
    strings_sort(&sorted);
    record_emptied_folders(applier->review, &sorted);
    return refresh_paths(manifest, &applier->refreshed, true, applier->err);
}

static int check_branch(const struct review *review, const struct apply_request *request,
                        struct error *err)
{
    struct workspace *workspace = review->manifest.workspace;
    struct git git;
    const char *ref = arena_printf(workspace->arena, BRANCH_PREFIX "%s", request->branch);
    if (git_empty(workspace, &git, err) < 0) {
        return error_code(err);
    }
    int status = git_try(&git, WORDS("check-ref-format", ref), (struct git_io){0}, err);
    if (status != 0) {
        return status < 0 ? status
                          : error_set(err, -EINVAL, "%s is no name for a branch", request->branch);
    }
    if (!request->with_commits) {
        return error_set(err, -EINVAL, "a branch takes the commits whole, so nothing was applied");
    }
    list_each (repo, review->repos) {
        if (repo->built && !*repo->repository.prefix) {
            return 0;
        }
    }
    error_fill(err, -ENOENT, false, "the sandbox has no repository of the project's");
    return error_remedy(err, "apply without --branch");
}

static int apply_planned(struct applier *applier)
{
    struct workspace *workspace = applier->review->manifest.workspace;
    const struct transaction *transaction = &applier->plan.transaction;
    struct apply_outcome *outcome = &applier->outcome;
    struct landings landings = list_landings(applier);
    if (transaction_begin(&applier->plan.transaction, workspace, applier->err) < 0 ||
        make_plan(applier, &landings) < 0) {
        return error_code(applier->err);
    }
    if (can_go_on(applier) &&
        outcome->file_count + transaction->landed.len + transaction->baseline_steps.len == 0) {
        outcome->refusal = APPLY_EMPTY;
    }
    int r = outcome->refusal ? 0 : apply_commit_plan(&applier->plan, outcome, applier->err);
    strings_extend(workspace->arena, &outcome->stayed, applier->plan.left_paths.items);
    const struct strings *left = r > 0 ? &applier->plan.left_paths : &outcome->conflict_paths;
    outcome->has_conflicts_folder =
        r >= 0 && left->len > 0 && conflicts_write(applier->review, left) > 0;
    if (r > 0 && update_baseline(applier, &landings) < 0) {
        notify(workspace->notifier, "the work is applied, but may still be listed as pending: %s",
               applier->err->what);
    }
    return MIN(r, 0);
}

int apply_work(struct review *review, const struct apply_request *request, signer_fn *sign,
               struct apply_outcome *out_outcome, struct error *err)
{
    struct applier applier = {review,
                              request,
                              sign,
                              {.with_markers = request->with_markers, .collects_strays = true},
                              {.sandbox = review->manifest.workspace->name},
                              .err = err};
    int r = request->branch ? check_branch(review, request, err) : 0;
    r = r < 0 ? r : apply_planned(&applier);
    plan_clear(&applier.plan);
    if (r == -EDOM) {
        return error_remedy(err, "`ringfort apply --path .` takes the files without the commits, "
                                 "and you can then commit them yourself");
    }
    *out_outcome = r < 0 ? *out_outcome : applier.outcome;
    return r;
}
