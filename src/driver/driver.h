/* A driver is one way of making a plan's sandboxes. It runs in the spawner, and so holds no key.
 *
 * What a sandbox shows to the rest is the same under every driver: the descriptors of enum
 * endpoint_fd. The gateway accepts its connections from those, and jobs are started and signalled
 * through them. */
#pragma once

#include "proto/spawner.h"

#include <event2/event.h>

struct driver_context {
    struct arena *arena;
    struct plan *plan; /* set before `create` */
    int folder_fd;     /* the plan's */
    struct event_base *events;
    pid_t launcher;
    struct notifier notifier;
    struct notifier alarm; /* for what must be said even under --quiet */
    /* Fails if the log cannot be written. `notable` puts the entry in the summary too. */
    int (*log)(void *owner, size_t sandbox, const struct log_entry *entry, bool notable);
    void (*log_fault)(void *owner, const char *reason);
    void *owner;
};

/* `run` is what `open` returned, and `sandbox` a place in the plan's list. */
struct driver {
    const char *name;
    /* Before the plan is known. It may begin what every sandbox needs. */
    void *(*open)(const struct driver_context *context);
    /* Raises the walls, and runs nothing of the plan's. The endpoints stay the driver's. An MCP
     * server's sandbox comes after `start`, if at all, and gets its ports and limits at once. */
    int (*create)(void *run, size_t sandbox, int out_endpoints[ENDPOINT_COUNT],
                  struct api_started *out_started, struct error *err);
    /* Once the others are created: opens their ports, and sets their limits. */
    int (*start)(void *run, struct error *err);
    /* In a new process, which it confines: answers each caller_request on `fd`. A driver that
     * cannot tell which program makes a call leaves this NULL, and rules with `programs` then never
     * match. */
    void (*inspect)(void *run, size_t sandbox, int fd);
    void (*set_rules)(void *run, size_t sandbox, const struct policy *policy);
    int (*publish)(void *run, size_t sandbox, struct port_link link, struct error *err);
    struct port_links (*list_published)(void *run, struct arena *arena);
    /* Closes the ports and sockets that `bounds` does not have, and gives their origins. */
    struct strings (*withdraw)(void *run, size_t sandbox, const struct policy *bounds);
    void (*restore_mounts)(void *run);
    int (*open_folder)(void *run, size_t sandbox, const char *path);
    int (*pause)(void *run); /* returns the socket that API_PAUSE is answered with */
    /* Ends every process of every sandbox, and waits for that. */
    void (*kill)(void *run);
    /* The same, and tells of the limits that were met. Returns whether one of them ended the run.
     */
    bool (*finish)(void *run, uint8_t marks);
    /* Accepts a run in any state. */
    void (*destroy)(void *run);
};
