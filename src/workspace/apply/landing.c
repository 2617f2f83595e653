/* Decides where each of a sandbox's refs goes. Runs in ringfort-workspace, with the sandbox's
 * records locked. The commits have been checked, and the person has consented to them. */
#include "workspace/apply/landing.h"

#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/copy/baseline.h"

#define SPARE_NAMES_MAX 1000

#define note(landing, ...) \
    strings_printf((landing)->arena, &(landing)->applier->outcome.notes, __VA_ARGS__)

const char *landing_ask(const struct landing *landing, const char *const *args)
{
    const char *answer = git_ask(&landing->git, args, span_of(""), landing->err);
    return answer && *answer ? answer : NULL;
}

const char *landing_tree(const struct landing *landing, const char *commit)
{
    return *commit ? commit : ref_empty_tree(landing->fetch->repo.sha256);
}

static const char *where(const struct landing *landing)
{
    return ref_where(landing->arena, landing->fetch->repo.repository.prefix);
}

/* A git command on a branch, for the person to type. */
static const char *command(const struct landing *landing, const char *verb, const char *ref)
{
    const char *prefix = landing->fetch->repo.repository.prefix;
    return arena_printf(landing->arena, "`git %s%s%s%s %s`", *prefix ? "-C " : "",
                        *prefix ? text_shell_word(landing->arena, prefix) : "", *prefix ? " " : "",
                        verb, text_shell_word(landing->arena, ref_short_name(ref)));
}

static int keep_as_spare(struct landing *landing, const char *source, const char *tip,
                         const char *why)
{
    struct branch_move move = {.source = source, tip};
    if (target_spare(landing->fetch, &(struct tip){source, .id = tip}, &landing->taken, &move.step,
                     landing->err) < 0) {
        return error_code(landing->err);
    }
    list_add(landing->arena, landing->moves, move);
    if (!str_equal(move.step.before, tip)) {
        note(landing, "the sandbox's %s%s is kept as the branch %s%s%s", ref_short_name(source),
             where(landing), ref_short_name(move.step.ref), why ? ", since " : "", why ? why : "");
    }
    return 0;
}

static void describe(struct landing *landing, const struct landing_target *target,
                     const struct rebased *rebase)
{
    const char *name =
        arena_printf(landing->arena, "%s%s", ref_short_name(target->ref), where(landing));
    if (!*target->now) {
        note(landing, "the branch %s is made", name);
    } else if (rebase->kind == REBASE_REPLACED) {
        note(landing, "%s was rewritten inside, and is replaced; it was at %.12s", name,
             target->now);
    } else if (str_equal(rebase->id, target->now)) {
        note(landing, "%s has those changes already", name);
    } else if (rebase->kind == REBASE_FORWARD) {
        note(landing, "%s is fast-forwarded", name);
    } else if (rebase->is_squashed) {
        note(landing,
             "commits were rewritten inside that %s keeps, so the difference is a new commit",
             name);
    } else {
        note(landing, "%zu commit%s %s rebased onto %s", rebase->count, plural(rebase->count),
             rebase->count == 1 ? "is" : "are", name);
    }
}

static void add_conflicts(struct landing *landing, const struct strings *paths, const char *why)
{
    list_each (path, *paths) {
        plan_conflict(&landing->applier->plan, *path, why);
    }
}

/* The person's files go from `from` to `to`, and get the sandbox's edits on top. */
static int check_out_head(struct landing *landing, const char *from, const char *to)
{
    const char *head = landing->fetch->head.id;
    landing->takes_files = true;
    if ((str_equal(from, landing->baseline) && str_equal(to, head) &&
         !target_lacks_edits(landing)) ||
        (str_equal(from, to) && fetch_descends(landing->fetch, head, landing->baseline))) {
        return 0;
    }
    if (edits_commit(landing, false) < 0) {
        return error_code(landing->err);
    }
    struct tree_merge merge = {head, to, landing->edits, .is_uncommitted = true, to};
    if (landing->unsaved.len > 0 && trees_merge(landing, &merge) < 0) {
        return error_code(landing->err);
    }
    list_each (path, merge.conflicts) {
        plan_mark(&landing->applier->plan, *path,
                  "it is edited inside, and your commits change it");
    }
    return landing->applier->plan.conflicts.len > 0
               ? 0
               : tree_files_with_copy(landing, from, merge.tree, landing->edits);
}

/* As `git merge --squash`. The commits count as merged, and are kept on a branch too. */
static int check_out_with_markers(struct landing *landing, const struct landing_target *target)
{
    const char *fork = landing_ask(landing, WORDS("merge-base", target->now, target->tip));
    bool is_later = fork && (!*target->seen || fetch_descends(landing->fetch, target->seen, fork));
    const char *listing =
        git_ask(&landing->git, WORDS("rev-list", target->tip, "--not", target->now), span_of(""),
                landing->err);
    if (!listing || edits_commit(landing, false) < 0) {
        return error_code(landing->err);
    }
    struct tree_merge merge = {is_later ? fork : target->seen, target->now,
                               .theirs = landing->edits};
    if (trees_merge(landing, &merge) < 0) {
        return error_code(landing->err);
    }
    list_each (path, merge.conflicts) {
        plan_mark(&landing->applier->plan, *path, "both sides changed it");
    }
    struct strings forms = strings_split(landing->arena, listing, "\n");
    list_each (form, forms) {
        struct landed_commit *commit = arena_alloc(landing->arena, sizeof *commit);
        *commit = (struct landed_commit){NULL, *form, target->now, true};
        map_put(landing->arena, &landing->rebased, span_of(*form), commit);
    }
    list_add(landing->arena, landing->moves,
             {{.ref = target->ref, target->now, .after = target->now},
              target->source,
              .tip = target->tip});
    landing->takes_files = true;
    return keep_as_spare(landing, target->source, landing->edits,
                         "it is merged only into the files") < 0
               ? error_code(landing->err)
               : tree_files_with_copy(landing, target->now, merge.tree, landing->edits);
}

static int handle_conflict(struct landing *landing, const struct landing_target *target,
                           const struct strings *paths, const char *why)
{
    const struct apply_request *request = landing->applier->request;
    bool is_head = str_equal(target->tip, landing->fetch->head.id);
    if (request->with_markers && is_head && target->is_checked_out) {
        return check_out_with_markers(landing, target);
    }
    if (request->with_markers || (request->branch && !is_head)) {
        return keep_as_spare(landing, target->source, target->tip,
                             arena_printf(landing->arena, "it conflicts with %s in %s",
                                          ref_short_name(target->ref),
                                          text_some_of(landing->arena, *paths)));
    }
    add_conflicts(landing, paths, why);
    return 0;
}

/* For --branch, where there is no checkout to take them. */
static int commit_edits(struct landing *landing, const struct landing_target *target,
                        struct branch_move *move)
{
    if (edits_commit(landing, false) < 0) {
        return error_code(landing->err);
    }
    landing->commits_edits = true;
    const struct landed_branch *last = target->last;
    struct tree_merge merge = {
        target->tip, move->step.after, landing->edits,
        .favour = last && last->has_edits && str_equal(last->id, target->now) ? "theirs" : NULL};
    if (landing->unsaved.len == 0) {
        return 0;
    }
    if (trees_merge(landing, &merge) < 0) {
        return error_code(landing->err);
    }
    add_conflicts(landing, &merge.conflicts, "it is edited inside, and that branch changes it");
    /* The branch has them already, as after an apply that was interrupted. */
    if (merge.conflicts.len == 0 && *move->step.after &&
        git_try(&landing->git, WORDS("diff-tree", "--quiet", move->step.after, merge.tree),
                (struct git_io){0}, landing->err) == 0) {
        move->has_edits = merge.favour != NULL;
        return 0;
    }
    struct strings parents =
        strings_of(landing->arena, *move->step.after ? WORDS(move->step.after) : NULL);
    move->step.after =
        commit_rewrite(&landing->git, landing->edits, merge.tree, &parents, landing->err);
    move->has_edits = true;
    note(landing, "the uncommitted edits are one more commit on %s%s", ref_short_name(target->ref),
         where(landing));
    return move->step.after ? 0 : error_code(landing->err);
}

static int move_branch(struct landing *landing, const struct landing_target *target,
                       const struct rebased *rebase, bool is_named)
{
    const struct fetch *fetch = landing->fetch;
    struct branch_move move = {{fetch->repo.repository.prefix, target->ref, target->now, rebase->id,
                                .checked_out = target->is_checked_out},
                               target->source,
                               .tip = target->tip};
    struct strings conflicts = {0};
    if (target->is_checked_out && !str_equal(target->now, rebase->id) &&
        tree_files_index(landing, &move.step, &conflicts) < 0) {
        return error_code(landing->err);
    }
    if (conflicts.len > 0) {
        return handle_conflict(landing, target, &conflicts, "you have staged another change to it");
    }
    if (!*target->now || !str_equal(target->tip, *target->seen ? target->seen : target->now)) {
        describe(landing, target, rebase);
    }
    if (is_named && !target->is_checked_out && commit_edits(landing, target, &move) < 0) {
        return error_code(landing->err);
    }
    list_add(landing->arena, landing->moves, move);
    strings_add(landing->arena, &landing->taken, target->ref);
    if (!target->is_checked_out) {
        return 0;
    }
    landing->moves_checkout = !str_equal(target->now, rebase->id);
    return str_equal(target->tip, fetch->head.id) && !fetch->in_progress
               ? check_out_head(landing, target->now, rebase->id)
               : tree_files_all(landing, target->now, rebase->id);
}

static int land(struct landing *landing, const char *ref, const char *source, const char *tip,
                bool is_named)
{
    struct landing_target target = target_find(landing, ref, source, tip, is_named);
    struct rebased rebase = {.kind = REBASE_REFUSED};
    if (!target.why && strings_contain(&landing->taken, ref)) {
        target.why = "other commits go there";
    }
    if (!target.why && rebase_onto(landing, &target, &rebase) < 0) {
        return error_code(landing->err);
    }
    if (rebase.kind == REBASE_CONFLICT) {
        return handle_conflict(landing, &target, &rebase.conflicts,
                               arena_printf(landing->arena,
                                            "%s and the commit \"%.80s\" both change it",
                                            ref_short_name(ref), rebase.stopped_at));
    }
    if (rebase.kind != REBASE_REFUSED) {
        return move_branch(landing, &target, &rebase, is_named);
    }
    const char *why = target.why ? target.why : "it rewrites commits of yours";
    if (is_named) {
        error_fill(landing->err, -EEXIST, false, "the work cannot go to %s%s, since %s",
                   ref_short_name(ref), where(landing), why);
        return error_remedy(landing->err, "name another branch");
    }
    if (keep_as_spare(landing, source, tip, why) < 0) {
        return error_code(landing->err);
    }
    if (!target.why && target.is_checked_out) {
        note(landing, "%s puts it in place of yours",
             command(landing, "reset --keep",
                     landing->moves.items[landing->moves.len - 1].step.ref));
    }
    return 0;
}

/* A tag of the host's is never moved. */
static int plan_tag(struct landing *landing, const struct tip *tip)
{
    const struct private_repo *repo = &landing->fetch->repo;
    const char *name = path_beneath(tip->ref, "refs/tags");
    for (unsigned number = 0; number < SPARE_NAMES_MAX; number++) {
        const char *ref = number ? arena_printf(landing->arena, "refs/tags/ringfort/%s-%u/%s",
                                                repo->workspace->name, number, name)
                                 : tip->ref;
        bool is_free = number > 0 || !target_tag_shadows(landing->fetch, ref);
        list_each (other, landing->facts.refs) {
            is_free &= !path_is_within(other->name, ref) && !path_is_within(ref, other->name);
        }
        if (refs_hold(&landing->facts.refs, ref, tip->object)) {
            return 0;
        }
        if (is_free) {
            list_add(landing->arena, landing->moves,
                     {{repo->repository.prefix, ref, "", .after = tip->object},
                      tip->ref,
                      .tip = tip->id});
            note(landing, "the tag %s%s is %s%s%s", name, where(landing),
                 number ? "kept as " : "made", number ? path_beneath(ref, "refs/tags") : "",
                 number ? ", since its name is taken or reserved" : "");
            return 0;
        }
    }
    return error_set(landing->err, -EEXIST, "too many tags are named after %s", name);
}

/* Whether the sandbox made that commit, and no apply has taken it from this ref. */
static bool is_new(const struct landing *landing, const char *source, const char *tip)
{
    const struct commit *commit = fetch_find(landing->fetch, tip);
    if (target_of_tip(landing, source, tip) && !(commit && commit->pending)) {
        return false;
    }
    return str_equal(source, target_start(landing))
               ? *tip && !str_equal(tip, landing->fetch->repo.head_id)
               : commit &&
                     (!commit->on_host || refs_find(&landing->fetch->repo.applied, commit->inner));
}

/* Commits on a detached HEAD belong to the branch that the sandbox started from, if they build on
 * all of it. */
static const char *head_source(const struct landing *landing)
{
    const struct fetch *fetch = landing->fetch;
    const char *start = target_start(landing);
    const char *tip = fetch->repo.head_id;
    list_each (other, fetch->tips) {
        tip = str_equal(other->ref, start) ? other->id : tip;
    }
    return *fetch->head_ref                                                    ? fetch->head_ref
           : !fetch->in_progress && fetch_descends(fetch, tip, fetch->head.id) ? start
                                                                               : "HEAD";
}

static int land_head(struct landing *landing, const char *source)
{
    const struct fetch *fetch = landing->fetch;
    const char *named = landing->applier->request->branch;
    const char *tip = fetch->head.id;
    if (named) {
        if (edits_commit(landing, false) < 0) {
            return error_code(landing->err);
        }
        return landing->unsaved.len == 0 && str_equal(tip, fetch->repo.head_id)
                   ? 0
                   : land(landing, path_join(landing->arena, "refs/heads", named), source, tip,
                          true);
    }
    if (!is_new(landing, source, tip)) {
        return 0;
    }
    return str_equal(source, "HEAD") && (*fetch->repo.head_ref || fetch->in_progress)
               ? keep_as_spare(landing, source, tip, "it is on no branch")
               : land(landing, source, source, tip, false);
}

static int land_tip(struct landing *landing, const struct tip *tip, const char *source)
{
    const struct fetch *fetch = landing->fetch;
    const struct commit *commit = fetch_find(fetch, tip->id);
    if (tip->is_new_tag) {
        return plan_tag(landing, tip);
    }
    if (!str_starts(tip->ref, BRANCH_PREFIX)) {
        return commit && commit->pending && !str_starts(tip->ref, "refs/tags/") &&
                       !fetch_descends(fetch, tip->id, fetch->head.id)
                   ? keep_as_spare(landing, tip->ref, tip->id, NULL)
                   : 0;
    }
    bool came_with_head =
        str_equal(tip->ref, source) || (strings_contain(&landing->taken, tip->ref) &&
                                        fetch_descends(fetch, tip->id, fetch->head.id));
    return came_with_head || !is_new(landing, tip->ref, tip->id)
               ? 0
               : land(landing, tip->ref, tip->ref, tip->id, false);
}

/* Edits belong in the checkout if that has all the commits that they were made on. */
static int place_edits(struct landing *landing, const char *source)
{
    const struct fetch *fetch = landing->fetch;
    const char *head = fetch->head.id;
    const char *landed = refs_find(&fetch->repo.applied, fetch->head.inner);
    if (landing->takes_files || landing->applier->plan.conflicts.len > 0) {
        return 0;
    }
    landing->takes_files =
        !landing->moves_checkout && !landing->commits_edits &&
        (str_equal(head, fetch->repo.head_id) ||
         fetch_descends(fetch, landed && *landed ? landed : head, landing->facts.head_id));
    if (landing->takes_files) {
        return 0;
    }
    const struct landed_branch *last = target_of_tip(landing, source, head);
    const char *ref = last ? last->ref : NULL;
    list_each (move, landing->moves) {
        ref = str_equal(move->source, source) ? move->step.ref : ref;
    }
    landing->is_on_branch = ref != NULL;
    if (ref && !landing->moves_checkout) {
        note(landing, "your checkout%s is as it was; %s shows the work, and %s takes it in",
             where(landing), command(landing, "switch", ref), command(landing, "merge", ref));
    }
    if (!landing->commits_edits && edits_commit(landing, true) < 0) {
        return error_code(landing->err);
    }
    if (!landing->commits_edits && landing->unsaved.len > 0) {
        const char *name = workspace_operand(fetch->repo.workspace);
        note(landing, "not committed on %s%s, and so still in the sandbox: %s",
             ref_short_name(source), where(landing),
             text_some_of(landing->arena, landing->unsaved));
        note(landing,
             "`ringfort apply%s --branch %s` commits such edits; or switch to that branch, and "
             "apply again",
             name, text_shell_word(landing->arena, ref_short_name(ref ? ref : source)));
    }
    return 0;
}

static int read_host(struct landing *landing)
{
    const struct private_repo *repo = &landing->fetch->repo;
    landing->host = git_of_host(repo->workspace, &repo->repository);
    const char *listing = git_ask(&landing->host,
                                  WORDS("for-each-ref", "--format=%(objectname) %(refname)",
                                        "refs/heads", "refs/tags", "refs/remotes"),
                                  span_of(""), landing->err);
    if (!listing || host_read_head(&landing->host, &landing->facts, landing->err) < 0 ||
        host_read_settings(repo->workspace, &repo->repository, &landing->facts, landing->err) < 0) {
        return error_code(landing->err);
    }
    landing->facts.refs = refs_parse(landing->arena, listing);
    int r = landed_load(repo, &landing->earlier, landing->err);
    landing->saved = landed_saved_paths(repo, &landing->earlier);
    return r;
}

int landing_plan(struct landing *landing)
{
    struct fetch *fetch = landing->fetch;
    const struct manifest *manifest = &landing->applier->review->manifest;
    if (read_host(landing) < 0 || fetch_prepare(fetch, &landing->facts, landing->err) < 0 ||
        trees_open(landing) < 0 ||
        !(landing->baseline =
              fetch_form_of(fetch, baseline_commit(manifest, &fetch->repo), landing->err))) {
        return error_code(landing->err);
    }
    const char *source = head_source(landing);
    int r = land_head(landing, source);
    list_each (tip, fetch->tips) {
        r = r < 0 ? r : land_tip(landing, tip, source);
    }
    return r < 0 ? r : place_edits(landing, source);
}

static void record_commits(struct landing *landing, struct landed *landed)
{
    const struct fetch *fetch = landing->fetch;
    list_each (commit, fetch->commits) {
        const struct landed_commit *rebased = map_get(&landing->rebased, span_of(commit->id));
        const char *form = sign_id_of(landing, commit->id);
        if (commit->pending || rebased ||
            (form != commit->id && refs_hold(&fetch->repo.applied, commit->inner, commit->id))) {
            list_add(landing->arena, landed->commits,
                     {commit->inner, form, rebased ? sign_id_of(landing, rebased->id) : form,
                      rebased && rebased->is_dropped});
        }
    }
    list_each (tip, fetch->tips) {
        if (tip->is_new_tag) {
            list_add(landing->arena, landed->commits,
                     {fetch_tag_key(landing->arena, tip), tip->object, tip->object, true});
        }
    }
}

static void note_applied(struct private_repo *repo, const struct landed *landed)
{
    list_each (commit, landed->commits) {
        list_add(repo->workspace->arena, repo->applied, {commit->inner, commit->id});
    }
}

int landing_finish(struct landing *landing)
{
    struct fetch *fetch = landing->fetch;
    struct transaction *transaction = &landing->applier->plan.transaction;
    const struct private_repo *repo = &fetch->repo;
    struct landed landed = {clock_ns(CLOCK_REALTIME), repo->repository.prefix,
                            .baseline = baseline_commit(&landing->applier->review->manifest, repo)};
    struct strings objects = {0};
    struct refs present = {0};
    if (sign_moves(landing) < 0) {
        return error_code(landing->err);
    }
    list_each (move, landing->moves) {
        const struct ref_step *step = &move->step;
        strings_extend(landing->arena, &objects,
                       WORDS(step->after, *move->tip ? move->tip : step->after, step->index_before,
                             step->index_after));
        if (*step->before) {
            list_add(landing->arena, present, {step->ref, step->before});
        }
        if (!str_equal(step->before, step->after)) {
            list_add(landing->arena, transaction->ref_steps, *step);
        }
        if (!str_starts(step->ref, "refs/tags/")) {
            list_add(
                landing->arena, landed.branches,
                {step->ref, move->source, move->tip, step->after, repo->head_id, move->has_edits});
        }
    }
    record_commits(landing, &landed);
    landed.saved = landing->commits_edits ? landing->unsaved : (struct strings){0};
    if (landed.commits.len + landed.branches.len == 0) {
        return 0;
    }
    list_add(landing->arena, transaction->landed, landed);
    if (fetch_send(fetch, &present, &objects, landing->err) < 0) {
        return error_code(landing->err);
    }
    /* The repository around this one must name these commits as the host has them. */
    note_applied(&fetch->repo, &landed);
    return 0;
}

int landing_record(struct fetch *fetch, struct error *err)
{
    struct landing landing = {.fetch = fetch, fetch->repo.workspace->arena};
    struct landed landed = {0};
    record_commits(&landing, &landed);
    note_applied(&fetch->repo, &landed);
    return private_repo_save(&fetch->repo, err);
}
