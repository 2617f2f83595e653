/* Lets a run outlive its terminal. `ringfort run` forks before it plans anything. The child, the
 * holder, does all that a run does, and leaves the caller's session just before the command starts.
 * The parent is its first client (client.h), and can go without ending it. */
#pragma once

#include "launch/terminal/console.h"
#include "lib/state/holder.h"

struct holder {
    /* Given. */
    bool starts_detached;
    /* Given before holder_open. */
    const char *sandbox;
    const struct notifier *alarm;
    const char *screen_program;
    uint8_t detach_key;
    bool hangup_detaches;

    int first_fd; /* the connection between the two */
    int listener;
    int input_fd;    /* under --detach, if the command's input is not to be its terminal */
    int messages_fd; /* above zero once it is our standard error */
    struct holder_files files;
    struct holder_state state;
    struct holder_loop *loop; /* while the command runs */
};

/* Each is as for console_run. */
struct holder_job {
    struct event_base *events;
    int channel;
    struct job *job;
    uid_t owner;
    const struct strings *readable;
    struct paste *paste;
    int api_fd; /* the supervisor's */
};

/* Whether all three standard streams are one terminal, which no pipeline then shares. */
bool holder_suits_streams(void);
/* Returns zero in the holder, and its process id in the client. */
MUST_CHECK int holder_fork(struct holder *holder, struct error *err);
/* Makes the files and the socket, once the sandbox is locked. */
MUST_CHECK int holder_open(struct holder *holder, int sandbox_fd, struct error *err);
/* As console_run. From here on, standard error is a file in memory, so that a full disk hides
 * nothing from a terminal. holder_finish stores what is left in it. */
MUST_CHECK int holder_run(struct holder *holder, const struct holder_job *job,
                          struct job_outcome *out_outcome, struct error *err);
/* Moves what has been said on standard error to the attached terminal, if there is one. */
void holder_show_messages(struct holder *holder);
/* Shows a bell_text on the attached terminal, or else on the next. */
void holder_ring(struct holder *holder, const char *text);
/* The last thing before the holder exits. */
void holder_finish(struct holder *holder, int exit_code);

/* start.c, for holder.c. */
void holder_describe_terminal(const struct holder *holder, struct job *job);
/* Gives up all that is the caller's: session, streams, other descriptors and folder. */
MUST_CHECK int holder_leave_caller(struct holder *holder, struct error *err);
