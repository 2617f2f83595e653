/* ringfort log. */
#include "cli/log.h"

#include "cli/choose.h"
#include "cli/output.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"

#define FOLLOW_POLL_US 100000
#define READ_BYTES (64 * KIB)

struct viewer {
    struct page page;
    bool only_denials;
    bool as_json;
    const char *since; /* a time, or "" */
    size_t shown;
};

const char *log_describe_target(struct arena *arena, const struct journal_entry *entry)
{
    bool usual_port = entry->port == 0 || (entry->port == 443 && entry->method);
    return arena_printf(arena, "%s%s%s%s%.200s", entry->method ? entry->method : "",
                        entry->method ? " " : "", entry->host ? entry->host : "",
                        usual_port ? "" : arena_printf(arena, ":%u", entry->port),
                        entry->path ? entry->path : "");
}

static const char *local_time(struct arena *arena, const char *utc)
{
    struct tm parts = {0};
    char text[32];
    if (!strptime(utc, "%Y-%m-%dT%H:%M:%S", &parts)) {
        return utc;
    }
    localtime_r(&(time_t){timegm(&parts)}, &parts);
    strftime(text, sizeof text, "%H:%M:%S", &parts);
    return arena_strdup(arena, text);
}

static void show_line(struct viewer *viewer, struct span line)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_JSON json_t *record = json_loadb(line.data, line.len, 0, NULL);
    const char *action = json_get_text(record, "action", NULL);
    const char *time = json_get_text(record, "time", "");
    bool allowed = action && str_equal(action, "allow");
    if (!action || (allowed && viewer->only_denials) || strcmp(time, viewer->since) < 0) {
        return;
    }
    viewer->shown++;
    if (viewer->as_json) {
        fprintf(viewer->page.file, "%.*s\n", SPAN_ARGS(line));
        return;
    }
    struct journal_entry entry = {
        .host = json_get_text(record, "host", NULL),
        .port = (uint16_t)json_integer_value(json_object_get(record, "port")),
        .method = json_get_text(record, "method", NULL),
        .path = json_get_text(record, "path", NULL),
    };
    const char *kind = json_get_text(record, "kind", "");
    const char *rule = json_get_text(record, "rule", NULL);
    bool plain = allowed && words_contain(WORDS("http", "dns"), kind);
    page_printf(&viewer->page,
                plain     ? COLOUR_PLAIN
                : allowed ? COLOUR_YELLOW
                          : COLOUR_RED,
                "%s %-5s %-8s %s%s%s%s", local_time(&arena, time), action, kind,
                log_describe_target(&arena, &entry), plain ? "" : ": ",
                plain ? "" : json_get_text(record, "reason", ""),
                rule ? arena_printf(&arena, " [%s]", rule) : "");
}

/* A line that is still being written stays in `rest`. */
static void show_new_lines(struct viewer *viewer, int fd, struct buf *rest)
{
    for (ssize_t got; fd >= 0 && (got = read(fd, buf_room(rest, READ_BYTES), READ_BYTES)) > 0;) {
        buf_added(rest, (size_t)got);
        struct reader in = reader_of(buf_span(rest));
        for (struct span line; read_until(&in, '\n', &line);) {
            show_line(viewer, line);
        }
        buf_drop(rest, rest->len - reader_left(&in));
    }
    fflush(viewer->page.file);
}

static bool is_same_file(int fd, int sandbox_fd)
{
    struct stat ours;
    struct stat named;
    return fd >= 0 && fstat(fd, &ours) == 0 &&
           stat_beneath(sandbox_fd, JOURNAL_CURRENT, &named) == 0 && ours.st_ino == named.st_ino;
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
            fd = open_regular_beneath(workspace->fd, JOURNAL_CURRENT);
            show_new_lines(viewer, fd, &rest);
        }
        usleep(running ? FOLLOW_POLL_US : 0);
    }
}

static int parse_since(struct arena *arena, const char *text, const char **out_time,
                       struct error *err)
{
    int64_t back_ms;
    if (!text_to_duration(text, &back_ms)) {
        error_fill(err, -EINVAL, false, "\"%s\" is not a duration", text);
        return error_remedy(err, "write it like 30s, 10m, 1h30m or 2d");
    }
    *out_time = journal_time(arena, MAX(clock_now_ms() - back_ms, 0));
    return 0;
}

static int run_log(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    struct viewer viewer = {
        .only_denials = args_has(args, "--deny"), .as_json = args_has(args, "--json"), .since = ""};
    const char *since = args_value(args, "--since");
    bool following = args_has(args, "--follow");
    int r = since ? parse_since(context->arena, since, &viewer.since, err) : 0;
    r = r < 0 ? r : choose_sandbox(context, args_word(args), &workspace, err);
    if (r < 0) {
        return r;
    }
    struct strings files =
        r > 0 ? journal_files(context->arena, workspace.fd, since != NULL) : (struct strings){0};
    page_open(&viewer.page, !following && !viewer.as_json);
    list_each (file, files) {
        if (following && str_equal(*file, JOURNAL_CURRENT)) {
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
    "[NAME] [--deny] [--follow] [--since DURATION] [--json]",
    "Show the network decisions of the latest run",
    "ringfort log --deny",
    (const struct option_spec[]){
        {"--deny", NULL, "only what was refused"},
        {"--follow", NULL, "go on showing until the run ends"},
        {"--since", "DURATION", "from all kept runs, as far back as 30s, 10m, 1h or 2d"},
        {"--json", NULL, "print one object a line"},
        {.name = "--ocsf"},
        {0},
    },
    .max_words = 1,
    .run = run_log,
};
