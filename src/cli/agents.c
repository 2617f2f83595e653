/* ringfort agents. */
#include "cli/agents.h"

#include "cli/args.h"
#include "cli/reply.h"
#include "plan/agents/installed.h"
#include "plan/keys/keyring.h"
#include "plan/keys/vault.h"
#include "plan/layers/team.h"

/* Whether the agent's key is in our environment or the store, or a command gives it. */
static bool agent_has_key(const struct context *context, const struct agent *agent)
{
    const struct key_binding *key = &agent->layer.keys.items[0];
    const char *value = getenv(key->env);
    struct vault_entries stored = {0};
    struct error ignored;
    const struct team_rules *team;
    if (team_rules_load(context->arena, &context->places, &team, &ignored) == 0 &&
        policy_key_is_managed(&team->layer, key->env)) {
        return true;
    }
    best_effort(vault_list(&(struct vault){.context = context}, &stored, &ignored));
    list_each (entry, stored) {
        if (str_equal(entry->name, key->env)) {
            return true;
        }
    }
    return (value && *value) || key->command.len > 0;
}

static json_t *describe(const struct context *context, const struct agent *agent)
{
    struct installation found = installation_find(context->arena, agent);
    const struct login *remembered = keyring_find_remembered(context, agent);
    struct logins alternatives = keyring_find_alternatives(context, agent);
    struct strings offered = {0};
    list_each (offer, alternatives) {
        strings_add(context->arena, &offered, offer->name);
    }
    return json_pack("{ss so sb so so so ss sb so so so so so so}", "name", agent->name, "title",
                     json_text(agent->title), "installed", found.path != NULL, "path",
                     json_text(found.path), "version", json_text(found.version), "tested",
                     json_text(agent->tested), "key", agent->layer.keys.items[0].env, "has_key",
                     agent_has_key(context, agent), "install", json_text(agent->install), "file",
                     json_text(agent->file), "login", json_text(keyring_find_login(context, agent)),
                     "remembered", json_text(remembered ? remembered->name : NULL), "on_request",
                     json_texts(&offered), "cloud", json_text(cloud_find_title(context, agent)));
}

static void print_table(struct arena *arena, const struct page *page, const json_t *list)
{
    page_printf(page, COLOUR_BOLD, "%-10s %-13s %-10s %-10s %s", "NAME", "AGENT", "INSTALLED",
                "TESTED", "KEY");
    json_each (i, row, list) {
        bool installed = json_is_true(json_object_get(row, "installed"));
        bool has_key = json_is_true(json_object_get(row, "has_key"));
        bool remembered = json_get_text(row, "remembered", NULL);
        const char *login = has_key && !remembered && !json_get_text(row, "cloud", NULL)
                                ? NULL
                                : json_get_text(row, "login", NULL);
        struct strings offered = json_get_names(arena, json_object_get(row, "on_request"));
        const char *lacking = offered.len == 0 ? " (not set)"
                                               : arena_printf(arena, " (not set), or --login %s",
                                                              strings_join(arena, &offered, "|"));
        page_printf(page, COLOUR_PLAIN, "%-10s %-13s %-10s %-10s %s%s",
                    json_get_text(row, "name", ""), json_get_text(row, "title", ""),
                    json_get_text(row, "version", installed ? "yes" : "no"),
                    json_get_text(row, "tested", "untested"),
                    login ? login : json_get_text(row, "key", ""), has_key || login ? "" : lacking);
    }
}

static int run_agents(const struct context *context, const struct args *args, struct error *err)
{
    struct strings names = catalog_names(context->arena, context->places.config);
    AUTO_JSON json_t *list = json_array();
    list_each (name, names) {
        struct agent agent;
        if (catalog_load(context->arena, context->places.config, *name, &agent, err) < 0) {
            say_error(err);
        } else {
            json_array_append_new(list, describe(context, &agent));
        }
    }
    struct page page = page_open(false);
    if (!reply_is_json(args)) {
        print_table(context->arena, &page, list);
    }
    if (page_close(&page, err) < 0) {
        return error_code(err);
    }
    return reply(args, json_array_size(list) == names.len ? EXIT_YES : EXIT_UNSURE,
                 json_incref(list), err);
}

const struct command command_agents = {
    "agents",
    "[--json]",
    "List the agents, with the version installed and the one tested",
    "ringfort agents",
    json_option_alone,
    .run = run_agents,
};
