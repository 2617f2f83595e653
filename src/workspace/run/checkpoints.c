/* See checkpoints.h. Runs in ringfort-workspace, while nothing runs inside. Both use the scan that
 * the run has made anyway. */
#include "workspace/run/checkpoints.h"

#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "workspace/checkpoint/checkpoint.h"

/* In a run's record. The last two hold a stamp_records, and spare most short runs both snapshots.
 */
#define BEGAN_KEY "checkpoints_from_ms"
#define ENDED_KEY "checkpointed"     /* it ended with a checkpoint, and no change */
#define BARE_KEY "checkpointed_bare" /* and with no ignored file, or git work, ever since */

/* A folder that is only mounted on itself, so that it cannot be moved, does not count. */
static void add_mounted(const struct workspace_run *run, const struct mount *mount,
                        struct strings *paths)
{
    const struct workspace *workspace = run->workspace;
    const char *tree = run->settings.mode == MODE_IN_PLACE
                           ? workspace->project.path
                           : path_join(workspace->arena, workspace->path, WORK_FOLDER);
    const char *source = mount->source ? path_beneath(mount->source, tree) : NULL;
    const char *path = source ? source : path_beneath(mount->target, workspace->project.path);
    if (path && *path && mount->kind < MOUNT_FOLDER && !(source && mount->kind == MOUNT_WRITE)) {
        strings_add(workspace->arena, paths, path);
    }
}

static struct snapshot_view view_of(const struct workspace_run *run)
{
    const struct workspace *workspace = run->workspace;
    struct snapshot_view view = {workspace->git, workspace->hide, run->settings.hide.len,
                                 workspace->include,
                                 strings_of(workspace->arena, run->place.known.items)};
    list_each (side, run->start.sides) {
        list_each (mount, side->layout.mounts) {
            add_mounted(run, mount, &view.mounted);
        }
    }
    strings_sort(&view.mounted);
    return view;
}

int64_t run_checkpoint_time(const struct workspace_run *run)
{
    return json_get_number(run->record, BEGAN_KEY);
}

static int take(struct workspace_run *run, enum checkpoint_reason reason,
                const struct snapshot_view *view)
{
    bool in_place = run->settings.mode == MODE_IN_PLACE;
    struct checkpoint_request request = {reason,
                                         run_checkpoint_time(run),
                                         view,
                                         in_place ? NULL : &run->review->manifest,
                                         in_place ? NULL : &run->review->changes,
                                         !in_place && reason == CHECKPOINT_START};
    struct error err;
    int r = checkpoint_take_as(run->workspace, in_place, &request, &err);
    if (r < 0) {
        notify(run->workspace->notifier, "no checkpoint was taken as the run %s: %s",
               reason == CHECKPOINT_START ? "started" : "ended", err.what);
    }
    return r;
}

static uint64_t stamp_file(const struct workspace *workspace, const char *path)
{
    struct stat st = {0};
    fstatat(workspace->fd, path, &st, AT_SYMLINK_NOFOLLOW);
    struct stamp stamp = stamp_of(&st);
    return span_hash(BYTES_OF(stamp));
}

/* Whatever ringfort does to a copy or its repositories replaces one of these files. */
static int64_t stamp_records(const struct workspace_run *run)
{
    const struct workspace *workspace = run->workspace;
    uint64_t sum = stamp_file(workspace, "manifest") +
                   stamp_file(workspace, CHECKPOINTS_OF_COPY "/" SNAPSHOT_LATEST) +
                   stamp_file(workspace, CHECKPOINTS_OF_COPY "/" HISTORY_FILE);
    list_each (repository, run->review->manifest.repositories) {
        const char *folder = private_repo_folder(workspace->arena, repository->prefix, false);
        sum += stamp_file(workspace, path_join(workspace->arena, folder, "record.json"));
    }
    return (int64_t)(sum >> 1 | 1);
}

/* With a private repository, the copy's own .git is only a mount point. */
static bool is_bare(const struct workspace_run *run)
{
    const struct changes *changes = &run->review->changes;
    const struct repositories *repositories = &run->review->manifest.repositories;
    bool has_mount_point = run->workspace->git != GIT_NONE && repositories->len > 0 &&
                           !*repositories->items[0].prefix &&
                           strings_contain(&changes->unentered, ".git/");
    return run->settings.mode == MODE_COPY && changes->len == 0 &&
           changes->unentered.len == (size_t)has_mount_point;
}

/* The copy has not been scanned again if the last run left it without a change. */
static bool is_as_last_run_left_it(struct workspace_run *run)
{
    const struct changes *changes = &run->review->changes;
    if (run->settings.mode != MODE_COPY || changes->len + changes->unentered.len > 0) {
        return false;
    }
    AUTO_JSON json_t *last = store_read_run(run->workspace->lock_fd);
    if (json_get_number(last, ENDED_KEY) != stamp_records(run) ||
        !json_equal(json_object_get(last, CHECKPOINT_VIEW_KEY),
                    json_object_get(run->record, CHECKPOINT_VIEW_KEY))) {
        return false;
    }
    json_object_set(run->record, BARE_KEY, json_object_get(last, BARE_KEY));
    return true;
}

void run_checkpoint_start(struct workspace_run *run)
{
    struct snapshot_view view = view_of(run);
    bool is_wanted = run->settings.checkpoints && run->settings.mode != MODE_READ_ONLY;
    json_object_set_new(run->record, CHECKPOINT_VIEW_KEY, snapshot_view_to_json(&view));
    json_object_set_new(run->record, BEGAN_KEY, json_integer(is_wanted ? clock_now_ms() : 0));
    if (!is_wanted || (!is_as_last_run_left_it(run) && take(run, CHECKPOINT_START, &view) < 0)) {
        checkpoint_skip(run->workspace, run->settings.mode == MODE_IN_PLACE);
    }
}

void run_checkpoint_end(struct workspace_run *run, bool git_is_written)
{
    if (!run_checkpoint_time(run)) {
        return;
    }
    struct snapshot_view view = snapshot_view_from_json(
        run->workspace->arena, json_object_get(run->record, CHECKPOINT_VIEW_KEY));
    bool stays_bare = !git_is_written && is_bare(run);
    bool is_held = (stays_bare && json_get_number(run->record, BARE_KEY) == stamp_records(run)) ||
                   take(run, CHECKPOINT_END, &view) == 0;
    int64_t stamp = is_held && run->settings.mode == MODE_COPY && run->review->changes.len == 0
                        ? stamp_records(run)
                        : 0;
    json_object_set_new(run->record, ENDED_KEY, json_integer(stamp));
    json_object_set_new(run->record, BARE_KEY, json_integer(stays_bare ? stamp : 0));
}
