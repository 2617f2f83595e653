/* The policy file's keys, as tables. Runs in ringfort and wherever else a policy is loaded, on
 * files that a project brought along, and in the gateway, on the rules that the supervisor hands
 * it. */

#include "lib/policy/parse.h"
#include "lib/base/path.h"
#include "lib/policy/glob.h"
#include "lib/policy/terminal.h"

#include <ctype.h>
#include <limits.h>

struct policy_parser {
    struct policy *layer;
    const struct path_bases *bases;
    enum file_access access;  /* of the list of paths being read */
    struct strings *patterns; /* the list of patterns being read */
};

const char *node_origin(struct arena *arena, const struct node *node)
{
    return arena_printf(arena, "%s:%zu", node->file, node->line);
}

int node_locate(const struct node *node, struct error *err)
{
    error_prefix(err, "%s:%zu:%zu", node->file, node->line, node->column);
    return error_code(err);
}

static int read_defaults(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    int choice = node_read_choice(value, WORDS("false", "true"), err);
    parser->layer->defaults = choice == 1 ? SWITCH_ON : SWITCH_OFF;
    return choice;
}

static int read_mode(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    int choice = node_read_choice(value, workspace_mode_words, err);
    parser->layer->mode = (enum workspace_mode)MAX(choice + 1, 0);
    return choice;
}

static int read_git(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    int choice = node_read_choice(value, git_mode_words, err);
    parser->layer->names_git = true;
    parser->layer->git = (enum git_mode)MAX(choice + 1, 0);
    return choice;
}

static int read_dependencies(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    int choice = node_read_choice(value, WORDS("false", "true"), err);
    parser->layer->dependencies = choice == 1 ? SWITCH_ON : SWITCH_OFF;
    return choice;
}

static int read_checkpoints(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    int choice = node_read_choice(value, WORDS("false", "true"), err);
    parser->layer->checkpoints = choice == 1 ? SWITCH_ON : SWITCH_OFF;
    return choice;
}

static int read_pattern(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    const char *text;
    if (node_read_text(value, &text, err) < 0) {
        return error_code(err);
    }
    text += str_starts(text, "./") ? 2 : 0;
    text = arena_strndup(parser->layer->arena, text, strlen(text) - str_ends(text, "/"));
    if (!path_is_plain(text) || !glob_is_valid(text) || strpbrk(text, "?[\\") || text[0] == '!' ||
        str_starts(text, "~/")) {
        best_effort(node_error(value, err, "\"%s\" is not a path pattern", value->text));
        return error_remedy(err, "write a path from the project's top, such as secrets/*.pem or "
                                 "**/.env; * and a whole-segment ** are the only wildcards");
    }
    if (parser->patterns->len >= POLICY_PATHS_MAX) {
        return node_error(value, err, "more than %zu patterns", POLICY_PATHS_MAX);
    }
    strings_add(parser->layer->arena, parser->patterns, text);
    return 0;
}

static int read_include(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    parser->patterns = &parser->layer->include;
    return node_read_list(value, read_pattern, parser, err);
}

static int read_hide(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    parser->patterns = &parser->layer->hide;
    return node_read_list(value, read_pattern, parser, err);
}

int policy_add_file(struct policy *policy, const char *path, enum file_access access,
                    const struct path_bases *bases, const char *origin, struct error *err)
{
    if (*path == '\0' || strlen(path) >= PATH_MAX) {
        return error_set(err, -EINVAL, "a path must have 1 to %d bytes", PATH_MAX - 1);
    }
    if (policy->files.len >= POLICY_PATHS_MAX) {
        return error_set(err, -E2BIG, "more than %zu paths", POLICY_PATHS_MAX);
    }
    const char *in_home = path_beneath(path, "~");
    if ((path[0] == '~' && !in_home) || path[0] == '$' || strchr(path, '*')) {
        error_fill(err, -EINVAL, false, "\"%s\" is not a plain path", path);
        return error_remedy(err, "name a file or a folder, which covers all beneath it; ~/ is "
                                 "expanded, but wildcards, variables and ~user are not");
    }
    const char *clean = path_clean(policy->arena, in_home ? bases->home : bases->folder,
                                   in_home ? path_join(policy->arena, ".", in_home) : path);
    list_add(policy->arena, policy->files, {clean, access, origin});
    return 0;
}

int policy_add_also(struct policy *policy, const char *path, const struct path_bases *bases,
                    const char *origin, struct error *err)
{
    struct policy one = {.arena = policy->arena};
    if (policy_add_file(&one, path, FILE_READ, bases, origin, err) < 0) {
        return error_code(err);
    }
    if (policy_also_rule(policy, one.files.items[0].path)) {
        return 0;
    }
    if (policy->also.len >= POLICY_ALSO_MAX) {
        return error_set(err, -E2BIG, "more than %zu repositories", POLICY_ALSO_MAX);
    }
    list_extend(policy->arena, policy->also, one.files);
    return 0;
}

static int read_repository(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    const char *text;
    if (node_read_text(value, &text, err) < 0) {
        return error_code(err);
    }
    const char *origin = node_origin(parser->layer->arena, value);
    int r = policy_add_also(parser->layer, text, parser->bases, origin, err);
    return r < 0 ? node_locate(value, err) : 0;
}

static int read_also(void *target, const struct node *value, struct error *err)
{
    return node_read_list(value, read_repository, target, err);
}

static int read_workspace(void *target, const struct node *value, struct error *err)
{
    static const struct field fields[] = {
        {"mode", read_mode},
        {"git", read_git},
        {"include", read_include},
        {"hide", read_hide},
        {"also", read_also},
        {"checkpoints", read_checkpoints},
        {"dependencies", read_dependencies},
        {0},
    };
    return node_read_map(value, fields, target, err);
}

static int read_path(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    const char *text;
    if (node_read_text(value, &text, err) < 0) {
        return error_code(err);
    }
    const char *origin = node_origin(parser->layer->arena, value);
    int r = policy_add_file(parser->layer, text, parser->access, parser->bases, origin, err);
    return r < 0 ? node_locate(value, err) : 0;
}

static int read_paths(struct policy_parser *parser, enum file_access access,
                      const struct node *value, struct error *err)
{
    parser->access = access;
    return node_read_list(value, read_path, parser, err);
}

static int read_readable(void *target, const struct node *value, struct error *err)
{
    return read_paths(target, FILE_READ, value, err);
}

static int read_writable(void *target, const struct node *value, struct error *err)
{
    return read_paths(target, FILE_WRITE, value, err);
}

static int read_denied(void *target, const struct node *value, struct error *err)
{
    return read_paths(target, FILE_DENY, value, err);
}

static int read_sockets(void *target, const struct node *value, struct error *err)
{
    const struct policy_parser *parser = target;
    struct policy paths = {.arena = parser->layer->arena};
    int r =
        read_paths(&(struct policy_parser){&paths, .bases = parser->bases}, FILE_WRITE, value, err);
    list_extend(paths.arena, parser->layer->sockets, paths.files);
    return r;
}

static int read_files(void *target, const struct node *value, struct error *err)
{
    static const struct field fields[] = {
        {"read", read_readable},
        {"write", read_writable},
        {"deny", read_denied},
        {"sockets", read_sockets},
        {0},
    };
    return node_read_map(value, fields, target, err);
}

static bool is_name_byte(uint8_t c)
{
    return c < 0x80 && (isalnum(c) || c == '_');
}

int check_variable_name(const struct node *node, struct error *err)
{
    const char *name = node->text;
    if (*name == '\0' || isdigit((uint8_t)*name) || !span_all(span_of(name), is_name_byte)) {
        best_effort(node_error(node, err, "\"%.*s\" is not a variable name",
                               (int)strcspn(name, "=") + (strchr(name, '=') != NULL), name));
        return error_remedy(err, "use letters, digits and _; values go under env.set");
    }
    return 0;
}

static int read_passed_name(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    strings_add(parser->layer->arena, &parser->layer->env_pass, value->text);
    return check_variable_name(value, err);
}

static int read_pass(void *target, const struct node *value, struct error *err)
{
    return node_read_list(value, read_passed_name, target, err);
}

int policy_read_variables(struct arena *arena, const struct node *node, struct variables *variables,
                          struct error *err)
{
    if (node->kind != NODE_MAP && node->kind != NODE_NULL) {
        return node_error(node, err, "expected names with values, such as {CI: \"1\"}");
    }
    if (node->children.len / 2 > POLICY_PATHS_MAX) {
        return node_error(node, err, "more than %zu variables", POLICY_PATHS_MAX);
    }
    for (size_t i = 0; i < node->children.len; i += 2) {
        const struct node *name = node->children.items[i];
        const struct node *value = node->children.items[i + 1];
        if (check_variable_name(name, err) < 0) {
            return error_code(err);
        }
        if (value->kind != NODE_SCALAR) {
            return node_error(value, err, "%s needs one value; write \"\" for none", name->text);
        }
        variables_set(arena, variables, name->text, value->text);
    }
    return 0;
}

static int read_set(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    return policy_read_variables(parser->layer->arena, value, &parser->layer->env_set, err);
}

static int read_env(void *target, const struct node *value, struct error *err)
{
    static const struct field fields[] = {{"pass", read_pass}, {"set", read_set}, {0}};
    return node_read_map(value, fields, target, err);
}

static int read_hosts(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    return node_read_list(value, policy_read_host, parser->layer, err);
}

static int read_deny_hosts(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    return node_read_list(value, policy_read_denied_host, parser->layer, err);
}

static int read_unlisted(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    int choice = node_read_choice(value, unlisted_words, err);
    parser->layer->unlisted = (enum unlisted)MAX(choice + 1, 0);
    return choice;
}

static int read_keys(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    return node_read_list(value, policy_read_key, parser->layer, err);
}

static int read_ports(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    return policy_read_ports(parser->layer, value, err);
}

static int read_dns(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    return policy_read_dns(parser->layer, value, err);
}

static int read_gateway(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    return policy_read_gateway(parser->layer, value, err);
}

static int read_limits(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    return limits_read(&parser->layer->limits, value, err);
}

static int read_agents(void *target, const struct node *value, struct error *err)
{
    struct policy *layer = ((struct policy_parser *)target)->layer;
    layer->agents_origin = node_origin(layer->arena, value);
    return node_read_texts(layer->arena, value, &layer->agents, err);
}

static int read_commands(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    return policy_read_commands(parser->layer, value, parser->bases, err);
}

static int read_mcp(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    return policy_read_mcp(parser->layer, value, parser->bases, err);
}

static int read_preflight(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    int choice = node_read_choice(value, preflight_words, err);
    parser->layer->preflight = choice == 1 ? SWITCH_ON : SWITCH_OFF;
    return choice;
}

static int read_terminal(void *target, const struct node *value, struct error *err)
{
    struct policy_parser *parser = target;
    return policy_read_terminal(parser->layer, value, err);
}

int policy_read_layer(struct policy *layer, const struct node *map, const struct path_bases *bases,
                      struct error *err)
{
    static const struct field fields[] = {
        {"version", node_read_version},
        {"defaults", read_defaults},
        {"workspace", read_workspace},
        {"files", read_files},
        {"env", read_env},
        {"hosts", read_hosts},
        {"deny_hosts", read_deny_hosts},
        {"unlisted", read_unlisted},
        {"keys", read_keys},
        {"gateway", read_gateway},
        {"ports", read_ports},
        {"dns", read_dns},
        {"limits", read_limits},
        {"agents", read_agents},
        {"commands", read_commands},
        {"preflight", read_preflight},
        {"terminal", read_terminal},
        {"mcp", read_mcp},
        {0},
    };
    return node_read_map(map, fields, &(struct policy_parser){.layer = layer, .bases = bases}, err);
}

static int read_root(struct policy *layer, const struct node *root, const struct path_bases *bases,
                     struct error *err)
{
    struct policy parsed = {.arena = layer->arena};
    if (policy_read_layer(&parsed, root, bases, err) < 0) {
        return error_code(err);
    }
    if (!node_has(root, "version")) {
        best_effort(node_error(root, err, "the key \"version\" is missing"));
        return error_remedy(err, "start the file with \"version: 1\"");
    }
    *layer = parsed;
    return 0;
}

int policy_parse(struct policy *layer, const char *file, struct span bytes,
                 const struct path_bases *bases, struct error *err)
{
    const struct node *root;
    return document_parse(layer->arena, file, bytes, &root, err) < 0
               ? error_code(err)
               : read_root(layer, root, bases, err);
}

int policy_parse_stored(struct policy *layer, const char *file, struct span bytes,
                        const struct path_bases *bases, struct error *err)
{
    const struct node *root;
    if (document_parse(layer->arena, file, bytes, &root, err) < 0) {
        return error_code(err);
    }
    policy_drop_old_lines(root);
    return read_root(layer, root, bases, err);
}
