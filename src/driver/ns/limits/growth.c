/* Finds what a run has written on a disk. Runs in a confined child of the spawner, on trees that
 * the sandbox is still changing. It follows no link there and opens no file. */
#include "driver/ns/limits/disk.h"

#include "driver/ns/inspector/callers.h"
#include "lib/base/clock.h"
#include "lib/base/descendants.h"
#include "lib/base/map.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/base/tree.h"
#include "proto/api.h"

#define LARGEST_SHOWN 5
#define NOTABLE_BYTES (64 * KIB)

struct growth_survey {
    struct arena arena;
    const struct disk_watch *watch;
    const struct disk *disk;
    const struct disk_place *place;
    struct growth growth;
    struct map by_path;
    LIST_OF(struct large_path *) sums; /* of each folder that has grown, and each notable file */
};

static uint64_t weigh(const struct growth_survey *survey, uint64_t bytes, uint64_t files)
{
    return survey->disk->short_of_inodes ? files : bytes;
}

static void add_to_sum(struct growth_survey *survey, struct span path, uint64_t bytes)
{
    struct large_path *sum = map_get(&survey->by_path, path);
    if (!sum) {
        sum = arena_alloc(&survey->arena, sizeof *sum);
        sum->path = arena_strndup(&survey->arena, path.data, path.len);
        map_put(&survey->arena, &survey->by_path, span_of(sum->path), sum);
        list_add(&survey->arena, survey->sums, sum);
    }
    sum->bytes += bytes;
    sum->files++;
}

/* A file that was there before counts whole, once it is changed. */
static void count(struct growth_survey *survey, const struct stat *st, const char *path)
{
    if (time_ns(st->st_ctim) < survey->watch->since_ns) {
        return;
    }
    uint64_t bytes =
        (uint64_t)st->st_blocks * 512 / (S_ISDIR(st->st_mode) ? 1 : MAX(st->st_nlink, 1));
    survey->growth.bytes += bytes;
    survey->growth.files++;
    const char *top = survey->place->shown_as;
    AUTO_BUF struct buf shown = {0};
    buf_printf(&shown, "%s%s%s", top, *top && *path && !str_equal(top, "/") ? "/" : "", path);
    struct span whole = buf_span(&shown);
    if (bytes >= NOTABLE_BYTES && !S_ISDIR(st->st_mode)) {
        add_to_sum(survey, whole, bytes);
    }
    for (size_t len = strlen(top) + 1; len < whole.len; len++) {
        if (whole.data[len] == '/') {
            add_to_sum(survey, (struct span){whole.data, len}, bytes);
        }
    }
}

static int visit(void *context, const struct tree_entry *entry)
{
    struct growth_survey *survey = context;
    struct stat st;
    if (fstatat(entry->dir_fd, entry->name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
        (S_ISDIR(st.st_mode) && st.st_dev != survey->disk->device)) {
        return TREE_SKIP;
    }
    count(survey, &st, entry->path);
    survey->growth.hidden |= S_ISDIR(st.st_mode) && (~st.st_mode & (S_IRUSR | S_IXUSR)) &&
                             time_ns(st.st_ctim) >= survey->watch->since_ns;
    return TREE_ENTER;
}

static int on_unreadable(void *context, UNUSED const char *path, int code)
{
    struct growth_survey *survey = context;
    survey->growth.hidden |= code == -ENAMETOOLONG;
    return 0;
}

static void survey_place(struct growth_survey *survey, const struct disk_place *place)
{
    struct stat st;
    AUTO_CLOSE int fd = open_exact(place->path, O_PATH);
    survey->place = place;
    if (fd >= 0 && fstat(fd, &st) == 0 && !S_ISDIR(st.st_mode)) {
        count(survey, &st, "");
    } else if (fd >= 0) {
        best_effort(tree_walk(fd, "", &(struct tree_walker){visit, on_unreadable, survey}));
    }
}

/* Temporary files often have no name. Their room comes back when the run ends. */
static void survey_deleted_files(struct growth_survey *survey, pid_t init)
{
    struct arena *arena = &survey->arena;
    struct map seen = {0};
    AUTO_CLOSE int proc_fd = open_exact("/proc", O_PATH | O_DIRECTORY);
    struct pids pids = descendants_of(arena, proc_fd, init);
    list_each (pid, pids) {
        AUTO_CLOSE int fd = open_beneath(proc_fd, arena_printf(arena, "%d", *pid), O_PATH);
        struct dir_listing open_files = dir_list_beneath(arena, fd, "fd");
        list_each (entry, open_files) {
            struct stat st;
            if (fstatat(fd, path_join(arena, "fd", entry->name), &st, 0) < 0 || st.st_nlink > 0 ||
                st.st_dev != survey->disk->device) {
                continue;
            }
            const char *inode = arena_printf(arena, "%ju", (uintmax_t)st.st_ino);
            if (!map_get(&seen, span_of(inode))) {
                map_put(arena, &seen, span_of(inode), inode);
                survey->growth.bytes += (uint64_t)st.st_blocks * 512;
                survey->growth.files++;
            }
        }
    }
}

/* Each pick is the heaviest path that has no notable part, so dropping it takes little else. */
static void pick_largest(struct growth_survey *survey)
{
    struct growth *growth = &survey->growth;
    uint64_t notable = weigh(survey, growth->bytes, growth->files) / 10;
    struct map has_notable_part = {0};
    list_each (sum, survey->sums) {
        if (weigh(survey, (*sum)->bytes, (*sum)->files) >= notable) {
            map_put(&survey->arena, &has_notable_part,
                    span_of(path_parent(&survey->arena, (*sum)->path)), *sum);
        }
    }
    for (uint64_t most = UINT64_MAX; most > 0 && growth->largest.len < LARGEST_SHOWN;) {
        struct large_path *pick = NULL;
        most = 0;
        list_each (sum, survey->sums) {
            uint64_t weight = weigh(survey, (*sum)->bytes, (*sum)->files);
            /* Lesser ones are named only where none is notable. */
            bool wanted = weight >= notable || has_notable_part.len == 0;
            if (wanted && weight > most && !map_get(&has_notable_part, span_of((*sum)->path))) {
                pick = *sum;
                most = weight;
            }
        }
        if (pick) {
            struct arena *lasting = survey->watch->arena;
            list_add(lasting, growth->largest,
                     {arena_strdup(lasting, pick->path), pick->bytes, pick->files});
            pick->bytes = pick->files = 0;
        }
    }
}

static struct growth measure(const struct disk_watch *watch, const struct disk *disk)
{
    struct growth_survey survey = {.watch = watch, .disk = disk};
    list_each (place, disk->places) {
        survey_place(&survey, place);
    }
    pick_largest(&survey);
    for (size_t i = 0; i < ARRAY_LEN(watch->inits); i++) {
        if (watch->inits[i] > 0) {
            survey_deleted_files(&survey, watch->inits[i]);
        }
    }
    arena_clear(&survey.arena);
    return survey.growth;
}

#define T struct large_path
static const struct schema large_path_schema =
    SCHEMA(T, TEXT_FIELD(T, path), BYTES_FIELD(T, bytes), BYTES_FIELD(T, files));
#undef T

#define T struct growth
static const struct schema growth_schema =
    SCHEMA(T, BYTES_FIELD(T, bytes), BYTES_FIELD(T, files), BOOL_FIELD(T, hidden),
           LIST_FIELD(T, largest, large_path_schema));
#undef T

struct growth growth_measure(const struct disk_watch *watch, const struct disk *disk)
{
    /* What cannot be measured is laid to the run. */
    struct growth growth = {.hidden = true};
    struct api_value value = {&growth_schema, &growth};
    int ends[2];
    if (message_pair(ends) < 0) {
        return growth;
    }
    AUTO_CLOSE int ours = ends[0];
    pid_t child = fork();
    if (child == 0) {
        if (process_close_others(&ends[1], 1) == 0 && confine_to_looking() == 0) {
            growth = measure(watch, disk);
            best_effort(api_send(ends[1], API_DONE, value, -EBADF));
        }
        _exit(0);
    }
    close(ends[1]);
    AUTO_MESSAGE(message);
    best_effort(message_receive(ours, 0, &message) == 0 && api_read(&message, watch->arena, value));
    best_effort(child > 0 && process_wait(child));
    return growth;
}
