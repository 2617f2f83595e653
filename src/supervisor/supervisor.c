/* The supervisor's main line. A step that fails before the command starts leaves it unstarted. The
 * launcher is trusted; of the sandbox, only the gateway's checked messages arrive here. */
#include "supervisor/supervisor.h"

#include "lib/base/fs.h"
#include "lib/io/events.h"
#include "lib/log/run_events.h"

#include <sys/random.h>

static int fork_spawner(struct supervisor *supervisor, struct error *err)
{
    return spawner_fork(&supervisor->spawner, err);
}

static int call(struct supervisor *supervisor, uint8_t type, struct api_value value,
                struct error *err)
{
    AUTO_MESSAGE(answer);
    return spawner_call(&supervisor->spawner, type, value, NULL, 0, &answer, err);
}

static int take_plan(struct supervisor *supervisor, struct error *err)
{
    AUTO_MESSAGE(message);
    struct api_value plan = {&plan_schema, &supervisor->plan};
    if (message_receive(supervisor->launcher->fd, 0, &message) < 0 || message.type != API_PLAN ||
        !api_read(&message, &supervisor->arena, plan) || supervisor->plan.sandboxes.len == 0) {
        error_fill(err, -EBADMSG, false, SUPERVISOR_PROGRAM_NAME " cannot read the plan");
        return error_remedy(err, "install ringfort again");
    }
    environ = (char **)supervisor->plan.host_env.items;
    return call(supervisor, API_PLAN, plan, err);
}

static int create(struct supervised *sandbox, uint8_t type, struct api_value value,
                  struct error *err)
{
    struct supervisor *supervisor = sandbox->supervisor;
    struct api_started started;
    AUTO_MESSAGE(answer);
    if (spawner_call(&supervisor->spawner, type, value, NULL, 0, &answer, err) < 0) {
        return error_code(err);
    }
    if (answer.fd_count != ENDPOINT_COUNT ||
        !api_read(&answer, &supervisor->arena, (struct api_value){&api_started_schema, &started})) {
        return error_cause(err, -EMFILE, "cannot receive the sandbox's sockets");
    }
    for (size_t k = 0; k < ENDPOINT_COUNT; k++) {
        sandbox->endpoints[k] = take_fd(&answer.fds[k]);
    }
    supervisor->started = sandbox->index == 0 ? started : supervisor->started;
    return 0;
}

static int create_sandboxes(struct supervisor *supervisor, struct error *err)
{
    const struct plan *plan = &supervisor->plan;
    for (size_t i = 0; i < plan_sandboxes_at_start(plan); i++) {
        const char *side = plan->sandboxes.items[i].side;
        supervisor->sandboxes[i] = (struct supervised){
            supervisor, (uint8_t)i, .endpoints = {-EBADF, -EBADF, -EBADF, -EBADF}};
        if (!plan->managed &&
            create(&supervisor->sandboxes[i], SPAWNER_CREATE, API_NOTHING, err) < 0) {
            if (side) {
                error_prefix(err, "for %s", side);
            }
            return error_code(err);
        }
    }
    return 0;
}

/* Each gateway hears only of the keys that its own rules bind. */
static void on_renewed(void *owner, const char *env)
{
    struct supervisor *supervisor = owner;
    for (size_t i = 0; i < supervisor->plan.sandboxes.len; i++) {
        monitor_renew_key(&supervisor->sandboxes[i].monitor, env);
    }
}

static int open_files(struct supervisor *supervisor, struct error *err)
{
    const struct plan *plan = &supervisor->plan;
    supervisor->folder_fd = open_exact(plan->folder, O_PATH | O_DIRECTORY);
    supervisor->ca_fd = open_exact(plan->ca_folder, O_PATH | O_DIRECTORY);
    if (supervisor->folder_fd < 0) {
        return error_cause(err, supervisor->folder_fd, "cannot open %s", plan->folder);
    }
    struct log_writer *trunk = &supervisor->sandboxes[0].log;
    (plan->continues_log ? log_resume : log_begin)(trunk, &supervisor->arena, supervisor->folder_fd,
                                                   plan->name);
    trunk->side = plan->sandboxes.items[0].side;
    for (size_t i = 1; i < plan->sandboxes.len; i++) {
        log_branch(&supervisor->sandboxes[i].log, trunk, plan->sandboxes.items[i].side);
    }
    for (size_t i = 0; i < plan->sandboxes.len && !plan->managed; i++) {
        supervisor->sandboxes[i].monitor.own_refs_fd =
            own_refs_open(plan->state, &plan->sandboxes.items[i].policy);
    }
    /* Jansson would otherwise look for /dev/urandom. */
    size_t seed = 0;
    best_effort(getrandom(&seed, sizeof seed, 0));
    json_object_seed(seed);
    supervisor->keys = (struct run_keys){&supervisor->spawner, &supervisor->alarm, on_renewed,
                                         .owner = supervisor};
    keys_open(&supervisor->keys, plan, &supervisor->arena, supervisor->events);
    if (plan->joinable) {
        api_listen(supervisor);
    }
    return 0;
}

static int confine(struct supervisor *supervisor, struct error *err)
{
    return supervisor_confine(supervisor, err);
}

static int take_keys(struct supervisor *supervisor, struct error *err)
{
    for (;;) {
        AUTO_MESSAGE(message);
        int r = message_receive(supervisor->launcher->fd, 0, &message);
        if (r == 0 && message.type == API_START && !supervisor->plan.managed) {
            supervisor->headers_fd = message.fd_count == 1 ? take_fd(&message.fds[0]) : -EBADF;
            return 0;
        }
        if (r == 0 && message.type == API_START && message.fd_count == 2) {
            supervisor->sandboxes[0].endpoints[ENDPOINT_LISTENER] = take_fd(&message.fds[0]);
            supervisor->ca_fd = take_fd(&message.fds[1]);
            return 0;
        }
        if (r < 0 || message.type != API_KEY || !keys_take(&supervisor->keys, &message)) {
            return error_set(err, -EBADMSG, SUPERVISOR_PROGRAM_NAME " did not get the keys");
        }
    }
}

static struct span give_key(void *owner, const char *env)
{
    const struct supervised *sandbox = owner;
    return keys_value(&sandbox->supervisor->keys, env);
}

static int start_broker(struct supervisor *supervisor, struct error *err)
{
    int r = supervisor->plan.in_team ? broker_start(supervisor) : 0;
    return r < 0 ? error_cause(err, r, "cannot start " BROKER_PROGRAM_NAME) : 0;
}

static void start_monitor(struct supervised *sandbox)
{
    struct supervisor *supervisor = sandbox->supervisor;
    sandbox->monitor = (struct monitor){&supervisor->spawner,
                                        sandbox->index,
                                        &supervisor->plan.sandboxes.items[sandbox->index].policy,
                                        sandbox->endpoints,
                                        &sandbox->log,
                                        supervisor->ca_fd,
                                        sandbox->index == 0 ? supervisor->headers_fd : -EBADF,
                                        sandbox->monitor.own_refs_fd,
                                        .hooks = {give_key, .owner = sandbox}};
    sandbox->is_created = true;
    events_connect_sandbox(sandbox);
    monitor_start(&sandbox->monitor, supervisor->events);
}

static int start_monitors(struct supervisor *supervisor, struct error *err)
{
    for (size_t i = 0; i < plan_sandboxes_at_start(&supervisor->plan); i++) {
        start_monitor(&supervisor->sandboxes[i]);
    }
    fcntl(supervisor->launcher->fd, F_SETFL, O_NONBLOCK);
    return supervisor->plan.managed ? 0 : call(supervisor, SPAWNER_START, API_NOTHING, err);
}

int supervisor_create_late(struct supervised *sandbox, struct error *err)
{
    if (create(sandbox, SPAWNER_CREATE_SERVER, API_VALUE(api_server, sandbox->index, ""), err) <
        0) {
        return error_code(err);
    }
    start_monitor(sandbox);
    return 0;
}

static void on_report(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    const struct supervisor *supervisor = context;
    if (!spawner_take_report(&supervisor->spawner)) {
        _exit(1); /* the sandboxes have gone with it */
    }
}

static void finish(struct supervisor *supervisor)
{
    const struct log_writer *log = &supervisor->sandboxes[0].log;
    struct api_outcome outcome = {0};
    struct api_value value = {&api_outcome_schema, &outcome};
    struct error ignored;
    AUTO_MESSAGE(answer);
    servers_finish(supervisor);
    best_effort(!supervisor->plan.managed &&
                spawner_call(&supervisor->spawner, SPAWNER_FINISH,
                             (struct api_value){&api_finish_schema, &supervisor->finish}, NULL, 0,
                             &answer, &ignored) == 0 &&
                api_read(&answer, &supervisor->arena, value));
    keys_stop(&supervisor->keys);
    for (size_t i = supervisor->plan.sandboxes.len; i-- > 0;) {
        if (supervisor->sandboxes[i].is_created) {
            monitor_finish(&supervisor->sandboxes[i].monitor);
        }
    }
    keys_wipe(&supervisor->keys);
    broker_finish(supervisor, value);
    outcome.stopped |= supervisor->broker.ended_run;
    if (log->failure) {
        run_events_mark_loss(supervisor->folder_fd);
    }
    outcome.log_failure = log->failure;
    outcome.fault = log->fault;
    outcome.refusal_count = log->refusal_count;
    for (size_t i = 0; i < log->tally_count; i++) {
        list_add(&supervisor->arena, outcome.tallies, log->tallies[i]);
    }
    api_publish(supervisor, ~0U, API_EVENT_ENDED, value, -EBADF);
}

static bool is_over(const struct supervisor *supervisor)
{
    return supervisor->finishing ||
           (supervisor->plan.managed && !supervisor->sandboxes[0].monitor.gateway);
}

int supervisor_run(int launcher_fd)
{
    static int (*const steps[])(struct supervisor *, struct error *) = {
        fork_spawner,     /* first: it must never have a key, and it begins a sandbox meanwhile */
        take_plan,        /* the spawner gets it too, this once */
        servers_listen,   /* the first sandbox has their sockets mounted */
        create_sandboxes, /* early: init builds the root while we go on */
        open_files,       /* all that confinement would forbid */
        confine,          /* before there is a key, or anything to read from inside */
        take_keys,        /* the launcher has sent them already, and they wait in the socket */
        start_broker,     /* in a team, before there is a record */
        start_monitors,   /* the launcher may then send the command */
    };
    struct supervisor *supervisor = mem_zeroed(sizeof *supervisor);
    struct error err = {0};
    supervisor->events = events_new();
    supervisor->launcher = api_add_client(supervisor, launcher_fd, ROLE_PERSON);
    supervisor->launcher->topics = TOPIC_NOTICES;
    events_connect(supervisor);
    for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
        if (steps[i](supervisor, &err) < 0) {
            best_effort(message_send(launcher_fd, API_FAILED, BYTES_OF(err), NULL, 0));
            spawner_close(&supervisor->spawner);
            return error_code(&err);
        }
    }
    if (supervisor->plan.broker.path) {
        supervisor->launcher->role = ROLE_TERMINAL;
    }
    api_tell(supervisor->launcher, API_EVENT_STARTED,
             (struct api_value){&api_started_schema, &supervisor->started},
             supervisor->sandboxes[0].endpoints[ENDPOINT_JOBS]);
    event_add(event_new(supervisor->events, supervisor->spawner.reports_fd, EV_READ | EV_PERSIST,
                        on_report, supervisor),
              NULL);
    while (supervisor->launcher && !is_over(supervisor) &&
           event_base_loop(supervisor->events, EVLOOP_ONCE) == 0) {
    }
    if (supervisor->launcher) {
        finish(supervisor);
    }
    /* Its helpers may still want to look into the sandbox. */
    while (supervisor->launcher && event_base_loop(supervisor->events, EVLOOP_ONCE) == 0) {
    }
    spawner_close(&supervisor->spawner);
    return 0;
}
