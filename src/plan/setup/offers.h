/* What `setup` can ask about in a project now, with what has been answered. */
#pragma once

#include "plan/layers/boundary.h"
#include "plan/layers/layers.h"
#include "workspace/client/context.h"

enum offer_source {
    OFFER_USUAL,
    OFFER_PROJECT_SERVER, /* an MCP server that the project names, and not the person */
    OFFER_EARLIER,        /* accepted once, though nothing calls for it now */
};

/* One row of the screen: those of an item's terms that have been answered alike. */
struct offer {
    const char *item;
    const char *agent; /* NULL if it holds for every agent and command */
    enum answer_state state;
    struct answer_list answers;
    const char *summary; /* names every term */
    const char *detail;  /* what it means to accept */
    const char *lack;    /* what the agent goes without; NULL if that is not its concern */
    const char *barred;  /* how it exceeds the boundary, or NULL */
    bool suggested;
    bool
        is_needed; /* a login without which the agent cannot start: it gets a question of its own */
    enum offer_source source;
    struct answer_list replaces; /* the earlier address of a remote or a server */
    bool chosen;                 /* at first as it was answered, or else as it is suggested */
};

struct offers {
    struct offer *items;
    size_t len;
    size_t cap;
};

struct offer_search {
    const struct context *context;
    const struct workspace *workspace; /* with its project and `distrusted` */
    const struct layer_sources *sources;
    const struct base_policy *base; /* without its answers laid over it */
    const struct boundary *boundary;
    LIST_OF(const struct agent *) agents;
    bool for_run;        /* so only what is not accepted, and what bears on this run */
    bool has_credential; /* the run's options may give one */
    bool dry;            /* nothing may be written */
    bool quick;          /* only the items' names are wanted, so few folders are searched */
    struct variables named_servers; /* each mcp:NAME of --with, and the hosts after it, or "" */
};

/* For a run, the suggested ones come first. */
struct offers offers_find(const struct offer_search *search);
/* Whether the agent has a key or a login that it would use unasked. */
bool offers_agent_has_credential(const struct context *context, const struct policy *policy,
                                 const struct agent *agent);
/* Fails if accepting it would stop runs from starting. It may run a key's command. */
MUST_CHECK int offer_check(const struct offer_search *search, const struct offer *offer,
                           struct error *err);
/* Fails if this answer is what takes the policy outside the boundary. */
MUST_CHECK int offer_prove(const struct base_policy *base, const struct layer_sources *sources,
                           const struct boundary *boundary, const struct setup_answer *answer,
                           struct error *err);
/* A part for the agent's guide, or NULL if it lacks nothing. */
const char *offers_describe_lacks(struct arena *arena, const struct offers *offers);
