/* Plans the sandboxes of the policy's `mcp:` servers, and the agent's way to them. */
#pragma once

#include "lib/policy/mcp_entry.h"
#include "plan/sandbox/draft.h"

/* `policy`, with its servers' keys and variables among its own: what the keyring works from. */
NOT_NULL const struct policy *servers_key_policy(const struct policy *policy);
/* `policy`, with its servers' write grants among its own: what the workspace helper protects. */
NOT_NULL const struct policy *servers_work_policy(const struct policy *policy);
struct host_program servers_filter_program(const struct context *context);
/* Fills the draft of one server's sandbox, from the agent's, which has been filled. */
MUST_CHECK int server_fill(const struct sandbox_draft *agent, const struct mcp_entry *server,
                           struct sandbox_draft *out_draft, struct error *err);
/* Shows the client and each server's socket in the agent's sandbox. */
MUST_CHECK int servers_connect(struct sandbox_draft *agent, struct error *err);
