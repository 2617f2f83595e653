/* A request to http://policy.local, as the gateway reads it and the supervisor answers it. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

#define QUESTION_BODY_MAX (64 * KIB)

struct question {
    const char *method;
    const char *path;
};

/* In the gateway. Returns 0, or an HTTP status with its body in `out_error_json`. */
MUST_CHECK int question_read(struct arena *arena, const char *method, struct span path,
                             struct span query, struct span body, struct question *out,
                             struct buf *out_error_json);
/* What does not fit into one message is answered with 413. */
void question_encode(const struct question *question, struct buf *out);
/* In the supervisor. What it gives may borrow from `in` and from `arena`. */
MUST_CHECK bool question_decode(struct arena *arena, struct reader *in, struct question *out);
