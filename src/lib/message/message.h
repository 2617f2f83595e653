/* What the gateway asks of a protocol whose messages it judges: GraphQL, MCP and git's push. Each
 * is one `struct message_format` of functions that do no I/O, on bytes that a sandbox wrote. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/buf.h"

#include <jansson.h>

#define MESSAGE_OPERATIONS_MAX 10000
#define MESSAGE_NAME_MAX 1024 /* bytes in an operation's name */

/* The spans last for one call. The gateway refuses a WebSocket, a method override, any
 * Content-Encoding, and trailers after a whole body. */
struct message_request {
    const char *method;
    struct span path;                                     /* canonical */
    struct span query;                                    /* without its '?' */
    struct span fields;                                   /* lines, as http_add_field writes them */
    struct span body;                                     /* from its first byte */
    bool whole;                                           /* the body ends there */
    bool (*allows)(void *context, const char *operation); /* the verdict on one; may be NULL */
    void *context;
};

/* Zero at first, and kept from call to call. All that it points to is static or in the arena. */
struct message_reading {
    struct strings operations; /* each must be allowed; none for a protocol's own message */
    const char *problem;       /* why it cannot be judged */
    bool filters_answer;
    void *detail; /* the format's own: where to go on reading, or what a refusal must echo */
};

struct message_refusal {
    unsigned status;       /* what plain HTTP would answer */
    const char *text;      /* one line for a person, with the cause and the next step */
    const char *operation; /* those that the policy refused, parted by spaces, or NULL */
    json_t *details;       /* the gateway's usual JSON refusal, borrowed */
    bool (*allows)(void *context, const char *operation); /* the verdict on any other */
    void *context;
};

struct message_reply {
    unsigned status;
    const char *content_type;
    struct buf body;
};

/* One answer on its way through a format's `filter`. */
struct message_filter {
    const struct message_reading *reading;
    unsigned status;
    struct span fields; /* of the answer, which is not compressed */
    bool (*shows)(void *context, const char *operation); /* it is allowed, or would be asked for */
    void (*made)(void *context, const char *ref); /* the host has accepted a push's new ref */
    void *context;
    struct buf held; /* the format's own, for what it cannot pass on yet; it must limit that */
    size_t scanned;  /* also its own */
};

struct message_format {
    const char *name; /* as it stands in a sentence */
    size_t body_max;  /* a whole number of MiB: what `read` may need, beyond which it is refused */
    /* `read` is called as bytes arrive, and what follows its verdict streams to the host. Otherwise
     * it is called once, with the whole body. */
    bool reads_start;
    /* Returns 0, -EAGAIN for more of a body that is not whole, -EBADMSG with `problem` set, or
     * -ENOMSG if it is some other request on the same path, to be judged as such. */
    int (*read)(struct arena *arena, const struct message_request *request,
                struct message_reading *reading);
    /* Writes the refusal in the protocol's own form, or returns false to leave it to plain HTTP.
     * `reading` is as far as `read` got, and is zero if that was never called. */
    bool (*refuse)(const struct message_reading *reading, const struct message_refusal *refusal,
                   struct message_reply *out_reply);
    /* Where `filters_answer` is set: replaces each piece of the answer with what may pass. Returns
     * NULL, or why the answer must be broken off. */
    const char *(*filter)(struct message_filter *filter, struct buf *piece, bool last);
};

/* Sets `problem` and returns -EBADMSG. */
MUST_CHECK static inline int message_refuse(struct message_reading *reading, const char *problem)
{
    reading->problem = problem;
    return -EBADMSG;
}

/* How many fields have this name, and the last one's value. */
size_t message_find_field(struct span fields, const char *name, struct span *out_value);
/* Whether there is one Content-Type, and it is `type`, with no parameter but charset=utf-8. */
bool message_has_type(struct span fields, const char *type);
