/* ringfort gc. */
#include "cli/choose.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "cli/report.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/tree.h"
#include "plan/image/image.h"
#include "workspace/store/also.h"
#include "workspace/store/dependencies.h"
#include "workspace/store/relocate.h"
#include "workspace/store/trash.h"

#define STALE_NS ((int64_t)30 * 24 * 60 * 60 * NS_PER_SECOND)

struct collection {
    bool purge;
    size_t removed;
    size_t restorable;
    size_t purged;
    json_t *sandboxes; /* those that were looked at, with what became of each */
};

static void record(struct collection *collection, const char *project, const char *sandbox,
                   const char *outcome)
{
    json_array_append_new(collection->sandboxes,
                          json_pack("{so so ss}", "project", json_path(project), "sandbox",
                                    json_text(sandbox), "outcome", outcome));
}

/* A killed run's repositories are disarmed before they go to the trash. One that was in place has
 * to wait for its project. */
static int lock_recovered(const struct context *context, struct workspace *workspace,
                          const struct sandbox_entry *entry, bool orphaned,
                          struct workspace_helper *helper, struct error *err)
{
    bool recovers = entry->killed && !(orphaned && str_equal(entry->mode, "in-place"));
    if ((recovers && context_recover(context, workspace, entry->name, err) < 0) ||
        workspace_open(workspace, entry->name, err) < 0 ||
        helper_open(helper, context, workspace, SCOPE_STORE, entry->name, err) < 0) {
        return error_code(err);
    }
    return helper_call(helper, VERB_LOCK, NULL, NULL, err);
}

/* Returns whether it removed anything. Nothing that could be somebody's work goes. */
static bool collect_sandbox(const struct context *context, struct workspace *workspace,
                            const struct sandbox_entry *entry, bool orphaned,
                            struct collection *collection)
{
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    struct error err;
    struct reader name = reader_of(span_of(entry->name));
    bool spare = read_literal(&name, SANDBOX_DEFAULT_NAME "-") && span_all(name.rest, is_digit);
    bool stale = clock_ns(CLOCK_REALTIME) - entry->used_ns > STALE_NS;
    if (entry->busy || !(orphaned || spare || stale) ||
        lock_recovered(context, workspace, entry, orphaned, &helper, &err) < 0 ||
        (!orphaned && !workspace_has_copy(workspace))) {
        return false;
    }
    struct work_report report;
    if (helper_call(&helper, VERB_REVIEW, &(bool){true}, &report, &err) < 0 ||
        report_describe_copy(context->arena, &report, false) || report.git_work_on_copy ||
        (orphaned && report.work_in_place)) {
        say("kept %s of %s, which may hold work: %s", entry->name, workspace->store.project_path,
            workspace->path);
        record(collection, workspace->store.project_path, entry->name, "kept");
        return false;
    }
    const char *output = report_describe_copy(context->arena, &report, true);
    struct removal_request removal = {orphaned ? REMOVE_SANDBOX : REMOVE_COPY, collection->purge};
    if (helper_call(&helper, VERB_REMOVE, &removal, NULL, &err) < 0) {
        say_error(&err);
        record(collection, workspace->store.project_path, entry->name, "failed");
        return false;
    }
    say(orphaned ? "removed %s, since %s is gone" : "dropped the unused copy in %s of %s",
        entry->name, workspace->store.project_path);
    record(collection, workspace->store.project_path, entry->name,
           orphaned ? "removed" : "discarded");
    if (output) {
        say_more("with %s", output);
    }
    return true;
}

static void collect_trash(const struct context *context, const struct workspace *workspace,
                          struct collection *collection)
{
    struct trash_items items = trash_list(workspace->arena, &workspace->store);
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    struct error err;
    size_t purged = 0;
    if (helper_open(&helper, context, workspace, SCOPE_STORE, NULL, &err) < 0) {
        say_error(&err);
        return;
    }
    list_each (item, items) {
        if (!collection->purge && trash_expiry_ms(item) >= clock_now_ms()) {
            continue;
        }
        if (helper_call(&helper, VERB_PURGE, &item->folder, NULL, &err) < 0) {
            say_error(&err);
        } else {
            purged++;
        }
    }
    best_effort(helper_call(&helper, VERB_EXPIRE, NULL, NULL, &err));
    if (purged > 0) {
        say("purged %zu earlier removal%s of %s", purged, plural(purged),
            workspace->store.project_path);
    }
    collection->removed += purged;
    collection->purged += purged;
}

static bool keeps_undone_files(struct arena *arena, const struct store *store)
{
    struct also_repositories others = also_list(arena, store, NULL);
    size_t count = dir_list_beneath(arena, store->fd, "undone-files").len;
    list_each (other, others) {
        count +=
            dir_list_beneath(arena, store->fd,
                             arena_printf(arena, ALSO_FOLDER "/%s/undone-files", other->folder))
                .len;
    }
    return count > 0;
}

static void collect_project(const struct context *context, const char *path,
                            struct collection *collection)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_WORKSPACE struct workspace workspace = {0};
    const struct store *store = &workspace.store;
    struct error err;
    struct context own = *context;
    own.arena = &arena;
    workspace_adopt(
        &workspace, &arena,
        (struct project){path, path_name(path), "", open_exact(path, O_PATH | O_DIRECTORY)});
    bool orphaned = workspace.project.fd == -ENOENT;
    if (context_open_store(&own, false, &workspace, &err) < 0) {
        return;
    }
    collect_trash(&own, &workspace, collection);
    bool moved = orphaned && relocate_find_nearby(&workspace);
    if (moved) {
        say("kept the sandboxes of %s, which was moved", path);
    }
    struct sandbox_entries entries = store_list(&arena, store);
    for (size_t i = 0; (orphaned ? !moved : workspace.project.fd >= 0) && i < entries.len; i++) {
        collection->removed +=
            collect_sandbox(&own, &workspace, &entries.items[i], orphaned, collection);
        workspace_close(&workspace);
    }
    if (dependencies_remove_spares(&arena, store)) {
        say("removed the spare copy of the dependencies of %s", path);
        collection->removed++;
    }
    size_t restorable = trash_list(&arena, store).len;
    collection->restorable += restorable;
    if (orphaned && !keeps_undone_files(&arena, store) &&
        restorable + store_list(&arena, store).len == 0) {
        best_effort(tree_remove(context->places.state_fd,
                                path_beneath(store->path, context->places.state)));
    }
}

static int run_gc(const struct context *context, const struct args *args, struct error *err)
{
    /* The project that we are in may have been moved, and is then not gone. */
    AUTO_WORKSPACE struct workspace here = {0};
    best_effort(workspace_init(&here, context->arena, context->places.home, err) == 0 &&
                context_open_store(context, false, &here, err));
    struct strings projects = store_list_projects(context->arena, context->places.state);
    size_t images = image_collect(context, STALE_NS);
    struct collection collection = {args_has(args, "--purge"), images, .sandboxes = json_array()};
    list_each (project, projects) {
        collect_project(context, *project, &collection);
    }
    if (collection.removed == 0) {
        say("nothing to remove");
    }
    if (collection.restorable > 0) {
        say_more(
            "%zu removal%s can be taken back for up to %d days, with `ringfort restore` in the "
            "project; `ringfort gc --purge` frees the space",
            collection.restorable, plural(collection.restorable), TRASH_DAYS);
    }
    return reply(args, EXIT_YES,
                 json_pack("{so so so so}", "sandboxes", collection.sandboxes, "images",
                           json_count(images), "purged", json_count(collection.purged),
                           "restorable", json_count(collection.restorable)),
                 err);
}

const struct command command_gc = {
    "gc",
    "[--purge] [--json]",
    "Remove unused copies and images, and sandboxes whose project is gone",
    "ringfort gc",
    (const struct option_spec[]){
        {"--purge", NULL, "free the space at once, with all that could be restored in any project"},
        JSON_OPTION,
        {0},
    },
    .run = run_gc,
};
