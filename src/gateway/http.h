/* HTTP/1.1 heads (RFC 9112), parsed strictly: whatever two parsers could read differently is
 * refused. No I/O. */
#pragma once

#include "base/buf.h"

#define HTTP_HEAD_MAX (64 * KIB)
#define HTTP_FIELDS_MAX 256

enum framing {
    FRAMING_NONE,
    FRAMING_LENGTH,
    FRAMING_CHUNKED,
    FRAMING_UNTIL_CLOSE,
};

struct http_field {
    struct span name;
    struct span value;
};

/* The spans borrow from the input. */
struct http_head {
    struct span method; /* of a request */
    struct span target;
    unsigned status; /* of a response */
    struct span phrase;
    bool old_version; /* HTTP/1.0 */
    bool keep_alive;
    enum framing framing; /* as the fields declare it */
    uint64_t length;
    const char *problem; /* why it was refused */
    size_t field_count;
    struct http_field fields[HTTP_FIELDS_MAX];
};

/* Each consumes one head and returns 0, or consumes nothing and returns -EAGAIN for more input,
 * or -EBADMSG or -EMSGSIZE with `problem` set. */
MUST_CHECK int http_parse_request(struct reader *in, struct http_head *head);
MUST_CHECK int http_parse_response(struct reader *in, struct http_head *head);
/* One field line, without its CRLF. */
MUST_CHECK bool http_parse_field(struct span line, struct http_field *out_field);

/* Returns how many fields have this name, and gives the last one's value. */
size_t http_find(const struct http_head *head, const char *name, struct span *out_value);
/* Whether a field of this name lists `token`. */
bool http_lists(const struct http_head *head, const char *name, struct span token);
/* Whether the field frames the message or belongs to one connection, and so is not forwarded. */
bool http_is_hop_field(struct span name);
bool http_is_text_byte(uint8_t c);
void http_add_field(struct buf *out, struct span name, struct span value);
