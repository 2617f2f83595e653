/* Settings under which routine work meets no wall: global installs go to the sandbox's home, and
 * tools make no call on their own account that would only be refused. Runs in the planner. See
 * finder.h. */
#include "plan/managers/finder.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/policy/hostname.h"
#include "lib/policy/judge.h"
#include "lib/toolchains/toolchains.h"

#define AUDIT_PATH "-/npm/v1/security/advisories/bulk"
/* In lib, since npx fails if the prefix lacks that folder. */
#define NPM_GLOBAL_FILE SANDBOX_PREFIX "/lib/npmrc"

/* Not DO_NOT_TRACK, by which agents switch features off. */
static const struct variable no_telemetry[] = {
    {"YARN_ENABLE_TELEMETRY", "0"},     {"NEXT_TELEMETRY_DISABLED", "1"},
    {"NUXT_TELEMETRY_DISABLED", "1"},   {"ASTRO_TELEMETRY_DISABLED", "1"},
    {"TURBO_TELEMETRY_DISABLED", "1"},  {"STORYBOOK_DISABLE_TELEMETRY", "1"},
    {"WRANGLER_SEND_METRICS", "false"}, {"SCARF_ANALYTICS", "false"},
    {"CHECKPOINT_DISABLE", "1"}, /* Prisma */
};

static bool allows_audit(const struct finder *finder, const char *registry)
{
    struct url url;
    struct hostname host;
    struct access_request request = {.method = "POST"};
    if (!url_parse_target(span_of(registry), &url, &host, &request.endpoint.port) ||
        hostname_is_loopback(host.text)) {
        return true;
    }
    request.endpoint.host = host.text;
    request.path = span_of(arena_printf(finder->arena, "%.*s%s" AUDIT_PATH, SPAN_ARGS(url.rest),
                                        str_ends(registry, "/") ? "" : "/"));
    struct decision decision = judge_request(finder->policy, &request);
    return decision.verdict == VERDICT_ALLOW || decision.cause == CAUSE_UNLISTED_PROGRAM;
}

static const char *quoted_place(const struct finder *finder, const char *name)
{
    AUTO_JSON json_t *text = json_text(path_join(finder->arena, finder->search->home_inside, name));
    return json_format(finder->arena, text, JSON_ENCODE_ANY);
}

/* nvm refuses to work with a prefix in a variable or in the user's .npmrc. */
static void set_npm_prefix(struct finder *finder, const char *registry)
{
    struct arena *arena = finder->arena;
    finder_append(finder, NPM_GLOBAL_FILE,
                  arena_printf(arena, "prefix=%s\n%s", quoted_place(finder, SANDBOX_PREFIX),
                               registry && !allows_audit(finder, registry) ? "audit=false\n" : ""));
    finder_set(finder, "NPM_CONFIG_GLOBALCONFIG",
               path_join(arena, finder->search->home_inside, NPM_GLOBAL_FILE));
}

/* The global virtual store may be the person's, which is read-only. */
static void set_pnpm_prefix(struct finder *finder)
{
    struct arena *arena = finder->arena;
    const char *programs = quoted_place(finder, SANDBOX_PREFIX "/bin");
    const char *packages = quoted_place(finder, SANDBOX_PREFIX "/pnpm");
    finder_append(finder, ".config/pnpm/rc",
                  arena_printf(arena, "global-bin-dir=%s\nglobal-dir=%s\n", programs, packages));
    finder_append(finder, ".config/pnpm/config.yaml",
                  arena_printf(arena,
                               "globalBinDir: %s\nglobalDir: %s\nenableGlobalVirtualStore: false\n",
                               programs, packages));
}

void routine_configure(struct finder *finder)
{
    set_npm_prefix(finder, finder->npm_registry ? finder->npm_registry : finder->npm_built_in);
    set_pnpm_prefix(finder);
    finder_append(finder, ".yarnrc",
                  arena_printf(finder->arena, "prefix %s\ndisable-self-update-check true\n",
                               quoted_place(finder, SANDBOX_PREFIX)));
    const char *project = finder->search->project;
    if (project && file_exists(path_join(finder->arena, project, "package.json"))) {
        for (size_t i = 0; i < ARRAY_LEN(no_telemetry); i++) {
            finder_set(finder, no_telemetry[i].name, no_telemetry[i].value);
        }
    }
}
