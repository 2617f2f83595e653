/* The filter's process. It alone holds the editor's pipes. It starts with no variables, before any
 * key is looked for, and confines itself before it reads a byte: afterwards it can open no file,
 * connect to nothing, start no program and send no signal. */
#include "helpers/acp/roles.h"

#include "helpers/acp/filter.h"
#include "lib/base/lockdown.h"
#include "lib/base/message.h"
#include "proto/acp.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

/* A side is not read while so much waits to be sent to the other. */
#define BACKLOG_BYTES MIB
/* Nor while so much waits for itself, which errors alone can bring about. */
#define OWN_BACKLOG_BYTES (3 * RPC_BYTES_MAX)
/* Once the run has ended, for an editor that neither reads nor asks. */
#define LINGER_MS 5000

struct filter_process {
    struct acp_filter filter;
    int from_editor; /* each is negative once it has ended */
    int to_editor;
    int from_agent;
    int to_agent;
    const char *end; /* why the run has ended, while the agent's last output is still read */
};

static void take_control(struct filter_process *process)
{
    struct acp_filter *filter = &process->filter;
    for (const char *text; !process->end;) {
        AUTO_MESSAGE(message);
        int r = message_receive(ACP_FD_CONTROL, MSG_DONTWAIT, &message);
        if (r == -EAGAIN) {
            return;
        }
        if (r == 0 && message.type == ACP_START && filter_start(filter, message.body)) {
            continue;
        }
        if (r < 0 || !read_string(&message.body, &text)) {
            process->end = "the run has ended";
        } else if (message.type == ACP_NOTE) {
            filter_note(filter, text);
        } else {
            process->end = arena_strdup(&filter->arena, text);
        }
    }
}

static void take_side(struct filter_process *process, struct filter_side *side, int *fd)
{
    if (!rpc_read(&side->peer, *fd)) {
        fd_close(fd);
    }
    filter_take(&process->filter, side);
}

/* The agent's input ends with the editor's. ringfort ends the run if the agent then goes on. */
static void pass_on_end(struct filter_process *process, bool *told)
{
    if (process->from_editor < 0 && process->filter.editor.peer.out.len >= OWN_BACKLOG_BYTES) {
        fd_close(&process->to_editor);
    }
    if (process->to_editor < 0) {
        fd_close(&process->from_editor);
    }
    if (process->from_editor < 0 && process->filter.agent.peer.out.len == 0) {
        fd_close(&process->to_agent);
    }
    if (process->from_editor < 0 && !*told) {
        *told = message_send(ACP_FD_CONTROL, ACP_EDITOR_LEFT, span_of(""), NULL, 0) == 0;
    }
}

/* Returns false if there was nothing more to wait for. */
static bool take_turn(struct filter_process *process)
{
    struct acp_filter *filter = &process->filter;
    size_t for_editor = filter->editor.peer.out.len;
    size_t for_agent = filter->agent.peer.out.len;
    bool started = filter->folders.len > 0;
    bool hears_editor =
        (started || filter->end) && for_agent < BACKLOG_BYTES && for_editor < OWN_BACKLOG_BYTES;
    /* An editor that has left may read no more, and must not hold up the run's end. */
    bool hears_agent = started && !filter->end && for_agent < OWN_BACKLOG_BYTES &&
                       (process->end || process->from_editor < 0 || for_editor < BACKLOG_BYTES);
    bool is_draining = process->end && !filter->end;
    struct pollfd waits[] = {
        {process->end ? -1 : ACP_FD_CONTROL, .events = POLLIN},
        {hears_agent ? process->from_agent : -1, .events = POLLIN},
        /* One that has hung up has little more to be read, and must not go unnoticed. */
        {started || filter->end ? process->from_editor : -1,
         .events = hears_editor ? POLLIN : POLLRDHUP},
        {process->to_editor, .events = for_editor > 0 ? POLLOUT : 0},
        {for_agent > 0 ? process->to_agent : -1, .events = POLLOUT},
    };
    int ready = poll(waits, ARRAY_LEN(waits), is_draining ? 0 : filter->end ? LINGER_MS : -1);
    take_control(process); /* first, so that a refusal is told before the answer that follows it */
    if (waits[1].revents) {
        take_side(process, &filter->agent, &process->from_agent);
    } else if (is_draining) {
        filter_end(filter, process->end);
        fd_close(&process->to_agent);
    }
    if (waits[2].revents) {
        take_side(process, &filter->editor, &process->from_editor);
    }
    if (!rpc_write(&filter->editor.peer, process->to_editor) ||
        (waits[3].revents & (POLLERR | POLLHUP))) {
        fd_close(&process->to_editor);
    }
    if (!rpc_write(&filter->agent.peer, process->to_agent)) {
        fd_close(&process->to_agent);
    }
    return ready != 0 || is_draining;
}

/* A run that never started waits for the editor's first request, to tell it why. */
static bool is_done(const struct filter_process *process)
{
    const struct acp_filter *filter = &process->filter;
    return filter->end && filter->editor.peer.out.len == 0 &&
           (filter->answered || process->from_editor < 0);
}

int outside_main(void)
{
    struct filter_process process = {.from_editor = STDIN_FILENO,
                                     .to_editor = STDOUT_FILENO,
                                     .from_agent = ACP_FD_FROM_AGENT,
                                     .to_agent = ACP_FD_TO_AGENT};
    const int fds[] = {STDIN_FILENO, STDOUT_FILENO, ACP_FD_FROM_AGENT, ACP_FD_TO_AGENT};
    for (size_t i = 0; i < ARRAY_LEN(fds); i++) {
        fcntl(fds[i], F_SETFL, fcntl(fds[i], F_GETFL) | O_NONBLOCK);
    }
    int r = confine_as_relay();
    if (r < 0 || message_send(ACP_FD_CONTROL, ACP_CONFINED, span_of(""), NULL, 0) < 0) {
        return r < 0 ? -r : EPIPE;
    }
    filter_init(&process.filter);
    for (bool told = false; !is_done(&process) && take_turn(&process);) {
        pass_on_end(&process, &told);
    }
    return 0;
}
