/* The root fields of a GraphQL document's operation. No I/O, and linear time. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/span.h"

#define GRAPHQL_DEPTH_MAX 128
#define GRAPHQL_FIELD_NAME_MAX 200

/* Adds "query.FIELD", "mutation.FIELD" or "subscription.FIELD" for each root field of the operation
 * that has this name, or of the only one if the name is empty. A field counts whatever its alias,
 * directives or type condition. `tokens` counts those of a whole batch. Returns NULL, or why the
 * document is refused. */
MUST_CHECK const char *graphql_document_read(struct arena *arena, struct span text,
                                             struct span operation_name, size_t *tokens,
                                             struct strings *fields);
