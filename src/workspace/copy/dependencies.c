/* See dependencies.h. Runs in ringfort-workspace. The sandbox wrote the copy, but not the records.
 */
#include "workspace/copy/dependencies.h"

#include "lib/base/clock.h"
#include "lib/base/parallel.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/base/tree.h"
#include "workspace/copy/output.h"
#include "workspace/copy/spares.h"
#include "workspace/store/trash.h"

#include <inttypes.h>
#include <stdio.h>

#define DRAFTS_FOLDER DEPENDENCIES_FOLDER "/drafts"
#define KEPT_BATCH "dependencies" /* in kept/, with a folder for each time */
#define KEPT_MS ((int64_t)TRASH_DAYS * 24 * 60 * 60 * 1000)
#define PROGRESS_AFTER_MS 500
#define PROGRESS_EVERY_MS 100

/* A draft is named by its version. A spare has a dot and its weight after that. */
struct spare_name {
    char text[24];
};

static struct spare_name name_of(const struct package *package)
{
    struct spare_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64, package->version);
    return name;
}

static bool is_of_project(const struct manifest *manifest, const char *path)
{
    const struct manifest_entry *entry = manifest_find(manifest, path);
    return (entry && !entry->facts.included) || map_get(&manifest->folders, span_of(path));
}

/* A virtual environment has a .gitignore of its own, so that it is its entries that are ignored.
 * Under rules with exceptions, such as Yarn's for its patches, a new entry may be work. */
static bool ignores_all_within(const struct manifest *manifest, const struct scan *host,
                               const char *folder)
{
    bool is_whole = str_equal(path_name(folder), "node_modules") ||
                    folder_ignores_itself(manifest->workspace->project.fd, folder);
    for (size_t i = 0; is_whole && i < host->files.len; i++) {
        is_whole = !path_is_within(host->files.items[i].path, folder);
    }
    return is_whole && !is_of_project(manifest, folder);
}

static bool meets_include(const struct workspace *workspace, const char *root)
{
    list_each (glob, workspace->include) {
        if (path_is_within(*glob, root)) {
            return true;
        }
    }
    return false;
}

struct strings dependencies_choose(const struct manifest *manifest, struct scan *host)
{
    const struct workspace *workspace = manifest->workspace;
    struct arena *arena = workspace->arena;
    struct strings roots = {0};
    struct strings others = {0};
    const char *asked = "";
    list_each (name, host->ignored) {
        const char *path = arena_strndup(arena, *name, strlen(*name) - str_ends(*name, "/"));
        const char *folder = path_parent(arena, path);
        if (*folder && !str_equal(folder, asked) && !path_is_within_any(folder, &roots) &&
            dependencies_are_at(workspace->project.fd, folder) &&
            ignores_all_within(manifest, host, folder) && !meets_include(workspace, folder)) {
            strings_add(arena, &roots, folder);
        }
        asked = folder;
        if (!path_is_within_any(path, &roots)) {
            bool is_root =
                dependencies_are_at(workspace->project.fd, path) && !meets_include(workspace, path);
            strings_add(arena, is_root ? &roots : &others, is_root ? path : *name);
        }
    }
    host->ignored = others;
    return roots;
}

struct bringer {
    const struct manifest *manifest;
    struct workspace *workspace;
    struct packages wanted; /* at first all of the host's, and then those that the copy lacks */
    struct packages placed;
    struct strings displaced;
    const char *batch; /* that keeps those */
    struct map spares; /* their names, by version */
    int spares_fd;
    int drafts_fd;
    int64_t next_progress_ms;
    const char *_Atomic failed_path;
};

static void bringer_clear(struct bringer *bringer)
{
    const struct workspace *workspace = bringer->workspace;
    fd_close(&bringer->spares_fd);
    fd_close(&bringer->drafts_fd);
    best_effort(tree_remove(workspace->fd, DRAFTS_FOLDER));
    if (bringer->displaced.len > 0) {
        notify(workspace->notifier,
               "dependencies that were changed inside made way for yours: %s; they are kept for %d "
               "days in %s/kept/%s",
               text_some_of(workspace->arena, bringer->displaced), TRASH_DAYS, workspace->path,
               bringer->batch);
    }
}

static int explain(const struct bringer *bringer, int code, struct error *err)
{
    error_fill(err, code, true, "cannot bring %s into %s",
               bringer->failed_path ? bringer->failed_path : "the dependencies",
               bringer->workspace->path);
    return error_remedy(
        err, "%sset workspace.dependencies to false, or name the folder in workspace.hide",
        code == -ENOSPC || code == -EDQUOT ? "free some space, or " : "");
}

static int stop_at_file(UNUSED void *context, const struct tree_entry *entry)
{
    return entry->type == DT_DIR ? TREE_ENTER : -ENOTEMPTY;
}

/* Clears a path of the copy. `given` is the package that was placed there, if any. */
static int make_way(struct bringer *bringer, const char *path, const struct package *given)
{
    struct workspace *workspace = bringer->workspace;
    int work_fd = bringer->manifest->work_fd;
    const char *kept;
    bringer->failed_path = path;
    if (!exists_beneath(work_fd, path) || packages_are_tracked(bringer->manifest, path)) {
        return 0;
    }
    best_effort(permit_beneath(work_fd, path_parent(workspace->arena, path), S_IRWXU));
    if (given ? package_is_untouched(work_fd, given)
              : tree_walk(work_fd, path, &(struct tree_walker){.visit = stop_at_file}) == 0) {
        return tree_remove(work_fd, path);
    }
    strings_add(workspace->arena, &bringer->displaced, path);
    if (!bringer->batch) {
        bringer->batch = arena_printf(workspace->arena, KEPT_BATCH "/%" PRId64, clock_now_ms());
    }
    return workspace_keep(workspace, work_fd, path, bringer->batch, &kept);
}

static int save_roots(const struct workspace *workspace, const struct strings *roots)
{
    AUTO_JSON json_t *record = json_pack("{so}", "paths", json_names(roots));
    return stored_save(workspace->fd, DEPENDENCY_ROOTS_FILE, record, false);
}

static int withdraw_root(struct bringer *bringer, const char *root)
{
    struct packages others = {0};
    int r = 0;
    list_each (package, bringer->placed) {
        if (!path_is_within(package->path, root)) {
            list_add(bringer->workspace->arena, others, *package);
        } else if (r == 0 && package_is_untouched(bringer->manifest->work_fd, package)) {
            r = make_way(bringer, package->path, package);
        }
    }
    bringer->placed = others;
    r = r < 0 ? r : make_way(bringer, root, NULL);
    const char *folder = path_parent(bringer->workspace->arena, root);
    for (; *folder && !is_of_project(bringer->manifest, folder);
         folder = path_parent(bringer->workspace->arena, folder)) {
        AUTO_CLOSE int fd = open_parent_beneath(bringer->manifest->work_fd, folder);
        unlinkat(fd, path_name(folder), AT_REMOVEDIR);
    }
    return r;
}

int dependencies_withdraw(const struct manifest *manifest, const struct strings *roots,
                          struct error *err)
{
    struct workspace *workspace = manifest->workspace;
    struct strings earlier = dependencies_roots(workspace);
    struct strings staying = {0};
    list_each (root, earlier) {
        if (strings_contain(roots, *root) && exists_beneath(manifest->work_fd, *root)) {
            strings_add(workspace->arena, &staying, *root);
        }
    }
    if (staying.len == earlier.len) {
        return 0;
    }
    AUTO(bringer_clear)
    struct bringer bringer = {manifest, workspace, .placed = packages_load(workspace),
                              .spares_fd = -EBADF, .drafts_fd = -EBADF};
    int r = 0;
    list_each (root, earlier) {
        r = r < 0 || strings_contain(&staying, *root) ? r : withdraw_root(&bringer, *root);
    }
    r = r < 0 ? r : packages_save(workspace, &bringer.placed);
    r = r < 0 ? r : save_roots(workspace, &staying);
    return r < 0 ? error_cause(err, r, "cannot take the dependencies out of %s", workspace->path)
                 : 0;
}

/* Lists the host's packages. What the sandbox had installed in a root before is not mixed in. */
static int open_roots(struct bringer *bringer, const struct strings *roots)
{
    const struct manifest *manifest = bringer->manifest;
    struct workspace *workspace = bringer->workspace;
    struct strings earlier = dependencies_roots(workspace);
    struct strings present = {0};
    int r = 0;
    list_each (root, *roots) {
        const char *folder = path_parent(workspace->arena, *root);
        bool was_deleted = *folder && is_of_project(manifest, folder) &&
                           !exists_beneath(manifest->work_fd, folder);
        if (r < 0 || was_deleted || packages_are_tracked(manifest, *root)) {
            continue;
        }
        strings_add(workspace->arena, &present, *root);
        r = strings_contain(&earlier, *root) ? 0 : make_way(bringer, *root, NULL);
        bringer->failed_path = *root;
        r = r < 0 ? r : packages_list(workspace, *root, &bringer->wanted);
    }
    return r < 0 || present.len == earlier.len ? r : save_roots(workspace, &present);
}

static int find_versions(void *context, size_t first, size_t end)
{
    struct bringer *bringer = context;
    for (size_t i = first; i < end; i++) {
        int r = package_find_version(bringer->workspace, &bringer->wanted.items[i]);
        if (r < 0) {
            bringer->failed_path = bringer->wanted.items[i].path;
            return r;
        }
    }
    return 0;
}

/* Leaves in `wanted` and in `placed` what the two do not agree on, and gives the rest. */
static struct packages take_agreed(struct bringer *bringer)
{
    struct arena *arena = bringer->workspace->arena;
    struct packages agreed = {0};
    struct packages lacking = {0};
    struct packages outdated = {0};
    struct map by_path = {0};
    list_each (package, bringer->placed) {
        map_put(arena, &by_path, span_of(package->path), package);
    }
    list_each (package, bringer->wanted) {
        struct package *placed = map_get(&by_path, span_of(package->path));
        if (placed && placed->version == package->version) {
            list_add(arena, agreed, *placed);
            placed->version = 0;
        } else {
            list_add(arena, lacking, *package);
        }
    }
    list_each (package, bringer->placed) {
        if (package->version) {
            list_add(arena, outdated, *package);
        }
    }
    bringer->wanted = lacking;
    bringer->placed = outdated;
    return agreed;
}

/* Returns the spares of what the host has now, by version, and removes the others. */
static struct map sort_spares(const struct bringer *bringer)
{
    struct arena *arena = bringer->workspace->arena;
    struct dir_listing listing = dir_list_beneath(arena, bringer->spares_fd, "");
    struct map current = {0};
    struct map spares = {0};
    list_each (package, bringer->wanted) {
        map_put(arena, &current, span_of(arena_strdup(arena, name_of(package).text)), package);
    }
    list_each (entry, listing) {
        struct span version = {entry->name, strcspn(entry->name, ".")};
        if (map_get(&current, version)) {
            map_put(arena, &spares, version, entry->name);
        } else if (renameat(bringer->spares_fd, entry->name, bringer->drafts_fd, entry->name) ==
                   0) {
            best_effort(tree_remove(bringer->drafts_fd, entry->name));
        }
    }
    return spares;
}

/* The rename decides which of two runs gets it. */
static bool take_spare(const struct bringer *bringer, struct package *package)
{
    struct spare_name name = name_of(package);
    const char *spare = map_get(&bringer->spares, span_of(name.text));
    const char *dot = spare ? strchr(spare, '.') : NULL;
    uint64_t weight;
    if (!dot || !span_to_u64(span_of(&dot[1]), INT64_MAX, &weight)) {
        return false;
    }
    package->weight = (int64_t)weight;
    return renameat(bringer->spares_fd, spare, bringer->drafts_fd, name.text) == 0;
}

static int make_drafts(void *context, size_t first, size_t end)
{
    struct bringer *bringer = context;
    for (size_t i = first; i < end; i++) {
        struct package *package = &bringer->wanted.items[i];
        int r = take_spare(bringer, package)
                    ? 0
                    : package_copy(bringer->workspace, package, bringer->drafts_fd,
                                   name_of(package).text);
        if (r < 0) {
            bringer->failed_path = package->path;
            return r;
        }
    }
    return 0;
}

static void show_progress(void *context, size_t done)
{
    struct bringer *bringer = context;
    const struct notifier *notifier = bringer->workspace->notifier;
    if (notifier && notifier->progress && clock_monotonic_ms() >= bringer->next_progress_ms) {
        char text[80];
        snprintf(text, sizeof text, "copying the dependencies: %zu of %zu", done,
                 bringer->wanted.len);
        notifier->progress(notifier->context, text);
        bringer->next_progress_ms = clock_monotonic_ms() + PROGRESS_EVERY_MS;
    }
}

/* Where the sandbox has put a file or a link in the place of a folder above, that stays. */
static int place(struct bringer *bringer, struct parent_cache *parents, struct package *package)
{
    const char *name = path_name(package->path);
    struct spare_name draft = name_of(package);
    struct stat st;
    int fd = parent_cache_get(parents, package->path);
    if (fd == -ENOENT) {
        best_effort(make_folder(parents->root_fd,
                                path_parent(bringer->workspace->arena, package->path), 0777));
        fd = parent_cache_get(parents, package->path);
    }
    if (fd < 0 || fstatat(bringer->drafts_fd, draft.text, &st, AT_SYMLINK_NOFOLLOW) < 0) {
        return 0;
    }
    package->inode = (int64_t)st.st_ino;
    bringer->failed_path = package->path;
    int r = faccessat(fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0
                ? make_way(bringer, package->path, NULL)
                : 0;
    r = r < 0 ? r : sys_result(renameat(bringer->drafts_fd, draft.text, fd, name));
    if (r == -EACCES && permit_beneath(fd, "", S_IRWXU) == 0) {
        r = sys_result(renameat(bringer->drafts_fd, draft.text, fd, name));
    }
    return r;
}

static int swap(struct bringer *bringer, struct packages *record)
{
    PARENT_CACHE(parents, bringer->manifest->work_fd);
    int r = 0;
    list_each (package, bringer->placed) {
        r = r < 0 ? r : make_way(bringer, package->path, package);
    }
    list_each (package, bringer->wanted) {
        r = r < 0 ? r : place(bringer, &parents, package);
    }
    int64_t now_ns = r < 0 ? 0 : packages_await_tick(bringer->workspace);
    list_each (package, bringer->wanted) {
        package->placed_ns = now_ns;
        if (package->inode) {
            list_add(bringer->workspace->arena, *record, *package);
        }
    }
    return r < 0 ? r : packages_save(bringer->workspace, record);
}

int dependencies_bring(const struct manifest *manifest, const struct strings *roots,
                       struct error *err)
{
    struct workspace *workspace = manifest->workspace;
    if (roots->len == 0) {
        return 0;
    }
    best_effort(tree_remove(workspace->fd, DRAFTS_FOLDER));
    AUTO(bringer_clear)
    struct bringer bringer = {
        manifest,
        workspace,
        .placed = packages_load(workspace),
        .spares_fd = open_beneath(workspace->store.fd, SPARE_DEPENDENCIES_FOLDER, O_PATH),
        .drafts_fd = mkdirs_beneath(workspace->fd, DRAFTS_FOLDER, 0700),
        .next_progress_ms = clock_monotonic_ms() + PROGRESS_AFTER_MS};
    int r = bringer.drafts_fd < 0 ? bringer.drafts_fd : open_roots(&bringer, roots);
    r = r < 0 ? r
              : parallel_for(bringer.wanted.len, PACKAGES_PER_RUN, find_versions, NULL, &bringer);
    if (r < 0) {
        return explain(&bringer, r, err);
    }
    bringer.spares = sort_spares(&bringer);
    struct packages record = take_agreed(&bringer);
    r = parallel_for(bringer.wanted.len, PACKAGES_PER_RUN, make_drafts, show_progress, &bringer);
    if (workspace->notifier && workspace->notifier->progress) {
        workspace->notifier->progress(workspace->notifier->context, NULL);
    }
    r = r < 0 || bringer.wanted.len + bringer.placed.len == 0 ? r : swap(&bringer, &record);
    return r < 0 ? explain(&bringer, r, err) : 0;
}

static void expire_kept(const struct workspace *workspace)
{
    AUTO_CLOSE int fd = open_beneath(workspace->fd, "kept/" KEPT_BATCH, O_PATH);
    struct dir_listing batches = dir_list_beneath(workspace->arena, fd, "");
    list_each (batch, batches) {
        uint64_t kept_ms;
        best_effort(
            span_to_u64(span_of(batch->name), (uint64_t)(clock_now_ms() - KEPT_MS), &kept_ms) &&
            tree_remove(fd, batch->name));
    }
}

/* The record goes first: a package that it has and the copy lacks would count as deleted inside.
 * Where there is a spare already, runs overlap, and this sandbox keeps its own. */
void dependencies_give_back(const struct manifest *manifest)
{
    const struct workspace *workspace = manifest->workspace;
    struct strings roots = dependencies_roots(workspace);
    if (roots.len == 0) {
        return;
    }
    expire_kept(workspace);
    AUTO_CLOSE int spares_fd = open_beneath(workspace->store.fd, SPARE_DEPENDENCIES_FOLDER, O_PATH);
    struct packages staying = {0};
    struct packages untouched = spares_find(manifest, &roots, &staying);
    if (untouched.len == 0 || packages_save(workspace, &staying) < 0) {
        return;
    }
    PARENT_CACHE(parents, manifest->work_fd);
    size_t saved_len = staying.len;
    list_each (package, untouched) {
        const char *name =
            arena_printf(workspace->arena, "%s.%" PRId64, name_of(package).text, package->weight);
        if (renameat2(parent_cache_get(&parents, package->path), path_name(package->path),
                      spares_fd, name, RENAME_NOREPLACE) < 0) {
            list_add(workspace->arena, staying, *package);
        }
    }
    best_effort(staying.len > saved_len && packages_save(workspace, &staying));
}

int dependencies_fork(struct workspace *from, const struct workspace *to, struct map *out_skipped,
                      struct error *err)
{
    struct strings roots = dependencies_roots(from);
    if (roots.len == 0) {
        return 0;
    }
    AUTO_MANIFEST struct manifest manifest = {0};
    int r = manifest_load(&manifest, from, true, err);
    if (r < 0) {
        return r == -ENOENT ? 0 : r;
    }
    struct packages copied = {0};
    struct packages untouched = spares_find(&manifest, &roots, &copied);
    list_each (package, untouched) {
        map_put(from->arena, out_skipped,
                span_of(path_join(from->arena, WORK_FOLDER, package->path)), package);
    }
    r = save_roots(to, &roots);
    r = r < 0 ? r : packages_save(to, &copied);
    return r < 0 ? error_cause(err, r, "cannot write to %s", to->path) : 0;
}
