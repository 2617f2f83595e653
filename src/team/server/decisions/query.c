/* A page of the log, as its own records or as OCSF events. Runs in the server's workers. */
#include "team/server/decisions/decisions.h"

#include "lib/log/ocsf.h"
#include "team/server/module.h"

#include <inttypes.h>

#define PAGE_DEFAULT 100
#define PAGE_BYTES_MAX (4 * MIB) /* a page ends after the record that passes this */
#define ID_MAX (INT64_MAX / 2)

#define RECORDS_IN_ORDER                                                                    \
    "SELECT d.id, d.machine, e.name, received_ms, time_ms, sandbox, revision, side,"        \
    " team_revision, lost, allowed, kind, host, port, method, path, rule, reason, program," \
    " protocol, operation"                                                                  \
    " FROM decisions d LEFT JOIN enrolments e ON e.machine = d.machine"                     \
    " WHERE d.id >= $1 AND d.id <= $2 AND time_ms >= $3 AND time_ms < $4 ORDER BY d.id"

struct log_page {
    struct api_call *call;
    struct log_filter filter;
    bool newest_first;
    bool as_ocsf;
    int64_t room;
    int64_t last_id;
    bool has_more;
};

struct stored {
    const char *machine;
    const char *machine_name;
    int64_t received_ms;
    struct log_record record;
};

int decisions_read_filter(struct api_call *call, struct log_filter *out_filter)
{
    struct log_filter filter = {.until_ms = INT64_MAX, .end_id = ID_MAX};
    for (size_t i = 0; i < FILTER_FIELDS; i++) {
        filter.values[i] = variables_get(&call->query, filter_field_names[i]);
    }
    const char *action = filter.values[FILTER_ACTION];
    if (action && !words_contain(WORDS("allow", "deny"), action)) {
        return call_refuse(call, "\"action\" must be allow or deny");
    }
    if (call_query_time(call, "since", &filter.since_ms) ||
        call_query_time(call, "until", &filter.until_ms)) {
        return call->status;
    }
    *out_filter = filter;
    return 0;
}

static struct stored read_row(const struct db_row *row)
{
    const struct db_value *v = row->values;
    return (struct stored){
        v[1].bytes.data,
        v[2].bytes.data,
        v[3].integer,
        {v[0].integer,
         v[4].integer,
         v[5].bytes.data,
         v[6].bytes.data,
         v[7].bytes.data,
         v[8].integer,
         v[9].integer,
         {v[10].integer != 0, v[11].bytes.data, v[12].bytes.data, (uint16_t)v[13].integer,
          v[14].bytes.data, v[15].bytes.data, v[16].bytes.data, v[17].bytes.data, v[18].bytes.data,
          v[19].bytes.data, v[20].bytes.data}},
    };
}

static json_t *unless_zero(int64_t number)
{
    return number ? json_integer(number) : NULL;
}

static json_t *to_json(struct arena *arena, const struct stored *stored)
{
    const struct log_record *record = &stored->record;
    const struct log_entry *entry = &record->entry;
    return json_pack(
        "{sI ss ss? ss ss ss? ss* ss ss ss? ss? so? ss? ss? ss? ss? ss? so? so* ss* ss*}", "id",
        (json_int_t)record->id, "machine", stored->machine, "machine_name", stored->machine_name,
        "received", log_time(arena, stored->received_ms), "time", log_time(arena, record->time_ms),
        "sandbox", record->sandbox, "side", record->side, "action",
        entry->allowed ? "allow" : "deny", "kind", entry->kind, "program", entry->program, "host",
        entry->host, "port", unless_zero(entry->port), "method", entry->method, "path", entry->path,
        "rule", entry->rule, "reason", entry->reason, "revision", record->revision, "team_revision",
        unless_zero(record->team_revision), "count", unless_zero(record->count), "protocol",
        entry->protocol, "operation", entry->operation);
}

static json_t *to_ocsf(struct arena *arena, const struct stored *stored)
{
    const struct log_record *record = &stored->record;
    json_t *event = ocsf_event(&(struct log_line){
        .time = log_time(arena, record->time_ms),
        .sandbox = record->sandbox ? record->sandbox : "",
        .revision = record->revision,
        .entry = record->entry,
        .side = record->side,
    });
    json_object_set_new(event, "device",
                        json_pack("{ss ss* si}", "uid", stored->machine, "name",
                                  stored->machine_name, "type_id", 0));
    json_object_update_new(json_object_get(event, "metadata"),
                           json_pack("{ss sI}", "uid", arena_printf(arena, "%" PRId64, record->id),
                                     "logged_time", (json_int_t)stored->received_ms));
    json_object_update_new(json_object_get(event, "unmapped"),
                           json_pack("{so* so* ss*}", "team_revision",
                                     unless_zero(record->team_revision), "count",
                                     unless_zero(record->count), "side", record->side));
    return event;
}

static void add_record(void *context, const struct db_row *row)
{
    AUTO_ARENA struct arena arena = {0};
    struct log_page *page = context;
    struct buf *out = &page->call->answer;
    page->has_more = page->room == 0 || out->len > PAGE_BYTES_MAX;
    if (page->has_more) {
        return;
    }
    struct stored stored = read_row(row);
    AUTO_JSON json_t *json = (page->as_ocsf ? to_ocsf : to_json)(&arena, &stored);
    buf_add_text(out, page->last_id ? ",\n" : "\n");
    json_add_to(out, json ? json : json_null(), JSON_COMPACT | JSON_ENSURE_ASCII);
    page->last_id = stored.record.id;
    page->room--;
}

/* Each run of matches is one statement. */
static void add_block(struct log_page *page, const struct block *block)
{
    int64_t step = page->newest_first ? -1 : 1;
    int64_t base = block->number * BLOCK_RECORDS;
    for (int64_t place = page->newest_first ? BLOCK_RECORDS - 1 : 0;
         place >= 0 && place < BLOCK_RECORDS && !page->has_more; place += step) {
        int64_t start = place;
        if (!marks_have(&block->matches, (size_t)start)) {
            continue;
        }
        while (marks_have(&block->matches, (size_t)(place + step))) {
            place += step;
        }
        db_each(page->call->db,
                page->newest_first ? RECORDS_IN_ORDER " DESC LIMIT $5"
                                   : RECORDS_IN_ORDER " LIMIT $5",
                ARGS(INT(base + MIN(start, place)), INT(base + MAX(start, place)),
                     INT(page->filter.since_ms), INT(page->filter.until_ms), INT(page->room + 1)),
                add_record, page);
    }
}

static bool add_chunk(void *context, struct chunk *chunk)
{
    struct log_page *page = context;
    for (size_t i = 0; i < chunk->len; i++) {
        add_block(page, &chunk->blocks[i]);
    }
    return !page->has_more;
}

int decisions_query(struct api_call *call)
{
    const char *format = variables_get(&call->query, "format");
    struct log_page page = {call, .newest_first = !variables_get(&call->query, "after"),
                            .as_ocsf = format && str_equal(format, "ocsf"), .room = PAGE_DEFAULT};
    int64_t after = 0;
    if (call_check_query(call, WORDS(FILTER_PARAMETERS, "before", "after", "limit", "format")) ||
        decisions_read_filter(call, &page.filter) ||
        call_query_number(call, "before", 0, ID_MAX, &page.filter.end_id) ||
        call_query_number(call, "after", 0, ID_MAX, &after) ||
        call_query_number(call, "limit", 1, RECORDS_MAX, &page.room)) {
        return call->status;
    }
    if (format && !words_contain(WORDS("json", "ocsf"), format)) {
        return call_refuse(call, "\"format\" must be json or ocsf");
    }
    page.filter.first_id = after + 1;
    call_bytes(call, 200, "application/json", span_of("{\"records\":["));
    call_add_header(call, "Cache-Control", "no-store");
    index_search(call->db, &page.filter, page.newest_first, add_chunk, &page);
    buf_printf(&call->answer, "],\"next\":%s}\n",
               page.has_more ? arena_printf(&call->arena, "%" PRId64, page.last_id) : "null");
    return call->status;
}
