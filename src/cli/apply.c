/* ringfort apply and undo. This asks the person and tells them the outcome. What may be applied
 * without their consent is decided in the helper: see workspace/serve/apply.c. */
#include "cli/choose.h"
#include "cli/diff.h"
#include "cli/output.h"

#include "cli/pick.h"
#include "cli/reply.h"
#include "cli/report.h"
#include "lib/base/text.h"
#include "workspace/store/relocate.h"

static void explain_lossy_moves(struct arena *arena, const struct changes *blocking)
{
    list_each (change, *blocking) {
        const char *word = text_shell_word(arena, change->path);
        if (change->moved_to) {
            say("%s was moved to the ignored %s, and would only be deleted", change->path,
                change->moved_to);
            say_more("move it with --ignored %s, or delete it with --path %s",
                     text_shell_word(arena, change->moved_to), word);
        } else if (change->moved_from) {
            say("%s was moved to the ignored %s, where you have a file of your own",
                change->moved_from, change->path);
            say_more("replace yours with --ignored %s, or delete the other with --path %s", word,
                     text_shell_word(arena, change->moved_from));
        }
    }
    say("nothing was applied");
}

static void show_flagged_in_commits(const struct work_report *report)
{
    list_each (flagged, report->flagged_in_commits) {
        say("flagged in a commit: %s (%s)", flagged->path, flagged->reason);
    }
}

static void explain_flagged(struct arena *arena, const struct changes *blocking,
                            const struct work_report *report, bool with_commits)
{
    list_each (change, *blocking) {
        say("flagged: %s (%s)", change->path, change->flag ? change->flag : "");
        if (change->flagged_as_move && change->moved_from) {
            say_more("move it with --ignored %s, or first delete it with --path %s",
                     text_shell_word(arena, change->path),
                     text_shell_word(arena, change->moved_from));
        }
    }
    if (with_commits) {
        show_flagged_in_commits(report);
    }
    say("nothing was applied, since the host may act on flagged files unasked");
    say_more(
        "read them in `ringfort diff`, then add --allow-flagged, or choose others with --path");
}

/* `standing` is 'a' once that has been answered. It does not cover a flagged file, unless those
 * were allowed. */
static int ask_about(struct workspace_helper *helper, const struct work_report *report,
                     const struct change *change, bool needs_approval, int standing)
{
    int answer = needs_approval ? 0 : standing;
    while (!answer || answer == 'd') {
        struct error err;
        struct page page = page_open_for_questions();
        if (answer == 'd' &&
            (isatty(STDOUT_FILENO)
                 ? diff_show(helper, report, (struct patch_request){PATCH_READABLE, change->path},
                             &(struct strings){0}, &err)
                 : diff_show_one(helper, &page, change->path, &err)) < 0) {
            say_error(&err);
        }
        answer =
            ask(needs_approval ? "yndq" : "yndaq", "%c %s%s%s%s", change_letter(change),
                change->path, change->flag ? "  <- flagged: " : "",
                change->flag ? change->flag : "", needs_approval ? " [y/n/d/q]" : " [y/n/d/a/q]");
    }
    return answer;
}

/* Returns whether to go on, as does the next. */
static bool ask_about_commits(const struct work_report *report, struct arena *arena,
                              struct apply_request *consent)
{
    if (!consent->with_commits || report->commit_count + report->tag_count == 0) {
        return true;
    }
    show_flagged_in_commits(report);
    int answer = ask("ynq", "bring %s over? [y/n/q]",
                     work_in_words(arena, 0, report->commit_count, report->tag_count));
    consent->with_commits = consent->commits_approved = answer == 'y';
    return answer != 'q';
}

static bool ask_for_consent(struct workspace_helper *helper, const struct work_report *report,
                            const char *sandbox, struct apply_request *consent)
{
    struct arena *arena = helper->context->arena;
    int standing = 0;
    say("%s in %s. y: apply, n: leave, d: show the diff, a: apply all that is not flagged, q: quit",
        report_describe(arena, report), sandbox);
    for (int flagged = 1; flagged >= 0; flagged--) {
        list_each (change, report->changes) {
            if (!change->chosen || (change->flag != NULL) != flagged) {
                continue;
            }
            int answer =
                ask_about(helper, report, change, flagged && !consent->all_approved, standing);
            if (answer == 'q') {
                return false;
            }
            standing = answer == 'a' ? answer : standing;
            if (answer == 'n') {
                strings_add(arena, &consent->declined, change->path);
                consent->with_commits &=
                    !strings_contain_sorted(&report->committed_paths, change->path);
            } else if (flagged) {
                strings_add(arena, &consent->approved, change->path);
            }
        }
    }
    return (standing && report->flagged_in_commits.len == 0) ||
           ask_about_commits(report, arena, consent);
}

/* Returns 1 to go on. To quit picking hunks is to keep those that were picked, as in git. */
static int find_consent(const struct args *args, struct workspace_helper *helper,
                        const struct work_report *report, const char *sandbox,
                        struct apply_request *consent, struct error *err)
{
    if (args_has(args, "--yes")) {
        return 1;
    }
    if (!can_ask()) {
        error_fill(err, -ENOTTY, false, "there is no terminal to ask on, so nothing was applied");
        return error_remedy(err, args_has(args, "--patch")
                                     ? "with --yes, --path picks whole files"
                                     : "read `ringfort diff`, then add --yes");
    }
    if (!args_has(args, "--patch")) {
        return ask_for_consent(helper, report, sandbox, consent);
    }
    int r = pick_hunks(helper, report, consent, err);
    if (r != 0 || !ask_about_commits(report, helper->context->arena, consent)) {
        consent->with_commits = false;
    }
    return r < 0 ? r : 1;
}

static bool report_conflicts(const struct apply_outcome *outcome)
{
    list_each (conflict, outcome->conflicts) {
        say("conflict: %s", *conflict);
    }
    return outcome->conflicts.len > 0;
}

static void report_details(const struct apply_outcome *outcome)
{
    list_each (path, outcome->merged) {
        say_more("merged with your own changes: %s", *path);
    }
    list_each (note, outcome->notes) {
        say_more("%s", *note);
    }
}

static void explain_conflict(const struct workspace *workspace, const struct apply_request *consent,
                             const struct apply_outcome *outcome)
{
    const char *name = workspace_operand(workspace);
    say("nothing was changed; --path can still take other files");
    if (outcome->has_conflicts_folder) {
        say_more("the sandbox's versions are in %s/" CONFLICTS_FOLDER, workspace->path);
    }
    if (consent->with_markers) {
        say_more("markers cannot show that, so move yours out of the way; or:");
    } else {
        say_more("`ringfort apply%s --markers` writes the conflicts into your files", name);
    }
    say_more("`ringfort apply%s --branch NAME` puts the work on a new branch", name);
    say_more("`ringfort sync%s` brings your changes into the sandbox, to be resolved there", name);
}

static int report_applied(const struct workspace *workspace, const struct work_report *report,
                          bool with_commits, const struct apply_outcome *outcome)
{
    struct arena *arena = workspace->arena;
    const char *git_work = work_in_words(arena, 0, report->commit_count, report->tag_count);
    struct strings parts = {0};
    if (outcome->file_count > 0) {
        strings_printf(arena, &parts, "%zu file%s", outcome->file_count,
                       plural(outcome->file_count));
    }
    strings_extend(arena, &parts, with_commits && *git_work ? WORDS(git_work) : NULL);
    say("applied %s; `ringfort undo` takes this back",
        parts.len > 0 ? strings_join(arena, &parts, " and ") : "the work");
    report_details(outcome);
    if (!with_commits && *git_work) {
        say_more("the %s stay in the sandbox until all of its work is applied",
                 report->commit_count ? "commits" : "tags");
    }
    report_ignored(workspace, &outcome->ignored);
    list_each (conflict, outcome->marked) {
        say("conflict: %s", *conflict);
    }
    if (outcome->marked.len == 0) {
        return EXIT_YES;
    }
    say("resolve that in your files, and commit; text has markers, and any other file is as it "
        "was");
    if (outcome->has_conflicts_folder) {
        say_more("the sandbox's versions of those are in %s/" CONFLICTS_FOLDER, workspace->path);
    }
    return EXIT_NO;
}

static int apply_chosen(struct workspace_helper *helper, const struct workspace *workspace,
                        const struct work_report *report, const struct apply_request *consent,
                        struct apply_outcome *outcome, struct error *err)
{
    struct arena *arena = workspace->arena;
    if (helper_call(helper, VERB_APPLY, consent, outcome, err) < 0) {
        return error_code(err);
    }
    if (outcome->refusal == APPLY_FLAGGED) {
        explain_flagged(arena, &outcome->blocking, report, consent->with_commits);
    } else if (outcome->refusal) {
        explain_lossy_moves(arena, &outcome->blocking);
        report_details(outcome);
    } else if (report_conflicts(outcome)) {
        explain_conflict(workspace, consent, outcome);
    } else {
        return report_applied(workspace, report, consent->with_commits, outcome);
    }
    return EXIT_NO;
}

/* With --json, says what became of the work that was chosen. Passes `status` on. */
static int conclude(const struct args *args, const struct workspace *workspace,
                    const struct work_report *report, const struct apply_request *consent,
                    const struct apply_outcome *outcome, int status, struct error *err)
{
    if (status < 0 || !reply_is_json(args)) {
        return status;
    }
    json_t *json = report_apply_to_json(workspace, report, consent, outcome,
                                        status == EXIT_YES || outcome->marked.len > 0);
    return reply(args, status, json, err);
}

static int run_apply(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    struct work_report report = {0};
    struct selection selection = {.for_apply = true};
    struct apply_request consent = {!args_has(args, "--path"),
                                    .all_approved = args_has(args, "--allow-flagged"),
                                    args_value(args, "--branch"), args_has(args, "--markers")};
    struct apply_outcome outcome = {0};
    if (consent.branch && !consent.with_commits) {
        return error_set(err, -EINVAL,
                         "--branch takes all of the work, so it cannot go with --path");
    }
    if (args_has(args, "--patch") && (consent.branch || args_has(args, "--yes"))) {
        return error_set(
            err, -EINVAL,
            "--patch asks which hunks to write into your files, so it cannot go with %s",
            consent.branch ? "--branch" : "--yes");
    }
    int r = choose_for_change(context, args_word(args), CHOOSE_TO_APPLY, &workspace, &helper,
                              &report, err);
    if (r < 0 ||
        (r > 0 &&
         (choose_project_paths(&workspace, args, "--ignored", &selection.ignored_paths, err) < 0 ||
          choose_project_paths(&workspace, args, "--path", &selection.paths, err) < 0 ||
          helper_call(&helper, VERB_SELECT, &selection, &report, err) < 0))) {
        return error_code(err);
    }
    list_each (warning, report.warnings) {
        say("cannot be applied: %s", *warning);
    }
    if (!report_has_work(&report)) {
        say("nothing to apply");
        best_effort((r > 0 && report_ignored(&workspace, &report.ignored)) ||
                    relocate_mention_likely(&workspace, context->places.state));
        return conclude(args, &workspace, &report, &consent, &outcome, EXIT_YES, err);
    }
    r = find_consent(args, &helper, &report, workspace.name, &consent, err);
    if (r >= 0) {
        r = r > 0 ? apply_chosen(&helper, &workspace, &report, &consent, &outcome, err) : EXIT_NO;
    }
    return conclude(args, &workspace, &report, &consent, &outcome, r, err);
}

const struct command command_apply = {
    "apply",
    "[NAME] [--yes] [--patch] [--json] [--allow-flagged] [--branch BRANCH] [--markers] [--path "
    "PATH]... "
    "[--ignored PATH]...",
    "Write a sandbox's work into the project, all or nothing",
    "ringfort apply --yes --path src",
    (const struct option_spec[]){
        {"--yes", NULL, "do not ask about each file"},
        {"--patch", NULL, "ask about each hunk, and leave the rest pending"},
        {"--allow-flagged", NULL, "also apply files that the host may act on unasked"},
        {"--branch", "BRANCH", "put the work on this branch, with its uncommitted edits"},
        {"--markers", NULL, "write conflicts into your files, for you to resolve"},
        {"--path", "PATH", "only this file or folder, and no commits"},
        {"--ignored", "PATH", "also the ignored files made or changed at this path"},
        {"--json", NULL, "print an object that says what was applied"},
        {0},
    },
    .max_words = 1,
    .run = run_apply,
};

static int run_undo(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    struct apply_outcome outcome;
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    int r = context_open_project(context, &workspace, err);
    r = r < 0 ? r : helper_open(&helper, context, &workspace, SCOPE_PROJECT, NULL, err);
    r = r < 0 ? r : helper_call(&helper, VERB_UNDO, NULL, &outcome, err);
    if (r == -ENOENT) {
        *err = (struct error){r, "there is no apply to undo", ""};
        return reply_failure(args, EXIT_NO, err);
    }
    if (r < 0) {
        return r;
    }
    json_t *json = json_pack("{sb so so so so so so}", "undone", outcome.conflicts.len == 0,
                             "sandbox", json_text(outcome.sandbox), "file_count",
                             json_count(outcome.conflicts.len ? 0 : outcome.file_count),
                             "conflicts", json_paths(&outcome.conflict_paths), "merged",
                             json_paths(&outcome.merged), "notes", json_texts(&outcome.notes),
                             "undos_left", json_count(outcome.undos_left));
    if (report_conflicts(&outcome)) {
        say("nothing was changed");
        say_more("take your later changes to those back first, and undo again");
        return reply(args, EXIT_NO, json, err);
    }
    say("took back %s", outcome.file_count == 0
                            ? "the apply"
                            : arena_printf(context->arena, "%zu file%s", outcome.file_count,
                                           plural(outcome.file_count)));
    report_details(&outcome);
    if (outcome.sandbox) {
        say_more("the work is pending in %s again", outcome.sandbox);
    }
    if (outcome.undos_left > 0) {
        say_more("%zu earlier appl%s can be undone too", outcome.undos_left,
                 outcome.undos_left == 1 ? "y" : "ies");
    }
    return reply(args, EXIT_YES, json, err);
}

const struct command command_undo = {
    "undo",          "[--json]",        "Take the latest apply back; again for the one before",
    "ringfort undo", json_option_alone, .run = run_undo};
