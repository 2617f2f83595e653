/* See filter.h. Runs in the filter, outside the sandbox. It distrusts the agent, which would have
 * the editor act on the host, and keeps the editor's secrets from it. */
#include "helpers/acp/filter.h"

#include "lib/base/path.h"
#include "lib/base/text.h"

#define PROTOCOL_VERSION 1
#define NOTES_MAX 20 /* in a turn */
#define NOTE_BYTES_MAX 1000
#define PROMPT "session/prompt"
#define MODE_SETTING "mode"

void filter_init(struct acp_filter *filter)
{
    *filter = (struct acp_filter){
        .editor = {"editor", methods_of_editor, .pending = json_object()},
        .agent = {"agent", methods_of_agent, .pending = json_object()},
        .noted = json_object(),
    };
}

void filter_clear(struct acp_filter *filter)
{
    rpc_peer_clear(&filter->editor.peer);
    rpc_peer_clear(&filter->agent.peer);
    json_decref(filter->editor.pending);
    json_decref(filter->agent.pending);
    json_decref(filter->noted);
    json_decref(filter->last_chunk);
    buf_clear(&filter->notes);
    buf_clear(&filter->markdown.held);
    arena_clear(&filter->arena);
}

static bool read_copy(struct acp_filter *filter, struct reader *in, const char **out_text)
{
    bool found = read_string(in, out_text);
    *out_text = arena_strdup(&filter->arena, found ? *out_text : "");
    return found;
}

bool filter_start(struct acp_filter *filter, struct reader body)
{
    best_effort(read_copy(filter, &body, &filter->after_work));
    best_effort(read_copy(filter, &body, &filter->after_failed_load));
    best_effort(read_copy(filter, &body, &filter->why_no_modes));
    for (struct shared_folder folder;
         read_copy(filter, &body, &folder.host) && read_copy(filter, &body, &folder.inside);) {
        list_add(&filter->arena, filter->folders, folder);
    }
    return filter->folders.len > 0;
}

/* An editor joins chunks, and which ones is its own affair. So only chunks that are alike and
 * follow each other are taken for one text. Before anything else, one more like them ends that
 * text. */
static void send_to_editor(struct acp_filter *filter, json_t *message)
{
    json_t *content = json_at(message, "params.update.content");
    AUTO_JSON json_t *text = json_incref(json_object_get(content, "text"));
    AUTO_JSON json_t *chunk = NULL;
    AUTO_BUF struct buf shown = {0};
    if (json_is_string(text)) {
        json_object_del(content, "text");
        chunk = json_deep_copy(message);
    }
    if (!json_equal(chunk, filter->last_chunk)) {
        display_end_markdown(&shown, &filter->markdown, true);
    }
    if (shown.len > 0) {
        json_object_set_new(json_at(filter->last_chunk, "params.update.content"), "text",
                            json_stringn(buf_string(&shown), shown.len));
        rpc_send(&filter->editor.peer, json_incref(filter->last_chunk));
        buf_truncate(&shown, 0);
    }
    if (chunk) {
        display_add_markdown(&shown, rpc_bytes(text), &filter->markdown);
        json_object_set_new(content, "text", json_stringn(buf_string(&shown), shown.len));
    }
    json_decref(filter->last_chunk);
    filter->last_chunk = json_incref(chunk);
    filter->answered |= !json_object_get(message, "method");
    rpc_send(&filter->editor.peer, message);
}

static void send_to(struct acp_filter *filter, struct filter_side *side, json_t *message)
{
    if (side == &filter->editor) {
        send_to_editor(filter, message);
    } else {
        rpc_send(&side->peer, message);
    }
}

/* An error of ours may quote what the agent sent. */
static void send_error(struct acp_filter *filter, struct filter_side *side, json_t *message)
{
    json_t *error = json_object_get(message, "error");
    json_object_set_new(
        message, "error",
        shape_copy(members_of_error, error, &filter->folders, side == &filter->editor));
    send_to(filter, side, message);
}

/* The prompt that is under way in that session, or with NULL in any. */
static json_t *find_turn(const struct acp_filter *filter, const json_t *session)
{
    json_t *pending = filter->agent.pending;
    for (void *at = json_object_iter(pending); at; at = json_object_iter_next(pending, at)) {
        json_t *request = json_object_iter_value(at);
        if (str_equal(json_get_text(request, "method", ""), PROMPT) &&
            (!session || json_equal(session, json_object_get(request, "session")))) {
            return request;
        }
    }
    return NULL;
}

static void add_note(struct acp_filter *filter, const char *text)
{
    buf_add_text(&filter->notes, "\n\n> **ringfort:** ");
    text_escape(&filter->notes, (struct span){text, strnlen(text, NOTE_BYTES_MAX)});
}

static void show_notes(struct acp_filter *filter, const json_t *turn)
{
    if (turn && filter->notes.len > 0) {
        buf_add_text(&filter->notes, "\n\n");
        send_to_editor(
            filter,
            rpc_call(NULL, "session/update",
                     json_pack("{sOs{sss{ssss}}}", "sessionId", json_object_get(turn, "session"),
                               "update", "sessionUpdate", "agent_message_chunk", "content", "type",
                               "text", "text", buf_string(&filter->notes))));
        buf_truncate(&filter->notes, 0);
    }
}

void filter_note(struct acp_filter *filter, const char *text)
{
    size_t count = json_object_size(filter->noted);
    if (count > NOTES_MAX || json_object_get(filter->noted, text)) {
        return;
    }
    json_object_set_new_nocheck(filter->noted, text, json_true());
    add_note(filter, count < NOTES_MAX ? text : "more is left unsaid; `ringfort log` has refusals");
    if (!filter->in_text) {
        show_notes(filter, find_turn(filter, NULL));
    }
}

static void finish_turn(struct acp_filter *filter, const json_t *turn)
{
    if (json_object_get(turn, "worked") && *filter->after_work) {
        add_note(filter, filter->after_work);
    }
    show_notes(filter, turn);
    json_object_clear(filter->noted);
}

static const struct acp_method *find_method(const struct filter_side *side, const char *name)
{
    const struct acp_method *method = side->methods;
    while (method->name && !str_equal(method->name, name)) {
        method++;
    }
    return method->name ? method : NULL;
}

static struct filter_side *other_side(struct acp_filter *filter, const struct filter_side *side)
{
    return side == &filter->editor ? &filter->agent : &filter->editor;
}

/* The protocol offers modes in two ways, both in a session's state and in an update of it. */
static void hide_modes(const struct acp_filter *filter, json_t *state)
{
    json_t *settings = json_object_get(state, "configOptions");
    if (!*filter->why_no_modes) {
        return;
    }
    json_object_del(state, "modes");
    for (size_t i = json_array_size(settings); i > 0; i--) {
        if (str_equal(json_get_text(json_array_get(settings, i - 1), "id", ""), MODE_SETTING)) {
            json_array_remove(settings, i - 1);
        }
    }
}

/* The editor's error may tell of the host in its data, which is left out. */
static json_t *copy_error(const struct acp_filter *filter, const char *method, json_t *error,
                          bool for_editor)
{
    AUTO_ARENA struct arena arena = {0};
    json_t *code = json_object_get(error, "code");
    bool is_load = words_contain(WORDS("session/load", "session/resume"), method);
    const char *text =
        arena_printf(&arena, "%s%s%s", json_get_text(error, "message", "the request has failed"),
                     is_load ? ". ringfort: " : "", is_load ? filter->after_failed_load : "");
    return json_pack(
        "{sIsosO*}", "code", json_is_integer(code) ? json_integer_value(code) : RPC_INTERNAL_ERROR,
        "message", json_text(text), "data", for_editor ? json_object_get(error, "data") : NULL);
}

/* Only a request that this side was sent can be answered, once, and in that method's shape. */
static void take_response(struct acp_filter *filter, struct filter_side *from,
                          const struct rpc_message *message)
{
    AUTO_ARENA struct arena arena = {0};
    const char *key = message->id ? json_format(&arena, message->id, JSON_ENCODE_ANY) : "";
    AUTO_JSON json_t *request = json_incref(json_object_get(from->pending, key));
    if (!request) {
        return;
    }
    struct filter_side *to = other_side(filter, from);
    bool for_editor = to == &filter->editor;
    const char *name = json_get_text(request, "method", "");
    json_t *error = json_object_get(message->root, "error");
    AUTO_JSON json_t *result =
        shape_copy(find_method(from, name)->result, json_object_get(message->root, "result"),
                   &filter->folders, for_editor);
    json_object_del(from->pending, key);
    if (str_equal(name, PROMPT)) {
        finish_turn(filter, request);
    }
    const char *fault = message->fault ? message->why : NULL;
    if (!fault && !error && !result) {
        fault = "it lacks a session's id of letters, digits and ._:-";
    } else if (!fault && !error && str_equal(name, "initialize") &&
               json_get_number(result, "protocolVersion") != PROTOCOL_VERSION) {
        fault = "only version 1 of the protocol can be filtered";
    }
    if (fault) {
        send_error(filter, to,
                   rpc_error(message->id, RPC_INTERNAL_ERROR,
                             "the %s's answer to %s is refused: %s", from->name, name, fault));
    } else if (error) {
        send_error(filter, to,
                   json_pack("{sssOso}", "jsonrpc", "2.0", "id", message->id, "error",
                             copy_error(filter, name, error, for_editor)));
    } else {
        hide_modes(filter, result);
        send_to(filter, to, rpc_result(message->id, json_incref(result)));
    }
}

/* Names what a new session goes without, and takes the other folders out of `params`. */
static void note_left_out(struct acp_filter *filter, json_t *params)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings names = {0};
    json_each (i, server, json_object_get(params, "mcpServers")) {
        strings_add(&arena, &names, json_get_text(server, "name", "?"));
    }
    if (names.len > 0) {
        filter_note(filter, arena_printf(&arena,
                                         "the editor's MCP servers are left out, since their "
                                         "settings can hold secrets: %s. Put those that you need "
                                         "into the agent's own settings, and run `ringfort setup`",
                                         text_some_of(&arena, names)));
    }
    AUTO_JSON json_t *kept = json_array();
    json_each (i, folder, json_object_get(params, "additionalDirectories")) {
        const char *inside = shared_path_inside(&arena, &filter->folders, rpc_bytes(folder).data);
        if (inside) {
            json_array_append_new(kept, json_text(inside));
        } else {
            filter_note(filter, arena_printf(&arena, "%s is left out; add it with --also",
                                             rpc_bytes(folder).data));
        }
    }
    if (json_object_get(params, "additionalDirectories")) {
        json_object_set(params, "additionalDirectories", kept);
    }
}

/* Returns an error for the editor, or NULL. */
static json_t *prepare_for_agent(struct acp_filter *filter, const struct rpc_message *message,
                                 json_t *params)
{
    AUTO_ARENA struct arena arena = {0};
    const char *cwd = json_get_text(params, "cwd", NULL);
    if (str_equal(message->method, "initialize")) {
        json_object_set_new(params, "protocolVersion", json_integer(PROTOCOL_VERSION));
    }
    /* An editor may remember a mode from a run outside. */
    if (*filter->why_no_modes && (str_equal(message->method, "session/set_mode") ||
                                  str_equal(json_get_text(params, "configId", ""), MODE_SETTING))) {
        return rpc_error(message->id, RPC_INVALID_PARAMS, "%s", filter->why_no_modes);
    }
    if (!cwd || str_equal(message->method, "session/list")) {
        return NULL;
    }
    if (!shared_path_inside(&arena, &filter->folders, cwd)) {
        return rpc_error(message->id, RPC_INVALID_PARAMS,
                         "this sandbox is for %s, and %s is not in it. Have the editor start "
                         "ringfort in that folder, or add it with --also",
                         filter->folders.items[0].host, cwd);
    }
    note_left_out(filter, params);
    return NULL;
}

static json_t *refuse_method(const struct filter_side *to, const struct rpc_message *message)
{
    if (words_contain(WORDS("authenticate", "logout"), message->method)) {
        return rpc_error(message->id, RPC_NO_SUCH_METHOD,
                         "no key goes into the sandbox; choose the agent's credential with "
                         "`ringfort login`");
    }
    return rpc_error(message->id, RPC_NO_SUCH_METHOD, "%s is not passed to the %s%s",
                     message->method, to->name,
                     find_method(to, message->method) ? " in this form" : "");
}

/* Records a request that is about to be sent. Returns an error for its sender, or NULL. */
static json_t *await_answer(struct filter_side *to, const struct rpc_message *message,
                            const json_t *params)
{
    AUTO_ARENA struct arena arena = {0};
    const char *key = json_format(&arena, message->id, JSON_ENCODE_ANY);
    if (json_object_get(to->pending, key)) {
        return rpc_error(NULL, RPC_INVALID_REQUEST, "the id %s is in use", key);
    }
    if (json_object_size(to->pending) == FILTER_PENDING_MAX) {
        return rpc_error(message->id, RPC_INVALID_REQUEST,
                         "%d requests may wait for an answer at most", FILTER_PENDING_MAX);
    }
    json_object_set_new(to->pending, key,
                        json_pack("{sOsssO*}", "id", message->id, "method", message->method,
                                  "session", json_object_get(params, "sessionId")));
    return NULL;
}

static void watch_for_work(const struct acp_filter *filter, const json_t *params)
{
    const json_t *update = json_object_get(params, "update");
    if (str_equal(json_get_text(update, "sessionUpdate", ""), "tool_call") ||
        json_object_get(params, "toolCall")) {
        const char *kind = json_get_text(update ?: json_object_get(params, "toolCall"), "kind", "");
        if (!words_contain(WORDS("read", "search", "think", "fetch", "switch_mode"), kind)) {
            json_object_set_new(find_turn(filter, json_object_get(params, "sessionId")), "worked",
                                json_true());
        }
    }
}

/* Returns an error for the sender, or NULL once the call has been passed on. */
static json_t *take_call(struct acp_filter *filter, struct filter_side *to,
                         const struct rpc_message *message)
{
    bool for_editor = to == &filter->editor;
    const struct acp_method *method = find_method(to, message->method);
    json_t *given = json_object_get(message->root, "params");
    if (filter->end) {
        return rpc_error(message->id, RPC_INTERNAL_ERROR, "%s", filter->end);
    }
    if (!method || !method->result != !message->id) {
        return refuse_method(to, message);
    }
    json_t *error = for_editor ? NULL : prepare_for_agent(filter, message, given);
    AUTO_JSON json_t *params = shape_copy(method->params, given, &filter->folders, for_editor);
    if (!error && !params) {
        error = rpc_error(message->id, RPC_INVALID_PARAMS,
                          "%s lacks a parameter, or has a value that is not passed to the %s",
                          method->name, to->name);
    }
    error = error || !message->id ? error : await_answer(to, message, params);
    if (error) {
        return error;
    }
    if (for_editor) {
        watch_for_work(filter, params);
        hide_modes(filter, json_object_get(params, "update"));
    }
    filter->in_text = json_is_object(json_at(params, "update.content"));
    if (!filter->in_text) {
        show_notes(filter, find_turn(filter, json_object_get(params, "sessionId")));
    }
    send_to(filter, to, rpc_call(message->id, method->name, json_incref(params)));
    return NULL;
}

void filter_take(struct acp_filter *filter, struct filter_side *from)
{
    for (struct span line; rpc_next_line(&from->peer, &line);) {
        AUTO(rpc_message_clear) struct rpc_message message;
        rpc_parse(line, &message);
        if (message.is_response) {
            take_response(filter, from, &message);
        } else if (message.fault) {
            send_error(filter, from, rpc_error(message.id, message.fault, "%s", message.why));
        } else {
            AUTO_JSON json_t *error = take_call(filter, other_side(filter, from), &message);
            if (error && message.id) { /* a notification gets no answer */
                send_error(filter, from, json_incref(error));
            }
        }
        if (message.fault && !message.is_response && from == &filter->agent) {
            AUTO_ARENA struct arena arena = {0};
            filter_note(filter, arena_printf(&arena, "a message of the agent's is left out: %s",
                                             message.why));
        }
    }
}

void filter_end(struct acp_filter *filter, const char *why)
{
    json_t *pending = filter->agent.pending;
    filter->end = arena_strdup(&filter->arena, why);
    for (void *at = json_object_iter(pending); at; at = json_object_iter_next(pending, at)) {
        json_t *request = json_object_iter_value(at);
        if (str_equal(json_get_text(request, "method", ""), PROMPT)) {
            finish_turn(filter, request);
        }
        send_error(filter, &filter->editor,
                   rpc_error(json_object_get(request, "id"), RPC_INTERNAL_ERROR, "%s", why));
    }
    json_object_clear(pending);
}
