/* Finds the command in an image, and brings in what must come from the host: an agent that the
 * image lacks, and our own programs. Runs in the planner. */
#include "plan/image/image.h"

#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/proxy/proxies.h"
#include "lib/toolchains/toolchains.h"

#include <link.h>
#include <sys/auxv.h>

#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define AGENT_FOLDER SANDBOX_OWN "/agent"
#define HOST_PROGRAMS SANDBOX_OWN "/host"
#define STARTER "starter" /* in the sandbox's folder */

/* These name places to write, and an image's are read-only; the defaults are in the home. */
static const char *const dropped_variables[] = {
    "CARGO_HOME", "GOPATH",         "GOCACHE",       "GOMODCACHE",     "GRADLE_USER_HOME",
    "TMPDIR",     "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME",
    NULL,
};

mode_t image_mode_of(const struct image *image, const char *path)
{
    AUTO_ARENA struct arena arena = {0};
    const char *real;
    struct stat st;
    return path_resolve_in(&arena, image->root_fd, path, &real) == 0 &&
                   stat_beneath(image->root_fd, &real[1], &st) == 0
               ? st.st_mode
               : 0;
}

/* Its path in the image, or NULL. */
static const char *find_program(struct arena *arena, const struct image *image,
                                const char *search_path, const char *word)
{
    struct strings folders = strings_split(arena, *word == '/' ? "/" : search_path, ":");
    list_each (folder, folders) {
        const char *path = *word == '/' ? word : path_join(arena, *folder, word);
        mode_t mode = image_mode_of(image, path);
        if (S_ISREG(mode) && (mode & S_IXOTH)) {
            return path_clean(arena, "/", path);
        }
    }
    return NULL;
}

/* Its one file, or the node_modules that it lies in; under a name of ours, so that it covers
 * nothing of the image's. */
static int bring_program(const struct image *image, const struct program_search *search,
                         const struct agent_program *agent, struct layout *layout,
                         const char *search_path, const char **out_word, struct error *err)
{
    struct arena *arena = search->context->arena;
    const struct strings *distrusted = search->distrusted;
    const char *path = *agent->command == '/'
                           ? process_find(arena, &agent->command[1], "/", distrusted)
                           : process_find(arena, agent->command, getenv("PATH"), distrusted);
    if (!path) {
        error_fill(err, AGENT_NOT_INSTALLED, false,
                   "%s is installed neither in the image nor on the host", agent->title);
        return agent->install ? error_remedy(err, "install it in either, with `%s`", agent->install)
                              : error_remedy(err, "install it in either");
    }
    const char *real = path_real(arena, path);
    const char *interpreter = toolchains_interpreter(arena, real);
    if (interpreter && !find_program(arena, image, search_path, interpreter)) {
        error_fill(err, AGENT_NOT_INSTALLED, false, "%s needs %s, which the image does not have",
                   agent->title, interpreter);
        return error_remedy(err, "add that to the image");
    }
    const char *modules = strstr(real, "/node_modules/");
    const char *source =
        modules ? arena_strndup(arena, real, (size_t)(modules - real) + strlen("/node_modules"))
                : real;
    struct stat st;
    if (image_check_private(&image->request, source, err) < 0) {
        return error_code(err);
    }
    const char *place = path_join(
        arena, agent == &search->agent->acp.adapter ? AGENT_FOLDER "/adapter" : AGENT_FOLDER "/lib",
        path_name(source));
    bool private = geteuid() == 0 && stat(source, &st) == 0 && !(st.st_mode & S_IROTH);
    layout_add(layout, (struct mount){MOUNT_READ, place, source, .owned = private});
    *out_word = path_join(arena, AGENT_FOLDER "/bin", path_name(agent->command));
    layout_add(layout,
               (struct mount){MOUNT_LINK, *out_word,
                              .source = path_join(arena, place, path_beneath(real, source))});
    return 0;
}

int image_add_programs(const struct image *image, const struct program_search *search,
                       struct sandbox_plan *sandbox, struct variables *env, struct error *err)
{
    struct arena *arena = search->context->arena;
    const struct agent *agent = search->agent;
    list_each (variable, image->env) {
        if (!words_contain(dropped_variables, variable->name) &&
            !proxies_own_variable(variable->name) && !str_starts(variable->name, "RINGFORT_")) {
            variables_set(arena, env, variable->name, variable->value);
        }
    }
    const char *search_path = variables_get(env, "PATH");
    search_path = search_path && *search_path ? search_path : USUAL_PATH;
    const char *word = agent ? agent->command : search->argv.items[0];
    /* By its path, or a program that an earlier run installed would take the agent's place. */
    word = agent ? find_program(arena, image, search_path, word) : word;
    bool brought = agent && !word;
    if (brought &&
        bring_program(image, search,
                      &(struct agent_program){agent->title, agent->command, agent->install},
                      &sandbox->layout, search_path, &word, err) < 0) {
        return error_code(err);
    }
    const char *adapter = NULL;
    if (agent && agent->acp.chosen && agent->acp.adapter.command) {
        adapter = find_program(arena, image, search_path, agent->acp.adapter.command);
        if (!adapter && bring_program(image, search, &agent->acp.adapter, &sandbox->layout,
                                      search_path, &adapter, err) < 0) {
            return error_code(err);
        }
    }
    variables_set(arena, env, "PATH",
                  programs_with_home(search, arena_printf(arena, "%s%s", search_path,
                                                          brought ? ":" AGENT_FOLDER "/bin" : "")));
    programs_set_command(search, word, adapter, image->shell, sandbox);
    return 0;
}

static int show_library(struct dl_phdr_info *library, UNUSED size_t size, void *context)
{
    struct layout *layout = context;
    if (strchr(library->dlpi_name, '/')) {
        bool is_loader = library->dlpi_addr == getauxval(AT_BASE);
        layout_add(layout,
                   (struct mount){MOUNT_READ,
                                  path_join(layout->arena, HOST_PROGRAMS,
                                            is_loader ? "loader" : path_name(library->dlpi_name)),
                                  .source = path_real(layout->arena, library->dlpi_name)});
    }
    return 0;
}

/* The image may have an older C library or another one. So each program moves aside, to lie with
 * the loader and the libraries that this process runs on, and a script takes its place. */
void image_add_own_programs(const char *inside, const char *folder, struct sandbox_plan *sandbox)
{
    static const char starter[] =
        "#!/bin/sh\nexec " HOST_PROGRAMS "/loader --library-path " HOST_PROGRAMS " \"" HOST_PROGRAMS
        "/${0##*/}\" \"$@\"\n";
    struct layout *layout = &sandbox->layout;
    struct arena *arena = layout->arena;
    list_add(arena, sandbox->seeds, {SEED_OWN_FILE, STARTER, starter, .executable = true});
    for (size_t i = 0, count = layout->mounts.len; i < count; i++) {
        struct mount moved = layout->mounts.items[i];
        if (!path_is_within(moved.target, inside) || moved.kind == MOUNT_SOCKET) {
            continue;
        }
        moved.target = path_join(arena, HOST_PROGRAMS, path_name(moved.target));
        if (moved.kind == MOUNT_LINK) {
            moved.source = path_name(moved.source);
        } else {
            layout->mounts.items[i].source = path_join(arena, folder, STARTER);
        }
        layout_add(layout, moved);
    }
    dl_iterate_phdr(show_library, layout);
}
