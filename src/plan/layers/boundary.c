/* Holds policies to the boundary. Runs in the planner. */
#include "plan/layers/boundary.h"

#include "lib/base/path.h"
#include "plan/mounts/grants.h"
#include "workspace/store/protected.h"

#include <inttypes.h>
#include <sys/stat.h>

/* The user's own catalog entries can name any host, so one counts only if the boundary names it.
 * In a boundary that is not the user's own, a built-in name means the built-in entry. If
 * `only` is given and the boundary names no agents, the others are left out. */
static int admit_agents(struct policy *policy, const char *config, bool is_own, const char *only,
                        struct error *err)
{
    struct strings built_in = catalog_names(policy->arena, NULL);
    struct strings names = policy->agents_origin ? policy->agents : built_in;
    strings_sort(&names);
    list_each (name, names) {
        if (only && !policy->agents_origin && !str_equal(*name, only)) {
            continue;
        }
        struct agent agent;
        bool as_changed = policy->agents_origin && (is_own || !strings_contain(&built_in, *name));
        if (catalog_load(policy->arena, as_changed ? config : NULL, *name, &agent, err) < 0) {
            error_prefix(err, "%s", policy->agents_origin ? policy->agents_origin : *name);
            return error_code(err);
        }
        if (agent.whole_account && !policy->agents_origin) {
            continue;
        }
        policy_merge(policy, &agent.layer);
        list_each (login, agent.logins) {
            if (login_comes_with_agent(login)) {
                policy_merge(policy, &login->layer);
            }
        }
    }
    return 0;
}

/* A sandbox can change its copy of the project, and `apply` asks about protected names only. */
static void warn_if_unprotected(struct arena *arena, const struct boundary_file *file,
                                const struct layer_sources *sources)
{
    list_each (place, file->places) {
        const char *inside = sources->project ? path_beneath(*place, sources->project) : NULL;
        struct protected_paths list =
            inside ? protected_builtin(arena) : (struct protected_paths){0};
        if (inside && !protected_reason(arena, &list, inside, NULL)) {
            notify(sources->notifier,
                   "the boundary depends on the project's %s, and review would not flag a change "
                   "to that; keep it outside, or in a file named " USER_BOUNDARY_FILE,
                   inside);
        }
    }
}

/* `file->policy` is as it was read. */
static int complete(struct arena *arena, const struct file_roots *roots, struct boundary_file *file,
                    struct error *err)
{
    struct policy policy = file->policy;
    const char *config = roots->places->config;
    bool is_own = str_equal(file->name, path_join(arena, config, USER_BOUNDARY_FILE));
    if (admit_agents(&policy, config, is_own, file->only_agent, err) < 0) {
        error_prefix(err, "cannot use the boundary");
        return error_code(err);
    }
    if (policy.commands) {
        error_fill(err, -EINVAL, false, "the boundary %s has \"commands\"", file->name);
        return error_remedy(err, "move those rules to its top level, which holds for both sides");
    }
    if (policy.mode == MODE_IN_PLACE && !policy.names_git) {
        policy.git = GIT_HISTORY;
    }
    struct strings distrusted = grants_distrusted(&policy, roots->project);
    file->policy = file_access_resolve(arena, roots, &policy, &distrusted);
    list_each (entry, file->policy.mcp) {
        entry->own = file_access_resolve(arena, roots, &entry->own, &distrusted);
    }
    return 0;
}

const struct boundary_file *boundary_of_team(const struct boundary *boundary)
{
    return boundary->files.len > 0 && boundary->files.items[0].is_teams ? boundary->files.items
                                                                        : NULL;
}

void boundary_put_team(struct arena *arena, struct boundary *boundary, struct boundary_file team)
{
    struct boundary anew = {.roots = boundary->roots};
    list_add(arena, anew.files, team);
    list_each (file, boundary->files) {
        if (!file->is_teams) {
            list_add(arena, anew.files, *file);
        }
    }
    *boundary = anew;
}

int boundary_set_team(struct arena *arena, struct boundary *boundary,
                      const struct layer_sources *sources, struct error *err)
{
    const struct enrolment *enrolment = &sources->team->enrolment;
    if (enrolment->revision.number == 0) {
        return 0;
    }
    struct boundary_file file = {
        arena_printf(arena, "of the team (revision %" PRId64 ")", enrolment->revision.number),
        .is_teams = true};
    if (sources->for_run && !sources->reloading && !sources->team->bounds.agents_origin) {
        file.only_agent = sources->agent ? sources->agent->name : "";
    }
    struct layer_sources quiet = *sources; /* its layer has said what there is to say */
    quiet.notifier = &(struct notifier){0};
    if (layers_complete_alone(arena, boundary->roots.places, &quiet, &sources->team->bounds,
                              &file.policy, err) < 0 ||
        complete(arena, &boundary->roots, &file, err) < 0) {
        return error_code(err);
    }
    boundary_put_team(arena, boundary, file);
    return 0;
}

void boundary_close_team(struct arena *arena, struct boundary *boundary)
{
    boundary_put_team(
        arena, boundary,
        (struct boundary_file){"of the team, whose latest revision cannot be used",
                               .policy = {arena, .mode = MODE_READ_ONLY, .git = GIT_NONE},
                               .is_teams = true});
}

void boundary_admit_all(struct arena *arena, struct boundary *boundary)
{
    list_each (file, boundary->files) {
        struct error ignored;
        file->policy.arena = arena;
        best_effort(file->only_agent && admit_agents(&file->policy, NULL, false, NULL, &ignored));
        file->only_agent = NULL;
    }
}

static int add_file(struct arena *arena, struct boundary *boundary, const char *name,
                    const struct layer_sources *sources, struct error *err)
{
    struct boundary_file file = {.name = name};
    if (layers_load_alone(arena, boundary->roots.places, sources, name, &file.policy, err) < 0) {
        error_prefix(err, "cannot use the boundary");
        return error_code(err);
    }
    if (complete(arena, &boundary->roots, &file, err) < 0) {
        return error_code(err);
    }
    const char *real = path_absolute(arena, name);
    best_effort(path_resolve(arena, real, &file.places, &real));
    strings_add(arena, &file.places, real);
    warn_if_unprotected(arena, &file, sources);
    list_add(arena, boundary->files, file);
    return 0;
}

int boundary_load_team(struct arena *arena, const struct places *places,
                       const struct layer_sources *sources, struct boundary *out_boundary,
                       struct error *err)
{
    struct boundary boundary = {.roots = {places, sources->project}};
    sources = layers_with_team(arena, places, sources, err);
    if (!sources || boundary_set_team(arena, &boundary, sources, err) < 0) {
        return error_code(err);
    }
    *out_boundary = boundary;
    return 0;
}

int boundary_load(struct arena *arena, const struct places *places,
                  const struct layer_sources *sources, struct boundary *out_boundary,
                  struct error *err)
{
    struct boundary boundary;
    const char *own = path_join(arena, places->config, USER_BOUNDARY_FILE);
    if (boundary_load_team(arena, places, sources, &boundary, err) < 0) {
        return error_code(err);
    }
    struct stat st;
    /* One that is there but cannot be read, such as a broken link, stops the run. */
    int r = sys_result(lstat(own, &st));
    if ((r != -ENOENT && r != -ENOTDIR && add_file(arena, &boundary, own, sources, err) < 0) ||
        (sources->boundary_file &&
         add_file(arena, &boundary, sources->boundary_file, sources, err) < 0)) {
        return error_code(err);
    }
    *out_boundary = boundary;
    return 0;
}

/* Gives both with the default access spelled out, for the sandbox and for each MCP server. */
static void spell_out(struct arena *arena, const struct file_roots *roots,
                      const struct policy *resolved, const struct policy *boundary,
                      struct policy *out_inner, struct policy *out_outer)
{
    bool in_place = resolved->mode == MODE_IN_PLACE;
    struct policy inner = file_access_of_policy(arena, roots, resolved);
    struct policy outer = file_access_of_boundary(arena, roots, boundary, in_place);
    /* In place, to hide a path is to deny it. */
    list_each (rule, boundary->files) {
        const char *inside =
            in_place && roots->project ? path_beneath(rule->path, roots->project) : NULL;
        if (inside && *inside && file_access_hidden_by(arena, resolved, inside)) {
            list_add(arena, inner.files, {rule->path, FILE_DENY, .origin = NULL});
        }
    }
    memset(&inner.mcp, 0, sizeof inner.mcp);
    memset(&outer.mcp, 0, sizeof outer.mcp);
    struct policy whole = *resolved;
    whole.arena = arena;
    list_each (entry, resolved->mcp) {
        const struct mcp_entry *bounds = mcp_entry_bounds(boundary, entry->name);
        struct mcp_entry server = mcp_entry_resolve(&whole, entry->name);
        if (bounds) {
            struct mcp_entry limit = *bounds;
            struct policy own =
                file_access_resolve(arena, roots, &server.own, &(struct strings){0});
            limit.name = server.name;
            spell_out(arena, roots, &own, &bounds->own, &server.own, &limit.own);
            list_add(arena, outer.mcp, limit);
        }
        list_add(arena, inner.mcp, server);
    }
    *out_inner = inner;
    *out_outer = outer;
}

static struct proof prove_file(struct arena *arena, const struct file_roots *roots,
                               const struct policy *resolved, const struct policy *boundary)
{
    struct policy inner;
    struct policy outer;
    spell_out(arena, roots, resolved, boundary, &inner, &outer);
    return prove_within(arena, &inner, &outer, PROOF_BUDGET);
}

/* A file that has no entry for the server leaves it nothing. */
struct boundary boundary_of_server(struct arena *arena, const struct boundary *boundary,
                                   const char *name)
{
    struct boundary narrowed = {.roots = boundary->roots};
    list_each (file, boundary->files) {
        const struct mcp_entry *bounds = mcp_entry_bounds(&file->policy, name);
        list_add(arena, narrowed.files, *file);
        narrowed.files.items[narrowed.files.len - 1].policy =
            bounds ? bounds->own : (struct policy){.arena = arena};
    }
    return narrowed;
}

bool boundary_holds_server(const struct boundary *boundary, const struct mcp_entry *server)
{
    AUTO_ARENA struct arena arena = {0};
    struct policy alone = {&arena, .mode = server->own.mode};
    bool holds = true;
    list_add(&arena, alone.mcp, *server);
    list_each (file, boundary->files) {
        struct policy inner;
        struct policy outer;
        spell_out(&arena, &boundary->roots, &alone, &file->policy, &inner, &outer);
        holds &= prove_within(&arena, &(struct policy){.mcp = inner.mcp},
                              &(struct policy){.mcp = outer.mcp}, PROOF_BUDGET)
                     .result == PROOF_WITHIN;
    }
    return holds;
}

struct boundary_proof boundary_prove(struct arena *arena, const struct boundary *boundary,
                                     const struct policy *policy)
{
    struct policy resolved =
        file_access_resolve(arena, &boundary->roots, policy, &(struct strings){0});
    struct boundary_proof found = {.proof.result = PROOF_WITHIN};
    list_each (file, boundary->files) {
        struct proof proof = prove_file(arena, &boundary->roots, &resolved, &file->policy);
        if (proof.result != PROOF_WITHIN && file->only_agent) {
            struct policy whole = {.arena = arena};
            struct error ignored;
            policy_merge(&whole, &file->policy);
            if (admit_agents(&whole, NULL, false, NULL, &ignored) == 0) {
                proof = prove_file(arena, &boundary->roots, &resolved, &whole);
            }
        }
        proof.work += found.proof.work;
        found.proof.work = proof.work;
        if (proof.result != PROOF_WITHIN) {
            found = (struct boundary_proof){proof, file};
        }
        if (proof.result == PROOF_EXCEEDS) {
            break;
        }
    }
    if (found.proof.result != PROOF_EXCEEDS && policy->commands) {
        struct boundary_proof commands = boundary_prove(arena, boundary, policy->commands);
        found = commands.proof.result == PROOF_WITHIN ? found : commands;
    }
    return found;
}

int boundary_explain(const struct boundary_proof *found, const char *what, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    const struct counterexample *example = &found->proof.counterexample;
    if (found->proof.result == PROOF_WITHIN) {
        return 0;
    }
    if (found->proof.result == PROOF_INCONCLUSIVE) {
        error_fill(err, -EPERM, false,
                   "inconclusive: %s is too intricate to be proved within the boundary %s", what,
                   found->file->name);
        return error_remedy(err, "use fewer patterns that have several wildcards, or write them "
                                 "just as the boundary does");
    }
    error_fill(err, -EPERM, false, "%s exceeds the boundary %s: it allows %s%s", what,
               found->file->name, counterexample_words(&arena, example),
               example->origin ? arena_printf(&arena, " (%s)", example->origin) : "");
    const struct file_rule *rule = example->kind == EXCESS_READ || example->kind == EXCESS_WRITE
                                       ? policy_file_rule(&found->file->policy, example->subject)
                                       : NULL;
    if (example->denied_by && (example->kind <= EXCESS_ADDRESS || rule)) {
        return error_remedy(err, "%s %s that; the policy must say so too", example->denied_by,
                            rule && rule->access == FILE_READ ? "allows only reading" : "denies");
    }
    return error_remedy(err, "%s, or %s",
                        example->kind == EXCESS_LIMIT          ? "set that limit in the policy"
                        : example->kind == EXCESS_PROJECT_PATH ? "add that to workspace.hide"
                                                               : "narrow the policy",
                        found->file->is_teams ? "ask the team to allow it"
                                              : "have the boundary widened");
}

int boundary_check(const struct boundary *boundary, const struct policy *policy, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    if (policy->agents_origin) {
        error_fill(err, -EINVAL, false, "%s: \"agents\" belongs in a boundary, not in a policy",
                   policy->agents_origin);
        return error_remedy(err, "remove it, or give that file as --boundary");
    }
    if (boundary->files.len == 0) {
        return 0;
    }
    struct boundary_proof found = boundary_prove(&arena, boundary, policy);
    return boundary_explain(&found, "the policy", err);
}
