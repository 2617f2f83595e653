/* The certificate authorities that the person has named to their own tools. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"

/* Sets TOOL_ROOTS_VARIABLE in this process, or unsets it, for all that it starts. */
void tool_roots_export(struct arena *arena);
/* Takes out of it, and of SSL_CERT_FILE and SSL_CERT_DIR, with a notice, each that lies in or is
 * reached through one of these folders. */
void tool_roots_withdraw(struct arena *arena, const struct strings *distrusted,
                         const struct notifier *notifier);
