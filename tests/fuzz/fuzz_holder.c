/* What a client sends a run's holder, and the keys among which it looks for the detach key. */
#include "fuzz.h"

#include "launch/paste/keystroke.h"
#include "proto/holder.h"

#include <signal.h>

static const struct span holder_seeds[] = {
    BYTES("\0\x60\1\0\30\0\120\0\0\0\0\0\0\1\2\0\0\0\0"),
    BYTES("\1\x62\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\17"),
};

/* A request is taken only in its turn, and is exactly what its sender would write for its value. */
FUZZ(holder, 10000)
{
    struct reader in = reader_of(input);
    bool attached = fuzz_byte(&in) & 1;
    struct message message = {.type = fuzz_byte(&in), .fd_count = attached ? 0 : 2};
    message.body = in;
    struct holder_request request;
    struct error err = {0};
    if (holder_read_request(0, &message, attached, &request, &err) < 0) {
        require(*err.what);
        return;
    }
    AUTO(api_packet_clear) struct api_packet again;
    require(api_pack((struct api_value){&holder_request_schema, &request}, NULL, 0, &again) == 0);
    require_same(buf_span(&again.body), in.rest);
    require((message.type == HOLDER_ATTACH) != attached && request.signal <= SIGSYS);
    fuzz_accepted();
}

static const struct span detach_key_seeds[] = {
    BYTES("\0a\033[200~\034\033[201~\033[92;5:3u\033[M \034!\033[92:124;69ub"),
    BYTES("\3\033[27;5;92~"),
};

/* The key is found however the input is cut, and nothing but the key is taken out before it. */
FUZZ(detach_key, 20000)
{
    struct reader in = reader_of(input);
    size_t size = (size_t)fuzz_byte(&in) + 1;
    struct span whole = in.rest;
    bool expected = keystrokes_find_ctrl(&(struct keystrokes){0}, '\\', &whole);
    struct keystrokes keys = {0};
    size_t passed = 0;
    bool found = false;
    for (struct span piece;
         !found && reader_left(&in) > 0 && read_span(&in, MIN(size, reader_left(&in)), &piece);
         passed += piece.len) {
        found = keystrokes_find_ctrl(&keys, '\\', &piece);
    }
    require(found == expected && passed >= whole.len);
    require(passed == whole.len ||
            keystroke_is_ctrl((struct span){whole.data + whole.len, passed - whole.len}, '\\'));
    fuzz_accepted();
}
