/* The steps from a run's inputs to one sandbox's plan. Runs in ringfort, whose own variables hold
 * no key by now. */
#include "plan/sandbox/draft.h"

#include "lib/base/builtin.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/policy/aws_hosts.h"
#include "lib/policy/environment.h"
#include "lib/proxy/proxies.h"
#include "plan/mounts/grants.h"
#include "plan/mounts/listing.h"
#include "plan/sandbox/dependencies.h"

void draft_add_seed(struct sandbox_draft *draft, enum seed_kind kind, const char *path,
                    const char *text)
{
    seeds_add(draft->in.context->arena, &draft->plan.seeds, kind, path, text);
}

struct strings draft_denied_paths(const struct sandbox_draft *draft)
{
    const struct places *places = &draft->in.context->places;
    struct arena *arena = draft->in.context->arena;
    struct strings denied =
        strings_of(arena, WORDS(places->state, places->config, "/proc", "/dev", "/sys"));
    strings_extend(arena, &denied, draft->key_files.items);
    list_each (rule, draft->in.policy->files) {
        if (rule->access == FILE_DENY) {
            strings_add(arena, &denied, path_real(arena, rule->path));
        }
    }
    return denied;
}

static int add_system(struct sandbox_draft *draft, UNUSED struct error *err)
{
    struct layout *layout = &draft->plan.layout;
    if (draft->in.image) {
        layout_add_bare(layout);
    } else {
        layout_add_system(layout, draft->in.context->places.state);
    }
    ca_add_mounts(&draft->in.host->ca, layout);
    return 0;
}

static int add_programs(struct sandbox_draft *draft, struct error *err)
{
    const struct plan_inputs *in = &draft->in;
    const struct workspace *workspace = &in->work->workspace;
    const struct program_search search = {in->context,
                                          in->agent,
                                          in->argv,
                                          workspace->project.path,
                                          draft->project_inside,
                                          &workspace->distrusted,
                                          draft->home_inside,
                                          workspace->path};
    return in->image ? image_add_programs(in->image, &search, &draft->plan, &draft->env, err)
                     : programs_add(&search, &draft->plan, &draft->env, err);
}

/* The guide is in a file of the home, or on the command line. */
static int extend_guide(struct sandbox_draft *draft, UNUSED struct error *err)
{
    if (!draft->in.agent || draft->also.len == 0) {
        return 0;
    }
    struct arena *arena = draft->in.context->arena;
    const char *guide = builtin_file(GUIDE_FILE).data;
    const char *longer =
        arena_printf(arena, "%s\n%s\n- %s\n", guide, builtin_file("guide-also.md").data,
                     strings_join(arena, &draft->also, "\n- "));
    list_each (word, draft->plan.argv) {
        *word = text_replace(arena, *word, guide, longer);
    }
    list_each (seed, draft->plan.seeds) {
        seed->text =
            seed->kind == SEED_FILE ? text_replace(arena, seed->text, guide, longer) : seed->text;
    }
    return 0;
}

static int set_start_folder(struct sandbox_draft *draft, UNUSED struct error *err)
{
    const struct workspace *workspace = &draft->in.work->workspace;
    const char *subfolder = workspace->project.subfolder;
    if (draft->plan.server) { /* npx and uv would obey the project's files */
        draft->plan.cwd = draft->home_inside;
        return 0;
    }
    if (*subfolder &&
        (draft->in.policy->mode == MODE_IN_PLACE
             ? globs_match(&workspace->hide, subfolder) || has_git_component(subfolder)
             : !S_ISDIR(work_mode_in_copy(draft->in.work, subfolder)))) {
        notify(draft->in.context->notifier,
               "%s is not in the sandbox, so the command starts at the project's top", subfolder);
        subfolder = "";
    }
    draft->plan.cwd = path_join(draft->in.context->arena, draft->project_inside, subfolder);
    return 0;
}

static int set_environment(struct sandbox_draft *draft, UNUSED struct error *err)
{
    const struct plan_inputs *in = &draft->in;
    struct arena *arena = in->context->arena;
    struct variables *env = &draft->env;
    variables_set(arena, env, "HOME", draft->home_inside);
    variables_set(arena, env, "PWD", draft->plan.cwd);
    variables_set(arena, env, "USER", SANDBOX_USER);
    variables_set(arena, env, "LOGNAME", SANDBOX_USER);
    variables_set(arena, env, "SHELL", in->image ? in->image->shell : sandbox_shell());
    variables_set(arena, env, "RINGFORT_SANDBOX", in->work->workspace.name);
    variables_add_terminal(arena, env);
    ca_add_variables(arena, env);
    variables_merge(arena, env, &draft->agent_env);
    list_each (name, in->policy->env_pass) {
        if (getenv(*name) && proxies_own_variable(*name)) {
            notify(in->context->notifier,
                   "%s is not passed in: ringfort uses that proxy for the sandbox", *name);
        } else if (getenv(*name)) {
            variables_set(arena, env, *name, getenv(*name));
        }
    }
    variables_merge(arena, env, &in->policy->env_set);
    ca_add_java_options(arena, env);
    if (!draft->plan.server) {
        variables_merge(arena, env, &in->keyring->env);
    }
    /* Last, so that no rule can put the real key in its place. */
    list_each (key, in->policy->keys) {
        variables_set(arena, env, key->env, key->placeholder);
        if (key->signs) {
            variables_set(arena, env, AWS_SECRET_VARIABLE,
                          usual_placeholder(arena, AWS_SECRET_VARIABLE));
        }
    }
    draft->plan.env = variables_to_strings(arena, env);
    return 0;
}

static int add_image(struct sandbox_draft *draft, struct error *err)
{
    return draft->in.image ? image_add_mounts(draft->in.image, &draft->plan.layout, err) : 0;
}

static void choose_places(struct sandbox_draft *draft)
{
    const struct plan_inputs *in = &draft->in;
    const struct project *project = &in->work->workspace.project;
    const struct file_rule *rule = grants_displacing_copy(in->policy, project->path);
    draft->home_inside = grants_home_inside(in->policy, in->context->places.home, project->path);
    draft->project_inside = layout_place(in->context->arena, project->path);
    if (rule || (in->policy->mode != MODE_IN_PLACE &&
                 str_equal(draft->project_inside, draft->home_inside))) {
        draft->project_inside = path_join(in->context->arena, SANDBOX_HOME, project->name);
    }
    if (rule && !draft->plan.side) {
        notify(in->context->notifier, "the real %s is granted (%s), so the copy is at %s",
               rule->path, rule->origin, draft->project_inside);
    }
}

int draft_fill(struct sandbox_draft *draft, struct error *err)
{
    static int (*const steps[])(struct sandbox_draft *, struct error *) = {
        add_system,
        draft_add_home,
        draft_add_files,
        draft_hide_logins,
        add_programs,
        draft_add_acp,
        draft_add_wrappers,
        draft_add_session_files,
        draft_add_local_names,
        draft_add_browsers,
        draft_hide_key_files,
        draft_add_dependencies,
        draft_seed_home,
        extend_guide,
        draft_add_other_names,
        draft_add_mount_points,
        draft_add_conversations,
        set_start_folder,
        set_environment,
        add_image,
        draft_hide_system_secrets,
    };
    const struct plan_inputs *in = &draft->in;
    const struct workspace *workspace = &in->work->workspace;
    struct arena *arena = in->context->arena;
    const char *usual = in->agent ? in->agent->name : COMMANDS_HOME;
    draft->plan.policy = *in->policy;
    draft->plan.layout.arena = arena;
    draft->plan.home = arena_printf(arena, "%s/" HOMES_FOLDER "/%s", workspace->path,
                                    in->home_name ? in->home_name : usual);
    draft->plan.copy = path_join(arena, workspace->path, WORK_FOLDER);
    choose_places(draft);
    draft->logins.context = in->context;
    list_each (other, in->work->also) {
        strings_add(arena, &draft->also, (*other)->workspace.project.path);
    }
    int r = 0;
    for (size_t i = 0; i < ARRAY_LEN(steps) && (r == 0 || draft->goes_on); i++) {
        struct error later = {0};
        r = steps[i](draft, r < 0 ? &later : err) < 0 ? error_code(err) : r;
    }
    return r;
}

void draft_finish(struct sandbox_draft *draft)
{
    struct layout *layout = &draft->plan.layout;
    size_t count = layout->mounts.len;
    draft->plan.restorable |= layout->covered.len > 0;
    layout->needs_restoring = !listings_add(layout);
    if (layout->mounts.len != count) {
        /* Else git would not find a listed repository from one of its folders. */
        strings_add(layout->arena, &draft->plan.env, "GIT_DISCOVERY_ACROSS_FILESYSTEM=1");
    }
}
