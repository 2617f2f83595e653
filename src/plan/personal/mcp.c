/* Sorts MCP servers into plain, remote and left out, and makes the rules for a remote one. Runs in
 * the planner. A project may have written the definition, so nothing here grants anything. */
#include "plan/personal/mcp.h"

#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/policy/hostname.h"
#include "lib/policy/judge.h"
#include "lib/policy/origins.h"
#include "lib/policy/parse.h"

#define REFERENCE_BYTES_MAX ((size_t)4096)
#define NEEDS_SECRET "it needs a secret"

static const struct known_secrets no_secrets;

struct mcp_reader {
    const struct agent *agent;
    struct arena *arena;
    struct mcp_server *server;
    const char *identity; /* of this definition among all */
    struct strings sent;  /* what goes there, in words */
};

static bool is_variable_byte(uint8_t c)
{
    return is_portable_byte(c) && c != '-' && c != '.';
}

static bool is_letter(uint8_t c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static bool read_to_brace(struct reader *in)
{
    struct reader near =
        reader_of((struct span){in->rest.data, MIN(in->rest.len, REFERENCE_BYTES_MAX)});
    struct span rest;
    return read_until(&near, '}', &rest) && read_skip(in, rest.len + 1);
}

bool mcp_read_reference(struct reader *in, struct span *out_name)
{
    struct reader r = *in;
    bool dollar = read_literal(&r, "$");
    bool braced = read_literal(&r, "{");
    bool labelled = braced && read_literal(&r, "env:");
    *out_name = read_while(&r, is_variable_byte);
    if ((!dollar && !labelled) || out_name->len == 0 || is_digit((uint8_t)*out_name->data) ||
        (braced && !read_to_brace(&r))) {
        return false;
    }
    *in = r;
    return true;
}

static bool refers_to_secret(struct span text)
{
    struct reader in = reader_of(text);
    struct span name;
    do {
        if (read_literal(&in, "{file:") ||
            (mcp_read_reference(&in, &name) && secret_is_named(name))) {
            return true;
        }
    } while (read_skip(&in, 1));
    return false;
}

static struct span text_of(const json_t *string)
{
    return (struct span){json_is_string(string) ? json_string_value(string) : "",
                         json_string_length(string)};
}

/* In a list, an option such as --token comes before its value, and `env_vars` has bare names. */
bool mcp_needs_secret(const char *name, json_t *value)
{
    struct span text = text_of(value);
    bool found = (text.len > 0 && secret_is_named(span_of(name))) || refers_to_secret(text) ||
                 secret_is_in(text, &no_secrets, SCRUTINY_RANDOM);
    const char *key;
    json_t *inner;
    json_object_foreach (value, key, inner) {
        found |= mcp_needs_secret(key, inner);
    }
    const char *option = "";
    json_each (i, item, value) {
        struct span word = text_of(item);
        bool is_variable =
            str_equal(name, "env_vars") || words_contain(WORDS("-e", "--env"), option);
        AUTO_WIPED_BUF struct buf pair = {0};
        buf_printf(&pair, "%s %.*s", option, SPAN_ARGS(word));
        found |= mcp_needs_secret(span_starts(word, "-") ? "" : option, item) ||
                 secret_is_in(buf_span(&pair), &no_secrets, SCRUTINY_ASSIGNED) ||
                 (is_variable && secret_is_named(word));
        option = span_starts(word, "-") && !strchr(word.data, '=') ? word.data : "";
    }
    return found;
}

static bool is_framing(const char *header)
{
    const char *const *name = WORDS("host", "content-length", "transfer-encoding", "upgrade",
                                    "connection", "proxy-authorization");
    while (*name && strcasecmp(*name, header) != 0) {
        name++;
    }
    return *name != NULL;
}

bool mcp_may_name(const struct agent *agent, const char *env)
{
    bool is_models = false;
    struct logins logins = logins_in_order(agent);
    list_each (login, logins) {
        is_models |= str_equal(env, login->layer.keys.items[0].env);
    }
    return !is_models && !str_starts(env, "RINGFORT_") && *env && !is_digit((uint8_t)*env) &&
           span_all(span_of(env), is_variable_byte);
}

static void add_token(struct mcp_reader *work, struct mcp_token token, struct key_binding key)
{
    struct mcp_server *server = work->server;
    const char *field = key.header ? key.header : key.query ? key.query : "";
    if (token.env &&
        words_contain(WORDS("HOME", "PATH", "PWD", "USER", "LOGNAME", "SHELL"), token.env)) {
        return; /* the sandbox has its own */
    }
    if (server->reason) {
        return;
    }
    if (token.env && !mcp_may_name(work->agent, token.env)) {
        server->reason = "it names a variable that cannot be sent to it";
    } else if (!*field || !span_all(span_of(field), is_portable_byte) || is_framing(field) ||
               server->tokens.len == MCP_TOKENS_MAX ||
               (token.is_literal && !span_all(token.written, is_visible))) {
        server->reason = "its secrets cannot be replaced by placeholders";
    }
    if (server->reason) {
        return;
    }
    if (token.is_literal) {
        const char *whole = arena_printf(work->arena, "%s %s", work->identity, field);
        token.env = arena_printf(work->arena, "%s%016jX",
                                 server->from_project ? PROJECT_TOKEN_PREFIX : MCP_LITERAL_PREFIX,
                                 (uintmax_t)span_hash(span_of(whole)));
    }
    strings_printf(work->arena, &work->sent, token.is_literal ? "its %s" : "$%s",
                   token.is_literal ? field : token.env);
    key.env = token.env;
    key.placeholder = usual_placeholder(work->arena, token.env);
    list_add(work->arena, server->tokens, token);
    list_add(work->arena, server->layer.keys, key);
}

/* `value` is all of a header or a parameter, or what follows a scheme such as Bearer. */
static void examine_value(struct mcp_reader *work, json_t *holder, struct span value,
                          struct key_binding key)
{
    struct reader in = reader_of(value);
    struct span name;
    struct span field = span_of(key.header ? key.header : key.query ? key.query : "");
    if (mcp_read_reference(&in, &name) && reader_left(&in) == 0) {
        add_token(work,
                  (struct mcp_token){arena_strndup(work->arena, name.data, name.len), false, holder,
                                     value},
                  key);
    } else if (span_contains(value, span_of("${")) || refers_to_secret(value)) {
        work->server->reason = "a variable or a file makes up part of a header or of its address";
    } else if (value.len > 0 &&
               (secret_is_named(field) || secret_is_in(value, &no_secrets, SCRUTINY_RANDOM))) {
        add_token(work, (struct mcp_token){NULL, true, holder, value}, key);
    }
}

static void examine_headers(struct mcp_reader *work, const char *setting, json_t *value)
{
    const char *name;
    json_t *header;
    json_object_foreach (value, name, header) {
        struct key_binding key = {.header = arena_strdup(work->arena, name)};
        struct reader in = reader_of(text_of(header));
        if (str_equal(setting, "env_http_headers")) {
            add_token(work, (struct mcp_token){.env = arena_strdup(work->arena, in.rest.data)},
                      key);
            continue;
        }
        bool has_scheme = read_while(&in, is_letter).len > 0 && read_literal(&in, " ");
        examine_value(work, header, span_trim(has_scheme ? in.rest : text_of(header)), key);
    }
}

static void examine_query(struct mcp_reader *work, json_t *holder, struct reader in)
{
    for (struct span parameter, name; !work->server->reason && read_piece(&in, '&', &parameter);) {
        struct reader value = reader_of(parameter);
        name = read_until(&value, '=', &name) ? name : span_of("");
        examine_value(
            work, holder, value.rest,
            (struct key_binding){.query = arena_strndup(work->arena, name.data, name.len)});
    }
}

/* The paths that a server takes its messages at. */
static struct strings paths_of(struct mcp_reader *work, json_t *definition)
{
    const char *path = work->server->path;
    const char *type = json_get_text(definition, "type", "");
    /* The older transport posts to an address that the server chooses, beside the stream's. */
    bool is_sse = str_equal(type, "sse") || str_ends(path, "/sse");
    const char *base = is_sse ? path_parent(work->arena, path) : path;
    base = arena_strndup(work->arena, base, strlen(base) - str_ends(base, "/"));
    struct strings paths = {0};
    if (is_sse || !(strcasestr(type, "http") || json_object_get(definition, "httpUrl"))) {
        strings_printf(work->arena, &paths, "%s/**", base); /* some agents try both transports */
        return paths;
    }
    /* Many servers redirect from one of these to the other. */
    if (*base) {
        strings_add(work->arena, &paths, base);
    }
    strings_printf(work->arena, &paths, "%s/", base);
    return paths;
}

static struct routes routes_of(struct mcp_reader *work, const struct strings *paths,
                               const char *const *methods, const char *tools)
{
    struct routes routes = {0};
    for (; *methods; methods++) {
        list_each (path, *paths) {
            struct route route;
            if (parse_route(work->arena,
                            arena_printf(work->arena, "%s %s %s", *methods, *path, tools),
                            &route)) {
                work->server->reason = "its address is not a plain one";
            } else {
                list_add(work->arena, routes, route);
            }
        }
    }
    return routes;
}

static void add_rules(struct mcp_reader *work, struct strings paths, bool is_secure)
{
    struct mcp_server *server = work->server;
    struct endpoint endpoint = server->endpoint;
    const char *origin = arena_printf(work->arena, "mcp:%s", server->name);
    struct host_rule rule = {endpoint.host, .allow = routes_of(work, &paths, WORDS("MCP"), "*"),
                             .origin = origin};
    bool is_local = hostname_is_loopback(endpoint.host);
    if (server->tokens.len > 0 && (is_local || !is_secure)) {
        server->reason = "its token would travel without TLS, where no placeholder is replaced";
    }
    if (is_local) {
        list_add(work->arena, server->layer.host_ports, {endpoint.port, endpoint.port, origin});
        return;
    }
    list_each (key, server->layer.keys) {
        list_add(work->arena, key->hosts, endpoint);
        key->paths = routes_of(work, &paths, WORDS("GET", "POST", "DELETE"), "");
        key->names_paths = true;
        key->origin = origin;
    }
    /* Agents ask there whether a server wants a sign-in. */
    struct route discovery;
    if (!parse_route(work->arena, "GET /.well-known/**", &discovery)) {
        list_add(work->arena, rule.allow, discovery);
    }
    /* A company's server is often on its own network. */
    if (!server->from_project && !hostname_is_address(rule.host)) {
        rule_add_ranges(
            work->arena, &rule,
            WORDS("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"));
    }
    list_add(work->arena, rule.ports, endpoint.port);
    list_add(work->arena, server->layer.hosts, rule);
}

static void examine_remote(struct mcp_reader *work, json_t *definition, json_t *address)
{
    struct mcp_server *server = work->server;
    struct url url;
    struct hostname host;
    struct span path = span_of("");
    if (!url_parse_target(text_of(address), &url, &host, &server->endpoint.port)) {
        server->reason = "its address is not a plain one";
        return;
    }
    struct reader rest = reader_of(url.rest);
    best_effort(read_piece(&rest, '?', &path));
    server->endpoint.host = arena_strdup(work->arena, host.text);
    server->path = path.len > 0 ? arena_strndup(work->arena, path.data, path.len) : "/";
    if (url.userinfo.len > 0 || secret_is_in(path, &no_secrets, SCRUTINY_RANDOM)) {
        server->reason = "its address holds a secret";
    } else if (strpbrk(server->path, "*${")) {
        server->reason = "its address is not a plain one";
    }
    const char *place = arena_printf(work->arena, "%s://%.*s%s", url.secure ? "https" : "http",
                                     SPAN_ARGS(url.authority), server->path);
    work->identity = arena_printf(work->arena, "%s %s", work->identity, place);
    examine_query(work, address, rest);
    const char *key;
    json_t *value;
    json_object_foreach (definition, key, value) {
        struct key_binding bearer = {.header = "Authorization"};
        if (words_contain(WORDS("headers", "http_headers", "env_http_headers"), key)) {
            examine_headers(work, key, value);
        } else if (str_equal(key, "bearer_token_env_var")) {
            add_token(work,
                      (struct mcp_token){.env = arena_strdup(work->arena, text_of(value).data)},
                      bearer);
        } else if (str_equal(key, "bearer_token")) {
            examine_value(work, value, text_of(value), bearer);
        } else if (value != address &&
                   (strcasestr(key, "helper") || mcp_needs_secret(key, value))) {
            server->reason = NEEDS_SECRET " that no header carries";
        }
    }
    add_rules(work, paths_of(work, definition), url.secure);
    server->terms = arena_printf(work->arena, "%s%s%s", place, work->sent.len > 0 ? " with " : "",
                                 strings_join(work->arena, &work->sent, " and "));
}

static void examine_local(const struct mcp_reader *work, json_t *definition)
{
    struct mcp_server *server = work->server;
    const char *problem = mcp_examine_local(work->agent, work->identity, definition, server);
    server->command.len = problem ? 0 : server->command.len;
    server->kind = !mcp_needs_secret("", definition) ? MCP_PLAIN
                   : problem                         ? MCP_LEFT_OUT
                                                     : MCP_ISOLABLE;
    server->reason =
        server->kind == MCP_ISOLABLE
            ? arena_printf(work->arena,
                           NEEDS_SECRET
                           "; `ringfort setup --with mcp:%s` gives it a sandbox of its own",
                           server->name)
        : server->kind == MCP_LEFT_OUT ? problem
                                       : NULL;
}

struct mcp_server mcp_examine(const struct agent *agent, const struct settings *file,
                              const char *setting, const char *name, json_t *definition)
{
    struct arena *arena = agent->layer.arena;
    struct mcp_server server = {arena_strdup(arena, name), .file = file->path,
                                .from_project = file->from_project, .layer.arena = arena};
    struct mcp_reader work = {agent, arena, &server,
                              .identity =
                                  arena_printf(arena, "%s %s %s", file->name, setting, name)};
    json_t *address = NULL;
    for (const char *const *key = WORDS("httpUrl", "url", "serverUrl"); *key && !address; key++) {
        address = json_object_get(definition, *key);
    }
    if (address) {
        examine_remote(&work, definition, address);
    } else {
        examine_local(&work, definition);
        return server;
    }
    server.kind = server.reason ? MCP_LEFT_OUT : MCP_REMOTE;
    if (server.kind != MCP_REMOTE) {
        server.layer = (struct policy){.arena = arena};
        server.terms = NULL;
    }
    return server;
}

struct mcp_servers mcp_list_in(const struct agent *agent, const struct settings_list *files,
                               const char *project)
{
    struct mcp_servers servers = {0};
    list_each (file, *files) {
        size_t most = servers.len + MCP_SERVERS_MAX;
        list_each (setting, file->entry->mcp) {
            json_t *map = settings_get(file->all, *setting, project);
            const char *name;
            json_t *definition;
            json_object_foreach (map, name, definition) {
                if (servers.len < most && !json_is_false(json_object_get(definition, "enabled")) &&
                    (!file->in_plugin || json_object_get(definition, "url") ||
                     json_object_get(definition, "httpUrl"))) {
                    list_add(agent->layer.arena, servers,
                             mcp_examine(agent, file, *setting, name, definition));
                }
            }
        }
    }
    return servers;
}

struct mcp_servers mcp_list(const struct agent *agent, const char *home, const char *project)
{
    AUTO_SETTINGS struct settings_list files = settings_load(agent, home, project, true);
    return mcp_list_in(agent, &files, project);
}

static const char *placeholder_of(const struct policy *policy, const struct mcp_server *server,
                                  const char *env)
{
    list_each (key, policy->keys) {
        if (str_equal(key->env, env) && key_has_endpoint(key, server->endpoint)) {
            return key->placeholder;
        }
    }
    return NULL;
}

bool mcp_admit(const struct mcp_server *server, const struct policy *policy)
{
    struct access_request request = {server->endpoint, "POST", .path = span_of(server->path),
                                     .message = MESSAGE_MCP};
    bool allowed =
        server->layer.hosts.len > 0 && judge_request(policy, &request).verdict == VERDICT_ALLOW;
    list_each (port, policy->host_ports) {
        allowed |= server->layer.host_ports.len > 0 && port->inner == server->endpoint.port;
    }
    list_each (token, server->tokens) {
        allowed &= placeholder_of(policy, server, token->env) != NULL;
    }
    /* From the last, so that the earlier ones of a string stay at their offsets. */
    const char *starts[MCP_TOKENS_MAX];
    for (size_t i = 0; i < server->tokens.len; i++) {
        starts[i] = text_of(server->tokens.items[i].holder).data;
    }
    for (size_t i = server->tokens.len; allowed && i-- > 0;) {
        const struct mcp_token *token = &server->tokens.items[i];
        struct reader in = reader_of(text_of(token->holder));
        struct span before;
        AUTO_BUF struct buf text = {0};
        if (token->holder && read_span(&in, (size_t)(token->written.data - starts[i]), &before) &&
            read_skip(&in, token->written.len)) {
            buf_printf(&text, "%.*s%s%.*s", SPAN_ARGS(before),
                       placeholder_of(policy, server, token->env), SPAN_ARGS(in.rest));
            allowed = json_string_set(token->holder, buf_string(&text)) == 0;
        }
    }
    return allowed;
}
