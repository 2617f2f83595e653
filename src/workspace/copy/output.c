/* See output.h. Runs in ringfort-workspace, on names and files that the sandbox chose. */
#include "workspace/copy/output.h"

#include "lib/base/fs.h"
#include "lib/base/path.h"

/* Names such as lib, bin and env are left out, since people keep sources and secrets there too. */
bool output_has_name(const char *path)
{
    static const char *const names[] = {
        "node_modules",
        "bower_components",
        "site-packages",
        "__pycache__",
        ".venv",
        "venv",
        ".tox",
        ".nox",
        ".eggs",
        ".hypothesis",
        ".pytest_cache",
        ".mypy_cache",
        ".ruff_cache",
        ".coverage",
        "coverage",
        "htmlcov",
        ".nyc_output",
        "build",
        "_build",
        ".build",
        "builddir",
        "dist",
        "out",
        "obj",
        "target",
        ".gradle",
        ".next",
        ".nuxt",
        ".svelte-kit",
        ".turbo",
        ".parcel-cache",
        ".cache",
        ".eslintcache",
        ".pnpm-store",
        ".dart_tool",
        ".terraform",
        "CMakeFiles",
        "zig-out",
        ".zig-cache",
        ".stack-work",
        "vendor",
        "Pods",
        NULL,
    };
    static const char *const endings[] = {".pyc",         ".o",     ".obj", ".a",
                                          ".so",          ".lo",    ".d",   ".egg-info",
                                          ".tsbuildinfo", ".class", NULL};
    bool found = words_contain(names, path_name(path));
    for (const char *const *ending = endings; *ending; ending++) {
        found |= str_ends(path, *ending);
    }
    return found;
}

bool folder_ignores_itself(int root_fd, const char *folder)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf rules = {0};
    if (read_file_beneath(root_fd, path_join(&arena, folder, ".gitignore"), KIB, &rules) < 0) {
        return false;
    }
    const char *lines = arena_printf(&arena, "\n%s\n", buf_string(&rules));
    return strstr(lines, "\n*\n") && !strstr(lines, "\n!");
}

bool output_ignores_itself(const struct manifest *manifest, const char *path)
{
    AUTO_ARENA struct arena arena = {0};
    int fd = manifest->work_fd;
    for (; *path && !map_get(&manifest->folders, span_of(path)); path = path_parent(&arena, path)) {
        if (folder_ignores_itself(fd, path) &&
            (output_has_name(path) || exists_beneath(fd, path_join(&arena, path, "CACHEDIR.TAG")) ||
             exists_beneath(fd, path_join(&arena, path, "pyvenv.cfg")))) {
            return true;
        }
    }
    return false;
}
