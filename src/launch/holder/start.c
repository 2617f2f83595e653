/* The holder's way from the caller's process to one of its own. Runs in ringfort, before anything
 * has been read from a sandbox. */
#include "launch/holder/holder.h"

#include "launch/terminal/terminal.h"
#include "lib/base/fs.h"
#include "lib/base/message.h"
#include "lib/base/process.h"
#include "lib/io/unix.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ttydefaults.h>

#define BACKLOG 16
#define INPUT_WAIT_SECONDS 3 /* sshd, for one, hands over a pipe that nobody will write to */
#define INPUT_BYTES_MAX (64 * MIB)
#define DEFAULT_TERM "xterm-256color"
#define DEFAULT_ROWS 24
#define DEFAULT_COLUMNS 80

bool holder_suits_streams(void)
{
    unsigned devices[3];
    for (int i = 0; i < 3; i++) {
        if (!isatty(i) || ioctl(i, TIOCGDEV, &devices[i]) < 0 || devices[i] != devices[0]) {
            return false;
        }
    }
    return true;
}

/* Returns -ENODATA if a pipe or a socket is empty. One that is still being written is read to its
 * end, since the caller may close it once we return. A finished pipe keeps its bytes too. */
static int copy_stream(bool is_pipe, const struct notifier *alarm)
{
    struct pollfd input = {STDIN_FILENO, .events = POLLIN | POLLRDHUP};
    AUTO_BUF struct buf bytes = {0};
    int waiting = 0;
    int ends[2];
    if (TEMP_FAILURE_RETRY(poll(&input, 1, INPUT_WAIT_SECONDS * 1000)) == 0) {
        notify(alarm,
               "no input came within %d seconds, so the command gets none; give it a file with <, "
               "or /dev/null",
               INPUT_WAIT_SECONDS);
        return -ENODATA;
    }
    if (ioctl(STDIN_FILENO, FIONREAD, &waiting) < 0 || waiting == 0) {
        return -ENODATA;
    }
    if (!is_pipe || !(input.revents & POLLHUP)) {
        int r = read_all(STDIN_FILENO, INPUT_BYTES_MAX, &bytes);
        return r < 0 ? r : memory_file(buf_span(&bytes));
    }
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return errno_code();
    }
    fcntl(ends[1], F_SETPIPE_SZ, fcntl(STDIN_FILENO, F_GETPIPE_SZ));
    best_effort(tee(STDIN_FILENO, ends[1], (size_t)waiting, SPLICE_F_NONBLOCK));
    close(ends[1]);
    return ends[0];
}

/* The same input by a descriptor that the caller does not share, or -ENODATA. */
static int copy_input(const struct notifier *alarm)
{
    struct stat st = {0};
    fstat(STDIN_FILENO, &st);
    if (!S_ISREG(st.st_mode)) {
        return S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode)
                   ? copy_stream(S_ISFIFO(st.st_mode), alarm)
                   : -ENODATA;
    }
    int fd = open("/proc/self/fd/0", O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return sys_result(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3));
    }
    lseek(fd, lseek(STDIN_FILENO, 0, SEEK_CUR), SEEK_SET);
    return fd;
}

int holder_fork(struct holder *holder, struct error *err)
{
    int ends[2];
    pid_t client = getpid();
    int r = message_pair(ends);
    int pid = r < 0 ? r : sys_result(fork());
    if (pid < 0) {
        best_effort(r < 0 || close(ends[0]) || close(ends[1]));
        return error_cause(err, pid, "cannot start the run's process");
    }
    close(ends[pid > 0]);
    holder->first_fd = ends[pid == 0];
    /* Until the command starts, the two are one to whoever ends the client. */
    if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != client)) {
        _exit(128 + SIGTERM);
    }
    const char *term = getenv("TERM");
    if (pid == 0 && holder->starts_detached && (!term || !*term || str_equal(term, "dumb"))) {
        setenv("TERM", DEFAULT_TERM, 1);
    }
    return pid;
}

int holder_open(struct holder *holder, int sandbox_fd, struct error *err)
{
    holder->input_fd = holder->starts_detached ? copy_input(holder->alarm) : -ENODATA;
    if (holder->input_fd < 0 && holder->input_fd != -ENODATA) {
        error_fill(err, holder->input_fd, true, "cannot take in the command's input");
        return error_remedy(err, "a pipe may bring %d MiB; give a file with <",
                            (int)(INPUT_BYTES_MAX / MIB));
    }
    int r = holder_files_create(sandbox_fd, &holder->files);
    r = r < 0 ? r : holder_files_reserve(&holder->files);
    /* A run in the foreground tells its end to its own terminal. */
    if (r < 0 && (holder->starts_detached || holder->files.fds[HOLDER_FILE_OUTPUT] <= 0)) {
        return error_cause(err, r, "cannot write to the folder of the sandbox %s", holder->sandbox);
    }
    holder->state =
        (struct holder_state){holder->starts_detached, .detach_key = holder->detach_key};
    holder_state_write(&holder->files, holder->state);
    struct sockaddr_un address = unix_address_at(sandbox_fd, HOLDER_SOCKET);
    holder->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    unlinkat(sandbox_fd, HOLDER_SOCKET, 0);
    if (holder->listener >= 0 &&
        bind(holder->listener, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(holder->listener, BACKLOG) == 0) {
        return 0;
    }
    /* A run in the foreground goes on without it, as it does without the supervisor's socket. */
    r = error_errno(err, "cannot make the socket for `ringfort attach`");
    fd_close(&holder->listener);
    holder->state.detach_key = 0;
    holder->hangup_detaches = false;
    holder_state_write(&holder->files, holder->state);
    return holder->starts_detached ? r : 0;
}

/* As a terminal emulator sets a new one up. */
static struct termios fresh_modes(void)
{
    struct termios modes = {
        .c_iflag = ICRNL | IXON | IUTF8,
        .c_oflag = OPOST | ONLCR,
        .c_cflag = CS8 | CREAD,
        .c_lflag = TTYDEF_LFLAG | ECHOK,
        .c_cc = {[VINTR] = CINTR,
                 [VQUIT] = CQUIT,
                 [VERASE] = CERASE,
                 [VKILL] = CKILL,
                 [VEOF] = CEOF,
                 [VMIN] = CMIN,
                 [VSTART] = CSTART,
                 [VSTOP] = CSTOP,
                 [VSUSP] = CSUSP,
                 [VREPRINT] = CREPRINT,
                 [VDISCARD] = CDISCARD,
                 [VWERASE] = CWERASE,
                 [VLNEXT] = CLNEXT},
    };
    cfsetspeed(&modes, B38400);
    return modes;
}

void holder_describe_terminal(const struct holder *holder, struct job *job)
{
    struct terminal ours;
    terminal_open(&ours, &job->terminal);
    terminal_clear(&ours);
    if (holder->starts_detached) {
        struct winsize size = job->terminal.size;
        job->terminal = (struct job_terminal){
            true,
            {holder->input_fd < 0, true, true},
            fresh_modes(),
            size.ws_row && size.ws_col ? size
                                       : (struct winsize){DEFAULT_ROWS, .ws_col = DEFAULT_COLUMNS}};
    }
}

/* Ours are all close-on-exec, and none that came through an exec can be. */
static int close_inherited(void)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_CLOSE int fd = sys_result(open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    struct dir_listing listing = {0};
    int r = fd < 0 ? fd : dir_read(&arena, fd, &listing);
    list_each (entry, listing) {
        uint64_t number;
        if (span_to_u64(span_of(entry->name), INT32_MAX, &number) && number > STDERR_FILENO &&
            fcntl((int)number, F_GETFD) == 0) {
            close((int)number);
        }
    }
    return r;
}

int holder_leave_caller(struct holder *holder, struct error *err)
{
    int r = close_inherited();
    r = r < 0 ? r : process_detach();
    if (r < 0 || chdir("/") < 0 || prctl(PR_SET_PDEATHSIG, 0) < 0 ||
        dup2(holder->messages_fd, STDERR_FILENO) < 0 ||
        (holder->input_fd >= 0 && dup2(holder->input_fd, STDIN_FILENO) < 0)) {
        return error_cause(err, r < 0 ? r : errno_code(), "cannot leave the caller's session");
    }
    fd_close(&holder->input_fd);
    prctl(PR_SET_NAME, "ringfort-holder");
    return 0;
}

void holder_finish(struct holder *holder, int exit_code)
{
    AUTO_BUF struct buf messages = {0};
    best_effort(holder->messages_fd > 0 && lseek(holder->messages_fd, 0, SEEK_SET) == 0 &&
                read_all(holder->messages_fd, HOLDER_FILE_BYTES_MAX, &messages) == 0 &&
                write_all(holder->files.fds[HOLDER_FILE_MESSAGES], buf_span(&messages)));
    holder->state.exit_code = (uint8_t)exit_code;
    holder->state.ended = true;
    if (holder->files.fds[HOLDER_FILE_STATE] > 0) {
        holder_state_write(&holder->files, holder->state);
    }
}
