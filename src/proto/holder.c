/* The form of holder.h's messages. Runs in the holder and in its clients. */
#include "proto/holder.h"

#include <signal.h>

#define T struct holder_request
const struct schema holder_request_schema =
    SCHEMA(T, BYTES_FIELD(T, size), BOOL_FIELD(T, single_byte), BOOL_FIELD(T, maybe_gnu_screen),
           NUMBER_FIELD(T, bell, BELL_OSC_777), NUMBER_FIELD(T, signal, SIGSYS));
#undef T

#define T struct holder_event
const struct schema holder_event_schema =
    SCHEMA(T, NUMBER_FIELD(T, release, RELEASE_TAKEN), OPTIONAL_TEXT_FIELD(T, sandbox),
           BOOL_FIELD(T, ends_with_client));
#undef T

int holder_read_request(int received, struct message *message, bool attached,
                        struct holder_request *out_request, struct error *err)
{
    if (received == -EMSGSIZE) {
        return error_set(err, received, "a message may have %zu bytes", (size_t)MESSAGE_BYTES_MAX);
    }
    if (received < 0) {
        return error_cause(err, received, "cannot read a client's message");
    }
    struct reader start = message->body;
    uint8_t version;
    uint8_t in_file = false;
    if (read_u8(&start, &version) && version != API_VERSION) {
        error_fill(err, -ENOTSUP, false, "the run is of another version of ringfort");
        return error_remedy(err, "attach with that version, or end the run with `ringfort stop`");
    }
    bool in_turn = attached ? message->type > HOLDER_ATTACH && message->type <= HOLDER_DETACH
                            : message->type == HOLDER_ATTACH;
    if (!in_turn) {
        return error_set(err, -ENOTSUP, "the run's holder takes no such request from this client");
    }
    /* None is long enough for a file, which could be one that never ends. */
    AUTO_ARENA struct arena arena = {0};
    if (!read_u8(&start, &in_file) || in_file || message->fd_count != (attached ? 0U : 2U) ||
        !api_read(message, &arena, (struct api_value){&holder_request_schema, out_request})) {
        return error_set(err, -EBADMSG, "the request to the run's holder is malformed");
    }
    return 0;
}
