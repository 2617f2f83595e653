/* Follows the protected links of the host's tree: a tool that reads one reads its target, so a
 * change there needs the same care. Runs in the supervisor, and never looks at the copy. */
#include "workspace/targets.h"

#include "base/path.h"
#include "base/tree.h"

struct search {
    const struct manifest *manifest;
    struct protected_paths *list;
    struct strings links;
};

/* What a link at `path` would stand for, or NULL if no tool follows it unasked. */
static const char *role_of(struct arena *arena, const struct protected_paths *list,
                           const char *path)
{
    const struct protected_path *entry = protected_find(list, span_of(path), true);
    return entry                     ? arena_strndup(arena, entry->what.data, entry->what.len)
           : has_git_component(path) ? "git hooks or settings"
                                     : protected_reason(arena, list, path, NULL);
}

static int visit(void *context, const struct tree_entry *entry)
{
    struct search *search = context;
    struct arena *arena = search->manifest->workspace->arena;
    if (entry->type == DT_LNK) {
        strings_add(arena, &search->links, arena_strdup(arena, entry->path));
    }
    if (entry->type != DT_DIR) {
        return TREE_SKIP;
    }
    bool enter = has_git_component(entry->path)
                     ? is_git_name(entry->name) || str_equal(entry->name, "hooks")
                     : map_get(&search->manifest->folders, span_of(entry->path)) ||
                           role_of(arena, search->list, entry->path);
    return enter ? TREE_ENTER : TREE_SKIP;
}

/* The person's tools cannot read it either. */
static int pass_over(void *context, const char *path, int code)
{
    (void)context;
    (void)path;
    (void)code;
    return 0;
}

static void add_target(const struct search *search, const char *link, const char *role)
{
    struct arena *arena = search->manifest->workspace->arena;
    const char *project = search->manifest->workspace->project.path;
    const char *real = path_join(arena, project, link);
    struct strings places = {0};
    best_effort(path_resolve(arena, real, &places, &real));
    strings_add(arena, &places, real);
    list_each (place, places) {
        const char *inside = path_beneath(*place, project);
        if (inside && *inside && !str_equal(inside, link)) {
            list_add(arena, *search->list, {span_of(inside), span_of(role), true});
        }
    }
}

void protected_add_targets(const struct manifest *manifest, struct protected_paths *list)
{
    const struct workspace *workspace = manifest->workspace;
    struct search search = {manifest, .list = list};
    best_effort(
        tree_walk(workspace->project.fd, "", &(struct tree_walker){visit, pass_over, &search}));
    /* A target may be a folder that holds further links. */
    for (size_t known = 0; known < list->len;) {
        known = list->len;
        list_each (link, search.links) {
            const char *role = *link ? role_of(workspace->arena, list, *link) : NULL;
            if (role) {
                add_target(&search, *link, role);
                *link = NULL;
            }
        }
    }
}
