/* Finds a sandbox's ignored files. Runs in ringfort-workspace, on a copy that the sandbox wrote and
 * may still be writing. The host's own ignored files are compared with, and never passed on. */
#include "workspace/review/ignored.h"

#include "lib/base/parallel.h"
#include "lib/base/path.h"
#include "lib/base/tree.h"
#include "workspace/copy/local_files.h"
#include "workspace/copy/mount_points.h"
#include "workspace/copy/moves.h"
#include "workspace/copy/output.h"
#include "workspace/copy/scan.h"
#include "workspace/git/ignore.h"
#include "workspace/store/dependencies.h"

#define SMALL_FILES_MAX ((size_t)200)
#define SMALL_BYTES_MAX ((int64_t)MIB)
#define COMPARED_BYTES_MAX ((int64_t)(32 * MIB)) /* for naming; the rest counts as different */

/* As much of `path` as ends with its first part that is build output, or NULL. A tracked folder is
 * none, whatever its name. */
static const char *output_above(struct arena *arena, const struct manifest *manifest,
                                const char *path)
{
    const char *found = NULL;
    for (; *path && !map_get(&manifest->folders, span_of(path)); path = path_parent(arena, path)) {
        found = output_has_name(path) ? path : found;
    }
    return found;
}

struct ignored_finder {
    const struct manifest *manifest;
    struct arena *arena;
    struct map included;   /* the folders that hold included files */
    struct strings edited; /* those of them that were changed or deleted inside */
    struct map wanted;     /* if there are any, only what is at or beneath these paths */
    struct map above_wanted;
    bool enters_output;
    size_t files_max; /* beneath one path */
    size_t file_count;
    int64_t bytes_left; /* to compare with the host's */
    struct strings mount_points;
    struct strings files;
    struct strings output;
    struct strings cut_short;
};

static int mark_touched(void *context, size_t first, size_t end)
{
    const struct manifest *manifest = context;
    PARENT_CACHE(parents, manifest->work_fd);
    for (size_t i = first; i < end; i++) {
        struct manifest_entry *entry = manifest->entries.items[i];
        struct stat st;
        if (entry->facts.included && entry->facts.mode && !S_ISDIR(entry->facts.mode)) {
            int fd = parent_cache_get(&parents, entry->path);
            entry->seen = fd < 0 ||
                          fstatat(fd, path_name(entry->path), &st, AT_SYMLINK_NOFOLLOW) < 0 ||
                          !stamp_equal(stamp_of(&st), entry->facts.copy);
        }
    }
    return 0;
}

static void find_edited(struct ignored_finder *finder)
{
    const struct manifest *manifest = finder->manifest;
    struct span last_folder = {0};
    list_each (entry, manifest->entries) {
        if (!(*entry)->facts.included || !(*entry)->facts.mode) {
            continue;
        }
        const char *path = (*entry)->path;
        struct span folder = {path, (size_t)(path_name(path) - path)};
        if (!last_folder.data || !span_equal(folder, last_folder)) {
            map_put_parents(finder->arena, &finder->included, path);
            last_folder = folder;
        }
    }
    if (!last_folder.data) {
        return;
    }
    best_effort(parallel_for(manifest->entries.len, 4 * PARALLEL_FILES, mark_touched, NULL,
                             (void *)manifest));
    list_each (entry, manifest->entries) {
        if ((*entry)->seen) {
            strings_add(finder->arena, &finder->edited, (*entry)->path);
        }
        (*entry)->seen = false;
    }
}

static bool is_wanted(const struct ignored_finder *finder, const char *path, bool is_folder)
{
    if (finder->wanted.len == 0 || map_get(&finder->wanted, span_of("")) ||
        (is_folder && map_get(&finder->above_wanted, span_of(path)))) {
        return true;
    }
    for (const char *end = path; *end;) {
        end = strchrnul(&end[1], '/');
        if (map_get(&finder->wanted, (struct span){path, (size_t)(end - path)})) {
            return true;
        }
    }
    return false;
}

static int visit(void *context, const struct tree_entry *item)
{
    struct ignored_finder *finder = context;
    const struct manifest_entry *entry = manifest_find(finder->manifest, item->path);
    bool is_folder = item->type == DT_DIR;
    if (is_git_name(item->name) || (!is_folder && item->type != DT_REG && item->type != DT_LNK) ||
        (!is_folder && ((entry && entry->facts.included) ||
                        strings_contain(&finder->mount_points, item->path))) ||
        !is_wanted(finder, item->path, is_folder)) {
        return TREE_SKIP;
    }
    bool is_given = is_folder && (entry || map_get(&finder->included, span_of(item->path)));
    if (!is_given && !finder->enters_output && output_has_name(item->path) &&
        !map_get(&finder->manifest->folders, span_of(item->path))) {
        strings_printf(finder->arena, &finder->output, "%s%s", item->path, is_folder ? "/" : "");
        return TREE_SKIP;
    }
    if (!is_given && ++finder->file_count > finder->files_max) {
        return -E2BIG;
    }
    if (!is_folder) {
        strings_add(finder->arena, &finder->files, arena_strdup(finder->arena, item->path));
    } else if (faccessat(item->dir_fd, item->name, R_OK | X_OK, 0) < 0) {
        best_effort(permit_beneath(item->dir_fd, item->name, S_IRWXU));
    }
    return TREE_ENTER;
}

static int note_unread(void *context, const char *path, UNUSED int code)
{
    struct ignored_finder *finder = context;
    strings_add(finder->arena, &finder->cut_short, arena_strdup(finder->arena, path));
    return 0;
}

static void find_at(struct ignored_finder *finder, const char *top)
{
    int work_fd = finder->manifest->work_fd;
    const char *path = arena_strndup(finder->arena, top, strlen(top) - str_ends(top, "/"));
    struct stat st;
    if (stat_beneath(work_fd, path, &st) < 0) {
        return;
    }
    finder->file_count = 0;
    struct tree_entry item = {work_fd, path, path, (uint8_t)IFTODT(st.st_mode)};
    if (!is_git_name(path_name(path)) && visit(finder, &item) == TREE_ENTER &&
        S_ISDIR(st.st_mode) &&
        tree_walk(work_fd, path, &(struct tree_walker){visit, note_unread, finder}) < 0) {
        strings_add(finder->arena, &finder->cut_short, path);
    }
}

/* Fills `files` with all that is new, or differs from what was included. */
static void find(const struct review *review, struct ignored_finder *finder)
{
    finder->manifest = &review->manifest;
    finder->arena = review->manifest.workspace->arena;
    finder->mount_points = mount_points_list(review->manifest.workspace);
    find_edited(finder);
    struct strings dependencies = dependencies_roots(review->manifest.workspace);
    list_each (top, review->changes.unentered) {
        if (!path_is_within_any(*top, &dependencies)) {
            find_at(finder, *top);
        }
    }
    list_each (path, finder->edited) {
        if (is_wanted(finder, *path, false)) {
            strings_add(finder->arena, &finder->files, *path);
        }
    }
    strings_sort(&finder->files);
}

/* Fills in a change for `path`, unless the host has just that already. */
static bool describe(struct ignored_finder *finder, const struct review *review, const char *path,
                     struct change *out_change)
{
    const struct manifest *manifest = &review->manifest;
    const struct manifest_entry *entry = manifest_find(manifest, path);
    struct change change = {path, .ignored = true};
    int64_t size = -1;
    bool is_same = false;
    struct stat st;
    if (stat_beneath(manifest->work_fd, path, &st) == 0 &&
        (S_ISREG(st.st_mode) || S_ISLNK(st.st_mode))) {
        change.new_mode = content_mode(st.st_mode);
        size = st.st_size;
    }
    if (stat_beneath(manifest->workspace->project.fd, path, &st) == 0 && !S_ISDIR(st.st_mode)) {
        bool is_given = entry && stamp_equal(stamp_of(&st), entry->facts.host);
        change.old_mode = is_given ? entry->facts.mode : 0;
        change.replaces = !is_given;
        if (st.st_size == size && size <= finder->bytes_left) {
            finder->bytes_left -= size;
            is_same = host_has_the_same(manifest, path);
        }
    }
    if (!(change.old_mode | change.new_mode) || changes_include(&review->changes, path) ||
        is_same || local_file_is_as_given(manifest->workspace, manifest->work_fd, path)) {
        return false;
    }
    *out_change = change;
    return true;
}

struct ignored ignored_name(const struct review *review)
{
    struct ignored_finder finder = {.files_max = IGNORED_NAMED_MAX,
                                    .bytes_left = COMPARED_BYTES_MAX};
    find(review, &finder);
    struct arena *arena = finder.arena;
    struct ignored ignored = {.output = finder.output};
    list_each (path, finder.cut_short) {
        strings_printf(
            arena, output_above(arena, &review->manifest, *path) ? &ignored.output : &ignored.work,
            "%s/", *path);
    }
    const char *named = NULL;
    list_each (path, finder.files) {
        struct change change;
        if (path_is_within_any(*path, &finder.cut_short) ||
            (named && path_is_within(*path, named)) || !describe(&finder, review, *path, &change)) {
            continue;
        }
        named = output_above(arena, &review->manifest, *path);
        strings_add(arena, named ? &ignored.output : &ignored.work,
                    named && named != *path ? arena_printf(arena, "%s/", named) : *path);
    }
    strings_sort(&ignored.work);
    strings_sort(&ignored.output);
    return ignored;
}

static int join_review(struct review *review, struct changes *more, struct error *err)
{
    struct workspace *workspace = review->manifest.workspace;
    if (more->len > 0 && review_flag_more(review, more, err) < 0) {
        return error_code(err);
    }
    list_each (change, *more) {
        if (!change->flag && globs_match(&workspace->hide, change->path)) {
            change->flag = "a hidden path";
        }
        if (!change->flag && change->moved_from && !change->replaces) {
            change->flag = arena_printf(workspace->arena, "%s was moved to this ignored path",
                                        change->moved_from);
            change->flagged_as_move = true;
        }
        if (!change->flag && strings_contain_sorted(&review->committed_ignored, change->path)) {
            change->flag = "committed at a path that the host ignores";
        }
        if (change->replaces) {
            change->flag = arena_printf(workspace->arena, "%s%sit would replace your own file",
                                        change->flag ? change->flag : "", change->flag ? "; " : "");
        }
        list_add(workspace->arena, review->changes, *change);
    }
    changes_sort(&review->changes);
    return 0;
}

int ignored_add(struct review *review, const struct strings *paths, struct error *err)
{
    struct arena *arena = review->manifest.workspace->arena;
    struct ignored_finder finder = {
        .enters_output = true, .files_max = SCAN_FILES_MAX, .bytes_left = INT64_MAX};
    struct changes more = {0};
    if (paths->len == 0) {
        return 0;
    }
    list_each (path, *paths) {
        map_put(arena, &finder.wanted, span_of(*path), *path);
        map_put_parents(arena, &finder.above_wanted, *path);
    }
    find(review, &finder);
    if (finder.cut_short.len > 0) {
        error_fill(err, -E2BIG, false, "%s has too many files, or folders that are too deep",
                   finder.cut_short.items[0]);
        return error_remedy(err, "name a path beneath it");
    }
    list_each (path, finder.files) {
        struct change change;
        if (describe(&finder, review, *path, &change)) {
            list_add(finder.arena, more, change);
        }
    }
    return join_review(review, &more, err);
}

static int add_moves(struct review *review, bool thorough, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct move_finder moves = {&arena, .manifest = &review->manifest};
    if (!moves_note_deletions(&moves, &review->changes)) {
        return 0;
    }
    struct ignored_finder finder = {.enters_output = true,
                                    .files_max = thorough ? SCAN_FILES_MAX : IGNORED_NAMED_MAX,
                                    .bytes_left = INT64_MAX};
    struct changes more = {0};
    find(review, &finder);
    list_each (path, finder.files) {
        struct change change;
        struct change *origin =
            moves_find_origin(&moves, *path, output_above(&arena, &review->manifest, *path));
        if (origin && !origin->moved_to && describe(&finder, review, *path, &change) &&
            change.new_mode) {
            origin->moved_to = *path;
            change.moved_from = origin->path;
            list_add(finder.arena, more, change);
        }
    }
    return join_review(review, &more, err);
}

/* Without its file, the host's next `git commit -a` would delete what the commit added. */
static int add_committed(struct review *review, struct error *err)
{
    struct arena *arena = review->manifest.workspace->arena;
    struct ignored_finder finder = {.bytes_left = INT64_MAX};
    struct changes more = {0};
    list_each (path, review->committed_ignored) {
        struct change change;
        if (describe(&finder, review, *path, &change) && !change.old_mode && !change.replaces) {
            list_add(arena, more, change);
        }
    }
    return join_review(review, &more, err);
}

int ignored_add_moves(struct review *review, bool thorough, struct error *err)
{
    if (add_moves(review, thorough, err) < 0) {
        return error_code(err);
    }
    return review->committed_ignored.len > 0 ? add_committed(review, err) : 0;
}

struct weight {
    size_t files;
    int64_t bytes;
};

static int weigh(void *context, const struct tree_entry *entry)
{
    struct weight *weight = context;
    struct stat st = {0};
    best_effort(fstatat(entry->dir_fd, entry->name, &st, AT_SYMLINK_NOFOLLOW));
    weight->bytes += S_ISDIR(st.st_mode) ? 0 : st.st_size;
    return ++weight->files > SMALL_FILES_MAX || weight->bytes > SMALL_BYTES_MAX ? -E2BIG
                                                                                : TREE_ENTER;
}

bool ignored_is_small(const struct manifest *manifest, const char *path)
{
    struct stat st;
    return stat_beneath(manifest->work_fd, path, &st) < 0 ||
           (S_ISDIR(st.st_mode)
                ? tree_walk(manifest->work_fd, path,
                            &(struct tree_walker){weigh, .context = &(struct weight){0}}) == 0
                : st.st_size <= SMALL_BYTES_MAX);
}

int ignored_open_base(const struct manifest *manifest, const struct change *change,
                      struct content *out_base)
{
    const struct manifest_entry *entry =
        change->old_mode ? manifest_find(manifest, change->path) : NULL;
    if (!entry || !entry->facts.included) {
        *out_base = manifest_content(manifest, entry);
        return 0;
    }
    struct stat st;
    int r = content_open(manifest->workspace->project.fd, change->path, out_base, &st);
    return r < 0 || stamp_equal(stamp_of(&st), entry->facts.host) ? r : -ESTALE;
}

int ignored_drop(const struct manifest *manifest, struct strings *paths, struct error *err)
{
    struct workspace *workspace = manifest->workspace;
    struct ignore_queries queries = {0};
    list_each (path, *paths) {
        struct stat st;
        list_add(workspace->arena, queries,
                 {*path, .is_folder = stat_beneath(manifest->work_fd, *path, &st) == 0 &&
                                      S_ISDIR(st.st_mode)});
    }
    if (ignore_ask_untracked(workspace, &manifest->repositories, &queries, err) < 0) {
        return error_code(err);
    }
    *paths = (struct strings){0};
    list_each (query, queries) {
        const struct manifest_entry *entry = manifest_find(manifest, query->path);
        if ((entry && !entry->facts.included) ||
            !(query->ignored || globs_match(&workspace->hide, query->path))) {
            strings_add(workspace->arena, paths, query->path);
        }
    }
    return 0;
}
