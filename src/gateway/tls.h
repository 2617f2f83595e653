/* TLS toward the sandbox (inner) and toward the network (outer). */
#pragma once

#include "gateway/gateway.h"

/* Must come before confinement: OpenSSL reads its configuration here. */
MUST_CHECK int tls_setup(struct gateway *gateway, struct error *err);
void tls_teardown(struct gateway *gateway);

/* The handshake fails if the client names any server but `site`. NULL if OpenSSL fails. */
SSL *tls_new_inner(struct gateway *gateway, struct site *site, int fd);
/* Whether an inner handshake failed because the client named another server. */
bool tls_named_other_server(const SSL *tls);
/* The handshake fails unless the server proves to be `site`. NULL if OpenSSL fails. */
SSL *tls_new_outer(struct gateway *gateway, struct site *site, uint16_t port, int fd);
