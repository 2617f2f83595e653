/* Walks a tree in rounds. What is known goes straight in; the rest waits for one batch of answers
 * from the ignore rules, so that no ignored folder is entered. Runs in the supervisor, also on the
 * copy while a sandbox is writing it. */
#include "workspace/scan.h"

#include "base/parallel.h"
#include "base/path.h"
#include "base/tree.h"
#include "workspace/ignore.h"

#include <limits.h>

enum region {
    REGION_JUDGED,
    REGION_IGNORED, /* entered only to reach something included */
    REGION_INCLUDED,
};

struct scanner {
    const struct manifest *manifest;
    struct workspace *workspace;
    struct error *err;
    int root_fd;
    bool on_host;
    struct map tracked;
    struct map tracked_folders;
    struct ignore_queries waiting;
    struct scan scan;
};

static void skip(struct scanner *scanner, const char *path, const char *why)
{
    struct arena *arena = scanner->workspace->arena;
    strings_add(arena, &scanner->scan.skipped, arena_printf(arena, "%s (%s)", path, why));
}

static void add_file(struct scanner *scanner, const char *path, enum region region)
{
    list_add(scanner->workspace->arena, scanner->scan.files,
             {.path = path, .included = region == REGION_INCLUDED});
}

static bool is_known(const struct scanner *scanner, const char *path, bool is_folder)
{
    struct span key = span_of(path);
    if (scanner->on_host) {
        return map_get(&scanner->tracked, key) ||
               (is_folder && map_get(&scanner->tracked_folders, key));
    }
    const struct entry *entry = map_get(&scanner->manifest->by_path, key);
    return (entry && !entry->facts.included) ||
           (is_folder && map_get(&scanner->manifest->folders, key));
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
    int r = repository_locate(workspace->arena, &workspace->project, prefix, &repository);
    if (r == -EPERM) {
        skip(scanner, path_join(workspace->arena, prefix, ".git"),
             "it names a git directory that does not name it back");
    }
    if (r < 0) {
        return 0;
    }
    list_add(workspace->arena, scanner->scan.repositories, repository);
    return ignore_list_tracked(workspace, &repository, &scanner->tracked, &scanner->tracked_folders,
                               scanner->err);
}

static int walk(struct scanner *scanner, const char *folder, enum region region);

static int take(struct scanner *scanner, const char *path, bool is_folder, enum region region)
{
    if (region == REGION_IGNORED && globs_match(&scanner->workspace->include, path)) {
        region = REGION_INCLUDED;
    }
    if (is_folder && (region != REGION_IGNORED || leads_to_included(scanner, path))) {
        return walk(scanner, path, region);
    }
    if (region != REGION_IGNORED) {
        add_file(scanner, path, region);
    }
    return 0;
}

static int read_folder(struct scanner *scanner, struct arena *arena, const char *folder,
                       struct dir_listing *out_listing)
{
    if (strlen(folder) + NAME_MAX + 2 > PATH_MAX) {
        return -ENAMETOOLONG;
    }
    /* The copy is ours. A folder that the sandbox closed must not look as if it were empty. */
    if (!scanner->on_host &&
        faccessat(scanner->root_fd, *folder ? folder : ".", R_OK | X_OK, 0) < 0) {
        best_effort(permit_beneath(scanner->root_fd, folder, S_IRWXU));
    }
    return dir_read_beneath(arena, scanner->root_fd, folder, out_listing);
}

static int visit(struct scanner *scanner, const char *folder, const struct dir_entry *item,
                 enum region region)
{
    struct workspace *workspace = scanner->workspace;
    const char *path = path_join(workspace->arena, folder, item->name);
    bool is_folder = item->type == DT_DIR;
    if (is_git_name(item->name) || globs_match(&workspace->hide, path)) {
        return 0;
    }
    if (region == REGION_JUDGED && !is_known(scanner, path, is_folder)) {
        list_add(workspace->arena, scanner->waiting, {path, is_folder, false});
        return 0;
    }
    return take(scanner, path, is_folder, region);
}

static int walk(struct scanner *scanner, const char *folder, enum region region)
{
    AUTO_ARENA struct arena arena = {0};
    struct dir_listing listing = {0};
    int r = read_folder(scanner, &arena, folder, &listing);
    if (*folder && (r == -ENAMETOOLONG || (r == -EACCES && scanner->on_host))) {
        skip(scanner, folder, strerror(-r));
        return 0;
    }
    if (r < 0) {
        return *folder && (r == -ENOENT || r == -ENOTDIR || r == -ELOOP)
                   ? 0
                   : error_cause(scanner->err, r, "cannot read the folder ./%s", folder);
    }
    if (scanner->scan.files.len + scanner->waiting.len + listing.len > SCAN_FILES_MAX) {
        error_fill(scanner->err, -E2BIG, false, "more than %zu files are not ignored",
                   SCAN_FILES_MAX);
        return error_remedy(scanner->err, "add the largest folders to the project's .gitignore");
    }
    if (listing.len == 0 && *folder && region != REGION_IGNORED) {
        add_file(scanner, folder, region);
    }
    list_each (item, listing) {
        if (scanner->on_host && region == REGION_JUDGED && str_equal(item->name, ".git") &&
            note_repository(scanner, folder) < 0) {
            return error_code(scanner->err);
        }
    }
    for (size_t i = 0; r == 0 && i < listing.len; i++) {
        r = visit(scanner, folder, &listing.items[i], region);
    }
    return r;
}

static int run_round(struct scanner *scanner)
{
    struct arena *arena = scanner->workspace->arena;
    struct ignore_queries asked = scanner->waiting;
    scanner->waiting = (struct ignore_queries){0};
    int r = ignore_ask(scanner->workspace,
                       scanner->on_host ? &scanner->scan.repositories
                                        : &scanner->manifest->repositories,
                       &asked, scanner->err);
    for (size_t i = 0; r == 0 && i < asked.len; i++) {
        const struct ignore_query *query = &asked.items[i];
        if (query->ignored && !globs_match(&scanner->workspace->include, query->path)) {
            strings_add(arena, &scanner->scan.ignored,
                        arena_printf(arena, "%s%s", query->path, query->is_folder ? "/" : ""));
        }
        if (!query->ignored || scanner->on_host) {
            r = take(scanner, query->path, query->is_folder,
                     query->ignored ? REGION_IGNORED : REGION_JUDGED);
        }
    }
    return r;
}

static int stat_files(void *context, size_t first, size_t end)
{
    const struct scanner *scanner = context;
    PARENT_CACHE(parents, scanner->root_fd);
    for (size_t i = first; i < end; i++) {
        struct found *file = &scanner->scan.files.items[i];
        struct stat st = {0};
        int r = parent_cache_get(&parents, file->path);
        r = r < 0 ? r : sys_result(fstatat(r, path_name(file->path), &st, AT_SYMLINK_NOFOLLOW));
        if (r < 0 && r != -ENOENT && r != -ENOTDIR && r != -ELOOP &&
            !(r == -EACCES && scanner->on_host)) {
            return r;
        }
        file->mode = content_mode(st.st_mode);
        file->stamp = stamp_of(&st);
        file->entry = manifest_find(scanner->manifest, file->path);
    }
    return 0;
}

static int run(const struct manifest *manifest, bool on_host, struct scan *out_scan,
               struct error *err)
{
    struct scanner scanner = {
        .manifest = manifest,
        .workspace = manifest->workspace,
        .err = err,
        .root_fd = on_host ? manifest->workspace->project.fd : manifest->work_fd,
        .on_host = on_host,
    };
    int r = walk(&scanner, "", REGION_JUDGED);
    while (r == 0 && scanner.waiting.len > 0) {
        r = run_round(&scanner);
    }
    if (r < 0) {
        return r;
    }
    r = parallel_for(scanner.scan.files.len, stat_files, NULL, &scanner);
    if (r < 0) {
        return error_cause(err, r, "cannot look at the %s's files", on_host ? "project" : "copy");
    }
    list_each (file, scanner.scan.files) {
        if (file->mode && !S_ISREG(file->mode) && !S_ISLNK(file->mode) && !S_ISDIR(file->mode)) {
            skip(&scanner, file->path, "a socket, FIFO or device");
            file->mode = 0;
        }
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
