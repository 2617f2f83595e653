/* What the supervisor's files share. */
#pragma once

#include "supervisor/keys/keys.h"
#include "supervisor/monitor/monitor.h"

struct supervised {
    struct supervisor *supervisor;
    uint8_t index;
    int endpoints[ENDPOINT_COUNT];
    struct log_writer log;
    struct monitor monitor;
    uint32_t rule_changes;
    bool is_created;
    /* The rest is for an MCP server's. */
    struct event *listener;
    LIST_HEAD(, server_connection) connections;
    size_t connection_count;
    const char *refusal; /* why it takes no more connections */
};

/* What a connection may ask for; see the table in requests.c. */
enum client_role {
    ROLE_PERSON = 1, /* the launcher, or a command that came through the control socket */
    ROLE_BROKER = 2,
    ROLE_HELPER = 4, /* it reads files that the sandbox wrote */
    ROLE_TERMINAL =
        8, /* the launcher of a run that has a broker: it reads what the sandbox prints */
    ROLE_PAUSER = 16, /* the helper of a command that has joined the run */
};

struct api_client {
    LIST_ENTRY(api_client) link;
    struct supervisor *supervisor;
    int fd;
    enum client_role role;
    unsigned topics;
    struct event *readable;
    struct outbox outbox;
};

struct broker_process {
    struct api_client *client; /* NULL unless it runs */
    int handle;
    bool over;      /* it is not to be started any more */
    bool ended_run; /* by its death */
};

struct supervisor {
    struct arena arena;
    struct plan plan;
    struct spawner spawner;
    struct event_base *events;
    struct notifier alarm;
    struct run_keys keys;
    int headers_fd;
    int folder_fd;
    int ca_fd;
    struct supervised sandboxes[PLAN_SANDBOXES_MAX];
    struct api_started started;

    LIST_HEAD(, api_client) clients;
    struct api_client *launcher;
    struct broker_process broker;
    struct event *grace;
    struct arena record_arena;
    struct api_records records; /* since the log was last flushed, if anyone subscribes */
    bool finishing;
    struct api_finish finish;
};

/* From the plan to the end of the run. */
MUST_CHECK int supervisor_run(int launcher_fd);

/* Has an MCP server's sandbox made, and watches its network. */
MUST_CHECK int supervisor_create_late(struct supervised *sandbox, struct error *err);

/* servers.c: the MCP servers. */
MUST_CHECK int servers_listen(struct supervisor *supervisor, struct error *err);
/* `why` follows the server's name in a sentence. */
void servers_stop(struct supervised *sandbox, const char *why);
/* Takes the filters' last records, and ends them. */
void servers_finish(struct supervisor *supervisor);

/* confine.c */
MUST_CHECK int supervisor_confine(const struct supervisor *supervisor, struct error *err);

/* requests.c: the API's requests. */
void api_listen(struct supervisor *supervisor);
/* Takes the socket over. */
NOT_NULL struct api_client *api_add_client(struct supervisor *supervisor, int fd,
                                           enum client_role role);
void api_drop_client(struct api_client *client);

/* broker.c */
MUST_CHECK int broker_start(struct supervisor *supervisor);
/* Before each event that is for the broker: starts it, if the plan has one. */
void broker_wake(struct supervisor *supervisor);
/* Its connection has ended, which had these topics. */
void broker_lost(struct supervisor *supervisor, unsigned topics);
/* Tells it that the run has ended, and waits while it saves what is left. */
void broker_finish(struct supervisor *supervisor, struct api_value outcome);

/* events.c: the API's events. */
/* Returns whether anyone subscribes to one of the topics. `fd` may be negative. */
bool api_publish(const struct supervisor *supervisor, unsigned topics, enum api_message type,
                 struct api_value value, int fd);
void api_tell(struct api_client *client, enum api_message type, struct api_value value, int fd);
/* Turns what the monitors, the log and the spawner have to say into events. */
void events_connect(struct supervisor *supervisor);
void events_connect_sandbox(struct supervised *sandbox);
