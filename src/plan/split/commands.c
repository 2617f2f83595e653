/* Decides what the commands' sandbox holds. Runs in the planner. */
#include "plan/split/split.h"

#include "lib/base/path.h"

#include "proto/split.h"

#define SHARED_TMP "shared-tmp" /* in the sandbox's folder */

const struct policy *split_key_policy(const struct policy *policy, bool split)
{
    const struct policy *commands = policy->commands;
    if (!commands) {
        return policy;
    }
    struct arena *arena = policy->arena;
    struct policy *both = arena_alloc(arena, sizeof *both);
    both->arena = arena;
    policy_merge(both, policy);
    list_extend(arena, both->env_set, commands->env_set);
    /* Unsplit, they are bound to nothing; but an env file must still not hand their values in. */
    list_each (key, commands->keys) {
        list_add(arena, both->keys,
                 split ? *key
                       : (struct key_binding){key->env, key->placeholder, key->header, key->query,
                                              .origin = key->origin, .signs = key->signs});
    }
    return both;
}

/* An agent writes a script there with one tool, and runs it with another. */
static void share_tmp(struct sandbox_draft *side, const struct agent_split *way)
{
    struct arena *arena = side->plan.layout.arena;
    list_each (mount, side->plan.layout.mounts) {
        if (mount->kind == MOUNT_SCRATCH && str_equal(mount->target, "/tmp")) {
            mount->kind = MOUNT_WRITE;
            mount->source = path_join(arena, side->in.work->workspace.path, SHARED_TMP);
            mount->owned = mount->ours = true;
        }
    }
    /* On both sides, since only a mount of one's own keeps a folder from being replaced. */
    list_each (name, way->private_tmp) {
        layout_add(&side->plan.layout,
                   (struct mount){MOUNT_SCRATCH, .target = path_clean(arena, "/tmp", *name)});
    }
}

/* A passed variable, or an env file's, has a placeholder wherever it had a real key. */
static void drop_agents_placeholders(struct sandbox_draft *side, const struct agent *agent)
{
    struct strings kept = {0};
    list_each (entry, side->plan.env) {
        bool holds_one = false;
        list_each (key, agent->layer.keys) {
            holds_one |= strstr(*entry, key->placeholder) != NULL;
        }
        if (!holds_one) {
            strings_add(side->in.context->arena, &kept, *entry);
        }
    }
    side->plan.env = kept;
}

int split_fill(struct sandbox_draft *agent, struct sandbox_draft *commands, struct error *err)
{
    static const struct agent_split plain;
    const struct plan_inputs *in = &agent->in;
    struct arena *arena = in->context->arena;
    const struct split split = {agent, commands, in->agent ? &in->agent->split : &plain};
    *commands =
        (struct sandbox_draft){*in, split.way->commands_env,
                               .plan = {SPLIT_SIDE_COMMANDS, .job_socket = SPLIT_SOCKET_NAME}};
    commands->in.agent = NULL;
    commands->in.policy = in->policy->commands;
    commands->in.home_name =
        arena_printf(arena, "%s." SPLIT_SIDE_COMMANDS, path_name(agent->plan.home));
    commands->in.argv = (struct strings){0};
    strings_add(arena, &commands->in.argv, sandbox_shell());
    strings_extend(arena, &commands->key_files, agent->key_files.items);
    if (draft_fill(commands, err) < 0) {
        error_prefix(err, "for commands");
        return error_code(err);
    }
    draft_add_seed(agent, SEED_SCRATCH, SHARED_TMP, "");
    share_tmp(agent, split.way);
    share_tmp(commands, split.way);
    split_trim_path(&split);
    if (split_protect_settings(&split, err) < 0) {
        return error_code(err);
    }
    if (in->agent) {
        drop_agents_placeholders(commands, in->agent);
    }
    split_set_variable(commands, SPLIT_SIDE_VARIABLE, SPLIT_SIDE_COMMANDS);
    commands->plan.argv = (struct strings){0};
    int r = split_redirect_shell(&split, err);
    if (r < 0 || !in->image) {
        return r;
    }
    if (!str_equal(in->image->shell, "/bin/bash")) {
        error_fill(err, -ENOENT, false, "--split needs /bin/bash, which the image does not have");
        return error_remedy(err, "add bash to the image, or run without --split");
    }
    image_add_own_programs(SPLIT_FOLDER, in->work->workspace.path, &agent->plan);
    return 0;
}
