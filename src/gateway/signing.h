/* Signs a stream's request for AWS, in place of the client's signature. */
#pragma once

#include "gateway/stream.h"

/* For a stream that is allowed, before other credentials are taken out of it. On a host of a
 * binding that signs, this fails if the request asks for a signature that it may not have. */
MUST_CHECK bool signing_admit(struct stream *stream, struct gateway_refusal *out_refusal);
/* Whether it cannot be signed without a digest of its whole body. */
bool signing_needs_body(const struct stream *stream);
/* Gathers that body, and sends the stream on its way or refuses it. */
void signing_gather(struct stream *stream);
/* Each time that the request is sent. These three accept a stream that is not signed. */
void signing_sign(struct stream *stream);
/* Whether the answer is an object as S3 has stored it, and so no echo of the request. */
bool signing_answer_is_object(const struct stream *stream, unsigned status);
void signing_free(struct stream *stream);
/* For a client that signed with the placeholder: adds what it will show to a refusal's `details`,
 * or writes the refusal in its service's form and returns true. */
MUST_CHECK bool signing_refuse(const struct stream *stream, const struct gateway_refusal *refusal,
                               json_t *details, struct message_reply *out_reply);
