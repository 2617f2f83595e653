/* See follower.h. Runs in ringfort; a sandbox chose much of the text. */
#include "lib/log/follower.h"

#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/format/date.h"
#include "lib/log/run_events.h"

#include <inttypes.h>

#define READ_BYTES (64 * KIB)
#define LINE_BYTES_MAX MIB
#define REORDER_MS 40
#define CLOCK_STEP_MS 10000 /* what lies further ahead is from before the clock was set back */

static json_t *lost(const char *reason)
{
    return json_pack("{ss ss}", "type", "lost", "reason", reason);
}

/* The log's files from the first that was in use at that time. Each that was set aside is named for
 * when that was. */
static const char *const *files_since(struct arena *arena, int sandbox_fd, int64_t time_ns)
{
    const char *const *file = log_files(arena, sandbox_fd, true).items;
    const char *limit = arena_printf(arena, LOG_FOLDER "/%020" PRId64, time_ns);
    while (file[1] && strcmp(*file, limit) < 0) {
        file++;
    }
    return file;
}

static int open_file(int sandbox_fd, const char *path, bool create)
{
    return create ? create_beneath(sandbox_fd, path, O_RDONLY | O_NONBLOCK, 0600)
                  : open_regular_beneath(sandbox_fd, path);
}

int log_follower_open(struct log_follower *follower, int sandbox_fd, int64_t started_ns,
                      bool is_going)
{
    AUTO_ARENA struct arena arena = {0};
    const char *const *files = files_since(&arena, sandbox_fd, started_ns);
    *follower = (struct log_follower){
        sandbox_fd,
        started_ns,
        {.fd = open_file(sandbox_fd, *files, is_going && !files[1])},
        {.fd = open_file(sandbox_fd, RUN_EVENTS_FILE, is_going)},
        .began_late = strings_of(&arena, files).len > LOG_FILES_KEPT,
    };
    int r = MIN(follower->log.fd, follower->events.fd);
    return r >= 0 || (r == -ENOENT && !is_going) ? 0 : r;
}

void log_follower_clear(struct log_follower *follower)
{
    struct followed_file *files[] = {&follower->log, &follower->events};
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        fd_close(&files[i]->fd);
        buf_clear(&files[i]->rest);
        json_decref(files[i]->next);
        files[i]->next = NULL;
    }
}

/* NULL at the end of what has been written. A damaged line is a JSON null. */
static json_t *read_line(struct followed_file *file)
{
    for (;;) {
        struct reader in = reader_of(buf_span(&file->rest));
        struct span text;
        if (read_until(&in, '\n', &text)) {
            json_t *value = json_loadb(text.data, text.len, 0, NULL);
            buf_drop(&file->rest, text.len + 1);
            return value ? value : json_null();
        }
        if (file->rest.len > LINE_BYTES_MAX) {
            buf_truncate(&file->rest, 0);
        }
        ssize_t got = read(file->fd, buf_room(&file->rest, READ_BYTES), READ_BYTES);
        if (got <= 0) {
            return NULL;
        }
        buf_added(&file->rest, (size_t)got);
    }
}

static json_t *read_event(struct log_follower *follower)
{
    json_t *event = read_line(&follower->events);
    if (event && !(json_get_text(event, "time", NULL) && json_get_text(event, "type", NULL))) {
        json_decref(event);
        return lost("an event is damaged");
    }
    if (!event && !follower->events_are_full &&
        lseek(follower->events.fd, 0, SEEK_CUR) >= (off_t)RUN_EVENTS_BYTES_MAX) {
        follower->events_are_full = true;
        return lost("the run has had too many events, and only network decisions follow");
    }
    if (!event && !follower->loss_is_told && follower->may_catch_up &&
        faccessat(follower->sandbox_fd, RUN_EVENTS_LOSS_FILE, F_OK, 0) == 0) {
        follower->loss_is_told = true;
        return lost("events could not be written; the disk may be full");
    }
    return event;
}

/* Once the log's open file has been read to its end. Returns 1 if there is more to read, and
 * -ESTALE if files were dropped before we got to them. */
static int turn_over(struct log_follower *follower)
{
    struct followed_file *log = &follower->log;
    struct stat ours;
    if (fstat(log->fd, &ours) < 0 || (size_t)ours.st_size <= LOG_FILE_BYTES_MAX) {
        return 0;
    }
    AUTO_ARENA struct arena arena = {0};
    const char *const *files = files_since(&arena, follower->sandbox_fd, follower->started_ns);
    const char *const *file = files;
    for (struct stat st; *file; file++) {
        if (stat_beneath(follower->sandbox_fd, *file, &st) == 0 && st.st_ino == ours.st_ino) {
            break;
        }
    }
    /* It may have grown, or have been set aside, while we looked. */
    if (fstat(log->fd, &ours) == 0 && lseek(log->fd, 0, SEEK_CUR) < ours.st_size) {
        return 1;
    }
    if (*file ? str_ends(*file, ".jsonl") : ours.st_nlink > 0) { /* the run's last, so far */
        return 0;
    }
    int fd = *file || follower->may_catch_up
                 ? open_regular_beneath(follower->sandbox_fd, *file ? file[1] : *files)
                 : -ESTALE;
    if (*file && fd < 0) {
        return 0;
    }
    fd_close(&log->fd);
    buf_truncate(&log->rest, 0);
    log->fd = fd;
    return *file ? 1 : -ESTALE;
}

/* NULL for a record that another event stands for. */
static json_t *event_of_record(const struct log_follower *follower, json_t *record)
{
    const char *kind = json_get_text(record, "kind", NULL);
    const char *time = json_get_text(record, "time", NULL);
    const char *reason = json_get_text(record, "reason", "");
    if (!kind || !time) {
        return lost("a record of the log is damaged");
    }
    if (str_equal(kind, "gap") || str_equal(kind, "approval")) {
        return str_equal(kind, "gap") && follower->began_late ? lost(reason) : NULL;
    }
    if (str_equal(kind, "gateway")) {
        return json_pack("{ss ss ss sb}", "time", time, "type", "notice", "text", reason, "alarm",
                         true);
    }
    json_t *event = json_pack("{ss ss}", "time", time, "type",
                              str_equal(kind, "reload") ? "reload" : "network");
    json_object_del(record, "version");
    json_object_update_missing(event, record);
    return event;
}

static json_t *read_record(struct log_follower *follower)
{
    for (;;) {
        AUTO_JSON json_t *record = read_line(&follower->log);
        int r = record ? 1 : turn_over(follower);
        if (r <= 0) {
            return r < 0 ? lost("network decisions left the log before they were read") : NULL;
        }
        json_t *event = record ? event_of_record(follower, record) : NULL;
        if (event) {
            return event;
        }
    }
}

/* Within one millisecond, a request follows the refusal that made it, and all else leads. */
static bool comes_first(const json_t *event, const json_t *record)
{
    int order = strcmp(json_get_text(event, "time", ""), json_get_text(record, "time", ""));
    return order != 0 ? order < 0 : !str_equal(json_get_text(event, "type", ""), "request");
}

json_t *log_follower_next(struct log_follower *follower, bool is_going)
{
    struct followed_file *log = &follower->log;
    struct followed_file *events = &follower->events;
    int64_t now_ms = clock_now_ms();
    events->next = events->next ? events->next : read_event(follower);
    log->next = log->next ? log->next : read_record(follower);
    struct followed_file *first =
        !log->next || (events->next && comes_first(events->next, log->next)) ? events : log;
    json_t *event = first->next;
    int64_t age_ms = now_ms - date_to_ms(json_get_text(event, "time", ""));
    if (is_going && age_ms < REORDER_MS && age_ms > -CLOCK_STEP_MS) {
        return NULL;
    }
    first->next = NULL;
    return event;
}
