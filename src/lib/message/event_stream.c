/* Splits and rewrites an event stream. Runs in the gateway, on a server's bytes. */
#include "lib/message/event_stream.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool is_within_line(uint8_t c)
{
    return c != '\r' && c != '\n';
}

static bool read_line_end(struct reader *in)
{
    return read_literal(in, "\r\n") || read_literal(in, "\n") || read_literal(in, "\r");
}

static bool read_line(struct reader *in, struct span *out_line)
{
    *out_line = read_while(in, is_within_line);
    return read_line_end(in) || out_line->len > 0;
}

/* Consumes the name of a data line. */
static bool read_data_name(struct reader *line)
{
    read_literal(line, BYTE_ORDER_MARK);
    return read_literal(line, "data") && (read_literal(line, ": ") || read_literal(line, ":") ||
                                          reader_left(line) == 0 || read_line_end(line));
}

size_t event_stream_next(struct span text, size_t *scanned)
{
    struct reader start = reader_of(text);
    bool has_data = read_data_name(&start);
    struct reader in = reader_of(text);
    best_effort(read_skip(&in, *scanned));
    for (;;) {
        read_while(&in, is_within_line);
        /* What follows a line's end decides what that end is, so it is read again. */
        *scanned = text.len - reader_left(&in);
        if (read_line_end(&in) && (!has_data || read_line_end(&in))) {
            *scanned = 0;
            return text.len - reader_left(&in);
        }
        if (reader_left(&in) == 0) {
            return 0;
        }
    }
}

void event_stream_read_data(struct span event, struct buf *out)
{
    struct reader in = reader_of(event);
    for (struct span line; read_line(&in, &line);) {
        struct reader value = reader_of(line);
        if (read_data_name(&value)) {
            buf_add(out, value.rest);
            buf_add_u8(out, '\n');
        }
    }
}

void event_stream_rewrite(struct span event, struct span data, struct buf *out)
{
    struct reader in = reader_of(data);
    for (struct span line; read_until(&in, '\n', &line);) {
        buf_add_text(out, "data: ");
        buf_add(out, line);
        buf_add_u8(out, '\n');
    }
    in = reader_of(event);
    for (struct span line; read_line(&in, &line);) {
        struct reader value = reader_of(line);
        if (!read_data_name(&value)) {
            buf_add(out, line);
            buf_add_u8(out, '\n');
        }
    }
}
