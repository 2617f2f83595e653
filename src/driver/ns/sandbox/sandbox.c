/* The outer side of starting and ending a sandbox. Runs in the supervisor's spawner, and for git's
 * sandboxes in the workspace helper's. */
#include "driver/ns/sandbox/sandbox.h"

#include "init/mounts.h"
#include "lib/base/fs.h"
#include "lib/base/message.h"
#include "lib/base/parallel.h"
#include "lib/base/process.h"
#include "lib/host/host.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define NAMESPACES                                                                             \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | \
     CLONE_NEWCGROUP)

static int choose_identity(struct sandbox *sandbox, struct layout *layout, struct error *err)
{
    int r = geteuid() == 0 ? identity_find_spare(&sandbox->stand_in) : 0;
    if (r < 0) {
        error_fill(err, r, false, "cannot leave root: this user namespace has no other ids");
        return error_remedy(err, "run ringfort as an ordinary user, or outside that namespace");
    }
    sandbox->stands_in = r > 0;
    if (sandbox->stands_in && mounts_open_sources(layout, &sandbox->stand_in, err) < 0) {
        return err->remedy[0] ? error_code(err)
                              : error_remedy(err, "run ringfort as an ordinary user; as root it "
                                                  "needs CAP_SYS_ADMIN");
    }
    return 0;
}

static int start_init(struct sandbox *sandbox, const struct sandbox_spec *spec, struct error *err)
{
    int ends[2];
    int r = message_pair(ends);
    if (r < 0) {
        return error_cause(err, r, "cannot make the sandbox's channel");
    }
    sandbox->channel = ends[0];
    AUTO_CLOSE int inner_end = ends[1];
    /* Its id maps can be written only while it is dumpable, which it inherits. */
    prctl(PR_SET_DUMPABLE, 1);
    int namespaces = NAMESPACES & ~(spec->preforked ? INIT_SLOW_NAMESPACES : 0);
    r = sys_result(syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0));
    if (r == 0) {
        init_main(spec, inner_end, sandbox->stands_in);
    }
    prctl(PR_SET_DUMPABLE, 0);
    if (r < 0) {
        error_fill(err, r, true, "cannot create the user namespace and the others");
        return host_suspect(err);
    }
    sandbox->init = r;
    parallel_send_away(sandbox->init);
    struct identity outside = {geteuid(), getegid()};
    sandbox->user = init_user(spec);
    r = idmap_write(sandbox->init, sandbox->user, sandbox->stands_in ? sandbox->stand_in : outside,
                    sandbox->stands_in);
    if (r < 0) {
        error_fill(err, r, true, "cannot map the ids of the user namespace");
        return host_suspect(err);
    }
    /* When memory runs out, the kernel kills the sandbox's processes before any other, the largest
     * first. One of them can take that back for itself, but not for init, whose end is everyone's.
     */
    r = write_of_process(sandbox->init, "oom_score_adj", "1000");
    if (r < 0) {
        return error_cause(err, r, "cannot put the sandbox first in line for the OOM killer");
    }
    /* Once it has its ids, init lets nobody look at it. */
    for (size_t i = 0; spec->restorable && i < ARRAY_LEN(sandbox->namespaces); i++) {
        sandbox->namespaces[i] =
            open_of_process(sandbox->init, i == 0 ? "ns/user" : "ns/mnt", O_RDONLY);
    }
    best_effort(message_send(sandbox->channel, JOB_MAPPED, span_of(""), NULL, 0));
    return 0;
}

static int start_network(struct sandbox *sandbox, const struct policy *policy, struct error *err)
{
    AUTO_MESSAGE(message);
    int r = message_receive(sandbox->channel, 0, &message);
    if (r == 0 && message.type == JOB_FAILED) {
        return job_read_failure(&message.body, err);
    }
    if (r < 0 || message.type != JOB_NETWORK || message.fd_count != NETWORK_SOCKET_COUNT) {
        return error_cause(err, r < 0 ? r : -EMFILE, "cannot receive the sandbox's sockets");
    }
    for (size_t i = 0; i < NETWORK_SOCKET_COUNT; i++) {
        sandbox->network[i] = take_fd(&message.fds[i]);
    }
    return network_configure(sandbox->network, policy, &sandbox->uncaptured, err) < 0
               ? host_suspect(err)
               : 0;
}

static int start_anew(struct sandbox *sandbox, const struct sandbox_spec *spec, struct error *err)
{
    sandbox_clear(sandbox);
    *sandbox = (struct sandbox){.channel = -EBADF, .namespaces = {-EBADF, -EBADF}};
    memset(sandbox->network, -1, sizeof sandbox->network);
    int r = choose_identity(sandbox, spec->layout, err);
    if (r == 0) {
        r = start_init(sandbox, spec, err);
    }
    mounts_close_sources(spec->layout);
    return r;
}

static struct layout prefork_layout(struct arena *arena)
{
    struct layout layout = {.arena = arena};
    layout_add_fixed(&layout);
    layout_finish(&layout);
    return layout;
}

void sandbox_prefork(struct sandbox *out_sandbox)
{
    AUTO_ARENA struct arena arena = {0};
    struct error unsaid;
    struct layout layout = prefork_layout(&arena);
    struct sandbox_spec spec = {&layout, host_landlock_abi(&unsaid), .networked = true,
                                .restorable = true, .preforked = true};
    /* Root's init has to inherit its sources. */
    if (geteuid() != 0 && spec.landlock_abi > 0 && start_anew(out_sandbox, &spec, &unsaid) == 0) {
        out_sandbox->prefork_abi = spec.landlock_abi;
    } else {
        sandbox_clear(out_sandbox);
    }
}

/* Returns whether a pre-forked init now has all of `spec`. */
static bool catch_up(struct sandbox *sandbox, const struct sandbox_spec *spec)
{
    if (sandbox->prefork_abi != spec->landlock_abi || !spec->networked || spec->user.uid) {
        return false;
    }
    AUTO_ARENA struct arena arena = {0};
    struct layout done = prefork_layout(&arena);
    AUTO_CLOSE int file = prefork_write_rest(&done, spec);
    sandbox->prefork_abi = 0;
    if (!spec->restorable) {
        fd_close(&sandbox->namespaces[0]);
        fd_close(&sandbox->namespaces[1]);
    }
    return file >= 0 && message_send(sandbox->channel, JOB_REST, span_of(""), &file, 1) == 0;
}

int sandbox_start(const struct sandbox_spec *spec, struct sandbox *sandbox, struct error *err)
{
    layout_finish(spec->layout);
    if ((!catch_up(sandbox, spec) && start_anew(sandbox, spec, err) < 0) ||
        (spec->networked && start_network(sandbox, spec->policy, err) < 0)) {
        sandbox_clear(sandbox);
        return error_code(err);
    }
    return 0;
}

/* Since Linux 5.14 this limit counts within the user namespace, so it needs no cgroup. */
int sandbox_limit_processes(const struct sandbox *sandbox, uint64_t count, struct error *err)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NPROC, &limit);
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, count + 1);
    if (prlimit(sandbox->init, RLIMIT_NPROC, &limit, NULL) < 0) {
        return error_errno(err, "cannot limit the sandbox's processes");
    }
    return 0;
}

void sandbox_restore_mounts(const struct sandbox *sandbox, const struct layout *layout)
{
    pid_t helper = sandbox->init > 0 && sandbox->namespaces[1] >= 0 ? fork() : -1;
    if (helper == 0) {
        struct identity user = sandbox->user;
        if (setns(sandbox->namespaces[0], CLONE_NEWUSER) == 0 &&
            setns(sandbox->namespaces[1], CLONE_NEWNS) == 0 &&
            setresgid(user.gid, user.gid, user.gid) == 0 &&
            setresuid(user.uid, user.uid, user.uid) == 0) {
            mounts_restore(layout);
        }
        _exit(0);
    }
    best_effort(helper > 0 && process_wait(helper));
}

void sandbox_kill(const struct sandbox *sandbox)
{
    if (sandbox->init > 0) {
        kill(sandbox->init, SIGKILL);
        waitid(P_PID, (id_t)sandbox->init, &(siginfo_t){0}, WEXITED | WNOWAIT);
    }
}

void sandbox_clear(struct sandbox *sandbox)
{
    if (sandbox->channel == 0) {
        return; /* never started: descriptor 0 is always taken */
    }
    if (sandbox->init > 0) {
        kill(sandbox->init, SIGKILL);
    }
    fd_close(&sandbox->channel);
    fd_close(&sandbox->namespaces[0]);
    fd_close(&sandbox->namespaces[1]);
    for (size_t i = 0; i < NETWORK_SOCKET_COUNT; i++) {
        fd_close(&sandbox->network[i]);
    }
    if (sandbox->init > 0) {
        process_wait(sandbox->init);
    }
    *sandbox = (struct sandbox){0};
}

int sandbox_open_folder(const struct sandbox *sandbox, const char *path)
{
    int ends[2];
    int r = message_pair(ends);
    if (r < 0) {
        return r;
    }
    AUTO_CLOSE int ours = ends[0];
    pid_t helper = fork();
    if (helper == 0) {
        int fd = setns(sandbox->namespaces[0], CLONE_NEWUSER) == 0 &&
                         setns(sandbox->namespaces[1], CLONE_NEWNS) == 0
                     ? open_exact(path, O_PATH | O_DIRECTORY)
                     : -EPERM;
        _exit(fd < 0 || message_send(ends[1], 1, span_of(""), &fd, 1) < 0);
    }
    close(ends[1]);
    AUTO_MESSAGE(message);
    r = message_receive(ours, 0, &message);
    best_effort(helper > 0 && process_wait(helper));
    return r == 0 && message.fd_count == 1 ? take_fd(&message.fds[0]) : -ENOENT;
}
