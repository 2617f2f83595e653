/* Copies from the host. Runs in the supervisor, between runs. The sandbox may have left a link or
 * a closed folder anywhere in the copy. A file is replaced in one step, so an interrupted refresh
 * leaves only files that equal the host's, which the next one takes for what they are. */
#include "workspace/refresh.h"

#include "base/clock.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/tree.h"
#include "workspace/scan.h"

#include <stdio.h>

#define FIRST_COPY_FOLDER "work.new"
#define PROGRESS_AFTER_MS 500
#define PROGRESS_EVERY_MS 100
#define NAMES_SHOWN 6

struct task {
    struct entry *entry;
    bool included;
    int outcome; /* negative if the file was passed over */
};

struct copier {
    struct manifest *manifest;
    LIST_OF(struct task) tasks;
    bool first;     /* the folder is empty, and not yet in use */
    bool into_copy; /* else only the baseline changes */
    int64_t next_progress_ms;
    const char *_Atomic failed_path;
};

/* A first copy keeps the host's times, so that make sees what it saw there; but git distrusts a
 * file as new as its index. A later one must look newer than what was built inside. */
static int create_in_copy(const struct copier *copier, const struct content *content,
                          const struct stat *host, int parent_fd, const char *name)
{
    if (copier->first) {
        struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, host->st_mtim};
        time_t latest = time(NULL) - 2;
        if (times[1].tv_sec >= latest) {
            times[1] = (struct timespec){.tv_sec = latest};
        }
        int r = content_create(content, parent_fd, name);
        return r < 0 ? r : sys_result(utimensat(parent_fd, name, times, AT_SYMLINK_NOFOLLOW));
    }
    if (S_ISDIR(content->mode)) {
        int r = content_create(content, parent_fd, name);
        return r == -EEXIST ? 0 : r;
    }
    int outside_fd = copier->manifest->workspace->fd;
    char draft[32];
    snprintf(draft, sizeof draft, "draft-%d", gettid());
    unlinkat(outside_fd, draft, 0);
    unlinkat(parent_fd, name, AT_REMOVEDIR);
    int r = content_create(content, outside_fd, draft);
    r = r < 0 ? r : sys_result(renameat(outside_fd, draft, parent_fd, name));
    if (r == -EACCES && permit_beneath(parent_fd, "", S_IRWXU) == 0) {
        r = sys_result(renameat(outside_fd, draft, parent_fd, name));
    }
    if (r < 0) {
        unlinkat(outside_fd, draft, 0);
    }
    return r;
}

static int open_copy_parent(struct parent_cache *parents, const char *path)
{
    int fd = parent_cache_get(parents, path);
    if (fd == -ENOENT) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_CLOSE int made = mkdirs_beneath(parents->root_fd, path_parent(&arena, path), 0755);
        fd = made < 0 ? made : parent_cache_get(parents, path);
    }
    return fd;
}

static int copy_one(struct copier *copier, struct task *task, struct parent_cache *host_parents,
                    struct parent_cache *copy_parents)
{
    struct entry taken = {task->entry->path, .facts.included = task->included};
    const char *name = path_name(taken.path);
    AUTO_CONTENT struct content content = {0};
    struct stat host;
    int r = parent_cache_get(host_parents, taken.path);
    r = r < 0 ? r : content_open(r, name, &content, &host);
    if (r < 0 || !(S_ISREG(content.mode) || S_ISLNK(content.mode) || S_ISDIR(content.mode))) {
        return r < 0 ? r : -ENOENT;
    }
    struct stamp stamp = stamp_if_settled(&host);
    r = manifest_record(copier->manifest, &taken, &content);
    if (r == 0 && copier->into_copy) {
        /* From the baseline, so that the two agree even if the host is writing the file. */
        struct content kept = task->included ? content : manifest_content(copier->manifest, &taken);
        int parent_fd = open_copy_parent(copy_parents, taken.path);
        struct stat st;
        r = parent_fd < 0 ? parent_fd : create_in_copy(copier, &kept, &host, parent_fd, name);
        if (r == 0 && fstatat(parent_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0) {
            taken.facts.copy = stamp_of(&st);
        }
    }
    if (r == 0) {
        taken.facts.host = stamp;
        task->entry->facts = taken.facts;
    }
    return r;
}

/* The host's file went away or is closed to us, or unapplied work stands in its place. */
static bool is_passable(int code)
{
    return code == -ENOENT || code == -ESTALE || code == -EACCES || code == -ENOTDIR ||
           code == -ELOOP || code == -EISDIR || code == -ENOTEMPTY;
}

static int copy_some(void *context, size_t first, size_t end)
{
    struct copier *copier = context;
    PARENT_CACHE(host_parents, copier->manifest->workspace->project.fd);
    PARENT_CACHE(copy_parents, copier->manifest->work_fd);
    for (size_t i = first; i < end; i++) {
        struct task *task = &copier->tasks.items[i];
        task->outcome = copy_one(copier, task, &host_parents, &copy_parents);
        if (task->outcome < 0 && !is_passable(task->outcome)) {
            copier->failed_path = task->entry->path;
            return task->outcome;
        }
    }
    return 0;
}

static void show_progress(void *context, size_t done)
{
    struct copier *copier = context;
    const struct notifier *notifier = copier->manifest->workspace->notifier;
    if (notifier && notifier->progress && clock_monotonic_ms() >= copier->next_progress_ms) {
        char text[80];
        snprintf(text, sizeof text, "copying the project: %zu of %zu files", done,
                 copier->tasks.len);
        notifier->progress(notifier->context, text);
        copier->next_progress_ms = clock_monotonic_ms() + PROGRESS_EVERY_MS;
    }
}

static int copy_all(struct copier *copier, struct error *err)
{
    const struct notifier *notifier = copier->manifest->workspace->notifier;
    copier->next_progress_ms = clock_monotonic_ms() + PROGRESS_AFTER_MS;
    int r = parallel_for(copier->tasks.len, copy_some, show_progress, copier);
    if (notifier && notifier->progress) {
        notifier->progress(notifier->context, NULL);
    }
    return r < 0 ? error_cause(err, r, "cannot copy %s into %s", copier->failed_path,
                               copier->manifest->workspace->path)
                 : 0;
}

static void add_task(struct copier *copier, const char *path, bool included)
{
    list_add(copier->manifest->workspace->arena, copier->tasks,
             {.entry = manifest_entry(copier->manifest, path), .included = included});
}

/* With the folders above it, as far as that leaves them empty and the host has none. */
static void remove_from_copy(const struct manifest *manifest, const char *path, bool is_folder)
{
    AUTO_ARENA struct arena arena = {0};
    for (struct stat st; *path; path = path_parent(&arena, path), is_folder = true) {
        if (is_folder && stat_beneath(manifest->workspace->project.fd, path, &st) == 0 &&
            S_ISDIR(st.st_mode) && !globs_match(&manifest->workspace->hide, path)) {
            return;
        }
        AUTO_CLOSE int parent_fd = open_parent_beneath(manifest->work_fd, path);
        if (parent_fd < 0 || permit_beneath(parent_fd, "", S_IRWXU) < 0 ||
            unlinkat(parent_fd, path_name(path), is_folder ? AT_REMOVEDIR : 0) < 0) {
            return;
        }
    }
}

static int copy_is_untouched(const struct manifest *manifest, const struct entry *entry)
{
    AUTO_CONTENT struct content now = {0};
    struct content before = manifest_content(manifest, entry);
    struct stat st;
    int r = content_open_own(manifest->work_fd, entry->path, &now, &st);
    if (r < 0 || S_ISDIR(now.mode) || stamp_equal(stamp_of(&st), entry->facts.copy)) {
        return r < 0 ? r : 1;
    }
    return entry->facts.included ? 0 : content_same(&before, &now);
}

/* The host no longer has this path, or now ignores or hides it, so it has to leave the copy. */
static int withdraw(struct manifest *manifest, struct entry *entry, struct error *err)
{
    struct workspace *workspace = manifest->workspace;
    const char *place;
    int r = copy_is_untouched(manifest, entry);
    if (r == 0) {
        r = workspace_keep(workspace, manifest->work_fd, entry->path, "withdrawn", &place);
        if (r == 0) {
            notify(workspace->notifier,
                   "%s was changed inside but is now left out; the changed file is kept as %s",
                   entry->path, place);
        }
    }
    if (r < 0 && !is_passable(r)) {
        return error_cause(err, r, "cannot take %s out of the copy", entry->path);
    }
    remove_from_copy(manifest, entry->path, S_ISDIR(entry->facts.mode));
    entry->facts.mode = 0;
    manifest->dirty = true;
    return 0;
}

/* If the work has reached the host, by an apply or by hand, it is pending no longer. */
static int settle_change(struct manifest *manifest, struct change *change)
{
    AUTO_CONTENT struct content host = {0};
    AUTO_CONTENT struct content copy = {0};
    if (content_open(manifest->workspace->project.fd, change->path, &host, NULL) < 0 ||
        content_open_own(manifest->work_fd, change->path, &copy, NULL) < 0 ||
        content_same(&host, &copy) <= 0) {
        return 0;
    }
    struct entry *entry = manifest_entry(manifest, change->path);
    entry->facts.included = false;
    int r = manifest_record(manifest, entry, &copy);
    return r < 0 ? r : 1;
}

static int find_pending(struct manifest *manifest, struct changes *out_pending,
                        struct map *out_paths, struct error *err)
{
    struct changes changes;
    struct strings skipped;
    if (changes_find(manifest, &changes, &skipped, err) < 0) {
        return error_code(err);
    }
    list_each (change, changes) {
        int r = settle_change(manifest, change);
        if (r < 0) {
            return error_cause(err, r, "cannot update the baseline of %s", change->path);
        }
        if (r == 0) {
            list_add(manifest->workspace->arena, *out_pending, *change);
            map_put(manifest->workspace->arena, out_paths, span_of(change->path), change);
        }
    }
    return 0;
}

static bool needs_copying(struct manifest *manifest, const struct found *file)
{
    struct entry *entry = file->entry;
    if (!entry || entry->facts.mode != file->mode || entry->facts.included != file->included) {
        return true;
    }
    if (S_ISDIR(file->mode) || stamp_equal(entry->facts.host, file->stamp)) {
        return false;
    }
    /* What the sandbox made of an included file, such as an upgraded package, stays. */
    if (file->included) {
        return copy_is_untouched(manifest, entry) > 0;
    }
    AUTO_CONTENT struct content now = {0};
    struct content before = manifest_content(manifest, entry);
    struct stat st;
    if (content_open(manifest->workspace->project.fd, file->path, &now, &st) < 0) {
        return true;
    }
    struct stamp stamp = stamp_if_settled(&st);
    if (content_same(&before, &now) <= 0) {
        return true;
    }
    entry->facts.host = stamp;
    manifest->dirty = true;
    return false;
}

static int plan(struct copier *copier, const struct scan *host, const struct map *pending,
                struct error *err)
{
    struct manifest *manifest = copier->manifest;
    size_t known = manifest->entries.len;
    list_each (file, host->files) {
        if (!file->mode) {
            continue;
        }
        if (file->entry && S_ISDIR(file->entry->facts.mode) == S_ISDIR(file->mode)) {
            file->entry->seen = true;
        }
        if (!map_get(pending, span_of(file->path)) && needs_copying(manifest, file)) {
            add_task(copier, file->path, file->included);
        }
    }
    for (size_t i = 0; i < known; i++) {
        struct entry *entry = manifest->entries.items[i];
        if (entry->facts.mode && !entry->seen && !map_get(pending, span_of(entry->path)) &&
            withdraw(manifest, entry, err) < 0) {
            return error_code(err);
        }
        entry->seen = false;
    }
    return 0;
}

static const char *some_of(struct arena *arena, struct strings names)
{
    strings_sort(&names);
    size_t more = names.len > NAMES_SHOWN ? names.len - NAMES_SHOWN : 0;
    names.len -= more;
    const char *shown = strings_join(arena, &names, ", ");
    return more ? arena_printf(arena, "%s and %zu more", shown, more) : shown;
}

static void report(const struct copier *copier, struct scan *host)
{
    const struct workspace *workspace = copier->manifest->workspace;
    struct arena *arena = workspace->arena;
    list_each (task, copier->tasks) {
        if (task->outcome == -EACCES) {
            strings_add(arena, &host->skipped,
                        arena_printf(arena, "%s (%s)", task->entry->path, strerror(EACCES)));
        }
    }
    if (copier->first && host->ignored.len > 0) {
        notify(workspace->notifier, "ignored files are left out of the copy: %s",
               some_of(arena, host->ignored));
        notify(workspace->notifier, "to bring one in, list it under workspace.include in a policy");
    }
    if (host->skipped.len > 0) {
        notify(workspace->notifier, "not copied: %s", some_of(arena, host->skipped));
    }
}

static void take_repositories(struct manifest *manifest, const struct repositories *found)
{
    bool same = manifest->repositories.len == found->len;
    for (size_t i = 0; same && i < found->len; i++) {
        same = str_equal(manifest->repositories.items[i].prefix, found->items[i].prefix);
    }
    manifest->dirty |= !same;
    manifest->repositories = *found;
}

static int open_or_start(struct copier *copier, struct workspace *workspace, struct error *err)
{
    int r = manifest_load(copier->manifest, workspace, true, err);
    if (r != -ENOENT) {
        return r;
    }
    copier->first = true;
    r = tree_remove(workspace->fd, FIRST_COPY_FOLDER);
    r = r < 0 ? r : tree_remove(workspace->fd, "mirrors/copy");
    return r < 0 ? error_cause(err, r, "cannot clear an unfinished copy in %s", workspace->path)
                 : manifest_start(copier->manifest, workspace, FIRST_COPY_FOLDER, err);
}

int refresh_copy(struct workspace *workspace, struct manifest *manifest,
                 struct changes *out_pending, struct error *err)
{
    struct copier copier = {.manifest = manifest, .into_copy = true};
    struct changes pending = {0};
    struct map pending_paths = {0};
    struct scan host;
    if (open_or_start(&copier, workspace, err) < 0 ||
        (!copier.first && find_pending(manifest, &pending, &pending_paths, err) < 0) ||
        scan_host(manifest, &host, err) < 0) {
        return error_code(err);
    }
    take_repositories(manifest, &host.repositories);
    if (plan(&copier, &host, &pending_paths, err) < 0 || copy_all(&copier, err) < 0 ||
        manifest_save(manifest, err) < 0) {
        return error_code(err);
    }
    if (copier.first &&
        renameat(workspace->fd, FIRST_COPY_FOLDER, workspace->fd, WORK_FOLDER) < 0) {
        return error_errno(err, "cannot finish the copy in %s", workspace->path);
    }
    report(&copier, &host);
    *out_pending = pending;
    return 0;
}

int refresh_paths(struct manifest *manifest, const struct strings *paths, bool into_copy,
                  struct error *err)
{
    struct copier copier = {.manifest = manifest, .into_copy = into_copy};
    list_each (path, *paths) {
        AUTO_ARENA struct arena arena = {0};
        struct dir_listing listing = {0};
        struct stat st;
        int host_fd = manifest->workspace->project.fd;
        if (stat_beneath(host_fd, *path, &st) == 0 &&
            (dir_read_beneath(&arena, host_fd, *path, &listing) < 0 || listing.len == 0)) {
            add_task(&copier, *path, false);
        } else {
            manifest_entry(manifest, *path)->facts.mode = 0;
        }
    }
    return copy_all(&copier, err) < 0 ? error_code(err) : manifest_save(manifest, err);
}
