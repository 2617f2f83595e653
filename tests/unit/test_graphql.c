/* GraphQL requests: their root fields, or why they are refused. */
#include "unit.h"

#include "lib/base/json.h"
#include "lib/message/graphql.h"

#define JSON_TYPE "Content-Type: application/json\r\n"

/* The operations, or the problem. */
static const char *outcome(struct arena *arena, const char *method, const char *query,
                           const char *fields, const char *body)
{
    struct message_request request = {method,          span_of("/"),  span_of(query),
                                      span_of(fields), span_of(body), .whole = true};
    struct message_reading reading = {0};
    return graphql_format.read(arena, &request, &reading) == 0
               ? strings_join(arena, &reading.operations, " ")
               : arena_printf(arena, "!%s", reading.problem);
}

static const char *posted(struct arena *arena, const char *document, const char *name)
{
    AUTO_JSON json_t *body = json_pack("{ss ss?}", "query", document, "operationName", name);
    return outcome(arena, "POST", "", JSON_TYPE, json_format(arena, body, 0));
}

/* After a '!', some words of the problem. */
static void expect(const char *got, const char *wanted, const char *label)
{
    if (*wanted == '!' ? *got != '!' || !strstr(got, &wanted[1]) : !str_equal(got, wanted)) {
        fail_msg("%.200s gives \"%.200s\", not \"%s\"", label, got, wanted);
    }
}

TEST(graphql_documents)
{
    /* The document, the outcome and any operationName. */
    static const char *const cases[][3] = {
        {"{b a {c} b}", "query.a query.b"},
        {"mutation {viewer: deleteRef}", "mutation.deleteRef"},
        {"subscription S @d {a @skip(if: true)}", "subscription.a"},
        {"# query\r\nmutation {a(b: \"} query {c\", d: \"\"\" \\\"\"\" } {e \"\"\")}",
         "mutation.a"},
        {"fragment F on T {a ...G} mutation {... on T {... {...F}} b {...H}} fragment G on T {c} "
         "fragment H on T {d}",
         "mutation.a mutation.b mutation.c"},
        {"query mutation {fragment on}", "query.fragment query.on"},
        {"query A {a} mutation B {b}", "query.a", "A"},
        {"query A {a} mutation B {b}", "mutation.b", "B"},
        {"query A {a}", "query.a", ""},
        {"query A {a} mutation B {b}", "!must choose"},
        {"query A {a} mutation B {b}", "!none that operationName names", "a"},
        {"query A {a} mutation {b}", "!each needs a name", "A"},
        {"query A {a} mutation A {b}", "!operations have the same name", "A"},
        {"{a} mutation {b}", "!operations have the same name, or none"},
        {"{...F} fragment F on T {a} fragment F on T {b}", "!fragments have the same name"},
        {"{...F} fragment F on T {...G} fragment G on T {a ...F}", "!cycle"},
        {"{...F}", "!does not define"},
        {"fragment F on T {a}", "!no operation"},
        {"{a} type T {a: B}", "!more than operations and fragments"},
        {"", "!syntax error"},
        {"{}", "!syntax error"},
        {"{a(b: 1c: 2)}", "!syntax error"},
        {"{a(b: \"\\uD800\")}", "!syntax error"},
        {"{a #\r b\n}", "!line break"},
        {"{a #\xe2\x80\xa8 b\n}", "!line break"},
        {"{a #\v b\n}", "!control character"},
        {"{a(b: [\"\"\"c\"\"\"\"d\"])}", "!read differently"},
        {"{a(b: \"\"\"\\\\\"\"\") c(d: \"\"\")}", "!read differently"},
    };
    AUTO_ARENA struct arena arena = {0};
    each_case(c, cases)
    {
        expect(posted(&arena, (*c)[0], (*c)[2]), (*c)[1], (*c)[0]);
    }
}

TEST(graphql_bodies)
{
    static const char *const cases[][2] = {
        {" {\"query\": \"\\u006dutation {a}\", \"variables\": null, \"extensions\": {}}\n",
         "mutation.a"},
        {"{\"query\": \"{a}\", \"variables\": {\"n\": 1e999, \"N\": \"\\ud83d\", \"\\u00e9\": 0}}",
         "query.a"},
        {"{\"query\": \"{a}\", \"extensions\": {\"clientLibrary\": {\"name\": \"c\"}}}", "query.a"},
        {"[{\"query\": \"{a}\"} , {\"query\": \"mutation {b}\"}]", "mutation.b query.a"},
        {"[{\"query\": \"{a}\"}, {\"id\": \"1\"}]", "!stored query"},
        {"[[{\"query\": \"{a}\"}]]", "!object"},
        {"[]", "!empty"},
        {"{\"query\": \"{a}\", \"variables\": {\"\\ud800\": 1}}", "!surrogate pair"},
        {"{\"query\": \"{a}\", \"query\": \"{b}\"}", "!repeats a key"},
        {"{\"query\": \"{a}\", \"variables\": {\"b\": 1, \"\\u0062\": 2}}", "!repeats a key"},
        {"{\"query\": \"{a}\", \"Query\": \"{b}\"}", "!case"},
        {"{\"query\": \"{a}\", \"operation_name\": \"B\"}", "!case"},
        {"{\"query\": \"{a}\", \"\\u0071uery\": \"{b}\"}", "!escaped"},
        {"{\"query\": \"{a}\", \"documentId\": \"1\"}", "!stored query"},
        {"{\"query\": \"{a}\", \"extensions\": {\"persistedQuery\": {}}}", "!stored query"},
        {"{\"query\": \"{a}\", \"extensions\": \"{\\\"persistedQuery\\\": {}}\"}", "!object"},
        {"{\"query\": [\"{a}\"]}", "!not text"},
        {"{\"query\": \"{a}\", \"operationName\": 1}", "!not text"},
        {"{\"query\": \"{a}\\u0000 mutation {b}\"}", "!syntax error"},
        {"{\"query\": \"{a}\"} {\"query\": \"{b}\"}", "!malformed"},
        {"{\"query\": \"{a} #\xff\"}", "!UTF-8"},
        {"\xef\xbb\xbf{\"query\": \"{a}\"}", "!malformed"},
        {"", "!malformed"},
    };
    AUTO_ARENA struct arena arena = {0};
    each_case(c, cases)
    {
        expect(outcome(&arena, "POST", "", JSON_TYPE, (*c)[0]), (*c)[1], (*c)[0]);
    }
}

TEST(graphql_urls)
{
    static const char *const cases[][2] = {
        {"query=query+A%7Ba%7D+mutation+B{b}&operationName=A&variables=%7B%7D&extensions=",
         "query.a"},
        {"query=query+A{a}+mutation+B{b}&operationName=B", "!must be sent with POST"},
        {"query={a}&query={b}", "!repeats"},
        {"query={a}&%71uery={b}", "!may have only"},
        {"query={a}%23;query={b}", "!percent-encoded"},
        {"query={a}%23%u000a{b}", "!percent-encoded"},
        {"query={a}&extensions={%22persistedQuery%22:1}", "!stored query"},
        {"", "!must have"},
    };
    AUTO_ARENA struct arena arena = {0};
    each_case(c, cases)
    {
        expect(outcome(&arena, "GET", (*c)[0], "", ""), (*c)[1], (*c)[0]);
    }
    expect(outcome(&arena, "PUT", "", JSON_TYPE, "{\"query\": \"{a}\"}"), "!POST or GET", "PUT");
    expect(outcome(&arena, "OPTIONS", "query={a}", "", ""), "!POST or GET", "OPTIONS");
    expect(outcome(&arena, "OPTIONS", "", "", ""), "", "a preflight");
}

/* In `piece`, "<" stands for its own number and ">" for the next. */
static const char *repeated(struct arena *arena, const char *piece, size_t count)
{
    AUTO_BUF struct buf text = {0};
    for (size_t i = 0; i < count; i++) {
        for (const char *c = piece; *c; c++) {
            if (*c == '<' || *c == '>') {
                buf_add_decimal(&text, i + (*c == '>'));
            } else {
                buf_add_u8(&text, (uint8_t)*c);
            }
        }
    }
    return arena_strdup(arena, buf_string(&text));
}

TEST(graphql_limits)
{
    static const struct {
        const char *start, *opener, *middle, *closer, *end;
        size_t most;
        const char *problem;
    } cases[] = {
        {"", "{a", "", "}", "", 128, "!128 deep"},
        {"{a(b:", "[", "", "]", ")}", 127, "!128 deep"},
        {"query($a:", "[", "T", "]", "){a}", 128, "!128 deep"},
        {"{", "a ", "", "", "}", 99998, "!100,000 tokens"},
        {"{", "a< ", "", "", "}", 256, "!256 root fields"},
        {"{", "a", "", "", "}", 200, "!200 bytes"},
    };
    AUTO_ARENA struct arena arena = {0};
    each_case(c, cases)
    {
        for (size_t count = c->most; count <= c->most + 1; count++) {
            const char *text =
                arena_printf(&arena, "%s%s%s%s%s", c->start, repeated(&arena, c->opener, count),
                             c->middle, repeated(&arena, c->closer, count), c->end);
            const char *got = posted(&arena, text, NULL);
            expect(got, count > c->most ? c->problem : *got == '!' ? "fields" : got, text);
        }
    }
    for (size_t count = GRAPHQL_BATCH_MAX; count <= GRAPHQL_BATCH_MAX + 1; count++) {
        const char *body = arena_printf(&arena, "[%s{\"query\":\"{a}\"}]",
                                        repeated(&arena, "{\"query\":\"{a}\"},", count - 1));
        expect(outcome(&arena, "POST", "", JSON_TYPE, body),
               count > GRAPHQL_BATCH_MAX ? "!256 requests" : "query.a", "a batch");
    }
}

TEST(graphql_fragments_that_double_at_each_step_cost_no_more)
{
    AUTO_ARENA struct arena arena = {0};
    for (size_t steps = 126; steps <= 127; steps++) {
        const char *text =
            arena_printf(&arena, "{...F0} %s fragment F%zu on T {a}",
                         repeated(&arena, "fragment F< on T {...F> ...F>}", steps), steps);
        expect(posted(&arena, text, NULL), steps == 126 ? "query.a" : "!128 deep", text);
    }
}
