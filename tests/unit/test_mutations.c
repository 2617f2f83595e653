/* Feeds every parser seeded mutations of good input. The sanitizers watch the memory; the checks
 * here are that what is accepted reads back the same, which is what makes it safe to forward. */
#include "unit.h"

#include "gateway/protocol.h"
#include "gateway/wire/dns.h"
#include "policy/urlpath.h"
#include "supervisor/dial/proxy_wire.h"
#include "workspace/index.h"

#define ROUNDS 20000

static void feed_path(struct span input)
{
    AUTO_BUF struct buf once = {0};
    AUTO_BUF struct buf twice = {0};
    if (!urlpath_canonicalise(input, &once)) {
        check(!urlpath_canonicalise(buf_span(&once), &twice), buf_string(&once));
        check(span_equal(buf_span(&once), buf_span(&twice)), buf_string(&once));
        check(urlpath_read(buf_span(&once), 0, &twice), buf_string(&once));
    }
}

static void feed_others(struct span input)
{
    AUTO_ARENA struct arena arena = {0};
    struct reader in = reader_of(input);
    struct error err;
    best_effort(dns_parse_query(input, &(struct dns_query){0}));
    best_effort(record_decode(&in, &(struct record){0}));
    best_effort(index_parse(&arena, input, &(struct index_entries){0}));
    best_effort(policy_parse(&(struct policy){.arena = &arena}, "p", input,
                             &(struct path_bases){"/", "/"}, &err));
}

static void feed_proxy(struct span input)
{
    AUTO(proxy_clear) struct proxy proxy = {0};
    struct reader in = reader_of(input);
    best_effort(connect_read_answer(&in, &(struct connect_answer){0}));
    best_effort(socks_read_reply(&in, &(uint8_t){0}));
    best_effort(proxy_parse(input, &proxy) != NULL);
    best_effort(proxy_is_excepted(input, (struct endpoint){"x.a.test", 443}));
}

TEST(test_mutated_input)
{
    static const struct {
        struct span seed;
        void (*feed)(struct span);
    } cases[] = {
        {BYTES("/a/./%2e%2E/b;c%2Fd//%25/../e"), feed_path},
        {BYTES("HTTP/1.1 100\n\nHTTP/1.1 407 x\r\nProxy-Authenticate: A, Basic\r\n\r\n"),
         feed_proxy},
        {BYTES("\5\0\0\3\4host\1\xbb"), feed_proxy},
        {BYTES("socks5://a%40:b@[::1]:1/,*.a.test:443 10.0.0.0/8"), feed_proxy},
        {BYTES("\x12\x34\1\0\0\1\0\0\0\0\0\0\1x\4test\0\0\1\0\1"), feed_others},
        {BYTES("\1\3\0\0\0\7\1\xbbhost\0GET\0/\0why\0"), feed_others},
        {BYTES("100644 0123456789012345678901234567890123456789 0\tc\0  ctime: 1:2\n"),
         feed_others},
        {BYTES("version: 1\nhosts: [{host: a, port: [1], allow: &a ['* /**'], deny: *a}]\nenv: "
               "{set: {A: b}}"),
         feed_others},
    };
    unsigned seed = 1;
    each_case(c, cases)
    {
        for (int round = 0; round < ROUNDS; round++) {
            size_t len = c->seed.len - (round % 4 ? 0 : (size_t)rand_r(&seed) % c->seed.len);
            AUTO_FREE char *bytes = memcpy(mem_zeroed(len), c->seed.data, len);
            for (int edits = 1 + round % 3; edits > 0; edits--) {
                size_t pick = (size_t)rand_r(&seed);
                bytes[(size_t)rand_r(&seed) % len] =
                    (char)(pick % 4 ? (size_t)c->seed.data[pick % c->seed.len] : pick >> 8);
            }
            c->feed((struct span){bytes, len});
        }
    }
}
