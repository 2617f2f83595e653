/* What the gateway must know of a request to AWS before it signs it. No I/O. Wherever there are
 * `fields`, they are lines, as http_add_field writes them. */
#pragma once

#include "lib/aws/sigv4.h"

#define AWS_PAYLOAD_FIELD "X-Amz-Content-Sha256"
#define AWS_UNSIGNED_PAYLOAD "UNSIGNED-PAYLOAD"

/* Whether the client signed in any way, with the placeholder for its access key id. */
bool aws_names_placeholder(struct span fields, const char *placeholder);
/* Adds an Authorization value of SigV4 with `id` for the placeholder. Fails on any other. */
MUST_CHECK bool aws_replace_id(struct span value, const char *placeholder, struct span id,
                               struct buf *out);
/* Whether the query holds someone's signature. */
bool aws_is_presigned(struct span query);
/* Whether the request is one of the two with which S3's signing name gets credentials. */
bool aws_asks_s3_for_credentials(struct span path, struct span query);

/* Gives what the client says of its body, which AWS then checks: a digest, a word for none, or ""
 * if it says nothing. Returns NULL, or why the request cannot be signed anew. */
MUST_CHECK const char *aws_read_payload(struct span fields, struct sigv4_digest *out_payload);
/* For S3. Adds the canonical path, /BUCKET/KEY, of an object that the request would copy, if there
 * is one. Returns NULL, or why it is not clear which object that is. */
MUST_CHECK const char *aws_read_copy_source(struct span fields, struct span query,
                                            struct buf *out_path);

/* Whether the field belongs to the client's own signature or session. */
bool aws_field_is_credential(struct span name);
bool aws_field_is_signed(struct span name);

/* AWS's clients show a refusal's cause only if it comes in their service's form. */
enum aws_error_form {
    AWS_ERROR_JSON,
    AWS_ERROR_S3,
    AWS_ERROR_QUERY,
};

enum aws_error_form aws_error_form_of(struct span fields);
/* For the two forms that are XML. */
void aws_add_xml_error(enum aws_error_form form, const char *code, const char *message,
                       struct buf *out);
