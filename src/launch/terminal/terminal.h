/* Joins the person's terminal to the sandbox's private one. */
#pragma once

#include "launch/paste/keys.h"
#include "launch/terminal/answers.h"
#include "launch/terminal/relay.h"
#include "proto/job.h"

struct terminal {
    bool present;
    bool controlling; /* it is this session's, so job control applies */
    bool shared;      /* with other programs of a pipeline */
    bool bypassed;    /* output may reach it through a pipe or a file, unfiltered */
    int input_fd;
    int output_fd;
    int master;
    int slave;              /* only to see whether keys are still unread; set with `master` */
    struct termios initial; /* of the private one */
    struct terminal_claim *claim;
    pid_t restorer;
    int restorer_fd;
    bool end_owed; /* Ctrl-D was typed, and is yet to be passed on */
    bool end_unread;
    struct screen_filter filter;
    struct answer_filter answers;
    struct paste_filter *paste; /* NULL if no image can be pasted */
    struct relay keys;
    struct relay screen;
    struct event *retry;
};

/* Looks at the standard streams, and says what the job's terminal must be like. */
void terminal_open(struct terminal *terminal, struct job_terminal *out_wanted);
/* Takes `master` over. */
void terminal_start(struct terminal *terminal, struct event_base *events, int master);
/* In place of that, where another process has the master and draws: makes the terminal raw, and
 * relays its keys to `to`. The caller may have set the hooks of `keys`, whose owner is the
 * terminal.
 */
void terminal_start_keys(struct terminal *terminal, struct event_base *events, int to);
/* Brings size and modes up to date; for SIGWINCH and SIGCONT. */
void terminal_sync(struct terminal *terminal);
/* Sends the person's terminal bytes of our own, if they would not land in the middle of something
 * that the sandbox is sending. Returns whether it did. */
bool terminal_interject(struct terminal *terminal, struct span bytes);
/* Shows what is left and gives the terminal its own modes back. With `tidy`, also ends what a
 * killed program leaves on: the second screen, a hidden cursor, mouse reports. */
void terminal_release(struct terminal *terminal, bool tidy);
/* Gives the terminal back and stops this process, and unless `alone` the rest of its job too.
 * Returns when it has been continued. */
void terminal_suspend(struct terminal *terminal, bool alone);
void terminal_clear(struct terminal *terminal);
