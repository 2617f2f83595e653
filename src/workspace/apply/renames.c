/* Leads an edit to the new name of a file that the other side has renamed, where no commit says so.
 * Runs in ringfort-workspace. The sandbox chose its own new names, and they were reviewed. The
 * person's were not, so none of those that is flagged gets an edit. */
#include "workspace/apply/landing.h"

#include "lib/base/path.h"
#include "workspace/copy/scan.h"
#include "workspace/git/similar.h"
#include "workspace/review/unignore.h"

static const struct content nothing;

struct renamer {
    struct applier *applier;
    struct arena *arena;
    struct map taken; /* new names that have an edit already */
    struct similar_files inside;
    struct similar_files on_host;
    bool has_scanned;
};

static void list_inside(struct renamer *renamer)
{
    const struct merge_plan *plan = &renamer->applier->plan;
    list_each (step, plan->transaction.steps) {
        if (!step->before.mode) {
            list_add(renamer->arena, renamer->inside.added, {step->path, .content = step->after});
        } else if (!step->after.mode) {
            list_add(renamer->arena, renamer->inside.deleted,
                     {step->path, .content = step->before});
        }
    }
    list_each (stray, plan->strays) {
        if (stray->sides[SIDE_OURS].mode) {
            list_add(renamer->arena, renamer->inside.deleted,
                     {stray->path, .content = stray->sides[SIDE_BASE]});
        }
    }
    /* A new file may as well be one whose deletion this apply leaves out. */
    const struct review *review = renamer->applier->review;
    list_each (change, review->changes) {
        const struct manifest_entry *entry = manifest_find(&review->manifest, change->path);
        if (!change->chosen && !change->new_mode && entry) {
            list_add(renamer->arena, renamer->inside.deleted,
                     {change->path, .content = manifest_content(&review->manifest, entry)});
        }
    }
}

static const struct similar_file *take_renamed(struct renamer *renamer, struct similar_files *files,
                                               const struct stray_edit *stray)
{
    const struct similar_file *file = similar_find(files, stray->path, &stray->sides[SIDE_BASE]);
    if (!file || map_get(&renamer->taken, span_of(file->path))) {
        return NULL;
    }
    map_put(renamer->arena, &renamer->taken, span_of(file->path), file->path);
    return file;
}

static int follow_sandbox(struct renamer *renamer, const struct stray_edit *stray)
{
    struct applier *applier = renamer->applier;
    const struct similar_file *file = take_renamed(renamer, &renamer->inside, stray);
    return plan_stray(&applier->plan, stray, file ? file->path : NULL,
                      file ? &file->content : &nothing, applier->err);
}

/* Lists the person's deleted files, and the new ones to which this apply does nothing else. */
static int scan_once(struct renamer *renamer)
{
    struct applier *applier = renamer->applier;
    struct review *review = applier->review;
    struct scan host;
    struct changes added = {0};
    if (renamer->has_scanned) {
        return 0;
    }
    renamer->has_scanned = true;
    if (scan_host(&review->manifest, &host, applier->err) < 0) {
        return error_code(applier->err);
    }
    list_each (file, host.files) {
        bool is_new = (!file->entry && !changes_get(&review->changes, file->path)) ||
                      map_get(&applier->uncommitted, span_of(file->path));
        if (is_new && !file->included && S_ISREG(file->mode) &&
            strcasecmp(path_name(file->path), UNIGNORE_FILE) != 0 &&
            !map_get(&applier->from_trees, span_of(file->path))) {
            list_add(renamer->arena, added, {file->path, S_IFREG, .new_mode = S_IFREG});
        }
    }
    if (review_flag_more(review, &added, applier->err) < 0) {
        return error_code(applier->err);
    }
    renamer->on_host.root_fd = review->manifest.workspace->project.fd;
    list_each (change, added) {
        if (!change->flag) {
            similar_add_from_disk(renamer->arena, &renamer->on_host, change->path);
        }
    }
    /* A file that the commits have renamed counts once, under the name that they gave it. */
    list_each (stray, applier->plan.strays) {
        if (!stray->sides[SIDE_OURS].mode) {
            list_add(renamer->arena, renamer->on_host.deleted,
                     {stray->path, .content = stray->sides[SIDE_BASE]});
        }
    }
    list_each (entry, host.missing) {
        if (!(*entry)->facts.included && !map_get(&applier->from_trees, span_of((*entry)->path))) {
            list_add(renamer->arena, renamer->on_host.deleted,
                     {(*entry)->path, .content = manifest_content(&review->manifest, *entry)});
        }
    }
    return 0;
}

static int follow_host(struct renamer *renamer, const struct stray_edit *stray)
{
    struct applier *applier = renamer->applier;
    int host_fd = applier->review->manifest.workspace->project.fd;
    AUTO_CONTENT struct content renamed = {0};
    if (scan_once(renamer) < 0) {
        return error_code(applier->err);
    }
    const struct similar_file *file = take_renamed(renamer, &renamer->on_host, stray);
    const char *name =
        file && content_open(host_fd, file->path, &renamed, NULL) == 0 && S_ISREG(renamed.mode)
            ? file->path
            : NULL;
    /* The copy does not get that name, so an undo must leave it out of the baseline too. */
    return name && !map_get(&applier->uncommitted, span_of(name)) &&
                   transaction_add_baseline(&applier->plan.transaction, name, &nothing, &nothing,
                                            applier->err) < 0
               ? error_code(applier->err)
               : plan_stray(&applier->plan, stray, name, &renamed, applier->err);
}

int renames_follow(struct applier *applier)
{
    struct renamer renamer = {applier, .arena = applier->review->manifest.workspace->arena};
    applier->plan.collects_strays = false;
    if (applier->plan.strays.len > 0) {
        list_inside(&renamer);
    }
    list_each (stray, applier->plan.strays) {
        if ((stray->sides[SIDE_OURS].mode ? follow_sandbox : follow_host)(&renamer, stray) < 0) {
            return error_code(applier->err);
        }
    }
    return 0;
}
