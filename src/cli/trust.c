/* ringfort trust. Whoever wrote the project chose the text that is shown here. */
#include "cli/choose.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "lib/policy/emit.h"
#include "plan/layers/consent.h"
#include "plan/layers/layers.h"

static void add_facts(struct arena *arena, const char *key, json_t *value, struct strings *facts)
{
    if (json_is_object(value)) {
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
            add_facts(arena,
                      arena_printf(arena, "%s%s%s", key, *key ? "." : "", json_object_iter_key(at)),
                      json_object_iter_value(at), facts);
        }
        return;
    }
    for (size_t i = 0; i < (json_is_array(value) ? json_array_size(value) : 1); i++) {
        AUTO_BUF struct buf text = {0};
        json_add_to(&text, json_is_array(value) ? json_array_get(value, i) : value, 0);
        strings_printf(arena, facts, "%s: %s", key, buf_string(&text));
    }
}

/* Each thing that a file says, as a line that does not depend on how it was written. */
static struct strings facts_of(const struct context *context, const char *project,
                               const struct policy *below, struct span bytes)
{
    struct arena *arena = context->arena;
    struct policy layer = {.arena = arena};
    struct strings facts = {0};
    struct error ignored;
    best_effort(policy_parse(&layer, PROJECT_POLICY_FILE, bytes,
                             &(struct path_bases){context->places.home, project}, &ignored));
    layer.mode = layer.mode ? layer.mode : below->mode;
    layer.git = layer.git ? layer.git : below->git;
    AUTO_JSON json_t *json = policy_to_json(&layer);
    json_object_set_new(
        json, "defaults",
        json_boolean((layer.defaults ? layer.defaults : below->defaults) == SWITCH_ON));
    add_facts(arena, "", json, &facts);
    list_each (use, layer.presets) {
        strings_printf(arena, &facts, "hosts: {\"preset\": \"%s\"}", use->name);
    }
    strings_sort(&facts);
    return facts;
}

/* What was taken out counts too: it may have been a denial. */
static void show_changes(const struct context *context, const struct page *page,
                         const struct project_file *file, const struct trust *trust,
                         const char *project)
{
    struct strings before = facts_of(context, project, &file->below, trust->bytes);
    struct strings now = facts_of(context, project, &file->below, file->bytes);
    size_t gone = 0;
    bool is_own = str_equal(trust->work_tree, project);
    page_printf(page, COLOUR_BOLD, "Since you %strusted it%s%s:", is_own ? "last " : "",
                is_own ? "" : " in ", is_own ? "" : trust->work_tree);
    list_each (fact, before) {
        if (!strings_contain_sorted(&now, *fact)) {
            page_printf(page, COLOUR_RED, "  gone    %s", *fact);
            gone++;
        }
    }
    list_each (widening, trust->unseen) {
        page_printf(page, COLOUR_YELLOW, "  new     %s", *widening);
    }
    /* Such as a second rule for a host, which the words above do not tell from the first. */
    size_t others = 0;
    list_each (fact, now) {
        if (trust->unseen.len == 0 && !strings_contain_sorted(&before, *fact)) {
            page_printf(page, COLOUR_YELLOW, "  new     %s", *fact);
            others++;
        }
    }
    if (gone + trust->unseen.len + others == 0) {
        page_printf(page, COLOUR_PLAIN, "  only comments, order or layout have changed");
    }
}

static int show(const struct context *context, const struct args *args,
                const struct project_file *file, const char *project, const struct trust *trust,
                const struct strings *added, const struct strings *lost, struct error *err)
{
    struct page page = reply_is_json(args) ? page_open_for_questions() : page_open(false);
    if (!trust->holds && trust->work_tree) {
        show_changes(context, &page, file, trust, project);
    } else if (added->len > 0) {
        page_printf(&page, COLOUR_BOLD,
                    "%s/" PROJECT_POLICY_FILE " gives every run in this project:", project);
        list_each (widening, *added) {
            page_printf(&page, COLOUR_PLAIN, "  %s", *widening);
        }
    }
    if (lost->len > 0) {
        page_printf(&page, COLOUR_BOLD, "Runs in this project would no longer have:");
    }
    list_each (restriction, *lost) {
        page_printf(&page, COLOUR_RED, "  %s", *restriction);
    }
    return reply_is_json(args) ? 0 : page_close(&page, err);
}

static int revoke_trust(const struct context *context, const char *project, struct error *err)
{
    struct strings trees = trust_work_trees(context->arena, project);
    bool was_trusted = false;
    list_each (tree, trees) {
        struct consent consent;
        if (consent_load(context->arena, &context->places, *tree, &consent, err) < 0 ||
            (consent.trusted.data && consent_revoke(&context->places, *tree, err) < 0)) {
            return error_code(err);
        }
        was_trusted |= consent.trusted.data != NULL;
    }
    say("%s", was_trusted ? PROJECT_POLICY_FILE
                  " is no longer trusted; a run that is under way keeps its rules"
                          : "this project's " PROJECT_POLICY_FILE " was not trusted");
    return EXIT_YES;
}

struct trust_question {
    const char *project;
    struct strings added;
    struct strings lost;
};

static int decide(const struct context *context, const struct args *args,
                  struct trust_question *question, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    struct consent consent;
    struct project_file file;
    if (workspace_init(&workspace, context->arena, context->places.home, err) < 0 ||
        consent_load(context->arena, &context->places, workspace.project.path, &consent, err) < 0) {
        return error_code(err);
    }
    question->project = consent.project;
    if (args_has(args, "--revoke")) {
        return revoke_trust(context, consent.project, err);
    }
    struct layer_sources sources = {consent.project, .notifier = context->notifier};
    if (layers_read_project(context->arena, &context->places, &sources, &file, err) < 0) {
        return error_code(err);
    }
    struct strings lost = question->lost = trust_lost(&file, &consent);
    if (!file.bytes.data && lost.len == 0) {
        say("%s has no " PROJECT_POLICY_FILE ", so there is nothing to trust", consent.project);
        say_more("`ringfort init` writes one");
        return EXIT_YES;
    }
    struct strings added = question->added = policy_widenings(&file.below, &file.layer);
    if (added.len + lost.len == 0) {
        say(PROJECT_POLICY_FILE " adds no access, so it needs no trust");
        return EXIT_YES;
    }
    struct trust trust = trust_find(&file, &consent);
    if (show(context, args, &file, consent.project, &trust, &added, &lost, err) < 0) {
        return error_code(err);
    }
    if (trust.holds && lost.len == 0) {
        say("it is trusted already; `ringfort trust --revoke` takes that back");
        return EXIT_YES;
    }
    if (!args_has(args, "--yes") && !can_ask()) {
        say("not trusted: there is no terminal to ask on; `ringfort trust --yes` agrees to all "
            "that");
        return EXIT_NO;
    }
    if (!args_has(args, "--yes") &&
        ask("yn", file.bytes.data ? "Trust this file? [y/n]" : "Let that go? [y/n]") != 'y') {
        say("not trusted");
        return EXIT_NO;
    }
    /* The bytes that were shown, whatever the file holds by now. */
    if (consent_trust(&context->places, consent.project, file.bytes, err) < 0) {
        return error_code(err);
    }
    say("%s", added.len > 0
                  ? "trusted, until the file changes; `ringfort trust --revoke` takes that back"
                  : "agreed; the next run goes without that");
    return EXIT_YES;
}

static int run_trust(const struct context *context, const struct args *args, struct error *err)
{
    struct trust_question question = {0};
    int status = decide(context, args, &question, err);
    return status < 0
               ? status
               : reply(args, status,
                       json_pack("{so sb so so}", "project", json_path(question.project), "trusted",
                                 status == EXIT_YES && !args_has(args, "--revoke"), "adds",
                                 json_texts(&question.added), "drops", json_texts(&question.lost)),
                       err);
}

const struct command command_trust = {
    "trust",
    "[--yes] [--revoke] [--json]",
    "Show what the project's ringfort.yaml adds or no longer denies, and agree to it",
    "ringfort trust",
    (const struct option_spec[]){
        {"--yes", NULL, "do not ask"},
        {"--revoke", NULL, "take the trust back"},
        JSON_OPTION,
        {0},
    },
    .run = run_trust,
};
