/* ringfort discard and rm. */
#include "cli/choose.h"
#include "cli/output.h"
#include "cli/restore.h"

#include "cli/reply.h"
#include "cli/report.h"
#include "lib/base/path.h"

/* `what` follows `verb` in the question. Returns 1 to go on. */
static int confirm(const struct args *args, const char *verb, const char *what, struct error *err)
{
    const char *how = args_has(args, "--purge") ? " for good" : "";
    if (args_has(args, "--yes")) {
        return 1;
    }
    if (!can_ask()) {
        error_fill(err, -ENOTTY, false, "there is no terminal to ask on, so nothing was removed");
        return error_remedy(err, "add --yes to %c%s%s %s", *verb | 0x20, &verb[1], how, what);
    }
    return ask("yn", "%s%s %s? [y/n]", verb, how, what) == 'y';
}

/* `what` is NULL if nothing was removed. */
static int conclude(const struct args *args, int status, const char *name, const char *what,
                    struct error *err)
{
    return reply(args, status,
                 json_pack("{so sb so sb}", "sandbox", json_text(name), "removed", what != NULL,
                           "what", json_text(what), "restorable",
                           what && !args_has(args, "--purge")),
                 err);
}

static int finish(const struct context *context, const struct args *args, const char *name,
                  const char *what, struct error *err)
{
    if (!args_has(args, "--purge")) {
        say_more("`ringfort restore %s` takes this back for %d days; `ringfort gc --purge` ends "
                 "that for every project, and frees the space",
                 name, TRASH_DAYS);
    }
    restore_expire_all(context);
    return conclude(args, EXIT_YES, name, what, err);
}

/* From the home, or NULL for a path of the project. The shell may have put the real home for "~".
 */
static const char *path_in_home(const struct context *context, const struct workspace *workspace,
                                const char *word)
{
    const char *home = context->places.home;
    const char *rest = path_beneath(word, "~");
    const char *given = getenv("HOME");
    if (!rest && *word == '/' && !choose_project_path(workspace, word)) {
        const char *path = path_clean(context->arena, "/", word);
        rest = path_beneath(path, home);
        rest = rest ? rest : path_beneath(path, path_clean(context->arena, "/", given));
    }
    return rest ? path_beneath(path_clean(context->arena, home, rest), home) : NULL;
}

static int find_places(const struct context *context, const char *word, bool purge,
                       const struct workspace *workspace, struct workspace_helper *helper,
                       struct error *err)
{
    const char *in_home = path_in_home(context, workspace, word);
    const char *in_copy = path_is_within(word, "~") ? NULL : choose_project_path(workspace, word);
    bool found;
    if (in_home ? !*in_home : !in_copy || has_git_component(in_copy)) {
        error_fill(err, -EINVAL, false, "%s cannot be discarded by itself", word);
        return error_remedy(err, "name a path of the project outside .git, or one in the sandbox's "
                                 "home as ~/PATH");
    }
    if (helper_call(helper, VERB_FIND_PATH,
                    &(struct discarded_path){in_home ? in_home : in_copy, in_home != NULL, purge},
                    &found, err) < 0) {
        return error_code(err);
    }
    if (!found) {
        error_fill(err, -ENOENT, false, "the sandbox %s made or changed nothing at %s",
                   workspace->name, word);
        return error_remedy(err, "`ringfort diff --stat --ignored` lists what it did");
    }
    return 0;
}

static int remove_as(struct workspace_helper *helper, enum removal_kind kind,
                     const struct args *args, struct error *err)
{
    return helper_call(helper, VERB_REMOVE,
                       &(struct removal_request){kind, args_has(args, "--purge")}, NULL, err);
}

static int discard_paths(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    struct strings words = choose_values(context->arena, args, "--path");
    int r = choose_and_lock(context, args_word(args), &workspace, &helper, err);
    if (r == 0) {
        say("nothing to discard");
        return conclude(args, EXIT_YES, workspace.name, NULL, err);
    }
    list_each (word, words) {
        r = r < 0
                ? r
                : find_places(context, *word, args_has(args, "--purge"), &workspace, &helper, err);
    }
    if (r < 0) {
        return r;
    }

    const char *what = arena_printf(context->arena, "%s in %s",
                                    strings_join(context->arena, &words, ", "), workspace.name);
    r = confirm(args, "Drop", what, err);
    if (r <= 0 || remove_as(&helper, REMOVE_PATHS, args, err) < 0) {
        return r == 0 ? conclude(args, EXIT_NO, workspace.name, NULL, err) : error_code(err);
    }
    say("discarded %s", what);
    return finish(context, args, workspace.name, what, err);
}

static int run_discard(const struct context *context, const struct args *args, struct error *err)
{
    if (args_has(args, "--path")) {
        return discard_paths(context, args, err);
    }
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    struct work_report report;
    int r = choose_for_change(context, args_word(args), CHOOSE_TO_DISCARD, &workspace, &helper,
                              &report, err);
    /* A copy that cannot be reviewed can still be discarded, if we got as far as locking it. */
    if (r < 0 && (r == -EINVAL || r == -EPROTONOSUPPORT || r == -EPIPE || !helper.pid)) {
        return r;
    }
    if (r == 0 || !workspace_has_copy(&workspace)) {
        say("nothing to discard");
        restore_mention(&workspace);
        return conclude(args, EXIT_YES, workspace.name, NULL, err);
    }
    const char *held = r > 0 ? report_describe_copy(context->arena, &report, true) : NULL;
    const char *what =
        arena_printf(context->arena, "%s in %s", held ? held : "the copy", workspace.name);
    r = confirm(args, "Drop", what, err);
    if (r <= 0 || remove_as(&helper, REMOVE_COPY, args, err) < 0) {
        return r == 0 ? conclude(args, EXIT_NO, workspace.name, NULL, err) : error_code(err);
    }
    say("discarded %s", what);
    return finish(context, args, workspace.name, what, err);
}

const struct command command_discard = {
    "discard",
    "[NAME] [--yes] [--purge] [--path PATH]... [--json]",
    "Drop a sandbox's work and the ignored files made in it; its home stays",
    "ringfort discard --yes",
    (const struct option_spec[]){
        {"--yes", NULL, "do not ask"},
        {"--purge", NULL, "free the space at once, so that it cannot be restored"},
        {"--path", "PATH", "only this file or folder; ~/PATH is in the sandbox's home"},
        JSON_OPTION,
        {0},
    },
    .max_words = 1,
    .run = run_discard,
};

/* NULL if the sandbox holds nothing that could be work. */
static const char *describe_work(struct workspace_helper *helper)
{
    struct work_report report;
    struct error ignored;
    if (helper_call(helper, VERB_REVIEW, &(bool){true}, &report, &ignored) < 0) {
        return "a copy that cannot be reviewed";
    }
    const char *work = report_describe_copy(helper->context->arena, &report, false);
    if (!work && report.work_in_place) {
        work = "unfinished git work or files that were set aside";
    }
    return work;
}

static int run_rm(const struct context *context, const struct args *args, struct error *err)
{
    struct arena *arena = context->arena;
    AUTO_WORKSPACE struct workspace workspace = {0};
    const char *name = args_word(args);
    bool purge = args_has(args, "--purge");
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    int r = choose_and_lock(context, name, &workspace, &helper, err);
    bool exists = r > 0;
    struct trash_items earlier =
        purge && workspace.arena ? restore_list(&workspace, name) : (struct trash_items){0};
    if (!exists && (r != -ENOENT || earlier.len == 0 ||
                    helper_open(&helper, context, &workspace, SCOPE_STORE, NULL, err) < 0)) {
        return error_code(err);
    }
    const char *work = exists ? describe_work(&helper) : NULL;
    const char *what =
        arena_printf(arena, "%s%s%s%s", name, work ? ", with " : "", work ? work : "",
                     earlier.len == 0 ? "" : ", and all that could be restored of it");
    r = work || purge ? confirm(args, "Remove", what, err) : 1;
    if (r <= 0 || (exists && remove_as(&helper, REMOVE_SANDBOX, args, err) < 0)) {
        return r == 0 ? conclude(args, EXIT_NO, workspace.name, NULL, err) : error_code(err);
    }
    list_each (item, earlier) {
        if (helper_call(&helper, VERB_PURGE, &item->folder, NULL, err) < 0) {
            return error_code(err);
        }
    }
    say("removed %s", what);
    return finish(context, args, name, what, err);
}

const struct command command_rm = {
    "rm",
    "NAME [--yes] [--purge] [--json]",
    "Remove a sandbox: its copy, its work, its home and its logs",
    "ringfort rm experiment",
    (const struct option_spec[]){
        {"--yes", NULL, "do not ask, even if it holds unapplied work"},
        {"--purge", NULL, "free the space at once, with all that could be restored of it"},
        JSON_OPTION,
        {0},
    },
    .min_words = 1,
    .max_words = 1,
    .run = run_rm,
};
