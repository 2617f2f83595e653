/* Walks a tree level by level, reading each level's folders on several threads. What is known goes
 * straight in; the rest waits for one batch of answers from the ignore rules, so that no ignored
 * folder is entered. Runs in ringfort-workspace, also on the copy while a sandbox is writing it. */
#include "workspace/copy/scan.h"

#include "lib/base/parallel.h"
#include "lib/base/path.h"
#include "workspace/confine/outside.h"
#include "workspace/copy/output.h"
#include "workspace/copy/packages.h"
#include "workspace/git/ignore.h"
#include "workspace/git/tracked.h"

#include <limits.h>
#include <pthread.h>

enum region {
    REGION_JUDGED,
    REGION_IGNORED, /* entered only to reach something included */
    REGION_INCLUDED,
};

#define FOLDERS_PER_RUN 8

struct item {
    struct found found;
    bool is_folder;
    bool known;
    bool is_barred; /* hidden, or git's own */
};

struct scanned_folder {
    const char *path;
    enum region region;
    /* Filled in by a thread. */
    int result;
    bool is_empty;
    bool has_git;
    size_t untouched_count;
    LIST_OF(struct item) items; /* in `brief` */
    struct arena lasting;       /* of the first in a run: the new paths of the whole run */
    struct arena brief;
};

struct scanned_folders {
    struct scanned_folder *items;
    size_t len;
    size_t cap;
};

struct scanner {
    const struct manifest *manifest;
    struct workspace *workspace;
    struct error *err;
    int root_fd;
    bool on_host;
    bool compares; /* else there is no baseline, and a file's type is all that matters */
    struct tracked *tracked;
    struct strings dependencies; /* in the copy they stay ignored, whatever the host does */
    struct scanned_folders level;
    struct scanned_folders next;
    struct ignore_queries waiting;
    LIST_OF(struct item) waiting_items; /* one for each query */
    size_t untouched_count;
    struct scan scan;
};

static void skip(struct scanner *scanner, const char *path, const char *why)
{
    struct arena *arena = scanner->workspace->arena;
    strings_printf(arena, &scanner->scan.skipped, "%s (%s)", path, why);
}

static void note_path(struct scanner *scanner, struct strings *list, const struct item *item)
{
    struct arena *arena = scanner->workspace->arena;
    strings_printf(arena, list, "%s%s", item->found.path, item->is_folder ? "/" : "");
}

static bool is_known(const struct scanner *scanner, const struct tracked *tracked,
                     const struct item *item)
{
    if (scanner->on_host) {
        return tracked_has(tracked, item->found.path, item->is_folder);
    }
    return (item->found.entry && !item->found.entry->facts.included) ||
           (item->is_folder && map_get(&scanner->manifest->folders, span_of(item->found.path)));
}

static bool is_untouched(const struct scanner *scanner, const struct found *file)
{
    const struct entry_facts *facts = file->entry ? &file->entry->facts : NULL;
    return facts && !facts->included && facts->mode == file->mode && !S_ISDIR(file->mode) &&
           stamp_equal(scanner->on_host ? facts->host : facts->copy, file->stamp);
}

static bool leads_to_included(const struct scanner *scanner, const char *folder)
{
    list_each (glob, scanner->workspace->include) {
        if (path_is_within(*glob, folder)) {
            return true;
        }
    }
    return false;
}

static int note_repository(struct scanner *scanner, const char *prefix)
{
    struct workspace *workspace = scanner->workspace;
    struct repository repository;
    scanner->scan.lacks_rights |= outside_note(workspace, prefix);
    int r = repository_locate(workspace->arena, &workspace->project, prefix, &repository);
    if (r == -EPERM) {
        skip(scanner, path_join(workspace->arena, prefix, ".git"),
             "it names a git directory that does not name it back");
    }
    if (r < 0) {
        return 0;
    }
    list_add(workspace->arena, scanner->scan.repositories, repository);
    return tracked_add(scanner->tracked, workspace, &repository, scanner->err);
}

static int open_folder(const struct scanner *scanner, const char *path)
{
    if (strlen(path) + NAME_MAX + 2 > PATH_MAX) {
        return -ENAMETOOLONG;
    }
    /* The copy is ours. A folder that the sandbox closed must not look as if it were empty. */
    if (!scanner->on_host && !scanner->manifest->keeps_modes &&
        faccessat(scanner->root_fd, *path ? path : ".", R_OK | X_OK, 0) < 0) {
        best_effort(permit_beneath(scanner->root_fd, path, S_IRWXU));
    }
    return open_beneath(scanner->root_fd, path, O_RDONLY | O_DIRECTORY);
}

static int read_folder(const struct scanner *scanner, struct scanned_folder *folder,
                       struct scanned_folder *keeper)
{
    struct dir_listing listing = {0};
    AUTO_ARENA struct arena arena = {0};
    AUTO_CLOSE int fd = open_folder(scanner, folder->path);
    int r = fd < 0 ? fd : dir_read(&arena, fd, &listing);
    const struct manifest_entry *previous = NULL;
    struct tracked tracked = tracked_within(&arena, scanner->tracked, folder->path);
    folder->is_empty = listing.len == 0;
    if (!scanner->compares) {
        list_reserve(&keeper->brief, folder->items, listing.len);
    }
    AUTO_BUF struct buf name = {0};
    buf_add_text(&name, folder->path);
    buf_add_text(&name, name.len ? "/" : "");
    size_t stem_len = name.len;
    list_each (entry, listing) {
        struct item item = {.is_folder = entry->type == DT_DIR};
        struct stat st = {.st_mode = DTTOIF((mode_t)entry->type)};
        buf_truncate(&name, stem_len);
        buf_add_text(&name, entry->name);
        const char *path = buf_string(&name);
        folder->has_git |= str_equal(entry->name, ".git");
        if (is_git_name(entry->name) || globs_match(&scanner->workspace->hide, path)) {
            if (!scanner->on_host) {
                item.found.path = arena_strdup(&keeper->lasting, path);
                item.is_barred = true;
                list_add(&keeper->brief, folder->items, item);
            }
            continue;
        }
        if (!item.is_folder && scanner->compares &&
            fstatat(fd, entry->name, &st, AT_SYMLINK_NOFOLLOW) < 0) {
            if (errno != ENOENT) {
                return errno_code();
            }
            continue;
        }
        item.found.mode = content_mode(st.st_mode);
        item.found.stamp = stamp_of(&st);
        item.found.entry = manifest_find_after(scanner->manifest, previous, path);
        item.found.path =
            item.found.entry ? item.found.entry->path : arena_strdup(&keeper->lasting, path);
        previous = item.found.entry ? item.found.entry : previous;
        item.known = is_known(scanner, &tracked, &item);
        if (item.known && folder->region == REGION_JUDGED && is_untouched(scanner, &item.found)) {
            item.found.entry->seen = true;
            folder->untouched_count++;
        } else {
            list_add(&keeper->brief, folder->items, item);
        }
    }
    return r;
}

static int read_folders(void *context, size_t first, size_t end)
{
    const struct scanner *scanner = context;
    for (size_t i = first; i < end; i++) {
        struct scanned_folder *folder = &scanner->level.items[i];
        folder->result = read_folder(scanner, folder, &scanner->level.items[first]);
    }
    return 0;
}

static void add_file(struct scanner *scanner, struct found file, enum region region)
{
    file.included = region == REGION_INCLUDED;
    if (!S_ISREG(file.mode) && !S_ISLNK(file.mode) && !S_ISDIR(file.mode)) {
        skip(scanner, file.path, "a socket, FIFO or device");
        return;
    }
    list_add(scanner->workspace->arena, scanner->scan.files, file);
    /* Where the host has a folder for a file, or the reverse, the old one has to go first. */
    if (file.entry &&
        (!scanner->on_host || S_ISDIR(file.entry->facts.mode) == S_ISDIR(file.mode))) {
        file.entry->seen = true;
    }
}

static void take(struct scanner *scanner, const struct item *item, enum region region)
{
    const char *path = item->found.path;
    if (region == REGION_IGNORED && globs_match(&scanner->workspace->include, path)) {
        region = REGION_INCLUDED;
    }
    if (item->is_folder && (region != REGION_IGNORED || leads_to_included(scanner, path))) {
        list_add(scanner->workspace->arena, scanner->next, {path, .region = region});
    } else if (region != REGION_IGNORED) {
        add_file(scanner, item->found, region);
    }
}

static int take_folder(struct scanner *scanner, const struct scanned_folder *folder)
{
    struct arena *arena = scanner->workspace->arena;
    const char *path = folder->path;
    int r = folder->result;
    if (*path && r == -EACCES && scanner->manifest->keeps_modes) {
        strings_printf(arena, &scanner->scan.unentered, "%s/", path);
        return 0;
    }
    if (*path && (r == -ENAMETOOLONG || (r == -EACCES && scanner->on_host))) {
        skip(scanner, path, strerror(-r));
        return 0;
    }
    if (r < 0) {
        return *path && (r == -ENOENT || r == -ENOTDIR || r == -ELOOP)
                   ? 0
                   : error_cause(scanner->err, r, "cannot read the folder ./%s", path);
    }
    scanner->untouched_count += folder->untouched_count;
    size_t taken = scanner->untouched_count + scanner->scan.files.len;
    if (taken + scanner->waiting.len + folder->items.len > SCAN_FILES_MAX) {
        error_fill(scanner->err, -E2BIG, false, "more than %zu files are not ignored",
                   SCAN_FILES_MAX);
        return error_remedy(scanner->err, "add the largest folders to the project's .gitignore");
    }
    if (folder->is_empty && *path && folder->region != REGION_IGNORED) {
        add_file(scanner,
                 (struct found){path, S_IFDIR, .entry = manifest_find(scanner->manifest, path)},
                 folder->region);
    }
    bool is_repository = folder->has_git && scanner->on_host && folder->region == REGION_JUDGED;
    if (is_repository && note_repository(scanner, path) < 0) {
        return error_code(scanner->err);
    }
    struct tracked noted =
        is_repository ? tracked_within(arena, scanner->tracked, path) : (struct tracked){0};
    list_each (item, folder->items) {
        if (item->is_barred) {
            note_path(scanner, &scanner->scan.unentered, item);
        } else if (folder->region != REGION_JUDGED || item->known ||
                   tracked_has(&noted, item->found.path, item->is_folder)) {
            take(scanner, item, folder->region);
        } else {
            list_add(arena, scanner->waiting, {item->found.path, item->is_folder, false});
            list_add(arena, scanner->waiting_items, *item);
        }
    }
    return 0;
}

static int walk_level(struct scanner *scanner)
{
    scanner->level = scanner->next;
    scanner->next = (struct scanned_folders){0};
    int r = parallel_for(scanner->level.len, FOLDERS_PER_RUN, read_folders, NULL, scanner);
    list_each (folder, scanner->level) {
        r = r < 0 ? r : take_folder(scanner, folder);
    }
    list_each (folder, scanner->level) {
        arena_adopt(scanner->workspace->arena, &folder->lasting);
        arena_clear(&folder->brief);
    }
    return r;
}

static int judge_waiting(struct scanner *scanner)
{
    const struct repositories *repositories =
        scanner->on_host ? &scanner->scan.repositories : &scanner->manifest->repositories;
    if (ignore_ask(scanner->workspace, repositories, &scanner->waiting, scanner->err) < 0) {
        return error_code(scanner->err);
    }
    struct ignore_query *query = scanner->waiting.items;
    list_each (item, scanner->waiting_items) {
        query->ignored |= path_is_within_any(query->path, &scanner->dependencies) ||
                          (!scanner->on_host && query->is_folder &&
                           output_ignores_itself(scanner->manifest, query->path));
        if (query->ignored && !globs_match(&scanner->workspace->include, query->path)) {
            note_path(scanner, &scanner->scan.ignored, item);
        }
        if (!query->ignored || scanner->on_host) {
            take(scanner, item, query->ignored ? REGION_IGNORED : REGION_JUDGED);
        } else {
            note_path(scanner, &scanner->scan.unentered, item);
        }
        query++;
    }
    scanner->waiting.len = scanner->waiting_items.len = 0;
    return 0;
}

static struct strings untracked_dependencies(const struct manifest *manifest)
{
    struct strings roots = dependencies_roots(manifest->workspace);
    struct strings untracked = {0};
    list_each (root, roots) {
        if (!packages_are_tracked(manifest, *root)) {
            strings_add(manifest->workspace->arena, &untracked, *root);
        }
    }
    return untracked;
}

static int run(const struct manifest *manifest, bool on_host, struct scan *out_scan,
               struct error *err)
{
    struct arena *arena = manifest->workspace->arena;
    AUTO_TRACKED struct tracked tracked = {0};
    struct scanner scanner = {
        .manifest = manifest,
        .workspace = manifest->workspace,
        .err = err,
        .root_fd = on_host ? manifest->workspace->project.fd : manifest->work_fd,
        .on_host = on_host,
        .tracked = &tracked,
        .dependencies = on_host ? (struct strings){0} : untracked_dependencies(manifest),
        .compares = !on_host || manifest->entries.len > 0,
    };
    list_add(arena, scanner.next, {"", .region = REGION_JUDGED});
    int r = 0;
    while (r >= 0 && scanner.next.len + scanner.waiting.len > 0) {
        r = scanner.next.len > 0 ? walk_level(&scanner) : judge_waiting(&scanner);
    }
    list_each (entry, manifest->entries) {
        if ((*entry)->facts.mode && !(*entry)->seen) {
            list_add(arena, scanner.scan.missing, *entry);
        }
        (*entry)->seen = false;
    }
    if (r < 0) {
        return error_code(err);
    }
    *out_scan = scanner.scan;
    return 0;
}

int scan_host(const struct manifest *manifest, struct scan *out_scan, struct error *err)
{
    return run(manifest, true, out_scan, err);
}

int scan_copy(const struct manifest *manifest, struct scan *out_scan, struct error *err)
{
    return run(manifest, false, out_scan, err);
}

/* An arena is for one thread, so the job has a workspace of its own. */
struct scan_job {
    struct arena *owner;
    struct arena arena;
    struct workspace workspace;
    struct manifest manifest;
    pthread_t thread;
    bool is_started;
    int result;
    struct scan scan;
    struct error err;
};

static void *run_job(void *context)
{
    struct scan_job *job = context;
    job->result = scan_host(&job->manifest, &job->scan, &job->err);
    return NULL;
}

struct scan_job *scan_host_start(const struct manifest *manifest)
{
    struct arena *arena = manifest->workspace->arena;
    struct scan_job *job = arena_alloc(arena, sizeof *job);
    *job = (struct scan_job){arena, .workspace = *manifest->workspace, .manifest = *manifest};
    job->workspace.arena = &job->arena;
    job->manifest.workspace = &job->workspace;
    job->is_started = pthread_create(&job->thread, NULL, run_job, job) == 0;
    return job;
}

int scan_host_finish(struct scan_job *job, struct scan *out_scan, struct error *err)
{
    if (job->is_started) {
        pthread_join(job->thread, NULL);
    } else {
        run_job(job);
    }
    arena_adopt(job->owner, &job->arena);
    if (job->result < 0) {
        *err = job->err;
        return job->result;
    }
    *out_scan = job->scan;
    return 0;
}
