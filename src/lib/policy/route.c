/* Reads a rule's line, and says what it means. Runs where policies are read, on lines that may come
 * from a sandbox, and in the gateway. */
#include "lib/policy/route.h"

#include "lib/base/text.h"
#include "lib/policy/glob.h"
#include "lib/policy/judge.h"
#include "lib/policy/operation.h"
#include "lib/policy/urlpath.h"

#include <ctype.h>

static bool is_method_byte(uint8_t c)
{
    return c < 0x80 && (isalpha(c) || c == '-' || c == '_');
}

static const char *without_end(struct arena *arena, const char *text, const char *end)
{
    return str_ends(text, end) ? arena_strndup(arena, text, strlen(text) - strlen(end)) : text;
}

/* Servers commonly ignore a path's case, and hand an endpoint all that lies beneath it. Rails
 * also hands it its path with any extension, as in GitLab's "/api/graphql.json". Git's servers find
 * a repository with or without ".git" and "/.git". */
static void add_aliases(struct arena *arena, struct route *route)
{
    AUTO_BUF struct buf lower = {0};
    glob_add_lower(&lower, span_of(route->pattern));
    const char *path = without_end(arena, buf_string(&lower), "/");
    if (route->message != MESSAGE_PUSH) {
        path = without_end(arena, path, "/**");
        strings_printf(arena, &route->aliases, "%s/**", path);
        if (*path && !str_ends(path, "*")) {
            strings_printf(arena, &route->aliases, "%s.*/**", path);
        }
        return;
    }
    const char *bare = without_end(arena, without_end(arena, path, ".git"), "/");
    strings_printf(arena, &route->aliases, "%s/**" PUSH_SUFFIX "/**",
                   without_end(arena, bare, "/**"));
    if (*bare && !str_ends(bare, "*")) {
        strings_printf(arena, &route->aliases, "%s.git/**" PUSH_SUFFIX "/**", bare);
    }
}

static const char *read_path(struct arena *arena, struct span text, struct route *route)
{
    AUTO_BUF struct buf path = {0};
    AUTO_BUF struct buf pattern = {0};
    if (span_contains(text, span_of("?"))) {
        return "the query is no part of the match";
    }
    const char *problem = urlpath_canonicalise(text, &path);
    if (problem) {
        return problem;
    }
    if (strstr(buf_string(&path), "%2A") || !glob_is_valid(buf_string(&path)) ||
        !urlpath_read(buf_span(&path), 0, &pattern)) {
        return "** must be a whole segment, and * cannot be escaped";
    }
    route->path = arena_strdup(arena, buf_string(&path));
    route->pattern = arena_strdup(arena, buf_string(&pattern));
    return NULL;
}

static const char *read_message_line(struct arena *arena, struct span text, struct route *route)
{
    static const char *const shapes[] = {
        [MESSAGE_GRAPHQL] =
            "a GRAPHQL line has three words, the last one an operation like query.*",
        [MESSAGE_MCP] = "an MCP line has three words, the last one a tool like search_*",
        [MESSAGE_PUSH] = "a PUSH line has three words, the last one a ref like refs/heads/agent/**",
    };
    struct reader in = reader_of(text);
    struct span path;
    if (!read_until(&in, ' ', &path) || span_contains(span_trim(in.rest), span_of(" "))) {
        return shapes[route->message];
    }
    struct span operation = span_trim(in.rest);
    const char *problem = read_path(arena, path, route);
    problem = problem ? problem : operation_glob_problem(route->message, operation);
    if (problem) {
        return problem;
    }
    route->operation = arena_strndup(arena, operation.data, operation.len);
    if (!str_equal(route->operation, text_escaped(arena, route->operation))) {
        return "the operation has a character that cannot be seen";
    }
    add_aliases(arena, route);
    if (route->message == MESSAGE_PUSH) {
        const char *repository = without_end(arena, route->pattern, "/");
        if (str_ends(repository, PUSH_SUFFIX) || str_ends(repository, "/info/refs")) {
            return "a PUSH line names the repository's own path, like /me/app.git";
        }
        route->pattern = arena_printf(arena, "%s" PUSH_SUFFIX, repository);
        route->discovery = arena_printf(arena, "%s/info/refs", repository);
    }
    return NULL;
}

const char *parse_route(struct arena *arena, const char *text, struct route *out_route)
{
    struct reader in = reader_of(span_trim(span_of(text)));
    struct span method;
    if (!read_until(&in, ' ', &method) || method.len > METHOD_MAX ||
        !(span_is(method, "*") || span_all(method, is_method_byte))) {
        return "it is not a method, a space and a path";
    }
    struct span rest = span_trim(in.rest);
    char *capitals = arena_strndup(arena, method.data, method.len);
    for (char *c = capitals; *c; c++) {
        *c = (char)toupper((uint8_t)*c);
    }
    struct route route = {capitals, .message = message_kind_of(capitals)};
    const char *problem = route.message ? read_message_line(arena, rest, &route)
                          : span_starts(rest, "/") && span_contains(rest, span_of(" "))
                              ? "the path has a space; only GRAPHQL, MCP and PUSH lines have a "
                                "third word"
                              : read_path(arena, rest, &route);
    if (!problem) {
        *out_route = route;
    }
    return problem;
}

const char *route_text(struct arena *arena, const struct route *route)
{
    return arena_printf(arena, "%s %s%s%s", route->method, route->path, route->message ? " " : "",
                        route->message ? route->operation : "");
}

static bool has_method(const struct route *route, const char *method)
{
    return str_equal(route->method, "*") || str_equal(route->method, method);
}

const char *route_allows(const struct route *route, const struct route_question *question)
{
    if (!route->message) {
        return has_method(route, question->method) ? route->pattern : NULL;
    }
    if (route->message != question->message) {
        return NULL;
    }
    const char *name = question->operation;
    if (str_equal(question->method, "POST")) {
        return !name || operation_matches(route->message, route->operation, name) ? route->pattern
                                                                                  : NULL;
    }
    if (name) {
        return NULL;
    }
    if (route->message == MESSAGE_MCP && words_contain(WORDS("GET", "DELETE"), question->method)) {
        return route->pattern;
    }
    return str_equal(question->method, "GET") ? route->discovery : NULL;
}

enum route_denial route_denies(const struct route *route, const struct route_question *question)
{
    /* To the server, a WebSocket's opening is a GET. What follows it is not read. */
    bool upgrades = str_equal(question->method, METHOD_WEBSOCKET);
    if (!route->message) {
        return has_method(route, question->method) || (upgrades && has_method(route, "GET"))
                   ? DENIES_ROUTE
                   : DENIES_NOTHING;
    }
    /* GraphQL can put an operation in any URL, and MCP's GET may bring a list of tools. */
    if (route->message != MESSAGE_GRAPHQL && access_allows(ACCESS_READ_ONLY, question->method) &&
        !(route->message == MESSAGE_MCP && str_equal(question->method, "GET"))) {
        return DENIES_NOTHING;
    }
    if (route->message != question->message || upgrades) {
        return DENIES_UNREAD;
    }
    const char *name = question->operation;
    return name && operation_denied(route->message, route->operation, name) ? DENIES_OPERATION
                                                                            : DENIES_NOTHING;
}
