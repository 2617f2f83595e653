/* MCP's HTTP transports: the fields that mirror a message, the status of a refusal, and lists of
 * tools in JSON or in an event stream. Runs in the gateway, and distrusts sandbox and server. */
#include "lib/message/mcp_http.h"

#include "lib/base/base64.h"
#include "lib/base/map.h"
#include "lib/base/percent.h"
#include "lib/http/http.h"
#include "lib/message/event_stream.h"
#include "lib/message/json_scan.h"
#include "lib/message/mcp.h"
#include "lib/policy/operation.h"

#define PARAMETER_PREFIX "mcp-param-"
#define ENCODED_START "=?base64?"
#define ENCODED_END "?="
#define EVENT_STREAM "text/event-stream"

/* What a refusal needs. */
struct mcp_detail {
    struct mcp_request request;
    int code; /* zero for a message that was understood */
    bool reads_reply;
};

/* As "Value Encoding" of the 2026-07-28 revision has it. Fails on any other spelling of base64,
 * which servers may read in their own ways. */
static bool decode_field(struct span value, struct buf *out)
{
    struct reader in = reader_of(value);
    struct span start;
    struct span digits;
    if (!read_span(&in, strlen(ENCODED_START), &start) || !span_is_nocase(start, ENCODED_START) ||
        reader_left(&in) < strlen(ENCODED_END) ||
        !read_span(&in, reader_left(&in) - strlen(ENCODED_END), &digits) ||
        !span_is(in.rest, ENCODED_END)) {
        buf_add(out, value);
        return true;
    }
    AUTO_BUF struct buf again = {0};
    best_effort(base64_read(digits, out));
    base64_add(&again, buf_span(out));
    return span_is(start, ENCODED_START) && span_equal(buf_span(&again), digits);
}

static bool field_is_string(struct span value, struct span json)
{
    AUTO_BUF struct buf field = {0};
    AUTO_BUF struct buf body = {0};
    return decode_field(value, &field) && json_scan_string(json, &body) &&
           span_equal(buf_span(&field), buf_span(&body));
}

static bool is_zero(uint8_t c)
{
    return c == '0';
}

/* 42.0 is 42. */
static struct span without_empty_fraction(struct span text)
{
    struct reader in = reader_of(text);
    struct span whole;
    return read_until(&in, '.', &whole) && span_all(in.rest, is_zero) ? whole : text;
}

/* Only the tool's schema says which argument such a field mirrors, so the server must check that.
 * Here each must at least be among the arguments. `wanted` leads from a value to its flag. */
static bool arguments_hold(struct span arguments, const struct map *wanted)
{
    AUTO_BUF struct buf text = {0};
    struct reader in = reader_of(arguments);
    size_t missing = wanted->len;
    for (struct span value; missing > 0 && json_scan_scalar(&in, &value); buf_truncate(&text, 0)) {
        bool *found =
            map_get(wanted, without_empty_fraction(json_scan_string(value, &text) ? buf_span(&text)
                                                                                  : value));
        if (found && !*found) {
            *found = true;
            missing--;
        }
    }
    return missing == 0;
}

static bool want_argument(struct arena *arena, struct span value, struct map *wanted)
{
    AUTO_BUF struct buf text = {0};
    if (!decode_field(value, &text)) {
        return false;
    }
    struct span kept = without_empty_fraction(buf_span(&text));
    char *copy = memcpy(arena_alloc(arena, kept.len + 1), buf_string(&text), kept.len);
    map_put(arena, wanted, (struct span){copy, kept.len}, arena_alloc(arena, sizeof(bool)));
    return true;
}

/* A field that is missing is the server's to refuse: the earlier revisions have none of them. */
static const char *mirror_problem(struct span fields, const struct mcp_message *message)
{
    AUTO_ARENA struct arena arena = {0};
    struct map wanted = {0};
    struct reader lines = reader_of(fields);
    for (struct http_field field; http_read_field(&lines, &field);) {
        struct span prefix = {field.name.data, MIN(field.name.len, strlen(PARAMETER_PREFIX))};
        if (http_name_is(field.name, "mcp-method") &&
            !(message->method && span_is(field.value, message->method))) {
            return "its Mcp-Method header does not agree with its body";
        }
        if (http_name_is(field.name, "mcp-name") && !field_is_string(field.value, message->name)) {
            return "its Mcp-Name header does not agree with its body";
        }
        if (http_name_is(field.name, "mcp-protocol-version") && message->request.is_stateless &&
            !field_is_string(field.value, message->version)) {
            return "its MCP-Protocol-Version header does not agree with its body";
        }
        if (http_name_is(prefix, PARAMETER_PREFIX) &&
            !want_argument(&arena, field.value, &wanted)) {
            return "an Mcp-Param header of it is not valid base64";
        }
    }
    return arguments_hold(message->arguments, &wanted)
               ? NULL
               : "an Mcp-Param header of it agrees with none of its arguments";
}

/* Some frameworks lay the query over a body's keys, and some serve JSON-RPC from a GET's. */
static bool query_holds_message(struct span query)
{
    struct reader in = reader_of(query);
    for (struct span parameter; read_piece(&in, '&', &parameter);) {
        AUTO_BUF struct buf text = {0};
        percent_read(parameter, &text);
        struct reader decoded = reader_of(span_trim(buf_span(&text)));
        struct span name = read_while(&decoded, is_portable_byte);
        if (span_is_nocase(name, "method") || span_is_nocase(name, "params")) {
            return true;
        }
    }
    return false;
}

static bool field_holds(struct span fields, const char *name, const char *text)
{
    struct span value;
    return message_find_field(fields, name, &value) > 0 && span_contains(value, span_of(text));
}

/* Whether the answer's body will be read. In the HTTP+SSE transport it is not, and only a failing
 * status keeps the client from waiting for ever. Nothing declares that transport, and some clients
 * send the same Accept in both. Its servers put the session in the address that they give out. */
static bool reads_reply(const struct message_request *request)
{
    struct span session;
    return field_holds(request->fields, "accept", EVENT_STREAM) &&
           (message_find_field(request->fields, "mcp-session-id", &session) > 0 ||
            !(span_contains(request->query, span_of("session")) ||
              span_contains(request->path, span_of("/message"))));
}

static const char *transport_problem(const struct message_request *request, bool posts)
{
    if (query_holds_message(request->query)) {
        return "its URL has a method or params";
    }
    if (!posts) {
        return request->body.len > 0 ? "only a POST may have a body" : NULL;
    }
    return message_has_type(request->fields, "application/json")
               ? NULL
               : "its Content-Type is not application/json in UTF-8";
}

/* These come along with any line, but a deny line may name them. */
static bool reads_content(const char *method)
{
    return str_starts(method, "resources/") || str_starts(method, "prompts/") ||
           str_starts(method, "skills/") || str_starts(method, "completion/");
}

/* With any other key, it could be a request to another API on a path that the line covers. */
static bool is_envelope(struct span object)
{
    struct span values[6];
    size_t others;
    return !json_scan_object(object, WORDS("jsonrpc", "id", "method", "params", "result", "error"),
                             values, &others) &&
           others == 0 && span_is(values[0], "\"2.0\"");
}

/* One message, or a batch. */
static bool is_json_rpc(struct span text)
{
    struct reader batch = reader_of(text);
    bool is = is_envelope(text);
    for (struct span item; json_scan_item(&batch, &item) && (is = is_envelope(item));) {
    }
    return is && !json_scan(text);
}

static int read_request(struct arena *arena, const struct message_request *request,
                        struct message_reading *reading)
{
    /* A GET opens the server's stream and a DELETE ends the session. */
    if (!words_contain(WORDS("POST", "GET", "DELETE"), request->method)) {
        return -ENOMSG;
    }
    struct mcp_message message = {.kind = MCP_PROTOCOL};
    bool posts = str_equal(request->method, "POST");
    if (posts) {
        mcp_read(request->body, &message);
    }
    struct mcp_detail *detail = arena_alloc(arena, sizeof *detail);
    *detail = (struct mcp_detail){message.request, message.code, reads_reply(request)};
    reading->detail = detail;
    const char *problem = transport_problem(request, posts);
    if (problem) {
        detail->code = MCP_INVALID_REQUEST;
        return message_refuse(reading, problem);
    }
    if (message.kind == MCP_REFUSED && request->allows &&
        request->allows(request->context, OPERATION_OTHER) && is_json_rpc(request->body)) {
        detail->code = 0;
        strings_add(arena, &reading->operations, OPERATION_OTHER);
        return 0;
    }
    if (message.kind == MCP_REFUSED) {
        return message_refuse(reading, message.problem);
    }
    problem = mirror_problem(request->fields, &message);
    if (problem) {
        detail->code = MCP_HEADER_MISMATCH;
        return message_refuse(reading, problem);
    }
    if (message.kind == MCP_TOOL_CALL) {
        strings_add(arena, &reading->operations, arena_strdup(arena, message.tool));
    } else if (message.method && reads_content(message.method)) {
        strings_printf(arena, &reading->operations, OPERATION_METHOD "%s", message.method);
    }
    /* A list comes on a GET's stream when that resumes another, and in the HTTP+SSE transport. */
    reading->filters_answer = message.kind == MCP_TOOL_LIST || str_equal(request->method, "GET");
    return 0;
}

/* Clients take a 403 for a call to sign in. Where there are sessions, 404 says that one is over. */
static unsigned status_of(const struct mcp_detail *detail, unsigned usual)
{
    if (!*detail->request.id || !detail->reads_reply) {
        return usual;
    }
    if (detail->code == MCP_METHOD_NOT_FOUND) {
        return detail->request.is_stateless ? 404 : 200;
    }
    return detail->code == 0 ? 200 : usual;
}

static bool refuse_request(const struct message_reading *reading,
                           const struct message_refusal *refusal, struct message_reply *out_reply)
{
    static const struct mcp_detail unread = {.code = MCP_INVALID_REQUEST};
    const struct mcp_detail *detail = reading->detail ? reading->detail : &unread;
    out_reply->status = status_of(detail, refusal->status);
    out_reply->content_type = "application/json";
    if (detail->code == 0) {
        mcp_add_denial(&detail->request, refusal->text, &out_reply->body);
    } else {
        mcp_add_error(&detail->request, detail->code, refusal->text, &out_reply->body);
    }
    return true;
}

static bool shows_tool(const void *context, const char *tool)
{
    const struct message_filter *filter = context;
    return filter->shows(filter->context, tool);
}

/* Passes on the first `len` bytes that are held, which are a message, an event or a line. */
static void pass(struct message_filter *filter, size_t len, bool is_json, struct buf *out)
{
    struct span text = {buf_span(&filter->held).data, len};
    struct mcp_tool_filter tools = {shows_tool, filter};
    AUTO_BUF struct buf data = {0};
    AUTO_BUF struct buf shown = {0};
    if (!is_json) {
        event_stream_read_data(text, &data);
    }
    /* Where any message passes, so does a tool whose name no rule could read. */
    if (!mcp_filter_tools(is_json ? text : buf_span(&data), tools, &shown) ||
        shows_tool(filter, OPERATION_OTHER)) {
        buf_add(out, text);
    } else if (is_json) {
        buf_move(out, &shown);
    } else {
        event_stream_rewrite(text, buf_span(&shown), out);
    }
    buf_drop(&filter->held, len);
}

/* No client acts on a message before its end, so holding one back until then delays nothing. */
static const char *filter_answer(struct message_filter *filter, struct buf *piece, bool last)
{
    bool is_json = field_holds(filter->fields, "content-type", "json");
    buf_move(&filter->held, piece);
    for (size_t len;
         !is_json && (len = event_stream_next(buf_span(&filter->held), &filter->scanned)) > 0;) {
        pass(filter, len, false, piece);
    }
    if (filter->held.len > MCP_MESSAGE_MAX) {
        return "the host sent an MCP message of more than 64 MiB where a list of tools may be";
    }
    if (last) {
        pass(filter, filter->held.len, is_json, piece);
    }
    buf_trim(&filter->held);
    return NULL;
}

const struct message_format mcp_format = {
    .name = "MCP",
    .body_max = MCP_MESSAGE_MAX,
    .read = read_request,
    .refuse = refuse_request,
    .filter = filter_answer,
};
