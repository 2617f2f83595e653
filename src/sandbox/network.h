/* The sandbox's network namespace: loopback, a DNS stub, and capture of TCP to allowed names. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum network_socket {
    NETWORK_DNS,
    NETWORK_LISTENER,
    NETWORK_NETFILTER, /* sets up the firewall, and then hears of the packets it refuses */
    NETWORK_ROUTES,
    NETWORK_SOCKET_COUNT,
};

/* In init. A socket belongs to the namespace that it was made in, whoever holds it later. */
MUST_CHECK int network_open(int out_fds[NETWORK_SOCKET_COUNT], struct error *err);
/* In the supervisor, which owns the user namespace, while init builds the root. */
MUST_CHECK int network_configure(const int fds[NETWORK_SOCKET_COUNT], struct error *err);

/* inside.c */
/* Moves this process into the sandbox's user and network namespaces, for good: call it in a child
 * that has no threads. */
MUST_CHECK int network_join(const int fds[NETWORK_SOCKET_COUNT]);
/* A non-blocking socket of the sandbox's network. It costs a fork. */
MUST_CHECK int network_make_socket(const int fds[NETWORK_SOCKET_COUNT], int family, int type,
                                   int protocol);

/* firewall.c */
/* Adds the netlink messages that install the rules, and those that subscribe to their log. */
void firewall_write(struct buf *out_rules, struct buf *out_subscription);
