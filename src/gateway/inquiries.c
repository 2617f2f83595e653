/* Learns which program is calling. Runs in the gateway, which cannot look at processes itself. The
 * supervisor answers in the order that it was asked. */
#include "gateway/gateway.h"

/* Small, so that the supervisor does its other work in between. */
#define BATCH_BYTES KIB

void inquiries_flush(struct gateway *gateway)
{
    if (gateway->inquiries.len > 0) {
        report_send(GATEWAY_INQUIRIES, buf_span(&gateway->inquiries));
        buf_truncate(&gateway->inquiries, 0);
    }
}

struct inquirer *inquiry_make(struct gateway *gateway, struct inquiry inquiry,
                              void (*answered)(void *, struct span), void *owner)
{
    struct inquirer *inquirer = mem_zeroed(sizeof *inquirer);
    inquirer->answered = answered;
    inquirer->owner = owner;
    STAILQ_INSERT_TAIL(&gateway->inquirers, inquirer, link);
    gateway->inquirer_count++;
    inquiry_encode(&inquiry, &gateway->inquiries);
    if (gateway->inquiries.len >= BATCH_BYTES) {
        inquiries_flush(gateway);
    }
    return inquirer;
}

static void answer_first(struct gateway *gateway, struct span caller)
{
    AUTO_FREE struct inquirer *first = STAILQ_FIRST(&gateway->inquirers);
    STAILQ_REMOVE_HEAD(&gateway->inquirers, link);
    gateway->inquirer_count--;
    if (first->answered) {
        first->answered(first->owner, caller);
    }
}

bool inquiries_take_answers(struct gateway *gateway, struct message *message)
{
    struct reader *in = &message->body;
    struct span caller = {in->rest.data, 0};
    for (const char *name; gateway->inquirer_count > 0 && read_string(in, &name);) {
        if (*name) {
            caller.len += strlen(name) + 1;
            continue;
        }
        answer_first(gateway, caller);
        caller = (struct span){in->rest.data, 0};
    }
    return reader_left(in) + caller.len == 0;
}

void inquiries_give_up(struct gateway *gateway)
{
    while (gateway->inquirer_count > 0) {
        answer_first(gateway, span_of(""));
    }
    buf_clear(&gateway->inquiries);
}
