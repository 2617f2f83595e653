/* The gateway's own answers, and the log record of each stream. Runs in the gateway. */
#include "gateway/stream.h"

#include "gateway/signing.h"
#include "lib/prove/draft.h"

#define ASK_FOR_IT                                                                      \
    "Retrying will not help until the person who runs this sandbox allows it. Ask for " \
    "missing_rule, with a reason, at http://" LOCAL_HOST "/v1/proposals, or tell the person."

#define ASK_THE_TEAM                                                                           \
    "The team's gateway refused this. Nothing on this machine can allow it: that takes a new " \
    "revision of the team's policy. Tell the person who runs this sandbox."

struct gateway_refusal refusal_of_malformed(unsigned status, const char *reason)
{
    return (struct gateway_refusal){
        .status = status,
        .error = "bad_request",
        .reason = reason,
        .next_step = "Send well-formed HTTP that can be read in only one way. Any other protocol "
                     "needs a rule with access: tcp.",
        .decision.rule = NO_RULE,
    };
}

struct gateway_refusal refusal_of_decision(struct decision decision)
{
    if (decision.cause == CAUSE_AMBIGUOUS_PATH) {
        return refusal_of_malformed(400, cause_words(decision.cause));
    }
    return (struct gateway_refusal){
        .status = 403,
        .error = "policy_denied",
        .reason = cause_words(decision.cause),
        .next_step = decision.rule == NO_RULE
                         ? ASK_FOR_IT
                         : "The sandbox's policy forbids this on purpose. Do the work another way, "
                           "or tell the person who runs the sandbox.",
        .names_missing_rule = decision.rule == NO_RULE,
        .judged = true,
        .decision = decision,
    };
}

struct gateway_refusal refusal_of_upstream(const char *reason)
{
    return (struct gateway_refusal){
        .status = STATUS_BAD_GATEWAY,
        .error = "upstream_unreachable",
        .reason = reason,
        .next_step = "The policy allows this request; the fault lies with the host or the network.",
        .decision.rule = NO_RULE,
    };
}

struct gateway_refusal refusal_of_client_certificate(void)
{
    struct gateway_refusal refusal = refusal_of_upstream(
        "the host asked for a client certificate, which cannot pass where requests are inspected; "
        "if it needs one, give it access: tcp in the policy");
    refusal.next_step = "Ask the person who runs this sandbox for a rule with access: tcp for this "
                        "host and port, and for read access to the certificate and its key.";
    return refusal;
}

struct gateway_refusal refusal_of_dial(const struct dial_reply *reply)
{
    if (reply->outcome != DIAL_REFUSED) {
        return refusal_of_upstream(reply->reason);
    }
    bool listable = reply->unlisted_address[0] != '\0';
    return (struct gateway_refusal){
        .status = 403,
        .error = "policy_denied",
        .reason = reply->reason,
        .next_step = listable ? ASK_FOR_IT : "No rule can allow this address.",
        .names_missing_rule = listable,
        .judged = true,
        .decision = {VERDICT_DENY, listable ? CAUSE_PRIVATE_ADDRESS : CAUSE_FORBIDDEN_ADDRESS,
                     NO_RULE},
        .unlisted_address = listable ? reply->unlisted_address : NULL,
    };
}

struct gateway_refusal refusal_of_overload(void)
{
    return (struct gateway_refusal){
        .status = 503,
        .error = "too_many_connections",
        .reason = "too many connections or requests are open",
        .next_step = "Close some, and try again.",
        .decision.rule = NO_RULE,
    };
}

struct gateway_refusal refusal_of_length(const char *what, size_t limit, struct buf *out_reason)
{
    buf_printf(out_reason, "%s is longer than %zu MiB, which is all that the gateway reads", what,
               limit / MIB);
    return (struct gateway_refusal){
        .status = 413,
        .error = "too_large",
        .reason = buf_string(out_reason),
        .next_step = "Send it in smaller parts.",
        .decision.rule = NO_RULE,
    };
}

void stream_record(struct stream *stream, const struct gateway_refusal *refusal)
{
    if (!refusal && stream->recorded) {
        return;
    }
    stream->recorded = !stream->ticket.gateway;
    if (stream->gateway->managed && !machine_auth_may_record(stream)) {
        return;
    }
    bool unreachable = refusal && refusal->status == STATUS_BAD_GATEWAY;
    bool denied = refusal && !unreachable;
    struct access_request access = request_access(stream);
    const char *reason = refusal ? refusal->reason : cause_words(CAUSE_ALLOWED);
    if (stream->kind == STREAM_TUNNEL && reason == cause_words(CAUSE_UNLISTED_ROUTE)) {
        reason = "no rule gives this host access: tcp";
    }
    records_add(stream->gateway,
                &(struct record){
                    .action = denied ? RECORD_DENY : RECORD_ALLOW,
                    .kind = unreachable                     ? RECORD_UPSTREAM
                            : stream->kind == STREAM_TUNNEL ? RECORD_CONNECT
                                                            : RECORD_HTTP,
                    .rule = denied ? refusal->decision.rule : stream->rule,
                    .port = stream->to.port,
                    .host = stream->to.host.text,
                    .method = access.method,
                    .path = buf_string(&stream->path),
                    .reason = reason,
                    .program = access.caller.len ? access.caller.items[0]
                                                 : team_machine_name(stream->machine),
                    .judged = denied && refusal->judged,
                    .cause = denied ? refusal->decision.cause : CAUSE_ALLOWED,
                    .address = denied ? refusal->unlisted_address : NULL,
                    .ticket = stream->ticket.gateway ? stream->ticket.id : 0,
                    .message = access.message,
                    .operation = messages_operations(stream),
                });
}

const char *status_phrase(unsigned status)
{
    static const struct {
        unsigned status;
        const char *phrase;
    } phrases[] = {
        {200, "OK"},
        {202, "Accepted"},
        {400, "Bad Request"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {408, "Request Timeout"},
        {413, "Content Too Large"},
        {431, "Request Header Fields Too Large"},
        {501, "Not Implemented"},
        {STATUS_BAD_GATEWAY, "Bad Gateway"},
        {503, "Service Unavailable"},
    };
    for (size_t i = 0; i < ARRAY_LEN(phrases); i++) {
        if (phrases[i].status == status) {
            return phrases[i].phrase;
        }
    }
    return "";
}

static json_t *missing_rule(const struct gateway_refusal *refusal, const struct stream *stream,
                            const char *path)
{
    AUTO_ARENA struct arena arena = {0};
    struct access_request access = request_access(stream);
    struct refused_call call = {stream->to.host.text,
                                stream->to.port,
                                access.method,
                                access.method ? path : NULL,
                                access.caller.len ? access.caller.items[0] : NULL,
                                .reason = refusal->reason,
                                .message = access.message,
                                .operation = messages_operations(stream)};
    struct host_rule rule;
    return refusal->names_missing_rule && draft_rule(&arena, &stream->gateway->policy, &call, &rule)
               ? json_text(draft_text(&arena, &rule))
               : json_null();
}

void refusal_write(const struct gateway_refusal *refusal, const struct stream *stream,
                   struct message_reply *out_reply)
{
    struct access_request access = request_access(stream);
    AUTO_FREE char *path = strndup(access.path.data, access.path.len);
    bool is_teams = stream->gateway->managed && refusal->judged;
    AUTO_JSON json_t *json =
        json_pack("{ss so ss si ss so so ss}", "error", refusal->error, "reason",
                  json_text(refusal->reason), "host", stream->to.host.text, "port", stream->to.port,
                  "method", access.method ? access.method : stream->method, "path", json_text(path),
                  "missing_rule", missing_rule(refusal, stream, path), "next_step",
                  is_teams ? ASK_THE_TEAM : refusal->next_step);
    if (messages_operations(stream)) {
        json_object_set_new(json, "operation", json_text(messages_operations(stream)));
    }
    if (!messages_refuse(stream, refusal, json, out_reply) &&
        !signing_refuse(stream, refusal, json, out_reply)) {
        out_reply->status = refusal->status;
        out_reply->content_type = "application/json";
        json_add_to(&out_reply->body, json, 0);
        buf_add_u8(&out_reply->body, '\n');
    }
}
