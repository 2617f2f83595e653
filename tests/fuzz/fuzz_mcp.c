/* MCP's messages and lists of tools, with jansson as a second reader. */
#include "fuzz.h"

#include "lib/base/json.h"
#include "lib/message/json_scan.h"
#include "lib/message/mcp_http.h"

#define RPC "{\"jsonrpc\":\"2.0\","
#define TYPE "Content-Type: application/json\r\n"
#define LISTED RPC "\"id\":1,\"result\":{\"tools\":[{\"name\":\"no\"},"

/* Header fields, a form feed, and the body. */
static const struct span mcp_seeds[] = {
    BYTES(TYPE
          "Accept: text/event-stream\r\nMcp-Method: tools/call\r\nMcp-Name: =?base64?YS9i?=\r\n"
          "MCP-Protocol-Version: 2026-07-28\r\nMcp-Param-A: 42\r\n\f" RPC
          "\"id\":\"\\u00e9\",\"method\":\"tools\\/call\",\"params\":{\"name\":\"a/b\","
          "\"arguments\":{\"a\":[42.0,-1e3,true,null,\"\\ud83d\\ude00\"]},\"_meta\":{"
          "\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\"}}}"),
    BYTES(TYPE "\f" RPC "\"id\":-1,\"method\":\"tools/call\",\"params\":{\"name\":\"\\u00e9 a\","
               "\"task\":{}}}"),
    BYTES(TYPE "\f" RPC "\"id\":1,\"method\":\"tools/list\"}"),
    BYTES(TYPE "\f" RPC "\"method\":\"notifications/cancelled\",\"params\":{\"name\":\"a\"}}"),
    BYTES(TYPE "\f" RPC "\"id\":2,\"result\":{\"method\":\"tools/call\"}}"),
};

/* The string under `name`, for which no other key may be mistaken. */
static const char *only_text(json_t *object, const char *name)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        require(span_all(span_of(key), is_ascii_byte));
        require(str_equal(key, name) || strcasecmp(key, name) != 0);
    }
    return json_get_text(object, name, "");
}

/* Valid JSON that jansson cannot hold: half a surrogate pair, a NUL in a key, or a vast number. */
static bool is_beyond_jansson(const json_error_t *error)
{
    return strstr(error->text, "invalid Unicode") ||
           json_error_code(error) == json_error_null_byte_in_key ||
           json_error_code(error) == json_error_numeric_overflow;
}

static json_t *load(struct span text, size_t flags, json_error_t *out_error)
{
    return json_loadb(text.data ? text.data : "", text.len,
                      JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL | JSON_DECODE_ANY | flags,
                      out_error);
}

FUZZ(mcp, 5000)
{
    AUTO_ARENA struct arena arena = {0};
    struct reader in = reader_of(input);
    struct message_request request = {.method = "POST", .whole = true};
    if (!read_until(&in, '\f', &request.fields)) {
        return;
    }
    request.body = in.rest;
    struct message_reading reading = {0};
    int r = mcp_format.read(&arena, &request, &reading);
    require((r == 0) == !reading.problem);

    json_error_t error;
    AUTO_JSON json_t *message = load(request.body, JSON_REJECT_DUPLICATES, &error);
    const char *problem = json_scan(request.body);
    /* jansson skips a NUL that follows a number or a literal. */
    require(!message || !problem || strstr(problem, "nested") ||
            span_contains(request.body, (struct span)BYTES("\0")));
    require(message || problem || is_beyond_jansson(&error));

    struct message_reply reply = {0};
    require(mcp_format.refuse(&reading, &(struct message_refusal){403, .text = "no"}, &reply));
    require(!json_scan(buf_span(&reply.body)));
    AUTO_JSON json_t *refusal = load(buf_span(&reply.body), 0, NULL);
    buf_clear(&reply.body);
    if (r < 0 || !message) {
        return;
    }
    const char *method = only_text(message, "method");
    const char *operation = reading.operations.len > 0 ? reading.operations.items[0] : "method:";
    require(str_starts(operation, "method:") != str_equal(method, "tools/call"));
    require(reading.filters_answer == str_equal(method, "tools/list"));
    if (str_equal(method, "tools/call")) {
        require(json_equal(json_object_get(refusal, "id"), json_object_get(message, "id")));
        require(str_equal(only_text(json_object_get(message, "params"), "name"),
                          reading.operations.items[0]));
    }
    fuzz_accepted();
}

/* The length of each piece, and the answer, which is JSON if that length is odd. */
static const struct span mcp_lists_seeds[] = {
    BYTES("\3[" LISTED "{\"name\":\"a\",\"inputSchema\":{\"a\":[1.5]}}],\"nextCursor\":\"c\"}}]"),
    BYTES("\2\xef\xbb\xbf"
          "data:" LISTED "\r\nid: 1\r\ndata\r\ndata: {\"name\":\"\\u0061\"}]}}\r\n\r\n: hi\n"),
    BYTES("\4event: message\rdata: {}\r\rdata: " LISTED "{\"name\":\"a\"},7]}}\n\n"),
};

static bool allows(UNUSED void *context, const char *tool)
{
    return !str_starts(tool, "n") && !str_starts(tool, "method:");
}

static void filter_in_pieces(struct span answer, bool is_json, size_t len, struct buf *out)
{
    struct message_filter filter = {.fields = span_of(is_json ? TYPE : ""), .shows = allows};
    struct reader in = reader_of(answer);
    for (bool last = false; !last;) {
        AUTO_BUF struct buf piece = {0};
        struct span bytes;
        require(read_span(&in, MIN(len, reader_left(&in)), &bytes));
        buf_add(&piece, bytes);
        last = reader_left(&in) == 0;
        require(!mcp_format.filter(&filter, &piece, last));
        buf_add(out, buf_span(&piece));
    }
    require(filter.held.len == 0);
    buf_clear(&filter.held);
}

/* The messages that a client finds, read apart from event_stream.c. */
static json_t *messages_of(struct span answer, bool is_json)
{
    json_t *messages = json_array();
    AUTO_BUF struct buf data = {0};
    AUTO_BUF struct buf line = {0};
    struct reader in = reader_of(answer);
    buf_add(&data, is_json ? read_rest(&in) : span_of(""));
    for (uint8_t c; read_u8(&in, &c);) {
        best_effort(c == '\r' && read_literal(&in, "\n"));
        if (c != '\r' && c != '\n') {
            buf_add_u8(&line, c);
            continue;
        }
        struct reader field = reader_of(buf_span(&line));
        read_literal(&field, "\xef\xbb\xbf");
        if (read_literal(&field, "data:")) {
            buf_add(&data, field.rest);
            buf_add_u8(&data, '\n');
        } else if (line.len == 0) {
            json_array_append_new(
                messages, json_scan(buf_span(&data)) ? NULL : load(buf_span(&data), 0, NULL));
            buf_truncate(&data, 0);
        }
        buf_truncate(&line, 0);
    }
    if (is_json && !json_scan(buf_span(&data))) {
        json_array_append_new(messages, load(buf_span(&data), 0, NULL));
    }
    return messages;
}

/* Checks that `after` is `before` less some tools, and that none that is left is denied. */
static void compare(json_t *before, json_t *after)
{
    json_t *all = json_at(before, "result.tools");
    json_t *shown = json_at(after, "result.tools");
    size_t kept = 0;
    json_each (i, tool, all) {
        const json_t *name = json_object_get(tool, "name");
        struct span text = {json_string_value(name), json_string_length(name)};
        bool is_shown = json_equal(tool, json_array_get(shown, kept));
        require(is_shown ? text.len > 0 && allows(NULL, text.data) : !span_is(text, "a"));
        kept += is_shown;
    }
    require(kept == json_array_size(shown));
    if (kept < json_array_size(all)) {
        fuzz_accepted();
    }
    json_array_clear(all);
    json_array_clear(shown);
}

FUZZ(mcp_lists, 5000)
{
    struct reader in = reader_of(input);
    size_t len = fuzz_byte(&in);
    bool is_json = len % 2 == 1;
    AUTO_BUF struct buf out = {0};
    filter_in_pieces(in.rest, is_json, MAX(len, 1), &out);
    AUTO_JSON json_t *before = messages_of(in.rest, is_json);
    AUTO_JSON json_t *after = messages_of(buf_span(&out), is_json);
    if (json_array_size(after) > json_array_size(before)) {
        return; /* what made a message unreadable was in a tool that is gone, or it had no end */
    }
    json_each (i, message, before) {
        json_t *filtered = json_array_get(after, i);
        compare(message, filtered);
        json_each (j, part, message) {
            compare(part, json_array_get(filtered, j));
        }
    }
    require(json_equal(before, after));
}
