/* Works out the questions of `setup`. Runs in ringfort. The project decides which of them arise, so
 * each names all that it would allow, and none that reveals a secret is suggested. */
#include "plan/setup/offers.h"

#include "lib/base/mapping.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/policy/emit.h"
#include "plan/host/dependencies.h"
#include "plan/keys/helper.h"
#include "plan/keys/keyring.h"
#include "plan/keys/vault.h"
#include "plan/personal/mcp.h"
#include "plan/push/push.h"
#include "plan/setup/local_server.h"
#include "plan/setup/survey.h"
#include "proto/key_command.h"
#include "workspace/client/helper.h"

#define ENV_FILES_ASKED_MAX 20
#define ENV_NAMES_BYTES_MAX 500 /* what a screen has room for */
#define QUICK_FOLDERS_MAX 200
#define SERVER_NAME_MAX 40
#define INDEX_BYTES_MAX (1024 * MIB)

static const struct item_words {
    const char *item;
    const char *lead; /* before the terms */
    const char *detail;
    const char *lack;
} item_words[] = {
    {ITEM_HISTORY, "git's ",
     "The agent can use git log, blame and bisect, and can read whatever was ever committed. "
     "Without this it has only your HEAD.",
     "git has only the latest commit, with no log or blame before it"},
    {ITEM_DEPENDENCIES, "",
     "What you have installed works inside at once, and nothing inside can change yours. Without "
     "this the agent installs it again.",
     "the project's installed dependencies are not here, so install them"},
    {ITEM_PRESETS, "downloads for ",
     "The project's package managers can fetch from their registries, and from yours. Nothing can "
     "be published.",
     "some of the package managers' hosts are not allowed"},
    {ITEM_LOGIN, "",
     "The agent uses your subscription, under its provider's terms. The login stays on the host, "
     "and the sandbox gets a placeholder.",
     NULL},
    {ITEM_CLOUD, "as the project asks, ",
     "The project's settings choose the agent's cloud. Your credential stays on the host, and goes "
     "with the model's requests to the account, region or address that they name.",
     NULL},
    {ITEM_ENV, "",
     "These ignored files are copied in. The agent can read every secret in them, and so can its "
     "model's provider.",
     "the project's ignored .env files are not here"},
    {ITEM_PUSH, "push new branches to ",
     "The agent can fetch, push branches of its own, which start your CI, open pull requests, and "
     "read issues and checks. It cannot move other branches, tag, delete or merge. Your token "
     "stays "
     "on the host. GitHub's GraphQL API lets it read and comment wherever your token can.",
     "you cannot push to the project's remote"},
    {ITEM_MCP, "",
     "The agent can call every tool of this server as you. A token stays on the host, and the "
     "sandbox gets a placeholder.",
     "this MCP server cannot be reached"},
};

struct offer_builder {
    const struct offer_search *search;
    struct arena *arena;
    const struct policy *policy;
    const struct project *project;
    struct repository repository; /* zero if there is none */
    struct offers offers;
    struct answer_list current; /* every term that is called for now */
    enum offer_source source;   /* of those that are being added */
};

static const struct item_words *words_of(const char *item)
{
    const struct item_words *words = item_words;
    while (!str_starts(item, words->item) && words < &item_words[ARRAY_LEN(item_words) - 1]) {
        words++;
    }
    return words;
}

static const char *policy_text(struct arena *arena, json_t *given)
{
    AUTO_JSON json_t *policy = given;
    json_object_set_new(policy, "version", json_integer(1));
    return json_format(arena, policy, 0);
}

int offer_prove(const struct base_policy *base, const struct layer_sources *sources,
                const struct boundary *boundary, const struct setup_answer *answer,
                struct error *err)
{
    if (boundary->files.len == 0 || !answer->policy) {
        return 0;
    }
    struct arena *arena = base->policy.arena;
    struct base_policy with = *base;
    struct layer_sources unsplit = {.project = sources->project};
    struct error other;
    with.policy = (struct policy){.arena = arena};
    with.commands = (struct policy){0};
    with.answers = (struct answer_list){0};
    policy_merge(&with.policy, &base->policy);
    with.policy.commands = NULL;
    list_add(arena, with.answers, {answer->item, answer->term, NULL, answer->policy, ANSWER_YES});
    if (boundary_check(boundary, &with.policy, &other) < 0) {
        return 0;
    }
    return layers_add_answers(&with, &unsplit, err) < 0
               ? error_code(err)
               : boundary_check(boundary, &with.policy, err);
}

static enum answer_state state_of(const struct offer_builder *builder,
                                  const struct setup_answer *like)
{
    const struct setup_answer *stored = answers_find(&builder->search->base->answers, like);
    return stored ? stored->state : ANSWER_NONE;
}

static void add_term(struct offer_builder *builder, struct setup_answer answer, const char *shown,
                     bool suggested)
{
    const struct offer_search *search = builder->search;
    struct arena *arena = builder->arena;
    struct error err;
    answer.state = state_of(builder, &answer);
    if (answers_find(&builder->current, &answer)) {
        return;
    }
    list_add(arena, builder->current, answer);
    if (search->for_run && answer.state == ANSWER_YES) {
        return;
    }
    bool barred = !(search->for_run && answer.state == ANSWER_NO) &&
                  offer_prove(search->base, search->sources, search->boundary, &answer, &err) < 0;
    list_each (offer, builder->offers) {
        if (str_equal(offer->item, answer.item) && offer->agent == answer.agent &&
            offer->state == answer.state && offer->source == builder->source &&
            (offer->barred != NULL) == barred) {
            list_add(arena, offer->answers, answer);
            offer->summary = arena_printf(arena, "%s, %s", offer->summary, shown);
            return;
        }
    }
    const struct item_words *words = words_of(answer.item);
    struct offer offer = {answer.item,
                          answer.agent,
                          answer.state,
                          .summary = arena_printf(arena, "%s%s", words->lead, shown),
                          words->detail,
                          words->lack,
                          barred ? arena_strdup(arena, err.what) : NULL,
                          suggested && !barred,
                          .source = builder->source};
    offer.chosen = answer.state ? answer.state == ANSWER_YES : offer.suggested;
    list_add(arena, offer.answers, answer);
    list_add(arena, builder->offers, offer);
}

static void offer_history(struct offer_builder *builder)
{
    if (builder->repository.git_dir &&
        layers_leave_git_open(builder->search->base, builder->project->path)) {
        const char *policy =
            policy_text(builder->arena, json_pack("{s{ss}}", "workspace", "git", "history"));
        add_term(
            builder,
            (struct setup_answer){ITEM_HISTORY, "commits, branches and tags", .policy = policy},
            "commits, branches and tags", true);
    }
}

/* The answer holds for all that is installed later too, which opens nothing and is no secret. */
static void offer_dependencies(struct offer_builder *builder, const struct project_needs *needs)
{
    struct arena *arena = builder->arena;
    struct setup_answer answer = {
        ITEM_DEPENDENCIES, "what is installed",
        .policy = policy_text(arena, json_pack("{s{sb}}", "workspace", "dependencies", true))};
    if (builder->policy->dependencies ||
        (builder->search->for_run && state_of(builder, &answer) == ANSWER_YES)) {
        return;
    }
    if (builder->search->quick && (needs->has_installs || state_of(builder, &answer))) {
        add_term(builder, answer, answer.term, true);
        return;
    }
    if (builder->search->quick && (needs->is_partial || needs->presets.len == 0)) {
        return;
    }
    struct dependencies found =
        dependencies_survey(arena, builder->search->context->places.home, builder->project->fd);
    struct strings names = strings_of(arena, found.installed.items);
    list_each (cache, found.caches) {
        strings_printf(arena, &names, "~/%s", cache->place);
    }
    if (names.len > 0) {
        add_term(builder, answer, text_some_of(arena, names), true);
    }
}

static void offer_presets(struct offer_builder *builder, const struct project_needs *needs)
{
    list_each (preset, needs->presets) {
        const char *origin = arena_printf(builder->arena, " (preset %s)", preset->name);
        bool in_a_file = false;
        list_each (rule, builder->policy->hosts) {
            in_a_file |= rule->origin && str_ends(rule->origin, origin);
        }
        const char *policy =
            policy_text(builder->arena, json_pack("{s[{ss}]}", "hosts", "preset", preset->name));
        if (!in_a_file) {
            add_term(builder, (struct setup_answer){ITEM_PRESETS, preset->name, .policy = policy},
                     preset->name, builder->policy->defaults != SWITCH_OFF);
        }
    }
}

/* gitformat-index(5): a name follows its length. This only spares most runs a call of git. */
static bool is_surely_tracked(const struct offer_builder *builder, const char *path)
{
    AUTO_CLOSE int fd = open_exact(builder->repository.git_dir, O_PATH | O_DIRECTORY);
    AUTO(mapping_clear) struct span index = {0};
    AUTO_BUF struct buf entry = {0};
    buf_add_u8(&entry, (uint8_t)(strlen(path) >> 8));
    buf_add_u8(&entry, (uint8_t)strlen(path));
    buf_add_string(&entry, path);
    return fd >= 0 && mapping_open(fd, "index", INDEX_BYTES_MAX, &index) == 0 &&
           span_contains(index, buf_span(&entry));
}

/* A file that git does not ignore is in the copy anyway, so to ask about it would mislead. */
static struct strings keep_ignored(const struct offer_builder *builder, struct strings paths)
{
    const struct context *context = builder->search->context;
    AUTO_WORKSPACE struct workspace workspace = {0};
    AUTO_WORKSPACE_HELPER struct workspace_helper helper = {0};
    struct strings ignored = {0};
    struct error err;
    if (paths.len == 0 || builder->search->dry ||
        workspace_init(&workspace, context->arena, context->places.home, &err) < 0 ||
        context_open_store(context, true, &workspace, &err) < 0 ||
        helper_open(&helper, context, &workspace, SCOPE_SCRATCH, NULL, &err) < 0) {
        return paths;
    }
    list_each (path, paths) {
        struct path_status status;
        if (helper_call(&helper, VERB_EXPLAIN_PATH, &(struct path_question){.path = *path}, &status,
                        &err) == 0 &&
            status.ignored) {
            strings_add(context->arena, &ignored, *path);
        }
    }
    return ignored;
}

static struct setup_answer env_answer(struct arena *arena, const char *path)
{
    return (struct setup_answer){
        ITEM_ENV, path,
        .policy = policy_text(arena, json_pack("{s{s[s]}}", "workspace", "include", path))};
}

static void offer_env_files(struct offer_builder *builder, const struct project_needs *needs)
{
    struct arena *arena = builder->arena;
    struct workspace ruled = {.arena = arena, .project = *builder->project};
    struct strings fresh = {0};
    size_t bytes = 0;
    workspace_configure(&ruled, builder->policy);
    list_each (path, needs->env_files) {
        if (!builder->repository.git_dir || globs_match(&ruled.hide, *path) ||
            globs_match(&ruled.include, *path)) {
            continue;
        }
        if (state_of(builder, &(struct setup_answer){ITEM_ENV, .term = *path})) {
            add_term(builder, env_answer(arena, *path), *path, false);
        } else if (fresh.len < ENV_FILES_ASKED_MAX && bytes + strlen(*path) < ENV_NAMES_BYTES_MAX &&
                   !is_surely_tracked(builder, *path)) {
            strings_add(arena, &fresh, *path);
            bytes += strlen(*path) + strlen(", ");
        }
    }
    fresh = keep_ignored(builder, fresh);
    list_each (path, fresh) {
        add_term(builder, env_answer(arena, *path), *path, false);
    }
}

bool offers_agent_has_credential(const struct context *context, const struct policy *policy,
                                 const struct agent *agent)
{
    struct logins logins = logins_in_order(agent);
    bool found = keyring_find_remembered(context, agent) || keyring_find_login(context, agent);
    list_each (login, logins) {
        const struct key_binding *own = login->layer.keys.items;
        const char *value = getenv(own->env);
        if (login_is_on_request(login) || !login_takes_variable(login)) {
            continue;
        }
        found |= (value && *value) || own->command.len > 0 || vault_has(context, own->env) ||
                 policy_key_is_managed(policy, own->env);
        list_each (key, policy->keys) {
            found |= key->command.len > 0 && str_equal(key->env, own->env);
        }
    }
    return found;
}

/* Providers limit the use of a subscription, so it is never suggested. */
static void offer_login(struct offer_builder *builder, const struct agent *agent)
{
    const struct offer_search *search = builder->search;
    const char *base_url = agent->base_url.env ? getenv(agent->base_url.env) : NULL;
    bool needed = !search->has_credential && !(base_url && *base_url) &&
                  !offers_agent_has_credential(search->context, builder->policy, agent);
    if (search->for_run && !needed) {
        return;
    }
    struct logins usable = keyring_find_alternatives(search->context, agent);
    list_each (login, usable) {
        if (login_comes_with_agent(login) && !keyring_find_remembered(search->context, agent)) {
            size_t index = builder->offers.len;
            add_term(builder, (struct setup_answer){ITEM_LOGIN, login->name, .agent = agent->name},
                     arena_printf(builder->arena, "%s, under its provider's terms", login->title),
                     false);
            if (index < builder->offers.len) {
                builder->offers.items[index].is_needed = needed;
            }
            return;
        }
    }
}

/* Returns whether the project chooses a cloud, so that the agent needs no login. */
static bool offer_cloud(struct offer_builder *builder, const struct agent *agent)
{
    const struct offer_search *search = builder->search;
    const char *terms = cloud_find_terms(&(struct cloud_search){
        search->context, agent, builder->project->path, .writable = search->workspace->distrusted});
    if (terms) {
        add_term(builder, (struct setup_answer){ITEM_CLOUD, terms, .agent = agent->name}, terms,
                 false);
    }
    return terms != NULL;
}

static void offer_push(struct offer_builder *builder)
{
    struct setup_answer answer;
    if (builder->policy->git != GIT_NONE &&
        push_find_answer(builder->search->context, builder->project, &answer)) {
        add_term(builder, answer, answer.term, false);
    }
}

static const char *server_policy(struct arena *arena, const struct policy *layer)
{
    AUTO_JSON json_t *network = policy_network_to_json(layer);
    json_t *ports = json_array();
    list_each (link, layer->host_ports) {
        json_array_append_new(ports, json_integer(link->outer));
    }
    return policy_text(arena,
                       json_pack("{sO sO s{so}}", "hosts", json_object_get(network, "hosts"),
                                 "keys", json_object_get(network, "keys"), "ports", "host", ports));
}

static const char *server_item(struct arena *arena, const char *name)
{
    char *plain = arena_printf(arena, "%.*s", SERVER_NAME_MAX, name);
    for (char *c = plain; *c; c++) {
        if (!is_portable_byte((uint8_t)*c)) {
            *c = '_';
        }
    }
    return arena_printf(arena, ITEM_MCP "%s", plain);
}

static void add_server(struct offer_builder *builder, const struct agent *agent,
                       const struct mcp_server *server, struct setup_answer answer,
                       const char *summary)
{
    bool for_run = builder->search->for_run;
    const char *shown = arena_printf(builder->arena, "%s%s%s%s", summary,
                                     server->from_project ? ", as the project asks" : "",
                                     for_run ? "" : ", for ", for_run ? "" : agent->title);
    builder->source = server->from_project ? OFFER_PROJECT_SERVER : OFFER_USUAL;
    add_term(builder, answer, shown, false);
    builder->source = OFFER_USUAL;
}

static void offer_local_server(struct offer_builder *builder, const struct agent *agent,
                               const struct mcp_server *server)
{
    struct arena *arena = builder->arena;
    struct setup_answer answer = {server_item(arena, server->name), server->terms,
                                  .agent = agent->name};
    if (local_server_is_offered(builder->search, server, &answer)) {
        struct local_server_offer offer = local_server_offer(builder->search, server, &answer);
        answer.policy = policy_text(arena, offer.policy);
        add_server(builder, agent, server, answer, offer.summary);
    }
}

static void offer_servers(struct offer_builder *builder, const struct agent *agent)
{
    struct arena *arena = builder->arena;
    struct mcp_servers servers =
        mcp_list(agent, builder->search->context->places.home, builder->project->path);
    list_each (server, servers) {
        list_each (token, server->tokens) {
            token->holder = NULL; /* the settings are gone, so there is nothing to write into */
        }
        offer_local_server(builder, agent, server);
        if (server->kind != MCP_REMOTE || mcp_admit(server, builder->policy)) {
            continue;
        }
        const char *shown =
            arena_printf(arena, "%s%s", server->terms,
                         server->layer.host_ports.len > 0 ? ", and all else on that port" : "");
        add_server(builder, agent, server,
                   (struct setup_answer){server_item(arena, server->name), server->terms,
                                         agent->name,
                                         .policy = server_policy(arena, &server->layer)},
                   shown);
    }
}

/* What was accepted holds until it is taken back or replaced, whether or not it is called for. */
static void add_other_accepted(struct offer_builder *builder)
{
    builder->source = OFFER_EARLIER;
    list_each (answer, builder->search->base->answers) {
        if (answer->state != ANSWER_YES || answers_find(&builder->current, answer)) {
            continue;
        }
        bool is_address = words_contain(WORDS(ITEM_PUSH, ITEM_CLOUD), answer->item) ||
                          str_starts(answer->item, ITEM_MCP);
        list_each (offer, builder->offers) {
            if (is_address && offer->state != ANSWER_YES &&
                answer_has_same_item(offer->answers.items, answer)) {
                list_add(builder->arena, offer->replaces,
                         {answer->item, answer->term, .agent = answer->agent});
            }
        }
        add_term(builder, *answer, answer->term, false);
    }
}

static struct offers in_order(const struct offer_builder *builder)
{
    struct offers sorted = {0};
    for (size_t round = 0; round < 2 * ARRAY_LEN(item_words); round++) {
        list_each (offer, builder->offers) {
            bool is_late = builder->search->for_run && !offer->suggested;
            if (words_of(offer->item) == &item_words[round % ARRAY_LEN(item_words)] &&
                is_late == (round >= ARRAY_LEN(item_words))) {
                list_add(builder->arena, sorted, *offer);
            }
        }
    }
    return sorted;
}

struct offers offers_find(const struct offer_search *search)
{
    struct arena *arena = search->context->arena;
    struct offer_builder builder = {search, arena, &search->base->policy,
                                    .project = &search->workspace->project};
    best_effort(repository_locate(arena, builder.project, "", &builder.repository));
    struct project_needs needs = survey_needs(
        arena, builder.project->fd, search->quick ? QUICK_FOLDERS_MAX : SURVEY_FOLDERS_MAX);
    /* In place, the agent has the whole folder anyway. */
    if (builder.policy->mode != MODE_IN_PLACE) {
        offer_history(&builder);
        offer_dependencies(&builder, &needs);
        offer_env_files(&builder, &needs);
    }
    offer_presets(&builder, &needs);
    offer_push(&builder);
    list_each (agent, search->agents) {
        if (!offer_cloud(&builder, *agent)) {
            offer_login(&builder, *agent);
        }
        offer_servers(&builder, *agent);
    }
    add_other_accepted(&builder);
    return in_order(&builder);
}

static int try_command(const struct offer_search *search, const struct key_binding *key,
                       struct error *err)
{
    const struct context *context = search->context;
    struct helper_program program;
    struct span value;
    AUTO_CAPTURE struct capture capture = key_prepare_command(NULL, 0, span_of(""));
    if (helper_find(context->arena, key->command.items, context->places.home,
                    &search->workspace->distrusted, &program, err) < 0 ||
        helper_run(&program, false, &capture, err) < 0 ||
        key_read_output(&capture, NULL, &value, err) < 0) {
        error_fill(err, -ENOKEY, false, "your git has no HTTPS token for %s",
                   key->hosts.items[0].host);
        return error_remedy(
            err, "%sstore one with `ringfort key set %s`",
            str_equal(key->hosts.items[0].host, "github.com") ? "run `gh auth login`, or " : "",
            key->env);
    }
    return 0;
}

int offer_check(const struct offer_search *search, const struct offer *offer, struct error *err)
{
    if (offer->barred) {
        error_fill(err, -EPERM, false, "%s", offer->barred);
        return error_remedy(err, "it can be accepted once the boundary allows it");
    }
    list_each (answer, offer->answers) {
        struct policy layer = {.arena = search->context->arena};
        if (answer_compile(answer, &layer, err) < 0 ||
            local_server_check(search, &layer, err) < 0 ||
            push_check_policy(&search->base->policy, &layer, err) < 0) {
            return error_code(err);
        }
        list_each (key, layer.keys) {
            if (key->command.len > 0 && push_has_key(key) && try_command(search, key, err) < 0) {
                return error_code(err);
            }
        }
    }
    return 0;
}

const char *offers_describe_lacks(struct arena *arena, const struct offers *offers)
{
    struct strings lines = {0};
    list_each (offer, *offers) {
        const char *line = offer->lack && offer->state != ANSWER_YES && !offer->barred
                               ? arena_printf(arena, "- %s: %s.\n", offer->item, offer->lack)
                               : NULL;
        strings_extend(arena, &lines, WORDS(line && !strings_contain(&lines, line) ? line : NULL));
    }
    return lines.len == 0
               ? NULL
               : arena_printf(arena,
                              "# Left out of this sandbox\n\nThe person has not let these in. If "
                              "the task needs one, tell them that `ringfort setup --with ITEM`\n"
                              "brings it into the next run.\n\n%s",
                              strings_join(arena, &lines, ""));
}
