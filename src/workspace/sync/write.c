/* Carries out a sync's plan for the files. Runs in ringfort-workspace. The sandbox may have left a
 * link anywhere in the copy, so none is followed. */
#include "workspace/sync/files.h"

#include "lib/base/path.h"
#include "workspace/copy/refresh.h"
#include "workspace/copy/unresolved.h"

#include <stdio.h>

#define DRAFT_FILE "draft-sync"
#define STAGES_FOLDER "/.ringfort/stages"

/* Its arguments are paths, and the folder has NUMBER.STAGE for each side of each. */
static const char stages_script[] =
    "n=0; for path; do n=$((n + 1))\n"
    "  entry=$(git --literal-pathspecs ls-files -s -- \"$path\"); id=${entry#* }; id=${id%% *}\n"
    "  [ -n \"$entry\" ] || continue; printf '0 %s\\t%s\\0' $id \"$path\"\n"
    "  for stage in 1 2 3; do file=" STAGES_FOLDER "/$n.$stage; [ -f $file ] || continue\n"
    "    id=$(git hash-object -w --path=\"$path\" $file) &&\n"
    "      printf '%s %s %s\\t%s\\0' ${entry%% *} $id $stage \"$path\"; done\n"
    "done >/tmp/stages; git update-index -z --index-info </tmp/stages";

static int write_one(const struct manifest *manifest, const struct file_write *write)
{
    int fd = manifest->workspace->fd;
    const char *name = path_name(write->path);
    AUTO_CLOSE int parent_fd = mkdirs_beneath(
        manifest->work_fd, path_parent(manifest->workspace->arena, write->path), 0755);
    unlinkat(fd, DRAFT_FILE, 0);
    int r = parent_fd < 0 ? parent_fd : content_create(&write->content, fd, DRAFT_FILE);
    best_effort(permit_beneath(parent_fd, "", S_IRWXU));
    unlinkat(parent_fd, name, AT_REMOVEDIR);
    r = r < 0 ? r : sys_result(renameat(fd, DRAFT_FILE, parent_fd, name));
    unlinkat(fd, DRAFT_FILE, 0);
    return r;
}

static void note_obstacle(struct file_plan *plan, const char *path, int code)
{
    if (code < 0 && code != -ENOENT && code != -ESTALE) {
        list_add(plan->manifest->workspace->arena, plan->conflicts,
                 {path, .why = code == -EACCES
                                   ? "it cannot be read or written"
                                   : "a file or a folder that was made inside is in its way"});
    }
}

/* Removals go first, since a file may have become a folder. */
int files_write(struct file_plan *plan, struct error *err)
{
    struct manifest *manifest = plan->manifest;
    struct strings unresolved = {0};
    list_each (conflict, plan->conflicts) {
        strings_add(manifest->workspace->arena, &unresolved, conflict->path);
    }
    if (unresolved_add(manifest, &unresolved, err) < 0) {
        return error_code(err);
    }
    list_each (path, plan->withdrawn) {
        if (refresh_withdraw(manifest, manifest_entry(manifest, *path), err) < 0) {
            return error_code(err);
        }
    }
    list_each (write, plan->writes) {
        if (!write->content.mode && !write->goes_last) {
            refresh_remove(manifest, write->path, false);
        }
    }
    int previous = 0;
    list_each (write, plan->writes) {
        int r = write->content.mode ? write_one(manifest, write) : 0;
        if (r < 0 && !copier_passes_over(r)) {
            return error_cause(err, r, "cannot write %s in the copy", write->path);
        }
        note_obstacle(plan, write->path, r);
        if (write->goes_last && previous == 0) {
            refresh_remove(manifest, write->path, false);
        }
        previous = r;
    }
    if (copier_run(&plan->copier, err) < 0) {
        return error_code(err);
    }
    list_each (task, plan->copier.tasks) {
        note_obstacle(plan, task->entry->path, task->outcome);
    }
    return 0;
}

static int mark_in(const struct file_plan *plan, const struct rebase *rebase, struct error *err)
{
    const struct private_repo *repo = &rebase->update.repo;
    struct arena *arena = repo->workspace->arena;
    const char *folder = workspace_scratch_folder(repo->workspace, err);
    if (!folder) {
        return error_code(err);
    }
    AUTO_CLOSE int fd = open_exact(folder, O_PATH);
    struct strings names = {0};
    list_each (conflict, plan->conflicts) {
        if (files_rebase_of(plan, conflict->path) != rebase || !conflict->stages[2].mode) {
            continue;
        }
        strings_add(arena, &names, path_beneath(conflict->path, repo->repository.prefix));
        for (size_t i = 0; i < ARRAY_LEN(conflict->stages); i++) {
            struct content stage = conflict->stages[i];
            stage.mode = stage.mode ? S_IFREG | 0600 : 0;
            int r = stage.mode ? content_create(&stage, fd,
                                                arena_printf(arena, "%zu.%zu", names.len, i + 1))
                               : 0;
            if (r < 0) {
                return error_cause(err, r, "cannot write to %s", folder);
            }
        }
    }
    struct confined_git job = {stages_script, .args = names.items};
    live_add_work_tree(repo, false, &job);
    list_add(arena, job.mounts, {STAGES_FOLDER, folder, false});
    return names.len > 0 ? MIN(live_run(repo, true, job, err), 0) : 0;
}

int files_mark_conflicts(const struct file_plan *plan, struct error *err)
{
    list_each (rebase, *plan->rebases) {
        if (plan->conflicts.len > 0 && (*rebase)->way == REBASE_ASIDE &&
            mark_in(plan, *rebase, err) < 0) {
            return error_code(err);
        }
    }
    return 0;
}
