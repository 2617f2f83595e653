/* AWS credentials as one key's value, so that their parts are sent and renewed together. That is
 * four lines, which no other key can be: the id, the secret, the token and the expiry. */
#pragma once

#include "lib/policy/aws_hosts.h"
#include "lib/secret/secret.h"

struct aws_credentials {
    struct span id;
    struct span secret;
    struct span token;  /* may be empty */
    int64_t expires_ms; /* since 1970; zero if that is not stated */
};

/* Checks each part. A failure names `source`, and shows nothing of them. */
MUST_CHECK int aws_credentials_pack(const struct aws_credentials *credentials, const char *source,
                                    struct secret *out_value, struct error *err);
/* The same from the JSON of a credential_process, or of STS, which has it under "Credentials". */
MUST_CHECK int aws_credentials_parse(struct span json, const char *source, struct secret *out_value,
                                     struct error *err);
/* Fails on any other key's value. The spans borrow from `value`. */
MUST_CHECK bool aws_credentials_unpack(struct span value, struct aws_credentials *out_credentials);
