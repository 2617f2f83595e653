/* Keeps an ssh client from handing a sandbox what is the person's. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"

/* The Host block sets it, only so that no later SetEnv line applies. */
#define SSH_OWN_VARIABLE "RINGFORT_SSH"

/* For a ProxyCommand. Fails if its parent would forward anything to the server, or, without
 * `any_client`, is not OpenSSH's ssh. */
MUST_CHECK int ssh_client_check(struct arena *arena, bool any_client, struct error *err);
