/* How `ringfort shell` and `ringfort stop` reach a running sandbox: a socket in its folder, which
 * no sandbox can see. */
#pragma once

#include "base/error.h"

#include <event2/event.h>

struct control {
    struct event_base *events;
    int sandbox_fd;
    int channel; /* to init */
    struct event *clients;
    struct event *grace;
};

/* Without the socket the run goes on; it just cannot be joined. */
void control_start(struct control *control);
void control_clear(struct control *control);

/* Returns the channel of a new job in the sandbox. */
MUST_CHECK int control_attach(int sandbox_fd, struct error *err);
/* Asks the command to end, and kills it if it has not after a few seconds. */
MUST_CHECK int control_stop(int sandbox_fd, struct error *err);
