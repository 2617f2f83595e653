/* What the unit tests share. Each file holds tables of cases for one layer. */
#pragma once

#include "policy/policy.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define each_case(name, table) \
    for (__auto_type name = &(table)[0]; name < (table) + ARRAY_LEN(table); name++)
/* Names the case that failed. */
#define check(condition, label) check_case(condition, #condition, label)
/* A literal, with any NUL in it. */
#define BYTES(literal)               \
    {                                \
        literal, sizeof(literal) - 1 \
    }
#define TEST(name) void name(__attribute__((unused)) void **state)

void check_case(bool holds, const char *condition, const char *label);
/* `text` follows "version: 1". */
struct policy policy_of(struct arena *arena, const char *text);

#define ALL_TESTS(X)                                                                          \
    X(test_text_is_escaped)                                                                   \
    X(test_paths)                                                                             \
    X(test_numbers)                                                                           \
    X(test_names_survive_json)                                                                \
    X(test_map)                                                                               \
    X(test_policy_errors) X(test_policy_limits) X(test_policy_widenings) X(test_hostnames)    \
        X(test_addresses) X(test_globs) X(test_canonical_paths) X(test_requests_are_judged)   \
            X(test_dialled_addresses_are_judged) X(test_request_heads) X(test_response_heads) \
                X(test_bodies) X(test_dns) X(test_records) X(test_protected_paths)            \
                    X(test_index_listings) X(test_mutated_input)

#define DECLARE(name) TEST(name);
ALL_TESTS(DECLARE)
