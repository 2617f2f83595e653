/* What an answer to a request must pass, whether its run goes on or has ended. */
#pragma once

#include "broker/queue/queue.h"
#include "lib/log/writer.h"
#include "plan/layers/boundary.h"

/* `policy` has the request's rule in it. */
MUST_CHECK int request_check_approval(const struct request *request, const struct policy *policy,
                                      const struct boundary *boundary, struct error *err);
MUST_CHECK int request_check_denial(const struct request *request, struct error *err);
/* -EPERM for one that was unfolded, and so cannot be approved. */
MUST_CHECK int request_check_standing(const struct request *request, struct error *err);
/* For the answer that it now has, or with `failure` one that was refused. */
struct log_entry request_log_entry(struct arena *arena, const struct request *request, bool running,
                                   const struct error *failure);

/* Whether a tool call can be answered, or with `save` approved for good. */
MUST_CHECK int request_check_call(const struct request *request, bool save, struct error *err);
