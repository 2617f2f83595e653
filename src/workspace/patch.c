/* Turns changes into a patch. Runs in the supervisor. Both sides go into a scratch repository of
 * ours, so no attribute or setting of the sandbox's has a say in what is shown. */
#include "workspace/review.h"

#include "base/path.h"

#include <inttypes.h>

enum group {
    GROUP_FLAGGED,
    GROUP_PLAIN,
    GROUP_COUNT,
};

struct stream {
    int fd;
    int64_t end;
    struct buf text;
};

static int flush(struct stream *stream)
{
    int r = lseek(stream->fd, stream->end, SEEK_SET) < 0
                ? errno_code()
                : write_all(stream->fd, buf_span(&stream->text));
    stream->end += (int64_t)stream->text.len;
    buf_truncate(&stream->text, 0);
    return r;
}

static int add_file(struct stream *stream, const char *path, const struct content *content)
{
    if (!S_ISREG(content->mode) && !S_ISLNK(content->mode)) {
        return 0;
    }
    const char *mode = content->mode & S_IXUSR ? "100755" : "100644";
    buf_printf(&stream->text, "M %s inline ", S_ISLNK(content->mode) ? "120000" : mode);
    git_add_quoted(&stream->text, path);
    buf_printf(&stream->text, "\ndata %" PRId64 "\n", content->size);
    struct content stored;
    int r = flush(stream);
    r = r < 0 ? r : content_store(content, stream->fd, stream->end, &stored);
    stream->end += content->size;
    buf_add_u8(&stream->text, '\n');
    /* A running sandbox may have shortened the file; what is missing reads as zeros. */
    return r == -ESTALE ? 0 : r;
}

static int add_side(struct stream *stream, const struct review *review, const struct change *only,
                    enum group group, bool after)
{
    const struct manifest *manifest = &review->manifest;
    buf_printf(&stream->text, "commit refs/%s/%d\ncommitter r <r> 0 +0000\ndata 0\n",
               after ? "new" : "old", group);
    list_each (change, review->changes) {
        if ((only && change != only) || (change->flag ? GROUP_FLAGGED : GROUP_PLAIN) != group) {
            continue;
        }
        AUTO_CONTENT struct content content = {0};
        int r = 0;
        if (after && change->new_mode) {
            r = content_open_own(manifest->work_fd, change->path, &content, NULL);
        } else if (!after && change->old_mode) {
            content = manifest_content(manifest, manifest_find(manifest, change->path));
        }
        r = r < 0 ? r : add_file(stream, change->path, &content);
        if (r < 0) {
            return r;
        }
    }
    return flush(stream);
}

static int import(const struct git *git, int dir_fd, const struct review *review,
                  const struct change *only, struct error *err)
{
    AUTO_CLOSE int fd = create_beneath(dir_fd, "stream", O_RDWR, 0600);
    struct stream stream = {.fd = fd};
    int r = MIN(fd, 0);
    for (int side = 0; r == 0 && side < 2 * GROUP_COUNT; side++) {
        r = add_side(&stream, review, only, (enum group)(side / 2), side % 2);
    }
    buf_clear(&stream.text);
    if (r < 0 || lseek(fd, 0, SEEK_SET) < 0) {
        return error_cause(err, r < 0 ? r : errno_code(), "cannot gather the changed files");
    }
    return git_run(git,
                   WORDS("-c", "fastimport.unpackLimit=0", "-c", "pack.compression=0", "-c",
                         "core.fsync=none", "fast-import", "--quiet", "--depth=0"),
                   (struct git_io){.input_fd = fd}, err);
}

static int show_commits(const struct review *review, int fd, struct error *err)
{
    list_each (harvest, review->harvests) {
        AUTO_BUF struct buf ids = {0};
        harvest_add_pending(harvest, &ids);
        if (git_run(&harvest->incoming,
                    WORDS("-c", "core.quotePath=false", "diff-tree", "--stdin", "--always",
                          "--root", "--cc", "-M", "--pretty=medium"),
                    (struct git_io){buf_span(&ids), .output_fd = fd}, err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

static int show_files(const struct git *git, const struct review *review, enum patch_style style,
                      int fd, struct error *err)
{
    static const char *const styles[] = {
        [PATCH_EXACT] = "--binary", [PATCH_READABLE] = "--patch", [PATCH_STAT] = "--stat=100,70"};
    struct arena *arena = git->workspace->arena;
    for (int group = review->flagged_count ? GROUP_FLAGGED : GROUP_PLAIN; group < GROUP_COUNT;
         group++) {
        if (git_run(git,
                    WORDS("-c", "core.quotePath=false", "diff-tree", "-r", "-M", styles[style],
                          arena_printf(arena, "refs/old/%d", group),
                          arena_printf(arena, "refs/new/%d", group)),
                    (struct git_io){.output_fd = fd}, err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

int review_patch(const struct review *review, const struct change *only, enum patch_style style,
                 struct error *err)
{
    struct workspace *workspace = review->manifest.workspace;
    const char *scratch = workspace_scratch_folder(workspace, err);
    struct git git;
    if (!scratch || git_create(workspace, scratch, false, NULL, &git, err) < 0) {
        return error_code(err);
    }
    AUTO_CLOSE int dir_fd = open_exact(scratch, O_PATH);
    AUTO_CLOSE int fd = dir_fd < 0 ? dir_fd : create_beneath(dir_fd, "patch", O_RDWR, 0600);
    if (fd < 0) {
        return error_cause(err, fd, "cannot write to %s", scratch);
    }
    if (style == PATCH_COMMITS ? show_commits(review, fd, err) < 0
                               : import(&git, dir_fd, review, only, err) < 0 ||
                                     show_files(&git, review, style, fd, err) < 0) {
        return error_code(err);
    }
    lseek(fd, 0, SEEK_SET);
    return take_fd(&fd);
}
