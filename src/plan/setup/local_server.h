/* What `setup` offers for a local MCP server of an agent's settings: an entry of `mcp:`. */
#pragma once

#include "plan/personal/mcp.h"
#include "plan/setup/offers.h"

struct local_server_offer {
    json_t *policy;      /* without its version; the caller's */
    const char *summary; /* names all that it would be given */
};

/* Whether to offer it: it needs a secret, or the person has named it. */
bool local_server_is_offered(const struct offer_search *search, const struct mcp_server *server,
                             const struct setup_answer *like);
/* `like` has the item, the term and the agent. */
struct local_server_offer local_server_offer(const struct offer_search *search,
                                             const struct mcp_server *server,
                                             const struct setup_answer *like);
/* Fails if a server of this layer would run what a sandbox can change. */
MUST_CHECK int local_server_check(const struct offer_search *search, const struct policy *layer,
                                  struct error *err);
