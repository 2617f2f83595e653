/* Reads npm's and pip's configuration. Runs in the supervisor. npm's default registry is known
 * only to npm, so it is asked once, away from any project, and the answer is cached. */
#include "agents/registries.h"

#include "base/fs.h"
#include "base/json.h"
#include "base/path.h"
#include "base/process.h"
#include "policy/hostname.h"

#include <poll.h>
#include <signal.h>

#define CACHE_FILE "cache/npm.json"
#define NPM_TIMEOUT_MS 15000

/* A company's mirror is usually on its own network. */
static const char *const mirror_ranges[] = {
    "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8",
    "fc00::/7",   "::1",
};

static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static struct span unquote(struct span value)
{
    struct reader in = reader_of(value);
    struct span inner = value;
    best_effort((read_literal(&in, "\"") && read_until(&in, '"', &inner)) ||
                (read_literal(&in, "'") && read_until(&in, '\'', &inner)));
    return inner;
}

static bool is_key_byte(uint8_t c)
{
    return c != '=' && c != ':';
}

/* The last value of `key`, which may also be spelled with underscores, in an INI file. In a file
 * with sections, an indented line continues the value. */
static const char *ini_value(struct arena *arena, struct span text, const char *key)
{
    struct reader lines = reader_of(text);
    const char *value = NULL;
    bool counts = true;
    bool has_sections = false;
    bool continues = false;
    read_literal(&lines, "\xef\xbb\xbf");
    for (struct span raw; read_piece(&lines, '\n', &raw);) {
        struct reader line = reader_of(span_trim(raw));
        if (continues && reader_left(&line) > 0 && line.rest.data != raw.data) {
            value = arena_printf(arena, "%s %.*s", value, SPAN_ARGS(line.rest));
            continue;
        }
        continues = false;
        if (span_starts(line.rest, "[")) {
            has_sections = true;
            counts = span_is(line.rest, "[global]") || span_is(line.rest, "[install]");
        }
        char name[32];
        if (!counts || !span_copy(span_trim(read_while(&line, is_key_byte)), name, sizeof name) ||
            !read_skip(&line, 1)) {
            continue;
        }
        for (char *c = name; (c = strchr(c, '_'));) {
            *c = '-';
        }
        if (str_equal(name, key)) {
            value = arena_printf(arena, "%.*s", SPAN_ARGS(unquote(span_trim(line.rest))));
            continues = has_sections;
        }
    }
    return value;
}

/* These files hold tokens too, and init begins as a copy of our memory. */
static const char *ini_file_value(struct arena *arena, const char *path, const char *key)
{
    AUTO_BUF struct buf text = {0};
    const char *value =
        read_file(path, MIB, &text) < 0 ? NULL : ini_value(arena, buf_span(&text), key);
    if (text.memory) {
        explicit_bzero(text.memory, text.cap);
    }
    return value;
}

/* Returns the address without its credentials, or NULL if it is none that a rule can name. */
static const char *add_rule(struct policy *layer, const char *text, const char *origin, bool mirror)
{
    struct arena *arena = layer->arena;
    struct url url;
    struct span host;
    struct hostname name;
    if (!url_split(span_of(text), &url)) {
        return NULL;
    }
    uint16_t port = url.secure ? 443 : 80;
    if (!authority_split(url.authority, &host, &port) || !hostname_parse(host, &name) ||
        hostname_is_local(name.text)) {
        return NULL;
    }
    struct host_rule rule = {arena_strdup(arena, name.text), .access = ACCESS_READ_ONLY,
                             .origin = origin};
    list_add(arena, rule.ports, port);
    for (size_t i = 0; mirror && i < ARRAY_LEN(mirror_ranges); i++) {
        struct address_range range;
        if (address_parse_range(mirror_ranges[i], &range)) {
            list_add(arena, rule.addresses, range);
        }
    }
    list_add(arena, layer->hosts, rule);
    return arena_printf(arena, "http%s://%.*s%.*s", url.secure ? "s" : "", SPAN_ARGS(url.authority),
                        (int)strcspn(url.rest.data, "?# "), url.rest.data);
}

static void add_mirrors(struct policy *layer, const char *list, const char *origin,
                        const char *variable, const struct notifier *notifier)
{
    struct strings urls = strings_split(layer->arena, list ? list : "", " \t\n");
    struct strings kept = {0};
    list_each (url, urls) {
        const char *clean = add_rule(layer, *url, origin, true);
        if (clean) {
            strings_add(layer->arena, &kept, clean);
        } else {
            notify(notifier,
                   "the registry in %s is not reachable inside: it is not named by a host name",
                   origin);
        }
    }
    if (kept.len > 0) {
        variables_set(layer->arena, &layer->env_set, variable,
                      strings_join(layer->arena, &kept, " "));
    }
}

static void add_pip(struct policy *layer, const struct registry_search *search)
{
    static const char *const settings[][2] = {{"index-url", "PIP_INDEX_URL"},
                                              {"extra-index-url", "PIP_EXTRA_INDEX_URL"},
                                              {"trusted-host", "PIP_TRUSTED_HOST"}};
    struct arena *arena = layer->arena;
    const char *config_home = from_environment("XDG_CONFIG_HOME");
    const char *files[] = {
        "/etc/xdg/pip/pip.conf",
        "/etc/pip.conf",
        path_join(arena, search->home, ".pip/pip.conf"),
        path_join(arena, config_home ? config_home : path_join(arena, search->home, ".config"),
                  "pip/pip.conf"),
        from_environment("PIP_CONFIG_FILE"),
    };
    for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
        const char *value = from_environment(settings[i][1]);
        for (size_t k = ARRAY_LEN(files); !value && k-- > 0;) {
            value = files[k] ? ini_file_value(arena, files[k], settings[i][0]) : NULL;
        }
        if (str_equal(settings[i][0], "trusted-host")) {
            if (value) {
                variables_set(arena, &layer->env_set, settings[i][1], value);
            }
        } else {
            add_mirrors(layer, value, "pip's configuration", settings[i][1], search->notifier);
        }
    }
}

static void ask_npm(struct arena *arena, const char *npm, const struct registry_search *search,
                    struct buf *out)
{
    struct strings env = {0};
    strings_add(arena, &env, arena_printf(arena, "PATH=%s:/usr/bin:/bin", path_parent(arena, npm)));
    for (char **variable = environ; *variable; variable++) {
        if (str_starts(*variable, "HOME=") || strncasecmp(*variable, "npm_config_", 11) == 0) {
            strings_add(arena, &env, *variable);
        }
    }
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return;
    }
    AUTO_CLOSE int answer_fd = ends[0];
    int pid = process_spawn(&(struct process_spec){
        .path = npm,
        .argv = WORDS(npm, "config", "get", "registry", "globalconfig", "--logs-max=0",
                      "--no-update-notifier",
                      arena_printf(arena, "--cache=%s/cache/npm", search->state)),
        .env = env.items,
        .cwd = "/",
        .fds = {-1, ends[1], -1},
        .fd_count = 3,
    });
    close(ends[1]);
    if (pid > 0) {
        if (poll(&(struct pollfd){.fd = answer_fd, .events = POLLIN}, 1, NPM_TIMEOUT_MS) > 0) {
            best_effort(read_all(answer_fd, 64 * KIB, out));
        }
        kill(pid, SIGKILL);
        process_wait(pid);
    }
}

static const char *stamp_text(struct arena *arena, const char *npm, const char *global_file)
{
    struct stat program = {0};
    struct stat global = {0};
    stat(npm, &program);
    stat(global_file, &global);
    return arena_printf(arena, "%s %jd %jd.%ld", npm, (intmax_t)program.st_ctime,
                        (intmax_t)global.st_ctime, global.st_ctim.tv_nsec);
}

static json_t *npm_facts(struct arena *arena, const char *npm, const struct registry_search *search)
{
    json_t *facts = NULL;
    if (stored_load(search->state_fd, CACHE_FILE, &facts) == 0 &&
        str_equal(
            json_get_name(arena, json_object_get(facts, "stamp")),
            stamp_text(arena, npm, json_get_name(arena, json_object_get(facts, "globalconfig"))))) {
        return facts;
    }
    json_decref(facts);
    AUTO_BUF struct buf answer = {0};
    ask_npm(arena, npm, search, &answer);
    const char *global_file = ini_value(arena, buf_span(&answer), "globalconfig");
    const char *registry = ini_value(arena, buf_span(&answer), "registry");
    global_file = global_file ? global_file : "";
    facts = json_pack("{so so so}", "stamp", json_name(stamp_text(arena, npm, global_file)),
                      "globalconfig", json_name(global_file), "registry",
                      json_name(registry && !strchr(registry, '@') ? registry : ""));
    best_effort(stored_save(search->state_fd, CACHE_FILE, facts, false));
    return facts;
}

static void add_npm(struct policy *layer, const struct registry_search *search)
{
    struct arena *arena = layer->arena;
    const char *mirror = from_environment("npm_config_registry");
    mirror = mirror ? mirror : from_environment("NPM_CONFIG_REGISTRY");
    const char *user_file = from_environment("NPM_CONFIG_USERCONFIG");
    user_file = user_file ? user_file : path_join(arena, search->home, ".npmrc");
    mirror = mirror ? mirror : ini_file_value(arena, user_file, "registry");
    const char *npm =
        mirror ? NULL : process_find(arena, "npm", getenv("PATH"), search->distrusted);
    AUTO_JSON json_t *facts = npm ? npm_facts(arena, npm, search) : NULL;
    if (facts) {
        mirror = ini_file_value(arena, json_get_name(arena, json_object_get(facts, "globalconfig")),
                                "registry");
    }
    if (mirror) {
        add_mirrors(layer, mirror, "npm's configuration", "NPM_CONFIG_REGISTRY", search->notifier);
    } else {
        add_rule(layer, json_get_name(arena, json_object_get(facts, "registry")), "npm's default",
                 false);
    }
}

void registries_add(struct policy *layer, const struct registry_search *search)
{
    add_npm(layer, search);
    add_pip(layer, search);
}
