/* Edge-triggered socket and TLS I/O. Runs in the gateway, for both sides. */
#include "gateway/channel.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/socket.h>

#define READ_BYTES (16 * KIB)

static void on_socket(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct channel *channel = context;
    /* TLS may need to write in order to read, and the reverse, so either event wakes both. */
    channel->may_read = true;
    channel->may_write = true;
    channel->wake(channel->owner);
}

void channel_open(struct channel *channel, struct event_base *events, int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    channel->fd = fd;
    channel->may_read = true;
    channel->may_write = true;
    channel->event =
        event_new(events, fd, EV_READ | EV_WRITE | EV_ET | EV_PERSIST, on_socket, channel);
    if (!channel->event || event_add(channel->event, NULL) < 0) {
        abort();
    }
}

void channel_shut(struct channel *channel)
{
    if (channel->tls && SSL_is_init_finished(channel->tls) && !channel->tls_error &&
        !channel->write_failed) {
        SSL_shutdown(channel->tls);
        ERR_clear_error();
    }
    shutdown(channel->fd, SHUT_WR);
    channel->write_failed = true;
}

void channel_close(struct channel *channel, bool reset)
{
    if (channel->fd >= 0) {
        if (reset) {
            setsockopt(channel->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                       sizeof(struct linger));
        } else {
            channel_shut(channel);
        }
        event_free(channel->event);
    }
    SSL_free(channel->tls);
    fd_close(&channel->fd);
    buf_clear(&channel->in);
    buf_clear(&channel->out);
}

/* Turns a TLS call that did not succeed into 0 for an orderly end, or a negative errno. */
static int tls_outcome(struct channel *channel, int result)
{
    int error = SSL_get_error(channel->tls, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
        return -EAGAIN;
    }
    channel->tls_error = ERR_get_error();
    ERR_clear_error();
    return error == SSL_ERROR_ZERO_RETURN ? 0 : -EPROTO;
}

int channel_handshake(struct channel *channel)
{
    int result = SSL_do_handshake(channel->tls);
    if (result == 1) {
        return 0;
    }
    return tls_outcome(channel, result) == -EAGAIN ? -EAGAIN : -EPROTO;
}

static int read_some(struct channel *channel)
{
    char *room = buf_room(&channel->in, READ_BYTES);
    if (!channel->tls) {
        return sys_result(recv(channel->fd, room, READ_BYTES, 0));
    }
    int result = SSL_read(channel->tls, room, (int)READ_BYTES);
    return result > 0 ? result : tls_outcome(channel, result);
}

bool channel_fill(struct channel *channel)
{
    bool changed = false;
    while (channel->may_read && !channel->ended && channel->in.len < CHANNEL_QUEUE_BYTES) {
        int got = read_some(channel);
        if (got == -EAGAIN) {
            channel->may_read = false;
            break;
        }
        changed = true;
        channel->ended = got <= 0;
        channel->cut = got < 0;
        buf_added(&channel->in, (size_t)MAX(got, 0));
    }
    return changed;
}

static int write_some(struct channel *channel)
{
    struct span queued = buf_span(&channel->out);
    if (!channel->tls) {
        return sys_result(send(channel->fd, queued.data, queued.len, MSG_NOSIGNAL));
    }
    int result = SSL_write(channel->tls, queued.data, (int)queued.len);
    return result > 0 ? result : tls_outcome(channel, result);
}

bool channel_flush(struct channel *channel)
{
    size_t before = channel->out.len;
    while (channel->may_write && !channel->write_failed && channel->out.len > 0) {
        int wrote = write_some(channel);
        channel->may_write = wrote != -EAGAIN;
        channel->write_failed = wrote <= 0 && wrote != -EAGAIN;
        buf_drop(&channel->out, (size_t)MAX(wrote, 0));
    }
    if (channel->write_failed) {
        buf_truncate(&channel->out, 0);
    }
    return channel->out.len != before;
}

void channel_trim(struct channel *channel)
{
    if (channel->in.len == 0) {
        buf_clear(&channel->in);
    }
    if (channel->out.len == 0) {
        buf_clear(&channel->out);
    }
}

const char *channel_tls_problem(const struct channel *channel)
{
    long verdict = SSL_get_verify_result(channel->tls);
    const char *words = verdict != X509_V_OK ? X509_verify_cert_error_string(verdict)
                                             : ERR_reason_error_string(channel->tls_error);
    return words ? words : "the connection closed during the handshake";
}
