/* ringfort restore. */
#include "cli/restore.h"

#include "cli/choose.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/log/writer.h"
#include "workspace/store/also.h"
#include "workspace/store/relocate.h"

struct trash_items restore_list(const struct workspace *workspace, const char *name)
{
    struct trash_items all = trash_list(workspace->arena, &workspace->store);
    struct trash_items items = {0};
    list_each (item, all) {
        if (!name || str_equal(item->name, name)) {
            list_add(workspace->arena, items, *item);
        }
    }
    return items;
}

void restore_mention(const struct workspace *workspace)
{
    size_t count = restore_list(workspace, NULL).len;
    if (count > 0) {
        say_more("`ringfort restore --list` shows %zu removal%s that can be taken back", count,
                 plural(count));
    }
}

void restore_expire_all(const struct context *context)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings projects = store_list_projects(&arena, context->places.state);
    list_each (project, projects) {
        struct workspace workspace = {.project.path = *project, .store.fd = -EBADF};
        AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
        struct error ignored;
        best_effort(store_open(&arena, context->places.state, *project, false, &workspace.store,
                               &ignored) == 0 &&
                    trash_is_due(&arena, &workspace.store) &&
                    helper_open(&helper, context, &workspace, SCOPE_STORE, NULL, &ignored) == 0 &&
                    helper_call(&helper, VERB_EXPIRE, NULL, NULL, &ignored));
        store_clear(&workspace.store);
    }
}

static const char *describe_time(struct arena *arena, int64_t time_ms)
{
    char text[32] = "";
    struct tm parts;
    if (localtime_r(&(time_t){time_ms / 1000}, &parts)) {
        strftime(text, sizeof text, "%Y-%m-%d %H:%M", &parts);
    }
    return arena_strdup(arena, text);
}

static const char *describe_item(const struct workspace *workspace, const struct trash_item *item)
{
    static const char *const words[] = {[TRASH_SANDBOX] = "the whole sandbox",
                                        [TRASH_COPY] = "the copy",
                                        [TRASH_DISPLACED] = "a copy without work"};
    if (item->kind != TRASH_PATHS) {
        return words[item->kind];
    }
    struct strings paths = trash_list_places(workspace->arena, &workspace->store, item);
    struct also_repositories others = also_list(workspace->arena, &workspace->store, NULL);
    const char *label = "";
    list_each (other, others) {
        label =
            path_is_within(item->folder, path_join(workspace->arena, ALSO_FOLDER, other->folder))
                ? other->label
                : label;
    }
    list_each (path, paths) {
        *path = path_join(workspace->arena, label, trash_describe_place(workspace->arena, *path));
    }
    return text_some_of(workspace->arena, paths);
}

static json_t *item_to_json(const struct workspace *workspace, const struct trash_item *item)
{
    static const char *const kinds[] = {[TRASH_SANDBOX] = "sandbox",
                                        [TRASH_COPY] = "copy",
                                        [TRASH_PATHS] = "paths",
                                        [TRASH_DISPLACED] = "displaced"};
    struct arena *arena = workspace->arena;
    return json_pack("{so so ss ss ss so}", "id", json_sprintf("%jd", (intmax_t)item->removed_ms),
                     "sandbox", json_text(item->name), "kind", kinds[item->kind], "removed",
                     log_time(arena, item->removed_ms), "kept_until",
                     log_time(arena, trash_expiry_ms(item)), "what",
                     json_text(describe_item(workspace, item)));
}

static int show_list(const struct args *args, const struct workspace *workspace,
                     const struct trash_items *items, struct error *err)
{
    struct arena *arena = workspace->arena;
    if (reply_is_json(args)) {
        json_t *array = json_array();
        list_each (item, *items) {
            json_array_append_new(array, item_to_json(workspace, item));
        }
        return reply(args, EXIT_YES, array, err);
    }
    struct page page = page_open(false);
    page_printf(&page, COLOUR_BOLD, "%-14s %-14s %-17s %-17s %s", "ID", "NAME", "REMOVED",
                "KEPT UNTIL", "WHAT");
    list_each (item, *items) {
        page_printf(&page, COLOUR_PLAIN, "%-14jd %-14s %-17s %-17s %s", (intmax_t)item->removed_ms,
                    item->name, describe_time(arena, item->removed_ms),
                    describe_time(arena, trash_expiry_ms(item)), describe_item(workspace, item));
    }
    return page_close(&page, err);
}

static int take_over(const struct context *context, const struct args *args,
                     struct workspace *workspace, struct error *err)
{
    const char *word = args_value(args, "--from");
    const struct project *project = &workspace->project;
    const char *path =
        path_real(context->arena,
                  path_clean(context->arena,
                             path_join(context->arena, project->path, project->subfolder), word));
    int r = str_equal(path, project->path)
                ? -ENOENT
                : relocate_from(workspace, context->places.state, path, err);
    if (r == -ENOENT) {
        error_fill(err, r, false, "no other project's sandboxes are kept under %s", path);
        return error_remedy(err, "`ringfort ps` lists the paths");
    }
    if (r < 0) {
        return r;
    }
    say("the sandboxes of %s now belong to this project; `ringfort ps` lists them", path);
    return reply(args, EXIT_YES, json_pack("{so}", "from", json_path(path)), err);
}

static int bring_back(const struct context *context, const struct args *args,
                      const struct workspace *workspace, const struct trash_item *item,
                      struct error *err)
{
    AUTO_JSON json_t *removal = item_to_json(workspace, item);
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    const char *name;
    if (helper_open(&helper, context, workspace, SCOPE_STORE, NULL, err) < 0 ||
        helper_call(&helper, VERB_RESTORE, &item->folder, &name, err) < 0) {
        return error_code(err);
    }
    say("restored %s, as removed from %s on %s", json_get_text(removal, "what", ""), item->name,
        describe_time(workspace->arena, item->removed_ms));
    if (!str_equal(name, item->name)) {
        say_more("%s is in use again and stays as it is, so this is now the sandbox %s", item->name,
                 name);
    }
    say_more("`ringfort diff%s` shows its work",
             store_operand(workspace->arena, &workspace->store, name));
    restore_mention(workspace);
    return reply(args, EXIT_YES,
                 json_pack("{so sO}", "sandbox", json_text(name), "removal", removal), err);
}

static int run_restore(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    const char *id = args_value(args, "--id");
    if (args_has(args, "--from") && (args_word(args) || id || args_has(args, "--list"))) {
        error_fill(err, -EINVAL, false, "--from takes over all the sandboxes of a path");
        return error_remedy(err, "give it alone");
    }
    int r = context_open_project(context, &workspace, err);
    if (r < 0 && (r != -ENOENT || !workspace.arena)) {
        return r;
    }
    if (args_has(args, "--from")) {
        return take_over(context, args, &workspace, err);
    }
    struct trash_items items = restore_list(&workspace, args_word(args));
    if (args_has(args, "--list")) {
        return show_list(args, &workspace, &items, err);
    }
    list_each (item, items) {
        if (id ? str_equal(id, arena_printf(context->arena, "%jd", (intmax_t)item->removed_ms))
               : item->kind != TRASH_DISPLACED) {
            return bring_back(context, args, &workspace, item, err);
        }
    }
    const char *word = id ? id : args_word(args);
    error_fill(
        err, -ENOENT, false,
        "there is nothing to restore%s%s; a removal is kept for %d days, unless it is purged",
        word ? " as " : "", word ? word : "", TRASH_DAYS);
    reply_failure(args, EXIT_NO, err);
    restore_mention(&workspace);
    relocate_mention_likely(&workspace, context->places.state);
    return EXIT_NO;
}

const struct command command_restore = {
    "restore",
    "[NAME] [--list] [--id ID] [--from PATH] [--json]",
    "Take the latest discard, rm or gc back",
    "ringfort restore experiment",
    (const struct option_spec[]){
        {"--list", NULL, "show what can be restored, and until when"},
        {"--id", "ID", "restore this one of the list"},
        {"--from", "PATH", "take over the sandboxes that this project had at an earlier path"},
        JSON_OPTION,
        {0},
    },
    .max_words = 1,
    .run = run_restore,
};
