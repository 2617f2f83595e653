/* Runs every unit test. */
#include "unit.h"

void check_case(bool holds, const char *condition, const char *label)
{
    if (!holds) {
        fail_msg("not so for \"%s\": %s", label, condition);
    }
}

struct policy policy_of(struct arena *arena, const char *text)
{
    struct policy policy = {.arena = arena};
    struct error err = {0};
    int r = policy_parse(&policy, "p", span_of(arena_printf(arena, "version: 1\n%s", text)),
                         &(struct path_bases){"/home/u", "/project"}, &err);
    check(r == 0, err.what);
    return policy;
}

static struct CMUnitTest tests[256];
static size_t test_count;

void add_test(struct CMUnitTest test)
{
    if (test_count == ARRAY_LEN(tests)) {
        abort();
    }
    tests[test_count++] = test;
}

int main(void)
{
    return _cmocka_run_group_tests("unit", tests, test_count, NULL, NULL) != 0;
}
