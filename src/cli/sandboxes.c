/* ringfort ps, stop, rm and gc. */
#include "cli/choose.h"
#include "cli/output.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/tree.h"
#include "journal/journal.h"
#include "supervisor/control.h"
#include "supervisor/image/image.h"
#include "workspace/review.h"

#include <signal.h>

#define STOP_WAIT_MS 30000
#define STOP_POLL_US 10000
#define STALE_DAYS 30
#define SECONDS_PER_DAY ((int64_t)24 * 60 * 60)

static const char *describe_age(struct arena *arena, int64_t used_ns)
{
    static const struct {
        int64_t seconds;
        const char *unit;
    } units[] = {{SECONDS_PER_DAY, "d"}, {3600, "h"}, {60, "m"}, {1, "s"}};
    int64_t age = MAX(0, (clock_ns(CLOCK_REALTIME) - used_ns) / NS_PER_SECOND);
    size_t i = 0;
    while (i + 1 < ARRAY_LEN(units) && age < units[i].seconds) {
        i++;
    }
    return used_ns
               ? arena_printf(arena, "%jd%s ago", (intmax_t)(age / units[i].seconds), units[i].unit)
               : "never";
}

/* As --publish takes them. */
static const char *describe_ports(struct arena *arena, const struct port_links *links)
{
    struct strings words = {0};
    list_each (link, *links) {
        strings_add(arena, &words,
                    link->outer == link->inner
                        ? arena_printf(arena, "%u", link->outer)
                        : arena_printf(arena, "%u:%u", link->outer, link->inner));
    }
    return words.len > 0 ? strings_join(arena, &words, ",") : "-";
}

static json_t *ports_to_json(const struct port_links *links)
{
    json_t *array = json_array();
    list_each (link, *links) {
        json_array_append_new(array,
                              json_pack("{si si}", "host", link->outer, "inside", link->inner));
    }
    return array;
}

static void list_sandbox(struct arena *arena, const struct page *page, json_t *array,
                         const char *project, const struct sandbox_entry *entry)
{
    const char *state = entry->running ? "running" : entry->busy ? "busy" : "stopped";
    if (array) {
        json_array_append_new(
            array, json_pack("{ss ss so so so so ss so}", "name", entry->name, "state", state,
                             "project", json_text(project), "mode", json_text(entry->mode),
                             "command", json_text(entry->command), "pid",
                             entry->running ? json_integer(entry->pid) : json_null(), "used",
                             journal_time(arena, entry->used_ns / NS_PER_MS), "published",
                             ports_to_json(&entry->published)));
    } else {
        page_printf(page, entry->running ? COLOUR_GREEN : COLOUR_PLAIN,
                    "%-14s %-8s %-10s %-9s %-14s %-30s %.40s", entry->name, state, entry->mode,
                    describe_age(arena, entry->used_ns), describe_ports(arena, &entry->published),
                    access(project, F_OK) == 0 ? project
                                               : arena_printf(arena, "%s (gone)", project),
                    entry->command);
    }
}

static int run_ps(const struct context *context, const struct args *args, struct error *err)
{
    (void)err;
    struct arena *arena = context->arena;
    struct store_listings listings = store_list_all(arena, context->places.state);
    AUTO_JSON json_t *array = args_has(args, "--json") ? json_array() : NULL;
    struct page page;
    page_open(&page, false);
    if (!array) {
        page_printf(&page, COLOUR_BOLD, "%-14s %-8s %-10s %-9s %-14s %-30s %s", "NAME", "STATE",
                    "MODE", "USED", "PORTS", "PROJECT", "COMMAND");
    }
    list_each (listing, listings) {
        list_each (entry, listing->entries) {
            list_sandbox(arena, &page, array, listing->store.project_path, entry);
        }
    }
    if (array) {
        json_dumpf(array, page.file, JSON_INDENT(2) | JSON_ENSURE_ASCII);
        fputc('\n', page.file);
    }
    return page_close(&page, err);
}

const struct command command_ps = {
    "ps",
    "[--json]",
    "List the sandboxes of every project",
    "ringfort ps",
    (const struct option_spec[]){{"--json", NULL, "print an array of objects"}, {0}},
    .run = run_ps,
};

static int run_stop(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    int pid = choose_running(context, args_word(args), &workspace, err);
    if (pid == -ESRCH) {
        say("%s", err->what);
        return EXIT_NO;
    }
    if (pid < 0 || control_stop(workspace.fd, err) < 0) {
        return error_code(err);
    }
    best_effort(pid > 0 && kill(pid, SIGCONT)); /* it may have been suspended with Ctrl-Z */
    for (int64_t until_ms = clock_monotonic_ms() + STOP_WAIT_MS;
         workspace_lock(&workspace, err) < 0;) {
        if (err->code != -EBUSY || clock_monotonic_ms() > until_ms) {
            return error_remedy(err, "its supervisor is process %d", pid);
        }
        usleep(STOP_POLL_US);
    }
    say("stopped %s; its work is kept", workspace.name);
    return EXIT_YES;
}

const struct command command_stop = {
    "stop",          "[NAME]",       "End a running sandbox's command, and keep its work",
    "ringfort stop", .max_words = 1, .run = run_stop,
};

static int run_rm(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_REVIEW struct review review = {0};
    if (choose_sandbox(context, args_word(args), &workspace, err) < 0 ||
        workspace_lock(&workspace, err) < 0) {
        return error_code(err);
    }
    const char *work = review_load(&workspace, &review, err) == 0 && review_has_work(&review)
                           ? review_describe(&review)
                           : NULL;
    if (!work && (review.warnings.len > 0 || mirrors_hold_work(&workspace, true) ||
                  faccessat(workspace.fd, "kept", F_OK, 0) == 0)) {
        work = "unfinished git work or files that were set aside";
    }
    if (work && can_ask() && !args_has(args, "--yes") &&
        ask("yn", "%s holds %s, not applied. Remove it? [y/n]", workspace.name, work) != 'y') {
        return EXIT_NO;
    }
    if (workspace_remove(&workspace, err) < 0) {
        return error_code(err);
    }
    say("removed %s%s%s", workspace.name, work ? ", with " : "", work ? work : "");
    return EXIT_YES;
}

const struct command command_rm = {
    "rm",
    "NAME [--yes]",
    "Remove a sandbox: its copy, its work, its home and its logs",
    "ringfort rm experiment",
    (const struct option_spec[]){{"--yes", NULL, "do not ask, even if it holds unapplied work"},
                                 {0}},
    .min_words = 1,
    .max_words = 1,
    .run = run_rm,
};

/* Returns whether it freed anything. Nothing that could be somebody's work goes. */
static bool collect_sandbox(struct workspace *workspace, const struct sandbox_entry *entry,
                            bool orphaned)
{
    struct error err;
    struct reader name = reader_of(span_of(entry->name));
    bool spare = read_literal(&name, SANDBOX_DEFAULT_NAME "-") && span_all(name.rest, is_digit);
    bool stale =
        clock_ns(CLOCK_REALTIME) - entry->used_ns > STALE_DAYS * SECONDS_PER_DAY * NS_PER_SECOND;
    if (entry->busy || !(orphaned || spare || stale) ||
        workspace_open(workspace, entry->name, &err) < 0 || workspace_lock(workspace, &err) < 0) {
        return false;
    }
    AUTO_REVIEW struct review review = {0};
    if (review_load(workspace, &review, &err) < 0 || review_has_work(&review) ||
        review.warnings.len > 0 ||
        (orphaned && (mirrors_hold_work(workspace, false) || mirrors_hold_work(workspace, true) ||
                      faccessat(workspace->fd, "kept", F_OK, 0) == 0))) {
        say("kept %s of %s, which may hold work: %s", entry->name, workspace->store.project_path,
            workspace->path);
        return false;
    }
    if (!orphaned && review.manifest.work_fd < 0) {
        return false;
    }
    if ((orphaned ? workspace_remove(workspace, &err) : workspace_discard(workspace, &err)) < 0) {
        say_error(&err);
        return false;
    }
    say(orphaned ? "removed %s, since %s is gone" : "dropped the unused copy in %s of %s",
        entry->name, workspace->store.project_path);
    return true;
}

static size_t collect_project(const struct context *context, const char *path)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_WORKSPACE struct workspace workspace = {0};
    struct error err;
    struct context own = *context;
    own.arena = &arena;
    workspace_adopt(
        &workspace, &arena,
        (struct project){path, path_name(path), "", open_exact(path, O_PATH | O_DIRECTORY)});
    bool orphaned = workspace.project.fd == -ENOENT;
    if ((workspace.project.fd < 0 && !orphaned) ||
        context_open_store(&own, false, &workspace, &err) < 0) {
        return 0;
    }
    if (orphaned) {
        /* An empty folder stands in, so nothing counts as ignored. */
        workspace.project.fd = mkdirs_beneath(workspace.store.fd, "nothing", 0700);
        workspace.project.path = path_join(&arena, workspace.store.path, "nothing");
    }
    size_t freed = 0;
    struct sandbox_entries entries = store_list(&arena, &workspace.store);
    list_each (entry, entries) {
        freed += collect_sandbox(&workspace, entry, orphaned);
        workspace_close(&workspace);
    }
    workspace_remove_stale_scratch(&workspace);
    if (orphaned && freed == entries.len) {
        best_effort(tree_remove(context->places.state_fd,
                                path_beneath(workspace.store.path, context->places.state)));
    }
    return freed;
}

static int run_gc(const struct context *context, const struct args *args, struct error *err)
{
    (void)args;
    (void)err;
    struct strings projects = store_list_projects(context->arena, context->places.state);
    size_t freed = image_collect(context, STALE_DAYS * SECONDS_PER_DAY * NS_PER_SECOND);
    list_each (project, projects) {
        freed += collect_project(context, *project);
    }
    if (freed == 0) {
        say("nothing to remove");
    }
    return EXIT_YES;
}

const struct command command_gc = {
    "gc",
    "",
    "Free the space of unused copies and images, and of sandboxes whose project is gone",
    "ringfort gc",
    .run = run_gc,
};
