/* Reads catalog entries. Runs in the supervisor, on built-in data. */
#include "agents/catalog.h"

#include "base/builtin.h"
#include "policy/hostname.h"

#define FOLDER "agents/"
#define SUFFIX ".yaml"

struct strings catalog_names(struct arena *arena)
{
    struct strings names = {0};
    for (const struct builtin_file *file = builtin_files; file->name; file++) {
        if (str_starts(file->name, FOLDER)) {
            strings_add(arena, &names,
                        arena_strndup(arena, file->name + strlen(FOLDER),
                                      strlen(file->name) - strlen(FOLDER SUFFIX)));
        }
    }
    return names;
}

static int read_binding(struct agent *agent, const struct node *root, struct error *err)
{
    static const struct field fields[] = {
        {"env", node_read_later},
        {"header", node_read_later},
        {"placeholder", node_read_later},
        {0},
    };
    const struct node *node = node_get(root, "key");
    struct key_binding key = {.names_paths = true};
    if (node_read_map(node, fields, NULL, err) < 0 ||
        node_read_text(node_get(node, "env"), &key.env, err) < 0 ||
        node_read_text(node_get(node, "header"), &key.header, err) < 0 ||
        node_read_text(node_get(node, "placeholder"), &key.placeholder, err) < 0 ||
        policy_read_host(&agent->layer, node_get(root, "endpoint"), err) < 0) {
        return error_code(err);
    }
    const struct host_rule *endpoint = &agent->layer.hosts.items[agent->layer.hosts.len - 1];
    list_add(agent->layer.arena, key.hosts, {endpoint->host, HTTPS_PORT});
    key.paths = endpoint->allow;
    key.origin = arena_printf(agent->layer.arena, "agent %s", agent->name);
    list_add(agent->layer.arena, agent->layer.keys, key);
    return 0;
}

int catalog_load(struct arena *arena, const char *name, struct agent *out_agent, struct error *err)
{
    static const struct field fields[] = {
        {"version", node_read_version},
        {"title", node_read_later},
        {"command", node_read_later},
        {"install", node_read_later},
        {"tested", node_read_later},
        {"args", node_read_later},
        {"env", node_read_later},
        {"endpoint", node_read_later},
        {"key", node_read_later},
        {"redirected_by", node_read_later},
        {"hosts", node_read_later},
        {"home", node_read_later},
        {0},
    };
    const char *file = arena_printf(arena, FOLDER "%s" SUFFIX, name);
    struct span text = builtin_file(file);
    if (!text.data) {
        struct strings names = catalog_names(arena);
        error_fill(err, -ENOENT, false, "there is no agent named %s", name);
        return error_remedy(err, "the agents are: %s", strings_join(arena, &names, ", "));
    }
    struct agent agent = {.name = name, .layer.arena = arena};
    const struct node *root;
    if (document_parse(arena, file, text, &root, err) < 0 ||
        node_read_map(root, fields, NULL, err) < 0 ||
        node_read_text(node_get(root, "title"), &agent.title, err) < 0 ||
        node_read_text(node_get(root, "command"), &agent.command, err) < 0 ||
        node_read_text(node_get(root, "install"), &agent.install, err) < 0 ||
        node_read_text(node_get(root, "tested"), &agent.tested, err) < 0 ||
        node_read_texts(arena, node_get(root, "args"), &agent.args, err) < 0 ||
        node_read_texts(arena, node_get(root, "redirected_by"), &agent.redirected_by, err) < 0 ||
        policy_read_variables(arena, node_get(root, "env"), &agent.env, err) < 0 ||
        read_binding(&agent, root, err) < 0 ||
        node_read_list(node_get(root, "hosts"), policy_read_host, &agent.layer, err) < 0) {
        return error_code(err);
    }
    const struct node *home = node_get(root, "home");
    for (size_t i = 0; i + 1 < home->children.len; i += 2) {
        variables_set(arena, &agent.home, home->children.items[i]->text,
                      home->children.items[i + 1]->text);
    }
    list_each (rule, agent.layer.hosts) {
        rule->origin = arena_printf(arena, "agent %s", name);
    }
    *out_agent = agent;
    return 0;
}

static bool names_endpoint(const char *value, const char *host)
{
    struct url url;
    return url_split(span_of(value), &url) && url.secure && span_is(url.authority, host) &&
           (url.rest.len == 0 || span_is(url.rest, "/"));
}

static bool leads_elsewhere(const char *value, const char *host)
{
    return value && *value && !str_equal(value, "0") && !names_endpoint(value, host);
}

int agent_check_endpoint(const struct agent *agent, const struct variables *from_files,
                         struct error *err)
{
    const char *host = agent->layer.keys.items[0].hosts.items[0].host;
    list_each (name, agent->redirected_by) {
        bool in_file = leads_elsewhere(variables_get(from_files, *name), host);
        if (in_file || leads_elsewhere(getenv(*name), host)) {
            error_fill(err, -ENOTSUP, false,
                       "%s is set%s, but this version of ringfort sends the key only to %s", *name,
                       in_file ? " by --env-file" : "", host);
            return error_remedy(err, "unset it, if the key is one for that host");
        }
    }
    return 0;
}
