/* Sends the spool, and keeps it within its limit. Runs in ringfort-team. Every record has a number,
 * and the server drops those that it has: so a call may be repeated at any point, and a record
 * that was lost here leaves a gap there. */
#include "team/sync/client.h"

#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/tree.h"
#include "lib/log/writer.h"
#include "lib/state/lock.h"
#include "team/client/spool.h"

#include <inttypes.h>

/* What a stream's folder and small files take on a disk. */
#define STREAM_OVERHEAD_BYTES ((int64_t)16 * 1024)

static void add_gap(struct buf *out, int stream_fd, const char *reason)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_JSON json_t *run = NULL;
    best_effort(stored_load(stream_fd, SPOOL_RUN_FILE, &run));
    AUTO_JSON json_t *record =
        json_pack("{ss sO? ss ss ss sI}", "time", log_time(&arena, clock_now_ms()), "sandbox",
                  json_object_get(run, "sandbox"), "action", "allow", "kind", "gap", "reason",
                  reason, "team_revision", json_get_number(run, "team_revision"));
    json_add_to(out, record, JSON_COMPACT);
}

/* The gateway may have held records that its supervisor never got. */
static void end_if_killed(int fd)
{
    if (store_is_locked(fd) || spool_end(fd) >= 0) {
        return;
    }
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf line = {0};
    uint64_t count = spool_count(fd);
    add_gap(&line, fd, "the run was killed, so its last records may be missing");
    buf_add_u8(&line, '\n');
    /* If that cannot be written, the number without a record says as much. */
    best_effort(replace_file(fd, spool_segment_name(&arena, count), buf_span(&line), 0600));
    best_effort(spool_save_count(fd, SPOOL_END_FILE, count + 1));
}

static int64_t segment_bytes(int fd, const struct segment *segment)
{
    struct stat st;
    return stat_beneath(fd, segment->name, &st) < 0 ? 0 : st.st_size;
}

static int64_t stream_bytes(struct arena *arena, int fd)
{
    struct segments segments = spool_segments(arena, fd);
    int64_t bytes = STREAM_OVERHEAD_BYTES;
    list_each (segment, segments) {
        bytes += segment_bytes(fd, segment);
    }
    return bytes;
}

/* Whole streams that are dropped leave one behind, which has nothing but their count. */
static void drop_oldest(const struct team_client *client, const struct strings *streams,
                        int64_t bytes)
{
    AUTO_ARENA struct arena arena = {0};
    int64_t room = (int64_t)client->enrolment.spool_bytes - STREAM_OVERHEAD_BYTES;
    struct strings dropped = {0};
    struct spool loss = {client->fd, .bytes_max = client->enrolment.spool_bytes};
    for (size_t i = 0; i < streams->len && bytes > room; i++) {
        AUTO_CLOSE int fd = open_beneath(client->fd, streams->items[i], O_PATH | O_DIRECTORY);
        struct segments segments = spool_segments(&arena, fd);
        for (size_t at = 0; at + 1 < segments.len && bytes > room; at++) {
            bytes -= segment_bytes(fd, &segments.items[at]);
            unlinkat(fd, segments.items[at].name, 0);
        }
        if (bytes > room && spool_end(fd) >= 0) {
            bytes -= stream_bytes(&arena, fd);
            loss.next += spool_unsent(fd);
            strings_add(&arena, &dropped, streams->items[i]);
        }
    }
    spool_close(&loss);
    list_each (stream, dropped) {
        best_effort(loss.failure == 0 && tree_remove(client->fd, *stream));
    }
}

void forward_tidy(const struct team_client *client)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings streams = spool_streams(&arena, client->fd);
    int64_t bytes = 0;
    list_each (stream, streams) {
        AUTO_CLOSE int fd = open_beneath(client->fd, *stream, O_PATH | O_DIRECTORY);
        end_if_killed(fd);
        bytes += stream_bytes(&arena, fd);
    }
    if (bytes > (int64_t)client->enrolment.spool_bytes) {
        drop_oldest(client, &streams, bytes);
    }
}

void forward_renumber(const struct team_client *client)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings streams = spool_streams(&arena, client->fd);
    list_each (stream, streams) {
        AUTO_CLOSE int fd = open_beneath(client->fd, *stream, O_PATH | O_DIRECTORY);
        best_effort(spool_save_count(fd, SPOOL_BASE_FILE, spool_sent(fd)));
    }
}

struct record_batch {
    const char *id;
    int fd;
    uint64_t first;
    uint64_t count;
    struct buf records; /* with commas between them */
};

static void batch_clear(struct record_batch *batch)
{
    buf_clear(&batch->records);
}

/* Those of the segment's records that the server does not have. */
static void batch_fill(struct record_batch *batch, const struct segment *segment, uint64_t sent)
{
    AUTO_BUF struct buf lines = {0};
    spool_read_segment(batch->fd, segment, &lines);
    struct reader in = reader_of(buf_span(&lines));
    uint64_t number = segment->first;
    batch->first = MAX(number, sent);
    for (struct span line; read_until(&in, '\n', &line); number++) {
        if (number < sent) {
            continue;
        }
        AUTO_JSON json_t *record = json_loadb(line.data, line.len, 0, NULL);
        buf_add_text(&batch->records, batch->count++ > 0 ? "," : "");
        if (json_is_object(record)) {
            buf_add(&batch->records, line);
        } else {
            add_gap(&batch->records, batch->fd, "a damaged record");
        }
    }
    /* Else after a power cut, the gap would get a number that the server has, and be dropped. */
    AUTO_CLOSE int fd = batch->count > 0 ? open_regular_beneath(batch->fd, segment->name) : -EBADF;
    best_effort(fd >= 0 && fsync(fd));
}

static int batch_send(struct team_client *client, const struct record_batch *batch, bool end,
                      struct error *err)
{
    AUTO_BUF struct buf body = {0};
    AUTO_JSON json_t *answer = NULL;
    uint64_t base = spool_base(batch->fd);
    base = MIN(base, batch->first);
    buf_printf(&body, "{\"stream\":\"%s\",\"first\":%" PRIu64 ",\"end\":%s,\"records\":[",
               batch->id, batch->first - base, end ? "true" : "false");
    buf_add(&body, buf_span(&batch->records));
    buf_add_text(&body, "]}");
    struct client_request post = {"POST", "/v1/decisions", client->machine_token,
                                  .text = buf_span(&body)};
    if (client_call(client, &post, &answer, err) < 0) {
        return error_code(err);
    }
    uint64_t next = batch->first + batch->count;
    if (json_get_number(answer, "next") < (json_int_t)(next - base)) {
        return error_set(err, -EINVAL, "the team's server did not acknowledge the records");
    }
    best_effort(spool_save_count(batch->fd, SPOOL_SENT_FILE, next));
    return 0;
}

/* The server of release 0.1.0 refuses a batch in which a record names a message, and with it the
 * rest of the stream. It gets those names in the reason. Returns whether there were any. */
static bool batch_make_plain(struct record_batch *batch)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_JSON json_t *records =
        json_loads(arena_printf(&arena, "[%s]", buf_string(&batch->records)), 0, NULL);
    bool changed = false;
    buf_truncate(&batch->records, 0);
    json_each (i, record, records) {
        const char *protocol = json_get_text(record, "protocol", NULL);
        const char *operation = json_get_text(record, "operation", NULL);
        const char *reason = json_get_text(record, "reason", NULL);
        if (protocol) {
            json_object_set_new(record, "reason",
                                json_sprintf("%s%s%s%s%s", protocol, operation ? " " : "",
                                             operation ? operation : "", reason ? ": " : "",
                                             reason ? reason : ""));
            json_object_del(record, "protocol");
            json_object_del(record, "operation");
            changed = true;
        }
        buf_add_text(&batch->records, i > 0 ? "," : "");
        json_add_to(&batch->records, record, JSON_COMPACT);
    }
    return changed;
}

static int forward_stream(struct team_client *client, const char *stream, uint64_t *total,
                          struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_CLOSE int fd = open_beneath(client->fd, stream, O_PATH | O_DIRECTORY);
    /* Before the segments are listed: then the last of them is whole if the stream has ended. */
    int64_t end = spool_end(fd);
    uint64_t sent = spool_sent(fd);
    struct segments segments = spool_segments(&arena, fd);
    bool closed = end == 0;
    for (size_t i = 0; i < segments.len; i++) {
        AUTO(batch_clear) struct record_batch batch = {path_name(stream), .fd = fd};
        batch_fill(&batch, &segments.items[i], sent);
        if (batch.count > 0) {
            sent = batch.first + batch.count;
            closed = (int64_t)sent == end;
            int r = batch_send(client, &batch, closed, err);
            if (r == -EINVAL && batch_make_plain(&batch)) {
                r = batch_send(client, &batch, closed, err);
            }
            if (r < 0) {
                return r;
            }
            *total += batch.count;
        }
        if (i + 1 < segments.len) {
            unlinkat(fd, segments.items[i].name, 0);
        }
    }
    if (end < 0) {
        return 0;
    }
    struct record_batch last = {path_name(stream), fd, .first = (uint64_t)end};
    if (!closed && batch_send(client, &last, true, err) < 0) {
        return error_code(err);
    }
    /* In one step, since half a stream would look like a killed one. */
    const char *bin = SPOOL_FOLDER "/.sent";
    best_effort(tree_remove(client->fd, bin) || renameat(client->fd, stream, client->fd, bin) ||
                tree_remove(client->fd, bin));
    return 0;
}

int forward_all(struct team_client *client, uint64_t *sent, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct strings streams = spool_streams(&arena, client->fd);
    int result = 0;
    list_each (stream, streams) {
        int r = forward_stream(client, *stream, sent, err);
        /* A stream that the server will not take is kept, and does not hold up the others. */
        if (r < 0 && r != -EINVAL) {
            return r;
        }
        result = r < 0 ? r : result;
    }
    return result;
}
