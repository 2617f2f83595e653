/* Finds the configuration, the state and the executables. Runs in the programs that the person
 * starts. */
#include "lib/state/places.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"

#include <sys/auxv.h>

static const char *trace(struct arena *arena, const char *path, struct places *places)
{
    const char *real = path;
    best_effort(path_resolve(arena, path, &places->unwritable, &real));
    return real;
}

/* The XDG specification says to pass over a relative path. */
static const char *xdg_folder(struct arena *arena, const char *variable, const char *fallback,
                              struct places *places)
{
    const char *base = getenv(variable);
    base = base && *base == '/' ? base : path_join(arena, places->home, fallback);
    return trace(arena, path_clean(arena, base, "ringfort"), places);
}

static int open_state(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = mkdirs(path, 0700);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0) {
        error_fill(err, fd < 0 ? fd : errno_code(), true, "cannot use the state folder %s", path);
        return error_remedy(err, "set XDG_STATE_HOME to a folder that you can write");
    }
    if (st.st_uid != geteuid()) {
        error_fill(err, -EPERM, false, "the state folder %s belongs to another user", path);
        return error_remedy(err, "set HOME or XDG_STATE_HOME to a folder of your own");
    }
    if ((st.st_mode & 0077) && chmod(path, 0700) < 0) {
        return error_errno(err, "cannot make the state folder %s private", path);
    }
    return take_fd(&fd);
}

struct strings catalog_own_files(struct arena *arena, const char *config)
{
    const char *folder = path_join(arena, config, CATALOG_FOLDER);
    struct strings files = {0};
    struct dir_listing listing = dir_list(arena, open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    list_each (entry, listing) {
        strings_add(arena, &files, path_join(arena, folder, entry->name));
    }
    return files;
}

int places_find(struct arena *arena, struct places *out_places, struct error *err)
{
    const char *home = getenv("HOME");
    if (!home || *home != '/') {
        error_fill(err, -EINVAL, false, "HOME is not set to an absolute path");
        return error_remedy(err, "set it to your home folder");
    }
    struct places places = {.home = path_real(arena, path_clean(arena, "/", home))};
    places.config = xdg_folder(arena, "XDG_CONFIG_HOME", ".config", &places);
    places.state = xdg_folder(arena, "XDG_STATE_HOME", ".local/state", &places);
    int r = read_link(arena, AT_FDCWD, "/proc/self/exe", &places.self);
    if (r < 0) {
        error_fill(err, r, true, "cannot find ringfort's own executable");
        return error_remedy(err, "mount /proc");
    }
    /* Side by side in a build folder; once installed, at a fixed distance, whatever the prefix. */
    const char *folder = path_parent(arena, places.self);
    places.gateway = path_clean(arena, folder, GATEWAY_FOLDER_FROM_BIN "/" GATEWAY_PROGRAM_NAME);
    if (access(places.gateway, F_OK) < 0 ||
        access(path_join(arena, folder, "build.ninja"), F_OK) == 0) {
        places.gateway = path_join(arena, folder, GATEWAY_PROGRAM_NAME);
    }
    if (access(places.gateway, X_OK) < 0) {
        error_fill(err, errno_code(), true, "cannot find " GATEWAY_PROGRAM_NAME " in %s or in %s",
                   folder, path_clean(arena, folder, GATEWAY_FOLDER_FROM_BIN));
        return error_remedy(err, "install ringfort again");
    }
    places.gateway = trace(arena, places.gateway, &places);
    const char *invoked =
        (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
    if (invoked && *invoked == '/' && !str_equal(invoked, places.self)) {
        trace(arena, path_clean(arena, "/", invoked), &places);
    }
    const char *policy = trace(arena, path_join(arena, places.config, USER_POLICY_FILE), &places);
    strings_extend(arena, &places.unwritable, WORDS(places.self, places.gateway, policy));
    for (const char *const *name =
             WORDS(SPLIT_CLIENT_NAME, SPLIT_LAUNCHER_NAME, LOGIN_PROGRAM_NAME, PROBE_PROGRAM_NAME,
                   UNPACK_PROGRAM_NAME, SCREEN_PROGRAM_NAME, TEAM_PROGRAM_NAME,
                   SUPERVISOR_PROGRAM_NAME, BROKER_PROGRAM_NAME, WORKSPACE_PROGRAM_NAME);
         *name; name++) {
        strings_add(arena, &places.unwritable,
                    path_join(arena, path_parent(arena, places.gateway), *name));
    }
    struct strings entries = catalog_own_files(arena, places.config);
    if (entries.len > 0 || access(path_join(arena, places.config, CATALOG_FOLDER), F_OK) == 0) {
        strings_add(arena, &entries, path_join(arena, places.config, CATALOG_FOLDER));
    }
    list_each (entry, entries) {
        strings_add(arena, &places.unwritable, trace(arena, *entry, &places));
    }
    places.state_fd = open_state(places.state, err);
    if (places.state_fd < 0) {
        return places.state_fd;
    }
    *out_places = places;
    return 0;
}
