/* ringfort requests, approve and deny. A sandbox chose the rules and reasons that are shown. */
#include "cli/requests.h"

#include "cli/args.h"
#include "cli/output.h"
#include "cli/reply.h"

#define ID_PREFIX_MIN 4

struct strings requests_describe(struct arena *arena, const struct filed_request *filed,
                                 const char *project)
{
    const struct request *request = filed->request;
    struct strings facts = {0};
    struct strings lines = strings_of(arena, WORDS(request_words(arena, request)));
    /* In the first line, which has to be on the screen before a key can approve it. */
    if (request->call.arguments) {
        lines.items[0] =
            arena_printf(arena, "%s, with %s", lines.items[0], request->call.arguments);
    }
    if (request->count > 0) {
        strings_printf(arena, &facts, "%s %zu time%s%s%s",
                       request->proposed ? "asked for" : "tried", request->count,
                       plural(request->count), request->program && !request->proposed ? " by " : "",
                       request->program && !request->proposed ? request->program : "");
    }
    if (request->for_commands) {
        strings_add(arena, &facts, "for the commands of a split run");
    }
    if (request->held > 0) {
        strings_printf(arena, &facts, "%zu waiting now", request->held);
    }
    if (!project || !str_equal(project, filed->project)) {
        strings_printf(arena, &facts, "in %s", filed->project);
    }
    if (filed->sandbox) {
        strings_printf(arena, &facts, "sandbox %s%s", filed->sandbox,
                       !filed->running ? ", whose run has ended" : "");
    }
    if (facts.len > 0) {
        strings_add(arena, &lines, strings_join(arena, &facts, "; "));
    }
    for (size_t i = 0;
         filed->queue && request->status == REQUEST_PENDING && i < filed->queue->requests.len;
         i++) {
        if (filed->queue->requests.items[i]->folded_into == request) {
            strings_add(arena, &lines,
                        "it stands for narrower ones, which `ringfort requests --all` lists");
            break;
        }
    }
    strings_extend(arena, &lines, WORDS(draft_caveat(&request->rule)));
    strings_extend(arena, &lines, WORDS(request_key_words(arena, request)));
    /* Last, and marked, since it can say anything. */
    if (request->explained) {
        strings_printf(arena, &lines, "the agent says: \"%s\"", request->reason);
    }
    return lines;
}

const char *requests_outcome(struct arena *arena, const struct filed_request *filed,
                             enum ruling ruling)
{
    const char *what = "approved, until this run ends";
    if (ruling == RULING_DENY) {
        what = "denied";
    } else if (filed->request->call.server) {
        what = "approved";
    } else if (ruling == RULING_SAVE || filed->request->status == REQUEST_SAVED) {
        what = "approved for every run of this project";
    } else if (!filed->running) {
        what = "approved for this project's next run";
    }
    return arena_printf(arena, "%s: %s", what, request_words(arena, filed->request));
}

static void print_request(struct arena *arena, const struct page *page,
                          const struct filed_request *filed, const char *project)
{
    const struct request *request = filed->request;
    struct strings lines = requests_describe(arena, filed, project);
    bool pending = request->status == REQUEST_PENDING;
    page_printf(page, pending ? COLOUR_YELLOW : COLOUR_PLAIN, "%s  %s%s", request->id,
                pending ? "" : arena_printf(arena, "(%s) ", request_status_words[request->status]),
                lines.items[0]);
    for (size_t i = 1; i < lines.len; i++) {
        page_printf(page, COLOUR_PLAIN, "%*s  %s", REQUEST_ID_LEN, "", lines.items[i]);
    }
}

static json_t *filed_to_json(const struct filed_request *filed)
{
    json_t *json = request_to_json(filed->request);
    json_object_update_new(json, json_pack("{ss? so sb}", "sandbox", filed->sandbox, "project",
                                           json_path(filed->project), "running", filed->running));
    return json;
}

static int run_requests(const struct context *context, const struct args *args, struct error *err)
{
    const char *project = context_project_path(context);
    bool all = args_has(args, "--all");
    AUTO_JSON json_t *array = reply_is_json(args) ? json_array() : NULL;
    const char *terminal = getenv("TERM");
    if (!array && !all && can_ask() && isatty(STDOUT_FILENO) && terminal &&
        !str_equal(terminal, "dumb")) {
        return inbox_run(context, project, err);
    }
    struct registry registry = registry_gather(context->arena, &context->places, project, true);
    size_t shown = 0;
    struct page page = page_open(false);
    list_each (filed, registry.requests) {
        if (!all && filed->request->status != REQUEST_PENDING) {
            continue;
        }
        shown++;
        if (array) {
            json_array_append_new(array, filed_to_json(filed));
        } else {
            print_request(context->arena, &page, filed, project);
        }
    }
    if (array) {
        return reply(args, EXIT_YES, json_incref(array), err);
    }
    int r = page_close(&page, err);
    if (registry.dropped > 0) {
        say("%zu more came while the list was full; `ringfort policy suggest` has the refusals",
            registry.dropped);
    }
    say(shown ? "answer with `ringfort approve ID [--save]` or `ringfort deny ID [--reason TEXT]`"
              : "no request waits");
    return r;
}

const struct command command_requests = {
    "requests",
    "[--all] [--json]",
    "List what sandboxes ask to reach; on a terminal, answer with one key",
    "ringfort requests",
    (const struct option_spec[]){
        {"--all", NULL, "also those that are answered or folded, and saved approvals"},
        JSON_OPTION,
        {0},
    },
    .run = run_requests,
};

static int find_request(const struct context *context, const char *id,
                        struct filed_request *out_filed, struct error *err)
{
    struct registry registry = registry_gather(context->arena, &context->places, NULL, false);
    const struct filed_request *found = NULL;
    list_each (filed, registry.requests) {
        if (strlen(id) < ID_PREFIX_MIN || !str_starts(filed->request->id, id)) {
            continue;
        }
        if (found && !str_equal(found->request->id, filed->request->id)) {
            error_fill(err, -EINVAL, false, "several requests start with %s", id);
            return error_remedy(err, "give the whole id");
        }
        /* An approval for the next run is listed by both runs. */
        found = found && found->running >= filed->running ? found : filed;
    }
    if (!found) {
        error_fill(err, -ENOENT, false, "there is no request %s", id);
        return error_remedy(
            err, "`ringfort requests` lists them; a sandbox keeps those of its latest run");
    }
    *out_filed = *found;
    return 0;
}

static int answer_one(const struct context *context, const struct args *args,
                      struct filed_request *filed, enum ruling ruling, struct error *err)
{
    const char *reason = args_value(args, "--reason");
    bool was_saved = filed->request->status == REQUEST_SAVED;
    int r = registry_answer(context, filed, ruling, reason ? reason : "", err);
    if (r == -EPERM) {
        return reply_failure(args, EXIT_NO, err);
    }
    if (r < 0) {
        return r;
    }
    say("%s", requests_outcome(context->arena, filed, ruling));
    if (ruling == RULING_SAVE) {
        say_more("`ringfort deny %s` takes that back", filed->request->id);
    } else if (ruling == RULING_DENY && was_saved) {
        say_more("a run that started with it keeps it until `ringfort policy reload`");
    }
    json_t *json = filed_to_json(filed);
    enum request_status status = ruling == RULING_DENY                ? REQUEST_DENIED
                                 : ruling == RULING_SAVE || was_saved ? REQUEST_SAVED
                                                                      : REQUEST_APPROVED;
    json_object_set_new(json, "status", json_string(request_status_words[status]));
    json_object_set_new(json, "answer", json_text(reason));
    return reply(args, EXIT_YES, json, err);
}

static int run_approve(const struct context *context, const struct args *args, struct error *err)
{
    struct filed_request filed;
    if (find_request(context, args_word(args), &filed, err) < 0) {
        return error_code(err);
    }
    return answer_one(context, args, &filed,
                      args_has(args, "--save") ? RULING_SAVE : RULING_APPROVE, err);
}

const struct command command_approve = {
    "approve",
    "ID [--save] [--json]",
    "Allow a request, for this run or, once that has ended, for the next",
    "ringfort approve 3fa2c1d8",
    (const struct option_spec[]){
        {"--save", NULL, "for every run of the project"},
        JSON_OPTION,
        {0},
    },
    .min_words = 1,
    .max_words = 1,
    .run = run_approve,
};

static int run_deny(const struct context *context, const struct args *args, struct error *err)
{
    struct filed_request filed;
    if (find_request(context, args_word(args), &filed, err) < 0) {
        return error_code(err);
    }
    return answer_one(context, args, &filed, RULING_DENY, err);
}

const struct command command_deny = {
    "deny",
    "ID [--reason TEXT] [--json]",
    "Refuse a request, or take an approval back",
    "ringfort deny 3fa2c1d8 --reason 'use the mirror'",
    (const struct option_spec[]){
        {"--reason", "TEXT", "tell the agent why"},
        JSON_OPTION,
        {0},
    },
    .min_words = 1,
    .max_words = 1,
    .run = run_deny,
};
