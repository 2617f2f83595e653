/* The state of the gateway process, and the parts that act on it. */
#pragma once

#include "gateway/protocol.h"
#include "policy/judge.h"

#include <event2/event.h>
#include <openssl/ssl.h>
#include <sys/queue.h>

struct key {
    const struct key_binding *binding;
    const char *value;
};

/* An allowed name that was looked up. Its place in `sites` gives its synthetic address. */
struct site {
    const char *name;
    X509 *certificate;
    int64_t certified_ms;
    SSL_SESSION *resumable;
    uint16_t resumable_port;
    LIST_HEAD(, upstream) idle;
};

struct gateway {
    struct arena arena;
    struct event_base *events;
    struct policy policy;
    LIST_OF(struct key) keys;
    LIST_OF(struct site *) sites;
    struct authority *authority;
    struct roots *roots;
    SSL_CTX *inner_tls;
    SSL_CTX *outer_tls;

    LIST_HEAD(, session) sessions;
    size_t session_count;
    size_t session_limit;
    size_t idle_count;

    TAILQ_HEAD(, upstream) waiting; /* for their turn to be dialled */
    struct dial_slot {
        bool busy;
        struct upstream *upstream; /* NULL once nobody waits for the answer */
    } dials[DIALS_IN_FLIGHT_MAX];

    struct buf records;
    struct event *records_timer;
    struct hostname last_asked;
    uint16_t last_asked_type;
};

/* records.c: decisions go to the supervisor in batches; a refusal goes at once. */
void records_add(struct gateway *gateway, const struct record *record);
void records_flush(struct gateway *gateway);

/* stub.c: answers the queries that are waiting. */
void stub_serve(struct gateway *gateway);
/* The name that was given this synthetic address, or NULL. */
struct site *stub_find_site(const struct gateway *gateway, uint32_t address);

/* strays.c: records the packets that the sandbox's firewall refused. */
void strays_serve(struct gateway *gateway);

/* session.c: takes the connections that are waiting. */
void sessions_accept(struct gateway *gateway);
void sessions_close_all(struct gateway *gateway);

/* confine.c */
MUST_CHECK int gateway_confine(struct error *err);
