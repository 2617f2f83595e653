/* The gateway's own answers, and the log record of each request. Runs in the gateway. */
#include "gateway/request.h"

#include "policy/emit.h"

#define STATUS_BAD_GATEWAY 502

struct refusal refusal_of_malformed(unsigned status, const char *reason)
{
    return (struct refusal){
        .status = status,
        .error = "bad_request",
        .reason = reason,
        .next_step = "Send well-formed HTTP/1.1 that can be read in only one way.",
        .rule = NO_RULE,
    };
}

struct refusal refusal_of_upstream(const char *reason)
{
    return (struct refusal){
        .status = STATUS_BAD_GATEWAY,
        .error = "upstream_unreachable",
        .reason = reason,
        .next_step = "The policy allows this request; the fault lies with the host or the network.",
        .rule = NO_RULE,
    };
}

struct refusal refusal_of_dial(const struct dial_reply *reply)
{
    if (reply->outcome != DIAL_REFUSED) {
        return refusal_of_upstream(reply->reason);
    }
    bool listable = reply->unlisted_address[0] != '\0';
    return (struct refusal){
        .status = 403,
        .error = "policy_denied",
        .reason = reply->reason,
        .next_step = listable ? "Ask the person who runs this sandbox to add missing_rule under "
                                "hosts in its ringfort policy. Retrying will not help."
                              : "No rule can allow this address.",
        .names_missing_rule = listable,
        .unlisted_address = listable ? reply->unlisted_address : NULL,
        .rule = NO_RULE,
    };
}

void request_record(struct gateway *gateway, struct request *request, const struct refusal *refusal)
{
    bool unreachable = refusal && refusal->status == STATUS_BAD_GATEWAY;
    bool denied = refusal && !unreachable;
    records_add(gateway, &(struct record){
                             .action = denied ? RECORD_DENY : RECORD_ALLOW,
                             .kind = unreachable ? RECORD_UPSTREAM : RECORD_HTTP,
                             .rule = denied ? refusal->rule : request->rule,
                             .port = request->destination.port,
                             .host = request->destination.site->name,
                             .method = request->method,
                             .path = buf_string(&request->path),
                             .reason = refusal ? refusal->reason : cause_words(CAUSE_ALLOWED),
                         });
}

static const char *phrase_of(unsigned status)
{
    switch (status) {
    case 403:
        return "Forbidden";
    case 431:
        return "Request Header Fields Too Large";
    case 501:
        return "Not Implemented";
    case STATUS_BAD_GATEWAY:
        return "Bad Gateway";
    default:
        return "Bad Request";
    }
}

static json_t *missing_rule(const struct request *request, const struct refusal *refusal)
{
    if (!refusal->names_missing_rule) {
        return json_null();
    }
    const struct destination *to = &request->destination;
    struct access_request access = {
        {to->site->name, to->port}, request->method, .path = buf_span(&request->path)};
    AUTO_BUF struct buf text = {0};
    policy_suggest_rule(&access, refusal->unlisted_address, &text);
    return json_text(buf_string(&text));
}

void request_refuse(struct gateway *gateway, struct request *request, const struct refusal *refusal,
                    bool closing, struct buf *out)
{
    request_record(gateway, request, refusal);
    AUTO_JSON json_t *json = json_pack(
        "{ss so ss si ss so so ss}", "error", refusal->error, "reason", json_text(refusal->reason),
        "host", request->destination.site->name, "port", request->destination.port, "method",
        request->method, "path", json_text(buf_string(&request->path)), "missing_rule",
        missing_rule(request, refusal), "next_step", refusal->next_step);
    AUTO_BUF struct buf body = {0};
    json_add_to(&body, json, 0);
    buf_add_u8(&body, '\n');
    buf_printf(out,
               "HTTP/1.1 %u %s\r\nContent-Type: application/json\r\nX-Proxy-Error: %s\r\n"
               "Cache-Control: no-store\r\nContent-Length: %zu\r\nConnection: %s\r\n\r\n",
               refusal->status, phrase_of(refusal->status), refusal->error, body.len,
               closing ? "close" : "keep-alive");
    if (!str_equal(request->method, "HEAD")) {
        buf_add(out, buf_span(&body));
    }
}
