/* ringfort ps and stop. */
#include "cli/choose.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "cli/report.h"
#include "cli/work_counts.h"
#include "launch/control.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/log/writer.h"
#include "workspace/store/relocate.h"

#include <signal.h>

#define STOP_WAIT_MS 30000
#define STOP_POLL_US 10000
#define COMMAND_BYTES_SHOWN 40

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

static struct port_links ask_for_ports(const struct context *context,
                                       const struct work_counts *counts)
{
    struct arena *arena = context->arena;
    struct api_status status = {0};
    struct error ignored;
    const char *store = store_path(arena, context->places.state, counts->project);
    AUTO_CLOSE int fd =
        counts->entry->running
            ? open_exact(arena_printf(arena, "%s/sandboxes/%s", store, counts->entry->name),
                         O_PATH | O_DIRECTORY)
            : -ENOENT;
    best_effort(fd >= 0 && control_status(fd, arena, &status, &ignored));
    return status.published;
}

static const char *describe_project(const struct context *context, const char *path)
{
    struct arena *arena = context->arena;
    if (access(path, F_OK) == 0) {
        return path;
    }
    AUTO_WORKSPACE struct workspace workspace = {0};
    struct error ignored;
    workspace_adopt(&workspace, arena, (struct project){path, path_name(path), "", -ENOENT});
    const char *now =
        store_open(arena, context->places.state, path, false, &workspace.store, &ignored) < 0
            ? NULL
            : relocate_find_nearby(&workspace);
    return now ? arena_printf(arena, "%s (moved)", now) : arena_printf(arena, "%s (gone)", path);
}

static json_t *sandbox_to_json(const struct context *context, const struct work_counts *counts)
{
    const struct sandbox_entry *entry = counts->entry;
    struct port_links published = ask_for_ports(context, counts);
    return json_pack("{ss ss so so so so so ss so}", "name", entry->name, "state",
                     report_state(entry), "work", work_counts_to_json(counts), "project",
                     json_text(counts->project), "mode", json_text(entry->mode), "command",
                     json_text(entry->command), "pid",
                     entry->running ? json_integer(entry->pid) : json_null(), "used",
                     log_time(context->arena, entry->used_ns / NS_PER_MS), "published",
                     ports_to_json(&published));
}

static void show_table(const struct context *context, const struct page *page,
                       const struct work_counts *items, size_t count)
{
    struct arena *arena = context->arena;
    struct strings cells = strings_of(
        arena, WORDS("NAME", "STATE", "WORK", "MODE", "USED", "PORTS", "PROJECT", "COMMAND"));
    size_t columns = cells.len;
    const char *project = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct sandbox_entry *entry = items[i].entry;
        struct port_links published = ask_for_ports(context, &items[i]);
        if (i == 0 || items[i].project != items[i - 1].project) {
            project = describe_project(context, items[i].project);
        }
        strings_extend(
            arena, &cells,
            WORDS(entry->name, report_state(entry), work_counts_describe(arena, &items[i]),
                  entry->mode, report_age(arena, entry->used_ns), describe_ports(arena, &published),
                  project, arena_printf(arena, "%.*s", COMMAND_BYTES_SHOWN, entry->command)));
    }
    int *widths = arena_alloc(arena, columns * sizeof *widths);
    for (size_t i = 0; i < cells.len; i++) {
        widths[i % columns] = MAX(widths[i % columns], (int)strlen(cells.items[i]));
    }
    for (size_t row = 0; row <= count; row++) {
        AUTO_BUF struct buf line = {0};
        for (size_t i = 0; i + 1 < columns; i++) {
            buf_printf(&line, "%-*s  ", widths[i], cells.items[row * columns + i]);
        }
        buf_add_text(&line, cells.items[row * columns + columns - 1]);
        page_line(page,
                  row == 0                        ? COLOUR_BOLD
                  : items[row - 1].entry->running ? COLOUR_GREEN
                                                  : COLOUR_PLAIN,
                  buf_span(&line));
    }
}

static int run_ps(const struct context *context, const struct args *args, struct error *err)
{
    struct arena *arena = context->arena;
    struct store_listings listings = store_list_all(arena, context->places.state);
    LIST_OF(struct work_counts) all = {0};
    list_each (listing, listings) {
        list_each (entry, listing->entries) {
            list_add(arena, all, {listing->store.project_path, .entry = entry});
        }
    }
    work_counts_fill(context, all.items, all.len);
    if (args_has(args, "--json")) {
        json_t *array = json_array();
        list_each (counts, all) {
            json_array_append_new(array, sandbox_to_json(context, counts));
        }
        return report_print_json(array, err);
    }
    struct page page = page_open(false);
    show_table(context, &page, all.items, all.len);
    return page_close(&page, err);
}

const struct command command_ps = {
    "ps",
    "[--json]",
    "List the sandboxes of every project, and the work that each holds",
    "ringfort ps",
    (const struct option_spec[]){{"--json", NULL, "print an array of objects"}, {0}},
    .run = run_ps,
};

static int run_stop(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    int pid = choose_running(context, args_word(args), &workspace, err);
    if (pid == -ESRCH) {
        *err->remedy = '\0'; /* it tells how to start one */
        return reply_failure(args, EXIT_NO, err);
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
    return reply(args, EXIT_YES, json_pack("{ss}", "sandbox", workspace.name), err);
}

const struct command command_stop = {
    "stop",          "[NAME] [--json]", "End a running sandbox's command, and keep its work",
    "ringfort stop", json_option_alone, .max_words = 1,
    .run = run_stop,
};
