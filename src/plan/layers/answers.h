/* What the person has answered to `ringfort setup`, for one project. STATE/setup/ID.json lists the
 * answers. Each holds the piece of policy that was on the screen, so whatever the project comes to
 * say later cannot change what an answer allows. */
#pragma once

#include "lib/policy/policy.h"
#include "lib/state/places.h"

#define ITEM_HISTORY "history"
#define ITEM_DEPENDENCIES "dependencies"
#define ITEM_PRESETS "presets"
#define ITEM_ENV "env"
#define ITEM_LOGIN "login"
#define ITEM_CLOUD "cloud"
#define ITEM_PUSH "push"
#define ITEM_MCP "mcp:" /* and a server's name */

enum answer_state {
    ANSWER_NONE,
    ANSWER_NO,
    ANSWER_YES,
};

/* An item has one of these for each of its terms: each preset, file, remote or login. */
struct setup_answer {
    const char *item;
    const char *term;
    const char *agent;  /* NULL if it holds for every agent and command */
    const char *policy; /* the text of a policy file; NULL for a login or a cloud */
    enum answer_state state;
};

struct answer_list {
    struct setup_answer *items;
    size_t len;
    size_t cap;
};

/* Whether any project has a record. */
bool answers_exist(const struct places *places);
/* Empty if nothing is recorded, or `project` is NULL. */
MUST_CHECK int answers_load(struct arena *arena, const struct places *places, const char *project,
                            struct answer_list *out_answers, struct error *err);
/* And the same agent. */
bool answer_has_same_item(const struct setup_answer *a, const struct setup_answer *b);
/* The one with the same item, term and agent, or NULL. */
const struct setup_answer *answers_find(const struct answer_list *answers,
                                        const struct setup_answer *like);
/* Lays `changes` over the record, in one step. One with no state is taken out. */
MUST_CHECK int answers_change(const struct places *places, const char *project,
                              const struct answer_list *changes, struct error *err);
/* Whether it is accepted, for a run of this agent. `agent` is NULL for a plain command. */
bool answer_holds(const struct setup_answer *answer, const char *agent);
/* What is accepted for the agent, of an item that has one term, such as a login's name; or NULL. */
const char *answers_term(const struct answer_list *answers, const char *item, const char *agent);
/* Its piece of policy, in which each origin names the item. `layer` is empty but for its arena. */
MUST_CHECK int answer_compile(const struct setup_answer *answer, struct policy *layer,
                              struct error *err);
