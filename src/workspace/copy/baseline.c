/* Moves the baseline from one commit to another. Runs in ringfort-workspace. Review shows the
 * difference from the baseline, and a commit of edits takes whole files. So the sandbox's git has
 * no say in what the baseline holds, or it could hide a change there. */
#include "workspace/copy/baseline.h"

#include "lib/base/path.h"
#include "workspace/copy/unresolved.h"
#include "workspace/git/ancestry.h"
#include "workspace/git/checkout.h"
#include "workspace/git/ignore.h"
#include "workspace/git/merge_file.h"

static const char **find_commit(const struct manifest *manifest, const struct private_repo *repo)
{
    for (size_t i = 0; i + 1 < manifest->commits.len; i += 2) {
        if (str_equal(manifest->commits.items[i], repo->repository.prefix)) {
            return &manifest->commits.items[i + 1];
        }
    }
    return NULL;
}

const char *baseline_commit(const struct manifest *manifest, const struct private_repo *repo)
{
    const char **commit = find_commit(manifest, repo);
    return commit ? *commit : repo->base_id;
}

void baseline_set_commit(struct manifest *manifest, const struct private_repo *repo,
                         const char *commit)
{
    const char **place = find_commit(manifest, repo);
    manifest->dirty |= !place || !str_equal(*place, commit);
    if (place) {
        *place = commit;
    } else {
        strings_extend(manifest->workspace->arena, &manifest->commits,
                       WORDS(repo->repository.prefix, commit));
    }
}

static int record(struct manifest *manifest, const char *path, struct content content)
{
    struct stat st;
    bool in_copy = stat_beneath(manifest->work_fd, path, &st) == 0;
    /* Of the permissions, git keeps only the right to execute. */
    if (in_copy && S_ISREG(content.mode) && S_ISREG(st.st_mode) &&
        !((content.mode ^ st.st_mode) & S_IXUSR)) {
        content.mode = content_mode(st.st_mode);
    }
    /* A sparse checkout has left it out. */
    if (!in_copy && !manifest_find(manifest, path) &&
        !exists_beneath(manifest->workspace->project.fd, path)) {
        return 0;
    }
    if (content.mode) {
        map_put_parents(manifest->workspace->arena, &manifest->folders, path);
    }
    return manifest_overlay(manifest, manifest_entry(manifest, path), &content);
}

static bool holds(int root_fd, const char *path, const struct content *content)
{
    AUTO_CONTENT struct content found = {0};
    return content_open(root_fd, path, &found, NULL) == 0 &&
           content_same_bytes(&found, content) > 0;
}

/* Whether a sync has set the person's edit against a commit that went to another branch. The
 * baseline then keeps the edit, or the same conflict would come up after each resolution. */
static bool was_set_against(struct manifest *manifest, const char *path, const struct content *edit,
                            const struct content *committed)
{
    if (!edit->mode || !holds(manifest->workspace->project.fd, path, edit)) {
        return false;
    }
    struct strings unresolved = unresolved_list(manifest);
    return strings_contain(&unresolved, path) || !holds(manifest->work_fd, path, committed);
}

static int move_file(struct manifest *manifest, const struct commit_files *checkout,
                     const char *path, bool is_applied, struct error *err)
{
    struct workspace *workspace = manifest->workspace;
    const char *name = path_beneath(path, checkout->repo->repository.prefix);
    const struct manifest_entry *entry = manifest_find(manifest, path);
    struct content own = manifest_content(manifest, entry);
    AUTO_CONTENT struct content before = {0};
    AUTO_CONTENT struct content after = {0};
    AUTO_CONTENT struct content merged = {0};
    if ((entry && entry->facts.included) || globs_match(&workspace->hide, path)) {
        return 0;
    }
    if (checkout_open(checkout, 0, name, &before, err) < 0 ||
        checkout_open(checkout, 1, name, &after, err) < 0) {
        return error_code(err);
    }
    int outcome = merge_file(workspace, &own, &before, &after, &merged, err);
    if (outcome < 0) {
        return outcome;
    }
    if (outcome != MERGE_CLEAN && is_applied && was_set_against(manifest, path, &own, &after)) {
        return 0;
    }
    int r = record(manifest, path, outcome == MERGE_CLEAN ? merged : after);
    return r < 0 ? error_cause(err, r, "cannot update the baseline of %s", path) : 0;
}

int baseline_move(struct manifest *manifest, const struct private_repo *repo, const char *commit,
                  struct error *err)
{
    const char *from = baseline_commit(manifest, repo);
    struct commit_files checkout = {.repo = repo};
    struct tree_changes changes;
    struct ignore_queries paths = {0};
    struct arena *arena = manifest->workspace->arena;
    if (str_equal(from, commit)) {
        return 0;
    }
    if (checkout_compare_checked(&checkout, from, commit, &changes, err) < 0) {
        return error_code(err);
    }
    list_each (change, changes) {
        checkout_add(&checkout, 0, &change->before);
        checkout_add(&checkout, 1, &change->after);
        list_add(arena, paths,
                 {.path = path_join(arena, repo->repository.prefix, change->after.path)});
    }
    /* What the host ignores gets no baseline, or it would pass for a file that the copy may have.
     */
    if (checkout_write(&checkout, err) < 0 ||
        ignore_ask_untracked(manifest->workspace, &manifest->repositories, &paths, err) < 0) {
        return error_code(err);
    }
    bool is_applied = refs_find(&repo->applied, commit);
    for (size_t i = 0; i < changes.len; i++) {
        if (!paths.items[i].ignored &&
            move_file(manifest, &checkout, paths.items[i].path, is_applied, err) < 0) {
            return error_code(err);
        }
    }
    baseline_set_commit(manifest, repo, commit);
    return 1;
}

int baseline_follow(struct manifest *manifest, const struct fetch *fetch, struct error *err)
{
    int r = fetch->repo.built && !fetch->repo.behind
                ? baseline_move(manifest, &fetch->repo, ancestry_find_shared(fetch), err)
                : 0;
    /* The sandbox has broken its repository, so its files are compared as they always were. */
    return r == -EBADMSG ? 0 : r;
}

int baseline_follow_all(struct manifest *manifest, struct error *err)
{
    list_each (repository, manifest->repositories) {
        struct private_repo repo;
        struct fetch fetch;
        int r = private_repo_open(manifest->workspace, repository, false, &repo, err);
        r = r < 0 ? r : fetch_take(&repo, &fetch, err);
        r = r < 0 ? r : baseline_follow(manifest, &fetch, err);
        if (r < 0 && r != -EBADMSG) {
            return r;
        }
    }
    return 0;
}
