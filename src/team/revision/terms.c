/* Checks and compares revisions. Runs in the server; an admin wrote the texts. */
#include "team/revision/terms.h"

#include "lib/base/builtin.h"
#include "lib/base/text.h"
#include "lib/policy/commands.h"
#include "lib/policy/mcp_entry.h"
#include "lib/policy/parse.h"
#include "lib/prove/prove.h"
#include "lib/prove/tools.h"
#include "plan/agents/catalog.h"
#include "plan/agents/presets.h"

#define HOME "/~"
#define GAINS_MAX 200

static int refuse_relative(const struct file_rule *rule, const struct file_rule *elsewhere,
                           struct error *err)
{
    if (str_equal(rule->path, elsewhere->path)) {
        return 0;
    }
    error_fill(err, -EINVAL, false, "%s: a team's policy lies in no folder, so no path is relative",
               rule->origin);
    return error_remedy(err, "begin it with / or ~/, or for a project's paths use workspace.hide");
}

/* `elsewhere` is the same text, read as if from another folder. */
static int check_side(const struct policy *side, const struct policy *elsewhere, struct error *err)
{
    list_each (key, side->keys) {
        if (key->command.len > 0) {
            error_fill(err, -EINVAL, false, "%s: a team's policy may not have a key's %s",
                       key->origin, key->signs ? "profile or command" : "command");
            return error_remedy(err, "it would run on every machine; leave it to each user's file");
        }
    }
    int r = 0;
    for (size_t i = 0; i < side->files.len && r == 0; i++) {
        r = refuse_relative(&side->files.items[i], &elsewhere->files.items[i], err);
    }
    for (size_t i = 0; i < MIN(side->also.len, elsewhere->also.len) && r == 0; i++) {
        r = refuse_relative(&side->also.items[i], &elsewhere->also.items[i], err);
    }
    for (size_t i = 0; i < side->sockets.len && r == 0; i++) {
        r = refuse_relative(&side->sockets.items[i], &elsewhere->sockets.items[i], err);
    }
    return r;
}

static int read_text(struct arena *arena, const char *name, const char *text,
                     struct policy *out_policy, struct error *err)
{
    struct policy layer = {.arena = arena};
    struct policy moved = {.arena = arena};
    if (policy_parse_stored(&layer, name, span_of(text), &(struct path_bases){HOME, "/a/a/a/a"},
                            err) < 0 ||
        policy_parse_stored(&moved, name, span_of(text), &(struct path_bases){HOME, "/b/b/b/b"},
                            err) < 0) {
        return error_code(err);
    }
    for (size_t i = 0; policy_part(&layer, i); i++) {
        struct policy *side = policy_part(&layer, i);
        if (check_side(side, policy_part(&moved, i), err) < 0 ||
            presets_expand(side, NULL, err) < 0) {
            return error_code(err);
        }
    }
    struct policy policy = {.arena = arena};
    struct policy defaults = {.arena = arena};
    if (policy_parse(&defaults, "defaults", builtin_file("defaults.yaml"),
                     &(struct path_bases){"/", "/"}, err) < 0) {
        return error_code(err);
    }
    registries_add(&defaults, NULL);
    if (layer.defaults != SWITCH_OFF) {
        policy_merge(&policy, &defaults);
    }
    policy.mode = MODE_COPY;
    policy.git = GIT_HEAD;
    policy_merge(&policy, &layer);
    if (policy.mode == MODE_IN_PLACE && !policy.names_git) {
        policy.git = GIT_HISTORY;
    }
    mcp_entries_complete(&policy, &defaults);
    policy.defaults = SWITCH_OFF;
    list_each (server, policy.mcp) {
        server->own.defaults = SWITCH_OFF;
    }
    *out_policy = policy;
    return 0;
}

int terms_read(struct arena *arena, const char *document, const char *boundary,
               struct team_terms *out_terms, struct error *err)
{
    struct team_terms terms = {.has_boundary = boundary != NULL};
    if (read_text(arena, "policy", document, &terms.document, err) < 0 ||
        (boundary && read_text(arena, "boundary", boundary, &terms.boundary, err) < 0)) {
        return error_code(err);
    }
    if (!boundary) {
        terms.boundary = terms.document;
    }
    if (terms.boundary.commands) {
        error_fill(err, -EINVAL, false, "a boundary may not have \"commands\"%s",
                   boundary ? "" : ", and this policy is its own boundary");
        return error_remedy(err, "give a boundary with those rules at its top level");
    }
    if (boundary && terms.document.agents_origin) {
        error_fill(err, -EINVAL, false, "%s: \"agents\" belongs in the boundary",
                   terms.document.agents_origin);
        return error_remedy(err, "move it there");
    }
    if (terms.boundary.gateway && !terms.document.gateway) {
        error_fill(err, -EINVAL, false, "\"gateway\" belongs in the policy, not in its boundary");
        return error_remedy(err, "move it there");
    }
    *out_terms = terms;
    return 0;
}

static const char *with_tilde(struct arena *arena, const char *words)
{
    return text_replace(arena, words, " " HOME, " ~");
}

static int check_within(const struct policy *policy, const struct policy *boundary,
                        struct error *err)
{
    struct arena *arena = policy->arena;
    struct proof proof = prove_within(arena, policy, boundary, PROOF_BUDGET);
    const struct counterexample *example = &proof.counterexample;
    if (proof.result == PROOF_WITHIN) {
        return 0;
    }
    if (proof.result == PROOF_INCONCLUSIVE) {
        error_fill(err, -EPERM, false,
                   "the policy is too intricate to be proved within its boundary");
        return error_remedy(err, "use fewer patterns that have several wildcards");
    }
    error_fill(err, -EPERM, false, "the policy exceeds its boundary: it allows %s%s",
               with_tilde(arena, counterexample_words(arena, example)),
               example->origin ? arena_printf(arena, " (%s)", example->origin) : "");
    return error_remedy(err, "narrow the policy, or widen the boundary");
}

int terms_check(const struct team_terms *terms, struct error *err)
{
    /* Even against itself: every machine has to prove that before it starts a sandbox. */
    int r = check_within(&terms->document, &terms->boundary, err);
    if (r == 0 && terms->document.commands) {
        struct policy second = commands_ground(&terms->document);
        policy_merge(&second, terms->document.commands);
        r = check_within(&second, &terms->boundary, err);
    }
    return r;
}

static void add_denials(struct arena *arena, const struct host_rule *rule, struct strings *lines)
{
    struct strings places = {0};
    if (rule->any_port) {
        strings_add(arena, &places, " on any port");
    }
    list_each (port, rule->ports) {
        strings_add(arena, &places, *port == HTTPS_PORT ? "" : arena_printf(arena, ":%u", *port));
    }
    list_each (route, rule->deny) {
        list_each (place, places) {
            strings_printf(arena, lines, "%s on %s%s, without its denial", route_text(arena, route),
                           rule->host, *place);
        }
    }
}

/* policy_widenings takes `after` for a layer, which cannot lift what lies beneath it. */
static void add_lifted(const struct policy *before, const struct policy *after,
                       struct strings *gains)
{
    struct arena *arena = after->arena;
    struct strings denied = {0};
    list_each (rule, after->deny_hosts) {
        strings_add(arena, &denied, rule->host);
    }
    strings_sort(&denied);
    list_each (rule, before->deny_hosts) {
        if (!strings_contain_sorted(&denied, rule->host)) {
            strings_printf(arena, gains, "the host %s, without its denial", rule->host);
        }
    }
    struct strings lines[2] = {0};
    for (size_t i = 0; i < ARRAY_LEN(lines); i++) {
        list_each (rule, (i ? after : before)->hosts) {
            add_denials(arena, rule, &lines[i]);
        }
        strings_sort(&lines[i]);
    }
    list_each (line, lines[0]) {
        if (!strings_contain_sorted(&lines[1], *line)) {
            strings_add(arena, gains, *line);
        }
    }
    list_each (pattern, before->hide) {
        if (!strings_contain(&after->hide, *pattern)) {
            strings_printf(arena, gains, "the project's %s, not hidden", *pattern);
        }
    }
    for (enum limit_key limit = 0; limit < LIMIT_COUNT; limit++) {
        if (before->limits.of[limit] && !after->limits.of[limit]) {
            strings_printf(arena, gains, "%s", limit_words[limit].dropped);
        }
    }
}

/* It also takes a path that has any rule beneath it for decided. */
static void add_paths(const struct policy *before, const struct policy *after,
                      struct strings *gains)
{
    list_each (rule, before->files) {
        const struct file_rule *old = policy_file_rule(before, rule->path);
        const struct file_rule *now = policy_file_rule(after, rule->path);
        if (old != rule) {
            continue;
        }
        if (now && now->access > old->access) {
            strings_printf(after->arena, gains, "%s access to %s", file_access_words[now->access],
                           rule->path);
        } else if (!now && old->access == FILE_DENY) {
            strings_printf(after->arena, gains, "the path %s, without its denial", rule->path);
        }
    }
}

static bool admits_agent(struct arena *arena, const struct policy *boundary, const char *name)
{
    struct agent agent;
    struct error ignored;
    return boundary->agents_origin
               ? strings_contain(&boundary->agents, name)
               : catalog_load(arena, NULL, name, &agent, &ignored) == 0 && !agent.whole_account;
}

static void add_agents(const struct policy *before, const struct policy *after,
                       struct strings *gains)
{
    struct arena *arena = after->arena;
    struct strings names = after->agents_origin ? after->agents : catalog_names(arena, NULL);
    list_each (name, names) {
        if (admits_agent(arena, after, *name) && !admits_agent(arena, before, *name)) {
            strings_printf(arena, gains, "the agent %s", *name);
        }
    }
}

/* In a boundary, an entry with no command admits any. */
static void add_servers(const struct policy *before, const struct policy *after,
                        struct strings *gains)
{
    struct arena *arena = after->arena;
    list_each (server, after->mcp) {
        const struct mcp_entry *old = mcp_entry_bounds(before, server->name);
        struct strings lifted = {0};
        size_t budget = PROOF_BUDGET;
        const char *tool = "names that are too intricate to compare";
        if (server->command.len == 0 && (!old || old->command.len > 0)) {
            strings_add(arena, &lifted, "any command");
        }
        if (old) {
            add_lifted(&old->own, &server->own, &lifted);
            add_paths(&old->own, &server->own, &lifted);
        }
        if (old &&
            tools_prove(arena, &server->tools, &old->tools, &budget, &tool) != PROOF_WITHIN) {
            strings_printf(arena, &lifted, "more tools, such as %s", tool);
        }
        list_each (words, lifted) {
            strings_printf(arena, gains, "for the MCP server %s, %s", server->name, *words);
        }
    }
}

static struct strings find_gains(const struct policy *before, const struct policy *after)
{
    struct arena *arena = after->arena;
    struct strings gains = policy_widenings(before, after);
    add_lifted(before, after, &gains);
    add_paths(before, after, &gains);
    if (before->commands) {
        const struct policy *commands =
            after->commands ? after->commands : &(struct policy){.arena = arena};
        struct strings lifted = {0};
        add_lifted(before->commands, commands, &lifted);
        add_paths(before->commands, commands, &lifted);
        list_each (words, lifted) {
            strings_printf(arena, &gains, "for commands, %s", *words);
        }
    }
    add_servers(before, after, &gains);
    /* Whatever the lists above miss, the prover does not. */
    struct proof proof = gains.len ? (struct proof){.result = PROOF_WITHIN}
                                   : prove_within(arena, after, before, PROOF_BUDGET);
    if (proof.result != PROOF_WITHIN) {
        strings_add(arena, &gains,
                    proof.result == PROOF_EXCEEDS
                        ? counterexample_words(arena, &proof.counterexample)
                        : "perhaps more: the rules are too intricate to compare");
    }
    return gains;
}

struct strings terms_gains(const struct team_terms *before, const struct team_terms *after)
{
    struct arena *arena = after->document.arena;
    struct strings gains = find_gains(&before->document, &after->document);
    if (before->has_boundary || after->has_boundary) {
        struct strings room = find_gains(&before->boundary, &after->boundary);
        struct strings told = strings_of(arena, gains.items);
        strings_sort(&told);
        list_each (words, room) {
            if (!strings_contain_sorted(&told, *words)) {
                strings_printf(arena, &gains, "in the boundary, %s", *words);
            }
        }
    }
    add_agents(&before->boundary, &after->boundary, &gains);
    if (gains.len > GAINS_MAX) {
        gains.items[GAINS_MAX - 1] = arena_printf(arena, "and %zu more", gains.len - GAINS_MAX + 1);
        gains.len = GAINS_MAX;
    }
    list_each (words, gains) {
        *words = with_tilde(arena, *words);
    }
    return gains;
}
