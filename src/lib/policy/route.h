/* One line of a rule: "METHOD /path", or "GRAPHQL", "MCP" or "PUSH", a path and an operation. */
#pragma once

#include "lib/policy/policy.h"

#define PUSH_SUFFIX "/git-receive-pack" /* after a repository's path */

/* Returns NULL, or what is wrong with the line. */
MUST_CHECK const char *parse_route(struct arena *arena, const char *text, struct route *out_route);
NOT_NULL const char *route_text(struct arena *arena, const struct route *route);

/* These two say on which paths a line bears, given all else about a request. The matcher and the
 * prover both go by them. */
struct route_question {
    const char *method;
    enum message_kind message; /* as which the request was read */
    const char *operation;     /* NULL for a message that has none */
};

/* The pattern of the paths on which an allow line allows the request, or NULL. */
const char *route_allows(const struct route *route, const struct route_question *question);

enum route_denial {
    DENIES_NOTHING,
    DENIES_ROUTE,     /* on `pattern` */
    DENIES_OPERATION, /* on `aliases` */
    DENIES_UNREAD,    /* on `aliases`, as the request may carry what the line denies */
};

enum route_denial route_denies(const struct route *route, const struct route_question *question);
