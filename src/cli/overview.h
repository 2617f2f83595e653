/* The sandboxes of every project, as `ps` and its live list show them. */
#pragma once

#include "cli/registry.h"
#include "cli/work_counts.h"

struct overview_row {
    const struct store *store; /* closed */
    const struct sandbox_entry *entry;
    const char *folder;        /* the sandbox's, which tells it from every other */
    struct work_counts counts; /* once overview_count has been called */
    struct registry registry;  /* all the requests of its latest run */
    size_t pending;            /* of those */
    size_t waiting;            /* of the pending: a call or the agent waits for the answer */
};

struct overview {
    LIST_OF(struct overview_row) rows;
};

/* By project, and then the most recently used first. It reads files, and asks no process. */
struct overview overview_gather(struct arena *arena, const struct places *places);
/* Fills in `counts`. That reviews each sandbox that runs or has changed. */
void overview_count(const struct context *context, struct overview_row *rows, size_t count);

/* Such as "detached", "stopped" or "exit 1". */
NOT_NULL const char *overview_state(struct arena *arena, const struct sandbox_entry *entry);
/* Since its run started or, after that, ended: "now", or such as "5m". */
NOT_NULL const char *overview_since(struct arena *arena, const struct sandbox_entry *entry);
/* Such as "1 waiting" or "2 open"; "-" for none. */
NOT_NULL const char *overview_requests(struct arena *arena, const struct overview_row *row);
