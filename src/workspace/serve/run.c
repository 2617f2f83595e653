/* The verbs of a run. Runs in ringfort-workspace. */
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/copy/mount_points.h"
#include "workspace/review/ignored.h"
#include "workspace/seed/seed.h"
#include "workspace/serve/session.h"
#include "workspace/store/trash.h"

static void describe_repos(const struct workspace *own, const struct private_repos *repos,
                           struct tree_mounts *tree)
{
    list_each (repo, *repos) {
        const char *folder = path_beneath(repo->workspace->path, own->path);
        struct repo_mounts mounts = {repo->repository.prefix,
                                     path_join(own->arena, folder, repo->live),
                                     .place = private_repo_place(repo, "git")};
        private_repo_add_mounts(repo, &mounts.parts);
        list_add(own->arena, tree->repos, mounts);
    }
}

static struct tree_mounts describe_tree(const struct workspace *own, const struct in_place *place)
{
    struct tree_mounts tree = {(place->workspace ? place->workspace : own)->project.path,
                               place->read_only, .hidden = place->hidden};
    describe_repos(own, &place->repos, &tree);
    return tree;
}

int serve_prepare(struct helper_session *session, UNUSED const void *request, void *answer,
                  struct error *err)
{
    struct prepared_run *prepared = answer;
    struct workspace *workspace = &session->workspace;
    struct workspace_run *run = &session->run;
    *prepared =
        (struct prepared_run){workspace->name, run_was_killed(workspace), .project.path = ""};
    if (prepared->was_killed) {
        return 0;
    }
    if (!session->given.sandbox && !str_equal(workspace->name, SANDBOX_DEFAULT_NAME)) {
        notify(workspace->notifier, "the default sandbox is in use, so this run has its own: %s",
               workspace->name);
    }
    if (trash_recover(workspace, err) < 0 || run_prepare(run, session->given.home, err) < 0) {
        return error_code(err);
    }
    prepared->hide = workspace->hide;
    prepared->project = describe_tree(workspace, &run->place);
    describe_repos(workspace, &session->review.repos, &prepared->project);
    list_each (grant, run->place.grants) {
        list_add(workspace->arena, prepared->grants, describe_tree(workspace, grant));
    }
    return 0;
}

int serve_is_outdated(struct helper_session *session, const void *request, void *answer,
                      UNUSED struct error *err)
{
    const struct seed_request *asked = request;
    *(bool *)answer = asked->seeds.len > 0 &&
                      seed_is_outdated(&session->workspace, asked->home, asked->seeds.items);
    return 0;
}

int serve_seed(struct helper_session *session, const void *request, void *answer, struct error *err)
{
    const struct seed_request *asked = request;
    session->seeds = session->seeds.len > 0 ? session->seeds : asked->seeds;
    return seeds_carry_out(&session->workspace, session->given.home, asked, session->attached,
                           answer, err);
}

int serve_begin(struct helper_session *session, const void *request, UNUSED void *answer,
                struct error *err)
{
    session->run.start = *(const struct run_start *)request;
    session->run.began_ns = clock_ns(CLOCK_REALTIME_COARSE);
    return run_begin(&session->run, err);
}

/* Returns whether there are any. */
static bool tell_of_files_beside(const struct workspace_run *run, const struct seeds *seeds)
{
    const struct workspace *workspace = run->workspace;
    struct arena *arena = workspace->arena;
    struct strings found = run_find_beside(run, seeds);
    for (size_t i = 0; i < found.len;) {
        const char *folder = path_parent(arena, found.items[i]);
        struct strings names = {0};
        for (; i < found.len && str_equal(path_parent(arena, found.items[i]), folder); i++) {
            strings_add(arena, &names, path_name(found.items[i]));
        }
        notify(workspace->notifier,
               "written outside the project, and so not to be applied: %s, kept in %s/%s",
               text_some_of(arena, names), workspace->path, folder);
    }
    return found.len > 0;
}

int serve_conclude(struct helper_session *session, const void *request, void *answer,
                   struct error *err)
{
    struct run_end *end = answer;
    session->run.exit_code = *(const uint8_t *)request;
    /* Review would count them as work. */
    mount_points_remove(&session->workspace);
    seeds_conclude(&session->workspace, &session->seeds);
    if (!session->run.settings.quiet) {
        const struct run_side *first = session->run.start.sides.items;
        end->wrote_beside = tell_of_files_beside(&session->run, &session->seeds);
        end->conversation = first && first->home
                                ? seeds_find_conversation(&session->workspace, first->home,
                                                          &session->seeds, session->run.began_ns)
                                : NULL;
    }
    int r = run_conclude(&session->run, err);
    end->reviewed = r > 0;
    if (end->reviewed && ignored_add_moves(&session->review, false, err) < 0) {
        notify(session->alarm, "%s", err->what);
    }
    if (end->reviewed) {
        end->report = report_of(session, true);
    }
    return MIN(r, 0);
}
