/* GraphQL's tokens (section 2.1 of its specification). No I/O. */
#pragma once

#include "lib/base/span.h"

#define GRAPHQL_TOKENS_MAX 100000

/* A punctuator is its own character. */
enum {
    GRAPHQL_FAULT,
    GRAPHQL_END,
    GRAPHQL_NAME,
    GRAPHQL_NUMBER,
    GRAPHQL_STRING,
    GRAPHQL_SPREAD,
};

struct graphql_lexer {
    struct reader in;
    size_t count;
    uint8_t token;
    struct span name;    /* of a GRAPHQL_NAME */
    const char *problem; /* of a GRAPHQL_FAULT, if there is more to say than that it is one */
};

void graphql_lexer_advance(struct graphql_lexer *lexer);
