/* The fields of lib/policy/policy.h, as tables for codec.c. */
#include "proto/policy_codec.h"

#include "lib/policy/mcp_entry.h"

static const struct schema port_schema = {
    sizeof(uint16_t), (const struct schema_field[]){{FIELD_BYTES, .size = sizeof(uint16_t)}, {0}}};

#define T struct address_range
static const struct schema range_schema =
    SCHEMA(T, BYTES_FIELD(T, base), NUMBER_FIELD(T, bits, 128));
#undef T

#define T struct file_rule
static const struct schema file_rule_schema = SCHEMA(
    T, TEXT_FIELD(T, path), NUMBER_FIELD(T, access, FILE_WRITE), OPTIONAL_TEXT_FIELD(T, origin));
#undef T

#define T struct route
static const struct schema route_schema =
    SCHEMA(T, TEXT_FIELD(T, method), TEXT_FIELD(T, path), TEXT_FIELD(T, pattern),
           NUMBER_FIELD(T, message, MESSAGE_PUSH), OPTIONAL_TEXT_FIELD(T, operation),
           OPTIONAL_TEXT_FIELD(T, discovery), STRINGS_FIELD(T, aliases));
#undef T

#define T struct host_rule
const struct schema host_rule_schema = SCHEMA(
    T, TEXT_FIELD(T, host), BOOL_FIELD(T, any_port), LIST_FIELD(T, ports, port_schema),
    NUMBER_FIELD(T, access, ACCESS_TCP), LIST_FIELD(T, allow, route_schema),
    LIST_FIELD(T, deny, route_schema), LIST_FIELD(T, addresses, range_schema),
    BOOL_FIELD(T, names_programs), STRINGS_FIELD(T, programs), OPTIONAL_TEXT_FIELD(T, origin));
#undef T

#define T struct denied_host
static const struct schema denied_host_schema =
    SCHEMA(T, TEXT_FIELD(T, host), OPTIONAL_TEXT_FIELD(T, origin));
#undef T

#define T struct endpoint
static const struct schema endpoint_schema = SCHEMA(T, TEXT_FIELD(T, host), BYTES_FIELD(T, port));
#undef T

#define T struct key_binding
static const struct schema key_binding_schema =
    SCHEMA(T, TEXT_FIELD(T, env), TEXT_FIELD(T, placeholder), OPTIONAL_TEXT_FIELD(T, header),
           OPTIONAL_TEXT_FIELD(T, query), LIST_FIELD(T, hosts, endpoint_schema),
           BOOL_FIELD(T, names_paths), LIST_FIELD(T, paths, route_schema),
           STRINGS_FIELD(T, command), BYTES_FIELD(T, lifetime_ms), OPTIONAL_TEXT_FIELD(T, origin),
           BOOL_FIELD(T, signs), OPTIONAL_TEXT_FIELD(T, service), OPTIONAL_TEXT_FIELD(T, region));
#undef T

#define T struct preset_use
static const struct schema preset_use_schema =
    SCHEMA(T, TEXT_FIELD(T, name), OPTIONAL_TEXT_FIELD(T, origin));
#undef T

#define T struct port_link
const struct schema port_link_schema =
    SCHEMA(T, BYTES_FIELD(T, outer), BYTES_FIELD(T, inner), OPTIONAL_TEXT_FIELD(T, origin));
#undef T

#define T struct variable
const struct schema variable_schema = SCHEMA(T, TEXT_FIELD(T, name), TEXT_FIELD(T, value));
#undef T

#define T struct team_gateway
static const struct schema team_gateway_schema =
    SCHEMA(T, STRUCT_FIELD(T, endpoint, endpoint_schema), STRINGS_FIELD(T, keys),
           OPTIONAL_TEXT_FIELD(T, ca), BYTES_FIELD(T, recheck_ms), BYTES_FIELD(T, grace_ms),
           STRUCT_FIELD(T, reach, policy_schema), OPTIONAL_TEXT_FIELD(T, origin));
#undef T

#define T struct mcp_entry
const struct schema mcp_entry_schema =
    SCHEMA(T, TEXT_FIELD(T, name), STRINGS_FIELD(T, command),
           NUMBER_FIELD(T, project, MCP_PROJECT_WRITE), BOOL_FIELD(T, tools.names_allow),
           STRINGS_FIELD(T, tools.allow), STRINGS_FIELD(T, tools.ask), STRINGS_FIELD(T, tools.deny),
           OPTIONAL_TEXT_FIELD(T, origin), STRUCT_FIELD(T, own, policy_schema));
#undef T

#define T struct policy
const struct schema policy_schema = SCHEMA(
    T, ARENA_FIELD(T, arena), NUMBER_FIELD(T, defaults, SWITCH_ON),
    NUMBER_FIELD(T, mode, MODE_IN_PLACE), NUMBER_FIELD(T, git, GIT_HISTORY),
    BOOL_FIELD(T, names_git), NUMBER_FIELD(T, checkpoints, SWITCH_ON),
    NUMBER_FIELD(T, dependencies, SWITCH_ON), STRINGS_FIELD(T, include), STRINGS_FIELD(T, hide),
    LIST_FIELD(T, also, file_rule_schema), LIST_FIELD(T, files, file_rule_schema),
    LIST_FIELD(T, sockets, file_rule_schema), STRINGS_FIELD(T, env_pass),
    LIST_FIELD(T, env_set, variable_schema), LIST_FIELD(T, tool_files, variable_schema),
    LIST_FIELD(T, hosts, host_rule_schema), LIST_FIELD(T, deny_hosts, denied_host_schema),
    LIST_FIELD(T, presets, preset_use_schema), NUMBER_FIELD(T, unlisted, UNLISTED_ASK),
    LIST_FIELD(T, keys, key_binding_schema), POINTER_FIELD(T, gateway, team_gateway_schema),
    LIST_FIELD(T, published, port_link_schema), LIST_FIELD(T, host_ports, port_link_schema),
    BYTES_FIELD(T, names_base), NUMBER_FIELD(T, fake_ip, SWITCH_ON), BYTES_FIELD(T, limits),
    NUMBER_FIELD(T, preflight, SWITCH_ON), OPTIONAL_TEXT_FIELD(T, detach_key),
    NUMBER_FIELD(T, hangup_detaches, SWITCH_ON), OPTIONAL_TEXT_FIELD(T, agents_origin),
    STRINGS_FIELD(T, agents), LIST_FIELD(T, mcp, mcp_entry_schema),
    POINTER_FIELD(T, commands, policy_schema));
#undef T
