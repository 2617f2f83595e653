/* Signs, as "Create a signed AWS API request" in the IAM User Guide describes. Runs in the gateway,
 * on heads that the sandbox wrote. */
#include "lib/aws/sigv4.h"

#include "lib/base/percent.h"
#include "lib/http/http.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <time.h>

#define DAY_LEN 8 /* of YYYYMMDD */

/* A parameter or a field, in its canonical spelling. */
struct sigv4_pair {
    const char *name;
    const char *value;
    size_t place; /* repeated fields keep their order, and parameters go by their values */
};

struct sigv4_pairs {
    struct sigv4_pair *items;
    size_t len;
    size_t cap;
};

static struct sigv4_digest to_hex(const uint8_t bytes[static SHA256_DIGEST_LENGTH])
{
    struct sigv4_digest digest = {0};
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++) {
        digest.text[2 * i] = "0123456789abcdef"[bytes[i] >> 4];
        digest.text[2 * i + 1] = "0123456789abcdef"[bytes[i] & 15];
    }
    return digest;
}

/* OpenSSL fails at these two only for want of memory. */
struct sigv4_digest sigv4_hash(struct span bytes)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (!EVP_Digest(bytes.data, bytes.len, digest, NULL, EVP_sha256(), NULL)) {
        abort();
    }
    return to_hex(digest);
}

static void hmac(struct span key, struct span text, uint8_t out[static SHA256_DIGEST_LENGTH])
{
    if (!HMAC(EVP_sha256(), key.data, (int)key.len, (const uint8_t *)text.data, text.len, out,
              NULL)) {
        abort();
    }
}

/* S3 takes a path as the name that it spells. Other services merge slashes, and escape the escapes
 * once more. */
static void add_path(const struct sigv4_request *request, struct buf *out)
{
    bool is_s3 = str_equal(request->scope->service, "s3");
    struct reader in = reader_of(request->path);
    for (uint8_t c, last = 0; read_u8(&in, &c); last = c) {
        if (c != '/' && !(c == '%' && is_s3)) {
            percent_add(out, BYTES_OF(c));
        } else if (is_s3 || last != '/') {
            buf_add_u8(out, c);
        }
    }
}

static int compare_pairs(const void *left, const void *right)
{
    const struct sigv4_pair *a = left;
    const struct sigv4_pair *b = right;
    return strcmp(a->name, b->name)
               ?: (a->place > b->place) - (a->place < b->place) ?: strcmp(a->value, b->value);
}

static const char *escape_anew(struct arena *arena, struct span text)
{
    AUTO_BUF struct buf escaped = {0};
    struct reader in = reader_of(text);
    for (uint8_t c; read_u8(&in, &c);) {
        c = c == '+' ? ' ' : c;
        best_effort(c == '%' && read_hex_byte(&in, &c));
        percent_add(&escaped, BYTES_OF(c));
    }
    return arena_strdup(arena, buf_string(&escaped));
}

static void add_query(struct arena *arena, struct span query, struct buf *out)
{
    struct sigv4_pairs pairs = {0};
    struct reader in = reader_of(query);
    for (struct span parameter, name; read_piece(&in, '&', &parameter);) {
        struct reader value = reader_of(parameter);
        if (read_piece(&value, '=', &name)) {
            list_add(arena, pairs, {escape_anew(arena, name), escape_anew(arena, value.rest), 0});
        }
    }
    list_sort(pairs, compare_pairs);
    list_each (pair, pairs) {
        buf_printf(out, "%s%s=%s", pair == pairs.items ? "" : "&", pair->name, pair->value);
    }
}

static struct sigv4_pair read_field(struct arena *arena, struct http_field field, size_t place)
{
    char *name = arena_strndup(arena, field.name.data, field.name.len);
    for (size_t i = 0; name[i]; i++) {
        name[i] = (char)tolower((uint8_t)name[i]);
    }
    struct strings words =
        strings_split(arena, arena_strndup(arena, field.value.data, field.value.len), " \t");
    return (struct sigv4_pair){name, strings_join(arena, &words, " "), place};
}

static void add_fields(struct arena *arena, struct span lines, struct buf *out,
                       struct buf *out_names)
{
    struct sigv4_pairs pairs = {0};
    struct reader in = reader_of(lines);
    for (struct http_field field; http_read_field(&in, &field);) {
        list_add(arena, pairs, read_field(arena, field, pairs.len));
    }
    list_sort(pairs, compare_pairs);
    const char *last = NULL;
    list_each (pair, pairs) {
        if (last && str_equal(last, pair->name)) {
            buf_printf(out, ",%s", pair->value);
        } else {
            buf_printf(out, "\n%s:%s", pair->name, pair->value);
            buf_printf(out_names, "%s%s", last ? ";" : "", pair->name);
        }
        last = pair->name;
    }
}

/* `own_fields` are signed with the request's. */
static struct sigv4_digest hash_request(const struct sigv4_request *request, struct span own_fields,
                                        struct buf *out_names)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf fields = {0};
    AUTO_BUF struct buf canonical = {0};
    buf_add(&fields, request->fields);
    buf_add(&fields, own_fields);
    buf_printf(&canonical, "%s\n", request->method);
    add_path(request, &canonical);
    buf_add_u8(&canonical, '\n');
    add_query(&arena, request->query, &canonical);
    add_fields(&arena, buf_span(&fields), &canonical, out_names);
    buf_printf(&canonical, "\n\n%s\n%s", buf_string(out_names), request->payload);
    return sigv4_hash(buf_span(&canonical));
}

/* The secret is keyed with each part of the scope in turn. */
static struct sigv4_digest sign_text(struct span secret, struct span scope, struct span text)
{
    AUTO_WIPED_BUF struct buf key = {0};
    uint8_t next[SHA256_DIGEST_LENGTH];
    buf_room(&key, strlen("AWS4") + secret.len + sizeof next);
    buf_add_text(&key, "AWS4");
    buf_add(&key, secret);
    struct reader in = reader_of(scope);
    for (struct span part; read_piece(&in, '/', &part);) {
        hmac(buf_span(&key), part, next);
        buf_truncate(&key, 0);
        buf_add(&key, BYTES_OF(next));
    }
    hmac(buf_span(&key), text, next);
    return to_hex(next);
}

struct sigv4_digest sigv4_sign(const struct sigv4_request *request,
                               const struct aws_credentials *credentials, struct buf *out_fields)
{
    AUTO_BUF struct buf own = {0};
    AUTO_BUF struct buf names = {0};
    AUTO_BUF struct buf scope = {0};
    AUTO_BUF struct buf text = {0};
    char date[sizeof "YYYYMMDDTHHMMSSZ"] = "";
    struct tm parts = {0};
    gmtime_r(&(time_t){request->time_ms / 1000}, &parts);
    strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", &parts);
    http_add_field(&own, span_of(SIGV4_DATE_FIELD), span_of(date));
    if (credentials->token.len > 0) {
        http_add_field(&own, span_of(SIGV4_TOKEN_FIELD), credentials->token);
    }
    struct sigv4_digest digest = hash_request(request, buf_span(&own), &names);
    buf_printf(&scope, "%.*s/%s/%s/aws4_request", DAY_LEN, date, request->scope->region,
               request->scope->service);
    buf_printf(&text, SIGV4_ALGORITHM "\n%s\n%s\n%s", date, buf_string(&scope), digest.text);
    struct sigv4_digest signature =
        sign_text(credentials->secret, buf_span(&scope), buf_span(&text));
    buf_add(out_fields, buf_span(&own));
    buf_printf(out_fields,
               "Authorization: " SIGV4_ALGORITHM
               " Credential=%.*s/%s, SignedHeaders=%s, Signature=%s\r\n",
               SPAN_ARGS(credentials->id), buf_string(&scope), buf_string(&names), signature.text);
    return signature;
}
