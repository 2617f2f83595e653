/* Finds the command and the toolchains, and shows them inside. Runs in whichever program makes the
 * plan. No program is taken from where a sandbox can write. */
#include "plan/host/host.h"

#include "lib/base/builtin.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/toolchains/toolchains.h"
#include "plan/agents/installed.h"
#include "proto/acp.h"

#define SNAP_PROGRAM "/usr/bin/snap"
#define SNAP_FILE "snap.sh"

static bool is_shown(void *layout, const char *real)
{
    return layout_shown_by(layout, real) != NULL;
}

/* A host path in the project or in another repository's copy, as it is inside; else NULL. */
static const char *in_project(const struct program_search *search, const struct policy *policy,
                              const char *path)
{
    struct arena *arena = search->context->arena;
    const char *rest = path_beneath(path, search->project);
    list_each (rule, policy->also) {
        if (!rest && path_is_within(path, path_real(arena, rule->path))) {
            return path;
        }
    }
    return rest ? path_join(arena, search->project_inside, rest) : NULL;
}

static const char *home_on_path(const struct program_search *search)
{
    return strchr(search->home_inside, ':') ? SANDBOX_HOME : search->home_inside;
}

/* What is installed inside comes before the person's programs, but not before the project's. */
static struct strings put_first(const struct program_search *search, const char *folder,
                                const char *path)
{
    struct arena *arena = search->context->arena;
    struct strings given = strings_split(arena, path, ":");
    struct strings folders = {0};
    while (folders.len < given.len &&
           path_is_within(given.items[folders.len], search->project_inside)) {
        const char *own = given.items[folders.len];
        strings_add(arena, &folders, own);
    }
    size_t kept = folders.len;
    strings_add(arena, &folders, path_join(arena, home_on_path(search), folder));
    strings_extend(arena, &folders, given.items ? &given.items[kept] : NULL);
    return folders;
}

const char *programs_with_home(const struct program_search *search, const char *path)
{
    struct arena *arena = search->context->arena;
    struct strings folders = put_first(search, SANDBOX_PREFIX "/bin", path);
    for (const char *const *name = WORDS(".local/bin", ".cargo/bin", "go/bin"); *name; name++) {
        const char *folder = path_join(arena, home_on_path(search), *name);
        if (!strings_contain(&folders, folder)) {
            strings_add(arena, &folders, folder);
        }
    }
    return strings_join(arena, &folders, ":");
}

static const char *search_path(const struct program_search *search, const struct policy *policy,
                               struct toolchains *found)
{
    struct arena *arena = found->arena;
    const char *given = getenv("PATH");
    struct strings entries = strings_split(arena, given ? given : "", ":");
    struct strings kept = {0};
    strings_extend(arena, &entries, WORDS("/usr/local/bin", "/usr/bin", "/bin"));
    list_each (entry, entries) {
        const char *folder = path_clean(arena, "/", *entry);
        const char *inside = in_project(search, policy, folder);
        if (**entry != '/' || strings_contain(&kept, inside ? inside : folder)) {
            continue;
        }
        if (inside ||
            (path_is_within_any(folder, &found->avoid) ? is_shown(found->context, folder)
                                                       : toolchains_add_folder(found, folder))) {
            strings_add(arena, &kept, inside ? inside : folder);
        }
    }
    return strings_join(arena, &kept, ":");
}

/* NULL where `path` leads to no package, as with a version manager's shim. */
static const char *package_version(struct arena *arena, const char *path)
{
    const char *real = path_real(arena, path);
    return str_starts(path_name(real), path_name(path)) ? installation_package_version(arena, real)
                                                        : NULL;
}

void programs_set_command(const struct program_search *search, const char *word,
                          const char *adapter, const char *shell, struct sandbox_plan *sandbox)
{
    struct arena *arena = search->context->arena;
    const struct agent *agent = search->agent;
    if (agent && agent->acp.chosen) {
        strings_extend(arena, &sandbox->argv,
                       WORDS((ACP_INSIDE), agent->acp.agent_variable ?: "", adapter ?: ""));
    }
    if (shell && agent && agent->version_variable) {
        const char *script = arena_printf(
            arena, "v=$(\"$0\" --version </dev/null 2>/dev/null); %s=${v##* } exec \"$0\" \"$@\"",
            agent->version_variable);
        strings_extend(arena, &sandbox->argv, WORDS(shell, "-c", script));
    }
    const char *inside = *word == '/' ? in_project(search, &sandbox->policy, word) : NULL;
    strings_add(arena, &sandbox->argv, inside ? inside : word);
    for (size_t i = 0; agent && i < agent->args.len; i++) {
        strings_add(arena, &sandbox->argv,
                    agent_expand(arena, agent->args.items[i], search->project_inside));
    }
    strings_extend(arena, &sandbox->argv, &search->argv.items[1]);
}

/* Shows a program inside, and turns `*word` into what names it there. `wanted` is NULL for a plain
 * command. `*out_path` is where it is on the host, or NULL. */
static int show_program(const struct program_search *search, struct sandbox_plan *sandbox,
                        struct toolchains *found, const struct agent_program *wanted,
                        const char **word, const char **out_path, struct error *err)
{
    struct arena *arena = found->arena;
    const char *path =
        strchr(*word, '/') ? *word : process_find(arena, *word, getenv("PATH"), &found->avoid);
    if (!path && wanted && !process_find(arena, *word, getenv("PATH"), NULL)) {
        error_fill(err, AGENT_NOT_INSTALLED, false, "%s is not installed: there is no %s on PATH",
                   wanted->title, *word);
        return wanted->install
                   ? error_remedy(err, "install it with `%s`", wanted->install)
                   : error_remedy(err, "install it, or correct \"%s\" in %s",
                                  wanted == &search->agent->acp.adapter ? "adapter" : "command",
                                  search->agent->file);
    }
    if (path && *path == '/') {
        const char *inside = in_project(search, &sandbox->policy, path_clean(arena, "/", path));
        size_t shown_before = found->paths.len + found->links.len;
        if (!inside && !layout_shown_by(&sandbox->layout, path)) {
            toolchains_add_program(found, path);
        }
        /* By its name, a program that an earlier run installed would take the agent's place. */
        bool is_pinned =
            wanted && str_equal(path, process_find(arena, *word, getenv("PATH"), NULL) ?: "");
        if (inside || is_pinned || found->paths.len + found->links.len > shown_before) {
            *word = inside ? inside : path;
        }
    }
    *out_path = path;
    return 0;
}

static int choose_command(const struct program_search *search, struct sandbox_plan *sandbox,
                          struct toolchains *found, struct error *err)
{
    struct arena *arena = found->arena;
    const struct agent *agent = search->agent;
    const char *word = agent ? agent->command : search->argv.items[0];
    const char *adapter = agent && agent->acp.chosen ? agent->acp.adapter.command : NULL;
    const char *path;
    const char *adapter_path;
    if (show_program(search, sandbox, found,
                     agent ? &(struct agent_program){agent->title, word, agent->install} : NULL,
                     &word, &path, err) < 0 ||
        (adapter && show_program(search, sandbox, found, &agent->acp.adapter, &adapter,
                                 &adapter_path, err) < 0)) {
        return error_code(err);
    }
    bool trusted = path && *path == '/' && !path_is_within_any(path, &found->avoid);
    const char *variable = agent ? agent->version_variable : NULL;
    const char *version = variable && trusted ? package_version(arena, path) : NULL;
    if (version) {
        variables_set(arena, &found->env, variable, version);
    }
    programs_set_command(search, word, adapter, version ? NULL : "/bin/sh", sandbox);
    return 0;
}

/* A version manager's list of versions. The other tables of such a file can hold secrets. */
static void seed_versions(const struct context *context, const char *name, struct seeds *seeds)
{
    AUTO_WIPED_BUF struct buf text = {0};
    AUTO_BUF struct buf kept = {0};
    if (read_file(path_join(context->arena, context->places.home, name), MIB, &text) < 0) {
        return;
    }
    bool keep = !str_ends(name, ".toml");
    struct reader in = reader_of(buf_span(&text));
    for (struct span line; read_piece(&in, '\n', &line);) {
        if (span_starts(span_trim(line), "[")) {
            keep = span_is(span_trim(line), "[tools]");
        }
        if (keep) {
            buf_printf(&kept, "%.*s\n", SPAN_ARGS(line));
        }
    }
    seeds_add(context->arena, seeds, SEED_DEFAULT_FILE, name,
              arena_strdup(context->arena, buf_string(&kept)));
}

/* The person's user base is read-only, so pip gets another, which leads on to that one. */
static void add_user_base(const struct program_search *search, struct toolchains *found,
                          struct seeds *seeds)
{
    struct arena *arena = found->arena;
    variables_set(arena, &found->env, "PYTHONUSERBASE",
                  path_join(arena, search->home_inside, SANDBOX_PREFIX));
    list_each (site, found->user_sites) {
        AUTO_JSON json_t *text = json_text(*site);
        seeds_add(arena, seeds, SEED_FILE,
                  arena_printf(arena, SANDBOX_PREFIX "/lib/%s/site-packages/outside.pth",
                               path_name(path_parent(arena, *site))),
                  arena_printf(arena, "import site; site.addsitedir(%s)\n",
                               json_format(arena, text, JSON_ENCODE_ANY)));
    }
}

/* `corepack enable` puts its links beside the first corepack on PATH. Returns PATH. */
static const char *link_corepack(const struct program_search *search, struct toolchains *found,
                                 const char *path)
{
    struct arena *arena = found->arena;
    const char *corepack = file_exists(path_join(arena, search->project, "package.json"))
                               ? process_find(arena, "corepack", getenv("PATH"), &found->avoid)
                               : NULL;
    const char *real = corepack ? path_real(arena, corepack) : "";
    if (!str_ends(real, "/corepack.js") || !is_shown(found->context, real) ||
        strchr(search->home_inside, ':')) {
        return path;
    }
    const char *folder = path_join(arena, search->home_inside, SANDBOX_PREFIX "/corepack");
    layout_add(found->context,
               (struct mount){MOUNT_LINK, path_join(arena, folder, "corepack"), .source = real});
    struct strings folders = put_first(search, SANDBOX_PREFIX "/corepack", path);
    return strings_join(arena, &folders, ":");
}

/* A snap's programs are links to snap, which needs snapd and privileges. */
static void replace_snap(const struct program_search *search, const struct toolchains *found,
                         struct sandbox_plan *sandbox)
{
    if (search->own_folder &&
        (strings_contain(&found->roots_taken, "/snap") ||
         strings_contain(&found->roots_taken, "/var/lib/snapd/snap")) &&
        str_equal(path_real(found->arena, SNAP_PROGRAM), SNAP_PROGRAM) &&
        file_exists(SNAP_PROGRAM)) {
        list_add(found->arena, sandbox->seeds,
                 {SEED_OWN_FILE, SNAP_FILE, builtin_file(SNAP_FILE).data, .executable = true});
        layout_add(
            &sandbox->layout,
            (struct mount){MOUNT_READ, SNAP_PROGRAM,
                           .source = path_join(found->arena, search->own_folder, SNAP_FILE)});
    }
}

int programs_add(const struct program_search *search, struct sandbox_plan *sandbox,
                 struct variables *env, struct error *err)
{
    const struct places *places = &search->context->places;
    struct layout *layout = &sandbox->layout;
    struct toolchains found = {layout->arena, places->home, .is_shown = is_shown,
                               .context = layout};
    strings_extend(found.arena, &found.avoid, search->distrusted->items);
    strings_extend(found.arena, &found.avoid,
                   WORDS(places->state, places->config, "/proc", "/dev", "/sys"));
    list_each (rule, sandbox->policy.files) {
        if (rule->access == FILE_DENY) {
            strings_add(found.arena, &found.avoid, path_real(found.arena, rule->path));
        }
    }
    const char *folders = search_path(search, &sandbox->policy, &found);
    toolchains_add_homes(&found);
    if (choose_command(search, sandbox, &found, err) < 0) {
        return error_code(err);
    }
    if (str_equal(search->home_inside, places->home)) {
        toolchains_leave_room(&found);
    }
    strings_sort(&found.paths);
    list_each (path, found.paths) {
        struct stat st;
        if (!layout_shown_by(layout, *path)) {
            bool private = geteuid() == 0 && stat(*path, &st) == 0 && !(st.st_mode & S_IROTH);
            layout_show(layout, *path, MOUNT_READ, private);
            layout->mounts.items[layout->mounts.len - 1].toolchain = true;
        }
    }
    strings_sort(&found.links);
    layout_show_links(layout, &found.links);
    list_each (name, found.copies) {
        seed_versions(search->context, *name, &sandbox->seeds);
    }
    if (found.has_user_base) {
        add_user_base(search, &found, &sandbox->seeds);
    }
    variables_set(found.arena, env, "PATH",
                  programs_with_home(search, link_corepack(search, &found, folders)));
    replace_snap(search, &found, sandbox);
    variables_merge(found.arena, env, &found.env);
    return 0;
}
