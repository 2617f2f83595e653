/* The methods and members of the Agent Client Protocol, version 1, that the filter lets pass. The
 * names are those of the protocol's schema.
 *
 * Left out on purpose, toward the editor: files and terminals, ways to sign in (an editor runs the
 * command that one names), addresses to open, and extensions, with all of `_meta` but a command's
 * output. Toward the agent: MCP servers, providers and `_meta`, which all can hold keys. */
#include "helpers/acp/shape.h"

/* clang-format off */
#define MEMBERS(...) ((const struct member[]){__VA_ARGS__, {0}})
#define SCALAR(name) {name, .kind = MEMBER_SCALAR}
#define AS(how, name) {name, .kind = MEMBER_##how}
#define NEEDED(how, name) {name, .kind = MEMBER_##how, .required = true}
#define OBJECT(name, table) {name, MEMBER_OBJECT, .members = (table)}
#define NEEDED_OBJECT(name, table) {name, MEMBER_OBJECT, .members = (table), .required = true}
#define OBJECTS(name, table) {name, MEMBER_OBJECTS, .members = (table)}
#define WORD(name, ...) {name, MEMBER_WORD, .words = WORDS(__VA_ARGS__), .required = true}
#define SESSION NEEDED(NAME, "sessionId")
#define LABEL SCALAR("name"), SCALAR("description")

static const struct member nothing[] = {{0}};
static const struct member session[] = {SESSION, {0}};
static const struct member program[] = {SCALAR("name"), SCALAR("title"), SCALAR("version"), {0}};
const struct member members_of_error[] = {SCALAR("code"), SCALAR("message"), AS(ANY, "data"), {0}};

/* From the editor. */

static const struct member initialize_request[] = {
    SCALAR("protocolVersion"),
    OBJECT("clientInfo", program),
    /* Told that the editor has no files or terminals, an agent uses its own tools. */
    OBJECT("clientCapabilities", MEMBERS(
        OBJECT("fs", MEMBERS(AS(FALSE, "readTextFile"), AS(FALSE, "writeTextFile"))),
        AS(FALSE, "terminal"),
        OBJECT("session", MEMBERS(OBJECT("notices", nothing),
                                  OBJECT("configOptions", MEMBERS(OBJECT("boolean", nothing))))),
        OBJECT("elicitation", MEMBERS(NEEDED_OBJECT("form", nothing))),
        OBJECT("_meta", MEMBERS(SCALAR("terminal_output"))))),
    {0},
};

static const struct member prompt_block[] = {
    SCALAR("type"), SCALAR("text"), SCALAR("data"), SCALAR("mimeType"), AS(URI, "uri"), LABEL,
    SCALAR("title"), SCALAR("size"),
    OBJECT("resource", MEMBERS(AS(URI, "uri"), SCALAR("mimeType"), SCALAR("text"), SCALAR("blob"))),
    {0},
};

static const struct member open_request[] = {
    AS(NAME, "sessionId"), NEEDED(PATH, "cwd"), AS(SCALARS, "additionalDirectories"),
    AS(EMPTY, "mcpServers"),
    OBJECT("systemPrompt", MEMBERS(SCALAR("mode"), OBJECTS("content", prompt_block))),
    {0},
};

/* From the agent. */

static const struct member initialize_response[] = {
    SCALAR("protocolVersion"),
    OBJECT("agentInfo", program),
    AS(EMPTY, "authMethods"),
    OBJECT("agentCapabilities", MEMBERS(
        SCALAR("loadSession"),
        OBJECT("promptCapabilities",
               MEMBERS(SCALAR("image"), SCALAR("audio"), SCALAR("embeddedContext"))),
        OBJECT("sessionCapabilities", MEMBERS(
            OBJECT("list", nothing), OBJECT("delete", nothing), OBJECT("title", nothing),
            OBJECT("resume", nothing), OBJECT("close", nothing), OBJECT("fork", nothing),
            OBJECT("additionalDirectories", nothing),
            OBJECT("systemPrompt",
                   MEMBERS(OBJECT("mode", MEMBERS(OBJECT("override", nothing))))))))),
    {0},
};

static const struct member setting[] = {
    SCALAR("id"), LABEL, SCALAR("category"), WORD("type", "select", "boolean"),
    SCALAR("currentValue"),
    OBJECTS("options", MEMBERS(SCALAR("value"), LABEL, SCALAR("group"),
                               OBJECTS("options", MEMBERS(SCALAR("value"), LABEL)))),
    {0},
};

#define SESSION_STATE \
    OBJECTS("configOptions", setting), \
    OBJECT("modes", MEMBERS(SCALAR("currentModeId"), \
                            OBJECTS("availableModes", MEMBERS(SCALAR("id"), LABEL)))), \
    OBJECT("models", MEMBERS(SCALAR("currentModelId"), \
                             OBJECTS("availableModels", MEMBERS(SCALAR("modelId"), LABEL))))
static const struct member new_session[] = {SESSION, SESSION_STATE, {0}};
static const struct member old_session[] = {SESSION_STATE, {0}};

/* An SVG image can name others, so its type is not among these. */
#define MEDIA_TYPE \
    {"mimeType", MEMBER_WORD, .words = WORDS("image/png", "image/jpeg", "image/gif", "image/webp", \
                                             "audio/wav", "audio/mpeg", "audio/mp3", "text/plain")}
#define BLOCK_BUT_TEXT \
    WORD("type", "text", "image", "audio", "resource_link", "resource"), SCALAR("data"), \
    MEDIA_TYPE, AS(URI, "uri"), LABEL, SCALAR("title"), SCALAR("size"), \
    OBJECT("resource", MEMBERS(NEEDED(URI, "uri"), MEDIA_TYPE, AS(PROSE, "text"), SCALAR("blob")))

static const struct member tool_content[] = {
    WORD("type", "content", "diff", "terminal"),
    OBJECT("content", MEMBERS(BLOCK_BUT_TEXT, AS(PROSE, "text"))),
    AS(PATH, "path"), AS(VERBATIM, "oldText"), AS(VERBATIM, "newText"),
    SCALAR("terminalId"),
    {0},
};

/* Its `_meta` has the editor show a command's output in a terminal that runs nothing. */
#define TOOL_CALL \
    SCALAR("toolCallId"), SCALAR("title"), SCALAR("name"), SCALAR("kind"), SCALAR("status"), \
    OBJECTS("content", tool_content), AS(ANY, "rawInput"), AS(ANY, "rawOutput"), \
    OBJECTS("locations", MEMBERS(NEEDED(PATH, "path"), SCALAR("line"))), \
    OBJECT("_meta", MEMBERS( \
        OBJECT("terminal_info", MEMBERS(SCALAR("terminal_id"), AS(PATH, "cwd"))), \
        OBJECT("terminal_output", MEMBERS(SCALAR("terminal_id"), AS(TERMINAL, "data"))), \
        OBJECT("terminal_exit", \
               MEMBERS(SCALAR("terminal_id"), SCALAR("exit_code"), SCALAR("signal")))))

static const struct member update[] = {
    WORD("sessionUpdate", "user_message_chunk", "agent_message_chunk", "agent_thought_chunk",
         "tool_call", "tool_call_update", "plan", "available_commands_update",
         "current_mode_update", "config_option_update", "session_info_update", "usage_update",
         "notice"),
    /* The filter itself sees to where one chunk's text meets the next. */
    OBJECT("content", MEMBERS(BLOCK_BUT_TEXT, SCALAR("text"))), SCALAR("messageId"),
    TOOL_CALL,
    OBJECTS("entries", MEMBERS(SCALAR("content"), SCALAR("priority"), SCALAR("status"))),
    OBJECTS("availableCommands", MEMBERS(LABEL, OBJECT("input", MEMBERS(SCALAR("hint"))))),
    SCALAR("currentModeId"), OBJECTS("configOptions", setting), SCALAR("updatedAt"),
    SCALAR("used"), SCALAR("size"), OBJECT("cost", MEMBERS(SCALAR("amount"), SCALAR("currency"))),
    SCALAR("severity"), SCALAR("description"),
    {0},
};

#define CANCEL_REQUEST {"$/cancel_request", .params = MEMBERS(NEEDED(SCALAR, "requestId"))}

const struct acp_method methods_of_agent[] = {
    {"initialize", initialize_request, initialize_response},
    {"session/new", open_request, new_session},
    {"session/fork", open_request, new_session},
    {"session/load", open_request, old_session},
    {"session/resume", open_request, old_session},
    {"session/list", MEMBERS(AS(PATH, "cwd"), SCALAR("cursor")),
     MEMBERS(SCALAR("nextCursor"), OBJECTS("sessions", MEMBERS(
         SESSION, NEEDED(PATH, "cwd"), SCALAR("title"), SCALAR("updatedAt"))))},
    {"session/close", session, nothing},
    {"session/delete", session, nothing},
    {"session/set_title", MEMBERS(SESSION, SCALAR("title")), MEMBERS(SCALAR("title"))},
    {"session/set_mode", MEMBERS(SESSION, SCALAR("modeId")), nothing},
    {"session/set_model", MEMBERS(SESSION, SCALAR("modelId")), nothing},
    {"session/set_config_option",
     MEMBERS(SESSION, SCALAR("configId"), SCALAR("type"), SCALAR("value")), old_session},
    {"session/prompt", MEMBERS(SESSION, OBJECTS("prompt", prompt_block)),
     MEMBERS(SCALAR("stopReason"), OBJECT("usage", MEMBERS(
         SCALAR("totalTokens"), SCALAR("inputTokens"), SCALAR("outputTokens"),
         SCALAR("thoughtTokens"), SCALAR("cachedReadTokens"), SCALAR("cachedWriteTokens"))))},
    {"session/cancel", .params = session},
    CANCEL_REQUEST,
    {0},
};

const struct acp_method methods_of_editor[] = {
    {"session/update", .params = MEMBERS(SESSION, NEEDED_OBJECT("update", update))},
    {"session/request_permission",
     MEMBERS(SESSION, NEEDED_OBJECT("toolCall", MEMBERS(TOOL_CALL)),
             OBJECTS("options", MEMBERS(SCALAR("optionId"), SCALAR("name"), SCALAR("kind")))),
     MEMBERS(OBJECT("outcome", MEMBERS(SCALAR("outcome"), SCALAR("optionId"))))},
    {"elicitation/create",
     MEMBERS(WORD("mode", "form"), SCALAR("message"), AS(NAME, "sessionId"), SCALAR("toolCallId"),
             SCALAR("requestId"),
             OBJECT("requestedSchema", MEMBERS(SCALAR("type"), SCALAR("title"),
                                               SCALAR("description"), AS(ANY, "properties"),
                                               AS(SCALARS, "required")))),
     MEMBERS(SCALAR("action"), AS(ANY, "content"))},
    CANCEL_REQUEST,
    {0},
};
/* clang-format on */
