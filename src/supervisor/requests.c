/* Serves the API's requests. Runs in the supervisor. Its clients are the person's own processes, of
 * which some are confined, so each message is checked, and so is the role of its sender. */
#include "supervisor/supervisor.h"

#include "lib/io/unix.h"
#include "lib/log/run_events.h"
#include "proto/job.h"

#include <fcntl.h>
#include <signal.h>

#define GRACE_SECONDS 3

struct api_request {
    struct api_client *client;
    struct supervisor *supervisor;
    struct message *message;
    struct api_value value;
    union {
        struct api_finish finish;
        struct api_subscription subscription;
        struct api_rules rules;
        struct api_answer answer;
        struct api_record record;
        struct api_port port;
        struct api_path path;
        struct api_operation operation;
        struct api_notice notice;
        struct api_bell bell;
        struct api_attachment attachment;
        struct api_masking masking;
        struct api_server server;
    } in;
};

void api_drop_client(struct api_client *client)
{
    struct supervisor *supervisor = client->supervisor;
    if (client == supervisor->launcher) {
        supervisor->launcher = NULL;
    }
    LIST_REMOVE(client, link);
    if (client == supervisor->broker.client) {
        broker_lost(supervisor, client->topics);
    }
    outbox_clear(&client->outbox);
    event_free(client->readable);
    close(client->fd);
    free(client);
}

static int jobs_fd(const struct supervisor *supervisor)
{
    return supervisor->sandboxes[0].endpoints[ENDPOINT_JOBS];
}

static void finish(struct api_request *request)
{
    request->supervisor->finishing |= request->client == request->supervisor->launcher;
    request->supervisor->finish = request->in.finish;
}

static void connect_more(struct api_request *request)
{
    api_add_client(request->supervisor, take_fd(&request->message->fds[0]), ROLE_HELPER);
}

static void only_pause(struct api_request *request)
{
    request->client->role = ROLE_PAUSER;
}

/* A run's launcher gets only the records, which it can read in the log anyway. */
static void subscribe(struct api_request *request)
{
    unsigned allowed = request->client->role == ROLE_TERMINAL ? TOPIC_RECORDS : ~0U;
    request->client->topics |= request->in.subscription.topics & allowed;
}

static void exec(struct api_request *request)
{
    int fd = request->client->fd;
    fcntl(fd, F_SETFL, 0);
    best_effort(message_send(jobs_fd(request->supervisor), JOB_ATTACH, span_of(""), &fd, 1));
    api_drop_client(request->client);
}

static void mask(struct api_request *request)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf masked = {0};
    struct span text = request->in.masking.text;
    struct key_masks keys = keys_masks(&request->supervisor->keys, &arena);
    if (key_masks_apply(&keys, text, &masked)) {
        explicit_bzero((char *)text.data, text.len);
        explicit_bzero(request->message->bytes, sizeof request->message->bytes);
    }
    api_reply(request->message->fds[0], 0, API_VALUE(api_masking, buf_span(&masked), keys), -EBADF,
              NULL);
}

static void on_grace_over(UNUSED evutil_socket_t fd, UNUSED short what, void *supervisor)
{
    job_signal(jobs_fd(supervisor), SIGKILL);
}

static void stop(struct api_request *request)
{
    struct supervisor *supervisor = request->supervisor;
    if (!supervisor->grace) {
        job_signal(jobs_fd(supervisor), SIGTERM);
        job_signal(jobs_fd(supervisor), SIGCONT);
        supervisor->grace = evtimer_new(supervisor->events, on_grace_over, supervisor);
        evtimer_add(supervisor->grace, &(struct timeval){.tv_sec = GRACE_SECONDS});
    }
}

/* The spawner's answer, if one is awaited, goes back as it is. */
static void pass_to_spawner(struct api_request *request)
{
    AUTO_MESSAGE(answer);
    struct error err;
    int r = spawner_call(&request->supervisor->spawner, request->message->type, request->value,
                         NULL, 0, &answer, &err);
    if (request->message->fd_count == 0) {
        return;
    }
    int fd = request->message->fds[0];
    fcntl(fd, F_SETFL, O_NONBLOCK);
    best_effort(r < 0 ? message_send(fd, API_FAILED, BYTES_OF(err), NULL, 0)
                      : message_send(fd, API_DONE, answer.body.rest, answer.fds, answer.fd_count));
}

/* The firewall first, so that a call that the gateway lets go is captured. */
static void set_rules(struct api_request *request)
{
    struct supervised *sandbox = &request->supervisor->sandboxes[request->in.rules.sandbox];
    pass_to_spawner(request);
    sandbox->rule_changes++;
    monitor_set_policy(&sandbox->monitor, &request->in.rules.policy);
}

static void answer_call(struct api_request *request)
{
    const struct api_answer *answer = &request->in.answer;
    monitor_answer(&request->supervisor->sandboxes[answer->sandbox].monitor, answer->ticket,
                   answer->status, answer->text);
}

static void stop_server(struct api_request *request)
{
    struct supervised *sandbox = &request->supervisor->sandboxes[request->in.server.sandbox];
    if (sandbox->listener) {
        servers_stop(sandbox, request->in.server.reason);
    }
}

static void log_event(struct api_request *request)
{
    const struct api_record *record = &request->in.record;
    struct log_writer *log = &request->supervisor->sandboxes[record->sandbox].log;
    log_add_event(log, &record->entry, record->revision);
    best_effort(log_flush(log));
}

static void note_attachment(struct api_request *request)
{
    run_events_add(request->supervisor->folder_fd,
                   request->in.attachment.attached ? "attach" : "detach", NULL);
}

static void pass_to_broker(struct api_request *request)
{
    struct supervisor *supervisor = request->supervisor;
    int answer_fd = request->message->fds[0];
    broker_wake(supervisor);
    if (!api_publish(supervisor, TOPIC_APPROVALS, API_EVENT_OPERATION, request->value, answer_fd) &&
        !supervisor->finishing) {
        struct error err = {0};
        error_fill(&err, -EIO, false, "the run's approval broker has stopped");
        api_reply(answer_fd, error_remedy(&err, "end the run, and try again"), API_NOTHING, -EBADF,
                  &err);
    }
}

static void pass_to_person(struct api_request *request)
{
    api_publish(request->supervisor, TOPIC_NOTICES, request->message->type, request->value, -EBADF);
}

static const struct api_handler {
    enum api_message type;
    unsigned roles; /* those that may send it, beside ROLE_PERSON */
    const struct schema *schema;
    size_t fd_count;
    bool names_sandbox; /* its value begins with the place of one */
    void (*handle)(struct api_request *request);
} handlers[] = {
    {API_FINISH, ROLE_TERMINAL, &api_finish_schema, 0, false, finish},
    {API_CONNECT, ROLE_TERMINAL, &api_nothing_schema, 1, false, connect_more},
    {API_SUBSCRIBE, ROLE_BROKER | ROLE_TERMINAL, &api_subscription_schema, 0, false, subscribe},
    {API_EXEC, 0, &api_nothing_schema, 0, false, exec},
    {API_MASK, 0, &api_masking_schema, 1, false, mask},
    {API_STOP, 0, &api_nothing_schema, 0, false, stop},
    {API_KILL, ROLE_HELPER | ROLE_TERMINAL, &api_nothing_schema, 0, false, pass_to_spawner},
    {API_SET_RULES, ROLE_BROKER, &api_rules_schema, 0, true, set_rules},
    {API_ANSWER, ROLE_BROKER, &api_answer_schema, 0, true, answer_call},
    {API_LOG, ROLE_BROKER, &api_record_schema, 0, true, log_event},
    {API_STOP_SERVER, ROLE_BROKER, &api_server_schema, 0, false, stop_server},
    {API_STATUS, 0, &api_nothing_schema, 1, false, pass_to_spawner},
    {API_PUBLISH, ROLE_BROKER, &api_port_schema, 1, true, pass_to_spawner},
    {API_WITHDRAW, ROLE_BROKER, &api_rules_schema, 1, true, pass_to_spawner},
    {API_RESTORE_MOUNTS, ROLE_HELPER, &api_nothing_schema, 1, false, pass_to_spawner},
    {API_OPEN_FOLDER, ROLE_HELPER, &api_path_schema, 1, true, pass_to_spawner},
    {API_PAUSE, ROLE_PAUSER, &api_nothing_schema, 1, false, pass_to_spawner},
    {API_ONLY_PAUSE, 0, &api_nothing_schema, 0, false, only_pause},
    {API_ATTACHMENT, ROLE_TERMINAL, &api_attachment_schema, 0, false, note_attachment},
    {API_BROKER, 0, &api_operation_schema, 1, false, pass_to_broker},
    {API_EVENT_NOTICE, ROLE_BROKER, &api_notice_schema, 0, false, pass_to_person},
    {API_EVENT_BELL, ROLE_BROKER, &api_bell_schema, 0, false, pass_to_person},
};

static const struct api_handler *admit(struct api_request *request, struct arena *arena)
{
    for (size_t i = 0; i < ARRAY_LEN(handlers); i++) {
        const struct api_handler *handler = &handlers[i];
        request->value = (struct api_value){handler->schema, &request->in};
        if (handler->type == request->message->type &&
            (request->client->role & (handler->roles | ROLE_PERSON)) &&
            api_read(request->message, arena, request->value) &&
            request->message->fd_count == handler->fd_count &&
            (!handler->names_sandbox ||
             request->in.path.sandbox < plan_sandboxes_at_start(&request->supervisor->plan))) {
            return handler;
        }
    }
    return NULL;
}

static void on_request(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct api_client *client = context;
    AUTO_ARENA struct arena arena = {0};
    AUTO_MESSAGE(message);
    int r = message_receive(fd, MSG_DONTWAIT, &message);
    if (r == 0 && message.type == API_KEY && client->role == ROLE_PERSON &&
        client == client->supervisor->launcher && keys_take(&client->supervisor->keys, &message)) {
        return;
    }
    struct reader start = r == 0 ? message.body : reader_of(span_of(""));
    uint8_t version = 0;
    best_effort(read_u8(&start, &version));
    struct api_request request = {client, client->supervisor, .message = &message};
    /* Rules are kept to the end, since a record may still count in them. */
    const struct api_handler *handler =
        r < 0
            ? NULL
            : admit(&request, message.type == API_SET_RULES ? &client->supervisor->arena : &arena);
    if (handler) {
        handler->handle(&request);
    } else if (r != -EAGAIN) {
        struct error err = {0};
        error_fill(&err, -ENOTSUP, false, "%s",
                   version == API_VERSION ? "the supervisor takes no such request from this client"
                                          : "the run is of another version of ringfort");
        best_effort(r < 0 || message_send(fd, API_FAILED, BYTES_OF(err), NULL, 0));
        api_drop_client(client);
    }
}

struct api_client *api_add_client(struct supervisor *supervisor, int fd, enum client_role role)
{
    struct api_client *client = mem_zeroed(sizeof *client);
    *client = (struct api_client){
        .supervisor = supervisor,
        fd,
        role,
        .readable = event_new(supervisor->events, fd, EV_READ | EV_PERSIST, on_request, client)};
    /* The launcher's waits for the plan and the keys first. */
    best_effort(!supervisor->launcher || fcntl(fd, F_SETFL, O_NONBLOCK));
    outbox_init(&client->outbox, supervisor->events, fd);
    event_add(client->readable, NULL);
    LIST_INSERT_HEAD(&supervisor->clients, client, link);
    return client;
}

static void on_connection(evutil_socket_t listener, UNUSED short what, void *supervisor)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0) {
        api_add_client(supervisor, fd, ROLE_PERSON);
    }
}

/* Without the socket the run goes on; it just cannot be joined. */
void api_listen(struct supervisor *supervisor)
{
    struct sockaddr_un address = unix_address_at(supervisor->folder_fd, API_SOCKET);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    unlinkat(supervisor->folder_fd, API_SOCKET, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(fd, 16) == 0) {
        event_add(event_new(supervisor->events, take_fd(&fd), EV_READ | EV_PERSIST, on_connection,
                            supervisor),
                  NULL);
    }
}
