/* See rpc.h. Runs in ringfort-acp, which trusts neither the agent's bytes nor the editor's. */
#include "helpers/acp/rpc.h"

#include "lib/base/text.h"

#include <stdarg.h>

#define READ_BYTES (256 * KIB)
#define START_BYTES (4 * KIB) /* in which a refused message's id is looked for */

bool rpc_next_line(struct rpc_peer *peer, struct span *out_line)
{
    for (;;) {
        struct span held = buf_span(&peer->in);
        struct reader in = reader_of(held);
        struct span rest;
        bool whole = read_skip(&in, peer->searched) && read_until(&in, '\n', &rest);
        if (!whole && !peer->skipping && held.len <= RPC_BYTES_MAX) {
            peer->searched = held.len;
            return false;
        }
        bool skipped = peer->skipping;
        *out_line = (struct span){held.data, whole ? peer->searched + rest.len : held.len};
        buf_drop(&peer->in, out_line->len + whole);
        peer->searched = 0;
        peer->skipping = !whole;
        if (skipped && !whole) {
            return false;
        }
        if (!skipped && (out_line->len > RPC_BYTES_MAX || span_trim(*out_line).len > 0)) {
            return true;
        }
    }
}

bool rpc_read(struct rpc_peer *peer, int fd)
{
    ssize_t len = read(fd, buf_room(&peer->in, READ_BYTES), READ_BYTES);
    buf_added(&peer->in, (size_t)MAX(len, 0));
    if (len == 0) {
        buf_add_u8(&peer->in, '\n'); /* the last line needs none of its own */
    }
    return len > 0 || (len < 0 && (errno == EAGAIN || errno == EINTR));
}

bool rpc_write(struct rpc_peer *peer, int fd)
{
    struct span bytes = buf_span(&peer->out);
    ssize_t len = bytes.len > 0 ? write(fd, bytes.data, bytes.len) : 0;
    bool works = len >= 0 || errno == EAGAIN || errno == EINTR;
    buf_drop(&peer->out, works ? (size_t)MAX(len, 0) : bytes.len);
    return works;
}

void rpc_peer_clear(struct rpc_peer *peer)
{
    buf_clear(&peer->in);
    buf_clear(&peer->out);
}

struct span rpc_bytes(const json_t *value)
{
    return (struct span){json_string_value(value) ?: "", json_string_length(value)};
}

const char *rpc_text(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

static bool is_plain_in_string(uint8_t c)
{
    return c != '"' && c != '\\';
}

/* Consumes an escape whose first six bits are those of `first`. */
static bool read_surrogate(struct reader *in, uint8_t first)
{
    struct reader r = *in;
    uint8_t high;
    uint8_t low;
    if (!read_literal(&r, "\\u") || !read_hex_byte(&r, &high) || !read_hex_byte(&r, &low) ||
        (high & 0xfc) != first) {
        return false;
    }
    *in = r;
    return true;
}

/* JavaScript writes half of a surrogate pair where it has cut a tool's output short. jansson would
 * refuse the message for it, so it becomes U+FFFD. */
static void copy_string(struct reader *in, struct buf *out)
{
    for (;;) {
        buf_add(out, read_while(in, is_plain_in_string));
        struct reader before = *in;
        struct span piece;
        if (!span_starts(in->rest, "\\")) {
            break;
        }
        bool is_high = read_surrogate(in, 0xd8);
        bool is_low = read_surrogate(in, 0xdc);
        if (is_high != is_low) {
            buf_add_text(out, "\\ufffd");
            continue;
        }
        *in = before;
        best_effort(read_span(in, MIN(is_high ? 12U : 2U, reader_left(in)), &piece));
        buf_add(out, piece);
    }
    buf_add_text(out, read_literal(in, "\"") ? "\"" : "");
}

/* Values are counted before any is made: each takes a hundred times the room of its text. */
static bool copy_within_limits(struct span line, struct buf *out)
{
    struct reader in = reader_of(line);
    size_t values = 0;
    int depth = 0;
    for (uint8_t c; read_u8(&in, &c);) {
        buf_add_u8(out, c);
        if (c == '"') {
            copy_string(&in, out);
        }
        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        values += c == '[' || c == '{' || c == ',';
        if (values > RPC_VALUES_MAX || depth > RPC_DEPTH_MAX) {
            return false;
        }
    }
    return true;
}

static json_t *read_value(struct reader *in)
{
    json_error_t error;
    json_t *value =
        json_loadb(in->rest.data, in->rest.len, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &error);
    best_effort(value && read_skip(in, (size_t)error.position));
    read_while(in, is_white_space);
    return value;
}

/* The members that come whole before the fault, and the one after them as null. */
static json_t *read_start(struct span line)
{
    struct reader in = reader_of((struct span){line.data, MIN(line.len, START_BYTES)});
    json_t *members = json_object();
    read_while(&in, is_white_space);
    for (bool more = read_literal(&in, "{"); more;) {
        AUTO_JSON json_t *key = read_value(&in);
        json_t *value = json_is_string(key) && read_literal(&in, ":") ? read_value(&in) : NULL;
        more = value && read_literal(&in, ",");
        json_object_set_new(members, json_string_value(key), value ?: json_null());
    }
    return members;
}

PRINTF(3)
static void refuse(struct rpc_message *message, enum rpc_code code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(message->why, sizeof message->why, format, args);
    va_end(args);
    message->fault = code;
}

static void load(struct span line, struct rpc_message *message)
{
    AUTO_BUF struct buf text = {0};
    json_error_t error;
    if (line.len > RPC_BYTES_MAX) {
        refuse(message, RPC_INVALID_REQUEST, "a message may have %zu MiB at most",
               RPC_BYTES_MAX / MIB);
    } else if (!copy_within_limits(line, &text)) {
        refuse(message, RPC_INVALID_REQUEST, "a message may have %d values at most, %d deep",
               RPC_VALUES_MAX, RPC_DEPTH_MAX);
    } else {
        message->root = json_loadb(buf_string(&text), text.len,
                                   JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
        if (!message->root) {
            refuse(message, RPC_PARSE_ERROR, "the message is not valid JSON: %s", error.text);
        }
    }
}

static void check(struct rpc_message *message)
{
    const json_t *root = message->root;
    const json_t *params = json_object_get(root, "params");
    const json_t *id = json_object_get(root, "id");
    int kinds = !!json_object_get(root, "method") + !!json_object_get(root, "result") +
                !!json_object_get(root, "error");
    if (json_is_array(root)) {
        refuse(message, RPC_INVALID_REQUEST, "batches are not taken; send one message to a line");
    } else if (!span_is(rpc_bytes(json_object_get(root, "jsonrpc")), "2.0") || kinds != 1) {
        refuse(message, RPC_INVALID_REQUEST,
               "a message has \"jsonrpc\": \"2.0\", and one of method, result and error");
    } else if (message->is_response) {
        return;
    } else if (!message->method || strlen(message->method) > RPC_NAME_BYTES_MAX ||
               (id && !message->id)) {
        refuse(message, RPC_INVALID_REQUEST,
               "a method is a string, and an id an integer or a string, of %d bytes at most",
               RPC_NAME_BYTES_MAX);
    } else if (params && !json_is_object(params) && !json_is_null(params)) {
        refuse(message, RPC_INVALID_PARAMS, "params must be an object");
    }
}

void rpc_parse(struct span line, struct rpc_message *out_message)
{
    struct rpc_message message = {0};
    load(line, &message);
    message.root = message.root ?: read_start(line);
    json_t *id = json_object_get(message.root, "id");
    const char *name = rpc_text(message.root, "id");
    message.id = json_is_integer(id) || (name && strlen(name) <= RPC_NAME_BYTES_MAX) ? id : NULL;
    message.method = rpc_text(message.root, "method");
    message.is_response =
        !json_object_get(message.root, "method") &&
        (json_object_get(message.root, "result") || json_object_get(message.root, "error"));
    if (!message.fault) {
        check(&message);
    }
    *out_message = message;
}

void rpc_message_clear(struct rpc_message *message)
{
    json_decref(message->root);
}

json_t *rpc_call(json_t *id, const char *method, json_t *params)
{
    return json_pack("{sssO*ssso}", "jsonrpc", "2.0", "id", id, "method", method, "params", params);
}

json_t *rpc_result(json_t *id, json_t *result)
{
    return json_pack("{sssO?so}", "jsonrpc", "2.0", "id", id, "result", result);
}

json_t *rpc_error(json_t *id, int code, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list args;
    va_start(args, format);
    if (vasprintf(&text, format, args) < 0) {
        abort();
    }
    va_end(args);
    AUTO_BUF struct buf words = {0};
    buf_add_text(&words, "ringfort: ");
    text_escape(&words, span_of(text));
    return json_pack("{sssO?s{siss}}", "jsonrpc", "2.0", "id", id, "error", "code", code, "message",
                     buf_string(&words));
}

void rpc_send(struct rpc_peer *peer, json_t *message)
{
    json_add_to(&peer->out, message, JSON_COMPACT);
    buf_add_u8(&peer->out, '\n');
    json_decref(message);
}
