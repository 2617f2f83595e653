/* Captures the ignored files that look like a person's work, such as .env and notes, and marks the
 * others as not held. Runs in ringfort-workspace, on a tree that a sandbox may be writing. */
#include "workspace/checkpoint/capture.h"

#include "lib/base/path.h"
#include "lib/base/tree.h"
#include "workspace/copy/output.h"

#define IGNORED_FILE_BYTES_MAX ((int64_t)MIB)
#define IGNORED_BYTES_MAX ((int64_t)(64 * MIB))
#define FOLDER_ENTRIES_MAX ((size_t)200)
#define IGNORED_ENTRIES_MAX ((size_t)5000)

struct ignored_walk {
    struct capturer *capture;
    size_t count;
    struct strings found; /* a folder here is not to be entered */
};

/* A log or an editor's swap file changes all the time, and would make a checkpoint of nothing. */
static bool is_left_out(const struct capturer *capture, const char *path)
{
    bool found = output_has_name(path) || path_is_within_any(path, &capture->dependencies);
    for (const char *const *ending = WORDS(".log", ".pid", ".swp", ".tmp"); *ending; ending++) {
        found |= str_ends(path, *ending);
    }
    return found ||
           (capture->store->in_place && (snapshot_view_has_mount(&capture->now.view, path) ||
                                         globs_match(&capture->now.view.hide, path)));
}

static void mark_unheld(struct capturer *capture, const char *path, bool is_folder)
{
    held_add(capture->arena, &capture->now.files, path,
             (struct held_facts){is_folder ? S_IFDIR : S_IFREG, .flags = HELD_IGNORED | HELD_NOT});
}

static int capture_file(struct capturer *capture, const char *path)
{
    struct held_facts facts = {0};
    struct stat st;
    int r = capture_stat(capture, path, &st);
    if (r == -EACCES || (r == 0 && (is_left_out(capture, path) ||
                                    ++capture->ignored_count > IGNORED_ENTRIES_MAX))) {
        mark_unheld(capture, path, false);
        return 0;
    }
    r = r < 0
            ? 0
            : capture_content(
                  capture, capture->store->tree_fd, path, &st,
                  held_find(&capture->last->files, path),
                  MIN(IGNORED_FILE_BYTES_MAX, IGNORED_BYTES_MAX - capture->ignored_bytes), &facts);
    capture->failed_path = r < 0 ? path : NULL;
    if (r == 0 && facts.mode) {
        facts.flags |= HELD_IGNORED;
        capture->ignored_bytes += facts.size;
        held_add(capture->arena, &capture->now.files, path, facts);
    }
    return r;
}

static int visit(void *context, const struct tree_entry *entry)
{
    struct ignored_walk *walk = context;
    bool is_folder = entry->type == DT_DIR;
    if (++walk->count > FOLDER_ENTRIES_MAX) {
        return -E2BIG;
    }
    if (is_folder && !is_git_name(entry->name) && !is_left_out(walk->capture, entry->path)) {
        return TREE_ENTER;
    }
    strings_printf(walk->capture->arena, &walk->found, "%s%s", entry->path, is_folder ? "/" : "");
    return TREE_SKIP;
}

static int capture_path(struct capturer *capture, const char *name, bool is_top);

/* A small folder is held whole. Of a larger one at the top, each small part is. */
static int capture_folder(struct capturer *capture, const char *path, bool is_top)
{
    struct ignored_walk walk = {.capture = capture};
    struct dir_listing listing = {0};
    int r = is_left_out(capture, path) || capture->ignored_count > IGNORED_ENTRIES_MAX
                ? -EPERM
                : tree_walk(capture->store->tree_fd, path,
                            &(struct tree_walker){visit, .context = &walk});
    if (r == -E2BIG && is_top &&
        dir_read_beneath(capture->arena, capture->store->tree_fd, path, &listing) == 0 &&
        listing.len <= FOLDER_ENTRIES_MAX) {
        r = 0;
        walk.found = (struct strings){0};
        list_each (entry, listing) {
            strings_printf(capture->arena, &walk.found, "%s/%s%s", path, entry->name,
                           entry->type == DT_DIR ? "/" : "");
        }
    }
    if (r < 0) {
        capture->ignored_count += walk.count;
        if (r != -ENOENT && r != -ENOTDIR && r != -ELOOP) {
            mark_unheld(capture, path, true);
        }
        return 0;
    }
    list_each (found, walk.found) {
        r = r < 0 ? r : capture_path(capture, *found, false);
    }
    return r;
}

static int capture_path(struct capturer *capture, const char *name, bool is_top)
{
    bool is_folder = str_ends(name, "/");
    const char *path = arena_strndup(capture->arena, name, strlen(name) - is_folder);
    if (is_git_name(path_name(path))) {
        return capture->store->in_place ? 0 : capture_nested_git(capture, path);
    }
    if (held_find(&capture->now.files, path)) {
        return 0;
    }
    return is_folder ? capture_folder(capture, path, is_top) : capture_file(capture, path);
}

int capture_ignored(struct capturer *capture, const char *top)
{
    return capture_path(capture, top, true);
}
