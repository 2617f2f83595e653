/* See holder.h. Runs in the holder, and in the commands that ask about a run. */
#include "lib/state/holder.h"

#include "lib/base/fs.h"

#define SUMMARY_BYTES 4096

static const char *const names[] = {"holder.state", "holder.messages", "holder.output"};

int holder_files_create(int sandbox_fd, struct holder_files *files)
{
    for (size_t i = 0; i < HOLDER_FILE_COUNT; i++) {
        int flags = O_RDWR | O_EXCL | (i == HOLDER_FILE_STATE ? 0 : O_APPEND);
        unlinkat(sandbox_fd, names[i], 0);
        files->fds[i] = create_beneath(sandbox_fd, names[i], flags, 0600);
        if (files->fds[i] < 0) {
            return files->fds[i];
        }
    }
    return sys_result(
        fcntl(files->fds[HOLDER_FILE_STATE], F_SETLK, &(struct flock){.l_type = F_WRLCK}));
}

int holder_files_reserve(const struct holder_files *files)
{
    best_effort(fallocate(files->fds[HOLDER_FILE_MESSAGES], FALLOC_FL_KEEP_SIZE, 0, SUMMARY_BYTES));
    return write_all(files->fds[HOLDER_FILE_STATE], BYTES_OF((struct holder_state){0}));
}

int holder_files_open(int sandbox_fd, struct holder_files *files)
{
    for (size_t i = 0; i < HOLDER_FILE_COUNT; i++) {
        files->fds[i] = open_regular_beneath(sandbox_fd, names[i]);
        if (files->fds[i] < 0) {
            return files->fds[i];
        }
    }
    return 0;
}

void holder_files_clear(struct holder_files *files)
{
    for (size_t i = 0; i < HOLDER_FILE_COUNT; i++) {
        if (files->fds[i] > 0) {
            fd_close(&files->fds[i]);
        }
    }
}

void holder_state_write(const struct holder_files *files, struct holder_state state)
{
    best_effort(pwrite(files->fds[HOLDER_FILE_STATE], &state, sizeof state, 0));
}

static struct holder_state read_state(int fd)
{
    struct holder_state state = {0};
    best_effort(pread(fd, &state, sizeof state, 0));
    return state;
}

struct holder_state holder_state_read(const struct holder_files *files)
{
    return read_state(files->fds[HOLDER_FILE_STATE]);
}

struct holder_state holder_state_in(int sandbox_fd)
{
    AUTO_CLOSE int fd = open_regular_beneath(sandbox_fd, names[HOLDER_FILE_STATE]);
    return read_state(fd);
}

bool holder_is_alive(const struct holder_files *files)
{
    struct flock lock = {.l_type = F_RDLCK};
    return fcntl(files->fds[HOLDER_FILE_STATE], F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

int holder_await(const struct holder_files *files)
{
    struct flock lock = {.l_type = F_RDLCK};
    return sys_result(TEMP_FAILURE_RETRY(fcntl(files->fds[HOLDER_FILE_STATE], F_SETLKW, &lock)));
}
