/* Joins ports on the host's loopback to ports on the sandbox's, and the host's named sockets. */
#pragma once

#include "supervisor/ports/door.h"

struct ports {
    /* Given. */
    struct run *run;

    struct carrier carrier;
    LIST_OF(struct door *) doors; /* a door's tag is its place here */
    struct event *restorer;
};

/* Once the network is up and before the command starts. Without ports it costs nothing. */
MUST_CHECK int ports_open(struct ports *ports, struct event_base *events, struct error *err);
/* One more, while the command runs. One that is published already is left as it is. */
MUST_CHECK int ports_publish(struct ports *ports, struct port_link link, struct error *err);
/* Closes each door that `bounds` does not have, and adds its origin to `withdrawn`. If there is
 * one, the open connections of all doors are cut. */
void ports_withdraw(struct ports *ports, const struct policy *bounds, struct strings *withdrawn);
/* Before the event loop is freed. Accepts ports that failed to open. */
void ports_clear(struct ports *ports);
