/* The GraphQL and MCP rules of OpenShell's policies, as three-word lines. Runs in `ringfort policy
 * import`, on anyone's file. An allow that has no like here is left out, and a deny is widened. */
#include "tools/import/openshell.h"

#include "lib/base/text.h"
#include "lib/policy/glob.h"
#include "lib/policy/operation.h"
#include "lib/policy/route.h"

#define LINES_MAX ((size_t)1000)
#define OTHER_WILDCARDS "?[]{}\\"

struct message_import {
    struct import *import;
    const json_t *json;
    struct host_rule *rule;
    enum message_kind kind;
    const char *narrow;
    const char *wide;
};

static const char *const types[] = {"query", "mutation", "subscription", NULL};

/* Those that our lines can deny. */
static const struct {
    const char *family;
    const char *const *methods;
} content[] = {
    {"resources/",
     WORDS("list", "templates/list", "read", "subscribe", "unsubscribe", "directory/read")},
    {"prompts/", WORDS("list", "get")},
    {"skills/", WORDS("list", "get")},
    {"completion/", WORDS("complete")},
};

static bool has_line(const struct routes *routes, const char *glob)
{
    list_each (route, *routes) {
        if (route->message && str_equal(route->operation, glob)) {
            return true;
        }
    }
    return false;
}

/* Returns NULL, or why it cannot be added. */
static const char *add_line(const struct message_import *c, bool denies, const char *glob)
{
    struct arena *arena = c->import->arena;
    struct routes *routes = denies ? &c->rule->deny : &c->rule->allow;
    struct route route;
    if (strpbrk(glob, OTHER_WILDCARDS)) {
        return "* is the only wildcard";
    }
    if (routes->len >= LINES_MAX) {
        return "there are too many";
    }
    while (strstr(glob, "**")) {
        glob = text_replace(arena, glob, "**", "*");
    }
    const char *problem = operation_glob_problem(c->kind, span_of(glob));
    problem = problem ? problem
                      : parse_route(arena,
                                    arena_printf(arena, "%s %s %s", message_words[c->kind],
                                                 denies ? c->wide : c->narrow, glob),
                                    &route);
    if (!problem && !has_line(routes, glob)) {
        list_add(arena, *routes, route);
    }
    return problem;
}

static void allow(const struct message_import *c, const char *key, const char *glob)
{
    const char *problem = add_line(c, false, glob);
    if (problem) {
        import_note(c->import, LOSS_SOME, key, "%s is left out: %s", glob, problem);
    }
}

/* `wider` takes the place of a glob that has no like here. Returns false if that fails too. */
static bool deny(const struct message_import *c, const char *key, const char *glob,
                 const char *wider)
{
    if (!add_line(c, true, glob)) {
        return true;
    }
    import_note(c->import, LOSS_SOME, key, "%s is widened to %s", glob, wider);
    return !add_line(c, true, wider);
}

static const char *key_of_rule(const struct message_import *c, const char *list, size_t index)
{
    return key_of_item(c->import, key_of_member(c->import, c->rule->origin, list), index);
}

/* The rule's fields of one type, as our globs; none if it is about another type. */
static struct strings fields_of(const struct message_import *c, const json_t *matcher,
                                const char *type)
{
    struct strings globs = {0};
    const char *wanted = json_get_text(matcher, "operation_type", "");
    const json_t *fields = json_object_get(matcher, "fields");
    bool named = str_equal(wanted, "*") || strcasecmp(wanted, type) == 0;
    for (size_t i = 0; named && i < MAX(json_array_size(fields), 1U); i++) {
        const char *field = json_string_value(json_array_get(fields, i));
        strings_printf(c->import->arena, &globs, "%s.%s", type, field ? field : "*");
    }
    return globs;
}

static void read_graphql_grants(const struct message_import *c)
{
    const char *access = json_get_text(c->json, "access", "");
    size_t count = !*access                         ? 0
                   : str_equal(access, "read-only") ? 1
                   : str_equal(access, "full")      ? 3
                                                    : 2;
    for (size_t i = 0; i < count; i++) {
        allow(c, c->rule->origin, arena_printf(c->import->arena, "%s.*", types[i]));
    }
    json_each (i, item, json_object_get(c->json, "rules")) {
        const json_t *matcher = json_object_get(item, "allow");
        const char *key = key_of_rule(c, "rules", i);
        if (!words_contain(WORDS("", "*", "**"), json_get_text(matcher, "operation_name", ""))) {
            import_note(c->import, LOSS_SOME, key,
                        "left out: an operation's own name is no part of our match, since the "
                        "client chooses it; without operation_name it is carried over");
            continue;
        }
        for (const char *const *type = types; *type; type++) {
            struct strings globs = fields_of(c, matcher, *type);
            list_each (glob, globs) {
                allow(c, key, *glob);
            }
        }
    }
}

static bool read_graphql_denials(const struct message_import *c)
{
    bool kept = true;
    json_each (i, matcher, json_object_get(c->json, "deny_rules")) {
        const char *key = key_of_rule(c, "deny_rules", i);
        if (!words_contain(WORDS("", "*", "**"), json_get_text(matcher, "operation_name", ""))) {
            import_note(c->import, LOSS_SOME, key, "widened to operations of any name");
        }
        for (const char *const *type = types; *type; type++) {
            struct strings globs = fields_of(c, matcher, *type);
            list_each (glob, globs) {
                kept = kept && deny(c, key, *glob, arena_printf(c->import->arena, "%s.*", *type));
            }
        }
    }
    return kept;
}

/* Beside a rule that allows any POST, only deny lines hold, and one at least must make the gateway
 * read the messages. */
static bool deny_other_types(const struct message_import *c)
{
    bool kept = true;
    for (const char *const *type = types; *type; type++) {
        const char *all = arena_printf(c->import->arena, "%s.*", *type);
        bool is_whole = has_line(&c->rule->allow, all) && (type[1] || c->rule->deny.len > 0);
        bool is_wanted = false;
        list_each (route, c->rule->allow) {
            is_wanted |= str_starts(route->operation, *type);
        }
        if (!is_whole && is_wanted) {
            import_note(
                c->import, LOSS_SOME, c->rule->origin,
                "every %s is denied, since another endpoint allows more than reading on this "
                "path; narrow that one's path",
                *type);
        }
        kept = kept && (is_whole || !add_line(c, true, all));
    }
    return kept;
}

/* A glob, {glob: GLOB} or {any: [GLOB...]}. With no matcher it is every tool. Returns false for a
 * rule that has another condition, or another shape. */
static bool read_tools(struct arena *arena, const json_t *matcher, struct strings *tools)
{
    const json_t *params = json_object_get(matcher, "params");
    const json_t *name = json_object_get(params, "name");
    bool is_all = json_object_size(params) == (name != NULL);
    name = name ? name : json_object_get(matcher, "tool");
    const char *one = !name                  ? "**"
                      : json_is_string(name) ? json_string_value(name)
                                             : json_get_text(name, "glob", "");
    if (*one) {
        strings_add(arena, tools, one);
    }
    json_each (i, item, json_object_get(name, "any")) {
        is_all = is_all && json_is_string(item);
        strings_add(arena, tools, json_is_string(item) ? json_string_value(item) : "**");
    }
    return is_all && tools->len > 0;
}

static bool names_tools(const json_t *matcher)
{
    return json_object_get(matcher, "tool") || json_at(matcher, "params.name");
}

static bool allows_known_methods(const struct message_import *c)
{
    return json_is_true(json_at(c->json, "mcp.allow_all_known_mcp_methods"));
}

static bool has_method(const struct message_import *c, const json_t *matcher, const char *method)
{
    const char *glob = json_get_text(matcher, "method", "");
    if (!*glob && allows_known_methods(c)) {
        glob = names_tools(matcher) ? "tools/call" : "*";
    }
    return glob_matches_word(span_of(glob), span_of(method));
}

/* There, one star stops at a dot. */
static bool deny_dots(const struct message_import *c, const char *glob)
{
    bool kept = true;
    for (size_t at = 0; !str_equal(glob, "**") && glob[at]; at++) {
        if (glob[at] == '*') {
            kept = kept &&
                   !add_line(c, true,
                             arena_printf(c->import->arena, "%.*s*.%s", (int)at, glob, &glob[at]));
        }
    }
    return kept;
}

static bool read_tool_grants(const struct message_import *c)
{
    bool kept = true;
    bool narrowed = false;
    json_each (i, item, json_object_get(c->json, "rules")) {
        const json_t *matcher = json_object_get(item, "allow");
        const char *key = key_of_rule(c, "rules", i);
        struct strings tools = {0};
        narrowed |= names_tools(matcher);
        if (!has_method(c, matcher, "tools/call")) {
            continue;
        }
        if (!read_tools(c->import->arena, matcher, &tools)) {
            import_note(c->import, LOSS_SOME, key, "left out: a tool is matched by its name alone");
            continue;
        }
        list_each (tool, tools) {
            size_t before = c->rule->allow.len;
            allow(c, key, *tool);
            kept = kept && (c->rule->allow.len == before || deny_dots(c, *tool));
        }
    }
    if (!narrowed && allows_known_methods(c)) {
        allow(c, c->rule->origin, "*");
    }
    list_each (allowed, c->rule->allow) {
        list_each (denied, c->rule->deny) {
            if (operation_denied(MESSAGE_MCP, denied->operation, allowed->operation)) {
                import_note(c->import, LOSS_SOME, c->rule->origin,
                            "%s is denied by the line for %s, which keeps a * from crossing a dot",
                            allowed->operation, denied->operation);
            }
        }
    }
    return kept;
}

static bool allows_method(const struct message_import *c, const char *method)
{
    bool allowed = allows_known_methods(c);
    json_each (i, item, json_object_get(c->json, "rules")) {
        const json_t *matcher = json_object_get(item, "allow");
        allowed |= has_method(c, matcher, method) && !names_tools(matcher) &&
                   !json_object_size(json_object_get(matcher, "params"));
    }
    json_each (i, matcher, json_object_get(c->json, "deny_rules")) {
        allowed &= !has_method(c, matcher, method);
    }
    return allowed;
}

/* Any allow line brings these methods along, so those that are not allowed there are denied. */
static bool read_content_methods(const struct message_import *c)
{
    struct arena *arena = c->import->arena;
    bool kept = true;
    for (size_t i = 0; i < ARRAY_LEN(content); i++) {
        struct strings refused = {0};
        bool some = false;
        for (const char *const *name = content[i].methods; *name; name++) {
            const char *method = arena_printf(arena, "%s%s", content[i].family, *name);
            const char *operation = arena_printf(arena, OPERATION_METHOD "%s", method);
            bool allowed = allows_method(c, method);
            some |= allowed;
            if (!allowed) {
                strings_add(arena, &refused, operation);
            } else if (c->rule->allow.len == 0) {
                allow(c, c->rule->origin, operation);
            }
        }
        if (!some) {
            refused = strings_of(
                arena, WORDS(arena_printf(arena, OPERATION_METHOD "%s*", content[i].family)));
        }
        list_each (operation, refused) {
            kept = kept && !add_line(c, true, *operation);
        }
    }
    return kept;
}

static bool read_tool_denials(const struct message_import *c)
{
    const char *const *always = WORDS("initialize", "server/", "ping", "tools/list", "logging/",
                                      "subscriptions/", "tasks/", "notifications/");
    bool kept = true;
    json_each (i, matcher, json_object_get(c->json, "deny_rules")) {
        const char *key = key_of_rule(c, "deny_rules", i);
        const char *method = json_get_text(matcher, "method", "");
        struct strings tools = {0};
        kept = kept && !strpbrk(method, OTHER_WILDCARDS);
        for (const char *const *start = always; *start && !names_tools(matcher); start++) {
            kept = kept && !str_starts(method, *start) && !has_method(c, matcher, *start);
        }
        if (!has_method(c, matcher, "tools/call")) {
            continue;
        }
        if (!read_tools(c->import->arena, matcher, &tools)) {
            import_note(c->import, LOSS_SOME, key, "widened: a tool is matched by its name alone");
        }
        kept = kept && tools.len > 0;
        list_each (tool, tools) {
            kept = kept && deny(c, key, *tool, "*");
        }
    }
    return kept;
}

const char *openshell_read_messages(struct import *import, struct openshell_endpoint *target,
                                    const char *narrow, const char *wide, enum reach reach)
{
    bool is_mcp = str_equal(target->protocol, "mcp");
    struct message_import c = {
        import, target->json, &target->rule, is_mcp ? MESSAGE_MCP : MESSAGE_GRAPHQL, narrow, wide};
    if (is_mcp && reach == REACH_MORE) {
        return "another endpoint allows more than reading on its path; narrow that one's path";
    }
    if (!is_mcp) {
        read_graphql_grants(&c);
    }
    bool kept = is_mcp ? read_tool_grants(&c) && read_content_methods(&c) && read_tool_denials(&c)
                       : read_graphql_denials(&c) && (reach != REACH_MORE || deny_other_types(&c));
    /* There, not even a rule for every tool lets a server's own methods through. */
    if (is_mcp && has_line(&target->rule.allow, "*") && target->rule.deny.len == 0) {
        kept = kept && !add_line(&c, true, OPERATION_OTHER);
    }
    /* MCP's GET is allowed there too. */
    const char *const *reads = is_mcp ? WORDS("HEAD", "OPTIONS") : WORDS("GET", "HEAD", "OPTIONS");
    for (; reach == REACH_READING && *reads; reads++) {
        kept = kept && !import_add_route(import, &target->rule.deny, *reads, wide);
    }
    if (!kept) {
        return "it refuses something that no deny line can";
    }
    if (is_mcp && target->rule.allow.len > 0 && !allows_known_methods(&c)) {
        import_note(import, LOSS_NONE, target->rule.origin,
                    "the messages that keep a session going, and the list of the allowed tools, "
                    "pass whether or not a rule names them");
    }
    return NULL;
}
