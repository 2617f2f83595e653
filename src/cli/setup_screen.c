/* Draws the items of `setup`, and takes the person's keys. Runs in ringfort. The project chose some
 * of the text, so an item is accepted only once all of it has been on the screen. */
#include "cli/setup_screen.h"

#include "cli/output.h"
#include "cli/screen.h"
#include "lib/base/text.h"

#define ROWS_MIN 12
#define COLUMNS_MIN 39
#define COLUMNS_MAX ((size_t)100)
#define ITEM_WIDTH_MAX ((size_t)20)
#define DETAIL_ROWS ((size_t)3)

#define DOES_NOT_FIT "It does not fit this window, so make that larger first."

#define BOLD "\033[1m"
#define FAINT "\033[2m"

struct setup_view {
    const struct offer_search *search;
    struct offers *offers;
    struct screen screen;
    bool coloured;
    size_t cursor;
    size_t first; /* the offer at the top of the window */
    bool cursor_is_whole;
    const char *complaint; /* in place of the detail, until the cursor moves */
    bool *seen;            /* for each offer: all of it has been drawn */
    bool *decided;         /* for each offer: a key has answered just that one */
    bool asks;             /* y or n is awaited for the offer at the cursor */
};

bool setup_screen_is_possible(void)
{
    const char *terminal = getenv("TERM");
    struct screen_frame frame = screen_frame_new();
    return can_ask() && isatty(STDOUT_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp() &&
           !(terminal && str_equal(terminal, "dumb")) && frame.rows_left >= ROWS_MIN &&
           frame.columns >= COLUMNS_MIN;
}

/* Breaks `text` at spaces where it can. The later lines are indented as far as `head` is long. */
static struct strings wrap(struct arena *arena, const char *head, const char *text, size_t columns)
{
    struct strings lines = {0};
    size_t width = columns > strlen(head) + 10 ? columns - strlen(head) : 10;
    do {
        size_t len = strnlen(text, width);
        const char *space = text[len] ? memrchr(text, ' ', len + 1) : NULL;
        len = space && space > text ? (size_t)(space - text) : len;
        strings_printf(arena, &lines, "%-*s%.*s", (int)strlen(head), lines.len ? "" : head,
                       (int)len, text);
        text = &text[len + (text[len] == ' ')];
    } while (*text);
    return lines;
}

struct strings setup_screen_row(struct arena *arena, const struct offers *offers,
                                const struct offer *offer, char mark, size_t columns)
{
    size_t width = 0;
    list_each (other, *offers) {
        width = MAX(width, MIN(strlen(other->item), ITEM_WIDTH_MAX));
    }
    const char *summary = text_escaped(arena, offer->summary);
    return wrap(arena, arena_printf(arena, "[%c] %-*s  ", mark, (int)width, offer->item),
                offer->barred ? arena_printf(arena, "%s (outside the boundary)", summary) : summary,
                columns);
}

static struct strings row_of(struct arena *arena, const struct setup_view *view, size_t index,
                             size_t columns)
{
    const struct offer *offer = &view->offers->items[index];
    return setup_screen_row(arena, view->offers, offer, offer->chosen ? 'x' : ' ',
                            columns - strlen("  > "));
}

static const char *style_of(const struct setup_view *view, size_t index)
{
    bool green = view->coloured && view->offers->items[index].chosen;
    return index == view->cursor ? (green ? "\033[1;32m" : BOLD) : (green ? "\033[32m" : "");
}

/* Uses up to `room` rows, and one more to say what is out of sight. */
static void put_offers(struct arena *arena, struct setup_view *view, struct screen_frame *frame,
                       size_t room)
{
    size_t columns = MIN(frame->columns, COLUMNS_MAX);
    size_t first = view->cursor;
    size_t used = row_of(arena, view, first, columns).len;
    view->cursor_is_whole = used <= room;
    while (first > view->first && (used += row_of(arena, view, first - 1, columns).len) <= room) {
        first--;
    }
    size_t index = view->first = first;
    for (; index < view->offers->len; index++) {
        struct strings lines = row_of(arena, view, index, columns);
        if (lines.len > room && index != view->cursor) {
            break;
        }
        bool is_whole = lines.len <= room;
        for (size_t i = 0; i < lines.len && room > 0; i++, room--) {
            const char *pointer = index == view->cursor && i == 0 ? "  > " : "    ";
            is_whole &= screen_put(frame, style_of(view, index),
                                   arena_printf(arena, "%s%s", pointer, lines.items[i]), 1);
        }
        view->seen[index] |= is_whole;
        view->cursor_is_whole &= is_whole || index != view->cursor;
    }
    size_t unseen = first + view->offers->len - index;
    screen_put(frame, FAINT,
               unseen ? arena_printf(arena, "    and %zu more, which Up and Down lead to", unseen)
                      : "",
               1);
}

static void put_paragraph(struct arena *arena, struct screen_frame *frame, const char *style,
                          const char *text, size_t rows)
{
    struct strings lines = wrap(arena, "  ", text, MIN(frame->columns, COLUMNS_MAX));
    for (size_t i = 0; i < rows; i++) {
        screen_put(frame, style, i < lines.len ? lines.items[i] : "", 1);
    }
}

static void draw(struct setup_view *view)
{
    AUTO_ARENA struct arena arena = {0};
    const struct offer_search *search = view->search;
    const struct agent *agent = search->for_run ? search->agents.items[0] : NULL;
    const char *name = search->workspace->project.name;
    bool is_new = agent && search->base->answers.len > 0;
    struct screen_frame frame = screen_frame_new();
    screen_put(&frame, BOLD,
               arena_printf(&arena, "  ringfort: what %sshould %s have in %s?",
                            is_new ? "else " : "", agent ? agent->title : "agents", name),
               1);
    if (frame.rows_left > ROWS_MIN + 4) {
        screen_put(&frame, "", "", 1);
        put_paragraph(&arena, &frame, "",
                      "An agent gets the project, your tools and your own settings for it. "
                      "Anything that could reveal a secret or open a host is up to you.",
                      frame.columns < 75 ? 4 : 2);
    }
    screen_put(&frame, "", "", 1);
    size_t below = 1 + DETAIL_ROWS + 2;
    put_offers(&arena, view, &frame, frame.rows_left > below ? frame.rows_left - below : 0);
    const struct offer *offer = &view->offers->items[view->cursor];
    const char *detail = offer->barred ? offer->barred : offer->detail;
    put_paragraph(&arena, &frame,
                  !view->coloured   ? ""
                  : view->complaint ? "\033[31m"
                                    : "\033[36m",
                  view->complaint ? view->complaint : detail, DETAIL_ROWS);
    screen_put(&frame, BOLD,
               view->asks
                   ? "  No key is set. Use this login? [y/n]"
                   : arena_printf(&arena, "  Enter %s   Space switch   Up/Down move   q quit",
                                  agent ? "start" : "save"),
               1);
    screen_put(&frame, FAINT,
               "  Your answers are kept for this project. `ringfort setup` changes them.", 1);
    screen_draw(&view->screen, &frame);
}

static void toggle(struct setup_view *view)
{
    struct offer *offer = &view->offers->items[view->cursor];
    struct error err = {0};
    if (!offer->chosen && !view->cursor_is_whole) {
        view->complaint = DOES_NOT_FIT;
    } else if (!offer->chosen && offer_check(view->search, offer, &err) < 0) {
        view->complaint = arena_printf(view->search->context->arena, "Not possible: %s; %s.",
                                       err.what, err.remedy);
    } else {
        offer->chosen = !offer->chosen;
        view->decided[view->cursor] = true;
    }
}

static bool awaits_yes_or_no(const struct setup_view *view, size_t index)
{
    const struct offer *offer = &view->offers->items[index];
    return offer->is_needed && !offer->state && !view->decided[index];
}

/* Returns true if nothing is left to show or ask, and else goes to that. The names of dependencies
 * do not limit the answer, so they need not be seen. */
static bool try_to_finish(struct setup_view *view)
{
    for (size_t i = 0; i < view->offers->len; i++) {
        const struct offer *offer = &view->offers->items[i];
        bool is_unseen = offer->chosen && !offer->state && !view->seen[i] &&
                         !str_equal(offer->item, ITEM_DEPENDENCIES);
        view->asks = awaits_yes_or_no(view, i);
        if (is_unseen || view->asks) {
            view->complaint = is_unseen && view->cursor == i ? DOES_NOT_FIT : NULL;
            view->cursor = i;
            return false;
        }
    }
    return true;
}

/* Returns true if the key ends the screen, with the answers as they stand. */
static bool take_key(struct setup_view *view, const char *key)
{
    if (view->asks) {
        if (words_contain(WORDS("y", "Y"), key)) {
            toggle(view);
        }
        view->decided[view->cursor] |= words_contain(WORDS("n", "N"), key);
        return view->decided[view->cursor] && try_to_finish(view);
    }
    if (words_contain(WORDS("j", "\t", "\033[B", "\033OB"), key)) {
        view->cursor += view->cursor + 1 < view->offers->len;
    } else if (words_contain(WORDS("k", "\033[A", "\033OA"), key)) {
        view->cursor -= view->cursor > 0;
    } else if (str_equal(key, " ")) {
        toggle(view);
    }
    return words_contain(WORDS("\n", "\r"), key) && try_to_finish(view);
}

int setup_screen_run(const struct offer_search *search, struct offers *offers, struct error *err)
{
    struct arena *arena = search->context->arena;
    struct setup_view view = {search, offers, .coloured = page_open(false).coloured,
                              .seen = arena_alloc(arena, offers->len * sizeof(bool)),
                              .decided = arena_alloc(arena, offers->len * sizeof(bool))};
    char key[SCREEN_KEY_MAX];
    bool is_answered = false;
    if (screen_open(&view.screen, err) < 0) {
        return error_code(err);
    }
    view.asks = offers->len == 1 && awaits_yes_or_no(&view, 0);
    while (!is_answered) {
        draw(&view);
        if (!screen_read_key(&view.screen, -1, NULL, key) ||
            words_contain(WORDS("q", "\003", "\004", "\033"), key)) {
            break;
        }
        view.complaint = *key ? NULL : view.complaint;
        is_answered = take_key(&view, key);
    }
    screen_close(&view.screen);
    return is_answered;
}
