/* Parses an executable GraphQL document (appendix C of the specification), and keeps only what
 * stands at the top of each definition. Runs in the gateway, on a sandbox's bytes. */
#include "lib/message/graphql_document.h"

#include "lib/base/map.h"
#include "lib/message/graphql_lexer.h"

#define TOO_DEEP "the GraphQL document is nested more than 128 deep"

struct graphql_selection {
    struct span name;
    bool is_spread;
};

struct graphql_definition {
    const char *type; /* of an operation */
    size_t first;     /* its selections */
    size_t end;
    bool entered;
    bool collected;
};

struct graphql_parser {
    struct graphql_lexer lexer;
    unsigned depth;
    struct arena scratch;
    LIST_OF(struct graphql_selection) selections;
    struct map operations; /* the anonymous one is under "" */
    struct map fragments;
    struct graphql_definition *last_operation;
};

static void parser_clear(struct graphql_parser *parser)
{
    arena_clear(&parser->scratch);
}

static bool fail(struct graphql_parser *parser, const char *problem)
{
    parser->lexer.problem = problem;
    return false;
}

static bool at(const struct graphql_parser *parser, uint8_t token)
{
    return parser->lexer.token == token;
}

static bool take(struct graphql_parser *parser, uint8_t token)
{
    if (!at(parser, token)) {
        return false;
    }
    graphql_lexer_advance(&parser->lexer);
    return true;
}

static bool take_name(struct graphql_parser *parser, struct span *out_name)
{
    *out_name = at(parser, GRAPHQL_NAME) ? parser->lexer.name : span_of("");
    return take(parser, GRAPHQL_NAME);
}

static bool take_word(struct graphql_parser *parser, const char *word)
{
    return at(parser, GRAPHQL_NAME) && span_is(parser->lexer.name, word) &&
           take(parser, GRAPHQL_NAME);
}

static bool descend(struct graphql_parser *parser)
{
    return ++parser->depth <= GRAPHQL_DEPTH_MAX || fail(parser, TOO_DEEP);
}

static bool ascend(struct graphql_parser *parser)
{
    parser->depth--;
    return true;
}

static bool parse_value(struct graphql_parser *parser, bool constant);

static bool parse_pair(struct graphql_parser *parser, bool constant)
{
    return take(parser, GRAPHQL_NAME) && take(parser, ':') && parse_value(parser, constant);
}

static bool parse_value(struct graphql_parser *parser, bool constant)
{
    if (take(parser, '$')) {
        return !constant && take(parser, GRAPHQL_NAME);
    }
    bool is_list = take(parser, '[');
    if (!is_list && !take(parser, '{')) {
        return take(parser, GRAPHQL_NAME) || take(parser, GRAPHQL_STRING) ||
               take(parser, GRAPHQL_NUMBER);
    }
    bool valid = descend(parser);
    while (valid && !take(parser, is_list ? ']' : '}')) {
        valid = is_list ? parse_value(parser, constant) : parse_pair(parser, constant);
    }
    return valid && ascend(parser);
}

/* If there are any, as with the next two. */
static bool parse_arguments(struct graphql_parser *parser, bool constant)
{
    for (bool more = take(parser, '('); more; more = !take(parser, ')')) {
        if (!parse_pair(parser, constant)) {
            return false;
        }
    }
    return true;
}

static bool parse_directives(struct graphql_parser *parser, bool constant)
{
    while (take(parser, '@')) {
        if (!take(parser, GRAPHQL_NAME) || !parse_arguments(parser, constant)) {
            return false;
        }
    }
    return true;
}

static bool parse_type(struct graphql_parser *parser)
{
    bool valid = take(parser, '[')
                     ? descend(parser) && parse_type(parser) && take(parser, ']') && ascend(parser)
                     : take(parser, GRAPHQL_NAME);
    take(parser, '!');
    return valid;
}

static bool parse_variables(struct graphql_parser *parser)
{
    for (bool more = take(parser, '('); more; more = !take(parser, ')')) {
        take(parser, GRAPHQL_STRING);
        if (!take(parser, '$') || !take(parser, GRAPHQL_NAME) || !take(parser, ':') ||
            !parse_type(parser) || (take(parser, '=') && !parse_value(parser, true)) ||
            !parse_directives(parser, true)) {
            return false;
        }
    }
    return true;
}

static bool parse_selections(struct graphql_parser *parser, bool at_top);

static bool parse_selection(struct graphql_parser *parser, bool at_top)
{
    struct graphql_selection selection = {.is_spread = take(parser, GRAPHQL_SPREAD)};
    if (selection.is_spread) {
        bool has_condition = take_word(parser, "on");
        if (has_condition || !take_name(parser, &selection.name)) {
            return (!has_condition || take(parser, GRAPHQL_NAME)) &&
                   parse_directives(parser, false) && parse_selections(parser, at_top);
        }
    } else if (!take_name(parser, &selection.name) ||
               (take(parser, ':') && !take_name(parser, &selection.name)) ||
               !parse_arguments(parser, false)) {
        return false;
    }
    if (at_top) {
        list_add(&parser->scratch, parser->selections, selection);
    }
    return parse_directives(parser, false) &&
           (selection.is_spread || !at(parser, '{') || parse_selections(parser, false));
}

static bool parse_selections(struct graphql_parser *parser, bool at_top)
{
    if (!take(parser, '{') || !descend(parser)) {
        return false;
    }
    do {
        if (!parse_selection(parser, at_top)) {
            return false;
        }
    } while (!take(parser, '}'));
    return ascend(parser);
}

/* All that precedes its selections. A fragment has no type. */
static bool parse_heading(struct graphql_parser *parser, const char **out_type,
                          struct span *out_name)
{
    static const char *const types[] = {"query", "mutation", "subscription"};
    if (at(parser, '{')) {
        *out_type = types[0];
        return true;
    }
    take(parser, GRAPHQL_STRING);
    if (take_word(parser, "fragment")) {
        return take_name(parser, out_name) && !span_is(*out_name, "on") &&
               take_word(parser, "on") && take(parser, GRAPHQL_NAME) &&
               parse_directives(parser, false);
    }
    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        if (take_word(parser, types[i])) {
            *out_type = types[i];
            take_name(parser, out_name);
            return parse_variables(parser) && parse_directives(parser, false);
        }
    }
    return false;
}

static bool parse_definition(struct graphql_parser *parser)
{
    struct graphql_definition *definition = arena_alloc(&parser->scratch, sizeof *definition);
    struct span name = span_of("");
    definition->first = parser->selections.len;
    if (!parse_heading(parser, &definition->type, &name) || !parse_selections(parser, true)) {
        return false;
    }
    definition->end = parser->selections.len;
    struct map *names = definition->type ? &parser->operations : &parser->fragments;
    if (map_get(names, name)) {
        return fail(parser, definition->type ? "two GraphQL operations have the same name, or none"
                                             : "two GraphQL fragments have the same name");
    }
    map_put(&parser->scratch, names, name, definition);
    if (definition->type) {
        parser->last_operation = definition;
    }
    return true;
}

static const char *field_name(struct arena *arena, const char *type, struct span name)
{
    char *text = arena_alloc(arena, strlen(type) + name.len + 2);
    memcpy(stpcpy(stpcpy(text, type), "."), name.data, name.len);
    return text;
}

/* Each fragment is visited once, however often it is spread. */
static bool collect(struct graphql_parser *parser, struct graphql_definition *definition,
                    const char *type, struct arena *arena, struct strings *fields)
{
    if (!definition) {
        return fail(parser, "the GraphQL document spreads a fragment that it does not define");
    }
    if (definition->entered) {
        return definition->collected ||
               fail(parser, "GraphQL fragments spread each other in a cycle");
    }
    definition->entered = true;
    bool valid = descend(parser);
    for (size_t i = definition->first; valid && i < definition->end; i++) {
        struct graphql_selection selection = parser->selections.items[i];
        if (selection.is_spread) {
            valid =
                collect(parser, map_get(&parser->fragments, selection.name), type, arena, fields);
        } else if (selection.name.len > GRAPHQL_FIELD_NAME_MAX) {
            valid = fail(parser, "the name of a GraphQL field is longer than 200 bytes");
        } else {
            strings_add(arena, fields, field_name(arena, type, selection.name));
        }
    }
    definition->collected = true;
    return valid && ascend(parser);
}

const char *graphql_document_read(struct arena *arena, struct span text, struct span operation_name,
                                  size_t *tokens, struct strings *fields)
{
    AUTO(parser_clear)
    struct graphql_parser parser = {.lexer = {reader_of(text), .count = *tokens}};
    graphql_lexer_advance(&parser.lexer);
    do {
        if (!parse_definition(&parser)) {
            return parser.lexer.problem ? parser.lexer.problem
                                        : "the GraphQL document has a syntax error, or holds more "
                                          "than operations and fragments";
        }
    } while (!at(&parser, GRAPHQL_END));
    *tokens = parser.lexer.count;
    if (parser.operations.len > 1 &&
        (operation_name.len == 0 || map_get(&parser.operations, span_of("")))) {
        return "the GraphQL document has several operations, so each needs a name, and "
               "operationName must choose one";
    }
    struct graphql_definition *chosen = operation_name.len > 0
                                            ? map_get(&parser.operations, operation_name)
                                            : parser.last_operation;
    if (!chosen) {
        return "the GraphQL document has no operation, or none that operationName names";
    }
    return collect(&parser, chosen, chosen->type, arena, fields) ? NULL : parser.lexer.problem;
}
