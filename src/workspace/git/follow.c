/* Moves a live repository on to what its template holds. Runs in ringfort-workspace. A ref is moved
 * only if it holds no work, so that loses nothing, and its reflog says where it was. */
#include "workspace/git/live.h"

#include "lib/base/path.h"
#include "lib/base/tree.h"
#include "workspace/git/update.h"

#define SHALLOW_BYTES_MAX (16 * MIB)
#define REASON "ringfort: the host has moved"

struct follower {
    const struct private_repo *repo;
    const struct private_repo *before;
    struct arena *arena;
    struct ref head; /* the sandbox's */
    struct refs refs;
    struct buf removals;
    struct buf moves;
    struct error *err;
};

static void follower_clear(struct follower *follower)
{
    buf_clear(&follower->removals);
    buf_clear(&follower->moves);
}

static const char *in_template(const struct follower *follower, const char *name)
{
    return arena_printf(follower->arena, "%s/template/%s", follower->repo->folder, name);
}

static const char *in_live(const struct follower *follower, const char *name)
{
    return path_join(follower->arena, follower->repo->live, name);
}

/* But for a full disk, the cause is something that the sandbox put in the way. */
static int write_failed(const struct follower *follower, int code, const char *name)
{
    return code == -ENOSPC || code == -EDQUOT
               ? error_cause(follower->err, code, "cannot write to %s",
                             follower->repo->workspace->path)
               : error_set(follower->err, -EBADMSG, "its %s cannot be written", name);
}

static int copy_in(const struct follower *follower, const char *name)
{
    int fd = follower->repo->workspace->fd;
    int r = tree_copy(fd, in_template(follower, name), fd, in_live(follower, name));
    return r < 0 ? write_failed(follower, r, name) : 0;
}

static int copy_packs(const struct follower *follower)
{
    int fd = follower->repo->workspace->fd;
    struct dir_listing packs =
        dir_list_beneath(follower->arena, fd, in_template(follower, "objects/pack"));
    list_each (pack, packs) {
        const char *name = path_join(follower->arena, "objects/pack", pack->name);
        struct stat given;
        struct stat own;
        if (stat_beneath(fd, in_template(follower, name), &given) == 0 &&
            (stat_beneath(fd, in_live(follower, name), &own) < 0 || own.st_size != given.st_size) &&
            copy_in(follower, name) < 0) {
            return error_code(follower->err);
        }
    }
    return 0;
}

static int add_cut(const struct follower *follower, const char *commit)
{
    const struct private_repo *repo = follower->repo;
    int fd = repo->workspace->fd;
    AUTO_BUF struct buf given = {0};
    AUTO_BUF struct buf own = {0};
    best_effort(read_file_beneath(fd, in_template(follower, "shallow"), SHALLOW_BYTES_MAX, &given));
    best_effort(read_file_beneath(fd, in_live(follower, "shallow"), SHALLOW_BYTES_MAX, &own));
    if (!strstr(buf_string(&given), commit) || strstr(buf_string(&own), commit)) {
        return 0;
    }
    buf_printf(&own, "%s\n", commit);
    int r = replace_file(fd, in_live(follower, "shallow"), buf_span(&own), 0644);
    return r < 0 ? write_failed(follower, r, "shallow") : 0;
}

static int read_refs(struct follower *follower)
{
    struct live_refs now;
    if (live_read_refs(follower->repo, &now, follower->err) < 0) {
        return error_code(follower->err);
    }
    follower->head = now.head;
    follower->refs = now.refs;
    return 0;
}

/* In place, all that the sandbox made has been synced back, so the host's refs are the truth. */
static bool takes_all(const struct private_repo *repo)
{
    return repo->in_place && repo->refs.len > 0;
}

static void plan_refs(struct follower *follower, bool keeps_work)
{
    const struct private_repo *repo = follower->repo;
    struct map own = {0};
    struct map old = {0};
    struct map given = {0};
    refs_index(follower->arena, &follower->refs, &own);
    refs_index(follower->arena, &follower->before->refs, &old);
    refs_index(follower->arena, &repo->refs, &given);
    list_each (ref, follower->refs) {
        const char *was = map_get(&old, span_of(ref->name));
        bool goes = (was && str_equal(was, ref->id)) ||
                    (takes_all(repo) && !keeps_work && !str_starts(ref->name, "refs/remotes/") &&
                     !str_equal(ref->name, "refs/stash"));
        goes &= !keeps_work || !str_equal(ref->name, follower->head.name);
        if (goes && !map_get(&given, span_of(ref->name))) {
            buf_printf(&follower->removals, "delete %s\n", ref->name);
        }
    }
    list_each (ref, repo->refs) {
        const char *was = map_get(&old, span_of(ref->name));
        const char *now = map_get(&own, span_of(ref->name));
        bool moved =
            takes_all(repo) || follower->before->behind || !was || !str_equal(was, ref->id);
        if (keeps_work) {
            moved = now ? was && str_equal(now, was) && !str_equal(ref->name, follower->head.name)
                        : moved;
        }
        if (moved && !(now && str_equal(now, ref->id)) && !str_equal(ref->name, repo->head_ref)) {
            buf_printf(&follower->moves, "update %s %s\n", ref->name, ref->id);
        }
    }
}

static void plan_remote(struct follower *follower)
{
    AUTO_BUF struct buf text = {0};
    best_effort(read_file_beneath(follower->repo->workspace->fd,
                                  in_template(follower, "packed-refs"), SIZE_MAX, &text));
    struct refs offered = refs_parse(follower->arena, buf_string(&text));
    struct map wanted = {0};
    struct map own = {0};
    refs_index(follower->arena, &offered, &wanted);
    refs_index(follower->arena, &follower->refs, &own);
    list_each (ref, follower->refs) {
        if (str_starts(ref->name, HOST_REFS) && !map_get(&wanted, span_of(ref->name))) {
            buf_printf(&follower->removals, "delete %s\n", ref->name);
        }
    }
    list_each (ref, offered) {
        const char *now = map_get(&own, span_of(ref->name));
        if (str_starts(ref->name, HOST_REFS) && !(now && str_equal(now, ref->id))) {
            buf_printf(&follower->moves, "update %s %s\n", ref->name, ref->id);
        }
    }
}

static void plan_branch(struct follower *follower, const char *branch)
{
    const char *base = follower->repo->base_id;
    if (*branch && *base && !refs_hold(&follower->refs, branch, base)) {
        buf_printf(&follower->moves, "update %s %s\n", branch, base);
    } else if (*branch && !*base) {
        buf_printf(&follower->removals, "delete %s\n", branch);
    }
}

static int change(const struct follower *follower, const char *const *args, struct span input)
{
    int status = live_ask(follower->repo, true, (struct confined_git){.args = args}, input, NULL,
                          follower->err);
    return status > 0 ? error_set(follower->err, -EBADMSG, "git %s fails on it", args[0]) : status;
}

/* Removals go first, since a name may have become a folder. */
static int move_refs(const struct follower *follower)
{
    const char *const *args = WORDS("update-ref", "--no-deref", "-m", REASON, "--stdin");
    int r = follower->removals.len ? change(follower, args, buf_span(&follower->removals)) : 0;
    return r == 0 && follower->moves.len ? change(follower, args, buf_span(&follower->moves)) : r;
}

static int move_head(const struct follower *follower, const char *branch, const char *commit)
{
    if (!*branch) {
        return change(follower, WORDS("update-ref", "--no-deref", "-m", REASON, "HEAD", commit),
                      span_of(""));
    }
    return str_equal(branch, follower->head.name)
               ? 0
               : change(follower, WORDS("symbolic-ref", "-m", REASON, "HEAD", branch), span_of(""));
}

/* The files and folders that differ between the sandbox's HEAD and the one that it gets. Returns 1
 * if git can tell. */
static int list_moving(const struct follower *follower, struct map *out_paths)
{
    const struct private_repo *repo = follower->repo;
    AUTO_BUF struct buf listing = {0};
    struct confined_git job = {.args = WORDS("diff-tree", "-r", "-t", "-z", "--name-only",
                                             follower->head.id, repo->base_id)};
    int status = live_ask(repo, false, job, span_of(""), &listing, follower->err);
    struct reader in = reader_of(buf_span(&listing));
    for (const char *path; read_string(&in, &path);) {
        char *name = arena_strdup(follower->arena, path);
        map_put(follower->arena, out_paths, span_of(name), name);
    }
    return status < 0 && status != -EBADMSG ? status : status == 0;
}

/* As input for `update-index --index-info`. Each record is ":MODE MODE ID ID STATUS" and a path.
 * A change stays staged if it is pending or, as at a `git switch`, if both commits have the same
 * file. After an update that was cut short, the index may only be older than HEAD. */
static int read_staged(const struct follower *follower, const struct map *pending, struct buf *out)
{
    const struct private_repo *repo = follower->repo;
    AUTO_BUF struct buf listing = {0};
    struct confined_git job = {
        .args = WORDS("diff-index", "--cached", "-z", "--ita-invisible-in-index", "HEAD")};
    bool is_own = !repo->in_place && !follower->before->behind && *repo->base_id;
    int r = (pending->len > 0 || is_own) && *follower->head.id
                ? live_ask(repo, false, job, span_of(""), &listing, follower->err)
                : 0;
    if (r < 0) {
        return r == -EBADMSG && pending->len == 0 ? 0 : r;
    }
    struct map moving = {0};
    int compared = is_own && listing.len > 0 ? list_moving(follower, &moving) : 0;
    if (compared < 0) {
        return compared;
    }
    struct reader in = reader_of(buf_span(&listing));
    for (const char *record, *path; read_string(&in, &record) && read_string(&in, &path);) {
        struct strings words = strings_split(follower->arena, record, " ");
        if (words.len != 5) {
            continue;
        }
        /* A submodule follows the host by itself. */
        bool stays = compared && !map_get(&moving, span_of(path)) &&
                     !str_equal(words.items[1], "160000") && !str_equal(words.items[4], "U");
        if (stays ||
            map_get(pending, span_of(path_join(follower->arena, repo->repository.prefix, path)))) {
            buf_printf(out, "%s %s\t", words.items[1], words.items[3]);
            buf_add_string(out, path);
        }
    }
    return 0;
}

static void keep_only_stash(struct private_repo *repo)
{
    struct refs stash = {0};
    list_each (ref, repo->clean_refs) {
        if (str_equal(ref->name, "refs/stash")) {
            list_add(repo->workspace->arena, stash, *ref);
        }
    }
    repo->clean_refs = stash;
}

int live_follow(struct private_repo *repo, const struct private_repo *before,
                const struct map *pending, bool head_differs, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO(follower_clear) struct follower follower = {repo, before, &arena, .err = err};
    AUTO_BUF struct buf staged = {0};
    bool checks_out = head_differs || before->behind || repo->in_place ||
                      !str_equal(before->head_ref, repo->head_ref) ||
                      !str_equal(before->base_id, repo->base_id);
    if (read_refs(&follower) < 0 || copy_packs(&follower) < 0 ||
        add_cut(&follower, repo->base_id) < 0 ||
        (checks_out && read_staged(&follower, pending, &staged) < 0)) {
        return error_code(err);
    }
    const char *branch =
        update_branch_follows(repo, before, &follower.head) ? follower.head.name : repo->head_ref;
    plan_refs(&follower, false);
    plan_remote(&follower);
    if (checks_out) {
        plan_branch(&follower, repo->head_ref);
    }
    if (checks_out && !str_equal(branch, repo->head_ref)) {
        plan_branch(&follower, branch);
    }
    int r = move_refs(&follower);
    if (takes_all(repo)) {
        keep_only_stash(repo);
    }
    if (r < 0 || !checks_out) {
        return r;
    }
    if (move_head(&follower, branch, repo->base_id) < 0 || copy_in(&follower, "index") < 0) {
        return error_code(err);
    }
    return staged.len
               ? change(&follower, WORDS("update-index", "-z", "--index-info"), buf_span(&staged))
               : 0;
}

int live_fetch(const struct private_repo *repo, const char *tip, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO(follower_clear) struct follower follower = {repo, repo, &arena, .err = err};
    if (read_refs(&follower) < 0 || copy_packs(&follower) < 0 || add_cut(&follower, tip) < 0) {
        return error_code(err);
    }
    plan_remote(&follower);
    return move_refs(&follower);
}

int live_move_refs(const struct private_repo *repo, const struct private_repo *before,
                   const struct live_refs *refs, struct ref head, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO(follower_clear)
    struct follower follower = {repo, before, &arena, refs->head, refs->refs, .err = err};
    const char *given = refs_find(&refs->refs, repo->head_ref);
    plan_refs(&follower, true);
    if (!str_equal(head.name, repo->head_ref) && *repo->base_id &&
        (!given || strings_contain(&repo->tips, given) ||
         refs_hold(&before->refs, repo->head_ref, given))) {
        plan_branch(&follower, repo->head_ref);
    }
    if (*head.name && *head.id && !refs_hold(&refs->refs, head.name, head.id)) {
        buf_printf(&follower.moves, "update %s %s\n", head.name, head.id);
    }
    if (move_refs(&follower) < 0 || move_head(&follower, head.name, head.id) < 0) {
        return error_code(err);
    }
    /* The branch that was checked out can follow the host's only now. */
    const char *left = refs->head.name;
    const char *moved = refs_find(&repo->refs, left);
    return moved && !str_equal(left, head.name) && refs_hold(&before->refs, left, refs->head.id)
               ? change(&follower, WORDS("update-ref", "--no-deref", "-m", REASON, left, moved),
                        span_of(""))
               : 0;
}
