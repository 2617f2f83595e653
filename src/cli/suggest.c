/* ringfort policy suggest. The sandbox chose the calls that these rules are drafted from. */
#include "cli/choose.h"
#include "cli/log.h"
#include "cli/output.h"

#include "cli/reply.h"
#include "lib/base/fs.h"
#include "lib/log/reader.h"
#include "lib/policy/emit.h"
#include "lib/policy/mcp_entry.h"
#include "lib/prove/draft.h"
#include "plan/layers/layers.h"

#define RULES_MAX 1000
#define PATHS_LISTED_MAX 8 /* for one method; more are folded into their folder */
#define ROUTES_MAX 200

struct suggestion {
    struct host_rule rule;
    size_t count;
};

struct drafter {
    struct arena *arena;
    struct policy policy;
    const char *since;
    LIST_OF(struct suggestion) suggestions;
    size_t passed_over;
    size_t left_out;
};

static void fold(struct arena *arena, struct routes *routes, const char *method)
{
    struct routes kept = {0};
    struct route folded;
    list_each (route, *routes) {
        if (!str_equal(route->method, method)) {
            list_add(arena, kept, *route);
        }
    }
    bool folded_before = false;
    list_each (route, *routes) {
        folded_before |= str_equal(route->method, method) && str_ends(route->path, "/**");
    }
    if ((folded_before || routes->len - kept.len > PATHS_LISTED_MAX) &&
        draft_fold(arena, routes, method, &folded)) {
        list_add(arena, kept, folded);
        *routes = kept;
    }
}

/* Returns whether anything of `rule` is kept. */
static bool add_rule(struct drafter *drafter, const struct host_rule *rule)
{
    list_each (suggestion, drafter->suggestions) {
        struct routes *routes = &suggestion->rule.allow;
        if (!draft_is_sibling(&suggestion->rule, rule)) {
            continue;
        }
        suggestion->count++;
        bool covered = draft_covers(&suggestion->rule, rule);
        if (covered || routes->len >= ROUTES_MAX) {
            drafter->left_out += !covered;
            return false;
        }
        list_each (route, rule->allow) {
            if (!draft_has_line(routes, route)) {
                list_add(drafter->arena, *routes, *route);
            }
        }
        fold(drafter->arena, routes, rule->allow.items[0].method);
        return true;
    }
    if (drafter->suggestions.len >= RULES_MAX) {
        drafter->left_out++;
        return false;
    }
    list_add(drafter->arena, drafter->suggestions, {*rule, 1});
    return true;
}

static void take_line(void *context, const struct log_line *line)
{
    struct drafter *drafter = context;
    const struct log_entry *entry = &line->entry;
    if (entry->allowed || strcmp(line->time, drafter->since) < 0 ||
        str_equal(entry->kind, "approval") ||
        (line->side && str_starts(line->side, MCP_SIDE_PREFIX))) {
        return;
    }
    AUTO_ARENA struct arena arena = {0};
    struct refused_call call = {entry->host,
                                entry->port,
                                entry->method,
                                entry->path,
                                entry->program,
                                .reason = entry->reason,
                                .message = message_kind_of(entry->protocol),
                                .operation = entry->operation};
    struct host_rule rule;
    if (words_contain(WORDS("udp", "packet"), entry->kind) ||
        !draft_rule(&arena, &drafter->policy, &call, &rule)) {
        drafter->passed_over++;
    } else if (add_rule(drafter, &rule)) {
        arena_adopt(drafter->arena, &arena);
    }
}

static int print_fragment(const struct drafter *drafter, struct error *err)
{
    struct page page = page_open(false);
    page_printf(&page, COLOUR_CYAN,
                "# Drafted from what the sandbox tried. Keep only what you want it to do.");
    page_printf(&page, COLOUR_PLAIN, "version: 1");
    page_printf(&page, COLOUR_PLAIN, drafter->suggestions.len ? "hosts:" : "hosts: []");
    list_each (suggestion, drafter->suggestions) {
        page_printf(&page, COLOUR_PLAIN, "  - %s  # %zu refusal%s",
                    draft_text(drafter->arena, &suggestion->rule), suggestion->count,
                    plural(suggestion->count));
    }
    return page_close(&page, err);
}

static json_t *to_json(const struct drafter *drafter)
{
    json_t *rules = json_array();
    list_each (suggestion, drafter->suggestions) {
        json_array_append_new(rules,
                              json_pack("{so so}", "rule", policy_rule_to_json(&suggestion->rule),
                                        "count", json_count(suggestion->count)));
    }
    return json_pack("{so so so}", "suggestions", rules, "passed_over",
                     json_count(drafter->passed_over), "left_out", json_count(drafter->left_out));
}

static int run_suggest(const struct context *context, const struct args *args, struct error *err)
{
    AUTO_WORKSPACE struct workspace workspace = {0};
    struct drafter drafter = {context->arena, .since = ""};
    const char *since = args_value(args, "--since");
    int r = since ? log_parse_since(context->arena, since, &drafter.since, err) : 0;
    r = r < 0 ? r : choose_sandbox(context, args_word(args), &workspace, err);
    struct layer_sources sources = {workspace.project.path, args_value(args, "--policy"),
                                    .notifier = context->notifier};
    if (r < 0 ||
        layers_load(context->arena, &context->places, &sources, &drafter.policy, err) < 0) {
        return error_code(err);
    }
    struct strings files =
        r > 0 ? log_files(context->arena, workspace.fd, since != NULL) : (struct strings){0};
    list_each (file, files) {
        AUTO_CLOSE int fd = open_regular_beneath(workspace.fd, *file);
        AUTO_BUF struct buf rest = {0};
        log_read(fd, &rest, take_line, &drafter);
    }
    r = reply_is_json(args) ? reply(args, EXIT_YES, to_json(&drafter), err)
                            : print_fragment(&drafter, err);
    if (drafter.passed_over > 0) {
        say("no rule for %zu refusal%s: allowed by now, denied on purpose, or beyond any rule",
            drafter.passed_over, plural(drafter.passed_over));
    } else if (drafter.suggestions.len == 0) {
        say("nothing was refused");
    }
    if (drafter.left_out > 0) {
        say("%zu refusal%s left out, past %d rules or %d lines in one", drafter.left_out,
            plural(drafter.left_out), RULES_MAX, ROUTES_MAX);
    }
    return r;
}

const struct command command_policy_suggest = {
    "policy suggest",
    "[NAME] [--since DURATION] [--policy FILE] [--json]",
    "Print the rules that would allow what the latest run was refused",
    "ringfort policy suggest",
    (const struct option_spec[]){
        {"--since", "DURATION", "from all kept runs, as far back as 30s, 10m, 1h or 2d"},
        {"--policy", "FILE", "suggest what this policy lacks, not the project's ringfort.yaml"},
        JSON_OPTION,
        {0},
    },
    .max_words = 1,
    .run = run_suggest,
};
