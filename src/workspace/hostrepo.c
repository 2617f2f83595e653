/* Reads what a private repository takes over from the host's. Runs in the supervisor. The
 * repository's configuration came with the project: only listed, harmless settings carry over. */
#include "workspace/mirror.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/tree.h"
#include "policy/hostname.h"
#include "workspace/manifest.h"

#include <fnmatch.h>

#define EXCLUDES_BYTES_MAX MIB

static const char *const carried_settings[] = {
    "user.name",          "user.email",          "core.autocrlf",     "core.eol",
    "core.safecrlf",      "core.filemode",       "core.symlinks",     "core.whitespace",
    "core.commentchar",   "core.quotepath",      "pull.rebase",       "pull.ff",
    "merge.ff",           "merge.conflictstyle", "rebase.autosquash", "rebase.autostash",
    "init.defaultbranch", "remote.*.url",        "remote.*.fetch",    "submodule.*.url",
    "submodule.*.active", "submodule.active",
};

/* These name remote-tracking branches, which come only with the history. */
static const char *const history_settings[] = {"branch.*.remote", "branch.*.merge"};

static const char lfs_settings[] = "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n"
                                   "\tsmudge = git-lfs smudge --skip -- %f\n";

bool git_dir_in_progress(int root_fd, const char *git_dir)
{
    static const char *const signs[] = {"MERGE_HEAD",   "CHERRY_PICK_HEAD", "REVERT_HEAD",
                                        "rebase-merge", "rebase-apply",     "BISECT_LOG"};
    AUTO_CLOSE int fd =
        root_fd == AT_FDCWD ? open_exact(git_dir, O_PATH) : open_beneath(root_fd, git_dir, O_PATH);
    for (size_t i = 0; fd >= 0 && i < ARRAY_LEN(signs); i++) {
        struct stat st;
        if (fstatat(fd, signs[i], &st, AT_SYMLINK_NOFOLLOW) == 0) {
            return true;
        }
    }
    return false;
}

int host_read_head(const struct git *host, struct host_facts *facts, struct error *err)
{
    facts->head_ref = git_ask(host, WORDS("symbolic-ref", "-q", "HEAD"), span_of(""), err);
    facts->head_id =
        facts->head_ref
            ? git_ask(host, WORDS("rev-parse", "-q", "--verify", "HEAD^{commit}"), span_of(""), err)
            : NULL;
    return facts->head_id ? 0 : error_remedy(err, "check that `git status` works in the project");
}

static bool matches_any(const char *key, const char *const *patterns, size_t count)
{
    while (count > 0 && fnmatch(patterns[count - 1], key, 0) != 0) {
        count--;
    }
    return count > 0;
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

static void add_setting(struct arena *arena, struct buf *out, const char *key, const char *value)
{
    const char *first = strchr(key, '.');
    const char *last = strrchr(key, '.');
    buf_printf(out, "[%.*s", (int)(first - key), key);
    if (last != first) {
        buf_add_u8(out, ' ');
        git_add_quoted(out, arena_strndup(arena, first + 1, (size_t)(last - first - 1)));
    }
    buf_printf(out, "]\n\t%s = ", last + 1);
    git_add_quoted(out, without_token(arena, value));
    buf_add_u8(out, '\n');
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

struct stamping {
    uint64_t sum;
    bool unsettled;
    int64_t newest_ns;
};

static void add_stamp(struct stamping *stamping, int dir_fd, const char *name)
{
    struct stat st;
    if (fstatat(dir_fd, name, &st, 0) == 0) {
        struct stamp stamp = stamp_if_settled(&st);
        stamping->unsettled |= stamp.changed_ns == 0;
        stamping->newest_ns = MAX(stamping->newest_ns, stamp.changed_ns);
        stamping->sum += span_hash(BYTES_OF(stamp));
    }
}

/* Which files count is known only once they have been read, so one that has changed since
 * `read_ns` gives zero. */
static int64_t settings_stamp(const struct strings *paths, int64_t read_ns)
{
    struct stamping stamping = {0};
    for (const char *const *name = git_config_variables; *name; name++) {
        const char *value = getenv(*name);
        stamping.sum = stamping.sum * 31 + (value ? span_hash(span_of(value)) : 1);
    }
    list_each (path, *paths) {
        add_stamp(&stamping, AT_FDCWD, *path);
    }
    return stamping.unsettled || stamping.newest_ns >= read_ns ? 0 : (int64_t)(stamping.sum >> 1);
}

/* Not cleaned: after a link, ".." goes wherever the link leads. */
static const char *configured_path(struct arena *arena, const char *base, const char *value)
{
    static const char optional[] = ":(optional)";
    const char *path =
        in_home(arena, str_starts(value, optional) ? &value[strlen(optional)] : value);
    return path[0] == '/' ? arena_strdup(arena, path) : path_join(arena, base, path);
}

static void note_git_path(const struct mirror *mirror, const char *path, struct host_facts *facts)
{
    struct arena *arena = mirror->workspace->arena;
    const char *real = path;
    struct strings places = {0};
    best_effort(path_resolve(arena, path, &places, &real));
    strings_add(arena, &places, real);
    list_each (place, places) {
        const char *inside = path_beneath(*place, mirror->workspace->project.path);
        if (inside && *inside && !has_git_component(inside)) {
            strings_add(arena, &facts->git_paths, inside);
        }
    }
}

static void note_settings_file(const struct mirror *mirror, const char *path,
                               struct host_facts *facts)
{
    if (path && path[0] == '/' && !strings_contain(&facts->settings.paths, path)) {
        struct arena *arena = mirror->workspace->arena;
        strings_add(arena, &facts->settings.paths, arena_strdup(arena, path));
        note_git_path(mirror, path, facts);
    }
}

/* Git lists no file that is empty or missing. */
static void note_usual_settings_files(const struct mirror *mirror, struct host_facts *facts)
{
    struct arena *arena = mirror->workspace->arena;
    const char *system = getenv("GIT_CONFIG_SYSTEM");
    note_settings_file(mirror, system ? system : "/etc/gitconfig", facts);
    note_settings_file(mirror, getenv("GIT_CONFIG_GLOBAL"), facts);
    note_settings_file(mirror, in_home(arena, "~/.gitconfig"), facts);
    note_settings_file(mirror, persons_git_file(arena, "config"), facts);
    note_settings_file(mirror, persons_git_file(arena, "ignore"), facts);
    note_git_path(mirror, path_join(arena, mirror->repository.common_dir, "info/exclude"), facts);
}

/* Whoever writes such a file decides what the next run copies in. The repository's own .gitignore
 * is judged more finely, by what a change uncovers. */
static void note_excludes_file(const struct mirror *mirror, const char *value,
                               struct host_facts *facts)
{
    if (*value && !str_equal(value, ".gitignore")) {
        struct arena *arena = mirror->workspace->arena;
        note_settings_file(mirror, configured_path(arena, mirror->repository.work_tree, value),
                           facts);
    }
}

struct settings {
    const char *origin; /* the file of the setting at hand */
    struct buf file;
    const char *excludes_file;
    bool uses_lfs;
};

static void take_setting(const struct mirror *mirror, bool own, const char *key, const char *value,
                         struct settings *settings, struct host_facts *facts)
{
    struct arena *arena = mirror->workspace->arena;
    if (matches_any(key, carried_settings, ARRAY_LEN(carried_settings)) ||
        (facts->with_history && matches_any(key, history_settings, ARRAY_LEN(history_settings)))) {
        add_setting(arena, &settings->file, key, value);
    } else if (str_equal(key, "extensions.objectformat")) {
        facts->sha256 = str_equal(value, "sha256");
    } else if (str_equal(key, "core.excludesfile")) {
        note_excludes_file(mirror, value, facts);
        settings->excludes_file = own ? configured_path(arena, "", value) : settings->excludes_file;
    } else if (str_equal(key, "core.hookspath") || str_equal(key, "core.fsmonitor")) {
        note_git_path(mirror, configured_path(arena, mirror->repository.work_tree, value), facts);
    } else if (fnmatch("include*.path", key, 0) == 0) {
        const char *base = path_parent(arena, settings->origin);
        note_settings_file(mirror, configured_path(arena, base, value), facts);
    }
    settings->uses_lfs |= str_equal(key, "filter.lfs.clean");
}

static int read_settings(const struct mirror *mirror, const struct git *host,
                         struct host_facts *facts, struct error *err)
{
    struct arena *arena = mirror->workspace->arena;
    AUTO_BUF struct buf listing = {0};
    int64_t read_ns = clock_ns(CLOCK_REALTIME_COARSE);
    if (git_run(host, WORDS("config", "--list", "-z", "--show-scope", "--show-origin"),
                (struct git_io){.output = &listing}, err) < 0) {
        return error_code(err);
    }
    struct settings settings = {.excludes_file = persons_git_file(arena, "ignore")};
    struct reader in = reader_of(buf_span(&listing));
    const char *own_file = path_join(arena, mirror->repository.common_dir, "config");
    note_usual_settings_files(mirror, facts);
    for (const char *scope, *origin, *pair;
         read_string(&in, &scope) && read_string(&in, &origin) && read_string(&in, &pair);) {
        const char *end = strchrnul(pair, '\n');
        if (!str_starts(origin, "file:")) {
            continue;
        }
        settings.origin = &origin[strlen("file:")];
        if (!str_equal(settings.origin, own_file)) {
            note_settings_file(mirror, settings.origin, facts);
        }
        take_setting(mirror, words_contain(WORDS("global", "system"), scope),
                     arena_strndup(arena, pair, (size_t)(end - pair)), *end ? end + 1 : "true",
                     &settings, facts);
    }
    buf_add_text(&settings.file, settings.uses_lfs ? lfs_settings : "");
    facts->config = arena_strdup(arena, buf_string(&settings.file));
    buf_clear(&settings.file);

    AUTO_BUF struct buf excludes = {0};
    AUTO_CLOSE int common_fd = open_exact(mirror->repository.common_dir, O_PATH);
    best_effort(read_file(settings.excludes_file, EXCLUDES_BYTES_MAX, &excludes));
    buf_add_u8(&excludes, '\n');
    best_effort(read_file_beneath(common_fd, "info/exclude", EXCLUDES_BYTES_MAX, &excludes));
    facts->excludes = arena_strdup(arena, buf_string(&excludes));
    strings_add(arena, &facts->settings.paths, settings.excludes_file);
    facts->settings.stamp = settings_stamp(&facts->settings.paths, read_ns);
    return 0;
}

static int read_refs(const struct mirror *mirror, const struct git *host, struct host_facts *facts,
                     struct error *err)
{
    struct arena *arena = mirror->workspace->arena;
    const char *listing =
        git_ask(host,
                WORDS("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads",
                      "refs/tags", "refs/remotes", mirror->in_place ? "refs/stash" : NULL),
                span_of(""), err);
    if (!listing) {
        return error_code(err);
    }
    struct strings words = strings_split(arena, listing, " \n");
    for (size_t i = 0; i + 1 < words.len; i += 2) {
        list_add(arena, facts->refs, {words.items[i + 1], words.items[i]});
    }
    listing = refs_find(&facts->refs, "refs/stash")
                  ? git_ask(host, WORDS("rev-list", "-g", "refs/stash"), span_of(""), err)
                  : "";
    words = strings_split(arena, listing ? listing : "", "\n");
    for (size_t i = 1; i < words.len; i++) {
        list_add(arena, facts->refs, {"refs/stash", words.items[i]});
    }
    return listing ? 0 : error_code(err);
}

int host_read_facts(const struct mirror *mirror, struct host_facts *out_facts, struct error *err)
{
    struct workspace *workspace = mirror->workspace;
    struct git host = git_of_host(workspace, &mirror->repository);
    struct host_facts facts = {.with_history =
                                   workspace->git == GIT_HISTORY && !workspace->hide.len};
    if (host_read_head(&host, &facts, err) < 0 || read_settings(mirror, &host, &facts, err) < 0 ||
        (facts.with_history && read_refs(mirror, &host, &facts, err) < 0)) {
        return error_code(err);
    }
    *out_facts = facts;
    return 0;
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
    if (read_settings(&(struct mirror){workspace, .repository = none}, &git, &facts, err) < 0) {
        return error_code(err);
    }
    *out_paths = facts.git_paths;
    return 0;
}

/* git changes a ref by renaming, which its folder's stamp shows. */
static int stamp_folder(void *context, const struct tree_entry *entry)
{
    if (entry->type == DT_DIR || str_equal(entry->path, "refs/stash")) {
        add_stamp(context, entry->dir_fd, entry->name);
    }
    return TREE_ENTER;
}

int64_t host_stamp(const struct mirror *mirror)
{
    static const char *const own_files[] = {"HEAD", "config.worktree", "reftable"};
    static const char *const common_files[] = {"config", "packed-refs", "shallow", "reftable",
                                               "info/exclude"};
    struct workspace *workspace = mirror->workspace;
    AUTO_ARENA struct arena arena = {0};
    const char *settings = strings_join(&arena, &workspace->hide, "\n");
    struct stamping stamping = {.sum = span_hash(span_of(settings)) + workspace->git};
    AUTO_CLOSE int own_fd = open_exact(mirror->repository.git_dir, O_PATH);
    AUTO_CLOSE int common_fd = open_exact(mirror->repository.common_dir, O_PATH);
    for (size_t i = 0; i < ARRAY_LEN(own_files); i++) {
        add_stamp(&stamping, own_fd, own_files[i]);
    }
    for (size_t i = 0; i < ARRAY_LEN(common_files); i++) {
        add_stamp(&stamping, common_fd, common_files[i]);
    }
    if (mirror->in_place) {
        add_stamp(&stamping, own_fd, "index");
    }
    int r = tree_walk(common_fd, "refs", &(struct tree_walker){stamp_folder, .context = &stamping});
    return r < 0 || stamping.unsettled ? 0 : (int64_t)(stamping.sum >> 1);
}

bool host_is_as_recorded(const struct mirror *mirror, int64_t stamp)
{
    return mirror->built && stamp != 0 && stamp == mirror->host_stamp &&
           mirror->settings.stamp != 0 &&
           mirror->settings.stamp == settings_stamp(&mirror->settings.paths, INT64_MAX);
}
