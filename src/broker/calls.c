/* See calls.h. Runs in the broker. The agent chose the tool and its arguments, and the server the
 * hosts. An approval changes no rule: it is one message to the one socket that the call came on. */
#include "broker/broker.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/io/events.h"
#include "lib/policy/hostname.h"
#include "lib/policy/origins.h"
#include "proto/mcp.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/socket.h>

#define WAITING_MAX 32
#define ANSWERED_KEPT 20
#define HOSTS_TOLD_MAX 5
#define TICK_US 200000
#define UNATTENDED_HOLD_MS 5000

struct waiting_call {
    struct arena arena;
    struct broker_servers *servers;
    struct request request;
    struct event *closed; /* on its socket; NULL once it is decided */
    int64_t since_ms;
};

static const struct mcp_entry *server_of(const struct broker_servers *servers, size_t sandbox)
{
    const struct broker_setup *setup = &servers->broker->setup;
    return &setup->policy.mcp.items[sandbox - setup->sides.len];
}

static void tell_filter(int fd, enum mcp_control type, const char *text)
{
    best_effort(message_send(fd, (uint8_t)type, (struct span){text, strlen(text) + 1}, NULL, 0));
}

/* Forgets the oldest of those that are decided, and has the rest saved. */
static void publish(struct broker_servers *servers)
{
    struct broker *broker = servers->broker;
    size_t decided = 0;
    size_t kept = 0;
    list_each (call, servers->calls) {
        decided += !(*call)->closed;
    }
    broker->queue.calls.len = 0;
    list_each (each, servers->calls) {
        struct waiting_call *call = *each;
        side_report_request(broker->sides, &call->request);
        if (call->closed || decided-- <= ANSWERED_KEPT) {
            servers->calls.items[kept++] = call;
            list_add(&broker->arena, broker->queue.calls, &call->request);
            continue;
        }
        notifier_forget(&broker->notifier, &call->request);
        arena_clear(&call->arena);
        free(call);
    }
    servers->calls.len = kept;
    broker->sides[0].unsaved = true;
    side_flush(broker->sides);
}

/* The arguments are kept, also on disk, only for as long as the person has to read them. */
static void conclude(struct waiting_call *call, enum request_status status, const char *text)
{
    int fd = event_get_fd(call->closed);
    tell_filter(fd, status == REQUEST_APPROVED ? MCP_APPROVED : MCP_DECLINED, text);
    event_clear(&call->closed);
    close(fd);
    call->request.status = status;
    call->request.held = 0;
    call->request.call.arguments = NULL;
}

static void on_closed(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct waiting_call *call = context;
    conclude(call, REQUEST_WITHDRAWN, "");
    publish(call->servers);
}

static void on_tick(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct broker_servers *servers = context;
    struct broker *broker = servers->broker;
    bool is_attended = broker->sides[0].watched || notifier_reaches_person(&broker->notifier);
    int64_t limit_ms = is_attended ? MCP_HOLD_SECONDS * INT64_C(1000) : UNATTENDED_HOLD_MS;
    bool is_busy = notifier_tick(&broker->notifier);
    bool changed = false;
    list_each (call, servers->calls) {
        if ((*call)->closed && clock_monotonic_ms() - (*call)->since_ms >= limit_ms) {
            conclude(*call, REQUEST_WITHDRAWN,
                     is_attended
                         ? "each call needs the person's approval, and they did not answer in time"
                         : "each call needs the person's approval, and nobody is there to ask");
            changed = true;
        }
        is_busy |= (*call)->closed != NULL;
    }
    if (changed) {
        publish(servers);
    }
    if (is_busy) {
        evtimer_add(servers->tick, &(struct timeval){.tv_usec = TICK_US});
    }
}

void servers_hold_call(struct broker_servers *servers, uint8_t sandbox, int fd)
{
    struct broker *broker = servers->broker;
    AUTO_CLOSE int socket_fd = fd;
    AUTO_ARENA struct arena arena = {0};
    AUTO_MESSAGE(message);
    struct mcp_call asked;
    uint32_t number;
    size_t waiting = 0;
    list_each (call, servers->calls) {
        waiting += (*call)->closed != NULL;
    }
    fcntl(fd, F_SETFL, O_NONBLOCK);
    if (message_receive(fd, 0, &message) < 0 || message.type != MCP_CALL ||
        !api_read(&message, &arena, (struct api_value){&mcp_call_schema, &asked}) ||
        strlen(asked.tool) > MCP_PATTERN_BYTES_MAX || strlen(asked.arguments) > MCP_ARGUMENTS_MAX ||
        getrandom(&number, sizeof number, 0) != sizeof number) {
        return;
    }
    if (waiting >= WAITING_MAX) {
        tell_filter(fd, MCP_DECLINED, "too many calls wait for the person");
        return;
    }
    struct waiting_call *call = mem_zeroed(sizeof *call);
    call->servers = servers;
    call->since_ms = clock_monotonic_ms();
    call->request = (struct request){
        arena_printf(&call->arena, "%0*x", REQUEST_ID_LEN, number), .held = 1, .awaited = true,
        .call = {server_of(servers, sandbox)->name, text_escaped(&call->arena, asked.tool),
                 text_escaped(&call->arena, asked.arguments)}};
    call->closed = event_watch(broker->events, take_fd(&socket_fd), on_closed, call);
    list_add(&broker->arena, servers->calls, call);
    publish(servers);
    notifier_note(&broker->notifier, &call->request, true);
    servers->tick = servers->tick ?: evtimer_new(broker->events, on_tick, servers);
    event_active(servers->tick, EV_TIMEOUT, 0);
}

static int decide(struct waiting_call *call, enum broker_operation operation, const char *reason,
                  struct error *err)
{
    struct request *request = &call->request;
    if (call->closed && recv(event_get_fd(call->closed), &(char){0}, 1, MSG_PEEK) == 0) {
        conclude(call, REQUEST_WITHDRAWN, "");
    }
    if (request_check_call(request, operation == BROKER_APPROVE_AND_SAVE, err) < 0) {
        return error_code(err);
    }
    if (operation == BROKER_APPROVE) {
        conclude(call, REQUEST_APPROVED, request->id);
        return 0;
    }
    request->answer = *reason ? text_escaped(&call->arena, reason) : NULL;
    conclude(call, REQUEST_DENIED,
             arena_printf(&call->arena, "the person denied it%s%.*s", *reason ? ": " : "",
                          DENIAL_REASON_MAX, reason));
    return 0;
}

int servers_decide(struct broker_servers *servers, enum broker_operation operation,
                   const char *text, struct error *err)
{
    struct reader in = reader_of(span_of(text));
    struct span id = {0};
    best_effort(read_piece(&in, ' ', &id));
    list_each (call, servers->calls) {
        if (operation >= BROKER_APPROVE && operation <= BROKER_DENY &&
            span_is(id, (*call)->request.id)) {
            int r = decide(*call, operation, reader_left(&in) ? in.rest.data : "", err);
            publish(servers);
            return r;
        }
    }
    return 1;
}

/* The agent can steer a server, so what that is refused raises no request. */
void servers_take_refusal(struct broker_servers *servers, uint8_t sandbox,
                          const struct record *record)
{
    struct broker *broker = servers->broker;
    struct strings *hosts = &servers->refused[sandbox];
    struct hostname host;
    if (record->host && hostname_parse_target(span_of(record->host), &host) &&
        judge_name(&server_of(servers, sandbox)->own, host.text).verdict == VERDICT_DENY &&
        hosts->len < HOSTS_TOLD_MAX && !strings_contain(hosts, host.text)) {
        strings_add(&broker->arena, hosts, arena_strdup(&broker->arena, host.text));
    }
}

void servers_check(struct broker_servers *servers, struct strings *notes)
{
    struct broker *broker = servers->broker;
    const struct broker_setup *setup = &broker->setup;
    for (size_t i = setup->sides.len; i < setup->sides.len + setup->policy.mcp.len; i++) {
        const struct mcp_entry *server = server_of(servers, i);
        if (!servers->stopped[i] && !boundary_holds_server(&setup->boundary, server)) {
            servers->stopped[i] = true;
            broker_send(API_STOP_SERVER,
                        API_VALUE(api_server, (uint8_t)i,
                                  "was stopped, since the team's policy has changed"));
        }
        if (servers->stopped[i]) {
            strings_printf(&broker->arena, notes, "the MCP server %s was stopped, as beyond it",
                           server->name);
        }
    }
}

/* No text of the sandbox's shares a line with a command. */
static void tell_refusals(const struct broker_servers *servers, size_t sandbox)
{
    AUTO_ARENA struct arena arena = {0};
    const struct mcp_entry *server = server_of(servers, sandbox);
    broker_say(false, arena_printf(&arena, "the MCP server %s was refused %s", server->name,
                                   strings_join(&arena, &servers->refused[sandbox], ", ")));
    broker_say(false,
               str_starts(server->origin, ORIGIN_SETUP)
                   ? arena_printf(&arena, "`%s=HOST` gives it a host, and its keys go there",
                                  server->origin)
                   : arena_printf(&arena, "to give it a host, list that under mcp.%s.hosts (%s)",
                                  server->name, server->origin));
}

void servers_close(struct broker_servers *servers)
{
    list_each (call, servers->calls) {
        if ((*call)->closed) {
            conclude(*call, REQUEST_WITHDRAWN, "the run has ended");
        }
    }
    if (servers->calls.len > 0) {
        publish(servers);
    }
    for (size_t i = 0; i < ARRAY_LEN(servers->refused); i++) {
        if (servers->refused[i].len > 0) {
            tell_refusals(servers, i);
        }
    }
}
