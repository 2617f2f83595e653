/* Keeps the host's logins, and the files that held a key, out of a sandbox's sight. Runs in
 * ringfort. */
#include "plan/sandbox/draft.h"

#include "lib/base/path.h"
#include "plan/mounts/grants.h"
#include "workspace/store/also.h"

int draft_hide_logins(struct sandbox_draft *draft, struct error *err)
{
    struct login_paths *logins = &draft->logins;
    if (draft->shows_logins) {
        return 0;
    }
    bool shows_host = draft->in.policy->mode == MODE_IN_PLACE || draft->also.len > 0;
    list_each (rule, draft->in.policy->files) {
        shows_host |= rule->access != FILE_DENY;
    }
    if (!shows_host) {
        /* The home is out of sight, but a login may have been moved to the project, or to /opt. */
        login_paths_add_builtins(logins, NULL);
        if (draft->in.agent) {
            login_paths_add_agent(logins, draft->in.agent);
        }
    } else if (login_paths_add_catalog(logins, err) < 0) {
        return error_code(err);
    }
    login_paths_hide(logins, &draft->plan.layout);
    list_each (real, logins->files) {
        if (!strings_contain(&draft->key_files, *real)) {
            strings_add(draft->plan.layout.arena, &draft->key_files, *real);
        }
    }
    return 0;
}

/* A cloud tool's whole folder can be listed, and a grant of a part of it would win over that. */
static void add_granted_parts(struct sandbox_draft *draft)
{
    struct arena *arena = draft->plan.layout.arena;
    list_each (rule, draft->in.policy->files) {
        const char *real = path_real(arena, rule->path);
        if (rule->access != FILE_DENY && path_is_within_any(real, &draft->key_files) &&
            !strings_contain(&draft->key_files, real)) {
            strings_add(arena, &draft->key_files, real);
        }
    }
}

int draft_hide_key_files(struct sandbox_draft *draft, struct error *err)
{
    if (login_paths_check(&draft->logins, &draft->plan.layout, err) < 0) {
        return error_code(err);
    }
    add_granted_parts(draft);
    list_each (real, draft->key_files) {
        const char *name = path_beneath(*real, draft->in.work->workspace.project.path);

        if (name && draft->in.policy->mode != MODE_IN_PLACE &&
            work_mode_in_copy(draft->in.work, name)) {
            error_fill(err, -EPERM, false, "%s holds a key, and the sandbox's copy would have it",
                       name);
            return error_remedy(err, "list it under workspace.hide, or have git ignore it and "
                                     "keep it out of workspace.include");
        }
        const struct work *other = name ? NULL : work_holding(draft->in.work, *real);
        if (other && work_mode_in_copy(other, path_beneath(*real, other->workspace.project.path))) {
            error_fill(err, -EPERM, false, "%s holds a key, and the sandbox's copy would have it",
                       also_label(draft->plan.layout.arena, draft->in.work->workspace.project.path,
                                  *real));
            return error_remedy(err, "list it under files.deny, or have git ignore it");
        }
        if (layout_shown_by(&draft->plan.layout, *real)) {
            grants_cover(&draft->plan.layout, *real);
            if (name && draft->in.policy->mode == MODE_IN_PLACE) {
                /* An editor's save replaces the file, and the watcher then hides the new one. */
                strings_add(draft->plan.layout.arena, &draft->plan.covered_in_project, name);
                draft->plan.restorable = true;
            }
            notify(draft->in.context->notifier, "%s holds a key, so it cannot be opened inside",
                   *real);
        }
    }
    return 0;
}
