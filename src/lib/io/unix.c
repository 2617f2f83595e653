/* See unix.h. */
#include "lib/io/unix.h"

#include "lib/base/fs.h"

#include <stdio.h>

struct sockaddr_un unix_address_at(int fd, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d%s%s", fd,
             *name ? "/" : "", name);
    return address;
}

int unix_listen_in(int parent_fd, const char *folder, const char *name, int type)
{
    AUTO_CLOSE int folder_fd = mkdirs_beneath(parent_fd, folder, 0700);
    if (folder_fd < 0) {
        return folder_fd;
    }
    struct sockaddr_un address = unix_address_at(folder_fd, name);
    unlinkat(folder_fd, name, 0);
    AUTO_CLOSE int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        fchmodat(folder_fd, name, 0666, 0) < 0 || listen(fd, SOMAXCONN) < 0) {
        return errno_code();
    }
    return take_fd(&fd);
}
