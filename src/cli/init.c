/* ringfort init. The project's files choose among the lines here, and add no text of their own. */
#include "cli/choose.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "plan/host/dependencies.h"
#include "plan/layers/consent.h"
#include "plan/layers/layers.h"
#include "plan/setup/survey.h"

static void compose(const struct project_needs *needs, bool has_dependencies, struct buf *out)
{
    buf_add_text(out,
                 "# What `ringfort run` may do in this project, on top of the defaults.\n"
                 "# After a change, `ringfort trust` shows what it adds and asks you to agree.\n"
                 "version: 1\n\nhosts:\n");
    list_each (preset, needs->presets) {
        buf_printf(out, "  - preset: %-19s # %s\n", preset->name, preset->purpose);
    }
    buf_add_text(
        out,
        "  # - host: docs.example.com    # GET, HEAD and OPTIONS\n"
        "  # - {host: api.example.com, allow: [\"POST /v1/search\"]}\n\n"
        "# unlisted: ask                 # hold other calls until you answer them\n\n"
        "workspace:\n"
        "  # hide: [\"secrets/**\"]        # ignored files, such as .env, are hidden anyway\n");
    if (has_dependencies) {
        buf_add_text(out, "  dependencies: true            # bring in what is installed already\n");
    }
    buf_add_text(out,
                 "\n# env: {pass: [DATABASE_URL]}   # no other variable is inherited\n"
                 "# ports: {publish: [3000]}      # reach a server inside from your browser\n");
}

/* The person asked for this very text, and is told what it adds. */
static int trust_own_text(const struct context *context, const char *project, struct span text,
                          struct error *err)
{
    struct layer_sources sources = {project, .notifier = context->notifier};
    struct project_file file;
    if (layers_read_project(context->arena, &context->places, &sources, &file, err) < 0 ||
        consent_trust(&context->places, project, text, err) < 0) {
        return error_code(err);
    }
    struct strings added = policy_widenings(&file.below, &file.layer);
    say("wrote %s/" PROJECT_POLICY_FILE "%s", project,
        added.len ? ", and trusted it. It adds:" : ". So far it adds nothing to the defaults");
    list_each (widening, added) {
        say_more("%s", *widening);
    }
    say("next: `ringfort run claude`");
    return EXIT_YES;
}

static int run_init(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    if (workspace_init(&workspace, context->arena, context->places.home, err) < 0) {
        return error_code(err);
    }
    const struct project *project = &workspace.project;
    struct project_needs needs = survey_needs(context->arena, project->fd, SURVEY_FOLDERS_MAX);
    struct dependencies found =
        dependencies_survey(context->arena, context->places.home, project->fd);
    AUTO_BUF struct buf text = {0};
    compose(&needs, found.installed.len + found.caches.len > 0, &text);
    const char *path = path_join(context->arena, project->path, PROJECT_POLICY_FILE);
    AUTO_JSON json_t *json = json_pack("{so sb ss}", "path", json_path(path), "written",
                                       !args_has(args, "--print"), "text", buf_string(&text));
    if (args_has(args, "--print")) {
        struct page page = page_open(false);
        fputs(reply_is_json(args) ? "" : buf_string(&text), page.file);
        return reply(args, page_close(&page, err), json_incref(json), err);
    }
    AUTO_CLOSE int fd = create_beneath(project->fd, PROJECT_POLICY_FILE, O_WRONLY | O_EXCL, 0666);
    if (fd == -EEXIST) {
        error_fill(err, fd, false, "%s exists already, and was left as it is", path);
        error_fill_remedy(err, "`ringfort init --print` shows what would be written");
        return reply_failure(args, EXIT_NO, err);
    }
    int r = fd < 0 ? fd : write_all(fd, buf_span(&text));
    r = r < 0 ? error_cause(err, r, "cannot write %s", path)
              : trust_own_text(context, project->path, buf_span(&text), err);
    if (r < 0 && fd >= 0) {
        unlinkat(project->fd, PROJECT_POLICY_FILE, 0);
    }
    return r < 0 ? r : reply(args, r, json_incref(json), err);
}

const struct command command_init = {
    "init",
    "[--print] [--json]",
    "Write a ringfort.yaml that fits this project",
    "ringfort init",
    (const struct option_spec[]){
        {"--print", NULL, "print it, and write nothing"},
        JSON_OPTION,
        {0},
    },
    .run = run_init,
};
