/* Mounts the project, its private repositories and the grants. Runs in ringfort. */
#include "plan/sandbox/draft.h"

#include "lib/base/path.h"

#include "plan/mounts/grants.h"

#define PASTED_FOLDER "pasted" /* in the sandbox's folder */

static void add_live_repository(struct sandbox_draft *draft, const struct work_repo *repo,
                                const char *target, bool writable)
{
    struct layout *layout = &draft->plan.layout;
    layout_add(layout, (struct mount){writable ? MOUNT_WRITE : MOUNT_READ, target, repo->live,
                                      .owned = true, .ours = true});
    bool is_dry = draft->in.work->dry; /* it shows those that a run would make first */
    list_each (part, repo->parts) {
        layout_add(layout, (struct mount){part->source ? MOUNT_READ : MOUNT_FOLDER, part->target,
                                          part->source, .optional = !is_dry, .owned = true});
    }
    /* A work tree that the sandbox makes in /tmp is taken from there when the run has ended. */
    draft->plan.restorable = true;
}

/* The folders on the way are pinned, or a rename would leave the mount point behind as work. */
static int add_point(struct sandbox_draft *draft, const char *copy, const char *path, mode_t type,
                     struct strings *pinned, struct error *err)
{
    struct arena *arena = draft->plan.layout.arena;
    const char *folder = path_parent(arena, path);
    const char *point = path_join(arena, copy, path);
    struct stat st;
    if (*folder) {
        strings_add(arena, pinned, path_join(arena, copy, folder));
        if (add_point(draft, copy, folder, S_IFDIR, pinned, err) < 0) {
            return error_code(err);
        }
    }
    if (lstat(point, &st) < 0) {
        draft_add_seed(draft, S_ISDIR(type) ? SEED_MOUNT_POINT : SEED_MOUNT_FILE,
                       path_beneath(point, draft->in.work->workspace.path), "");
    } else if (S_ISLNK(st.st_mode) || S_ISDIR(st.st_mode) != S_ISDIR(type)) {
        error_fill(err, -EEXIST, false, "the copy has a %s at %s, where a grant needs a %s",
                   S_ISLNK(st.st_mode) ? "link"
                   : S_ISDIR(type)     ? "file"
                                       : "folder",
                   path, S_ISDIR(type) ? "folder" : "file");
        return error_remedy(err, "move it in a run without that grant, or use another --name");
    }
    return 0;
}

/* A read grant of a path in the project lies on the copy, which may lack that path. */
static int add_points_in_copy(struct sandbox_draft *draft, const char *place, const char *copy,
                              struct error *err)
{
    struct layout *layout = &draft->plan.layout;
    struct strings pinned = {0};
    list_each (mount, layout->mounts) {
        const char *rest = path_beneath(mount->target, place);
        if (!rest || !*rest || mount->kind >= MOUNT_FOLDER ||
            !str_equal(layout_cover(layout, path_parent(layout->arena, mount->target))->target,
                       place)) {
            continue;
        }
        mode_t type = layout_point_type(mount);
        if (type && add_point(draft, copy, rest, type, &pinned, err) < 0) {
            return error_code(err);
        }
    }
    layout_pin(layout, &pinned);
    return 0;
}

/* Mounts the folder `copy` at `place`, with its repositories. After the grants, so that it lies on
 * whatever they show or hide of the real one. */
static int add_copy(struct sandbox_draft *draft, const char *place, const char *copy,
                    const struct work_tree *tree, struct error *err)
{
    struct layout *layout = &draft->plan.layout;
    bool writable = draft->in.policy->mode != MODE_READ_ONLY;
    layout_add(layout,
               (struct mount){writable ? MOUNT_WRITE : MOUNT_READ, place, copy, .owned = true});
    int r = add_points_in_copy(draft, place, copy, err);
    list_each (repo, tree->repos) {
        add_live_repository(draft, repo,
                            *repo->repository.prefix ? repo->place
                                                     : path_join(layout->arena, place, ".git"),
                            writable);
    }
    return r;
}

static int add_other_copies(struct sandbox_draft *draft, struct error *err)
{
    struct layout *layout = &draft->plan.layout;
    list_each (other, draft->in.work->also) {
        const struct workspace *workspace = &(*other)->workspace;
        if (add_copy(draft, layout_place(layout->arena, workspace->project.path),
                     path_join(layout->arena, workspace->path, WORK_FOLDER), &(*other)->project,
                     err) < 0) {
            return error_code(err);
        }
    }
    list_each (rule, draft->in.policy->also) {
        struct strings links = {0};
        const char *real;
        best_effort(path_resolve(layout->arena, rule->path, &links, &real));
        layout_show_links(layout, &links);
    }
    return 0;
}

static void add_private_repository(struct sandbox_draft *draft, const struct work_repo *repo,
                                   bool in_grant)
{
    struct layout *layout = &draft->plan.layout;
    struct arena *arena = layout->arena;
    const struct repository *real = &repo->repository;
    if (real->by_pointer) {
        grants_make_read_only(layout, path_join(arena, real->work_tree, ".git"));
    }
    if (!str_equal(real->common_dir, real->git_dir)) {
        grants_make_read_only(layout, real->common_dir);
    }
    struct strings siblings = repository_siblings(arena, real);
    for (size_t i = 0; !in_grant && i < siblings.len; i += 2) {
        if (!path_is_within(real->work_tree, siblings.items[i])) {
            grants_make_read_only(layout, siblings.items[i]);
        }
    }
    grants_pin_parents(layout, real->git_dir);
    add_live_repository(draft, repo, layout_place(arena, real->git_dir), true);
}

/* After the grants, so that none of them opens these again. */
static void protect_in_place(struct sandbox_draft *draft, const struct work_tree *place)
{
    struct layout *layout = &draft->plan.layout;
    const char *top = place->path;
    draft->plan.restorable |= place->read_only.len + place->hidden.len > 0;
    list_each (path, place->read_only) {
        grants_make_read_only(layout, path_join(layout->arena, top, *path));
    }
    list_each (path, place->hidden) {
        const char *real = path_join(layout->arena, top, *path);
        grants_pin_parents(layout, real);
        layout_hide(layout, real);
    }
    list_each (repo, place->repos) {
        /* Of a split's two sides, only one may have the grant. */
        if ((!place->is_grant && !draft->without_project) ||
            layout_shown_by(layout, repo->repository.git_dir)) {
            add_private_repository(draft, repo, place->is_grant);
        }
    }
}

static int check_in_place_grants(const struct sandbox_draft *draft, struct error *err)
{
    list_each (rule, draft->in.policy->files) {
        const char *real = path_real(draft->in.policy->arena, rule->path);
        list_each (repo, draft->in.work->project.repos) {
            if (draft->in.work->project.in_place && rule->access == FILE_WRITE &&
                path_is_within(real, repo->repository.common_dir)) {
                error_fill(err, -EPERM, false,
                           "%s (%s) is in the real git directory, which is never writable",
                           rule->path, rule->origin);
                return error_remedy(err, "remove it; commits are synced back when the run ends");
            }
        }
    }
    return 0;
}

static int add_sockets(struct sandbox_draft *draft, const struct grant_context *context,
                       struct error *err)
{
    struct arena *arena = draft->plan.layout.arena;
    list_each (rule, draft->in.policy->sockets) {
        const char *name = arena_printf(arena, "%s%s%zu", draft->plan.side ?: "",
                                        draft->plan.side ? "-" : "", draft->plan.sockets.len);
        const char *ours = arena_printf(arena, "%s/" PLAN_SOCKETS_FOLDER "/%s",
                                        draft->in.work->workspace.path, name);
        struct socket_grant grant;
        int r = grants_add_socket(&draft->plan.layout, draft->in.policy, rule, ours, context,
                                  &grant, err);
        if (r < 0) {
            return r;
        }
        if (r > 0) {
            draft->plan.restorable |= grant.folder_shown;
            list_add(arena, draft->plan.sockets,
                     {name, grant.real, grant.origin, grant.folder_shown});
        }
    }
    return 0;
}

/* Only an agent takes a pasted path for an image. A shell would take it for the file. */
static void add_pasted(struct sandbox_draft *draft)
{
    struct layout *layout = &draft->plan.layout;
    if (draft->in.work->agent && !draft->plan.server &&
        (draft->in.work->held || (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)))) {
        draft_add_seed(draft, SEED_SCRATCH, PASTED_FOLDER, "");
        layout_add(layout, (struct mount){MOUNT_READ, SANDBOX_PASTED,
                                          path_join(layout->arena, draft->in.work->workspace.path,
                                                    PASTED_FOLDER),
                                          .owned = true});
    }
}

static int add_work(struct sandbox_draft *draft, struct error *err)
{
    draft_add_parent(draft);
    if (draft->in.policy->mode != MODE_IN_PLACE &&
        add_copy(draft, draft->project_inside, draft->plan.copy, &draft->in.work->project, err) <
            0) {
        return error_code(err);
    }
    return add_other_copies(draft, err);
}

static bool shows_any_of(const struct layout *layout, const char *real)
{
    bool shown = layout_shown_by(layout, real) != NULL;
    list_each (mount, layout->mounts) {
        shown |= (mount->kind == MOUNT_READ || mount->kind == MOUNT_WRITE) &&
                 path_is_within(mount->source, real);
    }
    return shown;
}

int draft_add_files(struct sandbox_draft *draft, struct error *err)
{
    const struct places *places = &draft->in.context->places;
    struct layout *layout = &draft->plan.layout;
    bool in_place = draft->in.policy->mode == MODE_IN_PLACE;
    struct grant_context grants = {places->home, draft->in.work->workspace.project.path, in_place,
                                   .notifier = draft->in.context->notifier};
    strings_extend(layout->arena, &grants.secret, WORDS(places->state, places->config));
    grants.unwritable = places->unwritable;
    grants.also = draft->also;
    size_t first_of_host = layout->mounts.len;
    if (in_place && !draft->without_project) {
        layout_show(layout, grants.project, MOUNT_WRITE, true);
    }
    if (check_in_place_grants(draft, err) < 0 ||
        grants_add(layout, draft->in.policy, &grants, err) < 0 ||
        add_sockets(draft, &grants, err) < 0) {
        return error_code(err);
    }
    if (!draft->without_project && add_work(draft, err) < 0) {
        return error_code(err);
    }
    if (!grants_hide_sockets(layout, first_of_host, draft->in.host->landlock_abi)) {
        if (draft->plan.sockets.len > 0) {
            error_fill(err, -E2BIG, false,
                       "files.sockets cannot work: the granted paths are too large to search for "
                       "the host's other sockets, and this kernel's Landlock does not cover them");
            return error_remedy(err, "grant narrower paths");
        }
        draft->plan.no_unix_sockets = true;
        notify(draft->in.context->alarm,
               "Unix sockets are off inside: the granted paths are too large to search "
               "for the host's, and this kernel's Landlock does not cover them");
    }
    list_each (grant, draft->in.work->grants) {
        protect_in_place(draft, grant);
    }
    if (in_place && (!draft->without_project || shows_any_of(layout, grants.project))) {
        protect_in_place(draft, &draft->in.work->project);
    }
    add_pasted(draft);
    return 0;
}
