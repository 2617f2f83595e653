/* Reads a GraphQL-over-HTTP request, and writes a refusal of one. Runs in the gateway, on a
 * sandbox's bytes. Servers take the document from many places, so a request may use only one. */
#include "lib/message/graphql.h"

#include "lib/base/json.h"
#include "lib/message/graphql_document.h"
#include "lib/message/json_scan.h"

#define RESPONSE_TYPE "application/graphql-response+json"
#define UNKNOWN_PARAMETER                                                                       \
    "a GraphQL request may have only query, operationName, variables and extensions; anything " \
    "else could name a stored query"

enum graphql_parameter {
    PARAMETER_QUERY,
    PARAMETER_OPERATION_NAME,
    PARAMETER_VARIABLES,
    PARAMETER_EXTENSIONS,
    PARAMETER_COUNT,
};

static const char *const parameter_names[] = {"query", "operationName", "variables", "extensions",
                                              NULL};

struct graphql_request {
    struct arena *arena;
    struct strings *fields;
    size_t tokens;
    size_t batch_len; /* zero for a single one */
};

/* What a refusal must know. */
struct graphql_client {
    size_t batch_len;
    bool takes_response_type;
};

static bool is_absent(struct span json)
{
    return json.len == 0 || span_is(json, "null");
}

/* A stored query's id or hash goes here, under a name that each server chooses, and may win over
 * the text beside it. Apollo's client adds its own version to every request. */
static const char *check_extensions(struct span json)
{
    struct span library;
    size_t others = 0;
    const char *problem =
        is_absent(json) ? NULL : json_scan_object(json, WORDS("clientLibrary"), &library, &others);
    return problem || others == 0
               ? problem
               : "the GraphQL request has extensions, which could name a stored query";
}

static const char *read_object(struct graphql_request *request, struct span json)
{
    struct span values[PARAMETER_COUNT];
    size_t others;
    const char *problem = json_scan_object(json, parameter_names, values, &others);
    if (!problem) {
        problem = others > 0 ? UNKNOWN_PARAMETER : check_extensions(values[PARAMETER_EXTENSIONS]);
    }
    if (problem) {
        return problem;
    }
    AUTO_BUF struct buf text = {0};
    AUTO_BUF struct buf name = {0};
    if (!json_scan_string(values[PARAMETER_QUERY], &text) ||
        !(is_absent(values[PARAMETER_OPERATION_NAME]) ||
          json_scan_string(values[PARAMETER_OPERATION_NAME], &name))) {
        return "the GraphQL request's query is missing, or it or operationName is not text";
    }
    return graphql_document_read(request->arena, buf_span(&text), buf_span(&name), &request->tokens,
                                 request->fields);
}

static const char *read_post(struct graphql_request *request, const struct message_request *http)
{
    if (http->query.len > 0) {
        return "a GraphQL POST may have no URL parameters, which some servers prefer to its body";
    }
    if (!message_has_type(http->fields, "application/json")) {
        return "a GraphQL POST must have the Content-Type application/json, in UTF-8";
    }
    struct reader batch = reader_of(json_scan_trim(http->body));
    if (!span_starts(batch.rest, "[")) {
        return read_object(request, batch.rest);
    }
    const char *problem = json_scan(batch.rest);
    for (struct span item; !problem && json_scan_item(&batch, &item);) {
        problem = ++request->batch_len > GRAPHQL_BATCH_MAX
                      ? "the GraphQL batch has more than 256 requests"
                      : read_object(request, item);
    }
    return problem || request->batch_len > 0 ? problem : "the GraphQL batch is empty";
}

/* Servers disagree on a '%' that escapes nothing, and some split parameters at ';'. */
static bool read_form_value(struct span text, struct buf *out)
{
    struct reader in = reader_of(text);
    for (uint8_t c; read_u8(&in, &c);) {
        if (c == '+') {
            c = ' ';
        } else if (c == ';' || !is_visible(c) || (c == '%' && !read_hex_byte(&in, &c))) {
            return false;
        }
        buf_add_u8(out, c);
    }
    return true;
}

static const char *read_parameters(struct span query, struct buf *out_values)
{
    bool seen[PARAMETER_COUNT] = {0};
    struct reader in = reader_of(query);
    for (struct span pair; read_piece(&in, '&', &pair);) {
        struct reader value = reader_of(pair);
        struct span name = {0};
        best_effort(read_piece(&value, '=', &name));
        size_t i = 0;
        while (i < PARAMETER_COUNT && !span_is(name, parameter_names[i])) {
            i++;
        }
        if (i == PARAMETER_COUNT || seen[i]) {
            return i == PARAMETER_COUNT ? UNKNOWN_PARAMETER : "the URL repeats a GraphQL parameter";
        }
        seen[i] = true;
        if (!read_form_value(value.rest, &out_values[i])) {
            return "a GraphQL parameter in the URL is not properly percent-encoded";
        }
    }
    return seen[PARAMETER_QUERY] ? NULL : "a GraphQL GET must have the URL parameter query";
}

static const char *read_get(struct graphql_request *request, const struct message_request *http)
{
    struct buf values[PARAMETER_COUNT] = {0};
    const char *problem = http->body.len > 0 ? "a GraphQL GET may have no body"
                                             : read_parameters(http->query, values);
    if (!problem && values[PARAMETER_VARIABLES].len > 0) {
        problem = json_scan(buf_span(&values[PARAMETER_VARIABLES]));
    }
    if (!problem) {
        problem = check_extensions(buf_span(&values[PARAMETER_EXTENSIONS]));
    }
    if (!problem) {
        problem = graphql_document_read(request->arena, buf_span(&values[PARAMETER_QUERY]),
                                        buf_span(&values[PARAMETER_OPERATION_NAME]),
                                        &request->tokens, request->fields);
    }
    for (size_t i = 0; i < PARAMETER_COUNT; i++) {
        buf_clear(&values[i]);
    }
    /* A GET may be sent twice, by the gateway too. */
    return problem || !str_starts(request->fields->items[0], "mutation.")
               ? problem
               : "a GraphQL mutation must be sent with POST";
}

static int graphql_read(struct arena *arena, const struct message_request *http,
                        struct message_reading *reading)
{
    if (str_equal(http->method, "OPTIONS") && http->query.len + http->body.len == 0) {
        return 0; /* a browser's preflight, which carries nothing */
    }
    /* The list may be long before it is sorted, and `arena` lasts as long as the request. */
    AUTO_ARENA struct arena scratch = {0};
    struct strings fields = {0};
    struct graphql_request request = {&scratch, .fields = &fields};
    const char *problem = str_equal(http->method, "POST")  ? read_post(&request, http)
                          : str_equal(http->method, "GET") ? read_get(&request, http)
                                                           : "GraphQL is sent with POST or GET";
    struct span accepted = {0};
    message_find_field(http->fields, "accept", &accepted);
    struct graphql_client *client = arena_alloc(arena, sizeof *client);
    *client = (struct graphql_client){problem ? 0 : request.batch_len,
                                      span_contains(accepted, span_of(RESPONSE_TYPE))};
    reading->detail = client;
    strings_sort(&fields);
    if (problem || fields.len > GRAPHQL_FIELDS_MAX) {
        return message_refuse(
            reading, problem ? problem : "the GraphQL request has more than 256 root fields");
    }
    list_each (field, fields) {
        strings_add(arena, &reading->operations, arena_strdup(arena, *field));
    }
    return 0;
}

/* GraphQL over HTTP, "Status Codes": a response without `data` has no 2xx. */
static bool graphql_refuse(const struct message_reading *reading,
                           const struct message_refusal *refusal, struct message_reply *out_reply)
{
    const struct graphql_client *known = reading->detail;
    struct graphql_client client = known ? *known : (struct graphql_client){0};
    out_reply->status = refusal->status;
    out_reply->content_type = client.takes_response_type ? RESPONSE_TYPE : "application/json";
    AUTO_JSON json_t *response =
        json_pack("{s[{so sO}]}", "errors", "message", json_text(refusal->text), "extensions",
                  refusal->details);
    /* Each of a batch needs its answer, but the details may be long. */
    AUTO_JSON json_t *brief = json_pack("{s[{ss}]}", "errors", "message",
                                        "ringfort refused the batch; its first answer says why");
    AUTO_JSON json_t *batch = json_array();
    for (size_t i = 0; i < client.batch_len; i++) {
        json_array_append(batch, i == 0 ? response : brief);
    }
    json_add_to(&out_reply->body, client.batch_len > 0 ? batch : response, 0);
    buf_add_u8(&out_reply->body, '\n');
    return true;
}

const struct message_format graphql_format = {
    .name = "GraphQL",
    .body_max = 16 * MIB,
    .read = graphql_read,
    .refuse = graphql_refuse,
};
