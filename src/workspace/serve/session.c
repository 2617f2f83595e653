/* The helper's start. Until it is confined, it reads only ringfort's own records and the settings
 * of the person's repository. */
#include "workspace/serve/session.h"

#include "driver/ns/sandbox/sandbox.h"
#include "lib/base/builtin.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/host/host.h"
#include "lib/log/run_events.h"
#include "workspace/confine/outside.h"
#include "workspace/copy/mount_points.h"
#include "workspace/seed/seed.h"
#include "workspace/store/also.h"
#include "workspace/store/dependencies.h"
#include "workspace/store/trash.h"

#include <sys/prctl.h>

/* First, so that the spawner and every program have it too. */
static int give_up_sockets(UNUSED struct helper_session *session, struct error *err)
{
    int r = sys_result(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    r = r < 0 ? r : seccomp_enforce(builtin_file("filters/no-sockets"));
    if (r < 0) {
        error_fill(err, r, true, "cannot apply the seccomp filter");
        return error_remedy(err, "use a kernel built with CONFIG_SECCOMP_FILTER");
    }
    return 0;
}

static int open_store(struct helper_session *session, struct error *err)
{
    struct workspace *workspace = &session->workspace;
    struct arena *arena = workspace->arena;
    struct git empty;
    const struct workspace_session *given = &session->given;
    struct store *top = given->also ? arena_alloc(arena, sizeof *top) : &workspace->store;
    if (store_open(arena, given->state, given->owner, false, top, err) < 0 ||
        (given->also && also_open_store(workspace, top, given->also, err) < 0)) {
        return error_code(err);
    }
    if (given->scope != SCOPE_RUN) {
        also_distrust(workspace);
    }
    /* An empty folder stands in for a project that is gone, so nothing counts as ignored. */
    if (git_empty(workspace, &empty, err) == 0 && workspace->project.fd == -ENOENT) {
        workspace->project.path = path_join(arena, empty.git_dir, "refs");
        workspace->project.fd = open_exact(workspace->project.path, O_PATH | O_DIRECTORY);
    }
    workspace->store.joint.may_recover = given->scope == SCOPE_RECOVERY;
    if (session->given.scope == SCOPE_RUN) {
        return workspace_claim(workspace, session->given.sandbox, err);
    }
    return session->given.sandbox ? workspace_open(workspace, session->given.sandbox, err) : 0;
}

static void add_grant(struct rights *rights, const char *real)
{
    AUTO_CLOSE int fd = open_exact(real, O_PATH | O_DIRECTORY);
    if (fd >= 0 && !path_is_within(rights->state, real) && !path_is_within(real, rights->state)) {
        rights_add_tree(rights, &(struct project){real, .fd = fd}, TREE_WRITE);
    }
}

/* A run that was killed may have written these. */
static void add_recorded_grants(struct helper_session *session)
{
    AUTO_CLOSE int fd = open_regular_beneath(session->workspace.fd, "lock");
    AUTO_JSON json_t *record = store_read_run(fd);
    const json_t *grants = json_object_get(record, "grants");
    for (size_t i = 0; i < json_array_size(grants); i++) {
        const json_t *path = json_object_get(json_array_get(grants, i), "path");
        add_grant(&session->rights, json_get_name(session->rights.arena, path));
    }
}

/* On a copy that is the one sandbox, and not the journal that the next command would apply. */
static void add_run(struct helper_session *session)
{
    const struct workspace *workspace = &session->workspace;
    const struct run_settings *settings = &session->given.run;
    struct rights *rights = &session->rights;
    struct arena *arena = rights->arena;
    bool in_place = settings->mode == MODE_IN_PLACE;
    strings_add(arena, &rights->readable,
                path_join(arena, workspace->store.path, GIT_EMPTY_FOLDER));
    strings_extend(
        arena, &rights->writable,
        in_place ? WORDS(workspace->store.path)
                 : WORDS(workspace->path, path_join(arena, workspace->store.path, TRASH_FOLDER)));
    if (settings->dependencies && !in_place && !settings->dry &&
        make_folder(workspace->store.fd, SPARE_DEPENDENCIES_FOLDER, 0700) == 0) {
        strings_add(arena, &rights->writable,
                    path_join(arena, workspace->store.path, SPARE_DEPENDENCIES_FOLDER));
    }
    if (workspace->store.owner) {
        /* A work tree of another repository may lie in the home, or in the project's copy. */
        strings_add(arena, &rights->readable, also_sandbox_path(workspace));
    }
    rights_add_tree(rights, &workspace->project, in_place ? TREE_WRITE : TREE_COPY);
    list_each (real, settings->writable) {
        add_grant(rights, *real);
    }
}

/* Of each sandbox, only the folder for this repository. */
static void add_other_copies(struct helper_session *session)
{
    const struct store *store = &session->workspace.store;
    struct rights *rights = &session->rights;
    struct dir_listing sandboxes = dir_list_beneath(rights->arena, store->owner->fd, "sandboxes");
    list_each (sandbox, sandboxes) {
        strings_add(rights->arena, rights->stores ? &rights->writable : &rights->readable,
                    path_join(rights->arena, store->owner->path,
                              store_sandbox_folder(rights->arena, store, sandbox->name)));
    }
}

/* The helper of another repository adds to the events of the project's sandbox. */
static void add_events(struct helper_session *session)
{
    struct rights *rights = &session->rights;
    const char *logs = path_join(rights->arena, also_sandbox_path(&session->workspace), LOG_FOLDER);
    if (access(logs, F_OK) == 0 || mkdir(logs, 0700) == 0) {
        strings_add(rights->arena, &rights->writable, logs);
    }
}

static int choose_rights(struct helper_session *session, struct error *err)
{
    const struct workspace_session *given = &session->given;
    struct workspace *workspace = &session->workspace;
    struct rights *rights = &session->rights;
    *rights = (struct rights){workspace->arena,
                              host_landlock_abi(err),
                              given->home,
                              given->state,
                              given->config,
                              .writable = workspace_make_scratch_roots(workspace),
                              .stores = given->scope > SCOPE_SCRATCH,
                              .runs_filters = given->scope >= SCOPE_RUN};
    if (given->scope == SCOPE_RUN) {
        add_run(session);
    } else {
        strings_add(rights->arena, rights->stores ? &rights->writable : &rights->readable,
                    workspace->store.path);
        rights_add_tree(rights, &workspace->project,
                        given->scope >= SCOPE_PROJECT ? TREE_WRITE : TREE_READ);
    }
    if (given->scope != SCOPE_RUN && given->also) {
        add_other_copies(session);
    }
    if (given->also && given->sandbox && rights->stores) {
        add_events(session);
    }
    if (given->scope == SCOPE_RECOVERY && given->sandbox) {
        add_recorded_grants(session);
    }
    outside_add_rights(rights, workspace, given->scope == SCOPE_RUN ? TREE_COPY : TREE_READ);
    return MIN(rights->landlock_abi, 0);
}

static int start_spawner(struct helper_session *session, struct error *err)
{
    session->spawner = spawner_start(&session->rights, &session->workspace, session->api_fd, err);
    fd_close(&session->api_fd);
    return MIN(session->spawner, 0);
}

static int confine(struct helper_session *session, struct error *err)
{
    int r = rights_enforce(&session->rights);
    if (r < 0) {
        error_fill(err, r, true, WORKSPACE_PROGRAM_NAME " cannot confine itself");
        return error_remedy(err, "run `ringfort doctor`");
    }
    return 0;
}

int session_open(struct helper_session *session, struct arena *arena,
                 const struct notifier *notifier, struct error *err)
{
    static int (*const steps[])(struct helper_session *, struct error *) = {
        give_up_sockets, open_store, choose_rights, start_spawner, confine,
    };
    const char *path = session->given.project;
    workspace_adopt(
        &session->workspace, arena,
        (struct project){path, path_name(path), "", open_exact(path, O_PATH | O_DIRECTORY)});
    struct workspace *workspace = &session->workspace;
    const struct run_settings *settings = &session->given.run;
    workspace->notifier = notifier;
    workspace->git = settings->git;
    workspace->hide = settings->hide;
    workspace->include = settings->include;
    strings_extend(arena, &workspace->distrusted, settings->distrusted.items);
    session->run =
        (struct workspace_run){workspace, &session->review, session->alarm, .settings = *settings};
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        if (steps[i](session, err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}

void session_close(struct helper_session *session)
{
    if (session->run.running) {
        run_abandon(&session->run);
    } else {
        if (session->given.scope == SCOPE_RUN && session->workspace.lock_fd >= 0) {
            mount_points_remove(&session->workspace);
        }
        seeds_remove_scratch(&session->workspace, &session->seeds);
    }
    workspace_clear(&session->workspace);
    if (session->spawner > 0) {
        close(session->workspace.spawner_fd);
        process_wait(session->spawner);
    }
}
