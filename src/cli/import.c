/* ringfort policy import. */
#include "cli/args.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "lib/base/builtin.h"
#include "lib/base/text.h"
#include "plan/managers/registries.h"
#include "tools/srt/machine.h"

static int choose_format(const struct args *args, const json_t *root, struct error *err)
{
    const char *given = args_value(args, "--from");
    for (int i = 0; given && import_format_words[i]; i++) {
        if (strcasecmp(given, import_format_words[i]) == 0) {
            return i;
        }
    }
    if (given) {
        AUTO_ARENA struct arena arena = {0};
        error_fill(err, -EINVAL, false, "unknown format \"%s\"%s", given,
                   text_suggest(&arena, given, import_format_words));
        return error_remedy(err, "--from takes srt, boundlane, openshell or nono");
    }
    return import_recognise(args_word(args), root, err);
}

static int add_default_hosts(const struct context *context, struct machine *machine,
                             struct error *err)
{
    const struct places *places = &context->places;
    struct policy layer = {.arena = context->arena};
    if (policy_parse(&layer, "defaults", builtin_file("defaults.yaml"),
                     &(struct path_bases){"/", "/"}, err) < 0) {
        return error_code(err);
    }
    struct strings distrusted = strings_of(layer.arena, WORDS(machine->project));
    registries_add(&layer, &(struct registry_search){places->home, places->state_fd, places->state,
                                                     &distrusted, context->notifier,
                                                     .project = machine->project});
    list_each (rule, layer.hosts) {
        strings_add(layer.arena, &machine->default_hosts, rule->host);
    }
    return 0;
}

static int describe(const struct context *context, enum import_format format,
                    struct machine *machine, struct error *err)
{
    if (machine_describe(context->arena, &context->places, machine, err) < 0) {
        return error_code(err);
    }
    const char *project = context_project_path(context);
    machine->project = project;
    if (!project && (format == FORMAT_SRT || format == FORMAT_NONO)) {
        say("%s is in no project, so the workspace is read-only; import in the project's folder",
            machine->folder);
    }
    machine_add_addresses(context->arena, machine);
    return format == FORMAT_BOUNDLANE ? add_default_hosts(context, machine, err) : 0;
}

static json_t *to_json(const struct import *import, enum import_format format, const char *text)
{
    static const char *const losses[] = {
        [LOSS_SOME] = "some", [LOSS_NONE] = "none", [LOSS_NETWORK] = "network"};
    json_t *notes = json_array();
    list_each (note, import->notes) {
        json_array_append_new(notes, json_pack("{so so ss}", "key", json_text(note->key), "text",
                                               json_text(note->text), "loss", losses[note->loss]));
    }
    return json_pack("{ss so so}", "format", import_format_words[format], "text", json_text(text),
                     "notes", notes);
}

static int run_import(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_JSON json_t *root = NULL;
    AUTO_BUF struct buf text = {0};
    struct machine machine;
    struct import import = {context->arena, args_word(args), .machine = &machine};
    int r = machine_load(import.file, false, &root, err);
    r = r < 0 ? r : choose_format(args, root, err);
    enum import_format format = (enum import_format)MAX(r, 0);
    if (r < 0 || describe(context, format, &machine, err) < 0 ||
        import_convert(&import, format, root, err) < 0 ||
        import_write(&import, format, &text, err) < 0) {
        return error_code(err);
    }
    if (reply_is_json(args)) {
        return reply(args, EXIT_YES, to_json(&import, format, buf_string(&text)), err);
    }
    struct page page = page_open(false);
    page_yaml(&page, buf_string(&text));
    /* On a terminal the notes have just been read, at the top of the policy. */
    if (!page.on_terminal) {
        list_each (note, import.notes) {
            say("%s: %s", note->key, note->text);
        }
    }
    return page_close(&page, err);
}

const struct command command_policy_import = {
    "policy import",
    "[--from FORMAT] FILE [--json]",
    "Print a sandbox-runtime, Boundlane, OpenShell or nono file as a ringfort policy",
    "ringfort policy import ~/.srt-settings.json > ringfort.yaml",
    (const struct option_spec[]){
        {"--from", "FORMAT", "srt, boundlane, openshell or nono; else told by the keys"},
        JSON_OPTION,
        {0},
    },
    .min_words = 1,
    .max_words = 1,
    .run = run_import,
};
