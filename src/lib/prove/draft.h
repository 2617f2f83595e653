/* From a refused call to the narrowest rule that would allow it. */
#pragma once

#include "lib/base/json.h"
#include "lib/policy/judge.h"

#define DRAFT_PATH_MAX 1024 /* a longer path is drafted as its folder */
#define DRAFT_OPERATIONS_MAX \
    ((size_t)32) /* of one message; the others are drafted when it comes again */

/* As the log has it. What is not known is NULL, or zero. */
struct refused_call {
    const char *host;
    uint16_t port;
    const char *method;
    const char *path;
    const char *program;
    const char *reason;
    bool opaque; /* its bytes are known not to be HTTP */
    enum message_kind message;
    const char *operation; /* the names that judge_message gave */
};

/* Fails if no added rule would help: the call is malformed, a denial covers it, or `policy` allows
 * it by now. A bare name is drafted as read-only access on port 443. */
MUST_CHECK bool draft_rule(struct arena *arena, const struct policy *policy,
                           const struct refused_call *call, struct host_rule *out_rule);

/* For a rule of one host and port that `policy` has among its own: the decision on it, whose cause
 * is a denial if its host or one of its lines is denied outright. */
struct decision draft_denial(const struct policy *policy, const struct host_rule *rule);
/* Whether it is proved, within `budget`, that a rule for one host and port would add nothing to the
 * host rules of `policy`: they allow all of it, or deny it. */
bool draft_is_needless(const struct policy *policy, const struct host_rule *rule, size_t budget);
/* Whether the key would go with some request that this rule for one host and port lets through.
 * What cannot be ruled out within `budget` counts. */
bool draft_sends_key(const struct host_rule *rule, const struct key_binding *key, size_t budget);
/* Whether two rules differ in nothing but their `allow` lines. */
bool draft_is_sibling(const struct host_rule *a, const struct host_rule *b);
/* Whether one of `routes` plainly allows all that `wanted` does. */
bool draft_has_line(const struct routes *routes, const struct route *wanted);
/* Whether `wide` allows all that the drafted rule `narrow` does. */
bool draft_covers(const struct host_rule *wide, const struct host_rule *narrow);
/* One line for the deepest folder that holds all of `routes` with this method. Fails if that would
 * open a whole host to more than reading. The lines of messages are never folded. */
MUST_CHECK bool draft_fold(struct arena *arena, const struct routes *routes, const char *method,
                           struct route *out_route);

/* One item of `hosts`, on one line. */
NOT_NULL const char *draft_text(struct arena *arena, const struct host_rule *rule);
/* The reverse, with every check that a policy file gets. */
MUST_CHECK int draft_parse(struct arena *arena, const char *text, const char *origin,
                           struct host_rule *out_rule, struct error *err);
/* Likewise, as policy_parse_stored reads. The rule may then allow nothing. */
MUST_CHECK int draft_parse_stored(struct arena *arena, const char *text, const char *origin,
                                  struct host_rule *out_rule, struct error *err);
/* What the rule allows beside what its lines spell out, or NULL. */
const char *draft_caveat(const struct host_rule *rule);
/* Such as "api.example.com: POST /v1/items". */
NOT_NULL const char *draft_words(struct arena *arena, const struct host_rule *rule);
