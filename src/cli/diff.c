/* ringfort diff. On a terminal every line is escaped; in a pipe the patch is exact, for git apply,
 * which passes over the comments before it. */
#include "cli/diff.h"

#include "cli/choose.h"
#include "cli/output.h"

/* What a patch cannot say, and what needs the closest look. */
static void show_preamble(const struct page *page, const struct review *review)
{
    list_each (change, review->changes) {
        if (change->flag) {
            page_printf(page, COLOUR_YELLOW, "# flagged: %s (%s)", change->path, change->flag);
        }
    }
    list_each (flagged, review->flagged_in_commits) {
        page_printf(page, COLOUR_YELLOW, "# flagged in a commit: %s (%s)", flagged->path,
                    flagged->reason);
    }
    list_each (harvest, review->harvests) {
        const char *prefix = harvest->mirror.repository.prefix;
        list_each (commit, harvest->commits) {
            if (commit->pending) {
                page_printf(page, COLOUR_CYAN, "# commit %.12s%s%s: %s", commit->id,
                            *prefix ? " in " : "", prefix, commit->subject);
            }
        }
    }
    list_each (path, review->committed_paths) {
        if (!changes_include(&review->changes, *path)) {
            page_printf(page, COLOUR_YELLOW, "# changed only in commits (see --commits): %s",
                        *path);
        }
    }
    list_each (change, review->changes) {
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
    list_each (warning, review->warnings) {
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

int diff_show(const struct review *review, const struct change *only, enum patch_style style,
              struct error *err)
{
    bool exact = style == PATCH_EXACT;
    int fd = review_has_work(review) ? review_patch(review, only, style, err) : -EBADF;
    if (fd < 0 && review_has_work(review)) {
        return fd;
    }
    struct page page;
    page_open(&page, true);
    if (!only) {
        show_preamble(&page, review);
    }
    if (fd >= 0) {
        show_patch(&page, fd, exact);
    }
    return page_close(&page, err);
}

static int run_diff(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_REVIEW struct review review = {0};
    int r = choose_sandbox(context, args_word(args), &workspace, err);
    if (r < 0 || (r > 0 && review_load(&workspace, &review, err) < 0)) {
        return error_code(err);
    }
    if (!review_has_work(&review) && review.warnings.len == 0) {
        say("no changes%s%s", r > 0 ? " in " : "", r > 0 ? workspace.name : "");
        if (r > 0 && !args_word(args)) {
            choose_mention_others(&workspace, "diff");
        }
        return EXIT_YES;
    }
    enum patch_style style = isatty(STDOUT_FILENO) ? PATCH_READABLE : PATCH_EXACT;
    style = args_has(args, "--stat")      ? PATCH_STAT
            : args_has(args, "--commits") ? PATCH_COMMITS
                                          : style;
    if (diff_show(&review, NULL, style, err) < 0) {
        return error_code(err);
    }
    struct sandbox_entries entries = store_list(context->arena, &workspace.store);
    list_each (entry, entries) {
        if (entry->running && str_equal(entry->name, workspace.name)) {
            say("%s is still running, so look again before you apply", workspace.name);
        }
    }
    return EXIT_YES;
}

const struct command command_diff = {
    "diff",
    "[NAME] [--stat] [--commits]",
    "Show a sandbox's unapplied work, flagged files first",
    "ringfort diff --stat",
    (const struct option_spec[]){{"--stat", NULL, "show only how much each file changed"},
                                 {"--commits", NULL, "show each commit in place of the files"},
                                 {0}},
    .max_words = 1,
    .run = run_diff,
};
