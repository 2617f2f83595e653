/* ringfort-workspace: runs all git, and reads all that a sandbox wrote. It is given no key, and
 * confines itself before its first request: no socket, no program of its own, and only the files
 * that its session's scope needs. proto/workspace.h has the messages. */
#include "lib/base/message.h"
#include "lib/base/process.h"
#include "lib/io/events.h"
#include "lib/log/run_events.h"
#include "workspace/confine/pause.h"
#include "workspace/serve/session.h"
#include "workspace/store/also.h"

#include <poll.h>

#define CHANNEL STDIN_FILENO

static const struct {
    int (*serve)(struct helper_session *, const void *, void *, struct error *);
    bool needs_lock;
} verbs[VERB_COUNT] = {
    [VERB_RECOVER] = {serve_recover, false},
    [VERB_LOCK] = {serve_lock, false},
    [VERB_OTHERS] = {serve_others, false},
    [VERB_REVIEW] = {serve_review, false},
    [VERB_SELECT] = {serve_select, false},
    [VERB_PATCH] = {serve_patch, false},
    [VERB_APPLY] = {serve_apply, true},
    [VERB_SYNC] = {serve_sync, true},
    [VERB_UNDO] = {serve_undo, false},
    [VERB_JOINT] = {serve_joint, false},
    [VERB_LAST_JOINT] = {serve_last_joint, false},
    [VERB_APPLY_NOTHING] = {serve_apply_nothing, true},
    [VERB_FIND_PATH] = {serve_find_path, true},
    [VERB_REMOVE] = {serve_remove, true},
    [VERB_RESTORE] = {serve_restore, false},
    [VERB_PURGE] = {serve_purge, false},
    [VERB_EXPIRE] = {serve_expire, false},
    [VERB_EXPLAIN_PATH] = {serve_explain_path, false},
    [VERB_PREPARE] = {serve_prepare, true},
    [VERB_IS_OUTDATED] = {serve_is_outdated, true},
    [VERB_SEED] = {serve_seed, true},
    [VERB_BEGIN] = {serve_begin, true},
    [VERB_CONCLUDE] = {serve_conclude, true},
    [VERB_JOIN] = {serve_join, false},
    [VERB_CHECKPOINTS] = {serve_checkpoints, false},
    [VERB_REWIND] = {serve_rewind, true},
    [VERB_FORK] = {serve_fork, true},
    [VERB_GIT_STATUS] = {serve_git_status, false},
    [VERB_SIDES] = {serve_sides, false},
    [VERB_KEEP_SIDES] = {serve_keep_sides, false},
    [VERB_HUNKS] = {serve_hunks, false},
    [VERB_PICK] = {serve_pick, false},
    [VERB_VIEW] = {serve_view, false},
    [VERB_AWAIT_CHANGE] = {serve_await_change, false},
};

static void send_text(enum workspace_reply type, const char *text)
{
    best_effort(message_send(CHANNEL, (uint8_t)type, span_of(text ? text : ""), NULL, 0));
}

static void tell(const struct helper_session *session, enum workspace_reply type, const char *text)
{
    send_text(type, text);
    if (session->run.record) {
        AUTO_CLOSE int fd = open_exact(also_sandbox_path(&session->workspace), O_PATH);
        run_events_add_notice(fd, text, type == REPLY_ALARM);
    }
}

static void send_notice(void *session, const char *text)
{
    tell(session, REPLY_NOTICE, text);
}

static void send_alarm(void *session, const char *text)
{
    tell(session, REPLY_ALARM, text);
}

static void send_progress(UNUSED void *unused, const char *text)
{
    send_text(REPLY_PROGRESS, text);
}

static void *new_value(struct arena *arena, const struct schema *schema)
{
    return schema ? arena_alloc(arena, schema->size) : NULL;
}

static int answer(struct helper_session *session, struct arena *arena, struct message *message,
                  struct error *err)
{
    bool is_open = session->workspace.arena != NULL;
    if (message->type >= VERB_COUNT || is_open == (message->type == VERB_SESSION) ||
        (is_open && !verbs[message->type].serve) ||
        (verbs[message->type].needs_lock && session->workspace.lock_fd < 0 &&
         !session->workspace.is_running)) {
        return error_set(err, -EPROTO, WORKSPACE_PROGRAM_NAME " got a request out of turn");
    }
    const struct verb_schemas *schemas = &workspace_schemas[message->type];
    void *request = is_open ? new_value(arena, schemas->request) : &session->given;
    void *value = new_value(arena, schemas->answer);
    if (request && (message->fd_count == 0 ||
                    codec_read_file(schemas->request, arena, message->fds[0], request) < 0)) {
        return error_set(err, -EPROTO, WORKSPACE_PROGRAM_NAME " cannot read a request");
    }
    if (!is_open) {
        session->api_fd = message->fd_count > 1 ? take_fd(&message->fds[1]) : -EBADF;
        struct notifier *notices = arena_alloc(arena, sizeof *notices);
        *notices = (struct notifier){send_notice, send_progress, session};
        return session_open(session, arena, notices, err);
    }
    size_t place = request != NULL;
    session->attached = message->fd_count > place ? message->fds[place] : -EBADF;
    int r = verbs[message->type].serve(session, request, value, err);
    pause_end(&session->workspace); /* none outlasts its request */
    /* ps keeps a sandbox's counts until this file's ctime moves. A run writes the file anyway. */
    if (session->given.scope != SCOPE_RUN && session->workspace.lock_fd >= 0) {
        const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
        futimens(session->workspace.lock_fd, times);
    }
    if (r < 0) {
        return error_code(err);
    }
    r = workspace_send(CHANNEL, REPLY_ANSWER, schemas->answer, value, &session->file,
                       session->file >= 0);
    fd_close(&session->file);
    return r < 0 ? error_cause(err, r, WORKSPACE_PROGRAM_NAME " cannot send its answer") : 0;
}

int main(void)
{
    struct arena arena = {0};
    struct helper_session session = {.file = -EBADF};
    session.alarm = &(struct notifier){send_alarm, .context = &session};
    process_follow_parent();
    for (bool goes_on = true; goes_on;) {
        AUTO_MESSAGE(message);
        struct error err = {0};
        /* Most commands are over before a watcher would be of use. */
        if (session.run.running && !session.run.watched &&
            poll(&(struct pollfd){CHANNEL, .events = POLLIN}, 1, WARM_UP_US / 1000) == 0) {
            watcher_start(&session.run);
        }
        if (message_receive(CHANNEL, 0, &message) < 0) {
            break;
        }
        int r = answer(&session, &arena, &message, &err);
        if (r < 0) {
            workspace_send_failure(CHANNEL, &err);
        }
        goes_on = message.type != VERB_CONCLUDE && (r == 0 || message.type != VERB_SESSION);
    }
    session_close(&session);
    _exit(0); /* a leak checker cannot work when confined */
}
