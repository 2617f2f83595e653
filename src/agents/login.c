/* Reads an entry's `logins`. Runs in the supervisor, on built-in data and the user's own files. */
#include "agents/login.h"

#include "agents/catalog.h"
#include "base/path.h"

struct login_parser {
    struct agent *agent;
    const struct node *root;
};

static int read_file_texts(struct arena *arena, const struct node *map, struct login_file *file,
                           struct error *err)
{
    for (size_t i = 0; i < map->children.len; i += 2) {
        const char *name = map->children.items[i]->text;
        const char *text;
        if (words_contain(WORDS("locks", "details"), name)) {
            continue;
        }
        if (node_read_text(map->children.items[i + 1], &text, err) < 0) {
            return error_code(err);
        }
        variables_set(arena, &file->fields, name, text);
    }
    return 0;
}

static int read_login_file(struct arena *arena, const struct node *map, struct login_file *file,
                           struct error *err)
{
    static const struct field fields[] = {
        {"path", node_read_later},
        {"remedy", node_read_later},
        {"token", node_read_later},
        {"refresh_token", node_read_later},
        {"id_token", node_read_later},
        {"expires_ms", node_read_later},
        {"token_url", node_read_later},
        {"refreshed_at", node_read_later},
        {"client_id", node_read_later},
        {"locks", node_read_later},
        {"write_lock", node_read_later},
        {"details", node_read_later},
        {0},
    };
    if (node_read_map(map, fields, NULL, err) < 0 || read_file_texts(arena, map, file, err) < 0 ||
        node_read_texts(arena, node_get(map, "locks"), &file->locks, err) < 0 ||
        policy_read_variables(arena, node_get(map, "details"), &file->details, err) < 0) {
        return error_code(err);
    }
    file->path = node_get(map, "path")->text;
    file->remedy = node_has(map, "remedy") ? node_get(map, "remedy")->text : "log in";
    if (!path_is_plain(file->path) || *file->path == '~' || !node_has(map, "token")) {
        return node_error(map, err,
                          "a login's file needs a \"path\" within the home, and \"token\"");
    }
    if (node_has(map, "refresh_token") &&
        (!str_starts(node_get(map, "token_url")->text, "https://") ||
         !node_has(map, "client_id"))) {
        return node_error(map, err, "a refresh needs an https \"token_url\", and \"client_id\"");
    }
    return 0;
}

/* A login that names no endpoint has the agent's. */
static int read_binding(const struct login_parser *parser, const struct node *map,
                        struct policy *layer, struct error *err)
{
    struct node whole = {NODE_MAP, map->file, map->line, map->column, .text = ""};
    static struct node endpoint = {NODE_SCALAR, "", .text = "endpoint"};
    list_each (child, map->children) {
        list_add(layer->arena, whole.children, *child);
    }
    if (!node_has(map, "endpoint")) {
        list_add(layer->arena, whole.children, &endpoint);
        list_add(layer->arena, whole.children, (struct node *)node_get(parser->root, "endpoint"));
    }
    if (catalog_read_binding(layer, &whole, err) < 0) {
        return error_code(err);
    }
    layer->hosts.items[0].origin = parser->agent->layer.keys.items[0].origin;
    layer->keys.items[0].origin = layer->hosts.items[0].origin;
    return 0;
}

static int read_login(void *target, const struct node *map, struct error *err)
{
    static const struct field fields[] = {
        {"name", node_read_later},       {"title", node_read_later},
        {"before_key", node_read_later}, {"endpoint", node_read_later},
        {"key", node_read_later},        {"args", node_read_later},
        {"file", node_read_later},       {0},
    };
    const struct login_parser *parser = target;
    struct agent *agent = parser->agent;
    struct arena *arena = agent->layer.arena;
    struct login login = {.layer.arena = arena};
    if (node_read_map(map, fields, NULL, err) < 0) {
        return error_code(err);
    }
    login.name = node_get(map, "name")->text;
    login.title = node_has(map, "title") ? node_get(map, "title")->text : login.name;
    bool taken = !*login.name || str_equal(login.name, LOGIN_KEY_NAME);
    list_each (earlier, agent->logins) {
        taken |= str_equal(earlier->name, login.name);
    }
    if (taken || agent->logins.len == LOGINS_MAX) {
        return node_error(map, err, "expected up to %zu logins, each with a \"name\" of its own",
                          LOGINS_MAX);
    }
    int before = node_has(map, "before_key")
                     ? node_read_choice(node_get(map, "before_key"), WORDS("false", "true"), err)
                     : 0;
    if (before < 0 || read_binding(parser, map, &login.layer, err) < 0 ||
        node_read_texts(arena, node_get(map, "args"), &login.args, err) < 0 ||
        (node_has(map, "file") &&
         read_login_file(arena, node_get(map, "file"), &login.file, err) < 0)) {
        return error_code(err);
    }
    login.before_key = before == 1;
    list_add(arena, agent->logins, login);
    return 0;
}

bool login_key_is_foreign(const struct node *root, const char *key)
{
    return node_has(root, key) && !str_equal(node_get(root, key)->file, root->file) &&
           str_equal(node_get(root, "endpoint")->file, root->file);
}

int logins_read(struct agent *agent, const struct node *root, struct error *err)
{
    return login_key_is_foreign(root, "logins")
               ? 0
               : node_read_list(node_get(root, "logins"), read_login,
                                &(struct login_parser){agent, root}, err);
}

struct agent logins_of_builtins(struct arena *arena)
{
    /* A unit test holds this to data/agents. */
    static const char *const files[][2] = {
        {".claude/.credentials.json", "CLAUDE_CONFIG_DIR"},
        {".codex/auth.json", "CODEX_HOME"},
    };
    struct agent all = {.layer.arena = arena};
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        struct moved_folder move = {.variable = files[i][1]};
        strings_add(arena, &move.names, path_parent(arena, files[i][0]));
        list_add(arena, all.moved_by, move);
        list_add(arena, all.logins, {.file.path = files[i][0]});
    }
    return all;
}

struct logins logins_in_order(const struct agent *agent)
{
    struct arena *arena = agent->layer.arena;
    struct logins order = {0};
    list_each (login, agent->logins) {
        if (login->before_key) {
            list_add(arena, order, *login);
        }
    }
    list_add(arena, order, {LOGIN_KEY_NAME, "your API key", .layer = agent->layer});
    list_each (login, agent->logins) {
        if (!login->before_key) {
            list_add(arena, order, *login);
        }
    }
    return order;
}

void login_adopt(struct agent *agent, const struct login *login)
{
    struct policy layer = {.arena = agent->layer.arena};
    list_add(layer.arena, layer.hosts, login->layer.hosts.items[0]);
    list_add(layer.arena, layer.keys, login->layer.keys.items[0]);
    for (size_t i = 1; i < agent->layer.hosts.len; i++) {
        list_add(layer.arena, layer.hosts, agent->layer.hosts.items[i]);
    }
    agent->layer = layer;
    strings_extend(layer.arena, &agent->args, login->args.items);
}

void logins_drop_rivals(const struct agent *agent, struct policy *policy)
{
    struct policy kept = {0};
    list_each (key, policy->keys) {
        if (key->hosts.len > 0 || !strings_contain(&agent->rivals, key->env)) {
            list_add(policy->arena, kept.keys, *key);
        }
    }
    policy->keys = kept.keys;
}
