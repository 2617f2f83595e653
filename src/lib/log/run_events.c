/* Writes a run's events. Runs in the supervisor and in the helpers of the workspace and the broker,
 * on text that the sandbox may have chosen. */
#include "lib/log/run_events.h"

#include "lib/base/clock.h"
#include "lib/base/fs.h"

void run_events_begin(int sandbox_fd)
{
    unlinkat(sandbox_fd, RUN_EVENTS_FILE, 0);
    unlinkat(sandbox_fd, RUN_EVENTS_LOSS_FILE, 0);
}

void run_events_mark_loss(int sandbox_fd)
{
    int fd = create_beneath(sandbox_fd, RUN_EVENTS_LOSS_FILE, O_WRONLY, 0600);
    fd_close(&fd);
}

/* In one write, so that the lines of several processes do not mix. */
static int append(int fd, const char *type, json_t *fields)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf line = {0};
    AUTO_JSON json_t *event =
        json_pack("{ss ss}", "time", log_time(&arena, clock_now_ms()), "type", type);
    json_object_update_missing(event, fields);
    json_add_to(&line, event, JSON_COMPACT | JSON_ENSURE_ASCII);
    buf_add_u8(&line, '\n');
    return write_all(fd, buf_span(&line));
}

void run_events_add(int sandbox_fd, const char *type, json_t *fields)
{
    AUTO_JSON json_t *taken = fields;
    best_effort(make_folder(sandbox_fd, LOG_FOLDER, 0700));
    AUTO_CLOSE int fd = create_beneath(sandbox_fd, RUN_EVENTS_FILE, O_WRONLY | O_APPEND, 0600);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0 ||
        ((size_t)st.st_size < RUN_EVENTS_BYTES_MAX && append(fd, type, taken) < 0)) {
        run_events_mark_loss(sandbox_fd);
    }
}

void run_events_add_notice(int sandbox_fd, const char *text, bool alarm)
{
    run_events_add(sandbox_fd, "notice",
                   json_pack("{so sb}", "text", json_text(text), "alarm", alarm));
}

void run_events_end(int sandbox_fd, json_t *exit_code)
{
    AUTO_CLOSE int fd = open_beneath(sandbox_fd, RUN_EVENTS_FILE, O_WRONLY | O_APPEND);
    if (fd >= 0) {
        AUTO_JSON json_t *fields = json_pack("{sO? sb}", "exit_code", exit_code, "killed", false);
        best_effort(append(fd, "end", fields)); /* the run's record has it too */
    }
}
