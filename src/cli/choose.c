/* Picks a sandbox for a command. */
#include "cli/choose.h"

#include "cli/output.h"
#include "workspace/review.h"

/* A killed run's commits come back with the next command, whichever that is. */
static void recover_killed_runs(const struct context *context, struct workspace *workspace,
                                const struct sandbox_entries *entries, struct error *err)
{
    list_each (entry, *entries) {
        if (entry->killed && workspace_open(workspace, entry->name, err) == 0 &&
            workspace_lock(workspace, err) == 0 &&
            context_recover_run(context, workspace, err) < 0) {
            say_error(err);
        }
    }
    workspace_close(workspace);
}

int choose_sandbox(const struct context *context, const char *name, struct workspace *workspace,
                   struct error *err)
{
    struct sandbox_entries entries = {0};
    int r = context_open_project(context, false, workspace, err);
    if (r == 0) {
        entries = store_list(context->arena, &workspace->store);
        recover_killed_runs(context, workspace, &entries, err);
    }
    if (r < 0 && (r != -ENOENT || !workspace->arena)) {
        return r;
    }
    if (entries.len == 0 && name) {
        error_fill(err, -ENOENT, false, "this project has no sandbox named %s", name);
        return error_remedy(err, "`ringfort ps` lists them");
    }
    if (entries.len == 0) {
        return 0;
    }
    return workspace_open(workspace, name ? name : entries.items[0].name, err) < 0 ? error_code(err)
                                                                                   : 1;
}

struct strings choose_others_with_work(const struct workspace *workspace)
{
    struct strings names = {0};
    struct sandbox_entries entries = store_list(workspace->arena, &workspace->store);
    list_each (entry, entries) {
        struct workspace other = *workspace;
        struct review review = {0};
        struct error ignored;
        other.fd = other.lock_fd = -EBADF;
        other.scratch_count = 0;
        if (!str_equal(entry->name, workspace->name) &&
            workspace_open(&other, entry->name, &ignored) == 0 &&
            review_load(&other, &review, &ignored) == 0 && review_has_work(&review)) {
            strings_add(workspace->arena, &names, entry->name);
        }
        review_clear(&review);
        workspace_close(&other);
    }
    return names;
}

const char *choose_operand(struct arena *arena, const char *name)
{
    return str_equal(name, SANDBOX_DEFAULT_NAME) ? "" : arena_printf(arena, " %s", name);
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

void choose_mention_others(const struct workspace *workspace, const char *verb)
{
    struct strings others = choose_others_with_work(workspace);
    list_each (name, others) {
        say_more("%s has changes: `ringfort %s %s`", *name, verb, *name);
    }
}
