/* The filter's process. It alone holds the server's streams. It starts with no variables and no
 * key, and confines itself before it reads a byte: afterwards it can open no file, connect to
 * nothing and start no program. When it ends, the server's init kills the server. */
#include "helpers/mcp/roles.h"

#include "helpers/mcp/relay.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/lockdown.h"
#include "lib/base/message.h"
#include "lib/base/process.h"
#include "lib/base/text.h"
#include "proto/job.h"
#include "proto/policy_codec.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#define CHUNK_BYTES (64 * KIB)
/* A side is not read while so much waits to be sent to the other. */
#define BACKLOG_BYTES MIB
/* Nor the agent while so much waits for itself, which refusals alone can bring about. */
#define OWN_BACKLOG_BYTES (2 * MCP_MESSAGE_MAX)
#define COMPLAINT_BYTES_MAX (4 * KIB) /* in one line */
/* For a server whose agent has gone: so long to end by itself, and so long again after SIGTERM. */
#define GRACE_MS 2000

enum {
    WAIT_AGENT,
    WAIT_TO_SERVER,
    WAIT_FROM_SERVER,
    WAIT_COMPLAINTS,
    WAIT_JOB,
    WAIT_CONTROL,
    WAIT_HELD,
};

struct line_source {
    int fd; /* negative once it has ended */
    size_t line_max;
    struct buf rest; /* of a line whose end has not come */
};

struct mcp_filter {
    struct arena arena;
    struct mcp_relay relay;
    struct line_source agent;
    struct line_source server;
    struct line_source complaints;
    int to_server;
    int job;
    int exec_error;
    const char *failure; /* why the server has ended, if that is news to the agent */
    bool is_over;        /* all that is left is to send what waits for the agent */
    bool agent_has_gone;
    bool was_told_to_end;
    int64_t deadline_ms;
};

/* The server may print what it has read, so this is for the person, and not for the agent. */
static void take_complaint(UNUSED struct mcp_filter *filter, struct span line)
{
    AUTO_BUF struct buf text = {0};
    struct stat st;
    line.len = MIN(line.len, COMPLAINT_BYTES_MAX);
    text_escape(&text, line);
    buf_add_u8(&text, '\n');
    best_effort(fstat(MCP_FD_COMPLAINTS_FILE, &st) == 0 &&
                (size_t)st.st_size < MCP_COMPLAINTS_MAX &&
                write_all(MCP_FD_COMPLAINTS_FILE, buf_span(&text)));
}

static void take_agents_line(struct mcp_filter *filter, struct span line)
{
    relay_from_agent(&filter->relay, line);
}

static void take_servers_line(struct mcp_filter *filter, struct span line)
{
    if (!relay_from_server(&filter->relay, line)) {
        take_complaint(filter, line);
    }
}

static void fail(struct mcp_filter *filter, const char *what)
{
    filter->failure = filter->failure
                          ?: arena_printf(&filter->arena, "the MCP server %s %s",
                                          filter->relay.server.name, what);
}

/* Returns whether any bytes came. Only the new ones are searched for a line's end. */
static bool read_lines(struct mcp_filter *filter, struct line_source *source,
                       void (*take)(struct mcp_filter *filter, struct span line))
{
    char bytes[CHUNK_BYTES];
    ssize_t len = source->fd < 0 ? 0 : read(source->fd, bytes, sizeof bytes);
    if (len < 0 && errno == EAGAIN) {
        return false;
    }
    struct reader in = reader_of((struct span){bytes, (size_t)MAX(len, 0)});
    for (struct span line; read_until(&in, '\n', &line); buf_clear(&source->rest)) {
        if (source->rest.len > 0) {
            buf_add(&source->rest, line);
            line = buf_span(&source->rest);
        }
        take(filter, line);
    }
    buf_add(&source->rest, in.rest);
    bool is_long = source->rest.len > source->line_max;
    if (is_long && source != &filter->complaints) {
        fail(filter, "was stopped, since a message was larger than 64 MiB");
        buf_clear(&source->rest);
        source->fd = -EBADF;
        job_signal(filter->job, SIGKILL);
    } else if (source->rest.len > 0 && (is_long || len <= 0)) {
        take(filter, buf_span(&source->rest));
        buf_clear(&source->rest);
    }
    source->fd = len > 0 ? source->fd : -EBADF;
    return len > 0;
}

/* Returns false if the other end has gone. */
static bool write_some(int fd, struct buf *out)
{
    ssize_t len = out->len > 0 ? write(fd, buf_span(out).data, out->len) : 0;
    bool is_open = len >= 0 || errno == EAGAIN;
    buf_drop(out, is_open ? (size_t)MAX(len, 0) : out->len);
    return is_open;
}

static void explain_status(struct mcp_filter *filter, int status)
{
    const struct mcp_entry *server = &filter->relay.server;
    struct arena *arena = &filter->arena;
    bool is_expected = filter->agent.fd < 0 && json_object_size(filter->relay.unanswered) == 0;
    if (filter->exec_error) {
        fail(filter, arena_printf(arena, "cannot be started: %.200s: %s", server->command.items[0],
                                  strerror(filter->exec_error)));
    } else if (!filter->agent_has_gone && !(is_expected && status == 0)) {
        fail(filter, arena_printf(arena,
                                  "ended with status %d; the person can read what it printed with "
                                  "`ringfort log --mcp %s`",
                                  process_status_code(status), server->name));
    }
}

static void take_job_news(struct mcp_filter *filter)
{
    AUTO_MESSAGE(message);
    struct error err = {0};
    int status = 0;
    int r = message_receive(filter->job, 0, &message);
    if (r == 0 && message.type == JOB_NOT_RUN) {
        best_effort(read_bytes(&message.body, sizeof filter->exec_error, &filter->exec_error));
    }
    if (r == 0 && message.type != JOB_ENDED && message.type != JOB_FAILED) {
        return;
    }
    job_signal(filter->job, SIGKILL); /* for what it has left behind */
    /* What it wrote before its end fits its pipes, which hold at most 1 MiB. */
    for (size_t i = 0; i < MIB / CHUNK_BYTES; i++) {
        read_lines(filter, &filter->server, take_servers_line);
        read_lines(filter, &filter->complaints, take_complaint);
    }
    if (r == 0 && message.type == JOB_ENDED && read_bytes(&message.body, sizeof status, &status)) {
        explain_status(filter, status);
    } else if (r == 0 && error_read(&message.body, &err)) {
        fail(filter, arena_printf(&filter->arena, "cannot be started: %s", err.what));
    } else {
        fail(filter, "has lost its sandbox");
    }
    filter->is_over = true;
}

/* The supervisor speaks only to say why the server may not go on. */
static void take_control_news(struct mcp_filter *filter)
{
    AUTO_MESSAGE(message);
    const char *why = "was stopped, since the run has ended";
    best_effort(message_receive(MCP_FD_CONTROL, 0, &message) == 0 &&
                read_string(&message.body, &why));
    fail(filter, why);
    filter->is_over = true;
}

static void follow_agent(struct mcp_filter *filter)
{
    struct mcp_relay *relay = &filter->relay;
    if (filter->agent.fd < 0) {
        relay_withdraw_all(relay, "the agent closed its connection before the person had answered");
        if (relay->for_server.len == 0) {
            fd_close(&filter->to_server);
        }
    }
    if (filter->agent_has_gone && clock_monotonic_ms() >= filter->deadline_ms) {
        filter->is_over |= filter->was_told_to_end;
        filter->was_told_to_end = true;
        filter->deadline_ms = clock_monotonic_ms() + GRACE_MS;
        job_signal(filter->job, SIGTERM);
    }
}

static void take_turn(struct mcp_filter *filter)
{
    struct mcp_relay *relay = &filter->relay;
    bool hears_agent = filter->agent.fd >= 0 && relay->for_server.len < BACKLOG_BYTES &&
                       relay->for_agent.len < OWN_BACKLOG_BYTES;
    struct pollfd waits[WAIT_HELD + RELAY_HELD_MAX] = {
        [WAIT_AGENT] = {filter->agent_has_gone ? -1 : MCP_FD_AGENT,
                        .events = (short)((hears_agent ? POLLIN : 0) |
                                          (relay->for_agent.len ? POLLOUT : 0))},
        [WAIT_TO_SERVER] = {relay->for_server.len ? filter->to_server : -1, .events = POLLOUT},
        [WAIT_FROM_SERVER] = {relay->for_agent.len < BACKLOG_BYTES ? filter->server.fd : -1,
                              .events = POLLIN},
        [WAIT_COMPLAINTS] = {filter->complaints.fd, .events = POLLIN},
        [WAIT_JOB] = {filter->job, .events = POLLIN},
        [WAIT_CONTROL] = {MCP_FD_CONTROL, .events = POLLIN},
    };
    for (size_t i = 0; i < relay->held_count; i++) {
        waits[WAIT_HELD + i] = (struct pollfd){relay->held[i].fd, .events = POLLIN};
    }
    int wait_ms = (int)MAX(filter->deadline_ms - clock_monotonic_ms(), 0);
    poll(waits, WAIT_HELD + relay->held_count, filter->agent_has_gone ? wait_ms : -1);
    for (size_t i = relay->held_count; i-- > 0;) {
        if (waits[WAIT_HELD + i].revents) {
            relay_take_answer(relay, i);
        }
    }
    if (waits[WAIT_AGENT].revents & POLLIN) {
        read_lines(filter, &filter->agent, take_agents_line);
    } else if (waits[WAIT_AGENT].revents & (POLLHUP | POLLERR)) {
        filter->agent.fd = -EBADF;
        filter->agent_has_gone = true;
        filter->deadline_ms = clock_monotonic_ms() + GRACE_MS;
    }
    best_effort(waits[WAIT_FROM_SERVER].revents &&
                read_lines(filter, &filter->server, take_servers_line));
    best_effort(waits[WAIT_COMPLAINTS].revents &&
                read_lines(filter, &filter->complaints, take_complaint));
    if (waits[WAIT_CONTROL].revents) {
        take_control_news(filter);
    } else if (waits[WAIT_JOB].revents) {
        take_job_news(filter);
    }
    best_effort(filter->is_over || write_some(filter->to_server, &relay->for_server));
    write_some(MCP_FD_AGENT, &relay->for_agent);
    follow_agent(filter);
}

static void take_leave(struct mcp_filter *filter)
{
    struct buf *rest = &filter->relay.for_agent;
    fd_close(&filter->job);
    if (filter->failure) {
        relay_fail(&filter->relay, filter->failure);
    }
    while (write_some(MCP_FD_AGENT, rest) && rest->len > 0) {
        poll(&(struct pollfd){MCP_FD_AGENT, POLLOUT, 0}, 1, -1);
    }
}

int filter_main(void)
{
    struct mcp_filter filter = {.relay.control_fd = MCP_FD_CONTROL,
                                .agent = {MCP_FD_AGENT, .line_max = MCP_MESSAGE_MAX},
                                .server = {MCP_FD_FROM_SERVER, .line_max = MCP_MESSAGE_MAX},
                                .complaints = {MCP_FD_COMPLAINTS, .line_max = COMPLAINT_BYTES_MAX},
                                .to_server = MCP_FD_TO_SERVER,
                                .job = MCP_FD_JOB};
    for (int fd = MCP_FD_AGENT; fd <= MCP_FD_COMPLAINTS; fd++) {
        fcntl(fd, F_SETFL, O_NONBLOCK);
    }
    int r = codec_read_file(&mcp_entry_schema, &filter.arena, MCP_FD_SETUP, &filter.relay.server);
    r = r < 0 ? r : confine_as_relay();
    if (r < 0) {
        dprintf(MCP_FD_AGENT, "%cthe MCP filter cannot confine itself: %s\n", MCP_FAREWELL,
                strerror(-r));
        return 1;
    }
    filter.relay.unanswered = json_object();
    while (!filter.is_over) {
        take_turn(&filter);
    }
    take_leave(&filter);
    return 0;
}
