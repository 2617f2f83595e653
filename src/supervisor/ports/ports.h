/* Joins ports on the host's loopback to ports on the sandbox's. */
#pragma once

#include "journal/journal.h"
#include "policy/policy.h"
#include "supervisor/context.h"

#include <event2/event.h>

struct ports {
    /* Given. */
    const struct context *context;
    const struct policy *policy;
    const int *sockets; /* enum network_socket */
    struct journal *journal;
};

/* Once the network is up and before the command starts. Without ports it costs nothing. */
MUST_CHECK int ports_open(struct ports *ports, struct event_base *events, struct error *err);
/* One more, while the command runs. */
MUST_CHECK int ports_publish(struct ports *ports, struct port_link link, struct error *err);
/* Before the event loop is freed. Accepts ports that failed to open. */
void ports_clear(struct ports *ports);
