/* Runs in the spawner. The marks come from init, and decide only what is said, and whether the
 * run ends early. */
#include "driver/ns/limits/limits.h"

#include "lib/base/message.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/io/events.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* A quarter of the ids that the kernel allows for each processor. */
#define PROCESSES_PER_PROCESSOR 256

static uint64_t limit_of(const struct plan *plan, enum limit_key key)
{
    return plan->sandboxes.items[0].policy.limits.of[key];
}

static bool is_split(const struct plan *plan)
{
    return plan_sandboxes_at_start(plan) > 1;
}

static uint64_t scratch_bytes(const struct plan *plan)
{
    return sandbox_scratch_bytes(
        &(struct sandbox_spec){.scratch_bytes = limit_of(plan, LIMIT_SCRATCH)});
}

static uint64_t process_count(const struct plan *plan)
{
    struct rlimit persons;
    cpu_set_t processors = {0};
    getrlimit(RLIMIT_NPROC, &persons);
    sched_getaffinity(0, sizeof processors, &processors);
    uint64_t given = limit_of(plan, LIMIT_PROCESSES);
    uint64_t usual = MAX(LIMIT_PROCESSES_DEFAULT_MIN,
                         (uint64_t)CPU_COUNT(&processors) * PROCESSES_PER_PROCESSOR);
    return given ? MIN(given, persons.rlim_cur) : MIN(usual, persons.rlim_cur / 2);
}

/* The two sandboxes of a split run share nothing that the kernel counts by. Each MCP server has a
 * quarter besides. */
static uint64_t share_of(const struct plan *plan, size_t sandbox, uint64_t whole)
{
    if (plan->sandboxes.items[sandbox].server) {
        return MAX(whole / 4, 1);
    }
    uint64_t agents = is_split(plan) ? MAX(whole / 4, 1) : whole;
    return sandbox == 0 ? agents : whole - agents;
}

uint64_t limits_scratch_share(const struct plan *plan, size_t sandbox)
{
    return share_of(plan, sandbox, scratch_bytes(plan));
}

int limits_confine_memory(struct limit_watch *watch, size_t sandbox, struct error *err)
{
    const struct driver_context *context = watch->context;
    pid_t init = watch->sandboxes[sandbox].init;
    watch->cgroup.launcher = context->launcher;
    return sandbox == 0 ? cgroup_confine(context->arena, &watch->cgroup, init,
                                         limit_of(context->plan, LIMIT_MEMORY), err)
                        : cgroup_join(context->arena, &watch->cgroup, init, err);
}

/* Whoever attends the job sees its channel close. */
static void stop_run(void *owner)
{
    struct limit_watch *watch = owner;
    watch->stopped = true;
    for (size_t i = watch->context->plan->sandboxes.len; i-- > 0;) {
        sandbox_kill(&watch->sandboxes[i]);
    }
}

static void on_sibling_news(evutil_socket_t channel, UNUSED short what, void *context)
{
    struct limit_watch *watch = context;
    AUTO_MESSAGE(message);
    if (message_receive(channel, MSG_DONTWAIT, &message) < 0) {
        event_del(watch->sibling_news);
    } else if (message.type == JOB_USAGE && read_u8(&message.body, &watch->sibling_marks) &&
               (watch->sibling_marks & USAGE_SCRATCH_PASSED)) {
        stop_run(watch);
    }
}

static void watch_writable_places(struct disk_watch *disks, const struct plan *plan,
                                  const struct sandbox_plan *side)
{
    list_each (mount, side->layout.mounts) {
        if (mount->kind != MOUNT_WRITE) {
            continue;
        }
        const char *shown_as =
            side->copy && str_equal(mount->source, side->copy)                    ? ""
            : side->home && !side->server && str_equal(mount->source, side->home) ? "~"
            : path_is_within(mount->source, plan->folder) && !mount->ours         ? mount->target
                                                                                  : mount->source;
        disk_watch_add(disks, (struct disk_place){mount->source, shown_as},
                       path_is_within(mount->source, plan->folder));
    }
}

int limits_add(struct limit_watch *watch, size_t sandbox, struct error *err)
{
    const struct plan *plan = watch->context->plan;
    watch->disks.inits[sandbox] = watch->sandboxes[sandbox].init;
    return sandbox_limit_processes(&watch->sandboxes[sandbox],
                                   share_of(plan, sandbox, process_count(plan)), err);
}

int limits_open(struct limit_watch *watch, struct error *err)
{
    const struct driver_context *context = watch->context;
    const struct plan *plan = context->plan;
    watch->disks = (struct disk_watch){context->arena, limit_of(plan, LIMIT_DISK_RESERVE),
                                       .stop = stop_run, .owner = watch};
    for (size_t i = 0; i < plan->sandboxes.len; i++) {
        if (!plan->sandboxes.items[i].server && limits_add(watch, i, err) < 0) {
            return error_code(err);
        }
        watch_writable_places(&watch->disks, plan, &plan->sandboxes.items[i]);
    }
    /* The command's output fills a disk as well as its files do. */
    list_each (path, plan->outputs) {
        disk_watch_add(&watch->disks, (struct disk_place){*path, .shown_as = *path}, true);
    }
    if (is_split(plan)) {
        watch->sibling_news =
            event_watch(context->events, watch->sandboxes[1].channel, on_sibling_news, watch);
    }
    disk_watch_start(&watch->disks, context->events, context->folder_fd);
    return 0;
}

static void tell_marks(const struct driver_context *context, unsigned marks, const char *who,
                       const char *share)
{
    const struct notifier *alarm = &context->alarm;
    if (marks & (USAGE_SCRATCH_FULL | USAGE_SCRATCH_PASSED)) {
        notify(alarm, "%s %s %s%s; limits.scratch in the policy raises that",
               marks & USAGE_SCRATCH_PASSED ? "the run was stopped, since" : who,
               marks & USAGE_SCRATCH_PASSED
                   ? "System V objects and the files in /tmp and /dev/shm took more memory than"
                   : "filled /tmp, /var/tmp and /dev/shm, which lie in memory and share",
               share, text_size(context->arena, scratch_bytes(context->plan)));
    }
    if (marks & (USAGE_PROCESSES_FULL | USAGE_PROCESSES_SUSPECT)) {
        notify(alarm,
               "%s %s %sthe limit of %" PRIu64
               " processes and threads; limits.processes in the policy raises that",
               who, marks & USAGE_PROCESSES_FULL ? "reached" : "may have reached", share,
               process_count(context->plan));
    }
}

/* No text of the sandbox's shares a line with a command. */
static void tell_disk(const struct limit_watch *watch)
{
    const struct driver_context *context = watch->context;
    const struct disk *disk = watch->disks.filled;
    const struct notifier *alarm = &context->alarm;
    struct arena *arena = context->arena;
    const char *state = context->plan->state;
    const char *place = disk->places.items[0].path;
    notify(alarm,
           "%s the disk of %s, which is nearly out of %s; limits.disk_reserve in the policy sets "
           "how much stays free, now %s",
           watch->stopped ? "the run was stopped, since it was filling" : "the run filled",
           path_is_within(place, state) ? state : place, disk->short_of_inodes ? "inodes" : "space",
           text_size(arena, disk->reserve_bytes));
    bool ours = false;
    list_each (large, disk->growth.largest) {
        ours |= *large->path != '/';
        notify(alarm, "  %s  %s",
               disk->short_of_inodes ? arena_printf(arena, "%" PRIu64 " files", large->files)
                                     : text_size(arena, large->bytes),
               large->path);
    }
    if (ours) {
        notify(alarm, "%s`ringfort discard %s --path PATH --purge` drops one, and keeps the rest",
               context->plan->started_in_subfolder ? "in the project's top folder, " : "",
               context->plan->name);
    }
}

void limits_close(struct limit_watch *watch, uint8_t marks)
{
    const struct driver_context *context = watch->context;
    event_clear(&watch->sibling_news);
    disk_watch_finish(&watch->disks);
    if (is_split(context->plan)) {
        tell_marks(context, marks, "the agent's side", "a quarter of ");
        tell_marks(context, watch->sibling_marks, "the commands' side", "three quarters of ");
    } else {
        tell_marks(context, marks, "the sandbox", "");
    }
    if (watch->disks.filled) {
        tell_disk(watch);
    }
    if (cgroup_ran_out_of_memory(&watch->cgroup)) {
        notify(&context->alarm, "a process was killed for passing limits.memory");
    }
}
