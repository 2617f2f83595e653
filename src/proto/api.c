/* The form of api.h's messages. Runs in the supervisor, the spawner and their clients. */
#include "proto/api.h"

#include "lib/base/fs.h"

#include <sys/socket.h>

#define ANSWER_SECONDS 10

int api_pack(struct api_value value, const int *fds, size_t fd_count, struct api_packet *out_packet)
{
    struct api_packet *packet = out_packet;
    *packet = (struct api_packet){.file = -EBADF};
    for (; packet->fd_count < fd_count; packet->fd_count++) {
        packet->fds[packet->fd_count] = fds[packet->fd_count];
    }
    buf_add_u8(&packet->body, API_VERSION);
    buf_add_u8(&packet->body, false);
    codec_write(value.schema, value.data, &packet->body);
    if (packet->body.len < MESSAGE_BYTES_MAX) {
        return 0;
    }
    buf_drop(&packet->body, 2);
    packet->fds[packet->fd_count++] = packet->file = memory_file(buf_span(&packet->body));
    buf_truncate(&packet->body, 0);
    buf_add_u8(&packet->body, API_VERSION);
    buf_add_u8(&packet->body, true);
    return MIN(packet->file, 0);
}

void api_packet_clear(struct api_packet *packet)
{
    buf_wipe(&packet->body); /* an API_MASK may hold a key */
    fd_close(&packet->file);
}

int api_send(int connection, uint8_t type, struct api_value value, int fd)
{
    AUTO(api_packet_clear) struct api_packet packet;
    int r = api_pack(value, &fd, fd >= 0, &packet);
    return r < 0 ? r
                 : message_send(connection, type, buf_span(&packet.body), packet.fds,
                                packet.fd_count);
}

bool api_read(struct message *message, struct arena *arena, struct api_value out_value)
{
    uint8_t version;
    uint8_t in_file;
    if (!read_u8(&message->body, &version) || version != API_VERSION ||
        !read_u8(&message->body, &in_file) || (in_file && message->fd_count == 0)) {
        return false;
    }
    if (!in_file) {
        return codec_read(out_value.schema, arena, message->body.rest, out_value.data);
    }
    AUTO_CLOSE int file = message->fds[--message->fd_count];
    return codec_read_file(out_value.schema, arena, file, out_value.data) == 0;
}

int api_read_failure(struct reader *body, struct error *err)
{
    if (!error_read(body, err)) {
        return error_set(err, -EBADMSG, "a process of ringfort's failed, and did not say why");
    }
    return error_code(err);
}

void api_reply(int socket_fd, int result, struct api_value value, int fd, const struct error *err)
{
    fcntl(socket_fd, F_SETFL, O_NONBLOCK);
    best_effort(result < 0 ? message_send(socket_fd, API_FAILED, BYTES_OF(*err), NULL, 0)
                           : api_send(socket_fd, API_DONE, value, fd));
}

int api_call(int connection, enum api_message type, struct api_value value, struct arena *arena,
             struct api_value out_answer, struct error *err)
{
    int ends[2];
    int r = message_pair(ends);
    if (r < 0) {
        return error_cause(err, r, "cannot make a socket");
    }
    AUTO_CLOSE int answer_fd = ends[0];
    AUTO_MESSAGE(message);
    r = api_send(connection, (uint8_t)type, value, ends[1]);
    close(ends[1]);
    setsockopt(answer_fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = ANSWER_SECONDS},
               sizeof(struct timeval));
    r = r < 0 ? r : message_receive(answer_fd, 0, &message);
    /* A supervisor of another version says so on the connection. */
    uint8_t next = 0;
    if (r == -EPIPE && recv(connection, &next, 1, MSG_PEEK | MSG_DONTWAIT) == 1 &&
        next == API_FAILED) {
        r = message_receive(connection, 0, &message);
    }
    if (r == -EPIPE || r == -ECONNRESET) {
        return error_set(err, -ESRCH, "the run has ended");
    }
    if (r == 0 && message.type == API_FAILED) {
        return api_read_failure(&message.body, err);
    }
    if (r < 0 || !api_read(&message, arena, out_answer)) {
        return error_cause(err, r < 0 ? r : -EBADMSG, "the sandbox's supervisor does not answer");
    }
    return message.fd_count > 0 ? take_fd(&message.fds[0]) : 0;
}
