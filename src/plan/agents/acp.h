/* How an agent speaks the Agent Client Protocol: its entry's `acp:` key. */
#pragma once

#include "lib/policy/parse.h"

struct agent;

/* A program that a run needs, and how to get it. */
struct agent_program {
    const char *title;
    const char *command;
    const char *install; /* may be NULL */
};

struct agent_acp {
    bool possible;
    bool chosen;                  /* for this run */
    struct agent_program adapter; /* its command is NULL if the agent speaks the protocol itself */
    const char *agent_variable;   /* in which the adapter looks for the agent's program */
    bool keeps_mode;              /* the editor is offered none of its modes */
    struct strings args;
    struct variables env;
};

MUST_CHECK int agent_read_acp(void *agent, const struct node *value, struct error *err);
/* Makes this a run under --acp, of `agent`, which is NULL if `word` names none. */
MUST_CHECK int agent_choose_acp(struct agent *agent, const char *word, struct error *err);
