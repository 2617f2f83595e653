/* Decides what the editor and the agent get of each other's messages. It does no input or output:
 * bytes are put into a side's `peer.in`, and taken from its `peer.out`. */
#pragma once

#include "helpers/acp/display.h"
#include "helpers/acp/shape.h"

#define FILTER_PENDING_MAX 1024 /* requests that one side has yet to answer */

struct filter_side {
    const char *name;
    const struct acp_method *methods;
    struct rpc_peer peer;
    json_t *pending; /* by id: {id, method, session, worked}, of each request that it was sent */
};

struct acp_filter {
    struct arena arena;
    struct filter_side editor;
    struct filter_side agent;
    struct shared_folders folders; /* empty until the run has started */
    const char *after_work;
    const char *after_failed_load;
    const char *why_no_modes; /* empty if the editor may choose among the agent's modes */
    const char *end;          /* why the agent answers no more, or NULL */
    bool answered;            /* the editor has been sent a response */

    json_t *noted;      /* has a key for each note of this turn */
    struct buf notes;   /* those that wait for a turn, in which alone an editor shows them */
    bool in_text;       /* the agent is in the middle of a text, which a note would cut into */
    json_t *last_chunk; /* the editor's last message without its text, if it was a chunk of text */
    struct markdown markdown; /* as that text left it */
};

void filter_init(struct acp_filter *filter);
void filter_clear(struct acp_filter *filter);
/* Takes the body of ACP_START. */
MUST_CHECK bool filter_start(struct acp_filter *filter, struct reader body);
/* Handles each whole line that `from` has sent. The filter has started or ended. */
void filter_take(struct acp_filter *filter, struct filter_side *from);
/* Tells the person, unless it has said the same in this turn. */
void filter_note(struct acp_filter *filter, const char *text);
/* Fails the editor's requests with these words, now and from now on. */
void filter_end(struct acp_filter *filter, const char *why);
