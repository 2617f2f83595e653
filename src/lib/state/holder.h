/* What the holder of a run keeps in the sandbox's folder, for `attach`, `wait` and `ps`. Each run
 * makes the files anew, so whoever has them open goes on seeing the same run. */
#pragma once

#include "lib/base/macros.h"

#define HOLDER_SOCKET "holder.socket"
#define HOLDER_FILE_BYTES_MAX (64 * MIB)

enum holder_file {
    HOLDER_FILE_STATE,    /* a struct holder_state, locked for as long as the holder lives */
    HOLDER_FILE_MESSAGES, /* the summary, after the notices that no terminal has shown */
    HOLDER_FILE_OUTPUT,   /* the last output of a run that was detached, once it has ended */
    HOLDER_FILE_COUNT,
};

struct holder_state {
    uint8_t detached;
    uint8_t detach_key; /* as policy_detach_key gives it */
    uint8_t exit_code;
    uint8_t ended; /* it stays zero if the holder is killed */
};

struct holder_files {
    int fds[HOLDER_FILE_COUNT]; /* zero or less where there is none */
};

MUST_CHECK int holder_files_create(int sandbox_fd, struct holder_files *files);
/* Takes the room for the exit code and a short summary now, since the disk may fill up. */
MUST_CHECK int holder_files_reserve(const struct holder_files *files);
MUST_CHECK int holder_files_open(int sandbox_fd, struct holder_files *files);
void holder_files_clear(struct holder_files *files);

void holder_state_write(const struct holder_files *files, struct holder_state state);
/* All zero if there is none. */
struct holder_state holder_state_read(const struct holder_files *files);
struct holder_state holder_state_in(int sandbox_fd);
bool holder_is_alive(const struct holder_files *files);
/* Returns once the holder has exited. */
MUST_CHECK int holder_await(const struct holder_files *files);
