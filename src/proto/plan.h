/* A plan: all that the supervisor needs to know of a run, as one value. Whoever launches makes it,
 * and from then on it does not change. It holds no key, only the names of keys. */
#pragma once

#include "lib/base/identity.h"
#include "lib/policy/mcp_entry.h"
#include "proto/codec.h"
#include "proto/layout.h"
#include "proto/seed.h"

#define PLAN_SIDES_MAX 2 /* the sandboxes that are made at the start */
#define PLAN_SANDBOXES_MAX (PLAN_SIDES_MAX + MCP_ENTRIES_MAX)
#define PLAN_DRIVER_NAMESPACES "namespaces"
/* In the plan's folder, which only the person can enter. */
#define PLAN_SOCKETS_FOLDER "sockets"

/* One of the policy's `files.sockets`. Inside, a listener of ours is mounted in its place. */
struct planned_socket {
    const char *listener; /* its name in PLAN_SOCKETS_FOLDER */
    const char *real;     /* the host's socket; no link is in this path */
    const char *origin;
    bool folder_shown; /* so the host can undo our mount, which is then put back */
};

struct sandbox_plan {
    const char *side; /* its name in the log; NULL for the first sandbox */
    struct policy policy;
    struct layout layout;
    LIST_OF(struct planned_socket) sockets;
    struct strings argv; /* empty for the commands of a split run, which come as jobs */
    struct strings env;  /* NAME=VALUE */
    const char *cwd;
    /* Where such a sandbox takes its jobs: a name in PLAN_SOCKETS_FOLDER. */
    const char *job_socket;
    /* If it is an MCP server's: what its filter needs. Such sandboxes come last. Each is made when
     * it is first used, and runs `argv` once for each connection. */
    const struct mcp_entry *server;
    struct identity user; /* inside; zero is SANDBOX_ID */
    bool restorable;      /* the host may replace a path that has a mount on it */
    bool no_unix_sockets; /* for when the host's could not all be hidden */
    /* On the host, for naming large files. Either may be NULL. */
    const char *home;
    const char *copy;
    /* For the workspace helper. */
    struct seeds seeds;
    struct strings covered_in_project; /* in place: paths that must not be quarantined */
};

/* A program that runs outside the walls. The spawner starts those of the plan, and no others. */
struct host_program {
    const char *path; /* NULL if the plan has no such program */
    struct strings argv;
    struct strings env;
};

/* A variable that has a real value, which is sent apart from the plan. */
struct planned_key {
    const char *env;
    const char *placeholder;
    /* The rest is for a value that must be renewed. */
    struct host_program command;
    int64_t lifetime_ms;
    int64_t asked_ms;       /* when the command last started, by CLOCK_BOOTTIME */
    const char *login_file; /* NULL unless the command is ringfort-login */
    const char *login_spec;
    int64_t login_wait_ms;
};

struct plan {
    const char *name;   /* in the log, and in advice to the person */
    const char *folder; /* holds the log and the sockets */
    const char *state;
    const char *driver;
    int landlock_abi;
    bool joinable; /* other commands can reach it, through a control socket in `folder` */
    bool started_in_subfolder;
    /* A team's managed gateway: its one sandbox is just rules, and its callers are other machines.
     */
    bool managed;
    bool continues_log;                     /* of the supervisor that it replaces */
    LIST_OF(struct sandbox_plan) sandboxes; /* the first one's limits are for all together */
    LIST_OF(struct planned_key) keys;
    struct strings outputs;  /* the files that the command's streams are redirected to */
    struct strings host_env; /* for choosing a proxy, and looking names up; never empty */
    const char *ca_folder;
    struct host_program gateway;
    struct host_program team_token;
    struct host_program mcp_filter;
    struct host_program broker;
    struct span broker_setup; /* which only the broker reads */
    bool in_team;             /* so the broker starts at once, and gets every record */
};

/* What goes to the supervisor apart from the plan. */
struct launch_keys {
    LIST_OF(struct span) values; /* as the plan lists the keys */
    int headers_fd;              /* for GATEWAY_HEADERS, if it is above zero */
    int managed_fds[2];          /* of a managed plan: its listener, and a file for GATEWAY_FD_CA */
};

extern const struct schema plan_schema;

/* How many come before those of the MCP servers. */
size_t plan_sandboxes_at_start(const struct plan *plan);
