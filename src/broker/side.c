/* Turns refusals into requests, and keeps track of who waits. Runs in the broker. Nothing that a
 * sandbox can cause here changes a rule: that is in rules.c, behind the control socket. */
#include "broker/broker.h"

#include "lib/base/clock.h"

#define TICK_US 200000
#define UNATTENDED_HOLD_MS 5000
#define WAITERS_MAX 4096
/* About a millisecond: the sandbox chooses the rule, and the event loop waits for the proof. */
#define NEEDLESS_BUDGET ((size_t)300 * 1000)

static void save(struct broker_side *side)
{
    struct request_queue *queue = &side->broker->queue;
    list_each (request, queue->requests) {
        (*request)->held = 0;
    }
    for (const struct broker_side *at = side->agents ? side->agents : side; at; at = at->commands) {
        list_each (waiter, at->waiters) {
            request_listed(waiter->request)->held++;
        }
    }
    AUTO_BUF struct buf text = {0};
    queue_format(queue, &text);
    broker_helper_tell(&side->broker->helper, HELPER_SAVE_QUEUE,
                       API_VALUE(helper_bytes, buf_span(&text)));
    side->unsaved = false;
}

void side_report_request(const struct broker_side *side, struct request *request)
{
    if (request->reported == request_status_words[request->status]) {
        return;
    }
    request->reported = request_status_words[request->status];
    AUTO_JSON json_t *fields = request_to_json(request);
    AUTO_BUF struct buf text = {0};
    /* These two change without an event. */
    json_object_del(fields, "count");
    json_object_del(fields, "held");
    json_object_del(fields, "arguments"); /* those of a tool call are never logged */
    json_object_set_new(fields, "waiting",
                        json_boolean(request->awaited && request_is_open(request)));
    json_add_to(&text, fields, 0);
    broker_helper_tell(&side->broker->helper, HELPER_ADD_EVENT,
                       API_VALUE(helper_bytes, buf_span(&text)));
}

void side_report_requests(const struct broker_side *side)
{
    list_each (request, side->broker->queue.requests) {
        side_report_request(side, *request);
    }
}

static void wake(struct broker_side *side)
{
    if (!evtimer_pending(side->tick, NULL)) {
        evtimer_add(side->tick, &(struct timeval){.tv_usec = TICK_US});
    }
}

void side_reply(const struct broker_side *side, uint32_t ticket, unsigned status, struct span text)
{
    broker_send(API_ANSWER, API_VALUE(api_answer, side->sandbox, ticket, (uint16_t)status, text));
}

void side_log(const struct broker_side *side, const struct log_entry *entry, const char *revision)
{
    broker_send(API_LOG, API_VALUE(api_record, side->sandbox, NULL, revision, .entry = *entry));
}

static void refuse_held(const struct broker_side *side, uint32_t ticket, const char *reason)
{
    side_reply(side, ticket, 403, span_of(reason));
}

static void release(const struct broker_side *side, uint32_t ticket, const struct request *request)
{
    AUTO_ARENA struct arena arena = {0};
    refuse_held(side, ticket,
                request->status == REQUEST_DENIED
                    ? arena_printf(&arena, "the person denied it%s%s", request->answer ? ": " : "",
                                   request->answer ? request->answer : "")
                : request->status == REQUEST_UNFOLDED
                    ? UNFOLDED_WORDS
                    : "no rule allows it, and nobody is there to ask");
}

/* The gateway itself lets go of a call that is allowed now. */
static void dismiss_waiters(struct broker_side *side)
{
    int64_t now_ms = clock_monotonic_ms();
    size_t kept = 0;
    list_each (waiter, side->waiters) {
        bool open = request_is_open(waiter->request);
        bool late =
            open && now_ms >= waiter->deadline_ms && (waiter->is_question || !side->watched);
        if (waiter->is_question && (late || !open)) {
            side_answer_wait(side, waiter);
        } else if (late || request_is_rejected(waiter->request)) {
            release(side, waiter->ticket, waiter->request);
            side->abandoned |= late;
        } else if (open) {
            side->waiters.items[kept++] = *waiter;
        }
    }
    side->unsaved |= kept < side->waiters.len;
    side->waiters.len = kept;
}

void side_flush(struct broker_side *side)
{
    side_report_requests(side);
    dismiss_waiters(side);
    if (side->unsaved) {
        save(side);
    }
}

static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct broker_side *side = context;
    side_flush(side);
    if (notifier_tick(&side->broker->notifier) || side->waiters.len > 0) {
        wake(side);
    }
}

void side_hold(struct broker_side *side, struct waiter waiter)
{
    /* A sound gateway has fewer tickets than this. */
    if (side->waiters.len < WAITERS_MAX) {
        list_add(side->broker->queue.arena, side->waiters, waiter);
    }
    side->unsaved = true;
    wake(side);
}

bool side_makes_needless(const struct broker_side *side, const struct host_rule *rule)
{
    return draft_is_needless(side->policy, rule, NEEDLESS_BUDGET);
}

static void name_keys(const struct broker_side *side, struct arena *arena, struct request *request)
{
    struct endpoint endpoint = {request->rule.host, request->rule.ports.items[0]};
    struct strings sent = {0};
    struct strings withheld = {0};
    list_each (key, side->policy->keys) {
        if (key_has_endpoint(key, endpoint)) {
            bool goes = draft_sends_key(&request->rule, key, NEEDLESS_BUDGET);
            strings_add(arena, goes ? &sent : &withheld, key->env);
        }
    }
    strings_sort(&sent);
    strings_sort(&withheld);
    request->key = sent.len > 0 ? strings_join(arena, &sent, ", ") : NULL;
    request->withheld_key = withheld.len > 0 ? strings_join(arena, &withheld, ", ") : NULL;
}

struct request *side_submit(struct broker_side *side, struct request *wanted, bool urgent)
{
    struct request_queue *queue = &side->broker->queue;
    wanted->for_commands = side->agents != NULL;
    size_t before = queue->requests.len;
    struct request *request = queue_submit(queue, wanted);
    bool is_new = queue->requests.len > before;
    /* A wider one may have come with it, and may reach a key's routes where it does not. */
    for (size_t i = before; i < queue->requests.len; i++) {
        name_keys(side, queue->arena, queue->requests.items[i]);
    }
    side->unsaved = true;
    if (is_new) {
        save(side); /* at once, so that its id can be answered as soon as anyone knows it */
    }
    if (request && request_is_open(request) && (is_new || (urgent && !request->awaited))) {
        request->awaited |= urgent;
        notifier_note(&side->broker->notifier, request_listed(request), urgent);
    }
    if (is_new) {
        side_report_requests(side);
    }
    wake(side);
    return request;
}

static void remember(struct broker_side *side, const struct refused_call *call,
                     const struct request *request)
{
    AUTO_ARENA struct arena arena = {0};
    side->denials = side->denials ? side->denials : json_array();
    json_array_insert_new(
        side->denials, 0,
        json_pack(
            "{ss so so so so ss* so* so so ss?}", "time", log_time(&arena, clock_now_ms()), "host",
            json_text(call->host), "port", call->port ? json_integer(call->port) : json_null(),
            "method", json_text(call->method), "path", json_text(call->path), "protocol",
            message_words[call->message], "operation",
            call->operation ? json_text(call->operation) : NULL, "binary", json_text(call->program),
            "reason", json_text(call->reason), "chunk_id", request ? request->id : NULL));
    json_array_remove(side->denials, QUESTION_DENIALS_MAX);
}

void side_take_refusal(struct broker_side *side, const struct record *record)
{
    AUTO_ARENA struct arena arena = {0};
    struct refused_call call = {record->host,
                                record->port,
                                record->method,
                                record->path,
                                record->program,
                                record->reason,
                                .opaque = record->kind == RECORD_CONNECT && record->ticket,
                                record->message,
                                record->operation};
    struct request wanted = {.reason = call.reason, .program = call.program};
    bool drafted = record->kind != RECORD_UDP && record->kind != RECORD_PACKET &&
                   draft_rule(&arena, side->policy, &call, &wanted.rule);
    struct request *request = drafted ? side_submit(side, &wanted, record->ticket != 0) : NULL;
    remember(side, &call, request);
    /* Rules that are on their way may let it go. */
    if (!record->ticket || (!drafted && side->changes != side->changes_taken)) {
        return;
    }
    if (!request) {
        refuse_held(side, record->ticket,
                    drafted ? "no rule allows it, and too many requests wait for the person" : "");
    } else if (request->status == REQUEST_DENIED || (side->abandoned && !side->watched)) {
        release(side, record->ticket, request);
    } else {
        int64_t deadline_ms = notifier_reaches_person(&side->broker->notifier)
                                  ? INT64_MAX
                                  : clock_monotonic_ms() + UNATTENDED_HOLD_MS;
        side_hold(side, (struct waiter){record->ticket, request, false, deadline_ms});
    }
}

void side_forget(struct broker_side *side, uint32_t ticket)
{
    list_each (waiter, side->waiters) {
        if (waiter->ticket == ticket) {
            *waiter = side->waiters.items[--side->waiters.len];
            side->unsaved = true;
            return;
        }
    }
}

void side_open(struct broker_side *side, struct broker *broker, uint8_t sandbox)
{
    *side = (struct broker_side){broker, sandbox, .agents = sandbox > 0 ? broker->sides : NULL};
    if (side->agents) {
        side->agents->commands = side;
    }
    side->first = side->written = side->base = side->policy =
        side->agents ? broker->setup.policy.commands : &broker->setup.policy;
    side->tick = evtimer_new(broker->events, on_tick, side);
}

void side_close(struct broker_side *side)
{
    if (side->unsaved || side->waiters.len > 0) {
        side->waiters.len = 0;
        save(side);
    }
}
