/* Shared by the parse*.c files. */
#pragma once

#include "lib/policy/route.h"

NOT_NULL const char *node_origin(struct arena *arena, const struct node *node);
/* Puts the node's place before the failure that `err` holds. */
int node_locate(const struct node *node, struct error *err);
MUST_CHECK int policy_read_denied_host(void *policy, const struct node *node, struct error *err);
MUST_CHECK int check_variable_name(const struct node *node, struct error *err);
/* A pattern or an address, in its canonical form. */
MUST_CHECK int parse_host(struct arena *arena, struct span text, const char **out_host,
                          struct error *err);

/* Release 0.1.0 took GRAPHQL, MCP and PUSH for HTTP methods, which a sandbox could ask for. This
 * takes such `allow` lines out of a tree, so that the rest of what was stored then still holds. */
void policy_drop_old_lines(const struct node *node);
/* policy_parse without those lines, for a text that nobody can mend, such as a signed revision. */
MUST_CHECK int policy_parse_stored(struct policy *layer, const char *file, struct span bytes,
                                   const struct path_bases *bases, struct error *err);

/* A map of a policy's keys, and the one under `commands`. */
MUST_CHECK int policy_read_layer(struct policy *layer, const struct node *map,
                                 const struct path_bases *bases, struct error *err);
MUST_CHECK int policy_read_commands(struct policy *layer, const struct node *node,
                                    const struct path_bases *bases, struct error *err);

/* parse_mcp.c: the map under `mcp`. */
MUST_CHECK int policy_read_mcp(struct policy *layer, const struct node *node,
                               const struct path_bases *bases, struct error *err);

/* parse_network.c: node_readers whose target is the policy. */
MUST_CHECK int policy_read_ports(void *policy, const struct node *node, struct error *err);
MUST_CHECK int policy_read_dns(void *policy, const struct node *node, struct error *err);
/* parse_gateway.c: likewise. */
MUST_CHECK int policy_read_gateway(void *policy, const struct node *node, struct error *err);
