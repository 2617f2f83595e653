/* Judges a request and rewrites it for the host. Runs in the gateway, on heads that the sandbox
 * wrote. This is the only place where a real key is put into anything. */
#include "gateway/request.h"

#include "policy/urlpath.h"

static const char *const credential_fields[] = {"authorization", "x-api-key", "cookie"};
/* Frameworks act on these in place of the real method and path. */
static const char *const method_fields[] = {"x-http-method-override", "x-http-method",
                                            "x-method-override"};
static const char *const path_fields[] = {"x-original-url", "x-rewrite-url"};

/* CGI-style servers take an underscore in a field's name for a hyphen. */
static bool is_named(struct span name, const char *const *names, size_t count)
{
    char folded[32];
    if (!span_copy(name, folded, sizeof folded)) {
        return false;
    }
    for (char *c = folded; (c = strchr(c, '_'));) {
        *c = '-';
    }
    while (count > 0 && strcasecmp(folded, names[count - 1]) != 0) {
        count--;
    }
    return count > 0;
}

static struct access_request access_of(const struct request *request)
{
    const struct destination *to = &request->destination;
    return (struct access_request){
        {to->site->name, to->port}, request->method, .path = buf_span(&request->path)};
}

static bool names_destination(struct span authority, const struct destination *to)
{
    struct span host;
    struct hostname name;
    uint16_t port = to->port;
    return authority_split(authority, &host, &port) && hostname_parse(host, &name) &&
           port == to->port && str_equal(name.text, to->site->name);
}

static bool is_path_byte(uint8_t c)
{
    return c != '?';
}

/* Sets the request's path, and gives the query with its '?'. */
static bool read_target(struct request *request, const struct http_head *head,
                        struct span *out_query, struct refusal *out_refusal)
{
    const struct destination *to = &request->destination;
    struct url url = {.secure = to->secure, .rest = head->target};
    bool absolute = !span_starts(head->target, "/") && url_split(head->target, &url);
    struct reader rest = reader_of(url.rest);
    struct span path = read_while(&rest, is_path_byte);
    const char *problem =
        urlpath_canonicalise(absolute && path.len == 0 ? span_of("/") : path, &request->path);
    struct span host = {0};
    size_t hosts = http_find(head, "host", &host);
    if (!problem && (hosts > 1 || (hosts == 0 && !head->old_version))) {
        problem = "there must be exactly one Host field";
    }
    if (problem) {
        *out_refusal = refusal_of_malformed(400, problem);
        return false;
    }
    if ((hosts == 1 && !names_destination(host, to)) || url.secure != to->secure ||
        (absolute && (url.userinfo.len > 0 || !names_destination(url.authority, to)))) {
        *out_refusal = (struct refusal){
            .status = 403,
            .error = "policy_denied",
            .reason = "Host does not name the host and port that were connected to",
            .next_step = "Look up and connect to the host that the request is for.",
            .rule = NO_RULE,
        };
        return false;
    }
    *out_query = rest.rest;
    return true;
}

static struct decision judge_with_overrides(const struct policy *policy,
                                            const struct request *request,
                                            const struct http_head *head)
{
    struct access_request access = access_of(request);
    struct decision decision = judge_request(policy, &access);
    for (size_t i = 0; decision.verdict == VERDICT_ALLOW && i < head->field_count; i++) {
        char method[METHOD_MAX + 1] = "";
        if (!is_named(head->fields[i].name, method_fields, ARRAY_LEN(method_fields))) {
            continue;
        }
        if (!span_copy(head->fields[i].value, method, sizeof method) ||
            method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")] != '\0') {
            return (struct decision){VERDICT_DENY, CAUSE_UNLISTED_ROUTE, NO_RULE};
        }
        access.method = method;
        decision = judge_request(policy, &access);
    }
    return decision;
}

static struct refusal refusal_of_decision(struct decision decision)
{
    if (decision.cause == CAUSE_AMBIGUOUS_PATH) {
        return refusal_of_malformed(400, cause_words(decision.cause));
    }
    bool unlisted = decision.rule == NO_RULE;
    return (struct refusal){
        .status = 403,
        .error = "policy_denied",
        .reason = cause_words(decision.cause),
        .next_step = unlisted ? "Ask the person who runs this sandbox to add missing_rule under "
                                "hosts in its ringfort policy. Retrying will not help."
                              : "The sandbox's policy forbids this on purpose. Do the work "
                                "another way, or tell the person who runs the sandbox.",
        .names_missing_rule = unlisted,
        .rule = decision.rule,
    };
}

static bool is_keyed_host(const struct gateway *gateway, const struct request *request)
{
    list_each (key, gateway->keys) {
        if (key_has_endpoint(key->binding, access_of(request).endpoint)) {
            return true;
        }
    }
    return false;
}

/* On a host that has a key, the only credential that leaves is that key, on the routes it is
 * bound to. An agent cannot send the project to an account of its own there. */
static void add_credential(const struct gateway *gateway, const struct request *request,
                           const struct http_field *field, struct buf *out)
{
    struct access_request access = access_of(request);
    list_each (key, gateway->keys) {
        if (request->destination.secure && key->binding->header &&
            span_is_nocase(field->name, key->binding->header) &&
            span_is(field->value, key->binding->placeholder) && key_covers(key->binding, &access)) {
            http_add_field(out, field->name, span_of(key->value));
        }
    }
}

static void write_head(const struct gateway *gateway, const struct request *request,
                       const struct http_head *head, struct span query, struct buf *out)
{
    const struct destination *to = &request->destination;
    buf_add(out, head->method);
    buf_add_u8(out, ' ');
    buf_add(out, buf_span(&request->path));
    buf_add(out, query);
    buf_printf(out, " HTTP/1.1\r\nHost: %s", to->site->name);
    if (to->port != (to->secure ? 443 : 80)) {
        buf_printf(out, ":%u", to->port);
    }
    buf_add_text(out, "\r\n");
    bool keyed = is_keyed_host(gateway, request);
    for (size_t i = 0; i < head->field_count; i++) {
        const struct http_field *field = &head->fields[i];
        if (http_is_hop_field(field->name) || span_is_nocase(field->name, "host") ||
            is_named(field->name, path_fields, ARRAY_LEN(path_fields))) {
            continue;
        }
        if (keyed && is_named(field->name, credential_fields, ARRAY_LEN(credential_fields))) {
            add_credential(gateway, request, field, out);
        } else {
            http_add_field(out, field->name, field->value);
        }
    }
    if (head->framing == FRAMING_CHUNKED) {
        buf_add_text(out, "Transfer-Encoding: chunked\r\n");
    } else if (head->framing == FRAMING_LENGTH) {
        buf_printf(out, "Content-Length: %ju\r\n", (uintmax_t)head->length);
    }
    buf_add_text(out, "\r\n");
}

bool request_admit(struct gateway *gateway, struct request *request, const struct http_head *head,
                   struct buf *out, struct refusal *out_refusal)
{
    best_effort(span_copy(head->method, request->method, sizeof request->method));
    struct span query = {0};
    if (!read_target(request, head, &query, out_refusal)) {
        return false;
    }
    struct decision decision = judge_with_overrides(&gateway->policy, request, head);
    if (decision.verdict != VERDICT_ALLOW) {
        *out_refusal = refusal_of_decision(decision);
        return false;
    }
    /* TRACE would echo the key. Any other upgrade is an offer, and is simply not passed on. */
    if (words_contain(WORDS("CONNECT", "TRACE", "TRACK"), request->method) ||
        http_lists(head, "upgrade", span_of("websocket"))) {
        *out_refusal = (struct refusal){
            .status = 501,
            .error = "not_supported",
            .reason = "WebSocket, CONNECT and TRACE are not carried",
            .next_step = "Use plain HTTP requests.",
            .rule = NO_RULE,
        };
        return false;
    }
    request->rule = decision.rule;
    write_head(gateway, request, head, query, out);
    return true;
}
