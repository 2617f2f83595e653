/* Puts the sandbox's home at the real home's path, gives it and the copy their other names, and
 * lists what must be in the home for the mounts that lie in it. Runs in ringfort, and reads nothing
 * in that home. */
#include "plan/sandbox/draft.h"

#include "lib/base/path.h"

/* In the home: what the sandbox has around a project that lies elsewhere. */
#define PARENT_FOLDER ".ringfort-parent"

static void add_kept(struct sandbox_draft *draft, const char *target, const char *name)
{
    struct layout *layout = &draft->plan.layout;
    layout_add(layout,
               (struct mount){MOUNT_WRITE, target, path_join(layout->arena, draft->plan.home, name),
                              .owned = true, .ours = true});
}

/* Java, ssh and `~sandbox` take the home from there. */
static void add_passwd(struct sandbox_draft *draft)
{
    struct arena *arena = draft->plan.layout.arena;
    const char *file = arena_printf(arena, "%s.passwd", draft->plan.home);
    const char *shell = draft->in.image ? draft->in.image->shell : sandbox_shell();
    draft_add_seed(draft, SEED_OWN_FILE, path_beneath(file, draft->in.work->workspace.path),
                   layout_passwd(arena, draft->home_inside, shell));
    layout_add(&draft->plan.layout, (struct mount){MOUNT_READ, "/etc/passwd", .source = file});
}

int draft_add_home(struct sandbox_draft *draft, UNUSED struct error *err)
{
    add_kept(draft, draft->home_inside, "");
    if (!str_equal(draft->home_inside, SANDBOX_HOME) && !strpbrk(draft->home_inside, ":\n")) {
        add_passwd(draft);
    }
    return 0;
}

/* So that `git worktree add ../other` works wherever the project is. */
void draft_add_parent(struct sandbox_draft *draft)
{
    const char *parent = path_parent(draft->plan.layout.arena, draft->project_inside);
    const struct mount *cover = layout_cover(&draft->plan.layout, parent);
    if (str_equal(parent, "/") || str_equal(parent, SANDBOX_OWN) ||
        (draft->in.image && image_mode_of(draft->in.image, parent))) {
        return;
    }
    if (!cover || (cover->kind == MOUNT_SCRATCH && !str_equal(cover->target, parent))) {
        draft_add_seed(draft, SEED_HOME_FOLDER, PARENT_FOLDER, "");
        add_kept(draft, parent, PARENT_FOLDER);
    }
}

/* Whether an entry lies at `place` or beneath it, or a link on the way to it. */
static bool is_taken(const struct layout *layout, const char *place)
{
    list_each (mount, layout->mounts) {
        if (path_is_within(mount->target, place) ||
            (mount->kind == MOUNT_LINK && path_is_within(place, mount->target))) {
            return true;
        }
    }
    return false;
}

static void add_link(struct layout *layout, const char *place, const char *text)
{
    if (!is_taken(layout, place)) {
        layout_add(layout, (struct mount){MOUNT_LINK, place, text, .optional = true});
    }
}

/* The links by which the person's shell names the home and the current folder. */
static void add_shells_links(struct sandbox_draft *draft, const char *variable, const char *real)
{
    struct layout *layout = &draft->plan.layout;
    const char *spelled = getenv(variable);
    const char *found;
    struct strings links = {0};
    if (spelled && *spelled == '/' && !str_equal(spelled, real) &&
        path_resolve(layout->arena, path_clean(layout->arena, "/", spelled), &links, &found) == 0 &&
        str_equal(found, real)) {
        list_each (link, links) {
            const char *text;
            if (read_link(layout->arena, AT_FDCWD, *link, &text) == 0) {
                add_link(layout, *link, text);
            }
        }
    }
}

/* Where the home is /sandbox, ~/NAME still leads to a granted path of the person's home. */
static void link_grants_from_home(struct sandbox_draft *draft)
{
    struct layout *layout = &draft->plan.layout;
    const char *home = draft->in.context->places.home;
    struct strings names = {0};
    list_each (rule, draft->in.policy->files) {
        const char *name = path_beneath(rule->path, home);
        if (rule->access != FILE_DENY && name && *name) {
            strings_add(layout->arena, &names, name);
        }
    }
    strings_sort(&names);
    list_each (name, names) {
        const char *place = path_join(layout->arena, SANDBOX_HOME, *name);
        if (!path_is_within(place, draft->project_inside)) {
            add_link(layout, place, path_join(layout->arena, home, *name));
        }
    }
}

/* Whether ~/NAME has to be a folder, as on the way to ~/app/app. */
static bool is_needed_as_folder(const struct sandbox_draft *draft, const char *name)
{
    const char *place = path_join(draft->plan.layout.arena, draft->home_inside, name);
    if (str_equal(place, draft->project_inside)) {
        return false;
    }
    list_each (mount, draft->plan.layout.mounts) {
        if (path_is_within(mount->target, place) &&
            (mount->kind != MOUNT_LINK || !str_equal(mount->target, place))) {
            return true;
        }
    }
    list_each (seed, draft->plan.seeds) {
        if (seed->kind >= SEED_FIRST_FILE && path_is_within(seed->path, name)) {
            return true;
        }
    }
    return false;
}

/* Only what is the sandbox's own: the covers of a grant are kept up at one place. */
static void mount_copy_again(struct sandbox_draft *draft, const char *alias)
{
    struct layout *layout = &draft->plan.layout;
    for (size_t i = 0, count = layout->mounts.len; i < count; i++) {
        struct mount mount = layout->mounts.items[i];
        const char *rest = path_beneath(mount.target, draft->project_inside);
        if (rest && (mount.kind == MOUNT_READ || mount.kind == MOUNT_WRITE) &&
            path_is_within(mount.source, draft->in.work->workspace.path)) {
            mount.target = path_join(layout->arena, alias, rest);
            layout_add(layout, mount);
        }
    }
}

/* /sandbox and /sandbox/NAME are links where they can be, since a link shows all the mounts beneath
 * what it names. */
static void add_fixed_names(struct sandbox_draft *draft)
{
    struct layout *layout = &draft->plan.layout;
    const char *name = draft->in.work->workspace.project.name;
    const char *alias = path_join(layout->arena, SANDBOX_HOME, name);
    bool on_copy = draft->in.policy->mode != MODE_IN_PLACE;
    bool needs_mount = on_copy && is_needed_as_folder(draft, name);
    if (str_equal(draft->project_inside, SANDBOX_HOME)) {
        return;
    }
    if (needs_mount && !is_taken(layout, alias)) {
        mount_copy_again(draft, alias);
    } else if (on_copy) {
        add_link(layout, path_join(layout->arena, draft->home_inside, name), draft->project_inside);
    }
    if (str_equal(draft->home_inside, SANDBOX_HOME)) {
        link_grants_from_home(draft);
    } else if (is_taken(layout, SANDBOX_HOME)) {
        add_kept(draft, SANDBOX_HOME, "");
    } else {
        layout_add(layout, (struct mount){MOUNT_LINK, SANDBOX_HOME, .source = draft->home_inside});
    }
}

int draft_add_other_names(struct sandbox_draft *draft, UNUSED struct error *err)
{
    const struct workspace *workspace = &draft->in.work->workspace;
    const struct project *project = &workspace->project;
    struct layout *layout = &draft->plan.layout;
    add_shells_links(draft, "HOME", draft->in.context->places.home);
    if (draft->without_project) {
        add_link(layout, SANDBOX_HOME, draft->home_inside);
        return 0;
    }
    add_shells_links(draft, "PWD", path_join(layout->arena, project->path, project->subfolder));
    add_fixed_names(draft);
    /* A work tree or a virtual environment names the project where it was then. */
    struct strings places = seed_read_places(layout->arena, workspace->path);
    list_each (place, places) {
        if (!str_equal(*place, draft->project_inside) && !file_exists(*place)) {
            add_link(layout, *place, draft->project_inside);
        }
    }
    if (!strings_contain(&places, draft->project_inside)) {
        const struct mount *around =
            layout_cover(layout, path_parent(layout->arena, draft->project_inside));
        draft_add_seed(draft, SEED_PLACE, SEED_PLACES_FILE, draft->project_inside);
        if (around && around->kind == MOUNT_SCRATCH && !draft->plan.side) {
            notify(draft->in.context->notifier,
                   "what is written beside the project is in %s, and goes when a run ends",
                   around->target);
        }
    }
    return 0;
}

/* Where this place is in the stored home, from its top; NULL if it is not there. */
static const char *in_stored_home(const struct sandbox_draft *draft, const char *place)
{
    const struct layout *layout = &draft->plan.layout;
    const struct mount *cover = layout_cover(layout, place);
    const char *top = cover && cover->ours ? path_beneath(cover->source, draft->plan.home) : NULL;
    return top ? path_join(layout->arena, top, path_beneath(place, cover->target)) : NULL;
}

static int compare_seeds(const void *a, const void *b)
{
    return path_compare(((const struct seed *)a)->path, ((const struct seed *)b)->path);
}

static void add_point(const struct sandbox_draft *draft, const struct mount *mount,
                      struct seeds *points, struct strings *pinned)
{
    struct arena *arena = draft->plan.layout.arena;
    const char *folder = in_stored_home(draft, path_parent(arena, mount->target));
    mode_t type = folder ? layout_point_type(mount) : 0;
    if (!type) {
        return;
    }
    seeds_add(arena, points,
              S_ISLNK(type)   ? SEED_HOME_LINK
              : S_ISREG(type) ? SEED_HOME_FILE
                              : SEED_HOME_FOLDER,
              path_join(arena, folder, path_name(mount->target)),
              S_ISLNK(type) ? mount->source : "");
    for (; *folder; folder = path_parent(arena, folder)) {
        seeds_add(arena, points, SEED_HOME_FOLDER, folder, "");
        if (!S_ISLNK(type)) {
            strings_add(arena, pinned, path_join(arena, draft->plan.home, folder));
        }
    }
}

/* A file that would lie under a mount or behind a link is not written. */
static bool is_covered(const struct sandbox_draft *draft, const struct seed *seed,
                       const struct seeds *points)
{
    list_each (point, *points) {
        if (point->kind == SEED_HOME_LINK && path_is_within(seed->path, point->path)) {
            return true;
        }
    }
    return !in_stored_home(draft,
                           path_join(draft->plan.layout.arena, draft->home_inside, seed->path));
}

/* Renaming a folder on the way would take a mount from under the path by which it is covered again,
 * and by which rules name a program. So those folders are pinned. */
int draft_add_mount_points(struct sandbox_draft *draft, UNUSED struct error *err)
{
    struct layout *layout = &draft->plan.layout;
    struct seeds points = {0};
    struct seeds seeds = {0};
    struct strings pinned = {0};
    list_each (mount, layout->mounts) {
        add_point(draft, mount, &points, &pinned);
    }
    list_sort(points, compare_seeds);
    list_each (seed, draft->plan.seeds) {
        if (seed->kind < SEED_DEFAULT_FILE || seed->kind == SEED_NOT_COPIED || seed->is_local ||
            !is_covered(draft, seed, &points)) {
            list_add(layout->arena, seeds, *seed);
        }
    }
    list_each (point, points) {
        if (point == points.items || compare_seeds(point, point - 1) != 0) {
            list_add(layout->arena, seeds, *point);
        }
    }
    draft->plan.seeds = seeds;
    strings_sort(&pinned);
    layout_pin(layout, &pinned);
    return 0;
}
