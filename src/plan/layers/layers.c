/* Reads and merges the policy's layers. Runs in the planner, and distrusts the project's. */
#include "plan/layers/layers.h"

#include "lib/base/builtin.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/policy/mcp_entry.h"
#include "plan/agents/presets.h"
#include "plan/layers/commands_side.h"
#include "plan/layers/spelling.h"
#include "plan/mounts/grants.h"

enum source {
    SOURCE_NAMED,    /* on the command line, so it may be a pipe */
    SOURCE_AGAIN,    /* the same, in mid-run, when a pipe is spent and must not block us */
    SOURCE_OPTIONAL, /* found by us */
};

/* A file as one layer. */
struct layer_file {
    const char *path;
    const char *shown_as;
    enum source source;
    struct span bytes; /* those that were parsed; NULL data if there is no file */
    struct policy layer;
};

static int load_file(struct layer_file *file, const struct places *places, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    bool named = file->source == SOURCE_NAMED;
    AUTO_CLOSE int fd = named ? sys_result(open(file->path, O_RDONLY | O_CLOEXEC)) : -EBADF;
    int r = named ? (fd < 0 ? fd : read_all(fd, DOCUMENT_BYTES_MAX, &text))
                  : read_file(file->path, DOCUMENT_BYTES_MAX, &text);
    if ((r == -ENOENT || r == -ENOTDIR) && file->source == SOURCE_OPTIONAL &&
        !file_exists(file->path)) {
        return 0;
    }
    if (r == -EFBIG) {
        return error_set(err, r, "the policy %s is larger than %zu MiB", file->shown_as,
                         DOCUMENT_BYTES_MAX / MIB);
    }
    if (r < 0) {
        error_fill(err, r == -EPERM ? -EACCES : r, r != -EINVAL, "cannot read the policy %s",
                   file->shown_as);
        return error_remedy(err, "it must be a regular file that you can read");
    }
    struct arena *arena = file->layer.arena;
    struct path_bases bases = {places->home, path_parent(arena, file->path)};
    file->bytes = (struct span){arena_strndup(arena, buf_string(&text), text.len), text.len};
    return policy_parse(&file->layer, file->shown_as, file->bytes, &bases, err);
}

static struct layer_file named_file(struct arena *arena, const char *name, enum source source)
{
    return (struct layer_file){path_absolute(arena, name), name, source, .layer.arena = arena};
}

static struct policy bare_policy(struct arena *arena)
{
    return (struct policy){
        .arena = arena, .defaults = SWITCH_ON, .mode = MODE_COPY, .git = GIT_HEAD};
}

static struct registry_search search_of(const struct places *places,
                                        const struct layer_sources *sources,
                                        const struct strings *distrusted)
{
    return (struct registry_search){places->home, places->state_fd,  places->state,
                                    distrusted,   sources->notifier, .project = sources->project};
}

static int add_defaults(struct policy *policy, const struct registry_search *search,
                        struct error *err)
{
    struct policy layer = {.arena = policy->arena};
    if (policy_parse(&layer, "defaults", builtin_file("defaults.yaml"),
                     &(struct path_bases){"/", "/"}, err) < 0) {
        return error_code(err);
    }
    list_each (rule, layer.hosts) {
        rule->origin = "defaults";
    }
    registries_add(&layer, search);
    policy_merge(policy, &layer);
    return 0;
}

/* What ringfort runs on the host must not come from a place that any of the layers opens. */
static struct strings distrusted_by(const struct layer_sources *sources, const struct policy *user,
                                    const struct policy *chosen)
{
    struct policy all = {.arena = user->arena};
    if (sources->team) {
        policy_merge(&all, &sources->team->layer);
    }
    policy_merge(&all, user);
    policy_merge(&all, chosen);
    if (sources->flags) {
        policy_merge(&all, sources->flags);
    }
    struct strings places = grants_distrusted(&all, sources->project);
    strings_extend(all.arena, &places, sources->distrusted ? sources->distrusted->items : NULL);
    return places;
}

/* Gives a copy of `layer`, with the presets of each side expanded. */
static int expand(struct arena *arena, const struct policy *layer,
                  const struct registry_search *search, struct policy *out_layer, struct error *err)
{
    struct policy copy = {.arena = arena};
    policy_merge(&copy, layer);
    policy_each_part (side, &copy) {
        if (presets_expand(side, search, err) < 0) {
            return error_code(err);
        }
    }
    *out_layer = copy;
    return 0;
}

/* They are looked for again, since a server may have the defaults where the sandbox has not. */
static int complete_servers(struct policy *policy, struct registry_search search, struct error *err)
{
    struct policy defaults = {.arena = policy->arena};
    search.notifier = &(struct notifier){0};
    search.project = NULL;
    if (policy->mcp.len > 0 && add_defaults(&defaults, &search, err) < 0) {
        return error_code(err);
    }
    mcp_entries_complete(policy, &defaults);
    return 0;
}

int layers_complete_alone(struct arena *arena, const struct places *places,
                          const struct layer_sources *sources, const struct policy *layer,
                          struct policy *out_policy, struct error *err)
{
    struct policy policy = bare_policy(arena);
    struct policy expanded;
    struct strings distrusted = distrusted_by(sources, &policy, layer);
    struct registry_search search = search_of(places, sources, &distrusted);
    if (expand(arena, layer, &search, &expanded, err) < 0 ||
        (layer->defaults != SWITCH_OFF && add_defaults(&policy, &search, err) < 0)) {
        return error_code(err);
    }
    policy_merge(&policy, &expanded);
    if (complete_servers(&policy, search, err) < 0) {
        return error_code(err);
    }
    *out_policy = policy;
    return 0;
}

int layers_load_alone(struct arena *arena, const struct places *places,
                      const struct layer_sources *sources, const char *file,
                      struct policy *out_policy, struct error *err)
{
    struct layer_file named = named_file(arena, file, SOURCE_NAMED);
    return load_file(&named, places, err) < 0
               ? error_code(err)
               : layers_complete_alone(arena, places, sources, &named.layer, out_policy, err);
}

int layers_load_team(struct arena *arena, const struct places *places,
                     const struct layer_sources *sources, struct policy *out_layer,
                     struct error *err)
{
    struct policy none = {.arena = arena};
    struct strings distrusted = distrusted_by(sources, &none, &none);
    struct registry_search search = search_of(places, sources, &distrusted);
    return expand(arena, &sources->team->layer, &search, out_layer, err);
}

struct stack {
    struct layer_file user;
    struct layer_file chosen; /* the project's, or the one named in its place */
    struct policy below;      /* all that `chosen` lies on */
    struct policy team;
    struct registry_search search;
};

static int read_stack(struct arena *arena, const struct places *places,
                      const struct layer_sources *sources, struct stack *stack, struct error *err)
{
    const char *user_file = path_join(arena, places->config, USER_POLICY_FILE);
    *stack = (struct stack){{user_file, user_file, SOURCE_OPTIONAL, .layer.arena = arena},
                            {NULL, PROJECT_POLICY_FILE, SOURCE_OPTIONAL, .layer.arena = arena},
                            bare_policy(arena),
                            .team.arena = arena};
    if (sources->policy_file) {
        stack->chosen = named_file(arena, sources->policy_file,
                                   sources->reloading ? SOURCE_AGAIN : SOURCE_NAMED);
    } else if (sources->project) {
        stack->chosen.path = path_join(arena, sources->project, PROJECT_POLICY_FILE);
    }
    struct policy *user = &stack->user.layer;
    struct policy *chosen = &stack->chosen.layer;
    if (load_file(&stack->user, places, err) < 0 ||
        (stack->chosen.path && load_file(&stack->chosen, places, err) < 0)) {
        return error_code(err);
    }
    const struct team_gateway *gateway = user->gateway ? user->gateway : chosen->gateway;
    if (gateway) { /* it would be sent this machine's token */
        error_fill(err, -EINVAL, false, "%s: \"gateway\" is accepted only from a team's policy",
                   gateway->origin);
        return error_remedy(err, "remove it, or give that file to `ringfort team publish`");
    }
    struct strings *distrusted = arena_alloc(arena, sizeof *distrusted);
    *distrusted = distrusted_by(sources, user, chosen);
    struct registry_search search = stack->search = search_of(places, sources, distrusted);
    if (expand(arena, &sources->team->layer, &search, &stack->team, err) < 0) {
        return error_code(err);
    }
    policy_each_part (side, user) {
        if (presets_expand(side, &search, err) < 0) {
            return error_code(err);
        }
    }
    policy_each_part (side, chosen) {
        if (presets_expand(side, &search, err) < 0) {
            return error_code(err);
        }
        list_each (key, side->keys) {
            if (key->command.len > 0) {
                error_fill(err, -EINVAL, false, "%s: a key's %s is accepted only from %s",
                           key->origin, key->signs ? "profile or command" : "command", user_file);
                return error_remedy(err, "move that key there");
            }
        }
    }
    enum policy_switch defaults = user->defaults ? user->defaults : stack->team.defaults;
    if ((defaults != SWITCH_OFF || chosen->defaults == SWITCH_ON) &&
        add_defaults(&stack->below, &search, err) < 0) {
        return error_code(err);
    }
    policy_merge(&stack->below, &stack->team);
    policy_merge(&stack->below, user);
    return 0;
}

const struct layer_sources *layers_with_team(struct arena *arena, const struct places *places,
                                             const struct layer_sources *sources, struct error *err)
{
    struct layer_sources *full = arena_alloc(arena, sizeof *full);
    *full = *sources;
    return full->team || team_rules_load(arena, places, &full->team, err) == 0 ? full : NULL;
}

int layers_read_project(struct arena *arena, const struct places *places,
                        const struct layer_sources *sources, struct project_file *out_file,
                        struct error *err)
{
    struct stack stack;
    sources = layers_with_team(arena, places, sources, err);
    if (!sources || read_stack(arena, places, sources, &stack, err) < 0) {
        return error_code(err);
    }
    *out_file =
        (struct project_file){stack.chosen.bytes, stack.chosen.layer, stack.below, stack.search};
    return 0;
}

/* A run under another file may be able to write the project's, so that is noted too. */
static int check_project_file(const struct stack *stack, const struct layer_sources *sources,
                              const struct consent *consent, struct error *err)
{
    if (!sources->project) {
        return 0;
    }
    struct layer_file own = {path_join(consent->arena, sources->project, PROJECT_POLICY_FILE),
                             PROJECT_POLICY_FILE, SOURCE_OPTIONAL, .layer.arena = consent->arena};
    if (str_equal(own.path, stack->chosen.path)) {
        struct project_file file = {stack->chosen.bytes, stack->chosen.layer, stack->below,
                                    stack->search};
        return !sources->policy_file && trust_require(&file, consent, err) < 0
                   ? error_code(err)
                   : trust_keep_restrictions(&file, consent, err);
    }
    struct error ignored;
    best_effort(
        load_file(&own, consent->places, &ignored) < 0 ||
        trust_keep_restrictions(&(struct project_file){own.bytes, own.layer, .below = stack->below},
                                consent, &ignored));
    return 0;
}

int layers_load_base(struct arena *arena, const struct places *places,
                     const struct layer_sources *sources, struct base_policy *out_base,
                     struct error *err)
{
    struct stack stack;
    struct consent consent;
    struct answer_list answers;
    sources = layers_with_team(arena, places, sources, err);
    if (!sources || read_stack(arena, places, sources, &stack, err) < 0 ||
        consent_load(arena, places, sources->project, &consent, err) < 0 ||
        answers_load(arena, places, sources->project, &answers, err) < 0 ||
        check_project_file(&stack, sources, &consent, err) < 0) {
        return error_code(err);
    }
    const struct policy *user = &stack.user.layer;
    const struct policy *chosen = &stack.chosen.layer;
    struct policy policy = stack.below;
    /* Only now, since a project may drop the defaults and keep one of them. */
    if (chosen->defaults == SWITCH_OFF) {
        policy = bare_policy(arena);
        policy_merge(&policy, &stack.team);
        policy_merge(&policy, user);
    }
    policy_merge(&policy, chosen);
    /* No boundary speaks of it, since it grants nothing. */
    if (stack.team.preflight == SWITCH_ON && policy.preflight != SWITCH_ON) {
        error_fill(err, -EPERM, false, "%s switches off the preflight that the team asks for",
                   (chosen->preflight ? stack.chosen : stack.user).shown_as);
        return error_remedy(err, "remove \"preflight\" there");
    }
    bool has_commands = sources->split || policy.commands;
    struct policy commands = has_commands ? commands_side_begin(&policy) : (struct policy){0};
    if (commands.defaults == SWITCH_ON) {
        struct strings distrusted = distrusted_by(sources, user, chosen);
        struct registry_search search = search_of(places, sources, &distrusted);
        search.notifier = &(struct notifier){0};
        if (add_defaults(&commands, &search, err) < 0) {
            return error_code(err);
        }
    }
    list_each (approval, consent.approvals) {
        if (!approval->for_commands && (!approval->once || !sources->reloading)) {
            list_add(arena, policy.hosts, approval->rule);
        }
    }
    if (sources->flags) {
        policy_merge(&policy, sources->flags);
    }
    *out_base = (struct base_policy){policy,  commands, stack.team.git || user->git || chosen->git,
                                     consent, answers,  stack.search};
    return 0;
}

bool layers_leave_git_open(const struct base_policy *base, const char *project)
{
    bool hides = base->policy.hide.len > 0;
    list_each (rule, base->policy.files) {
        hides |= rule->access == FILE_DENY &&
                 path_is_within(path_real(base->policy.arena, rule->path), project);
    }
    return !base->git_is_set && !hides;
}

/* In a split run, git is a command and a server is the agent's. All else goes to both sides. */
int layers_add_answers(struct base_policy *base, const struct layer_sources *sources,
                       struct error *err)
{
    struct registry_search search = base->search;
    search.notifier = &(struct notifier){0}; /* the defaults have said what there is to say */
    list_each (answer, base->answers) {
        struct policy layer = {.arena = base->policy.arena};
        if (!answer_holds(answer, sources->agent ? sources->agent->name : NULL)) {
            continue;
        }
        if (answer_compile(answer, &layer, err) < 0 || presets_expand(&layer, &search, err) < 0) {
            return error_code(err);
        }
        layer.git =
            layer.git && layers_leave_git_open(base, sources->project) ? layer.git : GIT_UNSET;
        layer.names_git = false;
        list_each (server,
                   layer.mcp) { /* a file's own server of that name stands, and gets no key */
            const struct mcp_entry *written = mcp_entry_find(&base->policy, server->name);
            layer.mcp.len = written && written->command.len > 0 ? 0 : layer.mcp.len;
        }
        layer.dependencies = base->policy.dependencies ? SWITCH_UNSET : layer.dependencies;
        if (!sources->split || !str_equal(answer->item, ITEM_PUSH)) {
            policy_merge(&base->policy, &layer);
        }
        if (sources->split && !str_starts(answer->item, ITEM_MCP)) {
            policy_merge(&base->commands, &layer);
        }
    }
    return 0;
}

int layers_add_agent(const struct base_policy *base, const struct layer_sources *sources,
                     struct policy *out_policy, struct error *err)
{
    struct policy policy = base->policy;
    if (sources->agent) {
        policy = (struct policy){.arena = base->policy.arena};
        policy_merge(&policy, &base->policy);
        logins_drop_rivals(sources->agent, &policy);
        policy_merge(&policy, &sources->agent->layer);
    }
    /* Whoever works in the real project expects its branches and its log. */
    if (policy.mode == MODE_IN_PLACE && !base->git_is_set && policy.hide.len == 0) {
        policy.git = GIT_HISTORY;
    }
    if (complete_servers(&policy, base->search, err) < 0) {
        return error_code(err);
    }
    mcp_entries_keep_startable(&policy);
    list_each (server, policy.mcp) {
        if (spelling_check(&server->own, sources->project, err) < 0) {
            return error_code(err);
        }
    }
    if (policy.mcp.len > MCP_ENTRIES_MAX) {
        return error_set(err, -E2BIG, "the policy has more than %d MCP servers", MCP_ENTRIES_MAX);
    }
    if (spelling_check(&policy, sources->project, err) < 0 ||
        (base->commands.arena &&
         commands_side_finish(&policy, base->commands, sources, &base->consent, err) < 0)) {
        return error_code(err);
    }
    *out_policy = policy;
    return 0;
}

int layers_load(struct arena *arena, const struct places *places,
                const struct layer_sources *sources, struct policy *out_policy, struct error *err)
{
    struct base_policy base;
    return layers_load_base(arena, places, sources, &base, err) < 0 ||
                   layers_add_answers(&base, sources, err) < 0
               ? error_code(err)
               : layers_add_agent(&base, sources, out_policy, err);
}
