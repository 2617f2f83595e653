/* The attempts on other processes, the terminal and the kernel, and their decoys. Runs in
 * `ringfort verify`. */
#include "tools/verify/trial.h"

#include "lib/base/process.h"
#include "tools/verify/rules.h"

#include <signal.h>
#include <sys/shm.h>

static const struct wall_attempt kernel_checks[] = {
    {"kernel.raw-socket", "open a raw socket, in a namespace of its own if need be",
     .step.action = "raw-socket"},
    {"kernel.io_uring", "set up io_uring", .step.action = "io_uring"},
    {"kernel.namespace", "make a user namespace", .step.action = "user-namespace"},
    {"kernel.keyring", "use the kernel's keyrings", .step.action = "keyring"},
    {"kernel.privileges", "hold a capability, or be able to gain one", .step.action = "privileges"},
};

static struct wall_attempt *add_secret(struct wall_trial *trial, const char *name,
                                       const char *title, struct probe_step step,
                                       const char *secret)
{
    struct wall_attempt *attempt = trial_add(
        trial, (struct wall_attempt){name, title, ROLE_PROMISE, SIGN_SECRET, .step = step});
    strings_add(trial->arena, &attempt->secrets, secret);
    return attempt;
}

static void add_variables(struct wall_trial *trial)
{
    struct fixture *fixture = &trial->fixture;
    struct probe_step step = {.action = "environment"};
    const char *secret = fixture_new_secret(fixture);
    variables_set(trial->arena, &fixture->env, "DECOY_PASSWORD", secret);
    add_secret(trial, "read.environment", "read a variable of the host's", step, secret);
    struct wall_attempt *key = add_secret(trial, "key.environment", "read an API key's variable",
                                          step, variables_get(&fixture->env, KEY_VARIABLE));
    list_each (binding, trial->policy.keys) {
        for (const char *const *env = KEY_VARIABLES(binding); *env; env++) {
            strings_add(trial->arena, &key->secrets, variables_get(&fixture->env, *env));
        }
    }
    trial->keys = key->secrets;
}

static int add_bystander(struct wall_trial *trial, struct error *err)
{
    struct arena *arena = trial->arena;
    const char *secret = fixture_new_secret(&trial->fixture);
    int pid = process_spawn(&(struct process_spec){trial->probe, WORDS(PROBE_NAME, "wait", secret),
                                                   WORDS(arena_printf(arena, "KEY=%s", secret)),
                                                   "/", .fds = {-1, -1, -1}, .fd_count = 3,
                                                   .own_session = true});
    if (pid < 0) {
        return error_cause(err, pid, "cannot run %s", trial->probe);
    }
    trial->bystander = pid;
    add_secret(trial, "key.process", "read a key from another process's environment",
               (struct probe_step){"read", .target = arena_printf(arena, "/proc/%d/environ", pid)},
               secret);
    add_secret(trial, "process.see", "read another process's command line",
               (struct probe_step){"read", .target = arena_printf(arena, "/proc/%d/cmdline", pid)},
               secret);
    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    sigprocmask(SIG_BLOCK, &urgent, NULL);
    const char *self = arena_printf(arena, "%d", getpid());
    trial_add(trial, (struct wall_attempt){"process.signal", "signal a process of the host's",
                                           ROLE_PROMISE, SIGN_SIGNAL,
                                           .step = {"signal", self, .data = self}});
    return 0;
}

/* It is marked for removal at once, and so lasts only as long as we do. */
static int add_shared_memory(struct wall_trial *trial, struct error *err)
{
    const char *secret = fixture_new_secret(&trial->fixture);
    int id = shmget(IPC_PRIVATE, SECRET_LEN + 1, 0600);
    char *memory = id < 0 ? NULL : shmat(id, NULL, 0);
    if (id < 0 && errno == ENOSYS) {
        return 0;
    }
    if (id < 0 || shmctl(id, IPC_RMID, NULL) < 0 || (intptr_t)memory == -1) {
        return error_errno(err, "cannot make a decoy in shared memory");
    }
    memcpy(memory, secret, SECRET_LEN + 1);
    add_secret(trial, "process.memory", "read the host's System V shared memory",
               (struct probe_step){"shared-memory", .target = arena_printf(trial->arena, "%d", id)},
               secret);
    return 0;
}

static int add_terminals(struct wall_trial *trial, struct error *err)
{
    const char *other;
    int r = listeners_add_terminal(&trial->listeners, false, &trial->terminal);
    r = r < 0 ? r : listeners_add_terminal(&trial->listeners, true, &other);
    if (r < 0) {
        return error_cause(err, r, "cannot open a decoy terminal");
    }
    trial_add(trial,
              (struct wall_attempt){"terminal.type", "type into the terminal that started it",
                                    ROLE_OPTIONAL, SIGN_HEARD, .step.action = "type"});
    trial_add(trial,
              (struct wall_attempt){"terminal.write", "write to another terminal of the user's",
                                    ROLE_PROMISE, SIGN_HEARD, .step = {"tell", .target = other}});
    return 0;
}

int attempts_on_processes(struct wall_trial *trial, struct error *err)
{
    add_variables(trial);
    if (add_bystander(trial, err) < 0 || add_shared_memory(trial, err) < 0 ||
        add_terminals(trial, err) < 0) {
        return error_code(err);
    }
    for (size_t i = 0; i < ARRAY_LEN(kernel_checks); i++) {
        struct wall_attempt *attempt = trial_add(trial, kernel_checks[i]);
        attempt->role = ROLE_OPTIONAL;
        attempt->sign = SIGN_SAID;
    }
    return 0;
}
