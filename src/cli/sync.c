/* ringfort sync. */
#include "cli/choose.h"
#include "cli/commands.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "lib/base/text.h"
#include "plan/layers/also.h"
#include "plan/layers/layers.h"
#include "proto/workspace_sync.h"
#include "workspace/store/also.h"

#define SYNC_TRIES 100

static int ask_to_sync(const struct context *context, const struct workspace *workspace,
                       const struct policy *policy, struct sync_answer *out_outcome,
                       struct error *err)
{
    struct sync_request request = {.hide = workspace->hide};
    struct also_repositories others = also_list(context->arena, &workspace->store, workspace->name);
    list_each (other, others) {
        struct workspace its = {context->arena, .project.path = other->path};
        struct policy own;
        if (also_policy(context, policy, other->path, &own, err) < 0) {
            return error_code(err);
        }
        workspace_configure(&its, &own);
        list_add(context->arena, request.others, {other->path, its.hide});
    }
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    if (helper_open(&helper, context, workspace, SCOPE_PROJECT, workspace->name, err) < 0 ||
        choose_join(workspace, &helper, err) < 0) {
        return error_code(err);
    }
    return helper_call(&helper, VERB_SYNC, &request, out_outcome, err);
}

/* The one that its latest run named, unless that was a passing file such as a pipe. */
static const char *find_policy_file(const struct workspace *workspace)
{
    AUTO_CLOSE int fd = open_regular_beneath(workspace->fd, "lock");
    AUTO_JSON json_t *run = store_read_run(fd);
    const char *path = json_get_name(workspace->arena, json_object_get(run, "policy"));
    struct stat st;
    return !str_starts(path, "/dev/") && !str_starts(path, "/proc/") && stat(path, &st) == 0 &&
                   S_ISREG(st.st_mode)
               ? path
               : NULL;
}

static int report(const struct workspace *workspace, const struct sync_answer *outcome)
{
    if (outcome->stops.len > 0) {
        say("the sync of %s needs work inside%s", workspace->name,
            outcome->conflicts.len ? ":" : "");
    } else if (outcome->file_count > 0) {
        say("%zu file%s brought into %s", outcome->file_count, plural(outcome->file_count),
            workspace->name);
    } else {
        say("%s is up to date", workspace->name);
    }
    list_each (conflict, outcome->conflicts) {
        say_more("  %s", *conflict);
    }
    list_each (note, outcome->notes) {
        say_more("%s", *note);
    }
    list_each (stop, outcome->stops) {
        say_more("%s", *stop);
    }
    return outcome->stops.len > 0 ? EXIT_NO : EXIT_YES;
}

static json_t *to_json(const struct workspace *workspace, const struct sync_answer *outcome)
{
    return json_pack("{so sb so so so so}", "sandbox", json_text(workspace->name), "synced",
                     outcome->stops.len == 0, "file_count", json_count(outcome->file_count),
                     "notes", json_texts(&outcome->notes), "problems",
                     json_texts(&outcome->conflicts), "steps", json_texts(&outcome->stops));
}

static int run_sync(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    struct sync_answer outcome = {0};
    struct policy policy;
    int r = choose_sandbox(context, args_word(args), &workspace, err);
    if (r == 0) {
        say("this project has no sandbox; a run starts from it as it is");
        return reply(args, EXIT_YES, to_json(&workspace, &outcome), err);
    }
    if (r < 0) {
        return r;
    }
    struct layer_sources sources = {workspace.project.path,
                                    .policy_file = find_policy_file(&workspace)};
    if (layers_load(context->arena, &context->places, &sources, &policy, err) < 0) {
        return error_code(err);
    }
    workspace_configure(&workspace, &policy);
    r = -ERESTART; /* see workspace/confine/outside.h */
    for (int tries = 0; r == -ERESTART && tries < SYNC_TRIES; tries++) {
        r = ask_to_sync(context, &workspace, &policy, &outcome, err);
    }
    return r < 0 ? r
                 : reply(args, report(&workspace, &outcome), to_json(&workspace, &outcome), err);
}

const struct command command_sync = {
    "sync",
    "[NAME] [--json]",
    "Bring your commits and edits into the sandbox",
    "ringfort sync experiment",
    json_option_alone,
    .max_words = 1,
    .run = run_sync,
};
