/* Shared by parse.c and parse_hosts.c. */
#pragma once

#include "policy/policy.h"

NOT_NULL const char *node_origin(struct arena *arena, const struct node *node);
/* Puts the node's place before the failure that `err` holds. */
int node_locate(const struct node *node, struct error *err);
int node_not_built(const struct node *node, const char *what, struct error *err);
MUST_CHECK int policy_read_denied_host(void *policy, const struct node *node, struct error *err);
