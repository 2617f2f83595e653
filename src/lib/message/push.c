/* Reads what a git push would change, and answers as receive-pack would. Runs in the gateway, on a
 * request that the sandbox wrote and on the host's answer. The pack is not read.
 *
 * Only what git's send-pack writes is taken, since servers differ on all else. It never compresses
 * a push. A server makes a ref whose old id is zero only if there is none of that name. */
#include "lib/message/push.h"

#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/policy/operation.h"

#define REQUEST_TYPE "application/x-git-receive-pack-request"
#define RESULT_TYPE "application/x-git-receive-pack-result"
#define PACKET_MAX ((size_t)65520)
#define LENGTH_DIGITS 4
#define SHA1_DIGITS 40
#define SHA256_DIGITS 64
#define NAME_BYTES_MAX 1000
#define REASON_MAX 4000
#define DATA_BAND "\1"

_Static_assert(NAME_BYTES_MAX + sizeof OPERATION_OPTION <= MESSAGE_NAME_MAX, "names have prefixes");

enum push_section {
    SECTION_COMMANDS,
    SECTION_OPTIONS,
    SECTION_PACK,
};

struct push_reading {
    size_t offset; /* of the first packet that has not been read */
    enum push_section section;
    size_t id_digits; /* zero until the capabilities have been read */
    bool reports;
    bool has_bands;
    bool has_options;
    struct strings refs;     /* as the first of the operations are ordered */
    struct strings new_refs; /* sorted, once the commands have ended */
};

/* gitprotocol-common(5). A flush packet gives an empty span, which no other may be. */
static int read_packet(struct reader *in, struct span *out_data)
{
    struct reader r = *in;
    uint8_t high;
    uint8_t low;
    if (reader_left(&r) < LENGTH_DIGITS) {
        return -EAGAIN;
    }
    if (!read_hex_byte(&r, &high) || !read_hex_byte(&r, &low)) {
        return -EBADMSG;
    }
    size_t len = (size_t)high << 8 | low;
    if (len > PACKET_MAX || (len > 0 && len <= LENGTH_DIGITS)) {
        return -EBADMSG;
    }
    if (!read_span(&r, len > 0 ? len - LENGTH_DIGITS : 0, out_data)) {
        return -EAGAIN;
    }
    *in = r;
    return 0;
}

static struct span without_newline(struct span line)
{
    struct reader in = reader_of(line);
    struct span text = read_while(&in, is_not_newline);
    return reader_left(&in) == 1 ? text : line;
}

static bool is_id_byte(uint8_t c)
{
    return is_digit(c) || (c >= 'a' && c <= 'f');
}

static bool is_zero(uint8_t c)
{
    return c == '0';
}

static bool is_not_space(uint8_t c)
{
    return c != ' ';
}

static bool is_ref_byte(uint8_t c)
{
    return c > ' ' && !strchr("~^:?*[\\", c);
}

/* git-check-ref-format(1). */
static bool is_ref_name(const char *name)
{
    for (const char *const *odd = WORDS("..", "//", "/.", ".lock/", "@{"); *odd; odd++) {
        if (strstr(name, *odd)) {
            return false;
        }
    }
    return str_starts(name, "refs/") && !str_ends(name, "/") && !str_ends(name, ".") &&
           !str_ends(name, ".lock") && span_all(span_of(name), is_ref_byte);
}

static const char *take_capabilities(struct push_reading *push, struct span list)
{
    struct reader in = reader_of(list);
    size_t formats = 0;
    push->id_digits = SHA1_DIGITS;
    for (struct span word; read_piece(&in, ' ', &word);) {
        push->reports |= span_is(word, "report-status") || span_is(word, "report-status-v2");
        push->has_bands |= span_is(word, "side-band-64k");
        push->has_options |= span_is(word, "push-options");
        push->id_digits = span_is(word, "object-format=sha256") ? SHA256_DIGITS : push->id_digits;
        formats += span_starts(word, "object-format");
        if (!span_all(word, is_visible) || span_starts(word, "push-options=") || formats > 1) {
            return "the push's capabilities are malformed";
        }
    }
    return NULL;
}

static bool read_id(struct reader *in, const struct push_reading *push, struct span *out_id)
{
    *out_id = read_while(in, is_id_byte);
    return out_id->len == push->id_digits && read_literal(in, " ");
}

static const char *take_command(struct arena *arena, struct push_reading *push, struct span line,
                                struct strings *operations)
{
    struct reader in = reader_of(line);
    struct span old_id;
    struct span new_id;
    if (!read_id(&in, push, &old_id) || !read_id(&in, push, &new_id)) {
        return "a command of the push is malformed";
    }
    if (reader_left(&in) > NAME_BYTES_MAX) {
        return "a ref's name is longer than 1000 bytes";
    }
    const char *ref = arena_strndup(arena, in.rest.data, in.rest.len);
    if (!text_is_plain(in.rest) || !is_ref_name(ref)) {
        return "a ref's name is not a full and valid one in UTF-8";
    }
    strings_add(arena, &push->refs, ref);
    if (span_all(new_id, is_zero)) {
        strings_printf(arena, operations, OPERATION_DELETES "%s", ref);
    } else if (span_all(old_id, is_zero)) {
        strings_printf(arena, operations, OPERATION_OWN "%s", ref);
        strings_add(arena, &push->new_refs, ref);
    } else {
        strings_add(arena, operations, ref);
    }
    return NULL;
}

/* Shallow lines come first, and the capabilities with the line after them. */
static const char *take_line(struct arena *arena, struct push_reading *push, struct span line,
                             struct strings *operations)
{
    struct reader in = reader_of(line);
    if (push->id_digits) {
        return take_command(arena, push, line, operations);
    }
    if (read_literal(&in, "shallow ")) {
        bool is_id = span_all(in.rest, is_id_byte) &&
                     (in.rest.len == SHA1_DIGITS || in.rest.len == SHA256_DIGITS);
        return is_id ? NULL : "a shallow line of the push is malformed";
    }
    if (!read_until(&in, '\0', &line)) {
        return "the push's first command has no capabilities";
    }
    const char *problem = take_capabilities(push, in.rest);
    if (!problem && span_is(line, "push-cert")) {
        return "a signed push cannot be judged, so push with --no-signed";
    }
    return problem ? problem : take_command(arena, push, line, operations);
}

/* On GitLab an option can merge the branch. Its value is no part of the operation. */
static const char *take_option(struct arena *arena, struct span line, struct strings *operations)
{
    struct reader in = reader_of(line);
    struct span name = read_while(&in, is_portable_byte);
    if (name.len == 0 || name.len > NAME_BYTES_MAX || !text_is_plain(line) ||
        (reader_left(&in) > 0 && !read_literal(&in, "="))) {
        return "a push option is not NAME or NAME=VALUE on one line";
    }
    strings_printf(arena, operations, OPERATION_OPTION "%.*s", SPAN_ARGS(name));
    return NULL;
}

static const char *end_commands(struct arena *arena, struct push_reading *push)
{
    struct strings distinct = strings_of(arena, push->refs.items);
    strings_sort(&distinct);
    strings_sort(&push->new_refs);
    push->section = push->has_options ? SECTION_OPTIONS : SECTION_PACK;
    return distinct.len < push->refs.len ? "the push names a ref twice" : NULL;
}

static const char *take_packet(struct arena *arena, struct push_reading *push, struct span packet,
                               struct strings *operations)
{
    bool is_command = push->section == SECTION_COMMANDS;
    if (packet.len == 0 && is_command) {
        return end_commands(arena, push);
    }
    if (packet.len == 0) {
        push->section = SECTION_PACK;
        return NULL;
    }
    if (operations->len == MESSAGE_OPERATIONS_MAX) {
        return "the push has more than 10000 refs and options, so push them in parts";
    }
    return is_command ? take_line(arena, push, without_newline(packet), operations)
                      : take_option(arena, without_newline(packet), operations);
}

/* A push that only deletes has no pack. Nor has one with no command, which git sends before a
 * large push, to try its password. */
static int check_rest(const struct push_reading *push, struct span rest, bool whole)
{
    if (rest.len == 0) {
        return whole ? 0 : -EAGAIN;
    }
    if (push->refs.len > 0 && rest.len < strlen("PACK")) {
        return -EAGAIN;
    }
    return push->refs.len > 0 && span_starts(rest, "PACK") ? 0 : -EBADMSG;
}

static int read_push(struct arena *arena, const struct message_request *request,
                     struct message_reading *reading)
{
    if (str_equal(request->method, "GET")) {
        return span_is(request->query, "service=git-receive-pack") && request->whole &&
                       request->body.len == 0
                   ? 0
                   : -ENOMSG;
    }
    if (!str_equal(request->method, "POST") || request->query.len > 0 ||
        !message_has_type(request->fields, REQUEST_TYPE)) {
        return message_refuse(reading, "a push is a POST of " REQUEST_TYPE ", with no query");
    }
    struct push_reading *push =
        reading->detail ? reading->detail : arena_alloc(arena, sizeof *push);
    struct reader in = reader_of(request->body);
    reading->detail = push;
    int r = read_skip(&in, push->offset) ? 0 : -EBADMSG;
    for (struct span packet;
         r == 0 && push->section != SECTION_PACK && (r = read_packet(&in, &packet)) == 0;) {
        const char *problem = take_packet(arena, push, packet, &reading->operations);
        if (problem) {
            return message_refuse(reading, problem);
        }
        push->offset = request->body.len - reader_left(&in);
    }
    r = r < 0 ? r : check_rest(push, in.rest, request->whole);
    if (r == -EBADMSG || (r == -EAGAIN && request->whole)) {
        return message_refuse(reading, "the push is not a list of commands and then a pack");
    }
    reading->filters_answer = push->new_refs.len > 0;
    return r;
}

static void add_packet(struct buf *out, const char *lead, struct span data)
{
    buf_printf(out, "%04zx%s", LENGTH_DIGITS + strlen(lead) + data.len, lead);
    buf_add(out, data);
}

/* Nothing of a refused push is sent on, so each ref is rejected. One of them has the full text. */
static const char *reason_for(struct arena *arena, const struct message_refusal *refusal,
                              const char *operation, bool has_text)
{
    if (!refusal->operation) {
        return has_text ? refusal->text : "ringfort refused the whole push";
    }
    if (refusal->allows(refusal->context, operation)) {
        return has_text ? refusal->text : "ringfort refused another part of this push";
    }
    if (str_starts(operation, "refs/") &&
        refusal->allows(refusal->context, arena_printf(arena, OPERATION_OWN "%s", operation))) {
        const char *missing =
            has_text ? json_get_text(refusal->details, "missing_rule", NULL) : NULL;
        return arena_printf(
            arena,
            "ringfort: this ref was not made by a sandbox, so it cannot be moved from one. Push "
            "a branch with a new name, as in `git switch -c NAME && git push -u origin HEAD`, "
            "or ask the person for %s",
            missing ? missing : "it");
    }
    return has_text ? refusal->text : "ringfort: the policy does not allow this";
}

static void add_report(const struct message_reading *reading, const struct message_refusal *refusal,
                       struct buf *out)
{
    const struct push_reading *push = reading->detail;
    AUTO_ARENA struct arena arena = {0};
    bool is_listed = push->section != SECTION_COMMANDS;
    struct reader named = reader_of(span_of(refusal->operation ? refusal->operation : ""));
    struct span first = read_while(&named, is_not_space);
    size_t culprit = 0;
    for (size_t i = 0; i < push->refs.len; i++) {
        bool is_named =
            span_is(first, push->refs.items[i]) || span_is(first, reading->operations.items[i]);
        culprit = is_named ? i : culprit;
    }
    add_packet(
        out, "unpack ",
        span_of(arena_printf(&arena, "%.*s\n", REASON_MAX, is_listed ? "ok" : refusal->text)));
    for (size_t i = 0; is_listed && i < push->refs.len; i++) {
        const char *reason =
            reason_for(&arena, refusal, reading->operations.items[i], i == culprit);
        add_packet(
            out, "ng ",
            span_of(arena_printf(&arena, "%s %.*s\n", push->refs.items[i], REASON_MAX, reason)));
    }
    buf_add_text(out, "0000");
}

static bool refuse_push(const struct message_reading *reading,
                        const struct message_refusal *refusal, struct message_reply *out_reply)
{
    const struct push_reading *push = reading->detail;
    if (!push || !push->reports) {
        return false;
    }
    *out_reply = (struct message_reply){200, .content_type = RESULT_TYPE};
    AUTO_BUF struct buf report = {0};
    add_report(reading, refusal, push->has_bands ? &report : &out_reply->body);
    struct reader in = reader_of(buf_span(&report));
    for (struct span part;
         reader_left(&in) > 0 && read_span(&in, MIN(reader_left(&in), PACKET_MAX / 2), &part);) {
        add_packet(&out_reply->body, DATA_BAND, part);
    }
    buf_add_text(&out_reply->body, push->has_bands ? "0000" : "");
    return true;
}

/* Moves the data band of the whole packets in `in` to `report`. */
static int take_bands(struct reader *in, struct buf *report)
{
    int r;
    for (struct span packet; (r = read_packet(in, &packet)) == 0;) {
        struct reader data = reader_of(packet);
        if (read_literal(&data, DATA_BAND)) {
            buf_add(report, data.rest);
        }
    }
    return r;
}

static int take_statuses(const struct message_filter *filter, struct reader *in)
{
    const struct push_reading *push = filter->reading->detail;
    char ref[NAME_BYTES_MAX + 1];
    int r;
    for (struct span packet; (r = read_packet(in, &packet)) == 0;) {
        struct reader status = reader_of(without_newline(packet));
        if (read_literal(&status, "ok ") && span_copy(status.rest, ref, sizeof ref) &&
            strings_contain_sorted(&push->new_refs, ref)) {
            filter->made(filter->context, ref);
        }
    }
    return r;
}

/* `held` has `scanned` bytes of an unfinished status, and then those of an unfinished band. */
static const char *watch_answer(struct message_filter *filter, struct buf *piece, UNUSED bool last)
{
    const struct push_reading *push = filter->reading->detail;
    AUTO_BUF struct buf seen = {0};
    AUTO_BUF struct buf report = {0};
    struct span begun;
    buf_move(&seen, &filter->held);
    buf_add(&seen, buf_span(piece));
    struct reader bands = reader_of(buf_span(&seen));
    if (filter->status != 200 || filter->scanned == SIZE_MAX ||
        !read_span(&bands, push->has_bands ? filter->scanned : seen.len, &begun)) {
        return NULL;
    }
    buf_add(&report, begun);
    bool is_sound = take_bands(&bands, &report) == -EAGAIN;
    struct reader statuses = reader_of(buf_span(&report));
    if (take_statuses(filter, &statuses) != -EAGAIN || !is_sound) {
        filter->scanned = SIZE_MAX; /* git will say what is wrong with it */
        return NULL;
    }
    filter->scanned = reader_left(&statuses);
    buf_add(&filter->held, statuses.rest);
    buf_add(&filter->held, bands.rest);
    return NULL;
}

const struct message_format push_format = {
    "push", 4 * MIB, .reads_start = true, read_push, refuse_push, watch_answer,
};
