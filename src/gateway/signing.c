/* See signing.h. Runs in the gateway, on heads that the sandbox wrote. Of the client's signature
 * only the placeholder is read: the service and the region come from the host and the binding. */
#include "gateway/signing.h"

#include "gateway/upstream.h"
#include "lib/aws/request.h"
#include "lib/base/clock.h"
#include "lib/base/json.h"

#define TELL_THE_PERSON "Retrying will not help. Tell the person who runs this sandbox."

struct signing {
    struct aws_scope scope;
    struct sigv4_digest payload; /* "" until the body has been gathered */
    enum aws_error_form error_form;
    size_t added_len; /* of the last signature's fields, which end the request's */
    struct arena arena;
    struct strings secrets; /* the gateway's, and the signature */
};

static bool refuse(const char *reason, const char *next_step, struct gateway_refusal *out_refusal)
{
    *out_refusal =
        (struct gateway_refusal){403, "not_signed", reason, next_step, .decision.rule = NO_RULE};
    return false;
}

static struct span query_of(const struct stream *stream)
{
    struct reader in = reader_of(buf_span(&stream->query));
    read_literal(&in, "?");
    return in.rest;
}

static bool is_s3(const struct signing *signing)
{
    return str_equal(signing->scope.service, "s3");
}

/* A binding that signs for the stream's host, or NULL. All of those have one placeholder. */
static const struct key_binding *find_signer(const struct stream *stream)
{
    list_each (binding, stream->gateway->policy.keys) {
        if (binding->signs &&
            key_has_endpoint(binding, (struct endpoint){stream->to.host.text, stream->to.port})) {
            return binding;
        }
    }
    return NULL;
}

/* Returns NULL, or why no binding signs that request. */
static const char *find_scope(const struct stream *stream, struct access_request access,
                              struct aws_scope *out_scope)
{
    const char *problem = "the AWS credentials are not bound to this request";
    list_each (binding, stream->gateway->policy.keys) {
        if (problem && binding->signs && credentials_cover(binding, stream, access)) {
            problem =
                aws_find_scope(access.endpoint.host, binding->service, binding->region, out_scope);
        }
    }
    return stream->to.secure ? problem : "a request is signed only over TLS";
}

/* A copy reads an object that its own host and path do not name. That object is judged as a GET,
 * addressed as the request is: with the bucket in the host's name, or in the path. */
static const char *check_copy(const struct stream *stream, const struct aws_scope *scope)
{
    AUTO_BUF struct buf path = {0};
    AUTO_BUF struct buf host = {0};
    const char *problem =
        aws_read_copy_source(buf_span(&stream->request.fields), query_of(stream), &path);
    if (problem || path.len == 0) {
        return problem;
    }
    struct reader in = reader_of(buf_span(&path));
    if (scope->bucket_len > 0 && read_literal(&in, "/")) {
        buf_add(&host, read_while(&in, is_portable_byte));
    }
    buf_add_text(&host, &stream->to.host.text[scope->bucket_len]);
    struct hostname name;
    struct access_request access = {
        {name.text, stream->to.port}, "GET", .path = in.rest, .caller = stream->client->caller};
    struct aws_scope source;
    if (!hostname_parse(buf_span(&host), &name) ||
        judge_request(&stream->gateway->policy, &access).verdict != VERDICT_ALLOW ||
        find_scope(stream, access, &source)) {
        return "the source of this copy is an object that the sandbox may not GET";
    }
    return NULL;
}

static const char *check_s3(const struct stream *stream, const struct aws_scope *scope)
{
    if (aws_asks_s3_for_credentials(buf_span(&stream->path), query_of(stream))) {
        return "this request would hand out credentials";
    }
    if (stream->had_dot_segments) {
        return "the object's key has a \".\" or \"..\" segment, which the gateway does not carry";
    }
    return check_copy(stream, scope);
}

static bool check_credentials(const struct gateway *gateway, struct gateway_refusal *out_refusal)
{
    struct aws_credentials credentials;
    bool held = aws_credentials_unpack(buf_span(&gateway->aws.value), &credentials);
    if (held && (credentials.expires_ms == 0 || credentials.expires_ms > clock_now_ms())) {
        return true;
    }
    *out_refusal = (struct gateway_refusal){
        .status = 503,
        .error = held ? "key_expired" : "key_missing",
        .reason = held ? "the AWS credentials have expired, and could not be renewed yet"
                       : "the gateway has no AWS credentials",
        .next_step = gateway->managed
                         ? "Tell whoever runs the team's gateway."
                         : "The person who runs this sandbox may have to sign in again outside it, "
                           "as with `aws sso login`. Requests work within a minute of that.",
        .decision.rule = NO_RULE,
    };
    return false;
}

/* Leaves out the fields that the client's signature brought, but for Authorization. */
static void drop_fields(struct stream *stream, bool date_too)
{
    AUTO_BUF struct buf kept = {0};
    struct reader lines = reader_of(buf_span(&stream->request.fields));
    for (struct http_field field; http_read_field(&lines, &field);) {
        if (!aws_field_is_credential(field.name) &&
            !(date_too && http_name_is(field.name, SIGV4_DATE_FIELD))) {
            http_add_field(&kept, field.name, field.value);
        }
    }
    buf_truncate(&stream->request.fields, 0);
    buf_move(&stream->request.fields, &kept);
}

static void begin(struct stream *stream, struct signing signing)
{
    if (!signing.payload.text[0] && is_s3(&signing)) {
        signing.payload = (struct sigv4_digest){AWS_UNSIGNED_PAYLOAD};
        buf_add_text(&stream->request.fields, AWS_PAYLOAD_FIELD ": " AWS_UNSIGNED_PAYLOAD "\r\n");
    } else if (!signing.payload.text[0] && stream->kind == STREAM_WEBSOCKET) {
        signing.payload = sigv4_hash(span_of(""));
    }
    stream->signing = mem_zeroed(sizeof *stream->signing);
    *stream->signing = signing;
}

bool signing_admit(struct stream *stream, struct gateway_refusal *out_refusal)
{
    const struct gateway *gateway = stream->gateway;
    const struct key_binding *signer = stream->kind == STREAM_TUNNEL ? NULL : find_signer(stream);
    struct span fields = buf_span(&stream->request.fields);
    if (!signer) {
        return true;
    }
    if (aws_is_presigned(query_of(stream))) {
        return refuse("a presigned URL is not carried to a host that ringfort signs for",
                      "Make the request with an AWS client, which signs in the header.",
                      out_refusal);
    }
    if (!aws_names_placeholder(fields, signer->placeholder)) {
        drop_fields(stream, false);
        return true;
    }
    struct signing signing = {.error_form = aws_error_form_of(fields)};
    const char *problem = find_scope(stream, request_access(stream), &signing.scope);
    if (problem || (is_s3(&signing) && (problem = check_s3(stream, &signing.scope)))) {
        return refuse(problem, TELL_THE_PERSON, out_refusal);
    }
    problem = aws_read_payload(fields, &signing.payload);
    if (problem) {
        return refuse(problem, "Have the client use SigV4, and sign its body whole or not at all.",
                      out_refusal);
    }
    bool elsewhere = !gateway->managed && policy_key_is_managed(&gateway->policy, signer->env);
    if (!elsewhere && !check_credentials(gateway, out_refusal)) {
        return false;
    }
    drop_fields(stream, true);
    begin(stream, signing);
    return true;
}

bool signing_needs_body(const struct stream *stream)
{
    return stream->signing && !stream->relayed && !stream->signing->payload.text[0];
}

static void on_body(struct stream *stream)
{
    if (gather_is_too_long(stream)) {
        AUTO_BUF struct buf reason = {0};
        struct gateway_refusal refusal =
            refusal_of_length("a body that must be read to be signed", GATHER_BYTES_MAX, &reason);
        refusal.next_step = "Send less, or give the body's digest in " AWS_PAYLOAD_FIELD ".";
        stream_fail(stream, refusal);
    } else if (stream->upload.ended) {
        gather_stop(stream);
        stream->signing->payload = sigv4_hash(buf_span(&stream->upload.data));
        pool_submit(stream);
    }
}

void signing_gather(struct stream *stream)
{
    gather_start(stream, GATHER_BYTES_MAX, on_body);
}

static void add_signed_fields(const struct stream *stream, struct buf *out)
{
    buf_add_text(out, "Host: ");
    request_add_authority(stream, out);
    buf_add_text(out, "\r\n");
    struct reader lines = reader_of(buf_span(&stream->request.fields));
    for (struct http_field field; http_read_field(&lines, &field);) {
        if (aws_field_is_signed(field.name)) {
            http_add_field(out, field.name, field.value);
        }
    }
}

/* An error of AWS's may echo the signature. The forms are copied, since a renewal replaces them. */
static void mask_answer(struct stream *stream, const char *signature)
{
    struct signing *signing = stream->signing;
    arena_clear(&signing->arena);
    signing->secrets = (struct strings){0};
    list_each (form, stream->gateway->secrets) {
        strings_add(&signing->arena, &signing->secrets, arena_strdup(&signing->arena, *form));
    }
    strings_add(&signing->arena, &signing->secrets, arena_strdup(&signing->arena, signature));
    stream->download.secrets = &signing->secrets;
}

void signing_sign(struct stream *stream)
{
    struct signing *signing = stream->signing;
    struct buf *fields = &stream->request.fields;
    struct aws_credentials credentials;
    if (!signing || stream->relayed ||
        !aws_credentials_unpack(buf_span(&stream->gateway->aws.value), &credentials)) {
        return;
    }
    AUTO_BUF struct buf signed_fields = {0};
    size_t own_len = fields->len - signing->added_len;
    buf_truncate(fields, own_len);
    add_signed_fields(stream, &signed_fields);
    struct sigv4_request request = {
        .method = stream->method,
        .path = buf_span(&stream->path),
        .query = query_of(stream),
        .fields = buf_span(&signed_fields),
        .payload = signing->payload.text,
        .scope = &signing->scope,
        .time_ms = clock_now_ms(),
    };
    struct sigv4_digest signature = sigv4_sign(&request, &credentials, fields);
    signing->added_len = fields->len - own_len;
    mask_answer(stream, signature.text);
}

bool signing_answer_is_object(const struct stream *stream, unsigned status)
{
    return stream->signing && is_s3(stream->signing) && status < 400 &&
           words_contain(WORDS("GET", "HEAD"), stream->method);
}

void signing_free(struct stream *stream)
{
    if (stream->signing) {
        arena_clear(&stream->signing->arena);
        free(stream->signing);
    }
}

static bool find_error_form(const struct stream *stream, enum aws_error_form *out_form)
{
    struct span fields = buf_span(&stream->request.fields);
    list_each (binding, stream->gateway->policy.keys) {
        if (binding->signs && aws_names_placeholder(fields, binding->placeholder)) {
            *out_form = aws_error_form_of(fields);
            return true;
        }
    }
    *out_form = stream->signing ? stream->signing->error_form : AWS_ERROR_JSON;
    return stream->signing != NULL;
}

bool signing_refuse(const struct stream *stream, const struct gateway_refusal *refusal,
                    json_t *details, struct message_reply *out_reply)
{
    enum aws_error_form form;
    if (!find_error_form(stream, &form)) {
        return false;
    }
    AUTO_BUF struct buf text = {0};
    const char *code = json_get_text(details, "error", "");
    const char *rule = json_get_text(details, "missing_rule", "");
    buf_printf(&text, "ringfort: %s. %s%s%s", json_get_text(details, "reason", ""),
               json_get_text(details, "next_step", ""), *rule ? " missing_rule: " : "", rule);
    if (form == AWS_ERROR_JSON) {
        json_object_update_new(
            details, json_pack("{ss so}", "__type", code, "message", json_text(buf_string(&text))));
        return false;
    }
    out_reply->status = refusal->status;
    out_reply->content_type = "application/xml";
    aws_add_xml_error(form, code, buf_string(&text), &out_reply->body);
    return true;
}
