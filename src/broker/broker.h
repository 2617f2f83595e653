/* What the files of ringfort-broker share. It is a client of the supervisor's API. */
#pragma once

#include "broker/calls.h"
#include "broker/team.h"

struct broker {
    struct arena arena;
    struct broker_setup setup; /* whose boundary follows the team's revisions */
    struct broker_helper helper;
    struct event_base *events;
    bool ended; /* the run has */

    struct request_queue queue;
    struct request_notifier notifier;
    struct broker_side sides[PLAN_SIDES_MAX];
    struct broker_servers servers;
    struct team_link team;
};

/* Serves events until the run has ended, and then saves what is left. */
MUST_CHECK int broker_run(struct broker *broker);
/* A request that is not answered. */
void broker_send(enum api_message type, struct api_value value);
/* For the person. An alarm is said even under --quiet. */
void broker_say(bool alarm, const char *text);
