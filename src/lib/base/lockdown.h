/* Landlock and seccomp, as each confined process puts them on itself. */
#pragma once

#include "lib/base/span.h"

/* The first ABI with the right to rename across folders, and the first that covers Unix sockets. */
#define LANDLOCK_ABI_RENAME 2
#define LANDLOCK_ABI_SOCKETS 9

enum file_rights {
    RIGHTS_NONE,
    RIGHTS_LIST,
    RIGHTS_READ,    /* and list, and execute */
    RIGHTS_USE,     /* and write to what exists: devices, /proc */
    RIGHTS_CHANGE,  /* and make, rename and remove */
    RIGHTS_RENAME,  /* alone: to rename a folder where it is, and to remove an empty one */
    RIGHTS_CONNECT, /* alone: to a Unix socket that was made outside */
};

struct landlock {
    int fd;
    uint64_t handled;
};

/* The kernel's ABI version, or a negative errno. */
int landlock_abi(void);
/* Starts a ruleset that denies all file access that `abi` knows of. */
MUST_CHECK int landlock_init(struct landlock *ruleset, int abi);
MUST_CHECK int landlock_allow(const struct landlock *ruleset, int path_fd, enum file_rights rights);
/* A path that is NULL or cannot be opened gets no rule, which is no failure. */
MUST_CHECK int landlock_allow_path(const struct landlock *ruleset, const char *path,
                                   enum file_rights rights);
/* Sets no_new_privs, enforces the ruleset and closes it. */
MUST_CHECK int landlock_enforce(struct landlock *ruleset);
/* For a process whose rules leave the root folder out: fails unless Landlock refuses to open it. A
 * wall that went up without an error may still not hold. Call it before a seccomp filter would
 * refuse the attempt in Landlock's place. */
MUST_CHECK int landlock_try(void);

/* Installs a BPF program that tools/export_filters.c made. */
MUST_CHECK int seccomp_enforce(struct span program);

/* Empties every capability set, the bounding set too where we may. */
MUST_CHECK int capabilities_drop(void);

/* All of the above, for a helper that only moves bytes between the descriptors that it has.
 * Afterwards it can open no file, connect to nothing, start no program and send no signal. */
MUST_CHECK int confine_as_relay(void);
