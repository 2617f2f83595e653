/* Brings the person's own set-up of an agent into its sandbox's plan. Runs in ringfort. */
#include "plan/sandbox/draft.h"

#include "lib/base/path.h"
#include "plan/personal/personal.h"

static void add_plugin_args(struct sandbox_draft *draft)
{
    struct arena *arena = draft->in.context->arena;
    struct strings *argv = &draft->plan.argv;
    size_t first_of_user = argv->len - (draft->in.argv.len - 1);
    struct strings users = strings_of(arena, &argv->items[first_of_user]);
    while (argv->len > first_of_user) {
        argv->items[--argv->len] = NULL;
    }
    strings_extend(arena, argv, draft->in.agent->plugin_args.items);
    strings_extend(arena, argv, users.items);
}

void draft_add_personal(struct sandbox_draft *draft)
{
    const struct plan_inputs *in = &draft->in;
    const struct places *places = &in->context->places;
    const struct workspace *workspace = &in->work->workspace;
    struct arena *arena = in->context->arena;
    struct personal personal = {arena,
                                in->agent,
                                in->policy,
                                places->home,
                                draft->home_inside,
                                workspace->project.path,
                                draft->project_inside,
                                workspace->project.subfolder,
                                &workspace->distrusted,
                                &workspace->hide,
                                .keys = keyring_seen_values(in->keyring, arena),
                                .overridden = in->keyring->cloud.overridden,
                                .on_image = in->image != NULL,
                                .folder = workspace->path,
                                .home = path_beneath(draft->plan.home, workspace->path),
                                .layout = &draft->plan.layout,
                                .seeds = &draft->plan.seeds};
    strings_extend(arena, &personal.forbidden,
                   WORDS(places->state, places->config, "/proc", "/dev", "/sys", "/run"));
    strings_extend(arena, &personal.forbidden, draft->key_files.items);
    strings_extend(arena, &personal.with_keys, in->keyring->cloud.files.items);
    strings_extend(arena, &personal.with_keys, in->keyring->mcp_files.items);
    list_each (rule, in->policy->files) {
        if (rule->access == FILE_DENY) {
            strings_add(arena, &personal.forbidden, path_real(arena, rule->path));
        }
    }
    personal_add(&personal);
    if (personal.has_plugins && draft->plan.argv.len >= in->argv.len) {
        add_plugin_args(draft);
    }
}
