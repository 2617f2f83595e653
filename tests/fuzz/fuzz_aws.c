/* What reads a request to AWS and signs it, and what reads a credential_process's output. */
#include "fuzz.h"

#include "lib/aws/request.h"
#include "lib/http/http.h"
#include "lib/policy/hostname.h"
#include "lib/policy/urlpath.h"

#define SIGNED "Authorization: AWS4-HMAC-SHA256 Credential=placeholder/1/r/s3/aws4_request\r\n"
#define SECRET "made-up-secret"

static void check_scope(struct arena *arena, const char *host, const struct aws_scope *scope)
{
    struct strings services = aws_services(arena);
    require(strings_contain(&services, scope->service) && aws_owns_host(host));
    require(strstr(host, arena_printf(arena, ".%s.", scope->region)) ||
            (str_equal(scope->service, "s3") && str_equal(scope->region, "us-east-1")));
    require(scope->bucket_len == 0 || host[scope->bucket_len] == '.');
}

static void check_copy_source(struct span fields)
{
    AUTO_BUF struct buf path = {0};
    AUTO_BUF struct buf read = {0};
    if (!aws_read_copy_source(fields, span_of(""), &path) && path.len > 0) {
        require(urlpath_read(buf_span(&path), 0, &read));
        require(!span_contains(buf_span(&path), span_of("%2F")));
    }
}

/* The order of parameters does not count, and what is added is three well-formed fields. */
static void check_signature(struct sigv4_request request)
{
    struct aws_credentials credentials = {span_of("ID"), span_of(SECRET), span_of("token"), 0};
    AUTO_BUF struct buf added = {0};
    AUTO_BUF struct buf again = {0};
    AUTO_BUF struct buf rotated = {0};
    sigv4_sign(&request, &credentials, &added);
    struct reader in = reader_of(request.query);
    struct span first = {0};
    best_effort(read_piece(&in, '&', &first));
    buf_add(&rotated, in.rest);
    buf_add_u8(&rotated, '&');
    buf_add(&rotated, first);
    request.query = buf_span(&rotated);
    sigv4_sign(&request, &credentials, &again);
    require_same(buf_span(&added), buf_span(&again));
    in = reader_of(buf_span(&added));
    for (int i = 0; i < 3; i++) {
        struct span line;
        require(read_until_text(&in, span_of("\r\n"), &line));
        require(http_parse_field(line, &(struct http_field){0}));
    }
    require(reader_left(&in) == 0);
}

static void check_error(struct arena *arena, struct span fields)
{
    AUTO_BUF struct buf xml = {0};
    best_effort(aws_error_form_of(fields));
    aws_add_xml_error(AWS_ERROR_S3, "code", arena_strndup(arena, fields.data, fields.len), &xml);
    require(strings_split(arena, buf_string(&xml), "<").len == 6);
}

static const struct span aws_request_seeds[] = {
    BYTES(
        "PUT /a%20b//c?b=1&a=%2F&session HTTP/1.1\r\nHost: b.s3.eu-west-1.amazonaws.com\r\n" SIGNED
        "x-amz-copy-source: /b/a%2Fb+c?versionId=1\r\n"
        "X-Amz-Content-Sha256: STREAMING-UNSIGNED-PAYLOAD-TRAILER\r\n\r\n"),
    BYTES("POST /model/a:b%2Fc/invoke?X-Amz-Credential=x HTTP/1.1\r\n"
          "Host: vpce-1.bedrock-runtime-fips.us-gov-west-1.vpce.amazonaws.com\r\n" SIGNED
          "X-Amz-A: 1  2\r\nx-amz-a: 0\r\nContent-Type: application/x-www-form-urlencoded\r\n\r\n"),
};

FUZZ(aws_request, 5000)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf fields = {0};
    AUTO_BUF struct buf path = {0};
    AUTO_BUF struct buf replaced = {0};
    struct reader in = reader_of(input);
    struct http_head head;
    struct span text;
    struct hostname host;
    struct aws_scope scope;
    if (http_parse_request(&in, &head) < 0 || http_find(&head, "host", &text) != 1 ||
        !hostname_parse(text, &host) || aws_find_scope(host.text, NULL, NULL, &scope)) {
        return;
    }
    check_scope(&arena, host.text, &scope);
    struct reader query = reader_of(head.target);
    if (!read_piece(&query, '?', &text) || urlpath_canonicalise(text, &path)) {
        return;
    }
    for (size_t i = 0; i < head.field_count; i++) {
        best_effort(aws_field_is_signed(head.fields[i].name));
        best_effort(aws_replace_id(head.fields[i].value, "placeholder", span_of("ID"), &replaced));
        http_add_field(&fields, head.fields[i].name, head.fields[i].value);
    }
    best_effort(aws_is_presigned(query.rest));
    best_effort(aws_asks_s3_for_credentials(buf_span(&path), query.rest));
    check_copy_source(buf_span(&fields));
    check_error(&arena, buf_span(&fields));
    struct sigv4_digest payload;
    if (aws_names_placeholder(buf_span(&fields), "placeholder") &&
        !aws_read_payload(buf_span(&fields), &payload)) {
        require(span_all(span_of(payload.text), is_portable_byte));
        check_signature((struct sigv4_request){"PUT", buf_span(&path), query.rest,
                                               buf_span(&fields), payload.text, &scope, 0});
        fuzz_accepted();
    }
}

static const struct span aws_credentials_seeds[] = {
    BYTES("{\"Version\": 1, \"AccessKeyId\": \"ID\", \"SecretAccessKey\": \"a\\/\\u002Bb\","
          "\"SessionToken\": null}"),
    BYTES("{\"Credentials\": {\"AccessKeyId\": \"ID\", \"SecretAccessKey\": \"a\","
          "\"SessionToken\": \"t==\", \"Expiration\": \"2099-01-01T00:00:00+00:00\"}}"),
};

FUZZ(aws_credentials, 3000)
{
    AUTO_SECRET struct secret value = {0};
    struct error err = {0};
    struct aws_credentials found;
    if (aws_credentials_parse(input, "it", &value, &err) == 0) {
        require(aws_credentials_unpack(secret_span(&value), &found));
        require(found.id.len > 0 && found.secret.len > 0 && span_all(found.token, is_visible));
        fuzz_accepted();
    }
}
