/* The live list of requests. A sandbox decides when the list changes, so a key always answers the
 * request that was last drawn as chosen. The agent can withdraw a tool call and make another just
 * as the key comes down, so a call that the person has not moved to must first be seen a while. */
#include "cli/output.h"
#include "cli/requests.h"
#include "cli/screen.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

#include <poll.h>

#define REFRESH_MS 250
#define DEAF_US 300000
#define READING_MS 800
#define KEYS "a approve  s approve and save  d deny  r deny with a reason  j/k move  q quit"

struct inbox {
    const struct context *context;
    const char *project;
    struct screen screen;
    struct arena arena; /* of the rows */
    LIST_OF(struct filed_request) rows;
    size_t chosen;
    char chosen_id[REQUEST_ID_LEN + 1];
    bool chosen_is_whole; /* all of its rule is on the screen */
    bool chosen_is_new;   /* so it cannot be approved yet, and the keys are not shown */
    int64_t answerable_ms;
    struct strings outcomes;
};

static void refresh(struct inbox *inbox)
{
    arena_clear(&inbox->arena);
    inbox->rows = (__typeof__(inbox->rows)){0};
    struct registry registry =
        registry_gather(&inbox->arena, &inbox->context->places, inbox->project, true);
    list_each (filed, registry.requests) {
        /* It stays even if it has been folded into a wider one meanwhile. */
        bool chosen =
            request_is_open(filed->request) && str_equal(filed->request->id, inbox->chosen_id);
        inbox->chosen = chosen ? inbox->rows.len : inbox->chosen;
        if (chosen || filed->request->status == REQUEST_PENDING) {
            list_add(&inbox->arena, inbox->rows, *filed);
        }
    }
    inbox->chosen = MIN(inbox->chosen, MAX(inbox->rows.len, 1) - 1);
    const struct request *now = inbox->rows.len ? inbox->rows.items[inbox->chosen].request : NULL;
    if (now && !str_equal(now->id, inbox->chosen_id)) {
        inbox->answerable_ms = clock_monotonic_ms() + READING_MS;
    }
    inbox->chosen_is_new = now && now->call.server && clock_monotonic_ms() < inbox->answerable_ms;
}

static void put_rows(struct inbox *inbox, struct screen_frame *frame)
{
    size_t room = MAX(frame->rows_left / 3, 1);
    size_t first = inbox->chosen < room ? 0 : inbox->chosen + 1 - room;
    for (size_t i = first; i < MIN(inbox->rows.len, first + room); i++) {
        const struct request *request = inbox->rows.items[i].request;
        screen_put(frame, i == inbox->chosen ? "\033[7m" : "",
                   arena_printf(&inbox->arena, "%s %s %s%s", i == inbox->chosen ? ">" : " ",
                                request->id, request->held ? "(waiting) " : "",
                                request_words(&inbox->arena, request)),
                   1);
    }
    screen_put(frame, "", "", 1);
    const struct filed_request *filed = &inbox->rows.items[inbox->chosen];
    struct strings lines = requests_describe(&inbox->arena, filed, inbox->project);
    inbox->chosen_is_whole = screen_put(
        frame, "\033[1m", arena_printf(&inbox->arena, "Allow %s", lines.items[0]), SIZE_MAX);
    for (size_t i = 1; i < lines.len; i++) {
        screen_put(frame, "", arena_printf(&inbox->arena, "  %s", lines.items[i]), SIZE_MAX);
    }
    snprintf(inbox->chosen_id, sizeof inbox->chosen_id, "%s", filed->request->id);
}

static void draw(struct inbox *inbox)
{
    struct screen_frame frame = screen_frame_new();
    size_t count = inbox->rows.len;
    screen_put(&frame, "\033[1m",
               count ? arena_printf(&inbox->arena, "%zu request%s", count, plural(count))
                     : "No request waits. New ones appear here.",
               1);
    screen_put(&frame, "", inbox->chosen_is_new ? "" : KEYS, 2);
    screen_put(&frame, "",
               inbox->outcomes.len ? inbox->outcomes.items[inbox->outcomes.len - 1] : "", 3);
    if (count > 0) {
        put_rows(inbox, &frame);
    }
    screen_draw(&inbox->screen, &frame);
}

const char *inbox_ask_reason(struct arena *arena, struct screen *screen, const char *id)
{
    char line[2 * DENIAL_REASON_MAX];
    screen_set_raw(screen, false);
    say("why is %s denied? (Ctrl-D goes back)", id);
    struct pollfd waits[] = {{STDIN_FILENO, .events = POLLIN},
                             {screen->signal_fd, .events = POLLIN}};
    poll(waits, ARRAY_LEN(waits), -1);
    ssize_t len = waits[1].revents ? 0 : read(STDIN_FILENO, line, sizeof line);
    screen_set_raw(screen, true);
    return len > 0 ? arena_strndup(arena, line, (size_t)len - (line[len - 1] == '\n')) : NULL;
}

static void answer_chosen(struct inbox *inbox, enum ruling ruling, const char *reason)
{
    struct arena *arena = inbox->context->arena;
    struct filed_request *filed = &inbox->rows.items[inbox->chosen];
    struct error err = {0};
    const char *outcome;
    if (ruling != RULING_DENY && inbox->chosen_is_new) {
        outcome = "not approved: this call has only just appeared";
    } else if (ruling != RULING_DENY && !inbox->chosen_is_whole) {
        outcome =
            "not approved: it does not fit this window; `ringfort requests --all` shows it whole";
    } else if (registry_answer(inbox->context, filed, ruling, reason, &err) < 0) {
        outcome = arena_printf(arena, "not done: %s", err.what);
    } else {
        outcome = requests_outcome(arena, filed, ruling);
    }
    strings_add(arena, &inbox->outcomes, outcome);
    /* A key that was pressed twice must not answer the next request too. */
    usleep(DEAF_US);
    tcflush(STDIN_FILENO, TCIFLUSH);
}

/* Returns whether to go on. */
static bool take_key(struct inbox *inbox, const char *key)
{
    if (words_contain(WORDS("q", "\003", "\004", "\033"), key)) {
        return false;
    }
    if (inbox->rows.len == 0) {
        return true;
    }
    if (words_contain(WORDS("j", "\033[B", "\033OB"), key)) {
        inbox->chosen += inbox->chosen + 1 < inbox->rows.len;
    } else if (words_contain(WORDS("k", "\033[A", "\033OA"), key)) {
        inbox->chosen -= inbox->chosen > 0;
    } else if (words_contain(WORDS("a", "y", "s"), key)) {
        answer_chosen(inbox, *key == 's' ? RULING_SAVE : RULING_APPROVE, "");
    } else if (words_contain(WORDS("d", "n", "r"), key)) {
        const char *reason =
            *key == 'r' ? inbox_ask_reason(&inbox->arena, &inbox->screen, inbox->chosen_id) : "";
        if (reason) {
            answer_chosen(inbox, RULING_DENY, reason);
        }
    }
    snprintf(inbox->chosen_id, sizeof inbox->chosen_id, "%s",
             inbox->rows.items[inbox->chosen].request->id);
    return true;
}

int inbox_run(const struct context *context, const char *project, struct error *err)
{
    struct inbox inbox = {context, .project = project};
    if (screen_open(&inbox.screen, err) < 0) {
        return error_code(err);
    }
    for (bool going = true; going;) {
        refresh(&inbox);
        draw(&inbox);
        char key[SCREEN_KEY_MAX];
        going = screen_read_key(&inbox.screen, REFRESH_MS, NULL, key) &&
                (!*key || take_key(&inbox, key));
    }
    screen_close(&inbox.screen);
    list_each (outcome, inbox.outcomes) {
        say("%s", *outcome);
    }
    arena_clear(&inbox.arena);
    return 0;
}
