/* The values of api.h, as tables for codec.c. */
#include "proto/api.h"
#include "proto/policy_codec.h"

#define SANDBOX_FIELD(type) NUMBER_FIELD(type, sandbox, PLAN_SANDBOXES_MAX - 1)

const struct schema api_nothing_schema = {1, (const struct schema_field[]){{0}}};

#define T struct api_subscription
const struct schema api_subscription_schema = SCHEMA(T, BYTES_FIELD(T, topics));
#undef T

#define T struct api_started
const struct schema api_started_schema =
    SCHEMA(T, BYTES_FIELD(T, uncaptured), BYTES_FIELD(T, owner));
#undef T

#define T struct api_finish
const struct schema api_finish_schema = SCHEMA(T, BYTES_FIELD(T, marks));
#undef T

#define T struct api_attachment
const struct schema api_attachment_schema = SCHEMA(T, BOOL_FIELD(T, attached));
#undef T

#define T struct api_notice
const struct schema api_notice_schema = SCHEMA(T, BOOL_FIELD(T, alarm), TEXT_FIELD(T, text));
#undef T

#define T struct api_bell
const struct schema api_bell_schema =
    SCHEMA(T, BOOL_FIELD(T, awaited), TEXT_FIELD(T, host), BOOL_FIELD(T, is_server));
#undef T

#define T struct api_rules
const struct schema api_rules_schema =
    SCHEMA(T, SANDBOX_FIELD(T), STRUCT_FIELD(T, policy, policy_schema));
#undef T

#define T struct api_generation
const struct schema api_generation_schema = SCHEMA(T, SANDBOX_FIELD(T), BYTES_FIELD(T, count));
#undef T

#define T struct record
static const struct schema refused_schema = SCHEMA(
    T, NUMBER_FIELD(T, kind, RECORD_KIND_COUNT - 1), BYTES_FIELD(T, port),
    OPTIONAL_TEXT_FIELD(T, host), OPTIONAL_TEXT_FIELD(T, method), OPTIONAL_TEXT_FIELD(T, path),
    OPTIONAL_TEXT_FIELD(T, reason), OPTIONAL_TEXT_FIELD(T, program), BYTES_FIELD(T, ticket),
    NUMBER_FIELD(T, message, MESSAGE_PUSH), OPTIONAL_TEXT_FIELD(T, operation));
#undef T

#define T struct api_refusal
const struct schema api_refusal_schema =
    SCHEMA(T, SANDBOX_FIELD(T), STRUCT_FIELD(T, record, refused_schema));
#undef T

#define T struct api_question
const struct schema api_question_schema =
    SCHEMA(T, SANDBOX_FIELD(T), BYTES_FIELD(T, ticket), SPAN_FIELD(T, question));
#undef T

#define T struct api_answer
const struct schema api_answer_schema = SCHEMA(T, SANDBOX_FIELD(T), BYTES_FIELD(T, ticket),
                                               BYTES_FIELD(T, status), SPAN_FIELD(T, text));
#undef T

#define T struct log_entry
static const struct schema entry_schema = SCHEMA(
    T, BOOL_FIELD(T, allowed), TEXT_FIELD(T, kind), OPTIONAL_TEXT_FIELD(T, host),
    BYTES_FIELD(T, port), OPTIONAL_TEXT_FIELD(T, method), OPTIONAL_TEXT_FIELD(T, path),
    OPTIONAL_TEXT_FIELD(T, rule), OPTIONAL_TEXT_FIELD(T, reason), OPTIONAL_TEXT_FIELD(T, program),
    OPTIONAL_TEXT_FIELD(T, protocol), OPTIONAL_TEXT_FIELD(T, operation));
#undef T

#define T struct api_record
const struct schema api_record_schema =
    SCHEMA(T, SANDBOX_FIELD(T), OPTIONAL_TEXT_FIELD(T, time), OPTIONAL_TEXT_FIELD(T, name),
           OPTIONAL_TEXT_FIELD(T, revision), STRUCT_FIELD(T, entry, entry_schema));
#undef T

#define T struct api_records
const struct schema api_records_schema = SCHEMA(T, LIST_FIELD(T, records, api_record_schema));
#undef T

#define T struct api_server
const struct schema api_server_schema = SCHEMA(T, SANDBOX_FIELD(T), TEXT_FIELD(T, reason));
#undef T

#define T struct api_port
const struct schema api_port_schema =
    SCHEMA(T, SANDBOX_FIELD(T), STRUCT_FIELD(T, link, port_link_schema));
#undef T

#define T struct api_origins
const struct schema api_origins_schema = SCHEMA(T, STRINGS_FIELD(T, origins));
#undef T

#define T struct api_path
const struct schema api_path_schema = SCHEMA(T, SANDBOX_FIELD(T), TEXT_FIELD(T, path));
#undef T

#define T struct key_mask
static const struct schema mask_schema = SCHEMA(T, TEXT_FIELD(T, env), TEXT_FIELD(T, placeholder));
#undef T

#define T struct api_masking
const struct schema api_masking_schema =
    SCHEMA(T, SPAN_FIELD(T, text), LIST_FIELD(T, keys, mask_schema));
#undef T

#define T struct api_status
const struct schema api_status_schema = SCHEMA(T, LIST_FIELD(T, published, port_link_schema));
#undef T

#define T struct api_operation
const struct schema api_operation_schema =
    SCHEMA(T, NUMBER_FIELD(T, operation, BROKER_TEAM), TEXT_FIELD(T, text));
#undef T

#define T struct tally
static const struct schema tally_schema =
    SCHEMA(T, STRUCT_FIELD(T, entry, entry_schema), BYTES_FIELD(T, count));
#undef T

#define T struct api_outcome
const struct schema api_outcome_schema =
    SCHEMA(T, BOOL_FIELD(T, stopped), BYTES_FIELD(T, log_failure), OPTIONAL_TEXT_FIELD(T, fault),
           BYTES_FIELD(T, refusal_count), LIST_FIELD(T, tallies, tally_schema));
#undef T
