/* Refreshes a login as its one owner. Runs in ringfort-login. A refresh token works once, and other
 * sandboxes and the host's own agent want the same one at about the same time. */
#include "login/login.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/process.h"
#include "exchange/exchange.h"

#include <poll.h>
#include <signal.h>
#include <sys/file.h>

/* These two are Claude Code's own. */
#define STALE_MS 60000
#define WRITE_STALE_MS 15000

#define LOCK_WAIT_MS (STALE_MS + 5000)
#define REQUEST_MS_MAX 30000
#define RIVAL_WAIT_MS 2000
#define PAUSE_MS 50
#define TOUCH_MS 2000
#define CODE_SHOWN_MAX 30

/* The exit status of a request's process. */
enum request_end {
    REQUEST_GRANTED,
    REQUEST_REFUSED,
    REQUEST_FAILED,
};

static bool is_fresh(const struct record *record)
{
    return *record->token && clock_now_ms() < record->due_ms;
}

/* All or none, so that we never hold one while we wait for another. The flock keeps two of us
 * from both breaking a stale lock; a file system that has none does without. */
static int try_locks(const json_t *spec, int folder, struct locks *locks)
{
    const json_t *paths = json_object_get(spec, "locks");
    int r = flock(folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK ? -EBUSY : 0;
    for (size_t i = 0; r == 0 && i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        r = path ? locks_try(locks, path, STALE_MS) : -EINVAL;
    }
    if (r < 0) {
        locks_release(locks);
        flock(folder, LOCK_UN);
    }
    return r;
}

/* Ends with the locks held, or with someone else's new token. */
static int become_owner(const json_t *spec, int folder, struct locks *locks, struct record *record,
                        struct error *err)
{
    for (int64_t deadline_ms = clock_monotonic_ms() + LOCK_WAIT_MS;; poll(NULL, 0, PAUSE_MS)) {
        int r = try_locks(spec, folder, locks);
        if (record_load(spec, record, err) < 0) {
            return error_code(err);
        }
        if (r == 0 || is_fresh(record)) {
            return 0;
        }
        if (r != -EBUSY) {
            return error_cause(err, r, "cannot lock it");
        }
        /* While the token still works there is no need to wait. */
        if (clock_now_ms() < record->expires_ms || clock_monotonic_ms() > deadline_ms) {
            return error_set(err, r, "another program keeps it locked");
        }
    }
}

static bool is_code_byte(uint8_t c)
{
    return (c >= 'a' && c <= 'z') || c == '_';
}

/* Nothing else of a refusal is shown, since a server may repeat the token in it. */
static const char *refusal_code(const json_t *answer)
{
    const char *code = json_get_text(
        answer, "error", json_get_text(json_object_get(answer, "error"), "code", "no reason"));
    return strlen(code) <= CODE_SHOWN_MAX && span_all(span_of(code), is_code_byte) ? code
                                                                                   : "no reason";
}

/* Writes the answer to `fd`, or what went wrong. */
static _Noreturn void request_in_child(const json_t *spec, const char *refresh_token, int fd)
{
    struct error err = {0};
    struct buf body = {0};
    struct buf text = {0};
    alarm(2 * REQUEST_MS_MAX / 1000); /* if our parent is killed, we must not keep its flock */
    json_add_to(&body,
                json_pack("{ss ss ss}", "grant_type", "refresh_token", "refresh_token",
                          refresh_token, "client_id", json_get_text(spec, "client_id", "")),
                JSON_COMPACT);
    AUTO(exchange_peer_clear) struct exchange_peer peer = {.answer_bytes_max = 256 * KIB};
    struct exchange post = {"POST", json_get_text(spec, "token_url", ""), .body = buf_span(&body)};
    int status = exchange_run(&peer, &post, &text, &err);
    const json_t *answer = json_loadb(buf_string(&text), text.len, 0, NULL);
    bool granted = status == 200 && *json_get_text(answer, "access_token", "");
    if (status >= 0 && !granted) {
        error_fill(&err, -EACCES, false, "the token server gave no new token: status %d, %s",
                   status, refusal_code(answer));
    }
    best_effort(write_all(fd, granted ? buf_span(&text) : span_of(err.what)));
    _exit(granted ? REQUEST_GRANTED : status >= 0 ? REQUEST_REFUSED : REQUEST_FAILED);
}

/* The request has a process of its own, so that this one can keep the locks alive and the time. */
static int request(const json_t *spec, const char *refresh_token, const struct locks *locks,
                   json_t **out_answer, struct error *err)
{
    int ends[2];
    int child = pipe2(ends, O_CLOEXEC) < 0 ? errno_code() : sys_result(fork());
    if (child < 0) {
        return error_cause(err, child, "cannot start the refresh");
    }
    if (child == 0) {
        request_in_child(spec, refresh_token, ends[1]);
    }
    AUTO_CLOSE int fd = ends[0];
    AUTO_BUF struct buf text = {0};
    close(ends[1]);
    int64_t deadline_ms = clock_monotonic_ms() + REQUEST_MS_MAX;
    while (poll(&(struct pollfd){fd, .events = POLLIN}, 1, TOUCH_MS) <= 0) {
        locks_touch(locks);
        if (clock_monotonic_ms() > deadline_ms) {
            kill(child, SIGKILL);
            break;
        }
    }
    best_effort(read_all(fd, MIB, &text));
    int status = process_wait(child);
    *out_answer = json_loadb(buf_string(&text), text.len, 0, NULL);
    return *out_answer ? 0
                       : error_set(err, status == REQUEST_REFUSED ? -EACCES : -EIO, "%s",
                                   status == REQUEST_REFUSED || status == REQUEST_FAILED
                                       ? buf_string(&text)
                                       : "the token server did not answer in time");
}

/* An agent that takes no lock may have spent the token first, and be about to save the new one. */
static bool rival_has_refreshed(const json_t *spec, struct record *record)
{
    struct error ignored;
    int64_t deadline_ms = clock_monotonic_ms() + RIVAL_WAIT_MS;
    while (record_load(spec, record, &ignored) == 0 && !is_fresh(record) &&
           clock_now_ms() >= record->expires_ms && clock_monotonic_ms() < deadline_ms) {
        poll(NULL, 0, PAUSE_MS);
    }
    return is_fresh(record);
}

static int save(const json_t *spec, const char *spent, const json_t *answer, struct locks *locks,
                struct record *record, struct error *err)
{
    const char *lock = json_get_text(spec, "write_lock", NULL);
    int64_t deadline_ms = clock_monotonic_ms() + WRITE_STALE_MS + TOUCH_MS;
    /* In the end it is saved even without the lock: the old token is spent. */
    while (lock && locks_try(locks, lock, WRITE_STALE_MS) == -EBUSY &&
           clock_monotonic_ms() < deadline_ms) {
        locks_touch(locks);
        poll(NULL, 0, PAUSE_MS);
    }
    if (record_load(spec, record, err) == -ENOENT) {
        return error_set(err, -ENOENT, "you have logged out");
    }
    /* Another refresh token is a newer login. An empty one is what the loser of a race leaves. */
    return *record->refresh_token && !str_equal(record->refresh_token, spent)
               ? 0
               : record_save(spec, record, answer, err);
}

int refresh_login(const json_t *spec, struct record *record, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_CLOSE int folder = open(path_parent(&arena, json_get_text(spec, "path", "")),
                                 O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(locks_release) struct locks locks = {0};
    if (become_owner(spec, folder, &locks, record, err) < 0) {
        return error_code(err);
    }
    if (is_fresh(record)) {
        return 0;
    }
    const char *spent = arena_strdup(&arena, record->refresh_token);
    if (!*spent) {
        return error_set(err, -EKEYEXPIRED, "it has expired, and has no refresh token");
    }
    AUTO_JSON json_t *answer = NULL;
    if (record_check_writable(spec, record, err) < 0) {
        return error_code(err);
    }
    if (request(spec, spent, &locks, &answer, err) < 0) {
        return err->code == -EACCES && rival_has_refreshed(spec, record) ? 0 : error_code(err);
    }
    return save(spec, spent, answer, &locks, record, err);
}
