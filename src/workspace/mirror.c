/* Keeps a private repository's record, and renews its live copy. Runs in the supervisor, and looks
 * at the live repository, which the sandbox wrote, only through stat. */
#include "workspace/mirror.h"

#include "base/path.h"
#include "base/tree.h"

#include <inttypes.h>
#include <stdio.h>

#define RECORD_FILE "record.json"

static const char *text_in(struct arena *arena, const json_t *record, const char *key)
{
    return json_get_name(arena, json_object_get(record, key));
}

static void read_record(struct mirror *mirror, const json_t *record)
{
    struct arena *arena = mirror->workspace->arena;
    mirror->sha256 = json_is_true(json_object_get(record, "sha256"));
    mirror->borrowed = json_is_true(json_object_get(record, "borrowed"));
    mirror->key = text_in(arena, record, "key");
    mirror->built = *mirror->key != '\0';
    mirror->head_ref = text_in(arena, record, "head_ref");
    mirror->head_id = text_in(arena, record, "head_id");
    mirror->base_id = text_in(arena, record, "base_id");
    mirror->hide = json_get_names(arena, json_object_get(record, "hide"));
    mirror->git_paths = json_get_names(arena, json_object_get(record, "git_paths"));
    mirror->carried = json_get_names(arena, json_object_get(record, "carried"));
    mirror->host_stamp = json_get_number(record, "host_stamp");
    mirror->settings.paths = json_get_names(arena, json_object_get(record, "settings_files"));
    mirror->settings.stamp = json_get_number(record, "settings_stamp");
    mirror->given.all = json_get_number(record, "given_all");
    mirror->given.refs = json_get_number(record, "given_refs");
    mirror->harvested = json_get_number(record, "harvested");
    struct strings refs = json_get_names(arena, json_object_get(record, "refs"));
    for (size_t i = 0; i + 1 < refs.len; i += 2) {
        list_add(arena, mirror->refs, {refs.items[i], refs.items[i + 1]});
    }
}

int mirror_open(struct workspace *workspace, const struct repository *repository, bool in_place,
                struct mirror *out_mirror, struct error *err)
{
    struct arena *arena = workspace->arena;
    struct mirror mirror = {workspace, *repository, .in_place = in_place};
    mirror.folder = arena_printf(arena, "mirrors/%s/%016" PRIx64, in_place ? "in-place" : "copy",
                                 span_hash(span_of(repository->prefix)));
    mirror.live = in_place
                      ? path_join(arena, mirror.folder, "live")
                      : path_join(arena, path_join(arena, WORK_FOLDER, repository->prefix), ".git");
    mirror.template =
        (struct git){workspace, .git_dir = arena_printf(arena, "%s/%s/template", workspace->path,
                                                        mirror.folder)};
    AUTO_JSON json_t *record = NULL;
    const char *file = path_join(arena, mirror.folder, RECORD_FILE);
    int r = stored_load(workspace->fd, file, &record);
    if (r < 0 && r != -ENOENT && r != -EBADMSG) {
        return stored_error(r, workspace->path, file, err);
    }
    read_record(&mirror, record);
    *out_mirror = mirror;
    return 0;
}

int mirror_save(const struct mirror *mirror, struct error *err)
{
    struct workspace *workspace = mirror->workspace;
    json_t *refs = json_array();
    list_each (ref, mirror->refs) {
        json_array_append_new(refs, json_name(ref->name));
        json_array_append_new(refs, json_name(ref->id));
    }
    AUTO_JSON json_t *record =
        json_pack("{so sb sb ss so ss ss so so so so sI sI sI sI}", "prefix",
                  json_name(mirror->repository.prefix), "sha256", mirror->sha256, "borrowed",
                  mirror->borrowed, "key", mirror->key, "head_ref", json_name(mirror->head_ref),
                  "head_id", mirror->head_id, "base_id", mirror->base_id, "refs", refs, "hide",
                  json_names(&mirror->hide), "git_paths", json_names(&mirror->git_paths), "carried",
                  json_names(&mirror->carried), "host_stamp", (json_int_t)mirror->host_stamp,
                  "given_all", (json_int_t)mirror->given.all, "given_refs",
                  (json_int_t)mirror->given.refs, "harvested", (json_int_t)mirror->harvested);
    json_object_set_new(record, "settings_files", json_names(&mirror->settings.paths));
    json_object_set_new(record, "settings_stamp", json_integer(mirror->settings.stamp));
    int r = stored_save(workspace->fd, path_join(workspace->arena, mirror->folder, RECORD_FILE),
                        record, false);
    return r < 0 ? error_cause(err, r, "cannot write to %s", workspace->path) : 0;
}

const char *refs_find(const struct refs *refs, const char *name)
{
    list_each (ref, *refs) {
        if (str_equal(ref->name, name)) {
            return ref->id;
        }
    }
    return NULL;
}

bool mirror_hides(const struct mirror *mirror, const char *path)
{
    AUTO_ARENA struct arena arena = {0};
    return mirror->hide.len > 0 &&
           globs_match(&mirror->hide, path_join(&arena, mirror->repository.prefix, path));
}

const char *mirror_borrow_place(const struct mirror *mirror)
{
    return arena_printf(mirror->workspace->arena, "/.ringfort/objects/%s",
                        path_name(mirror->folder));
}

bool mirror_in_progress(const struct mirror *mirror)
{
    return git_dir_in_progress(mirror->workspace->fd, mirror->live);
}

struct stamping {
    const char *root;
    uint64_t all;
    uint64_t refs;
};

/* A sum, since the order of a folder's entries is not fixed. */
static int add_stamp(void *context, const struct tree_entry *entry)
{
    struct stamping *stamping = context;
    struct stat st;
    if (entry->type == DT_DIR ||
        fstatat(entry->dir_fd, entry->name, &st, AT_SYMLINK_NOFOLLOW) < 0) {
        return TREE_ENTER;
    }
    const char *path = path_beneath(entry->path, stamping->root);
    struct stamp stamp = stamp_of(&st);
    uint64_t hash = span_hash(BYTES_OF(stamp)) ^ span_hash(span_of(path));
    stamping->all += hash;
    if (str_ends(path, "HEAD") || strstr(path, "refs") || str_starts(path, "reftable/")) {
        stamping->refs += hash;
    }
    return TREE_ENTER;
}

struct live_stamps mirror_live_stamps(const struct mirror *mirror)
{
    struct stamping stamping = {mirror->live, 1, 1};
    int r = tree_walk(mirror->workspace->fd, mirror->live,
                      &(struct tree_walker){add_stamp, .context = &stamping});
    if (r < 0) {
        return r == -ENOENT ? (struct live_stamps){0} : (struct live_stamps){-1, -1};
    }
    return (struct live_stamps){(int64_t)(stamping.all >> 1), (int64_t)(stamping.refs >> 1)};
}

/* The old one is kept until the next time, in case it held something that we do not look for. */
static int replace_live(struct mirror *mirror, bool touched, struct error *err)
{
    struct workspace *workspace = mirror->workspace;
    struct arena *arena = workspace->arena;
    const char *previous = path_join(arena, mirror->folder, "previous");
    const char *draft = path_join(arena, mirror->folder, "draft");
    AUTO_CLOSE int parent_fd =
        mkdirs_beneath(workspace->fd, path_parent(arena, mirror->live), 0755);
    if (parent_fd == -ELOOP || parent_fd == -ENOTDIR) {
        return 0; /* unapplied work has put something else where the repository was */
    }
    const char *name = path_name(mirror->live);
    int r = parent_fd < 0 ? parent_fd : tree_remove(workspace->fd, draft);
    r = r < 0 ? r
              : tree_copy(workspace->fd, path_join(arena, mirror->folder, "template"),
                          workspace->fd, draft);
    if (r == 0 && mirror->borrowed) {
        r = replace_file(workspace->fd, path_join(arena, draft, "objects/info/alternates"),
                         span_of(mirror_borrow_place(mirror)), 0644);
    }
    r = r < 0 ? r : tree_remove(workspace->fd, previous);
    if (r == 0) {
        best_effort(permit_beneath(parent_fd, "", S_IRWXU));
        best_effort(permit_beneath(parent_fd, name, S_IRWXU));
        r = sys_result(renameat(parent_fd, name, workspace->fd, previous));
        r = r == -ENOENT ? 0 : r;
    }
    r = r < 0 ? r : sys_result(renameat(workspace->fd, draft, parent_fd, name));
    if (r < 0) {
        return error_cause(err, r, "cannot renew the private repository in %s", workspace->path);
    }
    best_effort(touched || tree_remove(workspace->fd, previous));
    mirror->given = mirror_live_stamps(mirror);
    mirror->harvested = mirror->given.all;
    mirror->carried = (struct strings){0};
    return 0;
}

static const char *key_of(const struct mirror *mirror, const struct host_facts *facts,
                          struct error *err)
{
    struct workspace *workspace = mirror->workspace;
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "%d %s %s %s %s %s\n%s", facts->with_history, mirror->repository.common_dir,
               facts->head_ref, facts->head_id, facts->config, facts->excludes,
               strings_join(workspace->arena, &workspace->hide, "\n"));
    list_each (ref, facts->refs) {
        buf_printf(&text, "%s %s\n", ref->id, ref->name);
    }
    struct git host = git_of_host(workspace, &mirror->repository);
    if (mirror->in_place &&
        git_run(&host, WORDS("ls-files", "-s", "-z"), (struct git_io){.output = &text}, err) < 0) {
        return NULL;
    }
    return arena_printf(workspace->arena, "%016" PRIx64, span_hash(buf_span(&text)));
}

static int read_host(const struct mirror *mirror, struct template_draft *draft, struct error *err)
{
    return host_read_facts(mirror, &draft->facts, err) < 0 ||
                   !(draft->key = key_of(mirror, &draft->facts, err))
               ? error_code(err)
               : 0;
}

static int start_template(struct mirror *mirror, struct template_draft *draft, struct error *err)
{
    /* Without a record, a half-built template is never used. */
    unlinkat(mirror->workspace->fd,
             path_join(mirror->workspace->arena, mirror->folder, RECORD_FILE), 0);
    return template_start(mirror, draft, err);
}

static void take_record(struct mirror *mirror, const struct template_draft *draft)
{
    mirror->key = draft->key;
    mirror->host_stamp = draft->host_stamp;
    mirror->settings = draft->facts.settings;
    mirror->git_paths = draft->facts.git_paths;
}

int mirror_update_git_paths(struct mirror *mirror, struct error *err)
{
    struct host_facts facts = {0};
    if (!host_is_as_recorded(mirror, host_stamp(mirror)) &&
        host_read_facts(mirror, &facts, err) < 0) {
        return error_code(err);
    }
    list_each (path, mirror->git_paths) {
        strings_add(mirror->workspace->arena, &facts.git_paths, *path);
    }
    mirror->git_paths = facts.git_paths;
    return 0;
}

int mirror_start(struct mirror *mirror, struct template_draft *draft, struct error *err)
{
    draft->host_stamp = host_stamp(mirror);
    return read_host(mirror, draft, err) < 0 ? error_code(err) : start_template(mirror, draft, err);
}

int mirror_finish(struct mirror *mirror, struct template_draft *draft, struct error *err)
{
    take_record(mirror, draft);
    if (template_finish(mirror, draft, &(struct map){0}, err) < 0 ||
        replace_live(mirror, false, err) < 0) {
        return error_code(err);
    }
    return mirror_save(mirror, err);
}

int mirror_renew(struct mirror *mirror, enum renewal when, const struct map *pending,
                 struct error *err)
{
    AUTO_TEMPLATE_DRAFT struct template_draft draft = {host_stamp(mirror), .key = mirror->key};
    bool restamp = !host_is_as_recorded(mirror, draft.host_stamp);
    if (restamp && read_host(mirror, &draft, err) < 0) {
        return error_code(err);
    }
    bool changed = !str_equal(draft.key, mirror->key);
    if (when == RENEW_NEVER) {
        mirror->git_paths = restamp ? draft.facts.git_paths : mirror->git_paths;
        return changed;
    }
    int64_t live = mirror_live_stamps(mirror).all;
    bool touched = live != mirror->given.all;
    bool replace = changed || live == 0 || (touched && when == RENEW_IF_TOUCHED);
    if (changed && (start_template(mirror, &draft, err) < 0 ||
                    template_finish(mirror, &draft, pending, err) < 0)) {
        return error_code(err);
    }
    if (restamp) {
        take_record(mirror, &draft);
    }
    if ((replace && replace_live(mirror, touched, err) < 0) ||
        ((replace || restamp) && mirror_save(mirror, err) < 0)) {
        return error_code(err);
    }
    return changed;
}

int mirror_withdraw(struct mirror *mirror, struct error *err)
{
    struct host_facts facts;
    if (host_read_facts(mirror, &facts, err) < 0) {
        return error_code(err);
    }
    /* One that the sandbox made itself, under this same setting, stays. */
    int r = mirror->built ? tree_remove(mirror->workspace->fd, mirror->live) : 0;
    if (r < 0) {
        return error_cause(err, r, "cannot remove the private repository");
    }
    mirror->key = "";
    mirror->git_paths = facts.git_paths;
    return mirror_save(mirror, err);
}

bool mirrors_hold_work(struct workspace *workspace, bool in_place)
{
    struct arena *arena = workspace->arena;
    bool found = false;
    const char *kind = in_place ? "mirrors/in-place" : "mirrors/copy";
    struct dir_listing listing = {0};
    best_effort(dir_read_beneath(arena, workspace->fd, kind, &listing));
    list_each (entry, listing) {
        AUTO_JSON json_t *record = NULL;
        best_effort(stored_load(
            workspace->fd, arena_printf(arena, "%s/%s/" RECORD_FILE, kind, entry->name), &record));
        struct repository repository = {.prefix = text_in(arena, record, "prefix")};
        struct mirror mirror;
        struct error ignored;
        if (mirror_open(workspace, &repository, in_place, &mirror, &ignored) < 0) {
            return true;
        }
        struct live_stamps now = mirror_live_stamps(&mirror);
        found |= in_place ? now.all != mirror.harvested : now.refs != mirror.given.refs;
    }
    return found;
}
