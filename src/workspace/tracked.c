/* Searches git's own sorted listing, which costs less than making a table of it would. Runs in the
 * supervisor. */
#include "workspace/tracked.h"

#include "base/path.h"

static int start_listing(struct workspace *workspace, const struct repository *repository,
                         struct git_job *out_job, struct error *err)
{
    struct git git = git_of_host(workspace, repository);
    return git_start(&git, WORDS("ls-files", "-z"), (struct git_io){.output = &(struct buf){0}},
                     out_job, err);
}

void tracked_start(struct tracked *tracked, struct workspace *workspace,
                   const struct repository *top)
{
    /* If this fails, tracked_add tries again, and says why. */
    best_effort(start_listing(workspace, top, &tracked->ahead, &(struct error){0}));
}

int tracked_add(struct tracked *tracked, struct workspace *workspace,
                const struct repository *repository, struct error *err)
{
    struct arena *arena = workspace->arena;
    const char *prefix = repository->prefix;
    struct git_job own = {0};
    struct git_job *job = *prefix ? &own : &tracked->ahead;
    AUTO_BUF struct buf listing = {0};
    if ((job->pid == 0 && start_listing(workspace, repository, job, err) < 0) ||
        git_finish(job, &listing, err) != 0) {
        return error_code(err);
    }
    struct reader in = reader_of(
        (struct span){arena_strndup(arena, buf_span(&listing).data, listing.len), listing.len});
    struct strings paths = {0};
    for (const char *name; read_string(&in, &name);) {
        strings_add(arena, &paths, *prefix ? path_join(arena, prefix, name) : name);
    }
    if (paths.len > 0) {
        list_add(arena, tracked->runs, {prefix, paths.items, paths.len});
    }
    return 0;
}

void tracked_clear(struct tracked *tracked)
{
    git_job_clear(&tracked->ahead);
}

/* The place of the first path that does not sort before `stem` followed by `last`. */
static size_t first_from(const struct tracked_run *run, struct span stem, char last)
{
    size_t low = 0;
    for (size_t high = run->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        const char *path = run->paths[middle];
        int order = strncmp(path, stem.data, stem.len);
        if (order < 0 || (order == 0 && (uint8_t)path[stem.len] < (uint8_t)last)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static struct tracked_run beneath(const struct tracked_run *run, const char *folder)
{
    size_t first = first_from(run, span_of(folder), '/');
    size_t end = first_from(run, span_of(folder), '/' + 1);
    return (struct tracked_run){run->prefix, &run->paths[first], end > first ? end - first : 0};
}

struct tracked tracked_within(struct arena *arena, const struct tracked *tracked,
                              const char *folder)
{
    struct tracked within = {0};
    list_each (run, tracked->runs) {
        if (path_is_within(folder, run->prefix)) {
            list_add(arena, within.runs, *folder ? beneath(run, folder) : *run);
        }
    }
    return within;
}

bool tracked_has(const struct tracked *tracked, const char *path, bool is_folder)
{
    list_each (run, tracked->runs) {
        size_t at = first_from(run, span_of(path), '\0');
        if ((at < run->len && str_equal(run->paths[at], path)) ||
            (is_folder && beneath(run, path).len > 0)) {
            return true;
        }
    }
    return false;
}
