/* ringfort team publish, token and log: for those who logged in with an admin's or an approver's
 * token. The server's texts are escaped like any other. */
#include "cli/team.h"

#include "cli/log.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "lib/policy/document.h"
#include "team/client/rpc.h"

#define CHANGES_SHOWN 20
#define PAGE_RECORDS 2000
#define LATEST_RECORDS 100

/* Takes over `body`, which may be NULL. */
static int call(const struct context *context, const char *method, const char *path, json_t *body,
                json_t **out_answer, struct error *err)
{
    AUTO_JSON json_t *input =
        json_pack("{ss ss so*}", "method", method, "path", path, "body", body);
    return team_rpc_call(&context->places, TEAM_RPC_CALL, input, out_answer, err);
}

static const char *url_escaped(struct arena *arena, const char *text)
{
    AUTO_BUF struct buf out = {0};
    struct reader in = reader_of(span_of(text));
    for (uint8_t c; read_u8(&in, &c);) {
        buf_printf(&out, is_unreserved(c) ? "%c" : "%%%02X", c);
    }
    return arena_strdup(arena, buf_string(&out));
}

/* Here, where the error can name the file. The server checks it again, and further. */
static int add_policy(const struct context *context, const char *file, const char *key,
                      json_t *body, struct error *err)
{
    json_t *text = NULL;
    struct policy policy = {.arena = context->arena};
    if (team_read_text(file, DOCUMENT_BYTES_MAX, &text, err) < 0) {
        return error_code(err);
    }
    json_object_set_new(body, key, text);
    return policy_parse(&policy, file, span_of(json_get_text(body, key, "")),
                        &(struct path_bases){context->places.home, context->places.home}, err);
}

static void say_changes(const json_t *answer, const char *key, const char *label)
{
    const json_t *changes = json_object_get(answer, key);
    size_t count = json_array_size(changes);
    for (size_t i = 0; i < MIN(count, CHANGES_SHOWN); i++) {
        const char *text = json_string_value(json_array_get(changes, i));
        say_more("%s %s", label, text ? text : "");
    }
    if (count > CHANGES_SHOWN) {
        say_more("%s and %zu more", label, count - CHANGES_SHOWN);
    }
}

static int run_publish(const struct context *context, const struct args *args, struct error *err)
{
    const char *boundary = args_value(args, "--boundary");
    const char *note = args_value(args, "--note");
    AUTO_JSON json_t *body = json_pack("{so*}", "note", note ? json_text(note) : NULL);
    AUTO_JSON json_t *answer = NULL;
    AUTO_JSON json_t *outcome = NULL;
    if (add_policy(context, args_word(args), "document", body, err) < 0 ||
        (boundary && add_policy(context, boundary, "boundary", body, err) < 0)) {
        return error_code(err);
    }
    if (call(context, "POST", "/v1/revisions", json_incref(body), &answer, err) < 0) {
        return team_fail(args, err);
    }
    say("published revision %jd", (intmax_t)json_get_number(answer, "revision"));
    say_changes(answer, "widens", "+");
    say_changes(answer, "narrows", "-");
    if (team_rpc_call(&context->places, TEAM_RPC_SYNC, NULL, &outcome, err) < 0) {
        say("this machine has not taken it yet: %s", err->what);
    } else {
        team_update_runs(context);
    }
    return reply(args, EXIT_YES,
                 json_pack("{sI sO? sO? sb}", "revision",
                           (json_int_t)json_get_number(answer, "revision"), "widens",
                           json_object_get(answer, "widens"), "narrows",
                           json_object_get(answer, "narrows"), "synced", outcome != NULL),
                 err);
}

const struct command command_team_publish = {
    "team publish",
    "FILE [--boundary FILE] [--note TEXT] [--json]",
    "Have the server check, number and sign a new revision of the team's policy",
    "ringfort team publish team.yaml --note 'Allow the new registry'",
    (const struct option_spec[]){
        {"--boundary", "FILE", "a wider policy, within which each machine may add and approve"},
        {"--note", "TEXT", "why, for the list of revisions"},
        JSON_OPTION,
        {0},
    },
    .min_words = 1,
    .max_words = 1,
    .run = run_publish,
};

static int run_token_create(const struct context *context, const struct args *args,
                            struct error *err)
{
    const char *role = args_has(args, "--role") ? args_value(args, "--role") : "machine";
    AUTO_JSON json_t *answer = NULL;
    if (!words_contain(WORDS("machine", "approver", "admin"), role)) {
        return error_set(err, -EINVAL, "a role is machine, approver or admin");
    }
    if (call(context, "POST", "/v1/tokens",
             json_pack("{ss so}", "role", role, "name", json_text(args_word(args))), &answer,
             err) < 0) {
        return team_fail(args, err);
    }
    say("made the %s token %s; it is shown only this once", role, json_get_text(answer, "id", ""));
    if (reply_is_json(args)) {
        json_object_set_new(answer, "role", json_string(role));
        return reply(args, EXIT_YES, json_incref(answer), err);
    }
    struct page page = page_open(false);
    page_printf(&page, COLOUR_PLAIN, "%s", json_get_text(answer, "token", ""));
    return page_close(&page, err);
}

const struct command command_team_token_create = {
    "team token create",
    "NAME [--role ROLE] [--json]",
    "Make a token, and print it once",
    "ringfort team token create laptops > ~/token",
    (const struct option_spec[]){
        {"--role", "ROLE", "machine (the default), approver or admin"},
        JSON_OPTION,
        {0},
    },
    .min_words = 1,
    .max_words = 1,
    .run = run_token_create,
};

static int run_token_list(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_JSON json_t *answer = NULL;
    if (call(context, "GET", "/v1/tokens", NULL, &answer, err) < 0) {
        return team_fail(args, err);
    }
    json_t *tokens = json_object_get(answer, "tokens");
    if (reply_is_json(args)) {
        return reply(args, EXIT_YES, json_incref(tokens), err);
    }
    struct page page = page_open(true);
    json_each (i, token, tokens) {
        bool revoked = json_get_text(token, "revoked", NULL) != NULL;
        page_printf(&page, revoked ? COLOUR_RED : COLOUR_PLAIN, "%s  %-8s  %s  %s%s%s",
                    json_get_text(token, "id", ""), json_get_text(token, "role", ""),
                    log_local_time(context->arena, json_get_text(token, "created", ""), true),
                    json_get_text(token, "name", ""),
                    json_get_text(token, "machine", NULL) ? " (an enrolled machine's own)" : "",
                    revoked ? " (revoked)" : "");
    }
    return page_close(&page, err);
}

const struct command command_team_token_list = {
    "team token list",          "[--json]",        "List the team's tokens, without their values",
    "ringfort team token list", json_option_alone, .run = run_token_list,
};

static int run_token_revoke(const struct context *context, const struct args *args,
                            struct error *err)
{
    struct arena *arena = context->arena;
    AUTO_JSON json_t *answer = NULL;
    bool machines = args_has(args, "--machines");
    const char *path = arena_printf(arena, "/v1/tokens/%s%s", url_escaped(arena, args_word(args)),
                                    machines ? "?machines=1" : "");
    if (call(context, "DELETE", path, NULL, &answer, err) < 0) {
        return team_fail(args, err);
    }
    say("revoked %s%s", args_word(args), machines ? " and the machines that it enrolled" : "");
    return reply(args, EXIT_YES, json_incref(answer), err);
}

const struct command command_team_token_revoke = {
    "team token revoke",
    "ID [--machines] [--json]",
    "Revoke a token",
    "ringfort team token revoke 3f9a1c2e7b5d4e60",
    (const struct option_spec[]){
        {"--machines", NULL, "also revoke the machines that it enrolled, which otherwise stay"},
        JSON_OPTION,
        {0},
    },
    .min_words = 1,
    .max_words = 1,
    .run = run_token_revoke,
};

static void show_record(const struct page *page, const json_t *record, bool as_json)
{
    if (as_json) {
        page_json(page, record, JSON_COMPACT);
        return;
    }
    AUTO_ARENA struct arena arena = {0};
    struct log_line line = log_line_of(record);
    intmax_t lost = json_get_number(record, "count");
    if (lost > 0) {
        line.entry.reason = arena_printf(&arena, "%jd lost", lost);
    }
    log_show_line(
        page, &line, true,
        arena_printf(&arena, "%s/%s", json_get_text(record, "machine_name", ""), line.sandbox));
}

static int run_log(const struct context *context, const struct args *args, struct error *err)
{
    struct arena *arena = context->arena;
    const char *since = args_value(args, "--since");
    if (since && log_parse_since(arena, since, &since, err) < 0) {
        return error_code(err);
    }
    AUTO_BUF struct buf query = {0};
    buf_printf(&query, "/v1/decisions?limit=%d%s%s", since ? PAGE_RECORDS : LATEST_RECORDS,
               args_has(args, "--deny") ? "&action=deny" : "",
               args_has(args, "--ocsf") ? "&format=ocsf" : "");
    const char *const filters[][2] = {{"since", since},
                                      {"host", args_value(args, "--host")},
                                      {"machine", args_value(args, "--machine")}};
    for (size_t i = 0; i < ARRAY_LEN(filters); i++) {
        if (filters[i][1]) {
            buf_printf(&query, "&%s=%s", filters[i][0], url_escaped(arena, filters[i][1]));
        }
    }
    bool as_json = args_has(args, "--json") || args_has(args, "--ocsf");
    size_t shown = 0;
    int r = 0;
    struct page page = page_open(false);
    /* With `after` they come oldest first, page by page; without, the latest come newest first. */
    for (intmax_t after = 0; after >= 0 && !ferror(page.file);) {
        AUTO_JSON json_t *answer = NULL;
        const char *path = buf_string(&query);
        r = call(context, "GET", since ? arena_printf(arena, "%s&after=%jd", path, after) : path,
                 NULL, &answer, err);
        const json_t *records = json_object_get(answer, "records");
        size_t count = json_array_size(records);
        for (size_t i = 0; i < count; i++, shown++) {
            show_record(&page, json_array_get(records, since ? i : count - 1 - i), as_json);
        }
        intmax_t next = json_get_number(answer, "next");
        after = since && next > after ? next : -1;
    }
    if (r == 0 && shown == 0 && !as_json) {
        say(args_has(args, "--deny") ? "nothing was refused" : "nothing was logged");
    }
    int code = r < 0 ? team_fail(args, err) : EXIT_YES;
    return page_close(&page, err) < 0 ? error_code(err) : code;
}

const struct command command_team_log = {
    "team log",
    "[--deny] [--since DURATION] [--host HOST] [--machine ID] [--json] [--ocsf]",
    "Show the latest decisions of all the team's machines",
    "ringfort team log --deny --since 1d",
    (const struct option_spec[]){
        {"--deny", NULL, "only what was refused"},
        {"--since", "DURATION", "all as far back as 30s, 10m, 1h or 2d, and not just the last 100"},
        {"--host", "HOST", "only those about this host"},
        {"--machine", "ID", "only this machine's"},
        {"--json", NULL, "print one object a line"},
        {"--ocsf", NULL, "print one OCSF event a line, for a SIEM"},
        {0},
    },
    .run = run_log,
};
