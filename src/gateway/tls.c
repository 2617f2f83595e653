/* TLS settings for both sides. Runs in the gateway; both peers are distrusted. */
#include "gateway/tls.h"

#include "base/clock.h"
#include "gateway/authority.h"
#include "gateway/roots.h"

#include <openssl/x509v3.h>
#include <sys/socket.h>

#define RECERTIFY_AFTER_MS ((int64_t)24 * 60 * 60 * 1000)

static const unsigned char http_1[] = "\x08http/1.1\x08http/1.0";
#define HTTP_1_1_LEN 9

static bool names_site(const char *server_name, const struct site *site)
{
    struct hostname name;
    return hostname_parse(span_of(server_name), &name) && str_equal(name.text, site->name);
}

/* A client that names no server still has to name the right one in Host. */
static int check_server_name(SSL *tls, int *out_alert, void *unused)
{
    (void)unused;
    const char *name = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    if (name && !names_site(name, SSL_get_app_data(tls))) {
        SSL_set_app_data(tls, NULL);
        *out_alert = SSL_AD_UNRECOGNIZED_NAME;
        return SSL_TLSEXT_ERR_ALERT_FATAL;
    }
    return SSL_TLSEXT_ERR_OK;
}

bool tls_named_other_server(const SSL *tls)
{
    return SSL_get_app_data(tls) == NULL;
}

static int choose_protocol(SSL *tls, const unsigned char **out_name, unsigned char *out_len,
                           const unsigned char *offered, unsigned offered_len, void *unused)
{
    (void)tls;
    (void)unused;
    int outcome = SSL_select_next_proto((unsigned char **)out_name, out_len, http_1,
                                        sizeof http_1 - 1, offered, offered_len);
    return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int keep_session(SSL *tls, SSL_SESSION *session)
{
    struct site *site = SSL_get_app_data(tls);
    struct sockaddr_in6 peer = {0}; /* the port is at the same place for IPv4 */
    if (getpeername(SSL_get_fd(tls), (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) < 0) {
        return 0;
    }
    SSL_SESSION_free(site->resumable);
    site->resumable = session;
    site->resumable_port = ntohs(peer.sin6_port);
    return 1;
}

static SSL_CTX *context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (context) {
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
        /* Many peers leave close_notify out. HTTP's own framing shows a cut message. */
        SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
        SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS |
                                      SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_NO_AUTO_CHAIN);
        SSL_CTX_set_read_ahead(context, 1);
    }
    return context;
}

int tls_setup(struct gateway *gateway, struct error *err)
{
    SSL_CTX *inner = gateway->inner_tls = context_new(TLS_server_method());
    SSL_CTX *outer = gateway->outer_tls = context_new(TLS_client_method());
    if (!inner || !outer || SSL_CTX_set_alpn_protos(outer, http_1, HTTP_1_1_LEN) != 0) {
        return error_set(err, -EIO, "OpenSSL could not be set up");
    }
    SSL_CTX_set_tlsext_servername_callback(inner, check_server_name);
    SSL_CTX_set_alpn_select_cb(inner, choose_protocol, NULL);
    SSL_CTX_set_session_cache_mode(inner, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(inner, 1);

    SSL_CTX_set_verify(outer, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(outer, roots_verify, gateway->roots);
    SSL_CTX_set_session_cache_mode(outer, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(outer, keep_session);
    return 0;
}

void tls_teardown(struct gateway *gateway)
{
    list_each (site, gateway->sites) {
        X509_free((*site)->certificate);
        SSL_SESSION_free((*site)->resumable);
    }
    SSL_CTX_free(gateway->inner_tls);
    SSL_CTX_free(gateway->outer_tls);
}

SSL *tls_new_inner(struct gateway *gateway, struct site *site, int fd)
{
    int64_t now_ms = clock_now_ms();
    if (!site->certificate || llabs(now_ms - site->certified_ms) > RECERTIFY_AFTER_MS) {
        X509_free(site->certificate);
        site->certificate = authority_certify(gateway->authority, site->name);
        site->certified_ms = now_ms;
    }
    SSL *tls = site->certificate ? SSL_new(gateway->inner_tls) : NULL;
    if (!tls || !SSL_set_fd(tls, fd) || !SSL_set_app_data(tls, site) ||
        !SSL_use_cert_and_key(tls, site->certificate, gateway->authority->leaf_key, NULL, 1)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_accept_state(tls);
    return tls;
}

SSL *tls_new_outer(struct gateway *gateway, struct site *site, uint16_t port, int fd)
{
    SSL *tls = SSL_new(gateway->outer_tls);
    if (!tls || !SSL_set_fd(tls, fd) || !SSL_set_app_data(tls, site) ||
        !SSL_set_tlsext_host_name(tls, site->name) || !SSL_set1_host(tls, site->name)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (site->resumable && site->resumable_port == port) {
        SSL_set_session(tls, site->resumable);
    }
    SSL_set_connect_state(tls);
    return tls;
}
