/* The three-way merge. Runs in ringfort-workspace. The sandbox chose the paths, so no link is
 * followed on the host either: one that an earlier apply brought in is as suspect as one in the
 * copy. */
#include "workspace/apply/merge.h"

#include "lib/base/path.h"
#include "lib/base/tree.h"
#include "workspace/git/merge_file.h"

static const struct content nothing;
static const struct content folder = {.mode = S_IFDIR};

void plan_clear(struct merge_plan *plan)
{
    transaction_clear(&plan->transaction);
}

void plan_conflict(struct merge_plan *plan, const char *path, const char *why)
{
    struct arena *arena = plan->transaction.workspace->arena;
    strings_printf(arena, &plan->conflicts, "%s: %s", path, why);
    strings_add(arena, &plan->conflict_paths, path);
}

static int conflict(struct merge_plan *plan, const char *path, const char *why)
{
    plan_conflict(plan, path, why);
    return 0;
}

void plan_mark(struct merge_plan *plan, const char *path, const char *why)
{
    struct arena *arena = plan->transaction.workspace->arena;
    if (!plan->with_markers) {
        plan_conflict(plan, path, why);
    } else if (!strings_contain(&plan->marked_paths, path)) {
        strings_printf(arena, &plan->marked, "%s: %s", path, why);
        strings_add(arena, &plan->marked_paths, path);
    }
}

/* A conflict that markers cannot show. */
static int leave(struct merge_plan *plan, const char *path, const char *why)
{
    plan_mark(plan, path, why);
    strings_add(plan->transaction.workspace->arena, &plan->left_paths, path);
    return 0;
}

/* The person's umask still has its say on who else may write. */
static mode_t merge_mode(mode_t base, mode_t ours, mode_t theirs)
{
    mode_t mask = umask(0);
    umask(mask);
    mode_t mode = theirs == base ? ours : theirs;
    return S_ISREG(mode) ? mode & ~(mask & (S_IWGRP | S_IWOTH) & ~ours) : mode;
}

static int add_stray(struct merge_plan *plan, const char *path,
                     const struct content *sides[MERGE_SIDES], struct error *err)
{
    struct arena *arena = plan->transaction.workspace->arena;
    struct stray_edit stray = {.path = arena_strdup(arena, path)};
    for (size_t i = 0; i < MERGE_SIDES; i++) {
        if (transaction_keep(&plan->transaction, path, sides[i], &stray.sides[i], err) < 0) {
            return error_code(err);
        }
    }
    list_add(arena, plan->strays, stray);
    return 0;
}

/* `there` is what the project has at `path`: our side, unless that has another name. */
static int merge(struct merge_plan *plan, const char *path, const struct content *there,
                 const struct content *sides[MERGE_SIDES], struct error *err)
{
    const struct content *ours = sides[SIDE_OURS];
    const struct content *base = sides[SIDE_BASE];
    const struct content *theirs = sides[SIDE_THEIRS];
    int we_kept = content_same_bytes(ours, base);
    int they_kept = content_same_bytes(theirs, base);
    int agree = content_same_bytes(ours, theirs);
    if (we_kept < 0 || they_kept < 0 || agree < 0) {
        return error_cause(err, MIN(we_kept, MIN(they_kept, agree)), "cannot read %s", path);
    }
    /* An undo passes over such a change, since some file systems give every file that right. */
    we_kept &= plan->is_undo || !merge_would_lose_mode(ours, base, theirs);
    they_kept &= plan->is_undo || !merge_would_lose_mode(theirs, base, ours);
    if (plan->collects_strays && !we_kept && !agree && S_ISREG(base->mode) &&
        !(ours->mode && theirs->mode) && S_ISREG(ours->mode | theirs->mode)) {
        return add_stray(plan, path, sides, err);
    }
    AUTO_CONTENT struct content merged = {0};
    struct content result = we_kept || agree ? *theirs : *ours;
    if (!we_kept && !agree && !theirs->mode) {
        return leave(plan, path, "it would be deleted, but was changed on the host");
    }
    if (!we_kept && !agree && !ours->mode) {
        plan_mark(plan, path, "it was deleted on the host");
        result = *theirs;
    } else if (!we_kept && !agree && !they_kept) {
        const char *why =
            base->mode ? "both sides changed the same part" : "it was added on both sides";
        bool all_files = S_ISREG(ours->mode) && !S_ISLNK(base->mode) && S_ISREG(theirs->mode);
        int r = all_files ? merge_text(plan->transaction.workspace,
                                       (struct content[]){*ours, *base, *theirs},
                                       WORDS("yours", "base", "the sandbox"), &merged, err)
                          : MERGE_IMPOSSIBLE;
        if (r < 0 || r == MERGE_IMPOSSIBLE) {
            return r < 0 ? r : leave(plan, path, why);
        }
        if (r == MERGE_MARKED || !base->mode) {
            plan_mark(plan, path, why);
        } else {
            strings_add(plan->transaction.workspace->arena, &plan->merged, path);
        }
        result = merged;
    }
    if (agree && !base->mode && S_ISREG(ours->mode) && ((ours->mode ^ theirs->mode) & S_IXUSR)) {
        return leave(plan, path, "it was added on both sides, and only one can be executed");
    }
    if (S_ISREG(result.mode)) {
        result.mode = merge_mode(ours->mode ? base->mode : 0, ours->mode, theirs->mode);
    }
    if ((agree || (they_kept && !merged.mode)) && result.mode == there->mode) {
        return 0;
    }
    return transaction_add(&plan->transaction, path, there, &result, err);
}

int plan_stray(struct merge_plan *plan, const struct stray_edit *stray, const char *name,
               const struct content *renamed, struct error *err)
{
    const struct content *ours = &stray->sides[SIDE_OURS];
    const struct content *base = &stray->sides[SIDE_BASE];
    const struct content *theirs = &stray->sides[SIDE_THEIRS];
    const struct content *sides[] = {ours->mode ? ours : renamed, base,
                                     theirs->mode ? theirs : renamed};
    AUTO_CONTENT struct content tried = {0};
    int outcome = name ? merge_file(plan->transaction.workspace, sides[SIDE_OURS], base,
                                    sides[SIDE_THEIRS], &tried, err)
                       : MERGE_IMPOSSIBLE;
    if (outcome < 0 || outcome == MERGE_IMPOSSIBLE) {
        return outcome < 0 ? outcome
                           : merge(plan, stray->path, ours,
                                   (const struct content *[]){ours, base, theirs}, err);
    }
    if (!ours->mode) {
        return merge(plan, name, renamed, sides, err);
    }
    size_t kept = 0;
    list_each (step, plan->transaction.steps) {
        if (!str_equal(step->path, name)) {
            plan->transaction.steps.items[kept++] = *step;
        }
    }
    plan->transaction.steps.len = kept;
    return merge(plan, name, &nothing, sides, err) < 0
               ? error_code(err)
               : transaction_add(&plan->transaction, stray->path, ours, &nothing, err);
}

int plan_file(struct merge_plan *plan, const char *path, const struct content *base,
              const struct content *theirs, struct error *err)
{
    AUTO_CONTENT struct content ours = {0};
    if (!path_is_plain(path) || has_git_component(path)) {
        return error_set(err, -EPERM, "refusing to write %s", path);
    }
    int r = content_open(plan->transaction.workspace->project.fd, path, &ours, NULL);
    if (r < 0) {
        return error_cause(err, r, "cannot read %s", path);
    }
    const struct content *sides[] = {&ours, base, theirs};
    for (size_t i = 0; i < ARRAY_LEN(sides); i++) {
        mode_t mode = sides[i]->mode;
        if (i == 0 && mode && !S_ISREG(mode) && !S_ISLNK(mode) && !S_ISDIR(mode)) {
            return conflict(plan, path, "it is a socket, FIFO or device on the host");
        }
        sides[i] = S_ISREG(mode) || S_ISLNK(mode) ? sides[i] : &nothing;
    }
    return sides[1]->mode || sides[2]->mode ? merge(plan, path, sides[SIDE_OURS], sides, err) : 0;
}

void plan_folder(struct merge_plan *plan, const char *path, bool wanted)
{
    strings_add(plan->transaction.workspace->arena,
                wanted ? &plan->wanted_folders : &plan->spare_folders, path);
}

struct finisher {
    struct merge_plan *plan;
    struct arena *arena;
    struct map removed;
    struct map needed;
    struct error *err;
};

static int need_folder(struct finisher *finisher, const char *path)
{
    struct merge_plan *plan = finisher->plan;
    if (!*path || map_get(&finisher->needed, span_of(path))) {
        return 0;
    }
    map_put(finisher->arena, &finisher->needed, span_of(path), path);
    if (need_folder(finisher, path_parent(finisher->arena, path)) < 0) {
        return error_code(finisher->err);
    }
    struct stat st;
    bool exists = stat_beneath(plan->transaction.workspace->project.fd, path, &st) == 0;
    if (exists && S_ISDIR(st.st_mode)) {
        return 0;
    }
    if (exists && !map_get(&finisher->removed, span_of(path))) {
        return conflict(plan, path, "it has to be a folder, but is a file or a link on the host");
    }
    return transaction_add(&plan->transaction, path, &nothing, &folder, finisher->err);
}

static int stop_at_survivor(void *context, const struct tree_entry *entry)
{
    const struct finisher *finisher = context;
    return map_get(&finisher->removed, span_of(entry->path)) ? TREE_ENTER : -ENOTEMPTY;
}

static void check_room(struct finisher *finisher, const char *path)
{
    int host_fd = finisher->plan->transaction.workspace->project.fd;
    struct stat st;
    if (stat_beneath(host_fd, path, &st) == 0 && S_ISDIR(st.st_mode) &&
        (!map_get(&finisher->removed, span_of(path)) ||
         tree_walk(host_fd, path, &(struct tree_walker){stop_at_survivor, .context = finisher}) <
             0)) {
        conflict(finisher->plan, path, "it is a folder on the host, with files that would be lost");
    }
}

int plan_finish(struct merge_plan *plan, struct error *err)
{
    struct transaction *transaction = &plan->transaction;
    struct finisher finisher = {plan, transaction->workspace->arena, .err = err};
    struct strings created = {0};
    list_each (step, transaction->steps) {
        if (!step->after.mode) {
            map_put(finisher.arena, &finisher.removed, span_of(step->path), step->path);
        } else if (!step->before.mode) {
            strings_add(finisher.arena, &created, step->path);
            plan_folder(plan, path_parent(finisher.arena, step->path), true);
        }
    }
    list_each (path, plan->wanted_folders) {
        if (need_folder(&finisher, *path) < 0) {
            return error_code(err);
        }
    }
    strings_sort(&plan->spare_folders);
    list_each (path, plan->spare_folders) {
        struct stat st;
        if (map_get(&finisher.needed, span_of(*path)) ||
            stat_beneath(transaction->workspace->project.fd, *path, &st) < 0 ||
            !S_ISDIR(st.st_mode)) {
            continue;
        }
        map_put(finisher.arena, &finisher.removed, span_of(*path), *path);
        if (transaction_add(transaction, *path, &folder, &nothing, err) < 0) {
            return error_code(err);
        }
    }
    list_each (path, created) {
        check_room(&finisher, *path);
    }
    return 0;
}
