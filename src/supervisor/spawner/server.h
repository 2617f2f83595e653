/* The spawner's own end. */
#pragma once

#include "driver/driver.h"

#include <sys/queue.h>

/* How far a run has come. After a step has failed it is in none, and no call is taken. */
enum spawner_phase {
    BEFORE_PLAN = 1,
    CREATING = 2,
    RUNNING = 4,
    FINISHED = 8,
};

struct spawner_state {
    unsigned phase;
    struct arena arena;
    struct plan plan;
    struct driver_context context;
    const struct driver *driver;
    void *run;
    size_t created; /* of the sandboxes that are made at the start */
    bool exists[PLAN_SANDBOXES_MAX];
    bool was_killed;
    int reports_fd;
    LIST_HEAD(, running_program) programs;
};

_Noreturn void spawner_serve(int calls_fd, int reports_fd, pid_t launcher);

/* programs.c. Takes the message's handle over. */
MUST_CHECK int programs_start(struct spawner_state *state, const struct spawn_request *request,
                              struct message *message);
void programs_kill_all(struct spawner_state *state);
