/* See relay.h. Runs in ringfort-mcp's filter, which trusts neither the agent's bytes nor the
 * server's. */
#include "helpers/mcp/relay.h"

#include "lib/message/json_scan.h"
#include "proto/api.h"

/* Any beyond these are not told why the server has gone. */
#define UNANSWERED_MAX 4096
#define INTERNAL_ERROR (-32603) /* JSON-RPC's */

static void log_record(struct mcp_relay *relay, enum mcp_control type, const char *tool,
                       const char *reason)
{
    AUTO_BUF struct buf body = {0};
    buf_add_string(&body, tool);
    buf_add_string(&body, reason);
    relay->is_unlogged |=
        message_send(relay->control_fd, (uint8_t)type, buf_span(&body), NULL, 0) < 0;
}

static void add_line(struct buf *out, struct span text)
{
    buf_add(out, text);
    buf_add_u8(out, '\n');
}

static void forward(struct mcp_relay *relay, const struct mcp_request *request, struct span text)
{
    if (*request->id && json_object_size(relay->unanswered) < UNANSWERED_MAX) {
        json_object_set_new_nocheck(relay->unanswered, request->id, json_null());
    }
    add_line(&relay->for_server, text);
}

static void deny(struct mcp_relay *relay, const struct mcp_request *request, const char *tool,
                 const char *reason)
{
    AUTO_BUF struct buf words = {0};
    log_record(relay, MCP_LOG_REFUSED, tool, reason);
    buf_printf(&words, "ringfort did not call the tool %s: %s", tool, reason);
    mcp_add_denial(request, buf_string(&words), &relay->for_agent);
    buf_add_u8(&relay->for_agent, '\n');
}

static void call(struct mcp_relay *relay, const struct mcp_request *request, const char *tool,
                 struct span text, const char *reason)
{
    log_record(relay, MCP_LOG_ALLOWED, tool, reason);
    if (relay->is_unlogged) {
        deny(relay, request, tool, "the log cannot be written");
    } else {
        forward(relay, request, text);
    }
}

/* A call can bring more than its arguments, such as `inputResponses`. Then all is shown. */
static struct span shown_of(const struct mcp_message *message)
{
    struct span known[4];
    size_t others = 0;
    if (json_scan_object(message->params, WORDS("name", "arguments", "task", "_meta"), known,
                         &others) ||
        others > 0) {
        return message->params;
    }
    return message->arguments.len > 0 ? message->arguments : span_of("{}");
}

static void hold(struct mcp_relay *relay, const struct mcp_message *message, struct span text)
{
    AUTO_ARENA struct arena arena = {0};
    struct span given = shown_of(message);
    int ends[2];
    if (given.len > MCP_ARGUMENTS_MAX) {
        deny(relay, &message->request, message->tool,
             "each call needs the person's approval, and no more than 64 KiB of arguments can be "
             "shown to them");
        return;
    }
    if (relay->held_count == RELAY_HELD_MAX || message_pair(ends) < 0) {
        deny(relay, &message->request, message->tool, "too many calls wait for the person");
        return;
    }
    /* If either fails, the socket is closed unanswered, which refuses the call. */
    const char *arguments = arena_strndup(&arena, given.data, given.len);
    best_effort(
        api_send(ends[0], MCP_CALL, API_VALUE(mcp_call, message->tool, arguments), -EBADF) == 0 &&
        message_send(relay->control_fd, MCP_HOLD, span_of(""), &ends[1], 1));
    close(ends[1]);
    struct relay_call *held = &relay->held[relay->held_count++];
    *held = (struct relay_call){ends[0], .request = message->request};
    memcpy(held->tool, message->tool, sizeof held->tool);
    buf_add(&held->text, text);
}

static void forget(struct mcp_relay *relay, size_t index)
{
    close(relay->held[index].fd);
    buf_clear(&relay->held[index].text);
    relay->held[index] = relay->held[--relay->held_count];
}

void relay_take_answer(struct mcp_relay *relay, size_t index)
{
    const struct relay_call *held = &relay->held[index];
    AUTO_MESSAGE(answer);
    AUTO_BUF struct buf reason = {0};
    const char *text = "each call needs the person's approval, and the approval broker has stopped";
    bool answered = message_receive(held->fd, 0, &answer) == 0 && read_string(&answer.body, &text);
    if (answered && answer.type == MCP_APPROVED) {
        buf_printf(&reason, "the person approved request %s", text);
        call(relay, &held->request, held->tool, buf_span(&held->text), buf_string(&reason));
    } else {
        deny(relay, &held->request, held->tool, text);
    }
    forget(relay, index);
}

void relay_withdraw_all(struct mcp_relay *relay, const char *why)
{
    while (relay->held_count > 0) {
        deny(relay, &relay->held[0].request, relay->held[0].tool, why);
        forget(relay, 0);
    }
}

/* Returns whether the server has never heard of the request. A cancelled one gets no answer. */
static bool cancel(struct mcp_relay *relay, struct span id)
{
    bool was_held = false;
    for (size_t i = relay->held_count; i-- > 0;) {
        if (span_is(id, relay->held[i].request.id)) {
            log_record(relay, MCP_LOG_REFUSED, relay->held[i].tool,
                       "the agent cancelled it before the person had answered");
            forget(relay, i);
            was_held = true;
        }
    }
    return was_held;
}

static void forget_request(const struct mcp_relay *relay, struct span id)
{
    char key[MCP_ID_MAX + 1];
    best_effort(id.len > 0 && span_copy(id, key, sizeof key) &&
                json_object_del(relay->unanswered, key));
}

static void refuse(struct mcp_relay *relay, const struct mcp_message *message)
{
    AUTO_BUF struct buf words = {0};
    buf_printf(&words, "ringfort refused the message: %s", message->problem);
    log_record(relay, MCP_LOG_REFUSED, "", message->problem);
    if (*message->request.id || message->code != MCP_METHOD_NOT_FOUND) {
        mcp_add_error(&message->request, message->code, buf_string(&words), &relay->for_agent);
        buf_add_u8(&relay->for_agent, '\n');
    }
}

static void judge(struct mcp_relay *relay, const struct mcp_message *message, struct span text)
{
    enum tool_verdict verdict = tools_judge(&relay->server.tools, message->tool);
    if (verdict == TOOL_ALLOW) {
        call(relay, &message->request, message->tool, text, "");
    } else if (verdict == TOOL_ASK) {
        hold(relay, message, text);
    } else {
        deny(relay, &message->request, message->tool, "the policy does not allow this tool");
    }
}

void relay_from_agent(struct mcp_relay *relay, struct span line)
{
    struct span text = span_trim(line);
    struct mcp_message message;
    if (text.len == 0) {
        return;
    }
    mcp_read(text, &message);
    /* To JSON it is white space. To Python's readers it ends the line, and another message begins.
     */
    if (message.kind != MCP_REFUSED && memchr(text.data, '\r', text.len)) {
        message.kind = MCP_REFUSED;
        message.code = MCP_INVALID_REQUEST;
        message.problem = "it holds a carriage return, at which a server may begin another";
    }
    if (message.kind == MCP_REFUSED) {
        refuse(relay, &message);
    } else if (message.kind == MCP_TOOL_CALL) {
        judge(relay, &message, text);
    } else if (!message.method || !str_equal(message.method, "notifications/cancelled")) {
        forward(relay, &message.request, text);
    } else if (!cancel(relay, json_scan_get(message.params, "requestId"))) {
        forget_request(relay, json_scan_get(message.params, "requestId"));
        forward(relay, &message.request, text);
    }
}

static bool is_listed(const void *tools, const char *tool)
{
    return tools_judge(tools, tool) != TOOL_DENY;
}

bool relay_from_server(struct mcp_relay *relay, struct span line)
{
    struct span text = span_trim(line);
    struct reader batch = reader_of(text);
    struct span first = text;
    best_effort(span_starts(text, "[") && json_scan_item(&batch, &first));
    if (json_scan_get(first, "jsonrpc").len == 0 || memchr(text.data, MCP_FAREWELL, text.len)) {
        return text.len == 0;
    }
    if (json_scan_get(text, "method").len == 0) {
        forget_request(relay, json_scan_get(text, "id"));
    }
    if (!mcp_filter_tools(text, (struct mcp_tool_filter){is_listed, &relay->server.tools},
                          &relay->for_agent)) {
        buf_add(&relay->for_agent, text);
    }
    buf_add_u8(&relay->for_agent, '\n');
    return true;
}

void relay_fail(struct mcp_relay *relay, const char *why)
{
    const char *id;
    json_t *unused;
    relay_withdraw_all(relay, why);
    log_record(relay, MCP_LOG_FAILURE, "", why);
    json_object_foreach (relay->unanswered, id, unused) {
        struct mcp_request request = {0};
        best_effort(span_copy(span_of(id), request.id, sizeof request.id));
        mcp_add_error(&request, INTERNAL_ERROR, why, &relay->for_agent);
        buf_add_u8(&relay->for_agent, '\n');
    }
    json_object_clear(relay->unanswered);
    buf_add_u8(&relay->for_agent, MCP_FAREWELL);
    add_line(&relay->for_agent, span_of(why));
}
