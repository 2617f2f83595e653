/* Published and host ports. Runs in the supervisor. */
#include "supervisor/ports/ports.h"

int ports_open(struct ports *ports, struct event_base *events, struct error *err)
{
    (void)events;
    const struct policy *policy = ports->policy;
    if (policy->published.len + policy->host_ports.len + policy->sockets.len > 0) {
        return error_set(err, -ENOTSUP, "ports and sockets are not supported");
    }
    return 0;
}

int ports_publish(struct ports *ports, struct port_link link, struct error *err)
{
    (void)ports;
    return error_set(err, -ENOTSUP, "publishing port %u is not supported", link.outer);
}

void ports_clear(struct ports *ports)
{
    (void)ports;
}
