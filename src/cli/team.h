/* What the `ringfort team` commands share. */
#pragma once

#include "cli/args.h"

#include "lib/base/json.h"

/* Says it, and returns the exit code: 1 for a refusal, and 2 for anything else. */
int team_fail(const struct args *args, const struct error *err);
MUST_CHECK int team_read_text(const char *path, size_t limit, json_t **out_text, struct error *err);
/* After a sync: has every run take what it brought, and says how each stands. */
void team_update_runs(const struct context *context);

/* team_status.c */
struct enrolment;
json_t *team_status_to_json(const struct context *context, const struct enrolment *enrolment);
/* Sends BROKER_TEAM to every run, and returns an array of the answers, each with
 * its `sandbox` and `project`. A run that gave none has `failure`. */
json_t *team_ask_runs(const struct context *context);
NOT_NULL const char *team_describe_run(struct arena *arena, const json_t *run);
