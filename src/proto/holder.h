/* Between a run's holder and a client: the `ringfort run` that started it, or `ringfort attach`.
 * Messages have the form and the version of api.h's, since a run may outlast an upgrade. One that
 * is malformed gets API_FAILED, and ends the connection. */
#pragma once

#include "proto/api.h"
#include "proto/bell.h"

#include <sys/ioctl.h>

enum holder_message {
    /* From a client. The first comes first, and once. */
    HOLDER_ATTACH = 96, /* holder_request; the terminal to draw on, and a pipe that brings keys */
    HOLDER_RESIZE,      /* holder_request; also the answer to HOLDER_STOPPED */
    HOLDER_SIGNAL,      /* holder_request */
    HOLDER_DETACH,      /* holder_request; HOLDER_RELEASED follows */

    /* From the holder. */
    HOLDER_READY = 112, /* holder_event and the holder_files; to the client that forked it */
    HOLDER_RUNNING,     /* holder_event; to that client, under --detach */
    HOLDER_STOPPED,     /* holder_event; nothing is drawn until the client answers */
    HOLDER_RELEASED, /* holder_event; the holder has closed the terminal. With RELEASE_ENDED comes
                      * the file that the summary is written to */
};

/* Each type reads only what concerns it. */
struct holder_request {
    struct winsize size;
    bool single_byte; /* these two as in struct screen_filter */
    bool maybe_gnu_screen;
    enum bell_style bell;
    uint8_t signal;
};

enum holder_release {
    RELEASE_ENDED, /* the command has, and the holder exits once the run is concluded */
    RELEASE_DETACHED,
    RELEASE_TAKEN, /* by another client */
};

/* Likewise. */
struct holder_event {
    enum holder_release release;
    const char *sandbox; /* these two in HOLDER_READY */
    bool ends_with_client;
};

extern const struct schema holder_request_schema, holder_event_schema;

/* Takes the result of message_receive. Fails, with the reason, unless the message is a request that
 * a client may send which has, or has not, `attached`. Its descriptors are only counted. */
MUST_CHECK int holder_read_request(int received, struct message *message, bool attached,
                                   struct holder_request *out_request, struct error *err);
