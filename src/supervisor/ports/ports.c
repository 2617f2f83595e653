/* Opens the listeners of published and host ports. Runs in the supervisor, on the person's own
 * numbers. Nothing here listens on, or connects to, any address but 127.0.0.1 and ::1. */
#include "supervisor/ports/ports.h"

#include "supervisor/dial/connector.h"
#include "supervisor/run.h"

#include <netinet/tcp.h>
#include <sys/resource.h>

#define RESTORE_US 100000

static void on_failure(void *owner, uint16_t tag, int code)
{
    struct ports *ports = owner;
    struct journal *journal = &ports->run->journal;
    if (tag < ports->doors.len) {
        door_note_failure(ports->doors.items[tag], code);
        return;
    }
    journal_add_fault(
        journal,
        arena_printf(journal->arena, "ports and sockets cannot be carried: %s", strerror(-code)));
    best_effort(journal_flush(journal));
}

/* The sandbox keeps the limit that we were started with. */
static void allow_many_files(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    }
}

static struct door *add_door(struct ports *ports, enum door_kind kind, struct port_link link)
{
    struct run *run = ports->run;
    struct door *door = arena_alloc(run->context->arena, sizeof *door);
    *door = (struct door){kind,
                          link,
                          .tag = (uint16_t)ports->doors.len,
                          .carrier = &ports->carrier,
                          .policy = &run->policy,
                          .journal = &run->journal};
    if (ports->doors.len == 0) {
        allow_many_files();
    }
    list_add(run->context->arena, ports->doors, door);
    return door;
}

/* Accepted sockets inherit TCP_NODELAY. */
static int listen_at(const struct ports *ports, bool inside, struct address address, uint16_t port)
{
    union socket_address place;
    socklen_t len = socket_address_fill(address, port, &place);
    int family = place.any.sa_family;
    AUTO_CLOSE int fd =
        inside ? network_make_socket(ports->run->sandbox.network, family, SOCK_STREAM, 0)
               : sys_result(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0) {
        return fd;
    }
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &place.any, len) < 0 || listen(fd, SOMAXCONN) < 0) {
        return errno_code();
    }
    return take_fd(&fd);
}

/* Both addresses or neither, so that "localhost" means one server. A machine may lack IPv6. */
static int open_door(struct ports *ports, enum door_kind kind, struct port_link link)
{
    bool inside = kind == DOOR_HOST_PORT;
    uint16_t port = inside ? link.inner : link.outer;
    struct addresses loopback = addresses_of_loopback();
    AUTO_CLOSE int ipv4 = listen_at(ports, inside, loopback.items[0], port);
    int ipv6 = ipv4 < 0 ? ipv4 : listen_at(ports, inside, loopback.items[1], port);
    if (ipv4 < 0 || (ipv6 < 0 && ipv6 != -EAFNOSUPPORT && ipv6 != -EADDRNOTAVAIL)) {
        return ipv6;
    }
    struct door *door = add_door(ports, kind, link);
    door_listen(door, take_fd(&ipv4));
    if (ipv6 >= 0) {
        door_listen(door, ipv6);
    }
    return 0;
}

/* The door that listens on this port: the host's if it is published, else the sandbox's. */
static const struct door *find_door(const struct ports *ports, enum door_kind kind, uint16_t port)
{
    list_each (door, ports->doors) {
        const struct port_link *link = &(*door)->link;
        if ((*door)->kind == kind && (kind == DOOR_PUBLISHED ? link->outer : link->inner) == port) {
            return *door;
        }
    }
    return NULL;
}

/* Published, the gateway's port would lend the sandbox's keys to every user of this machine. */
static bool is_gateways(const struct ports *ports, uint16_t port)
{
    for (size_t i = 0; i < NETWORK_SOCKET_COUNT; i++) {
        union socket_address place = {0};
        if (getsockname(ports->run->sandbox.network[i], &place.any, &(socklen_t){sizeof place}) ==
                0 &&
            (place.any.sa_family == AF_INET || place.any.sa_family == AF_INET6) &&
            ntohs(place.ipv4.sin_port) == port && i != NETWORK_DNS) {
            return true;
        }
    }
    return false;
}

static int open_host_port(struct ports *ports, struct port_link link, struct error *err)
{
    const struct door *same = find_door(ports, DOOR_HOST_PORT, link.inner);
    int r = same && same->link.outer == link.outer ? 0 : open_door(ports, DOOR_HOST_PORT, link);
    if (r == -EADDRINUSE) {
        error_fill(err, r, false, "cannot bring in the host's port %u (%s): inside, port %u is %s",
                   link.outer, link.origin, link.inner,
                   same ? "given to another of the host's" : "ringfort's own");
        return error_remedy(err, "choose another port inside, as %u:PORT", link.outer);
    }
    return r < 0 ? error_cause(err, r, "cannot listen on port %u inside (%s)", link.inner,
                               link.origin)
                 : 0;
}

static size_t count_published(const struct ports *ports)
{
    size_t count = 0;
    list_each (door, ports->doors) {
        count += (*door)->kind == DOOR_PUBLISHED;
    }
    return count;
}

static int open_published(struct ports *ports, struct port_link link, struct error *err)
{
    const struct door *same = find_door(ports, DOOR_PUBLISHED, link.outer);
    if (same && same->link.inner == link.inner) {
        return 0;
    }
    /* Besides being of no use, it could lead a connection round in a circle. */
    bool is_hosts = find_door(ports, DOOR_HOST_PORT, link.inner);
    if (is_hosts || is_gateways(ports, link.inner)) {
        error_fill(err, -EINVAL, false, "cannot publish port %u (%s): inside, it is %s", link.inner,
                   link.origin, is_hosts ? "a port of the host's" : "ringfort's own");
        return error_remedy(err, "run the server on another port");
    }
    if (count_published(ports) >= POLICY_PORTS_MAX) {
        return error_set(err, -E2BIG, "more than %zu published ports", POLICY_PORTS_MAX);
    }
    int r = open_door(ports, DOOR_PUBLISHED, link);
    if (r < 0) {
        const char *why = r == -EADDRINUSE ? "is in use"
                          : r == -EACCES   ? "is one that only root may open"
                                           : "cannot be opened";
        error_fill(err, r, r != -EADDRINUSE && r != -EACCES,
                   "cannot publish port %u (%s): the host's port %u %s", link.inner, link.origin,
                   link.outer, why);
        return error_remedy(err, "%schoose another on the host, as in %u:%u",
                            r == -EADDRINUSE ? "stop what listens there, or " : "",
                            link.outer < IPPORT_RESERVED ? link.outer + 8000U : link.outer ^ 1U,
                            link.inner);
    }
    return 0;
}

/* For `ringfort ps`. */
static void record_published(const struct ports *ports)
{
    json_t *published = json_array();
    list_each (door, ports->doors) {
        if ((*door)->kind == DOOR_PUBLISHED) {
            json_array_append_new(published, json_pack("{si si}", "host", (*door)->link.outer,
                                                       "inside", (*door)->link.inner));
        }
    }
    json_object_set_new(ports->run->record, "published", published);
    best_effort(store_write_run(ports->run->workspace.lock_fd, ports->run->record));
}

int ports_publish(struct ports *ports, struct port_link link, struct error *err)
{
    if (open_published(ports, link, err) < 0) {
        return error_code(err);
    }
    record_published(ports);
    return 0;
}

static void on_restore_due(evutil_socket_t fd, short what, void *run)
{
    (void)fd;
    (void)what;
    sockets_restore(run);
}

static void open_sockets(struct ports *ports)
{
    list_each (named, ports->run->sockets) {
        struct door *door =
            add_door(ports, DOOR_SOCKET, (struct port_link){.origin = named->grant.origin});
        door->path = named->grant.real;
        door_listen(door, take_fd(&named->listener));
        if (named->grant.folder_shown && !ports->restorer) {
            ports->restorer =
                event_new(ports->carrier.events, -1, EV_PERSIST, on_restore_due, ports->run);
            event_add(ports->restorer, &(struct timeval){.tv_usec = RESTORE_US});
        }
    }
}

int ports_open(struct ports *ports, struct event_base *events, struct error *err)
{
    struct run *run = ports->run;
    ports->carrier = (struct carrier){events, run->sandbox.network, run->spec.landlock_abi,
                                      on_failure, .owner = ports};
    open_sockets(ports);
    list_each (link, run->policy.host_ports) {
        if (open_host_port(ports, *link, err) < 0) {
            return error_code(err);
        }
    }
    list_each (link, run->policy.published) {
        if (ports_publish(ports, *link, err) < 0) {
            return error_code(err);
        }
    }
    list_each (door, ports->doors) {
        if ((*door)->kind == DOOR_PUBLISHED) {
            notify(run->context->notifier, "localhost:%u leads to port %u inside",
                   (*door)->link.outer, (*door)->link.inner);
        }
    }
    return 0;
}

static bool has_door(const struct policy *policy, const struct door *door)
{
    bool found = false;
    if (door->kind == DOOR_SOCKET) {
        list_each (rule, policy->sockets) {
            found |= str_equal(rule->path, door->path);
        }
        return found;
    }
    const struct port_links *links =
        door->kind == DOOR_PUBLISHED ? &policy->published : &policy->host_ports;
    list_each (link, *links) {
        found |= link->outer == door->link.outer;
    }
    return found;
}

void ports_withdraw(struct ports *ports, const struct policy *bounds, struct strings *withdrawn)
{
    list_each (door, ports->doors) {
        if ((*door)->listener_count > 0 && !has_door(bounds, *door)) {
            strings_add(ports->run->context->arena, withdrawn, (*door)->link.origin);
            door_clear(*door);
            best_effort(ports->carrier.pid > 0 && kill(ports->carrier.pid, SIGKILL));
        }
    }
}

void ports_clear(struct ports *ports)
{
    list_each (door, ports->doors) {
        door_admit_waiting(*door);
        door_clear(*door);
    }
    carrier_finish(&ports->carrier);
    if (ports->restorer) {
        event_free(ports->restorer);
    }
}
