/* Reads what a private repository takes over from the host's settings. Runs in ringfort-workspace.
 * The repository's configuration came with the project: only listed, harmless settings are passed
 * on. */
#include "workspace/git/hostrepo.h"

#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/policy/hostname.h"
#include "workspace/git/hooks.h"

#include <fnmatch.h>

#define RULES_BYTES_MAX MIB

static const char *const passed_settings[] = {
    "user.name",
    "user.email",
    "core.autocrlf",
    "core.eol",
    "core.safecrlf",
    "core.filemode",
    "core.symlinks",
    "core.whitespace",
    "core.commentchar",
    "core.quotepath",
    "pull.rebase",
    "pull.ff",
    "merge.ff",
    "merge.conflictstyle",
    "rebase.autosquash",
    "rebase.autostash",
    "init.defaultbranch",
    "remote.*.url",
    "remote.*.fetch",
    "remote.*.gh-resolved",
    "remote.pushdefault",
    "push.default",
    "push.autosetupremote",
    "submodule.*.url",
    "submodule.*.active",
    "submodule.active",
    "merge.renormalize",
    "core.checkroundtripencoding",
    "branch.*.remote",
    "branch.*.merge",
    "remote.*.promisor",
    "remote.*.partialclonefilter",
    NULL,
};

/* Their values are commands, which git runs from the top of the work tree. */
static const char *const command_settings[] = {
    "filter.*",       "diff.*.textconv", "diff.*.command",  "diff.external",
    "merge.*.driver", "alias.*",         "hook.*command",   "core.pager",
    "core.editor",    "core.askpass",    "core.sshcommand", "credential*.helper",
    "gpg*.program",   "sequence.editor", "pager.*",         NULL,
};

static const char *const script_names[] = {
    "*.sh", "*.bash", "*.py",  "*.js",  "*.[cm]js", "*.ts",
    "*.pl", "*.rb",   "*.sed", "*.awk", "*.jq",     NULL,
};

/* An object that is not at hand leaves its pointer, where git would otherwise delete the file. */
static const struct variable lfs_settings[] = {
    {"filter.lfs.clean", "git-lfs clean -- %f"},
    {"filter.lfs.smudge", "git-lfs smudge -- %f"},
    {"filter.lfs.process", "git-lfs filter-process"},
    {"filter.lfs.required", "true"},
    {"lfs.skipdownloaderrors", "true"},
};

struct reading {
    struct workspace *workspace;
    struct arena *arena;
    const struct repository *repository;
    struct host_facts *facts;
    const char *origin; /* the file of the setting at hand */
    bool own;           /* that is the person's or the system's, not the project's */
    const char *excludes_file;
    const char *attributes_file;
    const char *hooks_path;
    bool uses_lfs;
};

static bool matches_any(const char *text, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, text, 0) != 0) {
        patterns++;
    }
    return *patterns != NULL;
}

/* A URL keeps its place and an SSH user's name, but not the token that may be in it. Not only a
 * "url" holds one: `git push -u URL` makes it a branch's "remote". */
static const char *without_token(struct arena *arena, const char *value)
{
    struct reader in = reader_of(span_of(value));
    struct span scheme;
    struct url url;
    if (!read_until_text(&in, span_of("://"), &scheme) ||
        !url_split(span_of(arena_printf(arena, "http://%.*s", SPAN_ARGS(in.rest))), &url)) {
        return value;
    }
    struct span user =
        span_contains(scheme, span_of("ssh")) && url.userinfo.len ? url.userinfo : span_of("");
    struct reader userinfo = reader_of(user);
    best_effort(read_until(&userinfo, ':', &user));
    return arena_printf(arena, "%.*s://%.*s%s%.*s%.*s", SPAN_ARGS(scheme), SPAN_ARGS(user),
                        user.len ? "@" : "", SPAN_ARGS(url.authority),
                        (int)strcspn(url.rest.data, "?"), url.rest.data);
}

static const char *in_home(struct arena *arena, const char *path)
{
    const char *home = getenv("HOME");
    return str_starts(path, "~/") && home ? path_join(arena, home, path + 2) : path;
}

static const char *persons_git_file(struct arena *arena, const char *name)
{
    const char *folder = getenv("XDG_CONFIG_HOME");
    folder = folder && *folder ? folder : in_home(arena, "~/.config");
    return arena_printf(arena, "%s/git/%s", folder, name);
}

/* Not cleaned: after a link, ".." goes wherever the link leads. */
static const char *configured_path(struct arena *arena, const char *base, const char *value)
{
    static const char optional[] = ":(optional)";
    const char *path =
        in_home(arena, str_starts(value, optional) ? &value[strlen(optional)] : value);
    return path[0] == '/' ? arena_strdup(arena, path) : path_join(arena, base, path);
}

static void note_git_path(const struct reading *reading, const char *path)
{
    const char *real = path;
    struct strings places = {0};
    best_effort(path_resolve(reading->arena, path, &places, &real));
    strings_add(reading->arena, &places, real);
    list_each (place, places) {
        const char *inside = path_beneath(*place, reading->workspace->project.path);
        if (inside && *inside && !has_git_component(inside)) {
            strings_add(reading->arena, &reading->facts->git_paths, inside);
        }
    }
}

static void note_settings_file(const struct reading *reading, const char *path)
{
    struct strings *paths = &reading->facts->settings_files.paths;
    if (path && path[0] == '/' && !strings_contain(paths, path)) {
        strings_add(reading->arena, paths, arena_strdup(reading->arena, path));
        note_git_path(reading, path);
    }
}

/* Git lists no file that is empty or missing. */
static void note_usual_settings_files(const struct reading *reading)
{
    struct arena *arena = reading->arena;
    const char *common = reading->repository->common_dir;
    const char *system = getenv("GIT_CONFIG_SYSTEM");
    note_settings_file(reading, system ? system : "/etc/gitconfig");
    note_settings_file(reading, getenv("GIT_CONFIG_GLOBAL"));
    note_settings_file(reading, in_home(arena, "~/.gitconfig"));
    note_settings_file(reading, persons_git_file(arena, "config"));
    note_settings_file(reading, reading->excludes_file);
    note_settings_file(reading, reading->attributes_file);
    note_git_path(reading, path_join(arena, common, "info/exclude"));
    note_git_path(reading, path_join(arena, common, "info/attributes"));
}

/* Whoever writes such a file decides what the next run copies in. The project's settings may name
 * any file of the person's, so one that they name is read only if its real name says what it is. */
static const char *note_rules_file(const struct reading *reading, const char *value,
                                   const char *before)
{
    /* The repository's own .gitignore is judged more finely, by what a change un-ignores. */
    if (*value && !str_equal(value, ".gitignore")) {
        note_settings_file(reading,
                           configured_path(reading->arena, reading->repository->work_tree, value));
    }
    const char *real = path_real(
        reading->arena, configured_path(reading->arena, reading->repository->work_tree, value));
    if (reading->own) {
        return configured_path(reading->arena, "", value);
    }
    return matches_any(path_name(real), WORDS("*ignore*", "*exclude*", "*attributes*")) ? real
                                                                                        : before;
}

static void note_scripts(const struct reading *reading, const char *command)
{
    struct strings words = filters_split_command(reading->arena, command);
    list_each (word, words) {
        const char *path = configured_path(reading->arena, reading->repository->work_tree, *word);
        struct stat st;
        if (stat(path, &st) == 0 && S_ISREG(st.st_mode) &&
            ((st.st_mode & S_IXUSR) || matches_any(path, script_names))) {
            note_git_path(reading, path);
        }
    }
}

static void take_setting(struct reading *reading, const char *key, const char *value)
{
    struct arena *arena = reading->arena;
    struct host_facts *facts = reading->facts;
    /* `true` is the usual driver for "keep our side". */
    if (matches_any(key, passed_settings) ||
        (fnmatch("merge.*.driver", key, 0) == 0 && str_equal(value, "true"))) {
        list_add(arena, facts->settings, {key, without_token(arena, value)});
        facts->is_partial |= str_ends(key, ".promisor");
    } else if (str_equal(key, "extensions.objectformat")) {
        facts->sha256 = str_equal(value, "sha256");
    } else if (str_equal(key, "core.excludesfile")) {
        reading->excludes_file = note_rules_file(reading, value, reading->excludes_file);
    } else if (str_equal(key, "core.attributesfile")) {
        reading->attributes_file = note_rules_file(reading, value, reading->attributes_file);
    } else if (str_equal(key, "core.hookspath") || str_equal(key, "core.fsmonitor")) {
        reading->hooks_path = str_equal(key, "core.hookspath") ? value : reading->hooks_path;
        note_git_path(reading, configured_path(arena, reading->repository->work_tree, value));
    } else if (fnmatch("include*.path", key, 0) == 0) {
        note_settings_file(reading,
                           configured_path(arena, path_parent(arena, reading->origin), value));
    } else if (str_equal(key, "lfs.storage")) {
        facts->lfs_storage = value;
    } else if (str_starts(key, "filter.lfs.")) {
        reading->uses_lfs |= *value && !str_ends(key, ".required");
    } else if (matches_any(key, command_settings)) {
        filters_take_setting(arena, &facts->filters, key, value, !reading->own);
        note_scripts(reading, value);
    }
}

static const char *read_rules(struct reading *reading, const char *const *files,
                              const char *in_git_dir)
{
    AUTO_BUF struct buf text = {0};
    for (; files && *files; files++) {
        strings_add(reading->arena, &reading->facts->settings_files.paths, *files);
        if (read_file(*files, RULES_BYTES_MAX, &text) == 0) {
            buf_add_u8(&text, '\n');
        }
    }
    AUTO_CLOSE int fd = in_git_dir ? open_exact(reading->repository->common_dir, O_PATH) : -EBADF;
    best_effort(fd < 0 || read_file_beneath(fd, in_git_dir, RULES_BYTES_MAX, &text));
    return arena_strdup(reading->arena, buf_string(&text));
}

static int read_settings(const struct git *host, const struct repository *repository,
                         struct host_facts *facts, struct error *err)
{
    struct arena *arena = host->workspace->arena;
    AUTO_BUF struct buf listing = {0};
    int64_t read_ns = clock_ns(CLOCK_REALTIME_COARSE);
    if (git_run(host, WORDS("config", "--list", "-z", "--show-scope", "--show-origin"),
                (struct git_io){.output = &listing}, err) < 0) {
        return error_code(err);
    }
    struct reading reading = {host->workspace,
                              arena,
                              repository,
                              facts,
                              .excludes_file = persons_git_file(arena, "ignore"),
                              .attributes_file = persons_git_file(arena, "attributes")};
    struct reader in = reader_of(buf_span(&listing));
    const char *own_file = path_join(arena, repository->common_dir, "config");
    facts->lfs_storage = "lfs";
    note_usual_settings_files(&reading);
    for (const char *scope, *origin, *pair;
         read_string(&in, &scope) && read_string(&in, &origin) && read_string(&in, &pair);) {
        const char *end = strchrnul(pair, '\n');
        if (!str_starts(origin, "file:")) {
            continue;
        }
        reading.origin = &origin[strlen("file:")];
        reading.own = words_contain(WORDS("global", "system"), scope);
        if (!str_equal(reading.origin, own_file)) {
            note_settings_file(&reading, reading.origin);
        }
        take_setting(&reading, arena_strndup(arena, pair, (size_t)(end - pair)),
                     arena_strdup(arena, *end ? end + 1 : "true"));
    }
    for (size_t i = 0; reading.uses_lfs && i < ARRAY_LEN(lfs_settings); i++) {
        list_add(arena, facts->settings, lfs_settings[i]);
    }
    /* git-lfs brings each new object in through one of these. */
    for (const char *const *name = WORDS("tmp", "incomplete"); reading.uses_lfs && *name; name++) {
        strings_add(
            arena, &facts->settings_files.paths,
            path_join(arena, path_clean(arena, repository->common_dir, facts->lfs_storage), *name));
    }
    const char *hooks = reading.hooks_path;
    hooks_find(host->workspace, repository, hooks,
               hooks ? path_real(arena, configured_path(arena, repository->work_tree, hooks))
                     : NULL,
               facts);
    facts->excludes = read_rules(&reading, WORDS(reading.excludes_file), "info/exclude");
    facts->attributes =
        read_rules(&reading, WORDS("/etc/gitattributes", reading.attributes_file), NULL);
    facts->info_attributes = read_rules(&reading, NULL, "info/attributes");
    facts->settings_files.stamp = host_settings_stamp(&facts->settings_files.paths, read_ns);
    return 0;
}

int host_read_settings(struct workspace *workspace, const struct repository *repository,
                       struct host_facts *facts, struct error *err)
{
    struct git host = git_of_host(workspace, repository);
    return read_settings(&host, repository, facts, err);
}

int host_read_plain_git_paths(struct workspace *workspace, struct strings *out_paths,
                              struct error *err)
{
    struct git git;
    if (git_empty(workspace, &git, err) < 0) {
        return error_code(err);
    }
    git.persons_config = true;
    struct repository none = {.work_tree = workspace->project.path, .common_dir = git.git_dir};
    struct host_facts facts = {0};
    if (read_settings(&git, &none, &facts, err) < 0) {
        return error_code(err);
    }
    *out_paths = facts.git_paths;
    return 0;
}
