/* Changes the network rules of a running sandbox. Runs in the broker, on the word of the
 * person's own commands. Every change passes the boundary, and is logged. */
#include "broker/broker.h"

#include "lib/policy/emit.h"
#include "plan/layers/consent.h"
#include "plan/push/push.h"

/* The queue has the last word on an approval that it knows. */
static bool is_in_queue(const struct request_queue *queue, const struct host_rule *rule)
{
    const char *id = consent_id_in(rule->origin, ORIGIN_APPROVED);
    id = id ? id : consent_id_in(rule->origin, ORIGIN_SAVED);
    return id && queue_find(queue, id);
}

static bool is_ours(const struct broker_side *side, const struct request *request)
{
    return request->for_commands == (side->agents != NULL);
}

struct policy *side_compose(const struct broker_side *side, const struct policy *base)
{
    const struct request_queue *queue = &side->broker->queue;
    struct policy *policy = arena_alloc(queue->arena, sizeof *policy);
    *policy = *base;
    policy->mcp.len = 0; /* no approval or reload changes those */
    policy->hosts.len = 0;
    list_reserve(queue->arena, policy->hosts, base->hosts.len + queue->requests.len);
    list_each (rule, base->hosts) {
        if (!is_in_queue(queue, rule)) {
            list_add(queue->arena, policy->hosts, *rule);
        }
    }
    list_each (request, queue->requests) {
        if (request_is_granted(*request) && is_ours(side, *request)) {
            struct host_rule rule = (*request)->rule;
            rule.origin =
                consent_origin(queue->arena, (*request)->id, (*request)->status != REQUEST_SAVED);
            list_add(queue->arena, policy->hosts, rule);
        }
    }
    return policy;
}

/* What a denial covers adds nothing either, but it is not allowed. */
static bool is_allowed(const struct broker_side *side, const struct request *request)
{
    struct error ignored;
    return (request_is_granted_above(request) || side_makes_needless(side, &request->rule)) &&
           request_check_approval(request, side->policy, NULL, &ignored) == 0;
}

/* Sends the rules in force. One that would have kept the token of `push` from a path at the start
 * does so now. */
static void send_rules(const struct broker_side *side, struct policy before)
{
    AUTO_ARENA struct arena arena = {0};
    struct policy policy = *side->policy;
    struct strings said = push_withhold_token(&arena, &before);
    struct strings notices = push_withhold_token(&arena, &policy);
    list_each (notice, notices) {
        if (!strings_contain(&said, *notice)) {
            broker_say(false, *notice);
        }
    }
    broker_send(API_SET_RULES, API_VALUE(api_rules, side->sandbox, policy));
}

const char *side_revision(const struct broker_side *side, struct arena *arena)
{
    struct policy policy = *side->policy;
    push_withhold_token(arena, &policy);
    return policy_revision(&policy, arena);
}

void side_enforce(struct broker_side *side, const struct policy *policy,
                  const struct request *changed)
{
    const struct request_queue *queue = &side->broker->queue;
    bool only_wider = changed && request_is_granted(changed);
    const struct policy *before = side->policy;
    side->policy = policy;
    side->unsaved = true;
    side->changes++;
    side_report_requests(side); /* an answer comes before the calls that it lets go */
    send_rules(side, *before);
    /* From the last, so that a wider one is decided before those that were folded into it. */
    for (size_t i = queue->requests.len; i-- > 0;) {
        struct request *request = queue->requests.items[i];
        bool in_doubt = request_is_open(request) ||
                        (request->status == REQUEST_ALLOWED && !only_wider) ||
                        (request->status == REQUEST_DENIED && request_is_granted_above(request));
        if (!in_doubt || !is_ours(side, request) ||
            (changed && !str_equal(changed->rule.host, request->rule.host))) {
            continue;
        }
        if (is_allowed(side, request)) {
            request->status = REQUEST_ALLOWED;
        } else if (request->status != REQUEST_DENIED) {
            request_reopen(request);
        }
    }
}

static int approve(struct broker_side *side, struct request *request, bool save, struct error *err)
{
    struct broker *broker = side->broker;
    enum request_status before = request->status;
    if (request_check_standing(request, err) < 0) {
        return error_code(err);
    }
    request->status = save || before == REQUEST_SAVED ? REQUEST_SAVED : REQUEST_APPROVED;
    const struct policy *policy = side_compose(side, side->base);
    if (request_check_approval(request, policy, &broker->setup.boundary, err) < 0 ||
        (save && broker_helper_call(
                     &broker->helper, HELPER_SAVE_APPROVAL,
                     API_VALUE(approval, request->id, false, request->rule, request->for_commands),
                     NULL, API_NOTHING, err) < 0)) {
        request->status = before;
        return error_code(err);
    }
    side_enforce(side, policy, request);
    return 0;
}

/* Taking access away needs no boundary's leave. */
static int deny(struct broker_side *side, struct request *request, const char *reason,
                struct error *err)
{
    struct broker *broker = side->broker;
    bool granted = request_is_granted(request);
    if (request_check_denial(request, err) < 0 ||
        (request->status == REQUEST_SAVED &&
         broker_helper_call(&broker->helper, HELPER_DROP_APPROVAL,
                            (struct api_value){&text_schema, (void *)&request->id}, NULL,
                            API_NOTHING, err) < 0)) {
        return error_code(err);
    }
    queue_deny(&broker->queue, request, reason);
    if (granted) {
        side_enforce(side, side_compose(side, side->base), request);
    }
    return 0;
}

/* `text` is the id, and then perhaps a space and a reason. */
static int decide(struct broker_side *side, enum broker_operation operation, const char *text,
                  struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    size_t id_len = strcspn(text, " ");
    struct request *request = queue_find(&side->broker->queue, arena_strndup(&arena, text, id_len));
    if (!request) {
        return error_set(err, -ENOENT, "that request belongs to an earlier run");
    }
    side = request->for_commands && side->commands ? side->commands : side;
    int r = operation == BROKER_DENY
                ? deny(side, request, &text[id_len + (text[id_len] != '\0')], err)
                : approve(side, request, operation == BROKER_APPROVE_AND_SAVE, err);
    struct log_entry entry = request_log_entry(&arena, request, true, r < 0 ? err : NULL);
    side_log(&side->broker->sides[0], &entry, side_revision(side, &arena));
    side->unsaved = true;
    return r;
}

static size_t count_missing(struct arena *arena, const struct policy *policy,
                            const struct policy *other)
{
    struct strings texts = {0};
    list_each (rule, other->hosts) {
        strings_add(arena, &texts, draft_text(arena, rule));
    }
    list_each (denied, other->deny_hosts) {
        strings_add(arena, &texts, denied->host);
    }
    strings_sort(&texts);
    size_t count = 0;
    list_each (rule, policy->hosts) {
        count += !strings_contain_sorted(&texts, draft_text(arena, rule));
    }
    list_each (denied, policy->deny_hosts) {
        count += !strings_contain_sorted(&texts, denied->host);
    }
    return count;
}

const char *side_describe_change(struct arena *arena, const struct policy *before,
                                 const struct policy *after)
{
    size_t added = count_missing(arena, after, before);
    size_t removed = count_missing(arena, before, after);
    bool asks = after->unlisted == UNLISTED_ASK;
    const char *unlisted = asks == (before->unlisted == UNLISTED_ASK)
                               ? ""
                               : arena_printf(arena, "; unlisted: %s", unlisted_words[asks]);
    return added + removed == 0 && !*unlisted
               ? "the network rules have not changed"
               : arena_printf(arena, "%zu network rule%s added and %zu removed%s", added,
                              plural(added), removed, unlisted);
}

/* The answer's first line says what is in force; each further one names a part that is not. */
static int reload(struct broker_side *side, struct buf *out_answer, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf waiting = {0};
    struct broker *broker = side->broker;
    struct policy *base = arena_alloc(broker->queue.arena, sizeof *base);
    int r = side_read_again(side, base, &waiting, err);
    const struct policy *policy = r < 0 ? NULL : side_compose(side, base);
    r = r < 0 ? r : boundary_check(&broker->setup.boundary, policy, err);
    const char *outcome = r < 0 ? err->what : side_describe_change(&arena, side->policy, policy);
    if (r >= 0) {
        side->written = side->base = base;
        side_enforce(side, policy, NULL);
        buf_printf(out_answer, "%s\n%s", outcome, buf_string(&waiting));
    }
    side_log(&broker->sides[0], &(struct log_entry){r >= 0, "reload", .reason = outcome},
             side_revision(side, &arena));
    return r;
}

static int reload_both(struct broker_side *side, struct buf *out_answer, struct error *err)
{
    AUTO_BUF struct buf agents = {0};
    AUTO_BUF struct buf commands = {0};
    if (reload(side, &agents, err) < 0) {
        return error_code(err);
    }
    if (reload(side->commands, &commands, err) < 0) {
        error_prefix(err, "only the agent's rules were reloaded; for commands");
        return error_code(err);
    }
    struct reader in = reader_of(buf_span(&agents));
    struct span outcome = {0};
    best_effort(read_until(&in, '\n', &outcome));
    buf_printf(out_answer, "%.*s; for commands, %s%.*s", SPAN_ARGS(outcome), buf_string(&commands),
               SPAN_ARGS(in.rest));
    return 0;
}

int side_run_operation(struct broker_side *side, enum broker_operation operation, const char *text,
                       struct buf *out_answer, struct error *err)
{
    int r = 0;
    if (operation == BROKER_REQUESTS) {
        side->watched = true;
        if (side->commands) {
            side->commands->watched = true;
        }
    } else if (operation == BROKER_CONFIRM) {
        r = side->changes != side->changes_taken ||
                    (side->commands && side->commands->changes != side->commands->changes_taken)
                ? error_set(err, -EINPROGRESS, "the gateway has not taken the new rules yet")
                : 0;
    } else if (operation == BROKER_RELOAD) {
        r = side->commands ? reload_both(side, out_answer, err) : reload(side, out_answer, err);
    } else {
        r = decide(side, operation, text, err);
    }
    for (struct broker_side *at = side; at; at = at->commands) {
        side_flush(at);
    }
    return r;
}
