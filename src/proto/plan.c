/* The fields of plan.h, as tables for codec.c. */
#include "proto/plan.h"

#include "proto/policy_codec.h"

#define T struct planned_socket
static const struct schema socket_schema =
    SCHEMA(T, TEXT_FIELD(T, listener), TEXT_FIELD(T, real), TEXT_FIELD(T, origin),
           BOOL_FIELD(T, folder_shown));
#undef T

#define T struct sandbox_plan
static const struct schema sandbox_schema =
    SCHEMA(T, OPTIONAL_TEXT_FIELD(T, side), STRUCT_FIELD(T, policy, policy_schema),
           STRUCT_FIELD(T, layout, layout_schema), LIST_FIELD(T, sockets, socket_schema),
           STRINGS_FIELD(T, argv), STRINGS_FIELD(T, env), TEXT_FIELD(T, cwd),
           OPTIONAL_TEXT_FIELD(T, job_socket), POINTER_FIELD(T, server, mcp_entry_schema),
           BYTES_FIELD(T, user), BOOL_FIELD(T, restorable), BOOL_FIELD(T, no_unix_sockets),
           OPTIONAL_TEXT_FIELD(T, home), OPTIONAL_TEXT_FIELD(T, copy),
           LIST_FIELD(T, seeds, seed_schema), STRINGS_FIELD(T, covered_in_project));
#undef T

#define T struct host_program
static const struct schema host_program_schema =
    SCHEMA(T, OPTIONAL_TEXT_FIELD(T, path), STRINGS_FIELD(T, argv), STRINGS_FIELD(T, env));
#undef T

#define T struct planned_key
static const struct schema key_schema =
    SCHEMA(T, TEXT_FIELD(T, env), TEXT_FIELD(T, placeholder),
           STRUCT_FIELD(T, command, host_program_schema), BYTES_FIELD(T, lifetime_ms),
           BYTES_FIELD(T, asked_ms), OPTIONAL_TEXT_FIELD(T, login_file),
           OPTIONAL_TEXT_FIELD(T, login_spec), BYTES_FIELD(T, login_wait_ms));
#undef T

#define T struct plan
const struct schema plan_schema = SCHEMA(
    T, TEXT_FIELD(T, name), TEXT_FIELD(T, folder), TEXT_FIELD(T, state), TEXT_FIELD(T, driver),
    BYTES_FIELD(T, landlock_abi), BOOL_FIELD(T, joinable), BOOL_FIELD(T, started_in_subfolder),
    BOOL_FIELD(T, managed), BOOL_FIELD(T, continues_log), LIST_FIELD(T, sandboxes, sandbox_schema),
    LIST_FIELD(T, keys, key_schema), STRINGS_FIELD(T, outputs), STRINGS_FIELD(T, host_env),
    TEXT_FIELD(T, ca_folder), STRUCT_FIELD(T, gateway, host_program_schema),
    STRUCT_FIELD(T, team_token, host_program_schema), STRUCT_FIELD(T, broker, host_program_schema),
    STRUCT_FIELD(T, mcp_filter, host_program_schema), SPAN_FIELD(T, broker_setup),
    BOOL_FIELD(T, in_team));
#undef T

size_t plan_sandboxes_at_start(const struct plan *plan)
{
    size_t count = 0;
    while (count < plan->sandboxes.len && !plan->sandboxes.items[count].server) {
        count++;
    }
    return count;
}
