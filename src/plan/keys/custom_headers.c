/* Takes the values out of the user's custom headers. Runs in the planner, before the command
 * starts. No message shows a value. */
#include "plan/keys/held.h"

#include "lib/base/fs.h"
#include "proto/gateway.h"

struct sorting {
    const struct context *context;
    const struct policy *policy;
    const struct custom_headers *way;
    struct buf inside; /* the variable as the agent gets it */
    struct buf real;   /* the fields, for the gateway */
};

static void sorting_clear(struct sorting *sorting)
{
    buf_clear(&sorting->inside);
    buf_wipe(&sorting->real);
}

/* RFC 9110 section 5.6.2. */
static bool is_name_byte(uint8_t c)
{
    return is_portable_byte(c) || (c && strchr("!#$%&'*+^`|~", c));
}

static bool is_value_byte(uint8_t c)
{
    return c == '\t' || (c >= ' ' && c != 0x7f);
}

/* A comma ends a header only where another's name follows it. */
static bool read_header(struct reader *in, bool commas, struct span *out_header)
{
    if (!read_piece(in, commas ? ',' : '\n', out_header)) {
        return false;
    }
    struct span piece;
    for (struct reader ahead = *in;
         commas && read_piece(&ahead, ',', &piece) && !span_contains(piece, span_of(":"));) {
        *in = ahead;
        out_header->len += strlen(",") + piece.len;
    }
    return true;
}

/* The keyring has by now put its placeholder where a header repeated a key. That one must keep to
 * the key's own routes, so it takes a binding. */
static bool repeats_key(const struct sorting *sorting, const char *name, struct span value)
{
    const char *repeated = NULL;
    list_each (key, sorting->policy->keys) {
        if (span_contains(value, span_of(key->placeholder))) {
            if (key->header && strcasecmp(key->header, name) == 0) {
                return true;
            }
            repeated = key->env;
        }
    }
    if (repeated) {
        notify(sorting->context->alarm,
               "the header %s holds the key %s, and gets only its placeholder; to send the key "
               "there too, bind it under \"keys\" with \"header: %s\"",
               name, repeated, name);
    }
    return repeated != NULL;
}

static bool sort_header(struct sorting *sorting, struct span header)
{
    const struct custom_headers *way = sorting->way;
    struct reader in = reader_of(header);
    struct span written = {0};
    bool has_colon = read_until(&in, ':', &written);
    written = span_trim(written);
    struct span value = span_trim(in.rest);
    if (!has_colon || written.len == 0) {
        return true; /* as the agents pass over it */
    }
    if (!span_all(written, is_name_byte) || !span_all(value, is_value_byte)) {
        return false;
    }
    const char *name = arena_strndup(sorting->context->arena, written.data, written.len);
    bool plain = value.len == 0 || repeats_key(sorting, name, value);
    list_each (known, way->plain) {
        plain |= strcasecmp(name, *known) == 0;
    }
    if (!plain) {
        buf_printf(&sorting->real, "%s: ", name);
        buf_add(&sorting->real, value);
        buf_add_text(&sorting->real, "\r\n");
        value = span_of(HEADER_PLACEHOLDER);
    }
    buf_add_text(&sorting->inside, sorting->inside.len == 0 ? "" : way->commas ? "," : "\n");
    buf_printf(&sorting->inside, "%s: %.*s", name, SPAN_ARGS(value));
    return true;
}

/* Adds the agent's endpoints that have TLS, as GATEWAY_HEADERS lists them. */
static void add_endpoints(const struct agent *agent, struct buf *out)
{
    list_each (place, agent->cloud_places) {
        if (place->kind == BASE_SECURE) {
            buf_add_be16(out, place->endpoint.port);
            buf_add_string(out, place->endpoint.host);
        }
    }
    const char *url = agent->base_url.env ? variables_get(&agent->env, agent->base_url.env) : NULL;
    struct base_place place;
    struct error ignored;
    if (agent->cloud_places.len == 0 && base_url_parse(agent, url, &place, &ignored) == 0 &&
        place.kind <= BASE_SECURE) {
        buf_add_be16(out, agent->layer.hosts.items[0].ports.items[0]);
        buf_add_string(out, agent->layer.hosts.items[0].host);
    }
}

int custom_headers_hold(struct keyring *keyring, struct agent *agent, const struct policy *policy,
                        const json_t *settings, struct error *err)
{
    const char *variable = agent->headers.env;
    if (!variable || (getenv(variable) && strings_contain(&policy->env_pass, variable))) {
        return 0;
    }
    AUTO_WIPED_BUF struct buf text = {0};
    AUTO(sorting_clear) struct sorting sorting = {keyring->context, policy, .way = &agent->headers};
    const char *in_settings = json_get_text(settings, variable, NULL);
    buf_room(&text, 2 * HEADERS_BYTES_MAX); /* so that it leaves no copy behind as it grows */
    if (in_settings) {
        buf_add_text(&text, in_settings);
    } else {
        scrub_mask(keyring, secret_span(&keyring->headers), &text);
    }
    secret_wipe(&keyring->headers);
    if (text.len == 0 && !agent->headers.line) {
        return 0;
    }
    if (text.len > HEADERS_BYTES_MAX) {
        error_fill(err, -E2BIG, false, "%s is longer than %zu bytes", variable, HEADERS_BYTES_MAX);
        return error_remedy(err, "shorten it, or unset it");
    }
    buf_room(&sorting.real, HEADERS_FILE_MAX);
    struct reader in = reader_of(buf_span(&text));
    for (struct span header; read_header(&in, agent->headers.commas, &header);) {
        if (!sort_header(&sorting, header)) {
            error_fill(err, -EINVAL, false, "%s has a character that no header can carry",
                       variable);
            return error_remedy(err, "write each header like \"X-Team: platform\"");
        }
    }
    if (agent->headers.line) {
        buf_printf(&sorting.inside, "%s%s", sorting.inside.len > 0 ? "\n" : "",
                   agent->headers.line);
    }
    AUTO_WIPED_BUF struct buf values = {0};
    add_endpoints(agent, &values);
    if (sorting.real.len > 0 && values.len == 0) {
        notify(keyring->context->alarm,
               "%s is left out: at that base URL ringfort cannot keep its values from the agent; "
               "if they are no secret, export it and list it under env.pass",
               variable);
        return 0;
    }
    if (sorting.inside.len > 0) {
        struct arena *arena = keyring->context->arena;
        variables_set(arena, &agent->env, variable,
                      arena_strdup(arena, buf_string(&sorting.inside)));
    }
    if (sorting.real.len == 0) {
        return 0;
    }
    buf_add_be16(&values, 0);
    buf_add(&values, buf_span(&sorting.real));
    keyring->headers_fd = memory_file(buf_span(&values));
    return keyring->headers_fd < 0
               ? error_cause(err, keyring->headers_fd, "cannot hold %s", variable)
               : 0;
}
