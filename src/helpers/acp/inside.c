/* The sandbox's command under --acp. It starts the agent or its adapter, and relays their messages
 * but for those that serve.c answers. It runs inside, where the agent could get round it, so no
 * wall rests on it: the filter outside passes no request for a file or a terminal either. */
#include "helpers/acp/roles.h"

#include "helpers/acp/serve.h"
#include "lib/base/fs.h"
#include "lib/base/process.h"
#include "proto/acp.h"

#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

/* For ACP_AGENT: the name of the variable that led to it, and then the agent's command line. */
#define COMMAND_VARIABLE "RINGFORT_ACP_COMMAND"
#define BACKLOG_BYTES MIB

enum {
    WAIT_SIGNALS,
    WAIT_FROM_EDITOR,
    WAIT_FROM_AGENT,
    WAIT_TO_EDITOR,
    WAIT_TO_AGENT,
    WAIT_COUNT
};

struct agent_relay {
    struct rpc_peer editor;
    struct rpc_peer agent;
    struct acp_server server;
    int from_editor; /* each is negative once it has ended */
    int from_agent;
    int to_agent;
    pid_t pid;
    int status; /* negative while the agent runs */
};

static _Noreturn void become(const char *const *argv)
{
    execvp(argv[0], (char *const *)argv);
    int code = errno;
    fprintf(stderr, "ringfort: cannot run %s in the sandbox: %s\n", argv[0], strerror(code));
    _exit(code == ENOENT ? 127 : 126);
}

int agent_main(char **argv)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_JSON json_t *given = json_loads(getenv(COMMAND_VARIABLE) ?: "", 0, NULL);
    struct strings words = json_get_names(&arena, given);
    if (words.len < 2) {
        fputs("ringfort: only an adapter under `ringfort run --acp` can start this\n", stderr);
        return 126;
    }
    unsetenv(COMMAND_VARIABLE);
    unsetenv(words.items[0]);
    strings_extend(&arena, &words, (const char *const *)argv);
    become(&words.items[1]);
}

static _Noreturn void become_agent(const char *const *argv)
{
    struct arena arena = {0};
    const char *variable = argv[0];
    const char *adapter = argv[1];
    process_reset_signals();
    if (!*adapter) {
        become(&argv[2]);
    }
    struct strings words = strings_of(&arena, WORDS(variable));
    strings_extend(&arena, &words, &argv[2]);
    setenv(COMMAND_VARIABLE, json_format(&arena, json_names(&words), JSON_COMPACT), 1);
    setenv(variable, ACP_AGENT, 1);
    become(WORDS(adapter));
}

static int start_agent(struct agent_relay *relay, const char *const *argv)
{
    int input[2];
    int output[2];
    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0 || (relay->pid = fork()) < 0) {
        return errno_code();
    }
    if (relay->pid == 0) {
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        become_agent(argv);
    }
    close(input[0]);
    close(output[1]);
    relay->to_agent = input[1];
    relay->from_agent = output[0];
    const int fds[] = {STDIN_FILENO, STDOUT_FILENO, input[1], output[0]};
    for (size_t i = 0; i < ARRAY_LEN(fds); i++) {
        fcntl(fds[i], F_SETFL, O_NONBLOCK);
    }
    return 0;
}

static void pass_line(struct rpc_peer *to, struct span line)
{
    buf_add(&to->out, line);
    buf_add_u8(&to->out, '\n');
}

static void take_from_agent(struct agent_relay *relay)
{
    if (!rpc_read(&relay->agent, relay->from_agent)) {
        fd_close(&relay->from_agent);
    }
    for (struct span line; rpc_next_line(&relay->agent, &line);) {
        AUTO(rpc_message_clear) struct rpc_message message;
        rpc_parse(line, &message);
        bool is_call = !message.fault && message.method;
        json_t *tool_call = json_at(message.root, message.id ? "params.toolCall" : "params.update");
        if (is_call && serve_show_terminals(&relay->server, tool_call)) {
            rpc_send(&relay->editor, json_incref(message.root));
        } else if (!is_call || !message.id || !serve_request(&relay->server, &message)) {
            pass_line(&relay->editor, line);
        }
    }
}

static void take_from_editor(struct agent_relay *relay)
{
    if (!rpc_read(&relay->editor, relay->from_editor)) {
        fd_close(&relay->from_editor);
    }
    for (struct span line; rpc_next_line(&relay->editor, &line);) {
        pass_line(&relay->agent, line);
    }
}

/* Init sends the other signals to our whole group. */
static void take_signals(struct agent_relay *relay, int signal_fd)
{
    for (struct signalfd_siginfo info; read(signal_fd, &info, sizeof info) == sizeof info;) {
        best_effort(info.ssi_signo == SIGTERM && kill(relay->pid, SIGTERM));
    }
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        relay->status = pid == relay->pid ? process_status_code(status) : relay->status;
        serve_child_ended(&relay->server, pid, status);
    }
}

static void take_turn(struct agent_relay *relay, int signal_fd)
{
    size_t for_editor = relay->editor.out.len;
    size_t for_agent = relay->agent.out.len;
    bool hears_agent = for_editor < BACKLOG_BYTES && for_agent < 3 * RPC_BYTES_MAX;
    struct pollfd waits[WAIT_COUNT + SERVED_TERMINALS_MAX] = {
        [WAIT_SIGNALS] = {signal_fd, .events = POLLIN},
        [WAIT_FROM_EDITOR] = {for_agent < BACKLOG_BYTES ? relay->from_editor : -1,
                              .events = POLLIN},
        [WAIT_FROM_AGENT] = {hears_agent ? relay->from_agent : -1, .events = POLLIN},
        [WAIT_TO_EDITOR] = {for_editor > 0 ? STDOUT_FILENO : -1, .events = POLLOUT},
        [WAIT_TO_AGENT] = {for_agent > 0 ? relay->to_agent : -1, .events = POLLOUT},
    };
    serve_fill_waits(&relay->server, &waits[WAIT_COUNT]);
    poll(waits, ARRAY_LEN(waits), -1);
    serve_take_output(&relay->server, &waits[WAIT_COUNT]);
    if (waits[WAIT_SIGNALS].revents) {
        take_signals(relay, signal_fd);
    }
    /* Once the agent has ended, one read takes what it left in the pipe. */
    if (waits[WAIT_FROM_AGENT].revents || relay->status >= 0) {
        take_from_agent(relay);
    }
    if (waits[WAIT_FROM_EDITOR].revents) {
        take_from_editor(relay);
    }
    best_effort(rpc_write(&relay->editor, STDOUT_FILENO));
    if (!rpc_write(&relay->agent, relay->to_agent) ||
        (relay->from_editor < 0 && relay->agent.out.len == 0)) {
        fd_close(&relay->to_agent);
    }
}

int inside_main(char **argv)
{
    static const int taken[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGPIPE};
    struct agent_relay relay = {.from_editor = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3),
                                .status = -1};
    relay.server.agent = &relay.agent;
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_LEN(taken); i++) {
        sigaddset(&signals, taken[i]);
    }
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int signal_fd = sys_result(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
    int r = signal_fd < 0 ? signal_fd : start_agent(&relay, (const char *const *)argv);
    if (r < 0) {
        fprintf(stderr, "ringfort: cannot start the agent: %s\n", strerror(-r));
        return 126;
    }
    while (relay.status < 0) {
        take_turn(&relay, signal_fd);
    }
    fcntl(STDOUT_FILENO, F_SETFL, 0);
    best_effort(write_all(STDOUT_FILENO, buf_span(&relay.editor.out)));
    _exit(relay.status);
}
