/* Under --acp, shows inside the program that starts the agent. Runs in the planner. */
#include "plan/sandbox/draft.h"

#include "lib/base/path.h"
#include "proto/acp.h"

int draft_add_acp(struct sandbox_draft *draft, UNUSED struct error *err)
{
    const struct plan_inputs *in = &draft->in;
    struct layout *layout = &draft->plan.layout;
    struct arena *arena = layout->arena;
    if (!in->agent || !in->agent->acp.chosen) {
        return 0;
    }
    const char *place = ACP_FOLDER "/" ACP_PROGRAM_NAME;
    const char *program =
        path_join(arena, path_parent(arena, in->context->places.gateway), ACP_PROGRAM_NAME);
    layout_add(layout, (struct mount){MOUNT_READ, place, .source = path_real(arena, program)});
    layout_add(layout, (struct mount){MOUNT_LINK, ACP_INSIDE, .source = place});
    layout_add(layout, (struct mount){MOUNT_LINK, ACP_AGENT, .source = place});
    if (in->image) {
        image_add_own_programs(ACP_FOLDER, in->work->workspace.path, &draft->plan);
    }
    return 0;
}
