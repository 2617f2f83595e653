/* The host names by which ssh reaches sandboxes. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"

#define SSH_HOST_SUFFIX ".ringfort"

struct ssh_host {
    const char *name;  /* the shortest that means this sandbox alone */
    const char *plain; /* NAME.PROJECT.ringfort */
    const char *exact; /* the same with a hash, which no other sandbox has */
    const char *sandbox;
    const char *project; /* its path */
    const char *folder;  /* the sandbox's */
    bool running;
};

struct ssh_hosts {
    struct ssh_host *items;
    size_t len;
    size_t cap;
};

/* The sandboxes of every project. */
struct ssh_hosts ssh_hosts_list(struct arena *arena, const char *state);
/* Fails unless `typed` names one sandbox, which is running. */
MUST_CHECK int ssh_hosts_find(struct arena *arena, const char *state, const char *typed,
                              struct ssh_host *out_host, struct error *err);
