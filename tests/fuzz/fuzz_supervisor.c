/* What the supervisor hears from the gateway, and from a company's proxy. */
#include "fuzz.h"

#include "lib/proxy/proxy_wire.h"
#include "proto/question.h"
#include "supervisor/monitor/monitor.h"

#define RECORD "\1\3\0\0\0\0\1\xbbhost\0GET\0/\"\xff\n\0why\0/bin/sh\0\0\15\0\0\0\0\1query.a\0"
#define HELD_RECORD "\0\3\xff\xff\xff\xff\0\x50host\0PUT\0/\0why\0\00010.0.0.1\0\2\0\0\0\7\0\0"
#define ADDRESS "\0\0\0\0\0\0\0\0\0\0\xff\xff\xc6\x12\0\1"
#define QUERY "\2" ADDRESS ADDRESS "\x80\0\1\xbb"
#define QUESTION "\3\0\0why\0\1host\0\1\xbb\1PUT /\0\0/bin/sh\0\0"

static const struct span messages_seeds[] = {BYTES(RECORD), BYTES(HELD_RECORD), BYTES(QUERY),
                                             BYTES(QUESTION)};

/* What is decoded is encoded as the same bytes, so nothing in a message is passed over. */
FUZZ(messages, 10000)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf again = {0};
    struct reader in = reader_of(input);
    struct record record;
    if (record_decode(&in, &record)) {
        record_encode(&record, &again);
        fuzz_accepted();
    }
    require_same(fuzz_consumed(input, &in), buf_span(&again));

    buf_clear(&again);
    in = reader_of(input);
    struct caller_query query;
    if (caller_query_decode(&in, &query)) {
        caller_query_encode(&query, &again);
        fuzz_accepted();
    }
    require_same(fuzz_consumed(input, &in), buf_span(&again));

    buf_clear(&again);
    in = reader_of(input);
    struct question question;
    if (question_decode(&arena, &in, &question)) {
        question_encode(&question, &again);
        fuzz_accepted();
    }
    require(again.len == 0 || span_equal(fuzz_consumed(input, &in), buf_span(&again)));
}

static const struct span question_seeds[] = {
    BYTES("GET /v1/denials last=5&a "),
    BYTES("GET /v1/proposals/1f/wait timeout=999 "),
    BYTES(
        "POST /v1/proposals  {\"host\": \"a\", \"port\": 1, \"method\": \"PUT\", \"path\": \"**\", "
        "\"access\": \"read-write\", \"reason\": \"\\u001b\"}"),
    BYTES(
        "POST /v1/proposals  {\"operations\": [{\"addRule\": {\"rule\": {\"binaries\": [{\"path\": "
        "\"/a\"}], \"endpoints\": [{\"host\": \"a\", \"rules\": [{\"allow\": {\"method\": \"GET\", "
        "\"path\": \"/\"}}]}]}}}]}"),
};

/* A method, a path, a query and a body, with spaces between them. The supervisor ends a gateway
 * whose message it cannot decode, so it must take every question that the gateway does. */
FUZZ(question, 5000)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    struct reader in = reader_of(input);
    struct span method;
    struct span path;
    struct span query;
    struct question question;
    if (!read_until(&in, ' ', &method) || !read_until(&in, ' ', &path) ||
        !read_until(&in, ' ', &query)) {
        return;
    }
    if (question_read(&arena, arena_strndup(&arena, method.data, method.len), path, query, in.rest,
                      &question, &text) != 0) {
        AUTO_JSON json_t *refusal = json_loads(buf_string(&text), 0, NULL);
        require(json_object_get(refusal, "error"));
        return;
    }
    question_encode(&question, &text);
    in = reader_of(buf_span(&text));
    require(question_decode(&arena, &in, &question) && reader_left(&in) == 0);
    fuzz_accepted();
}

static void on_dialled(void *owner, const struct dial_reply *reply, int fd)
{
    (void)owner;
    require(reply->outcome == DIAL_REFUSED && reply->id < DIALS_IN_FLIGHT_MAX && fd < 0);
}

static bool on_refused(void *owner, const struct record *record)
{
    (void)owner;
    require(record->cause < CAUSE_ALLOWED);
    return true;
}

static void on_queried(UNUSED void *owner, struct span body)
{
    require(body.len == 1);
}

static void require_json_lines(struct span text)
{
    struct reader in = reader_of(text);
    for (struct span line; read_until(&in, '\n', &line);) {
        AUTO_JSON json_t *json = json_loadb(line.data, line.len, JSON_REJECT_DUPLICATES, NULL);
        require(json_is_object(json) && json_object_get(json, "action"));
    }
    require(reader_left(&in) == 0);
}

/* Messages with a backquote between them. A digit gives the type, counted from GATEWAY_DIAL. */
static const struct span reports_seeds[] = {
    BYTES("0\0\0\0\1\1\xbbhost.test\0`1" RECORD HELD_RECORD "`5\0\0\0\7"),
    BYTES("2" QUERY QUERY "`3`4\0\0\0\1" QUESTION),
    BYTES("7\1\0\x21_sip._tcp.host.test\0"),
};

/* A gateway that has been taken over gets nothing dialled, and can forge no line of the log. */
FUZZ(reports, 5000)
{
    AUTO_ARENA struct arena arena = {0};
    struct policy policy = {.arena = &arena};
    list_add(&arena, policy.deny_hosts, {"never.test", "rules:1"});
    struct policy newer = policy;
    struct log_writer log = {&arena, -EBADF, "sandbox", "revision", .fd = -EBADF};
    struct monitor monitor = {.policy = &newer, .log = &log, .hooks.refused = on_refused};
    monitor.first = monitor.judging = &policy;
    monitor.sent = &newer;
    monitor.dialler = (struct dialler){&policy, .replied = on_dialled};
    monitor.queries.answered = on_queried;
    newer.mode = MODE_COPY;
    newer.git = GIT_HEAD;

    bool sound = true;
    struct reader in = reader_of(input);
    for (struct span text; sound && read_piece(&in, '`', &text);) {
        AUTO_MESSAGE(message);
        message.body = reader_of(text);
        message.type = (uint8_t)(fuzz_byte(&message.body) - '0' + GATEWAY_DIAL);
        sound = reports_take(&monitor, &message);
        for (size_t i = 0; i < DIALS_IN_FLIGHT_MAX; i++) {
            require(!monitor.dialler.dials[i]);
        }
    }
    reports_forget(&monitor);
    require(monitor.ticket_count == 0);
    require_json_lines(buf_span(&log.pending));
    if (sound) {
        fuzz_accepted();
    }
    log_clear(&log);
}

static int read_connect_answer(struct reader *in, void *out)
{
    return connect_read_answer(in, out);
}

static int read_method(struct reader *in, void *out)
{
    return socks_read_method(in, out);
}

static int read_login(struct reader *in, void *out)
{
    return socks_read_login(in, out);
}

static int read_reply(struct reader *in, void *out)
{
    return socks_read_reply(in, out);
}

static const struct span proxy_seeds[] = {
    BYTES("HTTP/1.1 100 Go\r\n\r\nHTTP/1.0 200 Connection established\n\nnext"),
    BYTES("HTTP/1.1 407 No\r\nProxy-Authenticate: NTLM, Basic realm=\"a\"\r\n\r\n"),
    BYTES("\5\2\1\0\5\0\0\3\1a\0\1next"),
    BYTES("\5\0\5\0\5\0\0\1\0\0\0\0\0\0"),
};

/* What follows an answer is the host's, so each reader must stop at its very end. */
FUZZ(proxy, 5000)
{
    struct reader in = reader_of(input);
    struct connect_answer answer = {0};
    if (fuzz_read_growing(&in, read_connect_answer, &answer) == 0) {
        require(answer.status >= 200 && answer.status < 600);
        fuzz_accepted();
    }
    in = reader_of(input);
    uint8_t code;
    if (fuzz_read_growing(&in, read_method, &code) == 0 &&
        fuzz_read_growing(&in, read_login, &code) == 0 &&
        fuzz_read_growing(&in, read_reply, &code) == 0) {
        fuzz_accepted();
    }
}

static const struct span proxy_settings_seeds[] = {
    BYTES("http://user:p%40%0d%0a@proxy.test:3128/ .a.test,192.0.2.0/24,b.test:443,*"),
    BYTES("socks5h://u:p@[2001:db8::1]:1080 [2001:db8::2]:443"),
};

/* A proxy's address, a space, and a no_proxy list. No credential adds a line to the request. */
FUZZ(proxy_settings, 5000)
{
    struct reader in = reader_of(input);
    struct span url = {0};
    struct endpoint endpoint = {"b.test", HTTPS_PORT};
    AUTO(proxy_clear) struct proxy proxy = {0};
    if (!read_piece(&in, ' ', &url) || proxy_parse(url, &proxy)) {
        return;
    }
    proxy_is_excepted(in.rest, endpoint);
    proxy_is_excepted(in.rest, (struct endpoint){"2001:db8::2", HTTPS_PORT});
    require(proxy.port != 0 &&
            hostname_parse_target(span_of(proxy.host.text), &(struct hostname){""}));
    require(proxy.kind != PROXY_SOCKS ||
            MAX(proxy.user.len, proxy.password.len) <= SOCKS_CREDENTIAL_MAX);
    AUTO_BUF struct buf request = {0};
    connect_write_request(&proxy, endpoint, &request);
    size_t lines = 0;
    in = reader_of(buf_span(&request));
    for (struct span line; read_until(&in, '\n', &line);) {
        lines++;
    }
    require(lines == 4U + proxy.has_credentials && request.len <= PROXY_REQUEST_MAX);
    fuzz_accepted();
}
