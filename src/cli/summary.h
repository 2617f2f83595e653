/* What a person is told when a run ends, and of what a copy holds. */
#pragma once

#include "cli/args.h"
#include "plan/planner.h"
#include "proto/api.h"
#include "workspace/client/work.h"

/* With the requests that the broker has saved, if the sandbox `is_kept`. */
void summary_of_network(const struct workspace *workspace, const struct api_outcome *outcome,
                        bool in_team, bool is_kept);
/* For a run that is `reviewed`. */
void summary_of_work(const struct work *work);

/* The command that goes on with the agent's conversation, if the run has left one. */
void summary_of_conversation(const struct planner *planner, const struct args *args);

/* Why `word` could not be started, given the errno of its exec. Nothing for zero. */
void summary_of_exec_error(const struct context *context, const char *word, int code);
