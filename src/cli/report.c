/* Puts a review into words. Runs in ringfort. `say` escapes the sandbox's names and paths. */
#include "cli/report.h"

#include "cli/reply.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#define CHANGES_SHOWN ((size_t)10)
#define OUTPUT_PATHS_SHOWN ((size_t)6)
#define WARNINGS_BYTES_SHOWN 300
#define SECONDS_PER_DAY ((int64_t)24 * 60 * 60)

char change_letter(const struct change *change)
{
    if (!change->old_mode || !change->new_mode) {
        return change->old_mode ? 'D' : 'A';
    }
    return 'M';
}

bool report_has_work(const struct work_report *report)
{
    return report->changes.len > 0 || report->commit_count > 0 || report->tag_count > 0;
}

const char *report_describe(struct arena *arena, const struct work_report *report)
{
    return work_in_words(arena, report->changes.len, report->commit_count, report->tag_count);
}

const char *report_describe_output(struct arena *arena, const struct strings *output)
{
    struct strings kinds = {0};
    list_each (path, *output) {
        const char *bare = arena_strndup(arena, *path, strlen(*path) - str_ends(*path, "/"));
        const char *name = &(*path)[strlen(bare) - strlen(path_name(bare))];
        const char *ending = !*name || str_ends(name, "/") ? NULL : strrchr(&name[1], '.');
        strings_add(arena, &kinds, ending ? arena_printf(arena, "*%s", ending) : name);
    }
    strings_sort(&kinds);
    return text_some_of(arena, output->len > OUTPUT_PATHS_SHOWN ? kinds : *output);
}

const char *report_describe_copy(struct arena *arena, const struct work_report *report,
                                 bool with_output)
{
    const struct ignored *ignored = &report->ignored;
    struct strings parts = {0};
    if (report_has_work(report)) {
        strings_add(arena, &parts, report_describe(arena, report));
    }
    if (report->warnings.len > 0) {
        strings_printf(arena, &parts, "%.*s", WARNINGS_BYTES_SHOWN,
                       text_some_of(arena, report->warnings));
    }
    if (ignored->work.len > 0) {
        strings_printf(arena, &parts, "ignored files (%s)", text_some_of(arena, ignored->work));
    }
    if (with_output && ignored->output.len > 0) {
        strings_printf(arena, &parts, "build output (%s)",
                       report_describe_output(arena, &ignored->output));
    }
    return parts.len > 0 ? strings_join(arena, &parts, " and ") : NULL;
}

bool report_ignored(const struct workspace *workspace, const struct ignored *ignored)
{
    struct arena *arena = workspace->arena;
    const char *operand = workspace_operand(workspace);
    if (ignored->work.len > 0) {
        say("ignored files that were made or changed inside: %s",
            text_some_of(arena, ignored->work));
        say_more(
            "`ringfort diff%s --ignored` shows them, and `ringfort apply%s --ignored PATH` takes "
            "one",
            operand, operand);
    }
    if (ignored->output.len > 0) {
        say("ignored build output stays in the sandbox: %s",
            report_describe_output(arena, &ignored->output));
    }
    return ignored->work.len + ignored->output.len > 0;
}

enum rank {
    RANK_FLAGGED,
    RANK_DELETED,
    RANK_OTHER,
    RANK_COUNT,
};

/* Each rank has room of its own, so that no number of one can hide another. */
struct report_lines report_list_changes(struct arena *arena, const struct work_report *report)
{
    static const char *const words[] = {" flagged", " deleted", ""};
    static const enum colour colours[] = {COLOUR_YELLOW, COLOUR_RED, COLOUR_PLAIN};

    struct strings lines[RANK_COUNT] = {0};
    list_each (change, report->changes) {
        enum rank rank = change->flag ? RANK_FLAGGED : change->new_mode ? RANK_OTHER : RANK_DELETED;
        strings_printf(arena, &lines[rank], "%c %s%s%s", change_letter(change), change->path,
                       change->flag ? "  <- flagged: " : "", change->flag ? change->flag : "");
    }
    list_each (flagged, report->flagged_in_commits) {
        if (!changes_include(&report->changes, flagged->path)) {
            strings_printf(arena, &lines[RANK_FLAGGED], "  %s  <- flagged in a commit: %s",
                           flagged->path, flagged->reason);
        }
    }
    struct report_lines shown = {0};
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        for (size_t i = 0; i < MIN(lines[rank].len, CHANGES_SHOWN); i++) {
            list_add(arena, shown, {lines[rank].items[i], colours[rank]});
        }
        if (lines[rank].len > CHANGES_SHOWN) {
            list_add(arena, shown,
                     {arena_printf(arena, "and %zu more%s", lines[rank].len - CHANGES_SHOWN,
                                   words[rank]),
                      colours[rank]});
        }
    }
    return shown;
}

void report_work(const struct workspace *workspace, const struct work_report *report,
                 bool wrote_elsewhere)
{
    struct arena *arena = workspace->arena;
    const char *operand = workspace_operand(workspace);
    list_each (warning, report->warnings) {
        say("cannot be applied: %s", *warning);
    }
    if (report_has_work(report)) {
        say("%s in the sandbox %s", report_describe(arena, report), workspace->name);
        struct report_lines lines = report_list_changes(arena, report);
        list_each (line, lines) {
            say_more("%s", line->text);
        }
    }
    bool has_ignored = report_ignored(workspace, &report->ignored);
    if (report_has_work(report)) {
        say("next: `ringfort diff%s`, then `ringfort apply%s` or `ringfort discard%s`", operand,
            operand, operand);
    } else if (!has_ignored && report->warnings.len == 0) {
        say("no changes%s", wrote_elsewhere ? " in the copy" : "");
    }
}

const char *report_age(struct arena *arena, int64_t used_ns)
{
    static const struct {
        int64_t seconds;
        const char *unit;
    } units[] = {{SECONDS_PER_DAY, "d"}, {3600, "h"}, {60, "m"}, {1, "s"}};
    int64_t age = MAX(0, (clock_ns(CLOCK_REALTIME) - used_ns) / NS_PER_SECOND);
    size_t i = 0;
    while (i + 1 < ARRAY_LEN(units) && age < units[i].seconds) {
        i++;
    }
    return used_ns
               ? arena_printf(arena, "%jd%s ago", (intmax_t)(age / units[i].seconds), units[i].unit)
               : "never";
}

const char *report_state(const struct sandbox_entry *entry)
{
    return entry->running ? "running" : entry->busy ? "busy" : "stopped";
}

bool report_is_running(const struct workspace *workspace)
{
    struct sandbox_entries entries = workspace->name
                                         ? store_list(workspace->arena, &workspace->store)
                                         : (struct sandbox_entries){0};
    bool found = false;
    list_each (entry, entries) {
        found |= entry->running && str_equal(entry->name, workspace->name);
    }
    return found;
}

static json_t *change_to_json(const struct change *change)
{
    char letter = change_letter(change);
    return json_pack("{so ss sb so}", "path", json_path(change->path), "kind",
                     letter == 'A'   ? "added"
                     : letter == 'D' ? "deleted"
                                     : "modified",
                     "flagged", change->flag != NULL, "reason", json_text(change->flag));
}

json_t *report_work_to_json(const struct work_report *report, const char *sandbox, bool is_running,
                            const struct strings *conflicts)
{
    json_t *changes = json_array();
    json_t *commits = json_array();
    json_t *tags = json_array();
    json_t *flagged_in_commits = json_array();
    json_t *ignored = json_paths(&report->ignored.work);
    AUTO_JSON json_t *output = json_paths(&report->ignored.output);
    json_array_extend(ignored, output);
    list_each (change, report->changes) {
        json_array_append_new(changes, change_to_json(change));
    }
    list_each (object, report->pending) {
        json_array_append_new(object->is_tag ? tags : commits,
                              json_pack("{so so so}", "id", json_text(object->id),
                                        object->is_tag ? "name" : "subject",
                                        (object->is_tag ? json_path : json_text)(object->name),
                                        "repository",
                                        json_path(*object->prefix ? object->prefix : ".")));
    }
    list_each (flagged, report->flagged_in_commits) {
        json_array_append_new(flagged_in_commits,
                              json_pack("{so so}", "path", json_path(flagged->path), "reason",
                                        json_text(flagged->reason)));
    }
    json_t *only_in_commits = json_array();
    list_each (path, report->committed_paths) {
        if (strings_contain_sorted(&report->only_in_commits, *path)) {
            json_array_append_new(only_in_commits, json_path(*path));
        }
    }
    return json_pack("{so sb so so so so so so so so}", "sandbox", json_text(sandbox), "running",
                     is_running, "only_in_commits", only_in_commits, "changes", changes, "commits",
                     commits, "tags", tags, "flagged_in_commits", flagged_in_commits, "ignored",
                     ignored, "conflicts", json_paths(conflicts), "warnings",
                     json_texts(&report->warnings));
}

json_t *report_apply_to_json(const struct workspace *workspace, const struct work_report *report,
                             const struct apply_request *consent,
                             const struct apply_outcome *outcome, bool succeeded)
{
    struct arena *arena = workspace->arena;
    bool is_applied = succeeded && report_has_work(report);
    struct work_report chosen = *report;
    struct strings held_back = strings_of(arena, consent->declined.items);
    struct strings left = {0};
    strings_extend(arena, &held_back, is_applied ? outcome->stayed.items : NULL);
    strings_sort(&held_back);
    chosen.changes = (struct changes){0};
    list_each (change, report->changes) {
        bool is_taken = change->chosen && !strings_contain_sorted(&held_back, change->path);
        if (is_taken) {
            list_add(arena, chosen.changes, *change);
        }
        if (!is_taken || !is_applied) {
            strings_add(arena, &left, change->path);
        }
    }
    if (!consent->with_commits) {
        chosen.pending.len = chosen.flagged_in_commits.len = chosen.committed_paths.len = 0;
    }
    chosen.ignored = is_applied ? outcome->ignored : report->ignored;
    const char *refusal = outcome->refusal == APPLY_FLAGGED          ? "flagged"
                          : outcome->refusal == APPLY_LOSES_MOVE     ? "move"
                          : !succeeded && outcome->conflicts.len > 0 ? "conflict"
                                                                     : NULL;
    json_t *json = report_work_to_json(&chosen, workspace->name, report_is_running(workspace),
                                       &outcome->conflict_paths);
    json_object_update_new(json, json_pack("{sb so so so so}", "applied", is_applied, "refusal",
                                           json_text(refusal), "left", json_paths(&left), "merged",
                                           json_paths(&outcome->merged), "notes",
                                           json_texts(&outcome->notes)));
    return json;
}
