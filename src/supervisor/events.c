/* The API's events. Runs in the supervisor, which never waits for a client to read them. A proposed
 * rule passes through here unread. */
#include "supervisor/supervisor.h"

#include "lib/log/run_events.h"
#include "lib/policy/emit.h"

/* Well below what an outbox keeps before it ends its connection. */
#define BROKER_BACKLOG_MAX 8192

void api_tell(struct api_client *client, enum api_message type, struct api_value value, int fd)
{
    AUTO(api_packet_clear) struct api_packet packet;
    if (api_pack(value, &fd, fd >= 0, &packet) == 0 && packet.fd_count <= 1) {
        outbox_send(&client->outbox, (uint8_t)type, buf_span(&packet.body),
                    packet.fd_count ? packet.fds[0] : -EBADF);
    }
}

static bool is_wanted(const struct supervisor *supervisor, unsigned topics)
{
    const struct api_client *client = LIST_FIRST(&supervisor->clients);
    while (client && !(client->topics & topics)) {
        client = LIST_NEXT(client, link);
    }
    return client != NULL;
}

bool api_publish(const struct supervisor *supervisor, unsigned topics, enum api_message type,
                 struct api_value value, int fd)
{
    if (type == API_EVENT_NOTICE && supervisor->plan.broker.path) {
        const struct api_notice *notice = value.data;
        run_events_add_notice(supervisor->folder_fd, notice->text, notice->alarm);
    }
    struct api_client *client;
    LIST_FOREACH(client, &supervisor->clients, link)
    {
        if (client->topics & topics) {
            api_tell(client, type, value, fd);
        }
    }
    return is_wanted(supervisor, topics);
}

static void on_alarm(void *supervisor, const char *text)
{
    api_publish(supervisor, TOPIC_NOTICES, API_EVENT_NOTICE, API_VALUE(api_notice, true, text),
                -EBADF);
}

static uint8_t index_of(const struct supervisor *supervisor, const struct log_writer *log)
{
    uint8_t index = 0;
    while (index + 1U < supervisor->plan.sandboxes.len &&
           &supervisor->sandboxes[index].log != log) {
        index++;
    }
    return index;
}

/* Its texts last only for the call, so it is copied by way of its own table. */
static void on_record(void *owner, const struct log_writer *from, const struct log_entry *entry)
{
    struct supervisor *supervisor = owner;
    if (!is_wanted(supervisor, TOPIC_RECORDS)) {
        return;
    }
    AUTO_BUF struct buf bytes = {0};
    struct api_record record = {index_of(supervisor, from), from->stamp, from->revision, *entry,
                                from->sandbox};
    codec_write(&api_record_schema, &record, &bytes);
    if (codec_read(&api_record_schema, &supervisor->record_arena, buf_span(&bytes), &record)) {
        list_add(&supervisor->record_arena, supervisor->records.records, record);
    }
}

static void on_flush(void *owner)
{
    struct supervisor *supervisor = owner;
    api_publish(supervisor, TOPIC_RECORDS, API_EVENT_RECORDS,
                (struct api_value){&api_records_schema, &supervisor->records}, -EBADF);
    supervisor->records = (struct api_records){0};
    arena_clear(&supervisor->record_arena);
}

static int on_report(void *owner, struct message *message)
{
    struct supervisor *supervisor = owner;
    AUTO_ARENA struct arena arena = {0};
    struct api_notice notice;
    struct api_record record;
    struct api_value text = {&api_notice_schema, &notice};
    struct log_writer *trunk = &supervisor->sandboxes[0].log;
    if (message->type == API_EVENT_NOTICE && api_read(message, &arena, text)) {
        api_publish(supervisor, TOPIC_NOTICES, API_EVENT_NOTICE, text, -EBADF);
        return 0;
    }
    if (message->type == SPAWNER_FAULT && api_read(message, &arena, text)) {
        log_add_fault(trunk, notice.text);
        return log_flush(trunk);
    }
    if (!api_read(message, &arena, (struct api_value){&api_record_schema, &record})) {
        return -EBADMSG;
    }
    struct supervised *sandbox = &supervisor->sandboxes[record.sandbox];
    if (!sandbox->log.revision) {
        sandbox->log.revision = policy_revision(
            sandbox->monitor.policy ?: &supervisor->plan.sandboxes.items[record.sandbox].policy,
            &supervisor->arena);
    }
    log_add(&sandbox->log, &record.entry, message->type == SPAWNER_LOG_NOTABLE);
    return log_flush(&sandbox->log);
}

void events_connect(struct supervisor *supervisor)
{
    supervisor->alarm = (struct notifier){on_alarm, .context = supervisor};
    supervisor->spawner.report = on_report;
    supervisor->spawner.owner = supervisor;
}

static bool tell_broker(const struct supervised *sandbox, enum api_message type,
                        struct api_value value)
{
    broker_wake(sandbox->supervisor);
    return api_publish(sandbox->supervisor, TOPIC_APPROVALS, type, value, -EBADF);
}

static bool on_refused(void *owner, const struct record *record)
{
    const struct supervised *sandbox = owner;
    const struct api_client *broker = sandbox->supervisor->broker.client;
    /* A flood of refusals must not end the broker. The log has them all. */
    if (broker && broker->outbox.count > BROKER_BACKLOG_MAX) {
        return false;
    }
    return tell_broker(sandbox, API_EVENT_REFUSED, API_VALUE(api_refusal, sandbox->index, *record));
}

static bool on_asked(void *owner, uint32_t ticket, struct span question)
{
    const struct supervised *sandbox = owner;
    return tell_broker(sandbox, API_EVENT_ASKED,
                       API_VALUE(api_question, sandbox->index, ticket, question));
}

static void on_token(void *owner, uint32_t ticket, const char *token)
{
    on_asked(owner, ticket, span_of(token));
}

static void on_left(void *owner, uint32_t ticket)
{
    const struct supervised *sandbox = owner;
    tell_broker(sandbox, API_EVENT_LEFT, API_VALUE(api_answer, sandbox->index, .ticket = ticket));
}

static void on_rules_taken(void *owner)
{
    const struct supervised *sandbox = owner;
    tell_broker(sandbox, API_EVENT_RULES_TAKEN,
                API_VALUE(api_generation, sandbox->index, sandbox->rule_changes));
}

void events_connect_sandbox(struct supervised *sandbox)
{
    struct monitor_hooks *hooks = &sandbox->monitor.hooks;
    bool managed = sandbox->supervisor->plan.managed;
    hooks->refused = managed ? NULL : on_refused;
    hooks->asked = managed || sandbox->listener ? NULL : on_asked;
    hooks->introspect = managed ? on_token : NULL;
    hooks->left = on_left;
    hooks->rules_taken = on_rules_taken;
    sandbox->log.tap = (struct log_tap){on_record, on_flush, sandbox->supervisor};
}
