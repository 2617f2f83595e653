/* Looks names up as any program on the host would, without stalling the event loop. */
#pragma once

#include "policy/address.h"
#include "policy/hostname.h"

#include <event2/event.h>

#define RESOLVER_ADDRESSES_MAX 16
#define RESOLVER_SLOTS 128

struct answer {
    int error; /* getaddrinfo's */
    size_t count;
    struct address addresses[RESOLVER_ADDRESSES_MAX];
};

struct lookup {
    struct resolver *resolver;
    struct hostname name;
    struct answer answer;
    int64_t good_until_ms;
    pid_t helper; /* while it is under way */
    int fd;
    struct event *readable;
};

struct resolver {
    struct event_base *events;
    void (*answered)(void *owner, const char *name, const struct answer *answer);
    void *owner;
    struct lookup *lookups; /* RESOLVER_SLOTS of them, made at first need */
};

/* `answered` is called once for all who have asked about a name, perhaps before this returns. */
void resolver_ask(struct resolver *resolver, const struct hostname *name);
void resolver_clear(struct resolver *resolver);
