/* ringfort status. It takes no lock. The sandbox chose the names, subjects and requests that it
 * shows, and the page escapes them. */
#include "cli/choose.h"
#include "cli/output.h"

#include "cli/registry.h"
#include "cli/reply.h"
#include "cli/report.h"
#include "cli/restore.h"
#include "cli/work_counts.h"
#include "lib/base/text.h"
#include "workspace/store/relocate.h"

#define COMMITS_SHOWN ((size_t)5)
#define REQUESTS_SHOWN ((size_t)5)

struct sandbox_status {
    struct arena *arena;
    const struct store *store;
    struct sandbox_entry entry;
    struct work_report report;
    struct repo_statuses repos;
    struct strings conflicts;
    LIST_OF(const struct request *) requests;
    LIST_OF(struct work_counts) others; /* the project's other sandboxes, if none was named */
};

static int gather(const struct context *context, const struct workspace *workspace, bool is_named,
                  struct sandbox_status *status, struct error *err)
{
    struct arena *arena = context->arena;
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    struct work_report first;
    if (helper_open(&helper, context, workspace, SCOPE_SCRATCH, workspace->name, err) < 0 ||
        helper_call(&helper, VERB_REVIEW, &(bool){false}, &first, err) < 0 ||
        helper_call(&helper, VERB_SELECT, &(struct selection){0}, &status->report, err) < 0 ||
        helper_call(&helper, VERB_GIT_STATUS, NULL, &status->repos, err) < 0) {
        return error_code(err);
    }
    list_each (repo, status->repos) {
        strings_extend(arena, &status->conflicts, repo->conflicts.items);
    }
    struct sandbox_entries entries = store_list(arena, &workspace->store);
    status->entry = (struct sandbox_entry){workspace->name, .command = "", .mode = ""};
    list_each (entry, entries) {
        if (str_equal(entry->name, workspace->name)) {
            status->entry = *entry;
        } else if (!is_named) {
            list_add(arena, status->others, {workspace->project.path, .entry = entry});
        }
    }
    work_counts_fill(context, status->others.items, status->others.len);
    struct registry registry =
        registry_gather(arena, &context->places, workspace->project.path, false);
    list_each (filed, registry.requests) {
        if (filed->request->status == REQUEST_PENDING && filed->sandbox &&
            str_equal(filed->project, workspace->project.path) &&
            str_equal(filed->sandbox, workspace->name)) {
            list_add(arena, status->requests, filed->request);
        }
    }
    return 0;
}

/* NULL for a project that is no repository. */
static const struct repo_status *top_of(const struct sandbox_status *status)
{
    return status->repos.len > 0 && !*status->repos.items[0].prefix ? status->repos.items : NULL;
}

/* The first is the one to type now. */
static struct strings next_commands(const struct sandbox_status *status)
{
    struct arena *arena = status->arena;
    const char *operand =
        status->entry.name ? store_operand(arena, status->store, status->entry.name) : "";
    const struct repo_status *top = top_of(status);
    bool is_running = status->entry.running;
    bool is_unfinished = status->conflicts.len > 0;
    struct strings next = {0};
    list_each (repo, status->repos) {
        is_unfinished |= repo->operation != NULL;
    }
    if (is_running && status->requests.len > 0) {
        strings_add(arena, &next, "ringfort requests");
    }
    if (is_unfinished && is_running) {
        strings_printf(arena, &next, "ringfort shell%s", operand);
    } else if (is_unfinished) {
        strings_printf(arena, &next, "ringfort run%s%s -- bash", *operand ? " --name" : "",
                       operand);
    } else if (report_has_work(&status->report)) {
        strings_printf(arena, &next, "ringfort diff%s", operand);
        strings_printf(arena, &next, "ringfort apply%s", operand);
    } else if (status->report.ignored.work.len > 0) {
        strings_printf(arena, &next, "ringfort diff%s --ignored", operand);
    } else if (!is_running && status->requests.len > 0) {
        strings_add(arena, &next, "ringfort requests");
    } else if (is_running && top && top->host_moved) {
        strings_printf(arena, &next, "ringfort sync%s", operand);
    }
    list_each (other, status->others) {
        if (next.len == 0 && work_counts_any(other)) {
            strings_printf(arena, &next, "ringfort status %s", other->entry->name);
        }
    }
    return next;
}

static void show_branch(const struct page *page, const struct sandbox_status *status,
                        const struct repo_status *top)
{
    struct arena *arena = status->arena;
    const char *base = top->base_branch ? top->base_branch : "HEAD";
    bool has_left = !str_equal(top->branch ? top->branch : "HEAD", base);
    page_printf(page, COLOUR_PLAIN, "On %s%s%s%s", top->branch ? "branch " : "a detached HEAD",
                top->branch ? top->branch : "", has_left ? ", from your " : "",
                has_left ? base : "");
    const char *remedy =
        top->operation ? ""
        : !status->entry.running && !report_has_work(&status->report)
            ? "; the next run catches up"
            : arena_printf(arena, "; `ringfort sync%s` catches the sandbox up",
                           store_operand(arena, status->store, status->entry.name));
    if (top->host_moved && top->host_commits > 0) {
        page_printf(page, COLOUR_PLAIN, "Your %s has %zu newer commit%s%s", base, top->host_commits,
                    plural(top->host_commits), remedy);
    } else if (top->host_moved) {
        page_printf(page, COLOUR_PLAIN, "Your %s has moved%s", base, remedy);
    }
    if (!str_equal(top->host_branch ? top->host_branch : "HEAD", base)) {
        page_printf(page, COLOUR_PLAIN, "Your checkout is now on %s",
                    top->host_branch ? top->host_branch : "a detached HEAD");
    }
}

static void show_git(const struct page *page, const struct sandbox_status *status)
{
    if (top_of(status)) {
        show_branch(page, status, top_of(status));
    }
    list_each (repo, status->repos) {
        if (str_starts(repo->prefix, "../")) {
            page_printf(page, COLOUR_PLAIN, "Also %s, on %s%s%s", repo->prefix,
                        repo->branch ? "branch " : "a detached HEAD",
                        repo->branch ? repo->branch : "",
                        repo->host_moved ? "; yours has moved since" : "");
        }
        if (repo->operation) {
            page_printf(page, COLOUR_RED, "A %s is unfinished%s%s", repo->operation,
                        *repo->prefix ? " in " : "", repo->prefix);
        }
    }
    if (status->conflicts.len > 0) {
        page_printf(page, COLOUR_RED, "Conflicts to resolve inside: %s",
                    text_some_of(status->arena, status->conflicts));
    }
}

static void show_heading(const struct page *page, const char *text)
{
    page_line(page, COLOUR_PLAIN, span_of(""));
    page_printf(page, COLOUR_BOLD, "%s:", text);
}

static void show_work(const struct page *page, const struct sandbox_status *status)
{
    struct arena *arena = status->arena;
    const struct work_report *report = &status->report;
    size_t count = report->pending.len;
    if (count > 0) {
        show_heading(page, work_in_words(arena, 0, report->commit_count, report->tag_count));
    }
    for (size_t i = 0; i < MIN(count, COMMITS_SHOWN); i++) {
        const struct pending_object *object = &report->pending.items[count - 1 - i];
        page_printf(page, COLOUR_PLAIN, "  %.7s %s%s%s%.100s", object->id, object->prefix,
                    *object->prefix ? ": " : "", object->is_tag ? "the tag " : "", object->name);
    }
    if (count > COMMITS_SHOWN) {
        page_printf(page, COLOUR_PLAIN, "  and %zu more", count - COMMITS_SHOWN);
    }
    struct report_lines lines = report_list_changes(arena, report);
    if (lines.len > 0) {
        show_heading(page, report->changes.len ? work_in_words(arena, report->changes.len, 0, 0)
                                               : "Only in those commits");
    }
    list_each (line, lines) {
        page_printf(page, line->colour, "  %s", line->text);
    }
    if (report->ignored.work.len + report->ignored.output.len > 0) {
        show_heading(page, "Ignored, so applied only if you ask");
    }
    if (report->ignored.work.len > 0) {
        page_printf(page, COLOUR_PLAIN, "  %s", text_some_of(arena, report->ignored.work));
    }
    if (report->ignored.output.len > 0) {
        page_printf(page, COLOUR_PLAIN, "  build output: %s",
                    report_describe_output(arena, &report->ignored.output));
    }
    if (report->warnings.len > 0) {
        show_heading(page, "Cannot be applied");
    }
    list_each (warning, report->warnings) {
        page_printf(page, COLOUR_YELLOW, "  %s", *warning);
    }
}

static void show_requests(const struct page *page, const struct sandbox_status *status)
{
    size_t count = status->requests.len;
    if (count > 0) {
        show_heading(page,
                     arena_printf(status->arena, "%zu pending request%s", count, plural(count)));
    }
    for (size_t i = 0; i < MIN(count, REQUESTS_SHOWN); i++) {
        const struct request *request = status->requests.items[i];
        page_printf(page, COLOUR_YELLOW, "  %s %s", request->id,
                    request_words(status->arena, request));
    }
    if (count > REQUESTS_SHOWN) {
        page_printf(page, COLOUR_PLAIN, "  and %zu more", count - REQUESTS_SHOWN);
    }
}

static void show_others(const struct page *page, const struct sandbox_status *status)
{
    int width = 0;
    list_each (other, status->others) {
        width = MAX(width, (int)strlen(other->entry->name));
    }
    if (width > 0) {
        show_heading(page, "Other sandboxes");
    }
    list_each (other, status->others) {
        page_printf(page, other->entry->running ? COLOUR_GREEN : COLOUR_PLAIN, "  %-*s  %-7s  %s",
                    width, other->entry->name, report_state(other->entry),
                    other->is_known && !work_counts_any(other)
                        ? "no changes"
                        : work_counts_describe(status->arena, other));
    }
}

static void show(const struct page *page, const struct sandbox_status *status)
{
    struct arena *arena = status->arena;
    const struct sandbox_entry *entry = &status->entry;
    bool is_in_place = str_equal(entry->mode, "in-place");
    page_printf(page, COLOUR_BOLD, "%s: %s%s%.60s", entry->name,
                entry->running ? "running"
                               : arena_printf(arena, "%s, used %s", report_state(entry),
                                              report_age(arena, entry->used_ns)),
                !*entry->command ? ""
                : entry->running ? " "
                                 : " for ",
                entry->command);
    show_git(page, status);
    if (is_in_place) {
        page_printf(page, COLOUR_PLAIN, "That run %s in place, so its changes are in your project",
                    entry->running ? "works" : "worked");
    } else if (!report_describe_copy(arena, &status->report, true)) {
        page_printf(page, COLOUR_PLAIN, "No changes");
    }
    show_work(page, status);
    show_requests(page, status);
    show_others(page, status);
    struct strings next = next_commands(status);
    if (next.len > 0) {
        page_line(page, COLOUR_PLAIN, span_of(""));
        page_printf(page, COLOUR_CYAN, "Next: `%s`", strings_join(arena, &next, "`, then `"));
    }
}

static json_t *to_json(const struct sandbox_status *status)
{
    static const struct repo_status no_repo;
    const struct repo_status *top = top_of(status) ? top_of(status) : &no_repo;
    const char *operation = NULL;
    json_t *requests = json_array();
    json_t *others = json_array();
    list_each (repo, status->repos) {
        operation = operation ? operation : repo->operation;
    }
    list_each (request, status->requests) {
        json_array_append_new(requests, request_to_json(*request));
    }
    list_each (other, status->others) {
        json_array_append_new(others,
                              json_pack("{ss sb so}", "sandbox", other->entry->name, "running",
                                        other->entry->running, "work", work_counts_to_json(other)));
    }
    struct strings next = next_commands(status);
    json_t *json = report_work_to_json(&status->report, status->entry.name, status->entry.running,
                                       &status->conflicts);
    json_object_update_new(
        json, json_pack("{so so so sb sI so so so so}", "branch", json_text(top->branch),
                        "base_branch", json_text(top->base_branch), "host_branch",
                        json_text(top->host_branch), "host_moved", top->host_moved, "host_commits",
                        (json_int_t)top->host_commits, "operation", json_text(operation),
                        "requests", requests, "others", others, "next", json_texts(&next)));
    return json;
}

static int run_status(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    struct sandbox_status status = {context->arena, .store = &workspace.store};
    int r = choose_sandbox(context, args_word(args), &workspace, err);
    if (r < 0 || (r > 0 && gather(context, &workspace, args_word(args), &status, err) < 0)) {
        return error_code(err);
    }
    if (reply_is_json(args)) {
        return reply(args, EXIT_YES, to_json(&status), err);
    }
    struct page page = page_open(false);
    if (r > 0) {
        show(&page, &status);
    } else if (!relocate_mention_likely(&workspace, context->places.state)) {
        say("this project has no sandbox yet; `ringfort run claude` starts one");
        restore_mention(&workspace);
    }
    return page_close(&page, err);
}

const struct command command_status = {
    "status",
    "[NAME] [--json]",
    "Show a sandbox's work, its requests, and the next command",
    "ringfort status",
    json_option_alone,
    .max_words = 1,
    .run = run_status,
};
