/* Keeps the index of checkpoints. Runs in ringfort-workspace, which holds the records lock. Data is
 * written before the index names it, and removed only after the index has ceased to. */
#include "workspace/checkpoint/history.h"

#include "lib/base/clock.h"
#include "lib/base/path.h"

#define MOVES_KEPT_MAX ((size_t)20)
#define CHECKPOINTS_MAX ((size_t)100)
#define STORED_BYTES_MAX ((int64_t)(2048 * MIB))
#define UNSWEPT_BYTES_MAX ((int64_t)(64 * MIB))
#define MS_PER_HOUR ((int64_t)60 * 60 * 1000)
#define MS_PER_DAY (24 * MS_PER_HOUR)
#define KEPT_DAYS 30

static struct checkpoint read_checkpoint(struct arena *arena, const json_t *record)
{
    struct checkpoint checkpoint = {
        json_get_number(record, "id"),
        json_get_number(record, "parent"),
        json_get_number(record, "time_ms"),
        (enum checkpoint_reason)MIN((uint64_t)json_get_number(record, "reason"), CHECKPOINT_ASKED),
        {(size_t)json_get_number(record, "file_count"),
         .ref_count = (size_t)json_get_number(record, "ref_count")},
        json_get_number(record, "snapshot"),
    };
    json_each (i, file, json_object_get(record, "files")) {
        list_add(arena, checkpoint.moves.files,
                 {json_get_name(arena, json_array_get(file, 0)),
                  (enum file_move_kind)MIN((uint64_t)json_integer_value(json_array_get(file, 1)),
                                           FILE_DELETED)});
    }
    json_each (i, ref, json_object_get(record, "refs")) {
        struct strings words = json_get_names(arena, ref);
        if (words.len == 4) {
            list_add(arena, checkpoint.moves.refs,
                     {words.items[0], words.items[1], words.items[2], words.items[3]});
        }
    }
    return checkpoint;
}

int history_load(struct snapshot_store *store, struct history *out_history, struct error *err)
{
    struct arena *arena = store->workspace->arena;
    AUTO_JSON json_t *index = NULL;
    int r = stored_load(store->fd, HISTORY_FILE, &index);
    if (r == -EBADMSG) {
        notify(store->workspace->notifier,
               "%s/%s/" HISTORY_FILE " is damaged, so the checkpoints start anew",
               store->workspace->path, store->folder);
    } else if (r < 0 && r != -ENOENT) {
        return stored_error(r, path_join(arena, store->workspace->path, store->folder),
                            HISTORY_FILE, err);
    }
    *out_history = (struct history){store,
                                    {.position = json_get_number(index, "position")},
                                    json_get_number(index, "last_id"),
                                    json_get_number(index, "run_ms"),
                                    json_get_number(index, "pinned"),
                                    json_get_number(index, "bytes"),
                                    .unswept_bytes = json_get_number(index, "unswept_bytes")};
    json_each (i, record, json_object_get(index, "checkpoints")) {
        list_add(arena, out_history->list.checkpoints, read_checkpoint(arena, record));
    }
    return 0;
}

static json_t *write_checkpoint(const struct checkpoint *checkpoint)
{
    const struct checkpoint_moves *moves = &checkpoint->moves;
    json_t *files = json_array();
    json_t *refs = json_array();
    list_each (file, moves->files) {
        json_array_append_new(files, json_pack("[o i]", json_name(file->path), file->kind));
    }
    list_each (ref, moves->refs) {
        json_array_append_new(refs, json_pack("[o o o o]", json_name(ref->repository),
                                              json_name(ref->name), json_name(ref->before),
                                              json_name(ref->after)));
    }
    return json_pack("{sI sI sI si sI sI sI so so}", "id", (json_int_t)checkpoint->id, "parent",
                     (json_int_t)checkpoint->parent, "time_ms", (json_int_t)checkpoint->time_ms,
                     "reason", checkpoint->reason, "snapshot", (json_int_t)checkpoint->snapshot,
                     "file_count", (json_int_t)moves->file_count, "ref_count",
                     (json_int_t)moves->ref_count, "files", files, "refs", refs);
}

int history_save(const struct history *history)
{
    json_t *checkpoints = json_array();
    int64_t written = history->store->written_bytes;
    list_each (checkpoint, history->list.checkpoints) {
        json_array_append_new(checkpoints, write_checkpoint(checkpoint));
    }
    AUTO_JSON json_t *index = json_pack(
        "{sI sI sI sI sI sI so}", "position", (json_int_t)history->list.position, "last_id",
        (json_int_t)history->last_id, "run_ms", (json_int_t)history->run_ms, "pinned",
        (json_int_t)history->pinned, "bytes", (json_int_t)history->bytes + written, "unswept_bytes",
        (json_int_t)history->unswept_bytes + written, "checkpoints", checkpoints);
    return stored_save(history->store->fd, HISTORY_FILE, index, false);
}

struct checkpoint *history_find(const struct history *history, int64_t id)
{
    list_each (checkpoint, history->list.checkpoints) {
        if (checkpoint->id == id) {
            return checkpoint;
        }
    }
    return NULL;
}

int history_load_snapshot(const struct history *history, const struct checkpoint *checkpoint,
                          struct snapshot *out_snapshot, struct error *err)
{
    struct snapshot_store *store = history->store;
    const char *name = snapshot_data_path(store, checkpoint->snapshot);
    int r = snapshot_load(store, name, out_snapshot);
    return r < 0 ? stored_error(
                       r == -ENOENT ? -EBADMSG : r,
                       path_join(store->workspace->arena, store->workspace->path, store->folder),
                       name, err)
                 : 0;
}

void history_add(struct history *history, struct checkpoint checkpoint)
{
    checkpoint.id = history->list.position = ++history->last_id;
    checkpoint.time_ms = clock_now_ms();
    checkpoint.moves.files.len = MIN(checkpoint.moves.files.len, MOVES_KEPT_MAX);
    checkpoint.moves.refs.len = MIN(checkpoint.moves.refs.len, MOVES_KEPT_MAX);
    list_add(history->store->workspace->arena, history->list.checkpoints, checkpoint);
}

/* The position's parent is where a rewind goes, and the newest may be what takes one back. */
static bool must_stay(const struct history *history, size_t at)
{
    const struct checkpoint *position = history_find(history, history->list.position);
    int64_t id = history->list.checkpoints.items[at].id;
    return at + 1 == history->list.checkpoints.len || id == history->pinned ||
           id == history->spared || (position && (id == position->id || id == position->parent));
}

static void drop(struct history *history, size_t at)
{
    struct checkpoint gone = history->list.checkpoints.items[at];
    size_t kept = 0;
    list_each (checkpoint, history->list.checkpoints) {
        checkpoint->parent = checkpoint->parent == gone.id ? gone.parent : checkpoint->parent;
        if (checkpoint->id != gone.id) {
            history->list.checkpoints.items[kept++] = *checkpoint;
        }
    }
    history->list.checkpoints.len = kept;
}

/* One that a rewind went away from. No later one has its work, which in place is the person's too.
 */
static bool was_left(const struct history *history, size_t at)
{
    bool has_child = false;
    list_each (checkpoint, history->list.checkpoints) {
        has_child |= checkpoint->parent == history->list.checkpoints.items[at].id;
    }
    return !has_child;
}

/* All of the last hour stay, then the last of each hour for a day, and then of each day. */
static bool is_too_old(const struct history *history, size_t at, int64_t now_ms)
{
    const struct checkpoint *items = history->list.checkpoints.items;
    int64_t age_ms = now_ms - items[at].time_ms;
    int64_t step_ms = age_ms > MS_PER_DAY ? MS_PER_DAY : MS_PER_HOUR;
    return age_ms > KEPT_DAYS * MS_PER_DAY ||
           (age_ms > MS_PER_HOUR && !was_left(history, at) &&
            items[at].time_ms / step_ms == items[at + 1].time_ms / step_ms);
}

/* Drops the one that leaves the smallest gap for its age, so that a burst of new ones thins itself
 * and does not push out the old. Returns whether any could go. */
static bool drop_closest(struct history *history, int64_t now_ms)
{
    const struct checkpoint *items = history->list.checkpoints.items;
    size_t best = SIZE_MAX;
    double best_gap = 0;
    bool best_is_left = false;
    for (size_t at = 0; at < history->list.checkpoints.len; at++) {
        if (must_stay(history, at)) {
            continue;
        }
        double gap = (double)(items[at + 1].time_ms - (at ? items[at - 1].time_ms : 0)) /
                     (double)MAX(now_ms - items[at].time_ms, 1);
        bool is_left = was_left(history, at);
        if (best == SIZE_MAX || (is_left == best_is_left ? gap < best_gap : best_is_left)) {
            best = at;
            best_is_left = is_left;
            best_gap = gap;
        }
    }
    if (best != SIZE_MAX) {
        drop(history, best);
    }
    return best != SIZE_MAX;
}

static void mark(struct arena *arena, struct map *needed, int64_t data)
{
    if (!map_get(needed, BYTES_OF(data))) {
        int64_t *key = arena_alloc(arena, sizeof *key);
        *key = data;
        map_put(arena, needed, BYTES_OF(*key), key);
    }
}

static void mark_snapshot(struct arena *arena, struct map *needed, const struct snapshot *snapshot)
{
    list_each (file, snapshot->files.list) {
        mark(arena, needed, (*file)->facts.data);
    }
    list_each (file, snapshot->records.list) {
        mark(arena, needed, (*file)->facts.data);
    }
}

/* Each is loaded in an arena of its own, since a hundred large ones would add up. */
static int mark_checkpoint(const struct history *history, const struct checkpoint *checkpoint,
                           struct arena *arena, struct map *needed)
{
    AUTO_ARENA struct arena brief = {0};
    struct workspace workspace = {.arena = &brief};
    struct snapshot_store store = {&workspace, .fd = history->store->fd};
    struct snapshot snapshot = {0};
    int r = snapshot_load(&store, snapshot_data_path(&store, checkpoint->snapshot), &snapshot);
    mark(arena, needed, checkpoint->snapshot);
    mark_snapshot(arena, needed, &snapshot);
    return r == -ENOENT || r == -EBADMSG ? 0 : r;
}

/* A file that the sandbox's folder has too takes no space of the checkpoints' own. */
static int sweep(struct history *history, const struct snapshot *latest)
{
    AUTO_ARENA struct arena arena = {0};
    struct snapshot_store *store = history->store;
    struct map needed = {0};
    int r = history_save(history);
    mark_snapshot(&arena, &needed, latest);
    list_each (checkpoint, history->list.checkpoints) {
        r = r < 0 ? r : mark_checkpoint(history, checkpoint, &arena, &needed);
    }
    if (r < 0) {
        return r;
    }
    history->bytes = history->unswept_bytes = store->written_bytes = 0;
    struct dir_listing listing = dir_list_beneath(&arena, store->fd, SNAPSHOT_DATA_FOLDER);
    list_each (entry, listing) {
        const char *path = path_join(&arena, SNAPSHOT_DATA_FOLDER, entry->name);
        uint64_t data;
        struct stat st;
        if (!span_to_u64(span_of(entry->name), INT64_MAX, &data) ||
            !map_get(&needed, BYTES_OF(data))) {
            unlinkat(store->fd, path, 0);
        } else if (fstatat(store->fd, path, &st, 0) == 0 && st.st_nlink == 1) {
            history->bytes += st.st_size;
        }
    }
    return 0;
}

void history_thin(struct history *history, const struct snapshot *latest)
{
    int64_t now_ms = clock_now_ms();
    size_t count = history->list.checkpoints.len;
    for (size_t at = count; at-- > 0;) {
        if (!must_stay(history, at) && is_too_old(history, at, now_ms)) {
            drop(history, at);
        }
    }
    /* Several at once, since a sweep reads every snapshot. */
    bool is_crowded = history->list.checkpoints.len > CHECKPOINTS_MAX;
    while (is_crowded && history->list.checkpoints.len > CHECKPOINTS_MAX * 9 / 10) {
        is_crowded = drop_closest(history, now_ms);
    }
    int64_t written = history->store->written_bytes;
    if (history->list.checkpoints.len == count && history->bytes + written <= STORED_BYTES_MAX &&
        history->unswept_bytes + written <= UNSWEPT_BYTES_MAX &&
        !snapshot_store_has_strays(history->store)) {
        return;
    }
    int r;
    do {
        r = sweep(history, latest);
    } while (r == 0 && history->bytes > STORED_BYTES_MAX && drop_closest(history, now_ms));
    best_effort(history_save(history));
}
