/* The two ends of a host socket. Runs in the spawner. The paths were checked at the start, and
 * another sandbox may have put a link in one since. */
#include "driver/ns/ports/sockets.h"

#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/io/unix.h"

#include <sys/socket.h>

#define SOCKET_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

int sockets_connect(const char *real)
{
    AUTO_CLOSE int path_fd = open_exact(real, O_PATH);
    AUTO_CLOSE int fd = path_fd < 0 ? path_fd : sys_result(socket(AF_UNIX, SOCKET_TYPE, 0));
    struct sockaddr_un address = unix_address_at(path_fd, "");
    int r = fd < 0 ? fd : sys_result(connect(fd, (struct sockaddr *)&address, sizeof address));
    return r < 0 ? r : take_fd(&fd);
}

int sockets_listen(const struct driver_context *context, const char *name, int type,
                   struct error *err)
{
    int fd = unix_listen_in(context->folder_fd, PLAN_SOCKETS_FOLDER, name, type);
    return fd < 0 ? error_cause(err, fd, "cannot listen at %s/" PLAN_SOCKETS_FOLDER "/%s",
                                context->plan->folder, name)
                  : fd;
}

int64_t sockets_changed_ns(const char *real)
{
    struct stat st;
    return lstat(real, &st) == 0 ? time_ns(st.st_ctim) : 0;
}
