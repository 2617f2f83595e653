/* Watches the free space of each file system that a run can write, and stops a run that fills one.
 * No quota is open to an ordinary user, so this looks: the less room, the more often. */
#pragma once

#include "lib/base/arena.h"
#include "proto/plan.h"

#include <event2/event.h>
#include <sys/stat.h>

/* A file that takes an inode counts as this much where inodes, not blocks, are running out. It is
 * the ratio with which ext4 is made. */
#define DISK_INODE_BYTES (16 * KIB)

struct disk_place {
    const char *path;     /* on the host */
    const char *shown_as; /* the same, or "" for the copy, or "~" for the sandbox's home */
};

struct large_path {
    const char *path; /* beneath a place's `shown_as` */
    uint64_t bytes;
    uint64_t files;
};

/* What has been written on one disk since the run began. */
struct growth {
    uint64_t bytes;
    uint64_t files;
    bool hidden; /* a folder was changed that cannot be looked into */
    LIST_OF(struct large_path) largest;
};

struct disk {
    dev_t device;
    int fd;
    LIST_OF(struct disk_place) places;
    uint64_t reserve_bytes;
    uint64_t room; /* in bytes, at the last look */
    bool short_of_inodes;
    uint64_t measured_room; /* when `growth` was measured, or the most that it has been since */
    struct growth growth;
    int64_t blamed_until_ms;
};

struct disk_watch {
    struct arena *arena;
    uint64_t reserve_bytes; /* zero is the default */
    pid_t inits[PLAN_SANDBOXES_MAX];
    void (*stop)(void *owner); /* ends every process of the run */
    void *owner;

    LIST_OF(struct disk) disks;
    struct strings granted;
    int64_t since_ns;
    struct event *timer;
    int64_t wait_ms;
    int state_fd;
    int ballast_fd;
    bool warm;
    const struct disk *filled;
};

/* Unless it is `ours`, other file systems may be mounted beneath the place. */
void disk_watch_add(struct disk_watch *watch, struct disk_place place, bool ours);
void disk_watch_start(struct disk_watch *watch, struct event_base *events, int state_fd);
/* Looks once more, and sets `filled` without stopping anything. */
void disk_watch_finish(struct disk_watch *watch);

/* growth.c: walks the disk's places, and looks at the deleted files that the run holds open. */
struct growth growth_measure(const struct disk_watch *watch, const struct disk *disk);
