/* Writes the log. Runs in the supervisor, on text that the sandbox chose and the gateway passed. */
#include "lib/log/writer.h"

#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"

#include <inttypes.h>
#include <stdio.h>

/* A file that was set aside is named for the time, and for whether its run ended with it. */
#define ENDED ".jsonl"
#define CONTINUED ".part"

static struct strings set_aside_files(struct arena *arena, int sandbox_fd)
{
    struct strings files = {0};
    struct dir_listing listing = dir_list_beneath(arena, sandbox_fd, LOG_FOLDER);
    list_each (entry, listing) {
        if (is_digit((uint8_t)entry->name[0])) {
            strings_add(arena, &files, path_join(arena, LOG_FOLDER, entry->name));
        }
    }
    strings_sort(&files);
    return files;
}

struct strings log_files(struct arena *arena, int sandbox_fd, bool all)
{
    struct strings older = set_aside_files(arena, sandbox_fd);
    size_t first = older.len;
    while (first > 0 && (all || str_ends(older.items[first - 1], CONTINUED))) {
        first--;
    }
    struct strings files = strings_of(arena, older.len ? &older.items[first] : NULL);
    strings_add(arena, &files, LOG_CURRENT);
    return files;
}

/* Returns whether that pushed part of this run's log out. */
static bool set_aside(int sandbox_fd, const char *suffix)
{
    AUTO_ARENA struct arena arena = {0};
    const char *name =
        arena_printf(&arena, LOG_FOLDER "/%020" PRId64 "%s", clock_ns(CLOCK_REALTIME), suffix);
    if (renameat(sandbox_fd, LOG_CURRENT, sandbox_fd, name) < 0) {
        return false;
    }
    struct strings files = set_aside_files(&arena, sandbox_fd);
    bool lost = log_files(&arena, sandbox_fd, false).len > LOG_FILES_KEPT + 1;
    for (size_t i = 0; i + LOG_FILES_KEPT < files.len; i++) {
        unlinkat(sandbox_fd, files.items[i], 0);
    }
    return lost;
}

void log_resume(struct log_writer *log, struct arena *arena, int sandbox_fd, const char *sandbox)
{
    *log = (struct log_writer){arena, sandbox_fd, sandbox, .fd = -EBADF};
}

void log_begin(struct log_writer *log, struct arena *arena, int sandbox_fd, const char *sandbox)
{
    log_resume(log, arena, sandbox_fd, sandbox);
    set_aside(sandbox_fd, ENDED);
}

void log_branch(struct log_writer *branch, struct log_writer *trunk, const char *side)
{
    log_resume(branch, trunk->arena, trunk->sandbox_fd, trunk->sandbox);
    branch->trunk = trunk;
    branch->side = side;
}

static struct log_writer *trunk_of(struct log_writer *log)
{
    return log->trunk ? log->trunk : log;
}

const char *log_time(struct arena *arena, int64_t time_ms)
{
    struct tm parts = {0};
    char text[32] = "";
    gmtime_r(&(time_t){time_ms / 1000}, &parts);
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &parts);
    return arena_printf(arena, "%s.%03dZ", text, (int)(time_ms % 1000));
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? str_equal(a, b) : a == b;
}

static const char *copy_text(struct arena *arena, const char *text)
{
    return text ? arena_strdup(arena, text) : NULL;
}

static void count(struct log_writer *log, const struct log_entry *entry)
{
    struct arena *arena = log->arena;
    log->refusal_count += !entry->allowed;
    for (size_t i = 0; i < log->tally_count; i++) {
        const struct log_entry *seen = &log->tallies[i].entry;
        if (same_text(seen->host, entry->host) && seen->port == entry->port &&
            same_text(seen->method, entry->method) && same_text(seen->reason, entry->reason) &&
            (entry->allowed || (same_text(seen->path, entry->path) &&
                                same_text(seen->operation, entry->operation)))) {
            log->tallies[i].count++;
            return;
        }
    }
    if (log->tally_count < LOG_TALLIES_MAX) {
        log->tallies[log->tally_count++] = (struct tally){
            {entry->allowed, copy_text(arena, entry->kind), copy_text(arena, entry->host),
             entry->port, copy_text(arena, entry->method), copy_text(arena, entry->path),
             copy_text(arena, entry->rule), copy_text(arena, entry->reason),
             copy_text(arena, entry->program), copy_text(arena, entry->protocol),
             copy_text(arena, entry->operation)},
            1};
    }
}

static bool is_plain(uint8_t c)
{
    return c >= ' ' && c < 0x7f && c != '"' && c != '\\';
}

/* Building each record with jansson would cost more than the request that it tells of. */
static void add_member(struct buf *out, const char *opening, const char *text)
{
    buf_add_text(out, opening);
    if (!text) {
        buf_add_text(out, "null");
    } else if (span_all(span_of(text), is_plain)) {
        buf_add_u8(out, '"');
        buf_add_text(out, text);
        buf_add_u8(out, '"');
    } else {
        AUTO_JSON json_t *value = json_text(text);
        json_add_to(out, value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    }
}

void log_format(const struct log_writer *log, const struct log_entry *entry, struct buf *out)
{
    add_member(out, "{\"time\":", log->stamp);
    add_member(out, ",\"sandbox\":", log->sandbox);
    if (log->side) {
        add_member(out, ",\"side\":", log->side);
    }
    add_member(out, ",\"action\":", entry->allowed ? "allow" : "deny");
    add_member(out, ",\"kind\":", entry->kind);
    add_member(out, ",\"program\":", entry->program);
    add_member(out, ",\"host\":", entry->host);
    buf_add_text(out, entry->port ? ",\"port\":" : ",\"port\":null");
    if (entry->port) {
        buf_add_decimal(out, entry->port);
    }
    add_member(out, ",\"method\":", entry->method);
    add_member(out, ",\"path\":", entry->path);
    if (entry->protocol) {
        add_member(out, ",\"protocol\":", entry->protocol);
        add_member(out, ",\"operation\":", entry->operation);
    }
    add_member(out, ",\"rule\":", entry->rule);
    add_member(out, ",\"reason\":", entry->reason);
    add_member(out, ",\"revision\":", log->revision);
}

static void add_line(struct log_writer *log, const struct log_entry *entry)
{
    struct log_writer *trunk = trunk_of(log);
    int64_t now_ms = clock_now_ms();
    if (now_ms != log->stamped_ms) {
        AUTO_ARENA struct arena arena = {0};
        snprintf(log->stamp, sizeof log->stamp, "%s", log_time(&arena, now_ms));
        log->stamped_ms = now_ms;
    }
    log_format(log, entry, &trunk->pending);
    buf_add_text(&trunk->pending, ",\"version\":1}\n");
    if (trunk->tap.add) {
        trunk->tap.add(trunk->tap.owner, log, entry);
    }
}

void log_add(struct log_writer *log, const struct log_entry *entry, bool notable)
{
    add_line(log, entry);
    if (!entry->allowed || notable) {
        count(trunk_of(log), entry);
    }
}

/* The gateway's records keep the old revision until it has taken the new rules. */
void log_add_event(struct log_writer *log, const struct log_entry *entry, const char *revision)
{
    const char *gateways = log->revision;
    log->revision = revision;
    add_line(log, entry);
    log->revision = gateways;
}

void log_add_fault(struct log_writer *log, const char *reason)
{
    trunk_of(log)->fault = arena_strdup(log->arena, reason);
    add_line(log, &(struct log_entry){false, "gateway", .reason = reason});
}

int log_flush(struct log_writer *log)
{
    if (log->trunk) {
        return log->failure = log_flush(log->trunk);
    }
    if (log->pending.len == 0) {
        return log->failure;
    }
    if (log->tap.flush) {
        log->tap.flush(log->tap.owner);
    }
    if (log->written > LOG_FILE_BYTES_MAX) {
        fd_close(&log->fd);
        log->written = 0;
        if (set_aside(log->sandbox_fd, CONTINUED)) {
            log_add(log,
                    &(struct log_entry){true, "gap",
                                        .reason = "this run's oldest records were dropped"},
                    true);
        }
    }
    if (log->fd < 0) {
        best_effort(make_folder(log->sandbox_fd, LOG_FOLDER, 0700));
        log->fd = create_beneath(log->sandbox_fd, LOG_CURRENT, O_WRONLY | O_APPEND, 0600);
    }
    int r = log->fd < 0 ? log->fd : write_all(log->fd, buf_span(&log->pending));
    log->failure = log->failure ? log->failure : r;
    log->written += log->pending.len;
    buf_truncate(&log->pending, 0);
    return log->failure;
}

void log_clear(struct log_writer *log)
{
    if (log->arena) {
        fd_close(&log->fd);
        buf_clear(&log->pending);
    }
}
