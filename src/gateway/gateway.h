/* The state of the gateway process, and the parts that serve all of it. */
#pragma once

#include "lib/base/map.h"
#include "lib/base/message.h"
#include "lib/io/loop.h"
#include "proto/gateway.h"

#include <openssl/ssl.h>

/* What is kept for an allowed host. */
struct site {
    const char *name;
    uint32_t address; /* its synthetic one, in host byte order; zero until it is looked up */
    X509 *certificate;
    int64_t certified_ms;
    SSL_SESSION *resumable;
    uint16_t resumable_port;
    /* Where it last asked for a client certificate. A resumed session is not asked again. */
    uint16_t asking_port;
    bool serves_anonymously; /* it has served a request there all the same */
    LIST_HEAD(, upstream_pool) pools;
};

/* By place among the policy's keys. */
struct key {
    struct buf value;
    struct buf previous; /* still masked, since answers to it may be under way */
};

/* The machines that call a managed gateway, by the first byte of their tokens' digests. */
struct team_machines {
    LIST_HEAD(, team_machine) buckets[UINT8_MAX + 1];
    size_t count;
    size_t unknown_tokens;  /* checks under way of tokens that were never good */
    size_t unknown_records; /* in this second */
};

struct own_refs {
    struct arena arena;
    struct map lines; /* as GATEWAY_MADE_REF has them */
    size_t bytes;
};

struct gateway {
    bool managed; /* it serves a team's machines, not one sandbox */
    bool as_srt;  /* it refuses in the words that sandbox-runtime's callers look for */
    struct arena arena;
    struct loop loop;
    bool finishing; /* the command has ended */
    bool closing;   /* and no more turns will be taken */

    struct arena rules_arena;
    struct policy policy;
    bool names_programs;
    struct key keys[POLICY_KEYS_MAX];
    struct key aws;            /* for all the bindings that sign */
    struct buf custom_headers; /* as in the file of GATEWAY_HEADERS */
    struct arena secrets_arena;
    struct strings secrets; /* every key's forms, for masking */

    struct authority *authority;
    struct roots *roots;
    SSL_CTX *downstream_tls;
    SSL_CTX *upstream_tls;
    SSL_CTX *relay_tls; /* toward the team's gateway; made at first need */
    char token[MACHINE_TOKEN_MAX + 1];
    struct team_machines machines;
    struct own_refs own_refs;

    LIST_OF(struct site *) sites;
    struct map sites_by_name;
    struct map sites_by_address;

    size_t limit;        /* on sessions, and on streams */
    size_t sockets_left; /* for sessions and upstreams together; surplus sessions do not count */
    LIST_HEAD(, downstream_session) sessions;
    size_t session_count;
    size_t surplus_count;
    LIST_HEAD(, stream) streams;
    size_t stream_count;
    uint64_t streams_begun;
    LIST_HEAD(, stream) gatherers; /* those that hold or await memory for a long body */
    size_t filtered_bytes;         /* that the filters of answers hold back */
    LIST_HEAD(, upstream) upstreams;
    size_t idle_count;

    TAILQ_HEAD(, upstream) undialled;
    struct dial_slot {
        bool busy;
        struct upstream *upstream; /* NULL once nobody waits for the answer */
    } dials[DIALS_IN_FLIGHT_MAX];

    LIST_HEAD(, ticket) tickets;
    size_t ticket_count;
    uint32_t next_ticket;

    STAILQ_HEAD(, caller_waiter) caller_waiters;
    size_t caller_waiter_count;
    struct buf caller_lookups;

    struct buf records;
    bool records_urgent;
    struct event *records_timer;
    struct hostname last_asked;
    uint16_t last_asked_type;
    struct forwarded_query *forwarded; /* QUERIES_IN_FLIGHT_MAX of them, made at first need */
};

/* reports.c: what goes to the supervisor. If it cannot be sent, the gateway exits. */
void report_send(enum gateway_message type, struct span body);
/* Decisions go in batches; a refusal goes at the end of this turn. */
void records_add(struct gateway *gateway, const struct record *record);
void records_flush(struct gateway *gateway);
/* Sends what should not wait for another turn. */
void reports_flush_urgent(struct gateway *gateway);

/* control_channel.c: what comes from the supervisor. */
/* Replaces the rules with those in the file. */
MUST_CHECK int control_channel_read_rules(struct gateway *gateway, int fd, struct error *err);
/* Waits for the keys. */
MUST_CHECK int control_channel_await_start(struct gateway *gateway, struct error *err);
void control_channel_serve(struct gateway *gateway);

/* downstream/dns_stub.c */
MUST_CHECK bool stub_take_answer(struct gateway *gateway, struct message *message);

/* sites.c. These fail only when there are too many. */
struct site *site_get(struct gateway *gateway, const char *name);
/* In host byte order, or zero. */
uint32_t site_address(struct gateway *gateway, const char *name);
/* The name that was given this synthetic address; else the address itself, as text. */
struct hostname site_name_of(const struct gateway *gateway, struct address address);

/* tickets.c: a wait for the supervisor's word. */
struct ticket {
    struct gateway *gateway; /* NULL unless it is open */
    uint32_t id;
    /* The ticket is closed by then. With status zero, the time ran out. */
    void (*answered)(void *owner, unsigned status, const char *text);
    void *owner;
    struct event *timer;
    LIST_ENTRY(ticket) link;
};

/* Fails if too many are open. */
MUST_CHECK bool ticket_open(struct gateway *gateway, struct ticket *ticket, int seconds);
/* Tells the supervisor that nobody waits any more. Accepts one that is not open. */
void ticket_close(struct ticket *ticket);
MUST_CHECK bool tickets_take_answer(struct gateway *gateway, struct message *message);

/* caller_lookups.c: asks the supervisor which program holds a socket. */
struct caller_waiter {
    /* `caller` is strings, as GATEWAY_CALLERS has them. Set this to NULL to lose interest. */
    void (*answered)(void *owner, struct span caller);
    void *owner;
    STAILQ_ENTRY(caller_waiter) link;
};

/* The result is the gateway's, and is freed once it has been answered. */
NOT_NULL struct caller_waiter *caller_lookup_start(struct gateway *gateway,
                                                   struct caller_query query,
                                                   void (*answered)(void *, struct span),
                                                   void *owner);
MUST_CHECK bool caller_lookups_take_answers(struct gateway *gateway, struct message *message);
void caller_lookups_flush(struct gateway *gateway);
/* Answers all that are open with nobody. */
void caller_lookups_give_up(struct gateway *gateway);

/* machine_auth.c: once a second, at a managed gateway. */
void machine_auth_tick(struct gateway *gateway);
/* Once there are no streams. */
void machine_auth_forget_all(struct gateway *gateway);

/* own_refs.c */
MUST_CHECK bool own_refs_take_file(struct gateway *gateway, struct message *message);

/* confine.c */
MUST_CHECK int gateway_confine(struct error *err);
