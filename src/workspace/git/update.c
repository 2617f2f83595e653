/* Updates a private repository from the host's. Runs in ringfort-workspace, between runs. The
 * record says `behind` from before the template changes until the live repository has followed, so
 * the next run finishes an update that was cut short. */
#include "workspace/git/update.h"

#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/base/tree.h"
#include "workspace/git/ancestry.h"
#include "workspace/git/lfs.h"
#include "workspace/git/live.h"
#include "workspace/store/also.h"

#include <inttypes.h>

void update_clear(struct update *update)
{
    git_job_clear(&update->packing);
}

static const char *key_of(const struct private_repo *repo, const struct host_facts *facts,
                          struct error *err)
{
    struct workspace *workspace = repo->workspace;
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, HOST_REMOTE " %d %s %s %s\n%s", facts->with_history, facts->head_ref,
               facts->head_id, facts->shallow, strings_join(workspace->arena, &facts->hide, "\n"));
    list_each (ref, facts->refs) {
        buf_printf(&text, "%s %s\n", ref->id, ref->name);
    }
    list_each (file, facts->smudged) {
        buf_add_string(&text, file->path);
    }
    struct git host = git_of_host(workspace, &repo->repository);
    if (repo->in_place && git_run(&host, WORDS("ls-files", "-s", "-v", "-z"),
                                  (struct git_io){.output = &text}, err) < 0) {
        return NULL;
    }
    return arena_printf(workspace->arena, "%016" PRIx64, span_hash(buf_span(&text)));
}

static bool lists_any(const struct private_repo *repo, const struct index_entries *entries,
                      const struct strings *globs)
{
    AUTO_ARENA struct arena arena = {0};
    list_each (entry, *entries) {
        if (globs_match(globs, path_join(&arena, repo->repository.prefix, entry->path))) {
            return true;
        }
    }
    return false;
}

/* An encrypted file that is new on the host was never in the repository. */
static int hides_more(const struct private_repo *repo, const struct host_facts *facts,
                      struct error *err)
{
    struct arena *arena = repo->workspace->arena;
    struct strings secrets = {0};
    list_each (glob, facts->hide) {
        if (strings_contain(&repo->hide, *glob)) {
            continue;
        }
        if (!strings_contain(&facts->secrets, *glob)) {
            return 1;
        }
        strings_add(arena, &secrets, *glob);
    }
    struct index_entries given = {0};
    if (secrets.len > 0 &&
        index_list(&repo->template, WORDS("ls-files", "-s", "-z"), &given, err) < 0) {
        return error_code(err);
    }
    bool found = lists_any(repo, &given, &secrets);
    /* A tip that the template lacks is one that the sandbox made. */
    for (size_t i = 0; !found && secrets.len > 0 && i < repo->tips.len; i++) {
        struct index_entries offered = {0};
        best_effort(index_list(&repo->template, WORDS("ls-tree", "-r", "-z", repo->tips.items[i]),
                               &offered, &(struct error){0}));
        found = lists_any(repo, &offered, &secrets);
    }
    return found;
}

static bool is_unfit(const struct private_repo *repo, const struct host_facts *facts)
{
    struct arena *arena = repo->workspace->arena;
    AUTO_BUF struct buf shallow = {0};
    best_effort(read_file(path_join(arena, repo->template.git_dir, "shallow"), SIZE_MAX, &shallow));
    bool had_history = repo->refs.len > 0;
    return repo->workspace->git == GIT_NONE || repo->sha256 != facts->sha256 ||
           (*repo->head_id && had_history != (facts->refs.len > 0)) ||
           (had_history && !str_equal(buf_string(&shallow), facts->shallow)) ||
           access(path_join(arena, repo->template.git_dir, "index"), F_OK) < 0;
}

static bool same_globs(struct arena *arena, const struct strings *a, const struct strings *b)
{
    return str_equal(strings_join(arena, a, "\n"), strings_join(arena, b, "\n"));
}

int update_look(const struct private_repo *opened, const struct strings *hide,
                struct update *out_update, struct error *err)
{
    struct workspace *workspace = opened->workspace;
    const struct repository *repository = &opened->repository;
    bool in_place = opened->in_place;
    struct update update = {*opened, .host_stamp = host_stamp(workspace, repository, in_place)};
    struct private_repo *repo = &update.repo;
    /* A record without `offered` is from before there was a remote. */
    update.looked = repo->behind || repo->watches_filters || !*repo->offered ||
                    !same_globs(workspace->arena, &workspace->include, &repo->include) ||
                    !same_globs(workspace->arena, hide, &repo->hide) ||
                    !private_repo_host_is_unchanged(repo, update.host_stamp);
    if (update.looked) {
        if (host_read_facts(workspace, repository, hide, &update.facts, err) < 0 ||
            !(update.key = key_of(repo, &update.facts, err))) {
            return error_code(err);
        }
        bool unfit = repo->built && is_unfit(repo, &update.facts);
        int over = repo->built && !unfit ? hides_more(repo, &update.facts, err) : unfit;
        if (over < 0) {
            return over;
        }
        update.starts_over = over;
        update.only_hides_more = over && !unfit;
        update.stale = over || repo->behind || !str_equal(update.key, repo->key);
        repo->git_paths = update.facts.git_paths;
        repo->include = workspace->include;
        list_each (glob, update.facts.secrets) {
            strings_extend(workspace->arena, &workspace->hide,
                           WORDS(strings_contain(hide, *glob) ? NULL : *glob));
        }
    }
    *out_update = update;
    return 0;
}

bool update_moves_head(const struct update *update)
{
    const struct private_repo *repo = &update->repo;
    return update->stale && (repo->behind || !str_equal(repo->head_ref, update->facts.head_ref) ||
                             !str_equal(repo->head_id, update->facts.head_id));
}

int update_forget(struct private_repo *repo, const char *what, struct error *err)
{
    struct workspace *workspace = repo->workspace;
    struct repository repository = repo->repository;
    struct strings git_paths = repo->git_paths;
    const struct manifest *manifest = repo->manifest;
    if (live_retire(repo, what, err) < 0) {
        return error_code(err);
    }
    /* Without a record, nothing that is left is used. */
    unlinkat(workspace->fd, path_join(workspace->arena, repo->folder, "record.json"), 0);
    int r = tree_remove(workspace->fd, repo->folder);
    if (r < 0) {
        return error_cause(err, r, "cannot remove %s/%s", workspace->path, repo->folder);
    }
    r = private_repo_open(workspace, &repository, repo->in_place, repo, err);
    repo->git_paths = git_paths;
    repo->include = workspace->include;
    repo->manifest = manifest;
    return r;
}

static void tell_what_is_left_out(const struct update *update)
{
    const struct host_facts *facts = &update->facts;
    const struct workspace *workspace = update->repo.workspace;
    struct strings names = {0};
    list_each (glob, facts->secrets) {
        if (!strings_contain(&update->before.hide, *glob)) {
            strings_add(workspace->arena, &names, path_parent(workspace->arena, *glob));
        }
    }
    if (names.len > 0) {
        notify(workspace->notifier, "encrypted files are hidden: %s",
               text_some_of(workspace->arena, names));
        also_mention_including(workspace);
    }
    if (!update->before.built && workspace->git == GIT_HISTORY && !facts->with_history &&
        facts->secrets.len + facts->smudged.len > 0) {
        notify(workspace->notifier,
               "git inside has only HEAD, since older commits need a filter that stays outside");
    }
}

int update_start(struct update *update, struct error *err)
{
    struct private_repo *repo = &update->repo;
    if (update->started) {
        return 0;
    }
    if ((update->starts_over || !repo->built ? update_forget(repo, "had to be made anew", err)
                                             : live_move_out(repo, err)) < 0) {
        return error_code(err);
    }
    update->started = true;
    update->before = *repo;
    repo->behind = update->stale;
    if (!update->stale) {
        return 0;
    }
    tell_what_is_left_out(update);
    return repo->built && private_repo_save(repo, err) < 0 ? error_code(err)
                                                           : template_start(update, err);
}

/* Returns 1 if the record has to be saved. */
static int follow_template(struct update *update, const struct map *pending, bool head_differs,
                           struct error *err)
{
    struct private_repo *repo = &update->repo;
    struct live_stamps now = private_repo_live_stamps(repo);
    head_differs |= repo->in_place && now.refs != repo->given.refs;
    if (now.all != 0 && !update->stale && !head_differs) {
        bool touched = now.refs != repo->given.refs;
        if (touched) {
            private_repo_mark_clean(repo);
        }
        return touched;
    }
    private_repo_mark_clean(repo);
    int r = repo->written && now.all != 0
                ? live_follow(repo, &update->before, pending, head_differs, err)
                : -ENOENT;
    if (r == -EBADMSG) {
        repo->used = true;
        r = live_retire(repo, arena_printf(repo->workspace->arena, "is broken (%s)", err->what),
                        err);
        r = r < 0 ? r : -ENOENT;
    }
    if (r == -ENOENT) {
        r = live_make(repo, err);
    }
    repo->given = private_repo_live_stamps(repo);
    return r < 0 ? r : 1;
}

static int pass_settings_on(struct update *update, struct error *err)
{
    struct private_repo *repo = &update->repo;
    repo->has_attributes |= *update->facts.attributes != '\0';
    repo->is_partial |= update->facts.is_partial;
    bool may_have_more =
        repo->settings.stamp == 0 || repo->settings.stamp != update->facts.settings_files.stamp;
    int r =
        repo->behind || !repo->has_lfs || may_have_more ? lfs_give(repo, &update->facts, err) : 0;
    return r < 0 ? r : live_pass_settings(repo, &update->facts, err);
}

int update_finish(struct update *update, const struct map *pending, bool head_differs,
                  struct error *err)
{
    struct private_repo *repo = &update->repo;
    if (update_start(update, err) < 0 ||
        (update->stale && template_finish(update, pending, err) < 0)) {
        return error_code(err);
    }
    if (update->stale) {
        if (repo->borrowed && live_dissociate(repo, err) < 0) {
            return error_code(err);
        }
        repo->key = repo->offered = update->key;
        repo->wants_history = update->facts.with_history;
        repo->tips = (struct strings){0};
        if (update->before.built && private_repo_save(repo, err) < 0) {
            return error_code(err);
        }
    }
    int moved = follow_template(update, pending, head_differs, err);
    /* One that has just been made has no settings yet. */
    bool looks = moved > 0 && !update->looked && !repo->written;
    update->looked |= looks;
    if (moved < 0 ||
        (looks && host_read_facts(repo->workspace, &repo->repository, &repo->hide, &update->facts,
                                  err) < 0) ||
        (update->looked && pass_settings_on(update, err) < 0)) {
        return error_code(err);
    }
    if (!moved && !update->looked) {
        return 0;
    }
    if (update->looked) {
        repo->host_stamp = update->host_stamp;
        repo->settings = update->facts.settings_files;
        repo->watches_filters = filters_need_watching(&update->facts.filters);
    }
    repo->behind = false;
    repo->fetched = private_repo_live_stamps(repo).all;
    return private_repo_save(repo, err);
}

int update_settings_only(struct update *update, struct error *err)
{
    struct private_repo *repo = &update->repo;
    if (live_move_out(repo, err) < 0) {
        return error_code(err);
    }
    if (!update->looked) {
        return 0;
    }
    update->before = *repo;
    tell_what_is_left_out(update);
    /* A repository that is broken is named by the review. */
    int r = pass_settings_on(update, err);
    return r < 0 && r != -EBADMSG ? r : private_repo_save(repo, err);
}

struct refs update_given_refs(const struct update *update, const struct refs *own)
{
    const struct private_repo *before = &update->before;
    const struct host_facts *facts = &update->facts;
    struct refs given = {0};
    list_each (ref, facts->refs) {
        if (before->in_place || !str_starts(ref->name, "refs/heads/") ||
            str_equal(ref->name, facts->head_ref) || !refs_find(own, ref->name) ||
            refs_find(&before->refs, ref->name)) {
            list_add(before->workspace->arena, given, *ref);
        }
    }
    /* It is by having any that the record says that the history is given. */
    return given.len > 0 ? given : facts->refs;
}

bool update_branch_follows(const struct private_repo *repo, const struct private_repo *before,
                           const struct ref *head)
{
    const char *on_host = refs_find(&repo->known, head->id);
    bool follows =
        str_equal(head->id, before->base_id) || (on_host && str_equal(on_host, repo->head_id));
    return !repo->in_place && follows && *head->name && *repo->head_id &&
           str_equal(repo->head_ref, before->head_ref) && !refs_find(&repo->refs, head->name);
}

/* The first is the latest that was offered. An applied commit can be a parent only once the
 * template has it. */
static int find_related(struct update *update, const struct fetch *fetch, struct error *err)
{
    const struct private_repo *repo = &update->repo;
    struct workspace *workspace = repo->workspace;
    struct arena *arena = workspace->arena;
    /* Where the sandbox has moved no ref, HEAD is worth more with the id that it has on the host.
     */
    if (update->facts.with_history ||
        (!fetch && repo->clean_refs.len <= 1 && repo->tips.len == 0 && !repo->used &&
         private_repo_live_stamps(repo).refs == repo->given.refs)) {
        return 0;
    }
    for (size_t i = repo->tips.len; i-- > 0;) {
        strings_add(arena, &update->related, repo->tips.items[i]);
    }
    strings_extend(arena, &update->related, WORDS(*repo->base_id ? repo->base_id : NULL));
    size_t count = update->related.len;
    for (size_t i = 0; fetch && fetch->shallow.len == 0 && i < fetch->commits.len; i++) {
        const char *commit = fetch->commits.items[i].inner;
        strings_extend(arena, &update->related,
                       WORDS(refs_find(&repo->applied, commit) ? commit : NULL));
    }
    if (update->related.len == count) {
        return 0;
    }
    AUTO_CLOSE int fd = open_exact(fetch->incoming.git_dir, O_PATH);
    int r = fd < 0 ? fd
                   : tree_copy(fd, "objects/pack", workspace->fd,
                               path_join(arena, repo->folder, "template/objects/pack"));
    return r < 0 ? error_cause(err, r, "cannot write to %s", workspace->path) : 0;
}

static void add_tip(struct private_repo *repo, const char *commit, const char *host_id)
{
    struct arena *arena = repo->workspace->arena;
    struct strings tips = {0};
    if (!*commit) {
        return;
    }
    for (size_t i = repo->tips.len - MIN(repo->tips.len, ANCESTRY_COMMITS_MAX); i < repo->tips.len;
         i++) {
        strings_extend(arena, &tips,
                       WORDS(str_equal(repo->tips.items[i], commit) ? NULL : repo->tips.items[i]));
    }
    strings_add(arena, &tips, commit);
    repo->tips = tips;
    if (!refs_find(&repo->known, commit)) {
        list_add(arena, repo->known, {commit, host_id});
    }
}

/* The record goes on describing the work tree, and says that the template has gone ahead of it.
 * What the record says is hidden must therefore stay out, even if it is hidden no longer. */
static int offer(struct update *update, const struct fetch *fetch, struct error *err)
{
    struct private_repo *repo = &update->repo;
    struct arena *arena = repo->workspace->arena;
    AUTO_UPDATE struct update ahead = *update;
    ahead.before = *repo;
    ahead.only_fetches = true;
    ahead.facts.hide = strings_of(arena, update->facts.hide.items);
    list_each (glob, repo->hide) {
        strings_extend(arena, &ahead.facts.hide,
                       WORDS(strings_contain(&ahead.facts.hide, *glob) ? NULL : *glob));
    }
    repo->key = repo->offered = "ahead";
    repo->host_stamp = 0;
    if (private_repo_save(repo, err) < 0 || find_related(&ahead, fetch, err) < 0 ||
        template_fetch(&ahead, err) < 0) {
        return error_code(err);
    }
    repo->known = ahead.repo.known;
    add_tip(repo, repo->base_id, repo->head_id);
    add_tip(repo, ahead.repo.base_id, ahead.repo.head_id);
    return lfs_give(repo, &update->facts, err) < 0 ? error_code(err) : private_repo_save(repo, err);
}

int update_fetch(struct update *update, const struct fetch *fetch, struct error *err)
{
    struct private_repo *repo = &update->repo;
    bool is_new = update->stale && !str_equal(repo->offered, update->key);
    bool was_clean = is_new && private_repo_live_stamps(repo).refs == repo->given.refs;
    if (is_new && offer(update, fetch, err) < 0) {
        return error_code(err);
    }
    bool is_ahead = update->stale && repo->tips.len > 0;
    update->tip = is_ahead ? repo->tips.items[repo->tips.len - 1] : repo->base_id;
    update->tip = update->stale && !*update->facts.head_id ? "" : update->tip;
    if (!is_new) {
        return 0;
    }
    /* The settings keep a tip that was made again from being pushed. */
    if (live_fetch(repo, update->tip, err) < 0 ||
        (!str_equal(update->tip, update->facts.head_id) && pass_settings_on(update, err) < 0)) {
        return error_code(err);
    }
    if (was_clean && !repo->workspace->is_running && !repo->in_place) {
        private_repo_note_own_change(repo);
    }
    repo->offered = update->key;
    return private_repo_save(repo, err);
}

int update_withdraw(struct update *update, struct error *err)
{
    struct private_repo *repo = &update->repo;
    update->before = *repo;
    tell_what_is_left_out(update);
    if (repo->built && update_forget(repo, "is now left out", err) < 0) {
        return error_code(err);
    }
    repo->hide = update->facts.hide;
    return private_repo_save(repo, err);
}
