/* See local_server.h. Runs in ringfort. A project may have written the definition, so such a server
 * gets no file of the host's, and no host on a private network. */
#include "plan/setup/local_server.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/policy/hostname.h"
#include "lib/policy/mcp_entry.h"
#include "plan/servers/code.h"

/* For a server whose settings name no address: where these variables' tokens usually go. */
static const struct variable usual_hosts[] = {
    {"BRAVE_API_KEY", "api.search.brave.com"},
    {"EXA_API_KEY", "api.exa.ai"},
    {"FIGMA_API_KEY", "api.figma.com"},
    {"FIRECRAWL_API_KEY", "api.firecrawl.dev"},
    {"GITHUB_PERSONAL_ACCESS_TOKEN", "api.github.com"},
    {"GITLAB_PERSONAL_ACCESS_TOKEN", "gitlab.com"},
    {"LINEAR_API_KEY", "api.linear.app"},
    {"NOTION_TOKEN", "api.notion.com"},
    {"SLACK_BOT_TOKEN", "slack.com"},
    {"STRIPE_SECRET_KEY", "api.stripe.com"},
    {"TAVILY_API_KEY", "api.tavily.com"},
};

/* The settings do not say how a server sends its token, so it is bound to each of the usual ways.
 */
#define HEADERS                                                                     \
    WORDS("Authorization", "X-Api-Key", "Api-Key", "Private-Token", "X-Auth-Token", \
          "X-Goog-Api-Key", "X-Subscription-Token", "X-Figma-Token")
#define PARAMETERS WORDS("api_key", "apikey", "access_token")

struct entry_draft {
    const struct offer_search *search;
    const struct mcp_server *server;
    struct arena *arena;
    struct strings command;
    struct strings hosts; /* each with its port, unless that is 443 */
    struct strings files;
    bool reads_project;
};

bool local_server_is_offered(const struct offer_search *search, const struct mcp_server *server,
                             const struct setup_answer *like)
{
    const struct mcp_entry *written = mcp_entry_find(&search->base->policy, server->name);
    return server->command.len > 0 && !(written && written->command.len > 0) &&
           (server->kind == MCP_ISOLABLE || variables_get(&search->named_servers, like->item) ||
            answers_find(&search->base->answers, like));
}

static void add_host(struct entry_draft *draft, const char *url)
{
    struct url parts;
    struct hostname host;
    uint16_t port;
    AUTO_BUF struct buf authority = {0};
    if (url_parse_target(span_of(url), &parts, &host, &port) && parts.secure &&
        !hostname_is_loopback(host.text)) {
        authority_add(&authority, host.text, port == HTTPS_PORT ? 0 : port);
        strings_add(draft->arena, &draft->hosts,
                    arena_strdup(draft->arena, buf_string(&authority)));
    }
}

/* A script needs the rest of its package. */
static const char *package_of(const struct entry_draft *draft, const char *script)
{
    const char *home = draft->search->context->places.home;
    for (const char *folder = script; !path_is_within(home, folder);
         folder = path_parent(draft->arena, folder)) {
        const char *modules = strstr(folder, "/node_modules/");
        if (modules) {
            return arena_printf(draft->arena, "%.*s/node_modules", (int)(modules - folder), folder);
        }
        if (file_exists(path_join(draft->arena, folder, "package.json")) ||
            file_exists(path_join(draft->arena, folder, "pyproject.toml"))) {
            return folder;
        }
    }
    return script;
}

static bool can_be_shown(const struct entry_draft *draft, const char *path)
{
    const struct places *places = &draft->search->context->places;
    return !draft->server->from_project && file_exists(path) &&
           !path_is_within(places->home, path) && !path_is_within(path, places->state) &&
           !path_is_within(path, "/usr") && !path_is_within(path, "/dev") &&
           !path_is_within(path, "/proc") && !str_equal(path, "/tmp");
}

static void add_value(struct entry_draft *draft, const char *value, bool is_code)
{
    add_host(draft, value);
    if (*value != '/') {
        return;
    }
    const char *path = path_real(draft->arena, path_clean(draft->arena, "/", value));
    if (path_is_within(path, draft->search->workspace->project.path)) {
        draft->reads_project = true;
    } else if (can_be_shown(draft, path)) {
        strings_add(draft->arena, &draft->files, is_code ? package_of(draft, path) : path);
    }
}

/* As `npm start` and `python -m x` do. */
static bool runs_code_of(const struct entry_draft *draft, const char *folder)
{
    const char **words = draft->command.items;
    bool names_path = false;
    for (size_t i = 1; i < draft->command.len; i++) {
        const char *module =
            arena_printf(draft->arena, "%s/%.*s", folder, (int)strcspn(words[i], "."), words[i]);
        if (i == 2 && str_starts(path_name(words[0]), "python") && str_equal(words[1], "-m") &&
            (file_exists(module) || file_exists(arena_printf(draft->arena, "%s.py", module)))) {
            return true;
        }
        names_path |= strchr(words[i], '/') != NULL;
    }
    return !names_path && draft->command.len > 1 &&
           words_contain(WORDS("start", "run"), words[1]) &&
           words_contain(WORDS("npm", "pnpm", "yarn", "poetry", "pdm", "cargo"),
                         path_name(words[0]));
}

static bool overlaps_writable(const struct offer_search *search, const char *folder)
{
    list_each (place, search->workspace->distrusted) {
        if (path_is_within(*place, folder) || path_is_within(folder, *place)) {
            return true;
        }
    }
    return false;
}

/* Where it must not start in that folder, it starts in its home, unless it cannot do without the
 * folder. Then local_server_check says why not. */
static void start_in(struct entry_draft *draft, const char *folder)
{
    if (runs_code_of(draft, folder) ||
        (can_be_shown(draft, folder) && !overlaps_writable(draft->search, folder))) {
        struct strings command = strings_of(draft->arena, WORDS("env", "-C", folder));
        list_extend(draft->arena, command, draft->command);
        draft->command = command;
        add_value(draft, folder, false);
    }
}

/* The agent would have started it in the project, or in the folder that the settings name. */
static void read_command(struct entry_draft *draft)
{
    const struct mcp_server *server = draft->server;
    const char *folder =
        path_clean(draft->arena, draft->search->workspace->project.path, server->folder ?: ".");
    list_each (word, server->command) {
        const char *there = path_clean(draft->arena, folder, *word);
        bool is_relative = **word && **word != '/' && strpbrk(*word, "./") && file_exists(there);
        is_relative |= str_starts(*word, "./") || str_starts(*word, "../");
        strings_add(draft->arena, &draft->command, is_relative ? there : *word);
    }
    for (size_t i = 1; i < draft->command.len; i++) {
        const char *word = draft->command.items[i];
        const char *equals = *word == '-' ? strchr(word, '=') : NULL;
        add_value(draft, equals ? &equals[1] : word,
                  server_code_at(draft->arena, &draft->command, i) != NULL);
    }
    start_in(draft, path_real(draft->arena, folder));
}

static void find_hosts(struct entry_draft *draft, const struct setup_answer *like)
{
    const struct offer_search *search = draft->search;
    bool names_any = draft->hosts.len > 0;
    for (size_t i = 0; !names_any && i < ARRAY_LEN(usual_hosts); i++) {
        if (variables_get(&draft->server->env, usual_hosts[i].name)) {
            strings_add(draft->arena, &draft->hosts, usual_hosts[i].value);
        }
    }
    /* What the person has named stays until the item is taken back. */
    const struct setup_answer *stored = answers_find(&search->base->answers, like);
    AUTO_JSON json_t *earlier =
        stored && stored->policy ? json_loads(stored->policy, 0, NULL) : NULL;
    json_t *entry = json_object_get(json_object_get(earlier, "mcp"), draft->server->name);
    json_each (i, rule, json_object_get(entry, "hosts")) {
        AUTO_BUF struct buf authority = {0};
        authority_add(&authority, json_get_text(rule, "host", ""),
                      (uint16_t)json_get_number(rule, "port"));
        add_host(draft, arena_printf(draft->arena, "https://%s", buf_string(&authority)));
    }
    struct strings given =
        strings_split(draft->arena, variables_get(&search->named_servers, like->item) ?: "", ",");
    list_each (host, given) {
        add_host(draft, arena_printf(draft->arena, "https://%s", *host));
    }
    strings_sort(&draft->hosts);
}

static json_t *rule_for(const struct entry_draft *draft, const char *authority)
{
    struct url parts;
    struct hostname host = {0};
    uint16_t port = HTTPS_PORT;
    best_effort(url_parse_target(span_of(arena_printf(draft->arena, "https://%s", authority)),
                                 &parts, &host, &port));
    json_t *rule = json_pack("{ss si ss}", "host", host.text, "port", port, "access", "full");
    bool is_usual = false;
    for (size_t i = 0; i < ARRAY_LEN(usual_hosts); i++) {
        is_usual |= str_equal(usual_hosts[i].value, host.text);
    }
    /* A company's server is often on its own network. */
    if (!draft->server->from_project && !is_usual && !hostname_is_address(host.text)) {
        json_object_set_new(rule, "addresses",
                            json_pack("[sssss]", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16",
                                      "100.64.0.0/10", "fc00::/7"));
    }
    return rule;
}

static json_t *keys_for(const struct entry_draft *draft)
{
    json_t *keys = json_array();
    struct strings names = {0};
    list_each (token, draft->server->tokens) {
        strings_add(draft->arena, &names, token->env);
    }
    strings_sort(&names);
    list_each (name, names) {
        for (const char *const *header = HEADERS; *header; header++) {
            json_array_append_new(keys, json_pack("{ss so ss}", "env", *name, "hosts",
                                                  json_texts(&draft->hosts), "header", *header));
        }
        for (const char *const *parameter = PARAMETERS; *parameter; parameter++) {
            json_array_append_new(keys, json_pack("{ss so ss}", "env", *name, "hosts",
                                                  json_texts(&draft->hosts), "query", *parameter));
        }
    }
    return keys;
}

static const char *summarise(const struct entry_draft *draft, const struct setup_answer *like)
{
    struct arena *arena = draft->arena;
    struct strings files = strings_of(arena, draft->files.items);
    strings_extend(arena, &files, WORDS(draft->reads_project ? "the project" : NULL));
    const char *hosts =
        draft->hosts.len > 0
            ? strings_join(arena, &draft->hosts, ", ")
            : arena_printf(arena, "no host yet (`ringfort setup --with %s=HOST` names one)",
                           like->item);
    return arena_printf(arena, "%s, in a sandbox of its own that %s%s%sreaches %s", like->term,
                        files.len > 0 ? "reads " : "", strings_join(arena, &files, ", "),
                        files.len > 0 ? " and " : "", hosts);
}

struct local_server_offer local_server_offer(const struct offer_search *search,
                                             const struct mcp_server *server,
                                             const struct setup_answer *like)
{
    struct entry_draft draft = {search, server, .arena = search->context->arena};
    json_t *env = json_object();
    json_t *hosts = json_array();
    read_command(&draft);
    list_each (variable, server->env) {
        add_value(&draft, variable->value, false);
        json_object_set_new(env, variable->name, json_text(variable->value));
    }
    find_hosts(&draft, like);
    strings_sort(&draft.files);
    list_each (host, draft.hosts) {
        json_array_append_new(hosts, rule_for(&draft, *host));
    }
    json_t *entry =
        json_pack("{so ss* s{so} s{so} so so}", "command", json_texts(&draft.command), "project",
                  draft.reads_project ? "read" : NULL, "files", "read", json_texts(&draft.files),
                  "env", "set", env, "hosts", hosts, "keys", keys_for(&draft));
    return (struct local_server_offer){json_pack("{s{so}}", "mcp", server->name, entry),
                                       summarise(&draft, like)};
}

static bool is_shown(const struct mcp_entry *server, const char *folder)
{
    bool shown = path_is_within(folder, "/usr");
    list_each (rule, server->own.files) {
        shown |= path_is_within(folder, rule->path);
    }
    return shown;
}

int local_server_check(const struct offer_search *search, const struct policy *layer,
                       struct error *err)
{
    list_each (server, layer->mcp) {
        const char *path = server_code_within(layer->arena, server, &search->workspace->distrusted);
        struct strings command = server->command;
        const char *folder = server_take_folder(&command);
        if (!path && folder && (overlaps_writable(search, folder) || !is_shown(server, folder))) {
            error_fill(err, -EPERM, false, "it has to start in %s, which it cannot be given",
                       folder);
            return error_remedy(err, "write its entry under mcp: in your own policy");
        }
        if (path) {
            error_fill(err, -EPERM, false, "it would run %s, which a sandbox can change", path);
            return error_remedy(err,
                                "install the server outside the project and the writable paths");
        }
    }
    return 0;
}
