/* All that passes between the supervisor and the gateway. */
#pragma once

#include "lib/base/buf.h"
#include "lib/policy/hostname.h"
#include "lib/policy/judge.h"

/* The gateway's descriptors when it starts as "ringfort-gateway serve". As "ringfort-gateway
 * manage" it has no DNS and no dropped packets, and in place of the CA a file with its own key and
 * chain. */
enum gateway_fd {
    GATEWAY_FD_CONTROL = 3,
    GATEWAY_FD_DNS,
    GATEWAY_FD_LISTENER,
    GATEWAY_FD_DROPPED, /* packets that the sandbox's firewall refused */
    GATEWAY_FD_RULES,   /* a policy file */
    GATEWAY_FD_CA,      /* the folder with CA_FILE */
    GATEWAY_FD_COUNT,
};

/* What the agent has in place of the value of each header of GATEWAY_HEADERS. */
#define HEADER_PLACEHOLDER "ringfort-placeholder-header"
#define HEADERS_FILE_MAX (64 * KIB)

/* What "ringfort-gateway prepare" keeps in the folder that it is given. */
#define CA_FILE "authority.pem"   /* key and certificate; never inside a sandbox */
#define CA_PUBLIC_FOLDER "public" /* holds the next three */
#define CA_CERTIFICATE_FILE "ca.pem"
#define CA_BUNDLE_FILE "bundle.pem" /* the system's roots and ours */
#define CA_HASHED_FOLDER "certs"    /* the system's hashed folder and ours */

/* In the state folder. Once it is this long, no more refs become the sandboxes' own. */
#define OWN_REFS_FILE "own-refs"
#define OWN_REFS_BYTES_MAX (8 * MIB)

/* The gateway has no more than this many dials unanswered. */
#define DIALS_IN_FLIGHT_MAX 128

/* Nor more than this many DNS queries. */
#define QUERIES_IN_FLIGHT_MAX 32
#define DNS_ANSWER_MAX 4096

/* Nor more than this many held calls and questions. */
#define TICKETS_MAX 1024
#define HOLD_SECONDS 120
#define ANSWER_TEXT_MAX (16 * MIB)
#define LOCAL_HOST "policy.local"

/* A machine shows its token to the team's gateway in this field of each request, as a Bearer. */
#define MACHINE_TOKEN_FIELD "proxy-authorization"
#define MACHINE_TOKEN_MAX 256
#define MACHINE_LABEL_MAX 200
#define INTROSPECTION_SECONDS 5

/* The status in the answer to GATEWAY_INTROSPECT. */
enum introspection_verdict {
    INTROSPECTION_GOOD = 200, /* the text names the machine */
    INTROSPECTION_REFUSED = 403,
    INTROSPECTION_UNCHECKED = 503,
};

/* RFC 6750 section 2.1, and no longer than MACHINE_TOKEN_MAX. */
bool machine_token_is_valid(struct span token);

enum gateway_message {
    /* To the gateway. */
    GATEWAY_KEY = 1,  /* be32 place among the rules' keys, the key as a string; again if renewed */
    GATEWAY_START,    /* be32 first ticket, zero for a run's first gateway; all keys are sent */
    GATEWAY_DIALLED,  /* struct dial_reply, and a connected socket if that worked */
    GATEWAY_CALLERS,  /* for each query in turn: strings, and then an empty one */
    GATEWAY_RULES,    /* a policy file, with the same keys as before */
    GATEWAY_ANSWER,   /* be32 ticket, be16 status, and a file with the text */
    GATEWAY_FINISH,   /* nothing; hand in the last records and exit */
    GATEWAY_TOKEN,    /* before the start: a file with the machine's, for the team's gateway */
    GATEWAY_HEADERS,  /* before the keys: a file of be16 ports with hosts, a port 0, and fields */
    GATEWAY_QUERIED,  /* u8 id, and the DNS's packet as it came; none if the query failed */
    GATEWAY_OWN_REFS, /* before the start: a file with the lines of GATEWAY_MADE_REF so far */
    /* To the supervisor. */
    GATEWAY_DIAL,           /* be32 id, be16 port, the host as a string */
    GATEWAY_RECORDS,        /* any number of records, as record_encode writes them */
    GATEWAY_CALLER_QUERIES, /* any number of them, as caller_query_encode writes them */
    GATEWAY_RULES_TAKEN, /* nothing; later records count their rules in the newest GATEWAY_RULES */
    GATEWAY_QUESTION,    /* be32 ticket, and what question_encode writes */
    GATEWAY_LEFT,        /* be32 ticket, which needs no answer any more */
    GATEWAY_INTROSPECT,  /* be32 ticket, a token as a string: whose is it? Managed gateways only */
    GATEWAY_QUERY,       /* u8 id, be16 type of DNS record, the name as a string */
    GATEWAY_MADE_REF,    /* a line: the repository in which a push has made a ref, and the ref */
    GATEWAY_MESSAGE_COUNT,
};

/* Whose is this socket in the sandbox? The answer is the executable, and with `ancestors` those
 * of its ancestors and the links by which the rules name any of these. It is empty if nobody could
 * be found. */
struct caller_query {
    bool datagram;
    bool ancestors;
    struct address from;
    struct address to;
    uint16_t from_port;
    uint16_t to_port;
};

#define CALLER_BYTES_MAX (8 * KIB)

void caller_query_encode(const struct caller_query *query, struct buf *out);
MUST_CHECK bool caller_query_decode(struct reader *in, struct caller_query *out_query);

enum dial_outcome {
    DIAL_REFUSED, /* by the policy */
    DIAL_FAILED,
    DIAL_CONNECTED,
};

struct dial_reply {
    uint32_t id;
    enum dial_outcome outcome;
    bool vetted; /* `address` is known: a proxy may have looked the name up itself */
    struct address address;
    char reason[300];
    char unlisted_address[48]; /* the private address that a rule would have to list */
};

enum record_action {
    RECORD_DENY,
    RECORD_ALLOW,
};

enum record_kind {
    RECORD_DNS,
    RECORD_CONNECT,
    RECORD_TLS,
    RECORD_HTTP,
    RECORD_UDP,
    RECORD_PACKET,
    RECORD_UPSTREAM, /* allowed, but the host could not be reached */
    RECORD_KIND_COUNT,
};

/* Longer text is cut. */
#define RECORD_TEXT_MAX 2048

#define RECORD_BYTES_MAX (7 * (size_t)RECORD_TEXT_MAX + 32)

/* One decision. What does not apply is zero, or NULL. */
struct record {
    enum record_action action;
    enum record_kind kind;
    uint32_t rule;
    uint16_t port;
    const char *host;
    const char *method;
    const char *path;
    const char *reason;
    const char *program; /* at a managed gateway, the calling machine */
    bool judged;         /* the policy refused it, for `cause` */
    enum cause cause;
    const char *address;       /* the private one that a rule would have to list */
    uint32_t ticket;           /* the call is held, and so is not refused yet */
    enum message_kind message; /* as which the request was read */
    const char *operation;     /* the names that judge_message gave */
};

void record_encode(const struct record *record, struct buf *out);
/* The strings are borrowed from `in`. */
MUST_CHECK bool record_decode(struct reader *in, struct record *out_record);
