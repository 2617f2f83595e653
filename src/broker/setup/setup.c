/* Makes the broker's set-up, in the launcher, before anything runs inside. The tables say which
 * members reach the broker; the others are zero there. */
#include "broker/setup/setup.h"

#include "lib/base/path.h"
#include "lib/proxy/proxies.h"
#include "proto/authority.h"
#include "proto/policy_codec.h"

#define T struct agent
static const struct schema agent_schema =
    SCHEMA(T, TEXT_FIELD(T, name), OPTIONAL_TEXT_FIELD(T, title), STRINGS_FIELD(T, rivals),
           STRUCT_FIELD(T, layer, policy_schema));
#undef T

#define T struct team_rules
static const struct schema team_schema = SCHEMA(
    T, OPTIONAL_TEXT_FIELD(T, enrolment.url), BYTES_FIELD(T, enrolment.spool_bytes),
    BYTES_FIELD(T, enrolment.revision.number), OPTIONAL_TEXT_FIELD(T, enrolment.revision.digest),
    STRUCT_FIELD(T, layer, policy_schema));
#undef T

#define T struct layer_sources
static const struct schema sources_schema =
    SCHEMA(T, TEXT_FIELD(T, project), OPTIONAL_TEXT_FIELD(T, policy_file),
           POINTER_FIELD(T, flags, policy_schema), POINTER_FIELD(T, agent, agent_schema),
           BOOL_FIELD(T, split), POINTER_FIELD(T, team, team_schema));
#undef T

#define T struct boundary_file
const struct schema boundary_file_schema =
    SCHEMA(T, TEXT_FIELD(T, name), STRUCT_FIELD(T, policy, policy_schema), BOOL_FIELD(T, is_teams),
           OPTIONAL_TEXT_FIELD(T, only_agent));
#undef T

#define T struct side_setup
static const struct schema side_schema =
    SCHEMA(T, OPTIONAL_TEXT_FIELD(T, name), STRUCT_FIELD(T, layout, layout_schema));
#undef T

#define T struct broker_setup
const struct schema broker_setup_schema = SCHEMA(
    T, TEXT_FIELD(T, project_name), STRUCT_FIELD(T, sources, sources_schema),
    LIST_FIELD(T, boundary.files, boundary_file_schema), STRUCT_FIELD(T, policy, policy_schema),
    STRINGS_FIELD(T, distrusted), BOOL_FIELD(T, quiet), TEXT_FIELD(T, name), TEXT_FIELD(T, folder),
    LIST_FIELD(T, sides, side_schema), TEXT_FIELD(T, places.home), TEXT_FIELD(T, places.config),
    TEXT_FIELD(T, places.state), TEXT_FIELD(T, places.gateway), TEXT_FIELD(T, cwd),
    OPTIONAL_TEXT_FIELD(T, policy_file), OPTIONAL_TEXT_FIELD(T, boundary_file),
    BYTES_FIELD(T, landlock_abi), BOOL_FIELD(T, has_terminal));
#undef T

struct request_queue broker_first_queue(struct arena *arena, const struct broker_setup *setup)
{
    struct request_queue queue = {arena, .policy_file = setup->policy_file,
                                  .boundary_file = setup->boundary_file};
    const struct policy *policy = &setup->policy;
    for (size_t i = 0; i < setup->sides.len; i++, policy = policy->commands) {
        list_each (rule, policy->hosts) {
            const char *id = consent_id_in(rule->origin, ORIGIN_APPROVED);
            if (id) {
                queue_add(&queue, (struct request){id, REQUEST_APPROVED, .rule = *rule,
                                                   .for_commands = i > 0});
            }
        }
    }
    return queue;
}

static int begin_queue(struct arena *arena, const struct broker_setup *setup, int sandbox_fd,
                       struct error *err)
{
    struct request_queue queue = broker_first_queue(arena, setup);
    unlinkat(sandbox_fd, QUEUE_FILE, 0);
    list_each (request, queue.requests) {
        if (consent_withdraw(&setup->places, setup->sources.project, (*request)->id, err) < 0) {
            return error_code(err);
        }
    }
    best_effort(queue.requests.len > 0 && queue_save(&queue, sandbox_fd));
    return 0;
}

/* The plan passes through the supervisor, so it gets only the variables that the helper reads: for
 * the desktop, for the team's server, and for plan/managers, which a reload asks as the start did.
 */
static bool is_for_helper(const char *name)
{
    if (proxies_own_variable(name) ||
        words_contain(WORDS("PATH", "HOME", "LANG", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY",
                            "DBUS_SESSION_BUS_ADDRESS", "RINGFORT_NOTIFY", TOOL_ROOTS_VARIABLE,
                            "no_proxy", "NO_PROXY"),
                      name)) {
        return true;
    }
    bool wanted = false;
    for (const char *const *prefix = WORDS(
             "SSL_CERT_", "XDG_", "APT_", "BUN_", "BUNDLE_MIRROR_", "BUNDLE_USER_", "CARGO_",
             "CONDA", "COREPACK_", "COURSIER_REPO", "GEMRC", "GOENV", "GOINSECURE", "GONO", "GOPR",
             "GOSUMDB", "GRADLE_USER_", "HEX_MIRROR", "JSR_", "MAMBA", "NPM_CONFIG_", "PDM_",
             "PIP_", "PIPENV_", "PIXI_", "PNPM_", "POETRY_", "PUB_", "UV_", "VIRTUAL_ENV", "YARN_");
         *prefix; prefix++) {
        wanted |= strncasecmp(name, *prefix, strlen(*prefix)) == 0;
    }
    for (const char *const *word = WORDS("TOKEN", "PASSWORD", "SECRET", "_AUTH", "_KEY"); *word;
         word++) {
        wanted &= !strcasestr(name, *word);
    }
    return wanted;
}

static const char *absolute(struct arena *arena, const char *cwd, const char *path)
{
    return path ? path_clean(arena, cwd, path) : NULL;
}

int broker_add_to_plan(const struct context *context, struct broker_setup *setup, int sandbox_fd,
                       struct plan *plan, struct error *err)
{
    struct arena *arena = context->arena;
    AUTO_FREE char *current = getcwd(NULL, 0);
    setup->name = plan->name;
    setup->folder = plan->folder;
    for (size_t i = 0; i < plan_sandboxes_at_start(plan); i++) {
        const struct sandbox_plan *sandbox = &plan->sandboxes.items[i];
        list_add(arena, setup->sides, {sandbox->side, {.mounts = sandbox->layout.mounts}});
    }
    setup->places = context->places;
    setup->cwd = arena_strdup(arena, current ? current : "/");
    setup->policy_file = absolute(arena, setup->cwd, setup->sources.policy_file);
    setup->boundary_file = absolute(arena, setup->cwd, setup->sources.boundary_file);
    setup->landlock_abi = plan->landlock_abi;
    setup->has_terminal |= isatty(STDIN_FILENO) || isatty(STDOUT_FILENO) || isatty(STDERR_FILENO);

    AUTO_BUF struct buf bytes = {0};
    codec_write(&broker_setup_schema, setup, &bytes);
    plan->broker_setup =
        (struct span){arena_strndup(arena, buf_string(&bytes), bytes.len), bytes.len};
    plan->broker.path =
        path_join(arena, path_parent(arena, context->places.gateway), BROKER_PROGRAM_NAME);
    strings_add(arena, &plan->broker.argv, BROKER_PROGRAM_NAME);
    for (char **entry = environ; *entry; entry++) {
        if (is_for_helper(arena_strndup(arena, *entry, strcspn(*entry, "=")))) {
            strings_add(arena, &plan->broker.env, *entry);
        }
    }
    plan->in_team = setup->sources.team->enrolment.url != NULL;
    return begin_queue(arena, setup, sandbox_fd, err);
}
