/* Lists the seeds of a sandbox's home: the tools' settings, the person's own files and the agent's.
 * Runs in ringfort, and reads nothing in that home. */
#include "plan/sandbox/draft.h"

#include "lib/base/builtin.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "plan/managers/registries.h"
#include "plan/mounts/grants.h"

static const char *fill_variable(struct arena *arena, const char *text, const char *name,
                                 const char *value)
{
    AUTO_JSON json_t *string = json_text(value);
    AUTO_BUF struct buf quoted = {0};
    json_add_to(&quoted, string, JSON_ENCODE_ANY);
    return text_replace(arena, text, arena_printf(arena, "{$%s}", name),
                        arena_strndup(arena, &buf_string(&quoted)[1], quoted.len - 2));
}

/* Within a string of JSON, {$NAME} is that variable of the entry's, or its key's placeholder. */
static const char *fill_variables(const struct sandbox_draft *draft, const char *text)
{
    struct arena *arena = draft->in.context->arena;
    if (!strstr(text, "{$")) {
        return text;
    }
    list_each (key, draft->in.agent->layer.keys) {
        text = fill_variable(arena, text, key->env, key->placeholder);
    }
    list_each (variable, draft->agent_env) {
        text = fill_variable(arena, text, variable->name, variable->value);
    }
    return text;
}

/* In each section, the key or item {project} becomes the project's place. */
static const char *fill_json(const struct sandbox_draft *draft, const char *text)
{
    AUTO_JSON json_t *wanted = json_loads(fill_variables(draft, text), 0, NULL);
    for (void *at = json_object_iter(wanted); at; at = json_object_iter_next(wanted, at)) {
        json_t *section = json_object_iter_value(at);
        json_t *per_project = json_object_get(section, "{project}");
        if (per_project) {
            json_object_set(section, draft->project_inside, per_project);
            json_object_del(section, "{project}");
        }
        json_each (i, item, section) {
            if (json_is_string(item) && str_equal(json_string_value(item), "{project}")) {
                json_array_set_new(section, i, json_text(draft->project_inside));
            }
        }
    }
    return json_format(draft->in.context->arena, wanted ? wanted : json_null(),
                       JSON_COMPACT | JSON_ENCODE_ANY);
}

static void add_agent_files(struct sandbox_draft *draft)
{
    list_each (file, draft->in.agent->home) {
        if (str_ends(file->name, ".json")) {
            draft_add_seed(draft, SEED_JSON, file->name, fill_json(draft, file->value));
        } else {
            draft_add_seed(draft, SEED_FILE, file->name,
                           text_replace(draft->in.context->arena, file->value, "{guide}",
                                        builtin_file(GUIDE_FILE).data));
        }
    }
}

static bool is_inside(const void *owner, const char *path)
{
    const struct plan_inputs *in = owner;
    const char *name = path_beneath(path, in->work->workspace.project.path);
    return in->policy->mode == MODE_IN_PLACE ? !globs_match(&in->work->workspace.hide, name)
                                             : work_mode_in_copy(in->work, name) != 0;
}

/* Points the package managers at the registries that they use outside. */
static void add_tool_files(struct sandbox_draft *draft)
{
    const struct context *context = draft->in.context;
    const struct places *places = &context->places;
    const struct project *project = &draft->in.work->workspace.project;
    struct strings distrusted = grants_distrusted(draft->in.policy, project->path);
    struct registry_search search = {
        places->home,
        places->state_fd,
        places->state,
        &distrusted,
        context->notifier,
        project->path,
        path_join(context->arena, project->path, project->subfolder),
        is_inside,
        &draft->in,
        draft->home_inside,
    };
    if (draft->plan.server) { /* or the project could choose where its package comes from */
        search.project = search.folder = NULL;
    }
    const char *npm_registry =
        registries_configure(draft->in.policy, &search, &draft->plan.seeds, &draft->env);
    list_each (seed, draft->plan.seeds) {
        if (npm_registry && *npm_registry && seed->kind == SEED_TOOL_FILE &&
            str_equal(seed->path, ".npmrc") &&
            work_is_outdated(draft->in.work, draft->plan.home, seed)) {
            variables_set(context->arena, &draft->env, "NPM_CONFIG_REGISTRY", npm_registry);
        }
    }
}

/* The project is another mount, and pnpm would otherwise make a store in it. */
static void add_pnpm_store(struct sandbox_draft *draft)
{
    struct arena *arena = draft->in.context->arena;
    AUTO_JSON json_t *store =
        json_text(path_join(arena, draft->home_inside, ".local/share/pnpm/store"));
    const char *quoted = json_format(arena, store, JSON_ENCODE_ANY);
    draft_add_seed(draft, SEED_FIRST_FILE, ".config/pnpm/rc",
                   arena_printf(arena, "store-dir=%s\n", quoted));
    draft_add_seed(draft, SEED_FIRST_FILE, ".config/pnpm/config.yaml",
                   arena_printf(arena, "storeDir: %s\n", quoted));
}

int draft_seed_home(struct sandbox_draft *draft, UNUSED struct error *err)
{
    add_pnpm_store(draft);
    draft_add_seed(draft, SEED_GIT_IDENTITY, ".config/git/config", "");
    if (draft->in.agent) {
        /* The version that was found outranks one that the person has exported. */
        const char *name = draft->in.agent->version_variable;
        const char *version = name ? variables_get(&draft->env, name) : NULL;
        if (version) {
            variables_set(draft->in.context->arena, &draft->agent_env, name, version);
        }
        draft_add_personal(draft);
        add_agent_files(draft);
    }
    add_tool_files(draft);
    return 0;
}
