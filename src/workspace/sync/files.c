/* Plans the merge of the host's files into the copy. Runs in ringfort-workspace. The sandbox may
 * have left a link anywhere, and chooses the paths that its commits name, so a file of the host's
 * is read only if the scan has listed it. */
#include "workspace/sync/files.h"

#include "lib/base/path.h"
#include "workspace/copy/refresh.h"
#include "workspace/copy/unresolved.h"
#include "workspace/git/landed.h"
#include "workspace/git/merge_file.h"
#include "workspace/git/similar.h"

/* The commits that a rebase relates, as sides of a checkout. */
enum rebase_side {
    SIDE_FORK,
    SIDE_HEAD,
    SIDE_ONTO,
    SIDE_RESULT,
};

void file_plan_clear(struct file_plan *plan)
{
    if (plan->spool_fd > 0) {
        fd_close(&plan->spool_fd);
    }
}

static int spool(struct file_plan *plan, const struct content *content, struct content *out_kept,
                 struct error *err)
{
    static const struct content nothing;
    content = S_ISREG(content->mode) || S_ISLNK(content->mode) ? content : &nothing;
    int fd = plan->spool_fd = plan->spool_fd > 0 ? plan->spool_fd : memory_file(span_of(""));
    int r = fd < 0 ? fd : content_store(content, fd, lseek(fd, 0, SEEK_END), out_kept);
    return r < 0 ? error_cause(err, r, "cannot keep a merged file") : 0;
}

static int add_write(struct file_plan *plan, const char *path, const struct content *content,
                     struct error *err)
{
    struct file_write write = {.path = path};
    if (spool(plan, content, &write.content, err) < 0) {
        return error_code(err);
    }
    list_add(plan->manifest->workspace->arena, plan->writes, write);
    return 0;
}

static bool is_empty_folder(const struct manifest *manifest, const char *path)
{
    struct dir_listing listing;
    return dir_read_beneath(manifest->workspace->arena, manifest->work_fd, path, &listing) == 0 &&
           listing.len == 0;
}

/* `sides` are the base, the sandbox's and the host's. As in git, an edited file outlasts a
 * deletion. */
static int add_conflict(struct file_plan *plan, const char *path, const struct content *sides[3],
                        int outcome, struct error *err)
{
    struct arena *arena = plan->manifest->workspace->arena;
    struct file_conflict conflict = {path, .why = "both sides changed the same part"};
    int r = 0;
    if (!sides[2]->mode) {
        conflict.why = "you deleted it, but it was changed inside, and stays";
    } else if (!sides[1]->mode || is_empty_folder(plan->manifest, path)) {
        conflict.why = "it was deleted inside, but you changed it, and it is back";
        r = add_write(plan, path, sides[2], err);
    } else if (outcome == MERGE_IMPOSSIBLE) {
        const char *beside = path;
        do {
            beside = arena_printf(arena, "%s" UNRESOLVED_SUFFIX, beside);
        } while (exists_beneath(plan->manifest->work_fd, beside));
        conflict.why = arena_printf(arena, "it cannot be merged, and yours is beside it as %s",
                                    path_name(beside));
        r = add_write(plan, beside, sides[2], err);
    }
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(conflict.stages); i++) {
        r = spool(plan, sides[i], &conflict.stages[i], err);
    }
    list_add(arena, plan->conflicts, conflict);
    return r;
}

/* The sandbox's side is at `own_path`, which the caller removes if it is another. */
static int merge_into_copy(struct file_plan *plan, const char *own_path, const char *path,
                           const struct content *base, const struct content *theirs,
                           struct error *err)
{
    AUTO_CONTENT struct content own = {0};
    AUTO_CONTENT struct content merged = {0};
    int r = content_open_own(plan->manifest->work_fd, own_path, &own, NULL);
    if (r < 0) {
        return error_cause(err, r, "cannot read %s in the copy", path);
    }
    int outcome = merge_file(plan->manifest->workspace, &own, base, theirs, &merged, err);
    const struct content *result = outcome == MERGE_IMPOSSIBLE ? &own : &merged;
    bool is_there = own_path == path &&
                    (content_same(&own, result) > 0 || (S_ISDIR(own.mode) && !result->mode));
    if (outcome < 0 || (!is_there && add_write(plan, path, result, err) < 0)) {
        return error_code(err);
    }
    return outcome == MERGE_CLEAN
               ? 0
               : add_conflict(plan, path, (const struct content *[]){base, &own, theirs}, outcome,
                              err);
}

/* Makes the host's file the baseline, and gives the old one and the new. */
static int renew_baseline(struct file_plan *plan, const char *path, struct content *out_old,
                          struct content *out_new, struct error *err)
{
    struct manifest *manifest = plan->manifest;
    const struct found *on_host = map_get(&plan->changed, span_of(path));
    AUTO_CONTENT struct content host = {0};
    *out_new = *out_old = manifest_content(manifest, manifest_find(manifest, path));
    map_put(manifest->workspace->arena, &plan->planned, span_of(path), plan);
    if (!on_host) {
        return 0;
    }
    struct manifest_entry *entry = manifest_entry(manifest, path);
    int r = on_host->mode ? content_open(manifest->workspace->project.fd, path, &host, NULL) : 0;
    entry->facts.included = false;
    r = r < 0 ? r : manifest_record(manifest, entry, &host);
    *out_new = manifest_content(manifest, entry);
    return r < 0 ? error_cause(err, r, "cannot take %s from the project", path) : 0;
}

/* Whether the commits have replaced an edit that the person has since changed or taken back. Any
 * uncommitted line in the copy may be such an edit, which must not come to pass for the agent's. */
static int commits_replace_edit(const struct file_plan *plan, const char *path,
                                const struct content *head, const struct content *old,
                                const struct content *new, struct error *err)
{
    AUTO_CONTENT struct content own = {0};
    AUTO_CONTENT struct content merged = {0};
    int r = merge_file(plan->manifest->workspace, head, old, new, &merged, err);
    if (r < 0 || r == MERGE_CLEAN) {
        return MIN(r, 0);
    }
    r = content_open_own(plan->manifest->work_fd, path, &own, NULL);
    r = r < 0 ? r : content_same_bytes(&own, head);
    return r < 0 ? error_cause(err, r, "cannot read %s in the copy", path) : r;
}

/* Git has merged the commits' part of this file, perhaps across a rename or with a merge driver. So
 * what is left to merge are the edits beside the commits, unless those overlap with them. */
static int plan_rebased(struct file_plan *plan, const struct commit_files *checkout,
                        const char *name, bool was_saved, struct error *err)
{
    struct workspace *workspace = plan->manifest->workspace;
    const char *path = path_join(workspace->arena, checkout->repo->repository.prefix, name);
    struct content sides[CHECKOUT_SIDES] = {0};
    struct content old = {0};
    struct content new = {0};
    AUTO_CONTENT struct content given = {0};
    AUTO_CONTENT struct content before = {0};
    AUTO_CONTENT struct content after = {0};
    if (map_get(&plan->planned, span_of(path))) {
        return 0;
    }
    int r = renew_baseline(plan, path, &old, &new, err);
    for (size_t i = 0; r == 0 && i < CHECKOUT_SIDES; i++) {
        r = checkout_open(checkout, i, name, &sides[i], err);
    }
    /* The person never had the edits that went to a branch, and so has not taken them back. */
    if (r == 0 && was_saved) {
        r = merge_file(workspace, &old, &sides[SIDE_HEAD], &sides[SIDE_FORK], &given, err);
        old = r == MERGE_CLEAN ? given : sides[SIDE_FORK];
        old.owns_fd = false;
        r = MIN(r, 0);
    }
    bool holds_given = r == 0 && !S_ISDIR(old.mode) &&
                       content_same_bytes(&old, &sides[SIDE_FORK]) == 0 &&
                       content_same_bytes(&sides[SIDE_HEAD], &sides[SIDE_FORK]) == 0;
    /* The commits may hold a given edit. That the person has taken it back is an edit too, unless
     * the commits have changed it further. */
    if (holds_given) {
        r = commits_replace_edit(plan, path, &sides[SIDE_HEAD], &old, &new, err);
        r = r < 0 ? r : r ? MERGE_CLEAN : MERGE_IMPOSSIBLE;
    } else if (r == 0) {
        r = merge_file(workspace, &old, &sides[SIDE_FORK], &sides[SIDE_HEAD], &before, err);
    }
    r = r != 0 ? r
               : merge_file(workspace, &new, &sides[SIDE_ONTO], &sides[SIDE_RESULT], &after, err);
    const struct content *start = holds_given ? &sides[SIDE_HEAD] : &before;
    r = r < 0 ? r
              : merge_into_copy(plan, path, path, r == MERGE_CLEAN ? start : &old,
                                r == MERGE_CLEAN ? &after : &new, err);
    for (size_t i = 0; i < CHECKOUT_SIDES; i++) {
        content_clear(&sides[i]);
    }
    return r;
}

/* `old` is how the commits changed the path before the rebase, and `new` how they do now. One may
 * be NULL. Returns whether the rebase has made a difference to it, or `is_edited` is set. */
static bool add_sides(struct commit_files *checkout, const struct rebase *rebase,
                      const struct tree_change *old, const struct tree_change *new, bool is_edited)
{
    const struct tree_change *moved =
        tree_changes_find(&rebase->moved, (old ? old : new)->after.path);
    const struct index_entry *head = moved ? &moved->before : &(old ? old : new)->after;
    const struct index_entry *result = moved ? &moved->after : head;
    if (!is_edited && !moved && old && new &&str_equal(old->before.id, new->before.id)) {
        return false;
    }
    checkout_add(checkout, SIDE_FORK, old ? &old->before : head);
    checkout_add(checkout, SIDE_HEAD, head);
    checkout_add(checkout, SIDE_ONTO, new ? &new->before : result);
    checkout_add(checkout, SIDE_RESULT, result);
    return true;
}

const struct rebase *files_rebase_of(const struct file_plan *plan, const char *path)
{
    const struct rebase *found = NULL;
    list_each (rebase, *plan->rebases) {
        const char *prefix = (*rebase)->update.repo.repository.prefix;
        if (path_is_within(path, prefix) &&
            (!found || path_is_within(prefix, found->update.repo.repository.prefix))) {
            found = *rebase;
        }
    }
    return found;
}

static bool is_as_given(const struct manifest *manifest, const struct found *file)
{
    struct stat st;
    bool has_file = stat_beneath(manifest->work_fd, file->path, &st) == 0 && !S_ISDIR(st.st_mode);
    return !file->entry || S_ISDIR(file->entry->facts.mode)
               ? !has_file
               : has_file && refresh_is_untouched(manifest, file->entry) > 0;
}

static bool is_open(const struct file_plan *plan, const char *path)
{
    const struct rebase *rebase = files_rebase_of(plan, path);
    return !map_get(&plan->planned, span_of(path)) && !(rebase && rebase->way == REBASE_ELSEWHERE);
}

static void add_deleted(const struct file_plan *plan, struct similar_files *files, const char *path)
{
    const struct manifest *manifest = plan->manifest;
    const struct manifest_entry *entry = manifest_find(manifest, path);
    if (entry && !entry->facts.included && is_open(plan, path)) {
        list_add(manifest->workspace->arena, files->deleted,
                 {path, .content = manifest_content(manifest, entry)});
    }
}

static void list_on_host(const struct file_plan *plan, struct similar_files *files)
{
    files->root_fd = plan->manifest->workspace->project.fd;
    list_each (file, plan->files) {
        if (!file->mode) {
            add_deleted(plan, files, file->path);
        } else if (!file->entry && is_open(plan, file->path) &&
                   !exists_beneath(plan->manifest->work_fd, file->path)) {
            similar_add_from_disk(plan->manifest->workspace->arena, files, file->path);
        }
    }
}

static int list_inside(struct file_plan *plan, struct similar_files *files, struct error *err)
{
    if (!plan->has_own && changes_find(plan->manifest, &plan->own, &(struct strings){0}, err) < 0) {
        return error_code(err);
    }
    plan->has_own = true;
    files->root_fd = plan->manifest->work_fd;
    list_each (change, plan->own) {
        if (!change->new_mode) {
            add_deleted(plan, files, change->path);
        } else if (!change->old_mode && is_open(plan, change->path) &&
                   !map_get(&plan->changed, span_of(change->path))) {
            similar_add_from_disk(plan->manifest->workspace->arena, files, change->path);
        }
    }
    return 0;
}

/* Each side's files are listed when they are first needed. */
struct renamed_files {
    struct similar_files on_host;
    struct similar_files inside;
};

/* Where one side has renamed a file that the other has edited, the edit goes to the new name. */
static int plan_rename(struct file_plan *plan, const struct found *file,
                       struct renamed_files *sides, struct error *err)
{
    struct manifest *manifest = plan->manifest;
    bool by_host = !file->mode;
    struct similar_files *files = by_host ? &sides->on_host : &sides->inside;
    if (!file->entry || !is_open(plan, file->path) ||
        exists_beneath(manifest->work_fd, file->path) != by_host ||
        (by_host && (is_as_given(manifest, file) || refresh_must_leave(manifest, file->entry)))) {
        return 0;
    }
    /* A link or a folder in its place is no edit of it. */
    struct stat st;
    if (stat_beneath(by_host ? manifest->work_fd : manifest->workspace->project.fd, file->path,
                     &st) < 0 ||
        !S_ISREG(st.st_mode)) {
        return 0;
    }
    if (files->root_fd < 0 && by_host) {
        list_on_host(plan, files);
    } else if (files->root_fd < 0 && list_inside(plan, files, err) < 0) {
        return error_code(err);
    }
    struct content old = manifest_content(manifest, file->entry);
    struct content new;
    struct content renamed;
    const struct similar_file *found = similar_find(files, file->path, &old);
    const char *name = found ? found->path : NULL;
    if (!name || !is_open(plan, name)) {
        return 0;
    }
    if (renew_baseline(plan, file->path, &old, &new, err) < 0 ||
        renew_baseline(plan, name, &(struct content){0}, &renamed, err) < 0 ||
        merge_into_copy(plan, by_host ? file->path : name, name, &old, by_host ? &renamed : &new,
                        err) < 0) {
        return error_code(err);
    }
    if (by_host) {
        list_add(manifest->workspace->arena, plan->writes, {file->path, .goes_last = true});
    }
    return 0;
}

/* In one repository, or with a NULL `rebase` everywhere. */
static int plan_renames(struct file_plan *plan, const struct rebase *rebase, struct error *err)
{
    struct renamed_files sides = {{.root_fd = -EBADF}, {.root_fd = -EBADF}};
    list_each (file, plan->files) {
        if ((!rebase || files_rebase_of(plan, file->path) == rebase) &&
            plan_rename(plan, file, &sides, err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

/* Whether neither side has an uncommitted edit to the file. */
static bool is_as_committed(const struct file_plan *plan, const struct commit_files *checkout,
                            const char *name)
{
    const struct manifest *manifest = plan->manifest;
    const char *path =
        path_join(manifest->workspace->arena, checkout->repo->repository.prefix, name);
    const int root_fds[] = {manifest->work_fd, manifest->workspace->project.fd};
    bool is_same = true;
    for (size_t i = 0; is_same && i < ARRAY_LEN(root_fds); i++) {
        AUTO_CONTENT struct content committed = {0};
        AUTO_CONTENT struct content now = {0};
        is_same = checkout_open(checkout, i ? SIDE_ONTO : SIDE_HEAD, name, &committed,
                                &(struct error){0}) == 0 &&
                  content_open(root_fds[i], path, &now, NULL) == 0 &&
                  content_same_bytes(&committed, &now) > 0 &&
                  !((committed.mode ^ now.mode) & S_IXUSR);
    }
    return is_same;
}

/* Git has followed the commits' renames, but not with the edits beside the commits. */
static int plan_commits(struct file_plan *plan, const struct rebase *rebase, struct error *err)
{
    const struct private_repo *repo = &rebase->update.repo;
    struct workspace *workspace = repo->workspace;
    struct commit_files checkout = {.repo = repo};
    struct tree_changes was;
    struct tree_changes is;
    struct strings names = {0};
    struct landed_list landed;
    if (landed_load(repo, &landed, err) < 0 ||
        checkout_compare(repo, rebase->fork, rebase->before.head.id, &was, err) < 0 ||
        checkout_compare(repo, rebase->onto, rebase->result.id, &is, err) < 0) {
        return error_code(err);
    }
    struct strings saved = landed_saved_paths(repo, &landed);
    bool has_edits = false;
    for (size_t i = 0; i < was.len + is.len; i++) {
        const char *name = (i < was.len ? was.items[i] : is.items[i - was.len]).after.path;
        const struct tree_change *old = tree_changes_find(&was, name);
        const char *path = path_join(workspace->arena, repo->repository.prefix, name);
        const struct manifest_entry *entry = manifest_find(plan->manifest, path);
        const struct found *on_host = map_get(&plan->changed, span_of(path));
        /* A file of the person's that only the sandbox has committed. They may have renamed it. */
        bool is_withdrawn = on_host && !on_host->mode && old && !old->before.mode;
        has_edits |= is_withdrawn;
        if ((i < was.len || !old) && !globs_match(&workspace->hide, path) &&
            !(entry && entry->facts.included) &&
            add_sides(&checkout, rebase, old, tree_changes_find(&is, name),
                      on_host && (S_ISREG(on_host->mode) || is_withdrawn ||
                                  strings_contain_sorted(&saved, name)))) {
            strings_add(workspace->arena, &names, name);
        }
    }
    int r = checkout_write(&checkout, err);
    for (size_t i = 0; r == 0 && !has_edits && i < names.len; i++) {
        has_edits = !is_as_committed(plan, &checkout, names.items[i]);
    }
    /* These go first, or a rename among them would look like the person's, the other way. */
    for (size_t i = 0; r == 0 && i < names.len; i++) {
        if (strings_contain_sorted(&saved, names.items[i])) {
            r = plan_rebased(plan, &checkout, names.items[i], true, err);
        }
    }
    r = r == 0 && has_edits ? plan_renames(plan, rebase, err) : r;
    for (size_t i = 0; r == 0 && i < names.len; i++) {
        r = plan_rebased(plan, &checkout, names.items[i], false, err);
    }
    return r;
}

static int plan_change(struct file_plan *plan, const struct found *file, struct error *err)
{
    struct manifest *manifest = plan->manifest;
    struct content old;
    struct content new;
    if (!is_open(plan, file->path)) {
        return 0;
    }
    bool takes_it = is_as_given(manifest, file);
    if (!file->mode && (takes_it || refresh_must_leave(manifest, file->entry))) {
        strings_add(manifest->workspace->arena, &plan->withdrawn, file->path);
    } else if (takes_it) {
        copier_add(&plan->copier, file->path, false);
    } else {
        return renew_baseline(plan, file->path, &old, &new, err) < 0
                   ? error_code(err)
                   : merge_into_copy(plan, file->path, file->path, &old,
                                     S_ISDIR(new.mode) ? &(struct content){0} : &new, err);
    }
    return 0;
}

/* Included files have no baseline to merge from, so they wait for the next run. */
int files_plan(struct file_plan *plan, const struct scan *host, struct error *err)
{
    struct manifest *manifest = plan->manifest;
    struct arena *arena = manifest->workspace->arena;
    plan->copier = (struct copier){.manifest = manifest, .into_copy = true};
    list_each (entry, host->missing) {
        if (!(*entry)->facts.included) {
            list_add(arena, plan->files, {(*entry)->path, .entry = *entry});
        }
    }
    list_each (file, host->files) {
        if (!file->included && refresh_needs_copying(manifest, file)) {
            list_add(arena, plan->files, *file);
        }
    }
    list_each (file, plan->files) {
        map_put(arena, &plan->changed, span_of(file->path), file);
    }
    int r = 0;
    list_each (rebase, *plan->rebases) {
        if (r == 0 && (*rebase)->way == REBASE_ASIDE &&
            (plan->files.len > 0 || !str_equal((*rebase)->result.id, (*rebase)->before.head.id)) &&
            !str_equal((*rebase)->fork, (*rebase)->before.head.id)) {
            r = plan_commits(plan, *rebase, err);
        }
    }
    r = r < 0 ? r : plan_renames(plan, NULL, err);
    for (size_t i = 0; r == 0 && i < plan->files.len; i++) {
        r = plan_change(plan, &plan->files.items[i], err);
    }
    return r;
}

int files_plan_clearing(struct file_plan *plan, const struct rebase *rebase, struct error *err)
{
    const struct private_repo *repo = &rebase->update.repo;
    struct manifest *manifest = plan->manifest;
    struct commit_files checkout = {.repo = repo};
    struct tree_changes coming;
    struct tree_changes own;
    struct strings sparse;
    if (checkout_compare_checked(&checkout, rebase->fork, rebase->onto, &coming, err) < 0 ||
        rebase_list_sparse(repo, &coming, &sparse, err) < 0 ||
        checkout_compare(repo, rebase->fork, rebase->before.head.id, &own, err) < 0) {
        return error_code(err);
    }
    list_each (change, coming) {
        checkout_add(&checkout, SIDE_FORK, &change->before);
    }
    int r = checkout_write(&checkout, err);
    plan->copier = (struct copier){.manifest = manifest};
    for (size_t i = 0; r == 0 && i < coming.len; i++) {
        const char *name = coming.items[i].after.path;
        const char *path = path_join(repo->workspace->arena, repo->repository.prefix, name);
        struct manifest_entry *entry = manifest_find(manifest, path);
        struct content given = manifest_content(manifest, entry);
        AUTO_CONTENT struct content committed = {0};
        /* The person had deleted it, unless it is hidden or a sparse checkout leaves it out. */
        bool may_return =
            !globs_match(&repo->workspace->hide, path) && !strings_contain_sorted(&sparse, name);
        if ((entry ? entry->facts.included : !may_return) || S_ISDIR(given.mode) ||
            tree_changes_find(&own, name) ||
            !is_as_given(manifest, &(struct found){path, .entry = entry}) ||
            (r = checkout_open(&checkout, SIDE_FORK, name, &committed, err)) < 0 ||
            content_same_bytes(&given, &committed) != 0) {
            continue;
        }
        manifest->dirty = true;
        r = manifest_record(manifest, manifest_entry(manifest, path), &committed);
        r = r < 0 ? error_cause(err, r, "cannot update the baseline of %s", path)
                  : add_write(plan, path, &committed, err);
    }
    return r;
}

size_t files_count(const struct file_plan *plan)
{
    return plan->copier.tasks.len + plan->withdrawn.len + plan->writes.len;
}
