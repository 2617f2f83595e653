/* The requests of all sandboxes, as the person's commands find and answer them. */
#pragma once

#include "broker/queue/checks.h"
#include "workspace/client/context.h"

struct filed_request {
    struct request *request;
    struct request_queue *queue; /* NULL for an approval that has outlived its run's list */
    const char *project;
    const char *sandbox; /* NULL with `queue` */
    const char *folder;  /* the sandbox's */
    bool running;
};

struct registry {
    LIST_OF(struct filed_request) requests;
    size_t dropped;
};

/* Those of every run under way, and of the latest run of each of `project`'s sandboxes; of every
 * project's, if that is NULL. With `watching`, runs learn that someone is there to answer. */
struct registry registry_gather(struct arena *arena, const struct places *places,
                                const char *project, bool watching);
/* The same for one sandbox. */
void registry_add_sandbox(struct arena *arena, const struct store *store,
                          const struct sandbox_entry *entry, bool watching,
                          struct registry *registry);

enum ruling {
    RULING_APPROVE,
    RULING_SAVE,
    RULING_DENY,
};

/* -EPERM if the boundary or a denial forbids it. Once a run has ended, an approval is for the
 * project's next one; `filed->running` is then false. */
MUST_CHECK int registry_answer(const struct context *context, struct filed_request *filed,
                               enum ruling ruling, const char *reason, struct error *err);
