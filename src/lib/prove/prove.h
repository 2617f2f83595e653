/* Decides whether all that one policy allows, another allows too. For the network, "allows" means
 * what judge.h says. Both policies are merged, with their presets expanded. Paths on the host are
 * compared as text, so the caller resolves links and spells out the default access. */
#pragma once

#include "lib/base/json.h"
#include "lib/policy/judge.h"

/* In steps of a few nanoseconds. Each byte that is kept counts as one, so it bounds memory too. */
#define PROOF_BUDGET ((size_t)200 * 1000 * 1000)

enum proof_result {
    PROOF_INCONCLUSIVE,
    PROOF_EXCEEDS,
    PROOF_WITHIN,
};

extern const char *const proof_result_words[];

/* Beside each, what a counterexample's `subject` holds. */
enum excess {
    EXCESS_REQUEST,
    EXCESS_TUNNEL,
    EXCESS_CONNECTION,
    EXCESS_ADDRESS,      /* the address */
    EXCESS_KEY,          /* its variable. The request is empty if the key goes with none */
    EXCESS_READ,         /* the path on the host */
    EXCESS_WRITE,        /* the same */
    EXCESS_PROJECT_PATH, /* from the project's top */
    EXCESS_IGNORED_PATH, /* the same */
    EXCESS_PASSED,       /* the variable */
    EXCESS_SET,          /* the same */
    EXCESS_SOCKET,       /* its path */
    EXCESS_PUBLISHED,    /* the port is the request's */
    EXCESS_HOST_PORT,    /* the same */
    EXCESS_MODE,         /* its word */
    EXCESS_GIT,          /* the same */
    EXCESS_LIMIT,        /* its key under `limits` */
    EXCESS_FAKE_IP,
    EXCESS_DEPENDENCIES,
    EXCESS_SERVER,         /* an MCP server's name */
    EXCESS_SERVER_COMMAND, /* its words */
    EXCESS_SERVER_PROJECT, /* the word for its access */
    EXCESS_TOOL,           /* a name */
    EXCESS_UNASKED_TOOL,   /* the same */
};

/* One thing that the policy allows and the boundary does not. */
struct counterexample {
    enum excess kind;
    const char *subject;
    struct access_request request; /* as much of it as matters */
    const char *origin;            /* of the rule that allows it, or NULL */
    const char *denied_by;         /* the origin of the boundary's denial, or NULL */
    const struct key_binding *key; /* the policy's, for EXCESS_KEY */
    const char *server;            /* the MCP server that has it, or NULL for the sandbox itself */
};

struct proof {
    enum proof_result result;
    struct counterexample counterexample; /* if it exceeds */
    size_t work;
};

/* A counterexample has been put to the matcher. It lives in `arena` and in the two policies. */
struct proof prove_within(struct arena *arena, const struct policy *policy,
                          const struct policy *boundary, size_t budget);

/* describe.c. What the policy allows, as in "POST https://example.com/x". */
NOT_NULL const char *counterexample_words(struct arena *arena, const struct counterexample *found);
/* The operands with which `ringfort why` asks about it, or NULL if it cannot. */
const char *counterexample_question(struct arena *arena, const struct counterexample *found);
json_t *counterexample_to_json(const struct counterexample *found);

/* files.c. The rule that decides a path: the most specific, and at a tie the one that grants less.
 * NULL if there is none. */
const struct file_rule *policy_file_rule(const struct policy *policy, const char *path);
