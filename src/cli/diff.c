/* ringfort diff. On a terminal every line is escaped. In a pipe the patch is exact, for git apply,
 * which passes over the comments before it; a file that would act on a terminal is encoded. */
#include "cli/diff.h"

#include "cli/choose.h"
#include "cli/output.h"

#include "cli/difftool.h"
#include "cli/reply.h"
#include "cli/report.h"
#include "cli/restore.h"
#include "lib/base/text.h"
#include "workspace/store/relocate.h"

/* What a patch cannot say, and what needs the closest look. */
static void show_preamble(const struct page *page, const struct work_report *report)
{
    list_each (change, report->changes) {
        if (change->flag) {
            page_printf(page, COLOUR_YELLOW, "# flagged: %s (%s)", change->path, change->flag);
        }
    }
    list_each (flagged, report->flagged_in_commits) {
        page_printf(page, COLOUR_YELLOW, "# flagged in a commit: %s (%s)", flagged->path,
                    flagged->reason);
    }
    list_each (object, report->pending) {
        const char *in = *object->prefix ? " in " : "";
        if (object->is_tag) {
            page_printf(page, COLOUR_CYAN, "# the tag %s of %.12s%s%s", object->name, object->id,
                        in, object->prefix);
        } else {
            page_printf(page, COLOUR_CYAN, "# commit %.12s%s%s: %s", object->id, in, object->prefix,
                        object->name);
        }
    }
    list_each (path, report->committed_paths) {
        if (!changes_include(&report->changes, *path)) {
            page_printf(page, COLOUR_YELLOW, "# changed only in commits (see --commits): %s",
                        *path);
        }
    }
    list_each (change, report->changes) {
        mode_t usual = change->new_mode & S_IXUSR ? 0755 : 0644;
        mode_t before =
            change->old_mode ? change->old_mode & 0777 : usual | (change->new_mode & S_IWGRP);
        mode_t differing = before ^ (change->new_mode & 0777);
        if (S_ISDIR(change->new_mode) || S_ISDIR(change->old_mode)) {
            page_printf(page, COLOUR_CYAN, "# %s empty folder: %s",
                        S_ISDIR(change->new_mode) ? "new" : "removed", change->path);
        } else if (S_ISREG(change->new_mode) && !S_ISLNK(change->old_mode) && differing &&
                   ((differing & 0666) || !(differing & S_IXUSR))) {
            page_printf(page, COLOUR_CYAN, "# mode %03o: %s", change->new_mode & 0777,
                        change->path);
        }
    }
    list_each (warning, report->warnings) {
        page_printf(page, COLOUR_YELLOW, "# cannot be applied: %s", *warning);
    }
}

static enum colour colour_of(struct span line, bool *in_header)
{
    if (span_starts(line, "diff --git ") || span_starts(line, "@@")) {
        *in_header = span_starts(line, "diff");
        return *in_header ? COLOUR_BOLD : COLOUR_CYAN;
    }
    if (*in_header) {
        return COLOUR_BOLD;
    }
    return span_starts(line, "+")   ? COLOUR_GREEN
           : span_starts(line, "-") ? COLOUR_RED
                                    : COLOUR_PLAIN;
}

static void show_patch(const struct page *page, int fd, bool exact)
{
    FILE *patch = fdopen(fd, "r");
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    bool in_header = false;
    for (ssize_t len; patch && !ferror(page->file) && (len = getline(&line, &size, patch)) > 0;) {
        struct span text = {line, (size_t)len - (line[len - 1] == '\n')};
        if (exact) {
            fwrite(line, 1, (size_t)len, page->file);
        } else {
            page_line(page, colour_of(text, &in_header), text);
        }
    }
    best_effort(patch ? fclose(patch) : close(fd));
}

static void show_answer(struct workspace_helper *helper, const struct page *page,
                        const struct changes *unusual, enum patch_style style)
{
    list_each (change, *unusual) {
        page_printf(page, COLOUR_YELLOW, "# %s: %s",
                    change->form == FORM_OMITTED
                        ? "left out, since it is too large"
                        : "given as binary, since it has control characters",
                    change->path);
    }
    if (helper->file >= 0) {
        show_patch(page, take_fd(&helper->file), style == PATCH_EXACT);
    }
}

int diff_show(struct workspace_helper *helper, const struct work_report *report,
              struct patch_request request, struct strings *omitted, struct error *err)
{
    struct changes unusual;
    if (helper_call(helper, VERB_PATCH, &request, &unusual, err) < 0) {
        return error_code(err);
    }
    list_each (change, unusual) {
        if (change->form == FORM_OMITTED) {
            strings_add(helper->context->arena, omitted, change->path);
        }
    }
    struct page page = page_open(true);
    if (!request.only) {
        show_preamble(&page, report);
    }
    show_answer(helper, &page, &unusual, request.style);
    return page_close(&page, err);
}

int diff_show_one(struct workspace_helper *helper, const struct page *page, const char *path,
                  struct error *err)
{
    struct changes unusual;
    if (helper_call(helper, VERB_PATCH, &(struct patch_request){PATCH_READABLE, .only = path},
                    &unusual, err) < 0) {
        return error_code(err);
    }
    show_answer(helper, page, &unusual, PATCH_READABLE);
    return 0;
}

static bool has_paths(const struct args *args)
{
    return args->paths.len > 0 || args_has(args, "--path");
}

static int find_paths(const struct args *args, const struct workspace *workspace,
                      struct strings *paths, struct error *err)
{
    if (choose_project_paths(workspace, args, "--path", paths, err) < 0) {
        return error_code(err);
    }
    list_each (word, args->paths) {
        const char *path = choose_project_path(workspace, *word);
        if (!path) {
            error_fill(err, -EINVAL, false, "\"%s\" is not a path in the project", *word);
            return error_remedy(err, "give one from the current folder");
        }
        strings_add(workspace->arena, paths, path);
    }
    return 0;
}

/* A commit is no part of the diff of paths that no commit changes. */
static void narrow_commits(const struct strings *paths, struct work_report *report)
{
    struct work_report all = *report;
    report->committed_paths.len = report->flagged_in_commits.len = 0;
    list_each (path, all.committed_paths) {
        if (selection_covers(paths, *path)) {
            report->committed_paths.items[report->committed_paths.len++] = *path;
        }
    }
    list_each (flagged, all.flagged_in_commits) {
        if (selection_covers(paths, flagged->path)) {
            report->flagged_in_commits.items[report->flagged_in_commits.len++] = *flagged;
        }
    }
    if (report->committed_paths.len + report->flagged_in_commits.len == 0) {
        report->pending.len = report->commit_count = report->tag_count = 0;
    }
}

static int select_changes(const struct context *context, const struct args *args,
                          const struct workspace *workspace, struct workspace_helper *helper,
                          struct work_report *out_report, struct error *err)
{
    struct selection selection = {.with_ignored = args_has(args, "--ignored")};
    /* What the person saves in a difftool is kept in the sandbox's folder. */
    enum workspace_scope scope = args_has(args, "--tool") ? SCOPE_STORE : SCOPE_SCRATCH;
    if (find_paths(args, workspace, &selection.paths, err) < 0 ||
        helper_open(helper, context, workspace, scope, workspace->name, err) < 0 ||
        helper_call(helper, VERB_REVIEW, &(bool){false}, out_report, err) < 0 ||
        helper_call(helper, VERB_SELECT, &selection, out_report, err) < 0) {
        return error_code(err);
    }
    if (selection.paths.len > 0 && !strings_contain(&selection.paths, "")) {
        narrow_commits(&selection.paths, out_report);
    }
    return 0;
}

static void mention_work_in_place(const struct workspace *workspace)
{
    struct sandbox_entries entries = store_list(workspace->arena, &workspace->store);
    list_each (entry, entries) {
        if (str_equal(entry->name, workspace->name) && str_equal(entry->mode, "in-place")) {
            say_more("its latest run is in place, so what that changes is in your project");
        }
    }
}

static void report_nothing(const struct context *context, const struct args *args,
                           const struct workspace *workspace, const struct work_report *report)
{
    bool has_sandbox = workspace->fd >= 0;
    if (has_sandbox && has_paths(args)) {
        say("that path has no changes to show%s",
            args_has(args, "--ignored") ? "" : "; for ignored files, add --ignored");
    } else if (!(has_sandbox && report_ignored(workspace, &report->ignored)) &&
               !relocate_mention_likely(workspace, context->places.state)) {
        say("no changes%s%s", has_sandbox ? " in " : "", has_sandbox ? workspace->name : "");
        restore_mention(workspace);
    }
}

/* A program that reads the patch must not take it for all of the work. */
static int check_whole(const struct workspace *workspace, struct strings omitted, struct error *err)
{
    struct arena *arena = workspace->arena;
    if (omitted.len == 0) {
        return EXIT_YES;
    }
    error_fill(err, -ENOSPC, false, "there is no room to put these in the patch: %s",
               text_some_of(arena, omitted));
    return error_remedy(err, "make room, or drop one with `ringfort discard%s --purge --path PATH`",
                        workspace_operand(workspace));
}

static int check_options(const struct args *args, struct error *err)
{
    const char *form = NULL;
    for (const char *const *name = WORDS("--stat", "--commits", "--tool", "--json"); *name;
         name++) {
        if (form && args_has(args, *name)) {
            error_fill(err, -EINVAL, false, "%s and %s are two ways to show the work", form, *name);
            return error_remedy(err, "give one of them");
        }
        form = args_has(args, *name) ? *name : form;
    }
    if (args_has(args, "--commits") && (has_paths(args) || args_has(args, "--ignored"))) {
        error_fill(err, -EINVAL, false, "--commits shows whole commits");
        return error_remedy(err, "give it without paths and --ignored");
    }
    return 0;
}

static int print_json(struct workspace_helper *helper, const struct args *args,
                      const struct workspace *workspace, const struct work_report *report,
                      struct error *err)
{
    struct repo_statuses repos = {0};
    struct strings conflicts = {0};
    if (helper->pid && helper_call(helper, VERB_GIT_STATUS, NULL, &repos, err) < 0) {
        return error_code(err);
    }
    list_each (repo, repos) {
        strings_extend(workspace->arena, &conflicts, repo->conflicts.items);
    }
    return reply(
        args, 0,
        report_work_to_json(report, workspace->name, report_is_running(workspace), &conflicts),
        err);
}

/* What the tool cannot show goes first. */
static int show_in_tool(struct workspace_helper *helper, const struct workspace *workspace,
                        const struct work_report *report, struct error *err)
{
    struct page page = page_open(false);
    show_preamble(&page, report);
    list_each (change, report->changes) {
        if (S_ISLNK(change->old_mode) || S_ISLNK(change->new_mode)) {
            page_printf(&page, COLOUR_CYAN, "# %s a link, shown as its text: %s",
                        S_ISLNK(change->new_mode) ? "is" : "was", change->path);
        } else if (S_ISREG(change->new_mode) && ((change->old_mode ^ change->new_mode) & S_IXUSR)) {
            page_printf(&page, COLOUR_CYAN, "# %s executable: %s",
                        change->new_mode & S_IXUSR ? "now" : "no longer", change->path);
        }
    }
    if (page_close(&page, err) < 0) {
        return error_code(err);
    }
    return report->changes.len > 0 ? difftool_run(helper, workspace, err) : 0;
}

static int show_work(struct workspace_helper *helper, const struct args *args,
                     const struct workspace *workspace, const struct work_report *report,
                     struct error *err)
{
    struct strings omitted = {0};
    enum patch_style style = isatty(STDOUT_FILENO) ? PATCH_READABLE : PATCH_EXACT;
    style = args_has(args, "--stat")      ? PATCH_STAT
            : args_has(args, "--commits") ? PATCH_COMMITS
                                          : style;
    if (args_has(args, "--tool") ? show_in_tool(helper, workspace, report, err) < 0
                                 : diff_show(helper, report, (struct patch_request){.style = style},
                                             &omitted, err) < 0) {
        return error_code(err);
    }
    if (!args_has(args, "--ignored") && !has_paths(args)) {
        report_ignored(workspace, &report->ignored);
    }
    if (report_is_running(workspace)) {
        say("%s is still running, so look again before you apply", workspace->name);
    }
    return style == PATCH_EXACT ? check_whole(workspace, omitted, err) : 0;
}

static int run_diff(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    struct work_report report = {0};
    const char *name = args_word(args);
    if (check_options(args, err) < 0) {
        return error_code(err);
    }
    int r = choose_sandbox(context, name, &workspace, err);
    if ((r == -EINVAL || r == -ENOENT) && name &&
        (args_has(args, "--ignored") || strpbrk(name, "/.") || file_exists(name))) {
        return error_remedy(err, "if that is a path, put -- before it");
    }
    if (r < 0 || (r > 0 && select_changes(context, args, &workspace, &helper, &report, err) < 0)) {
        return error_code(err);
    }
    bool differs = report_has_work(&report) || report.warnings.len > 0;
    if (reply_is_json(args) || differs) {
        r = reply_is_json(args) ? print_json(&helper, args, &workspace, &report, err)
                                : show_work(&helper, args, &workspace, &report, err);
    } else {
        report_nothing(context, args, &workspace, &report);
        if (r > 0) {
            mention_work_in_place(&workspace);
        }
        if (r > 0 && !name) {
            choose_mention_others(&helper, "diff");
        }
    }
    return r < 0 ? r : differs && args_has(args, "--exit-code") ? EXIT_NO : EXIT_YES;
}

const struct command command_diff = {
    "diff",
    "[NAME] [OPTION...] [-- PATH...]",
    "Show a sandbox's unapplied work, flagged files first",
    "ringfort diff --stat -- src",
    (const struct option_spec[]){
        {"--stat", NULL, "show only how much each file changed"},
        {"--commits", NULL, "show each commit in place of the files"},
        {"--ignored", NULL, "also show the ignored files made or changed inside"},
        {"--tool", NULL, "open each file in the tool that `git difftool` would"},
        {"--json", NULL, "print an object that lists the work"},
        {"--exit-code", NULL, "exit with 1 if there is work to show"},
        {"--path", "PATH", "only this file or folder; the same as a PATH after --"},
        {0}},
    .max_words = 1,
    .takes_paths = true,
    .run = run_diff,
};
