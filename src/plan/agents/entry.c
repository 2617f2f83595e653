/* Reads the keys of one catalog entry. Runs in the planner, on built-in data and the user's own
 * files. */
#include "plan/agents/catalog.h"

#include "lib/base/json.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/policy/parse.h"

static int read_title(void *agent, const struct node *value, struct error *err)
{
    return node_read_text(value, &((struct agent *)agent)->title, err);
}

static int read_command(void *target, const struct node *value, struct error *err)
{
    if (strchr(value->text, '/') && value->text[0] != '/') {
        return node_error(value, err, "a command is a name on PATH, or an absolute path");
    }
    return node_read_text(value, &((struct agent *)target)->command, err);
}

static int read_install(void *agent, const struct node *value, struct error *err)
{
    return node_read_text(value, &((struct agent *)agent)->install, err);
}

static int read_tested(void *agent, const struct node *value, struct error *err)
{
    return node_read_text(value, &((struct agent *)agent)->tested, err);
}

static int read_whole_account(void *agent, const struct node *value, struct error *err)
{
    return node_read_text(value, &((struct agent *)agent)->whole_account, err);
}

static int read_args(void *target, const struct node *value, struct error *err)
{
    struct agent *agent = target;
    return node_read_texts(agent->layer.arena, value, &agent->args, err);
}

static int read_env(void *target, const struct node *value, struct error *err)
{
    struct agent *agent = target;
    return policy_read_variables(agent->layer.arena, value, &agent->env, err);
}

static int read_pass(void *target, const struct node *value, struct error *err)
{
    struct agent *agent = target;
    struct strings more = {0};
    int r = node_read_texts(agent->layer.arena, value, &more, err);
    strings_extend(agent->layer.arena, &agent->pass, more.items);
    return r;
}

static int read_version_variable(void *agent, const struct node *value, struct error *err)
{
    ((struct agent *)agent)->version_variable = value->text;
    return check_variable_name(value, err);
}

static int read_redirected_by(void *target, const struct node *value, struct error *err)
{
    struct agent *agent = target;
    return node_read_texts(agent->layer.arena, value, &agent->redirected_by, err);
}

static int read_hosts(void *agent, const struct node *value, struct error *err)
{
    return node_read_list(value, policy_read_host, &((struct agent *)agent)->layer, err);
}

static int check_home_path(const struct node *name, struct error *err)
{
    return path_is_plain(name->text) && name->text[0] != '~'
               ? 0
               : node_error(name, err, "expected a path within the home, such as .tool/rc");
}

static int read_headers(struct agent *agent, const struct node *map, struct error *err)
{
    static const struct field fields[] = {
        {"env", node_read_later}, {"separator", node_read_later}, {"plain", node_read_later}, {0}};
    struct custom_headers *headers = &agent->headers;
    if (node_read_map(map, fields, NULL, err) < 0 ||
        node_read_texts(agent->layer.arena, node_get(map, "plain"), &headers->plain, err) < 0) {
        return error_code(err);
    }
    if (!node_has(map, "env") || !node_has(map, "separator")) {
        return node_error(map, err, "expected something like {env: TOOL_HEADERS, separator: line}");
    }
    int separator = node_read_choice(node_get(map, "separator"), WORDS("line", "comma"), err);
    if (separator < 0 || check_variable_name(node_get(map, "env"), err) < 0) {
        return error_code(err);
    }
    headers->env = node_get(map, "env")->text;
    headers->commas = separator == 1;
    return 0;
}

static int read_env_in(void *agent, const struct node *value, struct error *err)
{
    ((struct agent *)agent)->env_in = value->text;
    return check_home_path(value, err);
}

static int read_managed_in(void *agent, const struct node *value, struct error *err)
{
    ((struct agent *)agent)->managed_in = value->text;
    return *value->text == '/' ? 0 : node_error(value, err, "expected an absolute path");
}

typedef int pair_reader(struct agent *agent, const struct node *key, const struct node *value,
                        struct error *err);

static int read_pairs(const struct node *map, pair_reader *read, struct agent *agent,
                      struct error *err)
{
    if (map->kind != NODE_MAP && map->kind != NODE_NULL) {
        return node_error(map, err, "expected names, each with its value");
    }
    for (size_t i = 0; i < map->children.len; i += 2) {
        if (read(agent, map->children.items[i], map->children.items[i + 1], err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

static int read_home_file(struct agent *agent, const struct node *name, const struct node *value,
                          struct error *err)
{
    AUTO_JSON json_t *object = json_loads(value->text, 0, NULL);
    const char *content;
    if (str_ends(name->text, ".json") && !json_is_object(object)) {
        return node_error(value, err, "expected a JSON object, in quotes or after \">\"");
    }
    if (check_home_path(name, err) < 0 || node_read_text(value, &content, err) < 0) {
        return error_code(err);
    }
    variables_set(agent->layer.arena, &agent->home, name->text, content);
    return 0;
}

static int read_home(void *agent, const struct node *value, struct error *err)
{
    return read_pairs(value, read_home_file, agent, err);
}

static int read_copied(void *target, const struct node *value, struct error *err)
{
    struct agent *agent = target;
    strings_add(agent->layer.arena, &agent->copy, value->text);
    return check_home_path(value, err);
}

static int read_copy(void *agent, const struct node *value, struct error *err)
{
    return node_read_list(value, read_copied, agent, err);
}

static struct settings_file *find_settings(struct agent *agent, const char *name)
{
    list_each (file, agent->settings) {
        if (str_equal(file->name, name)) {
            return file;
        }
    }
    list_add(agent->layer.arena, agent->settings, {.name = name});
    return &agent->settings.items[agent->settings.len - 1];
}

static int read_setting_names(struct agent *agent, const struct node *name,
                              const struct node *value, struct strings *names, struct error *err)
{
    struct strings more = {0};
    int r = node_read_texts(agent->layer.arena, value, &more, err);
    strings_extend(agent->layer.arena, names, more.items);
    return r < 0 ? r : check_home_path(name, err);
}

static int read_preference_file(struct agent *agent, const struct node *name,
                                const struct node *value, struct error *err)
{
    return read_setting_names(agent, name, value, &find_settings(agent, name->text)->preferences,
                              err);
}

static int read_preferences(void *agent, const struct node *value, struct error *err)
{
    return read_pairs(value, read_preference_file, agent, err);
}

static int read_naming_file(struct agent *agent, const struct node *name, const struct node *value,
                            struct error *err)
{
    return read_setting_names(agent, name, value, &find_settings(agent, name->text)->with_files,
                              err);
}

static int read_with_files(void *agent, const struct node *value, struct error *err)
{
    return read_pairs(value, read_naming_file, agent, err);
}

static int read_mcp_file(struct agent *agent, const struct node *name, const struct node *value,
                         struct error *err)
{
    return read_setting_names(agent, name, value, &find_settings(agent, name->text)->mcp, err);
}

static int read_mcp_server(void *target, const struct node *value, struct error *err)
{
    AUTO_JSON json_t *definition = json_loads(value->text, 0, NULL);
    if (!json_is_object(definition) || !strstr(value->text, "{command}")) {
        return node_error(value, err, "expected a JSON object with {command} in it, as one string");
    }
    return node_read_text(value, &((struct agent *)target)->mcp_server, err);
}

static int read_mcp(void *agent, const struct node *value, struct error *err)
{
    return read_pairs(value, read_mcp_file, agent, err);
}

static int read_plugin_folder(void *target, const struct node *value, struct error *err)
{
    struct agent *agent = target;
    strings_add(agent->layer.arena, &agent->plugin_folders, value->text);
    return check_home_path(value, err);
}

static int read_plugins(void *target, const struct node *map, struct error *err)
{
    static const struct field fields[] = {
        {"folders", node_read_later}, {"signs", node_read_later}, {"args", node_read_later}, {0}};
    struct agent *agent = target;
    if (node_read_map(map, fields, NULL, err) < 0 ||
        node_read_list(node_get(map, "folders"), read_plugin_folder, agent, err) < 0 ||
        node_read_texts(agent->layer.arena, node_get(map, "args"), &agent->plugin_args, err) < 0) {
        return error_code(err);
    }
    return node_read_texts(agent->layer.arena, node_get(map, "signs"), &agent->plugin_signs, err);
}

static int check_project_path(const struct node *name, struct error *err)
{
    return path_is_plain(name->text) && !path_is_within(name->text, ".git")
               ? 0
               : node_error(name, err, "expected a path within the project, such as TOOL.local.md");
}

static int read_local_path(void *target, const struct node *value, struct error *err)
{
    struct agent *agent = target;
    strings_add(agent->layer.arena, &agent->local, value->text);
    return check_project_path(value, err);
}

static int read_local(void *agent, const struct node *value, struct error *err)
{
    return node_read_list(value, read_local_path, agent, err);
}

static int read_local_file(struct agent *agent, const struct node *name, const struct node *like,
                           struct error *err)
{
    variables_set(agent->layer.arena, &agent->local_settings, name->text, like->text);
    return check_project_path(name, err) < 0 ? error_code(err) : check_home_path(like, err);
}

static int read_local_settings(void *agent, const struct node *value, struct error *err)
{
    return read_pairs(value, read_local_file, agent, err);
}

static int read_redirecting_file(struct agent *agent, const struct node *name,
                                 const struct node *value, struct error *err)
{
    struct redirecting_file file = {.name = name->text};
    if (node_read_texts(agent->layer.arena, value, &file.settings, err) < 0) {
        return error_code(err);
    }
    list_add(agent->layer.arena, agent->redirected_in, file);
    return check_home_path(name, err);
}

static int read_move(struct agent *agent, const struct node *variable, const struct node *value,
                     struct error *err)
{
    struct moved_folder move = {.variable = variable->text};
    if (value->kind == NODE_SCALAR) {
        strings_add(agent->layer.arena, &move.names, value->text);
    } else if (node_read_texts(agent->layer.arena, value, &move.names, err) < 0) {
        return error_code(err);
    }
    if (move.names.len == 0) {
        return node_error(value, err, "expected a folder within the home, such as .tool");
    }
    list_add(agent->layer.arena, agent->moved_by, move);
    return check_variable_name(variable, err);
}

static int read_moved_by(void *agent, const struct node *value, struct error *err)
{
    return read_pairs(value, read_move, agent, err);
}

/* The keys of an entry. Each reader's target is the agent, whose endpoint and key are set. */
static const struct field fields[] = {
    {"version", node_read_version},
    {"like", node_read_later},
    {"title", read_title},
    {"command", read_command},
    {"install", read_install},
    {"tested", read_tested},
    {"args", read_args},
    {"env", read_env},
    {"pass", read_pass},
    {"env_in", read_env_in},
    {"managed_in", read_managed_in},
    {"version_variable", read_version_variable},
    {"headers", node_read_later},
    {"endpoint", node_read_later},
    {"key", node_read_later},
    {"whole_account", read_whole_account},
    {"redirected_by", read_redirected_by},
    {"redirected_in", node_read_later},
    {"base_url", node_read_later},
    {"logins", node_read_later},
    {"clouds", node_read_later},
    {"hosts", read_hosts},
    {"split", agent_read_split},
    {"acp", agent_read_acp},
    {"conversations", agent_read_conversations},
    {"home", read_home},
    {"copy", read_copy},
    {"preferences", read_preferences},
    {"with_files", read_with_files},
    {"mcp", read_mcp},
    {"mcp_server", read_mcp_server},
    {"plugins", read_plugins},
    {"local", read_local},
    {"local_settings", read_local_settings},
    {"moved_by", read_moved_by},
    {0},
};

static int read_endpoint(struct policy *layer, const struct node *map, const struct node *endpoint,
                         struct error *err)
{
    static const struct field key_fields[] = {
        {"env", node_read_later},
        {"header", node_read_later},
        {"query", node_read_later},
        {"placeholder", node_read_later},
        {"command", node_read_later},
        {"lifetime", node_read_later},
        {0},
    };
    static struct node hosts = {NODE_SCALAR, "", .text = "hosts"};
    static struct node none = {NODE_LIST, "", .text = ""};
    if (node_is_empty(endpoint) || !node_has(node_get(map, "key"), "env")) {
        best_effort(node_error(map, err, "an agent needs \"endpoint\", and \"key\" with \"env\""));
        return error_remedy(err, "or start from a built-in one, as with \"like: claude\"");
    }
    struct node *key = node_copy_map(layer->arena, node_get(map, "key"));
    if (policy_read_host(layer, endpoint, err) < 0 ||
        node_read_map(key, key_fields, NULL, err) < 0) {
        return error_code(err);
    }
    const struct host_rule *rule = &layer->hosts.items[layer->hosts.len - 1];
    if (node_is_empty(node_get(endpoint, "allow")) || rule->any_port) {
        return node_error(endpoint, err,
                          "an endpoint names one host, its port, and under \"allow\" the requests "
                          "that get the key");
    }
    list_each (route, rule->allow) {
        if (route->message) {
            return node_error(endpoint, err,
                              "a key goes by method and path, so an endpoint takes no %s line; put "
                              "that under \"hosts\"",
                              route->method);
        }
    }
    list_add(layer->arena, key->children, &hosts);
    list_add(layer->arena, key->children, &none);
    if (policy_read_key(layer, key, err) < 0) {
        return error_code(err);
    }
    struct key_binding *binding = &layer->keys.items[layer->keys.len - 1];
    list_each (port, rule->ports) {
        list_add(layer->arena, binding->hosts, {rule->host, *port});
    }
    binding->names_paths = true;
    binding->paths = rule->allow;
    return 0;
}

int catalog_read_binding(struct policy *layer, const struct node *map, struct error *err)
{
    const struct node *endpoints = node_get(map, "endpoint");
    if (endpoints->kind != NODE_LIST || endpoints->children.len == 0) {
        return read_endpoint(layer, map, endpoints, err);
    }
    list_each (endpoint, endpoints->children) {
        if (read_endpoint(layer, map, *endpoint, err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

int catalog_read_entry(struct agent *agent, const struct node *root, struct error *err)
{
    if (catalog_read_binding(&agent->layer, root, err) < 0 ||
        node_read_map(root, fields, agent, err) < 0) {
        return error_code(err);
    }
    const char *origin = arena_printf(agent->layer.arena, "agent %s", agent->name);
    list_each (rule, agent->layer.hosts) {
        rule->origin = origin;
    }
    list_each (key, agent->layer.keys) {
        key->origin = origin;
    }
    if (base_url_read(agent, root, err) < 0 || logins_read(agent, root, err) < 0) {
        return error_code(err);
    }
    if (!node_is_empty(node_get(root, "clouds")) && !login_key_is_foreign(root, "clouds")) {
        agent->clouds = node_get(root, "clouds");
        if (node_read_list(agent->clouds, node_read_later, NULL, err) < 0) {
            return error_code(err);
        }
    }
    if (node_has(root, "redirected_in") && !login_key_is_foreign(root, "redirected_in") &&
        read_pairs(node_get(root, "redirected_in"), read_redirecting_file, agent, err) < 0) {
        return error_code(err);
    }
    if (!node_is_empty(node_get(root, "headers")) && !login_key_is_foreign(root, "headers") &&
        read_headers(agent, node_get(root, "headers"), err) < 0) {
        return error_code(err);
    }
    return 0;
}
