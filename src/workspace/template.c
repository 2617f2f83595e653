/* Builds a private repository's template. Runs in the supervisor. Git works here on the template's
 * own configuration, and reads the host's objects as an alternate, so it writes nothing there. */
#include "workspace/mirror.h"

#include "base/clock.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/tree.h"

#define SMALL_FILE_MAX (16 * MIB)

struct builder {
    struct mirror *mirror;
    struct template_draft *draft;
    const struct host_facts *facts;
    const struct map *pending;
    struct arena *arena;
    int fd;        /* the template */
    int common_fd; /* the host's */
    struct index_entries index;
    struct error *err;
};

static int put(struct builder *builder, const char *name, struct span text)
{
    int r = replace_file(builder->fd, name, text, 0644);
    return r < 0 ? error_cause(builder->err, r, "cannot write %s/%s",
                               builder->mirror->template.git_dir, name)
                 : 0;
}

static int copy_if_present(struct builder *builder, const char *name)
{
    AUTO_BUF struct buf text = {0};
    return read_file_beneath(builder->common_fd, name, SMALL_FILE_MAX, &text) < 0
               ? 0
               : put(builder, name, buf_span(&text));
}

static int list_files(struct builder *builder)
{
    struct mirror *mirror = builder->mirror;
    struct template_draft *draft = builder->draft;
    struct git host = git_of_host(mirror->workspace, &mirror->repository);
    /* Before the listing, so that an index written in between vouches for less and not for more. */
    struct stat st = {0};
    stat(path_join(builder->arena, mirror->repository.git_dir, "index"), &st);
    draft->host_index_written_ns = time_ns(st.st_mtim);
    if (*mirror->head_id &&
        index_list(&mirror->template, WORDS("ls-tree", "-r", "-z", mirror->head_id), &draft->head,
                   builder->err) < 0) {
        return error_code(builder->err);
    }
    return index_list(&host, WORDS("ls-files", "-s", "-z", "--debug"), &draft->host_index,
                      builder->err);
}

static struct index_entries without_hidden(const struct builder *builder, struct index_entries all)
{
    struct index_entries shown = {0};
    if (builder->mirror->hide.len == 0) {
        return all;
    }
    list_each (entry, all) {
        if (!mirror_hides(builder->mirror, entry->path)) {
            list_add(builder->arena, shown, *entry);
        }
    }
    return shown;
}

/* Not even a hidden file's name or hash may be left, so HEAD is made again without them. */
static int make_base(struct builder *builder)
{
    struct mirror *mirror = builder->mirror;
    struct index_entries shown = without_hidden(builder, builder->draft->head);
    const char *tree;
    if (shown.len == builder->draft->head.len) {
        return 0;
    }
    builder->draft->head = shown;
    if (index_write(&mirror->template, &shown, mirror->sha256, &tree, builder->err) < 0) {
        return error_code(builder->err);
    }
    mirror->base_id = commit_rewrite(&mirror->template, mirror->head_id, tree, &(struct strings){0},
                                     builder->err);
    return mirror->base_id ? 0 : error_code(builder->err);
}

/* Two lists of the same files mostly agree, so `hint` is tried first. */
static const struct index_entry *find(const struct index_entries *entries,
                                      const struct index_entry *like, size_t hint)
{
    if (!entries->items) {
        return NULL;
    }
    if (hint < entries->len && index_compare(&entries->items[hint], like) == 0) {
        return &entries->items[hint];
    }
    return bsearch(like, entries->items, entries->len, sizeof *like, index_compare);
}

/* Whether the host's file is still the one that its index describes. */
static bool host_vouches(struct parent_cache *host, const struct index_entry *entry,
                         struct stat *out_stat)
{
    int fd = parent_cache_get(host, entry->path);
    return fd >= 0 && fstatat(fd, path_name(entry->path), out_stat, AT_SYMLINK_NOFOLLOW) == 0 &&
           time_ns(out_stat->st_mtim) == time_ns(entry->modified) &&
           time_ns(out_stat->st_ctim) == time_ns(entry->changed) &&
           (uint32_t)out_stat->st_size == entry->size;
}

/* Whether this run copied the very file that the host's index describes, keeping its time. If so,
 * the two stamps tell all that stat would. */
static bool just_copied(const struct manifest *manifest, const char *path,
                        const struct index_entry *known, struct stat *out_stat)
{
    const struct entry *entry = manifest ? manifest_find(manifest, path) : NULL;
    if (!entry || !entry->copy_inode) {
        return false;
    }
    struct stat host = {.st_ino = known->inode,
                        .st_mode = entry->facts.mode,
                        .st_size = known->size,
                        .st_mtim = known->modified,
                        .st_ctim = known->changed};
    int64_t changed_ns = entry->facts.copy.changed_ns;
    *out_stat = host;
    out_stat->st_ino = entry->copy_inode;
    out_stat->st_ctim = (struct timespec){changed_ns / NS_PER_SECOND, changed_ns % NS_PER_SECOND};
    return stamp_equal(stamp_of(&host), entry->facts.host) &&
           stamp_equal(stamp_of(out_stat), entry->facts.copy);
}

/* Files that the host's git knows to be unchanged are marked so, whatever filter made them. */
static int mark_unchanged(void *context, size_t first, size_t end)
{
    const struct builder *builder = context;
    const struct mirror *mirror = builder->mirror;
    const char *prefix = mirror->repository.prefix;
    AUTO_ARENA struct arena arena = {0};
    AUTO_CLOSE int host_fd = open_beneath(mirror->workspace->project.fd, prefix, O_PATH);
    AUTO_CLOSE int copy_fd =
        open_beneath(mirror->workspace->fd, path_parent(&arena, mirror->live), O_PATH);
    PARENT_CACHE(host, host_fd);
    PARENT_CACHE(copy, copy_fd);
    for (size_t i = first; i < end; i++) {
        struct index_entry *entry = &builder->index.items[i];
        const struct index_entry *known = find(&builder->draft->host_index, entry, i);
        bool same = known && str_equal(known->id, entry->id) && known->mode == entry->mode;
        struct stat st;
        entry->skip_worktree = same && known->skip_worktree;
        /* git itself distrusts a file that is newer than its index. */
        same = same && time_ns(known->modified) <= builder->draft->host_index_written_ns;
        const char *path = *prefix ? path_join(&arena, prefix, entry->path) : entry->path;
        if (same && mirror->in_place) {
            same = host_vouches(&host, known, &st);
        } else if (same && !just_copied(mirror->manifest, path, known, &st)) {
            int fd = parent_cache_get(&copy, entry->path);
            same = host_vouches(&host, known, &st) && !map_get(builder->pending, span_of(path)) &&
                   fd >= 0 && fstatat(fd, path_name(entry->path), &st, AT_SYMLINK_NOFOLLOW) == 0 &&
                   (uint32_t)st.st_size == known->size;
        }
        st = same ? st : (struct stat){0};
        entry->changed = st.st_ctim;
        entry->modified = st.st_mtim;
        entry->inode = (uint32_t)st.st_ino;
        entry->size = (uint32_t)st.st_size;
    }
    return 0;
}

static int choose_index(struct builder *builder)
{
    struct mirror *mirror = builder->mirror;
    builder->index = builder->draft->head;
    if (mirror->in_place) {
        builder->index = (struct index_entries){0};
        list_each (entry, builder->draft->host_index) {
            if (!mirror_hides(mirror, entry->path)) {
                list_add(builder->arena, builder->index, *entry);
            }
        }
    }
    best_effort(parallel_for(builder->index.len, PARALLEL_FILES, mark_unchanged, NULL, builder));
    const char *tree;
    return index_write(&mirror->template, &builder->index, mirror->sha256,
                       mirror->in_place || !*mirror->head_id ? NULL : &tree, builder->err);
}

static int mark_history(struct builder *builder)
{
    const char *base = builder->mirror->base_id;
    if (builder->facts->with_history) {
        return copy_if_present(builder, "shallow");
    }
    return *base ? put(builder, "shallow", span_of(arena_printf(builder->arena, "%s\n", base))) : 0;
}

static int start_packing(struct builder *builder)
{
    struct mirror *mirror = builder->mirror;
    AUTO_BUF struct buf wanted = {0};
    if (mark_history(builder) < 0) {
        return error_code(builder->err);
    }
    if (mirror->borrowed) {
        return 0;
    }
    if (*mirror->base_id) {
        buf_printf(&wanted, "%s\n", mirror->base_id);
    }
    list_each (ref, mirror->refs) {
        buf_printf(&wanted, "%s\n", ref->id);
    }
    list_each (entry, builder->index) {
        const struct index_entry *committed =
            mirror->in_place
                ? find(&builder->draft->head, entry, (size_t)(entry - builder->index.items))
                : entry;
        if (entry->mode != GIT_MODE_SUBMODULE && !entry->intent_to_add &&
            (!committed || !str_equal(committed->id, entry->id))) {
            buf_printf(&wanted, "%s\n", entry->id);
        }
    }
    /* No search for deltas: those that the host has are reused. A partial clone lacks blobs. */
    const char *packs = path_join(builder->arena, mirror->template.git_dir, "objects/pack/pack");
    return wanted.len == 0 ? 0
                           : git_start(&mirror->template,
                                       WORDS("-c", "core.fsync=none", "pack-objects", "-q",
                                             "--revs", "--window=0", "--compression=1",
                                             "--delta-base-offset", "--missing=allow-any", packs),
                                       (struct git_io){.input = buf_span(&wanted)},
                                       &builder->draft->packing, builder->err);
}

/* Without hidden files or a staged state, what to pack is known before any file is listed. */
static bool packs_early(const struct mirror *mirror)
{
    return !mirror->in_place && mirror->hide.len == 0;
}

static int finish_packing(struct builder *builder)
{
    struct git_job *packing = &builder->draft->packing;
    if ((!packs_early(builder->mirror) && start_packing(builder) < 0) ||
        (packing->pid > 0 && git_finish(packing, NULL, builder->err) != 0)) {
        return error_code(builder->err);
    }
    return !builder->mirror->borrowed && unlinkat(builder->fd, "objects/info/alternates", 0) < 0
               ? error_errno(builder->err, "cannot detach the private repository")
               : 0;
}

static int write_refs(struct builder *builder)
{
    const struct mirror *mirror = builder->mirror;
    AUTO_BUF struct buf packed = {0};
    const char *newest_stash = refs_find(&mirror->refs, "refs/stash");
    list_each (ref, mirror->refs) {
        if (!str_equal(ref->name, "refs/stash") || ref->id == newest_stash) {
            buf_printf(&packed, "%s %s\n", ref->id, ref->name);
        }
    }
    if (!builder->facts->with_history && *mirror->head_ref && *mirror->base_id) {
        buf_printf(&packed, "%s %s\n", mirror->base_id, mirror->head_ref);
    }
    const char *head = *mirror->head_ref
                           ? arena_printf(builder->arena, "ref: %s\n", mirror->head_ref)
                           : arena_printf(builder->arena, "%s\n", mirror->base_id);
    if (put(builder, "packed-refs", buf_span(&packed)) < 0 ||
        put(builder, "HEAD", span_of(head)) < 0) {
        return error_code(builder->err);
    }
    return newest_stash ? copy_if_present(builder, "logs/refs/stash") : 0;
}

/* Last, so that no command of ours runs under these settings. */
static int write_settings(struct builder *builder)
{
    AUTO_BUF struct buf config = {0};
    AUTO_BUF struct buf excludes = {0};
    best_effort(read_file_beneath(builder->fd, "config", KIB, &config));
    buf_add_text(&config, "[core]\n\tbare = false\n\tlogallrefupdates = true\n"
                          "[gc]\n\tautodetach = false\n");
    buf_add_text(&config, builder->facts->config);
    buf_add_text(&excludes, builder->facts->excludes);
    /* In place, a hidden path is an empty stand-in, which git should not offer to add. */
    list_each (glob, builder->mirror->hide) {
        const char *own = path_beneath(*glob, builder->mirror->repository.prefix);
        own = own ? own : *glob;
        if (builder->mirror->in_place && strlen(own) > strlen("/**")) {
            buf_printf(&excludes, "\n/%.*s", (int)(strlen(own) - strlen("/**")), own);
        }
    }
    buf_add_u8(&excludes, '\n');
    best_effort(make_folder(builder->fd, "hooks", 0755));
    if (put(builder, "config", buf_span(&config)) < 0 ||
        put(builder, "info/exclude", buf_span(&excludes)) < 0) {
        return error_code(builder->err);
    }
    return copy_if_present(builder, "info/attributes");
}

int template_start(struct mirror *mirror, struct template_draft *draft, struct error *err)
{
    const struct host_facts *facts = &draft->facts;
    struct workspace *workspace = mirror->workspace;
    AUTO_ARENA struct arena arena = {0};
    const char *objects = path_join(&arena, mirror->repository.common_dir, "objects");
    AUTO_CLOSE int common_fd = open_exact(mirror->repository.common_dir, O_PATH);
    struct stat st;
    mirror->built = true;
    mirror->sha256 = facts->sha256;
    mirror->head_ref = facts->head_ref;
    mirror->head_id = mirror->base_id = facts->head_id;
    mirror->refs = facts->refs;
    mirror->hide = workspace->hide;
    /* In place, packing the history after each commit would be too slow to live with. */
    mirror->borrowed = mirror->in_place && facts->with_history &&
                       stat_beneath(common_fd, "objects/info/alternates", &st) == -ENOENT;
    int r = tree_remove(workspace->fd, path_join(&arena, mirror->folder, "template"));
    if (r < 0) {
        return error_cause(err, r, "cannot remove %s", mirror->template.git_dir);
    }
    if (git_create(workspace, mirror->template.git_dir, facts->sha256,
                   objects ? WORDS(objects) : NULL, &mirror->template, err) < 0) {
        return error_code(err);
    }
    AUTO_CLOSE int fd = open_exact(mirror->template.git_dir, O_PATH);
    struct builder builder = {mirror, draft, facts, NULL, &arena, fd, common_fd, .err = err};
    return packs_early(mirror) && start_packing(&builder) < 0 ? error_code(err)
                                                              : list_files(&builder);
}

int template_finish(struct mirror *mirror, struct template_draft *draft, const struct map *pending,
                    struct error *err)
{
    static int (*const steps[])(struct builder *) = {
        make_base, choose_index, finish_packing, write_refs, write_settings,
    };
    AUTO_ARENA struct arena arena = {0};
    AUTO_CLOSE int fd = open_exact(mirror->template.git_dir, O_PATH);
    AUTO_CLOSE int common_fd = open_exact(mirror->repository.common_dir, O_PATH);
    struct builder builder = {mirror, draft, &draft->facts, pending,
                              &arena, fd,    common_fd,     .err = err};
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        if (steps[i](&builder) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

void template_draft_clear(struct template_draft *draft)
{
    git_job_clear(&draft->packing);
}
