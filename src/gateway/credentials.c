/* Keys. Runs in the gateway, on heads that the sandbox wrote. This and signing.c are the only
 * places where a real key is put into anything.
 *
 * On a host that has a key, the only credential that leaves is that key, on the routes that it is
 * bound to. So an agent cannot send the project to an account of its own there.
 *
 * A managed key's value on a machine is its usual placeholder, which the team's gateway then
 * replaces by this same code. That one cannot tell a run's sandboxes apart, so a request goes there
 * without the placeholder of any key that is not this sandbox's. */
#include "gateway/stream.h"

#include "gateway/signing.h"
#include "lib/aws/request.h"
#include "lib/base/base64.h"
#include "lib/base/percent.h"
#include "lib/policy/origins.h"

#include <openssl/crypto.h>

#define UNGUESSABLE_BYTES_MIN 20

struct bound_key {
    const struct key_binding *binding;
    struct span value; /* empty if it does not go with this request */
    bool used;
};

struct bound_keys {
    struct bound_key items[POLICY_KEYS_MAX];
    size_t len;
    LIST_OF(struct bound_key) managed; /* for a relayed request: each key of the team's gateway */
};

static void add_forms(struct gateway *gateway, struct span value)
{
    struct arena *arena = &gateway->secrets_arena;
    struct aws_credentials aws = {.id = value};
    if (aws_credentials_unpack(value, &aws)) {
        mask_add_forms(arena, &gateway->secrets, aws.secret);
        while (aws.token.len > 0 && aws.token.data[aws.token.len - 1] == '=') {
            aws.token.len--; /* some writers of JSON escape the padding */
        }
        mask_add_forms(arena, &gateway->secrets, aws.token);
        /* S3's SignatureDoesNotMatch has the request once more, as CanonicalRequestBytes. */
        mask_add_hex_form(arena, &gateway->secrets, aws.token);
    }
    mask_add_forms(arena, &gateway->secrets, aws.id);
}

/* AWS credentials are kept apart, so that no binding can put them in a placeholder's place. */
void credentials_set(struct gateway *gateway, size_t index, struct span value)
{
    bool signs = gateway->policy.keys.items[index].signs ||
                 aws_credentials_unpack(value, &(struct aws_credentials){0});
    struct key *key = signs ? &gateway->aws : &gateway->keys[index];
    if (span_equal(value, buf_span(&key->value))) {
        return;
    }
    buf_truncate(&key->previous, 0);
    buf_move(&key->previous, &key->value);
    buf_add(&key->value, value);
    arena_clear(&gateway->secrets_arena);
    gateway->secrets = (struct strings){0};
    custom_headers_add_secrets(gateway);
    for (size_t i = 0; i <= gateway->policy.keys.len; i++) {
        key = i < gateway->policy.keys.len ? &gateway->keys[i] : &gateway->aws;
        add_forms(gateway, buf_span(&key->value));
        add_forms(gateway, buf_span(&key->previous));
    }
}

void credentials_clear(struct gateway *gateway)
{
    for (size_t i = 0; i < ARRAY_LEN(gateway->keys); i++) {
        buf_clear(&gateway->keys[i].value);
        buf_clear(&gateway->keys[i].previous);
    }
    buf_clear(&gateway->aws.value);
    buf_clear(&gateway->aws.previous);
    buf_wipe(&gateway->custom_headers);
    arena_clear(&gateway->secrets_arena);
}

/* RFC 7617. The placeholder is the password, or the user with a password that is none: any other
 * could be a token of the agent's own. */
static bool fill_basic(const struct bound_key *key, struct span encoded, struct buf *out)
{
    AUTO_BUF struct buf pair = {0};
    AUTO_BUF struct buf filled = {0};
    struct span user;
    struct reader password = reader_of(base64_read(encoded, &pair) ? buf_span(&pair) : span_of(""));
    if (!read_until(&password, ':', &user)) {
        return false;
    }
    bool as_password = span_is(password.rest, key->binding->placeholder);
    char filler[16];
    if (!as_password &&
        !(span_is(user, key->binding->placeholder) &&
          span_copy(password.rest, filler, sizeof filler) &&
          words_contain(WORDS("", "x", "X", "x-oauth-basic", "api_token"), filler))) {
        return false;
    }
    buf_add(&filled, as_password ? user : key->value);
    buf_add_u8(&filled, ':');
    buf_add(&filled, as_password ? key->value : password.rest);
    base64_add(out, buf_span(&filled));
    return true;
}

static bool is_scheme_byte(uint8_t c)
{
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '-';
}

/* A file of the project, such as .mcp.json, may spell out the very key. The sandbox then has it
 * already. No other key is compared, nor a short one, since that would confirm a guess. */
static bool names_key(const struct bound_key *key, struct span text)
{
    return span_is(text, key->binding->placeholder) ||
           (str_starts(key->binding->env, PROJECT_TOKEN_PREFIX) &&
            text.len >= UNGUESSABLE_BYTES_MIN && text.len == key->value.len &&
            CRYPTO_memcmp(text.data, key->value.data, text.len) == 0);
}

/* The placeholder is the whole value, or all that follows a scheme. */
static bool fill_value(const struct bound_key *key, struct span value, struct buf *out)
{
    struct reader rest = reader_of(value);
    if (key->binding->signs) { /* it has a value only on its way to the team's gateway */
        return aws_replace_id(value, key->binding->placeholder, key->value, out);
    }
    if (!names_key(key, value)) {
        struct span scheme = read_while(&rest, is_scheme_byte);
        if (!read_literal(&rest, " ")) {
            return false;
        }
        rest = reader_of(span_trim(rest.rest));
        buf_add(out, scheme);
        buf_add_u8(out, ' ');
        if (span_is_nocase(scheme, "basic") && fill_basic(key, rest.rest, out)) {
            return true;
        }
    }
    buf_add(out, key->value);
    return names_key(key, rest.rest) && span_all(key->value, http_is_text_byte);
}

static void rewrite_field(struct bound_keys *keys, struct http_field field, struct buf *out)
{
    bool credential = http_field_kind(field.name) == FIELD_CREDENTIAL;
    for (size_t i = 0; i < keys->len; i++) {
        struct bound_key *key = &keys->items[i];
        if (!key->binding->header || !http_name_is(field.name, key->binding->header)) {
            continue;
        }
        AUTO_BUF struct buf value = {0};
        credential = true;
        if (key->value.len > 0 && fill_value(key, field.value, &value)) {
            http_add_field(out, field.name, buf_span(&value));
            key->used = true;
            return;
        }
    }
    list_each (key, keys->managed) {
        AUTO_BUF struct buf value = {0};
        credential |= fill_value(key, field.value, &value);
    }
    if (!credential) {
        http_add_field(out, field.name, field.value);
    }
}

static bool is_parameter_byte(uint8_t c)
{
    return c != '&' && c != ';'; /* some servers split at either */
}

/* RFC 6750 section 2.3, and the twins of the credentials' header fields. */
static bool is_credential_parameter(const struct bound_keys *keys, struct span name)
{
    bool found = false;
    for (const char *const *known = WORDS("access_token", "oauth_token", "bearer_token", "api_key",
                                          "apikey", "private_token", "job_token");
         *known; known++) {
        found |= http_name_is(name, *known);
    }
    /* On any host but Google's, "key" is as likely to name a thing. */
    for (size_t i = 0; i < keys->len; i++) {
        const char *header = keys->items[i].binding->header;
        found |= header && http_name_is(span_of(header), "x-goog-api-key") &&
                 (http_name_is(name, "key") || http_name_is(name, "$key"));
    }
    return found;
}

/* Adds it after `separator`, or leaves it out. */
static void rewrite_parameter(struct bound_keys *keys, uint8_t separator, struct span parameter,
                              struct buf *out)
{
    struct reader in = reader_of(parameter);
    struct span written_name = {0};
    AUTO_BUF struct buf name = {0};
    AUTO_BUF struct buf value = {0};
    best_effort(read_piece(&in, '=', &written_name));
    percent_read(written_name, &name);
    percent_read(in.rest, &value);
    bool credential = is_credential_parameter(keys, buf_span(&name));
    struct bound_key *found = NULL;
    for (size_t i = 0; i < keys->len && !found; i++) {
        struct bound_key *key = &keys->items[i];
        if (key->binding->query && span_is_nocase(buf_span(&name), key->binding->query)) {
            credential = true;
            bool wanted = names_key(key, buf_span(&value));
            found = wanted && key->value.len > 0 ? key : NULL;
        }
    }
    list_each (key, keys->managed) {
        credential |= names_key(key, buf_span(&value));
    }
    if (found || !credential) {
        buf_add_u8(out, out->len > 0 ? separator : '?');
        buf_add(out, found ? written_name : parameter);
    }
    if (found) {
        buf_add_u8(out, '=');
        percent_add(out, found->value);
        found->used = true;
    }
}

/* A key could hide in a compressed answer, also to a request that did not bring it. */
static void ask_for_plain_answers(struct buf *fields)
{
    AUTO_BUF struct buf kept = {0};
    struct reader lines = reader_of(buf_span(fields));
    for (struct http_field field; http_read_field(&lines, &field);) {
        if (!http_name_is(field.name, "accept-encoding") &&
            !http_name_is(field.name, "grpc-accept-encoding") &&
            !http_name_is(field.name, "sec-websocket-extensions")) {
            http_add_field(&kept, field.name, field.value);
        }
    }
    buf_add_text(&kept, "Accept-Encoding: identity\r\n");
    buf_truncate(fields, 0);
    buf_move(fields, &kept);
}

bool credentials_cover(const struct key_binding *binding, const struct stream *stream,
                       struct access_request access)
{
    struct reader others = reader_of(buf_span(&stream->other_methods));
    bool covered = key_covers(binding, &access);
    while (covered && read_string(&others, &access.method)) {
        covered = key_covers(binding, &access);
    }
    return covered;
}

/* The keys of the stream's host. To be `relayed`, just the managed ones go; else, just the rest. */
static void bind_keys(const struct stream *stream, bool relayed, struct arena *arena,
                      struct bound_keys *out_keys)
{
    const struct gateway *gateway = stream->gateway;
    struct access_request access = request_access(stream);
    out_keys->len = 0;
    memset(&out_keys->managed, 0, sizeof out_keys->managed);
    for (size_t i = 0; stream->kind != STREAM_TUNNEL && i < gateway->policy.keys.len; i++) {
        const struct key_binding *binding = &gateway->policy.keys.items[i];
        if (!key_has_endpoint(binding, access.endpoint)) {
            continue;
        }
        bool elsewhere = !gateway->managed && policy_key_is_managed(&gateway->policy, binding->env);
        bool goes =
            elsewhere == relayed && stream->to.secure && credentials_cover(binding, stream, access);
        struct span value = !goes     ? span_of("")
                            : relayed ? span_of(usual_placeholder(arena, binding->env))
                                      : buf_span(&gateway->keys[i].value);
        out_keys->items[out_keys->len++] = (struct bound_key){binding, .value = value};
    }
    for (size_t i = 0; relayed && out_keys->len > 0 && i < gateway->policy.gateway->keys.len; i++) {
        struct key_binding *any = arena_alloc(arena, sizeof *any);
        any->env = gateway->policy.gateway->keys.items[i];
        any->placeholder = usual_placeholder(arena, any->env);
        list_add(arena, out_keys->managed, {any, .value = span_of(any->placeholder)});
    }
}

/* Returns whether a key went in. If none did, the stream is changed only `regardless`. */
static bool rewrite(struct stream *stream, struct bound_keys *keys, bool regardless)
{
    AUTO_BUF struct buf fields = {0};
    AUTO_BUF struct buf query = {0};
    struct reader in = reader_of(buf_span(&stream->request.fields));
    for (struct http_field field; http_read_field(&in, &field);) {
        rewrite_field(keys, field, &fields);
    }
    in = reader_of(buf_span(&stream->query));
    for (uint8_t separator; read_u8(&in, &separator);) {
        rewrite_parameter(keys, separator, read_while(&in, is_parameter_byte), &query);
    }
    bool used = false;
    for (size_t i = 0; i < keys->len; i++) {
        used |= keys->items[i].used;
    }
    if (used || regardless) {
        buf_truncate(&stream->request.fields, 0);
        buf_move(&stream->request.fields, &fields);
        buf_truncate(&stream->query, 0);
        buf_move(&stream->query, &query);
        ask_for_plain_answers(&stream->request.fields);
        stream->download.secrets = &stream->gateway->secrets;
    }
    return used;
}

static bool relay(struct stream *stream, struct gateway_refusal *out_refusal)
{
    const char *token = stream->gateway->token;
    if (!*token) {
        *out_refusal = refusal_of_upstream("the key is at the team's gateway, and this machine's "
                                           "enrolment could not be read");
        return false;
    }
    stream->relayed = true;
    buf_printf(&stream->request.fields, MACHINE_TOKEN_FIELD ": Bearer %s\r\n", token);
    return true;
}

/* A managed gateway carries nothing but its keys' requests, and so is nobody's proxy. */
static struct gateway_refusal refusal_of_keyless(const struct stream *stream,
                                                 const struct bound_keys *keys)
{
    for (size_t i = 0; i < keys->len; i++) {
        if (keys->items[i].value.len == 0 && !keys->items[i].binding->signs &&
            credentials_cover(keys->items[i].binding, stream, request_access(stream))) {
            return (struct gateway_refusal){
                .status = 503,
                .error = "key_missing",
                .reason = "the team's gateway has no value for the key",
                .next_step = "Tell whoever runs the team's gateway.",
                .decision.rule = NO_RULE,
            };
        }
    }
    struct gateway_refusal refusal =
        refusal_of_decision((struct decision){VERDICT_DENY, CAUSE_UNLISTED_ROUTE, NO_RULE});
    refusal.reason = "no key of the team's goes with this request";
    refusal.names_missing_rule = false;
    return refusal;
}

static bool apply_keys(struct stream *stream, struct gateway_refusal *out_refusal)
{
    const struct gateway *gateway = stream->gateway;
    AUTO_ARENA struct arena arena = {0};
    struct bound_keys keys;
    if (gateway->policy.gateway && !gateway->managed) {
        bind_keys(stream, true, &arena, &keys);
        if (keys.len > 0 && rewrite(stream, &keys, false)) {
            return relay(stream, out_refusal);
        }
    }
    bind_keys(stream, false, &arena, &keys);
    if ((keys.len > 0 && rewrite(stream, &keys, true)) || stream->signing || !gateway->managed) {
        return true;
    }
    *out_refusal = refusal_of_keyless(stream, &keys);
    return false;
}

bool credentials_apply(struct stream *stream, struct gateway_refusal *out_refusal)
{
    /* Set aside, since one may have a credential's name. */
    AUTO_BUF struct buf custom = {0};
    custom_headers_take(stream, &custom);
    bool goes_on = signing_admit(stream, out_refusal) && apply_keys(stream, out_refusal);
    buf_add(&stream->request.fields, buf_span(&custom));
    return goes_on;
}
