/* Finds which of an entry's `clouds` is in use. Runs in the planner. A project's settings may
 * repeat what the person has chosen, and choose nothing. */
#include "plan/clouds/readers.h"

#include "lib/base/text.h"
#include "lib/policy/parse.h"

int cloud_add_endpoint(const struct cloud_search *search, struct cloud *cloud, const char *url,
                       const char *source, const struct strings *allow, struct error *err)
{
    struct arena *arena = search->context->arena;
    struct base_place place = {0};
    const char *problem = base_url_split(arena, url, &place);
    if (problem) {
        error_fill(err, -EINVAL, false, "%s %s", source, problem);
        return error_remedy(err, "write it like https://gateway.example.com/team");
    }
    struct host_rule rule = base_url_rule(arena, &place, cloud->title);
    list_each (line, *allow) {
        struct route route;
        problem = parse_route(
            arena, text_replace(arena, *line, " /", arena_printf(arena, " %s/", place.prefix)),
            &route);
        if (problem) {
            return error_set(err, -EINVAL, "cannot use the path of %s: %s", source, problem);
        }
        list_add(arena, rule.allow, route);
    }
    if (cloud->endpoints.len == CLOUD_ENDPOINTS_MAX) {
        error_fill(err, -E2BIG, false, "%s would be at more than %zu endpoints", cloud->title,
                   CLOUD_ENDPOINTS_MAX);
        return error_remedy(err, "name fewer regions");
    }
    list_add(arena, cloud->endpoints, {place, .rule = rule});
    return 0;
}

static const char *meaning_of(const char *value)
{
    return !cloud_is_on(value)                                        ? ""
           : words_contain(WORDS("true", "True", "yes", "on"), value) ? "1"
                                                                      : value;
}

struct strings cloud_find_conflicts(struct arena *arena, const struct cloud *cloud,
                                    const struct variables *other)
{
    struct strings names = {0};
    list_each (variable, cloud->consulted) {
        const char *value = variables_get(other, variable->name);
        if (value && !str_equal(meaning_of(value), meaning_of(variable->value))) {
            strings_add(arena, &names, variable->name);
        }
    }
    return names;
}

/* Inside, the agent would go by them, and so elsewhere than the credential. */
static int refuse_untrusted(const struct cloud_settings *settings, struct error *err)
{
    struct strings names =
        cloud_find_conflicts(settings->arena, settings->cloud, &settings->untrusted);
    if (names.len == 0) {
        return 0;
    }
    error_fill(err, -EPERM, false,
               "%s sets %s, but a file that a sandbox can write does not choose where your "
               "credential goes",
               settings->untrusted_file, strings_join(settings->arena, &names, ", "));
    return error_remedy(err, "if you agree, export %s with the same value",
                        names.len == 1 ? "it" : "each");
}

int cloud_read(const struct cloud_search *search, struct cloud *cloud, struct error *err)
{
    const struct node *all = search->agent->clouds;
    if (!all) {
        return 0;
    }
    AUTO(cloud_settings_clear)
    struct cloud_settings settings = {search->context->arena, search, .cloud = cloud};
    cloud_settings_load(&settings);
    int r = 0;
    for (size_t i = 0; i < all->children.len && r == 0 && !cloud->title; i++) {
        const struct node *entry = all->children.items[i];
        r = node_has(entry, "providers_in") ? cloud_read_provider(search, entry, cloud, err)
                                            : cloud_read_switched(&settings, entry, err);
    }
    /* First, since what seems to be missing may be there. */
    return refuse_untrusted(&settings, err) < 0 ? error_code(err) : r;
}

void cloud_clear(struct cloud *cloud)
{
    json_decrefp(&cloud->values);
    secret_wipe(&cloud->headers);
}

const char *cloud_find_title(const struct context *context, const struct agent *agent)
{
    AUTO_CLOUD struct cloud cloud = {0};
    best_effort(
        cloud_read(&(struct cloud_search){context, .agent = agent}, &cloud, &(struct error){0}));
    return cloud.title;
}
