/* The outer end of a job: its streams, its terminal and its signals. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"
#include "lib/io/events.h"

struct job;
struct paste;
struct terminal;

struct job_outcome {
    int status;     /* as a shell gives it */
    int exec_error; /* why the command could not be started, as an errno */
    uint8_t marks;  /* of enum usage_mark */
    bool asked_for_clipboard;
    bool killed; /* so it could not put the terminal in order */
};

/* Sends the job, and runs the loop until it has ended. `owner` is as for streams_open. The signals
 * that it passes on stay blocked afterwards, so that what follows a run is not cut short.
 * `live_terminal`, if given, leads to the terminal for as long as the loop runs. With `readable`,
 * it first confines this process, as relay_confine does. `paste`, if given, is started where
 * the terminal allows, and is the caller's to finish. */
MUST_CHECK int console_run(struct event_base *events, int channel, struct job *job, uid_t owner,
                           const struct strings *readable, struct paste *paste,
                           struct terminal **live_terminal, struct job_outcome *out_outcome,
                           struct error *err);

/* Takes one message from a job's channel into `outcome`. Returns its type, zero for a malformed
 * one, or the job's failure. JOB_TERMINAL fills `out_terminal`, unless that is NULL, with the
 * master and the slave side. */
int console_receive(int channel, struct job_outcome *outcome, int out_terminal[2],
                    struct error *err);
/* Sets the timer for when we may stop along with the command. That is not before the watchers have
 * started: the command's other processes go on, and would be unwatched. */
void console_plan_suspension(struct event *timer, int64_t started_ms);
