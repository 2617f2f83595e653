/* What policy.local answers. Runs in the broker; the sandbox reads all of it, so it holds no
 * host path and nothing of a key. */
#include "broker/broker.h"

#include "lib/base/builtin.h"
#include "lib/base/clock.h"
#include "lib/policy/hostname.h"

#define NOBODY_TOLD "nobody could be told of it; the person will see it when the run ends"

static void reply(const struct broker_side *side, uint32_t ticket, unsigned status, json_t *taken)
{
    AUTO_JSON json_t *json = taken;
    AUTO_BUF struct buf text = {0};
    json_add_to(&text, json, 0);
    buf_add_u8(&text, '\n');
    side_reply(side, ticket, status, buf_span(&text));
}

static json_t *describe_policy(const struct policy *policy)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "version: 1\ndefaults: false\nunlisted: %s\nhosts:\n",
               unlisted_words[policy->unlisted == UNLISTED_ASK]);
    list_each (rule, policy->hosts) {
        buf_printf(&text, "  - %s\n", draft_text(&arena, rule));
    }
    buf_add_text(&text, "deny_hosts:\n");
    list_each (denied, policy->deny_hosts) {
        buf_printf(&text, "  - \"%s\"\n", denied->host);
    }
    return json_pack("{ss ss}", "format", "yaml", "policy_yaml", buf_string(&text));
}

static json_t *describe_denials(const struct broker_side *side, size_t count)
{
    json_t *denials = json_array();
    for (size_t i = 0; i < MIN(count, json_array_size(side->denials)); i++) {
        json_array_append(denials, json_array_get(side->denials, i));
    }
    return json_pack("{so sb}", "denials", denials, "log_available", true);
}

static json_t *describe_request(const struct request *request)
{
    AUTO_ARENA struct arena arena = {0};
    const char *status = request_is_open(request)       ? "pending"
                         : request_is_rejected(request) ? "rejected"
                                                        : "approved";
    return json_pack("{ss ss ss ss ss ss}", "chunk_id", request->id, "status", status, "rule_name",
                     request->rule.host, "rule", draft_text(&arena, &request->rule), "binary",
                     request->program ? request->program : "", "rejection_reason",
                     request->status == REQUEST_UNFOLDED                    ? UNFOLDED_WORDS
                     : request->status == REQUEST_DENIED && request->answer ? request->answer
                                                                            : "");
}

void side_answer_wait(struct broker_side *side, const struct waiter *waiter)
{
    const struct request *request = waiter->request;
    json_t *json = describe_request(request);
    bool open = request_is_open(request);
    json_object_set_new(json, "timed_out", json_boolean(open));
    json_object_set_new(json, "policy_reloaded",
                        json_boolean(!open && !request_is_rejected(request)));
    if (open && !side->watched && !notifier_reaches_person(&side->broker->notifier)) {
        json_object_set_new(json, "note", json_string(NOBODY_TOLD));
    }
    reply(side, waiter->ticket, 200, json);
}

static void answer_status(struct broker_side *side, uint32_t ticket,
                          const struct question *question)
{
    struct request *request = queue_find(&side->broker->queue, question->text);
    struct waiter waiter = {ticket, request, true,
                            clock_monotonic_ms() + (int64_t)question->number * 1000};
    if (!request) {
        reply(side, ticket, 404, json_pack("{ss}", "error", "chunk_not_found"));
    } else if (question->number == 0) {
        reply(side, ticket, 200, describe_request(request));
    } else if (!request_is_open(request)) {
        side_answer_wait(side, &waiter);
    } else {
        if (!request->awaited) {
            notifier_note(&side->broker->notifier, request_listed(request), true);
        }
        request->awaited = true;
        side_hold(side, waiter);
    }
}

/* By way of the policy's own parser, so that it gets every check that a file gets. */
static int parse_proposed(struct arena *arena, const struct proposed_rule *proposal,
                          struct host_rule *out_rule, struct error *err)
{
    struct hostname host;
    if (!hostname_parse_target(span_of(proposal->host), &host)) {
        return error_set(err, -EINVAL, "name one host, with no wildcard, scheme or port");
    }
    AUTO_JSON json_t *json =
        json_pack("{ss si ss* so* so*}", "host", host.text, "port", proposal->port, "access",
                  proposal->access ? host_access_words[proposal->access - 1] : NULL, "allow",
                  proposal->routes.len ? json_texts(&proposal->routes) : NULL, "programs",
                  proposal->programs.len ? json_texts(&proposal->programs) : NULL);
    return draft_parse(arena, json_format(arena, json, 0), "proposal", out_rule, err);
}

static int check_wanted(const struct broker_side *side, const struct host_rule *rule,
                        struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct policy wider = {.arena = &arena, .deny_hosts = side->policy->deny_hosts};
    list_each (held, side->policy->hosts) {
        if (held->deny.len > 0 && hostname_matches(held->host, rule->host)) {
            list_add(&arena, wider.hosts, *held);
        }
    }
    struct host_rule unrestricted = *rule;
    unrestricted.names_programs = false;
    list_add(&arena, wider.hosts, unrestricted);
    enum cause cause = draft_denial(&wider, &unrestricted).cause;
    if (cause_is_denial(cause)) {
        return error_set(err, -EPERM, "%s, which no approval overrides", cause_words(cause));
    }
    if (side_makes_needless(side, rule)) {
        return error_set(
            err, -EEXIST,
            "it would add nothing: the policy allows it already, or denies it on purpose");
    }
    return 0;
}

static const struct request *submit_proposed(struct broker_side *side,
                                             const struct proposed_rule *proposal,
                                             const char *reason, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct request wanted = {.proposed = true,
                             .reason = *reason ? reason : NULL,
                             .explained = *reason,
                             .program =
                                 proposal->programs.len ? proposal->programs.items[0] : NULL};
    if (parse_proposed(&arena, proposal, &wanted.rule, err) < 0 ||
        check_wanted(side, &wanted.rule, err) < 0) {
        return NULL;
    }
    const struct request *request = side_submit(side, &wanted, true);
    if (!request) {
        error_fill(err, -EBUSY, false, "too many requests wait for the person already");
    } else if (request->status == REQUEST_DENIED) {
        error_fill(err, -EPERM, false, "the person has denied it%s%s", request->answer ? ": " : "",
                   request->answer ? request->answer : "");
        return NULL;
    }
    return request;
}

static json_t *take_proposal(struct broker_side *side, const struct question *question)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings ids = {0};
    struct strings reasons = {0};
    list_each (proposal, question->proposals) {
        struct error err = {0};
        const struct request *request = submit_proposed(side, proposal, question->text, &err);
        strings_add(&arena, request ? &ids : &reasons,
                    request ? request->id
                            : arena_printf(&arena, "%s: %s", proposal->host, err.what));
    }
    return json_pack("{ss si si so so}", "status", "submitted", "accepted_chunks", (int)ids.len,
                     "rejected_chunks", (int)reasons.len, "accepted_chunk_ids", json_texts(&ids),
                     "rejection_reasons", json_texts(&reasons));
}

void side_answer(struct broker_side *side, uint32_t ticket, struct span encoded)
{
    AUTO_ARENA struct arena arena = {0};
    struct reader in = reader_of(encoded);
    struct question *question = arena_alloc(&arena, sizeof *question);
    if (!question_decode(&arena, &in, question)) {
        reply(side, ticket, 400, json_pack("{ss}", "error", "bad_request"));
        return;
    }
    switch (question->kind) {
    case QUESTION_POLICY:
        reply(side, ticket, 200, describe_policy(side->policy));
        break;
    case QUESTION_DENIALS:
        reply(side, ticket, 200, describe_denials(side, question->number));
        break;
    case QUESTION_PROPOSE:
        reply(side, ticket, 202, take_proposal(side, question));
        break;
    case QUESTION_STATUS:
        answer_status(side, ticket, question);
        break;
    default:
        reply(side, ticket, 200, json_pack("{ss}", "guide", builtin_file("guide.md").data));
    }
}
