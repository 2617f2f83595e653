/* Finds a company's CA where tools are told of it. Runs in the CLI. Only the person's variables and
 * the files of their home count, never a project's. Those files hold tokens too, so they are wiped,
 * and nothing but the path is copied. */
#include "plan/host/tool_roots.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "proto/authority.h"

#define SETTINGS_BYTES_MAX MIB

static const char *const variables[] = {
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "npm_config_cafile",
    "NPM_CONFIG_CAFILE",
    "YARN_HTTPS_CA_FILE_PATH",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "NIX_SSL_CERT_FILE",
    "CONDA_SSL_VERIFY",
    "BUNDLE_SSL_CA_CERT",
    "HTTPLIB2_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "HEX_CACERTS_PATH",
};

/* A setting for one host, such as git's http.URL.sslCAInfo, would here come to hold for all. */
static const struct root_setting {
    const char *file;
    const char *section; /* NULL in JSON, where the key may stand anywhere */
    const char *key;
} settings[] = {
    {".claude/settings.json", NULL, "\"NODE_EXTRA_CA_CERTS\""},
    {".npmrc", "", "cafile"},
    {".yarnrc", "", "cafile"},
    {".yarnrc.yml", "", "httpsCaFilePath"},
    {".curlrc", "", "cacert"},
    {".condarc", "", "ssl_verify"},
    {".gitconfig", "[http]", "sslCAInfo"},
    {".config/git/config", "[http]", "sslCAInfo"},
    {".config/pip/pip.conf", "[global]", "cert"},
    {".pip/pip.conf", "[global]", "cert"},
    {".cargo/config.toml", "[http]", "cainfo"},
};

static bool is_separator(uint8_t c)
{
    return is_space_or_tab(c) || c == '=' || c == ':';
}

static struct span read_value(struct reader in)
{
    read_while(&in, is_separator);
    struct span value = in.rest;
    if (read_literal(&in, "\"")) {
        best_effort(read_until(&in, '"', &value));
    } else if (read_literal(&in, "'")) {
        best_effort(read_until(&in, '\'', &value));
    } else {
        best_effort(read_until_text(&in, span_of(" #"), &value));
    }
    return span_trim(value);
}

/* The last value, or an empty one. Outside a section, an indented key belongs to another. */
static struct span find_value(struct span text, const struct root_setting *setting)
{
    struct span value = span_of("");
    struct span section = span_of("");
    struct reader lines = reader_of(text);
    if (!setting->section) {
        return read_until_text(&lines, span_of(setting->key), &section) ? read_value(lines) : value;
    }
    for (struct span line; read_piece(&lines, '\n', &line);) {
        section = span_starts(span_trim(line), "[") ? span_trim(line) : section;
        struct reader in = reader_of(section.len > 0 ? span_trim(line) : line);
        read_literal(&in, "--");
        if (span_is_nocase(section, setting->section) &&
            span_is_nocase(read_while(&in, is_portable_byte), setting->key)) {
            value = read_value(in);
        }
    }
    return value;
}

/* The tools themselves go on without a file that is missing, or fail alone. */
static void add_path(struct arena *arena, struct strings *paths, const char *path)
{
    if (!strchr(path, '\n') && access(path, R_OK) == 0 && !strings_contain(paths, path)) {
        strings_add(arena, paths, path);
    }
}

static void add_setting(struct arena *arena, struct strings *paths, const char *home,
                        const struct root_setting *setting)
{
    AUTO_WIPED_BUF struct buf text = {0};
    if (read_file(path_join(arena, home, setting->file), SETTINGS_BYTES_MAX, &text) < 0) {
        return;
    }
    struct reader value = reader_of(find_value(buf_span(&text), setting));
    bool in_home = read_literal(&value, "~/");
    if (in_home || span_starts(value.rest, "/")) {
        const char *path = arena_strndup(arena, value.rest.data, value.rest.len);
        add_path(arena, paths, path_clean(arena, home, path));
    }
}

static void set_variable(struct arena *arena, const char *name, const char *separator,
                         const struct strings *paths)
{
    if (paths->len > 0) {
        setenv(name, strings_join(arena, paths, separator), 1);
    } else {
        unsetenv(name);
    }
}

void tool_roots_export(struct arena *arena)
{
    struct strings paths = {0};
    for (size_t i = 0; i < ARRAY_LEN(variables); i++) {
        const char *value = getenv(variables[i]);
        /* conda's may be a word, which must not come to name a file of the project's. */
        if (value && (strchr(value, '/') || strchr(value, '.'))) {
            add_path(arena, &paths, path_absolute(arena, value));
        }
    }
    const char *home = getenv("HOME");
    for (size_t i = 0; home && *home == '/' && i < ARRAY_LEN(settings); i++) {
        add_setting(arena, &paths, home, &settings[i]);
    }
    set_variable(arena, TOOL_ROOTS_VARIABLE, "\n", &paths);
}

/* A folder of roots holds mostly links. The system's has hundreds, and is not the person's to link
 * from, so another's folder is not searched. */
static bool is_changeable(const char *path, const struct strings *distrusted)
{
    AUTO_ARENA struct arena arena = {0};
    struct stat st;
    bool found = path_leads_into(&arena, path, distrusted);
    if (!found && stat(path, &st) == 0 && S_ISDIR(st.st_mode) && st.st_uid == geteuid()) {
        struct dir_listing listing =
            dir_list(&arena, open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        list_each (entry, listing) {
            found =
                found || path_leads_into(&arena, path_join(&arena, path, entry->name), distrusted);
        }
    }
    return found;
}

/* With an empty separator, the variable holds one path. */
static void withdraw(struct arena *arena, const char *name, const char *separator,
                     const struct strings *distrusted, const struct notifier *notifier)
{
    struct strings named = strings_split(arena, getenv(name) ?: "", separator);
    struct strings kept = {0};
    list_each (path, named) {
        if (is_changeable(*path, distrusted)) {
            notify(notifier,
                   "not trusting the certificates in %s, which a sandbox or the project could "
                   "change; if you need them, name a copy that lies elsewhere",
                   *path);
        } else {
            strings_add(arena, &kept, *path);
        }
    }
    set_variable(arena, name, separator, &kept);
}

void tool_roots_withdraw(struct arena *arena, const struct strings *distrusted,
                         const struct notifier *notifier)
{
    withdraw(arena, TOOL_ROOTS_VARIABLE, "\n", distrusted, notifier);
    withdraw(arena, "SSL_CERT_FILE", "", distrusted, notifier);
    withdraw(arena, "SSL_CERT_DIR", ":", distrusted, notifier);
}
