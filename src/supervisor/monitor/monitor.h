/* Starts the gateway when the sandbox first uses the network, and serves its requests. */
#pragma once

#include "lib/io/outbox.h"
#include "lib/log/writer.h"
#include "supervisor/dial/dialler.h"
#include "supervisor/dial/queries.h"

#define MONITOR_SOCKETS 3 /* the first of enum endpoint_fd */

/* Any but the first may be NULL. They may call the functions below. */
struct monitor_hooks {
    /* Empty if there is none. */
    struct span (*key)(void *owner, const char *env);
    /* The policy does not allow a call, which is being held if the record has a ticket. This and
     * the next return whether anyone will answer. */
    bool (*refused)(void *owner, const struct record *record);
    bool (*asked)(void *owner, uint32_t ticket, struct span question);
    /* A held call or a question needs no answer any more: it went through, or its client is gone.
     */
    void (*left)(void *owner, uint32_t ticket);
    /* The latest rules are in force. */
    void (*rules_taken)(void *owner);
    /* Set at a managed gateway alone. Whose is this token? To be told with monitor_answer. */
    void (*introspect)(void *owner, uint32_t ticket, const char *token);
    void *owner;
};

struct monitor {
    /* Given. */
    const struct spawner *spawner;
    size_t sandbox; /* its place in the plan */
    const struct policy *policy;
    const int *sockets; /* enum endpoint_fd; a managed gateway has just the listener */
    struct log_writer *log;
    int identity_fd; /* for GATEWAY_FD_CA */
    int headers_fd;  /* for GATEWAY_HEADERS, if it is above zero */
    int own_refs_fd; /* likewise for GATEWAY_OWN_REFS */
    struct monitor_hooks hooks;

    struct event_base *events;
    struct dialler dialler;
    struct queries queries;
    int inspector; /* its handle, if it is above zero */
    int inspector_fd;
    struct event *wakers[MONITOR_SOCKETS];
    struct event *messages;
    struct outbox outbox;
    int gateway; /* its handle, or zero */
    int control_fd;
    int complaints_fd;
    unsigned failures;
    bool finishing;

    const struct policy *first;   /* its keys and its range of addresses hold for the whole run */
    const struct policy *judging; /* what the gateway's records count their rules in */
    const struct policy *sent;    /* on its way to the gateway, or NULL */
    uint32_t tickets[TICKETS_MAX];
    size_t ticket_count;
};

void monitor_start(struct monitor *monitor, struct event_base *events);
/* A managed gateway is started at once, and never again. */
static inline bool monitor_is_managed(const struct monitor *monitor)
{
    return monitor->hooks.introspect != NULL;
}

/* Collects the last records and ends the gateway. */
void monitor_finish(struct monitor *monitor);

/* Takes the network rules of a policy that outlives the monitor; keys stay as they were. The
 * gateway judges held calls and open streams again, lets go those that are now allowed, and closes
 * those that no longer are. */
void monitor_set_policy(struct monitor *monitor, const struct policy *policy);
/* That variable has a new value. */
void monitor_renew_key(struct monitor *monitor, const char *env);
/* Refuses a held call now. The gateway does so by itself after HOLD_SECONDS. */
void monitor_release(struct monitor *monitor, uint32_t ticket, const char *reason);
/* Answers a question, at any time until it has left. */
void monitor_answer(struct monitor *monitor, uint32_t ticket, unsigned status, struct span json);

/* reports.c: acts on a message from the gateway. Fails if that breaks the protocol. */
MUST_CHECK bool reports_take(struct monitor *monitor, struct message *message);
/* The gateway is gone, and with it all that it held. */
void reports_forget(struct monitor *monitor);
/* A policy file for the gateway. */
MUST_CHECK int reports_rules_file(const struct monitor *monitor);

/* inspect.c: answers the body of a GATEWAY_CALLER_QUERIES, which holds `count` of them. */
void inspect_callers(struct monitor *monitor, struct span queries, size_t count);
void inspect_close(struct monitor *monitor);

/* own_refs.c. There is no file for a policy that allows no push. */
MUST_CHECK int own_refs_open(const char *state, const struct policy *policy);
MUST_CHECK bool own_refs_store(struct monitor *monitor, struct reader *body);

/* chatter.c: whether this is the refusal of a call that a browser makes for itself. */
bool record_is_chatter(const struct record *record);
