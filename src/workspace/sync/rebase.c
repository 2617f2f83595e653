/* Rebases a sandbox's commits onto the host's. Runs in ringfort-workspace. Git does it in a sandbox
 * of its own, with no hook, and all that it says is the sandbox's word. It is tried in a scratch
 * work tree first, so that the sandbox's own has to be neither clean nor stashed. */
#include "workspace/sync/rebase.h"

#include "lib/base/path.h"
#include "workspace/git/ancestry.h"

#include <stdio.h>

#define UNMERGED "it has unresolved conflicts; inside, resolve them and `git add` the files"

/* `bring` takes the fork, the new base, its name, and more options. Replaying a merge would lose
 * what was resolved in it, so such a branch gets another merge. `aside` checks a commit out in a
 * scratch work tree, which has only the topmost files. */
#define FUNCTIONS                                                                                \
    "set_all() { for pair; do\n"                                                                 \
    "  GIT_CONFIG_PARAMETERS=\"$GIT_CONFIG_PARAMETERS '$pair'\"; done; }\n"                      \
    "set_all gc.auto=0 maintenance.auto=false commit.gpgSign=false rebase.updateRefs=false \\\n" \
    "  rebase.autoSquash=false merge.verifySignatures=false merge.ff=true \\\n"                  \
    "  submodule.recurse=false diff.ignoreSubmodules=all\n"                                      \
    "export GIT_EDITOR=: GIT_AUTHOR_NAME=ringfort GIT_AUTHOR_EMAIL=ringfort@localhost\n"         \
    "if git config user.email >/dev/null && git config user.name >/dev/null; then\n"             \
    "  unset GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL; fi\n"      \
    "bring() { fork=$1 onto=$2 name=$3; shift 3\n"                                               \
    "  if [ -n \"$fork\" ] && ! git merge-base --is-ancestor $fork HEAD; then\n"                 \
    "    echo $(git rev-list --max-parents=0 --first-parent HEAD) $fork >/tmp/grafts\n"          \
    "    export GIT_GRAFT_FILE=/tmp/grafts; set_all advice.graftFileDeprecated=false; fi\n"      \
    "  if [ -z \"$fork\" ]; then git rebase -q \"$@\" --onto $onto --root\n"                     \
    "  elif [ -n \"$(git rev-list -1 --merges $fork..HEAD)\" ]; then\n"                          \
    "    git merge -q \"$@\" -m \"Merge $name\" $onto\n"                                         \
    "  elif [ \"$(git merge-base HEAD $onto)\" = $fork ]; then git rebase -q \"$@\" $onto\n"     \
    "  else git rebase -q \"$@\" --onto $onto $fork; fi >&2; }\n"                                \
    "aside() { mkdir -p /tmp/git/info /tmp/tree && cd /tmp/tree || exit 2\n"                     \
    "  echo $GIT_DIR >/tmp/git/commondir; echo $1 >/tmp/git/HEAD\n"                              \
    "  printf '/*\\n!/*/\\n' >/tmp/git/info/sparse-checkout; unset GIT_INDEX_FILE\n"             \
    "  export GIT_DIR=/tmp/git GIT_WORK_TREE=/tmp/tree GIT_LFS_SKIP_SMUDGE=1\n"                  \
    "  set_all core.sparseCheckout=true core.sparseCheckoutCone=true index.sparse=true \\\n"     \
    "    core.splitIndex=false rerere.enabled=false\n"                                           \
    "  git reset -q --hard || exit 2; }\n"

/* $1 is HEAD, and the rest are for `bring`. Prints the result, and how many commits it has. */
static const char aside_script[] = FUNCTIONS "aside $1; bring \"$2\" $3 \"$4\" || exit 1\n"
                                             "git rev-parse HEAD; git rev-list --count $3..HEAD";

/* An autostash does not bring the index back, so a reflog keeps that. Prints git's complaint. */
static const char work_tree_script[] =
    FUNCTIONS "if saved=$(git stash create) && [ -n \"$saved\" ]; then\n"
              "  git update-ref --create-reflog refs/ringfort/before-sync $saved; fi\n"
              "bring \"$1\" $2 \"$3\" --autostash 2>/tmp/said &&\n"
              "  [ -z \"$(git ls-files -u)\" ] && exit\n"
              "cat /tmp/said >&2; grep -m1 -e ^error: -e ^fatal: /tmp/said; exit 1";

/* Moves a copy of the index from $1 to $2, unless the host has changed a staged file. Git replaces
 * an index and never writes into it, so a link will do for the copy. Where nothing is staged or
 * marked, setting the changed entries is much quicker than a merge, so that starts at once. */
static const char index_script[] =
    "from=${1:-$(git hash-object -t tree /dev/null)}; next=$GIT_DIR/" NEXT_INDEX "\n"
    "copy() { rm -f $next $next.lock; [ ! -e $GIT_DIR/index ] ||\n"
    "  ln $GIT_DIR/index $next || cp -p $GIT_DIR/index $next || exit 2; }\n"
    "git diff-index --cached --quiet --ignore-submodules=none $from &&\n"
    "  ! git ls-files -v | grep -qv ^H &\n"
    "export GIT_INDEX_FILE=$next\n"
    "GIT_INDEX_FILE=/tmp/none git diff-tree -r -z $from $2 >/tmp/changes || exit 2\n"
    "sed -z 'N; s/^:[^ ]* \\([^ ]*\\) [^ ]* \\([^ ]*\\) .\\x00/\\1 \\2\\t/' /tmp/changes "
    ">/tmp/entries || exit 2\n"
    "copy; git update-index -z --index-info </tmp/entries || exit 2\n"
    "wait $! || { copy; git read-tree -m -i $from $2 || exit 1; }; exec cat /tmp/changes";

/* Then what is staged is merged as a commit would be. Where the two overlap, the side $3 wins. */
static const char staged_script[] =
    FUNCTIONS "export GIT_INDEX_FILE=$GIT_DIR/" NEXT_INDEX "; tree=$(git write-tree) || exit 1\n"
              "set -e; staged=$(git commit-tree ${1:+-p $1} -m 'Staged before a sync' $tree)\n"
              "git update-ref --create-reflog refs/ringfort/before-sync $staged\n"
              "merged=$(aside $2; git cherry-pick -n -X $3 $staged >&2 ||\n"
              "  git diff --name-only -z --diff-filter=U | xargs -0r git --literal-pathspecs \\\n"
              "    reset -q $staged -- >&2; git write-tree)\n"
              "git read-tree -m -i $tree $merged";

/* Its input is what else to take for given. Prints the fork, and whether that leaves out any. A
 * given commit that had no parents is the fork of its amended form, which has its author and date.
 */
static const char fork_script[] =
    "head=$1; shift; given=$(git rev-list --no-walk --ignore-missing \"$@\")\n"
    "fork=$(git merge-base $head $given)\n"
    "who() { git log -1 --format='%an %ae %at' $1; }\n"
    "if [ -z \"$fork\" ]; then root=$(who $(git rev-list --max-parents=0 --first-parent $head))\n"
    "  for tip; do [ \"$(who $tip)\" != \"$root\" ] || { echo $tip; break; }; done; exit 0; fi; "
    "echo $fork\n"
    "count() { git rev-list --count --first-parent \"$@\" $head --not $given; }\n"
    "[ $(count) = $(count --ignore-missing --stdin) ] || echo foreign";

static const char *short_name(const char *ref)
{
    return *ref ? path_beneath(ref, "refs/heads") : "HEAD";
}

static int ask(const struct rebase *rebase, bool writable, struct confined_git job,
               struct span input, struct strings *out_lines, struct error *err)
{
    AUTO_BUF struct buf said = {0};
    const struct private_repo *repo = &rebase->update.repo;
    int status = live_ask(repo, writable, job, input, &said, err);
    *out_lines = strings_split(repo->workspace->arena, buf_string(&said), "\n");
    return status;
}

static int block(struct rebase *rebase, const char *why, struct error *err)
{
    const struct private_repo *repo = &rebase->update.repo;
    struct arena *arena = repo->workspace->arena;
    AUTO_BUF struct buf listing = {0};
    struct confined_git job = {.script = "git ls-files -u -z | cut -z -f2- | uniq -z"};
    if (live_ask(repo, false, job, span_of(""), &listing, err) < 0) {
        return error_code(err);
    }
    struct reader in = reader_of(buf_span(&listing));
    for (const char *path; read_string(&in, &path);) {
        strings_add(arena, &rebase->unmerged,
                    path_join(arena, repo->repository.prefix, arena_strdup(arena, path)));
    }
    rebase->way = REBASE_BLOCKED;
    rebase->why = why;
    return 0;
}

static int block_unfinished(struct rebase *rebase, struct error *err)
{
    static const struct {
        const char *sign;
        const char *command;
    } operations[] = {{"rebase-merge", "rebase"},
                      {"rebase-apply", "rebase"},
                      {"MERGE_HEAD", "merge"},
                      {"REVERT_HEAD", "revert"},
                      {"CHERRY_PICK_HEAD", "cherry-pick"}};
    const struct private_repo *repo = &rebase->update.repo;
    struct arena *arena = repo->workspace->arena;
    const char *why = "a bisection is under way; end it inside with `git bisect reset`";
    for (size_t i = ARRAY_LEN(operations); i-- > 0;) {
        const char *command = operations[i].command;
        if (exists_beneath(repo->workspace->fd, path_join(arena, repo->live, operations[i].sign))) {
            why = arena_printf(
                arena,
                "a %s is under way; inside, resolve its conflicts, `git add` the files "
                "and run `git %s --continue`, or give it up with `git %s --abort`",
                command, command, command);
        }
    }
    return block(rebase, why, err);
}

/* The commits that the host has, or has dropped. */
static struct strings list_upstream(const struct rebase *rebase)
{
    const struct private_repo *repo = &rebase->update.repo;
    struct arena *arena = repo->workspace->arena;
    struct strings commits = {0};
    if (rebase->is_elsewhere) {
        return strings_of(arena,
                          WORDS(rebase->onto, refs_find(&repo->refs, rebase->before.head.name)));
    }
    strings_extend(arena, &commits, WORDS(*repo->base_id ? repo->base_id : NULL));
    list_each (tip, repo->tips) {
        strings_extend(arena, &commits, WORDS(refs_find(&repo->applied, *tip) ? NULL : *tip));
    }
    strings_add(arena, &commits, rebase->onto);
    if (!strings_contain(&commits, rebase->before.head.id) &&
        (repo->applied.len > 0 || repo->known.len > repo->tips.len)) {
        struct strings landed = ancestry_list_landed(repo, true);
        strings_extend(arena, &commits,
                       ancestry_on_host(repo, &landed, rebase->update.facts.head_id).items);
    }
    return commits;
}

/* The host's branches, but for those that only hold what was applied. */
static void exclude_branches(const struct private_repo *repo, struct buf *out)
{
    list_each (ref, repo->refs) {
        bool is_own =
            refs_find(&repo->applied, ref->id) || str_starts(ref->name, "refs/heads/ringfort/");
        list_each (own, repo->clean_refs) {
            is_own |= str_equal(own->id, ref->id);
        }
        if (!is_own && str_starts(ref->name, "refs/heads/")) {
            buf_printf(out, "^%s\n", ref->id);
        }
    }
}

/* The baseline moves to the fork, so that must not be a commit which no one has reviewed. */
static bool was_given_or_applied(const struct private_repo *repo, const char *commit)
{
    struct git host = git_of_host(repo->workspace, &repo->repository);
    struct error ignored;
    const char *const *args = WORDS("cat-file", "-e", commit);
    return refs_find(&repo->applied, commit) ||
           git_try(&repo->template, args, (struct git_io){0}, &ignored) == 0 ||
           git_try(&host, args, (struct git_io){0}, &ignored) == 0;
}

static int find_fork(struct rebase *rebase, struct error *err)
{
    const struct private_repo *repo = &rebase->update.repo;
    struct arena *arena = repo->workspace->arena;
    const char *head = rebase->fork = rebase->before.head.id;
    struct strings upstream = list_upstream(rebase);
    if (!*head || strings_contain(&upstream, head)) {
        return 0;
    }
    struct strings args = strings_of(arena, WORDS(head));
    struct strings lines;
    AUTO_BUF struct buf others = {0};
    strings_extend(arena, &args, upstream.items);
    exclude_branches(repo, &others);
    if (ask(rebase, false, (struct confined_git){fork_script, .args = args.items},
            buf_span(&others), &lines, err) < 0) {
        return error_code(err);
    }
    rebase->fork = lines.len > 0 && git_is_object_id(span_of(lines.items[0])) ? lines.items[0] : "";
    if (*rebase->fork && !strings_contain(&upstream, rebase->fork) &&
        !was_given_or_applied(repo, rebase->fork)) {
        return error_set(err, -EBADMSG, "it takes its own commit %.12s for one of yours",
                         rebase->fork);
    }
    if (!*rebase->fork && *repo->base_id) {
        return block(rebase,
                     arena_printf(arena,
                                  "its HEAD has no commit in common with yours; inside, "
                                  "`git cherry-pick` its commits onto %s",
                                  rebase->onto_name),
                     err);
    }
    if (lines.len > 1 && !rebase->is_elsewhere && !str_equal(rebase->fork, rebase->onto)) {
        return block(rebase,
                     "its HEAD builds on another of your branches than the one that you are "
                     "on; switch to that, or inside run `git rebase " HOST_REMOTE "/BRANCH`",
                     err);
    }
    return 0;
}

static bool host_has_branch(const struct private_repo *repo, const char *ref)
{
    struct git host = git_of_host(repo->workspace, &repo->repository);
    struct error ignored;
    return git_try(&host, WORDS("show-ref", "-q", "--verify", ref), (struct git_io){0}, &ignored) ==
           0;
}

/* Work on one of the host's branches stays on that branch, whichever the host is on now. */
static int choose_base(struct rebase *rebase, struct error *err)
{
    const struct private_repo *repo = &rebase->update.repo;
    const struct host_facts *facts = &rebase->update.facts;
    struct arena *arena = repo->workspace->arena;
    const struct ref *head = &rebase->before.head;
    bool is_given = str_equal(head->name, repo->head_ref);
    rebase->result = *head;
    rebase->onto = rebase->update.tip;
    rebase->onto_name = path_join(arena, HOST_REMOTE, short_name(facts->head_ref));
    if (str_equal(head->name, facts->head_ref) ||
        (!is_given && !refs_find(&repo->refs, head->name))) {
        return find_fork(rebase, err);
    }
    if (is_given && find_fork(rebase, err) < 0) {
        return error_code(err);
    }
    const char *there = refs_find(&rebase->before.refs, facts->head_ref);
    if (is_given && str_equal(rebase->fork, head->id) &&
        (!there || refs_find(&repo->known, there) ||
         refs_hold(&repo->refs, facts->head_ref, there))) {
        rebase->result.name = facts->head_ref;
        return 0;
    }
    const char *same = refs_find(&facts->refs, head->name);
    if (same) {
        *rebase = (struct rebase){rebase->update,
                                  REBASE_ASIDE,
                                  .before = rebase->before,
                                  .onto = same,
                                  path_join(arena, HOST_REMOTE, short_name(head->name)),
                                  true,
                                  *head};
        return find_fork(rebase, err);
    }
    if (*head->name && host_has_branch(repo, head->name)) {
        return block(
            rebase,
            arena_printf(
                arena,
                "its work is on %s, and you are on %s; switch back, or to move the work there, "
                "run `git switch -c BRANCH` inside",
                short_name(head->name), short_name(facts->head_ref)),
            err);
    }
    return is_given ? 0 : find_fork(rebase, err);
}

static int replay_aside(struct rebase *rebase, struct error *err)
{
    struct confined_git job = {aside_script, .args = WORDS(rebase->before.head.id, rebase->fork,
                                                           rebase->onto, rebase->onto_name)};
    struct strings lines;
    int status = ask(rebase, true, job, span_of(""), &lines, err);
    if (status == 0 && lines.len == 2 && git_is_object_id(span_of(lines.items[0]))) {
        rebase->result.id = lines.items[0];
        rebase->commit_count = strtoul(lines.items[1], NULL, 10);
    } else if (rebase->update.repo.in_place) {
        return block(rebase,
                     "its commits conflict with yours; inside, run `git rebase " HOST_REMOTE
                     "/BRANCH`, or end the run, which keeps them as a branch",
                     err);
    } else {
        rebase->way = REBASE_IN_WORK_TREE;
    }
    return MIN(status, 0);
}

static int prepare_index(struct rebase *rebase, struct error *err)
{
    const struct private_repo *repo = &rebase->update.repo;
    const char *head = rebase->before.head.id;
    /* In place, what was staged may be the person's, and so is older than their commit. */
    const char *const *args = WORDS(head, rebase->result.id, repo->in_place ? "ours" : "theirs");
    AUTO_BUF struct buf listing = {0};
    int status = live_ask(repo, true, (struct confined_git){index_script, .args = args},
                          span_of(""), &listing, err);
    if (status <= 0) {
        return status < 0 ? status
                          : checkout_parse_changes(repo->workspace->arena, buf_span(&listing),
                                                   &rebase->moved, err);
    }
    status = live_run(repo, true, (struct confined_git){staged_script, .args = args}, err);
    if (status > 0) {
        return block(rebase, UNMERGED, err);
    }
    return status < 0 ? status
                      : checkout_compare(repo, head, rebase->result.id, &rebase->moved, err);
}

int rebase_list_sparse(const struct private_repo *repo, const struct tree_changes *changes,
                       struct strings *out_names, struct error *err)
{
    struct workspace *workspace = repo->workspace;
    struct git host = git_of_host(workspace, &repo->repository);
    bool lacks_any = false;
    list_each (change, *changes) {
        const char *path = path_join(workspace->arena, repo->repository.prefix, change->after.path);
        lacks_any |= change->after.mode && !exists_beneath(workspace->project.fd, path);
    }
    AUTO_BUF struct buf listing = {0};
    if (lacks_any && git_run(&host, WORDS("ls-files", "-t", "-z"),
                             (struct git_io){.output = &listing}, err) < 0) {
        return error_code(err);
    }
    *out_names = (struct strings){0};
    struct reader in = reader_of(buf_span(&listing));
    for (const char *line; read_string(&in, &line);) {
        const struct tree_change *change =
            str_starts(line, "S ") ? tree_changes_find(changes, &line[2]) : NULL;
        strings_extend(workspace->arena, out_names, WORDS(change ? change->after.path : NULL));
    }
    strings_sort(out_names);
    return 0;
}

/* A new file that the host's sparse checkout leaves out would look deleted inside. */
static int keep_sparse(const struct rebase *rebase, struct error *err)
{
    const struct private_repo *repo = &rebase->update.repo;
    struct strings names;
    AUTO_BUF struct buf paths = {0};
    if (rebase_list_sparse(repo, &rebase->moved, &names, err) < 0) {
        return error_code(err);
    }
    list_each (name, names) {
        if (!tree_changes_find(&rebase->moved, *name)->before.mode) {
            buf_add_string(&paths, *name);
        }
    }
    struct confined_git job = {.script = "GIT_INDEX_FILE=$GIT_DIR/" NEXT_INDEX
                                         " git update-index -z --skip-worktree --stdin"};
    return paths.len > 0 ? MIN(live_ask(repo, true, job, buf_span(&paths), NULL, err), 0) : 0;
}

int rebase_plan(struct rebase *rebase, struct error *err)
{
    const struct private_repo *repo = &rebase->update.repo;
    if (private_repo_in_progress(repo)) {
        return block_unfinished(rebase, err);
    }
    if (live_read_refs(repo, &rebase->before, err) < 0) {
        return error_code(err);
    }
    const char *head = rebase->before.head.id;
    rebase->way = *rebase->update.tip ? REBASE_ASIDE : REBASE_NONE;
    int r = rebase->way == REBASE_ASIDE ? choose_base(rebase, err) : 0;
    if (r < 0 || rebase->way != REBASE_ASIDE) {
        return r;
    }
    bool has_it = str_equal(rebase->fork, rebase->onto);
    if (rebase->is_elsewhere) {
        rebase->way = has_it || repo->in_place ? REBASE_ELSEWHERE : REBASE_IN_WORK_TREE;
        return 0;
    }
    if (str_equal(rebase->fork, head)) {
        rebase->result.id = rebase->onto;
    } else if (!has_it && replay_aside(rebase, err) < 0) {
        return error_code(err);
    }
    if (rebase->way != REBASE_ASIDE || str_equal(rebase->result.id, head)) {
        return 0;
    }
    return prepare_index(rebase, err) < 0 ? error_code(err) : keep_sparse(rebase, err);
}

/* In place, what differs from the template's index is synced back as staged. */
static int move_given_index(const struct rebase *rebase, struct error *err)
{
    const struct private_repo *repo = &rebase->update.repo;
    struct tree_changes changes;
    AUTO_BUF struct buf listing = {0};
    AUTO_BUF struct buf lines = {0};
    if (git_run(&repo->template,
                *repo->base_id
                    ? WORDS("diff-tree", "-r", "-z", repo->base_id, rebase->onto)
                    : WORDS("diff-tree", "-r", "-z", "--root", "--no-commit-id", rebase->onto),
                (struct git_io){.output = &listing}, err) < 0 ||
        checkout_parse_changes(repo->workspace->arena, buf_span(&listing), &changes, err) < 0) {
        return error_code(err);
    }
    list_each (change, changes) {
        buf_printf(&lines, "%o %s\t", change->after.mode, change->after.id);
        buf_add_string(&lines, change->after.path);
    }
    return git_run(&repo->template, WORDS("update-index", "-z", "--index-info"),
                   (struct git_io){.input = buf_span(&lines)}, err);
}

/* The sandbox may have built on a branch that the host has since rewritten or deleted. */
static void remember_moved_branches(struct private_repo *repo, const struct refs *before)
{
    struct arena *arena = repo->workspace->arena;
    struct map now = {0};
    refs_index(arena, &repo->refs, &now);
    list_each (ref, *before) {
        const char *id = map_get(&now, span_of(ref->name));
        if (str_starts(ref->name, "refs/heads/") && !(id && str_equal(id, ref->id)) &&
            !refs_find(&repo->known, ref->id)) {
            list_add(arena, repo->known, {ref->id, ref->id});
        }
    }
}

int rebase_finish(struct rebase *rebase, struct error *err)
{
    struct update *update = &rebase->update;
    struct private_repo *repo = &update->repo;
    struct workspace *workspace = repo->workspace;
    bool was_clean = !repo->in_place && private_repo_live_stamps(repo).refs == repo->given.refs;
    AUTO_CLOSE int fd = open_beneath(workspace->fd, repo->live, O_PATH | O_DIRECTORY);
    if (!str_equal(rebase->result.id, rebase->before.head.id) &&
        renameat(fd, NEXT_INDEX, fd, "index") < 0) {
        return error_errno(err, "cannot write to %s", workspace->path);
    }
    unlinkat(fd, NEXT_INDEX, 0); /* a rename leaves a second link to the same file */
    if (repo->in_place && move_given_index(rebase, err) < 0) {
        return error_code(err);
    }
    update->before = *repo;
    repo->refs = update_given_refs(update, &rebase->before.refs);
    remember_moved_branches(repo, &update->before.refs);
    /* Without the history, only this says that the branch which the host has left was given. */
    if (repo->refs.len == 0 && *repo->head_ref && *repo->base_id &&
        !str_equal(repo->head_ref, update->facts.head_ref) &&
        !refs_find(&repo->clean_refs, repo->head_ref)) {
        list_add(workspace->arena, repo->clean_refs, {repo->head_ref, repo->base_id});
    }
    repo->head_ref = update->facts.head_ref;
    repo->head_id = update->facts.head_id;
    repo->base_id = rebase->onto;
    if (live_move_refs(repo, &update->before, &rebase->before, rebase->result, err) < 0) {
        return error_code(err);
    }
    if (was_clean && str_equal(rebase->result.name, repo->head_ref) &&
        str_equal(rebase->result.id, repo->base_id)) {
        private_repo_note_own_change(repo);
    }
    return private_repo_save(repo, err);
}

int rebase_in_work_tree(struct rebase *rebase, struct error *err)
{
    const struct private_repo *repo = &rebase->update.repo;
    struct confined_git job = {work_tree_script,
                               .args = WORDS(rebase->fork, rebase->onto, rebase->onto_name)};
    struct strings lines;
    live_add_work_tree(repo, true, &job);
    if (!job.cwd) {
        return block(rebase, "its folder has been removed inside; put that back", err);
    }
    int status = ask(rebase, true, job, span_of(""), &lines, err);
    if (status <= 0) {
        return status;
    }
    if (private_repo_in_progress(repo)) {
        return block_unfinished(rebase, err);
    }
    status = block(rebase,
                   arena_printf(repo->workspace->arena,
                                "git cannot rebase it (%.200s); inside, `git rebase %s` tells more",
                                lines.len ? lines.items[0] : "it fails", rebase->onto_name),
                   err);
    rebase->why = rebase->unmerged.len > 0 ? UNMERGED : rebase->why;
    return status;
}
