/* Shared by the prover's files. Each prove_* function returns whether it has proved its part.
 * False with no counterexample recorded is inconclusive. */
#pragma once

#include "lib/base/map.h"
#include "lib/prove/paths.h"
#include "lib/prove/prove.h"

/* The two policies, wherever something is kept for each. */
enum side {
    INNER,
    OUTER,
    SIDES,
};

struct prover {
    const struct policy *policies[SIDES];
    struct arena *lasting; /* for the counterexample */
    struct arena *arena;   /* gone with the proof */
    struct budget budget;
    struct proof proof;
};

/* Ends the proof with this counterexample, if the matcher agrees with it. Returns false. */
bool prover_refute(struct prover *prover, struct counterexample found);

bool prove_files(struct prover *prover);
bool prove_also(struct prover *prover);
bool prove_project_paths(struct prover *prover);
bool prove_endpoints(struct prover *prover);
bool prove_keys(struct prover *prover);
bool prove_servers(struct prover *prover);

/* An endpoint, and each policy cut down to the rules that bear on it. Of deny_hosts that leaves the
 * addresses; a denied name has no rules. */
struct cell {
    struct arena *arena;
    struct endpoint endpoint;
    struct policy views[SIDES];
};

bool prove_requests(struct prover *prover, const struct cell *cell);
bool prove_addresses(struct prover *prover, const struct cell *cell);

/* endpoints.c. One name for each way in which a name can match or miss the `patterns`, but for
 * missing them all. */
struct strings names_to_try(struct arena *arena, const struct strings *patterns);

/* operations.c. Adds one operation of this kind for each way in which one can match or miss the
 * cell's lines; none if it has no line of the kind. Returns false if the budget is spent. */
bool operations_to_try(struct prover *prover, const struct cell *cell, enum message_kind kind,
                       struct strings *operations);

/* requests.c. Adds the methods that the routes name. */
void methods_collect(struct arena *arena, struct strings *methods, const struct routes *routes);
/* Drops repeats, and adds one that stands for all the others. */
void methods_complete(struct arena *arena, struct strings *methods);
/* Adds the patterns of the routes that allow the method, unread. */
void patterns_collect(struct arena *arena, struct strings *patterns, const struct routes *routes,
                      const char *method);
