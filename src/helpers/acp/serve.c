/* See serve.h. Runs inside the sandbox with the agent's own rights, so it guards nothing: what the
 * agent may not read, write or run, the walls refuse here too. */
#include "helpers/acp/serve.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/process.h"

#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

/* Escaped as JSON, so many bytes still fit in a message. */
#define TEXT_BYTES_MAX (5 * MIB)
#define TERMINAL_NAME "ringfort-%" PRIu64

static json_t *file_error(json_t *id, int code, const char *verb, const char *path)
{
    return rpc_error(id, code == -ENOENT ? RPC_NOT_FOUND : RPC_INTERNAL_ERROR, "cannot %s %s: %s",
                     verb, path, code == -EINVAL ? "it is no regular file" : strerror(-code));
}

static int open_regular(const char *path, int flags)
{
    struct stat st;
    AUTO_CLOSE int fd = sys_result(open(path, flags | O_NONBLOCK | O_CLOEXEC, 0666));
    return fd >= 0 && (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode)) ? -EINVAL : take_fd(&fd);
}

static void skip_lines(struct reader *in, int64_t count)
{
    for (struct span line; count > 0 && read_piece(in, '\n', &line);) {
        count--;
    }
}

static json_t *read_text(json_t *id, const json_t *params, const char *path)
{
    AUTO_BUF struct buf text = {0};
    AUTO_CLOSE int fd = open_regular(path, O_RDONLY);
    int r = fd < 0 ? fd : read_all(fd, TEXT_BYTES_MAX, &text);
    if (r < 0) {
        return file_error(id, r, "read", path);
    }
    struct reader in = reader_of((struct span){buf_string(&text), text.len});
    skip_lines(&in, MAX(json_get_number(params, "line"), 1) - 1);
    struct span wanted = in.rest;
    const json_t *limit = json_object_get(params, "limit");
    skip_lines(&in, json_is_integer(limit) ? json_integer_value(limit) : INT64_MAX);
    json_t *content = json_stringn(wanted.data, wanted.len - reader_left(&in));
    return content ? rpc_result(id, json_pack("{so}", "content", content))
                   : rpc_error(id, RPC_INTERNAL_ERROR, "%s is not UTF-8 text", path);
}

/* Not mkdirs, which needs openat2: a sandbox that root started goes without that call. */
static int make_parents(struct arena *arena, const char *path)
{
    const char *folder = path_parent(arena, path);
    int r = file_exists(folder) || !*folder ? 1 : make_parents(arena, folder);
    return r == 0 ? sys_result(mkdir(folder, 0777)) : MIN(r, 0);
}

static json_t *write_text(json_t *id, const json_t *params, const char *path)
{
    AUTO_ARENA struct arena arena = {0};
    const json_t *content = json_object_get(params, "content");
    if (!json_is_string(content)) {
        return rpc_error(id, RPC_INVALID_PARAMS, "\"content\" must be a string");
    }
    int r = strlen(path) < PATH_MAX ? make_parents(&arena, path_clean(&arena, "/", path)) : 0;
    AUTO_CLOSE int fd = r < 0 ? r : open_regular(path, O_WRONLY | O_CREAT | O_TRUNC);
    r = fd < 0 ? fd : write_all(fd, rpc_bytes(content));
    return r < 0 ? file_error(id, r, "write", path) : rpc_result(id, json_object());
}

/* Editors give a command without arguments to a shell, and agents count on that. */
static _Noreturn void become_command(const json_t *params, const char *command, int output_fd)
{
    struct arena arena = {0};
    const char *cwd = rpc_text(params, "cwd");
    struct strings argv = strings_of(&arena, WORDS(command));
    json_each (i, word, json_object_get(params, "args")) {
        strings_add(&arena, &argv, rpc_bytes(word).data);
    }
    if (argv.len == 1 && access(command, X_OK) < 0) {
        argv = strings_of(&arena, WORDS("/bin/sh", "-c", command));
    }
    json_each (i, variable, json_object_get(params, "env")) {
        setenv(json_get_text(variable, "name", ""), json_get_text(variable, "value", ""), 1);
    }
    process_reset_signals();
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output_fd, STDOUT_FILENO);
    dup2(output_fd, STDERR_FILENO);
    if (cwd && chdir(cwd) < 0) {
        perror(cwd);
        _exit(126);
    }
    execvp(argv.items[0], (char *const *)argv.items);
    perror(command);
    _exit(127);
}

static json_t *create_terminal(struct acp_server *server, json_t *id, const json_t *params)
{
    const char *command = rpc_text(params, "command");
    size_t place = 0;
    while (place < SERVED_TERMINALS_MAX && server->terminals[place].number) {
        place++;
    }
    if (!command || place == SERVED_TERMINALS_MAX) {
        return command ? rpc_error(id, RPC_INTERNAL_ERROR, "%d terminals are open; release one",
                                   SERVED_TERMINALS_MAX)
                       : rpc_error(id, RPC_INVALID_PARAMS, "\"command\" must be a string");
    }
    int ends[2] = {-1, -1};
    int pid = pipe2(ends, O_CLOEXEC) < 0 ? errno_code() : sys_result(fork());
    if (pid == 0) {
        setpgid(0, 0);
        become_command(params, command, ends[1]);
    }
    fd_close(&ends[1]);
    if (pid < 0) {
        fd_close(&ends[0]);
        return rpc_error(id, RPC_INTERNAL_ERROR, "cannot start %s: %s", command, strerror(-pid));
    }
    setpgid(pid, pid); /* here too, for a kill that comes before the child has run */
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    const json_t *limit = json_object_get(params, "outputByteLimit");
    server->terminals[place] = (struct served_terminal){
        ++server->started, pid, ends[0], .waiting = json_array(),
        .limit_bytes = json_is_integer(limit)
                           ? MIN((size_t)json_integer_value(limit), TEXT_BYTES_MAX)
                           : TEXT_BYTES_MAX};
    return rpc_result(
        id, json_pack("{so}", "terminalId", json_sprintf(TERMINAL_NAME, server->started)));
}

/* One read takes all that a pipe holds. Only the end of the output is kept, in whole characters. */
static void take_output(struct served_terminal *terminal)
{
    struct buf *output = &terminal->output;
    ssize_t len = read(terminal->fd, buf_room(output, MIB), MIB);
    buf_added(output, (size_t)MAX(len, 0));
    if (len == 0) {
        fd_close(&terminal->fd);
    }
    if (output->len > terminal->limit_bytes) {
        terminal->truncated = true;
        buf_drop(output, output->len - terminal->limit_bytes);
        struct reader in = reader_of(buf_span(output));
        buf_drop(output, read_while(&in, is_utf8_continuation).len);
    }
}

static json_t *output_of(struct served_terminal *terminal)
{
    const char *text = buf_string(&terminal->output);
    return json_stringn(text, terminal->output.len) ?: json_text(text);
}

static struct served_terminal *find_terminal(struct acp_server *server, const json_t *holder)
{
    for (size_t i = 0; i < SERVED_TERMINALS_MAX; i++) {
        struct served_terminal *terminal = &server->terminals[i];
        AUTO_JSON json_t *name =
            terminal->number ? json_sprintf(TERMINAL_NAME, terminal->number) : NULL;
        if (json_equal(name, json_object_get(holder, "terminalId"))) {
            return terminal;
        }
    }
    return NULL;
}

static void finish_terminal(struct acp_server *server, struct served_terminal *terminal, int status)
{
    terminal->status =
        WIFEXITED(status)
            ? json_pack("{sisn}", "exitCode", WEXITSTATUS(status), "signal")
            : json_pack("{snso}", "exitCode", "signal",
                        json_sprintf("SIG%s", sigabbrev_np(WTERMSIG(status)) ?: "RT"));
    take_output(terminal);
    json_each (i, id, terminal->waiting) {
        rpc_send(server->agent, rpc_result(id, json_incref(terminal->status)));
    }
}

static void release_terminal(struct acp_server *server, struct served_terminal *terminal)
{
    if (!terminal->status) {
        finish_terminal(server, terminal, W_EXITCODE(0, SIGKILL));
    }
    fd_close(&terminal->fd);
    buf_clear(&terminal->output);
    json_decref(terminal->status);
    json_decref(terminal->waiting);
    *terminal = (struct served_terminal){0};
}

/* Returns NULL if the answer comes later. */
static json_t *use_terminal(struct acp_server *server, json_t *id, const char *verb,
                            const json_t *params)
{
    struct served_terminal *terminal = find_terminal(server, params);
    if (!terminal) {
        return rpc_error(id, RPC_NOT_FOUND, "there is no such terminal");
    }
    if (str_equal(verb, "terminal/output")) {
        return rpc_result(id, json_pack("{sosbsO*}", "output", output_of(terminal), "truncated",
                                        terminal->truncated, "exitStatus", terminal->status));
    }
    if (str_equal(verb, "terminal/wait_for_exit")) {
        best_effort(terminal->status || json_array_append(terminal->waiting, id));
        return terminal->status ? rpc_result(id, json_incref(terminal->status)) : NULL;
    }
    best_effort(terminal->status || kill(-terminal->pid, SIGKILL));
    if (str_equal(verb, "terminal/release")) {
        release_terminal(server, terminal);
    }
    return rpc_result(id, json_object());
}

bool serve_request(struct acp_server *server, const struct rpc_message *request)
{
    const json_t *params = json_object_get(request->root, "params");
    const char *path = rpc_text(params, "path");
    bool reads = str_equal(request->method, "fs/read_text_file");
    json_t *answer;
    if (reads || str_equal(request->method, "fs/write_text_file")) {
        answer = path && *path == '/'
                     ? (reads ? read_text : write_text)(request->id, params, path)
                     : rpc_error(request->id, RPC_INVALID_PARAMS, "\"path\" must be absolute");
    } else if (str_equal(request->method, "terminal/create")) {
        answer = create_terminal(server, request->id, params);
    } else if (words_contain(WORDS("terminal/output", "terminal/wait_for_exit", "terminal/kill",
                                   "terminal/release"),
                             request->method)) {
        answer = use_terminal(server, request->id, request->method, params);
    } else {
        return false;
    }
    if (answer) {
        rpc_send(server->agent, answer);
    }
    return true;
}

bool serve_show_terminals(struct acp_server *server, json_t *tool_call)
{
    json_t *content = json_object_get(tool_call, "content");
    bool found = false;
    json_each (i, item, content) {
        struct served_terminal *terminal = find_terminal(server, item);
        if (terminal) {
            json_array_set_new(content, i,
                               json_pack("{sss{ssso}}", "type", "content", "content", "type",
                                         "text", "text", output_of(terminal)));
            found = true;
        }
    }
    return found;
}

void serve_fill_waits(const struct acp_server *server, struct pollfd *waits)
{
    for (size_t i = 0; i < SERVED_TERMINALS_MAX; i++) {
        const struct served_terminal *terminal = &server->terminals[i];
        waits[i] = (struct pollfd){terminal->number ? terminal->fd : -1, .events = POLLIN};
    }
}

void serve_take_output(struct acp_server *server, const struct pollfd *waits)
{
    for (size_t i = 0; i < SERVED_TERMINALS_MAX; i++) {
        if (waits[i].revents) {
            take_output(&server->terminals[i]);
        }
    }
}

void serve_child_ended(struct acp_server *server, pid_t pid, int wait_status)
{
    for (size_t i = 0; i < SERVED_TERMINALS_MAX; i++) {
        struct served_terminal *terminal = &server->terminals[i];
        if (terminal->pid == pid && !terminal->status) {
            finish_terminal(server, terminal, wait_status);
        }
    }
}
