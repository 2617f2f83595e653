/* See namespaces.h. Runs in the spawner. It reads nothing that the agent of a split run sends: each
 * connection goes, unread, to the other sandbox's init. */
#include "driver/ns/namespaces.h"

#include "driver/ns/covers.h"
#include "driver/ns/hints.h"
#include "driver/ns/inspector/callers.h"
#include "driver/ns/limits/limits.h"
#include "driver/ns/pause.h"
#include "driver/ns/ports/ports.h"
#include "driver/ns/ports/sockets.h"
#include "lib/io/events.h"

#include <sys/socket.h>

struct namespace_run {
    const struct driver_context *context;
    size_t count; /* up to the last that has been created; any that has not is zero */
    struct sandbox sandboxes[PLAN_SANDBOXES_MAX];
    struct ports ports[PLAN_SANDBOXES_MAX];
    const struct policy *rules[PLAN_SANDBOXES_MAX];
    struct event *jobs[PLAN_SANDBOXES_MAX];
    struct covers covers;
    struct limit_watch limits;
    struct hints hints;
    pid_t pauser;
};

static void *open_run(const struct driver_context *context)
{
    struct namespace_run *run = arena_alloc(context->arena, sizeof *run);
    run->context = context;
    run->limits = (struct limit_watch){context, .sandboxes = run->sandboxes};
    sandbox_prefork(&run->sandboxes[0]);
    return run;
}

static void on_job(evutil_socket_t listener, UNUSED short what, void *context)
{
    const struct sandbox *sandbox = context;
    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    best_effort(fd >= 0 && message_send(sandbox->channel, JOB_ATTACH, span_of(""), &fd, 1));
}

/* Any sandbox of the run may have one of these mounted, so all are made before the first. */
static int make_sockets(struct namespace_run *run, struct error *err)
{
    const struct driver_context *context = run->context;
    for (size_t i = 0; i < context->plan->sandboxes.len; i++) {
        const char *name = context->plan->sandboxes.items[i].job_socket;
        run->ports[i] = (struct ports){context, i, .sandbox = &run->sandboxes[i]};
        if (ports_listen_for_sockets(&run->ports[i], err) < 0) {
            return error_code(err);
        }
        int fd = name ? sockets_listen(context, name, SOCK_SEQPACKET, err) : 0;
        if (fd < 0) {
            return fd;
        }
        if (name) {
            run->jobs[i] =
                event_new(context->events, fd, EV_READ | EV_PERSIST, on_job, &run->sandboxes[i]);
        }
    }
    return 0;
}

/* A first job with no command gives init the folder and the variables of those that follow. */
static int stand_by(struct namespace_run *run, size_t index, struct error *err)
{
    const struct sandbox_plan *plan = &run->context->plan->sandboxes.items[index];
    const struct sandbox *sandbox = &run->sandboxes[index];
    struct job job = {.env = plan->env, plan->cwd, .streams = {-1, -1, -1}};
    if (sandbox->uncaptured < 0) {
        job_add_proxy_variables(run->context->arena, &job.env);
    }
    if (job_send(sandbox->channel, &job, err) < 0 || job_await(sandbox->channel, err) < 0) {
        return error_code(err);
    }
    best_effort(run->jobs[index] && event_add(run->jobs[index], NULL));
    return 0;
}

static int start_late(struct namespace_run *run, size_t index, struct error *err)
{
    best_effort(network_add_interface(run->sandboxes[index].network));
    covers_look_again(&run->covers);
    return ports_open(&run->ports[index], err) < 0 ? error_code(err)
                                                   : limits_add(&run->limits, index, err);
}

static int create(void *state, size_t index, int out_endpoints[ENDPOINT_COUNT],
                  struct api_started *out_started, struct error *err)
{
    struct namespace_run *run = state;
    const struct plan *whole = run->context->plan;
    struct sandbox_plan *plan = &whole->sandboxes.items[index];
    struct sandbox *sandbox = &run->sandboxes[index];
    struct sandbox_spec spec = {&plan->layout,
                                whole->landlock_abi,
                                .networked = true,
                                plan->restorable,
                                plan->no_unix_sockets,
                                &plan->policy,
                                plan->user,
                                .scratch_bytes = limits_scratch_share(whole, index)};
    if (run->rules[index]) {
        return error_set(err, -EINVAL, "a sandbox is created only once");
    }
    run->count = MAX(run->count, index + 1);
    run->rules[index] = &plan->policy;
    if ((index == 0 && make_sockets(run, err) < 0) || sandbox_start(&spec, sandbox, err) < 0 ||
        limits_confine_memory(&run->limits, index, err) < 0 ||
        ((plan->job_socket || plan->server) && stand_by(run, index, err) < 0) ||
        (plan->server && start_late(run, index, err) < 0)) {
        return error_code(err);
    }
    /* Only `ringfort run`, whose sandboxes have a home, has the options that hints name. Init is
     * still building the root, so nothing waits for this. */
    if (plan->home && index == plan_sandboxes_at_start(whole) - 1) {
        best_effort(sandbox->uncaptured == 0 && network_remember_refusals(sandbox->network));
        hints_start(&run->hints, &run->ports[index]);
    }
    out_endpoints[ENDPOINT_DNS] = sandbox->network[NETWORK_DNS];
    out_endpoints[ENDPOINT_LISTENER] = sandbox->network[NETWORK_LISTENER];
    out_endpoints[ENDPOINT_DROPPED] = sandbox->network[NETWORK_NETFILTER];
    out_endpoints[ENDPOINT_JOBS] = sandbox->channel;
    *out_started = (struct api_started){sandbox->uncaptured,
                                        sandbox->stands_in ? sandbox->stand_in.uid : (uid_t)-1};
    return 0;
}

static void add_interfaces(UNUSED evutil_socket_t fd, UNUSED short what, void *state)
{
    const struct namespace_run *run = state;
    for (size_t i = 0; i < plan_sandboxes_at_start(run->context->plan); i++) {
        best_effort(network_add_interface(run->sandboxes[i].network));
    }
}

static int start(void *state, struct error *err)
{
    struct namespace_run *run = state;
    /* Later than a short command ends, and sooner than a browser starts. */
    event_base_once(run->context->events, -1, EV_TIMEOUT, add_interfaces, run,
                    &(struct timeval){.tv_usec = WARM_UP_US});
    covers_watch(&run->covers, run->context, run->sandboxes);
    for (size_t i = 0; i < run->count; i++) {
        if (ports_open(&run->ports[i], err) < 0) {
            return error_code(err);
        }
    }
    return limits_open(&run->limits, err);
}

static void inspect(void *state, size_t index, int fd)
{
    struct namespace_run *run = state;
    callers_serve(&run->sandboxes[index], fd);
}

static void set_rules(void *state, size_t index, const struct policy *policy)
{
    struct namespace_run *run = state;
    best_effort(network_capture_more(run->sandboxes[index].network, run->rules[index], policy));
    run->rules[index] = policy;
}

static int publish(void *state, size_t index, struct port_link link, struct error *err)
{
    struct namespace_run *run = state;
    return ports_publish(&run->ports[index], link, err);
}

static struct port_links list_published(void *state, struct arena *arena)
{
    struct namespace_run *run = state;
    struct port_links links = {0};
    for (size_t i = 0; i < run->count; i++) {
        ports_list_published(&run->ports[i], arena, &links);
    }
    return links;
}

static struct strings withdraw(void *state, size_t index, const struct policy *bounds)
{
    struct namespace_run *run = state;
    struct strings origins = {0};
    ports_withdraw(&run->ports[index], bounds, &origins);
    return origins;
}

static void restore_mounts(void *state)
{
    struct namespace_run *run = state;
    for (size_t i = 0; i < run->count; i++) {
        sandbox_restore_mounts(&run->sandboxes[i], &run->context->plan->sandboxes.items[i].layout);
    }
}

static int open_folder(void *state, size_t index, const char *path)
{
    struct namespace_run *run = state;
    return sandbox_open_folder(&run->sandboxes[index], path);
}

static int pause_all(void *state)
{
    struct namespace_run *run = state;
    return pause_start(&run->pauser, run->sandboxes, run->count);
}

static void kill_all(void *state)
{
    struct namespace_run *run = state;
    pause_stop(&run->pauser); /* a traced process is not reaped until its tracer lets go */
    for (size_t i = run->count; i-- > 0;) {
        sandbox_kill(&run->sandboxes[i]);
    }
}

static bool finish(void *state, uint8_t marks)
{
    struct namespace_run *run = state;
    pause_stop(&run->pauser);
    /* Nothing may still be writing when the files are looked at. The first has seen to that. */
    for (size_t i = 1; i < run->count; i++) {
        sandbox_kill(&run->sandboxes[i]);
    }
    limits_close(&run->limits, marks);
    hints_finish(&run->hints, marks | run->limits.sibling_marks);
    covers_clear(&run->covers);
    for (size_t i = 0; i < run->count; i++) {
        ports_clear(&run->ports[i]);
    }
    return run->limits.stopped;
}

static void destroy(void *state)
{
    struct namespace_run *run = state;
    pause_stop(&run->pauser);
    for (size_t i = 0; i < PLAN_SANDBOXES_MAX; i++) {
        sandbox_clear(&run->sandboxes[i]);
    }
    cgroup_clear(&run->limits.cgroup);
}

const struct driver namespace_driver = {
    .name = PLAN_DRIVER_NAMESPACES,
    .open = open_run,
    .create = create,
    .start = start,
    .inspect = inspect,
    .set_rules = set_rules,
    .publish = publish,
    .list_published = list_published,
    .withdraw = withdraw,
    .restore_mounts = restore_mounts,
    .open_folder = open_folder,
    .pause = pause_all,
    .kill = kill_all,
    .finish = finish,
    .destroy = destroy,
};
