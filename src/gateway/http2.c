/* HTTP/2 for both sides. Runs in the gateway, on frames from the sandbox and the network. A peer is
 * given room to send only as its bytes are taken by the other side, which is the back-pressure. */
#include "gateway/http2.h"

#include "lib/http/answer.h"

#define FRAME_HEADER_BYTES 9
#define FIRST_WINDOW ((size_t)NGHTTP2_INITIAL_WINDOW_SIZE)
#define WINDOW_MAX (4 * MIB)
#define WINDOWS_IN_ALL (64 * MIB)
#define CONNECTION_WINDOW (1 << 30)
#define FIELD_OVERHEAD 32 /* RFC 9113 section 6.5.2 */
#define DECODED_HEAD_MAX (4 * HTTP_HEAD_MAX)
#define DECODED_ANSWER_HEAD_MAX (2 * HTTP_ANSWER_HEAD_MAX)
#define UNSENT_FRAMES_MAX ((size_t)16 * HTTP2_STREAMS_MAX)

struct leg *leg_new(struct http2 *http2)
{
    struct leg *leg = mem_zeroed(sizeof *leg);
    leg->http2 = http2;
    leg->early = !http2->has_settings;
    LIST_INSERT_HEAD(&http2->legs, leg, link);
    http2->leg_count++;
    return leg;
}

static void forget_head(struct leg *leg)
{
    for (size_t i = 0; i < PSEUDO_COUNT; i++) {
        buf_clear(&leg->pseudo[i]);
    }
    buf_clear(&leg->fields);
    buf_clear(&leg->cookies);
    leg->head_bytes = 0;
}

void leg_free(struct leg *leg)
{
    LIST_REMOVE(leg, link);
    leg->http2->leg_count--;
    forget_head(leg);
    free(leg);
}

static void add_pair(struct buf *list, struct span name, struct span value)
{
    nghttp2_nv pair = {(uint8_t *)name.data, (uint8_t *)value.data, name.len,
                       .valuelen = value.len};
    buf_room(list, 16 * sizeof pair);
    buf_add(list, BYTES_OF(pair));
}

void http2_add_field(struct buf *list, const char *name, struct span value)
{
    add_pair(list, span_of(name), value);
}

void http2_add_lines(struct buf *list, struct span lines)
{
    struct reader in = reader_of(lines);
    for (struct http_field field; http_read_field(&in, &field);) {
        add_pair(list, field.name, field.value);
    }
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST) {
        return 0;
    }
    /* A stream past the limit lasts until its 503 is read, which a client can put off for ever. */
    if (http2->gateway->stream_count >= http2->gateway->limit + HTTP2_STREAMS_MAX) {
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                  NGHTTP2_REFUSED_STREAM);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    struct leg *leg = leg_new(http2);
    leg->id = frame->hd.stream_id;
    nghttp2_session_set_stream_user_data(session, leg->id, leg);
    return 0;
}

/* One byte can stand for a field of 4 KiB (RFC 7541 section 7.3), and nghttp2 limits only what a
 * head takes on the wire. */
static bool count_field(struct leg *leg, size_t len)
{
    len += FIELD_OVERHEAD;
    size_t limit = leg->http2->side->is_server ? DECODED_HEAD_MAX : DECODED_ANSWER_HEAD_MAX;
    if (len > leg->http2->head_bytes_left || leg->head_bytes + len > limit) {
        return false;
    }
    leg->http2->head_bytes_left -= len;
    leg->head_bytes += len;
    return true;
}

static void take_field(struct leg *leg, struct http_field field)
{
    static const char *const pseudo_names[PSEUDO_COUNT] = {":method", ":path", ":authority",
                                                           ":status"};
    if (span_starts(field.name, ":")) {
        for (size_t i = 0; i < PSEUDO_COUNT; i++) {
            if (span_is(field.name, pseudo_names[i])) {
                buf_add(&leg->pseudo[i], field.value);
            }
        }
    } else if (!http_is_token(field.name)) {
        leg->malformed = true;
    } else if (span_is(field.name, "cookie")) { /* RFC 9113 section 8.2.3 */
        buf_add_text(&leg->cookies, leg->cookies.len > 0 ? "; " : "");
        buf_add(&leg->cookies, field.value);
    } else if (!span_is(field.name, "host") ||
               !span_equal(field.value, buf_span(&leg->pseudo[PSEUDO_AUTHORITY]))) {
        buf_room(&leg->fields, KIB / 2);
        http_add_field(&leg->fields, field.name, field.value);
    }
}

/* Servers put fields here that only HTTP/1.1 allows, and a client that speaks that would have got
 * its answer. */
static void take_answer_field(struct leg *leg, struct http_field field)
{
    if (!leg->headed && span_is(field.name, ":status")) {
        leg->malformed |= leg->pseudo[PSEUDO_STATUS].len > 0 || !span_all(field.value, is_digit);
        buf_add(&leg->pseudo[PSEUDO_STATUS], field.value);
    } else if (!leg->headed) {
        buf_room(&leg->fields, KIB / 2);
        http_add_clean_field(&leg->fields, field);
    } else if (leg->stream && !leg->in->ended && http_field_kind(field.name) == FIELD_ORDINARY) {
        http_add_clean_field(&leg->in->trailers, field);
    }
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, UNUSED uint8_t flags,
                     UNUSED void *http2)
{
    struct leg *leg = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (leg && !count_field(leg, name_len + value_len)) {
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    struct http_field field = {{(const char *)name, name_len}, {(const char *)value, value_len}};
    if (leg && !leg->http2->side->is_server) {
        take_answer_field(leg, (struct http_field){field.name, span_trim(field.value)});
        return 0;
    }
    bool is_text = span_all(field.value, http_is_text_byte);
    field.value = span_trim(field.value);
    if (!leg || (leg->headed && !leg->stream)) {
        return 0;
    }
    if (leg->headed) {
        return is_text && http_is_token(field.name) && http_add_trailer(&leg->in->trailers, field)
                   ? 0
                   : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    leg->malformed |= !is_text;
    if (leg->fields.len + leg->cookies.len <= HTTP_HEAD_MAX) {
        take_field(leg, field);
    }
    return 0;
}

/* A field that nghttp2 finds fault with, such as a value that ends in a space, is ours to read. But
 * nghttp2 would not hold the body to such a length, and the rest would be a request of its own. */
static int on_faulty_header(nghttp2_session *session, const nghttp2_frame *frame,
                            const uint8_t *name, size_t name_len, const uint8_t *value,
                            size_t value_len, uint8_t flags, void *http2)
{
    return http_field_kind((struct span){(const char *)name, name_len}) == FIELD_HOP
               ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
               : on_header(session, frame, name, name_len, value, value_len, flags, http2);
}

static void write_head(const struct leg *leg, struct buf *out)
{
    const struct buf *pseudo = leg->pseudo;
    buf_room(out, leg->fields.len + KIB / 4);
    if (leg->http2->side->is_server) {
        buf_add(out, buf_span(&pseudo[PSEUDO_METHOD]));
        buf_add_u8(out, ' ');
        buf_add(out, buf_span(&pseudo[PSEUDO_PATH]));
        buf_add_text(out, " HTTP/1.1\r\n");
    } else {
        buf_add_text(out, "HTTP/1.1 ");
        buf_add(out, buf_span(&pseudo[PSEUDO_STATUS]));
        buf_add_text(out, "\r\n");
    }
    if (pseudo[PSEUDO_AUTHORITY].len > 0) {
        http_add_field(out, span_of("host"), buf_span(&pseudo[PSEUDO_AUTHORITY]));
    }
    buf_add(out, buf_span(&leg->fields));
    if (leg->cookies.len > 0) {
        http_add_field(out, span_of("cookie"), buf_span(&leg->cookies));
    }
    buf_add_text(out, "\r\n");
}

static void take_head(struct leg *leg, bool last)
{
    const struct http2_side *side = leg->http2->side;
    AUTO_BUF struct buf text = {0};
    write_head(leg, &text);
    forget_head(leg);
    struct reader in = reader_of(buf_span(&text));
    struct http_head head;
    AUTO(http_repair_clear) struct http_repair repair = {0};
    head.problem = "a header field holds a byte that it may not";
    int r = leg->malformed    ? -EBADMSG
            : side->is_server ? http_parse_request(&in, &head)
                              : http_parse_answer(&in, &head, &repair);
    leg->headed = r < 0 || side->is_server || head.status >= 200;
    leg->sized = r == 0 && head.framing == FRAMING_LENGTH;
    leg->left = leg->sized ? head.length : 0;
    side->take_head(leg, r < 0 ? NULL : &head, r, head.problem, last);
}

/* Toward a host, nghttp2's checks of a message are off, and on_frame and on_data make those that
 * bear on where it ends (RFC 9113 section 8.1). */
static void reset_leg(struct leg *leg)
{
    if (!leg->reset) {
        nghttp2_submit_rst_stream(leg->http2->session, NGHTTP2_FLAG_NONE, leg->id,
                                  NGHTTP2_PROTOCOL_ERROR);
    }
    leg->reset = true;
}

/* Whatever its length says. */
static bool has_no_body(const struct leg *leg)
{
    return !leg->http2->side->is_server && !stream_answer_has_body(leg->stream);
}

static bool may_end(const struct leg *leg)
{
    return leg->headed && (leg->left == 0 || has_no_body(leg)) &&
           leg->in->trailers.len <= HTTP_TRAILERS_MAX;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    http2->has_settings = true; /* nghttp2 takes no other frame first */
    if (frame->hd.type == NGHTTP2_GOAWAY) {
        http2->going_away = true;
        http2->last_id = frame->goaway.last_stream_id;
    }
    bool has_fields = frame->hd.type == NGHTTP2_HEADERS;
    struct leg *leg = has_fields || frame->hd.type == NGHTTP2_DATA
                          ? nghttp2_session_get_stream_user_data(session, frame->hd.stream_id)
                          : NULL;
    if (!leg || leg->reset) {
        return 0;
    }
    bool last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (has_fields && !leg->headed) {
        take_head(leg, last);
    } else if (has_fields && !last) {
        reset_leg(leg);
    }
    if (leg->stream && last && !may_end(leg)) {
        reset_leg(leg);
    } else if (leg->stream && last) {
        flow_end(leg->in);
    }
    return 0;
}

static int on_data(nghttp2_session *session, UNUSED uint8_t flags, int32_t id, const uint8_t *data,
                   size_t len, UNUSED void *http2)
{
    struct leg *leg = nghttp2_session_get_stream_user_data(session, id);
    if (leg && leg->stream) {
        leg->unreleased += len;
        /* On HTTP/1.1, bytes past the length would be a message of their own. */
        if (!leg->headed || (leg->sized && len > leg->left && !has_no_body(leg))) {
            reset_leg(leg);
        } else if (!leg->reset && !has_no_body(leg)) {
            leg->left -= leg->sized ? len : 0;
            flow_add(leg->in, (struct span){(const char *)data, len});
        }
    }
    return nghttp2_session_consume_connection(session, len) == 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static void close_leg(struct leg *leg, uint32_t code)
{
    leg->http2->side->closed(leg, code);
    leg_free(leg);
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, UNUSED void *http2)
{
    struct leg *leg = nghttp2_session_get_stream_user_data(session, id);
    if (leg) {
        nghttp2_session_set_stream_user_data(session, id, NULL);
        close_leg(leg, code);
    }
    return 0;
}

/* Says only how much there is. on_send_data takes it. */
static ssize_t measure_data(nghttp2_session *session, int32_t id, UNUSED uint8_t *room,
                            size_t room_len, uint32_t *flags, nghttp2_data_source *source,
                            UNUSED void *http2)
{
    struct leg *leg = source->ptr;
    if (leg->stream && leg->stream->broken && leg->out->data.len == 0) {
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE; /* which resets the stream */
    }
    if (!leg->stream || (leg->out->data.len == 0 && !leg->out->ended)) {
        leg->deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    size_t len = MIN(leg->out->data.len, room_len);
    *flags |= len > 0 ? NGHTTP2_DATA_FLAG_NO_COPY : 0;
    if (len == leg->out->data.len && leg->out->ended && !leg->stream->broken) {
        AUTO_BUF struct buf list = {0};
        http2_add_lines(&list, buf_span(&leg->out->trailers));
        *flags |= NGHTTP2_DATA_FLAG_EOF | (list.len > 0 ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
        if (list.len > 0 && nghttp2_submit_trailer(session, id, HTTP2_LIST(list)) != 0) {
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        }
    }
    return (ssize_t)len;
}

nghttp2_data_provider leg_provider(struct leg *leg)
{
    return (nghttp2_data_provider){{.ptr = leg}, measure_data};
}

static int on_send_data(UNUSED nghttp2_session *session, UNUSED nghttp2_frame *frame,
                        const uint8_t *header, size_t len, nghttp2_data_source *source,
                        void *context)
{
    struct channel *channel = ((struct http2 *)context)->channel;
    struct leg *leg = source->ptr;
    size_t coming = MIN(leg->out->data.len, channel->task->loop->queue_bytes);
    buf_room(&channel->out, MAX(coming, len) + KIB / 4);
    buf_add_bytes(&channel->out, header, FRAME_HEADER_BYTES);
    flow_take(leg->out, len, &channel->out);
    return channel_has_room(channel) ? 0 : NGHTTP2_ERR_PAUSE;
}

static nghttp2_session *session_new(struct http2 *http2)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    nghttp2_session *session;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0) {
        abort();
    }
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_faulty_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_send_data);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, DECODED_ANSWER_HEAD_MAX);
    nghttp2_option_set_no_http_messaging(options, !http2->side->is_server);
    if ((http2->side->is_server ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
            &session, callbacks, http2, options) != 0) {
        abort();
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    return session;
}

struct http2 *http2_new(struct gateway *gateway, const struct http2_side *side, void *owner,
                        struct channel *channel)
{
    struct http2 *http2 = mem_zeroed(sizeof *http2);
    *http2 = (struct http2){gateway,
                            side,
                            owner,
                            .channel = channel,
                            .head_bytes_left = SIZE_MAX,
                            .last_id = INT32_MAX};
    http2->session = session_new(http2);
    nghttp2_settings_entry setting = {NGHTTP2_SETTINGS_ENABLE_PUSH, 0};
    if (side->is_server) {
        setting =
            (nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP2_STREAMS_MAX};
    }
    nghttp2_submit_settings(http2->session, NGHTTP2_FLAG_NONE, &setting, 1);
    nghttp2_session_set_local_window_size(http2->session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW);
    channel->task->patient = true;
    return http2;
}

void http2_free(struct http2 *http2)
{
    if (!http2) {
        return;
    }
    nghttp2_session_del(http2->session);
    http2->session = NULL;
    struct leg *next;
    for (struct leg *leg = LIST_FIRST(&http2->legs); leg; leg = next) {
        next = LIST_NEXT(leg, link);
        close_leg(leg, NGHTTP2_CONNECT_ERROR);
    }
    free(http2);
}

/* A window grows while its stream keeps up with it, as TCP's does: the first would hold a download
 * to 64 KiB for each round trip, and the largest for every stream would be no bound on memory. */
static void release_window(struct leg *leg)
{
    struct http2 *http2 = leg->http2;
    size_t untaken = leg->in->data.len < leg->in->wanted ? 0 : leg->in->data.len;
    size_t released = leg->unreleased - MIN(leg->unreleased, untaken);
    if (released == 0 || leg->in->ended) {
        return;
    }
    leg->unreleased -= released;
    leg->window_used += released;
    nghttp2_session_consume_stream(http2->session, leg->id, released);
    size_t window = FIRST_WINDOW + leg->window_extra;
    size_t more = MIN(3 * window, WINDOW_MAX - window);
    /* Half is kept for the smaller steps, which gain the most. */
    size_t budget = more > MIB ? WINDOWS_IN_ALL / 2 : WINDOWS_IN_ALL;
    struct loop *loop = leg->in->loop;
    if (leg->window_used >= window / 2 && more > 0 && loop->window_bytes + more <= budget) {
        leg->window_used = 0;
        leg->window_extra += more;
        leg->in->window_extra += more; /* its bytes may outlast this leg */
        loop->window_bytes += more;
        nghttp2_session_set_local_window_size(http2->session, NGHTTP2_FLAG_NONE, leg->id,
                                              (int32_t)(window + more));
    }
}

static void tend(struct leg *leg)
{
    if (leg->http2->side->tend) {
        leg->http2->side->tend(leg);
    }
    release_window(leg);
    if (leg->deferred && (leg->out->data.len > 0 || leg->out->ended || leg->stream->broken)) {
        leg->deferred = false;
        nghttp2_session_resume_data(leg->http2->session, leg->id);
    }
}

bool http2_advance(struct http2 *http2)
{
    struct channel *channel = http2->channel;
    struct span arrived = buf_span(&channel->in);
    if (arrived.len > 0 &&
        nghttp2_session_mem_recv(http2->session, (const uint8_t *)arrived.data, arrived.len) < 0) {
        return false;
    }
    buf_truncate(&channel->in, 0);
    for (struct leg *leg = LIST_FIRST(&http2->legs); leg; leg = LIST_NEXT(leg, link)) {
        if (leg->stream) {
            tend(leg);
        }
    }
    ssize_t len = 1;
    while (len > 0 && channel_has_room(channel)) {
        const uint8_t *frame;
        len = nghttp2_session_mem_send(http2->session, &frame);
        buf_add_bytes(&channel->out, frame, (size_t)MAX(len, 0));
    }
    /* nghttp2 limits the acknowledgements that wait for a peer who never reads, but not the resets.
     */
    return len >= 0 && !channel->ended &&
           nghttp2_session_get_outbound_queue_size(http2->session) <= UNSENT_FRAMES_MAX &&
           (nghttp2_session_want_read(http2->session) ||
            nghttp2_session_want_write(http2->session));
}
