/* What a binding with `sign: aws` may sign for. The host decides that, never the client. */
#pragma once

#include "lib/base/arena.h"

#define AWS_ID_VARIABLE "AWS_ACCESS_KEY_ID" /* such a binding's `env` */
#define AWS_SECRET_VARIABLE "AWS_SECRET_ACCESS_KEY"
#define AWS_TOKEN_VARIABLE "AWS_SESSION_TOKEN"
#define AWS_REGION_MAX 32

/* The service and the region that a signature is good for. */
struct aws_scope {
    const char *service;
    char region[AWS_REGION_MAX + 1];
    size_t bucket_len; /* the host's name starts with a bucket's of this length */
};

/* `host` is a canonical name. `service` and `region` are the binding's, and may be NULL. Returns
 * NULL, or why nothing is signed for that host. */
MUST_CHECK const char *aws_find_scope(const char *host, const char *service, const char *region,
                                      struct aws_scope *out_scope);
/* Whether the name or pattern lies in a domain of AWS's endpoints. */
bool aws_owns_host(const char *host);
/* The signing names of the services that are signed for. */
struct strings aws_services(struct arena *arena);

/* Has the user's AWS CLI print credentials. With a NULL profile, it chooses as it always does. */
struct strings aws_export_command(struct arena *arena, const char *profile);
