/* The item `push` of `setup`. */
#pragma once

#include "plan/layers/answers.h"
#include "workspace/client/context.h"

/* What would be accepted for this project. False if it has no remote that a rule could name. */
MUST_CHECK bool push_find_answer(const struct context *context, const struct project *project,
                                 struct setup_answer *out_answer);
/* Whether that answer binds this key. */
bool push_has_key(const struct key_binding *key);
/* Fails if `policy` lets the messages that the token of `layer` goes with pass unjudged. */
MUST_CHECK int push_check_policy(const struct policy *policy, const struct policy *layer,
                                 struct error *err);
/* Keeps the token from such messages, and returns what to tell the person. `side` gets a new list
 * of keys, so it may be a shallow copy. */
struct strings push_withhold_token(struct arena *arena, struct policy *side);
/* A part for the agent's guide, or NULL if nothing is accepted. */
const char *push_describe(struct arena *arena, const struct answer_list *answers);
