/* Tells git, gh and glab inside how to use what the policy allows over HTTPS: there is no ssh key
 * inside, and a token is a placeholder. Runs in the planner. These settings open nothing. */
#include "plan/sandbox/git_https.h"

#include "lib/base/base64.h"
#include "lib/base/path.h"
#include "lib/policy/hostname.h"
#include "lib/policy/judge.h"
#include "plan/push/forge.h"
#include "plan/push/push.h"
#include "plan/push/remote.h"

/* Not GIT_CONFIG_COUNT, which breaks git where an agent drops variables that have KEY in their
 * names. */
#define VARIABLE "GIT_CONFIG_PARAMETERS"
#define SETTINGS_MAX 64
#define SSH_PORT 22
#define FETCH "/git-upload-pack"
#define PUSH "/git-receive-pack"

/* Neither text has a single quote. */
static void add_setting(struct arena *arena, struct strings *settings, const char *key,
                        const char *value)
{
    const char *setting = arena_printf(arena, "'%s=%s'", key, value);
    if (settings->len < SETTINGS_MAX && !strings_contain(settings, setting)) {
        strings_add(arena, settings, setting);
    }
}

static bool has_ssh(const struct policy *policy, const char *host)
{
    return judge_endpoint(policy, (struct endpoint){host, SSH_PORT}).verdict == VERDICT_ALLOW;
}

/* For a rule that lets every repository of a forge be fetched, as the presets do. */
static void rewrite_forge(const struct policy *policy, const struct host_rule *rule,
                          struct strings *settings)
{
    struct arena *arena = policy->arena;
    list_each (route, rule->allow) {
        if (str_starts(route->path, "/*") && str_ends(route->path, FETCH) &&
            rule_has_port(rule, HTTPS_PORT) && !strpbrk(rule->host, "*:") &&
            !has_ssh(policy, rule->host)) {
            const char *key = arena_printf(arena, "url.https://%s/.insteadof", rule->host);
            add_setting(arena, settings, key, arena_printf(arena, "git@%s:", rule->host));
            add_setting(arena, settings, key, arena_printf(arena, "ssh://git@%s/", rule->host));
        }
    }
}

/* For any other rule that lets the project's own remotes be fetched. */
static void rewrite_remotes(const struct sandbox_draft *draft, struct strings *settings)
{
    const struct policy *policy = draft->in.policy;
    struct arena *arena = policy->arena;
    struct git_remotes remotes = remotes_find(arena, &draft->in.work->workspace.project);
    list_each (remote, remotes) {
        struct access_request fetch = {remote->endpoint, "POST",
                                       .path =
                                           span_of(arena_printf(arena, "%s" FETCH, remote->path))};
        if (remote->ssh_url && !has_ssh(policy, remote->endpoint.host) &&
            judge_request(policy, &fetch).verdict == VERDICT_ALLOW) {
            add_setting(
                arena, settings,
                arena_printf(arena, "url.https://%s%s.insteadof", remote->authority, remote->path),
                remote->ssh_url);
        }
    }
}

/* Forges take a token as the password, and only these two mind the name beside it. */
static const char *user_at(const char *host)
{
    return str_equal(host, "github.com")      ? "x-access-token"
           : str_equal(host, "bitbucket.org") ? "x-token-auth"
                                              : "oauth2";
}

static const char *authority_of(struct arena *arena, const struct key_binding *key)
{
    const struct endpoint *to = key->hosts.items;
    AUTO_BUF struct buf authority = {0};
    authority_add(&authority, to->host, to->port == HTTPS_PORT ? 0 : to->port);
    return arena_strdup(arena, buf_string(&authority));
}

/* A forge may give git-lfs a password of its own for each object, which the gateway takes out. So
 * git-lfs is made to send the placeholder beside it. */
static void offer_to_lfs(struct arena *arena, const struct key_binding *key, const char *repository,
                         struct strings *settings)
{
    AUTO_BUF struct buf field = {0};
    buf_add_text(&field, "Authorization: Basic ");
    base64_add(&field, span_of(arena_printf(arena, "%s:%s", user_at(key->hosts.items[0].host),
                                            key->placeholder)));
    for (const char *const *place = WORDS("info/lfs", "gitlab-lfs"); *place; place++) {
        add_setting(arena, settings,
                    arena_printf(arena, "http.%s%s/%s.extraheader", repository,
                                 str_ends(repository, ".git") ? "" : ".git", *place),
                    buf_string(&field));
    }
}

/* For a key that is bound to the pushes or the fetches of one repository. */
static void offer_placeholder(struct arena *arena, const struct key_binding *key,
                              const struct route *route, struct strings *settings)
{
    if (!(str_ends(route->path, PUSH) || str_ends(route->path, FETCH)) ||
        strpbrk(route->path, "*'=") || key->hosts.len != 1 ||
        strchr(key->hosts.items[0].host, '*')) {
        return;
    }
    const char *repository = arena_printf(arena, "https://%s%s", authority_of(arena, key),
                                          path_parent(arena, route->path));
    /* git-lfs asks with the suffix. */
    for (const char *const *suffix = WORDS("", str_ends(repository, ".git") ? NULL : ".git");
         *suffix; suffix++) {
        const char *name = arena_printf(arena, "credential.%s%s.helper", repository, *suffix);
        add_setting(arena, settings, name, "");
        add_setting(arena, settings, name,
                    arena_printf(arena, "!echo username=%s; echo password=%s; :",
                                 user_at(key->hosts.items[0].host), key->placeholder));
    }
    if (push_has_key(key)) {
        offer_to_lfs(arena, key, repository, settings);
    }
}

static bool has_variable(const struct sandbox_draft *draft, const char *name)
{
    return variables_get(&draft->env, name) != NULL;
}

/* A token that the person has bound or passed for the same client comes first. */
static void sign_clients_in(struct sandbox_draft *draft, const struct key_binding *key,
                            const struct route *route)
{
    static const struct {
        const char *path; /* that the key goes to */
        const char *token;
        const char *other_token;
        const char *host;
        const char *more;
    } clients[] = {
        {"/graphql", "GH_TOKEN", "GITHUB_TOKEN", "GH_HOST", "GH_TELEMETRY=false"},
        {"/api/graphql", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GH_HOST", ""},
        /* glab then sends the token as a Bearer, as any kind may be sent. */
        {"/api/v4/user", "GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "GITLAB_HOST",
         "GLAB_IS_OAUTH2=true " GLAB_QUIET},
    };
    struct arena *arena = draft->in.context->arena;
    const struct agent *agent = draft->in.agent;
    for (size_t i = 0; i < ARRAY_LEN(clients); i++) {
        if (!str_equal(route->path, clients[i].path) || has_variable(draft, clients[i].token) ||
            has_variable(draft, clients[i].other_token)) {
            continue;
        }
        const char *authority = authority_of(arena, key);
        variables_set(arena, &draft->env, clients[i].token, key->placeholder);
        strings_printf(arena, &draft->plan.env, "%s=%s", clients[i].token, key->placeholder);
        strings_extend(arena, &draft->plan.env, strings_split(arena, clients[i].more, " ").items);
        if (!str_equal(authority, "api.github.com") && !has_variable(draft, clients[i].host) &&
            !(agent && strings_contain(&agent->redirected_by, clients[i].host))) {
            strings_printf(arena, &draft->plan.env, "%s=%s", clients[i].host,
                           &authority[i == 0 ? strlen("api.") : 0]);
        }
    }
}

void git_https_configure(struct sandbox_draft *draft)
{
    const struct policy *policy = draft->in.policy;
    struct arena *arena = policy->arena;
    struct strings settings = {0};
    bool may_post = false;
    list_each (rule, policy->hosts) {
        rewrite_forge(policy, rule, &settings);
        may_post |= rule->allow.len > 0 || rule->access >= ACCESS_FULL;
    }
    if (may_post) {
        rewrite_remotes(draft, &settings);
    }
    list_each (key, policy->keys) {
        list_each (route, key->paths) {
            offer_placeholder(arena, key, route, &settings);
            if (push_has_key(key)) {
                sign_clients_in(draft, key, route);
            }
        }
    }
    if (settings.len == 0) {
        return;
    }
    const char *entry = arena_printf(arena, VARIABLE "=%s", strings_join(arena, &settings, " "));
    list_each (given, draft->plan.env) {
        if (str_starts(*given, VARIABLE "=")) {
            *given = arena_printf(arena, "%s %s", entry, &(*given)[strlen(VARIABLE "=")]);
            return;
        }
    }
    strings_add(arena, &draft->plan.env, entry);
}
