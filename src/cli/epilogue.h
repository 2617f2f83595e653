/* run --result, --patch and --rm. Once its command starts, ringfort can neither write a file nor
 * start a program, and it may be killed. So a second ringfort, which holds no key, waits for the
 * run's end, and then does what `diff` and `rm` do. */
#pragma once

#include "cli/args.h"

/* Zero at first, but for the first two. Without those options, no call here does anything. */
struct epilogue {
    const struct context *context;
    const struct args *args;

    const char *fresh_name; /* of the sandbox that is made for --rm, or NULL */
    bool was_tried;
    pid_t pid;
    int channel;
};

/* What the second ringfort runs. It is in no list. */
extern const struct command command_epilogue;

enum epilogue_message {
    EPILOGUE_STARTED, /* the sandbox's name */
    EPILOGUE_ENDED,   /* a byte, the exit code; and a struct error, if ringfort failed */
};

/* The sandbox that the options name or call for; NULL for a default one. */
const char *epilogue_choose_name(struct epilogue *epilogue);
/* Refuses a file that a sandbox under `policy` could write or redirect. The first call also starts
 * the process, which is before the sandbox is made. */
MUST_CHECK int epilogue_prepare(struct epilogue *epilogue, const struct policy *policy,
                                struct error *err);
/* Once the sandbox and its log are this run's. */
void epilogue_tell_start(const struct epilogue *epilogue, const char *sandbox);
/* Once the sandbox is unlocked. `failure` is NULL unless ringfort failed or refused. Waits for the
 * process, and returns the exit code. */
int epilogue_finish(struct epilogue *epilogue, int status, const struct error *failure);
