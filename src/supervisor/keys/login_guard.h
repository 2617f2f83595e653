/* Keeps the agents' logins on the host out of a sandbox's sight, whether or not the run uses one.
 */
#pragma once

#include "agents/catalog.h"
#include "sandbox/layout.h"
#include "supervisor/context.h"

struct login_guard {
    const struct context *context;
    struct strings files; /* real paths */
    /* A refresh replaces the file, which would undo a mount over it, so these are what is hidden.
     */
    struct strings folders;
};

/* These two add the logins that exist. */
void login_guard_add_agent(struct login_guard *guard, const struct agent *agent);
MUST_CHECK int login_guard_add_catalog(struct login_guard *guard, struct error *err);
/* Covers each folder that is in sight only as a part of a wider one. */
void login_guard_hide(const struct login_guard *guard, struct layout *layout);
/* Fails if a login is in sight all the same. */
MUST_CHECK int login_guard_check(const struct login_guard *guard, const struct layout *layout,
                                 struct error *err);
