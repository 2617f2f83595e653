/* What no policy may exceed. */
#pragma once

#include "lib/policy/mcp_entry.h"
#include "lib/prove/prove.h"
#include "plan/layers/file_access.h"
#include "proto/plan.h"

#define USER_BOUNDARY_FILE "boundary.yaml"

struct boundary_file {
    const char *name;      /* as the person gave it */
    struct strings places; /* each link on the way to the file, and last the file */
    struct policy policy;  /* resolved, and with the agents that it admits */
    bool is_teams;         /* which is in no file, and so has no `places` */
    /* Reading the whole catalog would slow every start in a team. If this is set, `policy` has just
     * that agent, and a proof that fails is tried again with all. */
    const char *only_agent;
};

/* Read once, so that a change to a file in mid-run cannot widen it. */
struct boundary {
    LIST_OF(struct boundary_file) files; /* all of them hold */
    struct file_roots roots;
};

/* The team's boundary and the user's own, if there are such, and last that of `sources`. */
MUST_CHECK int boundary_load(struct arena *arena, const struct places *places,
                             const struct layer_sources *sources, struct boundary *out_boundary,
                             struct error *err);

/* Puts that of `sources->team` in the place of the team's earlier one, if it has a revision. */
MUST_CHECK int boundary_set_team(struct arena *arena, struct boundary *boundary,
                                 const struct layer_sources *sources, struct error *err);
/* The same, with one that has been read. */
void boundary_put_team(struct arena *arena, struct boundary *boundary, struct boundary_file team);
/* Afterwards no file has `only_agent`, so no proof reads the catalog or a variable. */
void boundary_admit_all(struct arena *arena, struct boundary *boundary);
/* As boundary_put_team, with one that allows nothing. */
void boundary_close_team(struct arena *arena, struct boundary *boundary);
/* NULL if there is none. */
const struct boundary_file *boundary_of_team(const struct boundary *boundary);

/* For commands that only look: just the team's boundary, so with no file if there is none. */
MUST_CHECK int boundary_load_team(struct arena *arena, const struct places *places,
                                  const struct layer_sources *sources,
                                  struct boundary *out_boundary, struct error *err);

struct boundary_proof {
    struct proof proof;
    const struct boundary_file *file; /* unless it is within all of them */
};

/* The boundary as it holds for the sandbox of this MCP server. */
struct boundary boundary_of_server(struct arena *arena, const struct boundary *boundary,
                                   const char *name);
/* Whether just this one of a policy's servers lies within it. */
bool boundary_holds_server(const struct boundary *boundary, const struct mcp_entry *server);

/* For a merged policy. */
struct boundary_proof boundary_prove(struct arena *arena, const struct boundary *boundary,
                                     const struct policy *policy);
/* Zero if it is within. Else -EPERM, with the counterexample or the lack of one in words. */
MUST_CHECK int boundary_explain(const struct boundary_proof *found, const char *what,
                                struct error *err);
/* Both of those. It keeps no memory, so it can be called at each change of a long run. */
MUST_CHECK int boundary_check(const struct boundary *boundary, const struct policy *policy,
                              struct error *err);

/* effective.c: the second proof, on the mounts and variables of a sandbox's plan. `from_files` are
 * those that --env-file set. It also refuses a sandbox that could write a boundary's file. */
MUST_CHECK int boundary_check_sandbox(const struct boundary *boundary,
                                      const struct sandbox_plan *sandbox,
                                      const struct variables *from_files, struct error *err);
