/* policy: the proof about an MCP server's tools, against trying every short name. */
#include "unit.h"

#include "lib/prove/tools.h"

#define LETTERS "abAz"
#define NAME_LEN_MAX 5
#define ROUNDS 400

static uint32_t draw(uint32_t *state, uint32_t bound)
{
    *state = *state * 1664525U + 1013904223U;
    return (*state >> 16) % bound;
}

static struct strings draw_patterns(struct arena *arena, uint32_t *state)
{
    struct strings patterns = {0};
    for (uint32_t count = draw(state, 3); count > 0; count--) {
        char *pattern = arena_alloc(arena, 4);
        for (uint32_t i = 0, len = 1 + draw(state, 3); i < len; i++) {
            pattern[i] = "abA**"[draw(state, 5)];
        }
        strings_add(arena, &patterns, pattern);
    }
    return patterns;
}

static struct tool_rules draw_rules(struct arena *arena, uint32_t *state)
{
    struct tool_rules rules = {.allow = draw_patterns(arena, state)};
    rules.names_allow = rules.allow.len > 0;
    rules.ask = draw_patterns(arena, state);
    rules.deny = draw_patterns(arena, state);
    return rules;
}

static bool some_name_exceeds(const struct tool_rules *inner, const struct tool_rules *outer,
                              char *name, size_t len)
{
    name[len] = '\0';
    bool found = len > 0 && tools_judge(inner, name) > tools_judge(outer, name);
    for (const char *letter = LETTERS; !found && len < NAME_LEN_MAX && *letter; letter++) {
        name[len] = *letter;
        found = some_name_exceeds(inner, outer, name, len + 1);
    }
    return found;
}

TEST(test_tools_proof_agrees_with_the_matcher)
{
    uint32_t seed = 1;
    size_t counts[PROOF_WITHIN + 1] = {0};
    for (size_t round = 0; round < ROUNDS; round++) {
        AUTO_ARENA struct arena arena = {0};
        struct tool_rules inner = draw_rules(&arena, &seed);
        struct tool_rules outer = draw_rules(&arena, &seed);
        size_t budget = PROOF_BUDGET;
        const char *tool = NULL;
        char name[NAME_LEN_MAX + 1];
        enum proof_result result = tools_prove(&arena, &inner, &outer, &budget, &tool);
        counts[result]++;
        assert_true(result == PROOF_EXCEEDS ? tools_judge(&inner, tool) > tools_judge(&outer, tool)
                                            : !some_name_exceeds(&inner, &outer, name, 0));
    }
    assert_int_equal(counts[PROOF_INCONCLUSIVE], 0);
    assert_true(counts[PROOF_EXCEEDS] > ROUNDS / 10 && counts[PROOF_WITHIN] > ROUNDS / 10);
}

TEST(test_tools_proof_keeps_to_its_budget)
{
    AUTO_ARENA struct arena arena = {0};
    struct tool_rules rules = {0};
    const char *tool = NULL;
    size_t budget = PROOF_BUDGET / 100;
    for (int letter = 'a'; letter <= 'z'; letter++) {
        strings_printf(&arena, &rules.deny, "*%c*!", letter);
    }
    assert_int_equal(tools_prove(&arena, &rules, &rules, &budget, &tool), PROOF_INCONCLUSIVE);
}
