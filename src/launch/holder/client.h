/* A holder's client: it lends the person's terminal, reads its keys, and takes part in job control.
 * It never sees what the command prints. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"
#include "lib/state/holder.h"

enum client_end {
    CLIENT_UNSEEN,  /* the holder has gone or is about to, and had not taken the terminal */
    CLIENT_ENDED,   /* the command has, on this terminal */
    CLIENT_RUNNING, /* under --detach */
    CLIENT_DETACHED,
    CLIENT_REPLACED, /* by another */
};

struct holder_client {
    int fd;
    pid_t child; /* the holder, in its first client */
    struct holder_files files;
    const char *sandbox;
    bool is_vital; /* the run ends with it, so signals are for the command */
    int signal;    /* that made it detach, or zero */
};

/* For the parent of holder_fork. False if the holder has exited before the command's start. */
MUST_CHECK bool client_await_ready(struct holder_client *client, struct arena *arena);
/* After that, under --detach. */
enum client_end client_await_running(const struct holder_client *client);
/* For any other process, with the files open. -ESRCH if the holder has gone. */
MUST_CHECK int client_connect(struct holder_client *client, int sandbox_fd, struct error *err);
/* Confines this process, and returns an enum client_end once the terminal is its own again. */
MUST_CHECK int client_attach(struct holder_client *client, struct error *err);
void client_clear(struct holder_client *client);
