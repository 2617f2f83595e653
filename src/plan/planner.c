/* The planner's main line. Runs in ringfort. Any step that fails leaves the command unstarted. */
#include "plan/planner.h"

#include "lib/base/builtin.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "plan/layers/also.h"
#include "plan/mounts/grants.h"
#include "plan/personal/personal.h"
#include "plan/push/push.h"
#include "plan/sandbox/git_https.h"
#include "plan/servers/servers.h"
#include "plan/setup/offers.h"
#include "plan/split/split.h"
#include "workspace/client/preview.h"

int planner_read_policy(struct planner *planner, struct error *err)
{
    const struct context *context = planner->context;
    const struct run_options *options = &planner->options;
    struct workspace *workspace = &planner->work.workspace;
    struct agent *agent = arena_alloc(context->arena, sizeof *agent);
    int r =
        catalog_load(context->arena, context->places.config, options->argv.items[0], agent, err);
    planner->agent = r == 0 ? agent : NULL;
    if ((r < 0 && r != -ENOENT) ||
        workspace_init(workspace, context->arena, context->places.home, err) < 0) {
        return error_code(err);
    }
    if (options->login && !planner->agent) {
        error_fill(err, -EINVAL, false, "--login is for an agent, and %s is none",
                   options->argv.items[0]);
        return error_remedy(err, "`ringfort agents` lists them");
    }
    if (options->acp && options->split) {
        error_fill(err, -ENOTSUP, false,
                   "--acp cannot go with --split: an adapter can give the agent other settings, "
                   "and so another shell");
        return error_remedy(err, "leave one of them out");
    }
    if (options->acp && agent_choose_acp(planner->agent, options->argv.items[0], err) < 0) {
        return error_code(err);
    }
    planner->sources = (struct layer_sources){
        workspace->project.path, options->policy_file,   &options->flags,         planner->agent,
        context->notifier,       options->boundary_file, .split = options->split, .for_run = true};
    if (team_rules_load(context->arena, &context->places, &planner->sources.team, err) < 0 ||
        layers_load_base(context->arena, &context->places, &planner->sources, &planner->base, err) <
            0 ||
        boundary_load(context->arena, &context->places, &planner->sources, &planner->boundary,
                      err) < 0) {
        return error_code(err);
    }
    workspace->distrusted = grants_distrusted(&planner->base.policy, workspace->project.path);
    planner->keyring = (struct keyring){context,
                                        &planner->base.policy,
                                        planner->agent,
                                        options->env_files,
                                        &workspace->distrusted,
                                        &planner->options.argv,
                                        options->dry,
                                        .may_sign_in = true,
                                        .project = workspace->project.path,
                                        .env_words = options->env_words};
    return 0;
}

static struct plan_inputs inputs_of(const struct planner *planner)
{
    return (struct plan_inputs){planner->context,
                                planner->options.argv,
                                planner->agent,
                                &planner->policy,
                                &planner->keyring,
                                &planner->host,
                                &planner->work,
                                planner->image,
                                planner->keyring.home_name,
                                planner->options.split,
                                planner->options.context_mode};
}

static int check_project(const struct planner *planner, struct error *err)
{
    const char *state = planner->context->places.state;
    const char *project = planner->sources.project;
    if (path_is_within(state, project) || path_is_within(project, state)) {
        error_fill(err, -EPERM, false, "the project overlaps ringfort's state folder %s", state);
        return error_remedy(err, "set XDG_STATE_HOME to a folder outside it");
    }
    return 0;
}

/* Where they are why the policy exceeds the boundary, no file has a line to take out. */
static void blame_answers(const struct planner *planner, const struct base_policy *unanswered,
                          struct error *err)
{
    struct arena *arena = planner->context->arena;
    struct strings items = {0};
    list_each (answer, unanswered->answers) {
        struct error excess;
        if (answer_holds(answer, planner->agent ? planner->agent->name : NULL) &&
            offer_prove(unanswered, &planner->sources, &planner->boundary, answer, &excess) < 0) {
            strings_printf(arena, &items, "--without %s", answer->item);
        }
    }
    strings_sort(&items);
    if (items.len > 0) {
        error_fill_remedy(err, "`ringfort setup %s` takes back the answers that exceed it",
                          strings_join(arena, &items, " "));
    }
}

int planner_find_keys(struct planner *planner, struct error *err)
{
    const struct context *context = planner->context;
    struct keyring *keyring = &planner->keyring;
    if (planner->agent) {
        const char *name = planner->agent->name;
        keyring->answered_login = answers_term(&planner->base.answers, ITEM_LOGIN, name);
        keyring->answered_cloud = answers_term(&planner->base.answers, ITEM_CLOUD, name);
    }
    struct base_policy unanswered = planner->base;
    if (unanswered.answers.len > 0) {
        unanswered.policy = (struct policy){.arena = context->arena};
        policy_merge(&unanswered.policy, &planner->base.policy);
    }
    if (layers_add_answers(&planner->base, &planner->sources, err) < 0 ||
        (planner->agent &&
         keyring_choose(keyring, planner->agent, planner->options.login, err) < 0) ||
        layers_add_agent(&planner->base, &planner->sources, &planner->policy, err) < 0) {
        return error_code(err);
    }
    if (boundary_check(&planner->boundary, &planner->policy, err) < 0) {
        blame_answers(planner, &unanswered, err);
        return error_code(err);
    }
    for (struct policy *side = &planner->policy; side; side = side->commands) {
        struct strings notices = push_withhold_token(side->arena, side);
        list_each (notice, notices) {
            notify(context->notifier, "%s", *notice);
        }
    }
    planner->work.workspace.distrusted =
        grants_distrusted(&planner->policy, planner->sources.project);
    keyring->policy =
        servers_key_policy(split_key_policy(&planner->policy, planner->options.split));
    struct plan_inputs in = inputs_of(planner);
    if (split_check(&in, err) < 0 || keyring_open(keyring, err) < 0 ||
        (planner->agent &&
         keyring_pass_variables(keyring, planner->agent, &planner->policy, err) < 0)) {
        return error_code(err);
    }
    planner->work.context = context;
    return check_project(planner, err) < 0 ? error_code(err)
                                           : also_plan(&planner->work, &planner->policy, err);
}

static struct strings local_paths(const struct planner *planner)
{
    struct arena *arena = planner->context->arena;
    struct strings paths = {0};
    list_each (name, planner->agent->local) {
        strings_add(arena, &paths, *name);
        for (const char *folder = planner->work.workspace.project.subfolder; *folder;
             folder = path_parent(arena, folder)) {
            strings_add(arena, &paths, path_join(arena, folder, *name));
        }
    }
    list_each (file, planner->agent->local_settings) {
        strings_add(arena, &paths, file->name);
    }
    return paths;
}

int planner_prepare(struct planner *planner, struct error *err)
{
    const struct run_options *options = &planner->options;
    struct work *work = &planner->work;
    const struct image_request image = {planner->context, options->image_ref,
                                        &planner->policy, &planner->boundary,
                                        &work->workspace, &planner->keyring.key_files};
    work->policy = servers_work_policy(&planner->policy);
    work->split = options->split;
    work->agent = planner->agent ? planner->agent->name : NULL;
    work->local = planner->agent ? local_paths(planner) : (struct strings){0};
    if ((options->image_ref && image_prepare(&image, &planner->image, err) < 0) ||
        (options->dry ? host_examine : host_prepare_caches)(planner->context, &planner->host, err) <
            0) {
        return error_code(err);
    }
    return (options->dry ? work_preview : work_prepare)(work, options->name, err);
}

/* The guide is in a file of the home, or on the command line. */
static void add_to_guide(struct arena *arena, struct sandbox_plan *sandbox, const char *part)
{
    const char *guide = builtin_file(GUIDE_FILE).data;
    const char *longer = arena_printf(arena, "%s\n%s", guide, part);
    list_each (word, sandbox->argv) {
        *word = text_replace(arena, *word, guide, longer);
    }
    list_each (seed, sandbox->seeds) {
        seed->text =
            seed->kind == SEED_FILE ? text_replace(arena, seed->text, guide, longer) : seed->text;
    }
}

static int add_server(const struct planner *planner, const struct sandbox_draft *agent,
                      const struct mcp_entry *server, struct plan *plan, struct error *err)
{
    struct arena *arena = planner->context->arena;
    struct boundary bounds = boundary_of_server(arena, &planner->boundary, server->name);
    struct sandbox_draft draft;
    if (server_fill(agent, server, &draft, err) < 0) {
        return error_code(err);
    }
    draft_finish(&draft);
    list_add(arena, plan->sandboxes, draft.plan);
    plan->mcp_filter = servers_filter_program(planner->context);
    return boundary_check_sandbox(&bounds, &draft.plan, &(struct variables){0}, err);
}

int planner_compile(const struct planner *planner, struct plan *out_plan,
                    struct launch_keys *out_keys, struct error *err)
{
    struct arena *arena = planner->context->arena;
    const struct workspace *workspace = &planner->work.workspace;
    struct sandbox_draft drafts[PLAN_SIDES_MAX] = {{.in = inputs_of(planner)}};
    struct plan plan = {workspace->name, workspace->path, .joinable = true,
                        .started_in_subfolder = *workspace->project.subfolder};
    strings_extend(arena, &drafts[0].key_files, planner->keyring.key_files.items);
    if (planner->agent) {
        variables_merge(arena, &drafts[0].agent_env, &planner->agent->env);
    }
    if (draft_fill(&drafts[0], err) < 0 ||
        (planner->options.split && split_fill(&drafts[0], &drafts[1], err) < 0)) {
        return error_code(err);
    }
    const char *pushing = push_describe(arena, &planner->base.answers);
    if (pushing) {
        add_to_guide(arena, &drafts[0].plan, pushing);
    }
    if (planner->policy.mcp.len > 0 && servers_connect(&drafts[0], err) < 0) {
        return error_code(err);
    }
    if (planner->left_out) {
        add_to_guide(arena, &drafts[0].plan, planner->left_out);
    }
    for (size_t i = 0; i < (planner->options.split ? 2U : 1U); i++) {
        git_https_configure(&drafts[i]);
        draft_finish(&drafts[i]);
        if (boundary_check_sandbox(&planner->boundary, &drafts[i].plan, &planner->keyring.env,
                                   err) < 0) {
            if (i > 0) {
                error_prefix(err, "for commands");
            }
            return error_code(err);
        }
        list_add(arena, plan.sandboxes, drafts[i].plan);
    }
    list_each (server, planner->policy.mcp) {
        if (add_server(planner, &drafts[0], server, &plan, err) < 0) {
            error_prefix(err, "for the MCP server %s", server->name);
            return error_code(err);
        }
    }
    plan_assemble(&plan, planner->context, &planner->host, &planner->keyring, out_keys);
    *out_plan = plan;
    return 0;
}

/* The helper may not read the person's home, and has no key to look for in it. */
static int read_contents(const struct planner *planner, struct seed_request *request, int out_fd)
{
    const char *project = planner->sources.project;
    struct known_secrets keys = keyring_seen_values(&planner->keyring, planner->context->arena);
    AUTO_SETTINGS struct settings_list files =
        settings_load(planner->agent, planner->context->places.home, project, false);
    personal_find_secrets(planner->agent, &files, project, &keys);
    int r = 0;
    list_each (content, request->contents) {
        AUTO_BUF struct buf text = {0};
        content->refusal = personal_read(&request->seeds.items[content->seed], &keys, &text);
        content->len = content->refusal ? 0 : text.len;
        r = r < 0 || content->refusal ? r : write_all(out_fd, buf_span(&text));
    }
    return r < 0 ? r : sys_result((int)lseek(out_fd, 0, SEEK_SET));
}

int planner_seed(struct planner *planner, const struct plan *plan, struct error *err)
{
    list_each (sandbox, plan->sandboxes) {
        struct seed_request request = {path_beneath(sandbox->home, plan->folder),
                                       .seeds = sandbox->seeds,
                                       .has_local = planner->agent && !sandbox->server &&
                                                    planner->policy.mode != MODE_IN_PLACE};
        if (work_seed(&planner->work, &request, -EBADF, err) < 0) {
            return error_code(err);
        }
        if (request.contents.len == 0) {
            continue;
        }
        AUTO_CLOSE int fd = memory_file(span_of(""));
        int r = fd < 0 ? fd : read_contents(planner, &request, fd);
        if (r < 0) {
            return error_cause(err, r, "cannot copy your files for %s", planner->agent->title);
        }
        if (work_seed(&planner->work, &request, fd, err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

void planner_clear(struct planner *planner)
{
    keyring_clear(&planner->keyring);
    work_clear(&planner->work);
    image_close(planner->image);
}
