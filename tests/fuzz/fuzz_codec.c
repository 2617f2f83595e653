/* The values that processes hand each other. */
#include "fuzz.h"

#include "proto/spawner.h"

static const struct schema *const schemas[] = {
    &api_notice_schema,     &api_answer_schema,    &api_origins_schema,  &plan_schema,
    &api_rules_schema,      &api_refusal_schema,   &api_question_schema, &api_records_schema,
    &api_port_schema,       &api_status_schema,    &api_outcome_schema,  &spawn_request_schema,
    &caller_request_schema, &caller_answer_schema, &api_masking_schema,
};

/* The first byte chooses the table. */
static const struct span codec_seeds[] = {
    BYTES("\0\1\1text\0"),
    BYTES("\1\1\7\0\0\0\x93\1\0\0\0\2no"),
    BYTES("\2\0\0\0\2\1a\0\1\0"),
};

/* What is read is written as the same bytes, so no two messages mean the same. */
FUZZ(codec, 20000)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf again = {0};
    struct reader in = reader_of(input);
    const struct schema *schema = schemas[fuzz_byte(&in) % ARRAY_LEN(schemas)];
    void *value = arena_alloc(&arena, schema->size);
    if (codec_read(schema, &arena, in.rest, value)) {
        codec_write(schema, value, &again);
        require_same(in.rest, buf_span(&again));
        fuzz_accepted();
    }
}
