/* Runs git inside walls of its own: no network, nothing writable that lasts, and in sight only the
 * repository that a sandbox wrote. Runs in the supervisor. */
#include "supervisor/context.h"

#include "base/path.h"
#include "base/process.h"
#include "sandbox/sandbox.h"

#include <sys/socket.h>

#define PLACE SANDBOX_OWN "/repository"
#define TIMEOUT_SECONDS 120

int confined_run_git(const struct workspace *workspace, const struct confined_git *git,
                     struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct layout layout = {.arena = &arena};
    struct sandbox_spec spec = {&layout, .landlock_abi = sandbox_landlock_abi(err),
                                .no_unix_sockets = true};
    layout_add_system(&layout, workspace->store.state);
    layout_add(&layout, (struct mount){MOUNT_READ, PLACE, git->folder, .owned = true});
    if (git->borrowed_source) {
        layout_add(&layout, (struct mount){MOUNT_READ, git->borrowed_target, git->borrowed_source,
                                           .owned = true});
    }
    struct job job = {.cwd = "/tmp", .streams = {git->input_fd, git->output_fd, -1}};
    const char *program = process_find(&arena, "git", getenv("PATH"), &workspace->distrusted);
    program = program ? path_real(&arena, program) : "git";
    strings_extend(&arena, &job.argv,
                   WORDS(layout_shown_by(&layout, program) ? program : "git",
                         "--no-replace-objects", "-c", "core.fsmonitor=false", "--work-tree=/tmp",
                         "--git-dir", path_join(&arena, PLACE, git->git_dir)));
    strings_extend(&arena, &job.argv, git->args);
    strings_extend(&arena, &job.env,
                   WORDS("PATH=/usr/local/bin:/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1",
                         "GIT_ALLOW_PROTOCOL=none"));
    AUTO_SANDBOX struct sandbox sandbox = {0};
    if (spec.landlock_abi < 0 || sandbox_start(&spec, &sandbox, err) < 0 ||
        job_send(sandbox.channel, &job, err) < 0) {
        return error_code(err);
    }
    /* A FIFO in a file's place would make git wait for ever. */
    setsockopt(sandbox.channel, SOL_SOCKET, SO_RCVTIMEO,
               &(struct timeval){.tv_sec = TIMEOUT_SECONDS}, sizeof(struct timeval));
    int status = sandbox_await_job(&sandbox, err);
    return status == -EAGAIN ? 128 : status;
}
