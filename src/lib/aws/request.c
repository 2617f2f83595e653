/* See request.h. Runs in the gateway, on heads that the sandbox wrote. */
#include "lib/aws/request.h"

#include "lib/base/percent.h"
#include "lib/http/http.h"
#include "lib/message/message.h"
#include "lib/policy/urlpath.h"

#define CREDENTIAL_START SIGV4_ALGORITHM " Credential="
#define COPY_SOURCE_FIELD "x-amz-copy-source"

static struct span field_value(struct span fields, const char *name)
{
    struct span value = span_of("");
    message_find_field(fields, name, &value);
    return value;
}

bool aws_names_placeholder(struct span fields, const char *placeholder)
{
    struct span value = field_value(fields, "authorization");
    return span_starts(value, "AWS") && span_contains(value, span_of(placeholder));
}

bool aws_replace_id(struct span value, const char *placeholder, struct span id, struct buf *out)
{
    struct reader in = reader_of(value);
    if (!read_literal(&in, CREDENTIAL_START) || !read_literal(&in, placeholder) ||
        !span_starts(in.rest, "/")) {
        return false;
    }
    buf_add_text(out, CREDENTIAL_START);
    buf_add(out, id);
    buf_add(out, in.rest);
    return true;
}

static bool is_parameter_byte(uint8_t c)
{
    return c != '&' && c != ';';
}

static bool has_parameter(struct span query, const char *const *names)
{
    struct reader in = reader_of(query);
    bool found = false;
    do {
        AUTO_BUF struct buf name = {0};
        struct reader parameter = reader_of(read_while(&in, is_parameter_byte));
        struct span written = {0};
        best_effort(read_piece(&parameter, '=', &written));
        percent_read(written, &name);
        for (const char *const *each = names; *each; each++) {
            found |= span_is_nocase(buf_span(&name), *each);
        }
    } while (read_skip(&in, 1));
    return found;
}

bool aws_is_presigned(struct span query)
{
    return has_parameter(
        query, WORDS("X-Amz-Credential", "X-Amz-Signature", SIGV4_TOKEN_FIELD, "AWSAccessKeyId"));
}

/* CreateSession, and GetDataAccess of S3 Control. Neither is served on a host that aws_hosts.c
 * lists, but a host that a binding names for itself may lead anywhere. */
bool aws_asks_s3_for_credentials(struct span path, struct span query)
{
    AUTO_BUF struct buf read = {0};
    return has_parameter(query, WORDS("session")) ||
           (urlpath_read(path, READINGS - 1, &read) &&
            span_starts(buf_span(&read), "/v20180820/accessgrantsinstance"));
}

const char *aws_read_payload(struct span fields, struct sigv4_digest *out_payload)
{
    struct span value = span_of("");
    size_t count = message_find_field(fields, AWS_PAYLOAD_FIELD, &value);
    if (!span_starts(field_value(fields, "authorization"), CREDENTIAL_START)) {
        return "the client signed with another algorithm than " SIGV4_ALGORITHM;
    }
    if (span_starts(value, "STREAMING-AWS4-")) {
        return "the client signs its body chunk by chunk, and such a body cannot be signed anew";
    }
    bool known = (value.len == sizeof out_payload->text - 1 && span_all(value, is_hex_digit)) ||
                 span_is(value, AWS_UNSIGNED_PAYLOAD) ||
                 span_is(value, "STREAMING-UNSIGNED-PAYLOAD-TRAILER");
    if (count != (known ? 1 : 0) ||
        !span_copy(value, out_payload->text, sizeof out_payload->text)) {
        return AWS_PAYLOAD_FIELD " is not one SHA-256 digest, nor a word for an unsigned body";
    }
    return NULL;
}

const char *aws_read_copy_source(struct span fields, struct span query, struct buf *out_path)
{
    struct span value = span_of("");
    size_t count = message_find_field(fields, COPY_SOURCE_FIELD, &value);
    if (has_parameter(query, WORDS(COPY_SOURCE_FIELD))) { /* S3 takes some fields from there too */
        return "the source of a copy must be named in the header, and not in the query";
    }
    if (count == 0) {
        return NULL;
    }
    AUTO_BUF struct buf path = {0};
    struct span written = {0};
    struct reader in = reader_of(value);
    read_literal(&in, "/");
    best_effort(read_piece(&in, '?', &written));
    bool plain = count == 1 && (reader_left(&in) == 0 || read_literal(&in, "versionId=")) &&
                 !span_contains(in.rest, span_of("/"));
    in = reader_of(written);
    buf_add_u8(&path, '/');
    for (uint8_t c; read_u8(&in, &c);) {
        c = c == '+' ? ' ' : c;
        best_effort(c == '%' && read_hex_byte(&in, &c));
        (c == '/' ? buf_add : percent_add)(&path, BYTES_OF(c));
    }
    in = reader_of(buf_span(&path));
    plain = plain && read_literal(&in, "/") && read_while(&in, is_portable_byte).len > 0 &&
            read_literal(&in, "/") && !urlpath_canonicalise(buf_span(&path), out_path) &&
            span_equal(buf_span(&path), buf_span(out_path));
    return plain ? NULL : "the source of a copy must be one BUCKET/KEY, with no \"..\" in it";
}

bool aws_field_is_credential(struct span name)
{
    return http_name_is(name, SIGV4_TOKEN_FIELD) || http_name_is(name, "x-amz-s3session-token");
}

/* Proxies change the trace id. */
bool aws_field_is_signed(struct span name)
{
    struct reader in = reader_of(name);
    struct span start;
    return (read_span(&in, strlen("x-amz"), &start) && span_is_nocase(start, "x-amz") &&
            !span_is_nocase(name, "x-amzn-trace-id")) ||
           span_is_nocase(name, "content-type") || span_is_nocase(name, "content-md5");
}

enum aws_error_form aws_error_form_of(struct span fields)
{
    if (span_contains(field_value(fields, "authorization"), span_of("/s3/aws4_request"))) {
        return AWS_ERROR_S3;
    }
    return span_starts(field_value(fields, "content-type"), "application/x-www-form-urlencoded")
               ? AWS_ERROR_QUERY
               : AWS_ERROR_JSON;
}

void aws_add_xml_error(enum aws_error_form form, const char *code, const char *message,
                       struct buf *out)
{
    buf_printf(out, "%s<Error><Code>%s</Code><Message>",
               form == AWS_ERROR_QUERY ? "<ErrorResponse>" : "", code);
    struct reader in = reader_of(span_of(message));
    for (uint8_t c; read_u8(&in, &c);) {
        if (strchr("<>&", c)) {
            buf_printf(out, "&#%u;", c);
        } else {
            buf_add_u8(out, is_visible(c) ? c : ' ');
        }
    }
    buf_printf(out, "</Message></Error>%s\n", form == AWS_ERROR_QUERY ? "</ErrorResponse>" : "");
}
