/* Reads how a local MCP server is started, with placeholders in the place of its secrets, so that
 * it can be given a sandbox of its own. Runs in the planner. A project may have written the
 * definition, so nothing here grants anything. */
#include "plan/personal/mcp.h"

#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/policy/origins.h"
#include "proto/mcp.h"

#define SCHEME "Bearer "
#define NO_PLACEHOLDER "it needs a secret that no placeholder can stand for"

static const struct known_secrets no_secrets;

struct launch_reader {
    const struct agent *agent;
    struct arena *arena;
    struct mcp_server *server;
    const char *identity; /* of this definition among all */
    json_t *definition;
    const char *problem;
};

static const char *add_token(struct launch_reader *work, struct mcp_token token, const char *field)
{
    if (token.is_literal) {
        const char *whole = arena_printf(work->arena, "%s %s", work->identity, field);
        token.env =
            arena_printf(work->arena, "%s%016jX",
                         work->server->from_project ? PROJECT_TOKEN_PREFIX : MCP_LITERAL_PREFIX,
                         (uintmax_t)span_hash(span_of(whole)));
    } else if (!mcp_may_name(work->agent, token.env)) {
        work->problem = "it needs a secret, and names a variable that cannot be given to it";
    }
    if (work->server->tokens.len == MCP_TOKENS_MAX) {
        work->problem = NO_PLACEHOLDER;
    } else {
        list_add(work->arena, work->server->tokens, token);
    }
    return usual_placeholder(work->arena, token.env);
}

/* Of ${NAME:-default}. */
static struct span default_in(struct span reference)
{
    struct reader in = reader_of(reference);
    struct span before;
    struct span value = {"", 0};
    best_effort(read_until_text(&in, span_of(":-"), &before) && read_until(&in, '}', &value));
    return value;
}

/* A variable that is no secret gets the value that it has now, which the person is then shown. */
static const char *expand(struct launch_reader *work, const char *field, struct span text)
{
    AUTO_BUF struct buf out = {0};
    struct reader in = reader_of(text);
    for (uint8_t byte = 0; reader_left(&in) > 0;) {
        struct span from = in.rest;
        struct span written;
        if (!mcp_read_reference(&in, &written)) {
            best_effort(read_u8(&in, &byte));
            buf_add_u8(&out, byte);
            continue;
        }
        from.len -= reader_left(&in);
        const char *name = arena_strndup(work->arena, written.data, written.len);
        const char *value = getenv(name);
        /* As in `--header Authorization:${TOKEN}`, which the server itself fills in. */
        if (!value && !str_equal(field, name) &&
            json_object_get(json_object_get(work->definition, "env"), name)) {
            buf_add(&out, from);
        } else if (secret_is_named(written) || secret_is_named(span_of(field))) {
            buf_add_text(&out, add_token(work, (struct mcp_token){.env = name}, field));
        } else if (value && secret_is_in(span_of(value), &no_secrets, SCRUTINY_RANDOM) &&
                   *value != '/') {
            work->problem = NO_PLACEHOLDER;
        } else {
            buf_add(&out, value ? span_of(value) : default_in(from));
        }
    }
    return arena_strdup(work->arena, buf_string(&out));
}

static bool has_reference(struct span text)
{
    struct reader in = reader_of(text);
    struct span name;
    while (!mcp_read_reference(&in, &name)) {
        if (!read_skip(&in, 1)) {
            return false;
        }
    }
    return true;
}

static bool is_token_byte(uint8_t c)
{
    return is_visible(c) && !strchr("\"'{}", c);
}

static bool is_plain_setting(struct span text)
{
    return text.len == 0 || span_starts(text, "/") || span_starts(text, "~/") ||
           (text.len < SECRET_BYTES_MIN && span_all(text, is_digit)) || span_is(text, "true") ||
           span_is(text, "false");
}

/* `field` is the variable or the option that it is the value of. A secret is all of the value, or
 * what follows a scheme in it. */
static const char *convert(struct launch_reader *work, const char *field, const char *place,
                           struct span text)
{
    struct reader in = reader_of(text);
    struct span before = {"", 0};
    bool is_secret = !is_plain_setting(text) && (secret_is_named(span_of(field)) ||
                                                 secret_is_in(text, &no_secrets, SCRUTINY_RANDOM));
    if (span_contains(text, span_of("{file:"))) {
        work->problem = NO_PLACEHOLDER;
    }
    if (has_reference(text) && !secret_is_in(text, &no_secrets, SCRUTINY_RANDOM)) {
        return expand(work, field, text);
    }
    if (!is_secret) {
        return arena_strndup(work->arena, text.data, text.len);
    }
    bool has_scheme = read_until_text(&in, span_of(SCHEME), &before);
    struct span token = read_while(&in, is_token_byte);
    if (token.len == 0 || span_contains(token, span_of("://")) ||
        (has_scheme ? secret_is_in(before, &no_secrets, SCRUTINY_RANDOM) ||
                          secret_is_in(in.rest, &no_secrets, SCRUTINY_RANDOM)
                    : reader_left(&in) > 0)) {
        work->problem = NO_PLACEHOLDER;
        return "";
    }
    return arena_printf(work->arena, "%.*s%s%s%.*s", SPAN_ARGS(before), has_scheme ? SCHEME : "",
                        add_token(work, (struct mcp_token){NULL, true, .written = token}, place),
                        SPAN_ARGS(in.rest));
}

/* An option such as --token comes before its value, or is joined to it, as a variable is. */
static void add_word(struct launch_reader *work, const char *word)
{
    struct strings *command = &work->server->command;
    const char *last = command->len > 0 ? command->items[command->len - 1] : "";
    const char *place = arena_printf(work->arena, "%zu", command->len);
    size_t name_len = strcspn(word, "=");
    if (word[name_len] && span_all((struct span){word, name_len}, is_portable_byte)) {
        const char *name = arena_strndup(work->arena, word, name_len);
        strings_printf(work->arena, command, "%s=%s", name,
                       convert(work, name, place, span_of(&word[name_len + 1])));
    } else {
        bool is_value = *last == '-' && *word != '-' && !strchr(last, '=');
        size_t tokens_before = work->server->tokens.len;
        const char *converted = convert(work, is_value ? last : "", place, span_of(word));
        AUTO_WIPED_BUF struct buf pair = {0};
        buf_printf(&pair, "%s %s", is_value ? last : "", converted);
        if (work->server->tokens.len == tokens_before &&
            secret_is_in(buf_span(&pair), &no_secrets, SCRUTINY_ASSIGNED)) {
            work->problem = NO_PLACEHOLDER; /* such as the password in `-u me:PASSWORD` */
        }
        strings_add(work->arena, command, converted);
    }
}

static void add_words(struct launch_reader *work, json_t *value)
{
    if (json_is_string(value)) {
        add_word(work, json_string_value(value));
    }
    json_each (i, item, value) {
        add_word(work, json_is_string(item) ? json_string_value(item) : "");
    }
}

static void read_launch(struct launch_reader *work, json_t *definition)
{
    struct mcp_server *server = work->server;
    const char *name;
    json_t *value;
    server->command = (struct strings){0};
    server->env = (struct variables){0};
    server->tokens.len = 0;
    add_words(work, json_object_get(definition, "command"));
    add_words(work, json_object_get(definition, "args"));
    for (const char *const *key = WORDS("env", "environment"); *key; key++) {
        json_object_foreach (json_object_get(definition, *key), name, value) {
            const char *text = json_is_string(value)
                                   ? json_string_value(value)
                                   : json_format(work->arena, value, JSON_ENCODE_ANY);
            variables_set(work->arena, &server->env, arena_strdup(work->arena, name),
                          convert(work, name, name, span_of(text)));
        }
    }
    json_each (i, item, json_object_get(definition, "env_vars")) {
        name = arena_strdup(work->arena, json_is_string(item) ? json_string_value(item) : "");
        if (*name && (getenv(name) || secret_is_named(span_of(name)))) {
            variables_set(work->arena, &server->env, name,
                          expand(work, name, span_of(arena_printf(work->arena, "${%s}", name))));
        }
    }
    const char *folder = json_get_text(definition, "cwd", NULL);
    server->folder = folder ? convert(work, "", "cwd", span_of(folder)) : NULL;
}

static const char *describe(const struct launch_reader *work)
{
    const struct mcp_server *server = work->server;
    struct strings words = {0};
    list_each (variable, server->env) {
        strings_printf(work->arena, &words, "%s=%s", variable->name,
                       text_shell_word(work->arena, variable->value));
    }
    list_each (word, server->command) {
        strings_add(work->arena, &words, text_shell_word(work->arena, *word));
    }
    const char *text = arena_printf(work->arena, "%s%s%s", strings_join(work->arena, &words, " "),
                                    server->folder ? " in " : "", server->folder ?: "");
    list_each (token, server->tokens) {
        text = text_replace(work->arena, text, usual_placeholder(work->arena, token->env),
                            token->is_literal ? "(its secret)"
                                              : arena_printf(work->arena, "$%s", token->env));
    }
    return text;
}

const char *mcp_examine_local(const struct agent *agent, const char *identity, json_t *definition,
                              struct mcp_server *server)
{
    struct launch_reader work = {agent, agent->layer.arena, server, identity,
                                 .definition = definition};
    /* Twice, so that a token's variable is named after all the rest, and no earlier answer gets it.
     */
    read_launch(&work, definition);
    server->terms = describe(&work);
    work.identity = arena_printf(work.arena, "%s %s", identity, server->terms);
    read_launch(&work, definition);
    if (server->command.len == 0 || !*server->command.items[0] ||
        json_object_get(definition, "envFile")) {
        return NO_PLACEHOLDER;
    }
    if (words_contain(WORDS("docker", "podman"), path_name(server->command.items[0]))) {
        return "it needs a secret, and a container engine, which no sandbox has";
    }
    if (!mcp_name_is_valid(server->name)) {
        return "it needs a secret, and for a sandbox of its own a name of letters, digits, _ and -";
    }
    return work.problem;
}

json_t *mcp_client_definition(const struct agent *agent, const char *name, json_t *written)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_JSON json_t *ours = json_loads(
        text_replace(&arena, agent->mcp_server ?: "{\"command\": \"{command}\", \"args\": []}",
                     "{command}", path_join(&arena, MCP_FOLDER, name)),
        0, NULL);
    json_t *definition = json_object();
    const char *key;
    json_t *value;
    /* What the person has set besides, such as tools that the agent is to leave alone, still holds.
     */
    json_object_foreach (written, key, value) {
        if (!words_contain(WORDS("type", "command", "args", "env", "environment", "env_vars",
                                 "envFile", "cwd", "url", "httpUrl", "serverUrl"),
                           key) &&
            !strcasestr(key, "header") && !mcp_needs_secret(key, value)) {
            json_object_set(definition, key, value);
        }
    }
    json_object_update_missing(definition, ours);
    return definition;
}
