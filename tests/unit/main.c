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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_text_is_escaped),
        cmocka_unit_test(test_paths),
        cmocka_unit_test(test_numbers),
        cmocka_unit_test(test_names_survive_json),
        cmocka_unit_test(test_map),
        cmocka_unit_test(test_policy_errors),
        cmocka_unit_test(test_policy_limits),
        cmocka_unit_test(test_policy_widenings),
        cmocka_unit_test(test_hostnames),
        cmocka_unit_test(test_addresses),
        cmocka_unit_test(test_globs),
        cmocka_unit_test(test_canonical_paths),
        cmocka_unit_test(test_requests_are_judged),
        cmocka_unit_test(test_dialled_addresses_are_judged),
        cmocka_unit_test(test_request_heads),
        cmocka_unit_test(test_response_heads),
        cmocka_unit_test(test_bodies),
        cmocka_unit_test(test_dns),
        cmocka_unit_test(test_records),
        cmocka_unit_test(test_protected_paths),
        cmocka_unit_test(test_index_listings),
        cmocka_unit_test(test_mutated_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
