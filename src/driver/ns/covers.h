/* Keeps denied paths, key files and logins covered while the host changes their folders. */
#pragma once

#include "driver/driver.h"
#include "driver/ns/sandbox/sandbox.h"

struct covers {
    const struct plan *plan; /* NULL if there is nothing to watch */
    const struct sandbox *sandboxes;
    int watch_fd;
    unsigned looks;
    struct event *changed;
    struct event *due;
    struct strings names; /* of the covered paths and their folders, sorted */
};

/* `sandboxes` has one for each of the plan's. */
void covers_watch(struct covers *covers, const struct driver_context *context,
                  const struct sandbox *sandboxes);
/* For when a sandbox has been created late. */
void covers_look_again(struct covers *covers);
void covers_clear(struct covers *covers);
