/* A counterexample, for people and for programs. Runs in `ringfort`. The text comes from
 * policies, and whoever prints it escapes it. */
#include "lib/prove/prove.h"

#include "lib/base/text.h"
#include "lib/policy/hostname.h"
#include "lib/policy/route.h"

/* The words stand before and after the subject. */
static const struct {
    const char *name;
    const char *field; /* the subject's, in JSON */
    const char *before;
    const char *after;
} kinds[] = {
    [EXCESS_REQUEST] = {"request", NULL, "", ""},
    [EXCESS_TUNNEL] = {"tcp", NULL, "uninspected TCP to ", ""},
    [EXCESS_CONNECTION] = {"connect", NULL, "a connection to ", ""},
    [EXCESS_ADDRESS] = {"address", "address", "the address ", " for "},
    [EXCESS_KEY] = {"key", "key", "the key ", ""},
    [EXCESS_READ] = {"read", "file", "reading ", ""},
    [EXCESS_WRITE] = {"write", "file", "writing ", ""},
    [EXCESS_PROJECT_PATH] = {"hide", "file", "reading the project's ", ""},
    [EXCESS_IGNORED_PATH] = {"include", "file", "bringing in the ignored path ", ""},
    [EXCESS_PASSED] = {"pass", "variable", "passing the variable ", ""},
    [EXCESS_SET] = {"set", "variable", "setting the variable ", " to that value"},
    [EXCESS_SOCKET] = {"socket", "socket", "the socket ", ""},
    [EXCESS_PUBLISHED] = {"publish", NULL, "publishing the port ", ""},
    [EXCESS_HOST_PORT] = {"host-port", NULL, "the host's port ", ""},
    [EXCESS_MODE] = {"mode", "mode", "the workspace mode ", ""},
    [EXCESS_GIT] = {"git", "git", "git: ", ""},
    [EXCESS_LIMIT] = {"limit", "limit", "more ", " than the boundary's limit"},
    [EXCESS_FAKE_IP] = {"fake-ip", NULL, "fake addresses, by dns.fake_ip", ""},
    [EXCESS_DEPENDENCIES] = {"dependencies", NULL,
                             "your dependencies and package caches, by workspace.dependencies", ""},
    [EXCESS_SERVER] = {"mcp", "server", "the MCP server ", ""},
    [EXCESS_SERVER_COMMAND] = {"command", "command", "the command `", "`"},
    [EXCESS_SERVER_PROJECT] = {"project", "project", "project: ", ""},
    [EXCESS_TOOL] = {"tool", "tool", "the tool ", ""},
    [EXCESS_UNASKED_TOOL] = {"unasked-tool", "tool", "the tool ", " without asking"},
};

/* Whether a rule's three words say all of the request. */
static bool is_usual_message(const struct access_request *request)
{
    return request->method && request->message && request->operation &&
           str_equal(request->method, "POST") &&
           (request->message != MESSAGE_PUSH ||
            (str_ends(request->path.data, PUSH_SUFFIX) &&
             !str_ends(request->path.data, PUSH_SUFFIX PUSH_SUFFIX)));
}

/* A URL for a request, HOST:PORT for an endpoint, or else the port or nothing. */
static const char *target_of(struct arena *arena, const struct access_request *request)
{
    AUTO_BUF struct buf text = {0};
    uint16_t port = request->endpoint.port;
    if (!request->endpoint.host) {
        return port ? arena_printf(arena, "%u", port) : "";
    }
    if (request->method) {
        buf_add_text(&text, port == 80 ? "http://" : "https://");
        port = port == 80 || port == HTTPS_PORT ? 0 : port;
    }
    authority_add(&text, request->endpoint.host, port);
    bool is_repository = request->message == MESSAGE_PUSH && is_usual_message(request);
    buf_add(&text, request->method ? request->path : span_of(""));
    buf_truncate(&text, text.len - (is_repository ? strlen(PUSH_SUFFIX) : 0));
    return arena_strdup(arena, buf_string(&text));
}

const char *counterexample_words(struct arena *arena, const struct counterexample *found)
{
    if (found->server) {
        struct counterexample own = *found;
        own.server = NULL;
        return arena_printf(arena, "%s for the MCP server %s", counterexample_words(arena, &own),
                            found->server);
    }
    if (found->kind == EXCESS_LIMIT &&
        str_equal(found->subject, limit_words[LIMIT_DISK_RESERVE].key)) {
        return "a smaller disk_reserve than the boundary's";
    }
    const struct access_request *request = &found->request;
    const char *method =
        !request->method ? ""
                         : arena_printf(arena, "%s%s ", found->subject ? " on " : "",
                                        is_usual_message(request) ? message_words[request->message]
                                                                  : request->method);
    const char *message = !request->message ? ""
                          : is_usual_message(request)
                              ? arena_printf(arena, " %s", request->operation)
                              : arena_printf(arena, " for %s%s%s", message_words[request->message],
                                             request->operation ? " " : "",
                                             request->operation ? request->operation : "");
    const struct key_binding *key = found->key;
    const char *after =
        !key ? kinds[found->kind].after
             : arena_printf(arena, " in the %s %s", key->header ? "header" : "query as",
                            key->header ? key->header : key->query);
    return arena_printf(arena, "%s%s%s%s%s%s%s%s", kinds[found->kind].before,
                        found->subject ? found->subject : "", after, method,
                        target_of(arena, request), message, request->caller.len > 0 ? " from " : "",
                        strings_join(arena, &request->caller, " under "));
}

const char *counterexample_question(struct arena *arena, const struct counterexample *found)
{
    const struct access_request *request = &found->request;
    struct strings words = {0};
    if (found->server) {
        return NULL;
    }
    if (request->message) {
        strings_extend(
            arena, &words,
            WORDS(message_words[request->message], target_of(arena, request), request->operation));
        if (!is_usual_message(request)) {
            strings_extend(arena, &words, WORDS("--method", request->method));
        }
    } else if (request->endpoint.host) {
        const char *verb = found->kind == EXCESS_TUNNEL ? "tcp" : "connect";
        strings_extend(arena, &words,
                       WORDS(request->method ? request->method : verb, target_of(arena, request)));
    } else if (found->kind >= EXCESS_READ && found->kind <= EXCESS_PROJECT_PATH) {
        const char *start = *found->subject == '-' ? "./" : "";
        strings_extend(arena, &words,
                       WORDS(found->kind == EXCESS_WRITE ? "write" : "read",
                             arena_printf(arena, "%s%s", start, found->subject)));
    } else {
        return NULL;
    }
    if (found->kind == EXCESS_ADDRESS) {
        strings_extend(arena, &words, WORDS("--address", found->subject));
    }
    const struct key_binding *key = found->key;
    if (key) {
        strings_extend(arena, &words,
                       WORDS("--key", key->env, key->header ? "--header" : "--query",
                             key->header ? key->header : key->query));
    }
    list_each (program, request->caller) {
        strings_extend(arena, &words, WORDS("--program", *program));
    }
    list_each (word, words) {
        *word = text_shell_word(arena, *word);
    }
    return strings_join(arena, &words, " ");
}

json_t *counterexample_to_json(const struct counterexample *found)
{
    const struct access_request *request = &found->request;
    json_t *json = json_pack("{ss}", "kind", kinds[found->kind].name);
    if (kinds[found->kind].field) {
        json_object_set_new(json, kinds[found->kind].field, json_text(found->subject));
    }
    if (request->endpoint.host) {
        json_object_update_new(
            json, json_pack("{so si so so so}", "host", json_text(request->endpoint.host), "port",
                            request->endpoint.port, "method", json_text(request->method), "path",
                            json_text(request->path.data), "program",
                            json_text(request->caller.len > 0 ? request->caller.items[0] : NULL)));
    } else if (request->endpoint.port) {
        json_object_set_new(json, "port", json_integer(request->endpoint.port));
    }
    if (request->message) {
        json_object_set_new(json, "protocol", json_string(message_words[request->message]));
        json_object_set_new(json, "operation", json_text(request->operation));
    }
    if (found->key) {
        json_object_set_new(json, "header", json_text(found->key->header));
        json_object_set_new(json, "query", json_text(found->key->query));
    }
    if (request->caller.len > 1) {
        json_object_set_new(json, "programs", json_texts(&request->caller));
    }
    if (found->server) {
        json_object_set_new(json, "server", json_text(found->server));
    }
    json_object_set_new(json, "rule", json_text(found->origin));
    json_object_set_new(json, "boundary_rule", json_text(found->denied_by));
    return json;
}
