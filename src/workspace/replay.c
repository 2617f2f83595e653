/* Puts back into commits what the private repository lacked: the hidden files, and the parents of
 * a HEAD that was amended. Runs in the supervisor, on objects that have been checked. The same
 * commits always give the same ids. */
#include "workspace/harvest.h"

#include "base/path.h"

#define AUTHORSHIP "--format=%an %ae %at"

struct replay {
    struct harvest *harvest;
    struct arena *arena;
    struct git git;
    struct index_entries hidden;
    struct map host_ids;
};

static const char *host_id(const struct replay *replay, const char *inner)
{
    const char *id = map_get(&replay->host_ids, span_of(inner));
    return id ? id : inner;
}

static int list_tree(const struct replay *replay, const char *commit, bool hidden,
                     struct index_entries *out, struct error *err)
{
    struct index_entries all;
    if (index_list(&replay->git, WORDS("ls-tree", "-r", "-z", commit), &all, err) < 0) {
        return error_code(err);
    }
    list_each (entry, all) {
        if (mirror_hides(&replay->harvest->mirror, entry->path) == hidden) {
            list_add(replay->arena, *out, *entry);
        }
    }
    return 0;
}

static const char *describe(const struct git *git, const char *commit, const char *format,
                            struct error *err)
{
    return git_ask(git, WORDS("log", "-1", format, commit), span_of(""), err);
}

/* Inside, HEAD seems to have no parents, so an amended HEAD has none. It keeps its author and
 * date, which tells it from a root commit that was meant to be one. */
static const char *parents_of(const struct replay *replay, const char *commit, struct error *err)
{
    const struct mirror *mirror = &replay->harvest->mirror;
    const char *parents = describe(&replay->git, commit, "--format=%P", err);
    if (!parents || *parents) {
        return parents;
    }
    struct git host = git_of_host(replay->git.workspace, &mirror->repository);
    const char *author = describe(&replay->git, commit, AUTHORSHIP, err);
    const char *original = author ? describe(&host, mirror->head_id, AUTHORSHIP, err) : NULL;
    if (!original) {
        return NULL;
    }
    return str_equal(author, original) ? describe(&host, mirror->head_id, "--format=%P", err) : "";
}

static int replay_one(struct replay *replay, struct commit *commit, struct error *err)
{
    /* One commit's list of files can be large, so each has an arena of its own. */
    AUTO_ARENA struct arena arena = {0};
    struct workspace workspace = *replay->git.workspace;
    struct replay step = *replay;
    workspace.arena = step.arena = &arena;
    step.git.workspace = &workspace;

    struct index_entries entries = {0};
    const char *tree;
    const char *listed = parents_of(&step, commit->inner, err);
    if (!listed || list_tree(&step, commit->inner, false, &entries, err) < 0) {
        return error_code(err);
    }
    list_each (entry, replay->hidden) {
        list_add(&arena, entries, *entry);
    }
    list_sort(entries, index_compare);
    struct strings parents = strings_split(&arena, listed, " ");
    list_each (parent, parents) {
        *parent = host_id(replay, *parent);
    }
    const char *id =
        index_write(&step.git, &entries, replay->harvest->mirror.sha256, &tree, err) < 0
            ? NULL
            : commit_rewrite(&step.git, commit->inner, tree, &parents, err);
    if (!id) {
        return error_code(err);
    }
    commit->id = arena_strdup(replay->arena, id);
    map_put(replay->arena, &replay->host_ids, span_of(commit->inner), commit->id);
    return 0;
}

int replay_commits(struct harvest *harvest, struct error *err)
{
    const struct mirror *mirror = &harvest->mirror;
    struct replay replay = {harvest, mirror->workspace->arena, .git = harvest->incoming};
    bool has_root = false;
    list_each (commit, harvest->commits) {
        has_root |= commit->is_root;
    }
    if (str_equal(mirror->base_id, mirror->head_id) &&
        (!has_root || !*mirror->head_id || mirror->refs.len > 0)) {
        return 0;
    }
    map_put(replay.arena, &replay.host_ids, span_of(mirror->base_id), mirror->head_id);
    if (harvest->commits.len > 0 &&
        list_tree(&replay, mirror->head_id, true, &replay.hidden, err) < 0) {
        return error_code(err);
    }
    list_each (commit, harvest->commits) {
        if (replay_one(&replay, commit, err) < 0) {
            return error_code(err);
        }
    }
    harvest->head.id = harvest->head.object = host_id(&replay, harvest->head.inner);
    list_each (tip, harvest->tips) {
        tip->id = tip->object = host_id(&replay, tip->inner);
    }
    return 0;
}
