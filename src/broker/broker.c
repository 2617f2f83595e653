/* Hands the supervisor's events to the broker's parts. The texts in them are the sandbox's. */
#include "broker/broker.h"

void broker_send(enum api_message type, struct api_value value)
{
    best_effort(api_send(BROKER_FD_API, (uint8_t)type, value, -EBADF));
}

void broker_say(bool alarm, const char *text)
{
    broker_send(API_EVENT_NOTICE, API_VALUE(api_notice, alarm, text));
}

static int publish(struct broker *broker, const char *text, struct error *err)
{
    struct arena *arena = &broker->arena;
    struct policy layer = {.arena = arena};
    struct policy wider = {.arena = arena};
    size_t last = broker->setup.sides.len - 1;
    if (policy_add_port(arena, &layer.published, text, "ringfort publish", err) < 0) {
        return error_code(err);
    }
    policy_merge(&wider, broker->sides[last].first);
    wider.commands = NULL;
    wider.mcp.len = 0;
    policy_merge(&wider, &layer);
    if (boundary_check(&broker->setup.boundary, &wider, err) < 0) {
        return error_code(err);
    }
    return api_call(BROKER_FD_API, API_PUBLISH,
                    API_VALUE(api_port, (uint8_t)last, layer.published.items[0]), arena,
                    API_NOTHING, err);
}

static void run_operation(struct broker *broker, const struct api_operation *operation,
                          int answer_fd)
{
    AUTO_BUF struct buf words = {0};
    struct error err = {0};
    int r = servers_decide(&broker->servers, operation->operation, operation->text, &err);
    r = r <= 0                                ? r
        : operation->operation == BROKER_TEAM ? team_link_update(&broker->team, &words, &err)
        : operation->operation == BROKER_PUBLISH
            ? publish(broker, operation->text, &err)
            : side_run_operation(&broker->sides[0], operation->operation, operation->text, &words,
                                 &err);
    const char *text = buf_string(&words);
    api_reply(answer_fd, r, (struct api_value){&text_schema, (void *)&text}, -EBADF, &err);
}

#define READ(name, into) api_read(event, &arena, (struct api_value){&name##_schema, &(into)})

static void take_event(struct broker *broker, struct message *event)
{
    AUTO_ARENA struct arena arena = {0};
    struct api_refusal refusal;
    struct api_question question;
    struct api_answer left;
    struct api_generation generation;
    struct api_operation operation;
    struct api_records records;
    struct api_server server;
    if (event->type == API_EVENT_REFUSED && READ(api_refusal, refusal)) {
        if (refusal.sandbox < broker->setup.sides.len) {
            side_take_refusal(&broker->sides[refusal.sandbox], &refusal.record);
        } else {
            servers_take_refusal(&broker->servers, refusal.sandbox, &refusal.record);
        }
    } else if (event->type == API_EVENT_HELD_CALL && READ(api_server, server) &&
               event->fd_count == 1) {
        servers_hold_call(&broker->servers, server.sandbox, take_fd(&event->fds[0]));
    } else if (event->type == API_EVENT_ASKED && READ(api_question, question)) {
        side_answer(&broker->sides[question.sandbox], question.ticket, question.question);
    } else if (event->type == API_EVENT_LEFT && READ(api_answer, left) &&
               left.sandbox < broker->setup.sides.len) {
        side_forget(&broker->sides[left.sandbox], left.ticket);
    } else if (event->type == API_EVENT_RULES_TAKEN && READ(api_generation, generation)) {
        broker->sides[generation.sandbox].changes_taken = generation.count;
    } else if (event->type == API_EVENT_OPERATION && READ(api_operation, operation) &&
               event->fd_count == 1) {
        run_operation(broker, &operation, event->fds[0]);
    } else if (event->type == API_EVENT_RECORDS && READ(api_records, records)) {
        team_link_take_records(&broker->team, &records);
    } else if (event->type == API_EVENT_ENDED) {
        broker->ended = true;
    }
}

static void on_readable(evutil_socket_t fd, short what UNUSED, void *broker)
{
    AUTO_MESSAGE(event);
    if (message_receive(fd, 0, &event) < 0) {
        _exit(1);
    }
    take_event(broker, &event);
}

/* It says nothing between calls. */
static void on_helper_gone(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    _exit(1);
}

int broker_run(struct broker *broker)
{
    const struct broker_setup *setup = &broker->setup;
    broker->queue = broker_first_queue(&broker->arena, setup);
    list_each (request, broker->queue.requests) {
        (*request)->reported = request_status_words[(*request)->status]; /* an earlier run's */
    }
    broker->notifier = (struct request_notifier){setup, .helper = &broker->helper};
    for (size_t i = 0; i < setup->sides.len; i++) {
        side_open(&broker->sides[i], broker, (uint8_t)i);
    }
    broker->servers.broker = broker;
    team_link_open(&broker->team, broker);
    event_add(event_new(broker->events, BROKER_FD_API, EV_READ | EV_PERSIST, on_readable, broker),
              NULL);
    event_add(event_new(broker->events, broker->helper.fd, EV_READ, on_helper_gone, NULL), NULL);
    while (!broker->ended) {
        if (event_base_loop(broker->events, EVLOOP_ONCE) != 0) {
            return -EIO;
        }
    }
    servers_close(&broker->servers);
    team_link_close(&broker->team);
    for (size_t i = setup->sides.len; i-- > 0;) {
        side_close(&broker->sides[i]);
    }
    broker_helper_close(&broker->helper);
    return 0;
}
