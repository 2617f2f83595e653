/* See credentials.h. Runs in whoever holds keys, on what the person's own programs print. */
#include "lib/aws/credentials.h"

#include "lib/base/clock.h"
#include "lib/format/date.h"
#include "lib/message/json_scan.h"

#include <inttypes.h>
#include <stdio.h>

#define NUMBER_MAX 24

/* The id goes into the Authorization field, where '/' and ',' separate. */
static bool is_id_byte(uint8_t c)
{
    return is_visible(c) && c != '/' && c != ',';
}

int aws_credentials_pack(const struct aws_credentials *credentials, const char *source,
                         struct secret *out_value, struct error *err)
{
    const struct span parts[] = {credentials->id, credentials->secret, credentials->token};
    if (credentials->id.len == 0 || credentials->secret.len == 0) {
        return error_set(err, -ENOKEY, "%s has no %s", source,
                         credentials->id.len == 0 ? "access key id" : "secret access key");
    }
    AUTO_SECRET struct secret value = secret_new(KEY_BYTES_MAX);
    bool good = span_all(credentials->id, is_id_byte);
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        good = good && span_all(parts[i], is_visible) && secret_add(&value, parts[i]) &&
               secret_add(&value, span_of("\n"));
    }
    char expiry[NUMBER_MAX];
    snprintf(expiry, sizeof expiry, "%" PRId64, credentials->expires_ms);
    if (!good || !secret_add(&value, span_of(expiry))) {
        return error_set(err, -EINVAL,
                         "%s has credentials with a space or an odd character, or of over %zu KiB",
                         source, KEY_BYTES_MAX / KIB);
    }
    *out_value = secret_of(secret_span(&value));
    return 0;
}

int aws_credentials_parse(struct span json, const char *source, struct secret *out_value,
                          struct error *err)
{
    enum {
        ID,
        SECRET,
        TOKEN,
        EXPIRY,
        COUNT
    };
    struct span nested = {0};
    struct span values[COUNT] = {0};
    struct buf texts[COUNT] = {0};
    size_t others;
    bool good =
        !json_scan_object(json, WORDS("Credentials"), &nested, &others) &&
        !json_scan_object(nested.len > 0 ? nested : json,
                          WORDS("AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"),
                          values, &others);
    for (size_t i = 0; good && i < COUNT; i++) {
        good = values[i].len == 0 || span_is(values[i], "null") ||
               json_scan_string(values[i], &texts[i]);
    }
    struct aws_credentials found = {buf_span(&texts[ID]), buf_span(&texts[SECRET]),
                                    buf_span(&texts[TOKEN]), 0};
    int r;
    if (!good) {
        r = error_set(err, -EINVAL, "%s is not the JSON of a credential_process", source);
    } else if (texts[EXPIRY].len > 0 && !date_read(buf_string(&texts[EXPIRY]), &found.expires_ms)) {
        r = error_set(err, -EINVAL, "%s has an Expiration that is no RFC 3339 date", source);
    } else if (texts[EXPIRY].len > 0 && found.expires_ms <= clock_now_ms()) {
        r = error_set(err, -EKEYEXPIRED, "%s has credentials that expired at %s", source,
                      buf_string(&texts[EXPIRY]));
    } else {
        r = aws_credentials_pack(&found, source, out_value, err);
    }
    for (size_t i = 0; i < COUNT; i++) {
        buf_wipe(&texts[i]);
    }
    return r;
}

bool aws_credentials_unpack(struct span value, struct aws_credentials *out_credentials)
{
    struct reader in = reader_of(value);
    struct aws_credentials found;
    uint64_t expires_ms;
    if (!read_until(&in, '\n', &found.id) || !read_until(&in, '\n', &found.secret) ||
        !read_until(&in, '\n', &found.token) || !span_to_u64(in.rest, INT64_MAX, &expires_ms)) {
        return false;
    }
    found.expires_ms = (int64_t)expires_ms;
    *out_credentials = found;
    return true;
}
