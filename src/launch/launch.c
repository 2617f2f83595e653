/* See launch.h. Runs in the command that the person started, and in ringfort-login. */
#include "launch/launch.h"

#include "launch/holder/holder.h"
#include "launch/paste/paste.h"
#include "lib/base/path.h"
#include "lib/base/process.h"
#include "lib/io/events.h"
#include "lib/secret/secret.h"

#include <signal.h>
#include <sys/socket.h>

static int spawn_supervisor(struct launch *launch, const struct places *places)
{
    int ends[2];
    int r = message_pair(ends);
    if (r < 0) {
        return r;
    }
    /* Ours may still hold keys. This one is needed before the plan is there. */
    const char *cap = getenv("RINGFORT_LANDLOCK_ABI");
    r = process_spawn(&(struct process_spec){
        path_join(launch->arena, path_parent(launch->arena, places->gateway),
                  SUPERVISOR_PROGRAM_NAME),
        WORDS(SUPERVISOR_PROGRAM_NAME),
        WORDS(cap ? arena_printf(launch->arena, "RINGFORT_LANDLOCK_ABI=%s", cap) : NULL),
        "/",
        {-EBADF, -EBADF, -EBADF, [SUPERVISOR_FD_LAUNCHER] = ends[1]},
        SUPERVISOR_FD_LAUNCHER + 1,
        .own_session = true});
    close(ends[1]);
    if (r < 0) {
        close(ends[0]);
        return r;
    }
    launch->supervisor = r;
    launch->api_fd = ends[0];
    launch->jobs_fd = -EBADF;
    return 0;
}

void launch_prefork(struct launch *launch, const struct places *places)
{
    best_effort(spawn_supervisor(launch, places));
}

static void take_notice(const struct launch *launch, struct message *message)
{
    AUTO_ARENA struct arena arena = {0};
    struct api_notice notice;
    if (api_read(message, &arena, (struct api_value){&api_notice_schema, &notice})) {
        const struct notifier *notifier = notice.alarm ? launch->alarm : launch->notifier;
        notify(notifier, "%s", notice.text);
        if (launch->holder) {
            holder_show_messages(launch->holder);
        }
        /* The terminal may be raw, and then a line's end does not bring the cursor back. */
        if (launch->terminal && notifier->progress) {
            notifier->progress(notifier->context, NULL);
        }
    }
}

/* Waits for one event, and returns its type. */
static int take_event(struct launch *launch, struct error *err)
{
    AUTO_MESSAGE(message);
    if (message_receive(launch->api_fd, 0, &message) < 0) {
        launch->ended = true;
        return error_set(err, -EPIPE, "the run's supervisor has ended");
    }
    if (message.type == API_FAILED) {
        return api_read_failure(&message.body, err);
    }
    if (message.type == API_EVENT_NOTICE) {
        take_notice(launch, &message);
    } else if (message.type == API_EVENT_STARTED) {
        if (!api_read(&message, launch->arena,
                      (struct api_value){&api_started_schema, &launch->started})) {
            return error_cause(err, -EMFILE, "cannot receive the sandbox's channel");
        }
        launch->jobs_fd = message.fd_count == 1 ? take_fd(&message.fds[0]) : -EBADF;
    } else if (message.type == API_EVENT_ENDED) {
        launch->ended = true;
        best_effort(api_read(&message, launch->arena,
                             (struct api_value){&api_outcome_schema, &launch->outcome}));
    } else if (launch->on_event) {
        launch->on_event(launch->owner, &message);
    }
    return message.type;
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct launch *launch = context;
    struct error ignored;
    if (take_event(launch, &ignored) < 0) {
        event_del(launch->readable);
    }
}

int launch_send_key(const struct launch *launch, size_t index, struct span value)
{
    uint32_t place = htobe32((uint32_t)index);
    AUTO_SECRET struct secret body = secret_new(sizeof place + value.len);
    best_effort(secret_add(&body, BYTES_OF(place)) && secret_add(&body, value));
    return message_send(launch->api_fd, API_KEY, secret_span(&body), NULL, 0);
}

/* If the supervisor has gone, its reason is waiting on the connection. */
static void send_plan(const struct launch *launch, const struct plan *plan,
                      const struct launch_keys *keys)
{
    struct plan sent = *plan;
    memset(&sent.sandboxes, 0, sizeof sent.sandboxes);
    list_each (sandbox, plan->sandboxes) {
        struct sandbox_plan unseeded = *sandbox;
        unseeded.seeds = (struct seeds){0}; /* they can be many, and are not the supervisor's */
        list_add(launch->arena, sent.sandboxes, unseeded);
    }
    int r = api_send(launch->api_fd, API_PLAN, (struct api_value){&plan_schema, &sent}, -EBADF);
    for (size_t i = 0; r == 0 && i < keys->values.len; i++) {
        r = launch_send_key(launch, i, keys->values.items[i]);
    }
    r = r < 0 ? r
              : message_send(launch->api_fd, API_START, span_of(""),
                             plan->managed ? keys->managed_fds : &keys->headers_fd,
                             plan->managed ? 2 : keys->headers_fd > 0);
    r = r < 0 || !launch->topics ? r
                                 : api_send(launch->api_fd, API_SUBSCRIBE,
                                            API_VALUE(api_subscription, launch->topics), -EBADF);
    best_effort(r < 0 && shutdown(launch->api_fd, SHUT_WR));
}

int launch_start(struct launch *launch, const struct places *places, const struct plan *plan,
                 const struct launch_keys *keys, struct error *err)
{
    int r = launch->supervisor ? 0 : spawn_supervisor(launch, places);
    if (r < 0) {
        error_fill(err, r, true, "cannot start " SUPERVISOR_PROGRAM_NAME);
        return error_remedy(err, "install ringfort again");
    }
    send_plan(launch, plan, keys);
    launch->events = launch->shared_events ? launch->shared_events : events_new();
    if (!launch->events) {
        return error_errno(err, "cannot start the event loop");
    }
    while (r >= 0 && r != API_EVENT_STARTED) {
        r = take_event(launch, err);
    }
    if (r < 0) {
        return r;
    }
    const struct sandbox_plan *first = &plan->sandboxes.items[0];
    launch->job = (struct job){first->argv, .cwd = first->cwd};
    strings_extend(launch->arena, &launch->job.env, first->env.items);
    if (launch->started.uncaptured < 0) {
        job_add_proxy_variables(launch->arena, &launch->job.env);
    }
    launch->readable =
        event_new(launch->events, launch->api_fd, EV_READ | EV_PERSIST, on_readable, launch);
    event_add(launch->readable, NULL);
    return 0;
}

static void finish(struct launch *launch)
{
    struct error ignored;
    best_effort(
        api_send(launch->api_fd, API_FINISH, API_VALUE(api_finish, launch->result.marks), -EBADF));
    while (!launch->ended) {
        take_event(launch, &ignored);
    }
}

void launch_finish(struct launch *launch)
{
    if (launch->readable && !launch->ended) {
        best_effort(api_send(launch->api_fd, API_KILL, API_NOTHING, -EBADF));
        finish(launch);
    }
}

static void on_helper_gone(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    const struct launch *launch = context;
    best_effort(api_send(launch->api_fd, API_KILL, API_NOTHING, -EBADF));
}

int launch_attach(struct launch *launch, struct error *err)
{
    struct event *gone = NULL;
    if (launch->lifeline_fd > 0) {
        gone = event_new(launch->events, launch->lifeline_fd, EV_READ, on_helper_gone, launch);
        event_add(gone, NULL);
    }
    /* Once confined, we could not find out why the machine refuses the walls. */
    int r = job_await_walls(launch->jobs_fd, err);
    if (r == 0 && launch->holder) {
        r = holder_run(launch->holder,
                       &(struct holder_job){launch->events, launch->jobs_fd, &launch->job,
                                            launch->started.owner, launch->readable_folders,
                                            launch->paste, launch->api_fd},
                       &launch->result, err);
    } else if (r == 0) {
        r = console_run(launch->events, launch->jobs_fd, &launch->job, launch->started.owner,
                        launch->readable_folders, launch->paste, &launch->terminal, &launch->result,
                        err);
    }
    event_clear(&gone);
    (r < 0 ? launch_finish : finish)(launch);
    if (launch->outcome.stopped && r == -EPIPE) {
        launch->result.status = 128 + SIGKILL;
        r = 0;
    }
    if (launch->paste) {
        paste_finish(launch->paste, launch->notifier);
    }
    if (launch->result.asked_for_clipboard) {
        notify(launch->notifier, "the sandbox tried to read your clipboard, which it cannot; paste "
                                 "with your terminal's own key");
    }
    return r;
}

int launch_run_detached(struct launch *launch, int output_fd, struct error *err)
{
    memcpy(launch->job.streams, (int[]){-EBADF, output_fd, -EBADF}, sizeof launch->job.streams);
    int r = job_send(launch->jobs_fd, &launch->job, err);
    r = r < 0 ? r : job_await(launch->jobs_fd, err);
    launch_finish(launch);
    launch->result.status = MAX(r, 0);
    return MIN(r, 0);
}

void launch_clear(struct launch *launch)
{
    event_clear(&launch->readable);
    if (launch->events && !launch->shared_events) {
        event_base_free(launch->events);
    }
    if (launch->supervisor) {
        fd_close(&launch->jobs_fd);
        /* A fork of ours may hold the socket too. */
        shutdown(launch->api_fd, SHUT_RDWR);
        fd_close(&launch->api_fd);
        process_wait(launch->supervisor);
    }
    launch->readable = NULL;
    launch->events = NULL;
    launch->supervisor = 0;
}

int launch_connect(const struct launch *launch)
{
    int ends[2];
    int r = message_pair(ends);
    if (r < 0) {
        return r;
    }
    AUTO_CLOSE int ours = ends[0];
    r = api_send(launch->api_fd, API_CONNECT, API_NOTHING, ends[1]);
    close(ends[1]);
    return r < 0 ? r : take_fd(&ours);
}

void launch_subscribe(const struct launch *launch, unsigned topics)
{
    best_effort(
        api_send(launch->api_fd, API_SUBSCRIBE, API_VALUE(api_subscription, topics), -EBADF));
}
