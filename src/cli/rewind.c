/* ringfort rewind and fork. Paths and the names of refs are a sandbox's. */
#include "cli/checkpoints.h"

#include "cli/choose.h"
#include "cli/reply.h"
#include "cli/report.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "plan/agents/catalog.h"

#define SHOWN_MAX ((size_t)15)

static const char *short_target(struct arena *arena, const char *target)
{
    const char *branch = path_beneath(target, "refs/heads");
    return branch ? branch : arena_printf(arena, "%.12s", target);
}

static void show_ref(struct arena *arena, const struct ref_move *ref)
{
    const char *name = checkpoints_describe_ref(arena, ref);
    if (*ref->before && *ref->after) {
        say_more("  move     %s from %s to %s", name, short_target(arena, ref->before),
                 short_target(arena, ref->after));
    } else if (*ref->before || *ref->after) {
        say_more("  %s  %s at %s", *ref->after ? "restore" : "delete ", name,
                 short_target(arena, *ref->after ? ref->after : ref->before));
    } else {
        say_more("  revert   %s", name);
    }
}

static void show_moves(struct arena *arena, const struct checkpoint_moves *moves)
{
    static const char *const verbs[] = {
        [FILE_ADDED] = "restore", [FILE_MODIFIED] = "revert", [FILE_DELETED] = "delete"};
    for (size_t kind = ARRAY_LEN(verbs); kind-- > 0;) {
        size_t count = 0;
        list_each (file, moves->files) {
            if (file->kind == kind && ++count <= SHOWN_MAX) {
                say_more("  %-7s  %s", verbs[kind], file->path);
            }
        }
        if (count > SHOWN_MAX) {
            say_more("  %-7s  %zu more", verbs[kind], count - SHOWN_MAX);
        }
    }
    for (size_t i = 0; i < MIN(moves->refs.len, SHOWN_MAX); i++) {
        show_ref(arena, &moves->refs.items[i]);
    }
    if (moves->refs.len > SHOWN_MAX) {
        say_more("  change   %zu more refs", moves->refs.len - SHOWN_MAX);
    }
}

static void show_plan(const struct workspace *workspace, bool in_place,
                      const struct timeline_rewind *plan)
{
    struct arena *arena = workspace->arena;
    const struct checkpoint_moves *moves = &plan->target.moves;
    say("a rewind of %s to %s, will%s",
        in_place ? arena_printf(arena, "your project %s", workspace->project.path)
                 : workspace->name,
        checkpoints_describe(arena, &plan->target),
        moves->file_count + moves->ref_count > 0 ? ":" : " change no file and no ref");
    show_moves(arena, moves);
    bool deletes_ref = false;
    list_each (ref, moves->refs) {
        deletes_ref |= *ref->before && !*ref->after;
    }
    if (in_place && deletes_ref) {
        say_more("but your own repository keeps its tags, and each branch that is not merged");
    }
    if (plan->all.unheld.len > 0) {
        say_more("not covered, and left alone: %s",
                 report_describe_output(arena, &plan->all.unheld));
    }
    if (plan->all.left.len > 0) {
        say_more("left alone: %s", text_some_of(arena, plan->all.left));
    }
}

/* Returns 1 to go on. */
static int confirm(const struct args *args, struct error *err)
{
    if (args_has(args, "--yes")) {
        return 1;
    }
    if (!can_ask()) {
        error_fill(err, -ENOTTY, false, "there is no terminal to ask on, so nothing was changed");
        return error_remedy(err, "add --yes to rewind");
    }
    return ask("yn", "Rewind? [y/n]") == 'y';
}

/* Each has a helper of its own, so that the run is not kept waiting while the person thinks. */
static int ask_to_rewind(const struct context *context, const struct workspace *workspace, bool dry,
                         const char *id, struct timeline_rewind *out_rewind, struct error *err)
{
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    return checkpoints_join(context, workspace, &helper, err) < 0
               ? error_code(err)
               : timeline_rewind(&helper, checkpoints_are_in_place(workspace), dry, id, out_rewind,
                                 err);
}

static int tell_of_rewind(const struct workspace *workspace, const struct timeline_rewind *plan,
                          const struct timeline_rewind *done)
{
    const char *operand = workspace_operand(workspace);
    say("rewound to checkpoint %s; `ringfort rewind%s --to %s` takes this back", plan->target.id,
        operand, done->undo_id);
    list_each (left, done->all.left) {
        if (!strings_contain(&plan->all.left, *left)) {
            say_more("not put back: %s", *left);
        }
    }
    if (done->all.is_behind) {
        say_more("your project is untouched; `ringfort sync%s` brings its newer changes in again",
                 operand);
    }
    if (done->all.is_running) {
        say_more("the run goes on, and has not been told: have the agent read its files again");
    }
    return done->all.is_partial ? EXIT_NO : EXIT_YES;
}

static int run_rewind(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    struct timeline_rewind plan;
    struct timeline_rewind done;
    int r = choose_sandbox(context, args_word(args), &workspace, err);
    if (r == 0) {
        error_fill(err, -ENOENT, false,
                   "this project has no sandbox yet, and so nothing to rewind");
        return reply_failure(args, EXIT_NO, err);
    }
    if (r < 0 ||
        ask_to_rewind(context, &workspace, true, args_value(args, "--to"), &plan, err) < 0) {
        return error_code(err);
    }
    if (!plan.target.id && plan.undo_id[strspn(plan.undo_id, "0.")]) {
        error_fill(err, -ENOENT, false,
                   "nothing to rewind: %s has no earlier checkpoint that differs from now",
                   workspace.name);
        return reply_failure(args, EXIT_NO, err);
    }
    if (!plan.target.id) {
        checkpoints_explain_none(&workspace, err);
        return reply_failure(args, EXIT_NO, err);
    }
    show_plan(&workspace, checkpoints_are_in_place(&workspace), &plan);
    r = confirm(args, err);
    if (r == 0) {
        error_fill(err, -ECANCELED, false, "nothing was changed");
        return reply_failure(args, EXIT_NO, err);
    }
    if (r < 0 || ask_to_rewind(context, &workspace, false, plan.target.id, &done, err) < 0) {
        return error_code(err);
    }
    if (!done.target.id) {
        return error_set(err, -ENOENT, "the checkpoints of %s were removed meanwhile",
                         workspace.name);
    }
    return reply(args, tell_of_rewind(&workspace, &plan, &done),
                 json_pack("{ss sb so ss sb so so}", "sandbox", workspace.name, "running",
                           done.all.is_running, "checkpoint",
                           checkpoints_to_json(context->arena, &done.target), "undo", done.undo_id,
                           "complete", !done.all.is_partial, "not_covered",
                           json_paths(&done.all.unheld), "notes", json_texts(&done.all.left)),
                 err);
}

const struct command command_rewind = {
    "rewind",
    "[NAME] [--to ID] [--yes] [--json]",
    "Take a sandbox's files and refs back to a checkpoint",
    "ringfort rewind --to 3",
    (const struct option_spec[]){
        {"--to", "ID", "this checkpoint, and not the latest that differs from now"},
        {"--yes", NULL, "do not ask"},
        JSON_OPTION,
        {0},
    },
    .max_words = 1,
    .run = run_rewind,
};

/* Where each agent keeps the token of a sign-in inside, from the sandbox's folder. */
static struct strings list_logins(const struct context *context)
{
    struct arena *arena = context->arena;
    struct strings names = catalog_names(arena, context->places.config);
    struct strings paths = {0};
    list_each (name, names) {
        struct agent agent = {0};
        best_effort(catalog_load(arena, context->places.config, *name, &agent, &(struct error){0}));
        list_each (login, agent.logins) {
            if (login->file.path) {
                strings_printf(arena, &paths, HOMES_FOLDER "/%s.inside/%s", *name,
                               login->file.path);
            }
        }
    }
    return paths;
}

static int check_fork_point(const struct context *context, const struct workspace *workspace,
                            const char *id, struct error *err)
{
    if (checkpoints_are_in_place(workspace)) {
        error_fill(
            err, -EINVAL, false,
            "the checkpoints of %s are of your project itself, and no copy can start from one",
            workspace->name);
        return error_remedy(err, "`ringfort rewind` takes the project back");
    }
    struct timeline timeline = checkpoints_find(context, workspace->name);
    list_each (entry, timeline.entries) {
        if (str_equal(entry->id, id)) {
            return 0;
        }
    }
    error_fill(err, -ENOENT, false, "%s has no checkpoint %s", workspace->name, id);
    return error_remedy(err, "`ringfort checkpoints %s` lists them", workspace->name);
}

static int run_fork(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    const char *name = args->words.items[0];
    const char *id = args_value(args, "--to");
    struct fork_request request = {args->words.items[1], id != NULL, list_logins(context)};
    struct timeline_rewind done;
    if (choose_sandbox(context, name, &workspace, err) < 0 ||
        (id && check_fork_point(context, &workspace, id, err) < 0) ||
        helper_open(&helper, context, &workspace, SCOPE_STORE, name, err) < 0 ||
        choose_join(&workspace, &helper, err) < 0 ||
        helper_ask(&helper, VERB_FORK, &request, -EBADF, NULL, err) < 0) {
        return error_code(err);
    }
    helper_close(&helper);
    if (checkpoints_are_in_place(&workspace)) {
        say("%s last ran in place, so that work is in your project, and not in the fork", name);
    }
    if (id && (workspace_open(&workspace, request.name, err) < 0 ||
               ask_to_rewind(context, &workspace, false, id, &done, err) < 0)) {
        error_prefix(err, "%s is made, but not rewound", request.name);
        return error_code(err);
    }
    say("%s is a fork of %s%s%s; `ringfort run --name %s AGENT` goes on there", request.name, name,
        id ? " at checkpoint " : "", id ? id : "", request.name);
    return reply(args, EXIT_YES,
                 json_pack("{ss ss ss?}", "sandbox", request.name, "from", name, "checkpoint", id),
                 err);
}

const struct command command_fork = {
    "fork",
    "NAME NEW [--to ID] [--json]",
    "Make a new sandbox with another's work, repository and conversations",
    "ringfort fork default experiment",
    (const struct option_spec[]){
        {"--to", "ID", "with the files and refs of this checkpoint"},
        JSON_OPTION,
        {0},
    },
    .min_words = 2,
    .max_words = 2,
    .run = run_fork,
};
