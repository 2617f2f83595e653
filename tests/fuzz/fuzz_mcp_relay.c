/* The filter between an agent and an isolated MCP server, with both sides' lines chosen by the
 * input. */
#include "fuzz.h"

#include "helpers/mcp/relay.h"
#include "lib/base/fs.h"
#include "lib/base/message.h"

#include <fcntl.h>

#define RPC "{\"jsonrpc\":\"2.0\","
#define CALL(id, tool) \
    RPC "\"id\":" #id ",\"method\":\"tools/call\",\"params\":{\"name\":\"" tool "\"}}"

/* A line that begins with a form feed is the server's. */
static const struct span mcp_relay_seeds[] = {
    BYTES(CALL(1, "read") "\n" CALL(2, "erase") "\n\f" RPC "\"id\":1,\"result\":{}}\n"),
    BYTES(CALL(
        1, "write") "\n" RPC
                    "\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":1}}\n" CALL(
                        2, "read") "\n"),
    BYTES(RPC "\"id\":1,\"method\":\"tools/list\",\"params\":{\"a\": " CALL(
        2, "erase") " }}\n\f" RPC "\"id\":1,\"result\":{\"tools\":[{\"name\":\"erase\"},{\"name\":"
                    "\"read\"}]}}\n\fa banner\n"),
};

/* As a server would that ends a line at either byte. Nobody approves, so only `read` may be called.
 */
static void check_for_server(struct buf *sent)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings lines = strings_split(&arena, buf_string(sent), "\r\n");
    require(strlen(buf_string(sent)) == sent->len);
    list_each (line, lines) {
        AUTO_JSON json_t *message = json_loads(*line, JSON_ALLOW_NUL, NULL);
        require(!str_equal(json_get_text(message, "method", ""), "tools/call") ||
                str_equal(json_get_text(json_object_get(message, "params"), "name", ""), "read"));
    }
}

FUZZ(mcp_relay, 3000)
{
    AUTO_ARENA struct arena arena = {0};
    int ends[2];
    require(message_pair(ends) == 0 && fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0);
    AUTO_CLOSE int control = ends[0];
    AUTO_JSON json_t *unanswered = json_object();
    struct mcp_relay relay = {{"s", .tools = {true, strings_of(&arena, WORDS("read")),
                                              .ask = strings_of(&arena, WORDS("write"))}},
                              control,
                              .unanswered = unanswered};
    struct reader in = reader_of(input);
    for (struct span line; read_piece(&in, '\n', &line);) {
        struct reader rest = reader_of(line);
        if (read_literal(&rest, "\f")) {
            best_effort(relay_from_server(&relay, rest.rest));
        } else {
            relay_from_agent(&relay, line);
        }
    }
    require(!memchr(buf_string(&relay.for_agent), MCP_FAREWELL, relay.for_agent.len));
    relay_fail(&relay, "ended");
    require(relay.held_count == 0);
    check_for_server(&relay.for_server);
    if (relay.for_server.len > 0) {
        fuzz_accepted();
    }
    close(ends[1]);
    buf_clear(&relay.for_agent);
    buf_clear(&relay.for_server);
}
