/* The requests of one run: rules that the sandbox has asked for, in words or by being refused.
 * A request's rule never changes, so an id always means what the person read under it. */
#pragma once

#include "lib/prove/draft.h"

#define QUEUE_FILE "requests.json" /* in the sandbox's folder */
#define REQUEST_ID_LEN 8
#define DENIAL_REASON_MAX 500
#define UNFOLDED_WORDS \
    "it stood for several calls, and the person denied one; try again for the others"

enum request_status {
    REQUEST_PENDING,
    REQUEST_FOLDED, /* a wider one is listed in its place, but it can still be answered */
    REQUEST_APPROVED,
    REQUEST_SAVED,
    REQUEST_ALLOWED,   /* by some other change */
    REQUEST_UNFOLDED,  /* a wider one, withdrawn because the person denied a part of it */
    REQUEST_WITHDRAWN, /* a tool call that was cancelled, or waited too long */
    REQUEST_DENIED,
};

extern const char *const request_status_words[];

/* One call of an MCP server's tool. To approve it runs that call, and adds no rule. */
struct tool_call {
    const char *server;
    const char *tool;
    const char *arguments; /* NULL once it is decided */
};

/* Texts that the sandbox chose are escaped already. What is not known is NULL. */
struct request {
    const char *id;
    enum request_status status;
    struct host_rule rule;
    bool proposed;      /* asked for in words, and not drafted from a refusal */
    const char *reason; /* the agent's, if `explained`; else why the call was refused */
    bool explained;
    const char *program;
    const char *key;          /* the variables of the keys that would go with these calls */
    const char *withheld_key; /* those of the host's other keys */
    const char *answer;       /* the person's reason for denying it */
    size_t count;
    size_t held;  /* calls and questions that wait for the answer */
    bool awaited; /* the person has been told that something waits */
    struct request *folded_into;
    bool for_commands;     /* from the commands' side of a split run, and granted to that alone */
    const char *reported;  /* in the broker: its status, as the latest event about it gave that */
    struct tool_call call; /* if it has a server, there is no `rule` */
};

struct request_queue {
    struct arena *arena;
    LIST_OF(struct request *) requests;
    LIST_OF(struct request *) calls; /* in the broker; when loaded, they are among the others */
    size_t dropped;                  /* because the list was full */
    /* The run's, as absolute paths; NULL if it had none. */
    const char *policy_file;
    const char *boundary_file;
};

/* Counts a repeat, or copies `wanted` in under a new id. Many paths on one host are folded into one
 * wider request. Returns the one that stands for it, or NULL if the list is full. */
struct request *queue_submit(struct request_queue *queue, const struct request *wanted);
/* Takes it as it is. */
NOT_NULL struct request *queue_add(struct request_queue *queue, struct request request);
/* What it asks for, in one line. */
NOT_NULL const char *request_words(struct arena *arena, const struct request *request);
/* What to tell the person about keys, or NULL. */
const char *request_key_words(struct arena *arena, const struct request *request);

struct request *queue_find(const struct request_queue *queue, const char *id);
/* Denying one also denies those that wait folded into it, and reopens those that its approval had
 * allowed. A wider one that stands for it is unfolded. */
void queue_deny(struct request_queue *queue, struct request *request, const char *reason);
bool request_is_open(const struct request *request);
bool request_is_granted(const struct request *request);
bool request_is_rejected(const struct request *request);
/* Whether one that it was folded into is approved. */
bool request_is_granted_above(const struct request *request);
/* It waits again: folded, if the one that it was folded into waits too. */
void request_reopen(struct request *request);
/* The one that is listed for it. */
NOT_NULL struct request *request_listed(struct request *request);

/* queue_file.c */
json_t *request_to_json(const struct request *request);
/* The bytes of QUEUE_FILE. */
void queue_format(const struct request_queue *queue, struct buf *out);
MUST_CHECK int queue_save(const struct request_queue *queue, int sandbox_fd);
/* -ENOENT if the latest run had no request. */
MUST_CHECK int queue_load(struct arena *arena, int sandbox_fd, struct request_queue *out_queue);
