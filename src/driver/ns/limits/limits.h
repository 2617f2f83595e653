/* Keeps a run within its limits on memory, scratch space, processes and disk, and tells the person
 * of those that it met. */
#pragma once

#include "driver/driver.h"
#include "driver/ns/limits/cgroup.h"
#include "driver/ns/limits/disk.h"
#include "driver/ns/sandbox/sandbox.h"

struct limit_watch {
    /* Given. */
    const struct driver_context *context;
    const struct sandbox *sandboxes; /* one for each of the plan's */

    struct cgroup cgroup;
    struct disk_watch disks;
    struct event *sibling_news;
    uint8_t sibling_marks; /* of enum usage_mark */
    bool stopped;          /* the run, by us */
};

uint64_t limits_scratch_share(const struct plan *plan, size_t sandbox);
/* As soon as that sandbox has an init. */
MUST_CHECK int limits_confine_memory(struct limit_watch *watch, size_t sandbox, struct error *err);
/* Once every sandbox is started, and before the command is. */
MUST_CHECK int limits_open(struct limit_watch *watch, struct error *err);
/* For a sandbox that is created after that. */
MUST_CHECK int limits_add(struct limit_watch *watch, size_t sandbox, struct error *err);
/* When the command has ended, or the run was stopped. `marks` are the first sandbox's. Accepts a
 * watch that was never opened. */
void limits_close(struct limit_watch *watch, uint8_t marks);
