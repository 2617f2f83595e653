/* The prover: chosen pairs, and seeded random ones against the matcher by enumeration. */
#include "unit.h"

#include "lib/policy/route.h"
#include "lib/policy/urlpath.h"
#include "lib/prove/prove.h"

#define HOST(rest) "hosts: [{host: a.test, " rest "}]"
#define KEY(rest) "{env: K, hosts: [a.test], " rest "}"

/* The counterexample in words, or the result's name. */
static const char *verdict_of(struct arena *arena, const char *inner, const char *outer,
                              size_t budget)
{
    struct policy policy = policy_of(arena, inner);
    struct policy boundary = policy_of(arena, outer);
    struct proof proof = prove_within(arena, &policy, &boundary, budget);
    return proof.result == PROOF_EXCEEDS ? counterexample_words(arena, &proof.counterexample)
                                         : proof_result_words[proof.result];
}

static const char *const pairs[][3] = {
    /* Files. */
    {"files: {read: [/a/b]}", "files: {read: [/a]}", "within"},
    {"files: {read: [/ab]}", "files: {read: [/a]}", "reading /ab"},
    {"files: {write: [/a/b]}", "files: {read: [/a]}", "writing /a/b"},
    {"files: {read: [/a]}", "files: {read: [/a], deny: [/a/b]}", "reading /a/b"},
    {"files: {read: [/a, /a/b/c], deny: [/a/b]}", "files: {read: [/a], deny: [/a/b]}",
     "reading /a/b/c"},
    {"files: {write: [/a], read: [/a/b]}", "files: {write: [/], read: [/a/b/c]}", "within"},
    {"files: {write: [/a], deny: [/a]}", "", "within"},
    {"files: {read: [/a]}", "files: {write: [/a], deny: [/a]}", "reading /a"},
    {"files: {sockets: [/s]}", "files: {write: [/], sockets: [/t]}", "the socket /s"},
    {"files: {sockets: [/s]}", "files: {sockets: [/t, /s]}", "within"},
    /* Hosts and ports. */
    {"hosts: [{host: '*.a.test'}]", "hosts: [{host: '**.test'}]", "within"},
    {"hosts: [{host: '**.test'}]", "hosts: [{host: '*.test'}]", "GET https://x.x.test/"},
    {"hosts: [{host: '**.test'}]", "hosts: [{host: '*.test'}, {host: '**.x.test'}]",
     "GET https://x.y.test/"},
    {"hosts: [{host: '*.test'}]", "hosts: [{host: x.test}]", "GET https://y.test/"},
    {"hosts: [{host: '*.test'}]", "hosts: [{host: '*.test'}]\ndeny_hosts: [b.test]",
     "GET https://b.test/"},
    {"hosts: [{host: '*.test'}]\ndeny_hosts: ['**.test']", "", "within"},
    {HOST("allow: [GET /x, POST /y]"),
     "hosts: [{host: '*.test'}, {host: a.test, allow: [POST /y]}]", "within"},
    {HOST("port: any"), HOST("port: [443, 444]"), "GET https://a.test:445/"},
    {HOST("port: [80, 443]"), "hosts: [{host: a.test}, {host: '*.test', port: 80}]", "within"},
    {"hosts: [{host: '2001:db8::1', port: 80}]", "", "GET http://[2001:db8::1]/"},
    {HOST("deny: ['* /**']"), "", "a connection to a.test:443"},
    /* Methods and paths. */
    {HOST("access: full"), HOST("allow: ['* /**']"), "within"},
    {HOST("access: full"), HOST("access: read-only, allow: [POST /**]"), "PUT https://a.test/"},
    {HOST("allow: [GET /a/**]"), HOST("allow: [GET /a, GET /a/*/**]"), "within"},
    {HOST("allow: [GET /a/**]"), HOST("allow: [GET /a/*/**]"), "GET https://a.test/a"},
    {HOST("allow: [GET /a/**/b]"), HOST("allow: [GET /a/*/b]"), "GET https://a.test/a/b"},
    {HOST("allow: ['GET /é*']"), HOST("allow: ['GET /é']"), "GET https://a.test/%C3%A9x"},
    {HOST("allow: [GET /.*]"), HOST("allow: [GET /]"), "GET https://a.test/.x"},
    {HOST("deny: ['* /a/**']"), HOST("deny: [GET /a/b]"), "within"},
    {HOST("deny: ['* /a/*']"), HOST("deny: [GET /a/**]"), "GET https://a.test/a"},
    {HOST("allow: [WEBSOCKET /s]"), HOST("access: read-only"), "WEBSOCKET https://a.test/s"},
    {HOST("allow: [WEBSOCKET /s]"), HOST("access: full, deny: [GET /s]"),
     "WEBSOCKET https://a.test/s"},
    {HOST("access: full, deny: [GET /s]"), HOST("access: full, deny: [WEBSOCKET /s]"), "within"},
    /* Paths with several readings. */
    {HOST("allow: [GET /a%2Fb]"), HOST("allow: [GET /x]"), "within"},
    {HOST("allow: [GET /a%2Fb, GET /a/b]"), HOST("allow: [GET /a/b]"), "GET https://a.test/a%2Fb"},
    {HOST("access: read-only"), HOST("deny: ['GET /a;b']"), "GET https://a.test/a;b"},
    {HOST("deny: [GET /**/a]"), HOST("deny: ['GET /**/a;b']"), "within"},
    {HOST("deny: [GET /a/b]"), HOST("deny: [GET /a//b]"), "within"},
    {HOST("deny: [GET /A]"), HOST("deny: [GET /%2541]"), "GET https://a.test/%254%2531"},
    {HOST("deny: [GET /B]"), HOST("deny: [GET /%2541]"), "GET https://a.test/%2541"},
    /* Messages. */
    {HOST("allow: [GRAPHQL /g query.a]"), HOST("allow: [POST /g]"), "within"},
    {HOST("allow: [POST /g]"), HOST("allow: [GRAPHQL /g *]"), "POST https://a.test/g"},
    {HOST("allow: [GRAPHQL /g query.a*]"), HOST("allow: [GRAPHQL /g query.*]"), "within"},
    {HOST("allow: [GRAPHQL /g *]"), HOST("allow: [GRAPHQL /g query.*]"),
     "GRAPHQL https://a.test/g mutation.x"},
    {HOST("allow: [GRAPHQL /g *]"),
     HOST("allow: [GRAPHQL /g query.*, GRAPHQL /g mutation.*, GRAPHQL /g subscription.*]"),
     "within"},
    {HOST("allow: [GRAPHQL /g query.a]"), HOST("allow: [MCP /g *]"),
     "GRAPHQL https://a.test/g query.a"},
    {HOST("allow: [POST /g]"), HOST("access: full, deny: [GRAPHQL /g mutation.d]"),
     "GRAPHQL https://a.test/g mutation.d"},
    {HOST("allow: [GET /G/a]"), HOST("access: full, deny: [GRAPHQL /g mutation.d]"),
     "GET https://a.test/G/a for GRAPHQL mutation.d"},
    {HOST("allow: [GRAPHQL /g query.*]"), HOST("access: full, deny: [GRAPHQL /g mutation.d]"),
     "within"},
    {HOST("allow: [MCP /m a]"), HOST("allow: [POST /m]"), "GET https://a.test/m for MCP"},
    {HOST("allow: [MCP /m a]"), HOST("allow: [POST /m, GET /m, DELETE /m]"), "within"},
    {HOST("allow: [MCP /m .]"), HOST("allow: [MCP /m a]"), "MCP https://a.test/m ."},
    {HOST("allow: [MCP /m a/*]"), HOST("allow: [MCP /m a*]"), "within"},
    {HOST("allow: [MCP /m A*]"), HOST("allow: [MCP /m *], deny: [MCP /m *ab]"),
     "MCP https://a.test/m Ab"},
    {HOST("allow: [PUSH /r refs/a/**]"), HOST("allow: [PUSH /r refs/a, PUSH /r refs/a/*]"),
     "PUSH https://a.test/r refs/a/x/x"},
    {HOST("allow: [PUSH /r refs/a]"), HOST("allow: [POST /r/git-receive-pack]"),
     "GET https://a.test/r/info/refs for PUSH"},
    {HOST("allow: ['PUSH /r own:refs/a']"), HOST("allow: [PUSH /r refs/*]"), "within"},
    {HOST("allow: [PUSH /r refs/a]"), HOST("allow: ['PUSH /r own:**']"),
     "PUSH https://a.test/r refs/a"},
    {HOST("allow: ['PUSH /r option:a']"), HOST("allow: [PUSH /r **]"),
     "PUSH https://a.test/r option:a"},
    {HOST("allow: [POST /r/git-receive-pack], deny: [PUSH /r refs/a, 'PUSH /r option:*']"),
     HOST("allow: [PUSH /r **]"), "PUSH https://a.test/r :refs/x"},
    {HOST("allow: [PUSH /R refs/a]"), HOST("access: full, deny: [PUSH /r.git refs/a]"),
     "PUSH https://a.test/R refs/a"},
    {HOST("access: read-only"), HOST("access: full, deny: [PUSH /r **]"), "within"},
    {HOST("allow: [MCP /m *]"), HOST("allow: [MCP /m x, MCP /m w]"), "MCP https://a.test/m v"},
    /* Tunnels. */
    {HOST("access: tcp"), HOST("access: full"), "uninspected TCP to a.test:443"},
    {HOST("access: full"), HOST("access: tcp"), "within"},
    {"hosts: [{host: a.test, access: tcp}, {host: '*.test', allow: [], deny: [GET /x]}]",
     HOST("access: full"), "within"},
    {HOST("access: tcp"),
     "hosts: [{host: a.test, access: tcp}, {host: '*.test', allow: [], deny: [GET /x]}]",
     "uninspected TCP to a.test:443"},
    /* Programs. */
    {HOST("programs: [/opt/*/git]"), HOST("programs: [/opt/**]"), "within"},
    {HOST("programs: [/opt/**]"), HOST("programs: [/opt, /opt/*]"),
     "GET https://a.test/ from /opt/x/x"},
    {HOST("access: read-only"), HOST("programs: ['/**']"), "GET https://a.test/"},
    {"hosts: [{host: a.test, allow: [GET /a/b], programs: [/p]},"
     " {host: a.test, allow: [GET /a%2Fb], programs: [/q]}]",
     HOST("allow: [GET /a/b]"), "GET https://a.test/a%2Fb from /p under /q"},
    /* Addresses. */
    {HOST("addresses: [10.0.0.0/8]"), HOST("addresses: [10.0.0.0/9, 10.128.0.0/9]"), "within"},
    {HOST("addresses: [10.0.0.0/8]"), HOST("addresses: [10.0.0.0/9]"),
     "the address 10.128.0.0 for a.test:443"},
    {HOST("addresses: [8.0.0.0/6]"), HOST("addresses: [10.0.0.0/8]"), "within"},
    {HOST("addresses: [8.0.0.0/6]"), HOST("port: 443"), "the address 10.0.0.0 for a.test:443"},
    {HOST("addresses: [10.0.0.0/31]") "\ndeny_hosts: [10.0.0.0]", HOST("port: 443"),
     "the address 10.0.0.1 for a.test:443"},
    {HOST("port: 443"), HOST("port: 443") "\ndeny_hosts: [192.0.2.9]",
     "the address 192.0.2.9 for a.test:443"},
    {HOST("port: 443"), HOST("port: 443") "\ndeny_hosts: [10.0.0.9]", "within"},
    /* Keys. */
    {"keys: [" KEY("header: x-key, paths: [/a]") "]",
     "keys: [{env: K, hosts: ['*.test'], header: X-Key}]", "within"},
    {"keys: [" KEY("query: k") "]", "keys: [" KEY("header: k") "]",
     "the key K in the query as k on GET https://a.test/"},
    {"keys: [" KEY("port: 8443") "]", "keys: [" KEY("port: 443") "]",
     "the key K in the header Authorization on GET https://a.test:8443/"},
    {"keys: [" KEY("paths: [/a/**, /b/**]") "]",
     "keys: [" KEY("paths: [/a/**]") ", " KEY("paths: [/b/**]") "]", "within"},
    {"keys: [" KEY("paths: [/*, /*/*]") "]",
     "keys: [" KEY("paths: [/*]") ", " KEY("paths: [/*/*]") "]",
     "the key K in the header Authorization on GET https://a.test/%5C"},
    {"keys: [{env: K, hosts: []}]", "", "the key K in the header Authorization"},
    /* The rest. */
    {"env: {pass: [A], set: {B: x, C: y}}", "env: {pass: [A, B], set: {C: y}}", "within"},
    {"env: {pass: [A]}", "env: {set: {A: x}}", "passing the variable A"},
    {"env: {set: {A: y}}", "env: {set: {A: x}}", "setting the variable A to that value"},
    {"ports: {publish: ['80:1'], host: [5]}", "ports: {publish: [80], host: ['5:6']}", "within"},
    {"ports: {publish: [5]}", "ports: {host: [5]}", "publishing the port 5"},
    {"ports: {host: ['6:5']}", "ports: {host: [5]}", "the host's port 6"},
    {"workspace: {mode: in-place}", "", "the workspace mode in-place"},
    {"", "workspace: {mode: read-only}", "the workspace mode copy"},
    {"workspace: {git: history}", "", "git: history"},
    {"workspace: {hide: ['*.pem']}", "workspace: {hide: [keys/a.pem]}", "within"},
    {"workspace: {hide: [x/s]}", "workspace: {hide: [s]}", "reading the project's s"},
    {"workspace: {include: [a/b]}", "workspace: {include: [a]}", "within"},
    {"workspace: {include: [a]}", "workspace: {include: [a/b]}", "bringing in the ignored path a"},
    {"limits: {memory: 1G, processes: 5}", "limits: {memory: 1G}", "within"},
    {"limits: {scratch: 1G, disk_reserve: 2G}", "limits: {scratch: 2G, disk_reserve: 1G}",
     "within"},
    {"limits: {scratch: 3G}", "limits: {scratch: 2G}", "more scratch than the boundary's limit"},
    {"", "limits: {scratch: 2G}", "more scratch than the boundary's limit"},
    {"limits: {disk_reserve: 1G}", "limits: {disk_reserve: 2G}",
     "a smaller disk_reserve than the boundary's"},
    {"", "limits: {disk_reserve: 2G}", "a smaller disk_reserve than the boundary's"},
    {"", "limits: {memory: 1G}", "more memory than the boundary's limit"},
    {"limits: {processes: 6}", "limits: {processes: 5}",
     "more processes than the boundary's limit"},
};

TEST(test_prover_on_chosen_pairs)
{
    each_case(pair, pairs)
    {
        AUTO_ARENA struct arena arena = {0};
        const char *said = verdict_of(&arena, (*pair)[0], (*pair)[1], PROOF_BUDGET);
        check(str_equal(said, (*pair)[2]),
              arena_printf(&arena, "%s | %s: %s", (*pair)[0], (*pair)[1], said));
        for (size_t side = 0; side < 2; side++) {
            said = verdict_of(&arena, (*pair)[side], (*pair)[side], PROOF_BUDGET);
            check(str_equal(said, "within"), (*pair)[side]);
        }
    }
}

TEST(test_prover_is_right_or_inconclusive_at_any_budget)
{
    size_t inconclusive = 0;
    each_case(pair, pairs)
    {
        for (size_t budget = 0; budget < 1000000; budget = budget * 2 + 100) {
            AUTO_ARENA struct arena arena = {0};
            const char *said = verdict_of(&arena, (*pair)[0], (*pair)[1], budget);
            inconclusive += str_equal(said, "inconclusive");
            check(str_equal(said, "inconclusive") || str_equal(said, (*pair)[2]), (*pair)[0]);
        }
    }
    assert_true(inconclusive > ARRAY_LEN(pairs));
}

TEST(test_widenings_are_exact)
{
    static const char *const cases[][2] = {
        {"hosts: [{host: b.w.test}, {host: '*.w.test', allow: [GET /x/**]}]", ""},
        {"hosts: [{host: a.test, allow: ['POST /p/*/q', PUT /r]}]", ""},
        {"hosts: [{host: a.test, addresses: [10.1.0.0/16]}]", ""},
        {"hosts: [{host: n.test}]\ndeny_hosts: [n.test]", ""},
        {"hosts: [{host: a.test, allow: [POST /z]}, {host: a.test, deny: ['* /z']}]", ""},
        {"keys: [{env: K, hosts: [a.test], paths: [/x]}]\nports: {host: ['5:6']}", ""},
        {"workspace: {include: [deps/a], git: history, hide: [x]}\nfiles: {read: [/w]}", ""},
        {"hosts: [{host: b.w.test}, {host: b.w.test, port: 80, allow: [PUT /x]}]",
         "the host b.w.test: PUT /x, on port 80"},
        {"hosts: [{host: n.test}, {host: '*.test', allow: [], addresses: [10.0.0.1]}]",
         "the host n.test: read-only access; the host *.test: at 10.0.0.1/32"},
        {"hosts: [{host: a.test, allow: ['PUT /s%2Ft']}, {host: a.test, allow: ['PUT /s/t']}]",
         "the host a.test: PUT /s/t"},
        {"hosts: [{host: n.test, port: any, allow: [], addresses: [127.0.0.0/8]}]",
         "the host n.test: on any port, at 127.0.0.0/8"},
        {"hosts: [{host: n.test, port: 80, programs: [], addresses: [10.0.0.1]}]",
         "the host n.test: read-only access, on port 80, at 10.0.0.1/32"},
        {"hosts: [{host: n.test, allow: [], addresses: [10.0.0.1]}]\ndeny_hosts: [n.test]", ""},
        {"hosts: [{host: n.test, allow: [PUT /1, PUT /2, PUT /3, PUT /4, PUT /5]}]",
         "the host n.test: PUT /1, PUT /2, PUT /3, PUT /4, PUT /5"},
        {"keys: [{env: K, hosts: [a.test, 'b.test:8']}]",
         "the key K, sent to a.test, b.test:8 in the header Authorization, with any request "
         "(inside, the variable is set to \"ringfort-placeholder-K\")"},
        {"keys: [{env: K, hosts: [a.test], query: q, paths: [/x, PUT /y]}]",
         "the key K, sent to a.test in the query parameter q, with * /x, PUT /y "
         "(inside, the variable is set to \"ringfort-placeholder-K\")"},
        {"keys: [{env: K, hosts: [], placeholder: libplanted.so}]",
         "the key K, sent nowhere (inside, the variable is set to \"libplanted.so\")"},
        {"files: {read: [/w/link]}", "read access to /w/link"},
        {"workspace: {include: [dep], git: history}", "git: history; the ignored path dep"},
    };
    AUTO_ARENA struct arena arena = {0};
    struct policy held = policy_of(
        &arena, "hosts: [{host: '**.w.test'}, {host: a.test, addresses: [10.0.0.0/8]},"
                " {host: a.test, allow: [POST /p/**]}, {host: '*.test', allow: [PUT /r]}]\n"
                "keys: [{env: K, hosts: [a.test]}]\nports: {host: [5]}\nfiles: {write: [/w]}\n"
                "workspace: {mode: copy, git: head, include: [deps]}");
    each_case(c, cases)
    {
        struct policy layer = policy_of(&arena, (*c)[0]);
        struct strings found = policy_widenings(&held, &layer);
        const char *said = strings_join(&arena, &found, "; ");
        check(str_equal(said, (*c)[1]), arena_printf(&arena, "%s: %s", (*c)[0], said));
    }
}

/* A policy is drawn from a row of dice. Its boundary is drawn from the same row with a few of them
 * thrown again, so that the two are close and either answer is likely. */
struct dice {
    uint8_t throws[256];
    size_t used;
};

static uint8_t throw_die(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint8_t)(*seed >> 56);
}

static unsigned roll(struct dice *dice, size_t sides)
{
    return (unsigned)(dice->throws[dice->used++] % sides);
}

static const char *pick(struct dice *dice, const char *const *words)
{
    size_t count = 1;
    while (words[count]) {
        count++;
    }
    return words[roll(dice, count)];
}

/* Uses the same number of dice whatever they show. */
static const char *draw_routes(struct arena *arena, struct dice *dice, unsigned most,
                               const char *const *methods, const char *const *segments)
{
    struct strings routes = {0};
    unsigned count = roll(dice, most + 1);
    for (unsigned i = 0; i < most; i++) {
        const char *method = pick(dice, methods);
        const char *first = pick(dice, segments);
        const char *second = pick(dice, segments);
        const char *route = roll(dice, 3)
                                ? arena_printf(arena, "'%s /%s/%s'", method, first, second)
                                : arena_printf(arena, "'%s /%s'", method, first);
        if (i < count) {
            strings_add(arena, &routes, route);
        }
    }
    return strings_join(arena, &routes, ", ");
}

static const char *draw_broad(struct arena *arena, struct dice *dice)
{
    const char *const *methods = WORDS("*", "GET", "POST", METHOD_WEBSOCKET);
    const char *const *segments = WORDS("a", "*", "**");
    struct strings rules = {0};
    for (int i = 0; i < 3; i++) {
        const char *host = pick(dice, WORDS("a.t", "*.t", "**.t", "*.a.t", "b.a.t"));
        const char *port = pick(dice, WORDS("443", "443", "[80, 443]", "any"));
        const char *access = pick(dice, WORDS("", "", "access: read-only, ", "access: full, "));
        const char *programs = pick(dice, WORDS("", "", "", "/p", "/*", "/**/q"));
        const char *ranges = pick(dice, WORDS("", "", "10.0.0.0/8", "10.0.0.0/9", "0.0.0.0/0"));
        const char *allow = draw_routes(arena, dice, 2, methods, segments);
        const char *deny = draw_routes(arena, dice, 1, methods, segments);
        const char *grant = roll(dice, 8) == 0 ? "access: tcp"
                                               : arena_printf(arena, "%sallow: [%s], deny: [%s]",
                                                              access, allow, deny);
        strings_add(
            arena, &rules,
            arena_printf(arena, "{host: '%s', port: %s, %s, addresses: [%s]%s}", host, port, grant,
                         ranges,
                         *programs ? arena_printf(arena, ", programs: ['%s']", programs) : ""));
    }
    return arena_printf(arena, "hosts: [%s]\ndeny_hosts: [%s]", strings_join(arena, &rules, ", "),
                        pick(dice, WORDS("", "", "a.t", "'**.a.t'", "10.0.0.1", "192.0.2.1")));
}

static const char *draw_ambiguous(struct arena *arena, struct dice *dice)
{
    const char *const *segments = WORDS("a", "a", "*", "*", "**", "**", "", "a*", "*a", "a;", "*;*",
                                        "a%2F*", "*%2F", "%25*", "*%5C*", ".*", "*F");
    const char *allow = draw_routes(arena, dice, 4, WORDS("GET"), segments);
    const char *deny = draw_routes(arena, dice, 2, WORDS("GET"), segments);
    return arena_printf(arena, "hosts: [{host: a.t, allow: [%s%s], deny: [%s]}]",
                        pick(dice, WORDS("GET /z, ", "GET /**, ")), allow, deny);
}

static const char *draw_message_lines(struct arena *arena, struct dice *dice, unsigned most)
{
    const char *const *const kinds[] = {
        WORDS("POST ", "GET ", "* ", "DELETE "),
        WORDS("GRAPHQL *", "GRAPHQL query.*", "GRAPHQL query.a", "GRAPHQL mutation.*a"),
        WORDS("MCP *", "MCP a*", "MCP A", "MCP */a", "MCP method:*"),
        WORDS("PUSH **", "PUSH refs/*", "PUSH refs/a/**", "PUSH own:refs/**", "PUSH option:*"),
    };
    struct strings lines = {0};
    unsigned count = roll(dice, most + 1);
    for (unsigned i = 0; i < most; i++) {
        const char *words = pick(dice, kinds[roll(dice, ARRAY_LEN(kinds))]);
        const char *path = pick(dice, WORDS("/a", "/a", "/A", "/a.git", "/*", "/a/**", "/**"));
        int first = (int)strcspn(words, " ");
        if (i < count) {
            strings_printf(arena, &lines, "'%.*s %s%s'", first, words, path, &words[first]);
        }
    }
    return strings_join(arena, &lines, ", ");
}

static const char *draw_messages(struct arena *arena, struct dice *dice)
{
    const char *access = pick(dice, WORDS("", "", "access: read-only, ", "access: full, "));
    const char *allow = draw_message_lines(arena, dice, 4);
    const char *for_program = draw_message_lines(arena, dice, 2);
    return arena_printf(arena,
                        "hosts: [{host: a.t, %sallow: [GET /z, %s], deny: [%s]}, {host: a.t, "
                        "programs: [/p], allow: [%s]}]",
                        access, allow, draw_message_lines(arena, dice, 2), for_program);
}

/* All that is tried on each pair. */
struct universe {
    const char *(*draw)(struct arena *, struct dice *);
    const char *const *hosts;
    const uint16_t *ports; /* ends with zero */
    const char *const *callers;
    const char *const *methods;
    const char *const *addresses;
    struct strings paths;
    struct strings messages; /* a kind's word, and a space and an operation if it has one */
};

/* Whether the first policy allows it and the second does not. */
#define BREACH(judge, ...)                                        \
    (judge(&policies[0], __VA_ARGS__).verdict == VERDICT_ALLOW && \
     judge(&policies[1], __VA_ARGS__).verdict != VERDICT_ALLOW)

static bool endpoint_breaches(struct arena *arena, const struct policy *policies,
                              const struct universe *all, struct endpoint endpoint)
{
    bool found = false;
    for (const char *const *text = all->addresses; *text; text++) {
        struct address address;
        found |= address_parse(*text, &address) && BREACH(judge_address, endpoint, address);
    }
    for (const char *const *caller = all->callers; *caller; caller++) {
        struct access_request request = {endpoint, .caller = strings_split(arena, *caller, " ")};
        found |= BREACH(judge_connection, endpoint, &request.caller) ||
                 BREACH(judge_tunnel, endpoint, &request.caller);
        for (const char *const *method = all->methods; *method; method++) {
            list_each (path, all->paths) {
                request.method = *method;
                request.path = span_of(*path);
                found |= BREACH(judge_request, &request);
                list_each (text, all->messages) {
                    struct access_request read = request;
                    size_t word = strcspn(*text, " ");
                    read.message = message_kind_of(arena_strndup(arena, *text, word));
                    read.operation = (*text)[word] ? &(*text)[word + 1] : NULL;
                    found |= BREACH(judge_request, &read);
                }
            }
        }
    }
    return found;
}

static bool is_breach(const struct policy *policies, const struct counterexample *found)
{
    const struct access_request *request = &found->request;
    struct address address;
    if (found->kind == EXCESS_ADDRESS) {
        return address_parse(found->subject, &address) &&
               BREACH(judge_address, request->endpoint, address);
    }
    return found->kind == EXCESS_REQUEST ? BREACH(judge_request, request)
           : found->kind == EXCESS_TUNNEL
               ? BREACH(judge_tunnel, request->endpoint, &request->caller)
               : BREACH(judge_connection, request->endpoint, &request->caller);
}

/* Returns how many counterexamples had a path with several readings. */
static size_t compare_with_matcher(const struct universe *all, uint64_t pair_count)
{
    size_t within = 0;
    size_t ambiguous = 0;
    for (uint64_t number = 0; number < pair_count; number++) {
        AUTO_ARENA struct arena arena = {0};
        struct dice dice = {0};
        uint64_t seed = number;
        for (size_t i = 0; i < sizeof dice.throws; i++) {
            dice.throws[i] = throw_die(&seed);
        }
        const char *inner = all->draw(&arena, &dice);
        const char *outer = inner;
        for (size_t used = dice.used; str_equal(inner, outer);) {
            for (int i = 0; i < 3; i++) {
                size_t at = throw_die(&seed) % used;
                dice.throws[at] = throw_die(&seed);
            }
            dice.used = 0;
            outer = all->draw(&arena, &dice);
        }
        const struct policy policies[] = {policy_of(&arena, inner), policy_of(&arena, outer)};
        const char *label = arena_printf(&arena, "%s\nagainst\n%s", inner, outer);
        struct proof proof = prove_within(&arena, &policies[0], &policies[1], PROOF_BUDGET);
        if (proof.result != PROOF_WITHIN) {
            check(proof.result == PROOF_EXCEEDS && is_breach(policies, &proof.counterexample),
                  label);
            ambiguous += proof.counterexample.kind == EXCESS_REQUEST &&
                         urlpath_ambiguities(proof.counterexample.request.path) != 0;
            continue;
        }
        within++;
        for (const char *const *host = all->hosts; *host; host++) {
            for (const uint16_t *port = all->ports; *port; port++) {
                struct endpoint endpoint = {*host, *port};
                check(judge_endpoint(&policies[0], endpoint).verdict != VERDICT_ALLOW ||
                          !endpoint_breaches(&arena, policies, all, endpoint),
                      label);
            }
        }
    }
    assert_in_range(within, pair_count / 5, pair_count * 4 / 5);
    return ambiguous;
}

/* Every canonical path of up to `depth` pieces after its first slash. */
static struct strings paths_of(struct arena *arena, const char *const *pieces, int depth)
{
    struct strings all = {0};
    struct strings paths = {0};
    strings_add(arena, &all, "/");
    for (size_t first = 0; depth-- > 0;) {
        for (size_t end = all.len; first < end; first++) {
            for (const char *const *piece = pieces; *piece; piece++) {
                strings_add(arena, &all, arena_printf(arena, "%s%s", all.items[first], *piece));
            }
        }
    }
    list_each (path, all) {
        AUTO_BUF struct buf canonical = {0};
        if (!urlpath_canonicalise(span_of(*path), &canonical)) {
            strings_add(arena, &paths, arena_strdup(arena, buf_string(&canonical)));
        }
    }
    strings_sort(&paths);
    return paths;
}

TEST(test_prover_agrees_with_the_matcher_on_every_kind_of_rule)
{
    AUTO_ARENA struct arena arena = {0};
    struct universe all = {
        draw_broad,
        WORDS("a.t", "k.t", "b.a.t", "k.a.t", "k.k.t", "k.k.a.t"),
        (const uint16_t[]){80, 443, 9, 0},
        WORDS("", "/p", "/k", "/q", "/k/q", "/p /k/q"),
        WORDS("GET", "HEAD", "POST", "PUT", METHOD_WEBSOCKET),
        WORDS("10.0.0.1", "10.0.0.2", "10.200.0.0", "127.0.0.1", "192.0.2.1"),
        .paths =
            strings_split(&arena, "/a /k /a/a /a/k /k/a /k/k /a/k/a /a/k/k /k/k/a /k/k/k", " "),
    };
    compare_with_matcher(&all, 1000);
}

TEST(test_prover_agrees_with_the_matcher_on_paths_with_several_readings)
{
    AUTO_ARENA struct arena arena = {0};
    struct universe all = {
        draw_ambiguous,
        WORDS("a.t"),
        (const uint16_t[]){HTTPS_PORT, 0},
        WORDS(""),
        WORDS("GET"),
        WORDS("192.0.2.1"),
        .paths =
            paths_of(&arena, WORDS("/", "a", "k", ".", ";", "%2F", "%5C", "%25", "2F", "3B"), 3),
    };
    assert_true(compare_with_matcher(&all, 1000) > 50);
}

TEST(test_prover_agrees_with_the_matcher_on_messages)
{
    AUTO_ARENA struct arena arena = {0};
    struct universe all = {
        draw_messages,
        WORDS("a.t"),
        (const uint16_t[]){HTTPS_PORT, 0},
        WORDS("", "/p"),
        WORDS("GET", "HEAD", "POST", "PUT", "DELETE", METHOD_WEBSOCKET),
        WORDS("192.0.2.1"),
        strings_split(&arena,
                      "/a /A /k /a.git /a/k /k/k /a/info/refs /A/info/refs /a" PUSH_SUFFIX
                      " /A" PUSH_SUFFIX " /a.git" PUSH_SUFFIX " /k" PUSH_SUFFIX " /a/k" PUSH_SUFFIX
                      " /a/GIT-receive-pack/k",
                      " "),
        strings_split(
            &arena,
            "GRAPHQL,GRAPHQL query.a,GRAPHQL query.k,GRAPHQL mutation.ka,GRAPHQL mutation.k,"
            "MCP,MCP a,MCP A,MCP ak,MCP Ak,MCP k,MCP method:k,MCP k/a,MCP a/A,PUSH,PUSH "
            "refs/a,PUSH refs/k,PUSH "
            "refs/a/k,"
            "PUSH refs/k/k,PUSH own:refs/k,PUSH own:refs/k/k,PUSH :refs/a,PUSH :refs/k/k,PUSH "
            "option:k",
            ","),
    };
    compare_with_matcher(&all, 200);
}

/* The team's server and the broker give such a proof about a millisecond. */
TEST(test_one_more_operation_beside_many_is_proved_cheaply)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings lines = {0};
    for (int i = 0; i < 60; i++) {
        strings_printf(&arena, &lines, "GRAPHQL /g mutation.doThing%dToAnIssue", i);
    }
    const char *held = arena_printf(&arena,
                                    "hosts:\n- {host: a.test, deny: [GRAPHQL /g mutation.delete*], "
                                    "allow: [GRAPHQL /g query.*, %s]}\n",
                                    strings_join(&arena, &lines, ", "));
    const char *const cases[][2] = {{"doThing7ToAnIssue", "within"},
                                    {"other", "GRAPHQL https://a.test/g mutation.other"}};
    each_case(c, cases)
    {
        const char *more = arena_printf(
            &arena, "%s- {host: a.test, allow: [GRAPHQL /g mutation.%s]}", held, (*c)[0]);
        assert_string_equal(verdict_of(&arena, more, held, 300000), (*c)[1]);
    }
}
