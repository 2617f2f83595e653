/* One sandbox of the run, as the broker sees it: who waits there, and its network rules. */
#pragma once

#include "broker/notifier.h"
#include "broker/queue/checks.h"
#include "proto/question.h"

#include <event2/event.h>

/* A held call, or a question that waits for an answer. */
struct waiter {
    uint32_t ticket;
    struct request *request;
    bool is_question;
    int64_t deadline_ms; /* a held call's counts only while nobody attends */
};

struct broker_side {
    struct broker *broker;
    uint8_t sandbox;            /* its place in the plan */
    struct broker_side *agents; /* if this side serves the commands of a split run: the first one */

    struct broker_side *commands; /* the reverse; the two share the queue */
    const struct policy *first;   /* at the start */
    const struct policy *written; /* as the files and the team gave it, at the latest change */
    const struct policy *base;    /* that, less what a team's revision has withdrawn */
    const struct policy *policy;  /* in force: that, and the approvals */
    uint32_t changes;             /* sent to the supervisor */
    uint32_t changes_taken;
    LIST_OF(struct waiter) waiters;
    json_t *denials; /* the latest, newest first */

    struct event *tick;
    bool unsaved;
    bool watched;   /* someone has listed the requests */
    bool abandoned; /* a call has been held in vain, with nobody there */
};

/* The first side first. */
void side_open(struct broker_side *side, struct broker *broker, uint8_t sandbox);
/* Once the run has finished. */
void side_close(struct broker_side *side);
/* rules.c: the operations from BROKER_REQUESTS to BROKER_CONFIRM. */
MUST_CHECK int side_run_operation(struct broker_side *side, enum broker_operation operation,
                                  const char *text, struct buf *out_answer, struct error *err);

void side_take_refusal(struct broker_side *side, const struct record *record);
void side_forget(struct broker_side *side, uint32_t ticket);
/* Answers a question, or with 403 refuses a held call. */
void side_reply(const struct broker_side *side, uint32_t ticket, unsigned status, struct span text);
void side_log(const struct broker_side *side, const struct log_entry *entry, const char *revision);

/* As queue_submit, and tells the person. */
struct request *side_submit(struct broker_side *side, struct request *wanted, bool urgent);
/* Adds to the run's events each request that is new, or has another status than at its last. */
void side_report_requests(const struct broker_side *side);
void side_report_request(const struct broker_side *side, struct request *request);
void side_hold(struct broker_side *side, struct waiter waiter);
/* Answers all who wait for a request that is decided, and saves the queue. */
void side_flush(struct broker_side *side);
/* Whether the host rules in force leave a request's rule nothing to add. False if a short proof
 * does not show it. */
bool side_makes_needless(const struct broker_side *side, const struct host_rule *rule);

/* rules.c. Approvals only add rules, so every denial in `base` still wins. The result outlives the
 * run. */
NOT_NULL struct policy *side_compose(const struct broker_side *side, const struct policy *base);
/* `changed` is the request that was approved or denied, or NULL after a reload. */
void side_enforce(struct broker_side *side, const struct policy *policy,
                  const struct request *changed);
NOT_NULL const char *side_describe_change(struct arena *arena, const struct policy *before,
                                          const struct policy *after);

/* answers.c */
void side_answer(struct broker_side *side, uint32_t ticket, struct span encoded);
void side_answer_wait(struct broker_side *side, const struct waiter *waiter);

/* reload.c: the run's policy with the network rules that its files hold now. Adds to `out_waiting`
 * a line for each other part that has changed. */
MUST_CHECK int side_read_again(const struct broker_side *side, struct policy *out_base,
                               struct buf *out_waiting, struct error *err);
void side_list_waiting(const struct policy *running, const struct policy *fresh, const char *prefix,
                       struct buf *out);
/* Of the rules in force, as the supervisor has them. */
NOT_NULL const char *side_revision(const struct broker_side *side, struct arena *arena);
