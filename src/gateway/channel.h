/* One TCP connection, with or without TLS, and its two queues. The owner is called whenever the
 * socket may have changed, and then fills and flushes until neither gets further. */
#pragma once

#include "base/buf.h"

#include <event2/event.h>
#include <openssl/ssl.h>

/* Reading stops while this much is queued, which is what passes back-pressure along. */
#define CHANNEL_QUEUE_BYTES (64 * KIB)

struct channel {
    int fd;
    SSL *tls;
    struct event *event;
    struct buf in;
    struct buf out;
    bool may_read;
    bool may_write;
    bool ended;        /* nothing more will come in */
    bool cut;          /* and it did not end in an orderly way */
    bool write_failed; /* whatever is queued from now on is dropped */
    unsigned long tls_error;
    void (*wake)(void *owner);
    void *owner;
};

/* Takes `fd` over. */
void channel_open(struct channel *channel, struct event_base *events, int fd);
/* With `reset` the peer sees an error, not an end. Accepts a channel whose fd is negative. */
void channel_close(struct channel *channel, bool reset);
/* Says that we will send no more. */
void channel_shut(struct channel *channel);

/* 0 when done, -EAGAIN to wait, -EPROTO when it failed. */
MUST_CHECK int channel_handshake(struct channel *channel);
/* Each returns whether anything changed. */
bool channel_fill(struct channel *channel);
bool channel_flush(struct channel *channel);
/* Gives the memory of empty queues back. */
void channel_trim(struct channel *channel);
/* OpenSSL's words for the failure. */
NOT_NULL const char *channel_tls_problem(const struct channel *channel);
