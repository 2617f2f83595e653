/* The person's variables, as the agent outside would have them: its settings outrank the
 * environment. Runs in the planner. The settings hold secrets, and a project's may hold anything.
 */
#include "plan/clouds/readers.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "plan/agents/settings.h"

#include <fnmatch.h>

#define UNTRUSTED_VARIABLES_MAX 1000

/* The agent takes numbers and booleans too. */
static const char *text_of(struct arena *arena, const json_t *value)
{
    return !value                  ? NULL
           : json_is_string(value) ? arena_strdup(arena, json_string_value(value))
           : json_is_null(value)   ? ""
                                   : json_format(arena, value, JSON_ENCODE_ANY);
}

static void add_untrusted(struct cloud_settings *settings, const json_t *all, const char *file)
{
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(all, "env"), name, value) {
        if (variables_get(&settings->untrusted, name)) {
            strings_printf(settings->arena, &settings->overridden, "%s", name);
        }
        if (settings->untrusted.len < UNTRUSTED_VARIABLES_MAX) {
            variables_set(settings->arena, &settings->untrusted,
                          arena_strdup(settings->arena, name), text_of(settings->arena, value));
        }
    }
    if (json_object_size(json_object_get(all, "env")) > 0) {
        settings->untrusted_file =
            settings->untrusted_file
                ? arena_printf(settings->arena, "%s or %s", settings->untrusted_file, file)
                : file;
    }
}

void cloud_settings_load(struct cloud_settings *settings)
{
    const struct cloud_search *search = settings->search;
    const struct agent *agent = search->agent;
    const char *home = search->context->places.home;
    AUTO_WIPED_BUF struct buf managed = {0};
    if (agent->managed_in && read_file(agent->managed_in, SETTINGS_BYTES_MAX, &managed) == 0) {
        settings->managed = settings_parse(agent->managed_in, buf_span(&managed));
    }
    if (!agent->env_in) {
        return;
    }
    const char *path = agent_host_path(agent, agent->env_in, home);
    settings->own_file = path;
    settings->own = settings_read(agent, agent->env_in, home);
    if (settings->own && path_leads_into(settings->arena, path, &search->writable)) {
        add_untrusted(settings, settings->own, path);
        json_decrefp(&settings->own);
    }
    AUTO_CLOSE int top_fd =
        search->project ? open_exact(search->project, O_PATH | O_DIRECTORY) : -EBADF;
    list_each (local, agent->local_settings) {
        AUTO_WIPED_BUF struct buf text = {0};
        if (top_fd >= 0 && str_equal(local->value, agent->env_in) &&
            read_file_beneath(top_fd, local->name, LOCAL_FILE_BYTES_MAX, &text) == 0) {
            AUTO_JSON json_t *all = settings_parse(local->name, buf_span(&text));
            add_untrusted(settings, all,
                          arena_printf(settings->arena, "the project's %s", local->name));
        }
    }
}

void cloud_settings_clear(struct cloud_settings *settings)
{
    json_decrefp(&settings->managed);
    json_decrefp(&settings->own);
}

static const char *variable_in(struct arena *arena, const json_t *all, const char *name)
{
    return text_of(arena, json_object_get(json_object_get(all, "env"), name));
}

const char *cloud_own_variable(const struct cloud_settings *settings, const char *name)
{
    struct arena *arena = settings->arena;
    const char *managed = variable_in(arena, settings->managed, name);
    if (managed) {
        return managed; /* inside too, nothing outranks it */
    }
    const char *exported = getenv(name);
    const char *untrusted = variables_get(&settings->untrusted, name);
    const char *value = variable_in(arena, settings->own, name);
    if (!value || (exported && untrusted && str_equal(exported, untrusted))) {
        value = arena_strdup(arena, exported ? exported : "");
    }
    variables_set(arena, &settings->cloud->consulted, name, value);
    return value;
}

const char *cloud_variable(const struct cloud_settings *settings, const char *name)
{
    const char *untrusted = variables_get(&settings->untrusted, name);
    if (!settings->follows_project || !untrusted ||
        variable_in(settings->arena, settings->managed, name)) {
        return cloud_own_variable(settings, name);
    }
    variables_set(settings->arena, &settings->cloud->consulted, name, untrusted);
    return untrusted;
}

struct strings cloud_variable_names(const struct cloud_settings *settings, const char *pattern)
{
    struct arena *arena = settings->arena;
    if (!strchr(pattern, '*')) {
        return strings_of(arena, WORDS(pattern));
    }
    struct strings all = {0};
    struct strings names = {0};
    json_t *const files[] = {settings->managed, settings->own};
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        json_t *env = json_object_get(files[i], "env");
        for (void *at = json_object_iter(env); at; at = json_object_iter_next(env, at)) {
            strings_add(arena, &all, arena_strdup(arena, json_object_iter_key(at)));
        }
    }
    list_each (variable, settings->untrusted) {
        strings_add(arena, &all, variable->name);
    }
    for (char **variable = environ; *variable; variable++) {
        strings_add(arena, &all, arena_strndup(arena, *variable, strcspn(*variable, "=")));
    }
    list_each (name, all) {
        if (fnmatch(pattern, *name, 0) == 0) {
            strings_add(arena, &names, *name);
        }
    }
    strings_sort(&names);
    return names;
}

const char *cloud_setting(const struct cloud_settings *settings, const char *name)
{
    const char *text = json_copy_text(settings->arena, settings->managed, name);
    text = text ? text : json_copy_text(settings->arena, settings->own, name);
    return text && *text ? text : NULL;
}

bool cloud_is_on(const char *value)
{
    for (const char *const *off = WORDS("", "0", "false", "no", "off"); *off; off++) {
        if (strcasecmp(value, *off) == 0) {
            return false;
        }
    }
    return true;
}
