/* The lives of isolated MCP servers. Runs in the supervisor. A server's sandbox is made at the
 * first connection, and each connection gets a process of the server's and a filter. Nothing that
 * the agent or the server sends is read here, and a held call passes to the broker as a closed
 * socket. */
#include "supervisor/supervisor.h"

#include "lib/base/fs.h"
#include "lib/io/events.h"
#include "lib/io/unix.h"
#include "lib/policy/emit.h"
#include "proto/job.h"
#include "proto/mcp.h"

#include <fcntl.h>

/* The filter is confined because it may be taken over, so its texts are bounded like a gateway's.
 */
#define FILTER_TEXT_MAX RECORD_TEXT_MAX

struct server_connection {
    LIST_ENTRY(server_connection) link;
    struct supervised *sandbox;
    struct event *control;
    int handle;
};

static const struct sandbox_plan *plan_of(const struct supervised *sandbox)
{
    return &sandbox->supervisor->plan.sandboxes.items[sandbox->index];
}

static bool log_record(struct supervised *sandbox, enum mcp_control type, const char *tool,
                       const char *reason)
{
    struct log_writer *log = &sandbox->log;
    const struct sandbox_plan *plan = plan_of(sandbox);
    log->revision = log->revision ?: policy_revision(&plan->policy, log->arena);
    log_add(log,
            &(struct log_entry){type == MCP_LOG_ALLOWED, MCP_LOG_KIND,
                                .protocol = *tool ? "MCP" : NULL, .rule = plan->server->origin,
                                .reason = *reason ? reason : NULL,
                                .operation = *tool ? tool : NULL},
            false);
    return log_flush(log) == 0;
}

static void drop_connection(struct server_connection *connection)
{
    int fd = event_get_fd(connection->control);
    event_free(connection->control);
    close(fd);
    program_kill(&connection->sandbox->supervisor->spawner, &connection->handle);
    connection->sandbox->connection_count--;
    LIST_REMOVE(connection, link);
    free(connection);
}

/* Returns false unless the filter may go on. */
static bool take_message(const struct server_connection *connection, int fd)
{
    struct supervised *sandbox = connection->sandbox;
    AUTO_MESSAGE(message);
    const char *tool;
    const char *reason;
    if (message_receive(fd, MSG_DONTWAIT, &message) < 0) {
        return false;
    }
    if (message.type == MCP_HOLD && message.fd_count == 1) {
        broker_wake(sandbox->supervisor);
        api_publish(sandbox->supervisor, TOPIC_APPROVALS, API_EVENT_HELD_CALL,
                    API_VALUE(api_server, sandbox->index, ""), message.fds[0]);
        return true;
    }
    return message.type >= MCP_LOG_ALLOWED && message.type <= MCP_LOG_FAILURE &&
           message.body.rest.len <= FILTER_TEXT_MAX && read_string(&message.body, &tool) &&
           read_string(&message.body, &reason) && log_record(sandbox, message.type, tool, reason);
}

static void on_message(evutil_socket_t fd, UNUSED short what, void *connection)
{
    if (!take_message(connection, fd)) {
        drop_connection(connection);
    }
}

/* Our copies of what the server and the filter get. */
struct server_ends {
    int filter[MCP_FD_COUNT];
    int streams[3];
    int job;
    int control;
};

static void server_ends_clear(struct server_ends *ends)
{
    for (size_t i = 0; i < ARRAY_LEN(ends->filter); i++) {
        fd_close(&ends->filter[i]);
    }
    for (size_t i = 0; i < ARRAY_LEN(ends->streams); i++) {
        fd_close(&ends->streams[i]);
    }
    fd_close(&ends->job);
    fd_close(&ends->control);
}

static bool make_pair(bool is_pipe, int *out_first, int *out_second)
{
    int fds[2];
    if ((is_pipe ? pipe2(fds, O_CLOEXEC) : message_pair(fds)) < 0) {
        return false;
    }
    *out_first = fds[0];
    *out_second = fds[1];
    return true;
}

static bool make_ends(struct server_ends *ends)
{
    int *filter = ends->filter;
    return make_pair(true, &ends->streams[0], &filter[MCP_FD_TO_SERVER]) &&
           make_pair(true, &filter[MCP_FD_FROM_SERVER], &ends->streams[1]) &&
           make_pair(true, &filter[MCP_FD_COMPLAINTS], &ends->streams[2]) &&
           make_pair(false, &ends->job, &filter[MCP_FD_JOB]) &&
           make_pair(false, &ends->control, &filter[MCP_FD_CONTROL]);
}

/* The run's first connection starts it anew. */
static int open_complaints(const struct supervised *sandbox, bool is_first)
{
    AUTO_ARENA struct arena arena = {0};
    int folder_fd = sandbox->supervisor->folder_fd;
    const char *name =
        arena_printf(&arena, LOG_FOLDER "/" MCP_FILE_PREFIX "%s", plan_of(sandbox)->server->name);
    best_effort(is_first && unlinkat(folder_fd, name, 0));
    return create_beneath(folder_fd, name, O_WRONLY | O_APPEND, 0600);
}

static int connect_server(struct supervised *sandbox, int agent_fd, struct error *err)
{
    struct supervisor *supervisor = sandbox->supervisor;
    bool is_first = !sandbox->is_created;
    if (is_first && supervisor_create_late(sandbox, err) < 0) {
        sandbox->refusal = arena_printf(&supervisor->arena, "cannot be started: %s", err->what);
        return error_code(err);
    }
    AUTO(server_ends_clear) struct server_ends ends;
    memset(&ends, -1, sizeof ends);
    ends.filter[MCP_FD_COMPLAINTS_FILE] = open_complaints(sandbox, is_first);
    ends.filter[MCP_FD_AGENT] = fcntl(agent_fd, F_DUPFD_CLOEXEC, 0);
    if (!make_ends(&ends)) {
        return error_errno(err, "cannot make its pipes");
    }
    struct job job = {plan_of(sandbox)->argv, .cwd = ""};
    memcpy(job.streams, ends.streams, sizeof job.streams);
    int r = message_send(sandbox->endpoints[ENDPOINT_JOBS], JOB_ATTACH, span_of(""), &ends.job, 1);
    r = r < 0 ? r : job_send(ends.filter[MCP_FD_JOB], &job, err);
    r = r < 0 ? r
              : spawner_start_program(&supervisor->spawner, PROGRAM_MCP_FILTER, sandbox->index,
                                      ends.filter, MCP_FD_SETUP);
    if (r < 0) {
        return error_cause(err, r, "cannot reach its sandbox, or start " MCP_PROGRAM_NAME);
    }
    struct server_connection *connection = mem_zeroed(sizeof *connection);
    *connection = (struct server_connection){.sandbox = sandbox, .handle = r};
    connection->control =
        event_watch(supervisor->events, take_fd(&ends.control), on_message, connection);
    LIST_INSERT_HEAD(&sandbox->connections, connection, link);
    sandbox->connection_count++;
    return 0;
}

static void on_connection(evutil_socket_t listener, UNUSED short what, void *context)
{
    struct supervised *sandbox = context;
    AUTO_ARENA struct arena arena = {0};
    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct error err = {0};
    const char *why = sandbox->refusal;
    if (fd < 0) {
        return;
    }
    if (!why && sandbox->connection_count >= MCP_CONNECTIONS_MAX) {
        why = arena_printf(&arena, "has %d connections already", MCP_CONNECTIONS_MAX);
    } else if (!why && sandbox->supervisor->sandboxes[0].log.failure) {
        why = "was not started, since the log cannot be written";
    } else if (!why && connect_server(sandbox, fd, &err) < 0) {
        why = arena_printf(&arena, "cannot be started: %s", err.what);
    }
    if (why) {
        why = arena_printf(&arena, "the MCP server %s %s", plan_of(sandbox)->server->name, why);
        const char *farewell = arena_printf(&arena, "%c%s\n", MCP_FAREWELL, why);
        log_record(sandbox, MCP_LOG_FAILURE, "", why);
        send(fd, farewell, strlen(why) + 2, MSG_NOSIGNAL);
    }
}

int servers_listen(struct supervisor *supervisor, struct error *err)
{
    const struct plan *plan = &supervisor->plan;
    for (size_t i = plan_sandboxes_at_start(plan); i < plan->sandboxes.len; i++) {
        struct supervised *sandbox = &supervisor->sandboxes[i];
        *sandbox = (struct supervised){supervisor, .index = (uint8_t)i};
        const char *name =
            arena_printf(&supervisor->arena, MCP_FILE_PREFIX "%s", plan_of(sandbox)->server->name);
        AUTO_CLOSE int folder_fd = open_exact(plan->folder, O_PATH | O_DIRECTORY);
        int fd = unix_listen_in(folder_fd, PLAN_SOCKETS_FOLDER, name, SOCK_STREAM);
        if (fd < 0) {
            return error_cause(err, fd, "cannot listen at %s/" PLAN_SOCKETS_FOLDER "/%s",
                               plan->folder, name);
        }
        sandbox->listener = event_watch(supervisor->events, fd, on_connection, sandbox);
    }
    return 0;
}

void servers_stop(struct supervised *sandbox, const char *why)
{
    struct server_connection *connection;
    struct span text = {why, strlen(why) + 1};
    sandbox->refusal = arena_strdup(&sandbox->supervisor->arena, why);
    LIST_FOREACH(connection, &sandbox->connections, link)
    {
        int fd = event_get_fd(connection->control);
        fcntl(fd, F_SETFL, O_NONBLOCK);
        best_effort(message_send(fd, MCP_STOP, text, NULL, 0));
    }
    /* Its init then ends, and with it whatever has left the server's session. */
    best_effort(sandbox->is_created && shutdown(sandbox->endpoints[ENDPOINT_JOBS], SHUT_RDWR));
}

void servers_finish(struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->plan.sandboxes.len; i++) {
        struct supervised *sandbox = &supervisor->sandboxes[i];
        event_clear(&sandbox->listener);
        for (struct server_connection *connection = LIST_FIRST(&sandbox->connections), *next;
             connection; connection = next) {
            int fd = event_get_fd(connection->control);
            next = LIST_NEXT(connection, link);
            shutdown(fd, SHUT_RD); /* what was sent can still be read, and nothing more comes */
            while (take_message(connection, fd)) {
            }
            drop_connection(connection);
        }
    }
}
