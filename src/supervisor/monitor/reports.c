/* The conversation with the gateway. Runs in the supervisor. The gateway parses hostile input, so
 * every message from it is checked, and one that breaks the protocol ends it. */
#include "supervisor/monitor/monitor.h"

#include "lib/base/fs.h"
#include "lib/policy/emit.h"
#include "lib/policy/origins.h"

#define STATUS_FORBIDDEN 403
#define STATUS_NOT_FOUND 404

static const char *const kind_words[RECORD_KIND_COUNT] = {
    [RECORD_DNS] = "dns",           [RECORD_CONNECT] = "connect", [RECORD_TLS] = "tls",
    [RECORD_HTTP] = "http",         [RECORD_UDP] = "udp",         [RECORD_PACKET] = "packet",
    [RECORD_UPSTREAM] = "upstream",
};

static bool open_ticket(struct monitor *monitor, uint32_t ticket)
{
    if (ticket == 0 || monitor->ticket_count == TICKETS_MAX) {
        return false;
    }
    monitor->tickets[monitor->ticket_count++] = ticket;
    return true;
}

/* Returns whether it was open. */
static bool close_ticket(struct monitor *monitor, uint32_t ticket)
{
    for (size_t i = 0; i < monitor->ticket_count; i++) {
        if (monitor->tickets[i] == ticket) {
            monitor->tickets[i] = monitor->tickets[--monitor->ticket_count];
            return true;
        }
    }
    return false;
}

static void leave(struct monitor *monitor, uint32_t ticket)
{
    if (close_ticket(monitor, ticket) && monitor->hooks.left) {
        monitor->hooks.left(monitor->hooks.owner, ticket);
    }
}

static void tell_rules_taken(const struct monitor *monitor)
{
    /* A managed gateway that has gone has taken none. */
    if (monitor->hooks.rules_taken && (monitor->gateway || !monitor_is_managed(monitor))) {
        monitor->hooks.rules_taken(monitor->hooks.owner);
    }
}

void reports_forget(struct monitor *monitor)
{
    while (monitor->ticket_count > 0) {
        leave(monitor, monitor->tickets[0]);
    }
    if (monitor->sent) {
        monitor->sent = NULL;
        tell_rules_taken(monitor);
    }
}

void monitor_answer(struct monitor *monitor, uint32_t ticket, unsigned status, struct span json)
{
    AUTO_CLOSE int file = close_ticket(monitor, ticket) ? memory_file(json) : -ENOENT;
    if (file < 0) {
        return;
    }
    AUTO_BUF struct buf body = {0};
    buf_add_be32(&body, ticket);
    buf_add_be16(&body, (uint16_t)status);
    outbox_send(&monitor->outbox, GATEWAY_ANSWER, buf_span(&body), file);
}

void monitor_release(struct monitor *monitor, uint32_t ticket, const char *reason)
{
    monitor_answer(monitor, ticket, STATUS_FORBIDDEN, span_of(reason ? reason : ""));
}

static bool still_binds(const struct policy *policy, const char *env, const struct route *route)
{
    list_each (key, policy->keys) {
        list_each (path, key->paths) {
            if (str_equal(key->env, env) && str_equal(path->method, route->method) &&
                str_equal(path->path, route->path)) {
                return true;
            }
        }
    }
    return false;
}

/* The keys are those of the start. Later rules can only take paths from one that `setup` bound. */
static void keep_first_keys(const struct monitor *monitor, struct arena *arena,
                            struct policy *rules)
{
    memset(&rules->keys, 0, sizeof rules->keys);
    list_each (first, monitor->first->keys) {
        struct key_binding key = *first;
        if (key.origin && str_starts(key.origin, ORIGIN_SETUP)) {
            key.paths = (struct routes){0};
            list_each (route, first->paths) {
                if (still_binds(monitor->policy, key.env, route)) {
                    list_add(arena, key.paths, *route);
                }
            }
        }
        list_add(arena, rules->keys, key);
    }
}

int reports_rules_file(const struct monitor *monitor)
{
    AUTO_ARENA struct arena arena = {0};
    struct policy rules = *monitor->policy;
    keep_first_keys(monitor, &arena, &rules);
    rules.gateway = monitor_is_managed(monitor) ? rules.gateway : monitor->first->gateway;
    rules.names_base = monitor->first->names_base;
    AUTO_JSON json_t *json = policy_network_to_json(&rules);
    AUTO_BUF struct buf text = {0};
    json_add_to(&text, json, JSON_INDENT(1));
    return memory_file(buf_span(&text));
}

/* One set of rules is on its way at a time, so that each record is read against the right one. */
static void send_rules(struct monitor *monitor)
{
    if (monitor->sent) {
        return;
    }
    if (!monitor->gateway || monitor->policy == monitor->judging) {
        tell_rules_taken(monitor);
        return;
    }
    AUTO_CLOSE int file = reports_rules_file(monitor);
    monitor->sent = monitor->policy;
    outbox_send(&monitor->outbox, GATEWAY_RULES, span_of(""), file); /* without one, it exits */
}

void monitor_set_policy(struct monitor *monitor, const struct policy *policy)
{
    /* A copy, since the caller may change its own in place for the next time. */
    struct policy *copy = arena_alloc(policy->arena, sizeof *copy);
    *copy = (struct policy){.arena = policy->arena};
    policy_merge(copy, policy);
    monitor->policy = monitor->dialler.policy = copy;
    if (!monitor->gateway) {
        monitor->log->revision = policy_revision(copy, monitor->log->arena);
    }
    send_rules(monitor);
}

static bool take_rules_taken(struct monitor *monitor, struct reader *body)
{
    if (!monitor->sent || reader_left(body) > 0) {
        return false;
    }
    monitor->judging = monitor->sent;
    monitor->sent = NULL;
    monitor->log->revision = policy_revision(monitor->judging, monitor->log->arena);
    send_rules(monitor);
    return true;
}

/* At a managed gateway, the calling machine stands in the sandbox's place. */
static void log_record(struct monitor *monitor, const struct record *record)
{
    struct log_writer *log = monitor->log;
    const char *own_name = log->sandbox;
    log->sandbox = monitor_is_managed(monitor) && record->program ? record->program : own_name;
    const struct log_entry entry = {record->action == RECORD_ALLOW,
                                    kind_words[record->kind],
                                    record->host,
                                    record->port,
                                    record->method,
                                    record->path,
                                    policy_rule_origin(monitor->judging, record->rule),
                                    record->reason,
                                    monitor_is_managed(monitor) ? NULL : record->program,
                                    message_words[record->message],
                                    record->operation};
    if (record_is_chatter(record)) {
        log_add_event(log, &entry, log->revision); /* which the summary does not count */
    } else {
        log_add(log, &entry, record->kind == RECORD_UPSTREAM);
    }
    log->sandbox = own_name;
}

static bool take_record(struct monitor *monitor, const struct record *record)
{
    if (!record->ticket) {
        log_record(monitor, record);
    } else if (!record->judged || !open_ticket(monitor, record->ticket)) {
        return false;
    }
    bool heard = record->judged && !record_is_chatter(record) && monitor->hooks.refused &&
                 monitor->hooks.refused(monitor->hooks.owner, record);
    if (!heard && record->ticket) {
        monitor_release(monitor, record->ticket, NULL);
    }
    return true;
}

static bool take_records(struct monitor *monitor, struct reader *body)
{
    for (struct record record; record_decode(body, &record);) {
        if (!take_record(monitor, &record)) {
            return false;
        }
    }
    return reader_left(body) == 0;
}

static bool take_dial(struct monitor *monitor, struct reader *body)
{
    return dialler_take(&monitor->dialler, body);
}

static bool take_query(struct monitor *monitor, struct reader *body)
{
    return !monitor_is_managed(monitor) && queries_take(&monitor->queries, monitor->policy, body);
}

static bool take_caller_queries(struct monitor *monitor, struct reader *body)
{
    struct span whole = body->rest;
    size_t count = 0;
    for (struct caller_query query;
         !monitor_is_managed(monitor) && caller_query_decode(body, &query);) {
        count++;
    }
    if (count > 0 && reader_left(body) == 0) {
        inspect_callers(monitor, whole, count);
    }
    return reader_left(body) == 0;
}

static bool take_question(struct monitor *monitor, struct reader *body)
{
    uint32_t ticket;
    if (!read_be32(body, &ticket) || !open_ticket(monitor, ticket)) {
        return false;
    }
    if (!monitor->hooks.asked || !monitor->hooks.asked(monitor->hooks.owner, ticket, body->rest)) {
        monitor_answer(
            monitor, ticket, STATUS_NOT_FOUND,
            span_of("{\"error\": \"feature_disabled\", \"detail\": \"Nothing can be asked "
                    "for here: the person who runs this sandbox must change its settings.\"}\n"));
    }
    return true;
}

static bool take_token(struct monitor *monitor, struct reader *body)
{
    uint32_t ticket;
    const char *token;
    if (!monitor_is_managed(monitor) || !read_be32(body, &ticket) || !read_string(body, &token) ||
        !machine_token_is_valid(span_of(token)) || !open_ticket(monitor, ticket)) {
        return false;
    }
    monitor->hooks.introspect(monitor->hooks.owner, ticket, token);
    return true;
}

static bool take_left(struct monitor *monitor, struct reader *body)
{
    uint32_t ticket;
    if (!read_be32(body, &ticket)) {
        return false;
    }
    leave(monitor, ticket);
    return true;
}

bool reports_take(struct monitor *monitor, struct message *message)
{
    static bool (*const takers[GATEWAY_MESSAGE_COUNT])(struct monitor *, struct reader *) = {
        [GATEWAY_DIAL] = take_dial,
        [GATEWAY_RECORDS] = take_records,
        [GATEWAY_CALLER_QUERIES] = take_caller_queries,
        [GATEWAY_RULES_TAKEN] = take_rules_taken,
        [GATEWAY_QUESTION] = take_question,
        [GATEWAY_LEFT] = take_left,
        [GATEWAY_INTROSPECT] = take_token,
        [GATEWAY_QUERY] = take_query,
        [GATEWAY_MADE_REF] = own_refs_store,
    };
    return message->type < GATEWAY_MESSAGE_COUNT && takers[message->type] &&
           takers[message->type](monitor, &message->body);
}
