/* Queues what the gateway's socket has no room for. Runs in the supervisor. */
#include "supervisor/monitor/outbox.h"

#include "base/arena.h"

#include <fcntl.h>
#include <sys/socket.h>

#define QUEUED_BYTES_MAX (64 * MIB)

struct letter {
    STAILQ_ENTRY(letter) link;
    uint8_t type;
    int fd;
    size_t len;
    char body[];
};

static int send_now(const struct outbox *outbox, uint8_t type, struct span body, int fd)
{
    int socket_fd = event_get_fd(outbox->writable);
    int r = message_send(socket_fd, type, body, &fd, fd >= 0);
    if (r < 0 && r != -EAGAIN) {
        shutdown(socket_fd, SHUT_WR);
    }
    return r;
}

static void drop_first(struct outbox *outbox)
{
    struct letter *letter = STAILQ_FIRST(&outbox->letters);
    STAILQ_REMOVE_HEAD(&outbox->letters, link);
    outbox->bytes -= sizeof *letter + letter->len;
    explicit_bzero(letter->body, letter->len); /* it may be a key */
    fd_close(&letter->fd);
    free(letter);
}

void outbox_flush(struct outbox *outbox)
{
    for (struct letter *letter; (letter = STAILQ_FIRST(&outbox->letters)); drop_first(outbox)) {
        if (send_now(outbox, letter->type, (struct span){letter->body, letter->len}, letter->fd) ==
            -EAGAIN) {
            event_add(outbox->writable, NULL);
            return;
        }
    }
}

static void on_writable(evutil_socket_t fd, short what, void *outbox)
{
    (void)fd;
    (void)what;
    outbox_flush(outbox);
}

void outbox_init(struct outbox *outbox, struct event_base *events, int fd)
{
    *outbox = (struct outbox){.writable = event_new(events, fd, EV_WRITE, on_writable, outbox)};
    STAILQ_INIT(&outbox->letters);
}

void outbox_clear(struct outbox *outbox)
{
    while (outbox->bytes > 0) {
        drop_first(outbox);
    }
    if (outbox->writable) {
        event_free(outbox->writable);
    }
    outbox->writable = NULL;
}

void outbox_send(struct outbox *outbox, uint8_t type, struct span body, int fd)
{
    if (!outbox->writable || (outbox->bytes == 0 && send_now(outbox, type, body, fd) != -EAGAIN)) {
        return;
    }
    AUTO_CLOSE int copy = fd < 0 ? fd : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if ((fd >= 0 && copy < 0) || outbox->bytes > QUEUED_BYTES_MAX) {
        shutdown(event_get_fd(outbox->writable), SHUT_WR);
        return;
    }
    struct letter *letter = mem_zeroed(sizeof *letter + body.len);
    *letter = (struct letter){.type = type, .fd = take_fd(&copy), .len = body.len};
    memcpy(letter->body, body.data, body.len);
    STAILQ_INSERT_TAIL(&outbox->letters, letter, link);
    outbox->bytes += sizeof *letter + body.len;
    event_add(outbox->writable, NULL);
}
