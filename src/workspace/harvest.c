/* Reads a live repository. Runs in the supervisor, but git reads that repository only inside walls
 * of its own, and all that it says is checked here before any git outside sees it. */
#include "workspace/harvest.h"

#include "base/fs.h"
#include "base/path.h"

#define LISTING_BYTES_MAX (1024 * MIB)

static int run_inside(const struct mirror *mirror, const char *const *args, struct span input,
                      int output_fd, struct error *err)
{
    const struct workspace *workspace = mirror->workspace;
    struct arena *arena = workspace->arena;
    const char *folder = mirror->in_place ? mirror->live : WORK_FOLDER;
    AUTO_CLOSE int input_fd = memory_file(input);
    struct confined_git job = {
        .folder = path_join(arena, workspace->path, folder),
        .git_dir = path_beneath(mirror->live, folder),
        .args = args,
        .input_fd = input_fd,
        .output_fd = output_fd,
    };
    if (mirror->borrowed) {
        job.borrowed_source = path_join(arena, mirror->repository.common_dir, "objects");
        job.borrowed_target = mirror_borrow_place(mirror);
    }
    if (input_fd < 0 || output_fd < 0) {
        return error_cause(err, MIN(input_fd, output_fd), "cannot run git");
    }
    int status = workspace->run_confined(workspace, &job, err);
    return status > 1 ? error_set(err, -EBADMSG, "git %s fails on it", args[0]) : status;
}

static int read_inside(const struct mirror *mirror, const char *const *args, struct buf *out,
                       struct error *err)
{
    AUTO_CLOSE int fd = memory_file(span_of(""));
    if (run_inside(mirror, args, span_of(""), fd, err) < 0) {
        return error_code(err);
    }
    if (lseek(fd, 0, SEEK_SET) < 0 || read_all(fd, LISTING_BYTES_MAX, out) < 0) {
        return error_set(err, -EBADMSG, "git %s says too much", args[0]);
    }
    return 0;
}

static int read_lines(const struct mirror *mirror, const char *const *args,
                      struct strings *out_lines, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    if (read_inside(mirror, args, &text, err) < 0) {
        return error_code(err);
    }
    *out_lines = strings_split(mirror->workspace->arena, buf_string(&text), "\n");
    return 0;
}

/* The host's git checks the name in full when it makes the ref. */
static bool is_ref_byte(uint8_t c)
{
    return c > ' ' && c != 0x7f && !strchr("~^:?*[\\", c);
}

static bool is_given(const struct mirror *mirror, const char *ref, const char *id)
{
    list_each (given, mirror->refs) {
        if (str_equal(given->id, id) && str_equal(given->name, ref)) {
            return true;
        }
    }
    return str_equal(ref, mirror->head_ref) && str_equal(id, mirror->base_id);
}

static int add_tip(struct harvest *harvest, const char *ref, const char *object, const char *commit,
                   struct error *err)
{
    if (!git_is_object_id(span_of(object)) || !git_is_object_id(span_of(commit)) ||
        !span_all(span_of(ref), is_ref_byte) || !str_starts(ref, "refs/") ||
        harvest->tips.len >= HARVEST_COMMITS_MAX) {
        return error_set(err, -EBADMSG, "it has a malformed ref, or over %zu", HARVEST_COMMITS_MAX);
    }
    if (!is_given(&harvest->mirror, ref, object)) {
        list_add(harvest->mirror.workspace->arena, harvest->tips, {ref, commit, commit, object});
    }
    return 0;
}

static int read_head(struct harvest *harvest, struct error *err)
{
    struct strings ref;
    struct strings id;
    if (read_lines(&harvest->mirror, WORDS("symbolic-ref", "-q", "HEAD"), &ref, err) < 0 ||
        read_lines(&harvest->mirror, WORDS("rev-parse", "-q", "--verify", "HEAD^{commit}"), &id,
                   err) < 0) {
        return error_code(err);
    }
    harvest->head_ref = ref.len ? ref.items[0] : "";
    const char *commit = id.len ? id.items[0] : "";
    harvest->head = (struct tip){"HEAD", commit, commit, commit};
    if ((*commit && !git_is_object_id(span_of(commit))) ||
        (ref.len && (!str_starts(harvest->head_ref, "refs/heads/") ||
                     !span_all(span_of(harvest->head_ref), is_ref_byte)))) {
        return error_set(err, -EBADMSG, "its HEAD is malformed");
    }
    return 0;
}

static int read_tips(struct harvest *harvest, struct error *err)
{
    const struct mirror *mirror = &harvest->mirror;
    struct strings lines;
    if (read_head(harvest, err) < 0 ||
        read_lines(
            mirror,
            WORDS("for-each-ref",
                  "--format=%(refname) %(objectname) %(*objectname) %(objecttype)%(*objecttype)",
                  "refs/heads", "refs/tags", "refs/stash"),
            &lines, err) < 0) {
        return error_code(err);
    }
    int r = 0;
    for (size_t i = 0; r == 0 && i < lines.len; i++) {
        struct strings words = strings_split(mirror->workspace->arena, lines.items[i], " ");
        if (words.len < 3 || !str_ends(lines.items[i], "commit")) {
            continue;
        }
        if (!str_equal(words.items[0], "refs/stash")) {
            r = add_tip(harvest, words.items[0], words.items[1], words.items[words.len - 2], err);
            continue;
        }
        struct strings stashes = {0};
        r = read_lines(mirror, WORDS("rev-list", "-g", "refs/stash"), &stashes, err);
        for (size_t k = stashes.len; r == 0 && k-- > 0;) {
            r = add_tip(harvest, "refs/stash", stashes.items[k], stashes.items[k], err);
        }
    }
    return r;
}

static size_t run_length(const struct index_entries *entries, size_t at, const char *path)
{
    size_t end = at;
    while (end < entries->len && str_equal(entries->items[end].path, path)) {
        end++;
    }
    return end - at;
}

static bool entries_equal(const struct index_entry *a, const struct index_entry *b, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (a[i].mode != b[i].mode || a[i].stage != b[i].stage || !str_equal(a[i].id, b[i].id)) {
            return false;
        }
    }
    return true;
}

static int read_staged(struct harvest *harvest, struct error *err)
{
    const struct mirror *mirror = &harvest->mirror;
    struct arena *arena = mirror->workspace->arena;
    struct index_entries old;
    struct index_entries now;
    AUTO_BUF struct buf listing = {0};
    if (index_list(&mirror->template, WORDS("ls-files", "-s", "-z"), &old, err) < 0 ||
        read_inside(mirror, WORDS("ls-files", "-s", "-z", "--debug"), &listing, err) < 0) {
        return error_code(err);
    }
    if (index_parse(arena, buf_span(&listing), &now) < 0) {
        return error_set(err, -EBADMSG, "its index lists an unsafe path");
    }
    list_sort(now, index_compare);
    for (size_t i = 0, k = 0; i < old.len || k < now.len;) {
        bool old_first =
            k == now.len || (i < old.len && index_compare(&old.items[i], &now.items[k]) < 0);
        const struct index_entry *first = old_first ? &old.items[i] : &now.items[k];
        size_t old_count = run_length(&old, i, first->path);
        size_t count = run_length(&now, k, first->path);
        if ((count != old_count || !entries_equal(&old.items[i], &now.items[k], count)) &&
            !mirror_hides(mirror, first->path)) {
            list_add(arena, harvest->staged, {first->path, .id = first->id});
            for (size_t n = 0; n < count && !now.items[k + n].intent_to_add; n++) {
                list_add(arena, harvest->staged, now.items[k + n]);
            }
        }
        i += old_count;
        k += count;
    }
    return 0;
}

enum id_kind {
    IDS_INNER,
    IDS_HOST,
};

/* For rev-list and pack-objects: what is new, less what was given. */
static void add_range(const struct harvest *harvest, enum id_kind kind, struct buf *out)
{
    const struct mirror *mirror = &harvest->mirror;
    const char *base = kind == IDS_INNER ? mirror->base_id : mirror->head_id;
    if (*harvest->head.inner) {
        buf_printf(out, "%s\n", kind == IDS_INNER ? harvest->head.inner : harvest->head.id);
    }
    list_each (tip, harvest->tips) {
        buf_printf(out, "%s\n", tip->object);
    }
    if (*base) {
        buf_printf(out, "^%s\n", base);
    }
    list_each (ref, mirror->refs) {
        buf_printf(out, "^%s\n", ref->id);
    }
}

static void add_staged_blobs(const struct harvest *harvest, struct buf *out)
{
    list_each (entry, harvest->staged) {
        if (entry->mode && entry->mode != GIT_MODE_SUBMODULE) {
            buf_printf(out, "%s\n", entry->id);
        }
    }
}

static int open_pack_file(const struct harvest *harvest)
{
    AUTO_CLOSE int dir_fd = open_exact(harvest->incoming.git_dir, O_PATH);
    return dir_fd < 0 ? dir_fd : create_beneath(dir_fd, "crossing.pack", O_RDWR | O_TRUNC, 0600);
}

static int make_incoming(struct harvest *harvest, struct error *err)
{
    const struct mirror *mirror = &harvest->mirror;
    struct arena *arena = mirror->workspace->arena;
    const char *scratch = workspace_scratch_folder(mirror->workspace, err);
    if (!scratch || git_create(mirror->workspace, scratch, mirror->sha256,
                               WORDS(path_join(arena, mirror->template.git_dir, "objects")),
                               &harvest->incoming, err) < 0) {
        return error_code(err);
    }
    const char *shallow = path_join(arena, mirror->template.git_dir, "shallow");
    if (access(shallow, F_OK) == 0 && symlink(shallow, path_join(arena, scratch, "shallow")) < 0) {
        return error_errno(err, "cannot write to %s", scratch);
    }
    return 0;
}

/* Checked against only what the sandbox was given, so that a commit cannot name an object of the
 * host's that it never had, and so bring that into sight. */
static int take_pack(struct harvest *harvest, struct error *err)
{
    AUTO_BUF struct buf range = {0};
    add_range(harvest, IDS_INNER, &range);
    add_staged_blobs(harvest, &range);
    AUTO_CLOSE int pack_fd = open_pack_file(harvest);
    if (run_inside(&harvest->mirror, WORDS("pack-objects", "-q", "--revs", "--stdout"),
                   buf_span(&range), pack_fd, err) < 0) {
        return error_code(err);
    }
    lseek(pack_fd, 0, SEEK_SET);
    int r = git_run(&harvest->incoming, WORDS("index-pack", "--stdin", "--strict"),
                    (struct git_io){.input_fd = pack_fd}, err);
    r = r < 0 ? r
              : git_run(&harvest->incoming, WORDS("rev-list", "--objects", "--quiet", "--stdin"),
                        (struct git_io){.input = buf_span(&range)}, err);
    err->code = r == -EIO ? -EBADMSG : r;
    return err->code;
}

static int list_commits(struct harvest *harvest, struct error *err)
{
    struct arena *arena = harvest->mirror.workspace->arena;
    AUTO_BUF struct buf range = {0};
    AUTO_BUF struct buf listing = {0};
    add_range(harvest, IDS_INNER, &range);
    if ((*harvest->head.inner || harvest->tips.len > 0) &&
        git_run(&harvest->incoming,
                WORDS("log", "--stdin", "--topo-order", "--reverse", "-z", "--format=%H %P,%s"),
                (struct git_io){buf_span(&range), .output = &listing}, err) < 0) {
        return error_code(err);
    }
    struct reader in = reader_of(buf_span(&listing));
    const char *subject;
    for (struct span id, parents; read_until(&in, ' ', &id) && read_until(&in, ',', &parents) &&
                                  read_string(&in, &subject);) {
        const char *inner = arena_strndup(arena, id.data, id.len);
        if (harvest->commits.len == HARVEST_COMMITS_MAX || !git_is_object_id(id)) {
            return error_set(err, -EBADMSG, "it has over %zu new commits", HARVEST_COMMITS_MAX);
        }
        bool pending = !strings_contain(&harvest->mirror.carried, inner);
        list_add(arena, harvest->commits,
                 {inner, inner, arena_printf(arena, "%.200s", subject), parents.len == 0, pending});
        harvest->pending_count += pending;
    }
    return 0;
}

static int admit_host_objects(struct harvest *harvest, struct error *err)
{
    const struct mirror *mirror = &harvest->mirror;
    struct arena *arena = mirror->workspace->arena;
    const char *const *both = WORDS(path_join(arena, mirror->template.git_dir, "objects"),
                                    path_join(arena, mirror->repository.common_dir, "objects"));
    return git_create(mirror->workspace, harvest->incoming.git_dir, mirror->sha256, both,
                      &harvest->incoming, err);
}

int harvest_take(const struct mirror *mirror, struct harvest *out_harvest, struct error *err)
{
    struct harvest harvest = {
        .mirror = *mirror,
        .head_ref = mirror->head_ref,
        .head = {"HEAD", mirror->base_id, mirror->base_id, mirror->base_id},
    };
    struct live_stamps now = mirror->built ? mirror_live_stamps(mirror) : (struct live_stamps){0};
    bool refs_touched = now.all != 0 && now.refs != mirror->given.refs;
    harvest.in_progress =
        now.all != 0 && now.all != mirror->given.all && mirror_in_progress(mirror);
    if ((refs_touched && read_tips(&harvest, err) < 0) ||
        (mirror->in_place && now.all != 0 && now.all != mirror->given.all &&
         read_staged(&harvest, err) < 0)) {
        return error_code(err);
    }
    if (harvest.tips.len > 0 || harvest.staged.len > 0 ||
        !str_equal(harvest.head.inner, mirror->base_id)) {
        if (make_incoming(&harvest, err) < 0 || take_pack(&harvest, err) < 0 ||
            list_commits(&harvest, err) < 0 || admit_host_objects(&harvest, err) < 0) {
            return error_code(err);
        }
    }
    if (replay_commits(&harvest, err) < 0) {
        return error_code(err);
    }
    *out_harvest = harvest;
    return 0;
}

int harvest_export(const struct harvest *harvest, struct error *err)
{
    if (!harvest->incoming.git_dir) {
        return 0;
    }
    AUTO_BUF struct buf range = {0};
    add_range(harvest, IDS_HOST, &range);
    add_staged_blobs(harvest, &range);
    AUTO_CLOSE int pack_fd = open_pack_file(harvest);
    if (pack_fd < 0) {
        return error_cause(err, pack_fd, "cannot write to %s", harvest->incoming.git_dir);
    }
    if (git_run(&harvest->incoming, WORDS("pack-objects", "-q", "--revs", "--stdout"),
                (struct git_io){buf_span(&range), .output_fd = pack_fd}, err) < 0) {
        return error_code(err);
    }
    lseek(pack_fd, 0, SEEK_SET);
    struct git host = git_of_host(harvest->mirror.workspace, &harvest->mirror.repository);
    return git_run(&host, WORDS("unpack-objects", "-q"), (struct git_io){.input_fd = pack_fd}, err);
}
