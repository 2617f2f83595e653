/* The whole gateway, with clients, hosts, the supervisor and the clock in the input's hands.
 * witness.c says what must hold. Besides, once everybody has left, nothing may stay open.
 *
 * An input is steps, with a backquote between them. A step is a letter from `actions`, a digit and
 * some text. The digit is mostly a peer: 0 to 3 are clients, and from 4 on, hosts in the order that
 * they were dialled. After a capital letter the next step follows at once, before anybody acts. */
#include "rig.h"

#include "gateway/downstream/downstream.h"

#include <ctype.h>
#include <sys/socket.h>

#define BULK_BYTES (5 * KIB) /* more than a socket's buffer holds here */
#define BULKS_MAX 40

struct step {
    struct rig *rig;
    unsigned digit;
    struct peer *peer;
    struct reader text;
    size_t *bulks;
};

/* "$" stands for many bytes, and from the key's host, "<" and ">" for the two parts of the key. */
static void add_expanded(const struct step *step, struct span text, struct buf *out)
{
    bool knows_key = step->peer->is_host && str_equal(step->peer->host.text, RIG_KEYED_HOST);
    struct reader in = reader_of(text);
    for (uint8_t c; read_u8(&in, &c);) {
        if (c == '$' && (*step->bulks)++ < BULKS_MAX) {
            memset(buf_room(out, BULK_BYTES), 'x', BULK_BYTES);
            buf_added(out, BULK_BYTES);
        } else if (knows_key && (c == '<' || c == '>')) {
            buf_add_text(out, c == '<' ? RIG_KEY_START : RIG_KEY_END);
        } else {
            buf_add_u8(out, c);
        }
    }
}

static void write_bytes(struct step *step)
{
    AUTO_BUF struct buf bytes = {0};
    add_expanded(step, step->text.rest, &bytes);
    peer_say(step->peer, buf_span(&bytes));
}

static void say_frame(struct peer *peer, uint8_t type, uint8_t flags, uint8_t id,
                      struct span payload)
{
    AUTO_BUF struct buf frame = {0};
    buf_add_be32(&frame, (uint32_t)payload.len << 8 | type);
    buf_add_u8(&frame, flags);
    buf_add_be32(&frame, id);
    buf_add(&frame, payload);
    peer_say(peer, buf_span(&frame));
}

static uint8_t read_digit(struct step *step)
{
    return (uint8_t)(fuzz_byte(&step->text) - '0');
}

/* HTTP/2: a digit each for the type, the flags and the stream, and then the payload. */
static void write_frame(struct step *step)
{
    uint8_t type = read_digit(step);
    uint8_t flags = read_digit(step);
    uint8_t id = read_digit(step);
    AUTO_BUF struct buf payload = {0};
    add_expanded(step, step->text.rest, &payload);
    say_frame(step->peer, type, flags, id, buf_span(&payload));
}

/* RFC 7541 sections 5.1 and 5.2. */
static void add_literal(const struct step *step, struct span text, struct buf *out)
{
    AUTO_BUF struct buf bytes = {0};
    add_expanded(step, text, &bytes);
    size_t len = bytes.len;
    if (len >= 0x7f) {
        buf_add_u8(out, 0x7f);
        for (len -= 0x7f; len >= 0x80; len >>= 7) {
            buf_add_u8(out, (uint8_t)(len | 0x80));
        }
    }
    buf_add_u8(out, (uint8_t)len);
    buf_move(out, &bytes);
}

/* HTTP/2: a digit each for the flags and the stream, and then NAME=VALUE|NAME=VALUE... */
static void write_fields(struct step *step)
{
    uint8_t flags = read_digit(step);
    uint8_t id = read_digit(step);
    AUTO_BUF struct buf block = {0};
    for (struct span name, value;
         read_until(&step->text, '=', &name) && read_piece(&step->text, '|', &value);) {
        buf_add_u8(&block, 0);
        add_literal(step, name, &block);
        add_literal(step, value, &block);
    }
    say_frame(step->peer, NGHTTP2_HEADERS, flags, id, buf_span(&block));
}

static void write_preface(struct step *step)
{
    peer_say(step->peer, span_of(step->peer->is_host ? "" : NGHTTP2_CLIENT_MAGIC));
    say_frame(step->peer, NGHTTP2_SETTINGS, 0, 0, step->text.rest);
}

/* The first letter of a host's name, as a capital for port 443. Any other is the proxy's port. */
static void open_client(struct step *step)
{
    static const char *const hosts[] = {"open.test",  "read.test", "raw.test",     "git.test",
                                        "never.test", LOCAL_HOST,  RIG_KEYED_HOST, "unlisted.test"};
    static const char letters[] = "ortgnpku";
    uint8_t letter = fuzz_byte(&step->text);
    const char *found = letter ? strchr(letters, tolower(letter)) : NULL;
    rig_connect(step->rig, &step->rig->peers[step->digit % RIG_CLIENTS],
                found ? hosts[found - letters] : NULL, isupper(letter) ? HTTPS_PORT : 80);
}

static void shut_down(struct step *step)
{
    shutdown(step->peer->fd, SHUT_WR);
}

/* With anything unread, the gateway sees a reset. */
static void close_peer(struct step *step)
{
    fd_close(&step->peer->fd);
}

static void toggle_reading(struct step *step)
{
    step->peer->stalled = !step->peer->stalled;
}

static void toggle_manner(struct step *step)
{
    step->rig->manner ^= 1U << step->digit;
}

static void change_rules(struct step *step)
{
    rig_send_rules(step->rig, step->digit % RIG_RULE_SETS);
}

static void answer_ticket(struct step *step)
{
    rig_answer_ticket(step->rig, (uint16_t)(step->digit * 100));
}

static void expire_timer(struct step *step)
{
    rig_expire_timer(step->rig, step->digit);
}

/* An odd digit makes TCP fail to deliver. The rest of it is minutes of sleep. */
static void change_network(struct step *step)
{
    stand_in_network(step->digit % 2, (time_t)(step->digit / 2) * 60);
}

/* In a seed, the peer must have heard this text by now. */
static void expect(struct step *step)
{
    AUTO_BUF struct buf text = {0};
    add_expanded(step, step->text.rest, &text);
    if (fuzz_is_seed() && !span_contains(buf_span(&step->peer->heard), buf_span(&text))) {
        require_same(buf_span(&step->peer->heard), buf_span(&text));
    }
    fuzz_accepted();
}

static void (*const actions[UINT8_MAX + 1])(struct step *) = {
    ['o'] = open_client,   ['w'] = write_bytes,    ['p'] = write_preface, ['h'] = write_fields,
    ['f'] = write_frame,   ['s'] = shut_down,      ['c'] = close_peer,    ['z'] = toggle_reading,
    ['m'] = toggle_manner, ['r'] = change_rules,   ['a'] = answer_ticket, ['t'] = expire_timer,
    ['e'] = expect,        ['n'] = change_network,
};

static void let_everybody_leave(struct rig *rig)
{
    rig->manner = MANNER_DIALS_FAIL;
    for (size_t i = 0; i < RIG_PEERS; i++) {
        fd_close(&rig->peers[i].fd);
    }
    do {
        rig_settle(rig);
    } while (rig_expire_timer(rig, 0));
    require(rig->gateway.session_count == 0 && LIST_EMPTY(&rig->gateway.upstreams));
}

#define HEAD(line, host) line " HTTP/1.1\r\nHost: " host "\r\n"
#define GET(path, host) HEAD("GET " path, host) "\r\n"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define UPGRADE "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
#define MESSAGE HEAD("POST /graphql", "read.test") "Content-Type: application/json\r\n"
#define QUERY(field) "Content-Length: 15\r\n\r\n{\"query\":\"{" field "}\"}"
#define SIGNED "AWS4-HMAC-SHA256 Credential=" RIG_AWS_PLACEHOLDER "/1/r/s3/aws4_request"
#define FIELDS(method, scheme, host, path) \
    ":method=" method "|:scheme=" scheme "|:authority=" host "|:path=" path

/* clang-format off */
static const struct span gateway_seeds[] = {
    /* HTTP/1.1: requests in a row, one of them denied; a retry on a connection that has closed. */
    BYTES("o0o`w0" GET("/a/../b?c", "open.test") GET("/secret/x", "open.test")
          GET("/d", "open.test") "`e4GET /b?c `w4" OK "`e0 403 `e4GET /d `c4`e5GET /d `w5" OK),
    /* After an irregular answer, and after sleep, a request takes a new connection. */
    BYTES("o0o`w0" GET("/", "open.test") "`w4HTTP/1.1 200\nA : b\n c\nContent-Length: 1, 1\n\nx`e0A: b c\r\n"
          "`w0" GET("/b", "open.test") "`e5GET /b `w5" OK "`n2`w0" GET("/c", "open.test") "`e6GET /c "),
    /* A read on a connection that delivers nothing is sent again. */
    BYTES("o0o`w0" GET("/", "open.test") "`w4" OK "`t0`n1`w0" GET("/b", "open.test")
          "`e4GET /b `t0`t0`t0`t0`t0`t0`e5GET /b "),
    /* After sleep, a write waits for the answer to a probe, or for a new connection. */
    BYTES("m4`o0O`w0" HELLO_HTTP1 GET("/", "open.test") "`p4`h451:status=204`n2`w0"
          HEAD("PUT /", "open.test") "Content-Length: 3\r\n\r\none`f4410`e4one`h453:status=204`n2`w0"
          HEAD("PUT /", "open.test") "Content-Length: 3\r\n\r\ntwo`t0`t0`p5`e5two`n1`t0`t0`t0`t0`t0`t0"),
    /* Uploads: announced, in chunks, and denied with a request for a body. */
    BYTES("o0r`w0" HEAD("POST /upload", "read.test") "Expect: 100-continue\r\n" CHUNKED
          "`w4HTTP/1.1 100 Go\r\n\r\n`e0 100 `w02\r\nab\r\n0\r\nT: 1\r\n\r\n`e4ab\r\n0\r\nT: 1`w4" OK
          "`w0" HEAD("PUT /", "read.test") "Content-Length: 18\r\n\r\nPUT / HTTP/1.1\r\n\r\n"
          HEAD("GET /", "read.test") "X-HTTP-Method: PUT\r\n\r\n`e0 403 "),
    /* Messages: announced, long and in chunks; denied; held; and over HTTP/2, as the rules change. */
    BYTES("o0r`w0" MESSAGE "Expect: 100-continue\r\n" CHUNKED "`e0 100 `w01B\r\n{\"query\":\"{a}\",\"variables\":\r\n"
          "5003\r\n\"$$$$`w0\"}\r\n0\r\n\r\n`e4Content-Length: 20510`w4" OK "`w0" MESSAGE QUERY("b") "`e0query.b"
          "`r1`w0" MESSAGE QUERY("a") "`r0`e4{a}\"}"),
    BYTES("o0r`p0`h041" FIELDS("POST", "http", "read.test", "/graphql") "|content-type=application/json"
          "`f0001{\"query\":`r1`f0011\"{b}\"}`p4`e4{b}`h043" FIELDS("POST", "http", "read.test", "/graphql")
          "`f0003$$$`f0003$`t0`t0`t0`e0too slowly"),
    /* Peers that do not read, and rules that change meanwhile. */
    BYTES("o0o`w0" HEAD("PUT /", "open.test") "Content-Length: 30720\r\n\r\n`z4`w0$$$`r1`w0$$$`z4"
          "`e0 403 `z0`w0" GET("/", "open.test") "`w5HTTP/1.0 200\r\n\r\n$$$`s5`z0`e00\r\n\r\n"),
    /* A WebSocket, and one that the host declines. */
    BYTES("o0o`w0" HEAD("GET /", "open.test") UPGRADE "early`w4HTTP/1.1 101 Go\r\n" UPGRADE
          "hello`e4early`e0hello`s0`s4`o1o`w1" HEAD("GET /", "open.test") UPGRADE
          GET("/secret/", "open.test") "`w5" OK "`e1 403 "),
    /* A tunnel, until the rules have it inspected. */
    BYTES("o0t`w4banner`e0banner`w0bytes`e4bytes`R2`w0more`o1t`w1bytes\r\n`e1 400 "),
    /* The proxy's port. */
    BYTES("o0d`w0" HEAD("CONNECT open.test:443", "a") "\r\n" HELLO_HTTP1 GET("/", "open.test")
          "`w4" OK "`e0ok`o1d`w1" HEAD("CONNECT never.test:443", "a") "\r\n`e1 403 "
          "`o2d`w2" GET("http://read.test/", "read.test") "`e5GET / "),
    BYTES("o0d`w0\5\1\2`w0\1\1u\1p`w0\5\1\0\3\10raw.test\0Pbytes`e4bytes`o1d"
          "`w1\5\1\0\5\1\0\3\11open.test\0P" GET("/", "open.test") "`e5GET / `q"),
    /* The key goes in, and is masked on its way back. */
    BYTES("o0K`w0" HELLO_HTTP1 HEAD("GET /?access_token=a", RIG_KEYED_HOST) "Cookie: a\r\n"
          "Authorization: Bearer " RIG_PLACEHOLDER "\r\n\r\n`e4Bearer <>`w4HTTP/1.1 200 <>\r\n"
          "A: <>\r\n" CHUNKED "6\r\n<\r\n`w47\r\n>\r\n0\r\nT: <>\r\n\r\n`e0T: ***`o1k`w1"
          HEAD("GET /", RIG_KEYED_HOST) "Authorization: " RIG_PLACEHOLDER "\r\n\r\n`e5GET / "),
    /* Signed for AWS: a copy that is sent twice; a gathered body; a refusal; and over HTTP/2. */
    BYTES("o0K`w0" HELLO_HTTP1 GET("/", RIG_KEYED_HOST) "`w4" OK "`w0" HEAD("GET /bucket/a", RIG_KEYED_HOST)
          "Authorization: " SIGNED "\r\nX-Amz-Date: 1\r\nX-Amz-Security-Token: a\r\nX-Amz-Copy-Source: bucket/b\r\n\r\n"
          "`e4/r/s3/`c4`e5Token: <>`w5" OK "`w0" HEAD("POST /model/a", RIG_KEYED_HOST) "Authorization: " SIGNED
          "\r\nExpect: 100-continue\r\n" CHUNKED "`e0 100 `w05000\r\n$$$$`w0\r\n0\r\n\r\n`e5/r/bedrock/"
          "`w5HTTP/1.1 403 No\r\nContent-Length: 13\r\n\r\n<>`e0***`w0" HEAD("GET /other", RIG_KEYED_HOST)
          "Authorization: " SIGNED "\r\n\r\n`e0<Code>not_signed"),
    BYTES("m4`o0K`w0" HELLO_HTTP2 "`p0`h041" FIELDS("POST", "https", RIG_KEYED_HOST, "/model/a?b")
          "|authorization=" SIGNED "`f0001$`f0011ping`p4`e4ping`f4301\0\0\0\7`h043"
          FIELDS("POST", "https", RIG_KEYED_HOST, "/model/b") "|authorization=" SIGNED "`f0003$$$$`r1`t0`t0"),
    /* Held calls: one let through, one refused, one that waits too long. And a question. */
    BYTES("r1`o0u`w0" GET("/", "unlisted.test") "`r2`e4GET / `r1`o1o`w1" HEAD("PUT /", "open.test")
          "\r\n`a4`e1 403 `o2u`t0`t0`o3p`w3" HEAD("POST /v1/proposals", LOCAL_HOST)
          "Content-Length: 12\r\n\r\n{\"host\":\"a\"}`a2`e3 200 "),
    /* A supervisor that is slow or fails, and rules by program. */
    BYTES("m2`m3`o0g`w0" GET("/", "git.test") "`m0`m2`m1`m0`e0 502 `m1`m3`o1g`m5`o2O`w2" HELLO_HTTP1
          GET("/", "open.test") "`t0`t0`e2 502 "),
    /* HTTP/2 on both sides: trailers, a denied stream, a refused one, resets, and going away. */
    BYTES("o0o`p0`h041" FIELDS("POST", "http", "open.test", "/a") "|te=trailers`f0001ping`p4`e4ping"
          "`h441:status=200`f4001pong`h451grpc-status=0`e0pong`h051t=1`h053"
          FIELDS("GET", "http", "open.test", "/secret/") "`e0policy_denied`h055"
          FIELDS("GET", "http", "open.test", "/") "`f4303\0\0\0\7`f0305\0\0\0\10"
          "`f4700\0\0\0\1\0\0\0\0"),
    BYTES("m4`o0O`w0" HELLO_HTTP2 "`p0`H041" FIELDS("PUT", "https", "open.test", "/") "`h043"
          FIELDS("PUT", "https", "open.test", "/") "|content-length=5120`p4\0\3\0\0\0\1`z4`f0001$$$"
          "`f0013$`f4801\0\1\0\0`r1`z4`e0policy_denied`q"),
    /* HTTP/2 on one side only. */
    BYTES("o0O`w0" HELLO_HTTP2 "`p0`h041" FIELDS("POST", "https", "open.test", "/")
          "|content-length=4|cookie=a|cookie=b`f0011ping`e4a; b`w4" OK "`e0ok`h043"
          FIELDS("GET", "https", "open.test", "/") "|host=open.test`f0003x`h053t=1`e4t: 1"),
    BYTES("o0O`w0" HELLO_HTTP2 "`p0`h041" FIELDS("POST", "https", "open.test", "/") "|a= b "
          "|content-length=1`f0011x`e4a: b\r\n`h043" FIELDS("POST", "https", "open.test", "/")
          "|content-length=1 `f0013x" GET("/secret/", "open.test")),
    BYTES("m4`o0K`w0" HELLO_HTTP1 HEAD("POST /", RIG_KEYED_HOST) "Authorization: " RIG_PLACEHOLDER
          "\r\n" CHUNKED "4\r\nping\r\n0\r\n\r\n`p4`e4ping`h441:status=103`h441:status=200|a=<>"
          "`f4001<`f4011>`e0a: ***`w0" GET("/", RIG_KEYED_HOST) "`f4303\0\0\0\15`e5GET / "),
};
/* clang-format on */

FUZZ(gateway, 3000)
{
    static struct rig rig;
    if (span_contains(input, span_of(RIG_KEY_START)) ||
        span_contains(input, span_of(RIG_KEY_END))) {
        return;
    }
    rig_init(&rig);
    size_t bulks = 0;
    struct reader in = reader_of(input);
    uint8_t letter = 0;
    for (struct span text; letter != 'q' && read_piece(&in, '`', &text);) {
        struct step step = {&rig, .text = reader_of(text), .bulks = &bulks};
        letter = fuzz_byte(&step.text);
        step.digit = read_digit(&step) % RIG_PEERS;
        step.peer = &rig.peers[step.digit];
        if (actions[tolower(letter)]) {
            actions[tolower(letter)](&step);
        }
        if (actions[letter]) {
            rig_settle(&rig);
        }
    }
    /* After a "q" the run ends with everything still open. */
    if (letter != 'q') {
        let_everybody_leave(&rig);
    }
    rig_clear(&rig);
}

/* The firewall's notes of refused packets, in netlink's framing on a little-endian machine. */
#define NOTE(protocol)                                                       \
    "\x38\0\0\0\0\4\0\0\0\0\0\0\0\0\0\0\2\0\0\0\5\0\1\0\1\0\0\0\x1c\0\x09\0" \
    "\x45\0\0\0\0\0\0\0\0" protocol "\0\0\xc6\x13\xff\xfe\xc0\0\2\1\0\1\0\x50"

static const struct span strays_seeds[] = {BYTES(NOTE("\6")), BYTES(NOTE("\21") NOTE("\1"))};

/* Whatever the packet, it is logged as refused, with an address. */
FUZZ(strays, 2500)
{
    static struct rig rig;
    rig_init(&rig);
    require(send(rig.strays_fd, input.data, input.len, 0) >= 0);
    dropped_packets_serve(&rig.gateway);
    rig_settle(&rig);
    list_each (record, rig.records) {
        require(record->action == RECORD_DENY && hostname_is_address(record->host));
        require(record->judged == (record->kind == RECORD_CONNECT));
        require(!fuzz_is_seed() || (str_equal(record->host, "192.0.2.1") &&
                                    record->port == (record->kind == RECORD_PACKET ? 0 : 80)));
        fuzz_accepted();
    }
    rig_clear(&rig);
}
