/* GraphQL requests, with jansson as a second reader of the JSON. The documents are compared with
 * the reference parser in tests/e2e/test_graphql.py. */
#include "fuzz.h"

#include "lib/base/json.h"
#include "lib/base/percent.h"
#include "lib/message/graphql.h"
#include "lib/message/graphql_document.h"

/* The first byte makes the rest a body, a query string or a document. */
static const struct span graphql_seeds[] = {
    BYTES("B{\"query\":\"query A{a\\n}mutation B{\\u0062}\",\"operationName\":\"B\","
          "\"variables\":{\"a\":[1.5e3,null,\"\\ud83d\\ude00\"]}}"),
    BYTES("B [{\"query\":\"{a}\",\"extensions\":{\"clientLibrary\":{}}},{\"query\":\"{b}\"}]"),
    BYTES("Q"
          "query=query+A%7Ba%7D&operationName=A&variables=%7B%7D&extensions="),
    BYTES("D\"about\" query Q($a: [T!]! = [{b: -1.0e2}] @d) @d(a: $a) {x: a(b: \"\\u{1F600}\\n\") "
          "{c} ...F ... on T @d {...F e}} # more\r\nfragment F on T {f(a: \"\"\"\\\"\"\" \"\"\")}"),
};

static int read_request(struct arena *arena, const char *method, struct span query,
                        struct span body, struct message_reading *out_reading)
{
    *out_reading = (struct message_reading){0};
    struct message_request request = {method, span_of("/"),
                                      query,  span_of("Content-Type: application/json\r\n"),
                                      body,   .whole = true};
    int r = graphql_format.read(arena, &request, out_reading);
    require(r == 0 ? out_reading->operations.len > 0 : r == -EBADMSG && out_reading->problem);
    AUTO_JSON json_t *details = json_object();
    struct message_reply reply = {0};
    require(graphql_format.refuse(
        out_reading, &(struct message_refusal){403, "no", .details = details}, &reply));
    AUTO_JSON json_t *refusal = json_loads(buf_string(&reply.body), 0, NULL);
    require(refusal);
    buf_clear(&reply.body);
    return r;
}

static void require_same_fields(struct arena *arena, struct strings *a, const struct strings *b)
{
    strings_sort(a);
    require_same(span_of(strings_join(arena, a, " ")), span_of(strings_join(arena, b, " ")));
}

static struct span text_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return (struct span){value ? json_string_value(value) : NULL, json_string_length(value)};
}

static void check_body(struct arena *arena, struct span body, const struct strings *operations)
{
    json_error_t error;
    AUTO_JSON json_t *json =
        json_loadb(body.data, body.len, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!json) { /* what arguments may hold, and jansson cannot */
        require(json_error_code(&error) == json_error_numeric_overflow ||
                json_error_code(&error) == json_error_null_byte_in_key ||
                strstr(error.text, "invalid Unicode"));
        return;
    }
    AUTO_JSON json_t *batch = json_pack(json_is_array(json) ? "O" : "[O]", json);
    struct strings fields = {0};
    size_t tokens = 0;
    json_each (i, one, batch) {
        require(!graphql_document_read(arena, text_at(one, "query"), text_at(one, "operationName"),
                                       &tokens, &fields));
    }
    require_same_fields(arena, &fields, operations);
}

/* It means the same in a URL, where it may not be a mutation. */
static void check_document(struct arena *arena, struct span text)
{
    struct strings fields = {0};
    size_t tokens = 0;
    const char *problem = graphql_document_read(arena, text, span_of(""), &tokens, &fields);
    AUTO_BUF struct buf query = {0};
    buf_add_text(&query, "query=");
    percent_add(&query, text);
    struct message_reading reading;
    if (read_request(arena, "GET", buf_span(&query), span_of(""), &reading) < 0) {
        require(problem || str_starts(fields.items[0], "mutation.") ||
                fields.len > GRAPHQL_FIELDS_MAX);
        return;
    }
    require(!problem);
    require_same_fields(arena, &fields, &reading.operations);
    list_each (field, fields) {
        require(span_contains(text, span_of(strchr(*field, '.') + 1)));
    }
    fuzz_accepted();
}

FUZZ(graphql, 10000)
{
    AUTO_ARENA struct arena arena = {0};
    struct reader in = reader_of(input);
    struct message_reading reading;
    uint8_t form = fuzz_byte(&in);
    if (form == 'D') {
        check_document(&arena, in.rest);
    } else if (form == 'Q' && read_request(&arena, "GET", in.rest, span_of(""), &reading) == 0) {
        require(!str_starts(reading.operations.items[0], "mutation."));
        fuzz_accepted();
    } else if (form == 'B' && read_request(&arena, "POST", span_of(""), in.rest, &reading) == 0) {
        check_body(&arena, in.rest, &reading.operations);
        fuzz_accepted();
    }
}
