/* See control.h. Both ends are the person's own processes. */
#include "launch/control.h"

#include "lib/base/clock.h"
#include "lib/io/unix.h"
#include "lib/state/lock.h"

#define CONNECT_TRIES 300
#define CONNECT_PAUSE_US 10000
#define CONFIRM_PAUSE_US 500
#define CONFIRM_MS 10000

/* The socket appears a moment after the run has started. */
static int connect_to(int sandbox_fd, struct error *err)
{
    struct sockaddr_un address = unix_address_at(sandbox_fd, API_SOCKET);
    AUTO_CLOSE int fd = sys_result(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    int r = fd < 0 ? fd : -ENOENT;
    for (int i = 0; i < CONNECT_TRIES && (r == -ENOENT || r == -ECONNREFUSED); i++) {
        if (i > 0) {
            usleep(CONNECT_PAUSE_US);
        }
        r = sys_result(connect(fd, (struct sockaddr *)&address, sizeof address));
        if (r < 0 && !store_is_locked(sandbox_fd)) {
            return error_set(err, -ESRCH, "the run has ended");
        }
    }
    return r < 0 ? error_cause(err, r, "cannot reach the sandbox's supervisor") : take_fd(&fd);
}

static int send_to(int sandbox_fd, enum api_message type, struct api_value value, int extra_fd,
                   struct error *err)
{
    AUTO_CLOSE int fd = connect_to(sandbox_fd, err);
    int r = fd < 0 ? 0 : api_send(fd, (uint8_t)type, value, extra_fd);
    return r < 0 ? error_cause(err, r, "cannot reach the sandbox's supervisor") : take_fd(&fd);
}

int control_attach(int sandbox_fd, struct error *err)
{
    return send_to(sandbox_fd, API_EXEC, API_NOTHING, -EBADF, err);
}

int control_for_pauses(int sandbox_fd, struct error *err)
{
    return send_to(sandbox_fd, API_ONLY_PAUSE, API_NOTHING, -EBADF, err);
}

int control_stop(int sandbox_fd, struct error *err)
{
    AUTO_CLOSE int fd = send_to(sandbox_fd, API_STOP, API_NOTHING, -EBADF, err);
    return MIN(fd, 0);
}

int control_mask(int sandbox_fd, struct arena *arena, struct span text,
                 struct api_masking *out_masking, struct error *err)
{
    AUTO_CLOSE int fd = connect_to(sandbox_fd, err);
    return fd < 0 ? fd
                  : api_call(fd, API_MASK, API_VALUE(api_masking, .text = text), arena,
                             (struct api_value){&api_masking_schema, out_masking}, err);
}

int control_status(int sandbox_fd, struct arena *arena, struct api_status *out_status,
                   struct error *err)
{
    AUTO_CLOSE int fd = connect_to(sandbox_fd, err);
    return fd < 0 ? fd
                  : api_call(fd, API_STATUS, API_NOTHING, arena,
                             (struct api_value){&api_status_schema, out_status}, err);
}

int control_operation(int sandbox_fd, enum broker_operation operation, const char *text,
                      struct buf *out_answer, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_CLOSE int fd = connect_to(sandbox_fd, err);
    const char *answer;
    if (fd < 0 || api_call(fd, API_BROKER, API_VALUE(api_operation, operation, text), &arena,
                           (struct api_value){&text_schema, (void *)&answer}, err) < 0) {
        return error_code(err);
    }
    buf_add_text(out_answer, answer);
    return 0;
}

int control_change(int sandbox_fd, enum broker_operation operation, const char *text,
                   struct buf *out_answer, struct error *err)
{
    if (control_operation(sandbox_fd, operation, text, out_answer, err) < 0) {
        return error_code(err);
    }
    int64_t deadline_ms = clock_monotonic_ms() + CONFIRM_MS;
    int r;
    while ((r = control_operation(sandbox_fd, BROKER_CONFIRM, "", out_answer, err)) ==
               -EINPROGRESS &&
           clock_monotonic_ms() < deadline_ms) {
        usleep(CONFIRM_PAUSE_US);
    }
    /* What the change let go may have been the run's last call. */
    return r == -ESRCH ? 0 : r;
}
