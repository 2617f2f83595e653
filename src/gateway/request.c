/* Reads a request's head into what is judged and forwarded. Runs in the gateway, on heads that the
 * sandbox wrote. */
#include "gateway/stream.h"

#include "lib/policy/urlpath.h"

static uint16_t usual_port(bool secure)
{
    return secure ? HTTPS_PORT : 80;
}

void request_add_authority(const struct stream *stream, struct buf *out)
{
    const struct destination *to = &stream->to;
    authority_add(out, to->host.text, to->port == usual_port(to->secure) ? 0 : to->port);
}

bool request_remove_field(struct stream *stream, const char *name)
{
    struct buf *fields = &stream->request.fields;
    struct span value;
    if (message_find_field(buf_span(fields), name, &value) == 0) {
        return false;
    }
    AUTO_BUF struct buf kept = {0};
    struct reader lines = reader_of(buf_span(fields));
    for (struct http_field field; http_read_field(&lines, &field);) {
        if (!http_name_is(field.name, name)) {
            http_add_field(&kept, field.name, field.value);
        }
    }
    buf_truncate(fields, 0);
    buf_move(fields, &kept);
    return true;
}

/* Without a port in the text, the destination keeps its own. */
static bool read_authority(struct span text, struct destination *to)
{
    struct span host;
    return authority_split(text, &host, &to->port) && hostname_parse_target(host, &to->host);
}

static bool names_destination(struct span authority, const struct destination *to)
{
    struct destination named = {.port = to->port};
    return read_authority(authority, &named) && named.port == to->port &&
           str_equal(named.host.text, to->host.text);
}

static bool is_path_byte(uint8_t c)
{
    return c != '?';
}

/* At the proxy listener, where the target says where to go. */
static const char *read_destination(struct stream *stream, const struct http_head *head)
{
    struct url url = {.authority = head->target};
    bool connects = span_is(head->method, "CONNECT");
    if (!connects && !url_split(head->target, &url)) {
        return "a request to the proxy must give a whole http:// or https:// URL";
    }
    struct destination to = {.port = connects ? 0 : usual_port(url.secure), .secure = url.secure};
    if (!read_authority(url.authority, &to) || to.port == 0) {
        return "the target is not a host and a port";
    }
    stream->to = to;
    stream->kind = connects ? STREAM_TUNNEL : STREAM_HTTP;
    return NULL;
}

/* At a managed gateway, where Host says it. Only TLS leads on from there, and no tunnel. */
static const char *read_managed_destination(struct stream *stream, const struct http_head *head)
{
    struct destination to = {.port = HTTPS_PORT, .secure = true};
    struct span host = {0};
    if (http_find(head, "host", &host) != 1 || !read_authority(host, &to)) {
        return "Host must name the host that the request is for";
    }
    stream->to = to;
    return NULL;
}

static bool read_target(struct stream *stream, const struct http_head *head,
                        struct gateway_refusal *out_refusal)
{
    const struct destination *to = &stream->to;
    struct url url = {.secure = to->secure, .rest = head->target};
    bool absolute = !span_starts(head->target, "/") && url_split(head->target, &url);
    struct reader rest = reader_of(url.rest);
    struct span path = read_while(&rest, is_path_byte);
    const char *problem =
        urlpath_canonicalise(absolute && path.len == 0 ? span_of("/") : path, &stream->path);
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
        *out_refusal = (struct gateway_refusal){
            .status = 403,
            .error = "policy_denied",
            .reason = "Host does not name the host and port that were connected to",
            .next_step = "Look up and connect to the host that the request is for.",
            .decision.rule = NO_RULE,
        };
        return false;
    }
    if (!span_equal(path, buf_span(&stream->path))) {
        AUTO_BUF struct buf read = {0};
        stream->had_dot_segments = !urlpath_read(path, 0, &read);
    }
    buf_add(&stream->query, rest.rest);
    return true;
}

static bool is_capital(uint8_t c)
{
    return c >= 'A' && c <= 'Z';
}

static const char *read_fields(struct stream *stream, const struct http_head *head)
{
    buf_room(&stream->request.fields, KIB / 2);
    for (size_t i = 0; i < head->field_count; i++) {
        const struct http_field *field = &head->fields[i];
        enum field_kind kind = http_field_kind(field->name);
        if (kind == FIELD_METHOD) {
            if (field->value.len > METHOD_MAX || !span_all(field->value, is_capital)) {
                return "a method override is not a method in capitals";
            }
            buf_add(&stream->other_methods, field->value);
            buf_add_u8(&stream->other_methods, 0);
        }
        if (kind != FIELD_HOP && kind != FIELD_HOST && kind != FIELD_PATH) {
            http_add_field(&stream->request.fields, field->name, field->value);
        }
    }
    stream->request.framing = head->framing;
    stream->request.length = head->length;
    stream->takes_trailers = http_lists(head, "te", span_of("trailers"));
    /* Any other upgrade is an offer, and is simply not passed on. */
    if (!http_lists(head, "upgrade", span_of("websocket"))) {
        return NULL;
    }
    if (!span_is(head->method, "GET") || head->old_version || head->length > 0 ||
        head->framing == FRAMING_CHUNKED) {
        return "a WebSocket opens with an HTTP/1.1 GET that has no body";
    }
    stream->kind = STREAM_WEBSOCKET;
    return NULL;
}

bool request_read(struct stream *stream, const struct http_head *head,
                  struct gateway_refusal *out_refusal)
{
    best_effort(span_copy(head->method, stream->method, sizeof stream->method));
    const char *problem = stream->to.host.text[0]    ? NULL
                          : stream->gateway->managed ? read_managed_destination(stream, head)
                                                     : read_destination(stream, head);
    if (stream->kind == STREAM_TUNNEL) {
        return true;
    }
    if (!problem && !read_target(stream, head, out_refusal)) {
        return false;
    }
    problem = problem ? problem : read_fields(stream, head);
    if (problem) {
        *out_refusal = refusal_of_malformed(400, problem);
        return false;
    }
    /* TRACE would echo the key, and the last is a word of the rules, not a method. */
    if (words_contain(WORDS("CONNECT", "TRACE", "TRACK", METHOD_WEBSOCKET), stream->method)) {
        *out_refusal = (struct gateway_refusal){
            .status = 501,
            .error = "not_supported",
            .reason = "this method is not carried",
            .next_step = "Use another method.",
            .decision.rule = NO_RULE,
        };
        return false;
    }
    return true;
}

struct access_request request_access(const struct stream *stream)
{
    return (struct access_request){
        {stream->to.host.text, stream->to.port},
        .method = stream->kind == STREAM_TUNNEL      ? NULL
                  : stream->kind == STREAM_WEBSOCKET ? METHOD_WEBSOCKET
                                                     : stream->method,
        .path = buf_span(&stream->path),
        .caller = stream->client->caller,
        .message = messages_kind(stream),
    };
}

struct decision request_judge(const struct stream *stream)
{
    const struct policy *policy = &stream->gateway->policy;
    struct access_request access = request_access(stream);
    if (stream->kind == STREAM_TUNNEL) {
        return judge_tunnel(policy, access.endpoint, &access.caller);
    }
    if (access.message) {
        return messages_judge(stream);
    }
    struct decision decision = judge_request(policy, &access);
    struct reader others = reader_of(buf_span(&stream->other_methods));
    while (decision.verdict == VERDICT_ALLOW && read_string(&others, &access.method)) {
        decision = judge_request(policy, &access);
    }
    return decision;
}
