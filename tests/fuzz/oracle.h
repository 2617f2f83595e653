/* A second opinion on HTTP/1.1, from llhttp. */
#pragma once

#include "fuzz.h"

struct http_message {
    struct buf method;
    struct buf target;
    unsigned status;
    struct buf fields; /* lines, as http_add_field writes them */
    struct buf body;
    struct buf trailers;
    bool headed;
    bool whole;
    size_t len;          /* once it is whole, or up to where it was refused */
    const char *refusal; /* or NULL */
};

void http_message_clear(struct http_message *message);
#define AUTO_HTTP_MESSAGE AUTO(http_message_clear)

/* Reads as much of the first message as there is. llhttp knows only a list of methods and a grammar
 * of URLs, and neither frames a message, so any others are let through. */
void oracle_read(struct span text, bool is_request, struct http_message *out_message);
