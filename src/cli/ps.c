/* ringfort ps. Paths and commands are the person's, and are escaped like all else. */
#include "cli/columns.h"
#include "cli/reply.h"
#include "cli/report.h"
#include "cli/watch.h"
#include "launch/control.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/log/writer.h"
#include "workspace/store/relocate.h"

#define COMMAND_COLUMNS_MAX 40

static struct port_links ask_for_ports(struct arena *arena, const struct overview_row *row)
{
    struct api_status status = {0};
    struct error ignored;
    AUTO_CLOSE int fd =
        row->entry->running ? open_exact(row->folder, O_PATH | O_DIRECTORY) : -ENOENT;
    best_effort(fd >= 0 && control_status(fd, arena, &status, &ignored));
    return status.published;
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

static json_t *row_to_json(struct arena *arena, const struct overview_row *row)
{
    const struct sandbox_entry *entry = row->entry;
    struct port_links links = ask_for_ports(arena, row);
    json_t *published = json_array();
    list_each (link, links) {
        json_array_append_new(published,
                              json_pack("{si si}", "host", link->outer, "inside", link->inner));
    }
    return json_pack(
        "{ss ss sb sb so so so so so so so ss? ss so s{so so}}", "name", entry->name, "state",
        report_state(entry), "detached", entry->detached, "killed", entry->killed, "exit_code",
        entry->exit_code < 0 ? json_null() : json_integer(entry->exit_code), "work",
        work_counts_to_json(&row->counts), "project", json_path(row->store->project_path), "mode",
        json_text(entry->mode), "agent", json_text(entry->agent), "command",
        json_text(entry->command), "pid", entry->running ? json_integer(entry->pid) : json_null(),
        "started", entry->started_ns ? log_time(arena, entry->started_ns / NS_PER_MS) : NULL,
        "used", log_time(arena, entry->used_ns / NS_PER_MS), "published", published, "requests",
        "pending", json_count(row->pending), "waiting", json_count(row->waiting));
}

static enum colour colour_of(const struct overview_row *row)
{
    return row->waiting > 0 ? COLOUR_YELLOW : row->entry->running ? COLOUR_GREEN : COLOUR_PLAIN;
}

static void show_table(const struct context *context, const struct page *page,
                       const struct overview *overview)
{
    struct arena *arena = context->arena;
    struct strings cells =
        strings_of(arena, WORDS("NAME", "STATE", "RUN", "SINCE", "WORK", "REQUESTS", "MODE",
                                "PORTS", "PROJECT", "COMMAND"));
    size_t columns = cells.len;
    const char *project = NULL;
    list_each (row, overview->rows) {
        const struct sandbox_entry *entry = row->entry;
        struct port_links published = ask_for_ports(arena, row);
        if (row == overview->rows.items || row->store != row[-1].store) {
            project = describe_project(context, row->store->project_path);
        }
        const char *run = overview_state(arena, entry);
        strings_extend(
            arena, &cells,
            WORDS(entry->name, report_state(entry), str_equal(run, report_state(entry)) ? "-" : run,
                  overview_since(arena, entry), work_counts_describe(arena, &row->counts),
                  overview_requests(arena, row), entry->mode, describe_ports(arena, &published),
                  screen_escape(arena, project),
                  columns_cut(arena, screen_escape(arena, entry->command), COMMAND_COLUMNS_MAX)));
    }
    size_t *widths = arena_alloc(arena, columns * sizeof *widths);
    for (size_t i = 0; i < cells.len; i++) {
        widths[i % columns] = MAX(widths[i % columns], columns_of(cells.items[i]));
    }
    for (size_t row = 0; row <= overview->rows.len; row++) {
        AUTO_BUF struct buf line = {0};
        for (size_t i = 0; i + 1 < columns; i++) {
            buf_printf(&line, "%s  ",
                       columns_fit(arena, cells.items[row * columns + i], widths[i]));
        }
        buf_add_text(&line, cells.items[row * columns + columns - 1]);
        page_line(page, row == 0 ? COLOUR_BOLD : colour_of(&overview->rows.items[row - 1]),
                  buf_span(&line));
    }
}

static int run_ps(const struct context *context, const struct args *args, struct error *err)
{
    struct arena *arena = context->arena;
    if (args_has(args, "--watch") && reply_is_json(args)) {
        error_fill(err, -EINVAL, false, "--watch is for a person, so it cannot go with --json");
        return error_remedy(err, "a script follows a run with `ringfort events`");
    }
    if (args_has(args, "--watch")) {
        return watch_run(context, err);
    }
    struct overview overview = overview_gather(arena, &context->places);
    overview_count(context, overview.rows.items, overview.rows.len);
    if (reply_is_json(args)) {
        json_t *array = json_array();
        list_each (row, overview.rows) {
            json_array_append_new(array, row_to_json(arena, row));
        }
        return reply(args, EXIT_YES, array, err);
    }
    struct page page = page_open(false);
    show_table(context, &page, &overview);
    return page_close(&page, err);
}

const struct command command_ps = {
    "ps",
    "[--watch] [--json]",
    "List every project's sandboxes: what runs, what holds work and what waits for you",
    "ringfort ps --watch",
    (const struct option_spec[]){
        {"--watch", NULL, "keep the list live; one key attaches, diffs, applies or answers"},
        JSON_OPTION,
        {0},
    },
    .run = run_ps,
};
