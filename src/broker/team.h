/* A run on a machine that is in a team: it takes new revisions and the console's answers as they
 * come, and its records and requests go to the team. In no team, this costs a run nothing. */
#pragma once

#include "broker/side.h"
#include "lib/base/map.h"

struct team_link {
    struct broker *broker;
    struct event *tick; /* NULL until the run has joined */
    int64_t revision;
    enum team_state state;
    const struct policy *first_layer;    /* the team's, when the run started */
    const struct policy *layer;          /* the one in force */
    struct strings notes;                /* for the person, on the latest revision */
    struct map programs[PLAN_SIDES_MAX]; /* as they are sent, for each side */
};

void team_link_open(struct team_link *link, struct broker *broker);
/* BROKER_TEAM. A run that started before the login joins now. */
MUST_CHECK int team_link_update(struct team_link *link, struct buf *out_answer, struct error *err);
void team_link_take_records(struct team_link *link, const struct api_records *batch);
/* Once the last record has come. */
void team_link_close(struct team_link *link);

/* revise.c: puts the latest revision in force, as far as a running sandbox can be changed. */
void team_link_revise(struct team_link *link);
