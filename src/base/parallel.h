/* Spreads file work over the processors. */
#pragma once

#include "base/macros.h"

/* Calls `work` on runs of the numbers below `count`, and returns the first negative result, after
 * which no new run starts. Every thread has ended by the time it returns, so a clone may follow.
 * `between`, if given, is called on the calling thread with how many have been handed out. */
MUST_CHECK int parallel_for(size_t count, int (*work)(void *context, size_t first, size_t end),
                            void (*between)(void *context, size_t done), void *context);
