/* One request: what is judged and logged, what is forwarded, and what a refusal says. */
#pragma once

#include "gateway/http.h"
#include "gateway/upstream.h"

/* An answer of the gateway's own. */
struct refusal {
    unsigned status;
    const char *error; /* for programs: policy_denied, bad_request... */
    const char *reason;
    const char *next_step;
    bool names_missing_rule;
    const char *unlisted_address;
    uint32_t rule;
};

struct request {
    struct destination destination;
    char method[METHOD_MAX + 1]; /* "" if the head could not be parsed */
    struct buf path;             /* canonical */
    uint32_t rule;
};

/* Judges a parsed head. If it is allowed, adds the head to forward to `out`: built
 * from what was parsed, with the key in the placeholder's place if one is bound to it. */
MUST_CHECK bool request_admit(struct gateway *gateway, struct request *request,
                              const struct http_head *head, struct buf *out,
                              struct refusal *out_refusal);

struct refusal refusal_of_malformed(unsigned status, const char *reason);
struct refusal refusal_of_upstream(const char *reason);
struct refusal refusal_of_dial(const struct dial_reply *reply);
/* With no refusal, logs the request as allowed. */
void request_record(struct gateway *gateway, struct request *request,
                    const struct refusal *refusal);
/* Logs the refusal and adds the response that tells of it to `out`. */
void request_refuse(struct gateway *gateway, struct request *request, const struct refusal *refusal,
                    bool closing, struct buf *out);
