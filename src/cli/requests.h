/* What `requests`, `approve` and `deny` share. */
#pragma once

#include "cli/registry.h"
#include "cli/screen.h"

/* What a request would allow, and then all else that the person should know. `project` is the
 * current one, or NULL. */
struct strings requests_describe(struct arena *arena, const struct filed_request *filed,
                                 const char *project);
/* What an answer that was taken has done. */
NOT_NULL const char *requests_outcome(struct arena *arena, const struct filed_request *filed,
                                      enum ruling ruling);

/* inbox.c: the live list, on a terminal. Returns when the person leaves it. */
MUST_CHECK int inbox_run(const struct context *context, const char *project, struct error *err);
/* Why a request is denied. NULL if the person thinks better of it. */
const char *inbox_ask_reason(struct arena *arena, struct screen *screen, const char *id);
