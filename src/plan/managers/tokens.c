/* Gives each package manager the placeholder of the key that is bound to its registry, where it
 * would look for a token. Runs in the planner. Of the person's own logins, just the kind and the
 * user name are taken, and only for such a registry. See finder.h. */
#include "plan/managers/finder.h"

#include "lib/base/base64.h"
#include "lib/base/percent.h"
#include "lib/policy/hostname.h"
#include "lib/policy/judge.h"

#include <ctype.h>

#define USER_BYTES_MAX 256
/* Registries that pay no heed to the name beside a token mostly suggest this one. */
#define ANY_USER "__token__"
#define SHORTEST_PASSWORD 8

bool tokens_wanted(const struct finder *finder)
{
    return finder->policy && finder->policy->keys.len > 0;
}

const char *tokens_placeholder(const struct finder *finder, const char *text)
{
    struct url url;
    struct hostname host;
    struct access_request request = {.method = "GET"};
    if (!tokens_wanted(finder) ||
        !url_parse_target(span_of(text), &url, &host, &request.endpoint.port) || !url.secure) {
        return NULL;
    }
    request.endpoint.host = host.text;
    request.path = span_of(arena_printf(finder->arena, "%.*s%spackage", SPAN_ARGS(url.rest),
                                        str_ends(text, "/") ? "" : "/"));
    list_each (key, finder->policy->keys) {
        if (key->header && !key->signs && strcasecmp(key->header, "authorization") == 0 &&
            key_has_endpoint(key, request.endpoint) && key_covers(key, &request)) {
            return key->placeholder;
        }
    }
    return NULL;
}

static bool is_user_byte(uint8_t c)
{
    return is_portable_byte(c) || (c && strchr("@+/=", c));
}

/* Beside a password that is none, such as x-oauth-basic, the name is the secret. */
static bool is_password(struct span text)
{
    return text.len >= SHORTEST_PASSWORD && !span_starts(text, "x-oauth-") &&
           !span_is(text, "api_token");
}

static const char *plain_word(struct arena *arena, struct span word)
{
    return word.len > 0 && word.len <= USER_BYTES_MAX && span_all(word, is_user_byte)
               ? arena_strndup(arena, word.data, word.len)
               : ANY_USER;
}

const char *tokens_user(struct arena *arena, struct span name, struct span password)
{
    return is_password(password) ? plain_word(arena, name) : ANY_USER;
}

static const char *host_of(struct arena *arena, const char *text)
{
    struct url url;
    struct hostname host;
    uint16_t port;
    return url_parse_target(span_of(text), &url, &host, &port) ? arena_strdup(arena, host.text)
                                                               : "";
}

static bool is_bound(const struct finder *finder, const char *host)
{
    list_each (key, finder->policy->keys) {
        list_each (bound, key->hosts) {
            if (key_has_endpoint(key, (struct endpoint){host, bound->port})) {
                return true;
            }
        }
    }
    return false;
}

static void note_user(struct finder *finder, const char *host, struct span user,
                      struct span password)
{
    if (is_password(password) && is_bound(finder, host) && !variables_get(&finder->users, host)) {
        variables_set(finder->arena, &finder->users, host, plain_word(finder->arena, user));
    }
}

static bool is_authority_byte(uint8_t c)
{
    return c > ' ' && !strchr("/\"',|<", c);
}

static void note_urls(struct finder *finder, struct span text)
{
    struct reader in = reader_of(text);
    for (struct span before; read_until_text(&in, span_of("https://"), &before);) {
        struct reader authority = reader_of(read_while(&in, is_authority_byte));
        struct span user;
        struct span password;
        if (read_until(&authority, ':', &user) && read_until(&authority, '@', &password)) {
            AUTO_WIPED_BUF struct buf name = {0};
            percent_read(user, &name);
            const char *url = config_copy(
                finder->arena,
                span_of(arena_printf(finder->arena, "https://%.*s", SPAN_ARGS(authority.rest))));
            note_user(finder, host_of(finder->arena, url), buf_span(&name), password);
        }
    }
}

void tokens_note_registry(struct finder *finder, const char *url)
{
    const char *placeholder = tokens_placeholder(finder, url);
    if (placeholder) {
        list_add(finder->arena, finder->bound,
                 {finder->manager, arena_strdup(finder->arena, url), placeholder});
    }
}

/* //HOST/PATH/:NAME=VALUE */
static void note_npm_login(void *context, const struct config_path *path, struct span value,
                           UNUSED bool quoted)
{
    struct finder *finder = context;
    struct arena *arena = finder->arena;
    const char *key = span_starts(path->steps[0].key, "//") && path->depth == 1
                          ? config_copy(arena, path->steps[0].key)
                          : "";
    const char *name = strrchr(key, ':');
    const char *placeholder =
        name && !variables_get(&finder->npm_logins, key)
            ? tokens_placeholder(finder, arena_printf(arena, "https:%.*s", (int)(name - key), key))
            : NULL;
    if (!placeholder || !span_all(span_of(key), is_visible)) {
        return;
    }
    AUTO_BUF struct buf inside = {0};
    if (words_contain(WORDS(":_authToken", ":_auth"), name)) {
        buf_add_text(&inside, placeholder);
    } else if (str_equal(name, ":_password")) {
        AUTO_WIPED_BUF struct buf password = {0};
        buf_room(&password, value.len); /* so that it is never copied */
        if (span_starts(value, "${") ||
            is_password(base64_read(value, &password) ? buf_span(&password) : value)) {
            strings_printf(arena, &finder->npm_named, "%.*s:username", (int)(name - key), key);
        }
        base64_add(&inside, span_of(placeholder));
    } else if (words_contain(WORDS(":username", ":always-auth"), name)) {
        buf_add_text(&inside, plain_word(arena, value));
    } else {
        return;
    }
    variables_set(arena, &finder->npm_logins, key, arena_strdup(arena, buf_string(&inside)));
}

/* Yarn's logins, for a registry that only the project may name. */
static void note_yarn_login(void *context, const struct config_path *path, UNUSED struct span value,
                            UNUSED bool quoted)
{
    struct finder *finder = context;
    if (path->depth == 3 && span_is(path->steps[0].key, "npmRegistries")) {
        const char *key = config_copy(finder->arena, path->steps[1].key);
        tokens_note_registry(finder, arena_printf(finder->arena, "%s%s",
                                                  str_starts(key, "//") ? "https:" : "", key));
    }
}

void tokens_note_file(struct finder *finder, enum settings_syntax syntax, struct span text)
{
    if (!tokens_wanted(finder)) {
        return;
    }
    note_urls(finder, text);
    if (syntax == SYNTAX_NPMRC || syntax == SYNTAX_YAML) {
        config_walk(
            syntax, text,
            (struct config_visitor){syntax == SYNTAX_YAML ? note_yarn_login : note_npm_login,
                                    .context = finder});
    }
}

static bool is_word_byte(uint8_t c)
{
    return !is_white_space(c);
}

static struct span read_word(struct reader *in)
{
    read_while(in, is_white_space);
    return read_while(in, is_word_byte);
}

/* A machine that has a login there outside has one inside, as Go needs for a private module. */
static void note_netrc(struct finder *finder)
{
    AUTO_WIPED_BUF struct buf file = {0};
    struct reader in =
        reader_of(config_load(finder, config_path(finder, "NETRC", ".netrc", ""), &file));
    const char *host = "";
    struct span user = span_of("");
    while (reader_left(&in) > 0) {
        struct span word = read_word(&in);
        if (span_is(word, "machine") || span_is(word, "default")) {
            host = span_is(word, "machine") ? config_copy(finder->arena, read_word(&in)) : "";
            user = span_of("");
            tokens_note_registry(finder, arena_printf(finder->arena, "https://%s", host));
        } else if (span_is(word, "login")) {
            user = config_unquote(read_word(&in));
        } else if (span_is(word, "password")) {
            note_user(finder, host, user, config_unquote(read_word(&in)));
        }
    }
}

static void add_to_netrc(struct finder *finder, const struct bound_registry *registry,
                         struct strings *done)
{
    const char *host = host_of(finder->arena, registry->url);
    const char *user = variables_get(&finder->users, host);
    if (!strings_contain(done, host)) {
        strings_add(finder->arena, done, host);
        finder_append(finder, ".netrc",
                      arena_printf(finder->arena, "machine %s login %s password %s\n", host,
                                   user ? user : ANY_USER, registry->placeholder));
    }
}

/* npm takes the login of the longest place that leads to the registry. */
static bool has_npm_login(const struct finder *finder, const char *place)
{
    list_each (login, finder->npm_logins) {
        const char *name = strrchr(login->name, ':');
        if (name[1] == '_' && strncmp(place, login->name, (size_t)(name - login->name)) == 0) {
            return true;
        }
    }
    return false;
}

static void add_for_npm(struct finder *finder, const struct bound_registry *registry, json_t *yarn)
{
    struct arena *arena = finder->arena;
    const char *place = arena_printf(arena, "%s%s", strstr(registry->url, "//"),
                                     str_ends(registry->url, "/") ? "" : "/");
    if (!span_all(span_of(place), is_visible)) {
        return;
    }
    if (!has_npm_login(finder, place)) {
        variables_set(arena, &finder->npm_logins, arena_printf(arena, "%s:_authToken", place),
                      registry->placeholder);
    }
    json_object_set_new(
        yarn, place,
        json_pack("{ss sb}", "npmAuthToken", registry->placeholder, "npmAlwaysAuth", 1));
    if (str_equal(registry->url, variables_get(&finder->env, "COREPACK_NPM_REGISTRY") ?: "")) {
        finder_set(finder, "COREPACK_NPM_TOKEN", registry->placeholder);
    }
}

struct cargo_scheme {
    const char *registry;
    bool is_bearer;
};

static void note_cargo_scheme(void *context, const struct config_path *path, struct span value,
                              UNUSED bool quoted)
{
    struct cargo_scheme *scheme = context;
    scheme->is_bearer |= path->depth == 3 && span_is(path->steps[1].key, scheme->registry) &&
                         span_starts(value, "Bearer ");
}

/* cargo sends a token as it is, so for some registries it is stored with its scheme. */
void tokens_add_for_cargo(struct finder *finder, const char *name, const char *index)
{
    struct arena *arena = finder->arena;
    const char *placeholder =
        tokens_placeholder(finder, str_starts(index, "sparse+") ? strchr(index, '+') + 1 : index);
    if (!placeholder || !span_all(span_of(name), is_portable_byte)) {
        return;
    }
    char *variable = arena_printf(arena, "CARGO_REGISTRIES_%s_TOKEN", name);
    for (char *c = variable; *c; c++) {
        *c = (char)(*c == '-' ? '_' : toupper(*c));
    }
    struct cargo_scheme scheme = {name, str_starts(getenv(variable) ?: "", "Bearer ")};
    AUTO_WIPED_BUF struct buf file = {0};
    config_walk(
        SYNTAX_TOML,
        config_load(finder, config_path(finder, "CARGO_HOME", ".cargo", "credentials.toml"), &file),
        (struct config_visitor){note_cargo_scheme, .context = &scheme});
    finder_set(finder, variable,
               arena_printf(arena, "%s%s", scheme.is_bearer ? "Bearer " : "", placeholder));
    finder_set(finder, "CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS", "cargo:token");
}

void tokens_write(struct finder *finder)
{
    finder_append(finder, ".netrc", "");
    if (!tokens_wanted(finder)) {
        return;
    }
    finder->manager = "";
    note_netrc(finder);
    for (char **entry = environ; *entry; entry++) {
        note_urls(finder, span_of(*entry));
    }
    struct strings hosts = {0};
    AUTO_JSON json_t *yarn = json_object();
    list_each (registry, finder->bound) {
        if (str_equal(registry->manager, "npm")) {
            add_for_npm(finder, registry, yarn);
        } else if (!words_contain(WORDS("cargo", "maven", "huggingface"), registry->manager)) {
            add_to_netrc(finder, registry, &hosts);
        }
    }
    list_each (login, finder->npm_logins) {
        bool is_secret =
            str_ends(login->name, ":username") && !strings_contain(&finder->npm_named, login->name);
        finder_append(finder, ".npmrc",
                      arena_printf(finder->arena, "%s=%s\n", login->name,
                                   is_secret ? ANY_USER : login->value));
    }
    if (json_object_size(yarn) > 0) {
        AUTO_JSON json_t *settings = json_pack("{sO}", "npmRegistries", yarn);
        AUTO_BUF struct buf text = {0};
        tool_settings_write(&text, SYNTAX_YAML, settings);
        finder_append(finder, ".yarnrc.yml", buf_string(&text));
    }
}
