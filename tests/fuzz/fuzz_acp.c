/* The filter between an editor and an agent, with both sides' bytes chosen by the input. */
#include "fuzz.h"

#include "helpers/acp/filter.h"
#include "lib/base/path.h"

#define RPC "{\"jsonrpc\":\"2.0\","
#define UPDATE RPC "\"method\":\"session/update\",\"params\":{\"sessionId\":\"s\",\"update\":"
#define CHUNK(text)                                                                              \
    UPDATE "{\"sessionUpdate\":\"agent_message_chunk\",\"content\":{\"type\":\"text\",\"text\":" \
           "\"" text "\"}}}}\n"
#define PROMPT \
    RPC "\"id\":3,\"method\":\"session/prompt\",\"params\":{\"sessionId\":\"s\",\"prompt\":[]}}\n"

/* A form feed passes the turn from the editor to the agent, and back. */
static const struct span acp_seeds[] = {
    BYTES(RPC "\"id\":1,\"method\":\"initialize\",\"params\":{\"clientCapabilities\":{\"terminal\":"
              "true}}}\n\f" RPC
              "\"id\":1,\"result\":{\"protocolVersion\":1,\"authMethods\":[{}]}}\n"),
    BYTES(RPC "\"id\":\"a\",\"method\":\"session/load\",\"params\":{\"cwd\":\"/no-such-project/a\","
              "\"mcpServers\":[{\"name\":\"m\"}],\"additionalDirectories\":[\"/x\"]}}\n\f" RPC
              "\"id\":\"a\",\"error\":{\"code\":1,\"message\":\"![\",\"data\":{\"a\":[1.5]}}}\n"),
    BYTES(PROMPT "\f" CHUNK("a!") CHUNK("[b \\ud83d](u) [b]: //h <i") CHUNK("mg src=//h>") RPC
          "\"id\":3,\"result\":{}}\n"),
    BYTES(PROMPT
          "\f" UPDATE "{\"sessionUpdate\":\"tool_call\",\"locations\":[{\"path\":\"/in/../a\"}],"
          "\"content\":[{\"type\":\"content\",\"content\":{\"type\":\"image\",\"uri\":\"file://"
          "/in/%2e\"}}],\"_meta\":{\"terminal_output\":{\"data\":\"\\u001b[1m\\u001b]52\"}}}}}\n"),
    BYTES("\f" RPC "\"id\":1,\"method\":\"fs/read_text_file\"}\n[]\n" RPC
          "\"id\":2,\"method\":\"session/request_permission\",\"params\":{\"sessionId\":\"s\","
          "\"toolCall\":{}}}\n\f" RPC "\"id\":2,\"result\":{\"outcome\":{}}}\n" RPC
          "\"id\":4,\"meth"),
};

static bool is_plain_label(uint8_t c)
{
    return c != '[' && c != ']' && c != '\n';
}

/* The plainest form of each kind. */
static void require_no_image(struct span text)
{
    require(!span_contains(text, span_of("]: //")) &&
            !span_contains(text, span_of("<img src=//h>")));
    for (struct reader in = reader_of(text); reader_left(&in) > 0;) {
        if (read_literal(&in, "![")) {
            read_while(&in, is_plain_label);
            require(!read_literal(&in, "]("));
        } else {
            require(read_skip(&in, 1));
        }
    }
}

static void check_update(const json_t *update, struct buf *said)
{
    buf_add(said, rpc_bytes(json_at(update, "content.text")));
    json_each (i, location, json_object_get(update, "locations")) {
        const char *path = json_get_text(location, "path", "");
        require(path_is_within(path, "/no-such-project") || str_starts(path, "/.ringfort/"));
        require(!strstr(path, "/../"));
    }
    json_each (i, item, json_object_get(update, "content")) {
        require(str_starts(json_get_text(json_at(item, "content"), "uri", "file:///"), "file:///"));
    }
    require(
        !span_contains(rpc_bytes(json_at(update, "_meta.terminal_output.data")), span_of("\033]")));
}

/* Returns how many messages there were. */
static size_t check_output(const struct filter_side *side, const char *const *methods,
                           struct buf *said)
{
    struct reader in = reader_of(buf_span(&side->peer.out));
    size_t count = 0;
    for (struct span line; read_until(&in, '\n', &line); count++) {
        AUTO_JSON json_t *message =
            json_loadb(line.data, line.len, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
        const json_t *method = json_object_get(message, "method");
        require(json_is_object(message));
        require(!method || !methods || words_contain(methods, json_string_value(method)));
        require(json_array_size(json_at(message, "result.authMethods")) == 0);
        require(json_array_size(json_at(message, "params.mcpServers")) == 0);
        require(!json_at(message, "params._meta") && !json_at(message, "result._meta"));
        require(!json_is_true(json_at(message, "params.clientCapabilities.terminal")));
        if (said) {
            require_no_image(rpc_bytes(json_at(message, "error.message")));
            check_update(json_at(message, "params.update"), said);
        }
    }
    require(reader_left(&in) == 0);
    return count;
}

FUZZ(acp, 3000)
{
    AUTO(filter_clear) struct acp_filter filter;
    AUTO_BUF struct buf said = {0};
    filter_init(&filter);
    require(filter_start(
        &filter, reader_of((struct span)BYTES("work\0load\0mode\0/no-such-project\0/in\0"))));
    struct reader in = reader_of(input);
    struct filter_side *side = &filter.editor;
    for (struct span bytes; read_piece(&in, '\f', &bytes);) {
        buf_add(&side->peer.in, bytes);
        filter_take(&filter, side);
        side = side == &filter.editor ? &filter.agent : &filter.editor;
    }
    filter_end(&filter, "ended");
    size_t count = check_output(&filter.editor,
                                WORDS("session/update", "session/request_permission",
                                      "elicitation/create", "$/cancel_request"),
                                &said);
    require_no_image(buf_span(&said));
    if (count > 0 && check_output(&filter.agent, NULL, NULL) > 0) {
        fuzz_accepted();
    }
}
