/* One request to a token server. Runs in a child of ringfort-login, and distrusts the network. */
#include "login/login.h"

#include "gateway/wire/body.h"
#include "supervisor/dial/connector.h"
#include "supervisor/dial/tunnel.h"

#include <netdb.h>
#include <openssl/ssl.h>

#define ANSWER_BYTES_MAX (256 * KIB)
#define READ_BYTES (16 * KIB)

static void on_connected(void *owner, int fd, struct address address)
{
    (void)address;
    *(int *)owner = fd;
}

static int dial(struct event_base *events, struct endpoint to, struct error *err)
{
    struct addrinfo *found;
    int r = getaddrinfo(to.host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (r != 0) {
        return error_set(err, -EHOSTUNREACH, "cannot look up %s: %s", to.host, gai_strerror(r));
    }
    struct addresses addresses = {0};
    for (struct addrinfo *at = found; at && addresses.count < ADDRESSES_MAX; at = at->ai_next) {
        struct sockaddr_storage place = {0};
        uint16_t port;
        memcpy(&place, at->ai_addr, MIN(at->ai_addrlen, sizeof place));
        addresses.count += address_from_socket(&place, &addresses.items[addresses.count], &port);
    }
    freeaddrinfo(found);
    int fd = -EINPROGRESS;
    struct connector connector = {events, on_connected, .owner = &fd};
    connector_start(&connector, &addresses, to.port);
    while (fd == -EINPROGRESS && event_base_loop(events, EVLOOP_ONCE) == 0) {
    }
    connector_clear(&connector);
    return fd < 0 ? error_cause(err, fd, "cannot connect to %s", to.host) : fd;
}

static void on_tunnelled(void *owner, enum tunnel_outcome outcome)
{
    *(int *)owner = (int)outcome;
}

static int dial_through(struct event_base *events, const struct proxy *proxy, struct endpoint to,
                        struct error *err)
{
    if (proxy->fault) {
        return error_set(err, -EINVAL, "cannot use %s: %s", proxy->variable, proxy->fault);
    }
    int fd = dial(events, (struct endpoint){proxy->host.text, proxy->port}, err);
    if (fd < 0) {
        error_prefix(err, "%s", proxy->variable);
        return fd;
    }
    int outcome = -EINPROGRESS;
    AUTO(tunnel_clear) struct tunnel tunnel = {events, proxy, on_tunnelled, .owner = &outcome};
    tunnel_start(&tunnel, fd, to);
    while (outcome < 0 && event_base_loop(events, EVLOOP_ONCE) == 0) {
    }
    fd = outcome == TUNNEL_OPEN ? sys_result(fcntl(tunnel.fd, F_DUPFD_CLOEXEC, 0)) : -ECONNREFUSED;
    return fd < 0 ? error_set(err, fd, "the proxy %s", tunnel.words) : fd;
}

/* Returns a blocking socket. */
static int reach(struct endpoint to, struct error *err)
{
    AUTO(proxies_clear) struct proxies proxies = {0};
    proxies_read((const char *const *)environ, &proxies);
    const struct proxy *proxy = proxies_choose(&proxies, to);
    struct event_base *events = event_base_new();
    if (!events) {
        return error_errno(err, "cannot start the event loop");
    }
    int fd = proxy ? dial_through(events, proxy, to, err) : dial(events, to, err);
    event_base_free(events);
    best_effort(fd < 0 || fcntl(fd, F_SETFL, 0));
    return fd;
}

static void tls_free(SSL **tls)
{
    SSL_free(*tls);
}

/* OpenSSL's default places are those of SSL_CERT_FILE and SSL_CERT_DIR, where these are set. */
static SSL *tls_new(const char *host, int fd)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    AUTO(tls_free) SSL *tls = NULL;
    if (context && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
        SSL_CTX_set_default_verify_paths(context)) {
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
        tls = SSL_new(context);
    }
    SSL_CTX_free(context);
    bool ready = tls && SSL_set_fd(tls, fd) && SSL_set1_host(tls, host) &&
                 (hostname_is_address(host) || SSL_set_tlsext_host_name(tls, host));
    return ready && SSL_up_ref(tls) ? tls : NULL;
}

static bool receive(SSL *tls, struct buf *in)
{
    size_t len = 0;
    bool got =
        in->len < ANSWER_BYTES_MAX && SSL_read_ex(tls, buf_room(in, READ_BYTES), READ_BYTES, &len);
    buf_added(in, got ? len : 0);
    return got;
}

static int read_answer(SSL *tls, struct buf *out_answer)
{
    AUTO_BUF struct buf in = {0};
    AUTO_BUF struct buf trailers = {0};
    struct http_head head;
    for (int r = -EAGAIN; r < 0 || head.status < 200;) {
        if (r < 0 && (r != -EAGAIN || !receive(tls, &in))) {
            return -EBADMSG;
        }
        struct reader rest = reader_of(buf_span(&in));
        r = http_parse_response(&rest, &head);
        buf_drop(&in, in.len - reader_left(&rest));
    }
    struct body body;
    body_init(&body, head.framing == FRAMING_NONE ? FRAMING_UNTIL_CLOSE : head.framing,
              head.length);
    /* One that is cut short is no JSON. */
    while (body_read(&body, &in, out_answer, &trailers) == 0 && body.state != BODY_DONE &&
           out_answer->len < ANSWER_BYTES_MAX && receive(tls, &in)) {
    }
    return (int)head.status;
}

int exchange_post(const char *url, struct span body, struct buf *out_answer, struct error *err)
{
    struct url parts;
    struct span host;
    struct hostname name;
    uint16_t port = HTTPS_PORT;
    if (!url_split(span_of(url), &parts) || !parts.secure ||
        !authority_split(parts.authority, &host, &port) || !hostname_parse_target(host, &name) ||
        !span_starts(parts.rest, "/") || !span_all(parts.rest, http_is_text_byte)) {
        return error_set(err, -EINVAL, "its token_url is not an https URL with a path");
    }
    AUTO_CLOSE int fd = reach((struct endpoint){name.text, port}, err);
    if (fd < 0) {
        return fd;
    }
    AUTO(tls_free) SSL *tls = tls_new(name.text, fd);
    if (!tls || SSL_connect(tls) != 1) {
        long verdict = tls ? SSL_get_verify_result(tls) : X509_V_OK;
        return error_set(err, -EPROTO, "cannot verify %s: %s", name.text,
                         verdict == X509_V_OK ? "the handshake failed"
                                              : X509_verify_cert_error_string(verdict));
    }
    AUTO_BUF struct buf request = {0};
    buf_printf(&request,
               "POST %.*s HTTP/1.1\r\nHost: %.*s\r\nUser-Agent: ringfort/" RINGFORT_VERSION "\r\n"
               "Accept: application/json\r\nContent-Type: application/json\r\n"
               "Content-Length: %zu\r\nConnection: close\r\n\r\n%.*s",
               SPAN_ARGS(parts.rest), SPAN_ARGS(parts.authority), body.len, SPAN_ARGS(body));
    size_t written;
    int status = SSL_write_ex(tls, buf_string(&request), request.len, &written)
                     ? read_answer(tls, out_answer)
                     : -EPIPE;
    return status < 0 ? error_set(err, status, "%s gave no answer in HTTP", name.text) : status;
}
