/* Decides whether a snapshot is a new checkpoint. Runs in ringfort-workspace. */
#include "workspace/checkpoint/checkpoint.h"

#include "lib/base/path.h"
#include "lib/log/run_events.h"
#include "workspace/checkpoint/capture.h"
#include "workspace/checkpoint/compare.h"
#include "workspace/copy/in_flight.h"
#include "workspace/store/also.h"

json_t *checkpoint_read_run(const struct workspace *workspace)
{
    /* Closing another descriptor of that file would let our lock go. */
    AUTO_CLOSE int fd =
        workspace->lock_fd < 0 ? open_regular_beneath(workspace->fd, "lock") : -EBADF;
    return store_read_run(workspace->lock_fd < 0 ? fd : workspace->lock_fd);
}

void checkpoint_skip(const struct workspace *workspace, bool in_place)
{
    if (!in_place) {
        unlinkat(workspace->fd, CHECKPOINTS_OF_COPY "/" SNAPSHOT_LATEST, 0);
    }
}

static int explain(const struct snapshot_store *store, int code, struct error *err)
{
    return error_cause(err, code, "cannot keep a checkpoint in %s/%s", store->workspace->path,
                       store->folder);
}

/* A copy that was rewound holds what an earlier run saw, until the next brings it up to date. */
static struct snapshot_view find_view(const struct snapshot *last)
{
    const struct workspace *workspace = last->store->workspace;
    if (last->manifest_path && !last->store->in_place && !workspace->is_running) {
        return last->view;
    }
    AUTO_JSON json_t *run = checkpoint_read_run(workspace);
    return snapshot_view_from_json(workspace->arena, json_object_get(run, CHECKPOINT_VIEW_KEY));
}

static int load_manifest(struct snapshot_store *store, struct capture_request *request,
                         struct manifest **out_manifest, struct error *err)
{
    struct workspace *workspace = store->workspace;
    struct manifest *manifest = arena_alloc(workspace->arena, sizeof *manifest);
    list_add(workspace->arena, store->manifests, manifest);
    request->manifest = *out_manifest = manifest;
    if (store->in_place) {
        int r = manifest_load_from(manifest, workspace, store->fd, NULL, NULL);
        manifest->work_fd = open_beneath(store->tree_fd, "", O_PATH);
        workspace->hide = request->view.hide;
        return r < 0 ? explain(store, r, err) : 0;
    }
    if (manifest_load(manifest, workspace, false, err) < 0) {
        return error_code(err);
    }
    request->view.hide = workspace->hide;
    return in_flight_recover(manifest, err);
}

/* `last` is left empty if there is none. One that is damaged is only a cache lost. */
static int capture(struct snapshot_store *store, const struct checkpoint_request *given,
                   struct snapshot *last, struct snapshot *out_now, struct error *err)
{
    struct workspace *workspace = store->workspace;
    struct strings hide = workspace->hide;
    struct changes rest;
    *last = (struct snapshot){.store = store};
    int r = snapshot_load(store, SNAPSHOT_LATEST, last);
    if (r < 0 && r != -ENOENT && r != -EBADMSG) {
        return stored_error(r, workspace->path, store->folder, err);
    }
    struct capture_request request = {given->manifest,
                                      given->changes,
                                      given->is_partial,
                                      !store->in_place &&
                                          (!workspace->is_running || workspace->pause_fd > 0),
                                      given->view ? *given->view : find_view(last),
                                      given->run_ms != 0};
    struct manifest *own = NULL;
    /* A first copy has nothing but what its manifest lists. */
    if (request.is_partial && !last->manifest_path && given->manifest->file.data) {
        request.changes = NULL;
    }
    r = given->manifest ? 0 : load_manifest(store, &request, &own, err);
    if (r == 0 && own && store->in_place && given->reason == CHECKPOINT_START) {
        request.changes = &rest;
        r = base_refresh(own, &request.view, &rest, err);
    }
    r = r < 0 ? r : capture_snapshot(&request, last, out_now, err);
    workspace->hide = hide;
    return r;
}

/* Whether ringfort's own records have changed, and `now` holds all that the position does. */
static bool needs_amending(const struct differences *files, const struct differences *records)
{
    bool found = false;
    list_each (record, *records) {
        found |= !record_in_git_dir(record->path);
    }
    list_each (file, *files) {
        found &= !(file->from.mode && (file->to.flags & HELD_NOT));
    }
    return found;
}

/* After an apply, say, the same files and refs stand on a newer baseline. The checkpoint keeps its
 * own objects, so that a sandbox cannot spoil it by spoiling those in its repository. */
static int amend(struct checkpoint *checkpoint, const struct snapshot *old,
                 const struct snapshot *now)
{
    struct arena *arena = now->store->workspace->arena;
    struct snapshot amended = *now;
    amended.records = (struct held_files){0};
    list_each (record, old->records.list) {
        const char *rest = record_in_git_dir((*record)->path);
        if (rest && path_is_within(rest, "objects") &&
            snapshot_views_match(arena, &old->view, &now->view)) {
            held_add(arena, &amended.records, (*record)->path, (*record)->facts);
        }
    }
    list_each (record, now->records.list) {
        if (!held_find(&amended.records, (*record)->path)) {
            held_add(arena, &amended.records, (*record)->path, (*record)->facts);
        }
    }
    return snapshot_save(&amended, &checkpoint->snapshot);
}

/* A position that cannot be read is passed over, so that it does not end all checkpoints. */
static int add_or_amend(struct history *history, enum checkpoint_reason reason,
                        struct snapshot *now)
{
    struct arena *arena = history->store->workspace->arena;
    struct checkpoint *position = history_find(history, history->list.position);
    struct checkpoint added = {.parent = position ? position->id : 0, .reason = reason};
    struct snapshot old;
    struct differences files;
    struct differences records;
    if (position && history_load_snapshot(history, position, &old, &(struct error){0}) == 0 &&
        compare_files(&old, now, &files) == 0 && compare_records(&old, now, &records) == 0) {
        compare_add_file_moves(arena, &files, &added.moves);
        compare_add_ref_moves(&old, now, &records, &added.moves);
        if (added.moves.file_count + added.moves.ref_count == 0) {
            return needs_amending(&files, &records) ? amend(position, &old, now) : 0;
        }
    }
    /* It stands in for the target, and the next rewind goes on from there. */
    added.parent = position && reason == CHECKPOINT_REWOUND ? position->parent : added.parent;
    int r = snapshot_save(now, &added.snapshot);
    history_add(history, added);
    return r;
}

static void add_event(const struct workspace *workspace, const struct checkpoint *checkpoint)
{
    AUTO_CLOSE int fd = open_exact(also_sandbox_path(workspace), O_PATH);
    run_events_add(fd, "checkpoint",
                   json_pack("{ss ss sI sI so}", "id",
                             arena_printf(workspace->arena, "%jd", (intmax_t)checkpoint->id),
                             "reason", checkpoint_reason_words[checkpoint->reason], "change_count",
                             (json_int_t)checkpoint->moves.file_count, "ref_count",
                             (json_int_t)checkpoint->moves.ref_count, "repository",
                             json_text(workspace->store.owner ? workspace->project.path : NULL)));
}

static int record(struct history *history, const struct checkpoint_request *request,
                  struct snapshot *now, struct error *err)
{
    const struct workspace *workspace = history->store->workspace;
    int64_t before = history->list.position;
    int r = add_or_amend(history, request->reason, now);
    if (request->run_ms && request->run_ms != history->run_ms) {
        history->run_ms = request->run_ms;
        history->pinned = request->reason == CHECKPOINT_START ? history->list.position : before;
    }
    r = r < 0 ? r : history_save(history);
    if (r < 0) {
        return explain(history->store, r, err);
    }
    if (history->list.position != before && (request->run_ms || workspace->is_running)) {
        add_event(workspace, history_find(history, history->list.position));
    }
    snapshot_store_end_drafts(history->store, true);
    r = snapshot_save_latest(now);
    if (r < 0) {
        return explain(history->store, r, err);
    }
    history_thin(history, now);
    return 0;
}

int checkpoint_take_in(struct history *history, const struct checkpoint_request *request,
                       struct snapshot *out_now, struct error *err)
{
    struct snapshot last;
    return capture(history->store, request, &last, out_now, err) < 0
               ? error_code(err)
               : record(history, request, out_now, err);
}

int checkpoint_take_as(struct workspace *workspace, bool in_place,
                       const struct checkpoint_request *request, struct error *err)
{
    AUTO_SNAPSHOT_STORE struct snapshot_store store = {0};
    struct snapshot last;
    struct snapshot now;
    struct history history;
    if (workspace_check_not_rewinding(workspace, err) < 0) {
        return error_code(err);
    }
    int r = snapshot_store_open(&store, workspace, in_place, true);
    if (r < 0) {
        return store.tree_fd == -ENOENT ? 0 : explain(&store, r, err);
    }
    if (capture(&store, request, &last, &now, err) < 0) {
        return error_code(err);
    }
    if (history_load(&store, &history, err) < 0) {
        return error_code(err);
    }
    bool is_held = last.manifest_path && snapshots_are_identical(&last, &now) &&
                   history_find(&history, history.list.position);
    return is_held ? 0 : record(&history, request, &now, err);
}

int checkpoint_take(struct workspace *workspace, enum checkpoint_reason reason, struct error *err)
{
    return checkpoint_take_as(workspace, false, &(struct checkpoint_request){.reason = reason},
                              err);
}
