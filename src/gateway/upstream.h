/* Connections to real hosts: dialled by the supervisor, verified here, and kept for reuse. */
#pragma once

#include "base/message.h"
#include "gateway/channel.h"
#include "gateway/gateway.h"

/* Where a session goes. It is fixed when the connection is captured. */
struct destination {
    struct site *site;
    uint16_t port;
    bool secure;
};

enum upstream_state {
    UPSTREAM_FAILED,
    UPSTREAM_WAITING,
    UPSTREAM_DIALLING,
    UPSTREAM_HANDSHAKING,
    UPSTREAM_READY,
    UPSTREAM_IDLE,
};

struct upstream {
    struct gateway *gateway;
    struct destination destination;
    enum upstream_state state;
    struct channel channel; /* nothing queued in it is sent before UPSTREAM_READY */
    bool reused;
    struct dial_reply failure;
    struct event *timer;
    TAILQ_ENTRY(upstream) waiting_link;
    LIST_ENTRY(upstream) idle_link;
};

/* An idle connection if there is one and `fresh` is not set, else a new one. `wake` is called
 * from the event loop whenever upstream_advance may get further. */
NOT_NULL struct upstream *upstream_acquire(struct gateway *gateway, struct destination destination,
                                           bool fresh, void (*wake)(void *), void *owner);
/* Does what I/O can be done. Returns whether anything changed. */
bool upstream_advance(struct upstream *upstream);
/* After a complete exchange: keeps it for reuse, or frees it. */
void upstream_release(struct upstream *upstream);
void upstream_free(struct upstream *upstream);

void upstreams_take_dialled(struct gateway *gateway, struct message *message);
void upstreams_close_idle(struct gateway *gateway);
