/* ringfort log. */
#include "cli/log.h"

#include "cli/choose.h"

#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/format/date.h"
#include "lib/log/ocsf.h"
#include "proto/mcp.h"

#define FOLLOW_POLL_US 100000

struct viewer {
    struct page page;
    bool only_denials;
    bool as_json;
    bool as_ocsf;
    const char *since; /* a time, or "" */
    size_t shown;
};

const char *log_describe_target(struct arena *arena, const struct log_entry *entry)
{
    bool usual_port = entry->port == 0 || (entry->port == 443 && entry->method);
    return arena_printf(arena, "%s%s%s%s%.200s%s%.200s", entry->method ? entry->method : "",
                        entry->method ? " " : "", entry->host ? entry->host : "",
                        usual_port ? "" : arena_printf(arena, ":%u", entry->port),
                        entry->path ? entry->path : "", entry->operation && entry->host ? " " : "",
                        entry->operation ? entry->operation : "");
}

const char *log_local_time(struct arena *arena, const char *utc, bool with_date)
{
    struct tm parts = {0};
    char text[32];
    localtime_r(&(time_t){date_to_ms(utc) / 1000}, &parts);
    strftime(text, sizeof text, with_date ? "%F %T" : "%T", &parts);
    return arena_strdup(arena, text);
}

void log_show_line(const struct page *page, const struct log_line *line, bool with_date,
                   const char *where)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    const struct log_entry *entry = &line->entry;
    const char *target = log_describe_target(&arena, entry);
    bool plain = entry->allowed && words_contain(WORDS("http", "dns"), entry->kind);
    buf_printf(&text, "%s %s%s%-5s %-8s %s", log_local_time(&arena, line->time, with_date), where,
               *where ? " " : "", entry->allowed ? "allow" : "deny", entry->kind, target);
    if (entry->program) {
        buf_printf(&text, " by %s", entry->program);
    }
    if (line->side) {
        buf_printf(&text, " (%s)", line->side);
    }
    if (!plain && entry->reason) {
        buf_printf(&text, "%s%s", *target || line->side ? ": " : "", entry->reason);
    }
    if (entry->rule) {
        buf_printf(&text, " [%s]", entry->rule);
    }
    page_line(page,
              plain            ? COLOUR_PLAIN
              : entry->allowed ? COLOUR_YELLOW
                               : COLOUR_RED,
              buf_span(&text));
}

static void show_line(void *context, const struct log_line *line)
{
    struct viewer *viewer = context;
    /* What was dropped may have been refusals. */
    bool wanted =
        !viewer->only_denials || !line->entry.allowed || str_equal(line->entry.kind, "gap");
    if (!wanted || strcmp(line->time, viewer->since) < 0) {
        return;
    }
    viewer->shown++;
    if (viewer->as_ocsf) {
        AUTO_JSON json_t *event = ocsf_event(line);
        page_json(&viewer->page, event, JSON_COMPACT);
    } else if (viewer->as_json) {
        fprintf(viewer->page.file, "%.*s\n", SPAN_ARGS(line->text));
    } else {
        log_show_line(&viewer->page, line, *viewer->since, "");
    }
}

static void show_new_lines(struct viewer *viewer, int fd, struct buf *rest)
{
    log_read(fd, rest, show_line, viewer);
    fflush(viewer->page.file);
}

static bool is_same_file(int fd, int sandbox_fd)
{
    struct stat ours;
    struct stat named;
    return fd >= 0 && fstat(fd, &ours) == 0 && stat_beneath(sandbox_fd, LOG_CURRENT, &named) == 0 &&
           ours.st_ino == named.st_ino;
}

/* Ends with the run. */
static void follow(struct viewer *viewer, const struct workspace *workspace)
{
    AUTO_CLOSE int fd = -EBADF;
    AUTO_BUF struct buf rest = {0};
    for (bool running = true; running && !ferror(viewer->page.file);) {
        running = store_is_locked(workspace->fd);
        bool replaced = !is_same_file(fd, workspace->fd);
        show_new_lines(viewer, fd, &rest);
        if (replaced) {
            fd_close(&fd);
            buf_truncate(&rest, 0);
            fd = open_regular_beneath(workspace->fd, LOG_CURRENT);
            show_new_lines(viewer, fd, &rest);
        }
        usleep(running ? FOLLOW_POLL_US : 0);
    }
}

int log_parse_since(struct arena *arena, const char *text, const char **out_time, struct error *err)
{
    int64_t back_ms;
    if (!text_to_duration(text, &back_ms)) {
        error_fill(err, -EINVAL, false, "\"%s\" is not a duration", text);
        return error_remedy(err, "write it like 30s, 10m, 1h30m or 2d");
    }
    *out_time = log_time(arena, MAX(clock_now_ms() - back_ms, 0));
    return 0;
}

/* Its filter has escaped the lines, and so does the page. */
static int show_complaints(const struct workspace *workspace, const char *name, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    const char *file = arena_printf(workspace->arena, LOG_FOLDER "/" MCP_FILE_PREFIX "%s", name);
    int r = span_all(span_of(name), is_portable_byte)
                ? read_file_beneath(workspace->fd, file, 2 * MCP_COMPLAINTS_MAX, &text)
                : -ENOENT;
    if (r == -ENOENT) {
        return error_set(err, r, "no MCP server %.100s has been started in this sandbox", name);
    }
    if (r < 0) {
        return error_cause(err, r, "cannot read what the MCP server %s printed", name);
    }
    struct page page = page_open(true);
    struct reader in = reader_of(buf_span(&text));
    for (struct span line; read_piece(&in, '\n', &line);) {
        page_line(&page, COLOUR_PLAIN, line);
    }
    return page_close(&page, err);
}

static int run_log(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    struct viewer viewer = {.only_denials = args_has(args, "--deny"),
                            .as_json = args_has(args, "--json") || args_has(args, "--ocsf"),
                            .as_ocsf = args_has(args, "--ocsf"),
                            .since = ""};
    const char *since = args_value(args, "--since");
    bool following = args_has(args, "--follow");
    int r = since ? log_parse_since(context->arena, since, &viewer.since, err) : 0;
    r = r < 0 ? r : choose_sandbox(context, args_word(args), &workspace, err);
    if (r < 0) {
        return r;
    }
    if (r > 0 && args_has(args, "--mcp")) {
        return show_complaints(&workspace, args_value(args, "--mcp"), err);
    }
    struct strings files =
        r > 0 ? log_files(context->arena, workspace.fd, since != NULL) : (struct strings){0};
    viewer.page = page_open(!following && !viewer.as_json);
    list_each (file, files) {
        if (following && str_equal(*file, LOG_CURRENT)) {
            follow(&viewer, &workspace);
            continue;
        }
        AUTO_CLOSE int fd = open_regular_beneath(workspace.fd, *file);
        AUTO_BUF struct buf rest = {0};
        show_new_lines(&viewer, fd, &rest);
    }
    r = page_close(&viewer.page, err);
    if (viewer.shown == 0 && !viewer.as_json) {
        say(viewer.only_denials ? "nothing was refused" : "nothing was logged");
    }
    return r;
}

const struct command command_log = {
    "log",
    "[NAME] [--deny] [--follow] [--since DURATION] [--json] [--ocsf] [--mcp SERVER]",
    "Show the network decisions of the latest run",
    "ringfort log --deny",
    (const struct option_spec[]){
        {"--deny", NULL, "only what was refused"},
        {"--follow", NULL, "go on showing until the run ends"},
        {"--since", "DURATION", "from all kept runs, as far back as 30s, 10m, 1h or 2d"},
        {"--json", NULL, "print one object a line"},
        {"--ocsf", NULL, "print one OCSF event a line, for a SIEM"},
        {"--mcp", "SERVER", "show instead what that MCP server printed besides its messages"},
        {0},
    },
    .max_words = 1,
    .run = run_log,
};
