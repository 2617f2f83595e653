/* Shared by the files that read OpenShell's policies. */
#pragma once

#include "tools/import/importer.h"

struct openshell_endpoint {
    const json_t *json;
    struct host_rule rule; /* its host covers the original's, and is just that if `exact` */
    bool exact;
    const char *protocol; /* NULL unless its rules are enforced */
    const char *scope;    /* the part of the path selector before any wildcard */
};

/* What other endpoints allow on an endpoint's path, where it alone judges. */
enum reach {
    REACH_NOTHING,
    REACH_READING, /* GET, HEAD or OPTIONS */
    REACH_MORE,
};

/* openshell_messages.c. Adds the lines of an enforced `graphql` or `mcp` endpoint: allow lines for
 * `narrow`, which its path covers, and deny lines for `wide`, which covers its path. Returns NULL,
 * or why it must be left out. */
const char *openshell_read_messages(struct import *import, struct openshell_endpoint *target,
                                    const char *narrow, const char *wide, enum reach reach);
