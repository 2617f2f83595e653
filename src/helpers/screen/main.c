/* ringfort-screen keeps what a command has drawn, for a terminal that attaches later. The first
 * process only starts and replaces a child, and reads nothing of a sandbox's. The child does, so it
 * has no files, no key and no call but those for its one channel and for memory. */
#include "helpers/screen/emulator.h"
#include "lib/base/builtin.h"
#include "lib/base/lockdown.h"
#include "lib/base/message.h"
#include "lib/base/process.h"
#include "proto/replica.h"

#include <locale.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

static void send_all(uint8_t type, struct buf *bytes)
{
    while (bytes->len > 0) {
        struct span piece = {buf_span(bytes).data, MIN(bytes->len, MESSAGE_BYTES_MAX - 1)};
        best_effort(message_send(STDIN_FILENO, type, piece, NULL, 0));
        buf_drop(bytes, piece.len);
    }
}

static void obey(struct emulator *emulator, struct message *message)
{
    AUTO_BUF struct buf reply = {0};
    struct terminal_modes modes;
    struct winsize size;
    if (message->type == REPLICA_SEEN || message->type == REPLICA_UNSEEN) {
        emulator_feed(emulator, message->body.rest);
        buf_truncate(&emulator->answers, message->type == REPLICA_SEEN ? 0 : SIZE_MAX);
        send_all(REPLICA_ANSWER, &emulator->answers);
        return;
    }
    if (message->type == REPLICA_RESIZE && read_bytes(&message->body, sizeof size, &size)) {
        emulator_resize(emulator, size.ws_row, size.ws_col);
        return;
    }
    if (message->type == REPLICA_PAINT && read_bytes(&message->body, sizeof modes, &modes)) {
        emulator_adopt(emulator, &modes);
        emulator_paint(emulator, &reply);
    } else {
        emulator_text(emulator, &reply);
    }
    send_all(REPLICA_PIECE, &reply);
    best_effort(message_send(STDIN_FILENO, REPLICA_DONE, span_of(""), NULL, 0));
}

static _Noreturn void serve(int channel)
{
    process_follow_parent();
    if (dup2(channel, STDIN_FILENO) < 0 || process_close_others(NULL, 0) < 0 ||
        seccomp_enforce(builtin_file("filters/screen")) < 0) {
        _exit(1);
    }
    struct emulator emulator;
    emulator_init(&emulator);
    for (;;) {
        AUTO_MESSAGE(message);
        if (message_receive(STDIN_FILENO, 0, &message) < 0) {
            _exit(0);
        }
        obey(&emulator, &message);
    }
}

static int confine(void)
{
    struct landlock ruleset;
    int abi = landlock_abi();
    int r = abi < 0 ? abi : sys_result(setrlimit(RLIMIT_CORE, &(struct rlimit){0}));
    r = r < 0 ? r : capabilities_drop();
    r = r < 0 ? r : landlock_init(&ruleset, abi);
    r = r < 0 ? r : landlock_enforce(&ruleset);
    return r < 0 ? r : landlock_try();
}

int main(void)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* which reads a file */
    if (confine() < 0) {
        _exit(1);
    }
    for (pid_t child = 0;;) {
        AUTO_MESSAGE(message);
        int r = message_receive(STDIN_FILENO, 0, &message);
        if (child > 0) {
            kill(child, SIGKILL);
            process_wait(child);
        }
        if (r < 0 || message.type != REPLICA_START || message.fd_count != 1) {
            _exit(0);
        }
        child = fork();
        if (child == 0) {
            serve(message.fds[0]);
        }
    }
}
