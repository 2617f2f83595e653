/* Reads a client's MCP messages, refuses them, and filters a server's list of tools. Runs in the
 * gateway, and beside a stdio server. It distrusts both the client and the server. */
#include "lib/message/mcp.h"

#include "lib/base/json.h"
#include "lib/base/utf8.h"
#include "lib/message/json_scan.h"
#include "lib/policy/operation.h"

#define VERSION_KEY "io.modelcontextprotocol/protocolVersion"
#define SAFE_INTEGER_MAX ((UINT64_C(1) << 53) - 1)

enum {
    KEY_JSONRPC,
    KEY_ID,
    KEY_METHOD,
    KEY_PARAMS,
    KEY_RESULT,
    KEY_ERROR,
    KEY_COUNT
};
enum {
    PARAM_META,
    PARAM_ARGUMENTS,
    PARAM_TASK,
    PARAM_NAME,
    PARAM_COUNT
};

/* All that a client sends, in any revision. A task is begun only by a call that was judged. */
static const struct mcp_method {
    const char *method;
    enum mcp_category kind;
    const char *name_key; /* of the parameter that Mcp-Name mirrors */
} methods[] = {
    {"tools/call", MCP_TOOL_CALL, "name"},
    {"tools/list", MCP_TOOL_LIST, NULL},
    {"initialize", MCP_PROTOCOL, NULL},
    {"server/discover", MCP_PROTOCOL, NULL},
    {"ping", MCP_PROTOCOL, NULL},
    {"logging/setLevel", MCP_PROTOCOL, NULL},
    {"subscriptions/listen", MCP_PROTOCOL, NULL},
    {"completion/complete", MCP_PROTOCOL, NULL},
    {"prompts/list", MCP_PROTOCOL, NULL},
    {"prompts/get", MCP_PROTOCOL, "name"},
    {"resources/list", MCP_PROTOCOL, NULL},
    {"resources/templates/list", MCP_PROTOCOL, NULL},
    {"resources/read", MCP_PROTOCOL, "uri"},
    {"resources/subscribe", MCP_PROTOCOL, "uri"},
    {"resources/unsubscribe", MCP_PROTOCOL, "uri"},
    {"resources/directory/read", MCP_PROTOCOL, "uri"},
    {"skills/list", MCP_PROTOCOL, NULL},
    {"skills/get", MCP_PROTOCOL, "uri"},
    {"tasks/list", MCP_PROTOCOL, NULL},
    {"tasks/get", MCP_PROTOCOL, "taskId"},
    {"tasks/result", MCP_PROTOCOL, "taskId"},
    {"tasks/update", MCP_PROTOCOL, "taskId"},
    {"tasks/cancel", MCP_PROTOCOL, "taskId"},
    {"notifications/initialized", MCP_PROTOCOL, NULL},
    {"notifications/cancelled", MCP_PROTOCOL, NULL},
    {"notifications/progress", MCP_PROTOCOL, NULL},
    {"notifications/roots/list_changed", MCP_PROTOCOL, NULL},
    {"notifications/tasks/status", MCP_PROTOCOL, NULL},
};

static bool refuse(struct mcp_message *message, int code, const char *problem)
{
    message->code = code;
    message->problem = problem;
    return false;
}

/* A string, or an integer that every decoder keeps exactly. */
static bool is_id(struct span id)
{
    struct reader in = reader_of(id);
    uint64_t number;
    read_literal(&in, "-");
    return id.len <= MCP_ID_MAX &&
           (span_starts(id, "\"") ||
            (span_to_u64(in.rest, SAFE_INTEGER_MAX, &number) && !span_is(id, "-0")));
}

/* Some encoders write a slash as `\/`, and all that is not ASCII by its number. None writes ASCII
 * so, unless to get it past a reader. */
static bool read_name(struct span value, struct buf *out)
{
    struct reader in = reader_of(value);
    for (struct span before; read_until_text(&in, span_of("\\u00"), &before);) {
        uint8_t low;
        if (read_hex_byte(&in, &low) && is_ascii_byte(low)) {
            return false;
        }
    }
    return json_scan_string(value, out);
}

static const struct mcp_method *find_method(struct span value)
{
    AUTO_BUF struct buf name = {0};
    bool is_name = read_name(value, &name);
    for (size_t i = 0; is_name && i < ARRAY_LEN(methods); i++) {
        if (span_is(buf_span(&name), methods[i].method)) {
            return &methods[i];
        }
    }
    return NULL;
}

/* What a server cannot trim, normalise or change in case into an ASCII name that a rule denies. */
static bool is_name_character(uint32_t point)
{
    static const uint32_t ranges[][2] = {
        {' ', '~'},       {0xc0, 0xde},     {0xe0, 0x12f}, /* Latin, but for such as U+017F */
        {0x134, 0x13e},   {0x141, 0x148},   {0x14a, 0x17e}, {0x386, 0x52f}, /* Greek and Cyrillic */
        {0x3041, 0x30ff}, {0x4e00, 0x9fff}, /* Japanese and Chinese */
        {0xac00, 0xd7a3},                   /* Korean */
    };
    for (size_t i = 0; i < ARRAY_LEN(ranges); i++) {
        if (point >= ranges[i][0] && point <= ranges[i][1]) {
            return true;
        }
    }
    return false;
}

/* The protocol only recommends that a name be a short word of ASCII. */
static bool is_tool_name(struct span name)
{
    struct reader in = reader_of(name);
    for (uint32_t point; reader_left(&in) > 0;) {
        if (!read_code_point(&in, &point) || !is_name_character(point)) {
            return false;
        }
    }
    struct span start = {name.data, MIN(name.len, strlen(OPERATION_METHOD))};
    return !span_is_nocase(start, OPERATION_METHOD) && name.len > 0 && name.len <= MCP_TOOL_MAX &&
           span_trim(name).len == name.len;
}

static bool read_tool(struct span value, char out_tool[MCP_TOOL_MAX + 1])
{
    AUTO_BUF struct buf name = {0};
    return read_name(value, &name) && is_tool_name(buf_span(&name)) &&
           span_copy(buf_span(&name), out_tool, MCP_TOOL_MAX + 1);
}

static bool is_absent(struct span value)
{
    return value.len == 0 || span_is(value, "null");
}

static bool read_params(struct mcp_message *message, const char *name_key)
{
    struct span params[PARAM_COUNT] = {0};
    if (is_absent(message->params)) {
        return true;
    }
    size_t others;
    const char *problem = json_scan_object(
        message->params, WORDS("_meta", "arguments", "task", name_key), params, &others);
    if (problem) {
        return refuse(message, MCP_INVALID_PARAMS, problem);
    }
    message->version = json_scan_get(params[PARAM_META], VERSION_KEY);
    message->name = params[PARAM_NAME];
    message->arguments = params[PARAM_ARGUMENTS];
    message->request.is_stateless = message->version.len > 0;
    message->request.wants_result = is_absent(params[PARAM_TASK]);
    return true;
}

static bool read_request(struct mcp_message *message, const struct span *keys)
{
    const struct mcp_method *method = find_method(keys[KEY_METHOD]);
    if (keys[KEY_RESULT].len + keys[KEY_ERROR].len > 0) {
        return refuse(message, MCP_INVALID_REQUEST, "it is both a request and a response");
    }
    message->params = keys[KEY_PARAMS];
    if (!read_params(message, method ? method->name_key : NULL)) {
        return false;
    }
    if (!method) {
        return refuse(message, MCP_METHOD_NOT_FOUND,
                      "its method is not one of the protocol's own, and so could run a tool");
    }
    message->method = method->method;
    if (str_starts(method->method, "notifications/") != (keys[KEY_ID].len == 0)) {
        return refuse(message, MCP_INVALID_REQUEST,
                      keys[KEY_ID].len ? "it is a notification, but has an id"
                                       : "it is a request, but has no id");
    }
    if (method->kind == MCP_TOOL_CALL && !read_tool(message->name, message->tool)) {
        return refuse(message, MCP_INVALID_PARAMS,
                      "the tool's name is missing, is longer than 128 bytes, or has a character "
                      "or an escape that a server could read in another way");
    }
    message->kind = method->kind;
    return true;
}

/* To a request of the server's: sampling, elicitation, roots or a ping. */
static bool read_response(struct mcp_message *message, const struct span *keys)
{
    if (keys[KEY_PARAMS].len > 0 || (keys[KEY_RESULT].len > 0) == (keys[KEY_ERROR].len > 0) ||
        (keys[KEY_RESULT].len > 0 && is_absent(keys[KEY_ID]))) {
        return refuse(message, MCP_INVALID_REQUEST, "it is neither a request nor a response");
    }
    message->kind = MCP_PROTOCOL;
    return true;
}

/* Whatever else is wrong, the client should not be left waiting. But a response's id is the
 * server's, and could be taken for that of a request of the client's own. */
static void keep_id(struct mcp_message *message, struct span method, struct span id)
{
    if (method.len > 0 && is_id(id)) {
        best_effort(span_copy(id, message->request.id, sizeof message->request.id));
    }
}

static bool read_message(struct span text, struct mcp_message *message)
{
    if (text.len > MCP_MESSAGE_MAX) {
        return refuse(message, MCP_INVALID_REQUEST, "it is larger than 64 MiB");
    }
    if (span_starts(json_scan_trim(text), "[")) {
        return refuse(message, MCP_INVALID_REQUEST, "it is a batch, and only one message may come");
    }
    struct span keys[KEY_COUNT];
    size_t others;
    const char *problem = json_scan_object(
        text, WORDS("jsonrpc", "id", "method", "params", "result", "error"), keys, &others);
    if (problem) {
        keep_id(message, json_scan_get(text, "method"), json_scan_get(text, "id"));
        return refuse(message, MCP_PARSE_ERROR, problem);
    }
    keep_id(message, keys[KEY_METHOD], keys[KEY_ID]);
    if (others > 0) {
        return refuse(message, MCP_INVALID_REQUEST, "it has a key that JSON-RPC does not define");
    }
    if (!span_is(keys[KEY_JSONRPC], "\"2.0\"")) {
        return refuse(message, MCP_INVALID_REQUEST, "it is not JSON-RPC 2.0");
    }
    bool is_request = keys[KEY_METHOD].len > 0;
    if ((is_request ? keys[KEY_ID].len > 0 : !is_absent(keys[KEY_ID])) && !is_id(keys[KEY_ID])) {
        return refuse(message, MCP_INVALID_REQUEST,
                      "its id is neither a string of up to 254 bytes nor an integer below 2^53");
    }
    return is_request ? read_request(message, keys) : read_response(message, keys);
}

void mcp_read(struct span text, struct mcp_message *out_message)
{
    *out_message = (struct mcp_message){0};
    read_message(text, out_message);
    out_message->request.wants_result &= out_message->kind == MCP_TOOL_CALL;
}

static void add_response(const struct mcp_request *request, const char *key, const json_t *value,
                         struct buf *out)
{
    buf_add_text(out, "{\"jsonrpc\":\"2.0\",");
    if (*request->id) {
        buf_printf(out, "\"id\":%s,", request->id);
    }
    buf_printf(out, "\"%s\":", key);
    json_add_to(out, value, JSON_COMPACT);
    buf_add_u8(out, '}');
}

void mcp_add_error(const struct mcp_request *request, int code, const char *reason, struct buf *out)
{
    AUTO_JSON json_t *error = json_pack("{si so}", "code", code, "message", json_text(reason));
    add_response(request, "error", error, out);
}

void mcp_add_denial(const struct mcp_request *request, const char *reason, struct buf *out)
{
    if (!request->wants_result) {
        mcp_add_error(request, MCP_DENIED, reason, out);
        return;
    }
    AUTO_JSON json_t *result =
        json_pack("{ss* s[{ss so}] sb}", "resultType", request->is_stateless ? "complete" : NULL,
                  "content", "type", "text", "text", json_text(reason), "isError", true);
    add_response(request, "result", result, out);
}

/* Adds what `unsent` holds before `part`, which lies in it, and skips `part`. */
static void replace_part(struct reader *unsent, struct span part, struct span with, struct buf *out)
{
    struct span before = {0};
    best_effort(read_span(unsent, (size_t)(part.data - unsent->rest.data), &before) &&
                read_skip(unsent, part.len));
    buf_add(out, before);
    buf_add(out, with);
}

static void filter_message(struct span message, struct mcp_tool_filter filter,
                           struct reader *unsent, struct buf *out)
{
    struct span tools = json_scan_get(json_scan_get(message, "result"), "tools");
    struct reader walk = reader_of(tools);
    AUTO_BUF struct buf shown = {0};
    bool hides = false;
    buf_add_u8(&shown, '[');
    for (struct span tool; json_scan_item(&walk, &tool);) {
        AUTO_BUF struct buf name = {0};
        /* However the server spells it, the client calls it by its characters. */
        if (json_scan_string(json_scan_get(tool, "name"), &name) && is_tool_name(buf_span(&name)) &&
            filter.shows(filter.context, buf_string(&name))) {
            buf_add_text(&shown, shown.len > 1 ? "," : "");
            buf_add(&shown, tool);
        } else {
            hides = true;
        }
    }
    buf_add_u8(&shown, ']');
    if (hides) {
        replace_part(unsent, tools, buf_span(&shown), out);
    }
}

bool mcp_filter_tools(struct span text, struct mcp_tool_filter filter, struct buf *out)
{
    struct reader unsent = reader_of(text);
    struct reader batch = reader_of(text);
    /* The revision of 2025-03-26 lets a server send a batch unasked. */
    if (span_starts(json_scan_trim(text), "[")) {
        for (struct span message; json_scan_item(&batch, &message);) {
            filter_message(message, filter, &unsent, out);
        }
    } else {
        filter_message(text, filter, &unsent, out);
    }
    if (reader_left(&unsent) == text.len) {
        return false;
    }
    buf_add(out, unsent.rest);
    return true;
}
