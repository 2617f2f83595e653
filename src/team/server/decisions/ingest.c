/* Stores each record of a stream exactly once. Runs in the server's workers; a machine sent the
 * records, and a sandbox chose much of their text. */
#include "team/server/decisions/decisions.h"

#include "team/server/module.h"

#include <inttypes.h>

#define STREAM_BYTES_MAX 64
#define NUMBER_MAX ((int64_t)1 << 52) /* exact in any reader of JSON */
#define ANY_LENGTH INT32_MAX

#define INTO                                                                            \
    "decisions (id, received_ms, machine, time_ms, allowed, kind, sandbox, host, port," \
    " team_revision, lost, side, program, method, path, rule, reason, revision,"        \
    " protocol, operation)"

struct received_batch {
    const char *stream;
    int64_t first;
    bool ends;
    struct log_records records;
};

/* A long text is cut, not refused, since a refusal would hold up all that follows in its stream. */
static int read_record(struct api_call *call, json_t *object, struct log_record *out_record)
{
    static const struct json_member members[] = {
        {"time", JSON_STRING, true, 64},
        {"action", JSON_STRING, true, 64},
        {"kind", JSON_STRING, true, 64},
        {"sandbox", JSON_STRING, false, ANY_LENGTH},
        {"program", JSON_STRING, false, ANY_LENGTH},
        {"host", JSON_STRING, false, ANY_LENGTH},
        {"port", JSON_INTEGER, false, UINT16_MAX},
        {"method", JSON_STRING, false, ANY_LENGTH},
        {"path", JSON_STRING, false, ANY_LENGTH},
        {"protocol", JSON_STRING, false, 64},
        {"operation", JSON_STRING, false, ANY_LENGTH},
        {"rule", JSON_STRING, false, ANY_LENGTH},
        {"reason", JSON_STRING, false, ANY_LENGTH},
        {"revision", JSON_STRING, false, 64},
        {"side", JSON_STRING, false, 64},
        {"team_revision", JSON_INTEGER, false, NUMBER_MAX},
        {"count", JSON_INTEGER, false, NUMBER_MAX},
        {"version", JSON_INTEGER, false, 1},
        {0},
    };
    if (call_check_object(call, "a record", object, members)) {
        return call->status;
    }
    const char *action = json_get_text(object, "action", "");
    *out_record = (struct log_record){
        .sandbox = cut_text(&call->arena, object, "sandbox", 512),
        .revision = json_get_text(object, "revision", NULL),
        .side = json_get_text(object, "side", NULL),
        .team_revision = json_get_number(object, "team_revision"),
        .count = json_get_number(object, "count"),
        .entry = {str_equal(action, "allow"), json_get_text(object, "kind", ""),
                  cut_text(&call->arena, object, "host", 512),
                  (uint16_t)json_get_number(object, "port"),
                  cut_text(&call->arena, object, "method", 64),
                  cut_text(&call->arena, object, "path", 4096),
                  cut_text(&call->arena, object, "rule", 4096),
                  cut_text(&call->arena, object, "reason", 4096),
                  cut_text(&call->arena, object, "program", 4096),
                  json_get_text(object, "protocol", NULL),
                  cut_text(&call->arena, object, "operation", 4096)},
    };
    if (!out_record->entry.allowed && !str_equal(action, "deny")) {
        return call_refuse(call, "a record's \"action\" must be allow or deny");
    }
    if (!date_read(json_get_text(object, "time", ""), &out_record->time_ms)) {
        return call_refuse(call, "a record's \"time\" must be like 2030-01-31T12:00:00.000Z");
    }
    return 0;
}

int decisions_check(struct api_call *call)
{
    static const struct json_member members[] = {
        {"stream", JSON_STRING, true, STREAM_BYTES_MAX},
        {"first", JSON_INTEGER, true, NUMBER_MAX},
        {"records", JSON_ARRAY, true, RECORDS_MAX},
        {"end", JSON_TRUE, .required = false},
        {0},
    };
    const json_t *given = json_object_get(call->json, "records");
    if (json_array_size(given) > RECORDS_MAX) {
        return call_fail(call, 413, "too_large", "send at most %d records at once", RECORDS_MAX);
    }
    if (call_check_object(call, "the body", call->json, members)) {
        return call->status;
    }
    struct received_batch *batch = call->state = arena_alloc(&call->arena, sizeof *batch);
    *batch = (struct received_batch){json_get_text(call->json, "stream", ""),
                                     json_get_number(call->json, "first"),
                                     .ends = json_is_true(json_object_get(call->json, "end"))};
    if (!*batch->stream || !span_all(span_of(batch->stream), is_hex_digit)) {
        return call_refuse(call, "\"stream\" must be hexadecimal digits");
    }
    list_reserve(&call->arena, batch->records, json_array_size(given));
    for (; batch->records.len < json_array_size(given); batch->records.len++) {
        size_t at = batch->records.len;
        if (read_record(call, json_array_get(given, at), &batch->records.items[at])) {
            return call->status;
        }
    }
    return 0;
}

static void insert(struct api_call *call, struct log_records *records)
{
    struct db *db = call->db;
    int64_t first_id = index_next_id(db);
    int64_t id = first_id;
    AUTO_BUF struct buf values = {0};
    size_t width = 0;
    list_each (record, *records) {
        const struct log_entry *entry = &record->entry;
        record->id = id++;
        const struct db_value row[] = {
            INT(record->id),         INT(call->now_ms),
            TEXT(call->who.machine), INT(record->time_ms),
            INT(entry->allowed),     TEXT(entry->kind),
            TEXT(record->sandbox),   TEXT(entry->host),
            INT(entry->port),        INT(record->team_revision),
            INT(record->count),      TEXT(record->side),
            TEXT(entry->program),    TEXT(entry->method),
            TEXT(entry->path),       TEXT(entry->rule),
            TEXT(entry->reason),     TEXT(record->revision),
            TEXT(entry->protocol),   TEXT(entry->operation),
        };
        width = ARRAY_LEN(row);
        buf_add_bytes(&values, row, sizeof row);
    }
    db_insert(db, INTO, width,
              (struct db_values){(const void *)buf_span(&values).data, width * records->len});
    db_run(db, "UPDATE decision_counter SET next_id = $1", ARGS(INT(id)));
    for (int64_t block = first_id / BLOCK_RECORDS; block < id / BLOCK_RECORDS; block++) {
        index_seal(db, block);
    }
    each_module (module) {
        if ((*module)->on_records) {
            (*module)->on_records(call, records);
        }
    }
    call->stored = records->len;
}

/* It takes the time and the sandbox of the record after it, and so shows where they do. */
static struct log_record describe_gap(struct api_call *call, const struct received_batch *batch,
                                      int64_t count)
{
    struct log_record after = batch->records.len > 0 ? batch->records.items[0]
                                                     : (struct log_record){.time_ms = call->now_ms};
    return (struct log_record){
        .time_ms = after.time_ms,
        .sandbox = after.sandbox,
        .count = count,
        .entry = {true, "gap",
                  .reason = arena_printf(&call->arena, "%" PRId64 " record%s never arrived", count,
                                         plural((size_t)count))},
    };
}

struct stored_stream {
    int64_t next;
    bool ended;
};

static void take_stream(void *stream, const struct db_row *row)
{
    *(struct stored_stream *)stream =
        (struct stored_stream){row->values[0].integer, row->values[1].integer != 0};
}

int decisions_store(struct api_call *call)
{
    const struct received_batch *batch = call->state;
    struct stored_stream stream = {0};
    db_each(call->db, "SELECT next, ended FROM streams WHERE machine = $1 AND stream = $2",
            ARGS(TEXT(call->who.machine), TEXT(batch->stream)), take_stream, &stream);
    int64_t end = batch->first + (int64_t)batch->records.len;
    if (stream.ended && end > stream.next) {
        return call_fail(call, 409, "stream_ended", "this stream has ended; begin another");
    }
    struct log_records fresh = {0};
    list_reserve(&call->arena, fresh, batch->records.len + 1);
    if (batch->first > stream.next) {
        fresh.items[fresh.len++] = describe_gap(call, batch, batch->first - stream.next);
    }
    for (int64_t number = MAX(batch->first, stream.next); number < end; number++) {
        fresh.items[fresh.len++] = batch->records.items[number - batch->first];
    }
    if (fresh.len > 0) {
        insert(call, &fresh);
    }
    bool ends = batch->ends && end == MAX(end, stream.next);
    if (fresh.len > 0 || (ends && !stream.ended)) {
        db_run(call->db,
               "INSERT INTO streams (machine, stream, next, ended, opened_ms, touched_ms)"
               " VALUES ($1, $2, $3, $4, $5, $5) ON CONFLICT (machine, stream)"
               " DO UPDATE SET next = $3, ended = $4, touched_ms = $5",
               ARGS(TEXT(call->who.machine), TEXT(batch->stream), INT(end), INT(ends),
                    INT(call->now_ms)));
    }
    return call_json(call, 200, json_pack("{sI}", "next", (json_int_t)MAX(end, stream.next)));
}
