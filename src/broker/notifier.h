/* Tells the person of new requests, seldom, and without drawing on the agent's screen. */
#pragma once

#include "broker/helper/helper.h"

struct request_notifier {
    /* Given. */
    const struct broker_setup *setup;
    const struct broker_helper *helper;

    const struct request *news;
    bool urgent;
    int64_t due_ms;
    int64_t sent_ms;
};

bool notifier_reaches_person(const struct request_notifier *notifier);
/* `urgent` if something inside waits for the answer. Under --quiet, no other is told of. */
void notifier_note(struct request_notifier *notifier, const struct request *request, bool urgent);
/* Before a request is freed. */
void notifier_forget(struct request_notifier *notifier, const struct request *request);
/* Notifies if it is time. Returns whether it must be called again. */
bool notifier_tick(struct request_notifier *notifier);
