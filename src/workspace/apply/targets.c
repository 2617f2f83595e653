/* Tells whether a ref of the host's may take a sandbox's commits. Runs in ringfort-workspace. The
 * sandbox chose its branches' names, so one must not take over, or shadow, what the person has. */
#include "workspace/apply/landing.h"

#include "lib/base/path.h"
#include "lib/base/text.h"

#define SPARE_NAMES_MAX 1000
#define REFLOG_BYTES_MAX (16 * MIB)
#define HEAD_NAME_BYTES_MAX (8 * KIB)

const char *ref_short_name(const char *ref)
{
    return ref + (str_starts(ref, BRANCH_PREFIX) ? strlen(BRANCH_PREFIX)
                  : str_starts(ref, "refs/")     ? strlen("refs/")
                                                 : 0);
}

const char *ref_where(struct arena *arena, const char *prefix)
{
    return *prefix ? arena_printf(arena, " in %s", prefix) : "";
}

const char *target_start(const struct landing *landing)
{
    return *landing->fetch->repo.head_ref ? landing->fetch->repo.head_ref : "HEAD";
}

/* While a branch is rebased or bisected, HEAD is detached, and git will come back to it. */
static bool is_at_work_on(const char *git_dir, const char *ref)
{
    AUTO_CLOSE int fd = open_exact(git_dir, O_PATH);
    bool found = false;
    for (const char *const *name =
             WORDS("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START");
         *name; name++) {
        AUTO_BUF struct buf text = {0};
        best_effort(read_file_beneath(fd, *name, HEAD_NAME_BYTES_MAX, &text));
        buf_truncate(&text, strcspn(buf_string(&text), "\n"));
        found |= words_contain(WORDS(ref, ref_short_name(ref)), buf_string(&text));
    }
    return found;
}

/* The other work tree that has the branch, or NULL. */
static const char *find_work_tree(const struct private_repo *repo, const char *ref)
{
    struct strings siblings = repository_siblings(repo->workspace->arena, &repo->repository);
    for (size_t i = 1; i < siblings.len; i += 2) {
        struct git sibling = git_of_host(repo->workspace, &repo->repository);
        struct error ignored;
        sibling.git_dir = siblings.items[i];
        const char *current =
            git_ask(&sibling, WORDS("symbolic-ref", "-q", "HEAD"), span_of(""), &ignored);
        if ((current && str_equal(current, ref)) || is_at_work_on(sibling.git_dir, ref)) {
            return siblings.items[i - 1];
        }
    }
    return NULL;
}

bool target_is_in_use(struct workspace *workspace, const struct ref_step *step)
{
    struct private_repo repo = {.workspace = workspace};
    return repository_locate(workspace->arena, &workspace->project, step->prefix,
                             &repo.repository) == 0 &&
           find_work_tree(&repo, step->ref);
}

static const char *why_busy(const struct landing *landing, const struct landing_target *target)
{
    const struct private_repo *repo = &landing->fetch->repo;
    const char *git_dir = repo->repository.git_dir;
    if (is_at_work_on(git_dir, target->ref) ||
        (target->is_checked_out && git_dir_in_progress(AT_FDCWD, git_dir))) {
        return "you have a merge or a rebase under way";
    }
    const char *work_tree = target->is_checked_out ? NULL : find_work_tree(repo, target->ref);
    return work_tree ? arena_printf(landing->arena, "%s is checked out in %s",
                                    ref_short_name(target->ref), work_tree)
                     : NULL;
}

static bool is_reserved(const char *name, bool is_chosen)
{
    return *name == '-' || str_ends(name, "HEAD") || git_is_object_id(span_of(name)) ||
           (!is_chosen && (str_starts(name, "refs/") || path_is_within(name, "ringfort")));
}

/* gitrevisions(7): a tag goes before a branch, a remote-tracking branch and a short id. */
bool target_tag_shadows(const struct fetch *fetch, const char *ref)
{
    struct arena *arena = fetch->repo.workspace->arena;
    struct git host = git_of_host(fetch->repo.workspace, &fetch->repo.repository);
    struct error ignored;
    const char *name = path_beneath(ref, "refs/tags");
    bool shadows = is_reserved(name, false);
    list_each (tip, fetch->tips) {
        shadows |= str_starts(tip->ref, BRANCH_PREFIX) && str_equal(ref_short_name(tip->ref), name);
    }
    const char *meant = shadows ? NULL : ref_read(&host, name, &ignored);
    if (meant && !*meant && strchr(name, '/')) {
        const char *remote =
            arena_printf(arena, "refs/remotes/%.*s", (int)strcspn(name, "/"), name);
        meant = git_ask(&host, WORDS("for-each-ref", "--count=1", remote), span_of(""), &ignored);
    }
    return !meant || *meant;
}

/* What keeps a new branch from having its name, or NULL. */
static const char *why_taken(const struct landing *landing, const struct landing_target *target,
                             bool is_chosen)
{
    const char *name = ref_short_name(target->ref);
    if (is_reserved(name, is_chosen)) {
        return arena_printf(landing->arena, "the name %s is reserved", name);
    }
    list_each (ref, landing->facts.refs) {
        const char *remote = path_beneath(ref->name, "refs/remotes");
        const char *tag = path_beneath(ref->name, "refs/tags");
        const char *rest = remote ? strchr(remote, '/') : NULL;
        bool clashes =
            path_is_within(ref->name, target->ref) || path_is_within(target->ref, ref->name);
        bool shadows = (tag && str_equal(tag, name)) ||
                       str_equal(&ref->name[strlen("refs/")], name) ||
                       (rest && (strncmp(remote, name, (size_t)(rest - remote) + 1) == 0 ||
                                 (str_equal(&rest[1], name) &&
                                  !fetch_descends(landing->fetch, ref->id, target->tip))));
        if (clashes || (shadows && !is_chosen)) {
            return arena_printf(landing->arena, "you have %s already",
                                remote ? remote : ref_short_name(ref->name));
        }
    }
    return NULL;
}

const struct landed_branch *target_of_tip(const struct landing *landing, const char *source,
                                          const char *tip)
{
    list_each (landed, landing->earlier) {
        list_each (branch, landed->branches) {
            if (str_equal(branch->source, source)) {
                return str_equal(branch->tip, tip) ? branch : NULL;
            }
        }
    }
    return NULL;
}

bool target_lacks_edits(const struct landing *landing)
{
    return landing->saved.len > 0 ||
           !str_equal(landing->facts.head_ref, landing->fetch->repo.head_ref);
}

static const struct landed_branch *find_last(const struct landing *landing, const char *ref)
{
    list_each (landed, landing->earlier) {
        list_each (branch, landed->branches) {
            if (str_equal(branch->ref, ref)) {
                return branch;
            }
        }
    }
    return NULL;
}

/* The sandbox's branch of this name came from the host's. */
static bool was_given(const struct landing *landing, const struct landing_target *target)
{
    const struct private_repo *repo = &landing->fetch->repo;
    const char *offered =
        path_join(landing->arena, "refs/remotes/host", ref_short_name(target->ref));
    const char *old = refs_find(&repo->clean_refs, target->ref);
    const char *old_on_host = old ? refs_find(&repo->known, old) : NULL;
    return refs_find(&repo->refs, target->ref) ||
           (old_on_host && fetch_descends(landing->fetch, old_on_host, target->now)) ||
           (refs_find(&repo->refs, offered) &&
            !fetch_descends(landing->fetch, target->now, repo->head_id) &&
            fetch_descends(landing->fetch, refs_find(&repo->refs, offered), target->tip));
}

/* Whether the branch has stood on a commit of the person's that it no longer has. */
static bool has_dropped_any(const struct fetch *fetch, const char *latest, const char *tip,
                            const char *reflog)
{
    const struct private_repo *repo = &fetch->repo;
    list_each (given, repo->known) {
        if (!refs_find(&repo->applied, given->name) && strstr(reflog, given->name) &&
            !fetch_descends(fetch, given->id, tip) && fetch_descends(fetch, given->id, latest)) {
            return true;
        }
    }
    return false;
}

/* The host's commit at which ringfort last put the branch, if the person has since taken it off
 * theirs and `tip` still builds on it. A line of a reflog is "OLD NEW WHO\tREASON". */
static const char *find_withdrawn(const struct landing *landing, const char *latest,
                                  const char *tip, const char *reflog)
{
    const struct private_repo *repo = &landing->fetch->repo;
    struct strings lines = strings_split(landing->arena, reflog, "\n");
    const char *put = NULL;
    list_each (line, lines) {
        struct strings words = strings_split(landing->arena, *line, " ");
        if (words.len > 1 && (!put || strstr(*line, "\tringfort: "))) {
            put = words.items[strstr(*line, "\tringfort: ") != NULL];
        }
    }
    const char *id = put ? refs_find(&repo->known, put) : NULL;
    return id && !fetch_descends(landing->fetch, id, latest) &&
                   fetch_descends(landing->fetch, id, tip)
               ? id
               : NULL;
}

/* A sync moves only the branch that is checked out inside, so one that was given may stand on
 * an earlier commit of the host's than `latest`, whose id inside is `inner`. Only its reflog tells
 * that from a rewrite. The sandbox wrote that, but can only choose between a rebase and a spare
 * branch. */
static const char *find_base(const struct landing *landing, const struct landing_target *target,
                             const char *latest, const char *inner)
{
    const struct fetch *fetch = landing->fetch;
    const struct private_repo *repo = &fetch->repo;
    AUTO_BUF struct buf reflog = {0};
    best_effort(read_file_beneath(
        repo->workspace->fd, arena_printf(landing->arena, "%s/logs/%s", repo->live, target->ref),
        REFLOG_BYTES_MAX, &reflog));
    if (!str_equal(target->source, target->ref)) {
        return latest;
    }
    const char *withdrawn = find_withdrawn(landing, latest, target->tip, buf_string(&reflog));
    if (withdrawn) {
        return withdrawn;
    }
    if (strstr(buf_string(&reflog), inner) || fetch_descends(fetch, latest, target->tip) ||
        has_dropped_any(fetch, latest, target->tip, buf_string(&reflog))) {
        return latest;
    }
    const char *limit = arena_printf(landing->arena, "-%zu", fetch->commits.len + 1);
    const char *listing =
        landing_ask(landing, WORDS("rev-list", "--first-parent", limit, target->tip));
    struct strings ids = strings_split(landing->arena, listing ? listing : "", "\n");
    list_each (id, ids) {
        const struct commit *commit = fetch_find(fetch, *id);
        if (!commit || (!commit->pending && fetch_descends(fetch, *id, latest))) {
            return *id;
        }
    }
    return latest;
}

/* Once the sandbox has followed the host, an earlier apply counts only if the tip builds on it. */
static void find_seen(const struct landing *landing, struct landing_target *target, bool is_named)
{
    const struct fetch *fetch = landing->fetch;
    const struct private_repo *repo = &fetch->repo;
    const struct landed_branch *last = find_last(landing, target->ref);
    const char *given = refs_find(&repo->refs, target->ref);
    bool is_start = str_equal(target->ref, target_start(landing));
    target->seen = is_start ? find_base(landing, target, repo->head_id, repo->base_id)
                   : is_named && fetch_descends(fetch, repo->head_id, target->tip) ? repo->head_id
                   : given && !is_named ? find_base(landing, target, given, given)
                                        : "";
    if (!last || git_try(&landing->git, WORDS("cat-file", "-e", last->tip), (struct git_io){0},
                         landing->err) != 0) {
        return;
    }
    bool is_current = str_equal(last->source, target->source) &&
                      (str_equal(last->given, repo->head_id) || (!is_start && !is_named));
    const char *built_on = fetch_descends(fetch, last->id, target->tip)    ? last->id
                           : fetch_descends(fetch, last->tip, target->tip) ? last->tip
                                                                           : NULL;
    if (is_current || (built_on && !fetch_descends(fetch, built_on, target->seen))) {
        target->seen = built_on ? built_on : last->tip;
        target->last = last;
    }
}

struct landing_target target_find(const struct landing *landing, const char *ref,
                                  const char *source, const char *tip, bool is_named)
{
    const struct host_facts *facts = &landing->facts;
    bool is_detached = str_equal(ref, "HEAD");
    const char *now = is_detached ? facts->head_id : refs_find(&facts->refs, ref);
    struct landing_target target = {
        ref, source, tip, now ? now : "",
        .is_checked_out = is_detached ? !*facts->head_ref : str_equal(ref, facts->head_ref)};
    find_seen(landing, &target, is_named);
    bool is_chosen = is_named || target.last || str_equal(ref, target_start(landing));
    if (is_detached && !target.is_checked_out) {
        target.why = "you have checked out a branch";
    } else if (!now || !(is_chosen || str_equal(now, tip) || was_given(landing, &target))) {
        target.why = why_taken(landing, &target, is_chosen);
    }
    target.why = target.why ? target.why : why_busy(landing, &target);
    return target;
}

int target_spare(const struct fetch *fetch, const struct tip *tip, struct strings *taken,
                 struct ref_step *out_step, struct error *err)
{
    const struct private_repo *repo = &fetch->repo;
    struct arena *arena = repo->workspace->arena;
    struct git host = git_of_host(repo->workspace, &repo->repository);
    const char *name = arena_printf(arena, BRANCH_PREFIX "ringfort/%s", repo->workspace->name);
    if (!str_equal(tip->ref, "HEAD") &&
        !str_equal(tip->ref, repo->in_place ? fetch->head_ref : repo->head_ref)) {
        name = arena_printf(arena, "%s-%s", name,
                            text_replace(arena, ref_short_name(tip->ref), "/", "-"));
    }
    const char *current = git_ask(&host, WORDS("symbolic-ref", "-q", "HEAD"), span_of(""), err);
    for (unsigned number = 1; current && number < SPARE_NAMES_MAX; number++) {
        const char *ref = number == 1 ? name : arena_printf(arena, "%s-%u", name, number);
        const char *now = ref_read(&host, ref, err);
        if (!now) {
            return error_code(err);
        }
        if (!strings_contain(taken, ref) && !str_equal(ref, current) &&
            (!*now || (fetch_descends(fetch, now, tip->id) && !find_work_tree(repo, ref)))) {
            strings_add(arena, taken, ref);
            *out_step = (struct ref_step){repo->repository.prefix, ref, now, .after = tip->id};
            return 0;
        }
    }
    return current
               ? error_set(err, -EEXIST, "too many branches are named %s-N", ref_short_name(name))
               : error_code(err);
}
