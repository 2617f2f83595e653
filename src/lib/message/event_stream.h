/* Server-sent events (the HTML standard, section 9.2.6), as far as a filter needs them. No I/O. */
#pragma once

#include "lib/base/buf.h"

/* The length of what can be passed on next, or zero: an event from its first data line to its end,
 * or else one line, so that a comment is never kept waiting. `scanned` starts at zero, and saves
 * reading again when `text` has grown. */
size_t event_stream_next(struct span text, size_t *scanned);
/* Adds the event's data, each line of it with a line feed. */
void event_stream_read_data(struct span event, struct buf *out);
/* Adds the event with `data`, which is in that form, in place of its own. */
void event_stream_rewrite(struct span event, struct span data, struct buf *out);
