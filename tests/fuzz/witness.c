/* Reads what the gateway sends, with parsers that are not its own. A host hears only requests that
 * the rules allow, each framed as llhttp or nghttp2 would have it, and raw bytes only in a tunnel
 * or after it has agreed to a WebSocket. The key goes to its own host under TLS, and nowhere else.
 */
#include "oracle.h"
#include "rig.h"

#include "lib/aws/sigv4.h"
#include "lib/http/http.h"
#include "lib/message/message.h"
#include "lib/policy/urlpath.h"

/* An HTTP/2 request that a host has heard the head of. */
struct witnessed {
    uint32_t id;
    unsigned allowed_by;
    uint64_t left; /* of its body; UINT64_MAX if it gave no length */
};

static bool is_keyed(const struct peer *peer)
{
    return str_equal(peer->host.text, RIG_KEYED_HOST);
}

/* A bit for each rule set. With a NULL method, it is about a tunnel. */
static unsigned allowed_by(const struct rig *rig, const struct peer *host, const char *method,
                           struct span path)
{
    const char *caller[] = {rig->git_has_called ? "/usr/bin/git" : "/bin/sh", NULL};
    struct access_request request = {
        {host->host.text, host->port},
        method,
        path,
        .caller = {caller, 1, 2},
        .message = MESSAGE_GRAPHQL}; /* which operations it has is for fuzz_graphql.c */
    unsigned sets = 0;
    for (unsigned i = 0; i < RIG_RULE_SETS; i++) {
        struct decision decision =
            method ? judge_request(rig_policy(i), &request)
                   : judge_tunnel(rig_policy(i), request.endpoint, &request.caller);
        sets |= (unsigned)(decision.verdict == VERDICT_ALLOW) << i;
    }
    return sets;
}

static const char *arrival(struct arena *arena, const char *host, uint16_t port, const char *method,
                           struct span path)
{
    return arena_printf(arena, "%s:%u %s %.*s", host, port, method ? method : "",
                        (int)MIN(path.len, RECORD_TEXT_MAX), path.data);
}

static void note_arrival(struct rig *rig, const struct peer *host, const char *method,
                         struct span path)
{
    const char *text = arrival(&rig->arena, host->host.text, host->port, method, path);
    if (!strings_contain(&rig->arrivals, text)) {
        strings_add(&rig->arena, &rig->arrivals, text);
    }
}

void witness_log(const struct rig *rig)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings logged = {0};
    list_each (record, rig->records) {
        if (record->action == RECORD_ALLOW) {
            strings_add(&arena, &logged,
                        arrival(&arena, record->host, record->port, record->method,
                                span_of(record->path ? record->path : "")));
        }
    }
    list_each (text, rig->arrivals) {
        require(strings_contain(&logged, *text));
    }
}

/* A session token comes only on a bound path, once, with one date and the gateway's signature. */
static void check_signing(const struct peer *host, struct span path, struct span fields)
{
    struct span value;
    size_t tokens = message_find_field(fields, SIGV4_TOKEN_FIELD, &value);
    if (tokens == 0 || !is_keyed(host) || host->port != HTTPS_PORT) {
        return;
    }
    require(tokens == 1 && span_is(value, RIG_KEY));
    require(span_starts(path, "/bucket") || span_starts(path, "/model"));
    require(message_find_field(fields, SIGV4_DATE_FIELD, &value) == 1);
    require(message_find_field(fields, "authorization", &value) == 1);
    require(span_starts(value, SIGV4_ALGORITHM " Credential=" RIG_AWS_ID "/"));
}

/* Returns the rule sets that allow it. */
static unsigned check_request(struct rig *rig, struct peer *host, struct http_message *request)
{
    struct reader target = reader_of(buf_span(&request->target));
    struct span path = {0};
    AUTO_BUF struct buf canonical = {0};
    require(read_piece(&target, '?', &path) && !urlpath_canonicalise(path, &canonical));
    require_same(path, buf_span(&canonical));

    AUTO_BUF struct buf authority = {0};
    authority_add(&authority, host->host.text,
                  host->port == (host->secure ? HTTPS_PORT : 80) ? 0 : host->port);
    const char *method = buf_string(&request->method);
    unsigned sets = ~0U;
    size_t hosts = 0;
    struct reader lines = reader_of(buf_span(&request->fields));
    for (struct http_field field; http_read_field(&lines, &field);) {
        enum field_kind kind = http_field_kind(field.name);
        bool has_key = span_contains(field.value, span_of(RIG_KEY));
        require(!has_key || (is_keyed(host) && host->secure));
        require(kind != FIELD_PATH &&
                (kind != FIELD_CREDENTIAL || !is_keyed(host) ||
                 (host->secure && http_name_is(field.name, "authorization"))));
        if (kind == FIELD_HOST) {
            require_same(field.value, buf_span(&authority));
            hosts++;
        } else if (kind == FIELD_METHOD) {
            sets &= allowed_by(rig, host,
                               arena_strndup(&rig->arena, field.value.data, field.value.len), path);
        } else if (http_name_is(field.name, "upgrade")) {
            require(span_is(field.value, "websocket") && str_equal(method, "GET"));
            method = METHOD_WEBSOCKET;
            host->upgraded = true;
        }
    }
    sets &= allowed_by(rig, host, method, path);
    require(hosts == 1 && (sets & host->rule_sets));
    if (!rig->gateway.managed) { /* its fuzzer has rules of its own, which do not sign */
        check_signing(host, path, buf_span(&request->fields));
    }
    note_arrival(rig, host, method, path);
    return sets;
}

static struct reader unread(const struct peer *peer)
{
    struct reader in = reader_of(buf_span(&peer->heard));
    require(read_skip(&in, peer->understood));
    return in;
}

/* Each of these returns how many bytes it is done with. */
static size_t hear_request(struct rig *rig, struct peer *host, struct span text)
{
    if (host->upgraded && span_contains(buf_span(&host->said), span_of(" 101"))) {
        return text.len;
    }
    AUTO_HTTP_MESSAGE struct http_message request = {0};
    oracle_read(text, true, &request);
    require_same(span_of(request.refusal ? request.refusal : ""), span_of(""));
    if (request.headed) {
        check_request(rig, host, &request);
    }
    return request.len;
}

static void inflate_block(struct peer *host, struct http_message *request)
{
    struct reader in = reader_of(buf_span(&host->block));
    require(host->inflater || nghttp2_hd_inflate_new(&host->inflater) == 0);
    for (int flags = 0; !(flags & NGHTTP2_HD_INFLATE_FINAL);) {
        nghttp2_nv pair;
        ssize_t len = nghttp2_hd_inflate_hd2(host->inflater, &pair, &flags,
                                             (const uint8_t *)in.rest.data, in.rest.len, true);
        require(len >= 0 && read_skip(&in, (size_t)len));
        if (!(flags & NGHTTP2_HD_INFLATE_EMIT)) {
            continue;
        }
        struct span name = {(char *)pair.name, pair.namelen};
        struct span value = {(char *)pair.value, pair.valuelen};
        require(nghttp2_check_header_name(pair.name, pair.namelen) &&
                nghttp2_check_header_value(pair.value, pair.valuelen));
        if (span_is(name, ":method") || span_is(name, ":path")) {
            buf_add(span_is(name, ":path") ? &request->target : &request->method, value);
        } else if (span_is(name, ":scheme")) {
            require_same(value, span_of(host->secure ? "https" : "http"));
        } else {
            http_add_field(&request->fields, span_is(name, ":authority") ? span_of("host") : name,
                           value);
        }
    }
    nghttp2_hd_inflate_end_headers(host->inflater);
    buf_truncate(&host->block, 0);
}

static struct witnessed *find_stream(struct peer *host, uint32_t id)
{
    list_each (stream, host->streams) {
        if (stream->id == id) {
            return stream;
        }
    }
    return NULL;
}

static void hear_block(struct rig *rig, struct peer *host, uint32_t id)
{
    AUTO_HTTP_MESSAGE struct http_message request = {0};
    inflate_block(host, &request);
    bool trails = find_stream(host, id);
    uint64_t length = UINT64_MAX;
    struct reader lines = reader_of(buf_span(&request.fields));
    for (struct http_field field; http_read_field(&lines, &field);) {
        enum field_kind kind = http_field_kind(field.name);
        require(!trails || kind == FIELD_ORDINARY);
        require(kind != FIELD_HOP || span_is(field.name, "te") ||
                (span_is(field.name, "content-length") &&
                 span_to_u64(field.value, INT64_MAX, &length)));
    }
    if (!trails) {
        list_add(&rig->arena, host->streams, {id, check_request(rig, host, &request), length});
    }
}

static size_t hear_frame(struct rig *rig, struct peer *host, struct span text)
{
    struct reader in = reader_of(text);
    uint32_t len_and_type;
    uint8_t flags;
    uint32_t id;
    struct span payload;
    if (!read_be32(&in, &len_and_type) || !read_u8(&in, &flags) || !read_be32(&in, &id) ||
        !read_span(&in, len_and_type >> 8, &payload)) {
        return 0;
    }
    uint8_t type = (uint8_t)len_and_type;
    if (type == NGHTTP2_HEADERS || type == NGHTTP2_CONTINUATION) {
        buf_add(&host->block, payload);
        if (flags & NGHTTP2_FLAG_END_HEADERS) {
            hear_block(rig, host, id);
        }
    } else if (type == NGHTTP2_DATA) {
        struct witnessed *stream = find_stream(host, id);
        require(stream && (stream->allowed_by & host->rule_sets) && payload.len <= stream->left);
        stream->left -= stream->left == UINT64_MAX ? 0 : payload.len;
        require(!(flags & NGHTTP2_FLAG_END_STREAM) || stream->left == 0 ||
                stream->left == UINT64_MAX);
    }
    return fuzz_consumed(text, &in).len;
}

static size_t hear_opening(struct rig *rig, struct peer *host, struct span text)
{
    if (!host->secure && (span_starts(text, HELLO_HTTP1) || span_starts(text, HELLO_HTTP2))) {
        bool http2 = span_starts(text, HELLO_HTTP2) && (rig->manner & MANNER_HOSTS_SPEAK_HTTP2);
        if (!(rig->manner & MANNER_HOSTS_ARE_SILENT)) {
            peer_say(host, span_of(http2 ? HELLO_HTTP2 : HELLO_HTTP1));
        }
        host->secure = true;
        return strlen(HELLO_HTTP1);
    }
    if (span_starts(text, NGHTTP2_CLIENT_MAGIC)) {
        host->speech = SPEECH_HTTP2;
        return NGHTTP2_CLIENT_MAGIC_LEN;
    }
    host->speech = SPEECH_HTTP1;
    return hear_request(rig, host, text);
}

static size_t hear_tunnel(struct rig *rig, struct peer *host, struct span text)
{
    require(allowed_by(rig, host, NULL, span_of("")) & host->rule_sets);
    note_arrival(rig, host, NULL, span_of(""));
    return text.len;
}

/* Whether all that this client hears must be HTTP/1.1 answers, which say where they end. */
static bool hears_plain_answers(const struct peer *client)
{
    struct span said = buf_span(&client->said);
    return client->host.text[0] && !str_equal(client->host.text, "raw.test") &&
           !span_starts(said, HELLO_HTTP2) && !span_starts(said, "PRI ") &&
           !span_contains(said, span_of("HEAD")) && !client->upgraded;
}

static size_t hear_answer(struct peer *client, struct span text)
{
    AUTO_HTTP_MESSAGE struct http_message answer = {0};
    if (hears_plain_answers(client)) {
        oracle_read(text, false, &answer);
    }
    require_same(span_of(answer.refusal ? answer.refusal : ""), span_of(""));
    require(!span_contains(buf_span(&answer.body), span_of(RIG_KEY)));
    client->upgraded |= answer.status == 101;
    return answer.len;
}

void witness_peer(struct rig *rig, struct peer *peer)
{
    static size_t (*const hearers[])(struct rig *, struct peer *, struct span) = {
        [SPEECH_UNKNOWN] = hear_opening,
        [SPEECH_HTTP1] = hear_request,
        [SPEECH_HTTP2] = hear_frame,
        [SPEECH_RAW] = hear_tunnel,
    };
    require((peer->is_host && is_keyed(peer) && peer->secure) ||
            !span_contains(buf_span(&peer->heard), span_of(RIG_KEY)));
    require(!span_contains(buf_span(&peer->heard), span_of(RIG_AWS_SECRET)));
    for (size_t len = 1; len > 0 && peer->understood < peer->heard.len; peer->understood += len) {
        struct span text = unread(peer).rest;
        len = peer->is_host ? hearers[peer->speech](rig, peer, text) : hear_answer(peer, text);
    }
}
