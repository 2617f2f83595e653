/* Draws `ps --watch`. Runs in ringfort. A sandbox chose the requests' text, and all text is
 * escaped. Nothing is said by colour alone. */
#include "cli/watch.h"

#include "cli/columns.h"
#include "cli/output.h"
#include "cli/requests.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"

#define BOLD "\033[1m"
#define FAINT "\033[2m"
#define REVERSE "\033[7m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define CYAN "\033[36m"
#define URGENT "\033[1;33m"

#define MARGIN ((size_t)4) /* the cursor and the state's mark */
#define GAP ((size_t)2)
#define DETAIL_ROWS ((size_t)7)
#define ROOMY_ROWS 16

enum watch_column {
    COLUMN_NAME,
    COLUMN_PROJECT,
    COLUMN_STATE,
    COLUMN_SINCE,
    COLUMN_WORK,
    COLUMN_REQUESTS,
    COLUMN_COMMAND,
};

static const char *const headings[WATCH_COLUMN_COUNT] = {"NAME", "PROJECT",  "STATE",  "SINCE",
                                                         "WORK", "REQUESTS", "COMMAND"};

/* In a window that is too narrow, these give way in turn, each down to its width. */
static const struct {
    enum watch_column column;
    size_t width;
} concessions[] = {
    {COLUMN_COMMAND, 24}, {COLUMN_NAME, 20},    {COLUMN_PROJECT, 14}, {COLUMN_COMMAND, 12},
    {COLUMN_NAME, 16},    {COLUMN_PROJECT, 10}, {COLUMN_WORK, 18},    {COLUMN_NAME, 12},
    {COLUMN_PROJECT, 8},  {COLUMN_COMMAND, 7},  {COLUMN_WORK, 9},     {COLUMN_SINCE, 0},
    {COLUMN_COMMAND, 0},  {COLUMN_STATE, 0},    {COLUMN_NAME, 9},     {COLUMN_REQUESTS, 0},
    {COLUMN_WORK, 0},     {COLUMN_PROJECT, 0},
};

struct view_line {
    const char *style;
    const char *text;
};

struct view_lines {
    LIST_OF(struct view_line) lines;
};

struct watch_view {
    struct watch *watch;
    struct arena arena;
    struct screen_frame frame;
    bool unicode;
    size_t footer_part_rows; /* the most that the message, and each set of keys, may take */
    const struct overview_row *row;
    const struct filed_request *filed;
};

struct overview_row *watch_chosen_row(const struct watch *watch)
{
    list_each (row, watch->list.overview.rows) {
        if (str_equal(row->folder, watch->chosen)) {
            return row;
        }
    }
    return NULL;
}

/* It stays even if it has been folded into a wider one meanwhile. */
struct filed_request *watch_chosen_request(const struct watch *watch)
{
    const struct overview_row *row = watch_chosen_row(watch);
    struct registry registry = row ? row->registry : (struct registry){0};
    list_each (filed, registry.requests) {
        if (str_equal(filed->request->id, watch->request_id) && request_is_open(filed->request)) {
            return filed;
        }
    }
    return NULL;
}

static const char *tint(const struct watch_view *view, const char *colour)
{
    return view->watch->coloured ? colour : str_equal(colour, URGENT) ? BOLD : "";
}

static const struct watch_facts *facts_of(const struct watch_view *view,
                                          const struct overview_row *row)
{
    return &watch_list_memory(&view->watch->list, row->folder)->facts;
}

static void put_title(struct watch_view *view)
{
    const struct overview *overview = &view->watch->list.overview;
    static const char *const words[] = {"waiting for you", "running", "with work"};
    const char *styles[] = {tint(view, URGENT), tint(view, GREEN), tint(view, CYAN)};
    size_t counts[ARRAY_LEN(words)] = {0};
    bool is_counting = false;
    list_each (row, overview->rows) {
        is_counting |= facts_of(view, row)->stamp == 0;
        counts[0] += row->waiting > 0;
        counts[1] += row->entry->running;
        counts[2] += work_counts_any(&facts_of(view, row)->counts);
    }
    struct screen_piece pieces[ARRAY_LEN(words) + 3] = {{BOLD, .text = " ringfort"}};
    size_t len = 1;
    for (size_t i = 0; i < ARRAY_LEN(words); i++) {
        if (counts[i] > 0) {
            pieces[len++] = (struct screen_piece){
                styles[i], .text = arena_printf(&view->arena, "   %zu%s %s", counts[i],
                                                i == 2 && is_counting ? "+" : "", words[i])};
        }
    }
    pieces[len] = (struct screen_piece){
        FAINT, .text = arena_printf(&view->arena, "   %zu sandbox%s", overview->rows.len,
                                    overview->rows.len == 1 ? "" : "es")};
    screen_put_row(&view->frame, pieces);
}

static struct view_line state_of(struct watch_view *view, const struct overview_row *row)
{
    const struct sandbox_entry *entry = row->entry;
    bool failed = entry->killed || (!entry->busy && entry->exit_code > 0);
    return (struct view_line){entry->running ? tint(view, GREEN)
                              : failed       ? tint(view, RED)
                                             : FAINT,
                              overview_state(&view->arena, entry)};
}

static struct view_line mark_of(struct watch_view *view, const struct overview_row *row)
{
    if (row->waiting > 0) {
        return (struct view_line){tint(view, URGENT), "!"};
    }
    const char *running = view->unicode ? "●" : "*";
    const char *stopped = view->unicode ? "○" : "-";
    return (struct view_line){state_of(view, row).style, row->entry->running ? running : stopped};
}

static struct view_line work_of(struct watch_view *view, const struct overview_row *row)
{
    const struct watch_facts *facts = facts_of(view, row);
    return (struct view_line){
        !work_counts_any(&facts->counts) ? FAINT
                                         : tint(view, facts->counts.flagged > 0 ? YELLOW : CYAN),
        facts->stamp ? work_counts_describe(&view->arena, &facts->counts) : ""};
}

static void fill_cells(struct watch_view *view, const struct overview_row *row,
                       struct view_line cells[WATCH_COLUMN_COUNT])
{
    struct arena *arena = &view->arena;
    const struct sandbox_entry *entry = row->entry;
    const char *rest = entry->running ? "" : FAINT;
    cells[COLUMN_NAME] = (struct view_line){entry->running ? BOLD : "", entry->name};
    cells[COLUMN_PROJECT] = (struct view_line){"", path_name(row->store->project_path)};
    cells[COLUMN_STATE] = state_of(view, row);
    cells[COLUMN_SINCE] = (struct view_line){rest, overview_since(arena, entry)};
    cells[COLUMN_WORK] = work_of(view, row);
    cells[COLUMN_REQUESTS] =
        (struct view_line){row->waiting > 0                     ? tint(view, URGENT)
                           : row->pending > 0 && entry->running ? tint(view, YELLOW)
                                                                : FAINT,
                           overview_requests(arena, row)};
    cells[COLUMN_COMMAND] = (struct view_line){rest, entry->command};
}

static void choose_widths(struct watch_view *view, size_t widths[WATCH_COLUMN_COUNT])
{
    size_t *widest = view->watch->widths;
    size_t total = MARGIN - GAP;
    list_each (row, view->watch->list.overview.rows) {
        struct view_line cells[WATCH_COLUMN_COUNT];
        fill_cells(view, row, cells);
        for (size_t i = 0; i < WATCH_COLUMN_COUNT; i++) {
            widest[i] = MAX(widest[i], columns_of(screen_escape(&view->arena, cells[i].text)));
        }
    }
    for (size_t i = 0; i < WATCH_COLUMN_COUNT; i++) {
        widths[i] = MAX(widest[i], strlen(headings[i]));
        total += widths[i] + GAP;
    }
    for (size_t i = 0; i < ARRAY_LEN(concessions) && total > view->frame.columns; i++) {
        size_t *width = &widths[concessions[i].column];
        size_t spare = *width - MIN(*width, concessions[i].width);
        size_t given = concessions[i].width ? MIN(spare, total - view->frame.columns) : spare;
        *width -= given;
        total -= given + (*width == 0 ? GAP : 0);
    }
    /* Dropping a whole column may have freed more than was needed. */
    for (size_t i = 0; i < WATCH_COLUMN_COUNT && total < view->frame.columns; i++) {
        size_t more =
            widths[i] ? MIN(MAX(widest[i], widths[i]) - widths[i], view->frame.columns - total) : 0;
        widths[i] += more;
        total += more;
    }
}

/* A row of NULL is the headings. */
static void put_row(struct watch_view *view, const struct overview_row *row, const size_t *widths)
{
    bool is_chosen = row && row == view->row;
    const char *plain = is_chosen ? REVERSE : "";
    struct view_line mark = row ? mark_of(view, row) : (struct view_line){"", ""};
    struct view_line cells[WATCH_COLUMN_COUNT];
    struct screen_piece pieces[2 * WATCH_COLUMN_COUNT + 4] = {
        {plain, is_chosen ? ">" : "", 2},
        {is_chosen ? REVERSE : mark.style, mark.text, MARGIN - 2},
    };
    size_t len = 2;
    if (row) {
        fill_cells(view, row, cells);
    }
    for (size_t i = 0; i < WATCH_COLUMN_COUNT; i++) {
        struct view_line cell = row ? cells[i] : (struct view_line){FAINT, headings[i]};
        if (widths[i] > 0) {
            pieces[len++] =
                (struct screen_piece){is_chosen ? REVERSE : cell.style, cell.text, widths[i]};
            pieces[len++] = (struct screen_piece){plain, "", GAP};
        }
    }
    pieces[len - 1].width = is_chosen ? view->frame.columns : 0;
    screen_put_row(&view->frame, pieces);
}

/* The headings, and then `room` rows. */
static void put_list(struct watch_view *view, size_t room)
{
    struct watch *watch = view->watch;
    const struct overview *overview = &watch->list.overview;
    size_t widths[WATCH_COLUMN_COUNT];
    choose_widths(view, widths);
    watch->page_rows = room;
    watch->first = MIN(MIN(watch->first, watch->place), overview->rows.len - room);
    watch->first = MAX(watch->first + room, watch->place + 1) - room;
    put_row(view, NULL, widths);
    for (size_t i = 0; i < room; i++) {
        put_row(view, &overview->rows.items[watch->first + i], widths);
    }
}

/* It names the chosen sandbox, and says how much of the list is out of sight. */
static void put_rule(struct watch_view *view, size_t room)
{
    struct arena *arena = &view->arena;
    const struct watch *watch = view->watch;
    const char *home = watch->list.context->places.home;
    const char *project = view->row ? view->row->store->project_path : "";
    const char *dash = view->unicode ? "─" : "-";
    size_t count = watch->list.overview.rows.len;
    size_t columns = view->frame.columns;
    const char *place =
        room < count ? arena_printf(arena, " %zu of %zu ", watch->place + 1, count) : "";
    const char *name = view->row ? arena_printf(arena, " %s ", view->row->entry->name) : "";
    const char *rest = path_beneath(project, home);
    const char *where = view->row
                            ? screen_escape(arena, arena_printf(arena, "in %s%s ", rest ? "~/" : "",
                                                                rest ? rest : project))
                            : "";
    size_t used = MIN(1 + strlen(name) + strlen(place), columns);
    where = columns_cut(arena, where, columns - used);
    AUTO_BUF struct buf line = {0};
    for (used += columns_of(where); used < columns; used++) {
        buf_add_text(&line, dash);
    }
    screen_put_row(&view->frame,
                   SCREEN_ROW({FAINT, .text = dash}, {BOLD, .text = name}, {"", .text = where},
                              {FAINT, .text = buf_string(&line)}, {FAINT, .text = place}));
}

/* The later lines are indented, so that no text can pass for the start of a line of ours. */
static void add_wrapped(struct watch_view *view, struct view_lines *to, const char *style,
                        const char *text)
{
    struct arena *arena = &view->arena;
    struct strings lines = columns_wrap(arena, screen_escape(arena, text), view->frame.columns - 3);
    for (size_t i = 0; i < lines.len; i++) {
        list_add(arena, to->lines,
                 {style, arena_printf(arena, "%s%s", i ? "   " : " ", lines.items[i])});
    }
}

/* Returns how many of the lines must be seen before it is approved. */
static size_t add_request(struct watch_view *view, struct view_lines *detail)
{
    struct arena *arena = &view->arena;
    const struct request *request = view->filed->request;
    struct filed_request here = *view->filed;
    here.sandbox = NULL;
    struct strings lines = requests_describe(arena, &here, here.project);
    add_wrapped(view, detail, tint(view, URGENT), arena_printf(arena, "Allow %s", lines.items[0]));
    for (size_t i = 1; i + request->explained < lines.len; i++) {
        add_wrapped(view, detail, "", lines.items[i]);
    }
    if (!here.running) {
        add_wrapped(view, detail, "", "its run has ended, so an approval is for the next one");
    }
    size_t needed = detail->lines.len;
    if (request->explained) {
        add_wrapped(view, detail, "", lines.items[lines.len - 1]);
    }
    return needed;
}

static void add_facts(struct watch_view *view, struct view_lines *detail)
{
    struct arena *arena = &view->arena;
    const struct sandbox_entry *entry = view->row->entry;
    const struct watch_facts *facts = facts_of(view, view->row);
    struct strings parts = strings_of(arena, WORDS(overview_state(arena, entry)));
    strings_extend(arena, &parts, WORDS(*entry->mode ? entry->mode : NULL));
    if (work_counts_any(&facts->counts)) {
        strings_add(arena, &parts, work_counts_describe(arena, &facts->counts));
    }
    if (view->row->pending > 0) {
        strings_printf(arena, &parts, "%zu request%s", view->row->pending,
                       plural(view->row->pending));
    }
    add_wrapped(view, detail, FAINT, strings_join(arena, &parts, view->unicode ? " · " : "; "));
    list_add(arena, detail->lines, {FAINT, arena_printf(arena, " $ %s", entry->command)});
}

static size_t add_detail(struct watch_view *view, struct view_lines *detail)
{
    const struct watch *watch = view->watch;
    size_t needed = view->filed ? add_request(view, detail) : 0;
    if (!view->row) {
        add_wrapped(view, detail, "", "The chosen sandbox has gone. Up or Down chooses another.");
        return 0;
    }
    if (!view->filed && *watch->request_id) {
        add_wrapped(view, detail, "",
                    view->row->pending > 0
                        ? "The request that was shown here is no longer open. Tab shows the next."
                        : "The request that was shown here is no longer open.");
    }
    if (detail->lines.len > 0) {
        list_add(&view->arena, detail->lines, {"", ""});
    }
    add_facts(view, detail);
    return needed;
}

/* Keys and their words in turn, over as many rows as they need. Returns that number, and draws
 * only with `draws`. */
static size_t put_keys(struct watch_view *view, const char *const *words, const char *style,
                       bool draws)
{
    size_t rows = 0;
    for (; *words && rows < view->footer_part_rows; rows++) {
        struct screen_piece pieces[24] = {0};
        for (size_t len = 0, used = 0; *words; words += 2) {
            const char *key = arena_printf(&view->arena, "%s%s ", len ? "   " : " ", words[0]);
            used += columns_of(key) + strlen(words[1]);
            if (len > 0 && used > view->frame.columns) {
                break;
            }
            pieces[len++] = (struct screen_piece){style, .text = key};
            pieces[len++] = (struct screen_piece){FAINT, .text = words[1]};
        }
        if (draws) {
            screen_put_row(&view->frame, pieces);
        }
    }
    return rows;
}

static size_t put_footer(struct watch_view *view, bool draws)
{
    const struct watch *watch = view->watch;
    struct view_lines message = {0};
    add_wrapped(view, &message, tint(view, watch->message_is_bad ? RED : GREEN), watch->message);
    size_t rows = MIN(message.lines.len, view->footer_part_rows + 1);
    for (size_t i = 0; draws && i < rows; i++) {
        const struct view_line *line = &message.lines.items[i];
        screen_put_row(&view->frame, SCREEN_ROW({line->style, .text = line->text}));
    }
    const char *const *answers =
        WORDS("y", "approve", "s", "approve and save", "n", "deny", "r", "deny with a reason");
    size_t answer_rows = put_keys(view, answers, "", false);
    if (draws) {
        const char *const *denials = WORDS("n", "deny", "y", "needs a larger window");
        const char *const *shown = !watch->shown_keys   ? WORDS(NULL)
                                   : watch->shown_whole ? answers
                                                        : denials;
        for (size_t i = put_keys(view, shown, tint(view, URGENT), true); i < answer_rows; i++) {
            screen_put(&view->frame, "", "", 1);
        }
    }
    return rows + answer_rows +
           put_keys(view,
                    WORDS("Enter", "attach", "d", "diff", "a", "apply", "Tab", "next request",
                          view->unicode ? "↑↓" : "j/k", "move", "q", "quit"),
                    BOLD, draws);
}

/* The time to read a request starts again whenever an answer would mean something else. */
static void note_request(struct watch_view *view, bool is_whole)
{
    struct watch *watch = view->watch;
    const char *id = view->filed ? view->filed->request->id : "";
    bool running = view->filed && view->filed->running;
    if (!str_equal(id, watch->shown_id) || running != watch->shown_running ||
        is_whole != watch->shown_whole) {
        watch->answerable_ms = clock_monotonic_ms() + WATCH_READING_MS;
    }
    snprintf(watch->shown_id, sizeof watch->shown_id, "%s", id);
    watch->shown_running = running;
    watch->shown_whole = is_whole;
    watch->shown_keys = *id && clock_monotonic_ms() >= watch->answerable_ms;
}

/* A request may take all but one row from the list. Otherwise the list has a height of its own, so
 * that it stays put as the cursor moves. */
static void put_body(struct watch_view *view, size_t footer_rows)
{
    struct view_lines detail = {0};
    size_t needed = add_detail(view, &detail);
    size_t shared = MAX(view->frame.rows_left, footer_rows + 3) - footer_rows - 2;
    size_t wanted = MAX(needed, MIN(DETAIL_ROWS, shared / 2));
    size_t room = MIN(view->watch->list.overview.rows.len, shared - MIN(wanted, shared - 1));
    put_list(view, room);
    if (room + MAX(wanted, detail.lines.len) < shared &&
        room == view->watch->list.overview.rows.len) {
        screen_put(&view->frame, "", "", 1);
    }
    put_rule(view, room);
    size_t shown = 0;
    for (; shown < detail.lines.len && view->frame.rows_left > footer_rows; shown++) {
        const struct view_line *line = &detail.lines.items[shown];
        screen_put_row(&view->frame, SCREEN_ROW({line->style, .text = line->text}));
    }
    note_request(view, shown >= needed);
}

void watch_draw(struct watch *watch)
{
    struct watch_view view = {watch, .frame = screen_frame_new(), columns_have_unicode(),
                              .row = watch_chosen_row(watch), watch_chosen_request(watch)};
    view.footer_part_rows = view.frame.rows_left >= ROOMY_ROWS ? 2 : 1;
    size_t footer_rows = put_footer(&view, false);
    put_title(&view);
    if (view.frame.rows_left >= ROOMY_ROWS) {
        screen_put(&view.frame, "", "", 1);
    }
    if (watch->list.overview.rows.len > 0) {
        put_body(&view, footer_rows);
    } else {
        screen_put(&view.frame, "", " No sandbox yet. `ringfort run --detach claude` starts one.",
                   2);
        note_request(&view, false);
    }
    while (view.frame.rows_left > footer_rows) {
        screen_put(&view.frame, "", "", 1);
    }
    put_footer(&view, true);
    screen_draw(&watch->screen, &view.frame);
    arena_clear(&view.arena);
}
