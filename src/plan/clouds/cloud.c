/* Finds which of an entry's `clouds` is in use. Runs in the planner. A project's settings may
 * repeat what the person has chosen. Anything else needs the person's answer to the very words. */
#include "plan/clouds/readers.h"

#include "lib/base/text.h"
#include "lib/policy/parse.h"

#define TERMS_BYTES_MAX 800 /* what an error has room for */
#define NO_SAY "a file that a sandbox can write does not choose where your credential goes"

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

static int read_in_use(const struct cloud_settings *settings, struct error *err)
{
    const struct node *all = settings->search->agent->clouds;
    int r = 0;
    for (size_t i = 0; i < all->children.len && r == 0 && !settings->cloud->title; i++) {
        const struct node *entry = all->children.items[i];
        r = node_has(entry, "providers_in")
                ? cloud_read_provider(settings->search, entry, settings->cloud, err)
                : cloud_read_switched(settings, entry, err);
    }
    list_each (name, settings->overridden) {
        if (variables_get(&settings->cloud->consulted, *name)) {
            strings_add(settings->arena, &settings->cloud->overridden, *name);
        }
    }
    return r;
}

/* What the project has for these variables, as words for a shell. NULL if that cannot be shown
 * whole. */
static const char *spell(const struct cloud_settings *settings, const struct strings *names)
{
    struct arena *arena = settings->arena;
    struct strings words = {0};
    list_each (name, *names) {
        const char *value = variables_get(&settings->untrusted, *name);
        if (value) {
            strings_printf(arena, &words, "%s=%s", text_shell_word(arena, *name),
                           text_shell_word(arena, value));
        }
    }
    const char *text = strings_join(arena, &words, " ");
    return strlen(text) <= TERMS_BYTES_MAX && str_equal(text, text_escaped(arena, text)) ? text
                                                                                         : NULL;
}

/* `names` are those that only the person can set. */
static int ask_for_export(const struct cloud_settings *settings, const struct strings *names,
                          struct error *err)
{
    const char *words = spell(settings, names);
    error_fill(err, -EPERM, false, "%s sets %s, but " NO_SAY, settings->untrusted_file,
               strings_join(settings->arena, names, ", "));
    return words ? error_remedy(err, "if you agree, run `export %s`", words)
                 : error_remedy(err, "if you agree, export the same values");
}

/* Reads the cloud as the agent inside will, which goes by the project's settings. Gives the terms
 * that the person would have to accept for that. */
static int follow_project(struct cloud_settings *settings, const char **out_terms,
                          struct error *err)
{
    struct cloud *cloud = settings->cloud;
    struct arena *arena = settings->arena;
    struct strings differing = cloud_find_conflicts(arena, cloud, &settings->untrusted);
    cloud_clear(cloud);
    *cloud = (struct cloud){0};
    settings->follows_project = true;
    int r = read_in_use(settings, err);
    struct strings paths = cloud_find_conflicts(arena, cloud, &settings->untrusted);
    if (paths.len > 0) {
        return ask_for_export(settings, &paths, err);
    }
    if (r < 0) {
        error_prefix(err, "with %s", settings->untrusted_file);
        return r;
    }
    struct strings names = {0};
    list_each (variable, cloud->consulted) {
        strings_add(arena, &names, variable->name);
    }
    *out_terms = cloud->title ? spell(settings, &names) : NULL;
    return *out_terms ? 0 : ask_for_export(settings, &differing, err);
}

/* `out_terms` stays as it is if the project agrees with the person. */
static int read_with_terms(const struct cloud_search *search, struct cloud *cloud,
                           const char **out_terms, struct error *err)
{
    if (!search->agent->clouds) {
        return 0;
    }
    AUTO(cloud_settings_clear)
    struct cloud_settings settings = {search->context->arena, search, .cloud = cloud};
    cloud_settings_load(&settings);
    int r = read_in_use(&settings, err);
    /* Also after a failure, since what seems to be missing may be there. */
    if (cloud_find_conflicts(settings.arena, cloud, &settings.untrusted).len == 0) {
        return r;
    }
    if (follow_project(&settings, out_terms, err) < 0) {
        return error_code(err);
    }
    if (search->accepted && str_equal(search->accepted, *out_terms)) {
        return 0;
    }
    error_fill(err, -EPERM, false, "%s sets %s, but " NO_SAY, settings.untrusted_file, *out_terms);
    return error_remedy(err, "if you agree, run `ringfort setup --with cloud`");
}

int cloud_read(const struct cloud_search *search, struct cloud *cloud, struct error *err)
{
    return read_with_terms(search, cloud, &(const char *){NULL}, err);
}

const char *cloud_find_terms(const struct cloud_search *search)
{
    AUTO_CLOUD struct cloud cloud = {0};
    const char *terms = NULL;
    best_effort(search->agent->env_in &&
                read_with_terms(search, &cloud, &terms, &(struct error){0}));
    return terms;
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
