/* ringfort checkpoints. Paths and the names of refs are a sandbox's. */
#include "cli/checkpoints.h"

#include "cli/choose.h"
#include "cli/reply.h"
#include "cli/report.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/log/writer.h"

#define NAMED_MAX ((size_t)3)

static const char *const phrases[] = {
    [CHECKPOINT_START] = "as a run started", [CHECKPOINT_QUIET] = "after a change",
    [CHECKPOINT_BUSY] = "during changes",    [CHECKPOINT_END] = "as a run ended",
    [CHECKPOINT_REWIND] = "before a rewind", [CHECKPOINT_REWOUND] = "after a rewind",
    [CHECKPOINT_SYNC] = "before a sync",     [CHECKPOINT_DISCARD] = "before a discard",
    [CHECKPOINT_ASKED] = "on request",
};

bool checkpoints_are_in_place(const struct workspace *workspace)
{
    AUTO_CLOSE int fd = open_regular_beneath(workspace->fd, "lock");
    AUTO_JSON json_t *run = store_read_run(fd);
    return str_equal(json_get_text(run, "mode", ""), workspace_mode_words[MODE_IN_PLACE - 1]);
}

int checkpoints_join(const struct context *context, const struct workspace *workspace,
                     struct workspace_helper *helper, struct error *err)
{
    enum workspace_scope scope = checkpoints_are_in_place(workspace) ? SCOPE_PROJECT : SCOPE_STORE;
    return helper_open(helper, context, workspace, scope, workspace->name, err) < 0
               ? error_code(err)
               : choose_join(workspace, helper, err);
}

static const char *describe_time(struct arena *arena, int64_t time_ms)
{
    char text[32] = "";
    struct tm parts;
    if (localtime_r(&(time_t){time_ms / 1000}, &parts)) {
        strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S", &parts);
    }
    return arena_strdup(arena, text);
}

const char *checkpoints_describe(struct arena *arena, const struct timeline_entry *entry)
{
    return arena_printf(arena, "checkpoint %s, taken %s %s", entry->id,
                        report_age(arena, MIN(MAX(entry->time_ms, 0), clock_now_ms()) * NS_PER_MS),
                        phrases[entry->reason]);
}

const char *checkpoints_describe_ref(struct arena *arena, const struct ref_move *ref)
{
    const char *branch = path_beneath(ref->name, "refs/heads");
    const char *tag = path_beneath(ref->name, "refs/tags");
    return arena_printf(arena, "%s%s%s%s",
                        branch ? "the branch "
                        : tag  ? "the tag "
                               : "",
                        branch ? branch
                        : tag  ? tag
                               : ref->name,
                        *ref->repository ? " in " : "", ref->repository);
}

static const char *some_of(struct arena *arena, const struct strings *names, size_t count)
{
    struct strings first = {names->items, MIN(names->len, NAMED_MAX), 0};
    const char *text = strings_join(arena, &first, ", ");
    return count > first.len ? arena_printf(arena, "%s and %zu more", text, count - first.len)
                             : text;
}

static const char *describe_moves(struct arena *arena, const struct checkpoint_moves *moves)
{
    static const char *const marks[] = {
        [FILE_ADDED] = "A", [FILE_MODIFIED] = "M", [FILE_DELETED] = "D"};
    struct strings files = {0};
    struct strings refs = {0};
    list_each (file, moves->files) {
        strings_printf(arena, &files, "%s %s", marks[file->kind], file->path);
    }
    list_each (ref, moves->refs) {
        strings_add(arena, &refs, checkpoints_describe_ref(arena, ref));
    }
    return arena_printf(arena, "%s%s%s", some_of(arena, &files, moves->file_count),
                        files.len && refs.len ? "; " : "", some_of(arena, &refs, moves->ref_count));
}

json_t *checkpoints_to_json(struct arena *arena, const struct timeline_entry *entry)
{
    static const char *const kinds[] = {
        [FILE_ADDED] = "added", [FILE_MODIFIED] = "modified", [FILE_DELETED] = "deleted"};
    json_t *changes = json_array();
    json_t *refs = json_array();
    list_each (file, entry->moves.files) {
        json_array_append_new(changes, json_pack("{so ss}", "path", json_path(file->path), "kind",
                                                 kinds[file->kind]));
    }
    list_each (ref, entry->moves.refs) {
        json_array_append_new(refs,
                              json_pack("{so so so so}", "repository", json_path(ref->repository),
                                        "name", json_path(ref->name), "before",
                                        json_text(*ref->before ? ref->before : NULL), "after",
                                        json_text(*ref->after ? ref->after : NULL)));
    }
    return json_pack("{ss ss ss sb sI so sI so}", "id", entry->id, "time",
                     log_time(arena, entry->time_ms), "reason",
                     checkpoint_reason_words[entry->reason], "current", entry->is_position,
                     "change_count", (json_int_t)entry->moves.file_count, "changes", changes,
                     "ref_count", (json_int_t)entry->moves.ref_count, "refs", refs);
}

static int show_table(struct arena *arena, const struct timeline *timeline, struct error *err)
{
    struct page page = page_open(false);
    int width = (int)strlen("ID");
    list_each (entry, timeline->entries) {
        width = MAX(width, (int)strlen(entry->id));
    }
    page_printf(&page, COLOUR_BOLD, "  %-*s  %-19s  %-16s  %s", width, "ID", "TIME", "TAKEN",
                "CHANGED");
    list_each (entry, timeline->entries) {
        const char *moves = describe_moves(arena, &entry->moves);
        page_printf(&page, COLOUR_PLAIN, "%c %-*s  %-19s  %-16s  %s",
                    entry->is_position ? '*' : ' ', width, entry->id,
                    describe_time(arena, entry->time_ms), phrases[entry->reason],
                    *moves ? moves : "-");
    }
    return page_close(&page, err);
}

void checkpoints_explain_none(const struct workspace *workspace, struct error *err)
{
    error_fill(err, -ENOENT, false, "%s has no checkpoints", workspace->name);
    if (checkpoints_are_in_place(workspace)) {
        error_fill_remedy(
            err, "in place, a plain command gets them only with `workspace: {checkpoints: true}` "
                 "in a policy");
    }
}

struct timeline checkpoints_find(const struct context *context, const char *name)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    struct timeline timeline = {0};
    struct error ignored;
    best_effort(
        choose_sandbox(context, name, &workspace, &ignored) > 0 &&
        helper_open(&helper, context, &workspace, SCOPE_SCRATCH, workspace.name, &ignored) == 0 &&
        timeline_list(
            &helper, (struct checkpoints_request){.in_place = checkpoints_are_in_place(&workspace)},
            &timeline, &ignored));
    return timeline;
}

static int run_checkpoints(const struct context *context, const struct args *args,
                           struct error *err)
{
    struct arena *arena = context->arena;
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    struct timeline timeline = {0};
    int r = choose_sandbox(context, args_word(args), &workspace, err);
    struct checkpoints_request request = {r > 0 && checkpoints_are_in_place(&workspace),
                                          args_has(args, "--take")};
    if (r < 0 || (r > 0 && ((request.take ? checkpoints_join(context, &workspace, &helper, err)
                                          : helper_open(&helper, context, &workspace, SCOPE_SCRATCH,
                                                        workspace.name, err)) < 0 ||
                            timeline_list(&helper, request, &timeline, err) < 0))) {
        return error_code(err);
    }
    if (reply_is_json(args)) {
        json_t *array = json_array();
        list_each (entry, timeline.entries) {
            json_array_append_new(array, checkpoints_to_json(arena, entry));
        }
        return reply(args, EXIT_YES, array, err);
    }
    if (r == 0) {
        say("this project has no sandbox yet, and so no checkpoints");
    } else if (timeline.entries.len == 0) {
        checkpoints_explain_none(&workspace, err);
        say_error(err);
    } else if (show_table(arena, &timeline, err) < 0) {
        return error_code(err);
    } else {
        say("these are %s's, of %s; `ringfort rewind%s --to ID` goes back to one", workspace.name,
            request.in_place ? "your project itself" : "its copy", workspace_operand(&workspace));
    }
    if (timeline.unheld.len > 0) {
        say_more("not covered: %s", report_describe_output(arena, &timeline.unheld));
    }
    return EXIT_YES;
}

const struct command command_checkpoints = {
    "checkpoints",
    "[NAME] [--json] [--take]",
    "List the states that a sandbox can be rewound to",
    "ringfort checkpoints",
    (const struct option_spec[]){
        JSON_OPTION,
        {"--take", NULL, "first take one, if anything has changed"},
        {0},
    },
    .max_words = 1,
    .run = run_checkpoints,
};
