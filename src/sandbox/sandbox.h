/* Raises the walls around a new init process. */
#pragma once

#include "base/identity.h"
#include "sandbox/job.h"
#include "sandbox/layout.h"
#include "sandbox/network.h"

struct sandbox_spec {
    struct layout *layout;
    int landlock_abi;
    bool networked;              /* else not even loopback is up */
    bool restorable;             /* sandbox_restore_mounts will be called */
    bool no_unix_sockets;        /* for when the host's could not all be hidden */
    const struct policy *policy; /* for the addresses to capture; may be NULL */
    struct identity user;        /* inside; zero is SANDBOX_ID */
};

struct sandbox {
    pid_t init; /* zero if there is none */
    int channel;
    int namespaces[2]; /* user and mount, if it is restorable */
    int network[NETWORK_SOCKET_COUNT];
    int uncaptured; /* as network_configure gives it */
    bool stands_in; /* root started us, and the sandbox has these ids on the host */
    struct identity stand_in;
    struct identity user; /* inside */
};

/* The ABI to use: the kernel's, or less if RINGFORT_LANDLOCK_ABI asks, to imitate an older one. */
MUST_CHECK int sandbox_landlock_abi(struct error *err);

/* Returns while init may still be building the root. It then waits on `channel` for its job, or
 * reports there that it failed. */
MUST_CHECK int sandbox_start(const struct sandbox_spec *spec, struct sandbox *out_sandbox,
                             struct error *err);
/* Covers protected paths again that the host has replaced meanwhile. */
void sandbox_restore_mounts(const struct sandbox *sandbox, const struct layout *layout);
/* Ends every process that is left, and waits for that. */
void sandbox_clear(struct sandbox *sandbox);
#define AUTO_SANDBOX AUTO(sandbox_clear)

/* For a job with no terminal that has been sent: returns its status as a shell would, or fails if
 * it never ran. */
MUST_CHECK int sandbox_await_job(struct sandbox *sandbox, struct error *err);
/* Fills `err` from a JOB_FAILED message's body. */
int sandbox_read_failure(struct reader *body, struct error *err);

/* init.c */
struct identity init_user(const struct sandbox_spec *spec);
_Noreturn void init_main(const struct sandbox_spec *spec, int channel, bool stands_in);
