/* ringfort setup, and its questions at a run. Runs in ringfort. The project chose some of the text
 * that is shown here. */
#include "cli/setup.h"

#include "cli/output.h"
#include "cli/reply.h"
#include "cli/screen.h"
#include "cli/setup_screen.h"
#include "lib/base/text.h"
#include "lib/policy/hostname.h"
#include "plan/agents/installed.h"
#include "plan/mounts/grants.h"

#define TABLE_COLUMNS 100
#define FIXED_ITEMS                                                                        \
    WORDS(ITEM_HISTORY, ITEM_DEPENDENCIES, ITEM_PRESETS, ITEM_ENV, ITEM_LOGIN, ITEM_CLOUD, \
          ITEM_PUSH)

/* Records each offer that has an answer in `states`. */
static int save(const struct offer_search *search, struct offers *offers,
                const enum answer_state *states, struct error *err)
{
    const struct context *context = search->context;
    struct answer_list changes = {0};
    struct answer_list replaced = {0};
    for (size_t i = 0; i < offers->len; i++) {
        struct offer *offer = &offers->items[i];
        if (states[i] == ANSWER_NONE) {
            continue;
        }
        offer->state = states[i];
        list_each (answer, offer->answers) {
            answer->state = states[i];
            list_add(context->arena, changes, *answer);
        }
        if (states[i] == ANSWER_YES) {
            list_extend(context->arena, replaced, offer->replaces);
        }
    }
    list_extend(context->arena, changes, replaced);
    return changes.len == 0
               ? 0
               : answers_change(&context->places, search->workspace->project.path, &changes, err);
}

static enum answer_state *new_states(struct arena *arena, const struct offers *offers)
{
    return arena_alloc(arena, (offers->len + 1) * sizeof(enum answer_state));
}

/* What the boundary bars stays unanswered, so that it is asked if that changes. An answer that
 * stands is not written again: its policy would be what the project says now, and another command
 * may have taken it back meanwhile. */
static int ask_and_save(const struct offer_search *search, struct offers *offers, struct error *err)
{
    int r = setup_screen_run(search, offers, err);
    if (r <= 0) {
        return r < 0 ? r : error_set(err, -ECANCELED, "nothing was changed");
    }
    enum answer_state *states = new_states(search->context->arena, offers);
    for (size_t i = 0; i < offers->len; i++) {
        const struct offer *offer = &offers->items[i];
        states[i] = offer->chosen                    ? ANSWER_YES
                    : offer->barred && !offer->state ? ANSWER_NONE
                                                     : ANSWER_NO;
        states[i] = states[i] == offer->state ? ANSWER_NONE : states[i];
    }
    return save(search, offers, states, err);
}

static const char *names_of(struct arena *arena, const struct offers *offers,
                            enum answer_state state)
{
    struct strings names = {0};
    list_each (offer, *offers) {
        if (offer->state == state && !offer->barred && !strings_contain(&names, offer->item)) {
            strings_add(arena, &names, offer->item);
        }
    }
    return strings_join(arena, &names, ", ");
}

static struct offers unanswered(struct arena *arena, const struct offers *offers)
{
    struct offers fresh = {0};
    list_each (offer, *offers) {
        if (offer->state == ANSWER_NONE && !offer->barred) {
            list_add(arena, fresh, *offer);
        }
    }
    return fresh;
}

int setup_before_run(struct planner *planner, struct error *err)
{
    const struct context *context = planner->context;
    const struct run_options *options = &planner->options;
    struct arena *arena = context->arena;
    const char *setting = getenv("RINGFORT_SETUP");
    if (setting && str_equal(setting, "off")) {
        return 0;
    }
    struct offer_search search = {context,
                                  &planner->work.workspace,
                                  &planner->sources,
                                  &planner->base,
                                  &planner->boundary,
                                  .for_run = true,
                                  options->login || options->env_files.len > 0,
                                  options->dry,
                                  .quick = true};
    list_add(arena, search.agents, planner->agent);
    struct offers offers = offers_find(&search);
    struct offers fresh = unanswered(arena, &offers);
    if (fresh.len > 0 && !options->image_ref && !installation_find(arena, planner->agent).path) {
        return 0;
    }
    bool asks = !options->dry && !planner->work.quiet && setup_screen_is_possible();
    /* Only a start that shows the screen pays for a search of the whole project. */
    if (fresh.len > 0 && asks) {
        search.quick = false;
        offers = offers_find(&search);
        fresh = unanswered(arena, &offers);
    }
    if (fresh.len > 0 && asks) {
        if (ask_and_save(&search, &fresh, err) < 0 ||
            answers_load(arena, &context->places, planner->sources.project, &planner->base.answers,
                         err) < 0) {
            return error_code(err);
        }
        list_each (offer, offers) {
            const struct setup_answer *now =
                answers_find(&planner->base.answers, offer->answers.items);
            offer->state = now ? now->state : ANSWER_NONE;
        }
        const char *taken = names_of(arena, &fresh, ANSWER_YES);
        const char *left = names_of(arena, &fresh, ANSWER_NO);
        say("%s%s%s%s%s; `ringfort setup` changes that", *taken ? "with " : "", taken,
            *taken && *left ? "; " : "", *left ? "without " : "", left);
    } else if (fresh.len > 0) {
        notify(context->notifier, "left out until you answer `ringfort setup`: %s",
               names_of(arena, &fresh, ANSWER_NONE));
    }
    planner->left_out = offers_describe_lacks(arena, &offers);
    return 0;
}

/* All that the command works from. */
struct setup_state {
    struct workspace workspace;
    struct layer_sources sources;
    struct base_policy base;
    struct boundary boundary;
    struct variables named_servers;
    struct offer_search search;
    struct offers offers;
};

static void setup_state_clear(struct setup_state *state)
{
    workspace_clear(&state->workspace);
}

static int load(const struct context *context, bool dry, struct setup_state *state,
                struct error *err)
{
    struct arena *arena = context->arena;
    if (workspace_init(&state->workspace, arena, context->places.home, err) < 0) {
        return error_code(err);
    }
    const char *project = state->workspace.project.path;
    state->sources = (struct layer_sources){project, .notifier = context->notifier};
    if (layers_load_base(arena, &context->places, &state->sources, &state->base, err) < 0 ||
        boundary_load(arena, &context->places, &state->sources, &state->boundary, err) < 0) {
        return error_code(err);
    }
    state->workspace.distrusted = grants_distrusted(&state->base.policy, project);
    state->search = (struct offer_search){context,
                                          &state->workspace,
                                          &state->sources,
                                          &state->base,
                                          &state->boundary,
                                          .dry = dry,
                                          .named_servers = state->named_servers};
    struct strings names = catalog_names(arena, context->places.config);
    list_each (name, names) {
        struct agent *agent = arena_alloc(arena, sizeof *agent);
        if (catalog_load(arena, context->places.config, *name, agent, err) < 0) {
            return error_code(err);
        }
        if (installation_find(arena, agent).path) {
            list_add(arena, state->search.agents, agent);
        }
    }
    state->offers = offers_find(&state->search);
    return 0;
}

static struct strings item_names(struct arena *arena, const struct offers *offers)
{
    struct strings names = strings_of(arena, FIXED_ITEMS);
    list_each (offer, *offers) {
        strings_extend(arena, &names,
                       WORDS(strings_contain(&names, offer->item) ? NULL : offer->item));
    }
    return names;
}

struct strings setup_item_names(const struct context *context)
{
    AUTO(setup_state_clear) struct setup_state state = {0};
    struct error ignored;
    best_effort(load(context, true, &state, &ignored));
    return item_names(context->arena, &state.offers);
}

static bool is_named(const struct args *args, const char *name, const char *item)
{
    list_each (option, args->options) {
        if (str_equal(option->name, name) && str_equal(option->value, item)) {
            return true;
        }
    }
    return false;
}

static const char *explain_absence(const char *item)
{
    static const struct variable reasons[] = {
        {ITEM_HISTORY, "there is no repository, or the policy sets workspace.git, hides files or "
                       "works in place"},
        {ITEM_DEPENDENCIES, "none are installed, or the policy decides that or works in place"},
        {ITEM_PRESETS, "no manifest calls for one that the policy lacks"},
        {ITEM_ENV, "no ignored .env file is left that the policy does not decide"},
        {ITEM_LOGIN, "no agent is logged in on the host, or `ringfort login set` has decided that"},
        {ITEM_CLOUD, "its settings choose none but yours, or one that a run refuses and explains"},
    };
    for (size_t i = 0; i < ARRAY_LEN(reasons); i++) {
        if (str_equal(reasons[i].name, item)) {
            return reasons[i].value;
        }
    }
    return "it has no remote `origin` with an HTTPS or SSH address, under the host's real name";
}

static int check_option(struct arena *arena, const struct args *args,
                        const struct given_option *option, const struct offers *offers,
                        struct error *err)
{
    struct strings names = item_names(arena, offers);
    const char *item = option->value;
    if (!strings_contain(&names, item)) {
        error_fill(err, -EINVAL, false, "there is no item \"%.100s\"%s", item,
                   text_suggest(arena, item, names.items));
        return error_remedy(err, "the items are %s", strings_join(arena, &names, ", "));
    }
    if (is_named(args, "--with", item) && is_named(args, "--without", item)) {
        return error_set(err, -EINVAL, "%s is named by both --with and --without", item);
    }
    bool offered = false;
    list_each (offer, *offers) {
        offered |= str_equal(offer->item, item);
    }
    return offered || str_equal(option->name, "--without")
               ? 0
               : error_set(err, -ENOENT, "%s does not apply to this project: %s", item,
                           explain_absence(item));
}

/* A project could give its server the name of one of the person's. */
static bool has_own_namesake(const struct offers *offers, const struct offer *offer)
{
    bool found = false;
    list_each (other, *offers) {
        found |= other->source == OFFER_USUAL && str_equal(other->item, offer->item);
    }
    return found && offer->source == OFFER_PROJECT_SERVER;
}

/* --yes leaves a login and a cloud open, since to decline one may keep the agent from starting. */
static enum answer_state state_by_options(const struct args *args, const struct offer *offer)
{
    if (is_named(args, "--with", offer->item) || is_named(args, "--without", offer->item)) {
        return is_named(args, "--with", offer->item) ? ANSWER_YES : ANSWER_NO;
    }
    if (!args_has(args, "--yes") || offer->barred ||
        words_contain(WORDS(ITEM_LOGIN, ITEM_CLOUD), offer->item)) {
        return ANSWER_NONE;
    }
    return words_contain(WORDS(ITEM_HISTORY, ITEM_DEPENDENCIES, ITEM_PRESETS), offer->item)
               ? ANSWER_YES
               : (offer->state ? ANSWER_NONE : ANSWER_NO);
}

static int answer_by_options(const struct args *args, struct setup_state *state, struct error *err)
{
    struct arena *arena = state->search.context->arena;
    list_each (option, args->options) {
        if (str_starts(option->name, "--with") &&
            check_option(arena, args, option, &state->offers, err) < 0) {
            return error_code(err);
        }
    }
    enum answer_state *states = new_states(arena, &state->offers);
    for (size_t i = 0; i < state->offers.len; i++) {
        const struct offer *offer = &state->offers.items[i];
        states[i] = state_by_options(args, offer);
        if (states[i] == ANSWER_YES && offer->state != ANSWER_YES &&
            has_own_namesake(&state->offers, offer)) {
            say("%s is taken to mean your own server; the project's can be chosen on the screen",
                offer->item);
            states[i] = ANSWER_NONE;
        }
        /* To name an item again renews its policy, but never from what the project says now. */
        if (states[i] == offer->state && offer->source != OFFER_USUAL &&
            !(offer->source == OFFER_PROJECT_SERVER &&
              *(variables_get(&state->named_servers, offer->item) ?: ""))) {
            states[i] = ANSWER_NONE;
        }
        if (states[i] == ANSWER_YES && offer_check(&state->search, offer, err) < 0) {
            error_prefix(err, "cannot have %s", offer->item);
            return error_code(err);
        }
    }
    return save(&state->search, &state->offers, states, err);
}

static json_t *offer_to_json(const struct offer *offer)
{
    json_t *terms = json_array();
    json_t *policies = json_array();
    list_each (answer, offer->answers) {
        json_array_append_new(terms, json_text(answer->term));
        if (answer->policy) {
            json_array_append_new(policies, json_loads(answer->policy, 0, NULL));
        }
    }
    return json_pack("{so so so sb so so so so}", "item", json_text(offer->item), "agent",
                     json_text(offer->agent), "accepted",
                     offer->state ? json_boolean(offer->state == ANSWER_YES) : json_null(),
                     "suggested", offer->suggested, "summary", json_text(offer->summary), "terms",
                     terms, "policies", policies, "barred", json_text(offer->barred));
}

static int print(const struct setup_state *state, const struct args *args, struct error *err)
{
    struct arena *arena = state->search.context->arena;
    bool as_json = reply_is_json(args);
    struct page page = page_open(false);
    json_t *record = json_pack("{so s[]}", "project", json_path(state->sources.project), "items");
    list_each (offer, state->offers) {
        static const char marks[] = {[ANSWER_NONE] = '?', [ANSWER_NO] = ' ', [ANSWER_YES] = 'x'};
        size_t columns = page.on_terminal ? screen_frame_new().columns : SIZE_MAX;
        struct strings lines = setup_screen_row(arena, &state->offers, offer, marks[offer->state],
                                                MIN(columns, TABLE_COLUMNS));
        json_array_append_new(json_object_get(record, "items"), offer_to_json(offer));
        for (size_t i = 0; !as_json && i < lines.len; i++) {
            page_printf(&page, offer->state == ANSWER_YES ? COLOUR_GREEN : COLOUR_PLAIN, "%s",
                        lines.items[i]);
        }
    }
    if (!as_json && state->offers.len == 0) {
        say("there is nothing to ask about in this project");
    }
    return reply(args, page_close(&page, err), record, err);
}

/* Takes the hosts off each `--with mcp:NAME=HOST,HOST`. */
static int read_named_servers(struct arena *arena, struct args *args, struct variables *named,
                              struct error *err)
{
    list_each (option, args->options) {
        if (!str_equal(option->name, "--with") || !str_starts(option->value, ITEM_MCP)) {
            continue;
        }
        const char *equals = strchrnul(option->value, '=');
        struct strings hosts = strings_split(arena, equals, "=,");
        list_each (host, hosts) {
            struct url url;
            struct hostname name;
            uint16_t port;
            if (!url_parse_target(span_of(arena_printf(arena, "https://%s", *host)), &url, &name,
                                  &port) ||
                url.rest.len + url.userinfo.len > 0 || hostname_is_loopback(name.text)) {
                error_fill(err, -EINVAL, false,
                           "\"%.100s\" is not a host that can be given to a server", *host);
                return error_remedy(
                    err, "write it like mcp:NAME=api.example.com, with commas between several");
            }
        }
        option->value = arena_strndup(arena, option->value, (size_t)(equals - option->value));
        strings_extend(arena, &hosts, WORDS(variables_get(named, option->value)));
        variables_set(arena, named, option->value, strings_join(arena, &hosts, ","));
    }
    return 0;
}

/* Loads `state`, has it answered, and prints what holds then. */
static int set_up_project(const struct context *context, const struct args *given,
                          struct setup_state *state, struct error *err)
{
    struct args own = *given;
    const struct args *args = &own;
    memset(&own.options, 0, sizeof own.options);
    list_extend(context->arena, own.options, given->options);
    bool asks = args->options.len == 0 && setup_screen_is_possible();
    if (read_named_servers(context->arena, &own, &state->named_servers, err) < 0 ||
        load(context, false, state, err) < 0) {
        return error_code(err);
    }
    int r = asks && state->offers.len > 0 ? ask_and_save(&state->search, &state->offers, err)
                                          : answer_by_options(args, state, err);
    if (r == -ECANCELED) {
        return reply_failure(args, EXIT_NO, err);
    }
    if (r < 0 || answers_load(context->arena, &context->places, state->sources.project,
                              &state->base.answers, err) < 0) {
        return error_code(err);
    }
    state->offers = offers_find(&state->search);
    if (print(state, args, err) < 0) {
        return error_code(err);
    }
    if (!asks && args->options.len == 0 && unanswered(context->arena, &state->offers).len > 0) {
        say("there is no terminal to ask on; answer with --yes, --with ITEM and --without ITEM");
        return EXIT_NO;
    }
    return EXIT_YES;
}

static int run_setup(const struct context *context, const struct args *args, struct error *err)
{
    AUTO(setup_state_clear) struct setup_state state = {0};
    struct agent agent;
    if (args->options.len > 0 || !first_visit_is_now(context)) {
        return set_up_project(context, args, &state, err);
    }
    if (!first_visit_begin(context, &agent)) {
        return EXIT_NO;
    }
    int r = context_project_path(context)
                ? set_up_project(context, args, &state, err)
                : layers_load_base(context->arena, &context->places,
                                   &(struct layer_sources){.notifier = context->notifier},
                                   &state.base, err);
    return r != 0 ? r
                  : first_visit_end(
                        context, &agent,
                        answers_term(&state.base.answers, ITEM_LOGIN, agent.name) ||
                            answers_term(&state.base.answers, ITEM_CLOUD, agent.name) ||
                            offers_agent_has_credential(context, &state.base.policy, &agent),
                        err);
}

const struct command command_setup = {
    "setup",
    "[--yes] [--with ITEM]... [--without ITEM]... [--json]",
    "Choose what of yours comes into this project's sandboxes",
    "ringfort setup --yes --with env",
    (const struct option_spec[]){
        {"--yes", NULL, "take history, dependencies and presets, and do not ask"},
        {"--with", "ITEM",
         "take history, dependencies, presets, env, login, cloud, push or mcp:NAME[=HOST]"},
        {"--without", "ITEM", "leave this item out"},
        {"--json", NULL, "print the items and their answers as JSON, and do not ask"},
        {0},
    },
    .run = run_setup,
};
