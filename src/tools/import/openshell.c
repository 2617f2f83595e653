/* OpenShell's policies. There, rules hold only with a protocol and `enforcement: enforce`, "**" is
 * one segment or more, and paths are the image's. */
#include "tools/import/openshell.h"

#include "lib/base/path.h"
#include "lib/policy/judge.h"
#include "lib/policy/parse.h"

#define ENDPOINTS_MAX ((size_t)4096) /* with each port counted as one */
#define BINARIES_MAX ((size_t)256)
#define NO_KEYS "providers are not carried over; bind the key under `keys`"

static const struct shape matcher_shape[] = {
    {"method", .kinds = IS_TEXT},         {"path", .kinds = IS_TEXT},
    {"query", .kinds = IS_MAP},           {"command", .kinds = IS_ANY},
    {"operation_type", .kinds = IS_TEXT}, {"operation_name", .kinds = IS_TEXT},
    {"fields", .kinds = TEXTS},           {"tool", .kinds = IS_TEXT | IS_MAP},
    {"params", .kinds = IS_MAP},          {0},
};

static const struct shape rule_shape[] = {
    {"allow", IS_MAP | REQUIRED, .inner = matcher_shape},
    {0},
};

static const struct shape endpoint_shape[] = {
    {"host", .kinds = IS_TEXT},
    {"port", .kinds = IS_NUMBER},
    {"ports", .kinds = IS_NUMBER | IN_LIST},
    {"path", .kinds = IS_TEXT},
    {"allowed_ips", .kinds = TEXTS},
    {"protocol", IS_TEXT,
     .choices = WORDS("tcp", "rest", "websocket", "graphql", "mcp", "json-rpc", "sql")},
    {"tls", IS_TEXT, .choices = WORDS("skip", "terminate", "passthrough")},
    {"enforcement", IS_TEXT, .choices = WORDS("audit", "enforce")},
    {"access", IS_TEXT, .choices = WORDS("read-only", "read-write", "full")},
    {"rules", MAPS, .inner = rule_shape},
    {"deny_rules", MAPS, .inner = matcher_shape},
    {"allow_encoded_slash", IS_FLAG,
     .lost = "a %2F must be allowed both as a slash and as not one"},
    {"request_body_credential_rewrite", IS_FLAG, .lost = NO_KEYS},
    {"websocket_credential_rewrite", IS_FLAG, .lost = NO_KEYS},
    {"allow_uninspected_credentials", IS_FLAG, .lost = NO_KEYS},
    {"credential_binding", IS_MAP, .lost = NO_KEYS},
    {"credential_signing", IS_TEXT,
     .lost = "to have AWS requests signed, add a key with \"sign: aws\""},
    {"signing_service", .kinds = IS_TEXT},
    {"signing_region", .kinds = IS_TEXT},
    {"persisted_queries", .kinds = IS_ANY},
    {"graphql_persisted_queries", IS_ANY, .lost = "a stored query is refused without its text"},
    {"graphql_max_body_bytes", .kinds = IS_ANY},
    {"mcp", .kinds = IS_ANY},
    {"json_rpc", .kinds = IS_ANY},
    {0},
};

static const struct shape binary_shape[] = {
    {"path", .kinds = IS_TEXT | REQUIRED},
    {"harness", .kinds = IS_FLAG},
    {0},
};

static const struct shape entry_shape[] = {
    {"name", .kinds = IS_ANY},
    {"endpoints", MAPS, .inner = endpoint_shape},
    {"binaries", MAPS, .inner = binary_shape},
    {0},
};

static const struct shape filesystem_shape[] = {
    {"read_only", .kinds = TEXTS},
    {"read_write", .kinds = TEXTS},
    {"include_workdir", .kinds = IS_FLAG},
    {0},
};

static const struct shape root_shape[] = {
    {"version", .kinds = IS_NUMBER | REQUIRED},
    {"filesystem_policy", IS_MAP, .inner = filesystem_shape},
    {"landlock", IS_MAP, .lost = "ringfort always requires Landlock", LOSS_NONE},
    {"process", IS_MAP, .lost = "the user inside is always \"sandbox\"", LOSS_NONE},
    {"network_policies", .kinds = IS_MAP},
    {"network_middlewares", .kinds = IS_MAP},
    {0},
};

struct targets {
    struct openshell_endpoint *items;
    size_t len;
    size_t cap;
    size_t port_count;
};

static void read_programs(struct import *import, const json_t *entry, const char *key,
                          struct host_rule *rule)
{
    rule->names_programs = true;
    json_each (i, binary, json_object_get(entry, "binaries")) {
        const char *path = glob_of_one_or_more(import, json_get_text(binary, "path", ""), false);
        if (path && str_equal(path, "/**")) {
            rule->names_programs = false;
        } else if (path && path_is_plain(&path[1])) {
            strings_add(import->arena, &rule->programs, path);
        } else {
            import_note(import, LOSS_SOME,
                        key_of_item(import, key_of_member(import, key, "binaries"), i),
                        "left out: expected a whole path, with no wildcard but * and **");
        }
    }
}

static int read_target(struct import *import, const json_t *json, struct host_rule rule,
                       struct targets *targets, struct error *err)
{
    const char *host = json_get_text(json, "host", "");
    const char *protocol = json_get_text(json, "protocol", "tcp");
    const char *selector = json_get_text(json, "path", "");
    const json_t *ports = json_object_get(json, "ports");
    struct openshell_endpoint target = {
        json, rule, .exact = parse_host(import->arena, span_of(host), &rule.host, err) == 0};
    if (!target.exact && !strchr(host, '*') && (*host || !json_object_get(json, "allowed_ips"))) {
        error_prefix(err, "%s: %s", import->file, rule.origin);
        return error_code(err);
    }
    *err = (struct error){0};
    target.rule.host = host_widened(import, host);
    for (size_t i = 0; i < MAX(json_array_size(ports), 1U); i++) {
        json_int_t port = json_integer_value(
            json_array_size(ports) ? json_array_get(ports, i) : json_object_get(json, "port"));
        if (port < 1 || port > UINT16_MAX) {
            return import_error(import, rule.origin, err, "it needs a port from 1 to 65535");
        }
        if (is_control_port(port)) {
            import_note(import, LOSS_NONE, rule.origin, "port %d is blocked there too", (int)port);
        } else {
            list_add(import->arena, target.rule.ports, (uint16_t)port);
        }
    }
    if (json_object_get(json, "access") && json_object_get(json, "rules")) {
        return import_error(import, rule.origin, err,
                            "\"access\" and \"rules\" exclude each other");
    }
    targets->port_count += MAX(json_array_size(ports), 1U);
    if (targets->port_count > ENDPOINTS_MAX) {
        return import_error(import, rule.origin, err, "more than %zu endpoints", ENDPOINTS_MAX);
    }
    bool enforced = !str_equal(protocol, "tcp") &&
                    !str_equal(json_get_text(json, "tls", ""), "skip") &&
                    str_equal(json_get_text(json, "enforcement", ""), "enforce");
    target.protocol = enforced ? protocol : NULL;
    target.scope = arena_strndup(import->arena, selector, strcspn(selector, "*?[{"));
    list_add(import->arena, *targets, target);
    return 0;
}

static bool targets_meet(const struct openshell_endpoint *a, const struct openshell_endpoint *b)
{
    bool same_port = false;
    list_each (port, a->rule.ports) {
        same_port |= rule_has_port(&b->rule, *port);
    }
    return a != b && same_port && b->rule.host && hosts_overlap(a->rule.host, b->rule.host);
}

static bool is_http(const char *protocol)
{
    return str_equal(protocol, "rest") || str_equal(protocol, "websocket");
}

static bool has_messages(const struct openshell_endpoint *target)
{
    return target->protocol && words_contain(WORDS("graphql", "mcp"), target->protocol);
}

/* The methods of an access level, or NULL. */
static const char *const *methods_of(const struct openshell_endpoint *target)
{
    static const char *const reads[] = {"GET", "HEAD", "OPTIONS", NULL};
    static const char *const writes[] = {"GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", NULL};
    static const char *const socket[] = {METHOD_WEBSOCKET, NULL};
    static const char *const all[] = {"*", NULL};
    const char *access = json_get_text(target->json, "access", "");
    if (!target->protocol || !is_http(target->protocol) || !*access) {
        return NULL;
    }
    if (str_equal(target->protocol, "websocket")) {
        return str_equal(access, "read-only") ? NULL : socket;
    }
    return str_equal(access, "full") ? all : str_equal(access, "read-only") ? reads : writes;
}

/* Where path selectors overlap, the most specific endpoint alone judges a request. */
static bool is_taken_over(const struct targets *targets, const struct openshell_endpoint *target,
                          const char *method, const char *path)
{
    size_t fixed = strcspn(path, "*");
    list_each (other, *targets) {
        size_t len = strlen(other->scope);
        if (len > strlen(target->scope) && len > 1 && targets_meet(target, other) &&
            (path[fixed] || fixed >= len - str_ends(other->scope, "/")) &&
            strncmp(path, other->scope, MIN(fixed, len)) == 0 && other->protocol &&
            is_http(other->protocol)) {
            const char *const *theirs = methods_of(other);
            if (!theirs || !(words_contain(theirs, method) || words_contain(theirs, "*"))) {
                return true;
            }
        }
    }
    return false;
}

/* A selector's "*" crosses slashes, so ours for it matches less. */
static const char *selected_paths(const struct import *import,
                                  const struct openshell_endpoint *target)
{
    const char *selector = json_get_text(target->json, "path", "/**");
    return str_equal(&selector[strlen(target->scope)], "**") && str_ends(target->scope, "/")
               ? selector
               : glob_of_one_or_more(import, *selector ? selector : "**", false);
}

static void add_line(struct import *import, const struct targets *targets,
                     struct openshell_endpoint *target, const char *method, const char *path,
                     const char *key)
{
    const char *selected = selected_paths(import, target);
    const char *problem;
    if (!path || !selected) {
        problem = "* and ** are the only wildcards";
    } else if (!str_equal(path, selected) &&
               !(str_ends(selected, "/**") && strlen(selected) == strlen(target->scope) + 2 &&
                 str_starts(path, target->scope)) &&
               !str_equal(selected, "/**")) {
        problem = "it reaches beyond the endpoint's path";
    } else if (is_taken_over(targets, target, method, path)) {
        problem = "it reaches into the path of an endpoint that allows less";
    } else {
        problem = import_add_route(import, &target->rule.allow, method, path);
    }
    if (problem) {
        import_note(import, LOSS_SOME, key, "%s is left out: %s", method, problem);
    }
}

static void read_grants(struct import *import, const struct targets *targets,
                        struct openshell_endpoint *target)
{
    struct host_rule *rule = &target->rule;
    const char *const *methods = methods_of(target);
    for (const char *const *method = methods; method && *method; method++) {
        add_line(import, targets, target, *method, selected_paths(import, target),
                 key_of_member(import, rule->origin, "access"));
    }
    /* The same in fewer words. */
    bool whole = rule->allow.len > 0 && str_equal(rule->allow.items[0].path, "/**");
    if (whole && str_equal(rule->allow.items[0].method, "*")) {
        rule->access = ACCESS_FULL;
        rule->allow.len = 0;
    } else if (whole && rule->allow.len >= 3 && str_equal(rule->allow.items[2].method, "OPTIONS")) {
        rule->access = ACCESS_READ_ONLY;
        rule->allow = (struct routes){&rule->allow.items[3], rule->allow.len - 3, .cap = 0};
    }
    if (str_equal(target->protocol, "websocket") && !methods) {
        import_note(import, LOSS_SOME, rule->origin,
                    "left out: ringfort allows a WebSocket whole, or not at all");
        return;
    }
    json_each (i, item, json_object_get(target->json, "rules")) {
        const json_t *allow = json_object_get(item, "allow");
        const char *key = key_of_item(import, key_of_member(import, rule->origin, "rules"), i);
        const char *method = json_get_text(allow, "method", "");
        if (json_object_size(json_object_get(allow, "query")) > 0) {
            import_note(import, LOSS_SOME, key, "left out: the query is no part of our match");
            continue;
        }
        const char *path = glob_of_one_or_more(import, json_get_text(allow, "path", ""), false);
        add_line(import, targets, target, method, path, key);
    }
}

static void read_denials(struct import *import, struct openshell_endpoint *target)
{
    struct host_rule *rule = &target->rule;
    json_each (i, deny, json_object_get(target->json, "deny_rules")) {
        const char *key = key_of_item(import, key_of_member(import, rule->origin, "deny_rules"), i);
        if (str_equal(target->protocol, "graphql") && !json_object_get(deny, "method")) {
            continue;
        }
        const char *method = json_get_text(deny, "method", "*");
        const char *glob = json_get_text(deny, "path", "**");
        const char *path = glob_of_one_or_more(import, glob, true);
        method = str_equal(method, "WEBSOCKET_TEXT") ? METHOD_WEBSOCKET : method;
        bool widened = !glob_of_one_or_more(import, glob, false) || json_object_get(deny, "query");
        if (import_add_route(import, &rule->deny, method, path)) {
            import_add_route(import, &rule->deny, "*", "/**");
            widened = true;
        }
        if (widened) {
            const struct route *added = &rule->deny.items[rule->deny.len - 1];
            import_note(import, LOSS_SOME, key, "widened to \"%s %s\"", added->method, added->path);
        }
    }
}

/* Why the endpoint can grant nothing here, or NULL. */
static const char *obstacle(const struct targets *targets, const struct openshell_endpoint *target)
{
    if (json_array_size(json_object_get(target->json, "allowed_ips")) > 0) {
        return "allowed_ips also shuts public addresses out, which `addresses` does not; if that "
               "will do, add a rule with it";
    }
    if (!target->exact) {
        return "a wildcard can only be the first label";
    }
    if (str_equal(target->rule.host, "host.openshell.internal")) {
        return "a port of the host's is opened, for every program, by ports.host";
    }
    if (target->rule.names_programs && target->rule.programs.len == 0) {
        return "no binary may use it";
    }
    if (target->protocol && !is_http(target->protocol) && !has_messages(target)) {
        return "ringfort does not look into this protocol";
    }
    list_each (other, *targets) {
        if (!target->protocol && other->protocol && targets_meet(target, other)) {
            return "another endpoint enforces rules on this host and port";
        }
    }
    return NULL;
}

/* Whether paths that start with these two may be the same. */
static bool starts_agree(const char *glob, const char *scope)
{
    size_t fixed = strcspn(glob, "*");
    fixed -= fixed > 0 && glob[fixed] && glob[fixed - 1] == '/';
    return strncmp(glob, scope, MIN(fixed, strlen(scope))) == 0;
}

/* The endpoints for plain HTTP have been read by now. */
static enum reach reach_of_others(const struct targets *targets,
                                  const struct openshell_endpoint *target)
{
    enum reach reach = REACH_NOTHING;
    list_each (other, *targets) {
        if (!targets_meet(target, other)) {
            continue;
        }
        if (other->rule.access != ACCESS_LISTED) {
            reach = MAX(reach, other->rule.access == ACCESS_READ_ONLY ? REACH_READING : REACH_MORE);
        }
        list_each (route, other->rule.allow) {
            if (!route->message && starts_agree(route->pattern, target->scope)) {
                reach = MAX(reach, access_allows(ACCESS_READ_ONLY, route->method) ? REACH_READING
                                                                                  : REACH_MORE);
            }
        }
    }
    return reach;
}

/* One path, or a folder, that covers all that the endpoint's selector does. */
static const char *covering_path(const struct import *import,
                                 const struct openshell_endpoint *target)
{
    bool plain = *target->scope && !json_get_text(target->json, "path", "")[strlen(target->scope)];
    const char *folder = plain ? target->scope : path_parent(import->arena, target->scope);
    return plain ? folder : path_join(import->arena, *folder ? folder : "/", "**");
}

/* Returns NULL, or why the endpoint is left out. */
static const char *read_messages(struct import *import, const struct targets *targets,
                                 struct openshell_endpoint *target)
{
    const char *selected = selected_paths(import, target);
    if (!selected) {
        return "* and ** are the only wildcards in its path";
    }
    list_each (other, *targets) {
        bool is_inner = strlen(other->scope) > strlen(target->scope);
        if (other->protocol && (is_inner || !is_http(other->protocol)) &&
            targets_meet(target, other) && starts_agree(selected, other->scope) &&
            (!is_inner || strchr(selected, '*'))) {
            return "its path reaches into another endpoint's";
        }
    }
    struct openshell_endpoint read = *target;
    const char *problem = openshell_read_messages(
        import, &read, selected, covering_path(import, target), reach_of_others(targets, target));
    if (!problem) {
        *target = read;
    }
    return problem;
}

static void add_target(struct import *import, const struct targets *targets,
                       struct openshell_endpoint *target)
{
    struct host_rule *rule = &target->rule;
    const char *problem = obstacle(targets, target);
    bool shared = false;
    problem = !problem && has_messages(target) ? read_messages(import, targets, target) : problem;
    if (problem) {
        import_note(import, LOSS_SOME, rule->origin, "left out: %s", problem);
    }
    if (!rule->host || rule->ports.len == 0) {
        return;
    }
    list_each (other, *targets) {
        shared |= targets_meet(target, other);
    }
    if (problem && target->protocol && !is_http(target->protocol) && shared) {
        const char *path = covering_path(import, target);
        import_deny_requests(import, *rule,
                             str_ends(path, "/**") ? path : path_join(import->arena, path, "**"));
    } else if (target->protocol &&
               (is_http(target->protocol) || str_equal(target->protocol, "graphql"))) {
        read_denials(import, target);
    }
    if (!problem && target->protocol && is_http(target->protocol)) {
        read_grants(import, targets, target);
    } else if (!problem && !target->protocol) {
        bool bytes = str_equal(json_get_text(target->json, "protocol", "tcp"), "tcp") ||
                     str_equal(json_get_text(target->json, "tls", ""), "skip");
        const char *selected = selected_paths(import, target);
        if (bytes || (selected && str_equal(selected, "/**"))) {
            rule->access = bytes ? ACCESS_TCP : ACCESS_FULL;
        } else {
            /* A path outside every selector is refused there, in audit mode too. */
            add_line(import, targets, target, "*", selected,
                     key_of_member(import, rule->origin, "path"));
        }
        if (!bytes || json_object_get(target->json, "access") ||
            json_object_get(target->json, "rules") || json_object_get(target->json, "deny_rules")) {
            import_note(import, LOSS_NONE, rule->origin,
                        "everything%s is allowed, as it is there: rules hold only with a protocol, "
                        "inspected TLS and \"enforcement: enforce\"",
                        rule->access == ACCESS_LISTED ? " on its path" : "");
        }
    }
    if (*rule->host != '*' && rule_grants(rule)) {
        import_open_private(import, rule);
    }
    if (rule_grants(rule) || rule->deny.len > 0) {
        import_add_host(import, *rule);
    }
}

/* A middleware may refuse or rewrite any request, so its hosts cannot go on without it. */
static void read_middlewares(struct import *import, json_t *root)
{
    const char *name;
    json_t *entry;
    json_object_foreach (json_object_get(root, "network_middlewares"), name, entry) {
        const char *key = key_of_member(import, "network_middlewares", name);
        const json_t *include = json_at(entry, "endpoints.include");
        for (size_t i = 0; i < MAX(json_array_size(include), 1U); i++) {
            const char *text = json_string_value(json_array_get(include, i));
            const char *host = text ? host_widened(import, text) : NULL;
            import_note(import, LOSS_SOME, key, "ringfort runs no middleware, so %s is denied",
                        host ? host : "every host");
            if (host) {
                import_deny_host(import, host, key);
            } else {
                import->policy.hosts.len = 0;
            }
        }
    }
}

static void read_filesystem(struct import *import, const json_t *root)
{
    const json_t *section = json_object_get(root, "filesystem_policy");
    enum file_access access = !section || json_is_true(json_object_get(section, "include_workdir"))
                                  ? FILE_WRITE
                                  : FILE_DENY;
    for (enum file_access level = FILE_READ; level <= FILE_WRITE; level++) {
        const char *key =
            level == FILE_READ ? "filesystem_policy.read_only" : "filesystem_policy.read_write";
        json_each (i, item, json_at(root, key)) {
            const char *path = path_clean(import->arena, "/", json_string_value(item));
            access = path_is_within("/sandbox", path) ? MAX(access, level) : access;
            if (!str_equal(path, "/sandbox")) {
                import_image_path(import, key_of_item(import, key, i), path, level == FILE_WRITE);
            }
        }
    }
    import->policy.mode = access == FILE_WRITE ? MODE_COPY : MODE_READ_ONLY;
    if (access == FILE_DENY) {
        strings_add(import->arena, &import->policy.hide, "**");
        import_note(import, LOSS_NONE, "filesystem_policy",
                    "it has neither include_workdir nor /sandbox, so the project is hidden");
    }
}

int openshell_import(struct import *import, json_t *root, struct error *err)
{
    struct targets targets = {0};
    const char *name;
    json_t *entry;
    if (shape_check(import, "", root, root_shape, false, err) < 0) {
        return error_code(err);
    }
    if (json_get_number(root, "version") != 1) {
        return import_error(import, "version", err, "only version 1 is known");
    }
    read_filesystem(import, root);
    json_object_foreach (json_object_get(root, "network_policies"), name, entry) {
        const char *key = key_of_member(import, "network_policies", name);
        struct host_rule rule = {0};
        if (shape_check(import, key, entry, entry_shape, false, err) < 0) {
            return error_code(err);
        }
        if (json_array_size(json_object_get(entry, "binaries")) > BINARIES_MAX) {
            return import_error(import, key, err, "more than %zu binaries", BINARIES_MAX);
        }
        read_programs(import, entry, key, &rule);
        json_each (i, endpoint, json_object_get(entry, "endpoints")) {
            rule.origin = key_of_item(import, key_of_member(import, key, "endpoints"), i);
            if (read_target(import, endpoint, rule, &targets, err) < 0) {
                return error_code(err);
            }
        }
    }
    for (int pass = 0; pass < 2; pass++) {
        list_each (target, targets) {
            if (has_messages(target) == (pass == 1)) {
                add_target(import, &targets, target);
            }
        }
    }
    read_middlewares(import, root);
    return 0;
}
