/* The broker can open no file and start no program. Its helper does that for it, by the fixed table
 * of calls below. The helper is forked before the broker reads an event. It has the person's rights
 * and no key, and the set-up decides every path and program, so a call can choose neither. */
#pragma once

#include "broker/setup/setup.h"
#include "proto/api.h"

/* Beside each is the struct of its value, and after an arrow that of its answer. */
enum helper_message {
    HELPER_SAVE_QUEUE = 128, /* helper_bytes, for QUEUE_FILE */
    HELPER_SAVE_APPROVAL,    /* approval, for every run of this project */
    HELPER_DROP_APPROVAL,    /* a text, its id */
    HELPER_READ_LAYERS,      /* -> fresh_layers */
    HELPER_NOTIFY,           /* api_bell, for the desktop */
    HELPER_TEAM_JOIN,        /* unless it has joined, or the machine is in no team -> team_news */
    HELPER_TEAM_POLL,        /* -> team_news */
    HELPER_TEAM_REVISION,    /* the latest that the news told of -> fresh_revision */
    HELPER_TEAM_SPOOL,       /* helper_bytes, which are whole lines */
    HELPER_TEAM_REPORT,      /* team_report */
    HELPER_TEAM_CLOSE,       /* team_report */
    HELPER_ADD_EVENT,        /* helper_bytes: a request in JSON, which is new or has a new status */
};

struct helper_bytes {
    struct span bytes;
};

struct fresh_layers {
    struct policy policy;
    const char *writable_file; /* the run's policy file if the sandbox can write it, else NULL */
};

struct team_news {
    int64_t revision;
    bool revised;
    const char *answers; /* the console's, in JSON; NULL unless the server has the requests */
};

struct fresh_revision {
    struct policy layer;
    struct boundary_file boundary;
};

enum team_state {
    TEAM_CURRENT,
    TEAM_STALE,     /* a part of the revision waits for the next run */
    TEAM_DIFFERENT, /* the run has more than the revision allows, or its network is cut */
};

extern const char *const team_state_words[];

struct team_report {
    enum team_state state;
    const char *requests; /* the open ones, in JSON */
    bool awaited;
    bool may_sync;
};

extern const struct schema helper_bytes_schema, approval_schema, fresh_layers_schema,
    team_news_schema, fresh_revision_schema, team_report_schema;

/* The broker's end. */
struct broker_helper {
    pid_t pid;
    int fd;
    const char *desktop_program; /* NULL if the desktop is not to be told of requests */
};

MUST_CHECK int broker_helper_fork(struct broker_helper *helper, const struct broker_setup *setup);
/* Waits for the answer. If the helper has gone, so does the broker. */
MUST_CHECK int broker_helper_call(const struct broker_helper *helper, enum helper_message type,
                                  struct api_value value, struct arena *arena,
                                  struct api_value out_answer, struct error *err);
/* The same, for a call that has no answer, and whose failure changes nothing. */
void broker_helper_tell(const struct broker_helper *helper, enum helper_message type,
                        struct api_value value);
void broker_helper_close(struct broker_helper *helper);
