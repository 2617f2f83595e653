/* Merges one path. Runs in ringfort-workspace. Any side may be a sandbox's, so git gets only
 * copies of their bytes, in a scratch folder. */
#include "workspace/git/merge_file.h"

#include "workspace/git/git.h"

#define TEXT_BYTES_MAX ((int64_t)(64 * MIB))
#define CONFLICTS_MAX 127 /* git's status counts them; a higher one is a failure */

int merge_text(struct workspace *workspace, const struct content sides[3],
               const char *const *labels, struct content *out_merged, struct error *err)
{
    static const char *const names[] = {"ours", "base", "theirs"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        if (sides[i].size > TEXT_BYTES_MAX) {
            return MERGE_IMPOSSIBLE;
        }
    }
    const char *scratch = workspace_scratch_folder(workspace, err);
    struct git git;
    if (!scratch || git_empty(workspace, &git, err) < 0) {
        return error_code(err);
    }
    git.work_tree = scratch;
    AUTO_CLOSE int dir_fd = open_exact(scratch, O_PATH);
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        struct content side = sides[i];
        side.mode = S_IFREG | 0600;
        int r = dir_fd < 0 ? dir_fd : content_create(&side, dir_fd, names[i]);
        if (r < 0) {
            return error_cause(err, r, "cannot write to %s", scratch);
        }
    }
    int status = git_try(&git,
                         WORDS("merge-file", "-L", labels[0], "-L", labels[1], "-L", labels[2],
                               names[0], names[1], names[2]),
                         (struct git_io){0}, err);
    if (status < 0 || status > CONFLICTS_MAX) {
        return status < 0 || err->code == -ENOSPC ? error_code(err) : MERGE_IMPOSSIBLE;
    }
    int r = content_open(dir_fd, names[0], out_merged, NULL);
    if (r < 0) {
        return error_cause(err, r, "cannot read a merged file");
    }
    return status == 0 ? MERGE_CLEAN : MERGE_MARKED;
}

static struct content borrowed_file(const struct content *content)
{
    struct content file =
        S_ISREG(content->mode) || S_ISLNK(content->mode) ? *content : (struct content){0};
    file.owns_fd = false;
    return file;
}

bool merge_would_lose_mode(const struct content *side, const struct content *base,
                           const struct content *other)
{
    return S_ISREG(side->mode) && !S_ISREG(other->mode) && ((side->mode ^ base->mode) & S_IXUSR);
}

int merge_file(struct workspace *workspace, const struct content *ours, const struct content *base,
               const struct content *theirs, struct content *out_merged, struct error *err)
{
    struct content sides[] = {borrowed_file(ours), borrowed_file(base), borrowed_file(theirs)};
    int we_kept = content_same_bytes(&sides[0], &sides[1]);
    int they_kept = content_same_bytes(&sides[2], &sides[1]);
    int agree = content_same_bytes(&sides[0], &sides[2]);
    if (we_kept < 0 || they_kept < 0 || agree < 0) {
        return error_cause(err, MIN(we_kept, MIN(they_kept, agree)), "cannot read a file to merge");
    }
    we_kept &= !merge_would_lose_mode(&sides[0], &sides[1], &sides[2]);
    they_kept &= !merge_would_lose_mode(&sides[2], &sides[1], &sides[0]);
    mode_t mode = sides[2].mode == sides[1].mode ? sides[0].mode : sides[2].mode;
    int outcome = MERGE_CLEAN;
    if (we_kept || they_kept || agree) {
        *out_merged = sides[we_kept ? 2 : 0];
    } else {
        /* As in git, a file that both sides have added is merged from an empty one. */
        outcome =
            S_ISREG(sides[0].mode) && !S_ISLNK(sides[1].mode) && S_ISREG(sides[2].mode)
                ? merge_text(workspace, sides, WORDS("sandbox", "base", "host"), out_merged, err)
                : MERGE_IMPOSSIBLE;
    }
    /* As in git, a file that both sides have added must agree in the right to execute. */
    if (outcome == MERGE_CLEAN && !sides[1].mode && S_ISREG(sides[0].mode) &&
        S_ISREG(sides[2].mode) && ((sides[0].mode ^ sides[2].mode) & S_IXUSR)) {
        outcome = MERGE_IMPOSSIBLE;
    }
    if (outcome >= 0 && outcome != MERGE_IMPOSSIBLE && S_ISREG(out_merged->mode) && S_ISREG(mode)) {
        out_merged->mode = mode;
    }
    return outcome;
}
