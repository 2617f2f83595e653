/* Moves bytes between the agent and a server's socket. Runs in the agent's sandbox, with the
 * agent's own rights, so nothing rests on it. */
#include "helpers/mcp/roles.h"

#include "proto/mcp.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define CHUNK_BYTES (64 * KIB)

/* The agent may have left its end non-blocking. */
static bool is_ready_after_wait(int fd, short events)
{
    return errno == EINTR || (errno == EAGAIN && poll(&(struct pollfd){fd, events, 0}, 1, -1) > 0);
}

static struct span take(int fd, char *bytes)
{
    ssize_t len;
    while ((len = read(fd, bytes, CHUNK_BYTES)) < 0 && is_ready_after_wait(fd, POLLIN)) {
    }
    return (struct span){bytes, (size_t)MAX(len, 0)};
}

static bool give(int fd, struct span bytes)
{
    for (struct reader in = reader_of(bytes); reader_left(&in) > 0;) {
        ssize_t len = write(fd, in.rest.data, in.rest.len);
        if (len < 0 ? !is_ready_after_wait(fd, POLLOUT) : !read_skip(&in, (size_t)len)) {
            return false;
        }
    }
    return true;
}

/* A thread of its own, so that neither direction ever waits for the other. */
static void *send_input(void *socket_fd)
{
    int fd = *(const int *)socket_fd;
    char bytes[CHUNK_BYTES];
    for (struct span chunk; (chunk = take(STDIN_FILENO, bytes)).len > 0 && give(fd, chunk);) {
    }
    shutdown(fd, SHUT_WR);
    return NULL;
}

static int pass_output(int fd)
{
    char bytes[CHUNK_BYTES];
    int to = STDOUT_FILENO;
    for (struct span chunk; (chunk = take(fd, bytes)).len > 0;) {
        struct reader in = reader_of(chunk);
        struct span last;
        if (to == STDOUT_FILENO && read_until(&in, MCP_FAREWELL, &last)) {
            best_effort(give(to, last) && give(STDERR_FILENO, span_of("ringfort: ")));
            to = STDERR_FILENO;
        }
        if (!give(to, in.rest)) {
            return 1;
        }
    }
    return to == STDERR_FILENO;
}

int client_main(const char *name)
{
    static int fd;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    pthread_t sender;
    snprintf(address.sun_path, sizeof address.sun_path, MCP_SOCKETS "/%.*s", MCP_NAME_MAX, name);
    signal(SIGPIPE, SIG_IGN);
    fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        (errno = pthread_create(&sender, NULL, send_input, &fd))) {
        dprintf(STDERR_FILENO, "ringfort: cannot reach the MCP server %s: %s\n", name,
                strerror(errno));
        return 1;
    }
    return pass_output(fd);
}
