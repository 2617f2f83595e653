/* Building host rules out of foreign ones. */
#include "tools/import/importer.h"

#include "lib/policy/hostname.h"
#include "lib/policy/parse.h"

static const char *canonical(const struct import *import, const char *text)
{
    const char *host = NULL;
    struct error ignored;
    best_effort(parse_host(import->arena, span_of(text), &host, &ignored));
    return host;
}

const char *host_at_any_depth(const struct import *import, const char *text)
{
    if (str_starts(text, "**")) {
        return NULL;
    }
    return canonical(import,
                     str_starts(text, "*.") ? arena_printf(import->arena, "*%s", text) : text);
}

const char *host_widened(const struct import *import, const char *text)
{
    const char *star = strrchr(text, '*');
    const char *suffix = star ? strchr(star, '.') : NULL;
    const char *host = canonical(import, text);
    return host || !suffix ? host : canonical(import, arena_printf(import->arena, "**%s", suffix));
}

/* Whether some name of `inner` is one of `outer`'s, where `inner` is no wider. */
static bool reaches_into(const char *outer, const char *inner)
{
    char sample[HOSTNAME_MAX + 1];
    const char *suffix = *inner == '*' ? strchr(inner, '.') : NULL;
    if (suffix && span_copy(span_of(suffix), &sample[1], sizeof sample - 1)) {
        sample[0] = 'a';
        inner = sample;
    }
    return hostname_matches(outer, inner);
}

bool hosts_overlap(const char *a, const char *b)
{
    return reaches_into(a, b) || reaches_into(b, a);
}

void import_add_host(struct import *import, struct host_rule rule)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf authority = {0};
    struct error why;
    authority_add(&authority, rule.host, HTTPS_PORT);
    if (policy_add_host(&(struct policy){.arena = &arena}, buf_string(&authority), "", &why) < 0) {
        import_note(import, LOSS_SOME, rule.origin, "left out: %s", why.what);
        return;
    }
    list_add(import->arena, import->policy.hosts, rule);
}

void import_deny_host(struct import *import, const char *host, const char *key)
{
    list_add(import->arena, import->policy.deny_hosts, {host, key});
}

void import_deny_requests(struct import *import, struct host_rule rule, const char *path)
{
    struct host_rule denial = {rule.host, rule.any_port, .origin = rule.origin};
    denial.ports = rule.ports;
    if (import_add_route(import, &denial.deny, "*", path)) {
        import_add_route(import, &denial.deny, "*", "/**");
    }
    import_add_host(import, denial);
}

void import_open_private(const struct import *import, struct host_rule *rule)
{
    if (!(rule->host && hostname_is_address(rule->host))) {
        rule_add_ranges(
            import->arena, rule,
            WORDS("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"));
    }
}

const char *import_add_route(const struct import *import, struct routes *routes, const char *method,
                             const char *path)
{
    struct route route;
    const char *problem =
        parse_route(import->arena, arena_printf(import->arena, "%s %s", method, path), &route);
    if (!problem && route.message) {
        problem = "that is a word of ringfort's rules, and no method";
    }
    if (!problem) {
        list_add(import->arena, *routes, route);
    }
    return problem;
}

const char *glob_of_one_or_more(const struct import *import, const char *glob, bool wider)
{
    AUTO_BUF struct buf ours = {0};
    struct reader in = reader_of(span_of(glob));
    if (str_equal(glob, "**") || str_equal(glob, "/**")) {
        return "/**";
    }
    if (!read_literal(&in, "/") && !(wider && read_literal(&in, "**"))) {
        return wider ? "/**" : NULL;
    }
    if (*glob != '/') {
        buf_add_text(&ours, "/**");
        read_literal(&in, "/");
    }
    for (struct span piece; read_piece(&in, '/', &piece);) {
        const char *segment = arena_strndup(import->arena, piece.data, piece.len);
        if (strpbrk(segment, "?[]{}\\")) {
            return wider ? arena_printf(import->arena, "%s/*/**", buf_string(&ours)) : NULL;
        }
        buf_add_text(&ours, str_equal(segment, "**") ? "/*/**" : "/");
        for (size_t i = 0; segment[i] && !str_equal(segment, "**"); i++) {
            if (segment[i] != '*' || segment[i + 1] != '*') {
                buf_add_u8(&ours, (uint8_t)segment[i]);
            }
        }
    }
    return arena_printf(import->arena, "%s%s", buf_string(&ours), str_ends(glob, "/") ? "/" : "");
}

struct key_binding import_new_key(const struct import *import, const char *env, const char *header,
                                  const char *key)
{
    static const char *const headers[][2] = {
        {"ANTHROPIC_API_KEY", "x-api-key"},
        {"GEMINI_API_KEY", "x-goog-api-key"},
        {"GOOGLE_API_KEY", "x-goog-api-key"},
    };
    for (size_t i = 0; !header && i < ARRAY_LEN(headers); i++) {
        header = str_equal(env, headers[i][0]) ? headers[i][1] : NULL;
    }
    return (struct key_binding){
        arena_strdup(import->arena, env), usual_placeholder(import->arena, env),
        arena_strdup(import->arena, header ? header : "Authorization"), .origin = key};
}

/* etcd, the Kubernetes API and the kubelet, which OpenShell never lets a sandbox reach. */
bool is_control_port(json_int_t port)
{
    return port == 2379 || port == 2380 || port == 6443 || port == 10250 || port == 10255;
}
