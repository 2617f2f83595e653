/* A git push: its request beside a reading in the manner of receive-pack, its refusal, and the
 * host's answer. */
#include "fuzz.h"

#include "lib/message/push.h"
#include "lib/policy/operation.h"

#include <stdlib.h>

#define NONE "0000000000000000000000000000000000000000"
#define SOME "1111111111111111111111111111111111111111"
#define LONG SOME "111111111111111111111111"

static const struct span push_seeds[] = {
    BYTES("0000"),
    BYTES("007f" NONE " " SOME " refs/heads/a\0 report-status side-band-64k"
          "0063" SOME " " NONE " refs/heads/b\n0000PACK"),
    BYTES("0035shallow " SOME "\n"
          "0081" NONE " " SOME " refs/heads/a\0 report-status-v2 push-options0000"
          "000dci.skip=10000PACK"),
    BYTES("00a7" LONG " " LONG " refs/tags/v1\0object-format=sha2560000PACK\0\0\0\2"),
};

static int read_part(struct arena *arena, struct span body, bool whole,
                     struct message_reading *reading)
{
    struct message_request request = {
        "POST", .fields = span_of("Content-Type: application/x-git-receive-pack-request\r\n"), body,
        whole};
    return push_format.read(arena, &request, reading);
}

/* NULL at a flush packet. As in C's own way with it, the line ends at a NUL. */
static const char *next_line(struct arena *arena, struct reader *in, const char **out_rest)
{
    struct span digits;
    struct span data;
    require(read_span(in, 4, &digits));
    size_t len = strtoul(arena_strndup(arena, digits.data, 4), NULL, 16);
    if (len == 0) {
        return NULL;
    }
    require(len > 4 && read_span(in, len - 4, &data));
    char *line = arena_alloc(arena, data.len + 2);
    memcpy(line, data.data, data.len - (data.data[data.len - 1] == '\n'));
    *out_rest = &line[strlen(line) + 1];
    return line;
}

/* Lenient wherever a server is: it must find just what was judged. */
static struct strings read_as_server(struct arena *arena, struct span body)
{
    struct reader in = reader_of(body);
    struct strings found = {0};
    bool has_options = false;
    const char *rest;
    for (const char *line; (line = next_line(arena, &in, &rest));) {
        struct strings words = strings_split(arena, line, " ");
        struct strings features = strings_split(arena, rest, " \t\r\n");
        if (str_starts(line, "shallow ")) {
            continue;
        }
        list_each (feature, features) {
            has_options |=
                str_equal(*feature, "push-options") || str_starts(*feature, "push-options=");
        }
        require(words.len == 3);
        strings_printf(arena, &found, "%s%s",
                       !words.items[1][strspn(words.items[1], "0")]   ? OPERATION_DELETES
                       : !words.items[0][strspn(words.items[0], "0")] ? OPERATION_OWN
                                                                      : "",
                       words.items[2]);
    }
    for (const char *line; has_options && (line = next_line(arena, &in, &rest));) {
        strings_printf(arena, &found, OPERATION_OPTION "%.*s", (int)strcspn(line, "="), line);
    }
    require(reader_left(&in) == 0 || (found.len > 0 && span_starts(in.rest, "PACK")));
    return found;
}

static void note_made(void *context, const char *ref)
{
    buf_add_string(context, ref);
}

/* What is learned from an answer, which passes unchanged in pieces of `step` bytes. */
static void watch(const struct message_reading *reading, struct span answer, size_t step,
                  struct buf *out_made)
{
    struct message_filter filter = {reading, 200, .made = note_made, .context = out_made};
    struct reader in = reader_of(answer);
    for (struct span part;
         reader_left(&in) > 0 && read_span(&in, MIN(step, reader_left(&in)), &part);) {
        AUTO_BUF struct buf piece = {0};
        buf_add(&piece, part);
        require(!push_format.filter(&filter, &piece, reader_left(&in) == 0));
        require_same(buf_span(&piece), part);
        require(filter.held.len < 128 * KIB);
    }
    buf_clear(&filter.held);
}

static bool allows_some(UNUSED void *context, const char *operation)
{
    return span_hash(span_of(operation)) & 1;
}

/* However a request is cut, it is read as a server would, and its refusal accepts no ref. */
FUZZ(push, 3000)
{
    AUTO_ARENA struct arena arena = {0};
    struct message_reading whole = {0};
    struct message_reading growing = {0};
    int r = read_part(&arena, input, true, &whole);
    int early = -EAGAIN;
    for (size_t len = 0; early == -EAGAIN && len <= input.len; len++) {
        early = read_part(&arena, (struct span){input.data, len}, len == input.len, &growing);
    }
    require(r == early && (r == 0 || (r == -EBADMSG && whole.problem)));
    struct message_reply reply = {0};
    struct message_refusal refusal = {403, "no", r == 0 ? "refs/heads/a" : NULL,
                                      .allows = allows_some};
    AUTO_BUF struct buf made = {0};
    if (push_format.refuse(&whole, &refusal, &reply)) {
        watch(&whole, buf_span(&reply.body), 7, &made);
        require(made.len == 0 && str_ends(buf_string(&reply.body), "0000"));
    }
    buf_clear(&reply.body);
    if (r == 0) {
        struct strings wanted = read_as_server(&arena, input);
        struct span list = span_of(strings_join(&arena, &wanted, " "));
        require_same(span_of(strings_join(&arena, &whole.operations, " ")), list);
        require_same(span_of(strings_join(&arena, &growing.operations, " ")), list);
        fuzz_accepted();
    }
}

static const struct span push_answer_seeds[] = {
    BYTES("0005\1"
          "0009\2ok a001d\1"
          "000eunpack ok\n0014ok ref0013\1s/heads/a\n00000000"),
    BYTES("000eunpack ok\n0014ok refs/heads/a\n0014ok refs/heads/b\n0000"),
};

/* However an answer is cut, the same is learned from it, and only of the ref that was new. */
FUZZ(push_answer, 2000)
{
    for (size_t i = 1; i <= 2; i++) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf at_once = {0};
        AUTO_BUF struct buf bytewise = {0};
        struct message_reading reading = {0};
        require(read_part(&arena, push_seeds[i], true, &reading) == 0 && reading.filters_answer);
        watch(&reading, input, SIZE_MAX, &at_once);
        watch(&reading, input, 1, &bytewise);
        require_same(buf_span(&at_once), buf_span(&bytewise));
        struct reader made = reader_of(buf_span(&at_once));
        for (const char *ref; read_string(&made, &ref); fuzz_accepted()) {
            require(str_equal(ref, "refs/heads/a"));
        }
    }
}
