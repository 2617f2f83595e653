/* Puts the values of the user's own headers in their placeholders' places. Runs in the gateway, on
 * heads that the sandbox wrote. They go to the agent's endpoints alone, over verified TLS. */
#include "gateway/stream.h"

#define TOKEN_BYTES_MIN 20

/* Returns the fields. With `asked`, it returns none unless they are for that endpoint. */
static struct reader read_fields(const struct gateway *gateway, const struct endpoint *asked)
{
    struct reader in = reader_of(buf_span(&gateway->custom_headers));
    bool listed = !asked;
    for (struct endpoint each;
         read_be16(&in, &each.port) && each.port != 0 && read_string(&in, &each.host);) {
        listed |= asked && asked->port == each.port && str_equal(asked->host, each.host);
    }
    return listed ? in : reader_of(span_of(""));
}

static bool find_value(struct reader fields, struct span name, struct span *out_value)
{
    bool found = false;
    for (struct http_field field; http_read_field(&fields, &field);) {
        if (field.name.len == name.len && strncasecmp(field.name.data, name.data, name.len) == 0) {
            *out_value = field.value;
            found = true;
        }
    }
    return found;
}

void custom_headers_take(struct stream *stream, struct buf *out_fields)
{
    struct endpoint asked = request_access(stream).endpoint;
    struct reader known = read_fields(stream->gateway, &asked);
    if (reader_left(&known) == 0 || stream->kind == STREAM_TUNNEL || !stream->to.secure) {
        return;
    }
    AUTO_BUF struct buf kept = {0};
    struct reader in = reader_of(buf_span(&stream->request.fields));
    for (struct http_field field; http_read_field(&in, &field);) {
        bool fills =
            span_is(field.value, HEADER_PLACEHOLDER) && find_value(known, field.name, &field.value);
        http_add_field(fills ? out_fields : &kept, field.name, field.value);
    }
    buf_truncate(&stream->request.fields, 0);
    buf_move(&stream->request.fields, &kept);
}

/* A value may as well be a team's or a project's name, and masking that would spoil the code that
 * the model writes. */
static bool looks_secret(struct span name, struct span word)
{
    AUTO_ARENA struct arena arena = {0};
    const char *text = arena_strndup(&arena, name.data, name.len);
    bool found = word.len >= TOKEN_BYTES_MIN && !span_all(word, is_not_digit);
    for (const char *const *sign = WORDS("auth", "key", "token", "secret", "cookie", "password");
         *sign; sign++) {
        found |= strcasestr(text, *sign) != NULL;
    }
    return found;
}

void custom_headers_add_secrets(struct gateway *gateway)
{
    struct reader in = read_fields(gateway, NULL);
    for (struct http_field field; http_read_field(&in, &field);) {
        struct reader words = reader_of(field.value);
        struct span last = {0}; /* what follows a scheme */
        while (read_piece(&words, ' ', &last)) {
        }
        if (looks_secret(field.name, last)) {
            mask_add_forms(&gateway->secrets_arena, &gateway->secrets, last);
        }
    }
}
