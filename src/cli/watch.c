/* The keys of `ps --watch`. Runs in ringfort. A sandbox decides when the list changes, so the
 * cursor holds a sandbox and a request, never a place. A key that acts on a sandbox starts the
 * command itself, which asks its own questions. */
#include "cli/watch.h"

#include "cli/output.h"
#include "cli/requests.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/process.h"

#include <stdarg.h>

PRINTF(3) static void tell(struct watch *watch, bool is_bad, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(watch->message, sizeof watch->message, format, args);
    va_end(args);
    watch->message_is_bad = is_bad;
}

/* Those for which something waits come first. With `after`, the one that follows that. */
static const struct filed_request *next_request(const struct overview_row *row,
                                                const struct filed_request *after)
{
    for (int is_held = 1; is_held >= 0; is_held--) {
        list_each (filed, row->registry.requests) {
            const struct request *request = filed->request;
            if ((request->held > 0) != is_held) {
                continue;
            }
            if (!after && request->status == REQUEST_PENDING) {
                return filed;
            }
            after = filed == after ? NULL : after;
        }
    }
    return NULL;
}

static void choose(struct watch *watch, size_t place, const struct filed_request *filed)
{
    const struct overview_row *row = &watch->list.overview.rows.items[place];
    filed = filed ? filed : next_request(row, NULL);
    watch->place = place;
    snprintf(watch->chosen, sizeof watch->chosen, "%s", row->folder);
    snprintf(watch->request_id, sizeof watch->request_id, "%s", filed ? filed->request->id : "");
}

/* Where there is no choice yet, nothing can be mistaken for another. */
static void follow_list(struct watch *watch)
{
    const struct overview *overview = &watch->list.overview;
    const struct overview_row *row = watch_chosen_row(watch);
    watch->place = row ? (size_t)(row - overview->rows.items)
                       : MIN(watch->place, MAX(overview->rows.len, 1) - 1);
    if (row ? !*watch->request_id : !*watch->chosen && overview->rows.len > 0) {
        choose(watch, watch->place, NULL);
    }
}

/* Through this sandbox's requests, and then on to the next sandbox that has any. */
static void choose_next_request(struct watch *watch)
{
    const struct overview *overview = &watch->list.overview;
    const struct filed_request *after = watch_chosen_request(watch);
    for (size_t step = 0; step <= overview->rows.len && overview->rows.len > 0; step++) {
        size_t place = (watch->place + step) % overview->rows.len;
        const struct filed_request *filed =
            next_request(&overview->rows.items[place], step == 0 ? after : NULL);
        if (filed) {
            choose(watch, place, filed);
            return;
        }
    }
    *watch->request_id = '\0';
    tell(watch, false, "No request is open.");
}

/* A key that is held down arrives several times in one read. Returns whether all were moves. */
static bool move(struct watch *watch, const char *keys)
{
    const int64_t page = (int64_t)MAX(watch->page_rows, 1);
    const struct {
        const char *const *keys;
        int64_t rows;
    } moves[] = {
        {WORDS("j", "\033[B", "\033OB"), 1},
        {WORDS("k", "\033[A", "\033OA"), -1},
        {WORDS("\033[6~"), page},
        {WORDS("\033[5~"), -page},
        {WORDS("G", "\033[F", "\033OF", "\033[4~"), INT32_MAX},
        {WORDS("g", "\033[H", "\033OH", "\033[1~"), -INT32_MAX},
    };
    int64_t last = (int64_t)watch->list.overview.rows.len - 1;
    int64_t place = (int64_t)watch->place;
    struct reader in = reader_of(span_of(keys));
    for (size_t left = SIZE_MAX; reader_left(&in) < left;) {
        left = reader_left(&in);
        for (size_t i = 0; i < ARRAY_LEN(moves); i++) {
            for (const char *const *key = moves[i].keys; *key; key++) {
                place = MAX(MIN(place + read_literal(&in, *key) * moves[i].rows, last), 0);
            }
        }
    }
    if (reader_left(&in) == 0 && last >= 0) {
        choose(watch, watch_chosen_row(watch) ? (size_t)place : watch->place, NULL);
    }
    return reader_left(&in) == 0;
}

/* Once more from the files: the request must be as it was drawn. */
static void answer(struct watch *watch, enum ruling ruling, const char *reason)
{
    struct error err = {0};
    watch_list_read(&watch->list);
    struct filed_request *filed = watch_chosen_request(watch);
    struct context context = *watch->list.context;
    context.arena = &watch->list.arena;
    context.notifier = context.alarm = &notifier_silent;
    if (!filed || filed->running != watch->shown_running) {
        tell(watch, true, "Not answered: %s meanwhile.",
             filed ? "its run has ended" : "the request has gone, or was answered");
    } else if (registry_answer(&context, filed, ruling, reason, &err) < 0) {
        tell(watch, true, "Not done: %s%s%s", err.what, *err.remedy ? "; " : "", err.remedy);
    } else {
        tell(watch, false, "%s", requests_outcome(context.arena, filed, ruling));
        watch_list_read(&watch->list);
        *watch->request_id = '\0';
    }
}

static void take_answer(struct watch *watch, char key)
{
    AUTO_ARENA struct arena arena = {0};
    bool denies = key == 'n' || key == 'r';
    if (!watch_chosen_request(watch)) {
        tell(watch, true, "Not answered: no request is shown.");
    } else if (!watch->shown_keys) {
        tell(watch, true, "Not answered: this request has only just appeared.");
        watch->answerable_ms = clock_monotonic_ms() + WATCH_READING_MS; /* a key that is held */
    } else if (!denies && !watch->shown_whole) {
        tell(watch, true, "Not approved: it does not fit this window.");
    } else {
        const char *reason =
            key == 'r' ? inbox_ask_reason(&arena, &watch->screen, watch->request_id) : "";
        if (reason) {
            answer(watch, denies ? RULING_DENY : key == 's' ? RULING_SAVE : RULING_APPROVE, reason);
        }
    }
}

/* A command means the project of its folder, which may be another one by now. */
static bool enter_project(struct watch *watch, const char *project)
{
    struct context context = *watch->list.context;
    context.arena = &watch->list.arena;
    const char *found = chdir(project) < 0 ? NULL : context_project_path(&context);
    if (!found || !str_equal(found, project)) {
        tell(watch, true, "Its project is no longer at %s.", project);
    }
    return found && str_equal(found, project);
}

static void await_key(void)
{
    struct termios before;
    if (tcgetattr(STDIN_FILENO, &before) == 0) {
        struct termios raw = before;
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &raw);
        best_effort(write_all(STDERR_FILENO, span_of("\r\nAny key goes back to the list. ")));
        best_effort(read(STDIN_FILENO, (char[SCREEN_KEY_MAX]){0}, SCREEN_KEY_MAX));
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &before);
        best_effort(write_all(STDERR_FILENO, span_of("\r\033[K")));
    }
}

/* The terminal and its signals are the command's meanwhile. */
static int run_command(struct watch *watch, const struct overview_row *row, const char *verb,
                       struct error *err)
{
    const char *name = row->entry->name;
    screen_close(&watch->screen);
    say_as("", "ringfort %s %s  (in %s)", verb, name, row->store->project_path);
    sighandler_t on_interrupt = signal(SIGINT, SIG_IGN);
    sighandler_t on_quit = signal(SIGQUIT, SIG_IGN);
    int pid = process_spawn(
        &(struct process_spec){watch->list.context->places.self, WORDS("ringfort", verb, name),
                               (const char *const *)environ,
                               .fds = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, .fd_count = 3});
    int status = pid < 0 ? pid : process_wait(pid);
    signal(SIGINT, on_interrupt);
    signal(SIGQUIT, on_quit);
    if (pid < 0) {
        say("cannot start %s: %s", watch->list.context->places.self, strerror(-pid));
    }
    watch_list_read(&watch->list);
    row = watch_chosen_row(watch);
    if (!str_equal(verb, "attach") || status != 0 || !row || !row->entry->running) {
        await_key();
    }
    *watch->shown_id = '\0';
    return screen_open(&watch->screen, err);
}

static int take_command(struct watch *watch, const char *verb, struct error *err)
{
    const struct overview_row *row = watch_chosen_row(watch);
    if (!row) {
        tell(watch, true, "No sandbox is chosen.");
    } else if (str_equal(verb, "attach") && !row->entry->running && !row->entry->held) {
        tell(watch, true, "Nothing runs in %s.", row->entry->name);
    } else if (enter_project(watch, row->store->project_path)) {
        return run_command(watch, row, verb, err);
    }
    return 0;
}

static int take_key(struct watch *watch, const char *key, struct error *err)
{
    *watch->message = '\0';
    if (move(watch, key)) {
        return 0;
    }
    if (str_equal(key, "\t")) {
        choose_next_request(watch);
    } else if (words_contain(WORDS("y", "s", "n", "r"), key)) {
        take_answer(watch, *key);
    } else if (words_contain(WORDS("\n", "\r", "d", "a"), key)) {
        return take_command(watch, *key == 'd' ? "diff" : *key == 'a' ? "apply" : "attach", err);
    } else if (str_equal(key, "\014")) {
        buf_clear(&watch->screen.drawn);
    }
    return 0;
}

/* Returns with the screen closed. */
static int take_keys(struct watch *watch, struct error *err)
{
    struct watch_list *list = &watch->list;
    for (char key[SCREEN_KEY_MAX];;) {
        int timeout_ms = watch_list_update(list);
        follow_list(watch);
        watch_draw(watch);
        if (*watch->shown_id && !watch->shown_keys) {
            timeout_ms = (int)MIN(timeout_ms, MAX(watch->answerable_ms - clock_monotonic_ms(), 0));
        }
        if (!screen_read_key(
                &watch->screen, timeout_ms,
                (int[]){list->has_changed ? -EBADF : list->changes_fd, list->counter_fd, 0}, key) ||
            words_contain(WORDS("q", "\003", "\004", "\033"), key)) {
            screen_close(&watch->screen);
            return 0;
        }
        if (*key && take_key(watch, key, err) < 0) {
            return error_code(err);
        }
    }
}

int watch_run(const struct context *context, struct error *err)
{
    const char *terminal = getenv("TERM");
    if (!can_ask() || !isatty(STDOUT_FILENO) || (terminal && str_equal(terminal, "dumb"))) {
        error_fill(err, -ENOTTY, false, "--watch needs a terminal");
        return error_remedy(err, "`ringfort ps` prints the list once");
    }
    struct watch watch = {.coloured = page_open(false).coloured};
    if (screen_open(&watch.screen, err) < 0) {
        return error_code(err);
    }
    watch_list_open(&watch.list, context);
    int r = take_keys(&watch, err);
    watch_list_close(&watch.list);
    return r;
}
