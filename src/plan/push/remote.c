/* Reads the addresses of the project's remotes. Runs in the planner. The repository's settings came
 * with the project, so they are distrusted, and no git is run on them. */
#include "plan/push/remote.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/policy/hostname.h"

#define CONFIG_BYTES_MAX (4 * MIB)
#define URL_BYTES_MAX 200
#define HEAD_BYTES_MAX 1000
#define REMOTES_MAX 1000

struct remote_settings {
    struct variables urls; /* by the remote's name */
    const char *push_default;
};

static struct remote_settings read_settings(struct arena *arena, struct span config)
{
    struct remote_settings settings = {0};
    const char *name = NULL; /* "" in the section that is about all remotes */
    struct reader lines = reader_of(config);
    for (struct span line, found; read_piece(&lines, '\n', &line);) {
        struct reader in = reader_of(span_trim(line));
        if (read_literal(&in, "[")) {
            name = read_literal(&in, "remote]") ? ""
                   : read_literal(&in, "remote \"") && read_until(&in, '"', &found)
                       ? arena_strndup(arena, found.data, found.len)
                       : NULL;
            continue;
        }
        if (!name || !read_until(&in, '=', &found) ||
            !span_is_nocase(span_trim(found), *name ? "url" : "pushdefault")) {
            continue;
        }
        const char *value = arena_printf(arena, "%.*s", SPAN_ARGS(span_trim(in.rest)));
        if (!*name) {
            settings.push_default = value;
        } else if (settings.urls.len < REMOTES_MAX && !variables_get(&settings.urls, name)) {
            variables_set(arena, &settings.urls, name, value);
        }
    }
    return settings;
}

static bool is_path_byte(uint8_t c)
{
    return is_unreserved(c) || c == '/';
}

static bool is_ssh_url_byte(uint8_t c)
{
    return is_path_byte(c) || c == '@' || c == ':';
}

/* https://[USER@]HOST[:PORT]/PATH, ssh://[USER@]HOST[:PORT]/PATH or [USER@]HOST:PATH. */
static bool parse_url(struct arena *arena, const char *url, struct git_remote *out_remote)
{
    struct reader in = reader_of(span_of(url));
    bool is_https = read_literal(&in, "https://");
    bool has_scheme = is_https || read_literal(&in, "ssh://");
    struct span authority;
    if ((!has_scheme && strstr(url, "://")) ||
        (!is_https && !span_all(span_of(url), is_ssh_url_byte)) ||
        !read_until(&in, has_scheme ? '/' : ':', &authority)) {
        return false;
    }
    struct reader place = reader_of(authority);
    struct span host;
    struct hostname name;
    uint16_t port = HTTPS_PORT;
    best_effort(read_until(&place, '@', &host));
    read_literal(&in, "/");
    const char *path =
        arena_strndup(arena, in.rest.data, in.rest.len - (in.rest.len > 0 && str_ends(url, "/")));
    /* A name with no dot is one of ssh's aliases. */
    if (!authority_split(place.rest, &host, &port) || !hostname_parse(host, &name) ||
        !strchr(name.text, '.') || strchr(name.text, '_') || hostname_is_local(name.text) ||
        !path_is_plain(path) || !span_all(span_of(path), is_path_byte) ||
        host.len + strlen(path) > URL_BYTES_MAX) {
        return false;
    }
    /* Each forge has a second name, for ssh on port 443. */
    const char *web = str_equal(name.text, "ssh.github.com")      ? "github.com"
                      : str_equal(name.text, "altssh.gitlab.com") ? "gitlab.com"
                                                                  : arena_strdup(arena, name.text);
    port = is_https ? port : HTTPS_PORT;
    *out_remote =
        (struct git_remote){is_https ? NULL : url,
                            {web, port},
                            port == HTTPS_PORT ? web : arena_printf(arena, "%s:%u", web, port),
                            .path = arena_printf(arena, "/%s", path)};
    return true;
}

static const char *find_default_branch(struct arena *arena, const struct repository *repository,
                                       const char *remote)
{
    const char *folder = arena_printf(arena, "refs/remotes/%s/", remote);
    AUTO_CLOSE int fd = open_exact(repository->common_dir, O_PATH);
    AUTO_BUF struct buf text = {0};
    best_effort(
        read_file_beneath(fd, arena_printf(arena, "%sHEAD", folder), HEAD_BYTES_MAX, &text));
    struct reader in = reader_of(buf_span(&text));
    struct span name;
    return read_literal(&in, "ref: ") && read_literal(&in, folder) &&
                   read_until(&in, '\n', &name) && text_is_plain(name)
               ? arena_strndup(arena, name.data, name.len)
               : "main";
}

struct git_remotes remotes_find(struct arena *arena, const struct project *project)
{
    struct git_remotes remotes = {0};
    struct repository repository;
    AUTO_BUF struct buf config = {0};
    if (repository_locate(arena, project, "", &repository) < 0 ||
        read_file(path_join(arena, repository.common_dir, "config"), CONFIG_BYTES_MAX, &config) <
            0) {
        return remotes;
    }
    struct remote_settings settings = read_settings(arena, buf_span(&config));
    const struct variables *urls = &settings.urls;
    const char *name = urls->len == 1          ? urls->items[0].name
                       : settings.push_default ? settings.push_default
                                               : "origin";
    const char *url = variables_get(urls, name);
    struct git_remote *own = &remotes.items[0];
    struct git_remote *source = &remotes.items[1];
    if (!url || !parse_url(arena, url, own)) {
        return remotes;
    }
    own->default_branch = find_default_branch(arena, &repository, name);
    url = variables_get(urls, variables_get(urls, "upstream") ? "upstream" : "origin");
    bool is_fork = url && parse_url(arena, url, source) &&
                   str_equal(source->authority, own->authority) &&
                   !str_equal(source->path, own->path);
    remotes.len = is_fork ? 2 : 1;
    return remotes;
}
