/* Knows which refs the person's sandboxes have made, for rules that say "own:". Runs in the
 * gateway. A ref counts once the host has said that it made it, never on the sandbox's word. */
#include "gateway/stream.h"

#include "lib/base/fs.h"

static void remember(struct own_refs *refs, struct span line)
{
    const char *kept = arena_strndup(&refs->arena, line.data, line.len);
    map_put(&refs->arena, &refs->lines, span_of(kept), kept);
    refs->bytes += line.len + 1;
}

bool own_refs_take_file(struct gateway *gateway, struct message *message)
{
    AUTO_BUF struct buf text = {0};
    best_effort(message->fd_count == 1 &&
                read_all(message->fds[0], 2 * OWN_REFS_BYTES_MAX, &text) == 0);
    struct reader lines = reader_of(buf_span(&text));
    for (struct span line; read_until(&lines, '\n', &line);) {
        remember(&gateway->own_refs, line);
    }
    return true;
}

/* At a managed gateway, each machine has its own. */
static struct span line_of(const struct stream *stream, const char *ref, struct buf *out)
{
    const char *machine = team_machine_name(stream->machine);
    struct span path = buf_span(&stream->path);
    path.len -= MIN(path.len, strlen("/git-receive-pack"));
    buf_printf(out, "%s%s", machine ? machine : "", machine ? " " : "");
    request_add_authority(stream, out);
    buf_printf(out, "%.*s %s", SPAN_ARGS(path), ref);
    return buf_span(out);
}

void own_refs_mark(const struct stream *stream, struct arena *arena, struct strings *operations)
{
    list_each (operation, *operations) {
        AUTO_BUF struct buf line = {0};
        if (str_starts(*operation, "refs/") &&
            map_get(&stream->gateway->own_refs.lines, line_of(stream, *operation, &line))) {
            *operation = arena_printf(arena, OPERATION_OWN "%s", *operation);
        }
    }
}

void own_refs_add(void *context, const char *ref)
{
    const struct stream *stream = context;
    struct own_refs *refs = &stream->gateway->own_refs;
    AUTO_BUF struct buf text = {0};
    struct span line = line_of(stream, ref, &text);
    if (refs->bytes < OWN_REFS_BYTES_MAX && line.len <= RECORD_TEXT_MAX &&
        !map_get(&refs->lines, line)) {
        remember(refs, line);
        report_send(GATEWAY_MADE_REF, line);
    }
}
