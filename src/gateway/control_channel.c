/* Acts on the supervisor's messages. Runs in the gateway. */
#include "gateway/upstream.h"

#include "lib/base/fs.h"

#include <sys/socket.h>

#define MESSAGES_PER_TURN 64

int control_channel_read_rules(struct gateway *gateway, int fd, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    int r = read_all(fd, DOCUMENT_BYTES_MAX, &text);
    if (r < 0) {
        return error_cause(err, r, "cannot read the rules");
    }
    arena_clear(&gateway->rules_arena);
    gateway->policy = (struct policy){.arena = &gateway->rules_arena};
    r = policy_parse(&gateway->policy, "rules", buf_span(&text), &(struct path_bases){"/", "/"},
                     err);
    if (r == 0 && gateway->managed && !gateway->policy.gateway) {
        return error_set(err, -EINVAL, "the rules name no gateway");
    }
    gateway->names_programs = false;
    list_each (rule, gateway->policy.hosts) {
        gateway->names_programs |= rule->names_programs;
    }
    return r;
}

static bool take_rules(struct gateway *gateway, struct message *message)
{
    struct error err;
    records_flush(gateway);
    if (message->fd_count != 1 || control_channel_read_rules(gateway, message->fds[0], &err) < 0) {
        return false;
    }
    report_send(GATEWAY_RULES_TAKEN, span_of(""));
    streams_judge_again(gateway);
    upstreams_judge_again(gateway);
    return true;
}

static bool take_key(struct gateway *gateway, struct message *message)
{
    uint32_t index;
    const char *value;
    if (!read_be32(&message->body, &index) || index >= gateway->policy.keys.len ||
        !read_string(&message->body, &value)) {
        return false;
    }
    credentials_set(gateway, index, span_of(value));
    return true;
}

static bool take_token(struct gateway *gateway, struct message *message)
{
    AUTO_BUF struct buf token = {0};
    if (message->fd_count != 1 || read_all(message->fds[0], KIB, &token) < 0) {
        return false;
    }
    /* Without one, just the requests that need it fail. */
    return !machine_token_is_valid(buf_span(&token)) ||
           span_copy(buf_span(&token), gateway->token, sizeof gateway->token);
}

static bool take_headers(struct gateway *gateway, struct message *message)
{
    return message->fd_count == 1 &&
           read_all(message->fds[0], HEADERS_FILE_MAX, &gateway->custom_headers) == 0;
}

static bool take_finish(struct gateway *gateway, UNUSED struct message *message)
{
    gateway->finishing = true;
    return true;
}

/* After a restart, clients still hold the addresses that the gateway before us gave them. */
static void recall_addresses(struct gateway *gateway)
{
    list_each (rule, gateway->policy.hosts) {
        if (rule->host[0] != '*' && !hostname_is_address(rule->host)) {
            site_address(gateway, rule->host);
        }
    }
}

int control_channel_await_start(struct gateway *gateway, struct error *err)
{
    for (;;) {
        AUTO_MESSAGE(message);
        int r = message_receive(GATEWAY_FD_CONTROL, 0, &message);
        if (r < 0) {
            return error_cause(err, r, "cannot receive the keys");
        }
        if (message.type == GATEWAY_START && read_be32(&message.body, &gateway->next_ticket)) {
            if (gateway->next_ticket != 0) {
                recall_addresses(gateway);
            }
            return 0;
        }
        if (!(message.type == GATEWAY_KEY && take_key(gateway, &message)) &&
            !(message.type == GATEWAY_HEADERS && take_headers(gateway, &message)) &&
            !(message.type == GATEWAY_OWN_REFS && own_refs_take_file(gateway, &message)) &&
            !(message.type == GATEWAY_TOKEN && take_token(gateway, &message))) {
            return error_set(err, -EBADMSG, "the supervisor is of another version");
        }
    }
}

void control_channel_serve(struct gateway *gateway)
{
    static bool (*const takers[GATEWAY_MESSAGE_COUNT])(struct gateway *, struct message *) = {
        [GATEWAY_KEY] = take_key,
        [GATEWAY_DIALLED] = upstreams_take_dialled,
        [GATEWAY_CALLERS] = caller_lookups_take_answers,
        [GATEWAY_RULES] = take_rules,
        [GATEWAY_ANSWER] = tickets_take_answer,
        [GATEWAY_FINISH] = take_finish,
        [GATEWAY_QUERIED] = stub_take_answer,
    };
    for (int i = 0; i < MESSAGES_PER_TURN; i++) {
        AUTO_MESSAGE(message);
        int r = message_receive(GATEWAY_FD_CONTROL, MSG_DONTWAIT, &message);
        if (r == -EAGAIN) {
            return;
        }
        if (r < 0 || message.type >= GATEWAY_MESSAGE_COUNT || !takers[message.type] ||
            !takers[message.type](gateway, &message)) {
            _exit(1);
        }
    }
}
