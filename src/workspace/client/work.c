/* Asks ringfort-workspace for a run's steps. Runs in ringfort. The helper's answers become mounts,
 * so each is checked: a helper that a sandbox has taken over gets nothing shown that way. */
#include "workspace/client/work.h"

#include "lib/base/message.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/client/group.h"

#include <sys/epoll.h>

#define PREPARE_TRIES 100

void work_add_grants(const struct work *work, struct run_settings *settings)
{
    struct arena *arena = work->context->arena;
    const struct policy *sides[] = {work->policy, work->split ? work->policy->commands : NULL};
    const char *state = work->context->places.state;
    struct strings others = {0};
    for (size_t i = 0; i < ARRAY_LEN(sides) && sides[i]; i++) {
        list_each (rule, sides[i]->files) {
            strings_add(arena, rule->access == FILE_WRITE ? &settings->writable : &others,
                        path_real(arena, rule->path));
        }
    }
    list_each (real, others) {
        if (!strings_contain(&settings->writable, *real)) {
            strings_add(arena, &settings->closed, *real);
        }
    }
    /* Such a grant is about to be refused. */
    list_each (real, settings->writable) {
        if (path_is_within(state, *real) || path_is_within(*real, state)) {
            settings->writable = (struct strings){0};
            return;
        }
    }
}

static bool is_beneath(const char *path, const char *folder)
{
    const char *rest = path_beneath(path, folder);
    return rest && path_is_plain(rest);
}

static bool is_private(const char *path)
{
    return is_beneath(path, "mirrors") || is_beneath(path, "grants");
}

static bool may_show(const struct work *work, const struct repository *repository,
                     const struct confined_mount *part)
{
    if (!is_beneath(part->target, SANDBOX_OWN) || !part->source) {
        return is_beneath(part->target, SANDBOX_OWN);
    }
    const char *own = path_beneath(part->source, work->workspace.path);
    const char *hosts = path_beneath(part->source, repository->common_dir);
    return (own && is_private(own)) ||
           (hosts && words_contain(WORDS("objects", "lfs/objects"), hosts));
}

static bool take_tree(const struct work *work, const struct tree_mounts *said,
                      struct work_tree *tree)
{
    struct arena *arena = work->context->arena;
    AUTO_CLOSE int fd = said->repos.len > 0 ? open_exact(tree->path, O_PATH) : -EBADF;
    bool sound = true;
    tree->read_only = said->read_only;
    tree->hidden = said->hidden;
    for (size_t i = 0; i < said->read_only.len + said->hidden.len; i++) {
        sound &= path_is_plain(i < said->hidden.len ? said->hidden.items[i]
                                                    : said->read_only.items[i - said->hidden.len]);
    }
    list_each (given, said->repos) {
        struct work_repo repo = {.live = path_join(arena, work->workspace.path, given->live),
                                 given->place,
                                 given->parts};
        if (!is_private(given->live) || !is_beneath(given->place, SANDBOX_OWN) ||
            (*given->prefix && !path_is_plain(given->prefix)) ||
            repository_locate(arena, &(struct project){tree->path, .fd = fd}, given->prefix,
                              &repo.repository) < 0) {
            return false;
        }
        list_each (part, repo.parts) {
            sound &= may_show(work, &repo.repository, part);
        }
        list_add(arena, tree->repos, repo);
    }
    return sound;
}

static int take_mounts(struct work *work, const struct run_settings *settings,
                       const struct prepared_run *prepared, struct error *err)
{
    work->project = (struct work_tree){work->workspace.project.path,
                                       .in_place = settings->mode == MODE_IN_PLACE};
    work->workspace.hide = prepared->hide;
    bool sound = take_tree(work, &prepared->project, &work->project);
    list_each (said, prepared->grants) {
        struct work_tree grant = {said->path, .in_place = true, .is_grant = true};
        sound = sound && strings_contain(&settings->writable, said->path) &&
                take_tree(work, said, &grant);
        list_add(work->context->arena, work->grants, grant);
    }
    if (!sound) {
        error_fill(err, -EPROTO, false,
                   "the repositories are not as " WORKSPACE_PROGRAM_NAME " has described them");
        return error_remedy(err, "if one was just moved or removed, run again");
    }
    return 0;
}

static int ask_to_prepare(struct work *work, const struct run_settings *settings, const char *name,
                          int tries, struct prepared_run *out_prepared, struct error *err)
{
    int ends[2];
    int r = message_pair(ends);
    if (r < 0) {
        return error_cause(err, r, "cannot talk to " WORKSPACE_PROGRAM_NAME);
    }
    AUTO_CLOSE int theirs = ends[1];
    work->api_fd = ends[0];
    r = helper_open_run(&work->helper, work->context, &work->workspace, name, settings, theirs,
                        err);
    r = r < 0 ? r : helper_call(&work->helper, VERB_PREPARE, NULL, out_prepared, err);
    if (r == -ERESTART && tries > 1) { /* see confine/outside.h */
        helper_close(&work->helper);
        close(work->api_fd);
        return ask_to_prepare(work, settings, name, tries - 1, out_prepared, err);
    }
    return r < 0 ? r : workspace_open(&work->workspace, name ? name : out_prepared->sandbox, err);
}

static int prepare_one(struct work *work, const char *name, struct error *err)
{
    const struct context *context = work->context;
    struct workspace *workspace = &work->workspace;
    struct prepared_run prepared = {0};
    workspace_configure(workspace, work->policy);
    struct run_settings settings = {work->policy->mode,
                                    workspace->git,
                                    work->dry,
                                    work->quiet,
                                    work->policy->limits.of[LIMIT_MEMORY] > 0,
                                    workspace->hide,
                                    workspace->include,
                                    .distrusted = workspace->distrusted};
    /* In place they start with a copy of the whole project, which a quick command has no use for.
     */
    settings.checkpoints = work->policy->checkpoints ? work->policy->checkpoints == SWITCH_ON
                                                     : settings.mode == MODE_COPY || work->agent;
    settings.dependencies = work->policy->dependencies == SWITCH_ON;
    settings.local = work->local;
    work_add_grants(work, &settings);
    if (ask_to_prepare(work, &settings, name, PREPARE_TRIES, &prepared, err) < 0) {
        return error_code(err);
    }
    /* Recovery may have to write what this run's helper must not. */
    while (prepared.was_killed) {
        const char *killed = workspace->name;
        helper_close(&work->helper);
        close(work->api_fd);
        work->api_fd = 0;
        if (context_recover(context, workspace, killed, err) < 0 ||
            ask_to_prepare(work, &settings, name, PREPARE_TRIES, &prepared, err) < 0) {
            return error_code(err);
        }
        if (prepared.was_killed && str_equal(workspace->name, killed)) {
            return error_set(err, -EIO, "cannot record that the killed run in %s is over",
                             workspace->path);
        }
    }
    return take_mounts(work, &settings, &prepared, err);
}

static struct work *work_new(const struct work *owner)
{
    struct work *work = arena_alloc(owner->workspace.arena, sizeof *work);
    *work = (struct work){owner->context, .quiet = owner->quiet};
    return work;
}

int work_add_also(struct work *work, const char *path, const struct policy *policy,
                  struct error *err)
{
    struct arena *arena = work->workspace.arena;
    int fd = open_exact(path, O_PATH | O_DIRECTORY);
    if (fd < 0) {
        return error_cause(err, fd, "cannot open %s", path);
    }
    struct work *other = work_new(work);
    other->policy = policy;
    workspace_adopt(&other->workspace, arena, (struct project){path, path_name(path), "", fd});
    other->workspace.distrusted = work->workspace.distrusted;
    list_add(arena, work->also, other);
    return 0;
}

const struct work *work_holding(const struct work *work, const char *real)
{
    list_each (other, work->also) {
        if (path_is_within(real, (*other)->workspace.project.path)) {
            return *other;
        }
    }
    return path_is_within(real, work->workspace.project.path) ? work : NULL;
}

static int prepare_others(struct work *work, struct error *err)
{
    const struct workspace *own = &work->workspace;
    work->lifeline_fd = work->also.len > 0 ? epoll_create1(EPOLL_CLOEXEC) : 0;
    for (size_t i = 0; work->lifeline_fd && i <= work->also.len; i++) {
        struct work *one = i == 0 ? work : work->also.items[i - 1];
        struct also_repository filed =
            also_find(own->arena, &own->store, one->workspace.project.path);
        if (i > 0 && (also_record(own->arena, &own->store, &filed, err) < 0 ||
                      also_open_store(&one->workspace, &own->store, filed.folder, err) < 0 ||
                      prepare_one(one, own->name, err) < 0)) {
            return error_code(err);
        }
        if (epoll_ctl(work->lifeline_fd, EPOLL_CTL_ADD, one->helper.channel,
                      &(struct epoll_event){.events = EPOLLIN}) < 0) {
            return error_errno(err, "cannot watch " WORKSPACE_PROGRAM_NAME);
        }
    }
    return 0;
}

static void review_dormant(struct work *other)
{
    struct error err;
    other->reviewed =
        helper_call(&other->helper, VERB_REVIEW, &(bool){true}, &other->report, &err) == 0;
    if (!other->reviewed) {
        notify(other->context->notifier, "cannot tell what changed: %s", err.what);
    }
}

/* Their helpers start now, since ringfort can start none once the command has. */
static int open_dormant(struct work *work, struct error *err)
{
    const struct workspace *own = &work->workspace;
    struct also_repositories stored =
        work->quiet ? (struct also_repositories){0} : also_list(own->arena, &own->store, own->name);
    list_each (repository, stored) {
        const struct work *shown = work_holding(work, repository->path);
        if (shown && str_equal(shown->workspace.project.path, repository->path)) {
            continue;
        }
        struct work *other = work_new(work);
        list_add(own->arena, work->dormant, other);
        if (also_open(&other->workspace, own->arena, &own->store, repository, err) < 0 ||
            helper_open(&other->helper, work->context, &other->workspace, SCOPE_SCRATCH, own->name,
                        err) < 0) {
            return error_code(err);
        }
        review_dormant(other);
        if (other->reviewed && report_holds_work(&other->report)) {
            notify(work->context->notifier,
                   "%s keeps its unapplied work in %s, which a run shows only with --also %s",
                   own->name, repository->label, text_shell_word(own->arena, repository->label));
        }
    }
    return 0;
}

int work_prepare_project(struct work *work, const char *name, struct error *err)
{
    return context_open_store(work->context, true, &work->workspace, err) < 0 ||
                   context_finish_applies(work->context, &work->workspace, err) < 0
               ? error_code(err)
               : prepare_one(work, name, err);
}

int work_prepare(struct work *work, const char *name, struct error *err)
{
    return work_prepare_project(work, name, err) < 0 || prepare_others(work, err) < 0
               ? error_code(err)
               : open_dormant(work, err);
}

static int stat_in_copy(const struct work *work, const char *path, struct stat *out_stat)
{
    const struct workspace *workspace = &work->workspace;
    return work->dry ? stat_beneath(workspace->project.fd, path, out_stat)
                     : stat_beneath(workspace->fd, path_join(workspace->arena, WORK_FOLDER, path),
                                    out_stat);
}

mode_t work_mode_in_copy(const struct work *work, const char *path)
{
    struct stat st;
    return stat_in_copy(work, path, &st) == 0 && (!work->dry || S_ISDIR(st.st_mode)) ? st.st_mode
                                                                                     : 0;
}

bool work_copy_lacks(const struct work *work, const char *path)
{
    return stat_in_copy(work, path, &(struct stat){0}) == -ENOENT;
}

const char *work_present_path(const struct work *work, const char *real)
{
    const struct workspace *workspace = &work->workspace;
    const char *rest =
        work->dry ? path_beneath(real, path_join(workspace->arena, workspace->path, WORK_FOLDER))
                  : NULL;
    return rest ? path_join(workspace->arena, workspace->project.path, rest) : real;
}

bool work_is_outdated(const struct work *work, const char *home, const struct seed *seed)
{
    struct workspace_helper helper = work->helper;
    struct seed_request request = {.home = path_beneath(home, work->workspace.path)};
    bool outdated = false;
    list_add(work->context->arena, request.seeds, *seed);
    helper.file = -EBADF;
    best_effort(work->dry ||
                helper_call(&helper, VERB_IS_OUTDATED, &request, &outdated, &(struct error){0}));
    fd_close(&helper.file);
    return outdated;
}

int work_seed(struct work *work, struct seed_request *request, int contents_fd, struct error *err)
{
    struct seed_contents stale;
    if (helper_call_with(&work->helper, VERB_SEED, request, contents_fd, &stale, err) < 0) {
        return error_code(err);
    }
    /* Each is read once, and only if the plan names it. */
    size_t least = 0;
    list_each (content, stale) {
        const struct seed *seed =
            content->seed < request->seeds.len ? &request->seeds.items[content->seed] : NULL;
        if (contents_fd >= 0 || !seed || content->seed < least ||
            (seed->kind != SEED_COPY && seed->kind != SEED_PREFERENCES)) {
            return error_set(err, -EPROTO, WORKSPACE_PROGRAM_NAME " asks for a file out of turn");
        }
        least = content->seed + 1;
    }
    request->contents = stale;
    return 0;
}

int work_begin(struct work *work, const struct plan *plan, const char *command, const char *shell,
               struct error *err)
{
    struct run_start start = {command, shell, .known = plan->sandboxes.items[0].covered_in_project};
    start.agent = work->agent;
    start.held = work->held;
    start.policy_file =
        work->policy_file ? path_absolute(work->context->arena, work->policy_file) : NULL;
    list_each (side, plan->sandboxes) {
        list_add(work->context->arena, start.sides,
                 {path_beneath(side->home, work->workspace.path), side->layout});
    }
    int r = helper_call(&work->helper, VERB_BEGIN, &start, NULL, err);
    list_each (side, start.sides) {
        side->home = NULL;
    }
    list_each (other, work->also) {
        r = r < 0 ? r : helper_call(&(*other)->helper, VERB_BEGIN, &start, NULL, err);
    }
    return r;
}

static int conclude_one(struct work *work, struct error *err)
{
    struct run_end end;
    if (helper_call(&work->helper, VERB_CONCLUDE, &work->exit_code, &end, err) < 0) {
        return error_code(err);
    }
    work->reviewed = end.reviewed;
    work->wrote_beside = end.wrote_beside;
    work->conversation = end.conversation;
    work->report = end.report;
    return 0;
}

/* Where the project was not reviewed, "no changes" would not be true. */
static void add_report(struct work *work, const struct work *other, bool was_reviewed)
{
    const struct work_report *report = &other->report;
    if (other->reviewed) {
        label_report(work->context->arena, also_label_of(&other->workspace), report, &work->report);
        work->reviewed |= !was_reviewed && (report_holds_work(report) || report->warnings.len > 0 ||
                                            report->ignored.work.len > 0);
    } else if (was_reviewed) {
        strings_printf(work->context->arena, &work->report.warnings,
                       "the work in %s, which could not be reviewed",
                       also_label_of(&other->workspace));
    }
}

/* Each is made safe whatever the others do. The project's lock stands for all, and goes last. */
int work_conclude(struct work *work, struct error *err)
{
    struct error later;
    int r = 0;
    list_each (other, work->also) {
        int concluded = conclude_one(*other, r < 0 ? &later : err);
        r = r < 0 ? r : concluded;
        helper_close(&(*other)->helper);
    }
    list_each (other, work->dormant) {
        review_dormant(*other);
    }
    int concluded = conclude_one(work, r < 0 ? &later : err);
    bool was_reviewed = work->reviewed;
    list_each (other, work->also) {
        add_report(work, *other, was_reviewed);
    }
    list_each (other, work->dormant) {
        add_report(work, *other, was_reviewed);
    }
    return r < 0 ? r : concluded;
}

void work_clear(struct work *work)
{
    list_each (other, work->also) {
        work_clear(*other);
    }
    list_each (other, work->dormant) {
        work_clear(*other);
    }
    if (work->lifeline_fd > 0) {
        fd_close(&work->lifeline_fd);
    }
    if (work->api_fd > 0) {
        fd_close(&work->api_fd);
    }
    helper_close(&work->helper);
    workspace_clear(&work->workspace);
}
