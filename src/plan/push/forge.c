/* The presets of `setup --with push`. Runs in the planner. The project chose the addresses, so only
 * the person's own settings say which program may be asked for a token for them. */
#include "plan/push/forge.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/policy/operation.h"

#include <ctype.h>

#define SETTINGS_BYTES_MAX (256 * KIB)

/* It starts in "/", so only the person's own settings choose a helper. Git sets GIT_DIR for its
 * hooks and aliases, which may run us. */
#define ASK_GIT                                                                                    \
    "unset GIT_DIR GIT_COMMON_DIR; echo \"url=$0\" | GIT_TERMINAL_PROMPT=0 git credential fill | " \
    "sed -n s/^password=//p | grep ."

/* In a line, {repo} is a repository's path as its address has it, {name} is that without ".git",
 * {id} is that as one segment, and {api} and {graphql} are where the API is. */
struct forge_preset {
    const char *host;     /* the public one */
    const char *variable; /* by which its client is told of another host */
    const char *folder_variable;
    const char *folder; /* of the client's settings, in ~/.config */
    const char *file;
    const char *ask; /* either client gives the token in its environment for any host */
    const char *header;
    const char *const *reads;  /* of the API, for each repository */
    const char *const *writes; /* of the API, for the one that is pushed to */
    const char *const *pushes;
};

static const char *const fetches[] = {
    "GET {repo}/info/refs",
    "POST {repo}/git-upload-pack",
    "POST {name}.git/info/lfs/objects/batch",
    "GET {name}.git/info/lfs/objects/**",
    "GET {name}.git/gitlab-lfs/objects/*",
    NULL,
};

static const char *const pushes[] = {
    "PUSH {repo} own:refs/heads/**",         "POST {name}.git/info/lfs/locks/verify",
    "POST {name}.git/info/lfs/verify",       "PUT {name}.git/info/lfs/objects/**",
    "PUT {name}.git/gitlab-lfs/objects/*/*", NULL,
};

/* Even a new branch of such a name may be deployed, or be taken for another ref. */
static const char *const denials[] = {
    "PUSH {repo} refs/heads/main",
    "PUSH {repo} refs/heads/master",
    "PUSH {repo} refs/heads/release/**",
    "PUSH {repo} refs/heads/releases/**",
    "PUSH {repo} refs/heads/gh-pages",
    "PUSH {repo} refs/heads/gh-readonly-queue/**",
    "PUSH {repo} refs/heads/HEAD",
    "PUSH {repo} refs/heads/refs/**",
    NULL,
};

/* Not all of a repository is read: its hooks, variables and alerts hold secrets. */
static const struct forge_preset github = {
    "github.com",
    "GH_HOST",
    "GH_CONFIG_DIR",
    "gh",
    "hosts.yml",
    " || gh auth token --hostname \"$1\"",
    .reads = WORDS("GET {api}/repos{name}", "GET {api}/repos{name}/readme",
                   "GET {api}/repos{name}/pulls/**", "GET {api}/repos{name}/issues/**",
                   "GET {api}/repos{name}/labels", "GET {api}/repos{name}/commits/*/check-runs",
                   "GET {api}/repos{name}/commits/*/status", "GET {api}/repos{name}/check-runs/**",
                   "GET {api}/repos{name}/actions/runs/**", "GET {api}/repos{name}/actions/jobs/**",
                   "GET {api}/repos{name}/actions/workflows/**"),
    .writes =
        WORDS("GET {api}/", "GET {api}/meta", "GRAPHQL {graphql} query.repository",
              "GRAPHQL {graphql} query.node", "GRAPHQL {graphql} query.search",
              "GRAPHQL {graphql} query.viewer", "GRAPHQL {graphql} query.user",
              "GRAPHQL {graphql} query.__type", "GRAPHQL {graphql} mutation.createPullRequest",
              "GRAPHQL {graphql} mutation.requestReviews*", "GRAPHQL {graphql} mutation.addComment",
              "POST {api}/repos{name}/pulls"),
};

/* A comment, or a change to a description, can carry the quick action /merge. A merge request's
 * first description cannot. */
static const struct forge_preset gitlab = {
    "gitlab.com",
    "GITLAB_HOST",
    "GLAB_CONFIG_DIR",
    "glab-cli",
    "config.yml",
    " || " GLAB_QUIET " glab config get token --host \"$1\"",
    "PRIVATE-TOKEN",
    WORDS("GET /api/v4/projects/{id}", "GET /api/v4/projects/{id}/merge_requests/**",
          "GET /api/v4/projects/{id}/issues/**", "GET /api/v4/projects/{id}/labels",
          "GET /api/v4/projects/{id}/pipelines", "GET /api/v4/projects/{id}/pipelines/*",
          "GET /api/v4/projects/{id}/pipelines/*/jobs", "GET /api/v4/projects/{id}/jobs/*",
          "GET /api/v4/projects/{id}/jobs/*/trace"),
    WORDS("GET /api/v4/user", "POST /api/v4/projects/{id}/merge_requests"),
    WORDS("PUSH {repo} option:merge_request.create", "PUSH {repo} option:merge_request.target",
          "PUSH {repo} option:merge_request.title", "PUSH {repo} option:merge_request.draft"),
};

struct forge_builder {
    struct arena *arena;
    const struct forge_access *access;
    const struct git_remote *remote; /* the one that is pushed to */
    const char *api;
    const char *graphql;
    json_t *policy;
};

static const char *setting_or(const char *variable, const char *fallback)
{
    const char *value = getenv(variable);
    return value && *value ? value : fallback;
}

/* Whether the person has pointed the forge's client at this host. */
static bool client_knows(struct arena *arena, const char *home, const struct forge_preset *forge,
                         const char *authority)
{
    struct reader named = reader_of(span_of(setting_or(forge->variable, "")));
    struct span host;
    read_literal(&named, "https://");
    if (read_piece(&named, '/', &host) && span_is_nocase(host, authority)) {
        return true;
    }
    const char *config = setting_or("XDG_CONFIG_HOME", path_join(arena, home, ".config"));
    const char *folder =
        setting_or(forge->folder_variable, path_join(arena, config, forge->folder));
    const char *key = arena_printf(arena, "%s:", authority);
    AUTO_WIPED_BUF struct buf text = {0};
    best_effort(folder[0] == '/' &&
                read_file(path_join(arena, folder, forge->file), SETTINGS_BYTES_MAX, &text) == 0);
    struct reader lines = reader_of(buf_span(&text));
    bool found = false;
    for (struct span line; read_piece(&lines, '\n', &line);) {
        found |= span_is_nocase(span_trim(line), key);
    }
    return found;
}

/* NULL for a host of another kind, or of which that is not known. */
static const struct forge_preset *forge_of(struct arena *arena, const char *home,
                                           const char *authority)
{
    return str_equal(authority, github.host)               ? &github
           : str_equal(authority, gitlab.host)             ? &gitlab
           : client_knows(arena, home, &github, authority) ? &github
           : client_knows(arena, home, &gitlab, authority) ? &gitlab
                                                           : NULL;
}

static const char *name_of(struct arena *arena, const struct git_remote *remote)
{
    size_t suffix = str_ends(remote->path, ".git") ? strlen(".git") : 0;
    return arena_strndup(arena, remote->path, strlen(remote->path) - suffix);
}

static void add_lines(const struct forge_builder *builder, const struct git_remote *remote,
                      const char *const *templates, struct strings *lines)
{
    struct arena *arena = builder->arena;
    const char *name = name_of(arena, remote);
    const struct variable words[] = {{"{repo}", remote->path},
                                     {"{name}", name},
                                     {"{api}", builder->api},
                                     {"{graphql}", builder->graphql}};
    for (; templates && *templates; templates++) {
        const char *line = *templates;
        for (size_t i = 0; i < ARRAY_LEN(words); i++) {
            line = text_replace(arena, line, words[i].name, words[i].value);
        }
        strings_add(arena, lines,
                    text_replace(arena, line, "{id}", text_replace(arena, &name[1], "/", "%2F")));
        /* A path is judged as each server might read it, and some take %2F for a slash. */
        if (strstr(line, "{id}")) {
            strings_add(arena, lines, text_replace(arena, line, "{id}", &name[1]));
        }
    }
}

static void add_rule(const struct forge_builder *builder, struct endpoint to,
                     const struct strings *allow, const struct strings *deny)
{
    /* A company's forge is usually on its own network. */
    bool is_public = words_contain(WORDS(github.host, gitlab.host), builder->remote->authority);
    json_t *ranges = is_public ? NULL
                               : json_pack("[sssss]", "10.0.0.0/8", "172.16.0.0/12",
                                           "192.168.0.0/16", "100.64.0.0/10", "fc00::/7");
    json_array_append_new(json_object_get(builder->policy, "hosts"),
                          json_pack("{ss si so so* so*}", "host", to.host, "port", to.port, "allow",
                                    json_texts(allow), "deny", deny ? json_texts(deny) : NULL,
                                    "addresses", ranges));
}

/* The token goes with the requests that these lines are about, and with no others. */
static json_t *add_key(const struct forge_builder *builder, struct endpoint to,
                       const struct strings *lines, const char *header)
{
    struct arena *arena = builder->arena;
    struct strings paths = {0};
    list_each (line, *lines) {
        struct strings words = strings_split(arena, *line, " ");
        strings_add(arena, &paths,
                    words.len == 2
                        ? *line
                        : arena_printf(arena, "POST %s%s", words.items[1],
                                       str_starts(*line, "PUSH") ? "/git-receive-pack" : ""));
    }
    strings_sort(&paths);
    json_t *key =
        json_pack("{ss s[s] si so ss*}", "env", forge_token_variable(arena, builder->remote),
                  "hosts", to.host, "port", to.port, "paths", json_texts(&paths), "header", header);
    json_array_append_new(json_object_get(builder->policy, "keys"), key);
    return key;
}

static void add_git(const struct forge_builder *builder, const struct forge_preset *forge)
{
    struct arena *arena = builder->arena;
    const struct git_remote *own = builder->remote;
    struct strings allow = {0};
    struct strings deny = {0};
    list_each (remote, builder->access->remotes) {
        add_lines(builder, remote, fetches, &allow);
    }
    add_lines(builder, own, pushes, &allow);
    add_lines(builder, own, forge ? forge->pushes : NULL, &allow);
    add_lines(builder, own, denials, &deny);
    const char *ref = arena_printf(arena, "refs/heads/%s", own->default_branch);
    const char *line = arena_printf(arena, "PUSH %s %s", own->path, ref);
    if (!operation_glob_problem(MESSAGE_PUSH, span_of(ref)) && !strings_contain(&deny, line)) {
        strings_add(arena, &deny, line);
    }
    add_rule(builder, own->endpoint, &allow, &deny);
    json_t *key = add_key(builder, own->endpoint, &allow, NULL);
    if (!builder->access->has_token) {
        json_object_set_new(
            key, "command",
            json_pack(
                "[sssss]", "sh", "-c", arena_printf(arena, ASK_GIT "%s", forge ? forge->ask : ""),
                arena_printf(arena, "https://%s%s", own->authority, own->path), own->authority));
    }
}

static void add_api(const struct forge_builder *builder, const struct forge_preset *forge,
                    struct endpoint to)
{
    struct strings allow = {0};
    list_each (remote, builder->access->remotes) {
        /* On GitHub, a longer or shorter name would be some other route. */
        if (forge == &github && strings_split(builder->arena, remote->path, "/").len != 2) {
            return;
        }
        add_lines(builder, remote, forge->reads, &allow);
    }
    add_lines(builder, builder->remote, forge->writes, &allow);
    add_rule(builder, to, &allow, NULL);
    add_key(builder, to, &allow, NULL);
    if (forge->header) {
        add_key(builder, to, &allow, forge->header);
    }
}

/* The public hosts send a client on, with a signed address, for logs and for large files. */
static void add_storage(const struct forge_builder *builder)
{
    static const struct {
        const struct forge_preset *forge;
        bool is_for_lfs;
        const char *host;
        const char *line;
    } stores[] = {
        {&github, false, "results-receiver.actions.githubusercontent.com", "GET /**"},
        {&github, true, "github-cloud.githubusercontent.com", "GET /**"},
        {&github, true, "github-cloud.s3.amazonaws.com", "PUT /alambic/media/**"},
        {&github, true, "lfs.github.com", "POST {name}/objects/*/verify"},
        {&gitlab, true, "storage.googleapis.com", "GET /gitlab-gprd-lfs-objects/**"},
    };
    for (size_t i = 0; i < ARRAY_LEN(stores); i++) {
        struct strings allow = {0};
        if (str_equal(builder->remote->authority, stores[i].forge->host) &&
            (builder->access->uses_lfs || !stores[i].is_for_lfs)) {
            add_lines(builder, builder->remote, WORDS(stores[i].line), &allow);
            add_rule(builder, (struct endpoint){stores[i].host, HTTPS_PORT}, &allow, NULL);
        }
    }
}

json_t *forge_policy(struct arena *arena, const struct forge_access *access)
{
    const struct git_remote *own = &access->remotes.items[0];
    const struct forge_preset *forge = forge_of(arena, access->home, own->authority);
    struct endpoint api = own->endpoint;
    /* Only a GitHub Enterprise Server has its API on the same host. */
    bool is_apart = str_equal(own->authority, github.host) ||
                    (forge == &github && str_ends(own->authority, ".ghe.com"));
    struct forge_builder builder = {arena,
                                    access,
                                    own,
                                    is_apart ? "" : "/api/v3",
                                    is_apart ? "/graphql" : "/api/graphql",
                                    json_pack("{si s[] s[]}", "version", 1, "hosts", "keys")};
    api.host = is_apart ? arena_printf(arena, "api.%s", api.host) : api.host;
    add_git(&builder, forge);
    if (forge) {
        add_api(&builder, forge, api);
    }
    add_storage(&builder);
    return builder.policy;
}

const char *forge_token_variable(struct arena *arena, const struct git_remote *remote)
{
    AUTO_BUF struct buf name = {0};
    for (const char *c = remote->authority; *c; c++) {
        if (*c == '-' || *c == ':') {
            buf_add_text(&name, *c == '-' ? "_d_" : "_p_");
        } else {
            buf_add_u8(&name, *c == '.' ? '_' : (uint8_t)toupper(*c));
        }
    }
    return arena_printf(arena, "GIT_TOKEN_%s", buf_string(&name));
}
