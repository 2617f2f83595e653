/* See servers.h. Runs in the planner. The agent must not be able to choose what a server runs, so a
 * server starts in its own home, and has nothing on its PATH that another sandbox can write. */
#include "plan/servers/servers.h"

#include "lib/base/path.h"
#include "lib/base/programs.h"
#include "plan/servers/code.h"
#include "proto/mcp.h"

const struct policy *servers_key_policy(const struct policy *policy)
{
    struct arena *arena = policy->arena;
    if (policy->mcp.len == 0) {
        return policy;
    }
    struct policy *all = arena_alloc(arena, sizeof *all);
    all->arena = arena;
    policy_merge(all, policy);
    list_each (server, policy->mcp) {
        list_extend(arena, all->keys, server->own.keys);
        list_extend(arena, all->env_set, server->own.env_set);
        /* It too is printed, and part of the plan, and so must not spell a key out. */
        list_add(arena, all->env_set,
                 {arena_printf(arena, "the command of the MCP server %s", server->name),
                  strings_join(arena, &server->command, " ")});
    }
    return all;
}

const struct policy *servers_work_policy(const struct policy *policy)
{
    if (policy->mcp.len == 0) {
        return policy;
    }
    struct policy *all = arena_alloc(policy->arena, sizeof *all);
    *all = *policy;
    memset(&all->files, 0, sizeof all->files);
    list_extend(policy->arena, all->files, policy->files);
    list_each (server, policy->mcp) {
        list_each (rule, server->own.files) {
            if (rule->access == FILE_WRITE) {
                list_add(policy->arena, all->files, *rule);
            }
        }
    }
    return all;
}

struct host_program servers_filter_program(const struct context *context)
{
    struct arena *arena = context->arena;
    return (struct host_program){
        path_join(arena, path_parent(arena, context->places.gateway), MCP_PROGRAM_NAME),
        .argv = strings_of(arena, WORDS(MCP_PROGRAM_NAME, "filter"))};
}

/* On a copy, the real project is beyond the agent, and files.read can show a part of it. */
static int check_code(const struct sandbox_draft *draft, const struct mcp_entry *server,
                      struct error *err)
{
    const struct workspace *workspace = &draft->in.work->workspace;
    struct arena *arena = draft->in.context->arena;
    const char *path = server_code_within(arena, server, &workspace->distrusted);
    bool sees_real_project = draft->without_project && server->own.mode != MODE_IN_PLACE;
    if (!path) {
        return 0;
    }
    struct strings writable = {0};
    list_each (place, workspace->distrusted) {
        if (!sees_real_project || place != workspace->distrusted.items) {
            strings_add(arena, &writable, *place);
        }
    }
    const char *changeable = server_code_within(arena, server, &writable);
    if (!changeable && layout_shown_by(&draft->plan.layout, path_real(arena, path))) {
        return 0;
    }
    error_fill(err, -EPERM, false, "it would run %s, which a sandbox can change (%s)",
               changeable ?: path, server->origin);
    return error_remedy(err, "install the server outside the project and the writable paths%s",
                        changeable ? "" : ", or show it your own files there with its files.read");
}

static void trim_path(struct sandbox_draft *draft)
{
    struct arena *arena = draft->in.context->arena;
    const struct strings *distrusted = &draft->in.work->workspace.distrusted;
    list_each (entry, draft->plan.env) {
        if (!str_starts(*entry, "PATH=")) {
            continue;
        }
        struct strings folders = strings_split(arena, &(*entry)[strlen("PATH=")], ":");
        struct strings kept = {0};
        list_each (folder, folders) {
            if (**folder == '/' && !path_is_within(*folder, draft->project_inside) &&
                !path_leads_into(arena, *folder, distrusted)) {
                strings_add(arena, &kept, *folder);
            }
        }
        *entry = arena_printf(arena, "PATH=%s", strings_join(arena, &kept, ":"));
    }
}

static void make_project_read_only(struct sandbox_draft *draft)
{
    list_each (mount, draft->plan.layout.mounts) {
        bool is_work = path_is_within(mount->target, draft->project_inside) ||
                       path_is_within_any(mount->target, &draft->also) ||
                       (mount->kind == MOUNT_WRITE &&
                        path_is_within(mount->source, draft->in.work->workspace.path) &&
                        !path_is_within(mount->source, draft->plan.home));
        if (mount->kind == MOUNT_WRITE && is_work) {
            mount->kind = MOUNT_READ;
        }
    }
}

int server_fill(const struct sandbox_draft *agent, const struct mcp_entry *server,
                struct sandbox_draft *out_draft, struct error *err)
{
    struct arena *arena = agent->in.context->arena;
    struct sandbox_draft *draft = out_draft;
    struct mcp_entry *for_filter = arena_alloc(arena, sizeof *for_filter);
    *for_filter = *server;
    for_filter->own = (struct policy){0};
    *draft = (struct sandbox_draft){
        agent->in, .without_project = server->project == MCP_PROJECT_NONE,
        .plan = {arena_printf(arena, MCP_SIDE_PREFIX "%s", server->name), .server = for_filter}};
    /* What there is to say about the machine has been said for the agent. */
    struct context *quiet = arena_alloc(arena, sizeof *quiet);
    *quiet = *agent->in.context;
    quiet->notifier = arena_alloc(arena, sizeof *quiet->notifier);
    draft->in.context = quiet;
    draft->in.agent = NULL;
    draft->in.policy = &server->own;
    draft->in.argv = server->command;
    /* It is the program after `env -C FOLDER` that has to be brought in. */
    const char *folder = server_take_folder(&draft->in.argv);
    draft->in.home_name = arena_printf(arena, MCP_FILE_PREFIX "%s", server->name);
    strings_extend(arena, &draft->key_files, agent->key_files.items);
    if (draft_fill(draft, err) < 0 || check_code(draft, server, err) < 0) {
        return error_code(err);
    }
    if (folder) {
        struct strings argv = strings_of(arena, WORDS("env", "-C", folder));
        list_extend(arena, argv, draft->plan.argv);
        draft->plan.argv = argv;
    }
    trim_path(draft);
    if (server->project == MCP_PROJECT_READ) {
        make_project_read_only(draft);
    }
    return 0;
}

int servers_connect(struct sandbox_draft *agent, struct error *err)
{
    const struct plan_inputs *in = &agent->in;
    struct layout *layout = &agent->plan.layout;
    struct arena *arena = layout->arena;
    const char *folder = in->work->workspace.path;
    const char *program = servers_filter_program(in->context).path;
    if (access(program, X_OK) < 0) {
        error_fill(err, errno_code(), true, "cannot find %s", program);
        return error_remedy(err, "install ringfort again");
    }
    if (agent->plan.no_unix_sockets) {
        error_fill(err, -ENOTSUP, false, "the MCP servers cannot be reached without Unix sockets");
        return error_remedy(err, "grant narrower paths");
    }
    layout_add(layout, (struct mount){MOUNT_READ, MCP_CLIENT, .source = path_real(arena, program)});
    list_each (server, in->policy->mcp) {
        const char *socket = arena_printf(arena, "%s/" PLAN_SOCKETS_FOLDER "/" MCP_FILE_PREFIX "%s",
                                          folder, server->name);
        layout_add(layout, (struct mount){MOUNT_LINK, path_join(arena, MCP_FOLDER, server->name),
                                          .source = MCP_CLIENT});
        layout_add(layout, (struct mount){MOUNT_SOCKET, path_join(arena, MCP_SOCKETS, server->name),
                                          .source = socket});
    }
    if (in->image) {
        image_add_own_programs(MCP_FOLDER, folder, &agent->plan);
    }
    return 0;
}
