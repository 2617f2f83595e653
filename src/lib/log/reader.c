/* Turns log lines into records. Runs in the person's commands; a sandbox chose much of the text. */
#include "lib/log/reader.h"

#include "lib/base/clock.h"

#define READ_BYTES (64 * KIB)

struct log_line log_line_of(const json_t *record)
{
    return (struct log_line){
        {0},
        json_get_text(record, "time", ""),
        json_get_text(record, "sandbox", ""),
        json_get_text(record, "revision", NULL),
        {
            .allowed = str_equal(json_get_text(record, "action", ""), "allow"),
            .kind = json_get_text(record, "kind", ""),
            .host = json_get_text(record, "host", NULL),
            .port = (uint16_t)json_get_number(record, "port"),
            .method = json_get_text(record, "method", NULL),
            .path = json_get_text(record, "path", NULL),
            .protocol = json_get_text(record, "protocol", NULL),
            .operation = json_get_text(record, "operation", NULL),
            .rule = json_get_text(record, "rule", NULL),
            .program = json_get_text(record, "program", NULL),
            .reason = json_get_text(record, "reason", NULL),
        },
        json_get_text(record, "side", NULL),
    };
}

static json_t *parse_line(struct span text, struct log_line *out_line)
{
    json_t *record = json_loadb(text.data, text.len, 0, NULL);
    if (!json_get_text(record, "action", NULL)) {
        json_decref(record);
        return NULL;
    }
    *out_line = log_line_of(record);
    out_line->text = text;
    return record;
}

/* Its time is lost with it, and the present one passes every filter. */
static json_t *describe_damage(struct arena *arena, struct log_line *out_line)
{
    return parse_line(span_of(arena_printf(
                          arena,
                          "{\"time\":\"%s\",\"sandbox\":null,\"action\":\"allow\",\"kind\":\"gap\","
                          "\"program\":null,\"host\":null,\"port\":null,\"method\":null,"
                          "\"path\":null,\"rule\":null,\"reason\":\"a damaged record\","
                          "\"revision\":null,\"version\":1}",
                          log_time(arena, clock_now_ms()))),
                      out_line);
}

void log_read(int fd, struct buf *rest, void (*visit)(void *context, const struct log_line *line),
              void *context)
{
    for (ssize_t got; fd >= 0 && (got = read(fd, buf_room(rest, READ_BYTES), READ_BYTES)) > 0;) {
        buf_added(rest, (size_t)got);
        struct reader in = reader_of(buf_span(rest));
        for (struct span text; read_until(&in, '\n', &text);) {
            AUTO_ARENA struct arena arena = {0};
            struct log_line line;
            AUTO_JSON json_t *record = parse_line(text, &line);
            record = record ? record : describe_damage(&arena, &line);
            visit(context, &line);
        }
        buf_drop(rest, rest->len - reader_left(&in));
    }
}
