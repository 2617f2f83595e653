/* Every network verdict is made here. Hosts and paths come in canonical form. */
#pragma once

#include "lib/policy/operation.h"

enum verdict {
    VERDICT_DENY,
    VERDICT_ALLOW,
};

enum cause {
    CAUSE_UNLISTED_HOST,
    CAUSE_UNLISTED_PORT,
    CAUSE_UNLISTED_ROUTE,
    CAUSE_UNLISTED_OPERATION,
    CAUSE_UNLISTED_PROGRAM,
    CAUSE_DENIED_HOST,
    CAUSE_DENIED_ROUTE,
    CAUSE_DENIED_OPERATION,
    CAUSE_UNREAD_MESSAGE,
    CAUSE_DELETED_REF,
    CAUSE_AMBIGUOUS_PATH,
    CAUSE_PRIVATE_ADDRESS,
    CAUSE_FORBIDDEN_ADDRESS,
    CAUSE_ALLOWED,
};

#define NO_RULE UINT32_MAX

struct decision {
    enum verdict verdict;
    enum cause cause;
    uint32_t rule; /* numbered through `hosts` and then `deny_hosts`, or NO_RULE */
};

struct access_request {
    struct endpoint endpoint;
    const char *method;
    struct span path;
    /* The caller's executable and those of its ancestors. Empty for an unknown caller. */
    struct strings caller;
    enum message_kind message; /* as which it has been read, if it has */
    const char *operation;     /* one of that message's; NULL if it has none */
};

/* May the name be looked up? It may if any port is open on it. */
struct decision judge_name(const struct policy *policy, const char *host);
/* May any program connect? */
struct decision judge_endpoint(const struct policy *policy, struct endpoint endpoint);
/* Whether it matters here who calls. */
bool judge_needs_caller(const struct policy *policy, struct endpoint endpoint);
/* May this caller connect? */
struct decision judge_connection(const struct policy *policy, struct endpoint endpoint,
                                 const struct strings *caller);
/* May its bytes pass uninspected? A deny line for the endpoint can hold only if they are inspected,
 * so under one, `tcp` counts as `full`. */
struct decision judge_tunnel(const struct policy *policy, struct endpoint endpoint,
                             const struct strings *caller);
/* Allowed only if it is allowed however a server might read the path. */
struct decision judge_request(const struct policy *policy, const struct access_request *request);
/* For a request that judge_request refuses unread: as which kind of message it must be read to be
 * judged again, or MESSAGE_NONE if that cannot help. Where allow lines of several kinds share its
 * path, `request->message` is preferred. If it then proves to be no such message, such as a fetch
 * where a push may open, the first refusal stands. */
enum message_kind judge_message_kind(const struct policy *policy,
                                     const struct access_request *request);
/* Judges a message of the kind `request->message`. It is allowed only if each of `operations` is,
 * and there may be none. `out_names` is replaced with those that the decision is about, as
 * operation_list_add lists them: all, if it is allowed, and else those refused for its cause. A
 * ref is listed without "own:". */
struct decision judge_message(const struct policy *policy, const struct access_request *request,
                              const struct strings *operations, struct buf *out_names);
/* May this endpoint be dialled at an address that its name resolved to? */
struct decision judge_address(const struct policy *policy, struct endpoint endpoint,
                              struct address address);
/* Is the key bound to this endpoint, on any path? */
bool key_has_endpoint(const struct key_binding *key, struct endpoint endpoint);
/* Does the key go with this request, however a server might read the path? */
bool key_covers(const struct key_binding *key, const struct access_request *request);

/* Whether a denial is the cause, which no added rule can lift. */
bool cause_is_denial(enum cause cause);
NOT_NULL const char *cause_words(enum cause cause);
/* The origin of a decision's rule; NULL for NO_RULE or a number out of range. */
const char *policy_rule_origin(const struct policy *policy, uint32_t rule);

bool access_allows(enum host_access access, const char *method);
bool rule_has_port(const struct host_rule *rule, uint16_t port);
bool rule_matches(const struct host_rule *rule, struct endpoint endpoint);
/* Whether the rule allows any request at all. */
bool rule_grants(const struct host_rule *rule);
bool rule_admits(const struct host_rule *rule, const struct strings *caller);
