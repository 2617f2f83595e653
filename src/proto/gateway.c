/* The wire form of decisions and caller queries. The gateway encodes; the supervisor decodes, and
 * distrusts it. */
#include "proto/gateway.h"

static bool is_token_byte(uint8_t c)
{
    return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c && strchr("-._~+/=", c));
}

bool machine_token_is_valid(struct span token)
{
    return token.len > 0 && token.len <= MACHINE_TOKEN_MAX && span_all(token, is_token_byte);
}

static void add_text(struct buf *out, const char *text)
{
    buf_add_bytes(out, text, text ? strnlen(text, RECORD_TEXT_MAX) : 0);
    buf_add_u8(out, 0);
}

void record_encode(const struct record *record, struct buf *out)
{
    buf_add_u8(out, (uint8_t)record->action);
    buf_add_u8(out, (uint8_t)record->kind);
    buf_add_be32(out, record->rule);
    buf_add_be16(out, record->port);
    add_text(out, record->host);
    add_text(out, record->method);
    add_text(out, record->path);
    add_text(out, record->reason);
    add_text(out, record->program);
    add_text(out, record->address);
    buf_add_u8(out, record->judged ? (uint8_t)record->cause : CAUSE_ALLOWED);
    buf_add_be32(out, record->ticket);
    buf_add_u8(out, (uint8_t)record->message);
    add_text(out, record->operation);
}

static bool read_text(struct reader *in, const char **out_text)
{
    const char *text;
    if (!read_string(in, &text) || strlen(text) > RECORD_TEXT_MAX) {
        return false;
    }
    *out_text = *text ? text : NULL;
    return true;
}

bool record_decode(struct reader *in, struct record *out_record)
{
    struct reader r = *in;
    struct record record = {0};
    uint8_t action;
    uint8_t kind;
    uint8_t cause;
    uint8_t message;
    if (!read_u8(&r, &action) || action > RECORD_ALLOW || !read_u8(&r, &kind) ||
        kind >= RECORD_KIND_COUNT || !read_be32(&r, &record.rule) || !read_be16(&r, &record.port) ||
        !read_text(&r, &record.host) || !read_text(&r, &record.method) ||
        !read_text(&r, &record.path) || !read_text(&r, &record.reason) ||
        !read_text(&r, &record.program) || !read_text(&r, &record.address) ||
        !read_u8(&r, &cause) || cause > CAUSE_ALLOWED || !read_be32(&r, &record.ticket) ||
        !read_u8(&r, &message) || message >= MESSAGE_KINDS || !read_text(&r, &record.operation)) {
        return false;
    }
    record.action = action;
    record.kind = kind;
    record.judged = cause != CAUSE_ALLOWED;
    record.cause = cause;
    record.message = message;
    *in = r;
    *out_record = record;
    return true;
}

void caller_query_encode(const struct caller_query *query, struct buf *out)
{
    buf_add_u8(out, (uint8_t)(query->datagram | query->ancestors << 1));
    buf_add(out, BYTES_OF(query->from));
    buf_add(out, BYTES_OF(query->to));
    buf_add_be16(out, query->from_port);
    buf_add_be16(out, query->to_port);
}

bool caller_query_decode(struct reader *in, struct caller_query *out_query)
{
    struct reader r = *in;
    struct caller_query query = {0};
    uint8_t flags;
    if (!read_u8(&r, &flags) || flags > 3 || !read_bytes(&r, sizeof query.from, &query.from) ||
        !read_bytes(&r, sizeof query.to, &query.to) || !read_be16(&r, &query.from_port) ||
        !read_be16(&r, &query.to_port)) {
        return false;
    }
    query.datagram = flags & 1;
    query.ancestors = flags & 2;
    *in = r;
    *out_query = query;
    return true;
}
