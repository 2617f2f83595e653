/* Picks a sandbox for a command. */
#include "cli/choose.h"

#include "cli/output.h"

#include "cli/report.h"
#include "launch/control.h"
#include "lib/base/path.h"
#include "lib/state/lock.h"
#include "workspace/store/also.h"
#include "workspace/store/trash.h"

/* A killed run's commits come back with the next command, whichever that is. */
static void recover_killed_runs(const struct context *context, struct workspace *workspace,
                                const struct sandbox_entries *entries, struct error *err)
{
    list_each (entry, *entries) {
        if ((entry->killed || entry->is_rewinding) &&
            context_recover(context, workspace, entry->name, err) < 0) {
            say_error(err);
        }
    }
}

static int explain_missing(const struct workspace *workspace, const char *name, struct error *err)
{
    struct trash_items removed = trash_list(workspace->arena, &workspace->store);
    error_fill(err, -ENOENT, false, "this project has no sandbox named %s", name);
    list_each (item, removed) {
        if (str_equal(item->name, name)) {
            return error_remedy(err, "it was removed; `ringfort restore %s` brings it back", name);
        }
    }
    return error_remedy(err, "`ringfort ps` lists them");
}

int choose_sandbox(const struct context *context, const char *name, struct workspace *workspace,
                   struct error *err)
{
    struct sandbox_entries entries = {0};
    int r = context_open_project(context, workspace, err);
    if (r == 0) {
        entries = store_list(context->arena, &workspace->store);
        recover_killed_runs(context, workspace, &entries, err);
    }
    if (r < 0 && (r != -ENOENT || !workspace->arena)) {
        return r;
    }
    if (entries.len == 0 && !name) {
        return 0;
    }
    r = entries.len == 0 ? -ENOENT
                         : workspace_open(workspace, name ? name : entries.items[0].name, err);
    if (r == -ENOENT && name) {
        return explain_missing(workspace, name, err);
    }
    return r < 0 ? r : 1;
}

int choose_join(const struct workspace *workspace, struct workspace_helper *helper,
                struct error *err)
{
    /* Without it, a stopped sandbox is joined all the same, and a running one cannot be paused. */
    AUTO_CLOSE int fd =
        store_is_locked(workspace->fd) ? control_for_pauses(workspace->fd, err) : -EBADF;
    return helper_call_with(helper, VERB_JOIN, NULL, fd, NULL, err);
}

int choose_and_lock(const struct context *context, const char *name, struct workspace *workspace,
                    struct workspace_helper *helper, struct error *err)
{
    int r = choose_sandbox(context, name, workspace, err);
    if (r > 0 && (helper_open(helper, context, workspace, SCOPE_STORE, workspace->name, err) < 0 ||
                  helper_call(helper, VERB_LOCK, NULL, NULL, err) < 0)) {
        return error_code(err);
    }
    return r;
}

static int refuse_to_guess(struct arena *arena, struct strings names, const char *verb,
                           struct error *err)
{
    strings_sort(&names);
    error_fill(err, -EINVAL, false, "several sandboxes have changes: %s",
               strings_join(arena, &names, ", "));
    return error_remedy(err, "name one: `ringfort %s %s`", verb, names.items[0]);
}

int choose_for_change(const struct context *context, const char *name, enum choose_change change,
                      struct workspace *workspace, struct workspace_helper *helper,
                      struct work_report *out_report, struct error *err)
{
    bool applies = change == CHOOSE_TO_APPLY;
    const char *verb = applies ? "apply" : "discard";
    struct strings others = {0};
    int r = choose_sandbox(context, name, workspace, err);
    if (r <= 0) {
        return r;
    }
    if (helper_open(helper, context, workspace, applies ? SCOPE_PROJECT : SCOPE_STORE,
                    workspace->name, err) < 0 ||
        (!name && helper_call(helper, VERB_OTHERS, &(bool){false}, &others, err) < 0) ||
        (others.len < 2 && (applies ? choose_join(workspace, helper, err)
                                    : helper_call(helper, VERB_LOCK, NULL, NULL, err)) < 0)) {
        helper_close(helper);
        return error_code(err);
    }
    r = helper_call(helper, VERB_REVIEW, &(bool){!applies}, out_report, err);
    bool has_work = r == 0 && report_has_work(out_report);
    if (others.len + has_work > 1) {
        strings_extend(context->arena, &others, WORDS(has_work ? workspace->name : NULL));
        helper_close(helper);
        return refuse_to_guess(context->arena, others, verb, err);
    }
    if (r == 0 && others.len == 1) {
        say("%s has changes: `ringfort %s %s`", others.items[0], verb, others.items[0]);
    }
    return r < 0 ? r : 1;
}

struct strings choose_values(struct arena *arena, const struct args *args, const char *option)
{
    struct strings values = {0};
    list_each (given, args->options) {
        if (str_equal(given->name, option)) {
            strings_add(arena, &values, given->value);
        }
    }
    return values;
}

const char *choose_project_path(const struct workspace *workspace, const char *word)
{
    const struct project *project = &workspace->project;
    const char *current = path_join(workspace->arena, project->path, project->subfolder);
    const char *path = path_clean(workspace->arena, current, word);
    const char *inside = path_beneath(path, project->path);
    struct also_repositories others =
        inside || workspace->fd < 0
            ? (struct also_repositories){0}
            : also_list(workspace->arena, &workspace->store, workspace->name);
    list_each (other, others) {
        inside = path_is_within(path, other->path)
                     ? also_label(workspace->arena, project->path, path)
                     : inside;
    }
    return inside;
}

int choose_project_paths(const struct workspace *workspace, const struct args *args,
                         const char *option, struct strings *out_paths, struct error *err)
{
    struct strings paths = choose_values(workspace->arena, args, option);
    list_each (word, paths) {
        const char *path = choose_project_path(workspace, *word);
        if (!path) {
            error_fill(err, -EINVAL, false, "\"%s\" is not a path in the project", *word);
            return error_remedy(err, "%s takes one from the current folder", option);
        }
        *word = path;
    }
    *out_paths = paths;
    return 0;
}

int choose_running(const struct context *context, const char *name, struct workspace *workspace,
                   struct error *err)
{
    int r = choose_sandbox(context, name, workspace, err);
    if (r < 0) {
        return r;
    }
    struct sandbox_entries entries =
        r > 0 ? store_list(context->arena, &workspace->store) : (struct sandbox_entries){0};
    list_each (entry, entries) {
        if (entry->running && (!name || str_equal(entry->name, name))) {
            return workspace_open(workspace, entry->name, err) < 0 ? error_code(err) : entry->pid;
        }
    }
    error_fill(err, -ESRCH, false, "%s is running",
               name ? arena_printf(context->arena, "no command in %s", name)
                    : "no sandbox of this project");
    return error_remedy(err, "`ringfort run%s%s -- bash` starts one", name ? " --name " : "",
                        name ? name : "");
}

int choose_removed(const struct workspace *workspace, const char *name, struct sandbox_entry *entry)
{
    AUTO_CLOSE int latest = -ENOENT;
    struct trash_items items = workspace->store.fd > 0
                                   ? trash_list(workspace->arena, &workspace->store)
                                   : (struct trash_items){0};
    list_each (item, items) {
        if (item->kind != TRASH_SANDBOX || (name && !str_equal(item->name, name))) {
            continue;
        }
        AUTO_CLOSE int fd = open_beneath(workspace->store.fd, item->folder, O_PATH);
        AUTO_CLOSE int lock_fd = open_regular_beneath(fd, "lock");
        AUTO_JSON json_t *record = store_read_run(lock_fd);
        int64_t used_ns = json_get_number(record, "used_ns");
        if (json_object_get(record, "launcher") && used_ns >= entry->used_ns) {
            *entry = (struct sandbox_entry){.name = item->name,
                                            .used_ns = used_ns,
                                            .held = json_is_true(json_object_get(record, "held"))};
            fd_close(&latest);
            latest = take_fd(&fd);
        }
    }
    return take_fd(&latest);
}

void choose_mention_others(struct workspace_helper *helper, const char *verb)
{
    struct strings others = {0};
    struct error ignored;
    best_effort(helper_call(helper, VERB_OTHERS, &(bool){true}, &others, &ignored));
    list_each (name, others) {
        say_more("%s has changes: `ringfort %s %s`", *name, verb, *name);
    }
}
