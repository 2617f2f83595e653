/* A policy as one process hands it to another: whole, and with each rule's origin. */
#pragma once

#include "lib/policy/policy.h"
#include "proto/codec.h"

/* `agent_side` is not written. */
extern const struct schema policy_schema;
extern const struct schema host_rule_schema;
extern const struct schema port_link_schema;
extern const struct schema variable_schema;

extern const struct schema mcp_entry_schema;
