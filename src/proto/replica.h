/* Between the process that holds a run's terminal and ringfort-screen, whose standard input is the
 * channel for REPLICA_START. The others go over the channel that comes with that. */
#pragma once

enum replica_message {
    REPLICA_START = 1, /* a descriptor. A new child serves it, and the last one is killed */

    REPLICA_SEEN,   /* output that a terminal was given too */
    REPLICA_UNSEEN, /* output whose queries are to be answered */
    REPLICA_RESIZE, /* struct winsize */
    REPLICA_PAINT,  /* struct terminal_modes */
    REPLICA_TEXT,

    REPLICA_ANSWER, /* to be typed */
    REPLICA_PIECE,  /* of a painting, or of the text */
    REPLICA_DONE,
};
