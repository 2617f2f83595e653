/* Reads an item of `clouds` that a variable switches on. Runs in the planner. The person's values
 * become parts of host names and routes, so each is checked first. */
#include "plan/clouds/readers.h"

#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/policy/parse.h"

#include <ctype.h>
#include <fnmatch.h>

#define VALUE_BYTES_MAX 128

struct switched_cloud {
    const struct cloud_settings *settings;
    struct arena *arena;
    struct cloud *cloud;
    const struct node *entry;
    const char *region; /* takes the place of the value of that name, unless it is NULL */
};

/* One word counts as a list of one. */
static struct strings words_at(struct arena *arena, const struct node *map, const char *key)
{
    const struct node *node = node_get(map, key);
    struct strings words = strings_of(arena, WORDS(*node->text ? node->text : NULL));
    list_each (child, node->children) {
        strings_add(arena, &words, (*child)->text);
    }
    return words;
}

static const char *text_at(const struct node *map, const char *key, const char *fallback)
{
    return *node_get(map, key)->text ? node_get(map, key)->text : fallback;
}

static int check_fields(const struct switched_cloud *in, const struct node *map, const char *known,
                        struct error *err)
{
    struct strings names = strings_split(in->arena, known, " ");
    LIST_OF(struct field) fields = {0};
    list_each (name, names) {
        list_add(in->arena, fields, {*name, node_read_later});
    }
    return node_read_map(map, fields.items, NULL, err);
}

static bool any_is_on(const struct switched_cloud *in, const struct node *map, const char *key)
{
    struct strings names = words_at(in->arena, map, key);
    bool on = false;
    list_each (name, names) {
        on |= cloud_is_on(cloud_variable(in->settings, *name));
    }
    return on;
}

static bool applies(const struct switched_cloud *in, const struct node *map)
{
    return (!node_has(map, "if") || any_is_on(in, map, "if")) && !any_is_on(in, map, "unless");
}

static int check_value(const struct switched_cloud *in, const char *name, const char *source,
                       const char *value, struct error *err)
{
    const char *also = node_get(node_get(node_get(in->entry, "values"), name), "also")->text;
    bool valid = isalnum((uint8_t)*value) && strlen(value) <= VALUE_BYTES_MAX;
    for (const char *c = value; *c; c++) {
        valid &= isalnum((uint8_t)*c) || *c == '-' || strchr(also, *c);
    }
    if (valid) {
        return 0;
    }
    error_fill(err, -EINVAL, false, "%s is not the name of a %s",
               strchr(source, ':') ? arena_printf(in->arena, "the %s in your login's file", name)
                                   : source,
               name);
    return error_remedy(err, "a name has up to %d letters, digits and \"-%s\"", VALUE_BYTES_MAX,
                        also);
}

/* Gives "" for an optional value that is not set. */
static int find_value(const struct switched_cloud *in, const char *name, const char **out_value,
                      struct error *err)
{
    const struct node *way = node_get(node_get(in->entry, "values"), name);
    struct strings sources = words_at(in->arena, way, "from");
    if (check_fields(in, way, "from default more also", err) < 0) {
        return error_code(err);
    }
    list_each (source, sources) {
        *out_value = strchr(*source, ':') ? cloud_login_detail(in->settings, *source)
                                          : cloud_variable(in->settings, *source);
        if (**out_value) {
            return check_value(in, name, *source, *out_value, err);
        }
    }
    *out_value = node_get(way, "default")->text;
    if (node_has(way, "default")) {
        return 0;
    }
    error_fill(err, -ENOENT, false, "%s needs a %s, and none is set", in->cloud->title, name);
    return error_remedy(err, "export %s", sources.len > 0 ? sources.items[0] : "it");
}

/* Puts each of `values` in the place of its {name}. Gives NULL if one of those is not set. */
static int expand(const struct switched_cloud *in, const char *text, const char **out_text,
                  struct error *err)
{
    const struct node *values = node_get(in->entry, "values");
    for (size_t i = 0; text && i + 1 < values->children.len; i += 2) {
        const char *name = values->children.items[i]->text;
        const char *mark = arena_printf(in->arena, "{%s}", name);
        const char *value = str_equal(name, "region") ? in->region : NULL;
        if (!strstr(text, mark)) {
            continue;
        }
        if (!value && find_value(in, name, &value, err) < 0) {
            return error_code(err);
        }
        text = *value ? text_replace(in->arena, text, mark, value) : NULL;
    }
    *out_text = text;
    return 0;
}

static int expand_list(const struct switched_cloud *in, const struct node *map, const char *key,
                       struct strings *out_words, struct error *err)
{
    struct strings words = words_at(in->arena, map, key);
    list_each (word, words) {
        const char *text;
        if (expand(in, *word, &text, err) < 0) {
            return error_code(err);
        }
        strings_extend(in->arena, out_words, WORDS(text));
    }
    return 0;
}

static int expand_map(const struct switched_cloud *in, const struct node *map,
                      struct variables *out_pairs, struct error *err)
{
    for (size_t i = 0; i + 1 < map->children.len; i += 2) {
        const char *text;
        if (expand(in, map->children.items[i + 1]->text, &text, err) < 0) {
            return error_code(err);
        }
        if (text) {
            variables_set(in->arena, out_pairs, map->children.items[i]->text, text);
        }
    }
    return 0;
}

/* The region in use, and those that single models have. Just "" for a cloud without regions. */
static int find_regions(const struct switched_cloud *in, struct strings *out_regions,
                        struct error *err)
{
    const struct node *way = node_get(node_get(in->entry, "values"), "region");
    struct strings patterns = words_at(in->arena, way, "more");
    const char *region = "";
    if (!node_is_empty(way) && find_value(in, "region", &region, err) < 0) {
        return error_code(err);
    }
    strings_add(in->arena, out_regions, region);
    list_each (pattern, patterns) {
        struct strings names = cloud_variable_names(in->settings, *pattern);
        list_each (name, names) {
            region = cloud_variable(in->settings, *name);
            if (*region && check_value(in, "region", *name, region, err) < 0) {
                return error_code(err);
            }
            if (*region && !strings_contain(out_regions, region)) {
                strings_add(in->arena, out_regions, region);
            }
            if (*region) {
                variables_set(in->arena, &in->cloud->env, *name, region);
            }
        }
    }
    return 0;
}

/* `url` is one, or a map from patterns for regions. */
static const char *usual_url(const struct node *url, const char *region)
{
    for (size_t i = 0; i + 1 < url->children.len; i += 2) {
        if (fnmatch(url->children.items[i]->text, region, 0) == 0) {
            return url->children.items[i + 1]->text;
        }
    }
    return url->text;
}

static int read_endpoint(void *target, const struct node *map, struct error *err)
{
    const struct switched_cloud *in = target;
    struct cloud *cloud = in->cloud;
    if (check_fields(in, map, "if unless url moved_by allow service", err) < 0) {
        return error_code(err);
    }
    if (!applies(in, map)) {
        return 0;
    }
    const char *variable = text_at(map, "moved_by", NULL);
    const char *url = variable ? cloud_variable(in->settings, variable) : "";
    bool moved = *url;
    struct strings allow = {0};
    if ((!moved && expand(in, usual_url(node_get(map, "url"), in->region), &url, err) < 0) ||
        expand_list(in, map, "allow", &allow, err) < 0 ||
        cloud_add_endpoint(in->settings->search, cloud, url ? url : "",
                           moved ? variable
                                 : arena_printf(in->arena, "the URL of %s", cloud->title),
                           &allow, err) < 0) {
        return error_code(err);
    }
    struct cloud_endpoint *added = &cloud->endpoints.items[cloud->endpoints.len - 1];
    added->service = text_at(map, "service", NULL);
    added->region = in->region;
    if (moved) {
        variables_set(in->arena, &cloud->env, variable, added->place.url);
    }
    return 0;
}

static int read_key(void *target, const struct node *map, struct error *err)
{
    const struct switched_cloud *in = target;
    if (check_fields(in, map, "if unless env header placeholder sign command command_in lifetime",
                     err) < 0 ||
        check_variable_name(node_get(map, "env"), err) < 0) {
        return error_code(err);
    }
    const char *env = node_get(map, "env")->text;
    const char *line = cloud_setting(in->settings, node_get(map, "command_in")->text);
    struct key_binding key = {env, text_at(map, "placeholder", usual_placeholder(in->arena, env)),
                              text_at(map, "header", "Authorization"),
                              .signs = node_has(map, "sign"), .origin = in->cloud->title};
    if (!applies(in, map) || (node_has(map, "command_in") && !line)) {
        return 0;
    }
    if (node_has(map, "lifetime") &&
        !text_to_duration(node_get(map, "lifetime")->text, &key.lifetime_ms)) {
        return node_error(map, err, "expected a lifetime such as 30m");
    }
    if (line) {
        key.command = strings_of(in->arena, WORDS("/bin/sh", "-c", line));
    } else if (expand_list(in, map, "command", &key.command, err) < 0) {
        return error_code(err);
    }
    list_add(in->arena, in->cloud->keys, {key, .optional = !key.signs && key.command.len == 0});
    return 0;
}

static void pass_variables(const struct switched_cloud *in, const char *key)
{
    struct strings names = words_at(in->arena, in->entry, key);
    list_each (name, names) {
        const char *value = cloud_variable(in->settings, *name);
        if (*value) {
            variables_set(in->arena, &in->cloud->env, *name, value);
        }
    }
}

static int read_tool(const struct switched_cloud *in, const struct node *map, struct error *err)
{
    struct cloud_tool *tool = &in->cloud->tool;
    const struct node *files = node_get(map, "files");
    if (check_fields(in, map, "env files sets home header check refresh_in remedy", err) < 0 ||
        expand_map(in, node_get(map, "sets"), &tool->inside, err) < 0 ||
        expand_map(in, node_get(map, "home"), &tool->home, err) < 0 ||
        expand(in, text_at(map, "header", NULL), &tool->header, err) < 0 ||
        expand_list(in, map, "check", &tool->check, err) < 0) {
        return error_code(err);
    }
    struct strings names = words_at(in->arena, map, "env");
    list_each (name, names) {
        variables_set(in->arena, &tool->env, *name, cloud_variable(in->settings, *name));
    }
    /* After those, so that `consulted` ends with the person's own word on each file. */
    for (size_t i = 0; i + 1 < files->children.len; i += 2) {
        const char *variable = files->children.items[i + 1]->text;
        const char *path = cloud_locate(in->settings, variable, files->children.items[i]->text);
        const char *given = variables_get(&tool->env, variable);
        strings_add(in->arena, &tool->files, path);
        if (given && *given) {
            variables_set(in->arena, &tool->env, variable, path); /* the tool starts in "/" */
        }
    }
    tool->refresh = cloud_setting(in->settings, node_get(map, "refresh_in")->text);
    tool->remedy = text_at(map, "remedy", NULL);
    return 0;
}

int cloud_read_switched(const struct cloud_settings *settings, const struct node *entry,
                        struct error *err)
{
    struct cloud *cloud = settings->cloud;
    struct switched_cloud in = {settings, settings->arena, cloud, .entry = entry};
    if (check_fields(&in, entry, "title if values pass sets endpoints keys tool", err) < 0) {
        return error_code(err);
    }
    if (!any_is_on(&in, entry, "if")) {
        return 0;
    }
    cloud->title = text_at(entry, "title", "your cloud");
    cloud->takes_one_key = true;
    cloud->values = json_object();
    json_object_update(cloud->values, json_object_get(settings->own, "env"));
    json_object_update(cloud->values, json_object_get(settings->managed, "env"));
    if (settings->own) {
        strings_add(in.arena, &cloud->files, path_real(in.arena, settings->own_file));
    }
    pass_variables(&in, "if");
    pass_variables(&in, "pass");
    struct strings regions = {0};
    if (find_regions(&in, &regions, err) < 0 ||
        expand_map(&in, node_get(entry, "sets"), &cloud->env, err) < 0 ||
        node_read_list(node_get(entry, "keys"), read_key, &in, err) < 0 ||
        read_tool(&in, node_get(entry, "tool"), err) < 0) {
        return error_code(err);
    }
    list_each (region, regions) {
        in.region = *region;
        if (node_read_list(node_get(entry, "endpoints"), read_endpoint, &in, err) < 0) {
            return error_code(err);
        }
    }
    /* A project may repeat a default, too. */
    list_each (variable, cloud->consulted) {
        const char *inside = variables_get(&cloud->env, variable->name);
        variable->value = *variable->value || !inside ? variable->value : inside;
    }
    return cloud->endpoints.len > 0 ? 0 : node_error(entry, err, "a cloud needs \"endpoints\"");
}
