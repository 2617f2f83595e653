/* npm's registry and those of its scopes. The built-in one is known only to npm, so it is asked
 * once, and the answer is cached. See finder.h. */
#include "agents/managers/finder.h"

#include "base/fs.h"
#include "base/json.h"
#include "base/process.h"

#define CACHE_FILE "cache/npm.json"

static const char *stamp_text(struct arena *arena, const char *npm, const char *global_file)
{
    struct stat program = {0};
    struct stat global = {0};
    stat(npm, &program);
    stat(global_file, &global);
    return arena_printf(arena, "%s %jd %jd.%ld", npm, (intmax_t)program.st_ctime,
                        (intmax_t)global.st_ctime, global.st_ctim.tv_nsec);
}

static json_t *npm_facts(const struct finder *finder, const char *npm)
{
    struct arena *arena = finder->arena;
    const struct registry_search *search = finder->search;
    json_t *facts = NULL;
    if (stored_load(search->state_fd, CACHE_FILE, &facts) == 0 &&
        str_equal(
            json_get_name(arena, json_object_get(facts, "stamp")),
            stamp_text(arena, npm, json_get_name(arena, json_object_get(facts, "globalconfig"))))) {
        return facts;
    }
    json_decref(facts);
    AUTO_WIPED_BUF struct buf answer = {0};
    /* Without the user's file, which may be one that config_load has refused. */
    finder_ask(finder,
               WORDS(npm, "config", "get", "registry", "globalconfig", "--logs-max=0",
                     "--no-update-notifier",
                     arena_printf(arena, "--userconfig=%s/cache/npm/none", search->state),
                     arena_printf(arena, "--cache=%s/cache/npm", search->state)),
               "npm_config_", WORDS(arena_printf(arena, "HOME=%s", search->home)), &answer);
    const char *global_file = config_ini_value(arena, buf_span(&answer), "globalconfig");
    const char *registry = config_ini_value(arena, buf_span(&answer), "registry");
    global_file = global_file ? global_file : "";
    facts = json_pack("{so so so}", "stamp", json_name(stamp_text(arena, npm, global_file)),
                      "globalconfig", json_name(global_file), "registry",
                      json_name(registry ? registry : ""));
    best_effort(stored_save(search->state_fd, CACHE_FILE, facts, false));
    return facts;
}

/* In a file, since a shell would drop a variable named npm_config_@scope:registry. */
static void add_scopes(struct finder *finder, struct span text, struct buf *npmrc)
{
    struct reader lines = reader_of(text);
    for (struct span raw, key; read_piece(&lines, '\n', &raw);) {
        struct reader line = reader_of(span_trim(raw));
        if (!span_starts(line.rest, "@") || !read_until(&line, '=', &key)) {
            continue;
        }
        const char *name = config_copy(finder->arena, span_trim(key));
        const char *url =
            str_ends(name, ":registry")
                ? finder_add(finder,
                             config_copy(finder->arena, config_unquote(span_trim(line.rest))),
                             REGISTRY_CONFIGURED)
                : NULL;
        if (url) {
            buf_printf(npmrc, "%s=%s\n", name, url);
        }
    }
}

void npm_find(struct finder *finder)
{
    struct arena *arena = finder->arena;
    AUTO_WIPED_BUF struct buf user_text = {0};
    AUTO_WIPED_BUF struct buf global_text = {0};
    struct span user =
        config_load(finder, config_path(finder, "NPM_CONFIG_USERCONFIG", ".npmrc", ""), &user_text);
    const char *mirror = config_variable(arena, "npm_config_registry");
    mirror = mirror ? mirror : config_variable(arena, "NPM_CONFIG_REGISTRY");
    mirror = mirror ? mirror : config_ini_value(arena, user, "registry");
    const char *npm =
        mirror ? NULL : process_find(arena, "npm", getenv("PATH"), finder->search->distrusted);
    AUTO_JSON json_t *facts = npm ? npm_facts(finder, npm) : NULL;
    const char *built_in = json_get_name(arena, json_object_get(facts, "registry"));
    struct span global = config_load(
        finder, json_get_name(arena, json_object_get(facts, "globalconfig")), &global_text);
    mirror = mirror ? mirror : config_ini_value(arena, global, "registry");
    if (mirror) {
        finder_set(finder, "NPM_CONFIG_REGISTRY", finder_add(finder, mirror, REGISTRY_CONFIGURED));
    } else if (*built_in && global.len == global_text.len) {
        /* Not if the global file was refused: npm's answer may have come from there. */
        finder_add(finder, built_in, REGISTRY_BUILT_IN);
    }
    AUTO_BUF struct buf npmrc = {0};
    add_scopes(finder, global, &npmrc);
    add_scopes(finder, user, &npmrc);
    finder_write(finder, ".npmrc", &npmrc);
}
