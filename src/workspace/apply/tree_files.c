/* Takes the person's files and index from one tree to another, keeping their own edits. Runs in
 * ringfort-workspace. Git writes both sides to scratch folders; the plan then writes the project.
 */
#include "workspace/apply/landing.h"

#include "lib/base/path.h"
#include "workspace/git/lfs.h"
#include "workspace/git/merge_file.h"

/* Some files of one tree, as a checkout writes them but for filters. */
struct tree_side {
    struct git git;
    int fd;
    struct index_entries entries;
    struct map filtered; /* by path, each struct filtered_path */
};

static void side_clear(struct tree_side *side)
{
    fd_close(&side->fd);
}

static const struct index_entry *find_file(const struct index_entries *entries, const char *path)
{
    const struct index_entry *entry = index_find(entries, &(struct index_entry){.path = path}, 0);
    return entry && entry->mode != GIT_MODE_SUBMODULE ? entry : NULL;
}

static int side_open(const struct landing *landing, const char *tree, const struct strings *paths,
                     struct tree_side *side)
{
    struct error *err = landing->err;
    struct filtered_paths filtered = {0};
    struct filters filters = {0};
    AUTO_BUF struct buf wanted = {0};
    list_extend(landing->arena, filters, landing->facts.filters);
    if (lfs_is_set_up(&landing->facts)) {
        list_add(landing->arena, filters, {"lfs", .smudges = true});
    }
    side->git = landing->fetch->incoming;
    side->git.index = path_join(landing->arena, side->git.git_dir, "checkout");
    side->git.work_tree = workspace_scratch_folder(side->git.workspace, err);
    if (!side->git.work_tree ||
        git_run(&side->git, WORDS("read-tree", landing_tree(landing, tree)), (struct git_io){0},
                err) < 0 ||
        index_list(&side->git, WORDS("ls-files", "-s", "-z"), &side->entries, err) < 0 ||
        (filters.len > 0 && filters_ask(&filters, &side->git, true, paths, &filtered, err) < 0)) {
        return error_code(err);
    }
    list_each (file, filtered) {
        map_put(landing->arena, &side->filtered, span_of(file->path), file);
    }
    list_each (path, *paths) {
        if (find_file(&side->entries, *path)) {
            buf_add_string(&wanted, *path);
        }
    }
    side->fd = open_exact(side->git.work_tree, O_PATH);
    return git_run(&side->git,
                   trees_with_settings(landing, WORDS("checkout-index", "-z", "--stdin")),
                   (struct git_io){.input = buf_span(&wanted)}, err);
}

static int smudge(const struct landing *landing, const struct tree_side *side, const char *path,
                  struct content *content)
{
    const struct private_repo *repo = &landing->fetch->repo;
    const struct filtered_path *file = map_get(&side->filtered, span_of(path));
    if (!S_ISREG(content->mode) || !file || !file->filter->smudges) {
        return 0;
    }
    if (str_equal(file->filter->name, "lfs")) {
        lfs_smudge(repo, &landing->facts, content);
        return 0;
    }
    struct filter_runner runner = {&landing->fetch->incoming, &repo->repository, false,
                                   &repo->git_paths, &landing->facts.settings};
    const char *id =
        filter_run(&runner, file, FILTER_SMUDGE, find_file(&side->entries, path)->id, landing->err);
    AUTO_CLOSE int fd = memory_file(span_of(""));
    if (!id || git_run(&side->git, WORDS("cat-file", "blob", id), (struct git_io){.output_fd = fd},
                       landing->err) < 0) {
        return error_code(landing->err);
    }
    struct content plain = {content->mode, lseek(fd, 0, SEEK_END), take_fd(&fd), .owns_fd = true};
    content_clear(content);
    *content = plain;
    return 0;
}

/* Whether the host's git knows the person's file to hold that blob. */
static bool is_unedited(const struct landing *landing, const struct index_entries *index,
                        const struct index_entry *blob)
{
    const struct index_entry *entry = blob ? find_file(index, blob->path) : NULL;
    AUTO_CLOSE int fd = open_exact(landing->fetch->repo.repository.work_tree, O_PATH);
    PARENT_CACHE(files, fd);
    struct stat st;
    return entry && str_equal(entry->id, blob->id) && index_matches_file(&files, entry, &st);
}

struct tree_files {
    struct landing *landing;
    struct tree_side from;
    struct tree_side to;
    struct tree_side given;     /* the commit that the baseline stands on; only with `has_copy` */
    struct index_entries index; /* the host's */
    bool has_copy;
};

static void tree_files_clear(struct tree_files *files)
{
    side_clear(&files->from);
    side_clear(&files->to);
    side_clear(&files->given);
}

/* Returns 1 if the person's file is the one in the tree. */
static int open_base(const struct tree_files *files, const char *path, const struct content *ours,
                     struct content *base)
{
    const struct landing *landing = files->landing;
    int r = content_open(files->from.fd, path, base, NULL);
    if (r < 0) {
        return error_cause(landing->err, r, "cannot check %s out", path);
    }
    if (content_same_bytes(ours, base) > 0 ||
        is_unedited(landing, &files->index, find_file(&files->from.entries, path))) {
        return 1;
    }
    return smudge(landing, &files->from, path, base) < 0 ? error_code(landing->err)
                                                         : content_same_bytes(ours, base) > 0;
}

static bool heeds_modes(const struct landing *landing)
{
    bool heeds = true;
    list_each (setting, landing->facts.settings) {
        if (str_equal(setting->name, "core.filemode")) {
            heeds = !str_equal(setting->value, "false");
        }
    }
    return heeds;
}

enum given_edits {
    GIVEN_NONE,
    GIVEN_MERGED,
    GIVEN_APART, /* the person's commits have since changed the same part */
};

/* The copy's file has the edits of the person's that the sandbox was given, and so has the tree
 * that was made from it. They are no change of the sandbox's, so they belong in the base too.
 * Returns an enum given_edits. `out_seen` is `base` with them, and may borrow from `committed`. */
static int add_given_edits(const struct tree_files *files, const char *path, const char *full,
                           const struct content *base, struct content *committed,
                           struct content *out_seen)
{
    const struct landing *landing = files->landing;
    const struct manifest *manifest = &landing->applier->review->manifest;
    struct content given = manifest_content(manifest, manifest_find(manifest, full));
    int r = content_open(files->given.fd, path, committed, NULL);
    if (r < 0) {
        return error_cause(landing->err, r, "cannot check %s out", path);
    }
    if (smudge(landing, &files->given, path, committed) < 0) {
        return error_code(landing->err);
    }
    if (content_same_bytes(&given, committed) > 0) {
        return GIVEN_NONE;
    }
    r = merge_file(landing->git.workspace, base, committed, &given, out_seen, landing->err);
    return r < 0 ? r : r == MERGE_CLEAN ? GIVEN_MERGED : GIVEN_APART;
}

static int plan_path(const struct tree_files *files, const char *path)
{
    struct landing *landing = files->landing;
    struct applier *applier = landing->applier;
    const char *full = path_join(landing->arena, landing->fetch->repo.repository.prefix, path);
    AUTO_CONTENT struct content ours = {0};
    AUTO_CONTENT struct content base = {0};
    AUTO_CONTENT struct content theirs = {0};
    int r = content_open(landing->git.workspace->project.fd, full, &ours, NULL);
    r = r < 0 ? r : content_open(files->to.fd, path, &theirs, NULL);
    if (r < 0) {
        return error_cause(landing->err, r, "cannot read %s", full);
    }
    int is_same = open_base(files, path, &ours, &base);
    if (is_same < 0) {
        return is_same;
    }
    struct content unedited = ours;
    unedited.mode = theirs.mode || heeds_modes(landing) ? base.mode : ours.mode;
    const struct content *start = is_same ? &unedited : &base;
    const struct change *change = changes_get(&applier->review->changes, full);
    AUTO_CONTENT struct content committed = {0};
    AUTO_CONTENT struct content seen = {0};
    bool by_trees = strings_contain_sorted(&landing->by_trees, path) &&
                    (is_same || strings_contain_sorted(&landing->saved, path));
    int given = files->has_copy && change && change->chosen && !change->ignored &&
                        !strings_contain(&applier->plan.marked_paths, full) && !by_trees
                    ? add_given_edits(files, path, full, start, &committed, &seen)
                    : GIVEN_NONE;
    if (given < 0) {
        return given;
    }
    if (given == GIVEN_APART && !is_same && S_ISREG(ours.mode) && S_ISREG(theirs.mode) &&
        S_ISREG(change->old_mode) && S_ISREG(change->new_mode)) {
        return 0;
    }
    for (const char *folder = path_parent(landing->arena, full); !theirs.mode && *folder;
         folder = path_parent(landing->arena, folder)) {
        plan_folder(&applier->plan, folder, false);
    }
    map_put(landing->arena, &applier->from_trees, span_of(full), full);
    applier->outcome.file_count++;
    return smudge(landing, &files->to, path, &theirs) < 0
               ? error_code(landing->err)
               : plan_file(&applier->plan, full, given == GIVEN_MERGED ? &seen : start, &theirs,
                           landing->err);
}

/* An edit may have to follow a rename that the sandbox has been given already. */
static void note_uncommitted(const struct tree_files *files)
{
    struct landing *landing = files->landing;
    const struct review *review = landing->applier->review;
    const char *prefix = landing->fetch->repo.repository.prefix;
    list_each (entry, review->manifest.entries) {
        const char *path = (*entry)->path;
        const struct repository *holder =
            repositories_holding(&review->manifest.repositories, path);
        if (holder && str_equal(holder->prefix, prefix) &&
            !find_file(&files->from.entries, path_beneath(path, prefix)) &&
            !find_file(&files->to.entries, path_beneath(path, prefix))) {
            map_put(landing->arena, &landing->applier->uncommitted, span_of(path), path);
        }
    }
}

static int plan_paths(struct landing *landing, const char *from, const char *to,
                      const struct strings *all, bool has_copy)
{
    AUTO(tree_files_clear)
    struct tree_files files = {
        landing, {.fd = -EBADF}, {.fd = -EBADF}, {.fd = -EBADF}, .has_copy = has_copy};
    struct strings paths = {0};
    if (all->len == 0) {
        return 0;
    }
    if (index_list(&landing->host, WORDS("ls-files", "-s", "-z", "--debug"), &files.index,
                   landing->err) < 0) {
        return error_code(landing->err);
    }
    list_each (path, *all) {
        const struct index_entry *entry = find_file(&files.index, *path);
        strings_extend(landing->arena, &paths, entry && entry->skip_worktree ? NULL : WORDS(*path));
    }
    int r = unreviewed_check(landing, from, to, true);
    r = r < 0 ? r : side_open(landing, from, &paths, &files.from);
    r = r < 0 ? r : side_open(landing, to, &paths, &files.to);
    r = r < 0 || !has_copy ? r : side_open(landing, landing->baseline, &paths, &files.given);
    for (size_t i = 0; r == 0 && i < paths.len; i++) {
        r = plan_path(&files, paths.items[i]);
    }
    if (r == 0 && !has_copy && landing->applier->plan.strays.len > 0) {
        note_uncommitted(&files);
    }
    return r;
}

int tree_files_all(struct landing *landing, const char *from, const char *to)
{
    struct strings paths;
    return trees_compare(landing, from, to, &paths) < 0
               ? error_code(landing->err)
               : plan_paths(landing, from, to, &paths, false);
}

int tree_files_with_copy(struct landing *landing, const char *from, const char *to,
                         const char *copy)
{
    struct applier *applier = landing->applier;
    struct strings moved;
    struct strings written;
    struct strings merged;
    struct strings paths = {0};
    if (trees_compare(landing, landing->baseline, from, &moved) < 0 ||
        trees_compare(landing, from, to, &written) < 0 ||
        trees_compare(landing, copy, to, &merged) < 0 ||
        (target_lacks_edits(landing) &&
         trees_compare(landing, landing->baseline, landing->fetch->head.id, &landing->by_trees) <
             0)) {
        return error_code(landing->err);
    }
    list_each (path, written) {
        if (strings_contain_sorted(&moved, *path) || strings_contain_sorted(&merged, *path) ||
            strings_contain_sorted(&landing->by_trees, *path)) {
            strings_add(landing->arena, &paths, *path);
        }
    }
    /* What the sandbox did to these is on the host already, or has followed a rename. */
    list_each (path, moved) {
        const char *full = path_join(landing->arena, landing->fetch->repo.repository.prefix, *path);
        if (!strings_contain_sorted(&written, *path)) {
            map_put(landing->arena, &applier->from_trees, span_of(full), full);
        }
    }
    return plan_paths(landing, from, to, &paths, true);
}

/* Returns 1 if each conflicting file is staged just as it is on disk. The index cannot tell that of
 * a file that has been written again, as by an undo. */
static int are_on_disk(struct landing *landing, const struct index_entries *index,
                       const struct tree_merge *merge)
{
    AUTO(tree_files_clear)
    struct tree_files files = {
        landing, {.fd = -EBADF}, {.fd = -EBADF}, {.fd = -EBADF}, .index = *index};
    struct strings paths = {0};
    list_each (path, merge->conflicts) {
        strings_add(landing->arena, &paths,
                    path_beneath(*path, landing->fetch->repo.repository.prefix));
    }
    int r =
        side_open(landing, merge->theirs, &paths, &files.from) < 0 ? error_code(landing->err) : 1;
    for (size_t i = 0; r > 0 && i < paths.len; i++) {
        AUTO_CONTENT struct content ours = {0};
        AUTO_CONTENT struct content staged = {0};
        r = content_open(landing->git.workspace->project.fd, merge->conflicts.items[i], &ours,
                         NULL) < 0
                ? 0
                : open_base(&files, paths.items[i], &ours, &staged);
    }
    return r;
}

int tree_files_index(struct landing *landing, struct ref_step *step, struct strings *out_conflicts)
{
    struct git git = landing->fetch->incoming;
    struct index_entries index;
    struct index_entries staged = {0};
    struct tree_merge merge = {step->before, .ours = step->after};
    if (ref_step_take(git.workspace, step, true, landing->err) == 0) {
        return 0;
    }
    if (index_list(&landing->host, WORDS("ls-files", "-s", "-z", "--debug"), &index, landing->err) <
        0) {
        return error_code(landing->err);
    }
    list_each (entry, index) {
        if (entry->stage > 0) {
            return error_set(landing->err, -EBUSY, "%s has a conflict that is not resolved yet",
                             entry->path);
        }
        list_add(landing->arena, staged, {entry->path, entry->id, .mode = entry->mode});
    }
    if (index_write(&git, &staged, landing->fetch->repo.sha256, &merge.theirs, landing->err) < 0 ||
        trees_merge(landing, &merge) < 0) {
        return error_code(landing->err);
    }
    /* Such an edit is not only in the index, and the merge of the files will judge it. */
    merge.favour = "ours";
    int on_disk = merge.conflicts.len > 0 ? are_on_disk(landing, &index, &merge) : 0;
    if (on_disk < 0 || (on_disk && trees_merge(landing, &merge) < 0)) {
        return error_code(landing->err);
    }
    step->index_before = merge.theirs;
    step->index_after = merge.tree;
    *out_conflicts = merge.conflicts;
    return 0;
}
