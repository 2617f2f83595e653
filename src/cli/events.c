/* ringfort events. It reads only the run's record and files, and never talks to the run. */
#include "cli/choose.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/log/follower.h"

#include <poll.h>

#define POLL_MS 50
#define QUIET_WAIT_MS 1000
#define EVENTS_AT_ONCE 1000

struct event_stream {
    const struct workspace *workspace;
    int lock_fd;
    json_t *run; /* its record, as last seen */
    bool is_going;
    bool is_replaced; /* by a later run's */
    struct log_follower follower;
    json_t *end; /* as the run wrote it */
    struct page page;
    char time[32]; /* of the latest event */
    bool has_lost;
};

static void stream_clear(struct event_stream *stream)
{
    fd_close(&stream->lock_fd);
    json_decref(stream->run);
    json_decref(stream->end);
    log_follower_clear(&stream->follower);
}

/* Negative if nobody holds the sandbox. */
static pid_t lock_holder(const struct event_stream *stream)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(stream->lock_fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : -1;
}

/* A run goes on until it has let the sandbox go, so that a script may apply right after its end. */
static void look_at_run(struct event_stream *stream)
{
    pid_t holder = lock_holder(stream);
    stream->is_going = !stream->is_replaced && holder == json_get_number(stream->run, "holder");
    if (stream->is_going || stream->is_replaced) {
        return;
    }
    AUTO_JSON json_t *run = store_read_run(stream->lock_fd);
    if (json_get_number(run, "started_ns") == json_get_number(stream->run, "started_ns")) {
        json_decref(stream->run);
        stream->run = json_incref(run);
    }
    stream->is_replaced = run && run != stream->run;
    stream->is_going =
        holder >= 0 && (!run || (!stream->is_replaced && store_run_is_unfinished(run)));
}

/* Whoever holds the sandbox with no run on record may be about to start one, and to take the last
 * one's events away. Returns 1 if the files that were opened are those of the run on record. */
static int try_to_open(struct event_stream *stream, struct error *err)
{
    json_decref(stream->run);
    log_follower_clear(&stream->follower);
    stream->run = store_read_run(stream->lock_fd);
    stream->is_replaced = false;
    look_at_run(stream);
    int64_t started_ns = json_get_number(stream->run, "started_ns");
    int r = log_follower_open(&stream->follower, stream->workspace->fd, started_ns,
                              stream->is_going && store_run_is_unfinished(stream->run));
    bool is_held = lock_holder(stream) >= 0;
    look_at_run(stream);
    if (stream->is_replaced ||
        (is_held && !(stream->is_going && store_run_is_unfinished(stream->run)))) {
        return 0;
    }
    if (started_ns == 0) {
        error_fill(err, -ENOENT, false, "%s has had no run that keeps events",
                   stream->workspace->name);
        return error_remedy(err, "its next run will");
    }
    return r < 0 ? error_cause(err, r, "cannot read %s/" LOG_FOLDER, stream->workspace->path) : 1;
}

static int open_stream(struct event_stream *stream, struct error *err)
{
    stream->lock_fd = open_regular_beneath(stream->workspace->fd, "lock");
    if (stream->lock_fd < 0) {
        return error_cause(err, stream->lock_fd, "cannot read %s", stream->workspace->path);
    }
    int r;
    for (int64_t waited_ms = 0; (r = try_to_open(stream, err)) == 0; waited_ms += POLL_MS) {
        if (waited_ms == QUIET_WAIT_MS) {
            say("waiting for another ringfort command that is at work on %s",
                stream->workspace->name);
        }
        poll(NULL, 0, POLL_MS);
    }
    return r;
}

/* Takes the event over. One without a time gets that of the one before. */
static void print_event(struct event_stream *stream, json_t *event)
{
    AUTO_JSON json_t *taken = event;
    const char *type = json_get_text(event, "type", "");
    const char *time = json_get_text(event, "time", NULL);
    if (time) {
        snprintf(stream->time, sizeof stream->time, "%s", time);
    }
    AUTO_JSON json_t *line = json_pack("{so ss ss}", "time", json_text(stream->time), "type", type,
                                       "sandbox", stream->workspace->name);
    json_object_update_missing(line, taken);
    page_json(&stream->page, line, JSON_COMPACT);
    stream->has_lost |= str_equal(type, "lost");
}

static const char *recorded_time(const struct event_stream *stream, const char *key)
{
    return log_time(stream->workspace->arena, json_get_number(stream->run, key) / NS_PER_MS);
}

static void print_start(struct event_stream *stream)
{
    struct arena *arena = stream->workspace->arena;
    const json_t *run = stream->run;
    print_event(stream, json_pack("{ss ss so so so so}", "time",
                                  recorded_time(stream, "started_ns"), "type", "start", "project",
                                  json_path(stream->workspace->project.path), "command",
                                  json_text(json_get_name(arena, json_object_get(run, "command"))),
                                  "agent", json_text(json_get_text(run, "agent", NULL)), "mode",
                                  json_text(json_get_text(run, "mode", ""))));
}

/* Nothing says when a killed run ended. */
static void print_end(struct event_stream *stream)
{
    json_t *code = json_object_get(stream->run, "exit_code");
    print_event(stream, stream->end ? json_incref(stream->end)
                                    : json_pack("{ss* ss sO? sb}", "time",
                                                code ? recorded_time(stream, "used_ns") : NULL,
                                                "type", "end", "exit_code", code, "killed", !code));
}

/* Returns whether there may be more at once. */
static bool print_some(struct event_stream *stream)
{
    stream->follower.may_catch_up = !stream->is_replaced;
    for (size_t i = 0; i < EVENTS_AT_ONCE; i++) {
        json_t *event = log_follower_next(&stream->follower, stream->is_going);
        if (!event) {
            return false;
        }
        if (!stream->end && str_equal(json_get_text(event, "type", ""), "end")) {
            stream->end = event;
        } else {
            print_event(stream, event);
        }
    }
    return true;
}

static void follow(struct event_stream *stream)
{
    print_start(stream);
    for (bool has_more = true; has_more || stream->is_going;) {
        /* With no event asked for, this tells only of a reader that has left. */
        if (fflush(stream->page.file) != 0 || ferror(stream->page.file) ||
            poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, has_more ? 0 : POLL_MS) > 0) {
            return;
        }
        look_at_run(stream);
        has_more = print_some(stream);
    }
    print_end(stream);
}

/* As choose_sandbox, but as for `wait`, the latest run's may have been removed. */
static int choose_run(const struct context *context, const char *name, struct workspace *workspace,
                      struct error *err)
{
    int r = choose_sandbox(context, name, workspace, err);
    if (r < 0 ? r != -ENOENT : r > 0 && (name || store_is_locked(workspace->fd))) {
        return r;
    }
    AUTO_CLOSE int lock_fd = r > 0 ? open_regular_beneath(workspace->fd, "lock") : -ENOENT;
    AUTO_JSON json_t *run = store_read_run(lock_fd);
    struct sandbox_entry entry = {.used_ns = json_get_number(run, "used_ns")};
    int fd = choose_removed(workspace, name, &entry);
    if (fd < 0) {
        return r;
    }
    fd_close(&workspace->fd);
    workspace->fd = fd;
    workspace->name = workspace->path = entry.name;
    return 1;
}

static int run_events(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO(stream_clear)
    struct event_stream stream = {&workspace, -EBADF,
                                  .follower = {.log.fd = -EBADF, .events.fd = -EBADF}};
    int r = choose_run(context, args_word(args), &workspace, err);
    if (r == 0) {
        error_fill(err, -ENOENT, false, "this project has no sandbox yet, and so no events");
        return error_remedy(err, "`ringfort run` makes one");
    }
    if (r < 0 || open_stream(&stream, err) < 0) {
        return error_code(err);
    }
    stream.page = page_open(false);
    follow(&stream);
    if (page_close(&stream.page, err) < 0) {
        return error_code(err);
    }
    return stream.has_lost ? EXIT_NO : EXIT_YES;
}

const struct command command_events = {
    "events",
    "[NAME] [--json]",
    "Print the latest run's events from its start to its end, one JSON object a line",
    "ringfort events | jq 'select(.type == \"request\")'",
    json_option_alone,
    .max_words = 1,
    .run = run_events,
};
