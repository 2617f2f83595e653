/* The supervisor's API. Its clients are the person's own processes: the one that launched the run,
 * its helpers, and other commands, which come through a control socket that no sandbox can see.
 *
 * A request is its type, API_VERSION and a value. One that is answered brings a socket for the
 * answer, so that answers never mix with the events that arrive on the connection itself. */
#pragma once

#include "lib/base/message.h"
#include "lib/base/programs.h"
#include "lib/log/writer.h"
#include "lib/secret/mask.h"
#include "proto/gateway.h"
#include "proto/plan.h"

#define API_VERSION 1
#define API_SOCKET "control" /* in the plan's folder */
#define SUPERVISOR_FD_LAUNCHER 3
#define BROKER_FD_API 3
#define BROKER_FD_SETUP 4

/* Beside each is the struct of its value, and after an arrow that of its answer. */
enum api_message {
    /* Answers. */
    API_DONE = 1,
    API_FAILED, /* a struct error as it is; also on a connection whose version is not ours */

    /* From the launcher alone, in this order. */
    API_PLAN = 32, /* plan */
    API_KEY, /* no version; a be32 place in the plan's keys, and the value. Also later, to renew */
    API_START,  /* the descriptors of launch_keys; API_EVENT_STARTED or API_FAILED follows */
    API_FINISH, /* api_finish; the command has ended, and API_EVENT_ENDED follows */

    /* Not answered. */
    API_CONNECT,   /* a socket, which becomes a helper's connection */
    API_SUBSCRIBE, /* api_subscription */
    API_EXEC,      /* the connection becomes the channel of one more job in the first sandbox */
    API_STOP,      /* asks the command to end, and kills it after a few seconds */
    API_KILL,
    API_SET_RULES, /* api_rules; API_EVENT_RULES_TAKEN follows */
    API_ANSWER,    /* api_answer */
    API_LOG,       /* api_record, of something that the person did */

    /* Answered. */
    API_STATUS,         /* -> api_status */
    API_PUBLISH,        /* api_port */
    API_WITHDRAW,       /* api_rules, whose ports and sockets alone stay open -> api_origins */
    API_RESTORE_MOUNTS, /* the host has replaced a protected path */
    API_OPEN_FOLDER,    /* api_path -> a descriptor; works until the launcher has gone */
    API_BROKER,         /* api_operation, which the approval broker answers -> a text */
    /* -> a socket. API_DONE comes on it once every process inside stands still, or else API_FAILED.
     * They go on when it is closed. */
    API_PAUSE,
    API_ONLY_PAUSE,  /* not answered; the connection may ask for nothing else from now on */
    API_ATTACHMENT,  /* api_attachment, not answered; for the run's events */
    API_MASK,        /* api_masking, with no keys -> api_masking, with placeholders in the text */
    API_STOP_SERVER, /* api_server, not answered; it ends, and is not started again */

    /* Events. Every subscriber gets the last. The broker sends notices and bells, to be passed on.
     */
    API_EVENT_STARTED = 64, /* api_started, and the first sandbox's job channel */
    API_EVENT_NOTICE,       /* api_notice */
    API_EVENT_BELL,         /* api_bell, among the notices */
    API_EVENT_RECORDS,      /* api_records */
    API_EVENT_REFUSED,      /* api_refusal */
    API_EVENT_ASKED,        /* api_question */
    API_EVENT_LEFT,         /* api_answer, with just the ticket, which needs no answer any more */
    API_EVENT_RULES_TAKEN,  /* api_generation */
    API_EVENT_OPERATION,    /* api_operation, and the socket for its answer */
    API_EVENT_ENDED,        /* api_outcome */
    API_EVENT_HELD_CALL,    /* api_server, and the socket of mcp.h's MCP_HOLD */
};

enum api_topic {
    TOPIC_NOTICES = 1,
    TOPIC_RECORDS = 2,
    TOPIC_APPROVALS = 4, /* from API_EVENT_REFUSED to API_EVENT_OPERATION, and held calls */
};

struct api_subscription {
    unsigned topics; /* added to those that the connection has */
};

struct api_started {
    int uncaptured; /* why nftables cannot be used, as a negative errno */
    uid_t owner;    /* of the sandbox's processes if root started us, else -1 */
};

struct api_finish {
    uint8_t marks; /* of enum usage_mark, as the job's channel told them */
};

struct api_attachment {
    bool attached; /* a terminal has come; else it has left */
};

struct api_notice {
    bool alarm; /* to be said even under --quiet */
    const char *text;
};

/* A request is pending. */
struct api_bell {
    bool awaited;     /* something inside waits for the answer */
    const char *host; /* the sandbox's choice */
    bool is_server;   /* `host` is then the name of an MCP server, whose tool is to be called */
};

/* Wherever it occurs, `sandbox` is a place in the plan's list. */
struct api_rules {
    uint8_t sandbox;
    struct policy policy;
};

struct api_generation {
    uint8_t sandbox;
    uint32_t count; /* of the API_SET_RULES so far, all of which are now in force */
};

/* A call that the policy does not allow. Its texts are the sandbox's. */
struct api_refusal {
    uint8_t sandbox;
    struct record record;
};

struct api_question {
    uint8_t sandbox;
    uint32_t ticket;
    struct span question; /* as the gateway encoded it, unread; at a managed one, a token */
};

struct api_answer {
    uint8_t sandbox;
    uint32_t ticket;
    uint16_t status; /* HTTP's */
    struct span text;
};

struct api_record {
    uint8_t sandbox;
    const char *time; /* NULL in API_LOG */
    const char *revision;
    struct log_entry entry;
    const char *name; /* NULL in API_LOG; at a managed gateway, the calling machine's */
};

struct api_records {
    LIST_OF(struct api_record) records;
};

/* The sandbox of an MCP server. */
struct api_server {
    uint8_t sandbox;
    const char *reason;
};

struct api_port {
    uint8_t sandbox;
    struct port_link link;
};

struct api_origins {
    struct strings origins;
};

struct api_path {
    uint8_t sandbox;
    const char *path; /* inside */
};

struct api_masking {
    struct span text;
    struct key_masks keys; /* all the run's; their values are never sent */
};

struct api_status {
    struct port_links published;
};

enum broker_operation {
    BROKER_PUBLISH,
    BROKER_REQUESTS, /* brings the list on disk up to date; someone is looking */
    BROKER_APPROVE,  /* the request's id */
    BROKER_APPROVE_AND_SAVE,
    BROKER_DENY, /* the id, a space and the reason */
    BROKER_RELOAD,
    BROKER_CONFIRM, /* -EINPROGRESS until the latest change is in force */
    BROKER_TEAM,    /* takes what the latest sync brought; answers {team_revision, state, notes} */
};

struct api_operation {
    enum broker_operation operation;
    const char *text;
};

struct api_outcome {
    bool stopped;      /* by us, at a limit */
    int log_failure;   /* a negative errno */
    const char *fault; /* the gateway's latest, or NULL */
    size_t refusal_count;
    LIST_OF(struct tally) tallies;
};

extern const struct schema api_nothing_schema, api_subscription_schema, api_started_schema,
    api_finish_schema, api_notice_schema, api_bell_schema, api_rules_schema, api_generation_schema,
    api_refusal_schema, api_question_schema, api_answer_schema, api_record_schema,
    api_records_schema, api_port_schema, api_origins_schema, api_path_schema, api_status_schema,
    api_operation_schema, api_outcome_schema, api_attachment_schema, api_masking_schema,
    api_server_schema;

/* A struct and its table. */
struct api_value {
    const struct schema *schema;
    void *data;
};

#define API_VALUE(name, ...) ((struct api_value){&name##_schema, &(struct name){__VA_ARGS__}})
#define API_NOTHING ((struct api_value){&api_nothing_schema, &(char){0}})

/* A message, ready to be sent. A long value goes in a file, which is the last descriptor. */
struct api_packet {
    struct buf body;
    int fds[MESSAGE_FDS_MAX];
    size_t fd_count;
    int file;
};

/* The descriptors stay the caller's. api_packet_clear follows, whatever the result. */
MUST_CHECK int api_pack(struct api_value value, const int *fds, size_t fd_count,
                        struct api_packet *out_packet);
void api_packet_clear(struct api_packet *packet);
/* `fd` may be negative. */
MUST_CHECK int api_send(int connection, uint8_t type, struct api_value value, int fd);
/* Fails on another version, too. */
MUST_CHECK bool api_read(struct message *message, struct arena *arena, struct api_value out_value);

/* Sends a request and waits for its answer. Returns the descriptor that came with that, or zero.
 * The other end's own failure comes back as it is; -ESRCH if the run has ended. */
MUST_CHECK int api_call(int connection, enum api_message type, struct api_value value,
                        struct arena *arena, struct api_value out_answer, struct error *err);
/* Answers with `err` if `result` is negative. It never waits. */
void api_reply(int socket_fd, int result, struct api_value value, int fd, const struct error *err);
/* Fills `err` from the body of an API_FAILED. */
int api_read_failure(struct reader *body, struct error *err);
