/* Reads the state of the host's repository. Runs in ringfort-workspace. */
#include "workspace/git/hostrepo.h"

#include "lib/base/path.h"
#include "lib/base/tree.h"
#include "workspace/store/manifest.h"
#include "workspace/store/protected.h"

#define SHALLOW_BYTES_MAX (16 * MIB)
#define ATTRIBUTES_FILE ".gitattributes"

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

/* Not the stash, which is the person's own. A remote of theirs named "host" gives way to ours. */
static int read_refs(const struct git *host, struct host_facts *facts, struct error *err)
{
    struct arena *arena = host->workspace->arena;
    const char *listing = git_ask(host,
                                  WORDS("for-each-ref", "--format=%(objectname) %(refname)",
                                        "refs/heads", "refs/tags", "refs/remotes"),
                                  span_of(""), err);
    struct refs all = refs_parse(arena, listing ? listing : "");
    list_each (ref, all) {
        if (!str_starts(ref->name, HOST_REFS)) {
            list_add(arena, facts->refs, *ref);
        }
    }
    return listing ? 0 : error_code(err);
}

/* What is in HEAD, in the index, or would be added to it. Neither command runs a filter. */
static int list_files(const struct git *host, const struct host_facts *facts,
                      struct strings *out_paths, struct error *err)
{
    AUTO_BUF struct buf listing = {0};
    if (git_run(host,
                WORDS("ls-files", "-z", "--cached", "--others", "--exclude-standard",
                      *facts->head_id ? "--with-tree=HEAD" : NULL),
                (struct git_io){.output = &listing}, err) < 0) {
        return error_code(err);
    }
    struct reader in = reader_of(buf_span(&listing));
    for (const char *path; read_string(&in, &path);) {
        strings_add(host->workspace->arena, out_paths, arena_strdup(host->workspace->arena, path));
    }
    strings_sort(out_paths);
    return 0;
}

/* Whoever writes these decides what is hidden in the next run, and what the next commit shows. */
static void protect_attributes(struct arena *arena, const char *prefix, const struct strings *paths,
                               struct host_facts *facts)
{
    strings_add(arena, &facts->git_paths, PROTECTED_AT_ANY_DEPTH ATTRIBUTES_FILE);
    list_each (path, *paths) {
        if (str_equal(path_name(*path), ATTRIBUTES_FILE)) {
            strings_add(arena, &facts->git_paths, path_join(arena, prefix, *path));
        }
    }
}

static int read_filtered(struct workspace *workspace, const struct repository *repository,
                         struct host_facts *facts, struct error *err)
{
    struct arena *arena = workspace->arena;
    struct git host = git_of_host(workspace, repository);
    struct strings paths = {0};
    struct filtered_paths found = {0};
    bool encrypts = false;
    host.work_tree = repository->work_tree;
    if (list_files(&host, facts, &paths, err) < 0 ||
        filters_ask(&facts->filters, &host, false, &paths, &found, err) < 0) {
        return error_code(err);
    }
    list_each (file, found) {
        const char *path = path_join(arena, repository->prefix, file->path);
        struct stat st;
        bool is_secret = file->filter->encrypts && !globs_match(&workspace->include, path);
        /* A link or a folder holds no secret, but HEAD may still have a file at its path. */
        if (str_ends(path, "/") ||
            (is_secret && stat_beneath(workspace->project.fd, path, &st) == 0 &&
             !S_ISREG(st.st_mode))) {
            continue;
        }
        encrypts |= file->filter->encrypts;
        if (is_secret) {
            strings_printf(arena, &facts->secrets, "%s/**", path);
        } else if (file->filter->smudges) {
            list_add(arena, facts->smudged, *file);
        }
    }
    facts->has_filtered = found.len > 0;
    if (encrypts) {
        protect_attributes(arena, repository->prefix, &paths, facts);
    }
    return 0;
}

int host_read_facts(struct workspace *workspace, const struct repository *repository,
                    const struct strings *hide, struct host_facts *out_facts, struct error *err)
{
    struct arena *arena = workspace->arena;
    struct git host = git_of_host(workspace, repository);
    struct host_facts facts = {0};
    if (host_read_head(&host, &facts, err) < 0 ||
        host_read_settings(workspace, repository, &facts, err) < 0 ||
        (filters_need_watching(&facts.filters) &&
         read_filtered(workspace, repository, &facts, err) < 0)) {
        return error_code(err);
    }
    list_each (glob, *hide) {
        strings_add(arena, &facts.hide, *glob);
    }
    list_each (glob, facts.secrets) {
        strings_extend(arena, &facts.hide, WORDS(strings_contain(hide, *glob) ? NULL : *glob));
    }
    facts.with_history = workspace->git == GIT_HISTORY && facts.hide.len + facts.smudged.len == 0;
    AUTO_BUF struct buf shallow = {0};
    if (facts.with_history) {
        if (read_refs(&host, &facts, err) < 0) {
            return error_code(err);
        }
        best_effort(read_file(path_join(arena, repository->common_dir, "shallow"),
                              SHALLOW_BYTES_MAX, &shallow));
    }
    facts.shallow = arena_strdup(arena, buf_string(&shallow));
    *out_facts = facts;
    return 0;
}

struct host_stamping {
    uint64_t sum;
    bool is_racy;
    int64_t newest_ns;
};

static void add_stamp(struct host_stamping *stamping, int dir_fd, const char *name)
{
    struct stat st;
    if (fstatat(dir_fd, name, &st, 0) == 0) {
        struct stamp stamp = stamp_unless_racy(&st);
        stamping->is_racy |= stamp.changed_ns == 0;
        stamping->newest_ns = MAX(stamping->newest_ns, stamp.changed_ns);
        stamping->sum += span_hash(BYTES_OF(stamp));
    }
}

int64_t host_settings_stamp(const struct strings *paths, int64_t read_ns)
{
    struct host_stamping stamping = {0};
    for (const char *const *name = git_config_variables; *name; name++) {
        const char *value = getenv(*name);
        stamping.sum = stamping.sum * 31 + (value ? span_hash(span_of(value)) : 1);
    }
    list_each (path, *paths) {
        add_stamp(&stamping, AT_FDCWD, *path);
    }
    return stamping.is_racy || stamping.newest_ns >= read_ns ? 0 : (int64_t)(stamping.sum >> 1);
}

/* git changes a ref by renaming, which its folder's stamp shows. */
static int stamp_folder(void *context, const struct tree_entry *entry)
{
    if (entry->type == DT_DIR || str_equal(entry->path, "refs/stash")) {
        add_stamp(context, entry->dir_fd, entry->name);
    }
    return TREE_ENTER;
}

int64_t host_stamp(const struct workspace *workspace, const struct repository *repository,
                   bool in_place)
{
    static const char *const own_files[] = {"HEAD", "config.worktree", "reftable"};
    static const char *const common_files[] = {"config",   "packed-refs",  "shallow",
                                               "reftable", "info/exclude", "info/attributes"};
    struct host_stamping stamping = {.sum = (uint64_t)workspace->git << 1};
    AUTO_CLOSE int own_fd = open_exact(repository->git_dir, O_PATH);
    AUTO_CLOSE int common_fd = open_exact(repository->common_dir, O_PATH);
    for (size_t i = 0; i < ARRAY_LEN(own_files); i++) {
        add_stamp(&stamping, own_fd, own_files[i]);
    }
    for (size_t i = 0; i < ARRAY_LEN(common_files); i++) {
        add_stamp(&stamping, common_fd, common_files[i]);
    }
    if (in_place) {
        add_stamp(&stamping, own_fd, "index");
    }
    int r = tree_walk(common_fd, "refs", &(struct tree_walker){stamp_folder, .context = &stamping});
    return r < 0 || stamping.is_racy ? 0 : (int64_t)(stamping.sum >> 1);
}
