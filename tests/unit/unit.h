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

TEST(test_text_is_escaped);
TEST(test_paths);
TEST(test_numbers);
TEST(test_names_survive_json);
TEST(test_map);
TEST(test_policy_errors);
TEST(test_policy_limits);
TEST(test_policy_widenings);
TEST(test_hostnames);
TEST(test_addresses);
TEST(test_globs);
TEST(test_canonical_paths);
TEST(test_requests_are_judged);
TEST(test_dialled_addresses_are_judged);
TEST(test_request_heads);
TEST(test_response_heads);
TEST(test_bodies);
TEST(test_dns);
TEST(test_records);
TEST(test_protected_paths);
TEST(test_index_listings);
TEST(test_mutated_input);
