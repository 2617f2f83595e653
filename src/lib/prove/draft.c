/* Drafts rules. Runs in `ringfort`, on calls that the sandbox chose in order to be granted as
 * much as possible: nothing in a call may turn into a wildcard that spans hosts, methods,
 * folders or operations. */
#include "lib/prove/draft.h"

#include "lib/base/path.h"
#include "lib/policy/emit.h"
#include "lib/policy/glob.h"
#include "lib/policy/hostname.h"
#include "lib/policy/parse.h"
#include "lib/policy/urlpath.h"
#include "lib/prove/prove.h"

static bool has_cause(const struct refused_call *call, enum cause cause)
{
    return call->reason && str_starts(call->reason, cause_words(cause));
}

/* SSH, mail, LDAP, and the usual databases and brokers. */
static bool is_known_not_http(uint16_t port)
{
    static const uint16_t ports[] = {22,   25,   143,  389,  465,  587,   636,
                                     993,  1433, 1521, 1883, 3306, 4222,  5432,
                                     5671, 5672, 6379, 9092, 9418, 11211, 27017};
    for (size_t i = 0; i < ARRAY_LEN(ports); i++) {
        if (ports[i] == port) {
            return true;
        }
    }
    return false;
}

/* A pattern cannot spell a star or a control character. Nearest is one star, within the segment. */
static const char *spell_route(struct arena *arena, const char *method, struct span reading)
{
    AUTO_BUF struct buf text = {0};
    struct reader in = reader_of(reading);
    buf_printf(&text, "%s ", method);
    for (uint8_t c; read_u8(&in, &c);) {
        if (c == '*' || c < ' ' || c == 0x7f) {
            buf_add_text(&text, str_ends(buf_string(&text), "*") ? "" : "*");
        } else if (c >= 0x80 || strchr(" \\#?\"", c)) {
            buf_printf(&text, "%%%02X", c);
        } else {
            buf_add_u8(&text, c);
        }
    }
    return arena_strdup(arena, buf_string(&text));
}

static bool operation_covers(const struct route *route, const struct route *wanted)
{
    return !route->message || str_equal(route->operation, wanted->operation) ||
           (!strchr(wanted->operation, '*') &&
            operation_matches(route->message, route->operation, wanted->operation));
}

bool draft_has_line(const struct routes *routes, const struct route *wanted)
{
    list_each (route, *routes) {
        /* As text, "**" would be matched by "*". */
        bool comparable = !strstr(wanted->pattern, "**") || str_ends(route->pattern, "/**") ||
                          str_equal(route->pattern, wanted->pattern);
        if (str_equal(route->method, wanted->method) && comparable &&
            operation_covers(route, wanted) &&
            glob_matches(route->pattern, span_of(wanted->pattern))) {
            return true;
        }
    }
    return false;
}

/* A request must be allowed however a server might read its path, so each reading gets a line.
 * With no `operation` those are plain lines. */
static bool add_routes(struct arena *arena, const struct refused_call *call, const char *operation,
                       struct routes *routes)
{
    const char *word = operation ? message_words[call->message] : call->method;
    struct span path = span_of(call->path);
    if (operation && call->message == MESSAGE_PUSH && str_ends(call->path, PUSH_SUFFIX)) {
        path.len = MAX(path.len - strlen(PUSH_SUFFIX), 1);
    }
    bool cut = path.len > DRAFT_PATH_MAX;
    if (cut) {
        path = span_of(path_parent(arena, arena_strndup(arena, path.data, DRAFT_PATH_MAX)));
    }
    if (str_equal(call->method, "*") || (cut && path.len <= 1)) {
        return false;
    }
    AUTO_BUF struct buf reading = {0};
    unsigned ambiguities = urlpath_ambiguities(path);
    for (unsigned flags = 0; flags <= ambiguities; flags++) {
        struct route route;
        if (flags & ~ambiguities) {
            continue;
        }
        if (!urlpath_read(path, flags, &reading)) {
            return false;
        }
        const char *text =
            arena_printf(arena, "%s%s %s", spell_route(arena, word, buf_span(&reading)),
                         cut ? "/**" : "", operation ? operation : "");
        if (parse_route(arena, text, &route)) {
            return false;
        }
        if (!draft_has_line(routes, &route)) {
            list_add(arena, *routes, route);
        }
    }
    return true;
}

static struct decision judge_call(const struct policy *policy, const struct refused_call *call,
                                  const struct host_rule *rule, const char *operation)
{
    struct strings caller = {(const char *[]){call->program, NULL}, .len = call->program != NULL};
    return judge_request(policy, &(struct access_request){{rule->host, rule->ports.items[0]},
                                                          call->method,
                                                          span_of(call->path),
                                                          caller,
                                                          call->message,
                                                          operation});
}

/* The first names of the call's list, less the mark that the list was cut. */
static struct strings operations_of(struct arena *arena, const struct refused_call *call)
{
    struct strings names =
        strings_split(arena, call->message && call->operation ? call->operation : "", " ");
    names.len -= names.len > 1 && str_equal(names.items[names.len - 1], "?");
    names.len = MIN(names.len, DRAFT_OPERATIONS_MAX);
    return names;
}

/* No glob spells just a name with a star in it, so such a message gets no rule. A message's line is
 * for a POST alone. */
static bool add_lines(struct arena *arena, const struct policy *policy,
                      const struct refused_call *call, struct host_rule *rule)
{
    struct strings names = operations_of(arena, call);
    if (names.len == 0 || !str_equal(call->method, "POST")) {
        return add_routes(arena, call, NULL, &rule->allow);
    }
    list_each (name, names) {
        if (judge_call(policy, call, rule, *name).verdict != VERDICT_ALLOW &&
            (strchr(*name, '*') || !add_routes(arena, call, *name, &rule->allow))) {
            return false;
        }
    }
    return rule->allow.len > 0;
}

static bool allows_request(const struct policy *policy, const struct refused_call *call,
                           const struct host_rule *rule)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings names = operations_of(&arena, call);
    list_each (name, names) {
        if (judge_call(policy, call, rule, *name).verdict != VERDICT_ALLOW) {
            return false;
        }
    }
    return judge_call(policy, call, rule, NULL).verdict == VERDICT_ALLOW;
}

/* The reason ends with the address, in brackets. */
static bool add_address(struct arena *arena, const struct refused_call *call,
                        struct host_rule *rule)
{
    struct reader in = reader_of(span_of(call->reason));
    struct span text;
    struct address address;
    if (!read_until(&in, '(', &text) || !read_until(&in, ')', &text) ||
        !address_parse(arena_strndup(arena, text.data, text.len), &address) ||
        address_classify(address) != ADDRESS_PRIVATE) {
        return false;
    }
    list_add(arena, rule->addresses, {address, 128});
    return true;
}

static bool allows(const struct policy *policy, const struct refused_call *call,
                   const struct host_rule *rule)
{
    struct endpoint endpoint = {rule->host, rule->ports.items[0]};
    struct strings caller = {(const char *[]){call->program, NULL}, .len = call->program != NULL};
    struct decision decision;
    if (rule->addresses.len > 0) {
        decision = judge_address(policy, endpoint, rule->addresses.items[0].base);
    } else if (rule->allow.len > 0) {
        return allows_request(policy, call, rule);
    } else if (rule->access == ACCESS_TCP) {
        decision = judge_tunnel(policy, endpoint, &caller);
    } else {
        decision = call->port ? judge_connection(policy, endpoint, &caller)
                              : judge_name(policy, rule->host);
    }
    return decision.verdict == VERDICT_ALLOW;
}

static bool helps(const struct policy *policy, const struct refused_call *call,
                  const struct host_rule *rule)
{
    AUTO_ARENA struct arena arena = {0};
    struct policy wider = {.arena = &arena, .deny_hosts = policy->deny_hosts};
    list_each (held, policy->hosts) {
        if (hostname_matches(held->host, rule->host)) {
            list_add(&arena, wider.hosts, *held);
        }
    }
    bool allowed_before = allows(&wider, call, rule);
    list_add(&arena, wider.hosts, *rule);
    return !allowed_before && allows(&wider, call, rule);
}

static bool choose_grant(struct arena *arena, const struct policy *policy,
                         const struct refused_call *call, struct host_rule *rule)
{
    struct endpoint endpoint = {rule->host, rule->ports.items[0]};
    if (has_cause(call, CAUSE_PRIVATE_ADDRESS)) {
        return add_address(arena, call, rule);
    }
    if (has_cause(call, CAUSE_DENIED_HOST) || has_cause(call, CAUSE_DENIED_ROUTE) ||
        has_cause(call, CAUSE_DENIED_OPERATION) || has_cause(call, CAUSE_UNREAD_MESSAGE) ||
        has_cause(call, CAUSE_FORBIDDEN_ADDRESS)) {
        return false;
    }
    /* Where the policy cares who calls, so does the draft. */
    if (call->program && judge_needs_caller(policy, endpoint)) {
        rule->names_programs = true;
        strings_add(arena, &rule->programs, arena_strdup(arena, call->program));
        if (strchr(call->program, '*')) {
            return false;
        }
    }
    if (call->method && *call->method && call->path) {
        return add_lines(arena, policy, call, rule);
    }
    bool opaque = call->opaque || is_known_not_http(endpoint.port) ||
                  (call->reason && strstr(call->reason, "access: tcp"));
    list_each (held, policy->hosts) {
        opaque |= held->access == ACCESS_TCP && rule_grants(held) && rule_matches(held, endpoint);
    }
    rule->access = opaque ? ACCESS_TCP : ACCESS_READ_ONLY;
    return true;
}

bool draft_rule(struct arena *arena, const struct policy *policy, const struct refused_call *call,
                struct host_rule *out_rule)
{
    struct hostname host;
    if (!call->host || !hostname_parse_target(span_of(call->host), &host)) {
        return false;
    }
    AUTO_ARENA struct arena scratch = {0};
    struct host_rule rule = {.host = host.text};
    struct error ignored;
    list_add(&scratch, rule.ports, call->port ? call->port : HTTPS_PORT);
    return choose_grant(&scratch, policy, call, &rule) && helps(policy, call, &rule) &&
           draft_parse(arena, draft_text(&scratch, &rule), "a draft", out_rule, &ignored) == 0;
}

struct decision draft_denial(const struct policy *policy, const struct host_rule *rule)
{
    AUTO_ARENA struct arena arena = {0};
    struct decision decision = judge_name(policy, rule->host);
    list_each (route, rule->allow) {
        /* A wider line is still worth having: the denial goes on winning within it. */
        if (cause_is_denial(decision.cause) || strstr(route_text(&arena, route), "**")) {
            continue;
        }
        const char *path =
            route->message != MESSAGE_PUSH
                ? route->path
                : arena_printf(&arena, "%.*s" PUSH_SUFFIX,
                               (int)strlen(route->path) - str_ends(route->path, "/"), route->path);
        struct access_request request = {{rule->host, rule->ports.items[0]},
                                         route->message ? "POST" : route->method,
                                         span_of(path),
                                         rule->programs,
                                         route->message,
                                         route->operation};
        struct decision own = judge_request(policy, &request);
        /* So is a plain one under a denial of some operations. */
        if (route->message || own.cause != CAUSE_UNREAD_MESSAGE) {
            decision = own;
        }
    }
    return decision;
}

bool draft_is_needless(const struct policy *policy, const struct host_rule *rule, size_t budget)
{
    AUTO_ARENA struct arena arena = {0};
    struct endpoint endpoint = {rule->host, rule->ports.items[0]};
    struct policy before = {.arena = &arena};
    struct policy after = {.arena = &arena};
    list_each (held, policy->hosts) {
        if (rule_matches(held, endpoint)) {
            struct host_rule here = *held;
            here.host = rule->host;
            here.any_port = false;
            here.ports = rule->ports;
            list_add(&arena, before.hosts, here);
        }
    }
    policy_merge(&after, &before);
    list_add(&arena, after.hosts, *rule);
    return prove_within(&arena, &after, &before, budget).result == PROOF_WITHIN;
}

bool draft_sends_key(const struct host_rule *rule, const struct key_binding *key, size_t budget)
{
    if (rule->access == ACCESS_TCP ||
        !key_has_endpoint(key, (struct endpoint){rule->host, rule->ports.items[0]})) {
        return false;
    }
    /* An address opens the host to all the rules that it has. */
    if (!key->names_paths || rule->addresses.len > 0) {
        return true;
    }
    AUTO_ARENA struct arena arena = {0};
    struct policy whole = {.arena = &arena};
    struct policy keyless = {.arena = &arena};
    list_add(&arena, whole.hosts, *rule);
    list_add(&arena, keyless.hosts, *rule);
    keyless.hosts.items[0].deny = key->paths;
    return prove_within(&arena, &whole, &keyless, budget).result != PROOF_WITHIN;
}

bool draft_is_sibling(const struct host_rule *a, const struct host_rule *b)
{
    if (!str_equal(a->host, b->host) || a->access != b->access) {
        return false;
    }
    AUTO_ARENA struct arena arena = {0};
    struct host_rule bare_a = *a;
    struct host_rule bare_b = *b;
    bare_a.allow = bare_b.allow = (struct routes){0};
    return str_equal(draft_text(&arena, &bare_a), draft_text(&arena, &bare_b));
}

bool draft_covers(const struct host_rule *wide, const struct host_rule *narrow)
{
    if (!str_equal(wide->host, narrow->host)) {
        return false;
    }
    list_each (route, narrow->allow) {
        if (!draft_has_line(&wide->allow, route)) {
            return false;
        }
    }
    return draft_is_sibling(wide, narrow);
}

bool draft_fold(struct arena *arena, const struct routes *routes, const char *method,
                struct route *out_route)
{
    const char *folder = NULL;
    list_each (route, *routes) {
        if (!str_equal(route->method, method) || route->message) {
            continue;
        }
        folder = folder ? folder : route->path;
        /* Servers differ on a path with these, so a folder with one would not cover its files. */
        while (!str_equal(folder, "/") && *folder &&
               (!path_is_within(route->path, folder) || strpbrk(folder, "*%;") ||
                strstr(folder, "//") || str_ends(folder, "/"))) {
            folder = path_parent(arena, folder);
        }
    }
    bool whole_host = folder && strlen(folder) <= 1;
    return folder && (!whole_host || access_allows(ACCESS_READ_ONLY, method)) &&
           !parse_route(arena, arena_printf(arena, "%s %s/**", method, whole_host ? "" : folder),
                        out_route);
}

const char *draft_text(struct arena *arena, const struct host_rule *rule)
{
    AUTO_JSON json_t *json = policy_rule_to_json(rule);
    AUTO_BUF struct buf text = {0};
    if (json_get_number(json, "port") == HTTPS_PORT) {
        json_object_del(json, "port");
    }
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
        const char *word = json_string_value(json_object_iter_value(at));
        buf_printf(&text, "%s%s: ", text.len ? ", " : "{", json_object_iter_key(at));
        if (word && !strpbrk(word, "*:") && *word != '-' && !str_equal(word, "null")) {
            buf_add_text(&text, word);
        } else {
            json_add_to(&text, json_object_iter_value(at), 0);
        }
    }
    return arena_printf(arena, "%s}", buf_string(&text));
}

static int parse(struct arena *arena, const char *text, const char *origin, bool stored,
                 struct host_rule *out_rule, struct error *err)
{
    struct policy holder = {.arena = arena};
    const struct node *root;
    if (document_parse(arena, origin, span_of(text), &root, err) < 0) {
        return error_code(err);
    }
    if (stored) {
        policy_drop_old_lines(root);
    }
    if (policy_read_host(&holder, root, err) < 0) {
        return error_code(err);
    }
    if (holder.hosts.len != 1) {
        return node_error(root, err, "expected a rule for a host");
    }
    *out_rule = holder.hosts.items[0];
    out_rule->origin = origin;
    return 0;
}

int draft_parse(struct arena *arena, const char *text, const char *origin,
                struct host_rule *out_rule, struct error *err)
{
    return parse(arena, text, origin, false, out_rule, err);
}

int draft_parse_stored(struct arena *arena, const char *text, const char *origin,
                       struct host_rule *out_rule, struct error *err)
{
    return parse(arena, text, origin, true, out_rule, err);
}

const char *draft_words(struct arena *arena, const struct host_rule *rule)
{
    static const char *const access_words[] = {
        [ACCESS_READ_ONLY] = "any GET, HEAD or OPTIONS",
        [ACCESS_FULL] = "any request",
        [ACCESS_TCP] = "any bytes, not inspected",
    };
    struct strings grants = strings_of(arena, WORDS(access_words[rule->access]));
    list_each (route, rule->allow) {
        strings_add(arena, &grants, route_text(arena, route));
    }
    list_each (range, rule->addresses) {
        strings_printf(arena, &grants, "the private address %s", address_format_range(*range).text);
    }
    /* The host comes first, so that no long path can push it out of sight. */
    AUTO_BUF struct buf text = {0};
    uint16_t port = rule->ports.len == 1 ? rule->ports.items[0] : 0;
    authority_add(&text, rule->host, port == HTTPS_PORT ? 0 : port);
    buf_printf(&text, "%s: %s", port ? "" : ", several ports",
               grants.len > 0 ? strings_join(arena, &grants, ", ") : "nothing");
    if (rule->names_programs) {
        buf_printf(&text, ", for %s", strings_join(arena, &rule->programs, ", "));
    }
    return arena_strdup(arena, buf_string(&text));
}

const char *draft_caveat(const struct host_rule *rule)
{
    list_each (route, rule->allow) {
        if (route->message == MESSAGE_MCP) {
            return "any MCP line also lets the agent read that server's resources and prompts";
        }
    }
    return NULL;
}
