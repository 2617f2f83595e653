/* Keeps the list of `ps --watch` up to date. Runs in ringfort, which sleeps until a sandbox's
 * folder changes. A fork counts the work, so that no review holds up a key. */
#include "cli/watch.h"

#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/log/run_events.h"

#include <sys/inotify.h>

#define READ_PAUSE_MS 200
/* A lock may go a moment after its file's last event. Also the pace without inotify. */
#define SETTLE_MS 1000
#define IDLE_MS 20000
#define UNWATCHED_RECOUNT_MS 30000
#define COUNT_PAUSE_MS 1000
#define COUNTED_AT_ONCE ((size_t)4)

/* From the fork, in which the memory has the same address. */
struct counted {
    struct watch_memory *memory;
    struct watch_facts facts;
};

struct watch_memory *watch_list_memory(struct watch_list *list, const char *folder)
{
    struct arena *arena = list->context->arena;
    struct watch_memory *memory = map_get(&list->memories, span_of(folder));
    if (!memory) {
        memory = arena_alloc(arena, sizeof *memory);
        map_put(arena, &list->memories, span_of(arena_strdup(arena, folder)), memory);
    }
    return memory;
}

/* A run takes a checkpoint when its files have changed, and a command that changes a sandbox
 * touches the lock. A copy without checkpoints is counted by the clock. */
static uint64_t stamp_of_row(const struct overview_row *row)
{
    const struct sandbox_entry *entry = row->entry;
    AUTO_CLOSE int fd = open_exact(row->folder, O_PATH | O_DIRECTORY);
    int64_t parts[] = {entry->running + 2 * entry->busy, 0, 0, 0, 0};
    const char *const *paths = WORDS("lock", RUN_EVENTS_FILE, CHECKPOINTS_OF_COPY);
    for (size_t i = 0; paths[i]; i++) {
        struct stat st;
        parts[i + 1] = stat_beneath(fd, paths[i], &st) < 0 ? 0 : time_ns(st.st_ctim);
    }
    if (entry->running && !entry->takes_checkpoints) {
        parts[4] = clock_monotonic_ms() / UNWATCHED_RECOUNT_MS;
    }
    return span_hash(BYTES_OF(parts)) | 1;
}

static _Noreturn void count_rows(struct watch_list *list, struct overview stale, int fd)
{
    struct context context = *list->context;
    if (process_detach() < 0 || process_close_others((int[]){fd, context.places.state_fd}, 2) < 0) {
        _exit(1);
    }
    process_reset_signals();
    for (size_t first = 0; first < stale.rows.len; first += COUNTED_AT_ONCE) {
        struct overview_row *rows = &stale.rows.items[first];
        size_t count = MIN(COUNTED_AT_ONCE, stale.rows.len - first);
        struct counted results[COUNTED_AT_ONCE] = {0};
        for (size_t i = 0; i < count; i++) {
            results[i].facts.stamp = stamp_of_row(&rows[i]);
        }
        overview_count(&context, rows, count);
        for (size_t i = 0; i < count; i++) {
            results[i].memory = watch_list_memory(list, rows[i].folder);
            results[i].facts.counts = rows[i].counts;
        }
        if (write_all(fd, (struct span){(const char *)results, count * sizeof *results}) < 0) {
            break;
        }
    }
    _exit(0);
}

static void start_counter(struct watch_list *list)
{
    AUTO_ARENA struct arena arena = {0};
    struct overview stale = {0};
    int ends[2];
    list_each (row, list->overview.rows) {
        if (watch_list_memory(list, row->folder)->facts.stamp != stamp_of_row(row)) {
            list_add(&arena, stale.rows, *row);
        }
    }
    list->may_be_stale = false;
    if (stale.rows.len == 0 || pipe2(ends, O_CLOEXEC) < 0) {
        return;
    }
    list->counter = fork();
    if (list->counter == 0) {
        count_rows(list, stale, ends[1]);
    }
    close(ends[1]);
    list->counter_fd = ends[0];
    fcntl(list->counter_fd, F_SETFL, O_NONBLOCK);
}

static void take_counts(struct watch_list *list)
{
    struct counted result;
    ssize_t got;
    while ((got = read(list->counter_fd, &result, sizeof result)) == sizeof result) {
        result.memory->facts = result.facts;
    }
    if (got >= 0) {
        fd_close(&list->counter_fd);
        best_effort(list->counter > 0 && process_wait(list->counter));
        list->count_due_ms = clock_monotonic_ms() + COUNT_PAUSE_MS;
    }
}

/* Returns false if changes there will go unseen. A folder that is missing is seen when it comes. */
static bool watch_folder(const struct watch_list *list, const char *path)
{
    const uint32_t mask = IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE;
    return inotify_add_watch(list->changes_fd, path, mask) >= 0 || errno == ENOENT;
}

static bool watch_folders(struct watch_list *list)
{
    struct arena *arena = &list->arena;
    const char *state = list->context->places.state;
    const char *projects = path_join(arena, state, "projects");
    bool is_watched = watch_folder(list, state) && watch_folder(list, projects);
    struct dir_listing stores = dir_list(arena, open_exact(projects, O_RDONLY | O_DIRECTORY));
    list_each (store, stores) {
        const char *path = path_join(arena, projects, store->name);
        const char *sandboxes = path_join(arena, path, "sandboxes");
        is_watched &= watch_folder(list, path) && watch_folder(list, sandboxes);
        struct dir_listing names = dir_list(arena, open_exact(sandboxes, O_RDONLY | O_DIRECTORY));
        list_each (name, names) {
            const char *folder = path_join(arena, sandboxes, name->name);
            is_watched &= watch_folder(list, folder) &&
                          watch_folder(list, path_join(arena, folder, CHECKPOINTS_OF_COPY));
        }
    }
    return is_watched;
}

static int rank_of(const struct overview_row *row)
{
    return row->waiting > 0 ? 0 : row->entry->running ? 1 : 2;
}

static int compare_rows(const void *a, const void *b)
{
    const struct overview_row *x = a;
    const struct overview_row *y = b;
    int order = rank_of(x) - rank_of(y);
    int64_t x_ns = x->entry->used_ns;
    int64_t y_ns = y->entry->used_ns;
    return order != 0     ? order
           : x_ns != y_ns ? (x_ns < y_ns) - (x_ns > y_ns)
                          : strcmp(x->folder, y->folder);
}

/* A run holds its calls only for someone who is there. Telling it would start its broker, so that
 * waits for its first request. */
static void attend(struct watch_list *list, const struct overview_row *row)
{
    struct watch_memory *memory = watch_list_memory(list, row->folder);
    if (row->entry->running && row->pending > 0 && memory->attended_ns != row->entry->used_ns) {
        memory->attended_ns = row->entry->used_ns;
        registry_add_sandbox(&list->arena, row->store, row->entry, true, &(struct registry){0});
    }
}

void watch_list_read(struct watch_list *list)
{
    arena_clear(&list->arena);
    bool is_watched = watch_folders(list); /* first, so that no change falls between the two */
    list->overview = overview_gather(&list->arena, &list->context->places);
    list_sort(list->overview.rows, compare_rows);
    list_each (row, list->overview.rows) {
        attend(list, row);
    }
    list->read_ms = clock_monotonic_ms();
    list->read_due_ms = list->read_ms + (is_watched && !list->has_changed ? IDLE_MS : SETTLE_MS);
    list->has_changed = false;
    list->may_be_stale = true;
}

int watch_list_update(struct watch_list *list)
{
    char events[16 * KIB];
    while (read(list->changes_fd, events, sizeof events) > 0) {
        list->has_changed = true;
        list->read_due_ms = MIN(list->read_due_ms, list->read_ms + READ_PAUSE_MS);
    }
    if (clock_monotonic_ms() >= list->read_due_ms) {
        watch_list_read(list);
    }
    if (list->counter_fd >= 0) {
        take_counts(list);
    }
    int64_t now_ms = clock_monotonic_ms();
    if (list->may_be_stale && list->counter_fd < 0 && now_ms >= list->count_due_ms) {
        start_counter(list);
    }
    bool will_count = list->may_be_stale && list->counter_fd < 0;
    return (int)MAX(MIN(list->read_due_ms, will_count ? list->count_due_ms : INT64_MAX) - now_ms,
                    0);
}

void watch_list_open(struct watch_list *list, const struct context *context)
{
    *list = (struct watch_list){context, .changes_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
                                .counter_fd = -EBADF};
}

/* A fork that is counting ends by itself, once its reviews have. */
void watch_list_close(struct watch_list *list)
{
    fd_close(&list->changes_fd);
    fd_close(&list->counter_fd);
    arena_clear(&list->arena);
}
