/* The wire form of a decision. The gateway encodes; the supervisor decodes, and distrusts it. */
#include "gateway/protocol.h"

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
    if (!read_u8(&r, &action) || action > RECORD_ALLOW || !read_u8(&r, &kind) ||
        kind >= RECORD_KIND_COUNT || !read_be32(&r, &record.rule) || !read_be16(&r, &record.port) ||
        !read_text(&r, &record.host) || !read_text(&r, &record.method) ||
        !read_text(&r, &record.path) || !read_text(&r, &record.reason)) {
        return false;
    }
    record.action = action;
    record.kind = kind;
    *in = r;
    *out_record = record;
    return true;
}
