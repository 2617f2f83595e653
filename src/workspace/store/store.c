/* The state folder. Runs in ringfort and its helper. No sandbox can see what this file reads. */
#include "workspace/store/store.h"

#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/state/holder.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define PROJECT_FILE "project.json"
#define SLUG_MAX 32

/* The name also goes into a branch's. */
int store_check_name(const char *name, struct error *err)
{
    if (strlen(name) > SANDBOX_NAME_MAX || !isalnum((uint8_t)name[0]) ||
        !span_all(span_of(name), is_portable_byte) || strstr(name, "..") || str_ends(name, ".") ||
        str_ends(name, ".lock")) {
        error_fill(err, -EINVAL, false, "\"%s\" cannot name a sandbox", name);
        return error_remedy(err,
                            "use up to %d letters, digits, -, _ and ., as in a git branch's name",
                            SANDBOX_NAME_MAX);
    }
    return 0;
}

const char *store_operand(struct arena *arena, const struct store *store, const char *name)
{
    return str_equal(name, SANDBOX_DEFAULT_NAME) && !store->has_several
               ? ""
               : arena_printf(arena, " %s", name);
}

static const char *folder_name(struct arena *arena, const char *project_path)
{
    char *slug = arena_printf(arena, "%.*s", SLUG_MAX, path_name(project_path));
    for (char *c = slug; *c; c++) {
        if (!is_portable_byte((uint8_t)*c)) {
            *c = '_';
        }
    }
    return arena_printf(arena, "projects/%s-%016" PRIx64, slug, span_hash(span_of(project_path)));
}

/* The record is written before a move, so it holds both paths and the folder's name decides. */
static const char *recorded_path(struct arena *arena, const json_t *record, const char *folder)
{
    const char *former = json_get_name(arena, json_object_get(record, "former_path"));
    return *former && str_equal(path_name(folder_name(arena, former)), path_name(folder))
               ? former
               : json_get_name(arena, json_object_get(record, "path"));
}

static struct folder_id id_in(const json_t *record, const char *key)
{
    const json_t *id = json_object_get(record, key);
    return (struct folder_id){json_get_number(id, "inode"), json_get_number(id, "born_ns")};
}

static json_t *id_to_json(struct folder_id id)
{
    return json_pack("{sI sI}", "inode", (json_int_t)id.inode, "born_ns", (json_int_t)id.born_ns);
}

static int save_record(const struct store *store, const char *project_path)
{
    AUTO_JSON json_t *record =
        json_pack("{so so so so}", "path", json_name(project_path), "former_path",
                  json_name(store->project_path), "folder", id_to_json(store->project_id),
                  "earlier_folder", id_to_json(store->earlier_id));
    return stored_save(store->fd, PROJECT_FILE, record, false);
}

struct folder_id folder_identify(int dir_fd)
{
    struct statx st;
    if (statx(dir_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &st) < 0) {
        return (struct folder_id){0};
    }
    struct timespec born = {st.stx_btime.tv_sec, st.stx_btime.tv_nsec};
    return (struct folder_id){(int64_t)st.stx_ino, st.stx_mask & STATX_BTIME ? time_ns(born) : 0};
}

const char *store_path(struct arena *arena, const char *state, const char *project_path)
{
    return path_join(arena, state, folder_name(arena, project_path));
}

int store_open(struct arena *arena, const char *state, const char *project_path, bool create,
               struct store *out_store, struct error *err)
{
    const char *path = store_path(arena, state, project_path);
    AUTO_CLOSE int fd = create ? mkdirs(path, 0700) : open_exact(path, O_PATH | O_DIRECTORY);
    if (fd < 0) {
        return error_cause(err, fd, "cannot open %s", path);
    }
    AUTO_JSON json_t *record = NULL;
    int r = stored_load(fd, PROJECT_FILE, &record);
    if (r == -ENOENT || r == -EBADMSG) {
        record = json_pack("{so}", "path", json_name(project_path));
        r = stored_save(fd, PROJECT_FILE, record, false);
    }
    if (r < 0) {
        return stored_error(r, path, PROJECT_FILE, err);
    }
    if (!str_equal(recorded_path(arena, record, path), project_path)) {
        error_fill(err, -EEXIST, false, "%s belongs to another project", path);
        return error_remedy(err, "rename this project's folder");
    }
    *out_store = (struct store){path,
                                project_path,
                                take_fd(&fd),
                                state,
                                id_in(record, "folder"),
                                .earlier_id = id_in(record, "earlier_folder")};
    out_store->has_several = dir_list_beneath(arena, out_store->fd, "sandboxes").len > 1;
    return 0;
}

void store_clear(struct store *store)
{
    fd_close(&store->fd);
}

void store_bind(struct store *store, struct folder_id id)
{
    if (id.inode != store->project_id.inode || id.born_ns != store->project_id.born_ns) {
        store->earlier_id = store->project_id;
        store->project_id = id;
        best_effort(save_record(store, store->project_path));
    }
}

int store_move(struct arena *arena, struct store *store, const char *project_path,
               struct error *err)
{
    const char *path = path_join(arena, store->state, folder_name(arena, project_path));
    int r = save_record(store, project_path);
    r = r < 0 ? r : sys_result(rename(store->path, path));
    if (r < 0) {
        error_fill(err, r == -EEXIST ? -ENOTEMPTY : r, true, "cannot move the sandboxes of %s",
                   store->project_path);
        return error_remedy(err, "they are safe in %s; remove the cause, and try again",
                            store->path);
    }
    store->path = path;
    store->project_path = project_path;
    return 0;
}

const char *store_free_name(struct arena *arena, const struct store *store, const char *name)
{
    const char *free_name = name;
    for (unsigned number = 1;
         faccessat(store->fd, path_join(arena, "sandboxes", free_name), F_OK, 0) == 0; number++) {
        free_name = number == 1 ? arena_printf(arena, "%.44s-restored", name)
                                : arena_printf(arena, "%.44s-restored-%u", name, number);
    }
    return free_name;
}

int store_receive(struct arena *arena, const struct store *store, int from_fd, const char *folder,
                  const char *name, const char **out_name)
{
    const char *free_name = store_free_name(arena, store, name);
    AUTO_CLOSE int fd = mkdirs_beneath(store->fd, "sandboxes", 0700);
    int r = fd < 0 ? fd : sys_result(renameat(from_fd, folder, fd, free_name));
    if (r == 0) {
        *out_name = free_name;
    }
    return r;
}

struct strings store_list_projects(struct arena *arena, const char *state)
{
    struct strings paths = {0};
    struct dir_listing listing = {0};
    AUTO_CLOSE int fd = open_exact(path_join(arena, state, "projects"), O_RDONLY | O_DIRECTORY);
    best_effort(fd < 0 || dir_read(arena, fd, &listing));
    list_each (entry, listing) {
        AUTO_JSON json_t *record = NULL;
        if (stored_load(fd, path_join(arena, entry->name, PROJECT_FILE), &record) == 0) {
            strings_add(arena, &paths, recorded_path(arena, record, entry->name));
        }
    }
    strings_sort(&paths);
    return paths;
}

const char *store_sandbox_folder(struct arena *arena, const struct store *store, const char *name)
{
    return store->owner ? arena_printf(arena, "sandboxes/%s/" ALSO_FOLDER "/%s", name,
                                       path_name(store->path))
                        : path_join(arena, "sandboxes", name);
}

bool store_is_applying(const struct store *store)
{
    return faccessat(store->fd, STORE_APPLYING_FOLDER "/plan.json", F_OK, 0) == 0;
}

int store_write_run(int lock_fd, json_t *run)
{
    /* Over the old record, whose tail may stay: one write, and the reader stops at the brace. */
    AUTO_BUF struct buf text = {0};
    stored_format(run, &text);
    return lseek(lock_fd, 0, SEEK_SET) < 0 ? errno_code() : write_all(lock_fd, buf_span(&text));
}

json_t *store_read_run(int lock_fd)
{
    AUTO_BUF struct buf text = {0};
    json_t *run = NULL;
    best_effort(lseek(lock_fd, 0, SEEK_SET) == 0 && read_all(lock_fd, 64 * MIB, &text) == 0 &&
                stored_parse(buf_span(&text), &run));
    return run;
}

static int compare_recency(const void *a, const void *b)
{
    const struct sandbox_entry *x = a;
    const struct sandbox_entry *y = b;
    return (x->used_ns < y->used_ns) - (x->used_ns > y->used_ns);
}

/* The helper of another repository may have died alone. */
static bool other_copy_is_unfinished(struct arena *arena, const struct store *store,
                                     const char *name)
{
    const char *folder = arena_printf(arena, "sandboxes/%s/" ALSO_FOLDER, name);
    struct dir_listing listing = dir_list_beneath(arena, store->fd, folder);
    bool unfinished = false;
    list_each (entry, listing) {
        AUTO_CLOSE int fd =
            open_regular_beneath(store->fd, arena_printf(arena, "%s/%s/lock", folder, entry->name));
        AUTO_JSON json_t *run = store_read_run(fd);
        unfinished |= store_run_is_unfinished(run);
    }
    return unfinished;
}

static bool is_rewinding(struct arena *arena, const struct store *store, const char *name)
{
    AUTO_CLOSE int fd = open_beneath(store->fd, path_join(arena, "sandboxes", name), O_PATH);
    struct dir_listing others = dir_list_beneath(arena, fd, ALSO_FOLDER);
    bool found =
        exists_beneath(fd, STORE_REWINDING_FILE) || exists_beneath(fd, STORE_FORKING_FOLDER);
    list_each (other, others) {
        found |= exists_beneath(
            fd, arena_printf(arena, ALSO_FOLDER "/%s/" STORE_REWINDING_FILE, other->name));
    }
    return found;
}

static bool is_detached(struct arena *arena, const struct store *store, const char *name,
                        const json_t *run)
{
    AUTO_CLOSE int fd = open_beneath(store->fd, path_join(arena, "sandboxes", name), O_PATH);
    return json_is_true(json_object_get(run, "held")) && holder_state_in(fd).detached;
}

struct sandbox_entries store_list(struct arena *arena, const struct store *store)
{
    struct sandbox_entries entries = {0};
    struct dir_listing listing = dir_list_beneath(arena, store->fd, "sandboxes");
    list_each (item, listing) {
        AUTO_CLOSE int fd =
            open_regular_beneath(store->fd, arena_printf(arena, "sandboxes/%s/lock", item->name));
        struct flock lock = {.l_type = F_WRLCK};
        if (*item->name == '.' || fd < 0 || fcntl(fd, F_GETLK, &lock) < 0) {
            continue;
        }
        AUTO_JSON json_t *run = store_read_run(fd);
        const json_t *code = json_object_get(run, "exit_code");
        bool busy = lock.l_type != F_UNLCK;
        bool unfinished = store_run_is_unfinished(run);
        const char *moving = arena_printf(arena, "sandboxes/%s/" STORE_MOVING_FOLDER, item->name);
        list_add(arena, entries,
                 {.name = item->name,
                  .used_ns = json_get_number(run, "used_ns"),
                  .busy = busy,
                  .command = json_get_name(arena, json_object_get(run, "command")),
                  .mode = json_get_name(arena, json_object_get(run, "mode")),
                  .agent = json_copy_text(arena, run, "agent"),
                  .started_ns = json_get_number(run, "started_ns"),
                  .takes_checkpoints = json_get_number(run, "checkpoints_from_ms") != 0,
                  .has_run = json_object_get(run, "launcher"),
                  .held = json_is_true(json_object_get(run, "held")),
                  .detached = busy && unfinished && is_detached(arena, store, item->name, run),
                  .exit_code = json_is_integer(code) ? (uint8_t)json_integer_value(code) : -1,

                  .running = busy && unfinished,
                  .is_rewinding = is_rewinding(arena, store, item->name),
                  .killed = !busy && (unfinished || faccessat(store->fd, moving, F_OK, 0) == 0 ||
                                      other_copy_is_unfinished(arena, store, item->name)),
                  .pid = !busy ? 0
                         : json_get_number(run, "holder") == lock.l_pid
                             ? (pid_t)json_get_number(run, "launcher")
                             : lock.l_pid});
    }
    list_sort(entries, compare_recency);
    return entries;
}

struct store_listings store_list_all(struct arena *arena, const char *state)
{
    struct store_listings listings = {0};
    struct strings projects = store_list_projects(arena, state);
    list_each (project, projects) {
        struct store_listing listing;
        struct error ignored;
        if (store_open(arena, state, *project, false, &listing.store, &ignored) == 0) {
            listing.entries = store_list(arena, &listing.store);
            fd_close(&listing.store.fd);
            list_add(arena, listings, listing);
        }
    }
    return listings;
}

bool store_run_is_unfinished(const json_t *run)
{
    return json_is_true(json_object_get(run, "running"));
}
