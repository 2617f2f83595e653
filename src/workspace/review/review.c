/* Gathers and flags a sandbox's work. Runs in ringfort-workspace. */
#include "workspace/review/review.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "workspace/copy/baseline.h"
#include "workspace/copy/output.h"
#include "workspace/copy/unresolved.h"
#include "workspace/git/disarm.h"
#include "workspace/git/ignore.h"
#include "workspace/git/worktrees.h"
#include "workspace/review/targets.h"
#include "workspace/review/unignore.h"

void review_clear(struct review *review)
{
    manifest_clear(&review->manifest);
}

bool review_has_work(const struct review *review)
{
    return review->changes.len > 0 || review->commit_count > 0 || review->tag_count > 0;
}

const char *review_describe(const struct review *review)
{
    return work_in_words(review->manifest.workspace->arena, review->changes.len,
                         review->commit_count, review->tag_count);
}

static bool holds_ignore_rules(const char *path)
{
    return strcasecmp(path_name(path), UNIGNORE_FILE) == 0;
}

static int flag_changed_rules(struct unignoring *unignoring, struct change *change,
                              struct error *err)
{
    AUTO_CONTENT struct content rules = {0};
    int r = content_open_own(unignoring->manifest->work_fd, change->path, &rules, NULL);
    if (r < 0) {
        return error_cause(err, r, "cannot read %s in the copy", change->path);
    }
    return unignore_check(unignoring, change->path, &rules, &change->flag, err);
}

static int flag_changes(struct review *review, struct changes *changes,
                        const struct protected_paths *protected, struct unignoring *unignoring,
                        struct error *err)
{
    struct arena *arena = review->manifest.workspace->arena;
    list_each (change, *changes) {
        const char *link = NULL;
        if (S_ISLNK(change->new_mode)) {
            AUTO_CLOSE int fd =
                open_beneath(review->manifest.work_fd, change->path, O_PATH | O_NOFOLLOW);
            int r = fd < 0 ? fd : read_link(arena, fd, "", &link);
            if (r == -ENOENT || r == -ENOTDIR || r == -ELOOP || r == -EINVAL) {
                change->flag = "a link that the running sandbox has just replaced or removed";
                continue;
            }
            if (r < 0) {
                return error_cause(err, r, "cannot read the link %s", change->path);
            }
        }
        if (!S_ISDIR(change->new_mode | change->old_mode)) {
            change->flag = protected_reason(arena, protected, change->path, link);
        }
        if (!change->flag && holds_ignore_rules(change->path) &&
            flag_changed_rules(unignoring, change, err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

struct commit_flagger {
    struct review *review;
    const struct fetch *fetch;
    const struct protected_paths *protected;
    struct unignoring *unignoring;
    struct map flagged;
    struct ignore_queries added;
    struct map last_touches;
};

static void flag_in_commit(struct commit_flagger *flagger, const char *path, const char *reason)
{
    struct review *review = flagger->review;
    struct arena *arena = review->manifest.workspace->arena;
    if (reason && !map_get(&flagger->flagged, span_of(path))) {
        map_put(arena, &flagger->flagged, span_of(path), reason);
        list_add(arena, review->flagged_in_commits, {path, reason});
    }
}

static int flag_committed_rules(struct commit_flagger *flagger, const struct touch *touch,
                                const char *path, struct error *err)
{
    AUTO_CONTENT struct content rules = {0};
    const char *reason;
    if (str_starts(touch->mode, "100")) {
        rules = (struct content){S_IFREG | 0644, .fd = memory_file(span_of("")), .owns_fd = true};
        if (rules.fd < 0) {
            return error_cause(err, rules.fd, "cannot run git");
        }
        if (git_run(&flagger->fetch->incoming, WORDS("cat-file", "blob", touch->id),
                    (struct git_io){.output_fd = rules.fd}, err) < 0) {
            return error_code(err);
        }
        rules.size = lseek(rules.fd, 0, SEEK_END);
    }
    if (unignore_check(flagger->unignoring, path, &rules, &reason, err) < 0) {
        return error_code(err);
    }
    flag_in_commit(flagger, path, reason);
    return 0;
}

static int flag_touch(struct commit_flagger *flagger, const struct touch *touch, struct error *err)
{
    struct workspace *workspace = flagger->review->manifest.workspace;
    struct arena *arena = workspace->arena;
    const char *path = path_join(arena, flagger->fetch->repo.repository.prefix, touch->path);
    const char *link = NULL;
    if (str_equal(touch->mode, "120000") &&
        !(link = git_ask(&flagger->fetch->incoming, WORDS("cat-file", "blob", touch->id),
                         span_of(""), err))) {
        return error_code(err);
    }
    flag_in_commit(flagger, path, protected_reason(arena, flagger->protected, path, link));
    if (!str_equal(touch->mode, "160000")) {
        strings_add(arena, &flagger->review->committed_paths, path);
    } else if (!str_equal(touch->old_mode, "160000")) {
        flag_in_commit(flagger, path, "a new submodule");
    }
    /* Checking such a commit out would overwrite the person's file without a word. */
    bool added = str_equal(touch->old_mode, "000000");
    map_put(arena, &flagger->last_touches, span_of(path), touch);
    if (globs_match(&workspace->hide, path)) {
        flag_in_commit(flagger, path, "a hidden path");
    } else if (added) {
        list_add(arena, flagger->added, {.path = path});
    }
    return holds_ignore_rules(path) ? flag_committed_rules(flagger, touch, path, err) : 0;
}

static void flag_ignored(struct commit_flagger *flagger, const char *path)
{
    struct review *review = flagger->review;
    const struct workspace *workspace = review->manifest.workspace;
    const struct touch *last = map_get(&flagger->last_touches, span_of(path));
    bool stays = !str_equal(last->mode, "000000");
    flag_in_commit(flagger, path,
                   stays && exists_beneath(workspace->project.fd, path)
                       ? "your own ignored file would become tracked, so that git would commit "
                         "it and the next run would copy it in"
                       : "a path that the host ignores");
    if (stays) {
        strings_add(workspace->arena, &review->committed_ignored, path);
    }
}

static int flag_commits(struct review *review, const struct fetch *fetch,
                        const struct touches *touches, const struct protected_paths *protected,
                        struct unignoring *unignoring, struct error *err)
{
    struct commit_flagger flagger = {review, fetch, protected, .unignoring = unignoring};
    list_each (touch, *touches) {
        if (flag_touch(&flagger, touch, err) < 0) {
            return error_code(err);
        }
    }
    strings_sort(&review->committed_paths);
    if (ignore_ask_untracked(review->manifest.workspace, &review->manifest.repositories,
                             &flagger.added, err) < 0) {
        return error_code(err);
    }
    list_each (query, flagger.added) {
        if (query->ignored || output_ignores_itself(&review->manifest, query->path)) {
            flag_ignored(&flagger, query->path);
        }
    }
    strings_sort(&review->committed_ignored);
    return 0;
}

/* Sorted: the new commits that HEAD does not lead to. */
static int list_off_head(const struct fetch *fetch, struct strings *out_ids, struct error *err)
{
    AUTO_BUF struct buf range = {0};
    list_each (tip, fetch->tips) {
        if (!str_equal(tip->inner, fetch->head.inner)) {
            buf_printf(&range, "%s\n", tip->inner);
        }
    }
    if (range.len == 0) {
        return 0;
    }
    if (*fetch->head.inner) {
        buf_printf(&range, "^%s\n", fetch->head.inner);
    }
    fetch_exclude_given(&fetch->repo, &range);
    const char *listing =
        git_ask(&fetch->incoming, WORDS("rev-list", "--stdin"), buf_span(&range), err);
    if (!listing) {
        return error_code(err);
    }
    *out_ids = strings_split(fetch->repo.workspace->arena, listing, "\n");
    strings_sort(out_ids);
    return 0;
}

static int note_paths(struct review *review, const struct fetch *fetch, struct error *err)
{
    struct arena *arena = review->manifest.workspace->arena;
    struct strings off_head = {0};
    if (list_off_head(fetch, &off_head, err) < 0) {
        return error_code(err);
    }
    struct git incoming = fetch->incoming;
    incoming.workspace = fetch->repo.workspace;
    for (int is_off = 0; is_off < 2; is_off++) {
        AUTO_BUF struct buf ids = {0};
        struct touches touches;
        list_each (commit, fetch->commits) {
            if (commit->pending && strings_contain_sorted(&off_head, commit->inner) == is_off) {
                buf_printf(&ids, "%s\n", commit->is_root ? commit->id : commit->inner);
            }
        }
        if (commits_list_touches(&incoming, buf_span(&ids), false, &touches, err) < 0) {
            return error_code(err);
        }
        list_each (touch, touches) {
            strings_add(arena, is_off ? &review->paths_off_head : &review->paths_on_head,
                        path_join(arena, fetch->repo.repository.prefix, touch->path));
        }
    }
    return 0;
}

/* Returns 0 with no commits if the repository is broken; its files can still be reviewed. */
static int take_commits(struct review *review, const struct private_repo *repo, struct fetch *fetch,
                        struct error *err)
{
    struct arena *arena = repo->workspace->arena;
    int r = fetch_take(repo, fetch, err);
    if (r == -EBADMSG) {
        strings_printf(arena, &review->warnings, "commits in %s (%s)",
                       path_join(arena, repo->repository.prefix, ".git"), err->what);
        *fetch = (struct fetch){.in_progress = true};
        return 0;
    }
    review->commit_count += r < 0 ? 0 : fetch->pending_count;
    review->tag_count += r < 0 ? 0 : fetch->new_tag_count;
    return r;
}

static void warn_of_git_work(struct review *review, const struct private_repo *repo)
{
    struct arena *arena = repo->workspace->arena;
    const char *name = path_join(arena, repo->repository.prefix, ".git");
    if (!repo->built) {
        return;
    }
    if (!exists_beneath(repo->workspace->fd, path_join(arena, repo->live, "HEAD")) ||
        (!exists_beneath(review->manifest.work_fd, name) &&
         !exists_beneath(review->manifest.work_fd, disarm_list_of(arena, name)))) {
        strings_printf(arena, &review->warnings, "the move or removal of %s", name);
    }
    if (!worktrees_are_saved(repo)) {
        strings_printf(arena, &review->warnings,
                       "uncommitted edits in the other work trees of %s, until a "
                       "run has ended and saved them",
                       name);
    }
}

static bool has_commits(const struct review *review, const char *git_dir)
{
    struct arena *arena = review->manifest.workspace->arena;
    int fd = review->manifest.work_fd;
    struct dir_listing branches =
        dir_list_beneath(arena, fd, path_join(arena, git_dir, "refs/heads"));
    return branches.len > 0 || exists_beneath(fd, path_join(arena, git_dir, "logs")) ||
           exists_beneath(fd, path_join(arena, git_dir, "packed-refs"));
}

/* Its files are changes like any others. Its settings and hooks are the sandbox's, so it stays. */
static void warn_of_own_repositories(struct review *review)
{
    const struct workspace *workspace = review->manifest.workspace;
    struct arena *arena = workspace->arena;
    list_each (entry, review->changes.unentered) {
        const char *path = arena_strndup(arena, *entry, strlen(*entry) - str_ends(*entry, "/"));
        bool own = str_equal(path_name(path), ".git") && has_commits(review, path);
        list_each (repo, review->repos) {
            own &= !str_equal(repo->live, path_join(arena, WORK_FOLDER, path));
        }
        if (own) {
            const char *folder = path_parent(arena, path);
            strings_printf(arena, &review->warnings,
                           "the commits in %s, a repository that was made inside. They stay "
                           "there; `git bundle create history.bundle --all` in a run%s%s "
                           "makes a file of them",
                           path, *folder ? ", in " : "", folder);
        }
    }
}

/* By the host's settings as they are now. */
static int protect_git_paths(struct workspace *workspace, const struct private_repos *repos,
                             struct protected_paths *protected, struct error *err)
{
    struct strings plain = {0};
    bool has_top = false;
    list_each (repo, *repos) {
        if (private_repo_update_git_paths(repo, err) < 0) {
            return error_code(err);
        }
        protected_add_git_paths(workspace->arena, protected, &repo->git_paths);
        has_top |= !*repo->repository.prefix;
    }
    if (!has_top && host_read_plain_git_paths(workspace, &plain, err) < 0) {
        return error_code(err);
    }
    protected_add_git_paths(workspace->arena, protected, &plain);
    return 0;
}

/* Such files are half of the work, and may have conflict markers. */
static void flag_unfinished(struct review *review)
{
    list_each (repo, review->repos) {
        if (review->changes.len == 0 || !repo->built || !private_repo_in_progress(repo)) {
            continue;
        }
        list_each (change, review->changes) {
            if (!change->flag && path_is_within(change->path, repo->repository.prefix)) {
                change->flag = "a merge or a rebase is unfinished inside";
            }
        }
    }
}

int review_scan(struct review *review, struct error *err)
{
    *review = (struct review){.manifest = review->manifest};
    return changes_find(&review->manifest, &review->changes, &review->warnings, err);
}

int review_gather(struct review *review, struct error *err)
{
    struct workspace *workspace = review->manifest.workspace;
    struct protected_paths protected = protected_builtin(workspace->arena);
    bool has_moved = false;
    list_each (repository, review->manifest.repositories) {
        struct private_repo repo;
        struct fetch fetch;
        if (private_repo_open(workspace, repository, false, &repo, err) < 0 ||
            take_commits(review, &repo, &fetch, err) < 0) {
            return error_code(err);
        }
        list_add(workspace->arena, review->repos, repo);
        warn_of_git_work(review, &repo);
        int moved = baseline_follow(&review->manifest, &fetch, err);
        if (moved < 0) {
            return moved;
        }
        has_moved |= moved;
        if (fetch.pending_count + fetch.new_tag_count > 0) {
            list_add(workspace->arena, review->fetches, fetch);
        } else if (fetch.repo.built) {
            list_add(workspace->arena, review->idle_fetches, fetch);
        }
    }
    for (size_t i = 1; i < review->fetches.len; i++) {
        review->fetches.items[i - 1].next = &review->fetches.items[i];
    }
    if (has_moved &&
        changes_find(&review->manifest, &review->changes, &(struct strings){0}, err) < 0) {
        return error_code(err);
    }
    list_each (repo, review->repos) {
        worktrees_drop_changes(repo, &review->changes);
    }
    warn_of_own_repositories(review);
    if (review_has_work(review)) {
        if (protect_git_paths(workspace, &review->repos, &protected, err) < 0) {
            return error_code(err);
        }
        protected_add_targets(workspace, &review->manifest.folders, &protected);
    }
    struct unignoring unignoring = {.manifest = &review->manifest};
    list_each (fetch, review->fetches) {
        struct touches touches;
        if (fetch_list_touches(fetch, true, &touches, err) < 0 ||
            note_paths(review, fetch, err) < 0 ||
            flag_commits(review, fetch, &touches, &protected, &unignoring, err) < 0) {
            return error_code(err);
        }
    }
    int r = flag_changes(review, &review->changes, &protected, &unignoring, err);
    flag_unfinished(review);
    unresolved_flag(&review->manifest, &review->changes);
    return r;
}

int review_flag_more(struct review *review, struct changes *more, struct error *err)
{
    struct workspace *workspace = review->manifest.workspace;
    struct protected_paths protected = protected_builtin(workspace->arena);
    struct unignoring unignoring = {.manifest = &review->manifest};
    if (protect_git_paths(workspace, &review->repos, &protected, err) < 0) {
        return error_code(err);
    }
    protected_add_targets(workspace, &review->manifest.folders, &protected);
    return flag_changes(review, more, &protected, &unignoring, err);
}

int review_flag_touches(const struct review *review, const struct fetch *fetch,
                        const struct touches *touches, struct flagged_paths *out_flagged,
                        struct error *err)
{
    struct workspace *workspace = review->manifest.workspace;
    struct review other = {.manifest = review->manifest};
    struct protected_paths protected = protected_builtin(workspace->arena);
    struct unignoring unignoring = {.manifest = &other.manifest};
    if (protect_git_paths(workspace, &review->repos, &protected, err) < 0) {
        return error_code(err);
    }
    protected_add_targets(workspace, &review->manifest.folders, &protected);
    if (flag_commits(&other, fetch, touches, &protected, &unignoring, err) < 0) {
        return error_code(err);
    }
    *out_flagged = other.flagged_in_commits;
    return 0;
}

int review_load(struct workspace *workspace, struct review *review, struct error *err)
{
    int r = manifest_load(&review->manifest, workspace, false, err);
    if (r < 0) {
        return r == -ENOENT ? 0 : r;
    }
    if (exists_beneath(workspace->fd, SYNC_MARK)) {
        notify(workspace->notifier,
               "a sync of %s is not finished, so your own changes may be listed as its work; "
               "`ringfort sync%s` finishes it",
               workspace->name, workspace_operand(workspace));
    }
    return review_scan(review, err) < 0 ? error_code(err) : review_gather(review, err);
}
