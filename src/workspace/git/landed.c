/* Keeps landed.json. Runs in ringfort-workspace. No sandbox can see that file. */
#include "workspace/git/landed.h"

#include "lib/base/path.h"

#define LANDED_FILE "landed.json"

json_t *landed_to_json(const struct landed_list *list)
{
    json_t *array = json_array();
    list_each (landed, *list) {
        json_t *commits = json_array();
        json_t *branches = json_array();
        list_each (commit, landed->commits) {
            json_array_append_new(commits, json_pack("[o s s b]", json_name(commit->inner),
                                                     commit->form, commit->id, commit->is_dropped));
        }
        list_each (branch, landed->branches) {
            json_array_append_new(branches,
                                  json_pack("[o o s s s b]", json_name(branch->ref),
                                            json_name(branch->source), branch->tip, branch->id,
                                            branch->given, branch->has_edits));
        }
        json_array_append_new(
            array, json_pack("{sI so ss so so so}", "serial", (json_int_t)landed->serial, "prefix",
                             json_name(landed->prefix), "baseline", landed->baseline, "commits",
                             commits, "branches", branches, "saved", json_names(&landed->saved)));
    }
    return array;
}

static struct landed read_landed(struct arena *arena, const json_t *object)
{
    struct landed landed = {json_get_number(object, "serial"),
                            json_get_name(arena, json_object_get(object, "prefix")),
                            .baseline = json_get_name(arena, json_object_get(object, "baseline"))};
    landed.saved = json_get_names(arena, json_object_get(object, "saved"));
    const json_t *commits = json_object_get(object, "commits");
    const json_t *branches = json_object_get(object, "branches");
    json_each (i, row, commits) {
        struct strings words = json_get_names(arena, row);
        if (words.len == 4) {
            list_add(arena, landed.commits,
                     {words.items[0], words.items[1], words.items[2],
                      json_is_true(json_array_get(row, 3))});
        }
    }
    json_each (i, row, branches) {
        struct strings words = json_get_names(arena, row);
        if (words.len == 6) {
            list_add(arena, landed.branches,
                     {words.items[0], words.items[1], words.items[2], words.items[3],
                      words.items[4], json_is_true(json_array_get(row, 5))});
        }
    }
    return landed;
}

struct landed_list landed_from_json(struct arena *arena, const json_t *array)
{
    struct landed_list list = {0};
    json_each (i, object, array) {
        list_add(arena, list, read_landed(arena, object));
    }
    return list;
}

struct strings landed_saved_paths(const struct private_repo *repo, const struct landed_list *list)
{
    struct strings paths = {0};
    /* A sync that was cut short may have moved `head_id` on, and not yet the baseline. */
    bool is_unsure = exists_beneath(repo->workspace->fd, SYNC_MARK);
    list_each (landed, *list) {
        list_each (branch, landed->branches) {
            if (is_unsure || str_equal(branch->given, repo->head_id)) {
                strings_extend(repo->workspace->arena, &paths, landed->saved.items);
            }
        }
    }
    strings_sort(&paths);
    return paths;
}

int landed_load(const struct private_repo *repo, struct landed_list *out_list, struct error *err)
{
    const struct workspace *workspace = repo->workspace;
    const char *file = path_join(workspace->arena, repo->folder, LANDED_FILE);
    AUTO_JSON json_t *record = NULL;
    int r = stored_load(workspace->fd, file, &record);
    if (r < 0 && r != -ENOENT) {
        return stored_error(r, workspace->path, file, err);
    }
    *out_list = landed_from_json(workspace->arena, json_object_get(record, "applies"));
    return 0;
}

/* Each commit of `changed` is applied as the newest of `list` has it, or not at all. */
static void update_applied(struct private_repo *repo, const struct landed_list *list,
                           const struct landed *changed)
{
    struct arena *arena = repo->workspace->arena;
    struct map open = {0};
    struct map done = {0};
    struct refs applied = {0};
    list_each (commit, changed->commits) {
        map_put(arena, &open, span_of(commit->inner), commit);
    }
    list_each (ref, repo->applied) {
        if (!map_get(&open, span_of(ref->name))) {
            list_add(arena, applied, *ref);
        }
    }
    list_each (landed, *list) {
        list_each (commit, landed->commits) {
            struct span key = span_of(commit->inner);
            if (map_get(&open, key) && !map_get(&done, key)) {
                map_put(arena, &done, key, commit);
                list_add(arena, applied, {commit->inner, commit->id});
            }
        }
    }
    repo->applied = applied;
}

static int change(struct private_repo *repo, const struct landed *changed, bool adds,
                  struct error *err)
{
    const struct workspace *workspace = repo->workspace;
    struct landed_list old;
    struct landed_list list = {0};
    if (landed_load(repo, &old, err) < 0) {
        return error_code(err);
    }
    if (adds) {
        list_add(workspace->arena, list, *changed);
    }
    list_each (landed, old) {
        if (landed->serial != changed->serial) {
            list_add(workspace->arena, list, *landed);
        }
    }
    AUTO_JSON json_t *record = json_pack("{so}", "applies", landed_to_json(&list));
    int r = stored_save(workspace->fd, path_join(workspace->arena, repo->folder, LANDED_FILE),
                        record, true);
    if (r < 0) {
        return error_cause(err, r, "cannot write to %s", workspace->path);
    }
    update_applied(repo, &list, changed);
    return private_repo_save(repo, err);
}

int landed_add(struct private_repo *repo, const struct landed *landed, struct error *err)
{
    return change(repo, landed, true, err);
}

int landed_remove(struct private_repo *repo, const struct landed *landed, struct error *err)
{
    return change(repo, landed, false, err);
}

struct strings landed_tips_of(const struct private_repo *repo, const char *source)
{
    struct landed_list list = {0};
    struct strings tips = {0};
    struct error ignored;
    best_effort(repo->applied.len == 0 || landed_load(repo, &list, &ignored));
    list_each (landed, list) {
        list_each (branch, landed->branches) {
            list_each (commit, landed->commits) {
                if (str_equal(branch->source, source) && str_equal(branch->tip, commit->form) &&
                    refs_find(&repo->applied, commit->inner)) {
                    strings_add(repo->workspace->arena, &tips, commit->inner);
                }
            }
        }
    }
    return tips;
}
