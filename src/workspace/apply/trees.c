/* Merges trees with `git cherry-pick`, so that the result is what `git rebase` would give. Runs in
 * ringfort-workspace, on objects that have been checked. The repository is a scratch one with no
 * hook, filter or merge driver, and its work tree holds only attributes and conflicting files. */
#include "workspace/apply/landing.h"

#include "lib/base/path.h"

#include <fnmatch.h>

/* The only driver among a host_facts' settings is `true`. */
static const char *const settings_that_count[] = {
    "core.autocrlf",       "core.eol",       "core.filemode", "merge.renormalize",
    "merge.conflictstyle", "merge.*.driver", "user.name",     "user.email",
};

const char *const *trees_with_settings(const struct landing *landing, const char *const *args)
{
    struct strings all =
        strings_of(landing->arena, WORDS("-c", "core.safecrlf=false", "-c", "user.name=ringfort",
                                         "-c", "user.email=ringfort@localhost"));
    list_each (setting, landing->facts.settings) {
        for (size_t i = 0; i < ARRAY_LEN(settings_that_count); i++) {
            if (fnmatch(settings_that_count[i], setting->name, 0) == 0 &&
                !strchr(setting->name, '=')) {
                strings_add(landing->arena, &all, "-c");
                strings_printf(landing->arena, &all, "%s=%s", setting->name, setting->value);
            }
        }
    }
    strings_extend(landing->arena, &all, args);
    return all.items;
}

int trees_open(struct landing *landing)
{
    struct fetch *fetch = landing->fetch;
    if (fetch_join_host(fetch, landing->err) < 0 ||
        fetch_pass_attributes(fetch, &landing->facts, landing->err) < 0) {
        return error_code(landing->err);
    }
    landing->git = fetch->incoming;
    landing->git.work_tree = path_join(landing->arena, landing->git.git_dir, "tree");
    AUTO_CLOSE int fd = open_exact(landing->git.git_dir, O_PATH);
    int r = fd < 0 ? fd : make_folder(fd, "tree", 0700);
    r = r < 0 ? r : replace_file(fd, "info/sparse-checkout", span_of(".gitattributes\n"), 0644);
    landing->git.index = path_join(landing->arena, landing->git.git_dir, "merging");
    return r < 0 ? error_cause(landing->err, r, "cannot write to %s", landing->git.git_dir) : 0;
}

/* No link is made there, so git cannot be led to write through one. */
static int in_work_tree(const struct landing *landing, const char *const *args, struct span input)
{
    struct strings all = strings_of(
        landing->arena, WORDS("-c", "core.sparseCheckout=true", "-c", "core.symlinks=false"));
    strings_extend(landing->arena, &all, args);
    return git_try(&landing->git, trees_with_settings(landing, all.items),
                   (struct git_io){.input = input}, landing->err);
}

const char *trees_commit(const struct landing *landing, const char *tree, const char *parent,
                         const char *message)
{
    const char *const *args =
        WORDS("commit-tree", "-m", message, arena_printf(landing->arena, "%s^{tree}", tree),
              *parent ? "-p" : NULL, parent);
    return landing_ask(landing, trees_with_settings(landing, args));
}

/* Git takes the later of two commits of a submodule, if it has that repository at hand. */
static const char *later_submodule(const struct landing *landing, const char *path,
                                   const struct index_entry *stages)
{
    struct workspace *workspace = landing->git.workspace;
    struct repository repository;
    struct error ignored;
    if (stages[0].mode != GIT_MODE_SUBMODULE || stages[1].mode != GIT_MODE_SUBMODULE ||
        stages[2].mode != GIT_MODE_SUBMODULE ||
        repository_locate(landing->arena, &workspace->project, path, &repository) < 0) {
        return NULL;
    }
    struct git host = git_of_host(workspace, &repository);
    for (size_t later = 1; later <= 2; later++) {
        if (git_try(&host,
                    WORDS("merge-base", "--is-ancestor", stages[3 - later].id, stages[later].id),
                    (struct git_io){0}, &ignored) == 0) {
            return stages[later].id;
        }
    }
    return NULL;
}

static int take_conflicts(const struct landing *landing, struct tree_merge *merge)
{
    struct index_entries open;
    struct error failure = *landing->err;
    AUTO_BUF struct buf files = {0};
    AUTO_BUF struct buf others = {0}; /* links and submodules, which the work tree does not have */
    if (index_list(&landing->git, WORDS("ls-files", "-u", "-z"), &open, landing->err) < 0) {
        return error_code(landing->err);
    }
    if (open.len == 0) {
        *landing->err = failure;
        return error_code(landing->err);
    }
    for (size_t i = 0, count = 1; i < open.len; i += count) {
        const struct index_entry *entry = &open.items[i];
        const char *path =
            path_join(landing->arena, landing->fetch->repo.repository.prefix, entry->path);
        for (count = 1; i + count < open.len && str_equal(entry[count].path, entry->path);) {
            count++;
        }
        const char *id = count == 3 ? later_submodule(landing, path, entry) : NULL;
        strings_extend(landing->arena, &merge->conflicts, id ? NULL : WORDS(path));
        const struct index_entry *ours = &entry[count > 1 && entry->stage == 1];
        if (!index_is_file(ours)) {
            buf_printf(&others, "%o %s\t", ours->mode, id ? id : ours->id);
        }
        buf_add_string(index_is_file(ours) ? &files : &others, entry->path);
    }
    return in_work_tree(landing, WORDS("update-index", "-z", "--index-info"), buf_span(&others)) !=
                       0 ||
                   in_work_tree(landing,
                                WORDS("update-index", "--add", "--remove", "-z", "--stdin"),
                                buf_span(&files)) != 0
               ? error_code(landing->err)
               : 0;
}

int trees_merge(struct landing *landing, struct tree_merge *merge)
{
    const char *ours = landing_tree(landing, merge->ours);
    const char *change =
        trees_commit(landing, landing_tree(landing, merge->theirs), merge->base,
                     arena_printf(landing->arena, "the sandbox %s", landing->git.workspace->name));
    bool is_loaded = landing->index && str_equal(landing->index, ours);
    landing->index = NULL;
    if (!change || (!is_loaded && in_work_tree(landing, WORDS("read-tree", "--reset", "-u", ours),
                                               span_of("")) != 0)) {
        return error_code(landing->err);
    }
    int status =
        in_work_tree(landing,
                     WORDS("-c",
                           merge->is_uncommitted ? "merge.directoryRenames=false"
                                                 : "merge.directoryRenames=conflict",
                           "cherry-pick", "-n", change, merge->favour ? "-X" : NULL, merge->favour),
                     span_of(""));
    merge->conflicts = (struct strings){0};
    if ((status != 0 && (status != 1 || landing->err->code == -ENOSPC)) ||
        (status == 1 && take_conflicts(landing, merge) < 0) ||
        !(merge->tree = landing_ask(landing, WORDS("write-tree", "--missing-ok")))) {
        return error_code(landing->err);
    }
    landing->index = status == 0 ? merge->tree : NULL;
    return 0;
}

int trees_compare(const struct landing *landing, const char *a, const char *b,
                  struct strings *out_paths)
{
    struct touches touches = {0};
    struct strings paths = {0};
    if (!str_equal(a, b) && fetch_compare(landing->fetch, landing_tree(landing, a),
                                          landing_tree(landing, b), &touches, landing->err) < 0) {
        return error_code(landing->err);
    }
    list_each (touch, touches) {
        const char *const *not_files = WORDS("160000", "000000");
        if (!words_contain(not_files, touch->old_mode) || !words_contain(not_files, touch->mode)) {
            strings_add(landing->arena, &paths, touch->path);
        }
    }
    strings_sort(&paths);
    *out_paths = paths;
    return 0;
}
