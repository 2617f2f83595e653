/* Makes the sandbox's cgroup. Runs in the spawner; the sandbox has no cgroup file system. */
#include "driver/ns/limits/cgroup.h"

#include "lib/base/descendants.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"

#include <inttypes.h>
#include <signal.h>

#define MOUNT_POINT "/sys/fs/cgroup"
#define PREFIX "ringfort-"
#define SUPERVISOR_LEAF "ringfort-supervisor"
#define LEAF_WAIT_MS 2000

struct limit {
    const char *controller;
    const char *file; /* under v2, then under v1 */
    const char *v1_file;
    uint64_t value;
};

static int put(struct arena *arena, const char *folder, const char *name, const char *text)
{
    AUTO_CLOSE int fd = sys_result(open(path_join(arena, folder, name), O_WRONLY | O_CLOEXEC));
    return fd < 0 ? fd : write_all(fd, span_of(text));
}

static bool first_number(struct arena *arena, const char *folder, const char *name,
                         uint64_t *out_value)
{
    AUTO_BUF struct buf text = {0};
    best_effort(read_file(path_join(arena, folder, name), 64 * MIB, &text));
    struct reader in = reader_of(buf_span(&text));
    return span_to_u64(read_while(&in, is_digit), INT64_MAX, out_value);
}

/* From /proc/self/cgroup, whose lines are "ID:CONTROLLERS:PATH". v2's has no controllers. */
static const char *own_folder(struct arena *arena, const char *controller)
{
    AUTO_BUF struct buf text = {0};
    best_effort(read_file("/proc/self/cgroup", 64 * KIB, &text));
    struct reader lines = reader_of(buf_span(&text));
    for (struct span line; read_piece(&lines, '\n', &line);) {
        struct reader in = reader_of(line);
        struct span id;
        struct span field;
        if (read_until(&in, ':', &id) && read_until(&in, ':', &field) &&
            span_is(field, controller)) {
            return path_clean(
                arena, "/",
                arena_printf(arena, MOUNT_POINT "/%s/%.*s", controller, SPAN_ARGS(in.rest)));
        }
    }
    return NULL;
}

/* A killed spawner leaves its own behind, empty, and may have had our pid. */
static void remove_stale(struct arena *arena, const char *parent)
{
    struct dir_listing listing = {0};
    AUTO_CLOSE int fd = open_exact(parent, O_RDONLY | O_DIRECTORY);
    best_effort(fd < 0 || dir_read(arena, fd, &listing));
    list_each (entry, listing) {
        struct reader in = reader_of(span_of(entry->name));
        uint64_t pid;
        if (read_literal(&in, PREFIX) && span_to_u64(in.rest, INT32_MAX, &pid) &&
            ((pid_t)pid == getpid() || sys_result(kill((pid_t)pid, 0)) == -ESRCH)) {
            unlinkat(fd, entry->name, AT_REMOVEDIR);
        }
    }
}

static int set_limit(struct arena *arena, struct cgroup *cgroup, const char *parent,
                     const char *folder, const struct limit *limit, bool v1)
{
    const char *value = arena_printf(arena, "%" PRIu64, limit->value);
    if (!v1) {
        best_effort(put(arena, parent, "cgroup.subtree_control",
                        arena_printf(arena, "+%s", limit->controller)));
    }
    int r = put(arena, folder, v1 ? limit->v1_file : limit->file, value);
    if (r == 0 && str_equal(limit->controller, "memory")) {
        /* Swap would stretch the limit. Without swap accounting these files are absent. */
        best_effort(v1 ? put(arena, folder, "memory.memsw.limit_in_bytes", value)
                       : put(arena, folder, "memory.swap.max", "0"));
        cgroup->memory_events =
            path_join(arena, folder, v1 ? "memory.oom_control" : "memory.events");
    }
    return r;
}

static int enter_new(struct arena *arena, struct cgroup *cgroup, const char *parent, pid_t pid,
                     const struct limit *limits, size_t count, bool v1)
{
    const char *folder = arena_printf(arena, "%s/" PREFIX "%d", parent, getpid());
    remove_stale(arena, parent);
    if (mkdir(folder, 0755) < 0) {
        return errno_code();
    }
    int r = 0;
    for (size_t i = 0; r == 0 && i < count; i++) {
        r = limits[i].value ? set_limit(arena, cgroup, parent, folder, &limits[i], v1) : 0;
    }
    r = r < 0 ? r : put(arena, folder, "cgroup.procs", arena_printf(arena, "%d", pid));
    if (r < 0) {
        rmdir(folder);
        return r;
    }
    cgroup->folder = folder;
    return 0;
}

/* Under v2, only the root may hold both processes and limited children. The kernel would accept
 * "+pids" in another, but turn it into a threaded cgroup, of no more use to its owner. */
static bool is_occupied(struct arena *arena, const char *folder)
{
    uint64_t member;
    bool is_root = access(path_join(arena, folder, "cgroup.type"), F_OK) < 0;
    return !is_root && first_number(arena, folder, "cgroup.procs", &member);
}

static int enter_child_of(struct arena *arena, struct cgroup *cgroup, const char *parent, pid_t pid,
                          const struct limit *limits, size_t count)
{
    return is_occupied(arena, parent) ? -EBUSY
                                      : enter_new(arena, cgroup, parent, pid, limits, count, false);
}

/* One that is left behind shows when the limit cannot be set. */
static void move_run(struct arena *arena, const struct cgroup *cgroup, const char *folder)
{
    AUTO_CLOSE int proc_fd = open_exact("/proc", O_PATH | O_DIRECTORY);
    struct pids pids = descendants_of(arena, proc_fd, cgroup->launcher);
    list_add(arena, pids, getpid());
    list_each (pid, pids) {
        best_effort(put(arena, folder, "cgroup.procs", arena_printf(arena, "%d", *pid)));
    }
}

/* For a service or a container that was delegated just the cgroup that we are in. */
static int vacate(struct arena *arena, struct cgroup *cgroup, const char *own)
{
    const char *leaf = path_join(arena, own, SUPERVISOR_LEAF);
    if (mkdir(leaf, 0755) < 0) {
        return errno_code();
    }
    cgroup->vacated = own;
    move_run(arena, cgroup, leaf);
    return 0;
}

/* Ours is made in the nearest cgroup above that is delegated. It takes over the limits of those
 * that it thereby leaves, or a project's policy could lift them just by naming one of its own. */
static int confine_v2(struct arena *arena, struct cgroup *cgroup, pid_t pid,
                      const struct limit *wanted, size_t count)
{
    const char *own = own_folder(arena, "");
    struct limit *limits =
        memcpy(arena_alloc(arena, count * sizeof *limits), wanted, count * sizeof *limits);
    for (const char *at = own; at && path_is_within(at, MOUNT_POINT); at = path_parent(arena, at)) {
        if (enter_child_of(arena, cgroup, at, pid, limits, count) == 0) {
            return 0;
        }
        for (size_t i = 0; i < count; i++) {
            uint64_t value;
            if (first_number(arena, at, limits[i].file, &value) &&
                (!limits[i].value || value < limits[i].value)) {
                limits[i].value = value;
            }
        }
    }
    /* Never the root: cgroup_clear would turn its controllers off for the whole machine. */
    bool can_vacate = own && path_is_within(own, MOUNT_POINT) && is_occupied(arena, own);
    int r = can_vacate ? vacate(arena, cgroup, own) : -ENOENT;
    return r < 0 ? r : enter_child_of(arena, cgroup, own, pid, wanted, count);
}

int cgroup_confine(struct arena *arena, struct cgroup *cgroup, pid_t pid, uint64_t memory_bytes,
                   struct error *err)
{
    const struct limit limits[] = {
        {"memory", "memory.max", "memory.limit_in_bytes", memory_bytes},
        {"pids", "pids.max", "pids.max", 0}, /* only ever the caller's own, taken over */
    };
    int r = 0;
    if (!memory_bytes) {
        return 0;
    }
    if (access(MOUNT_POINT "/cgroup.controllers", F_OK) == 0) {
        r = confine_v2(arena, cgroup, pid, limits, ARRAY_LEN(limits));
    } else {
        const char *parent = own_folder(arena, "memory");
        r = parent ? enter_new(arena, cgroup, parent, pid, limits, 1, true) : -ENOENT;
    }
    if (r < 0) {
        error_fill(err, r, true, "cannot keep limits.memory, since no cgroup is delegated to you");
        return error_remedy(err,
                            "start it as `systemd-run --user --scope ringfort run ...`, or remove "
                            "that key from the policy");
    }
    return 0;
}

int cgroup_join(struct arena *arena, const struct cgroup *cgroup, pid_t pid, struct error *err)
{
    int r = cgroup->folder
                ? put(arena, cgroup->folder, "cgroup.procs", arena_printf(arena, "%d", pid))
                : 0;
    return r < 0 ? error_cause(err, r, "cannot keep limits.memory in %s", cgroup->folder) : 0;
}

bool cgroup_ran_out_of_memory(const struct cgroup *cgroup)
{
    AUTO_BUF struct buf text = {0};
    return cgroup->memory_events && read_file(cgroup->memory_events, 64 * KIB, &text) == 0 &&
           strstr(buf_string(&text), "oom_kill ") && !strstr(buf_string(&text), "oom_kill 0");
}

void cgroup_clear(struct cgroup *cgroup)
{
    if (cgroup->folder) {
        rmdir(cgroup->folder);
    }
    if (cgroup->vacated) {
        AUTO_ARENA struct arena arena = {0};
        best_effort(put(&arena, cgroup->vacated, "cgroup.subtree_control", "-memory -pids"));
        move_run(&arena, cgroup, cgroup->vacated);
        /* A process that is exiting cannot be moved, and keeps the leaf busy until it has gone. */
        const char *leaf = path_join(&arena, cgroup->vacated, SUPERVISOR_LEAF);
        for (int ms = 0; sys_result(rmdir(leaf)) == -EBUSY && ms < LEAF_WAIT_MS; ms++) {
            usleep(1000);
        }
    }
    *cgroup = (struct cgroup){0};
}
