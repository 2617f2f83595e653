/* The verbs that only look at a sandbox's work. Runs in ringfort-workspace. */
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/confine/pause.h"
#include "workspace/review/ignored.h"
#include "workspace/review/patch.h"
#include "workspace/review/snapshot.h"
#include "workspace/serve/session.h"
#include "workspace/watch/inplace.h"

static bool has_copy(const struct review *review)
{
    return review->manifest.workspace && review->manifest.work_fd >= 0;
}

static void add_pending(struct arena *arena, const struct fetch *fetch, struct work_report *report)
{
    const char *prefix = fetch->repo.repository.prefix;
    list_each (commit, fetch->commits) {
        if (commit->pending) {
            list_add(arena, report->pending, {prefix, commit->id, commit->subject, false});
        }
    }
    list_each (tip, fetch->tips) {
        if (tip->is_new_tag) {
            list_add(arena, report->pending,
                     {prefix, tip->inner, path_beneath(tip->ref, "refs/tags"), true});
        }
    }
}

/* A file that has changed lacks what another branch or the stash did to it. */
static struct strings list_only_in_commits(struct arena *arena, const struct review *review)
{
    struct strings paths = strings_of(arena, review->paths_off_head.items);
    list_each (path, review->paths_on_head) {
        if (!changes_include(&review->changes, *path)) {
            strings_add(arena, &paths, *path);
        }
    }
    strings_sort(&paths);
    return paths;
}

struct work_report report_of(struct helper_session *session, bool names_ignored)
{
    const struct review *review = &session->review;
    struct work_report report = {review->changes,
                                 review->flagged_in_commits,
                                 .committed_paths = review->committed_paths,
                                 review->warnings,
                                 .commit_count = review->commit_count,
                                 review->tag_count};
    report.only_in_commits = list_only_in_commits(session->workspace.arena, review);
    list_each (fetch, review->fetches) {
        add_pending(session->workspace.arena, fetch, &report);
    }
    if (names_ignored && has_copy(review)) {
        report.ignored = ignored_name(review);
    }
    return report;
}

int serve_review(struct helper_session *session, const void *request, void *answer,
                 struct error *err)
{
    bool in_full = *(const bool *)request;
    struct work_report *report = answer;
    if (pause_begin(&session->workspace, err) < 0 ||
        review_load(&session->workspace, &session->review, err) < 0) {
        return error_code(err);
    }
    pause_end(&session->workspace);
    *report = report_of(session, in_full);
    report->git_work_on_copy = in_full && private_repos_hold_work(&session->workspace, false);
    report->work_in_place = in_full && in_place_holds_work(&session->workspace);
    return 0;
}

/* The open sandbox must not be locked yet, nor have a scratch folder. */
int serve_others(struct helper_session *session, const void *request, void *answer,
                 struct error *err)
{
    const struct workspace *workspace = &session->workspace;
    struct sandbox_entries entries = store_list(workspace->arena, &workspace->store);
    list_each (entry, entries) {
        struct workspace other = *workspace;
        struct review review = {0};
        other.fd = other.lock_fd = -EBADF;
        other.scratch_count = 0;
        other.records_fd = 0;
        if (!str_equal(entry->name, workspace->name) &&
            workspace_open(&other, entry->name, err) == 0 &&
            review_load(&other, &review, err) == 0 &&
            (review_has_work(&review) ||
             (*(const bool *)request && has_copy(&review) && ignored_name(&review).work.len > 0))) {
            strings_add(workspace->arena, answer, entry->name);
        }
        review_clear(&review);
        workspace_close(&other);
    }
    return 0;
}

/* Unless paths are named, all the ignored files but for large build output. */
static int add_ignored_to_diff(struct review *review, struct strings paths, struct error *err)
{
    const struct workspace *workspace = review->manifest.workspace;
    struct arena *arena = workspace->arena;
    struct ignored ignored = paths.len == 0 ? ignored_name(review) : (struct ignored){0};
    size_t work_count = ignored.work.len;
    strings_extend(arena, &ignored.work, ignored.output.items);
    for (size_t i = 0; i < ignored.work.len; i++) {
        const char *name = ignored.work.items[i];
        const char *path = arena_strndup(arena, name, strlen(name) - str_ends(name, "/"));
        if ((i < work_count && !str_ends(name, "/")) || ignored_is_small(&review->manifest, path)) {
            strings_add(arena, &paths, path);
        } else {
            notify(workspace->notifier, "%s is large, so it is shown only with --ignored --path %s",
                   name, text_shell_word(arena, path));
        }
    }
    return ignored_add(review, &paths, err);
}

static int select_for_diff(struct review *review, const struct selection *selection,
                           struct error *err)
{
    if (selection->with_ignored && add_ignored_to_diff(review, selection->paths, err) < 0) {
        return error_code(err);
    }
    size_t kept = 0;
    list_each (change, review->changes) {
        if (selection->paths.len == 0 || selection_covers(&selection->paths, change->path)) {
            review->changes.items[kept++] = *change;
        }
    }
    review->changes.len = kept;
    return 0;
}

static int add_ignored_to_apply(struct review *review, const struct strings *paths,
                                struct error *err)
{
    const struct workspace *workspace = review->manifest.workspace;
    if (ignored_add(review, paths, err) < 0) {
        return error_code(err);
    }
    list_each (path, *paths) {
        bool found = false;
        list_each (change, review->changes) {
            if (change->ignored && path_is_within(change->path, *path)) {
                change->asked_for = found = true;
                change->flag = change->flagged_as_move ? NULL : change->flag;
            }
        }
        if (!found) {
            error_fill(err, -ENOENT, false, "no ignored file at ./%s differs from yours", *path);
            return error_remedy(err, "`ringfort diff%s --stat --ignored` lists those that do",
                                workspace_operand(workspace));
        }
    }
    return 0;
}

static int select_for_apply(struct review *review, const struct selection *selection,
                            struct error *err)
{
    if (add_ignored_to_apply(review, &selection->ignored_paths, err) < 0) {
        return error_code(err);
    }
    list_each (change, review->changes) {
        change->chosen = selection->paths.len == 0 || change->asked_for;
    }
    list_each (path, selection->paths) {
        bool found = false;
        list_each (change, review->changes) {
            bool matches = path_is_within(change->path, *path);
            change->chosen |= matches;
            found |= matches;
            /* Whoever names the very file means its deletion. */
            change->moved_to = str_equal(change->path, *path) ? NULL : change->moved_to;
        }
        if (!found && review_has_work(review)) {
            error_fill(err, -ENOENT, false, "nothing changed at ./%s", *path);
            return error_remedy(err, "`ringfort diff --stat` lists what did; an ignored file needs "
                                     "--ignored");
        }
    }
    return 0;
}

/* The files and the commits of a snapshot are all of one pause. */
static int review_anew(struct helper_session *session, struct error *err)
{
    snapshot_release(&session->review);
    review_clear(&session->review);
    return pause_begin(&session->workspace, err) < 0
               ? error_code(err)
               : review_load(&session->workspace, &session->review, err);
}

int serve_select(struct helper_session *session, const void *request, void *answer,
                 struct error *err)
{
    const struct selection *selection = request;
    struct review *review = &session->review;
    if (!review->manifest.workspace) {
        return error_set(err, -EPROTO, "there is no review to select from");
    }
    bool is_live = session->workspace.is_running && selection->for_apply;
    if ((is_live && review_anew(session, err) < 0) || ignored_add_moves(review, true, err) < 0 ||
        (selection->for_apply ? select_for_apply : select_for_diff)(review, selection, err) < 0) {
        return error_code(err);
    }
    *(struct work_report *)answer =
        report_of(session, !selection->for_apply || !review_has_work(review));
    return is_live ? snapshot_take(review, err) : 0;
}

int serve_patch(struct helper_session *session, const void *request, void *answer,
                struct error *err)
{
    const struct patch_request *wanted = request;
    const struct review *review = &session->review;
    const struct change *only = wanted->only ? changes_get(&review->changes, wanted->only) : NULL;
    struct changes *unusual = answer;
    if (!review_has_work(review)) {
        return 0;
    }
    if (patch_choose_forms(review, only, wanted->style, err) < 0) {
        return error_code(err);
    }
    list_each (change, review->changes) {
        if (change->form != FORM_USUAL && (!only || change == only)) {
            list_add(session->workspace.arena, *unusual, *change);
        }
    }
    session->file = review_patch(review, only, wanted->style, err);
    return MIN(session->file, 0);
}
