/* AWS Signature Version 4, in the Authorization field. No I/O. */
#pragma once

#include "lib/aws/credentials.h"
#include "lib/base/buf.h"

#define SIGV4_ALGORITHM "AWS4-HMAC-SHA256"
#define SIGV4_DATE_FIELD "X-Amz-Date"
#define SIGV4_TOKEN_FIELD "X-Amz-Security-Token"

/* A SHA-256 digest in hexadecimal. */
struct sigv4_digest {
    char text[65];
};

struct sigv4_request {
    const char *method;
    struct span path;    /* as it is sent, with no "." or ".." segment */
    struct span query;   /* without its '?' */
    struct span fields;  /* all that are to be signed, Host too, as http_add_field writes them */
    const char *payload; /* the body's digest, or a word such as UNSIGNED-PAYLOAD */
    const struct aws_scope *scope;
    int64_t time_ms;
};

struct sigv4_digest sigv4_hash(struct span bytes);
/* Adds the fields that the request lacks: the date, any token, and Authorization. Returns the
 * signature. */
struct sigv4_digest sigv4_sign(const struct sigv4_request *request,
                               const struct aws_credentials *credentials, struct buf *out_fields);
