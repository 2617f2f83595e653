/* The headers that the user has told an agent to add to its model's requests: an entry's
 * `headers`. Any of their values may be a secret, so the agent gets a placeholder for each. */
#pragma once

#include "lib/policy/policy.h"

#define HEADERS_BYTES_MAX (16 * KIB)

struct custom_headers {
    const char *env;      /* NULL if the entry has none */
    bool commas;          /* else each has a line of its own */
    struct strings plain; /* names of headers that are no secret */
    const char *line;     /* one more that is none, or NULL */
};
