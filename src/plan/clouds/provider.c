/* Reads the model provider of Codex's settings, and describes it to the Codex inside with
 * placeholders for its secrets. Runs in the planner. No message shows a value. */
#include "plan/clouds/readers.h"

#include "lib/base/path.h"
#include "lib/base/text.h"
#include "plan/agents/settings.h"
#include "plan/personal/secrets.h"
#include "proto/gateway.h"

#define TOKEN_VARIABLE "RINGFORT_PROVIDER_TOKEN"
#define BEARER "Bearer "
#define PROVIDER_KEYS_MAX 16
/* Azure's tool may print a cached token that has only five minutes left. */
#define TOKEN_LIFETIME_MS_MAX (4 * 60 * 1000)
#define TOKEN_LIFETIME_MS_MIN (60 * 1000)

struct provider_reader {
    struct arena *arena;
    struct cloud *cloud;
    json_t *outside;
    json_t *inside;
};

/* The last value of an option, as "-p V", "--profile V" or "--profile=V", that begins with `start`.
 */
static const char *find_option(const struct strings *argv, const char *letter, const char *option,
                               const char *start)
{
    const char *found = NULL;
    for (size_t i = 1; i < argv->len && !str_equal(argv->items[i], "--"); i++) {
        const char *word = argv->items[i];
        const char *value = words_contain(WORDS(letter, option), word) ? argv->items[i + 1]
                            : str_starts(word, option) && word[strlen(option)] == '='
                                ? &word[strlen(option) + 1]
                                : NULL;
        found = value && str_starts(value, start) ? &value[strlen(start)] : found;
    }
    return found;
}

static bool is_name_byte(uint8_t c)
{
    return is_portable_byte(c) && c != '.';
}

static bool is_name(const char *text)
{
    return *text && span_all(span_of(text), is_name_byte);
}

static bool looks_secret(const char *name, const char *value)
{
    return secret_is_named(span_of(name)) ||
           secret_is_in(span_of(value), &(struct known_secrets){0}, SCRUTINY_RANDOM);
}

static void add_key(const struct provider_reader *in, struct key_binding key, bool optional)
{
    key.placeholder = usual_placeholder(in->arena, key.env);
    key.origin = in->cloud->title;
    list_add(in->arena, in->cloud->keys, {key, optional});
}

/* Gives the key a variable of its own, and returns its placeholder. */
static const char *add_literal_key(const struct provider_reader *in, struct key_binding key,
                                   const char *value)
{
    key.env = arena_printf(in->arena, TOKEN_VARIABLE "_%zu", in->cloud->keys.len);
    add_key(in, key, false);
    json_object_set_new(in->cloud->values, key.env, json_text(value));
    return usual_placeholder(in->arena, key.env);
}

static void read_token(const struct provider_reader *in)
{
    const json_t *auth = json_object_get(in->outside, "auth");
    json_t *literal = json_object_get(in->outside, "experimental_bearer_token");
    struct key_binding key = {json_copy_text(in->arena, in->outside, "env_key"),
                              .header = "Authorization"};
    if (!key.env && json_is_string(literal)) {
        key.env = TOKEN_VARIABLE;
        json_object_set(in->cloud->values, key.env, literal);
    } else if (!key.env && json_get_text(auth, "command", NULL)) {
        int64_t interval_ms = json_get_number(auth, "refresh_interval_ms");
        key.env = TOKEN_VARIABLE;
        strings_add(in->arena, &key.command, json_copy_text(in->arena, auth, "command"));
        json_each (i, word, json_object_get(auth, "args")) {
            strings_printf(in->arena, &key.command, "%s",
                           json_is_string(word) ? json_string_value(word) : "");
        }
        key.lifetime_ms = interval_ms > 0 && interval_ms < TOKEN_LIFETIME_MS_MAX
                              ? MAX(interval_ms, TOKEN_LIFETIME_MS_MIN)
                              : TOKEN_LIFETIME_MS_MAX;
    }
    if (key.env) {
        add_key(in, key, false);
        json_object_set_new(in->inside, "env_key", json_text(key.env));
    }
}

static void read_query(const struct provider_reader *in)
{
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(in->outside, "query_params"), name, value) {
        const char *text = json_is_string(value) ? json_string_value(value) : "";
        if (*text && looks_secret(name, text)) {
            text = add_literal_key(in, (struct key_binding){.query = arena_strdup(in->arena, name)},
                                   text);
        }
        json_object_set_new(json_object_get(in->inside, "query_params"), name, json_text(text));
    }
}

/* A header that is a credential is bound as a key, which goes with the model's requests alone. */
static bool bind_header(const struct provider_reader *in, const char *name, const char *value)
{
    bool is_bearer = strcasecmp(name, "Authorization") == 0 && str_starts(value, BEARER);
    const char *token = &value[is_bearer ? strlen(BEARER) : 0];
    if (!is_name(name) || !(is_bearer || secret_is_named(span_of(name))) ||
        !span_all(span_of(token), is_visible)) {
        return false;
    }
    const char *placeholder =
        add_literal_key(in, (struct key_binding){.header = arena_strdup(in->arena, name)}, token);
    json_object_set_new(
        json_object_get(in->inside, "http_headers"), name,
        json_text(arena_printf(in->arena, "%s%s", is_bearer ? BEARER : "", placeholder)));
    return true;
}

/* The gateway fills in a value only over TLS. Elsewhere a header goes as it is, or not at all. */
static bool add_header(const struct provider_reader *in, const char *name, const char *value)
{
    struct secret *lines = &in->cloud->headers;
    bool secure = in->cloud->endpoints.items[0].place.kind == BASE_SECURE;
    if (!value || !*value || (secure ? bind_header(in, name, value) : looks_secret(name, value))) {
        return true;
    }
    json_object_set_new(json_object_get(in->inside, "http_headers"), name,
                        json_text(secure ? HEADER_PLACEHOLDER : value));
    return !secure || (!strchr(value, '\n') && secret_add(lines, span_of(name)) &&
                       secret_add(lines, span_of(": ")) && secret_add(lines, span_of(value)) &&
                       secret_add(lines, span_of("\n")));
}

/* A variable that holds a key is bound as one, so that it can come from the store too. */
static bool read_headers(const struct provider_reader *in)
{
    bool fits = true;
    const char *name;
    json_t *value;
    in->cloud->headers = secret_new(HEADERS_BYTES_MAX);
    json_object_foreach (json_object_get(in->outside, "http_headers"), name, value) {
        fits &= add_header(in, name, json_string_value(value));
    }
    json_object_foreach (json_object_get(in->outside, "env_http_headers"), name, value) {
        const char *env =
            arena_strdup(in->arena, json_is_string(value) ? json_string_value(value) : "");
        const char *given = getenv(env);
        if (is_name(name) && (secret_is_named(span_of(name)) || secret_is_named(span_of(env))) &&
            !(given && strchr(given, ' '))) {
            add_key(in, (struct key_binding){env, .header = arena_strdup(in->arena, name)}, true);
        } else if (given) {
            fits &= add_header(in, name, given);
            continue;
        }
        json_object_set(json_object_get(in->inside, "env_http_headers"), name, value);
    }
    return fits;
}

/* JSON's strings, numbers and booleans are TOML's too. */
static const char *inline_toml(struct arena *arena, json_t *value)
{
    if (!json_is_object(value)) {
        return json_format(arena, value, JSON_ENCODE_ANY);
    }
    struct strings pairs = {0};
    const char *key;
    json_t *inner;
    json_object_foreach (value, key, inner) {
        AUTO_JSON json_t *name = json_text(key);
        strings_printf(arena, &pairs, "%s=%s", inline_toml(arena, name), inline_toml(arena, inner));
    }
    return arena_printf(arena, "{%s}", strings_join(arena, &pairs, ", "));
}

static int describe(const struct provider_reader *in, const struct node *entry, const char *name,
                    struct error *err)
{
    struct cloud *cloud = in->cloud;
    list_each (kept, node_get(entry, "keep")->children) {
        json_object_set(in->inside, (*kept)->text, json_object_get(in->outside, (*kept)->text));
    }
    json_object_set_new(in->inside, "base_url", json_text(cloud->endpoints.items[0].place.url));
    cloud->values = json_object();
    read_token(in);
    read_query(in);
    bool valid = read_headers(in) && cloud->keys.len <= PROVIDER_KEYS_MAX;
    list_each (key, cloud->keys) {
        valid &= is_name(key->binding.env);
    }
    if (!valid) {
        error_fill(err, -EINVAL, false, "cannot use the keys and headers of %s", cloud->title);
        return error_remedy(err,
                            "give it up to %d keys, in variables with plain names, and up to %zu "
                            "bytes of headers, each on one line",
                            PROVIDER_KEYS_MAX, HEADERS_BYTES_MAX);
    }
    strings_extend(in->arena, &cloud->args,
                   WORDS("-c", arena_printf(in->arena, "model_provider=\"%s\"", name), "-c",
                         arena_printf(in->arena, "model_providers.%s=%s", name,
                                      inline_toml(in->arena, in->inside))));
    return 0;
}

/* Lays the file over `all`. Returns its path if a sandbox could have written it, or else NULL. */
static const char *add_file(const struct cloud_search *search, const char *name, json_t *all,
                            struct strings *out_files)
{
    const char *home = search->context->places.home;
    const char *path = agent_host_path(search->agent, name, home);
    AUTO_JSON json_t *more = settings_read(search->agent, name, home);
    json_object_update_recursive(all, more);
    if (json_object_get(more, "model_providers")) {
        strings_add(search->context->arena, out_files, path_real(search->context->arena, path));
    }
    return more && path_leads_into(search->context->arena, path, &search->writable) ? path : NULL;
}

int cloud_read_provider(const struct cloud_search *search, const struct node *entry,
                        struct cloud *cloud, struct error *err)
{
    static const struct field fields[] = {
        {"providers_in", node_read_later}, {"profiles_in", node_read_later},
        {"allow", node_read_later},        {"keep", node_read_later},
        {"args", node_read_later},         {0}};
    struct arena *arena = search->context->arena;
    struct strings allow = {0};
    if (node_read_map(entry, fields, NULL, err) < 0 ||
        node_read_texts(arena, node_get(entry, "allow"), &allow, err) < 0 ||
        node_read_texts(arena, node_get(entry, "args"), &cloud->args, err) < 0) {
        return error_code(err);
    }
    /* That variable is the person's last word on where the key belongs. */
    const char *base_url = search->agent->base_url.env ? getenv(search->agent->base_url.env) : NULL;
    if (base_url && *base_url) {
        return 0;
    }
    AUTO_JSON json_t *all = settings_parse("", span_of("{}"));
    struct strings files = {0};
    const char *untrusted = add_file(search, node_get(entry, "providers_in")->text, all, &files);
    const char *profile = find_option(&search->argv, "-p", "--profile", "");
    if (profile && !strchr(profile, '/')) {
        const char *file = text_replace(arena, node_get(entry, "profiles_in")->text, "*", profile);
        const char *also = add_file(search, file, all, &files);
        untrusted = also ? also : untrusted;
    }
    const char *name = find_option(&search->argv, "-c", "--config", "model_provider=");
    name = name ? text_replace(arena, text_replace(arena, name, "\"", ""), "'", "")
                : arena_strdup(arena, json_get_text(all, "model_provider", ""));
    json_t *provider = json_object_get(json_object_get(all, "model_providers"), name);
    if (!is_name(name) || !json_get_text(provider, "base_url", NULL) ||
        json_object_get(provider, "aws") ||
        (json_is_true(json_object_get(provider, "requires_openai_auth")) &&
         !json_object_get(provider, "env_key"))) {
        return 0;
    }
    cloud->title = arena_printf(arena, "your provider %s", name);
    cloud->files = files;
    cloud->yields_to_base_url = search->agent->base_url.env != NULL;
    if (untrusted) {
        error_fill(
            err, -EPERM, false,
            "%s is in a folder that a sandbox can write, and would choose where your key goes",
            untrusted);
        return error_remedy(err, "keep it outside the project and the paths under files.write");
    }
    AUTO_JSON json_t *inside =
        json_pack("{s{} s{} s{}}", "query_params", "http_headers", "env_http_headers");
    if (cloud_add_endpoint(search, cloud, json_get_text(provider, "base_url", ""),
                           arena_printf(arena, "the base_url of %s", cloud->title), &allow,
                           err) < 0) {
        return error_code(err);
    }
    return describe(&(struct provider_reader){arena, cloud, provider, inside}, entry, name, err);
}
