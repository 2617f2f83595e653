/* Sends a run's pending approvals and log records to the team server, by way of the helper, and
 * acts on what comes back. Runs in the broker. An answer from the server can only refuse: what is
 * approved arrives as a signed revision. */
#include "broker/broker.h"

#include "lib/policy/emit.h"

#include "team/client/redact.h"

#include <inttypes.h>

#define TICK_US 250000
/* The sandbox can make up any number of them. */
#define PROGRAMS_MAX 256

static const char *name_program(struct team_link *link, size_t side, const char *program)
{
    const struct broker_setup *setup = &link->broker->setup;
    struct arena *lasting = &link->broker->arena;
    struct map *known = &link->programs[side];
    const char *name = map_get(known, span_of(program));
    if (!name && known->len < PROGRAMS_MAX) {
        program = arena_strdup(lasting, program);
        name =
            redact_program(lasting, &setup->sides.items[side].layout, &setup->distrusted, program);
        map_put(lasting, known, span_of(program), name);
    }
    return name ? name : PROGRAM_OF_SANDBOX;
}

static json_t *describe_request(struct team_link *link, const struct request *request)
{
    size_t side = request->for_commands;
    struct host_rule rule = request->rule;
    list_each (program, request->rule.programs) {
        if (!str_equal(name_program(link, side, *program), *program)) {
            rule.names_programs = false;
            rule.programs = (struct strings){0};
        }
    }
    const struct route *route = rule.allow.len > 0 ? &rule.allow.items[0] : NULL;
    return json_pack(
        "{ss ss si so so so sI so ss*}", "id", request->id, "host", rule.host, "port",
        rule.ports.items[0], "method", json_text(route ? route->method : NULL), "path",
        json_text(route ? route->path : NULL), "program",
        json_text(request->program ? name_program(link, side, request->program) : NULL), "count",
        (json_int_t)request->count, "rule", policy_rule_to_json(&rule), "side",
        link->broker->setup.sides.items[side].name);
}

/* `type` is HELPER_TEAM_REPORT or HELPER_TEAM_CLOSE. */
static void report(struct team_link *link, enum helper_message type, bool may_sync)
{
    const struct broker *broker = link->broker;
    AUTO_JSON json_t *requests = json_array();
    AUTO_BUF struct buf text = {0};
    struct error err;
    list_each (request, broker->queue.requests) {
        if ((*request)->status == REQUEST_PENDING) {
            json_array_append_new(requests, describe_request(link, *request));
        }
    }
    json_add_to(&text, requests, JSON_COMPACT);
    bool awaited = broker->sides[0].waiters.len + broker->sides[1].waiters.len > 0;
    if (broker_helper_call(
            &broker->helper, type,
            API_VALUE(team_report, link->state, buf_string(&text), awaited, may_sync), NULL,
            API_NOTHING, &err) < 0) {
        broker_say(true, err.what);
    }
}

static void take_answers(struct team_link *link, const char *text)
{
    AUTO_JSON json_t *answers = json_loads(text, 0, NULL);
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf ignored = {0};
    struct error err;
    /* A team that says `unlisted: ask` is there to be asked, so calls wait for it. */
    if (link->layer->unlisted == UNLISTED_ASK) {
        best_effort(side_run_operation(link->broker->sides, BROKER_REQUESTS, "", &ignored, &err));
    }
    json_each (i, answer, answers) {
        const char *reason = json_get_text(answer, "reason", "");
        const struct request *request =
            queue_find(&link->broker->queue, json_get_text(answer, "id", ""));
        if (request && request_is_open(request) &&
            str_equal(json_get_text(answer, "status", ""), "rejected")) {
            const char *operation = arena_printf(&arena, "%s for the team%s%.*s", request->id,
                                                 *reason ? ": " : "", DENIAL_REASON_MAX, reason);
            best_effort(
                side_run_operation(link->broker->sides, BROKER_DENY, operation, &ignored, &err));
        }
    }
}

/* `type` is HELPER_TEAM_JOIN or HELPER_TEAM_POLL. */
static int take_news(struct team_link *link, enum helper_message type, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct team_news news;
    if (broker_helper_call(&link->broker->helper, type, API_NOTHING, &arena,
                           (struct api_value){&team_news_schema, &news}, err) < 0) {
        return error_code(err);
    }
    link->revision = news.revision;
    if (news.revised) {
        team_link_revise(link);
    }
    if (news.answers) {
        take_answers(link, news.answers);
    }
    return 0;
}

static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *link)
{
    struct error ignored;
    best_effort(take_news(link, HELPER_TEAM_POLL, &ignored));
    report(link, HELPER_TEAM_REPORT, true);
}

static void start_following(struct team_link *link)
{
    if (!link->tick) {
        link->tick = event_new(link->broker->events, -1, EV_PERSIST, on_tick, link);
        evtimer_add(link->tick, &(struct timeval){.tv_usec = TICK_US});
        broker_send(API_SUBSCRIBE, API_VALUE(api_subscription, TOPIC_RECORDS));
    }
}

void team_link_open(struct team_link *link, struct broker *broker)
{
    const struct team_rules *team = broker->setup.sources.team;
    *link = (struct team_link){broker, .revision = team->enrolment.revision.number,
                               .first_layer = &team->layer, .layer = &team->layer};
    if (team->enrolment.url) {
        start_following(link);
    }
}

int team_link_update(struct team_link *link, struct buf *out_answer, struct error *err)
{
    if (take_news(link, HELPER_TEAM_JOIN, err) < 0) {
        return error_code(err);
    }
    start_following(link);
    report(link, HELPER_TEAM_REPORT, false);
    AUTO_JSON json_t *answer =
        json_pack("{sI ss so}", "team_revision", (json_int_t)link->revision, "state",
                  team_state_words[link->state], "notes", json_texts(&link->notes));
    json_add_to(out_answer, answer, JSON_COMPACT);
    return 0;
}

void team_link_take_records(struct team_link *link, const struct api_records *batch)
{
    const struct broker_setup *setup = &link->broker->setup;
    AUTO_BUF struct buf lines = {0};
    list_each (record, batch->records) {
        AUTO_ARENA struct arena arena = {0};
        bool of_server = record->sandbox >= setup->sides.len;
        struct log_writer from = {
            .sandbox = setup->name,
            .revision = record->revision,
            .side =
                of_server
                    ? arena_printf(&arena, MCP_SIDE_PREFIX "%s",
                                   setup->policy.mcp.items[record->sandbox - setup->sides.len].name)
                    : setup->sides.items[record->sandbox].name};
        const char *program = record->entry.program;
        if (record->time && span_copy(span_of(record->time), from.stamp, sizeof from.stamp)) {
            redact_record(&from, &record->entry,
                          !program    ? NULL
                          : of_server ? PROGRAM_OF_SANDBOX
                                      : name_program(link, record->sandbox, program),
                          link->revision, &lines);
        }
    }
    if (lines.len > 0) {
        broker_helper_tell(&link->broker->helper, HELPER_TEAM_SPOOL,
                           API_VALUE(helper_bytes, buf_span(&lines)));
    }
}

void team_link_close(struct team_link *link)
{
    if (link->tick) {
        report(link, HELPER_TEAM_CLOSE, true);
    }
    list_each (note, link->notes) {
        broker_say(false,
                   arena_printf(&link->broker->arena,
                                "revision %" PRId64 " of the team's policy came during the run; %s",
                                link->revision, *note));
    }
}
