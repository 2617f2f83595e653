/* The `terminal` section of a policy: how a run leaves its terminal. */
#pragma once

#include "lib/base/json.h"
#include "lib/policy/document.h"
#include "lib/policy/policy.h"

MUST_CHECK int policy_read_terminal(struct policy *layer, const struct node *node,
                                    struct error *err);
json_t *policy_terminal_to_json(const struct policy *policy);
/* The character that is pressed with Ctrl to detach, or zero if no key does. */
uint8_t policy_detach_key(const struct policy *policy);
