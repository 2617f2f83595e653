/* Before and after an in-place run. Runs in the supervisor. */
#include "workspace/inplace.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"

static const struct map no_pending_work;

/* An unfinished merge or rebase stays inside for the next run, unless it is being `abandoned`. */
static int settle_mirror(struct mirror *mirror, bool abandoned, struct error *err)
{
    struct workspace *workspace = mirror->workspace;
    const char *name = path_join(workspace->arena, mirror->repository.prefix, ".git");
    int64_t stamp = mirror->built ? mirror_live_stamps(mirror).all : 0;
    if (stamp == 0 || stamp == mirror->harvested) {
        return 0;
    }
    if (!abandoned && mirror_in_progress(mirror)) {
        notify(workspace->notifier,
               "a merge or rebase is under way in the sandbox's %s; it goes on in the next "
               "in-place run, and its commits come back when it is done",
               name);
        return 0;
    }
    struct harvest harvest;
    int r = harvest_take(mirror, &harvest, err);
    if (r == -EBADMSG) {
        const char *place = "";
        best_effort(workspace_keep(workspace, workspace->fd, mirror->live, "broken", &place));
        notify(workspace->notifier,
               "nothing is carried back from the sandbox's %s: %s; it is kept as %s", name,
               err->what, place);
        return 0;
    }
    if (r < 0 || carry_back(&harvest, abandoned, err) < 0) {
        error_prefix(err, "cannot carry the sandbox's commits back");
        return error_remedy(err, "they are safe, and the next in-place run tries again");
    }
    mirror->harvested = stamp;
    return mirror_save(mirror, err);
}

static int prepare_mirror(struct mirror *mirror, struct error *err)
{
    bool in_progress = mirror->built && mirror_in_progress(mirror);
    if (git_dir_in_progress(AT_FDCWD, mirror->repository.git_dir)) {
        notify(mirror->workspace->notifier,
               "a merge or rebase is under way on the host; the sandbox can "
               "edit the files, but you stage them and finish it");
    }
    if (in_progress) {
        int changed = mirror_renew(mirror, RENEW_NEVER, &no_pending_work, err);
        if (changed <= 0) {
            return changed;
        }
        notify(mirror->workspace->notifier,
               "the host's repository or the policy has changed, so the merge or rebase that was "
               "under way inside is given up");
    }
    if (settle_mirror(mirror, in_progress, err) < 0) {
        return error_code(err);
    }
    return mirror_renew(mirror, RENEW_IF_TOUCHED, &no_pending_work, err) < 0 ? error_code(err) : 0;
}

static int add_repository(struct in_place *place, const char *git_entry, struct error *err)
{
    struct workspace *workspace = place->workspace;
    struct arena *arena = workspace->arena;
    const char *prefix = path_parent(arena, git_entry);
    struct repository repository;
    struct mirror mirror;
    if (repository_locate(arena, &workspace->project, prefix, &repository) < 0) {
        struct stat st;
        bool is_link =
            stat_beneath(workspace->project.fd, git_entry, &st) == 0 && S_ISLNK(st.st_mode);
        strings_add(arena, is_link ? &place->read_only : &place->hidden, git_entry);
        return 0;
    }
    if (*prefix && !str_equal(repository.git_dir, repository.common_dir)) {
        strings_add(arena, &place->read_only, prefix); /* another work tree of some repository */
        return 0;
    }
    if (mirror_open(workspace, &repository, true, &mirror, err) < 0) {
        return error_code(err);
    }
    if (workspace->git == GIT_NONE) {
        strings_add(arena, &place->hidden, git_entry);
        if (settle_mirror(&mirror, mirror_in_progress(&mirror), err) < 0 ||
            mirror_withdraw(&mirror, err) < 0) {
            return error_code(err);
        }
    } else if (prepare_mirror(&mirror, err) < 0) {
        return error_code(err);
    } else {
        list_add(arena, place->mirrors, mirror);
    }
    strings_extend(arena, &place->git_paths, mirror.git_paths.items);
    return 0;
}

/* A protected link protects what it leads to, if that is in the project. */
static void protect(struct in_place *place, const char *path)
{
    struct workspace *workspace = place->workspace;
    struct arena *arena = workspace->arena;
    struct strings places = {0};
    const char *real = NULL;
    if (path_resolve(arena, path_join(arena, workspace->project.path, path), &places, &real) == 0) {
        strings_add(arena, &places, real);
    }
    list_each (step, places) {
        const char *inside = path_beneath(*step, workspace->project.path);
        if (inside && *inside && !has_git_component(inside)) {
            strings_add(arena, &place->read_only, inside);
        }
    }
}

int in_place_prepare(struct workspace *workspace, struct in_place *out_place, struct error *err)
{
    struct arena *arena = workspace->arena;
    struct in_place place = {workspace, .list = protected_builtin(arena)};
    struct survey survey;
    if (survey_take(workspace, &place.list, &survey, err) < 0) {
        return error_code(err);
    }
    place.hidden = survey.hidden;
    strings_sort(&survey.git_entries);
    list_each (entry, survey.git_entries) {
        if (add_repository(&place, *entry, err) < 0) {
            return error_code(err);
        }
    }
    strings_extend(arena, &survey.protected, place.git_paths.items);
    protected_add_git_paths(arena, &place.list, &place.git_paths);
    strings_extend(arena, &place.git_paths,
                   survey_add_targets(workspace, &survey, &place.list).items);
    list_each (path, survey.protected) {
        protect(&place, *path);
    }
    strings_sort(&place.read_only);
    strings_extend(arena, &place.known, place.read_only.items);
    strings_extend(arena, &place.known, place.hidden.items);
    strings_extend(arena, &place.known, survey.git_entries.items);
    strings_sort(&place.known);
    place.started_ns = clock_ns(CLOCK_REALTIME);
    *out_place = place;
    return 0;
}

struct strings in_place_changed_protected(const struct in_place *place)
{
    struct strings changed = {0};
    list_each (path, place->read_only) {
        struct stat st;
        if (stat_beneath(place->workspace->project.fd, *path, &st) == 0 && !S_ISDIR(st.st_mode) &&
            time_ns(st.st_ctim) > place->started_ns) {
            strings_add(place->workspace->arena, &changed, *path);
        }
    }
    return changed;
}

void in_place_describe(const struct in_place *place, json_t *run)
{
    json_object_set_new(run, "known", json_names(&place->known));
    json_object_set_new(run, "git_paths", json_names(&place->git_paths));
}

int in_place_resume(struct workspace *workspace, const json_t *run, struct in_place *out_place,
                    struct error *err)
{
    struct arena *arena = workspace->arena;
    struct in_place place = {workspace, .list = protected_builtin(arena)};
    git_await_writers(workspace);
    place.known = json_get_names(arena, json_object_get(run, "known"));
    place.git_paths = json_get_names(arena, json_object_get(run, "git_paths"));
    protected_add_git_paths(arena, &place.list, &place.git_paths);
    list_each (path, place.known) {
        struct repository repository;
        struct mirror mirror;
        if (!str_equal(path_name(*path), ".git") ||
            repository_locate(arena, &workspace->project, path_parent(arena, *path), &repository) <
                0) {
            continue;
        }
        if (mirror_open(workspace, &repository, true, &mirror, err) < 0) {
            return error_code(err);
        }
        list_add(arena, place.mirrors, mirror);
    }
    *out_place = place;
    return 0;
}

int in_place_finish(struct in_place *place, bool sweep, struct error *err)
{
    if (sweep && quarantine_sweep(place->workspace, &place->list, &place->known, -1, err) < 0) {
        return error_code(err);
    }
    list_each (mirror, place->mirrors) {
        if (settle_mirror(mirror, false, err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}
