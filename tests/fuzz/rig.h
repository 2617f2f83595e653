/* A real gateway in this process. The rig is its supervisor, and a peer is the other end of one of
 * its connections: a client in the sandbox, or a host. All are joined by socket pairs. */
#pragma once

#include "fuzz.h"

#include "gateway/gateway.h"

#include <nghttp2/nghttp2.h>

#define RIG_CLIENTS 4
#define RIG_PEERS 10
#define RIG_RULE_SETS 3
#define RIG_KEYED_HOST "keyed.test"
#define RIG_KEY_START "Zq7/w+"
#define RIG_KEY_END "Xv93kPj"
#define RIG_KEY RIG_KEY_START RIG_KEY_END
#define RIG_PLACEHOLDER "stand-in"
/* The keyed host is signed for too. The session token is RIG_KEY, since it may go only there. */
#define RIG_AWS_ID "made-up-id"
#define RIG_AWS_SECRET RIG_KEY_END RIG_KEY_START
#define RIG_AWS_PLACEHOLDER "stand-in-id"

/* TLS is left out, since a handshake takes as long as many whole inputs. In its place each side
 * that would begin one sends one of these, to choose or offer a protocol, and a host answers so. */
#define HELLO_HTTP1 "\0261"
#define HELLO_HTTP2 "\0262"

enum speech {
    SPEECH_UNKNOWN,
    SPEECH_HTTP1,
    SPEECH_HTTP2,
    SPEECH_RAW,
};

struct peer {
    int fd;
    bool is_host;
    bool stalled; /* it does not read */
    struct hostname host;
    uint16_t port;
    struct buf said;
    struct buf heard;

    /* What witness.c makes of `heard`. */
    size_t understood;
    bool secure;
    enum speech speech;
    bool upgraded;
    unsigned rule_sets; /* a bit for each that was in force since it had last heard everything */
    struct buf block;   /* of HTTP/2 fields */
    nghttp2_hd_inflater *inflater;
    LIST_OF(struct witnessed) streams;
};

/* How the supervisor behaves, and the hosts that it dials. */
enum manner {
    MANNER_DIALS_WAIT = 1 << 0,
    MANNER_DIALS_FAIL = 1 << 1,
    MANNER_CALLERS_WAIT = 1 << 2,
    MANNER_CALLER_IS_GIT = 1 << 3,
    MANNER_HOSTS_SPEAK_HTTP2 = 1 << 4,
    MANNER_HOSTS_ARE_SILENT = 1 << 5, /* to a hello */
};

struct rig {
    struct arena arena;
    struct gateway gateway;
    int control_fd;
    int strays_fd;
    size_t open_fds; /* before it began */
    unsigned manner;
    unsigned rule_set;
    unsigned rule_set_sent;
    bool git_has_called;
    size_t caller_lookups;
    struct buf dials; /* unanswered, as their messages' bodies */
    uint32_t last_ticket;
    LIST_OF(struct record) records;
    struct strings arrivals; /* what hosts have heard, which the log must tell of */
    struct peer peers[RIG_PEERS];
    size_t host_count;
};

/* rig.c */
void rig_init(struct rig *rig);
/* Ends the gateway as a finished run does, and checks that it leaves nothing behind. */
void rig_clear(struct rig *rig);
/* Lets everybody act until nobody has more to do. */
void rig_settle(struct rig *rig);
/* With a NULL host, to the proxy's port. */
void rig_connect(struct rig *rig, struct peer *client, const char *host, uint16_t port);
void rig_send_rules(struct rig *rig, unsigned rule_set);
void rig_answer_ticket(struct rig *rig, uint16_t status);
/* Makes one of the gateway's timers run out now. Returns whether there was any. */
bool rig_expire_timer(struct rig *rig, size_t which);
const struct policy *rig_policy(unsigned rule_set);
void peer_say(struct peer *peer, struct span bytes);

/* witness.c: checks what a peer has heard since the last call. */
void witness_peer(struct rig *rig, struct peer *peer);
/* Checks that all that reached a host is in the log. */
void witness_log(const struct rig *rig);

/* stand_ins.c: what the gateway's next accept gives. */
void stand_in_connection(int fd, struct sockaddr_in dialled);

/* Whether TCP fails to deliver from now on, and for how long the machine has just slept. */
void stand_in_network(bool lossy, time_t seconds_asleep);
