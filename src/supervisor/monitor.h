/* Starts the gateway when the sandbox first uses the network, and serves its requests. */
#pragma once

#include "journal/journal.h"
#include "sandbox/network.h"
#include "supervisor/dial/dialler.h"
#include "supervisor/keys/keyring.h"
#include "supervisor/trust.h"

#define MONITOR_SOCKETS 3 /* the first of enum network_socket */

struct monitor {
    /* Given. */
    const struct places *places;
    const struct trust *trust;
    const struct policy *policy;
    struct keyring *keyring;
    const int *sockets;
    struct journal *journal;

    struct event_base *events;
    struct dialler dialler;
    struct event *wakers[MONITOR_SOCKETS];
    struct event *messages;
    pid_t gateway;
    int control_fd;
    int complaints_fd;
    unsigned failures;
};

void monitor_start(struct monitor *monitor, struct event_base *events);
/* Collects the last records and ends the gateway. */
void monitor_finish(struct monitor *monitor);
