/* ringfort path. The helper makes the folder: see workspace/review/view.h. */
#include "cli/choose.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "lib/base/text.h"

#include <signal.h>

static int explain_no_copy(const struct workspace *workspace, struct error *err)
{
    if (workspace->fd < 0) {
        error_fill(err, -ENOENT, false, "this project has no sandbox yet");
        return error_remedy(err, "`ringfort run claude` starts one");
    }
    error_fill(err, -ENOENT, false, "the sandbox %s has no copy of the project", workspace->name);
    return error_remedy(err, "its next run makes one; a run in place changes the project itself");
}

/* An interrupt waits for it, so that the folder is left whole and read-only. */
static int refresh(struct workspace_helper *helper, struct error *err)
{
    const char *folder;
    sigset_t held;
    sigset_t before;
    sigemptyset(&held);
    sigaddset(&held, SIGINT);
    sigaddset(&held, SIGTERM);
    sigaddset(&held, SIGHUP);
    sigprocmask(SIG_BLOCK, &held, &before);
    int r = helper_call(helper, VERB_VIEW, &(bool){true}, &folder, err);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return r;
}

static int follow(const struct workspace *workspace, struct workspace_helper *helper,
                  struct error *err)
{
    say("keeping that folder like the sandbox %s; Ctrl-C stops", workspace->name);
    for (bool has_copy; helper_call(helper, VERB_AWAIT_CHANGE, NULL, &has_copy, err) == 0;) {
        if (!has_copy) {
            say("the copy in %s was removed, and that folder with it", workspace->name);
            return EXIT_YES;
        }
        /* If a removal has made it fail, the next wait tells of that. */
        if (refresh(helper, err) < 0 && exists_beneath(workspace->fd, WORK_FOLDER)) {
            break;
        }
    }
    return error_code(err);
}

static int run_path(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    bool follows = args_has(args, "--follow");
    const char *folder;
    int r = choose_sandbox(context, args_word(args), &workspace, err);
    if (r <= 0 || !exists_beneath(workspace.fd, WORK_FOLDER)) {
        return r < 0 ? r : explain_no_copy(&workspace, err);
    }
    if (helper_open(&helper, context, &workspace, SCOPE_STORE, workspace.name, err) < 0 ||
        helper_call(&helper, VERB_VIEW, &follows, &folder, err) < 0) {
        return error_code(err);
    }
    struct page page = page_open(false);
    if (!reply_is_json(args)) {
        fprintf(page.file, "%s\n",
                page.on_terminal ? text_escaped(context->arena, folder) : folder);
    }
    if (page_close(&page, err) < 0 ||
        reply(args, 0, json_pack("{ss so}", "sandbox", workspace.name, "path", json_path(folder)),
              err) < 0) {
        return error_code(err);
    }
    return follows ? follow(&workspace, &helper, err) : EXIT_YES;
}

const struct command command_path = {
    "path",
    "[NAME] [--follow] [--json]",
    "Print a folder that shows a sandbox's files, safe to open in an editor",
    "code \"$(ringfort path)\"",
    (const struct option_spec[]){
        {"--follow", NULL, "then keep it current, until interrupted"},
        JSON_OPTION,
        {0},
    },
    .max_words = 1,
    .run = run_path,
};
