/* ringfort login set, list and forget. */
#include "cli/login.h"

#include "cli/output.h"
#include "cli/reply.h"
#include "plan/agents/catalog.h"
#include "plan/keys/remembered.h"

static json_t *login_to_json(const char *agent, const struct login *login, bool is_remembered)
{
    return json_pack("{ss so so sb}", "agent", agent, "name", json_text(login->name), "title",
                     json_text(login->title), "remembered", is_remembered);
}

static int remember(const struct context *context, const struct agent *agent,
                    const struct login *login, struct error *err)
{
    if (remembered_login_save(context, agent->name, login->name, err) < 0) {
        return error_code(err);
    }
    say("%s will use %s in every project, until `ringfort login forget %s`", agent->title,
        login->title, agent->name);
    return 0;
}

static int run_set(const struct context *context, const struct args *args, struct error *err)
{
    struct agent agent;
    if (catalog_load(context->arena, context->places.config, args_word(args), &agent, err) < 0) {
        return error_code(err);
    }
    const struct login *login = logins_find(&agent, args->words.items[1], err);
    if (!login || remember(context, &agent, login, err) < 0) {
        return error_code(err);
    }
    if (login->sign_in || login->subscription) {
        say_more("its provider's terms apply%s",
                 login->sign_in ? ", and the sandbox will hold its token" : "");
    }
    return reply(args, EXIT_YES, login_to_json(agent.name, login, true), err);
}

const struct command command_login_set = {
    "login set",
    "AGENT NAME [--json]",
    "Remember a --login for an agent, in every project",
    "ringfort login set claude host",
    json_option_alone,
    .min_words = 2,
    .max_words = 2,
    .run = run_set,
};

static int run_list(const struct context *context, const struct args *args, struct error *err)
{
    struct strings names = catalog_names(context->arena, context->places.config);
    AUTO_JSON json_t *list = json_array();
    list_each (name, names) {
        struct agent agent;
        const char *remembered = NULL;
        if (catalog_load(context->arena, context->places.config, *name, &agent, err) < 0 ||
            remembered_login_load(context, *name, &remembered, err) < 0) {
            return error_code(err);
        }
        struct logins logins = logins_in_order(&agent);
        list_each (login, logins) {
            json_array_append_new(
                list,
                login_to_json(*name, login, remembered && str_equal(remembered, login->name)));
        }
    }
    if (reply_is_json(args)) {
        return reply(args, EXIT_YES, json_incref(list), err);
    }
    struct page page = page_open(false);
    json_each (i, row, list) {
        page_printf(&page, COLOUR_PLAIN, "%-10s %-12s %s%s", json_get_text(row, "agent", ""),
                    json_get_text(row, "name", ""), json_get_text(row, "title", ""),
                    json_is_true(json_object_get(row, "remembered")) ? " (remembered)" : "");
    }
    return page_close(&page, err);
}

const struct command command_login_list = {
    "login list",
    "[--json]",
    "List the names that --login takes, and those that are remembered",
    "ringfort login list",
    json_option_alone,
    .run = run_list,
};

static int run_forget(const struct context *context, const struct args *args, struct error *err)
{
    int r = remembered_login_forget(context, args_word(args), err);
    if (r < 0) {
        return r;
    }
    if (r == 0) {
        error_fill(err, -ENOENT, false, "no login is remembered for %s", args_word(args));
        return reply_failure(args, EXIT_NO, err);
    }
    say("forgot the choice of a login for %s", args_word(args));
    return reply(args, EXIT_YES, json_pack("{so}", "agent", json_text(args_word(args))), err);
}

const struct command command_login_forget = {
    "login forget",
    "AGENT [--json]",
    "Forget which login an agent uses; the login itself stays",
    "ringfort login forget claude",
    json_option_alone,
    .min_words = 1,
    .max_words = 1,
    .run = run_forget,
};
