/* The address of a Unix socket. */
#pragma once

#include "lib/base/macros.h"

#include <sys/socket.h>
#include <sys/un.h>

/* Of `name` in a folder, or with "" of the descriptor's own file. It goes by way of the descriptor,
 * since a socket's path can be only 107 bytes long. */
struct sockaddr_un unix_address_at(int fd, const char *name);

/* A non-blocking listener at `name` in a private folder, which is made if need be. It is open to
 * all, since the sandbox that root starts is another user. */
MUST_CHECK int unix_listen_in(int parent_fd, const char *folder, const char *name, int type);
