/* The `keys` of a policy file. Runs where parse.c does, and distrusts the same. */
#include "lib/policy/parse.h"

#include "lib/base/text.h"
#include "lib/policy/aws_hosts.h"
#include "lib/policy/hostname.h"

#define WORD_MAX 256
#define PLACEHOLDER_MIN 8
#define LIFETIME_MS_MIN 1000

struct key_parser {
    struct arena *arena;
    struct key_binding key;
    uint16_t port; /* for the hosts that name none */
};

/* These bytes need no escape in a header, a query or a shell. */
static int read_word(const struct node *value, size_t shortest, const char **out_word,
                     struct error *err)
{
    struct span word = span_of(value->text);
    if (word.len < shortest || word.len > WORD_MAX || !span_all(word, is_portable_byte)) {
        return node_error(value, err, "expected %zu to %d letters, digits, '-', '_' and '.'",
                          shortest, WORD_MAX);
    }
    *out_word = value->text;
    return 0;
}

static int read_env(void *target, const struct node *value, struct error *err)
{
    struct key_parser *parser = target;
    parser->key.env = value->text;
    return check_variable_name(value, err);
}

static int read_header(void *target, const struct node *value, struct error *err)
{
    static const char *const taken[] = {"host",    "content-length", "transfer-encoding",
                                        "upgrade", "connection",     "proxy-authorization"};
    struct key_parser *parser = target;
    for (size_t i = 0; i < ARRAY_LEN(taken); i++) {
        if (strcasecmp(value->text, taken[i]) == 0) {
            return node_error(value, err, "the header %s cannot carry a key", value->text);
        }
    }
    return read_word(value, 1, &parser->key.header, err);
}

static int read_query(void *target, const struct node *value, struct error *err)
{
    struct key_parser *parser = target;
    return read_word(value, 1, &parser->key.query, err);
}

static int read_placeholder(void *target, const struct node *value, struct error *err)
{
    struct key_parser *parser = target;
    return read_word(value, PLACEHOLDER_MIN, &parser->key.placeholder, err);
}

static int read_port(void *target, const struct node *value, struct error *err)
{
    struct key_parser *parser = target;
    if (!port_parse(span_of(value->text), &parser->port)) {
        best_effort(node_error(value, err, "\"%s\" is not a port", value->text));
        return error_remedy(err, "for several ports, list each host as HOST:PORT");
    }
    return 0;
}

static int read_host(void *target, const struct node *value, struct error *err)
{
    struct key_parser *parser = target;
    struct span host = span_trim(span_of(value->text));
    struct endpoint endpoint = {.port = parser->port};
    best_effort(authority_split(host, &host, &endpoint.port));
    if (parse_host(parser->arena, host, &endpoint.host, err) < 0) {
        return node_locate(value, err);
    }
    list_add(parser->arena, parser->key.hosts, endpoint);
    return 0;
}

static int read_path(void *target, const struct node *value, struct error *err)
{
    struct key_parser *parser = target;
    const char *text = value->text;
    struct route route;
    const char *problem = parse_route(
        parser->arena, text[0] == '/' ? arena_printf(parser->arena, "* %s", text) : text, &route);
    if (!problem && route.message) {
        problem = "a key goes by method and path; the host's rule says which operations pass";
    }
    if (problem) {
        best_effort(node_error(value, err, "cannot use \"%s\": %s", text, problem));
        return error_remedy(err, "write it like \"/repos/**\" or \"POST /v1/search\"");
    }
    list_add(parser->arena, parser->key.paths, route);
    return 0;
}

static int read_paths(void *target, const struct node *value, struct error *err)
{
    struct key_parser *parser = target;
    parser->key.names_paths = true;
    return node_read_list(value, read_path, parser, err);
}

static int read_command(void *target, const struct node *value, struct error *err)
{
    struct key_parser *parser = target;
    if (value->kind != NODE_LIST || value->children.len == 0) {
        best_effort(node_error(value, err, "a key's command is a list of arguments"));
        return error_remedy(err, "write it like [gh, auth, token]; no shell reads it");
    }
    return node_read_texts(parser->arena, value, &parser->key.command, err);
}

static int read_lifetime(void *target, const struct node *value, struct error *err)
{
    struct key_parser *parser = target;
    if (!text_to_duration(value->text, &parser->key.lifetime_ms) ||
        parser->key.lifetime_ms < LIFETIME_MS_MIN) {
        best_effort(node_error(value, err, "\"%s\" is not a lifetime", value->text));
        return error_remedy(err, "write it like 30s, 50m or 1h30m");
    }
    return 0;
}

static int read_sign(void *target, const struct node *value, struct error *err)
{
    struct key_parser *parser = target;
    parser->key.signs = true;
    return str_equal(value->text, "aws") ? 0 : node_error(value, err, "\"sign\" takes only aws");
}

static int read_service(void *target, const struct node *value, struct error *err)
{
    struct key_parser *parser = target;
    struct strings services = aws_services(parser->arena);
    parser->key.service = value->text;
    if (!strings_contain(&services, value->text)) {
        best_effort(node_error(value, err, "ringfort does not sign for \"%s\"", value->text));
        return error_remedy(err, "it signs only for services that hand out no credentials: %s",
                            strings_join(parser->arena, &services, ", "));
    }
    return 0;
}

static int read_region(void *target, const struct node *value, struct error *err)
{
    struct key_parser *parser = target;
    struct span name = span_of(value->text);
    parser->key.region = value->text;
    if (name.len == 0 || name.len > AWS_REGION_MAX || !span_all(name, is_portable_byte)) {
        return node_error(value, err, "expected a region, such as us-east-1");
    }
    return 0;
}

static int read_profile(void *target, const struct node *value, struct error *err)
{
    struct key_parser *parser = target;
    if (value->kind != NODE_SCALAR || !*value->text || *value->text == '-') {
        return node_error(value, err, "expected the name of an AWS profile");
    }
    parser->key.command = aws_export_command(parser->arena, value->text);
    return 0;
}

/* Under a wildcard in AWS's domains, the gateway judges each name as it comes. */
static int check_signed_host(struct key_parser *parser, const char *host, const struct node *node,
                             struct error *err)
{
    const struct key_binding *key = &parser->key;
    const char *problem =
        *host == '*' && aws_owns_host(host)
            ? NULL
            : aws_find_scope(host, key->service, key->region, &(struct aws_scope){0});
    if (!problem) {
        return 0;
    }
    struct strings services = aws_services(parser->arena);
    best_effort(node_error(node, err, "cannot sign for %s: %s", host, problem));
    return error_remedy(err, "the services that it signs for are %s",
                        strings_join(parser->arena, &services, ", "));
}

static int check_signing(struct key_parser *parser, const struct node *node, struct error *err)
{
    struct key_binding *key = &parser->key;
    bool has_profile = node_has(node, "profile");
    if (!key->signs && (key->service || key->region || has_profile)) {
        return node_error(node, err,
                          "only a key with \"sign: aws\" has a service, a region or a profile");
    }
    if (!key->signs) {
        return 0;
    }
    if (key->header || key->query || (key->env && !str_equal(key->env, AWS_ID_VARIABLE))) {
        return node_error(node, err,
                          "a key with \"sign: aws\" has no \"header\" or \"query\", and its "
                          "\"env\" is " AWS_ID_VARIABLE);
    }
    if (has_profile && node_has(node, "command")) {
        return node_error(node, err, "a key has a \"profile\" or a \"command\", not both");
    }
    key->env = AWS_ID_VARIABLE;
    list_each (bound, key->hosts) {
        if (check_signed_host(parser, bound->host, node, err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

int policy_read_key(void *target, const struct node *node, struct error *err)
{
    static const struct field fields[] = {
        {"env", read_env},           {"hosts", node_read_later},
        {"port", read_port},         {"paths", read_paths},
        {"header", read_header},     {"query", read_query},
        {"command", read_command},   {"placeholder", read_placeholder},
        {"lifetime", read_lifetime}, {"sign", read_sign},
        {"service", read_service},   {"region", read_region},
        {"profile", read_profile},   {0},
    };
    struct policy *policy = target;
    struct key_parser parser = {policy->arena, .port = HTTPS_PORT};
    struct key_binding *key = &parser.key;
    if (node_read_map(node, fields, &parser, err) < 0 ||
        node_read_list(node_get(node, "hosts"), read_host, &parser, err) < 0 ||
        check_signing(&parser, node, err) < 0) {
        return error_code(err);
    }
    if (!key->env || !node_has(node, "hosts")) {
        best_effort(node_error(node, err, "a key needs \"env\" and \"hosts\""));
        return error_remedy(err, "write it like {env: GITHUB_TOKEN, hosts: [api.github.com]}");
    }
    if (key->header && key->query) {
        return node_error(node, err, "a key goes in a \"header\" or in the \"query\", not both");
    }
    if (key->lifetime_ms && key->command.len == 0) {
        return node_error(node, err, "only a key with a \"command\" has a \"lifetime\"");
    }
    if (policy->keys.len >= POLICY_KEYS_MAX) {
        return node_error(node, err, "more than %zu keys", POLICY_KEYS_MAX);
    }
    key->header = key->header || key->query ? key->header : "Authorization";
    if (!key->placeholder) {
        key->placeholder = usual_placeholder(policy->arena, key->env);
    }
    key->origin = node_origin(policy->arena, node);
    policy_add_key(policy, *key);
    return 0;
}
