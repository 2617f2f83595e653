/* One request and its answer, or one tunnel, whichever protocol carries either side. The client's
 * connection owns it; a connection to the host borrows it. Everything is judged here, so a rule
 * means the same for HTTP/1.1, HTTP/2, the proxy listener and plain TCP. */
#pragma once

#include "gateway/flow.h"
#include "gateway/gateway.h"
#include "lib/message/message.h"

#define STATUS_CONTINUE 100
#define STATUS_SWITCHING 101 /* from here on, both flows are raw bytes */
#define STATUS_NO_CONTENT 204
#define STATUS_BAD_GATEWAY 502

struct destination {
    struct hostname host; /* "" at the proxy listener or a managed gateway: each request names it */
    uint16_t port;
    bool secure;
};

/* What a connection from the sandbox gives to each of its streams. */
struct downstream {
    struct gateway *gateway;
    struct loop_task *task;
    struct destination to;
    struct strings caller; /* as struct access_request has it */
    bool speaks_http2;
    bool surplus; /* it came past the limit, and is there only to be told so */
};

enum stream_kind {
    STREAM_HTTP,
    STREAM_WEBSOCKET,
    STREAM_TUNNEL,
};

enum stream_state {
    STREAM_DONE, /* answered by the gateway, or the host has done its part */
    STREAM_HELD,
    STREAM_AUTHENTICATING, /* at a managed gateway, while its token is checked */
    STREAM_LOCAL,          /* a question to policy.local */
    STREAM_READING,        /* its message must arrive before it can be judged */
    STREAM_FORWARDED,
};

/* Without what frames it or belongs to one connection. */
struct stream_head {
    struct buf fields; /* lines, as http_add_field writes them */
    enum framing framing;
    uint64_t length;
};

/* See gather.c. */
struct gathering {
    void (*arrived)(struct stream *stream); /* NULL unless it is under way */
    struct loop_task task;
    size_t limit;
    size_t reserved; /* of the memory that all streams share */
    bool listed;     /* among the gateway's `gatherers` */
    LIST_ENTRY(stream) link;
    struct event *timer;
    size_t timed_len; /* of the body, when the timer was last set */
};

struct stream {
    struct gateway *gateway;
    const struct downstream *client;
    struct destination to;
    enum stream_kind kind;
    enum stream_state state;
    LIST_ENTRY(stream) link;

    char method[METHOD_MAX + 1]; /* "" for a tunnel, or if the head could not be parsed */
    struct buf path;             /* canonical */
    struct buf query;            /* with its '?' */
    struct buf other_methods;    /* strings: what the server may act on instead */
    bool had_dot_segments;       /* in the path as the client wrote it */
    struct stream_head request;
    bool takes_trailers;
    struct body_flow upload;

    bool continued;  /* the host has said 100, and the client has yet to hear it */
    unsigned status; /* zero until there is an answer */
    struct buf phrase;
    struct stream_head response;
    struct body_flow download;
    bool broken; /* the answer has begun and will not end; the client must see an error */
    /* Only TLS's close_notify shows that the answer is whole (RFC 9112 section 9.8). */
    bool ends_with_tls;
    bool unconfirmed; /* and none came */

    bool relayed; /* it has a managed key, and so goes by way of the team's gateway */
    struct team_machine *machine; /* at that gateway, the machine that sent it */
    LIST_ENTRY(stream) machine_link;

    uint32_t rule;
    bool recorded;
    uint64_t serial; /* in the order of arrival */
    unsigned retries;
    struct ticket ticket;
    struct gathering gathering;
    struct judged_message *message; /* NULL unless a rule names the operations on its route */
    struct signing *signing;        /* NULL unless a gateway signs it */
    struct upstream_pool *pool;     /* while it waits there for a connection */
    struct upstream *upstream;      /* while it has one */
    TAILQ_ENTRY(stream) waiting;
};

/* An answer of the gateway's own. */
struct gateway_refusal {
    unsigned status;
    const char *error; /* for programs: policy_denied, bad_request... */
    const char *reason;
    const char *next_step;
    bool names_missing_rule;
    bool judged; /* by the policy, as `decision` says */
    struct decision decision;
    const char *unlisted_address;
};

/* The client's side. Each of these judges the stream and sends it on its way or answers it. */
NOT_NULL struct stream *stream_open(const struct downstream *client, const struct http_head *head);
NOT_NULL struct stream *stream_open_tunnel(const struct downstream *client);
/* For a head that could not be parsed. */
NOT_NULL struct stream *stream_open_malformed(const struct downstream *client, int code,
                                              const char *problem);
void stream_free(struct stream *stream);
/* RFC 9110 section 9.2.1: its method is safe, and no field overrides that. */
bool stream_only_reads(const struct stream *stream);
/* RFC 9112 section 6.3. */
bool stream_answer_has_body(const struct stream *stream);
/* Whether the client can be told `response.length`. */
bool stream_answer_is_sized(const struct stream *stream);

/* Sends it on its way, holds it or refuses it. */
void stream_judge(struct stream *stream);
/* After the rules have changed. */
void streams_judge_again(struct gateway *gateway);
/* Whether a call that was refused so is held for a person instead. */
bool decision_is_asked(const struct policy *policy, struct decision decision);

/* The host's side. */
/* Takes an answer's head, interim or final. If it cannot be passed on, this fails the stream. */
void stream_take_answer(struct stream *stream, const struct http_head *head);
/* The host's side has let go of it, with the answer complete. */
void stream_finish(struct stream *stream);
/* What the host did with a request that it has not answered. */
enum retry_ground {
    RETRY_UNKNOWN,
    RETRY_UNPROCESSED,
    RETRY_SURPLUS, /* unprocessed, by a connection that has served others; this is not counted */
};

/* Likewise, before any answer came. It is sent again if that is safe, and else fails. */
void stream_retry(struct stream *stream, enum retry_ground ground, const char *reason);
/* Whether stream_retry would send it again. */
bool stream_may_retry(const struct stream *stream, enum retry_ground ground);
/* Logs the refusal, and answers with it or, if an answer has begun, breaks that. */
void stream_fail(struct stream *stream, struct gateway_refusal refusal);
/* Answers with JSON, as the gateway. `error` may be NULL. */
void stream_answer(struct stream *stream, unsigned status, const char *error, struct span json);

/* request.c: reads a head into the stream. */
MUST_CHECK bool request_read(struct stream *stream, const struct http_head *head,
                             struct gateway_refusal *out_refusal);
struct access_request request_access(const struct stream *stream);
struct decision request_judge(const struct stream *stream);
/* HOST[:PORT], as the host should hear it. */
void request_add_authority(const struct stream *stream, struct buf *out);
/* Returns whether there was such a field. */
bool request_remove_field(struct stream *stream, const char *name);

/* gather.c: keeps a request's body in `upload.data`, from where it can still be forwarded. */
#define GATHER_BYTES_MAX (64 * MIB)
/* Calls `arrived` in the next task, and then as bytes come, until the stream ends or gather_stop is
 * called. The body is whole once `upload.ended`. Past `limit`, no more of it comes. */
void gather_start(struct stream *stream, size_t limit, void (*arrived)(struct stream *stream));
/* Whether the whole body is known to be longer than the limit. */
bool gather_is_too_long(const struct stream *stream);
/* A whole body without trailers then goes on with a Content-Length. */
void gather_stop(struct stream *stream);
/* Stops, and lets other streams have the body's memory. */
void gather_release(struct stream *stream);

/* messages.c: GRAPHQL, MCP and PUSH rules. */
/* For a stream that request_judge refuses. Returns whether it has been taken over, to be refused or
 * judged again once its message is read. */
MUST_CHECK bool messages_intercept(struct stream *stream);
/* As which its message has been read, if it has. */
enum message_kind messages_kind(const struct stream *stream);
/* For a stream whose message has been read. */
struct decision messages_judge(const struct stream *stream);
/* The operations that the last decision was about, or NULL. */
const char *messages_operations(const struct stream *stream);
/* Returns whether the protocol has a form of its own for the refusal. */
MUST_CHECK bool messages_refuse(const struct stream *stream, const struct gateway_refusal *refusal,
                                json_t *details, struct message_reply *out_reply);
bool messages_filter_answer(const struct stream *stream);
/* Whether a refusal must wait for the request's end: git hangs on a 200 that comes before. */
bool messages_delay_answer(const struct stream *stream);
/* Once the answer's head is in the stream. */
void messages_take_answer(struct stream *stream);
void messages_free(struct stream *stream);

/* refusal.c */
struct gateway_refusal refusal_of_decision(struct decision decision);
struct gateway_refusal refusal_of_malformed(unsigned status, const char *reason);
struct gateway_refusal refusal_of_upstream(const char *reason);
struct gateway_refusal refusal_of_client_certificate(void);
struct gateway_refusal refusal_of_dial(const struct dial_reply *reply);
struct gateway_refusal refusal_of_overload(void);
/* `what` is the body, as a sentence would name it. */
struct gateway_refusal refusal_of_length(const char *what, size_t limit, struct buf *out_reason);
void refusal_write(const struct gateway_refusal *refusal, const struct stream *stream,
                   struct message_reply *out_reply);
/* With no refusal, logs the stream as allowed, once. */
void stream_record(struct stream *stream, const struct gateway_refusal *refusal);
NOT_NULL const char *status_phrase(unsigned status);

/* own_refs.c: for a push. */
/* Puts OPERATION_OWN before each ref that a sandbox has made in the stream's repository. */
void own_refs_mark(const struct stream *stream, struct arena *arena, struct strings *operations);
/* `context` is the stream. */
void own_refs_add(void *context, const char *ref);

/* custom_headers.c */
/* Takes the fields that have a placeholder out of the request, and gives them with their values. */
void custom_headers_take(struct stream *stream, struct buf *out_fields);
void custom_headers_add_secrets(struct gateway *gateway);

/* credentials.c */
void credentials_set(struct gateway *gateway, size_t index, struct span value);
void credentials_clear(struct gateway *gateway);
/* Whether the binding covers `access`, also with each method that the stream names in its place. */
bool credentials_cover(const struct key_binding *binding, const struct stream *stream,
                       struct access_request access);
/* Puts keys in their placeholders' places, and takes other credentials out. Fails if a managed key
 * is involved, and the request cannot go on. */
MUST_CHECK bool credentials_apply(struct stream *stream, struct gateway_refusal *out_refusal);

/* machine_auth.c: at a managed gateway. These accept a stream that has no machine. */
/* Judges the stream once its token is known to be good, and else refuses it. */
void machine_auth_admit(struct stream *stream, const struct http_head *head);
void machine_auth_release(struct stream *stream);
/* Unknown tokens get only so much of the log. */
bool machine_auth_may_record(struct stream *stream);
/* NULL unless the token has been good. */
const char *team_machine_name(const struct team_machine *machine);
bool team_machine_is_good(const struct team_machine *machine);
/* The same for as long as its token is, and zero for none. */
uint64_t team_machine_id(const struct team_machine *machine);

/* local.c: takes a request to policy.local. */
void local_serve(struct stream *stream);
